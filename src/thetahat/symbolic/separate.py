"""Sufficient statistics: split a formula into functions of the data times functions of the parameters.

Each function of the data enters as its difference from an anchor, a central value of the sample. The sums then stay
small where raw ones would cancel, and the constant term is the formula itself, evaluated at the anchor.
"""

from collections.abc import Sequence

from thetahat.symbolic.expr import ONE, ZERO, Expr, add, mul, neg, recip, substitute, symbol, walk
from thetahat.symbolic.functions import log, stable

ANCHOR = "_anchor"
_MOST_TERMS = 12

Terms = dict[Expr, Expr]  # statistic -> coefficient; ONE is the statistic of the constant term


def separate(formula: Expr, data: str) -> Terms | None:
    """`formula` as a sum of statistic * coefficient, or None if it does not split.

    Statistics depend on `data` and ANCHOR; coefficients depend on ANCHOR and the parameters.
    """
    anchor = symbol(ANCHOR)

    def at_anchor(e: Expr) -> Expr:
        return substitute(e, {data: anchor})

    def data_factor(e: Expr) -> Expr | None:
        """The factor of `e` that holds the data, divided by its value at the anchor."""
        if data not in e.symbols:
            return ONE
        if e.symbols == {data}:
            return e / at_anchor(e)
        if e.op not in (mul, neg, recip):
            return None
        parts = [part for arg in e.args if (part := data_factor(arg)) is not None]
        return None if len(parts) < len(e.args) else parts[0] if e.op is neg else e.op(*parts)

    def split(e: Expr) -> Terms | None:
        if data not in e.symbols:
            return {ONE: e}
        if e.op is log and (factor := data_factor(e.args[0])) is not None:
            return {ONE: at_anchor(e), log(factor): ONE}
        if e.op is stable:
            return found[e.args[1]]
        parts = [part for arg in e.args if (part := found[arg]) is not None]
        if e.op not in (add, neg, mul) or len(parts) < len(e.args):
            return {ONE: at_anchor(e), e - at_anchor(e): ONE} if e.symbols == {data} else None
        if e.op is mul:
            pairs = [(s * t, c * d) for s, c in parts[0].items() for t, d in parts[1].items()]
        else:
            pairs = [(s, -c if e.op is neg else c) for part in parts for s, c in part.items()]
        terms: Terms = {}
        for statistic, coefficient in pairs:
            terms[statistic] = terms.get(statistic, ZERO) + coefficient
        return terms if len(terms) <= _MOST_TERMS else None

    found: dict[Expr, Terms | None] = {}
    for item in walk([formula]):
        found[item] = split(item)
    return found[formula]


def in_means(formula: Expr, data: str, statistics: Sequence[Expr]) -> Expr | None:
    """The mean of `formula` in terms of _t0, _t1, ..., the means of `statistics`, or None if they do not fix it."""
    means = {ONE: ONE, **{statistic: symbol(f"_t{j}") for j, statistic in enumerate(statistics)}}
    terms = separate(formula, data)
    if terms is None or not terms.keys() <= means.keys():
        return None
    return sum((means[statistic] * coefficient for statistic, coefficient in terms.items()), ZERO)
