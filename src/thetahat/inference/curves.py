"""The profile of one target and the joint region of two parameters, as plain arrays for plots."""

import math
from typing import NamedTuple

import numpy as np

from thetahat.errors import DataError
from thetahat.inference import profile
from thetahat.inference.local import normal_point
from thetahat.inference.march import held_at, spread
from thetahat.inference.peak import Peak
from thetahat.inference.rays import Rays
from thetahat.inference.targets import Linear, Target
from thetahat.likelihood.model import Model, unpack
from thetahat.solve.ascent import climb

_FARTHEST = 12.0  # standard errors shown of a profile that never falls far enough


class Profile(NamedTuple):
    """The result of `Fit.profile`.

    Attributes
    ----------
    values, drop : ndarray
        Rising values, and how far the log-likelihood (with any prior) is below its maximum at each.
    estimate : float
        The value at the maximum.
    cutoff : float
        The plain profile interval is where `drop` is less than this.

    Examples
    --------
    >>> import thetahat as th
    >>> round(th.fit([1, 2, 3, 6], "exponential").profile("rate").cutoff, 2)
    1.92
    """

    values: np.ndarray
    drop: np.ndarray
    estimate: float
    cutoff: float


class Region(NamedTuple):
    """The result of `Fit.region`.

    Attributes
    ----------
    x, y, drop : ndarray
        drop[i, j] is the fall of the log-likelihood at (x[j], y[i]), as Matplotlib's `contour` takes it.
    estimate : tuple of float
        The place of the maximum.
    cutoff : float
        The region is where `drop` is less than this.

    Examples
    --------
    >>> import thetahat as th
    >>> round(th.fit([1, 2, 3, 6], "normal").region(points=11).cutoff, 2)
    3.0
    """

    x: np.ndarray
    y: np.ndarray
    drop: np.ndarray
    estimate: tuple[float, float]
    cutoff: float


def _grid(peak: Peak, target: Target, root: float, points: int) -> tuple[Rays, np.ndarray, np.ndarray]:
    """Working values out to where the root is reached, with the estimate among them, and coordinates near each."""
    rays = Rays(peak, [target], *np.zeros((2, 1), dtype=np.int64))
    ends = profile.ends(rays, rays.every, np.full(2, root))
    reach = np.where(
        np.isfinite(ends.working), np.abs(ends.working - rays.centre), _FARTHEST * spread(rays, rays.every)
    )
    below = int(np.clip(round((points - 1) * reach[0] / reach.sum()), reach[0] > 0, points - 1 - (reach[1] > 0)))
    share = np.concatenate([np.linspace(1, 0, below + 1)[:-1], np.linspace(0, 1, points - below)])
    side = (np.arange(points) >= below).astype(np.int64)
    far = np.where(
        (np.isfinite(ends.working) & (ends.smooth | (target.axis is None)))[:, None], ends.theta, rays.origin
    )
    starts = rays.origin[side] + share[:, None] * (far - rays.origin)[side]
    return rays, rays.centre[side] + (rays.side * reach)[side] * share, starts


def profile_curve(peak: Peak, target: Target, level: float, points: int) -> Profile:
    """The profile of a batch of one, somewhat beyond the interval at this level."""
    z = normal_point(level)
    with np.errstate(all="ignore"):
        rays, aim, starts = _grid(peak, target, z + 0.8, points)
        which = np.zeros(points, dtype=np.int64)
        solution, working = held_at(rays, which, aim, np.full(points, 0.01 * np.ptp(aim)), starts)
        values, drop = target.report(working), np.maximum(peak.top[0] - solution.value, 0)
        kept = np.isfinite(values) & np.isfinite(drop) & (solution.found | ~peak.model.is_spike(solution.theta))
        order = np.flatnonzero(kept)[values[kept].argsort()]
        return Profile(values[order], drop[order], float(target.report(rays.centre)[0]), z * z / 2)


def joint_region(peak: Peak, pair: tuple[Linear, Linear], level: float, points: int) -> Region:
    """The fall of the log-likelihood over a grid of two parameters, maximised over any others."""
    normal_point(level)
    cutoff = -math.log1p(-level)  # half the point of chi-squared with two degrees of freedom
    with np.errstate(all="ignore"):
        grids = []
        for target in pair:
            working = _grid(peak, target, math.sqrt(2 * cutoff) + 0.4, points)[1]
            values = target.report(working)
            grids.append(working[np.isfinite(values)][values[np.isfinite(values)].argsort()])
        aims = np.stack(np.meshgrid(*grids), axis=2).reshape(-1, 2)
        value = _restricted(peak, np.array([target.weights for target in pair]), aims - [t.offset for t in pair])
        drop = np.maximum(peak.top[0] - np.where(np.isnan(value), -np.inf, value), 0).reshape(len(grids[1]), -1)
        x, y = (target.report(grid) for target, grid in zip(pair, grids, strict=True))
    first, second = (float(peak.estimates.values[0, target.index]) for target in pair)
    return Region(x, y, drop, (first, second), cutoff)


class _Rotated(Model):
    """A batch of one in the coordinates `basis` @ theta."""

    def __init__(self, model: Model, basis: np.ndarray) -> None:
        self.n, self.unitless, back = model.n, np.zeros(len(basis)), np.linalg.inv(basis)

        def objective(point: np.ndarray, which: np.ndarray) -> np.ndarray:
            jets = model.objective(point @ back.T, which)
            _, score, hessian = unpack(jets, len(basis))
            score[:], hessian[:] = score @ back, back.T @ hessian @ back
            return jets

        self.objective = objective


def _restricted(peak: Peak, weights: np.ndarray, aims: np.ndarray) -> np.ndarray:
    """The objective's maximum with two weighted sums of the coordinates at each pair of `aims`."""
    model, theta, basis = peak.model, peak.theta[0], np.eye(weights.shape[1])
    lean = peak.cov[0] @ weights.T @ np.linalg.pinv(weights @ peak.cov[0] @ weights.T, rtol=0)
    start = theta + (aims - weights @ theta) @ lean.T
    # Each sum takes the place of a coordinate in it. Only unbounded coordinates are ever mixed.
    first = int(np.abs(weights[0] * peak.scale[0]).argmax())
    places = [
        first,
        int(np.abs((weights[1] - weights[0] * weights[1, first] / weights[0, first]) * peak.scale[0]).argmax()),
    ]
    basis[places] = weights
    if np.count_nonzero(weights) > 2:
        if not model.smooth:
            raise DataError("The region of an intercept needs a smooth likelihood. Choose two slopes.")
        model = _Rotated(model, basis)
    lower, upper = (bound.repeat(len(aims), axis=0) for bound in (peak.model.lower, peak.model.upper))
    lower[:, places] = upper[:, places] = aims
    value = np.empty(len(aims))
    for rows in np.array_split(np.arange(len(aims)), 1 + len(aims) * len(basis) ** 2 // (1 << 20)):
        solution = climb(model, start[rows] @ basis.T, np.zeros(len(rows), dtype=np.int64), lower[rows], upper[rows])
        if len(retry := np.flatnonzero(~solution.found)):
            again = climb(
                model, np.tile(basis @ theta, (len(retry), 1)), 0 * retry, lower[rows[retry]], upper[rows[retry]]
            )
            solution.value[retry] = np.fmax(solution.value[retry], again.value)
        value[rows] = solution.value
    return value
