"""The jets of a sum of formulas in linear predictors, with every product by the matrix in the same loop.

Separate matrix products would each fetch the matrix from memory. Here a tile of rows stays in the nearest cache.
"""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thetahat.kernels.arrays import ArrayProgram
from thetahat.kernels.source import BLOCK, PREAMBLE, Listing, indent, lower
from thetahat.kernels.tiers import Tier
from thetahat.symbolic.expr import Expr

WIDEST_TILE = 400  # dense columns; beyond, a tile leaves the cache and BLAS is faster

# The buffer has a row for each of the listing's slots, then for each predictor with covariates, then for each formula.
_TEMPLATE = """{preamble}
from thetahat.kernels.tiles import TILE, add_products, add_times, fill, mirror  # {version}
def kernel(
    out, theta, which, first, last, shift, offset, tile, cells, down, across, ones, columns, pointers, places, values,
    {data}
):
    buffer, sparse, k = scratch({scratch}), (pointers, places, values), theta.shape[1]
    linear, width = {predictors}, (k - {count} + {varying}) // {varying}
    for problem in range(len(theta)):
        jet, sample = out[problem], which[problem]
        {once}
        for start in range(first, last, TILE):
            size, row = min(TILE, last - start), start - shift
            fill(tile, cells, down, across, ones, columns, row, size)
            for j in range({varying} * {block}):
                buffer[linear + j] = 0.0
            for j in range(size if len(offset) else 0):
                buffer[linear + j] = offset[uint64(start + j)]
            for a in range({varying}):
                by = theta[problem, a * width :]
                add_times(tile, columns, sparse, row, size, by, buffer, linear + a * {block})
            {loops}
            for b in range(-1, {count}):  # the derivative by predictors a and b, where -1 is none
                for a in range(-1, b + 1):
                    left, top = a + min(a, {varying}) * (width - 1), b + min(b, {varying}) * (width - 1)
                    place = 0 if b < 0 else 1 + top if a < 0 else 1 + k + top * k + left
                    at = {results} + ((b + 1) * (b + 2) // 2 + a + 1) * {block}
                    degree = (0 <= a < {varying}) + (0 <= b < {varying})
                    if place < len(jet):
                        add_products(tile, columns, sparse, row, size, buffer, at, degree, jet[place:], k)
        if len(jet) == 1 + k:
            continue
        for b in range({varying}):
            for a in range(b):
                mirror(jet[1 + k + (b * k + a) * width :], width, k)
        mirror(jet[1 + k :], k, k)
"""
_NONE = np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int64), np.empty(0)


class Layout(NamedTuple):
    """A matrix as `tiles` reads it."""

    cells: np.ndarray
    down: int
    across: int
    ones: int
    columns: int
    pointers: np.ndarray
    places: np.ndarray
    values: np.ndarray


def layout(intercept: bool, dense: np.ndarray, sparse: Any) -> Layout:
    """The strides of `dense` must be whole numbers of floats, and not negative."""
    (size, width), (down, across) = dense.shape, (stride // 8 for stride in dense.strides)
    if dense.flags.forc:
        cells = dense.ravel("K")
    else:
        cells = np.lib.stride_tricks.as_strided(dense, ((size - 1) * down + (width - 1) * across + 1,), (8,))
    entries = _NONE
    if sparse is not None:
        entries = sparse.indptr.astype(np.int64, copy=False), sparse.indices.astype(np.int64, copy=False), sparse.data
    return Layout(cells, down, across, int(intercept), intercept + width, *entries)


class LinearSums:
    """The first `varying` of the predictors `names` are each a row times coefficients; the others are coefficients.

    `jet` holds one row's value, and its gradient and Hessian by the predictors.
    """

    def __init__(self, jet: Sequence[Expr], names: Sequence[str], varying: int) -> None:
        count, formulas = len(names), [jet[0]]
        for b in range(count):  # in the order in which the kernel sums them
            formulas += [jet[1 + b], *jet[1 + count + b * count :][: b + 1]]
        self._formulas, self._names, self._varying = formulas, names, varying
        self._data = sorted(frozenset().union(*(f.symbols for f in formulas)) - set(names))
        self._program = ArrayProgram(formulas, [*names, *self._data])
        self._tier = Tier(self.source, "f2! f2 i1 i i i f1 f1! f1 i i i i i1 i1 f1" + " f2" * len(self._data))

    def source(self) -> str:
        from thetahat.kernels import tiles

        count, varying = len(self._names), self._varying
        codes = {name: f"c{j}[i]" for j, name in enumerate(self._data)}
        for a, name in enumerate(self._names):
            codes[name] = f"buffer[{a * BLOCK} + linear + j]" if a < varying else f"p{a}"
        listing = Listing(lower(self._formulas), codes, frozenset([*self._data, *self._names[:varying]]))
        first = listing.slots + varying
        stores = [f"buffer[{r * BLOCK} + j] = {code}" for r, code in enumerate(listing.results, first)]
        once = [f"c{j} = d{j}[sample]" for j in range(len(self._data))]
        once += [f"p{a} = theta[problem, k - {count - a}]" for a in range(varying, count)]
        return _TEMPLATE.format(
            version=hashlib.sha256(inspect.getsource(tiles).encode()).hexdigest(),  # so that the cache sees edits
            preamble=PREAMBLE,
            data=", ".join(f"d{j}" for j in range(len(self._data))),
            scratch=(first + len(stores)) * BLOCK,
            block=BLOCK,
            count=count,
            varying=varying,
            predictors=listing.slots * BLOCK,
            results=first * BLOCK,
            once=indent(once + listing.once, 2),
            loops=indent(listing.over_block(stores), 3),
        )

    def earned(self, rows: int, width: int) -> bool:
        """Whether the kernel can be called, which it can once work like this has made it worth compiling."""
        if self._tier.ready() or not self._program.compilable:
            return self._program.compilable
        return bool(self._tier.earned(self._program.seconds(rows) + 1e-9 * rows * width * len(self._formulas)))

    def add(
        self,
        jets: np.ndarray,
        theta: np.ndarray,
        which: np.ndarray,
        rows: slice,
        matrix: Layout,
        data: Mapping[str, np.ndarray],
        offset: np.ndarray | None = None,
        shift: int = 0,
    ) -> None:
        """Add the sums over these rows to jets, with or without Hessians. The matrix starts at row `shift`.

        Problem i has the coefficients theta[i], and sample which[i] of the (samples, rows) arrays in `data`.
        `offset` is added to the first predictor.
        """
        from thetahat.kernels.tiles import new_tile

        kernel, columns = self._tier.ready(), map(data.__getitem__, self._data)
        assert kernel
        extra, tile = _NONE[2] if offset is None else offset, new_tile(matrix.columns, matrix.ones)
        kernel(jets, theta, which, rows.start, rows.stop, shift, extra, tile, *matrix, *columns)
