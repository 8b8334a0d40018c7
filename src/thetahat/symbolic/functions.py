"""Elementary functions, with their derivative rules and the identities that keep links stable."""

import math
from fractions import Fraction

from thetahat.symbolic.expr import (
    CONSTANT,
    ONE,
    OPS,
    ZERO,
    Expr,
    Op,
    Operand,
    define,
    equal,
    lift,
    mul,
    neg,
    polynomial,
    recip,
    where,
)

_LARGEST_PRODUCT = 64  # a whole power up to this is multiplied out, which vectorises and allows a negative base

pi = define("pi", definition=lambda: math.pi)()
euler_gamma = define("euler_gamma", definition=lambda: 0.5772156649015329)()

# stable(a, b): two forms of one function. Derivations show the first and kernels evaluate the second.
stable = define("stable", partials=lambda a, b: (0, 1), definition=lambda a, b: b, textbook=lambda a, b: a)


def _exp(a: Expr) -> Operand | None:
    return ONE if a is ZERO else None


def _log(a: Expr) -> Operand | None:
    if a is ONE:
        return ZERO
    if a.op is recip:
        return -log(a.args[0])
    if a.op is exp:
        return a.args[0]
    if a.op is mul and all(factor.op is exp or (factor.op is CONSTANT and factor.value > 0) for factor in a.args):
        return log(a.args[0]) + log(a.args[1])
    if a.op is expit:
        return -softplus(-a.args[0])
    if a.op is neg and a.args[0].op is expm1:
        return log1mexp(a.args[0].args[0])
    return OPS["log_ndtr"](a.args[0]) if a.op.name == "ndtr" else None


def _log1p(a: Expr) -> Operand | None:
    if a is ZERO:
        return ZERO
    if a.op is expm1:
        return a.args[0]
    inner = -a
    if inner.op is expit or inner.op.name == "ndtr":  # both are symmetric: 1 - f(t) = f(-t)
        return log(inner.op(-inner.args[0]))
    return None


def _log1p_definition(u: Expr) -> Expr:
    w = 1 + u
    correction = (u - (w - 1)) / w  # what rounding 1 + u lost
    return log(w) + where(abs(correction) <= 1, correction, 0)


def _expm1_definition(u: Expr) -> Expr:
    series = u + u * u * polynomial(u, [Fraction(1, math.factorial(k)) for k in range(2, 20)])
    return where(abs(u) < 1, series, exp(u) - 1)


def _power(a: Expr, b: Expr) -> Operand | None:
    if a.op is exp:
        return exp(a.args[0] * b)
    if b.op is not CONSTANT or not isinstance(b.value, Fraction) or abs(b.value) > _LARGEST_PRODUCT:
        return None
    if b.value.denominator == 2:
        return sqrt(a) ** b.value.numerator
    if b.value.denominator != 1:
        return None
    if b.value < 0:
        return recip(a) ** -b
    if b.value <= 1:
        return a if b.value else ONE
    half = a ** (b.value // 2)
    return half * half * a ** (b.value % 2)


def _small_exp(a: Expr) -> Expr:
    """exp(-|a|), which cannot overflow. softplus and expit share it, for `a` and for `-a`."""
    return exp(-abs(a))


exp: Op = define("exp", partials=lambda a: (exp(a),), rewrite=_exp)
log: Op = define("log", partials=lambda a: (recip(a),), rewrite=_log)
log1p: Op = define("log1p", partials=lambda a: (recip(1 + a),), definition=_log1p_definition, rewrite=_log1p)
expm1: Op = define("expm1", partials=lambda a: (exp(a),), definition=_expm1_definition)
sqrt: Op = define("sqrt", partials=lambda a: (recip(sqrt(a)) / 2,))
power = define(
    "pow",
    partials=lambda a, b: (where(equal(a, 0), 0, b * a**b / a), where(equal(a, 0), 0, a**b * log(a))),
    definition=lambda a, b: exp(b * log(a)),
    rewrite=_power,
)
sign: Op = define("sign", definition=lambda a: where(a > 0, 1, where(a < 0, -1, 0)))
absolute = define("abs", partials=lambda a: (sign(a),), rewrite=lambda a: abs(-a) if a.op is neg else None)
floor = define("floor")
sin: Op = define("sin", partials=lambda a: (cos(a),))
cos: Op = define("cos", partials=lambda a: (-sin(a),))
atan = define("atan", partials=lambda a: (recip(1 + a * a),))
softplus: Op = define(
    "softplus",
    partials=lambda a: (expit(a),),
    definition=lambda a: maximum(a, 0) + log1p(_small_exp(a)),
    textbook=lambda a: log(1 + exp(a)),
)
expit: Op = define(
    "expit",
    partials=lambda a: (expit(a) * expit(-a),),
    definition=lambda a: where(a < 0, _small_exp(a), 1) / (1 + _small_exp(a)),
    textbook=lambda a: 1 / (1 + exp(-a)),
)
log1mexp: Op = define(  # log(1 - exp(a)), for a <= 0
    "log1mexp",
    partials=lambda a: (exp(a) / expm1(a),),
    definition=lambda a: where(a < -0.7, log1p(-exp(a)), log(abs(expm1(a)))),
    textbook=lambda a: log(1 - exp(a)),
)


def maximum(a: Operand, b: Operand) -> Expr:
    return where(lift(a) < b, b, a)


def minimum(a: Operand, b: Operand) -> Expr:
    return where(lift(b) < a, b, a)


def _xlog(count: Expr, logarithm: Expr) -> Expr:
    return stable(count * logarithm, where(equal(count, 0), 0, count * logarithm))


def xlogy(count: Operand, y: Operand) -> Expr:
    """count * log(y), and 0 where count is 0. `count` must be data: its derivative is lost at 0."""
    return _xlog(lift(count), log(y))


def xlog1py(count: Operand, y: Operand) -> Expr:
    """count * log(1 + y), under the same terms as `xlogy`."""
    return _xlog(lift(count), log1p(y))
