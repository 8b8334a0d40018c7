"""The skew-normal distribution function, from Owen's T, in elementary operations that keep a far tail's digits."""

import math

from numpy.polynomial import laguerre, legendre

from thetahat.symbolic.expr import Expr, Op, polynomial, where
from thetahat.symbolic.functions import exp, log, log1mexp, log1p, minimum, pi, sqrt
from thetahat.symbolic.special import HALF_LOG_2PI, log_ndtr, mills, ndtr

_LEGENDRE = [(node * node, weight) for node, weight in zip(*legendre.leggauss(24), strict=True) if node > 0]
_LAGUERRE = [(node, weight) for node, weight in zip(*laguerre.laggauss(20), strict=True) if weight > 1e-16]
_FAR = 3.0  # of slope * h. Below it a difference loses under three digits, and above it Laguerre's rule loses none.


def _within(h: Expr) -> Expr:
    """The probability that a standard normal is between -h and h."""
    series = polynomial(h * h, [(-0.5) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(8)])
    return where(h < 0.25, sqrt(2 / pi) * h * series, 1 - 2 * ndtr(-h))


def _log_thinning(h: Expr, slope: Expr) -> Expr:
    """The log of 2 P(Y > slope X | X > h), for independent standard normals, h >= 0 and slope >= 0."""
    k, hazard = slope * h, mills(-h)
    far = sum(weight / ((h * h + k * k + 2 * u) * sqrt(k * k + 2 * u)) for u, weight in _LAGUERRE)
    # Owen's T(h, slope), or T(k, 1/slope) where that is the shorter integral, over the normal density at h or k.
    reach, rate = minimum(slope, 1 / slope), -(minimum(h, k) ** 2) / 2
    owen = reach / sqrt(2 * pi) * sum(weight * exp(rate * s) / (1 + reach * reach * s) for s, weight in _LEGENDRE)
    steep = log(2 * owen - _within(h) / mills(-k)) + log(hazard) + (h * h - k * k) / 2
    near = where(slope <= 1, log1p(-2 * owen * hazard), steep)
    return where(k < _FAR, near, log(sqrt(2 / pi) * (h * far) * hazard) - k * k / 2)


def _log_below(z: Expr, shape: Expr) -> Expr:
    h = abs(z)
    normal, thinning = log_ndtr(-h), _log_thinning(h, abs(shape))
    thinning = where(h < 1e100, where(thinning <= 0, thinning, -math.inf), 0)  # there, z*z hides it
    light, heavy = normal + thinning, normal + log(2 - exp(thinning))
    rest = _within(h) + exp(light)  # 1 - exp(heavy)
    below = where(shape < 0, where(rest < 0.5, log1p(-rest), heavy), light)
    return where(z < 0, below, where(shape < 0, log1mexp(light), where(rest < 0.5, log(rest), log1p(-exp(heavy)))))


def _slopes(z: Expr, shape: Expr) -> tuple[Expr, Expr]:
    log_tail, spread = log_skew_ndtr(z, shape), 1 + shape * shape
    by_z = 2 * exp(log_ndtr(shape * z) - z * z / 2 - HALF_LOG_2PI - log_tail)
    return by_z, -exp(-(z * z) * spread / 2 - log_tail) / (pi * spread)


log_skew_ndtr: Op = Op("log_skew_ndtr", _slopes, _log_below)  # log P(Z <= z), given z and the shape
