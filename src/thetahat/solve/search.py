"""Find a model's highest maximum: choose starts, climb them as one batch, and compare where they end."""

from typing import Any

import numpy as np

from thetahat.likelihood.model import Model
from thetahat.solve import step
from thetahat.solve.corners import across_corners
from thetahat.solve.newton import Solution, maximise

_SHIFTS = (1.0, 3.0, 9.0)  # how far second attempts move each unitless coordinate, either way


def climb(
    model: Model, start: np.ndarray, which: np.ndarray, lower: Any = None, upper: Any = None, rivals: int = 1
) -> Solution:
    """Climb from start[i] on sample which[i], within the model's bounds or these (m, k) ones. Corners are handled."""
    lower = model.lower.take(which, axis=0) if lower is None else lower
    upper = model.upper.take(which, axis=0) if upper is None else upper
    if model.stepping != "newton":
        from thetahat.solve.stepping import climb_each

        return climb_each(model, start, which, lower, upper)
    solution = maximise(model.objective, start, which, lower, upper, model.n.take(which), model.unitless, rivals=rivals)
    if not np.count_nonzero(solution.outcome):
        return solution
    if (stalled := solution.outcome == step.STALLED).any():
        solution.outcome[stalled & model.is_limit(solution.theta)] = step.LEVELS_OFF
    if model.has_kinks:
        _try_corners(model, solution, which, lower, upper, rivals)
    return solution


def _try_corners(
    model: Model, solution: Solution, which: np.ndarray, lower: np.ndarray, upper: np.ndarray, rivals: int
) -> None:
    """Search the corners for each ascent that one may have stopped, unless it is far below a rival."""
    spike = model.is_spike(solution.theta)
    far = (np.abs(solution.theta - solution.origin) * model.unitless).max(axis=1) > step.FAR / 2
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


def _margin(value: np.ndarray) -> np.ndarray:
    return 1e-7 + 1e-11 * np.abs(value)


def _best(model: Model, solution: Solution, rivals: int) -> Solution:
    """From each run of rivals the highest maximum, unless an ascent that found none got higher still."""
    if rivals == 1:
        return solution
    value, outcome = solution.value.reshape(-1, rivals), solution.outcome.reshape(-1, rivals)
    found = outcome == step.MAXIMUM
    peaks = np.where(found, value, -np.inf)
    choice = peaks.argmax(axis=1)
    if (~found & (outcome != step.OUTCLASSED)).any():
        has_peak = found.any(axis=1, keepdims=True)
        others = np.where(found | (model.is_spike(solution.theta).reshape(-1, rivals) & has_peak), -np.inf, value)
        top = others.max(axis=1, keepdims=True)
        # Ascents to one limit end level. Prefer the one that says most about why.
        level = np.where(others >= top - _margin(top), outcome, step.OUTCLASSED)
        overruled = ~has_peak | (top - _margin(top) > peaks.max(axis=1, keepdims=True))
        # A peak that is no higher than a limit is a ripple of rounding on the way there.
        limit = np.where(outcome == step.LEVELS_OFF, others, -np.inf).max(axis=1, keepdims=True)
        overruled |= limit + _margin(limit) > peaks.max(axis=1, keepdims=True)
        choice = np.where(overruled[:, 0], level.argmin(axis=1), choice)
    return solution.take(np.arange(0, value.size, rivals) + choice)


def _from_all(model: Model, starts: np.ndarray, samples: np.ndarray) -> Solution:
    rivals, _, k = starts.shape
    solution = climb(model, starts.swapaxes(0, 1).reshape(-1, k), samples.repeat(rivals), rivals=rivals)
    return _best(model, solution, rivals)


def _try_again(model: Model, starts: np.ndarray, solution: Solution) -> None:
    """Climb again from around the first start, for the samples that have no maximum yet."""
    # Where several starts were tried and the best levels off, the family's own limit has been found.
    failed = np.flatnonzero(~solution.found & ((solution.outcome != step.LEVELS_OFF) | (len(starts) == 1)))
    axes = np.flatnonzero((model.restarts > 0) & (model.lower < model.upper).any(axis=0))
    moves = 1.0 * (axes[:, None] == np.arange(len(model.unitless)))
    shifts = np.concatenate([sign * size * moves for size in _SHIFTS for sign in (1, -1)])
    if len(shifts) and len(failed):
        first = solution.take(failed)
        second = _from_all(model, starts[0, failed] + shifts[:, None], failed)
        pairs = (np.stack(pair, axis=1).reshape(-1, *pair[0].shape[1:]) for pair in zip(first, second, strict=True))
        solution.put(failed, _best(model, Solution(*pairs), 2))


def find(model: Model) -> Solution:
    """The maximum for each sample of the model, or the outcome that says why there is none."""
    samples = np.arange(len(model.n))
    with np.errstate(all="ignore"):
        if (coarse := model.coarse()) and (rough := find(coarse)).found.all():
            solution = climb(model, rough.theta, samples)
            if solution.found.all() and not model.on_ridge(solution.covariance).any():
                return solution
        starts = model.starts()
        if (held := model.known_maximum()) is not None:
            lower, upper = (np.where(held, starts[0], bound) for bound in (model.lower, model.upper))
            return climb(model, starts[0], samples, lower, upper)
        solution = _from_all(model, starts, samples)
        if solution.outcome.any():
            _try_again(model, starts, solution)
        solution.outcome[solution.found & model.on_ridge(solution.covariance)] = step.FLAT
    return solution
