"""Newton steps for problems that need their own: many parameters, an L1 term, or no Hessian at all.

`step` factors a Hessian too, in scalar loops, because a batch of small problems cannot afford a call to LAPACK for
each. Past a few dozen parameters those loops lose to LAPACK's blocks, and uncompiled they would take minutes. Pivots
cannot be raised one by one inside LAPACK, so here the whole diagonal is shifted instead.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from thetahat.kernels.tiers import module_tier
from thetahat.solve import descent, step

_DESCENT = module_tier(descent.__name__, "f2 f1 f1 f1 f1 i f1! f1!")
_SWEEPS, _MOST_ROUNDS = 30, 200
_MOST_PRODUCTS = 1000
_SHIFTS = (0, *(10.0**power for power in range(-12, 9)))

Step = tuple[np.ndarray, float, bool]  # see newton.Direction


def definite(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """A positive definite matrix near this symmetric one, its Cholesky factor, and whether it is this one."""
    diagonal = np.abs(curvature.diagonal())
    if not diagonal.all():
        diagonal[diagonal == 0] = 1e-12 * diagonal.max() or 1
    for shift in _SHIFTS:
        shifted = curvature + np.diag(shift * diagonal) if shift else curvature
        factor, failed = lapack.dpotrf(shifted.T, lower=True)
        if not failed and (factor.diagonal() ** 2 >= step.SINGULAR * diagonal).all():
            return shifted, factor, not shift
    return np.diag(diagonal), np.diag(np.sqrt(diagonal)), False


def _among(square: np.ndarray, free: np.ndarray) -> np.ndarray:
    return square if free.all() else square.compress(free, 0).compress(free, 1)


def spread(square: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """A matrix by the coordinates that a mask marks as one by all, with zeros for the others."""
    if kept.all():
        return square
    result = np.zeros((len(kept), len(kept)))
    result[np.ix_(kept, kept)] = square
    return result


def covariance(hessian: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The inverse of the negated Hessian over the `free` coordinates, or NaN, with zeros for the others."""
    if not free.any():
        return np.zeros(hessian.shape)
    factor, firm = definite(-_among(hessian, free))[1:]
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    inverse += np.triu(inverse, 1).T if firm else np.nan
    return spread(inverse, free)


def blocked(theta: np.ndarray, heading: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    return (lower >= upper) | ((theta <= lower) & (heading < 0)) | ((theta >= upper) & (heading > 0))


def _solved(curvature: np.ndarray, slope: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, bool]:
    move = np.zeros(len(slope))
    if not free.any():
        return move, True
    _, factor, firm = definite(_among(curvature, free))
    move[free] = lapack.dpotrs(factor, slope[free], lower=True)[0]
    return move, firm


def dense(theta: np.ndarray, jet: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Step:
    """The Newton step over the coordinates that no bound holds."""
    k = len(theta)
    slope, curvature = jet[1 : 1 + k], -jet[1 + k :].reshape(k, k)
    free = ~blocked(theta, slope, lower, upper)
    while np.isfinite(jet[0]):
        move, firm = _solved(curvature, slope, free)
        if not (outward := free & blocked(theta, move, lower, upper)).any():
            return move, float(slope[free] @ move[free]), firm
        free &= ~outward
    return np.zeros(k), np.nan, False


def sharp(
    theta: np.ndarray, jet: np.ndarray, lower: np.ndarray, upper: np.ndarray, l1: np.ndarray, corner: np.ndarray
) -> Step:
    """The step to the top of the smooth part's quadratic model, less sum(l1 * |theta - corner|).

    Coordinate descent finds which coordinates are on a corner or a bound, and a linear solve then places the others.
    """
    k = len(theta)
    movable = lower < upper
    gradient, exact = jet[1 : 1 + k], -jet[1 + k :].reshape(k, k)
    if not movable.all():
        gradient, exact = np.where(movable, gradient, 0), np.where(movable & movable[:, None], exact, np.eye(k))
    if not (np.isfinite(jet[0]) and np.isfinite(exact).all()):
        return np.zeros(k), np.nan, False
    curvature, _, firm = definite(exact)
    point, slope = theta.copy(), gradient.copy()
    for _ in range(_MOST_ROUNDS):
        kernel = _DESCENT.earned(2e-6 * k * k) or descent.kernel
        kernel(curvature, l1, corner, lower, upper, _SWEEPS, point, slope)
        side = np.sign(point - corner) * (l1 > 0)
        free = (point > lower) & (point < upper) & ((side != 0) | (l1 == 0))
        move = _solved(curvature, slope - l1 * side, free)[0]
        wall = np.where(side * move < 0, corner.clip(lower, upper), np.where(move > 0, upper, lower))
        room = np.where(move != 0, (wall - point) / move, np.inf)
        length = min(1.0, room.min())
        point = np.where(room <= length, wall, point + length * move)
        slope = gradient - curvature @ (point - theta)
        inward = ~free & ~blocked(point, slope, lower, upper) & (np.abs(slope) > l1 * (1 + 1e-10))
        if length == 1 and not (inward & ((side == 0) | (slope * side > 0))).any():
            break
    move = point - theta
    if not firm:  # only the coordinates that are off their corners need to be curved
        firm = _solved(exact, slope, free)[1]
    away = np.sign(theta - corner) * np.sign(point - corner) > 0
    cost = l1 * np.where(away, np.sign(point - corner) * move, np.abs(point - corner) - np.abs(theta - corner))
    return move, max(float((gradient * move - cost).sum()), 0.0), firm


def matrix_free(
    slope: np.ndarray, times: Callable[[np.ndarray], np.ndarray], diagonal: np.ndarray, free: np.ndarray, size: float
) -> Step:
    """A Newton step by conjugate gradients. `times` multiplies by the Hessian, and `diagonal` is near its diagonal.

    The nearer the maximum, the more exactly the step is solved for, but to no more than a millionth of the tolerance.
    """
    inverse = np.where(free & (diagonal != 0), 1 / np.abs(diagonal), 0)
    move, residual = np.zeros(len(slope)), np.where(free, slope, 0)
    heading = inverse * residual
    left = start = float(residual @ heading)
    for count in range(_MOST_PRODUCTS):
        decrement = float(move[free] @ slope[free])
        if not left > min(1e-2 * start, max(start * decrement / size, 1e-6 * max(start, step.TOLERANCE * size))):
            return move, decrement, True
        product = np.where(free, -times(heading), 0)
        if not (bend := float(heading @ product)) > 0:
            return (move, decrement, False) if count else (heading, left, False)
        move += left / bend * heading
        residual -= left / bend * product
        before, left = left, float(residual @ (inverse * residual))
        heading = inverse * residual + left / before * heading
    return move, float(move[free] @ slope[free]), False
