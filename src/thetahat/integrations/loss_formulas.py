"""The formula of a loss, arranged to stay finite at extreme outputs and to take few passes over an array."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from thetahat.families.base import x
from thetahat.families.distribution import Distribution
from thetahat.families.links import Predictors, default_link
from thetahat.likelihood.priors import log_prior
from thetahat.likelihood.terms import row_formula
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import (
    CONSTANT,
    ONE,
    ZERO,
    Expr,
    Op,
    Operand,
    add,
    define,
    lift,
    mul,
    neg,
    recip,
    substitute,
    symbol,
    textbook,
    transform,
    walk,
    where,
)
from thetahat.symbolic.functions import exp, expit, expm1, log, log1mexp, log1p, softplus
from thetahat.symbolic.special import lgamma, log_gumbel_tail, ndtr

EVENT = "_event"
_MOST_TERMS = 24

# Operations that array libraries do in one pass. They enter a formula last, after all differentiation.
subtract = define("subtract", definition=operator.sub)
divide = define("divide", definition=operator.truediv)
subtract_product = define("subtract_product", definition=lambda a, b, c: subtract(a, b * c))
add_log_factorial = define("add_log_factorial", definition=lambda a, k: a + lgamma(k + 1))

# log(exp(a) + exp(b)). Either may be -inf, as the logarithm of a count of 0 is.
logaddexp: Op = define(
    "logaddexp",
    partials=lambda a, b: (expit(a - b), expit(b - a)),
    definition=lambda a, b: where(a < b, b, a) + log1p(exp(-abs(a - b))),
)


def _log_of(e: Expr, outputs: frozenset[str]) -> Expr | None:
    """log(e) without forming e, if e is a sum of products of links and of data; None otherwise."""
    if e.symbols.isdisjoint(outputs):
        return None if e.op is neg or (e.op is CONSTANT and e.value < 0) else log(e)
    if e.op in (exp, expit, ndtr):
        return log(e)
    if e.op not in (mul, recip, add) or None in (parts := [_log_of(arg, outputs) for arg in e.args]):
        return None
    a, b = parts[0], parts[-1]
    assert a is not None and b is not None
    return a + b if e.op is mul else -a if e.op is recip else logaddexp(a, b)


def in_logs(formula: Expr, outputs: frozenset[str], positive_data: bool, gammas: bool = False) -> Expr:
    """The formula with no logarithm of a link that can overflow or round to 0 or 1.

    `gammas` also takes the pole out of lgamma(a) = lgamma(a + 1) - log(a).
    """

    def logarithm(e: Expr) -> Expr | None:
        return _log_of(e, outputs) if (positive_data or "x" not in e.symbols) and e.symbols & outputs else None

    def change(e: Expr) -> Operand:
        if e.op is add and e.args[0] is ONE and e.args[1].op is neg:
            inner = e.args[1].args[0]
            return inner.op(-inner.args[0]) if inner.op in (expit, ndtr) else e
        if e.op is add and e.args[0] is ONE and e.args[1].op is expm1:
            return exp(e.args[1].args[0])
        if e.op is recip and e.args[0].op is mul and e.symbols & outputs:
            return recip(e.args[0].args[0]) * recip(e.args[0].args[1])
        for gap, inverse in (e.args, e.args[::-1]) if e.op is mul else ():  # (a - b) / b, where b may overflow
            if gap.op is add and (b := -gap.args[1]).op is exp and recip(b) is inverse:
                return gap.args[0] * inverse - 1
        if e.op is log and (found := logarithm(e.args[0])) is not None:
            return found
        if e.op is log1mexp and (-e.args[0]).op is exp:
            return log_gumbel_tail((-e.args[0]).args[0])
        if e.op is log1p and (found := logarithm(e.args[0])) is not None:
            return logaddexp(0, found)
        if gammas and e.op is lgamma and (found := logarithm(e.args[0])) is not None:
            return lgamma(e.args[0] + 1) - found
        return e

    return transform([formula], change)[0]


def _collected(formula: Expr) -> Expr:
    """The formula multiplied out, with each softplus and expit of -t given in that of t, if that is shorter."""
    Terms = Counter[tuple[Expr, ...]]
    order = {item: index for index, item in enumerate(walk([formula]))}

    def terms(e: Expr) -> Terms:
        found: Terms = Counter()
        if e.op in (softplus, expit) and e.args[0].op is neg:
            t = e.args[0].args[0]
            return terms(softplus(t) - t if e.op is softplus else 1 - expit(t))
        if e.op is CONSTANT and isinstance(e.value, Fraction):
            found[()] = e.value  # type: ignore[assignment]
        elif e.op in (add, neg):
            for arg in e.args:
                found.update(terms(arg)) if e.op is add else found.subtract(terms(arg))
        elif e.op is mul and len(left := terms(e.args[0])) * len(right := terms(e.args[1])) <= _MOST_TERMS:
            for (a, c), (b, d) in ((one, other) for one in left.items() for other in right.items()):
                found[tuple(sorted(a + b, key=lambda f: order.setdefault(f, len(order))))] += c * d
        else:
            found[(e,)] = 1
        return found

    ranked = sorted(terms(formula).items(), key=lambda term: term[1] < 0)
    short = sum((math.prod(factors, start=lift(c)) for factors, c in ranked), ZERO)
    return min(formula, short, key=lambda e: len(walk([e])))


def fused(formula: Expr) -> Expr:
    """The formula in as few operations of an array library as will do. It can no longer be differentiated."""

    def change(e: Expr) -> Operand:
        for op, inverse, both in ((add, neg, subtract), (mul, recip, divide)):
            for a, b in (e.args, e.args[::-1]) if e.op is op else ():
                if op is add and b is lgamma(x + 1) and a.symbols:
                    return add_log_factorial(a, x)
                if b.op is inverse:
                    other = b.args[0]
                    of_arrays = op is add and other.op is mul and all(e.symbols for e in (a, *other.args))
                    return subtract_product(a, *other.args) if of_arrays else both(a, other)
        return e

    return transform([formula], change)[0]


@dataclass(frozen=True, eq=False)
class RowLoss:
    """A loss of one row, and its derivatives by the link-scale outputs.

    Where the first of `forms` is not finite, the second is used. The loss is infinite where any of `outside` holds,
    and is `above` for a censored row. `short` says that the formula may be multiplied out.
    """

    forms: tuple[Expr, ...]
    outside: tuple[Expr, ...] = ()
    above: Expr | None = None
    short: bool = False

    def derivative(self, by: Sequence[str]) -> Expr:
        """The derivative by each of these outputs in turn, or with none the loss itself."""

        def slope(formula: Expr) -> Expr:
            return functools.reduce(derivative, by, formula)

        first, *others = map(slope, self.forms)
        if self.short:
            first = _collected(first)
        result = where(abs(first) < math.inf, first, others[0]) if others else first
        for outside in self.outside:
            result = where(outside, 0 if by else math.inf, result)
        return result if self.above is None else where(symbol(EVENT) > 0, result, slope(self.above))


@functools.lru_cache(maxsize=256)
def row_loss(form: Predictors, known: tuple[tuple[str, Operand], ...], censored: bool) -> RowLoss:
    """Minus the log-likelihood of a row, in `x` and the outputs. `known` holds the parameters that are not outputs."""
    family, outputs = form.family, frozenset(form.names) - dict(known).keys()
    own = family.mean_form.original if family.mean_form else {name: symbol(name) for name in family.params}
    params = {name: substitute(value, {**form.natural, **dict(known)}) for name, value in own.items()}

    def linked(formula: Expr, gammas: bool = False) -> Expr:
        return -in_logs(substitute(formula, params), outputs, family.widest[0] >= 0, gammas)

    # The stable form keeps its digits at large parameters. The printed one, in logs, survives those that round to 0.
    exact = row_formula(family, "exact")
    printed = linked(textbook(exact), gammas=True)
    has_gamma = any(e.op is lgamma and e.symbols & outputs for e in walk([printed]))
    usual = all(link is default_link(form.domains[name]) for name, link in form.links.items())
    short = family.support.discrete and usual and not has_gamma
    ends = zip(family.support.ends, (x.__lt__, x.__gt__), strict=True)
    return RowLoss(
        (printed,) if short else (linked(exact), printed) if has_gamma else (linked(exact),),
        tuple(beyond(substitute(end, params)) for end, beyond in ends if end.symbols & family.params.keys()),
        linked(substitute(row_formula(family, "above"), {"_lower": x})) if censored else None,
        short,
    )


def penalty_loss(prior: Distribution, value: Expr) -> RowLoss:
    """Minus the log-prior at `value`, which is a formula in one output."""
    low, high = prior.support
    outside = [test for end, test in ((low, value < low), (high, value > high)) if math.isfinite(end)]
    return RowLoss((-in_logs(log_prior(prior, value), value.symbols, positive_data=False),), tuple(outside))
