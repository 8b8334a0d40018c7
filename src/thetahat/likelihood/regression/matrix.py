"""Covariates as they are stored, and the products that a block of their rows takes part in."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thetahat.kernels import threads
from thetahat.kernels.blas import over_rows
from thetahat.kernels.linear import WIDEST_TILE, Layout, LinearSums, layout
from thetahat.likelihood.model import unpack
from thetahat.symbolic.expr import ZERO, symbol

BLOCK_CELLS = 1 << 18  # in a block of rows: it stays in cache, and the Python around each call on it is negligible
_GRAM = LinearSums([ZERO, ZERO, symbol("weight")], ["predictor"], 1)  # the Hessian, where the curvature is the weight


@dataclass(eq=False)
class Block:
    """Some rows: an implied column of ones if `intercept`, then the dense columns, then the sparse (CSR) ones."""

    intercept: bool
    dense: np.ndarray
    sparse: Any = None

    @property
    def is_plain(self) -> bool:
        return not self.intercept and self.sparse is None

    @functools.cached_property
    def _across(self) -> Any:
        return self.sparse.T

    @functools.cached_property
    def layout(self) -> Layout:
        return layout(self.intercept, self.dense, self.sparse)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """(m, columns) to (m, rows). The intercept alone gives (m, 1), which broadcasts."""
        if self.is_plain:
            return coefficients @ self.dense.T
        first, last = int(self.intercept), self.intercept + self.dense.shape[1]
        if self.sparse is None and first == last:
            return coefficients.copy()
        out = coefficients[:, first:last] @ self.dense.T if first < last else np.zeros((len(coefficients), 1))
        if self.sparse is not None:
            out = out + (self.sparse @ coefficients[:, last:].T).T
        if self.intercept:
            out += coefficients[:, :1]
        return out

    def transposed(self, values: np.ndarray) -> np.ndarray:
        """(m, rows) to (m, columns)."""
        if self.is_plain:
            return over_rows(values, self.dense)
        pieces = [values.sum(axis=1, keepdims=True)] if self.intercept else []
        pieces.append(over_rows(values, self.dense))
        if self.sparse is not None:
            pieces.append((self._across @ values.T).T)
        return np.concatenate(pieces, axis=1)

    def gram(self, other: Block, weights: np.ndarray) -> np.ndarray:
        """(m, rows) weights to the (m, columns, other's columns) weighted sums of products."""
        if other.intercept and other.sparse is None and not other.dense.size:
            return self.transposed(weights)[:, :, None]
        (count, size), k = weights.shape, self.intercept + self.dense.shape[1] + _width(self.sparse)
        tiled = other is self and self.dense.shape[1] <= WIDEST_TILE and size * k >= 8192
        if tiled and _GRAM.earned(count * size, self.dense.shape[1] + 1):
            jets, data = np.zeros((count, 1 + k + k * k)), {"weight": np.ascontiguousarray(weights)}
            _GRAM.add(jets, np.zeros((count, k)), np.arange(count), slice(0, size), self.layout, data)
            return unpack(jets, k)[2]
        if self.is_plain and other.is_plain and self.dense.size * other.dense.shape[1] < BLOCK_CELLS:
            return (self.dense.T * weights[:, None]) @ other.dense
        return (
            self._gram(other, weights[0])[None]
            if len(weights) == 1
            else np.array([self._gram(other, w) for w in weights])
        )

    def _gram(self, other: Block, weights: np.ndarray) -> np.ndarray:
        top, left = int(self.intercept), int(other.intercept)
        bottom, right = top + self.dense.shape[1], left + other.dense.shape[1]
        out = np.empty((bottom + _width(self.sparse), right + _width(other.sparse)))
        if self.intercept:
            out[0] = other.transposed(weights[None])[0]
        if other.intercept:
            out[:, 0] = out[0] if other is self else self.transposed(weights[None])[0]
        sign = -1.0 if weights[0] < 0 else 1.0
        if other is self and (signed := sign * weights).min() >= 0:  # a symmetric product costs half
            rooted = _scaled_rows(self.dense, np.sqrt(signed, out=signed))
            np.multiply(np.dot(rooted.T, rooted), sign, out=out[top:bottom, left:right])
        else:
            out[top:bottom, left:right] = over_rows(_scaled_rows(self.dense, weights).T, other.dense)
        if self.sparse is not None:
            weighted = _scaled_sparse(self.sparse, weights).T
            out[bottom:, left:right] = weighted @ other.dense
            if other.sparse is not None:
                out[bottom:, right:] = (weighted @ other.sparse).toarray()
        if other is self:
            out[top:bottom, right:] = out[bottom:, left:right].T
        elif other.sparse is not None:
            out[top:bottom, right:] = (_scaled_sparse(other.sparse, weights).T @ self.dense).T
        return out

    def scaled(self, factors: np.ndarray) -> Block:
        """A copy with each row times its factor. Any column of ones becomes the first dense one."""
        dense = np.column_stack([np.ones((len(factors), int(self.intercept))), self.dense])
        sparse = None if self.sparse is None else _scaled_sparse(self.sparse, factors)
        return Block(False, _scaled_rows(dense, factors), sparse)

    def toarray(self) -> np.ndarray:
        """A new array of every column."""
        first, last = int(self.intercept), self.intercept + self.dense.shape[1]
        out = np.empty((last + _width(self.sparse), len(self.dense))).T
        out[:, :first], out[:, first:last] = 1.0, self.dense
        if self.sparse is not None:
            out[:, last:] = self.sparse.toarray()
        return out


def _width(sparse: Any) -> int:
    return 0 if sparse is None else sparse.shape[1]


def _is_readable(dense: np.ndarray) -> bool:
    """Whether BLAS and our kernels can read it where it is."""
    return dense.dtype == np.float64 and 8 in dense.strides and min(dense.strides) >= 0 and dense.flags.aligned


def _scaled_rows(dense: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,i->ij", dense, factors)  # on short rows this is twice as fast as broadcasting


def _scaled_sparse(sparse: Any, factors: np.ndarray) -> Any:
    data = sparse.data * np.repeat(factors, np.diff(sparse.indptr))
    return type(sparse)((data, sparse.indices, sparse.indptr), shape=sparse.shape)


def _sparse_rows(sparse: Any, rows: slice | np.ndarray) -> Any:
    if not isinstance(rows, slice):
        return sparse[rows]
    pointers = sparse.indptr[rows.start : rows.stop + 1]
    held = slice(pointers[0], pointers[-1])
    parts = sparse.data[held], sparse.indices[held], pointers - pointers[0]
    return type(sparse)(parts, shape=(len(pointers) - 1, sparse.shape[1]))


@dataclass(frozen=True, eq=False)
class Matrix:
    """Covariates in the three parts of a `Block`. `dense` may be the user's own array, of any real type and order.

    `rows` and `columns` pick from what is stored, so that leaving some out copies nothing. Stored column i is column
    order[i] of the model, if the two orders differ; the intercept is first in both.
    """

    intercept: bool
    dense: np.ndarray
    sparse: Any = None
    order: np.ndarray | None = None
    rows: np.ndarray | None = None
    columns: np.ndarray | None = None  # of `dense`

    @property
    def size(self) -> int:
        return len(self.dense if self.rows is None else self.rows)

    @property
    def dense_width(self) -> int:
        return self.dense.shape[1] if self.columns is None else len(self.columns)

    @property
    def width(self) -> int:
        return self.intercept + self.dense_width + _width(self.sparse)

    @property
    def row_entries(self) -> int:
        """The sparse ones, on average."""
        return 0 if self.sparse is None else -(-len(self.sparse.data) // self.sparse.shape[0])

    @property
    def in_place(self) -> Block | None:
        """Every row, if that takes no copy."""
        whole = self.rows is None and self.columns is None and (_is_readable(self.dense) or not self.dense.size)
        return Block(self.intercept, self.dense, self.sparse) if whole else None

    def in_model_order(self, stored: np.ndarray) -> np.ndarray:
        return stored if self.order is None else stored[..., np.argsort(self.order)]

    def in_stored_order(self, values: np.ndarray) -> np.ndarray:
        return values if self.order is None else values[..., self.order]

    def block(self, rows: slice | np.ndarray) -> Block:
        picked = rows if self.rows is None else self.rows[rows]
        if isinstance(picked, slice) or not self.dense.flags.forc:
            dense = self.dense[picked]
        else:  # `take` is the faster, but would first copy any array that is not in row order
            dense = self.dense.take(picked, 0) if self.dense.flags.c_contiguous else self.dense.T.take(picked, 1).T
        if self.columns is not None:
            dense = dense[:, self.columns] if dense.strides[0] < dense.strides[1] else dense.take(self.columns, axis=1)
        if not _is_readable(dense):
            dense = dense.astype(float)
        return Block(self.intercept, dense, None if self.sparse is None else _sparse_rows(self.sparse, picked))

    def slices(self, width: int) -> Iterator[slice]:
        """The rows in blocks, for work that holds `width` numbers a row."""
        step = max(BLOCK_CELLS // 4 // max(width, 1), 16)
        return (slice(start, min(start + step, self.size)) for start in range(0, self.size, step))

    def take(self, rows: np.ndarray) -> Matrix:
        """These rows, with no copy."""
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def gathered(self, rows: np.ndarray | None = None) -> Matrix:
        """A copy of these rows, or of all."""
        if rows is not None:
            block = self.block(rows)
            return Matrix(self.intercept, block.dense, block.sparse, self.order)
        dense = np.empty((self.dense_width, self.size)).T
        parts = list(self.slices(self.dense_width if self.rows is None else self.dense.shape[1]))
        source = replace(self, sparse=None)

        def copy(first: int, last: int) -> None:
            for part in parts[first:last]:
                dense[part] = source.block(part).dense

        threads.share(copy, len(parts) if self.dense_width else 0)
        sparse = self.sparse if self.rows is None or self.sparse is None else self.sparse[self.rows]
        return Matrix(self.intercept, dense, sparse, self.order)

    def keeping(self, kept: np.ndarray) -> Matrix:
        """The columns that a mask in model order marks."""
        stored = self.in_stored_order(kept)
        dense, sparse = np.split(stored[int(self.intercept) :], [self.dense_width])
        return replace(
            self,
            intercept=self.intercept and bool(kept[0]),
            sparse=self.sparse[:, np.flatnonzero(sparse)] if sparse.any() else None,
            order=None if self.order is None else (np.cumsum(kept) - 1)[self.order[stored]],
            columns=np.flatnonzero(dense) if self.columns is None else self.columns[dense],
        )
