"""Which parameters have dropped out of an objective, judged by its values, since rounding leaves it some curvature."""

import numpy as np

from thetahat.likelihood.model import Model
from thetahat.solve.newton import Solution

MOST_PROBED = 50  # parameters


def without_effect(model: Model, ends: Solution, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (samples, k) masks: the free coordinates that change nothing near these ends, and those that never do.

    A parameter that has run off to a limit is of the first kind alone.
    """
    theta, lower, upper = ends.theta, model.lower[samples], model.upper[samples]
    k = theta.shape[1]
    size = np.where(model.unitless > 0, 1, np.abs(theta) / 2 + (theta == 0))
    below, above = np.fmax(theta - size, theta / 2 + lower / 2), np.fmin(theta + size, theta / 2 + upper / 2)
    moderate = np.where(model.unitless > 0, 0, theta).clip(lower, upper)
    others = np.array([below, above, ends.origin, moderate])
    probes = np.where(np.eye(k, dtype=bool), others[:, :, None], theta[:, None])
    with np.errstate(all="ignore"):
        here = model.heights(theta, samples)[:, None]
        there = model.heights(probes.reshape(-1, k), np.tile(samples.repeat(k), len(others))).reshape(others.shape)
        is_level = (np.abs(there - here) <= 1e-11 * (np.abs(here) + model.n[samples, None])) & (lower < upper)
    return is_level[:2].all(axis=0), is_level.all(axis=0)


def undetermined(model: Model, best: Solution) -> np.ndarray:
    """For each sample, whether its maximum leaves a parameter free. Truncation can cancel one, such as `zero`."""
    found = np.zeros(len(best.value), dtype=bool)
    if not 0 < best.covariance.shape[1] <= MOST_PROBED:
        return found
    variance, room = best.covariance.diagonal(axis1=1, axis2=2), model.upper - model.lower
    unit = np.where(model.unitless > 0, 1, room)
    is_suspect = (room > 0) & np.isfinite(unit) & ((variance == 0) | (variance > 1e4 * unit**2))
    if (samples := np.flatnonzero(best.found & is_suspect.any(axis=1))).size:
        found[samples] = without_effect(model, best.take(samples), samples)[1].any(axis=1)
    return found
