"""The modified signed root r* = r + log(q/r)/r, which is far closer to normal in small samples than the root r.

q is Fraser, Reid and Wu's (1999), from the canonical parameter that `Model.tangent` supplies.
"""

import numpy as np

from thetahat.inference.profile import Ends, bordered, ends, lagrangian
from thetahat.inference.rays import Rays

_MOST_ROUNDS = 8
_TOLERANCE = 2e-3  # a generous bound on the error left in r*, which moves a tail probability by 0.0001
_LARGEST_SHIFT = 2.5  # beyond it the expansion behind r* says nothing
_LEAST_SLOPE = 0.4  # of r* against r
_LEAST_INFORMATION = 0.01  # of the observed one; rows whose scores show less are too few to estimate the tangent


def correction(rays: Rays, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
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
    defined &= top_logs.sum(axis=0) + np.log(scale[:, 0, free]).sum(axis=1) > len(free) * np.log(_LEAST_INFORMATION)
    return np.where(defined, (log_q - np.log(root)) / root, np.nan)


def corrected(rays: Rays, plain: Ends, z: float) -> np.ndarray:
    """Move the `plain` ends, where r is z, to where r* is z, by the secant method. Return which of them moved.

    An end stays plain where the expansion behind r* breaks down, as it does when a nuisance parameter runs away. Then
    r* stops rising with r, or the profile levels off before r* reaches z.
    """
    which, shifts = np.flatnonzero(plain.smooth), np.full(len(plain.smooth), np.nan)
    if len(which):
        shifts[which] = correction(rays, plain.theta.take(which, axis=0), which)
    moved = np.isfinite(shifts)
    which, working, theta = np.flatnonzero(moved), plain.working.copy(), plain.theta.copy()
    # r* - r is nearly linear in the signed root, so the two ends together give its slope.
    trend = (shifts + np.roll(shifts, len(shifts) // 2))[which] / (2 * z)
    goal, miss, slope = np.full(len(which), z), shifts[which], 1 + np.where(np.abs(trend) < 0.5, trend, 0)
    doubt = np.where(np.abs(trend) < 0.5, np.abs(trend) + miss * miss / 2, 1)  # in that slope
    for _ in range(_MOST_ROUNDS):
        if not len(which):
            break
        better = np.minimum(np.maximum(goal - miss / slope, min(z, 0.05)), z + _LARGEST_SHIFT)
        origin = rays.origin.take(which, axis=0)
        found = ends(rays, which, better, origin + (theta[which] - origin) * (better / goal)[:, None])
        working[which], theta[which] = found.working, found.theta
        moved[which] = np.isfinite(found.working)
        if not (going := found.smooth & (np.abs(better - goal) * doubt > _TOLERANCE)).any():
            break
        which, goal, better, miss, slope = (field[going] for field in (which, goal, better, miss, slope))
        new_miss = better + correction(rays, theta[which], which) - z
        secant = (new_miss - miss) / (better - goal)
        moved[which[secant < _LEAST_SLOPE]] = False
        state = (which, better, new_miss, np.minimum(secant, 3), 3 * np.abs(secant - slope))
        which, goal, miss, slope, doubt = (field[secant >= _LEAST_SLOPE] for field in state)
    plain.working[moved], plain.theta[moved] = working[moved], theta[moved]
    return moved
