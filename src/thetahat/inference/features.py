"""Features of a distribution, such as its mean or a quantile, as formulas, and the scale on which to search each."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import UNIT, Family, q, x
from thetahat.families.quantiles import quantile
from thetahat.families.tails import log_tails
from thetahat.inference.targets import WORKING
from thetahat.kernels.rows import rows
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import CONSTANT, ZERO, Expr, Op, lift, substitute, symbol, walk, where
from thetahat.symbolic.functions import exp, expit, floor, log, maximum, minimum, sqrt

FEATURES = ("mean", "variance", "sd", "median")
FUNCTIONS = ("cdf", "sf", "pdf", "hazard", "quantile")
RANGES = {"cdf": (0.0, 1.0), "sf": (0.0, 1.0)} | dict.fromkeys(("variance", "sd", "pdf", "hazard"), (0.0, np.inf))

Scale = tuple[Expr, Expr]  # the working value, and the reported one as a formula in WORKING

_ceiling = Op("ceiling", partials=lambda a: (1,), definition=lambda a: -floor(-a))  # the slope is that of its trend


def is_positive(formula: Expr) -> bool:
    """Whether the formula's form shows that it is."""
    positive: dict[Expr, bool] = {}
    for item in walk([formula]):
        name, parts = item.op.name, [positive[arg] for arg in item.args]
        if item.op is CONSTANT:
            positive[item] = item.value > 0
        elif name in ("add", "mul", "recip", "sqrt", "pow", "where", "stable"):
            positive[item] = all(parts[:1] if name == "pow" else parts[1:] if name in ("where", "stable") else parts)
        else:
            positive[item] = name in ("exp", "expit", "softplus", "ndtr", "pi")
    return positive[formula]


def working_scale(formula: Expr) -> Scale:
    return (log(formula), exp(WORKING)) if is_positive(formula) else (formula, WORKING)


def mean_direction(family: Family, order: int) -> str:
    """The parameter that is the mean (order 0) of a family of angles. Their variance (order 1) is refused."""
    direction, *others = family.params
    if order:
        raise DataError(
            f"Angles have no variance along a line, since it would depend on where the circle is cut. Their spread "
            f"is given by {' and '.join(others)}."
        )
    return direction


def _arguments(family: Family) -> list[str]:
    return [*family.params, *["trials"] * family.has_trials]


@functools.lru_cache(maxsize=256)
def _inverse(family: Family, params: tuple[Expr, ...]) -> Callable[[Expr], Expr]:
    """The quantile at a probability, found numerically and differentiated implicitly.

    The derivatives are by the symbols in the parameters' formulas, so they hold where a parameter is infinite.
    """
    given = dict(zip(_arguments(family), params, strict=True))
    names = sorted(frozenset().union(*(formula.symbols for formula in params)))
    log_cdf, log_sf, log_density = (substitute(one, given) for one in (*log_tails(family), family.log_density))

    def partials(*args: Expr) -> list[Expr]:
        if family.support.discrete:
            return [ZERO] * len(args)
        width = exp(log_cdf + log_sf - log_density)
        slopes = [exp(-log_density), *(-width * derivative(log_cdf - log_sf, name) for name in names)]
        return [substitute(slope, {"x": op(*args), **dict(zip(names, args[1:], strict=True))}) for slope in slopes]

    def values(p: Any, *args: Any) -> Any:
        return quantile(family, dict(zip(given, rows(*params)(dict(zip(names, args, strict=True))), strict=True)), p)

    op = Op("quantile", partials=partials, array=values)
    return lambda p: op(p, *map(symbol, names))


@functools.lru_cache(maxsize=256)
def _integrated(family: Family, order: int) -> Op:
    """The mean (0) or the variance (1) by quadrature, as an operation on the parameters that has no derivative."""
    from thetahat.solve.moments import family_moments

    def values(*params: Any) -> Any:
        given = dict(zip(_arguments(family), np.broadcast_arrays(*params), strict=True))
        return family_moments(family, given, order + 1)[order]

    return Op("moment", array=values)


class Features:
    """Of a family whose parameters are formulas. `scales` notes the working scale of each feature handed out."""

    def __init__(self, family: Family, params: Mapping[str, Expr], scales: dict[Expr, Scale]) -> None:
        self.family, self.params, self.scales = family, params, scales

    def _at(self, formula: Expr, **values: Expr) -> Expr:
        return substitute(formula, {**self.params, **values})

    def _on_support(self, value: Expr) -> Expr:
        low, high = self.family.widest
        if (low, high) == (0, 1):
            self.scales[value] = UNIT.coordinate(value), expit(WORKING)
        elif np.isfinite(low):
            self.scales[value] = log(value - low), low + exp(WORKING)
        return value

    def _positive(self, value: Expr) -> Expr:
        self.scales[value] = log(value), exp(WORKING)
        return value

    def _moment(self, order: int) -> Expr:
        if self.family.support.circular:
            return self.params[mean_direction(self.family, order)]
        if len(self.family.moments) > order:
            return self._at(self.family.moments[order])
        return _integrated(self.family, order)(*(self.params[name] for name in _arguments(self.family)))

    def mean(self) -> Expr:
        mean = self._moment(0)
        return mean if self.family.support.circular else self._on_support(mean)

    def variance(self) -> Expr:
        return self._positive(self._moment(1))

    def sd(self) -> Expr:
        return self._positive(sqrt(self._moment(1)))

    def median(self) -> Expr:
        return self.mean() if self.family.support.circular else self.quantile(lift(0.5))

    def _tail(self, at: Expr, side: int) -> Expr:
        tails = [self._at(tail, x=at) for tail in log_tails(self.family)]
        if not self.family.moving_support:  # there a probability can be exactly 0 for some parameters only
            self.scales[exp(tails[side])] = tails[side] - tails[1 - side], expit(WORKING)
        else:
            self.scales[exp(tails[side])] = exp(tails[side]), _probability(WORKING)
        return exp(tails[side])

    def cdf(self, at: Expr) -> Expr:
        return self._tail(at, 0)

    def sf(self, at: Expr) -> Expr:
        return self._tail(at, 1)

    def pdf(self, at: Expr) -> Expr:
        low, high = self.family.support.ends
        return self._at(where(x < low, 0, where(x > high, 0, exp(self.family.log_density))), x=at)

    def hazard(self, at: Expr) -> Expr:
        survivors = self._at(log_tails(self.family)[1], x=at - 1 if self.family.support.discrete else at)
        return self._positive(self.pdf(at) * exp(-survivors))

    def quantile(self, p: Expr) -> Expr:
        family = self.family
        if family.quantile is not None and not family.support.discrete:
            return self._on_support(self._at(family.quantile, **{q.value: p}))
        value = _inverse(family, tuple(self.params[name] for name in _arguments(family)))(p)
        if not family.support.discrete:
            return self._on_support(value)
        # A count's quantile is the next whole number above that of its distribution function joined by lines.
        joined = value - (self.cdf(value) - p) / self.pdf(value)
        self.scales[value] = joined, minimum(maximum(_ceiling(WORKING), family.widest[0]), family.widest[1])
        return value


def _probability(value: Expr) -> Expr:
    return minimum(maximum(value, 0), 1)
