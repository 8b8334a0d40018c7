"""Ascents of a model's objective from given starts, by whichever kind of step the model needs."""

import numpy as np

from thetahat.likelihood.model import Model
from thetahat.solve import step
from thetahat.solve.corners import across_corners
from thetahat.solve.newton import PLAIN, Manner, Solution, maximise


def climb(
    model: Model,
    start: np.ndarray,
    which: np.ndarray,
    lower: np.ndarray | None = None,
    upper: np.ndarray | None = None,
    rivals: int = 1,
    manner: Manner = PLAIN,
) -> Solution:
    """Climb from start[i] on sample which[i], within the model's bounds or these (m, k) ones. Corners are handled.

    The other arguments are those of `maximise`.
    """
    lower = model.lower.take(which, axis=0) if lower is None else lower
    upper = model.upper.take(which, axis=0) if upper is None else upper
    if model.stepping != "newton":
        from thetahat.solve.stepping import climb_each

        return climb_each(model, start, which, lower, upper, manner)
    size = model.n.take(which)
    solution = maximise(model.objective, start, which, lower, upper, size, model.unitless, None, rivals, manner)
    if manner.scouting or not np.count_nonzero(solution.outcome):
        return solution
    if (stalled := solution.outcome == step.STALLED).any():
        is_limit = model.is_limit(solution.theta)
        if model.is_truncated:  # its limits lie along curved valleys, where rounding soon ends an ascent
            is_limit = is_limit | (solution.travel(model.unitless) > step.FAR / 3)
        solution.outcome[stalled & is_limit] = step.LEVELS_OFF
    if model.has_kinks:
        _try_corners(model, solution, which, lower, upper, rivals)
    if model.spike_cause:
        solution.outcome[(solution.outcome == step.STALLED) & model.is_spike(solution.theta)] = step.RUNS_AWAY
    return solution


def _try_corners(
    model: Model, solution: Solution, which: np.ndarray, lower: np.ndarray, upper: np.ndarray, rivals: int
) -> None:
    """Search the corners for each ascent that one may have stopped, unless it is far below a rival."""
    spike = model.is_spike(solution.theta)
    far = solution.travel(model.unitless) > step.FAR / 2
    lead = np.where(spike, -np.inf, solution.value).reshape(-1, rivals).max(axis=1).repeat(rivals)
    lost = (solution.outcome == step.OUTCLASSED) | (solution.value < lead - step.LOST - model.n[which])
    searched: dict[int, Solution] = {}  # rivals have the same corners
    for i in np.flatnonzero(~(solution.found | lost | (far & ~spike))).tolist():
        kinks = {j: points for j, points in model.kinks(which[i]).items() if lower[i, j] < upper[i, j]}
        if (known := searched.get(i // rivals)) and known.value[0] >= solution.value[i]:
            solution.put([i], known)
        elif kinks and (better := across_corners(model, kinks, solution.take([i]), which[i], lower[i], upper[i])):
            searched[i // rivals] = better
            solution.put([i], better)
