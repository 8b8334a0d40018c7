"""The regularised incomplete gamma and beta functions as formulas: both tails, as logarithms.

A tail is an elementary factor divided by a continued fraction. Only the fraction's derivatives by the shapes need
loops; all others follow from the density. Each function's point is given by a logarithm, so it cannot underflow.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from thetahat.families import continued
from thetahat.families.tails import skipping
from thetahat.kernels.arrays import entry
from thetahat.kernels.tiers import module_tier
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import Expr, Op, Operand, equal, lift, polynomial, substitute, symbols, where
from thetahat.symbolic.functions import exp, expit, expm1, log, log1mexp, log1p, maximum, minimum, softplus
from thetahat.symbolic.special import gamma_peak

# Beyond this shape, derivatives by its reciprocal lose digits. A family with a limit there stops at it.
BEFORE_LIMIT = 300.0
_TINY_SHAPE = 1e-4  # below it, one tail can be so near 1 that the other, as 1 - that, loses digits
_LEAST_REST = 5e-6  # as it has once it is this small
_SLOW_ODDS = 7.0  # the log-odds beyond which a fraction on the wrong side of its turning point needs too many terms
_LGAMMA_AT_ONE = (0.5772156649015329, -(math.pi**2) / 12, 0.40068563438653143)  # -lgamma(1 + a)/a, by powers of a
_SMALL_SIZES = (1e-3, 2e-3, 3e-3, 4e-3)
_ENTRIES = ("", "a", "aa", "b", "ab", "bb")
_TIER = module_tier(continued.__name__, "f2! f2")
_kind, _a, _b, _point = symbols("_kind _a _b _point")


class Tails(NamedTuple):
    """The logs of the two tails, and the condition under which they can be used."""

    lower: Expr
    upper: Expr
    apply: Expr

    def swapped(self, condition: Operand = 1) -> "Tails":
        return Tails(where(condition, self.upper, self.lower), where(condition, self.lower, self.upper), self.apply)

    def unless(self, condition: Expr, lower: Operand, upper: Operand) -> "Tails":
        """With other formulas where the condition holds."""
        return Tails(where(condition, lower, self.lower), where(condition, upper, self.upper), self.apply)

    def mirrored(self, z: Expr, centre: Expr, near: Operand) -> "Tails":
        """From the tails of |z| to those of a symmetric z. Within `near` of 0, P(Z <= z) is 1/2 + `centre`."""
        beyond = self.upper - log(2)
        both = Tails(log1p(-exp(beyond)), beyond, self.apply).swapped(z < 0)
        return both.unless(abs(z) <= near, log(0.5 + centre), log(0.5 - centre))

    @property
    def fields(self) -> dict[str, Any]:
        """As arguments of a `Family`."""
        return {"log_cdf": self.lower, "log_sf": self.upper, "tails_apply": self.apply}


def _run(entries: int, *args: Any) -> np.ndarray:
    shape = np.broadcast(*args).shape
    given, out = np.empty((len(args), *shape)), np.empty((entries, *shape))
    for j, arg in enumerate(args):
        given[j] = arg
    if size := math.prod(shape):
        kernel = _TIER.ready() or _TIER.earned(3e-4 * size) or continued.kernel
        kernel(out.reshape(entries, size), given.reshape(len(args), size))
    return out


@functools.cache
def _loop(entries: int) -> Op:
    return Op("continued_fraction", array=functools.partial(_run, entries))


@functools.cache
def _fraction(beta: bool, by: str = "") -> Op:
    """The log of the continued fraction in (kind, a, b, point), or its derivative by the shapes that `by` lists."""

    def definition(kind: Expr, a: Expr, b: Expr, point: Expr) -> Expr:
        entries = 1 if not by else 6 if beta else 3
        found = entry(_ENTRIES.index(by))(_loop(entries)(kind, a, b, expit(point) if beta else exp(point)))
        return found if by else log(found)

    def partials(*args: Expr) -> list[Operand]:
        # The tail is factor/fraction, and its slope by the point is the factor itself.
        fraction = exp(_fraction(beta)(_kind, _a, _b, _point))
        if beta:
            slope = _a * expit(-_point) - _b * expit(_point) - fraction
        else:
            slope = _a - exp(_point) - where(equal(_kind, continued.UPPER_GAMMA), -fraction, fraction)
        for name in by:
            slope = derivative(slope, f"_{name}")
        higher = ["".join(sorted(by + name)) for name in "ab"]
        by_a, by_b = (_fraction(beta, key)(*args) if key in _ENTRIES else math.nan for key in higher)
        given = dict(zip(("_kind", "_a", "_b", "_point"), args, strict=True))
        return [0, by_a, by_b if beta else 0, substitute(slope, given)]

    return Op(f"log_fraction{by and '_'}{by}", partials, definition)


def _both(small: Expr, is_upper: Expr, apply: Expr) -> Tails:
    return Tails(small, log1mexp(small), apply).swapped(is_upper)


def _log_gamma_below(a: Expr, log_x: Expr) -> Expr:
    """log P(a, x) for a tiny a and x up to about 2, by series. It is near 0, and keeps the digits that 1 - P needs."""
    sums = (polynomial(-exp(log_x), [0, *(k**-j / math.factorial(k) for k in range(1, 33 - 8 * j))]) for j in (1, 2, 3))
    series = sum((-a) ** j * one for j, one in enumerate(sums))
    return a * (log_x + polynomial(a, _LGAMMA_AT_ONE)) + log1p(a * series)


def gamma_tails(a: Operand, log_ratio: Expr, largest: float = continued.LARGEST_SHAPE) -> Tails:
    """P(a, x) and Q(a, x), at x = a exp(log_ratio)."""
    a = lift(a)
    is_upper = log_ratio > log1p(2 / a)
    kind = where(is_upper, continued.UPPER_GAMMA, continued.LOWER_GAMMA)
    factor = a * (log_ratio - expm1(log_ratio)) + gamma_peak(a)
    small = where(factor > -math.inf, factor - _fraction(False)(kind, a, 1, log_ratio + log(a)), -math.inf)
    plain = where(a < _TINY_SHAPE, is_upper, 1)
    small = where(plain, small, _log_gamma_below(a, skipping(plain, log_ratio + log(a))))
    return _both(small, is_upper, a <= largest)


def beta_tails(a: Operand, b: Operand, log_odds: Expr, largest: float = continued.LARGEST_SHAPE) -> Tails:
    """I(x; a, b) and 1 - I(x; a, b), at x = expit(log_odds)."""
    a, b = lift(a), lift(b)
    # A tiny shape makes the tail at its end all but 1, so the other is computed wherever its fraction converges.
    turning = log((a + 1) / (b + 1))
    moved = where(a < b, minimum(turning, -_SLOW_ODDS), maximum(turning, _SLOW_ODDS))
    is_upper = log_odds > where(minimum(a, b) < _TINY_SHAPE, moved, turning)
    factor = a * (log1p(b / a) - softplus(-log_odds)) + b * (log1p(a / b) - softplus(log_odds))
    factor += gamma_peak(a) + gamma_peak(b) - gamma_peak(a + b)
    turned = where(is_upper, b, a), where(is_upper, a, b), where(is_upper, -log_odds, log_odds)
    small = factor - _fraction(True)(continued.BETA, *turned)
    return _both(small, is_upper, where(small > -_LEAST_REST, 0, where(a <= largest, b <= largest, 0)))


def count_tails(size: Expr, count: Expr, log_odds: Expr) -> Tails:
    """I(x; size, count + 1) and its complement, which keep their digits as the size falls to 0.

    The log of the lower tail is then the size times a smooth function of it, which is extrapolated from larger sizes.
    """
    tails = beta_tails(size, count + 1, log_odds)
    plain = where(size < _TINY_SHAPE, log_odds > log((size + 1) / (count + 2)), 1)
    rest = skipping(plain, count + 1), skipping(plain, log_odds)
    lower = size * sum(
        math.prod((size - other) / (node - other) for other in _SMALL_SIZES if other != node)
        * (beta_tails(node, *rest).lower / node)
        for node in _SMALL_SIZES
    )
    apply = where(plain, where(size <= BEFORE_LIMIT, tails.apply, 0), count < continued.LARGEST_SHAPE)
    return Tails(where(plain, tails.lower, lower), where(plain, tails.upper, log1mexp(lower)), apply)
