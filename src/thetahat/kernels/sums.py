"""Weighted sums of formulas over the rows of many samples at once."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.kernels import threads
from thetahat.kernels.arrays import ArrayProgram
from thetahat.kernels.source import BLOCK, PREAMBLE, Listing, indent, lower
from thetahat.kernels.tiers import Tier
from thetahat.symbolic.expr import Expr

_ARRAY_BLOCK = 8192  # rows that NumPy takes at a time
_PART = 16384  # rows in the smallest piece of one sample that a thread takes
_ONES = np.ones(BLOCK)

_TEMPLATE = """{preamble}
def kernel(first, last, parts, out, theta, which, offsets, weighted, weights, {columns}):
    buffer = scratch({scratch})
    for task in range(first, last):
        problem = task // parts
        part = task - problem * parts
        begin = offsets[which[problem]]
        length = offsets[which[problem] + 1] - begin
        {once}
        for j in range(out.shape[2]):
            out[part, problem, j] = 0.0
        end = begin + length * (part + 1) // parts
        for start in range(begin + length * part // parts, end, {block}):
            size = min({block}, end - start)
            {totals} = 0.0
            {loops}
            {store}
"""


@dataclass(frozen=True)
class Segments:
    """Columns that hold several samples end to end. Sample i is rows offsets[i] to offsets[i + 1]."""

    columns: Mapping[str, np.ndarray]
    weights: np.ndarray | None
    offsets: np.ndarray

    @functools.cached_property
    def typical(self) -> int:
        """Rows in the average sample."""
        return int(self.offsets[-1]) // (len(self.offsets) - 1)


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges starts[i] to starts[i] + sizes[i], end to end."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


class Sums:
    """Formulas in `params` and in columns of data, to be summed over rows."""

    def __init__(self, formulas: Sequence[Expr], params: Sequence[str]) -> None:
        self.formulas, self._params = formulas, tuple(params)
        self._columns = sorted(frozenset().union(*(f.symbols for f in formulas)) - set(params))
        self._distinct = list(dict.fromkeys(formulas))
        position = {formula: i for i, formula in enumerate(self._distinct)}
        self._layout = np.array([position[formula] for formula in formulas])
        self._program = ArrayProgram(self._distinct, [*self._columns, *params])
        self.compilable = self._program.compilable
        self._tier = Tier(self.source, "i i i f3! f2 i1 i1 i f1" + " f1" * len(self._columns))

    def source(self) -> str:
        """The text that Numba compiles."""
        names = {name: f"c{j}[i]" for j, name in enumerate(self._columns)}
        names |= {name: f"p{j}" for j, name in enumerate(self._params)}
        listing = Listing(lower(self._distinct), names, frozenset(self._columns))
        sums = [f"s{j} = accumulate(s{j}, w * {code})" for j, code in enumerate(listing.results)]
        return _TEMPLATE.format(
            columns=", ".join(f"c{j}" for j in range(len(self._columns))),
            preamble=PREAMBLE,
            scratch=listing.slots * BLOCK,
            block=BLOCK,
            once=indent([f"p{j} = theta[problem, {j}]" for j in range(len(self._params))] + listing.once, 2),
            totals=" = ".join(f"s{j}" for j in range(len(sums))),
            loops=indent(listing.over_block(["w = weights[uint64(start * weighted + j)]", *sums]), 3),
            store=indent([f"out[part, problem, {j}] += s{source}" for j, source in enumerate(self._layout)], 3),
        )

    def __call__(self, data: Segments, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Row i holds the sums over sample which[i], with the parameters theta[i]."""
        columns, count = [data.columns[name] for name in self._columns], len(which)
        kernel = self._tier.ready()
        if kernel is None and self.compilable:
            kernel = self._tier.earned(self._program.seconds(count * data.typical))
        if kernel is None:
            with np.errstate(all="ignore"):
                return self._interpret(data, columns, theta, which).take(self._layout, axis=1)
        # The pieces depend on the data alone, so the thread count does not change even the rounding.
        parts = 1 if data.typical < 2 * _PART else min(64, 1 << (data.typical // _PART).bit_length() - 1)
        out = np.empty((parts, count, len(self._layout)))
        weighting = (0, _ONES) if data.weights is None else (1, data.weights)
        args = (parts, out, theta, which, data.offsets, *weighting, *columns)
        most = count * (data.typical + 8) * self._program.instructions // threads.WORTH_A_THREAD
        if most < 2:
            kernel(0, parts * count, *args)
        else:
            threads.share(lambda first, last: kernel(first, last, *args), parts * count, most)
        return out[0] if parts == 1 else out.sum(axis=0)

    def _interpret(self, data: Segments, columns: list[np.ndarray], theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        out = np.zeros((len(which), len(self._distinct)))
        if len(which) == 1:
            begin, end = data.offsets[which[0]], data.offsets[which[0] + 1]
            for start in range(begin, end, _ARRAY_BLOCK):
                rows = slice(start, min(start + _ARRAY_BLOCK, end))
                out[0] += self._terms(data, columns, rows, rows.stop - start, theta[0]).sum(axis=1)
            return out
        sizes = data.offsets[which + 1] - data.offsets[which]
        ends = np.cumsum(sizes)
        shift = data.offsets[which + 1] - ends
        for start in range(0, sizes.sum(), _ARRAY_BLOCK):
            places = np.arange(start, min(start + _ARRAY_BLOCK, ends[-1]))
            owner = np.searchsorted(ends, places, side="right")
            terms = self._terms(data, columns, places + shift[owner], len(places), theta.T[:, owner])
            firsts = np.flatnonzero(np.diff(owner, prepend=-1))
            out[owner[firsts]] += np.add.reduceat(terms, firsts, axis=1).T
        return out

    def _terms(
        self, data: Segments, columns: list[np.ndarray], rows: slice | np.ndarray, size: int, params: np.ndarray
    ) -> np.ndarray:
        terms = np.empty((len(self._distinct), size))
        for j, values in enumerate(self._program.run(*(column[rows] for column in columns), *params)):
            terms[j] = values
        return terms if data.weights is None else terms * data.weights[rows]
