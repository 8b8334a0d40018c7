"""The logarithm of a density, taken factor by factor so that it neither overflows nor hides sufficient statistics."""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence

from thetahat.symbolic.expr import CONSTANT, ONE, SYMBOL, ZERO, Expr, add, lift, mul, neg, recip, transform, walk, where
from thetahat.symbolic.functions import exp, log, log1mexp, log1p, minimum, power, softplus, sqrt

Range = tuple[float, float]
_NEVER_NEGATIVE = frozenset({"abs", "exp", "expit", "i0e", "ndtr", "pi", "pow", "softplus", "sqrt"})


def ranges_of(formula: Expr, known: Mapping[str, Range]) -> dict[Expr, Range]:
    """Bounds on each part of a formula, given bounds on its symbols."""
    found: dict[Expr, Range] = {}
    for item in walk([formula]):
        args = [found[arg] for arg in item.args]
        bounds = (0.0 if item.op.name in _NEVER_NEGATIVE else -math.inf), math.inf
        if item.op is CONSTANT:
            bounds = float(item.value), float(item.value)
        elif item.op is SYMBOL:
            bounds = known.get(item.value, bounds)
        elif item.op is add:
            bounds = args[0][0] + args[1][0], args[0][1] + args[1][1]
        elif item.op is neg:
            bounds = -args[0][1], -args[0][0]
        elif item.op is mul:
            corners = [a * b if a and b else 0.0 for a in args[0] for b in args[1]]
            bounds = (max(0, min(corners)) if item.args[0] is item.args[1] else min(corners)), max(corners)
        elif item.op is recip and args[0][0] >= 0 and args[0][1] > 0:
            bounds = 1 / args[0][1], (1 / args[0][0] if args[0][0] else math.inf)
        elif item.op is where:
            bounds = min(args[1][0], args[2][0]), max(args[1][1], args[2][1])
        found[item] = bounds
    return found


@functools.lru_cache(maxsize=4096)
def _parts(formula: Expr, product: bool) -> Mapping[Expr, int]:
    """The factors of a product with their powers, or the terms of a sum with their multiples."""
    join, turn = (mul, recip) if product else (add, neg)
    if product and formula.op is neg:
        args = (lift(-1), formula.args[0])
    elif formula.op in (join, turn):
        args = formula.args  # type: ignore[assignment]
    else:
        return {formula: 1}
    counts: Counter[Expr] = Counter()
    for arg in args:
        (counts.subtract if formula.op is turn else counts.update)(_parts(arg, product))
    return {part: count for part, count in counts.items() if count}


def _can_overflow(formula: Expr) -> bool:
    return any(item.op.name in ("exp", "ndtr", "pow") for item in walk([formula]))


def logarithm(density: Expr, known: Mapping[str, Range]) -> Expr:
    """log(density), which is still undefined wherever the density is negative. `known` bounds the symbols."""

    def positive(part: Expr) -> bool:
        return ranges_of(part, known)[part][0] >= 0

    def of_sum(formula: Expr) -> Expr:
        terms = _parts(formula, False)
        constant = sum((term * count for term, count in terms.items() if term.op is CONSTANT), ZERO)
        rest = [term * count for term, count in terms.items() if term.op is not CONSTANT]
        if constant is ZERO and len(rest) == 1:
            return of(rest[0])
        gains = [term for term in [constant, *rest] if term is not ZERO and positive(term)]
        losses = [-term for term in [constant, *rest] if term is not ZERO and not positive(term)]
        if not (gains and _can_overflow(formula) and all(map(positive, losses))):
            return log1p(sum(rest, ZERO)) if constant is ONE else log(formula)
        gain, *loss = (of_terms(side) for side in (gains, losses) if side)
        return gain + where(loss[0] <= gain, log1mexp(loss[0] - gain), math.nan) if loss else gain

    def of_terms(terms: list[Expr]) -> Expr:
        weights, rests = zip(*map(weighted, terms), strict=True)
        if len(terms) == 1 or all(weight is ONE for weight in weights):
            return functools.reduce(_log_sum, map(of, terms))
        return _log_weighted_sum(weights, [of(rest) for rest in rests])

    def weighted(term: Expr) -> tuple[Expr, Expr]:
        """A term as a weight, such as w or 1 - w, which may be exactly 0, and the rest."""
        weight, rest = ONE, ONE
        for factor, count in _parts(term, True).items():
            if count == 1 and factor.op in (SYMBOL, add) and "x" not in factor.symbols and positive(factor):
                weight *= factor
            else:
                rest *= factor**count
        return weight, rest

    def of_factor(factor: Expr) -> Expr:
        if factor.op is power:
            base, exponent = factor.args
            even = exponent.op is CONSTANT and exponent.value % 2 == 0
            return exponent * (log(abs(base)) if even and not positive(base) else of(base))
        if factor.op is sqrt:
            return of(factor.args[0]) / 2
        if factor.op is where:
            return where(factor.args[0], of(factor.args[1]), of(factor.args[2]))
        return lift(-math.inf) if factor is ZERO else of_sum(factor) if factor.op is add else log(factor)

    @functools.cache
    def of(formula: Expr) -> Expr:
        total, doubtful = ZERO, {}
        for factor, count in _parts(formula, True).items():
            if positive(factor):
                total += count * of_factor(factor)
            elif count % 2:
                doubtful[factor] = count
            elif factor.op is not CONSTANT or factor.value != -1:
                total += count * log(abs(factor))
        if len(doubtful) == 1:
            ((factor, count),) = doubtful.items()
            return total + count * of_factor(factor)
        return total + log(math.prod((factor**count for factor, count in doubtful.items()), start=ONE))

    return of(density)


def _log_sum(a: Expr, b: Expr) -> Expr:
    """log(exp(a) + exp(b))."""
    if a is ZERO:
        return softplus(b)
    return where(a < b, b + log1p(exp(a - b)), where(a > -math.inf, a + log1p(exp(b - a)), a + b))


def _log_weighted_sum(weights: Sequence[Expr], logs: Sequence[Expr]) -> Expr:
    """log(sum(weight * exp(log))). The weights stay out of logarithms, so that their slopes are finite at 0."""
    top, largest = logs[0], logs[0] + log(weights[0])
    for weight, term in zip(weights[1:], logs[1:], strict=True):
        size = term + log(weight)
        top, largest = where(size > largest, term, top), where(size > largest, size, largest)
    scaled = (weight * exp(minimum(term - top, 700)) for weight, term in zip(weights, logs, strict=True))
    return where(largest <= -math.inf, -math.inf, top + log(sum(scaled, ZERO)))


def with_safe_logs(formula: Expr, known: Mapping[str, Range]) -> Expr:
    """The formula with each logarithm of something that can overflow taken apart."""
    return transform([formula], lambda e: logarithm(e.args[0], known) if e.op is log and _can_overflow(e) else e)[0]
