"""Sums of formulas in a linear predictor, with the products by the matrix in the same loop.

Separate matrix products would each fetch the matrix from memory. Here a few rows stay in the nearest cache for both.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from thetahat.kernels.source import BLOCK, PREAMBLE, Listing, indent, lower
from thetahat.kernels.tiers import Tier
from thetahat.symbolic.expr import Expr

_TEMPLATE = """{preamble}
def kernel(out, matrix, slopes, levels, {columns}):
    buffer, predictor, factor, total = scratch({scratch}), scratch({block}), scratch({block}), scratch({width})
    {once}
    for c in range({width}):
        total[c] = 0.0
    for start in range(0, len(matrix) // {width}, {step}):
        size = min({step}, len(matrix) // {width} - start)
        for j in range(size):
            s = p0
            for c in range({width}):
                s = accumulate(s, matrix[uint64((start + j) * {width} + c)] * slopes[uint64(c)])
            predictor[j] = s
        {totals} = 0.0
        {loops}
        {store}
        for j in range(size):
            for c in range({width}):
                total[c] += matrix[uint64((start + j) * {width} + c)] * factor[j]
    for c in range({width}):
        out[{count} + c] = total[c]
"""


class LinearSums:
    """Formulas in columns of data and in `params`, of which the first is a level plus a row times the slopes."""

    def __init__(self, formulas: Sequence[Expr], params: Sequence[str], width: int) -> None:
        self._formulas, self._params, self._width = formulas, params, width
        self._columns = sorted(frozenset().union(*(f.symbols for f in formulas)) - set(params))
        self._tier = Tier(self.source, "f1! f1 f1 f1" + " f1" * len(self._columns))

    def source(self) -> str:
        names = {name: f"c{j}[i]" for j, name in enumerate(self._columns)}
        names |= {name: f"p{j}" if j else "predictor[j]" for j, name in enumerate(self._params)}
        listing = Listing(lower(self._formulas), names, frozenset([*self._columns, self._params[0]]))
        sums = [f"s{j} = accumulate(s{j}, {code})" for j, code in enumerate(listing.results)]
        return _TEMPLATE.format(
            preamble=PREAMBLE,
            columns=", ".join(f"c{j}" for j in range(len(self._columns))),
            scratch=listing.slots * BLOCK,
            block=BLOCK,
            step=min(BLOCK, max(2048 // self._width // 16, 1) * 16),
            width=self._width,
            count=len(sums),
            once=indent([f"p{j} = levels[{j}]" for j in range(len(self._params))] + listing.once, 1),
            totals=" = ".join(f"s{j}" for j in range(len(sums))),
            loops=indent(listing.over_block([f"factor[j] = {listing.results[1]}", *sums]), 2),
            store=indent([f"out[{j}] += s{j}" for j in range(len(sums))], 2),
        )

    def __call__(
        self, matrix: np.ndarray, slopes: np.ndarray, levels: np.ndarray, data: Mapping[str, np.ndarray]
    ) -> np.ndarray | None:
        """Each formula's sum, then the second formula times the C-ordered matrix; None until it is worth compiling."""
        if (kernel := self._tier.ready() or self._tier.earned(2e-10 * matrix.size)) is None:
            return None
        out = np.zeros(len(self._formulas) + self._width)
        kernel(out, matrix.ravel(), slopes, levels, *(data[name].ravel() for name in self._columns))
        return out
