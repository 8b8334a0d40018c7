"""Find a model's highest maximum: choose starts, climb them as one batch, and compare where they end."""

from typing import Any

import numpy as np

from thetahat.likelihood.model import Model
from thetahat.solve import step
from thetahat.solve.corners import across_corners
from thetahat.solve.newton import Solution, maximise

_SHIFTS = (1.0, 3.0, 9.0)  # how far second attempts move each unitless coordinate, either way


def climb(model: Model, start: np.ndarray, which: np.ndarray, lower: Any = None, upper: Any = None) -> Solution:
    """Climb from start[i] on sample which[i], within the model's bounds or these (m, k) ones. Corners are handled."""
    lower = model.lower.take(which, axis=0) if lower is None else lower
    upper = model.upper.take(which, axis=0) if upper is None else upper
    solution = maximise(model.objective, start, which, lower, upper, model.n.take(which), model.unitless)
    if model.has_kinks:
        for i in np.flatnonzero(~solution.found):
            kinks = {j: points for j, points in model.kinks(which[i]).items() if lower[i, j] < upper[i, j]}
            if kinks and (better := across_corners(model, kinks, solution.take([i]), which[i], lower[i], upper[i])):
                solution.put([i], better)
    return solution


def _margin(value: np.ndarray) -> np.ndarray:
    return 1e-7 + 1e-11 * np.abs(value)


def _best(model: Model, solution: Solution, candidates: int) -> Solution:
    """For each sample the highest maximum, unless an ascent that found none got higher still."""
    if candidates == 1:
        return solution
    value, found = solution.value.reshape(candidates, -1), solution.found.reshape(candidates, -1)
    peaks = np.where(found, value, -np.inf)
    choice = peaks.argmax(axis=0)
    if not found.all():
        spikes = model.is_spike(solution.theta).reshape(candidates, -1) & found.any(axis=0)
        others = np.where(found | spikes, -np.inf, value)
        top = others.max(axis=0)
        # Ascents to one limit end level. Prefer the one that says most about why.
        level = np.where(others >= top - _margin(top), solution.outcome.reshape(candidates, -1), step.BAD_START + 1)
        choice = np.where(~found.any(axis=0) | (top - _margin(top) > peaks.max(axis=0)), level.argmin(axis=0), choice)
    return solution.take(choice * value.shape[1] + np.arange(value.shape[1]))


def _from_all(model: Model, starts: np.ndarray, samples: np.ndarray) -> Solution:
    which = samples if len(starts) == 1 else np.tile(samples, len(starts))
    return _best(model, climb(model, starts.reshape(-1, starts.shape[2]), which), len(starts))


def _try_again(model: Model, starts: np.ndarray, solution: Solution) -> None:
    """Climb again from around the first start, for the samples that have no maximum yet."""
    failed = np.flatnonzero(~solution.found)
    moves = np.diag(model.unitless)[(model.unitless > 0) & (model.lower < model.upper).any(axis=0)]
    shifts = np.concatenate([sign * size * moves for size in _SHIFTS for sign in (1, -1)])
    if len(shifts):
        first = solution.take(failed)
        second = _from_all(model, starts[0, failed] + shifts[:, None], failed)
        solution.put(failed, _best(model, Solution(*map(np.concatenate, zip(first, second, strict=True))), 2))


def find(model: Model) -> Solution:
    """The maximum for each sample of the model, or the outcome that says why there is none."""
    samples = np.arange(len(model.n))
    with np.errstate(all="ignore"):
        if (coarse := model.coarse()) and (rough := find(coarse)).found.all():
            solution = climb(model, rough.theta, samples)
            if solution.found.all():
                return solution
        starts = model.starts()
        if (held := model.known_maximum()) is not None:
            box = (np.where(held, starts[0], bound) for bound in (model.lower, model.upper))
            return climb(model, starts[0], samples, *box)
        solution = _from_all(model, starts, samples)
        if solution.outcome.any():
            _try_again(model, starts, solution)
    return solution
