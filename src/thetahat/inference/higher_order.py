"""The modified signed root r* = r + log(q/r)/r, which is far closer to normal in small samples than the root r.

q is Fraser, Reid and Wu's (1999), from the canonical parameter that `Model.tangent` supplies.
"""

import numpy as np

from thetahat.inference.profile import Ends, bordered, ends, lagrangian
from thetahat.inference.rays import Rays

_MOST_ROUNDS = 8
_TOLERANCE = 1e-4  # in r*
_LARGEST_SHIFT = 2.5  # beyond it the expansion behind r* says nothing
_LEAST_INFORMATION = 0.01  # of the observed one; rows whose scores show less are too few to estimate the tangent


def _correction(rays: Rays, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
    """r* - r at constrained maxima, with r taken as positive. NaN where it is undefined."""
    free, origin, sample = rays.peak.free, rays.origin.take(which, axis=0), rays.sample.take(which)
    if (tangent := rays.model.tangent(theta, origin, sample)) is None:
        return np.full(len(which), np.nan)
    root, _, normal, curvature = lagrangian(rays, theta, which)
    scale, cov = rays.scale.take(which, axis=0)[:, None], rays.cov.take(which, axis=0)
    change, slopes, top_slopes, correlation = tangent[0], tangent[1] * scale, tangent[2] * scale, cov / scale / scale.mT
    if len(free) < theta.shape[1]:
        change = change[:, free]
        slopes, top_slopes, correlation = (m[:, free[:, None], free] for m in (slopes, top_slopes, correlation))
    signs, logs = np.linalg.slogdet(np.array([bordered(slopes, change, normal), bordered(curvature, normal, normal)]))
    top_signs, top_logs = np.linalg.slogdet(np.array([top_slopes, correlation]))
    log_q = logs[0] - top_logs[0] - (logs[1] + top_logs[1]) / 2
    defined = (signs[0] * top_signs[0] * rays.side.take(which) < 0) & (signs[1] < 0)
    defined &= top_logs.sum(axis=0) > len(free) * np.log(_LEAST_INFORMATION)
    return np.where(defined, (log_q - np.log(root)) / root, np.nan)


def corrected(rays: Rays, plain: Ends, z: float) -> np.ndarray:
    """Move the `plain` ends, where r is z, to where r* is z. Return which of them moved."""
    which, moved = np.flatnonzero(plain.smooth), np.zeros(len(plain.smooth), dtype=bool)
    goal = np.full(len(which), z)
    last_goal, last_miss = goal + 1, None
    for _ in range(_MOST_ROUNDS):
        miss = goal + _correction(rays, plain.theta[which], which) - z if len(which) else goal
        if not np.isfinite(miss).any():
            break
        slope = 1.0 if last_miss is None else np.clip((miss - last_miss) / (goal - last_goal), 0.3, 3)
        better = np.clip(goal - miss / slope, min(z, 0.05), z + _LARGEST_SHIFT)
        which, goal, better, miss = (field[np.isfinite(miss)] for field in (which, goal, better, miss))
        origin = rays.origin[which]
        found = ends(rays, which, better, origin + (plain.theta[which] - origin) * (better / goal)[:, None])
        plain.working[which], plain.theta[which], moved[which] = found.working, found.theta, True
        # The secant step's error is about the product of the last two steps.
        error = np.abs(better - goal) * (1 if last_miss is None else np.minimum(np.abs(goal - z), 1))
        going = found.smooth & (error > _TOLERANCE)
        which, last_goal, goal, last_miss = (field[going] for field in (which, goal, better, miss))
    return moved
