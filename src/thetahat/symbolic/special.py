"""Special functions, written so that they and their derivatives keep their digits where plain forms cancel.

Each is defined in elementary operations without branches, so it vectorises and runs on any array library.
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import OPS, Expr, Op, Operand, define, equal, polynomial, substitute, symbol, where
from thetahat.symbolic.functions import exp, expm1, log, log1mexp, log1p, pi, sqrt, stable

HALF_LOG_2PI = log(2 * pi) / 2
_ORDERS = 6  # derivatives available of each function
_SERIES_BELOW = 0.02  # where a quotient that is 0/0 at the origin switches to its series
_STIRLING_FROM = 8


def _smooth(name: str, definition: Callable[[Expr], Expr], **rules: Any) -> Op:
    """A function of one argument whose derivatives, name_1, name_2, ..., are those of its definition."""

    @functools.cache
    def body(order: int) -> Expr:
        return derivative(body(order - 1), "u") if order else definition(symbol("u"))

    def make(order: int, **extra: Any) -> Op:
        return define(
            f"{name}_{order}" if order else name,
            partials=lambda u: (ops[order + 1](u),),
            definition=lambda u: substitute(body(order), {"u": u}),
            **extra,
        )

    ops = [make(0, **rules), *map(make, range(1, _ORDERS))]
    return ops[0]


# B(2k) / (2k (2k - 1)), with B the Bernoulli numbers.
_STIRLING = ("1/12", "-1/360", "1/1260", "-1/1680", "1/1188", "-691/360360", "1/156", "-3617/122400", "43867/244188")
_RISING = (5040, 13068, 13132, 6769, 1960, 322, 28, 1)  # (a + 1)(a + 2)...(a + 7), by powers of a


def _stirling_series(s: Expr) -> Expr:
    return s * polynomial(s * s, map(Fraction, _STIRLING))


def _lgamma(a: Expr) -> Expr:
    small = a < _STIRLING_FROM
    b = where(small, a + _STIRLING_FROM, a)
    shift = where(small, log(a * polynomial(a, _RISING)), 0)
    return where(a < 0, math.nan, (b - 0.5) * log(b) - b + HALF_LOG_2PI + _stirling_series(1 / b) - shift)


def _stirling_rest(s: Expr) -> Expr:
    a = 1 / s
    return lgamma(a) - (a - 0.5) * log(a) + a - HALF_LOG_2PI


lgamma = _smooth("lgamma", _lgamma)

# What Stirling's formula leaves of lgamma(a), as a function of s = 1/a. It is smooth at s = 0, which is a = inf.
stirling_rest = _smooth(
    "stirling_rest",
    lambda s: where(s <= 1 / _STIRLING_FROM, _stirling_series(s), _stirling_rest(s)),
    textbook=_stirling_rest,
)


def gamma(a: Operand) -> Expr:
    return exp(lgamma(a))


def log_beta(a: Operand, b: Operand) -> Expr:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def log_choose(n: Expr, k: Expr) -> Expr:
    plain = lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
    fewer, rest = where(2 * k < n, k, n - k), where(2 * k < n, n - k, k) + 1  # so that lgamma(n) need not cancel
    return stable(plain, where(equal(fewer, 0), 0, fewer * log(rest) + log_rising(fewer, 1 / rest) - lgamma(fewer + 1)))


def gamma_peak(a: Expr) -> Expr:
    """a log(a) - a - lgamma(a): the log-density of log(G) at its peak, for G a gamma variable of shape a."""
    return log(a) / 2 - HALF_LOG_2PI - stirling_rest(1 / a)


def below_tangent(ratio: Expr) -> Expr:
    """log(ratio) - (ratio - 1). Rounding in `ratio` cancels between the two terms."""
    return log(ratio) - (ratio - 1)


def _quotient(
    name: str,
    top: Callable[[Expr, Expr, int], Expr],
    by_y: Callable[[Expr, Expr, int], Expr],
    series: Callable[[int], float],
    textbook: Callable[[Expr, Expr], Expr],
) -> list[Op]:
    """f(s*y)/s and its derivatives by s, for an f with f(0) = 0.

    `top` is the k-th derivative of f(s*y) by s, `by_y` that of f'(s*y), and `series` the coefficients of f(u)/u.
    """

    def make(k: int) -> Op:
        def definition(s: Expr, y: Expr) -> Expr:
            near = y ** (k + 1) * polynomial(s * y, [math.perm(j, k) * series(j) for j in range(k, k + 10)])
            far = (top(s, y, k) - (k * ops[k - 1](s, y) if k else 0)) / s
            return where(abs(s * y) < _SERIES_BELOW, near, far)

        def printed(s: Expr, y: Expr) -> Expr:
            return (top(s, y, k) - k * ops[k - 1](s, y)) / s if k else textbook(s, y)

        return define(
            f"{name}_{k}" if k else name,
            partials=lambda s, y: (ops[k + 1](s, y), by_y(s, y, k)),
            definition=definition,
            textbook=printed,
            rewrite=lambda s, y: y ** (k + 1) * (math.factorial(k) * series(k)) if s.value == 0 else None,
        )

    ops = [make(k) for k in range(_ORDERS)]
    return ops


# log(1 + s*y)/s, which is y at s = 0, and its derivative by s.
log1p_over, log1p_over_slope, *_ = _quotient(
    "log1p_over",
    top=lambda s, y, k: -math.factorial(k - 1) * (-y / (1 + s * y)) ** k if k else log1p(s * y),
    by_y=lambda s, y, k: math.factorial(k) * (-y / (1 + s * y)) ** k / (1 + s * y),
    series=lambda j: (-1) ** j / (j + 1),
    textbook=lambda s, y: log(1 + s * y) / s,
)

# (exp(s*y) - 1)/s, which is y at s = 0, and its derivative by s.
expm1_over, expm1_over_slope, *_ = _quotient(
    "expm1_over",
    top=lambda s, y, k: y**k * exp(s * y) if k else expm1(s * y),
    by_y=lambda s, y, k: y**k * exp(s * y),
    series=lambda j: 1 / math.factorial(j + 1),
    textbook=lambda s, y: (exp(s * y) - 1) / s,
)


def log_rising(k: Operand, s: Expr) -> Expr:
    """lgamma(a + k) - lgamma(a) - k log(a), for a = 1/s. It tends to 0 as a grows."""
    return stable(
        lgamma(1 / s + k) - lgamma(1 / s) - k * log(1 / s),
        log1p_over(s, k) - k + (k - 0.5) * log1p(k * s) + stirling_rest(s / (1 + k * s)) - stirling_rest(s),
    )


# Chebyshev fit to (1 + 2v) exp(v*v) erfc(v) in t = (v - 4)/(v + 4), good to 5e-17 for all v >= 0.
_ERFCX = (
    1.2329951186255526, -0.1396211168405625, 0.015379652102610162, 0.0680970542546862, -0.10103906603585294,
    0.09373283499865172, -0.06633036582050367, 0.0371675155318432, -0.01619773397992426, 0.005031970032548695,
    -0.0007577737141838885, -0.00019925700412184815, 0.0001506231178516207, -2.439811794207995e-05,
    -1.1225140354449658e-05, 5.707239573693257e-06, 2.980596055322769e-07, -8.218020654813044e-07,
    7.111912428010423e-08, 1.0683442926744586e-07, -1.6357383982124768e-08, -1.2544825403855518e-08,
    1.5712153638319064e-09, 9.655408225482863e-10,
)  # fmt: skip


def _scaled_tail(z: Expr) -> Expr:
    """The normal probability beyond |z|, times exp(z*z/2)."""
    v = abs(z) * math.sqrt(0.5)
    return polynomial(1 - 8 / (v + 4), _ERFCX) / (2 + 4 * v)


def _bell(z: Expr) -> Expr:
    return exp(-(z * z) / 2)


def _ndtr(z: Expr) -> Expr:
    tail = _scaled_tail(z) * _bell(z)
    return where(z < 0, tail, 1 - tail)


def _log_ndtr(z: Expr) -> Expr:
    scaled = _scaled_tail(z)
    return where(z < 0, log(scaled) - z * z / 2, log1p(-scaled * _bell(z)))


def _mills(z: Expr) -> Expr:
    scaled = _scaled_tail(z)
    return where(z < 0, 1, _bell(z)) / where(z < 0, scaled, 1 - scaled * _bell(z)) / sqrt(2 * pi)


def _scipy(name: str) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return call


ndtr = define("ndtr", partials=lambda z: (_bell(z) / sqrt(2 * pi),), definition=_ndtr)  # the normal cdf
log_ndtr = define("log_ndtr", partials=lambda z: (mills(z),), definition=_log_ndtr)
mills: Op = define(
    "mills",
    partials=lambda z: (-mills(z) * (z + mills(z)),),
    definition=_mills,
    textbook=lambda z: _bell(z) / sqrt(2 * pi) / ndtr(z),
)
ndtri: Op = define("ndtri", partials=lambda q: (sqrt(2 * pi) / _bell(ndtri(q)),), array=_scipy("ndtri"))


def _log_i0e(a: Expr) -> Expr:
    series = polynomial(a * a / 4, [Fraction(1, math.factorial(k) ** 2) for k in range(40)])
    asymptotic = polynomial(1 / a, [Fraction(math.perm(2 * k, k) ** 2, 32**k * math.factorial(k)) for k in range(28)])
    return where(a < 20, log(series) - a, log(asymptotic) - log(a) / 2 - HALF_LOG_2PI)


# The modified Bessel function I0(a) times exp(-a), for a >= 0.
i0e: Op = define("i0e", definition=lambda a: exp(log_i0e(a)), partials=lambda a: (i0e(a) * OPS["log_i0e_1"](a),))
log_i0e: Op = _smooth("log_i0e", _log_i0e, textbook=lambda a: log(i0e(a)))


def log_gumbel_tail(t: Expr) -> Expr:
    """log(1 - exp(-exp(t))), which is close to t where exp(t) would underflow."""
    return stable(log(1 - exp(-exp(t))), where(t < -30, t - exp(t) / 2, where(t > 7, 0, log1mexp(-exp(t)))))
