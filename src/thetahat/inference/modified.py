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


def cox_reid_ends(rays: Rays, ray: int, z: float) -> np.ndarray | None:
    """The interval for one coordinate of dispersion, from its profile less half the log-determinant of the others.

    That needs no tangent and no interior maximum, so it serves for sums over partitions, priors and edges.
    """
    from scipy.optimize import brentq, minimize_scalar

    model, which, axis = rays.model, np.array([ray]), rays.targets[rays.target[ray]].axis
    sample, step = rays.sample[which], float(spread(rays, which)[0])
    lower, upper = model.lower[sample[0]], model.upper[sample[0]]

    def height(value: float) -> float:
        solution, _ = held_at(rays, which, np.array([value]), np.ones(1), rays.origin[which])
        theta = np.ascontiguousarray(solution.theta)
        others = (theta[0] > lower) & (theta[0] < upper) & (np.arange(len(lower)) != axis)
        hessian = unpack(model.objective(theta, sample), len(lower))[2][0]
        sign, log_determinant = np.linalg.slogdet(-hessian[np.ix_(others, others)])
        if not (solution.found[0] and sign > 0):
            raise _Undefined
        return float(solution.value[0] - log_determinant / 2)

    def beyond(start: float, side: int, floor: float) -> tuple[float, bool]:
        """A value on this side at which the height is under `floor`; or else the edge, and False."""
        edge = (lower if side < 0 else upper)[axis]
        for doubling in range(_MOST_DOUBLINGS):
            value = start + side * step * 2.0 ** (doubling + 1)
            if (value - edge) * side >= 0:
                return edge, height(edge) < floor
            if height(value) < floor:
                return value, True
        return edge, False

    try:
        estimate = float(rays.centre[ray])
        at_estimate = height(estimate)
        bracket = [beyond(estimate, side, at_estimate)[0] for side in (-1, 1)]
        if not all(map(math.isfinite, bracket)):
            return None
        best = minimize_scalar(lambda value: -height(value), bounds=bracket, options={"xatol": step / 100})
        floor, ends = -best.fun - z * z / 2, []
        for side in (-1, 1):
            far, crossed = beyond(best.x, side, floor)
            ends.append(brentq(lambda value: height(value) - floor, best.x, far, xtol=step / 1e3) if crossed else far)
    except _Undefined:
        return None
    return np.array(ends)
