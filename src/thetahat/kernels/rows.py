"""Formulas evaluated row by row, with NumPy's broadcasting."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.kernels import threads
from thetahat.kernels.arrays import ArrayProgram
from thetahat.kernels.source import BLOCK, PREAMBLE, Listing, indent, lower
from thetahat.kernels.tiers import Tier, must_repeat
from thetahat.symbolic.expr import Expr

_ARRAY_BLOCK = 8192
_WORTH_COMPILING = 64  # rows; below it the call costs more than the arithmetic, in either tier

# Results go through the buffer too, so that no store in the loop can touch an input or another result.
_TEMPLATE = """{preamble}
def kernel(first, last, out, {arguments}):
    buffer = scratch({scratch})
    {once}
    for start in range(first, last, {block}):
        size = min({block}, last - start)
        {loops}
        for result in range(len(out)):
            for j in range(size):
                out[result, uint64(start + j)] = buffer[({slots} + result) * {block} + j]
"""


class Rows:
    """Formulas to evaluate. The call takes a value for each symbol by name, and ignores other names."""

    def __init__(self, formulas: Sequence[Expr]) -> None:
        self._formulas = tuple(formulas)
        self._names = sorted(frozenset().union(*(formula.symbols for formula in formulas)))
        self._program = ArrayProgram(formulas, self._names)
        self._tiers: dict[tuple[bool, ...], Tier] = {}

    def source(self, varies: Sequence[bool]) -> str:
        """The text that Numba compiles, when the symbols (in sorted order) are arrays or scalars as flagged."""
        names = {name: f"a{j}[i]" if varies[j] else f"a{j}" for j, name in enumerate(self._names)}
        listing = Listing(lower(self._formulas), names, frozenset(n for n in names if names[n].endswith("]")))
        stores = [f"buffer[{BLOCK * r} + j] = {code}" for r, code in enumerate(listing.results, listing.slots)]
        return _TEMPLATE.format(
            arguments=", ".join(f"a{j}" for j in range(len(names))),
            preamble=PREAMBLE,
            block=BLOCK,
            slots=listing.slots,
            scratch=(listing.slots + len(stores)) * BLOCK,
            once=indent(listing.once, 1),
            loops=indent(listing.over_block(stores), 2),
        )

    def __call__(self, values: Mapping[str, Any]) -> np.ndarray:
        """An array with one entry a formula along its first axis, then the broadcast shape of the values."""
        arrays = [np.asarray(values[name], dtype=float) for name in self._names]
        shapes = {array.shape for array in arrays if array.ndim}
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
        args = [
            (a if a.shape == shape else np.broadcast_to(a, shape)).ravel() if a.size != 1 else a.flat[0] for a in arrays
        ]
        out = np.empty((len(self._formulas), *shape))
        flat = out.reshape(len(out), -1)
        size = flat.shape[1]
        varies = tuple(array.size != 1 for array in arrays)
        if varies not in self._tiers:
            signature = " ".join(["i i f2!", *("f1" if flag else "f" for flag in varies)])
            self._tiers[varies] = Tier(functools.partial(self.source, varies), signature)
        kernel = None if size < _WORTH_COMPILING and must_repeat() else self._tiers[varies].ready()
        if kernel is None and self._program.compilable and size >= _WORTH_COMPILING:
            kernel = self._tiers[varies].earned(self._program.seconds(size))
        if kernel is not None:
            most = size * self._program.instructions // threads.WORTH_A_THREAD
            threads.share(lambda first, last: kernel(first, last, flat, *args), size, most)
            return out
        with np.errstate(all="ignore"):
            for start in range(0, size, _ARRAY_BLOCK):
                rows = slice(start, start + _ARRAY_BLOCK)
                for j, result in enumerate(self._program.run(*(a[rows] if a.ndim else a for a in args))):
                    flat[j, rows] = result
        return out


@functools.lru_cache(maxsize=1024)
def rows(*formulas: Expr) -> Rows:
    """The shared `Rows` of these formulas."""
    return Rows(formulas)


def evaluate(formula: Expr, values: Mapping[str, Any]) -> Any:
    """One formula's value: an array, or a NumPy scalar if every value is a scalar."""
    return rows(formula)(values)[0]
