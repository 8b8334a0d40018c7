"""Modified profile likelihoods, for regressions with so many coefficients that r* is not enough.

r* is the first term of an integral: that of the density exp(-r**2 / 2) r / q of the signed root r. With many nuisance
parameters its mode is several standard errors from 0. Taken numerically, the integral is exact for the parameters of
linear regression and for the Weibull's shape, however many groups there are.
"""

import math

import numpy as np

from thetahat.inference import profile
from thetahat.inference.higher_order import correction
from thetahat.inference.march import held_at, spread
from thetahat.inference.rays import Rays
from thetahat.likelihood.model import unpack

_NODES = np.array([-2.0, -0.7, 0.7, 2.0])  # where log(q / r) is measured, in standard deviations from the mode
_TO_CUBIC = np.linalg.inv(np.vander(_NODES, increasing=True))
_GRID = np.linspace(-6, 6, 1201)
_NEAREST = 0.05  # q / r is 0 / 0 at the estimate
_MOST_ROUNDS = 8
_MOST_DOUBLINGS = 12


def at_roots(rays: Rays, pairs: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, profile.Ends]:
    """The ray on which each pair of a target and a sample has this signed root, and the point at which it does."""
    which = pairs + (roots > 0) * (len(rays.side) // 2)
    return which, profile.ends(rays, which, np.maximum(np.abs(roots), 1e-3))


def _log_ratio(rays: Rays, pairs: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """log(q / r) at signed roots, and NaN where it is undefined."""
    which, points = at_roots(rays, pairs, np.copysign(np.maximum(np.abs(roots), _NEAREST), roots))
    result, smooth = np.full(len(roots), np.nan), points.smooth
    if smooth.any():
        result[smooth] = np.abs(roots[smooth]) * correction(rays, points.theta[smooth], which[smooth])
    return result


def modified_roots(rays: Rays, pairs: np.ndarray, level: float) -> np.ndarray:
    """(2, pairs) signed roots that leave equal tails of their density, and NaN where that cannot be found."""
    result = np.full((2, len(pairs)), np.nan)
    left, mode, width = np.arange(len(pairs)), np.zeros(len(pairs)), np.ones(len(pairs))
    for _ in range(_MOST_ROUNDS):
        roots = mode + width * _NODES[:, None]
        log_density = -(roots**2) / 2 - np.array([_log_ratio(rays, pairs[left], row) for row in roots])
        cubic = _TO_CUBIC @ log_density
        precision = -2 * cubic[2]
        move = cubic[1] / precision
        settled = (np.abs(move) < 0.75) & (precision > 0.5) & (precision < 2) & (np.abs(cubic[3]) < precision / 15)
        for i in np.flatnonzero(settled):
            result[:, left[i]] = mode[i] + width[i] * _quantiles(cubic[:, i], level)
        mode, width = mode + width * move, width / np.sqrt(precision)
        going = ~settled & np.isfinite(width) & np.isfinite(mode)
        left, mode, width = left[going], mode[going], width[going]
        if not len(left):
            break
    return result


def _quantiles(cubic: np.ndarray, level: float) -> np.ndarray:
    """The equal-tailed interval of the density whose logarithm has these coefficients near its mode."""
    skew = cubic[3] * _GRID**2 * _GRID.clip(-3, 3)  # a cubic would turn up again, far from its nodes
    density = np.exp(cubic[1] * _GRID + cubic[2] * _GRID**2 + skew)
    cumulative = (density.cumsum() - density / 2) / density.sum()
    return np.interp([(1 - level) / 2, (1 + level) / 2], cumulative, _GRID)


class _Undefined(ArithmeticError):
    """The other coordinates have no regular maximum at this value of the target."""


class _CoxReid:
    """The profile of one coordinate of dispersion, less half the log-determinant of the others' curvature.

    That needs no tangent and no interior maximum, so it serves for sums over partitions, priors and edges.
    """

    def __init__(self, rays: Rays, ray: int) -> None:
        self.rays, self.which, self.axis = rays, np.array([ray]), rays.targets[rays.target[ray]].axis
        self.sample, self.step = rays.sample[self.which], float(spread(rays, self.which)[0])
        self.lower, self.upper = rays.model.lower[self.sample[0]], rays.model.upper[self.sample[0]]
        # Another parameter of dispersion would make the determinant jump as it met its edge.
        places, has_no_edge = np.arange(len(self.lower)), np.isinf(self.lower) & np.isinf(self.upper)
        self.counted = (places != self.axis) & ((places < rays.model.main_coefficients) | has_no_edge)

    def height(self, value: float) -> float:
        rays, k = self.rays, len(self.lower)
        solution, _ = held_at(rays, self.which, np.array([value]), np.ones(1), rays.origin[self.which])
        theta = np.ascontiguousarray(solution.theta)
        others = (theta[0] > self.lower) & (theta[0] < self.upper) & self.counted
        hessian = unpack(rays.model.objective(theta, self.sample), k)[2][0]
        sign, log_determinant = np.linalg.slogdet(-hessian[np.ix_(others, others)])
        if not (solution.found[0] and sign > 0):
            raise _Undefined
        return float(solution.value[0] - log_determinant / 2 + self._log_jacobian(theta, others, log_determinant))

    def _log_jacobian(self, theta: np.ndarray, others: np.ndarray, log_curvature: float) -> float:
        """Of the others' estimates at the maximum by those at `theta`, in Severini's approximation.

        It is nearly constant if they are orthogonal to the target, which a Gompertz rate is not to its shape.
        """
        rays = self.rays
        if rays.model.family.discrete:  # the tangent of counts is too noisy to improve on 0
            return 0.0
        if (tangent := rays.model.tangent(theta, rays.origin[self.which], self.sample)) is None:
            return 0.0
        slopes = tangent[1][0]
        if rays.peak.penalised:  # the prior adds its curvature, as further rows would
            prior = rays.model.objective(theta, self.sample) - rays.model.likelihood(theta, self.sample)
            slopes = slopes - unpack(prior, len(others))[2][0]
        sign, log_slopes = np.linalg.slogdet(slopes[np.ix_(others, others)])
        if not (sign and np.isfinite(log_slopes)):
            raise _Undefined
        return float(log_curvature - log_slopes)

    def beyond(self, start: float, side: int, floor: float) -> tuple[float, bool]:
        """A value on this side at which the height is under `floor`; or else the edge, and False."""
        edge = (self.lower if side < 0 else self.upper)[self.axis]
        for doubling in range(_MOST_DOUBLINGS):
            value = start + side * self.step * 2.0 ** (doubling + 1)
            if (value - edge) * side >= 0:
                return edge, self.height(edge) < floor
            if self.height(value) < floor:
                return value, True
        return edge, False

    def top(self) -> tuple[float, float]:
        """Where the height is greatest, and that height."""
        from scipy.optimize import minimize_scalar

        estimate = float(self.rays.centre[self.which[0]])
        at_estimate = self.height(estimate)
        bracket = [self.beyond(estimate, side, at_estimate)[0] for side in (-1, 1)]
        if not all(map(math.isfinite, bracket)):
            raise _Undefined
        best = minimize_scalar(lambda value: -self.height(value), bounds=bracket, options={"xatol": self.step / 100})
        return best.x, -best.fun


def cox_reid_ends(rays: Rays, ray: int, z: float) -> np.ndarray | None:
    """The interval for one coordinate of dispersion, or None if it is undefined."""
    from scipy.optimize import brentq

    curve, ends = _CoxReid(rays, ray), []
    try:
        best, top = curve.top()
        floor = top - z * z / 2
        for side in (-1, 1):
            end, crossed = curve.beyond(best, side, floor)
            if crossed:
                end = brentq(lambda value: curve.height(value) - floor, best, end, xtol=curve.step / 1e3)
            ends.append(end)
    except _Undefined:
        return None
    return np.array(ends)


def cox_reid_statistic(rays: Rays, ray: int, value: float) -> float | None:
    """Twice the fall of Cox and Reid's profile at this value of the coordinate, or None if it is undefined."""
    curve = _CoxReid(rays, ray)
    try:
        return max(2 * (curve.top()[1] - curve.height(value)), 0.0)
    except _Undefined:
        return None
