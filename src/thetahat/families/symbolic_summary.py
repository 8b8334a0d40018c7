"""A summary whose statistics are symbols. A family's start, run on it, gives formulas that can be compiled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.families.summary import Summary
from thetahat.symbolic.expr import Expr, substitute, symbol
from thetahat.symbolic.separate import ANCHOR, in_means
from thetahat.symbolic.tracing import Traced, as_formula


class SymbolicSummary(Summary):
    """Of one sample without weights, with the size _n, the extremes _min and _max, and the mean ANCHOR.

    `means` and `shares` collect the symbols that stand for the mean of a formula and for a quantile. A mean that the
    sufficient `statistics` determine is written in theirs. A fixed parameter is its own symbol.
    """

    def __init__(self, statistics: Sequence[Expr], fixed: Iterable[str]) -> None:
        given: dict[str, Any] = {name: Traced(symbol(name)) for name in ("_n", "_min", "_max", ANCHOR, *fixed)}
        self.n, self.min, self.max, self.mean = (given.pop(name) for name in ("_n", "_min", "_max", ANCHOR))
        self.rows, self.fixed, self._statistics = self.n, given, statistics
        self.means = {statistic: f"_t{j}" for j, statistic in enumerate(statistics)}
        self.shares: dict[float, str] = {}

    def _mean(self, formula: Expr) -> Expr:
        if (known := in_means(formula, "x", self._statistics)) is not None:
            return known
        return symbol(self.means.setdefault(formula, f"_t{len(self.means)}"))

    def _means(self, formulas: tuple[Expr, ...], values: Mapping[str, Any]) -> Any:
        named = {name: as_formula(value) for name, value in values.items()}
        return [Traced(self._mean(substitute(formula, named))) for formula in formulas]

    def quantile(self, p: Any) -> Any:
        if np.ndim(p):
            return [self.quantile(share) for share in np.ravel(p)]
        return Traced(symbol(self.shares.setdefault(float(p), f"_q{len(self.shares)}")))
