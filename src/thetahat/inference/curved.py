"""Profile intervals for targets that are curved in the coordinates, and so may be flat, turn or have poles.

A tail probability beyond a fitted end has no gradient, so no search can start along it. Its interval is its range over
the likelihood region, which Frank and Wolfe's method finds from the ends of the coordinates' own intervals.
"""

import numpy as np

from thetahat.inference.local import Local, normal_point
from thetahat.inference.peak import Peak
from thetahat.inference.plan import Method
from thetahat.inference.profiled import Pairs, Profiled, profile_intervals
from thetahat.inference.targets import WORKING, Formula, Linear, Target

_NONLINEAR = 10.0  # a curvature that moves the target so many times more than its slope does
_TURNS_INSIDE = 1.0
_MOST_ROUNDS = 12
_TOLERANCE = 1e-4  # a gain, as a share of the distance from the estimate
_SEGMENT, _ZOOMS = np.linspace(0, 1, 9), 12
_FARTHEST_ROOT = 3.0  # beyond z: no correction goes so far, so such a point is a failed search


def _is_stationary(local: Local, t: int) -> np.ndarray:
    """(batch,). A gradient that is undefined, as that of log(0), counts as flat."""
    flat = ~(np.abs(local.gradient[t]) > 0).any(axis=1) | (local.regular[t] & (local.nonlinearity[t] > _NONLINEAR))
    return flat & ~np.isnan(local.working[t])


def _may_turn_inside(local: Local, t: int) -> np.ndarray:
    """(batch,): where the far side of a turn may hold values that a search along the gradient misses."""
    doubtful = ~local.regular[t] | (local.nonlinearity[t] > _TURNS_INSIDE) | local.peak.model.has_kinks
    return doubtful & local.targets[t].may_turn


class _Region:
    """Searches of one target over the likelihood regions of several samples."""

    def __init__(self, peak: Peak, target: Target, level: float, method: int, calibrate: bool) -> None:
        self.peak, self.target, self.level, self.method, self.calibrate = peak, target, level, method, calibrate

    def ends(self, directions: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(2, m, k) points of the region that are least and most far in each direction, and where it has no end."""
        distinct, place = np.unique(directions, axis=0, return_inverse=True)
        sums = [Linear(weights, 0.0, WORKING) for weights in distinct]
        pairs = Pairs(place, samples, np.full(len(samples), self.method))
        found = profile_intervals(self.peak, sums, pairs, self.level, self.calibrate)
        both = np.tile(samples, 2)
        fall = self.peak.top[both] - self.peak.model.objective(np.concatenate(found.theta), both)[:, 0]
        inside = (2 * fall < (normal_point(self.level) + _FARTHEST_ROOT) ** 2).reshape(2, -1)
        return np.where(inside[:, :, None], found.theta, self.peak.theta[samples]), inside & np.isinf(found.working)

    def heights(self, points: np.ndarray, side: int) -> np.ndarray:
        values = self.target.working(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
        return np.fmax(side * values, -np.inf)

    def best_between(self, near: np.ndarray, far: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The best point of each segment, and whether it is the far end."""
        low, high, every = np.zeros(len(near)), np.ones(len(near)), np.arange(len(near))
        for _ in range(_ZOOMS):
            shares = low + (high - low) * _SEGMENT[:, None]
            best = self.heights(near + shares[:, :, None] * (far - near), side).argmax(axis=0)
            share = shares[best, every]
            if (share == 1).all():
                break
            low, high = (shares[(best + move).clip(0, len(_SEGMENT) - 1), every] for move in (-1, 1))
        return near + share[:, None] * (far - near), share == 1

    def extreme(self, starts: np.ndarray, samples: np.ndarray, side: int) -> np.ndarray:
        """The least (side -1) or greatest working value in each sample's region, from (starts, m, k) points."""
        heights, left = self.heights(starts, side), np.arange(len(samples))
        theta, best, at_estimate = starts[heights.argmax(axis=0), left], heights.max(axis=0), heights[0]
        for _ in range(_MOST_ROUNDS):
            gradient = self.target.jet(theta[left], self.peak.scale[samples[left]])[1]
            steepest = np.abs(gradient).max(axis=1)
            sloping = (steepest > 0) & (steepest < np.inf)
            if not len(left := left[sloping]):
                break
            directions = gradient[sloping] / steepest[sloping, None]
            points, endless = self.ends(directions, samples[left])
            # A search along a single coordinate goes by the coordinate, whatever its weight's sign.
            rising = side * np.vecdot(directions, points[1] - points[0]) > 0
            way = rising.astype(np.int64), np.arange(len(left))
            theta[left], at_end = self.best_between(theta[left], points[way], side)
            before = best[left]
            best[left] = np.where(at_end & endless[way], np.inf, self.heights(theta[left], side))
            left = left[best[left] - before > _TOLERANCE * np.minimum(best[left] - at_estimate[left], np.abs(before))]
            if not len(left):
                break
        return side * best


def _range_over_region(
    peak: Peak, target: Target, samples: np.ndarray, level: float, method: int, calibrate: bool
) -> np.ndarray:
    """(2, samples) ends on the working scale."""
    region, k = _Region(peak, target, level, method, calibrate), peak.theta.shape[1]
    directions = target.weights if isinstance(target, Formula) else np.eye(k)[peak.free]
    ends, _ = region.ends(directions.repeat(len(samples), axis=0), np.tile(samples, len(directions)))
    starts = np.concatenate([peak.theta[samples][None], ends.reshape(-1, len(samples), k)])
    return np.array([region.extreme(starts, samples, side) for side in (-1, 1)])


def _at_range_ends(ends: np.ndarray) -> np.ndarray:
    """A search only nears the end of its target's range, such as a probability's 0 or 1. This completes the way."""
    whole, width = ends.round(), np.nan_to_num(ends[1] - ends[0], posinf=0)
    return np.where(np.abs(ends - whole) < 1e-9 * np.minimum(width, 1), whole + 0.0, ends)


def _ends_by_a_pole(peak: Peak, target: Target, samples: np.ndarray, found: Profiled) -> np.ndarray:
    """Whether the target is infinite just beyond an end, as a mean is beyond some shape."""
    further = found.theta + (found.theta - peak.theta[samples]) / 100
    return np.isinf(target.working(np.concatenate(further))).reshape(2, -1).any(axis=0)


def curved_intervals(
    local: Local, t: int, plan: np.ndarray, samples: np.ndarray, level: float, calibrate: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The (2, samples) ends and the methods of a target that is no function of one weighted sum."""
    peak, target = local.peak, local.targets[t]
    ends, methods = np.tile(local.working[t, samples], (2, 1)), np.full(len(samples), Method.PROFILE)
    flat = _is_stationary(local, t)[samples]
    turning = flat | _may_turn_inside(local, t)[samples]
    if len(sloping := samples[~flat]):
        found = profile_intervals(peak, [target], Pairs(0 * sloping, sloping, plan[sloping]), level, calibrate)
        ends[:, ~flat], methods[~flat] = found.working, found.method
        if target.key is None:  # a quantile has no pole
            turning[~flat] |= _ends_by_a_pole(peak, target, sloping, found)
    if turning.any():
        method = min(plan[samples[turning]].min(), Method.R_STAR)
        low, high = _range_over_region(peak, target, samples[turning], level, method, calibrate)
        ends[:, turning] = np.fmin(ends[0, turning], low), np.fmax(ends[1, turning], high)
    return _at_range_ends(ends), methods
