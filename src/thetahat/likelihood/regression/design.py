"""Covariates in coordinates that the solver finds easy, and the test for collinear columns.

Columns are centred and scaled, and rotated too if they are nearly dependent. The data are never rewritten: a block of
rows is transformed as it is read or, where that loses no digits that matter, its sums are transformed afterwards.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thetahat.errors import DataError, some
from thetahat.likelihood.regression.matrix import BLOCK_CELLS, Block, Matrix
from thetahat.likelihood.sample import GOLDEN

MOST_DENSE = 5000  # parameters whose Hessian may be formed: 200 MB, and a solve holds several
_SMALL = 1 << 16  # cells up to which the transformed matrix is kept whole
_FAR = 300.0  # a centre this many scales from 0 is subtracted from the data, not from their sums
_FEW = 31  # rows that give a column's quartiles
_STRETCHED = 1e3  # the ratio of a column's range to its interquartile range from which it is scaled by the latter
_WELL_POSED = 1e-7  # the least eigenvalue of the columns' correlations that needs no rotation
_ROUNDING = 1e-13  # what is left of a dependent column, as a share of the terms that cancel


@dataclass(frozen=True, eq=False)
class Design:
    """The columns ((x - centre) / scale) @ rotation, whose coefficients are the solver's coordinates."""

    matrix: Matrix
    centre: np.ndarray
    scale: np.ndarray
    rotation: np.ndarray | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return Design, (self.matrix, self.centre, self.scale, self.rotation)

    def natural(self, theta: np.ndarray) -> np.ndarray:
        """Coordinates to the coefficients of the columns as given, along the last axis."""
        values = (theta if self.rotation is None else theta @ self.rotation.T) / self.scale
        if self.matrix.intercept:
            values[..., 0] -= values @ self.centre
        return values

    def pulled(self, slopes: np.ndarray) -> np.ndarray:
        """Derivatives by the coefficients to derivatives by the coordinates; also rows of x to rows of the design."""
        slopes = slopes - slopes[..., :1] * self.centre
        slopes /= self.scale
        return slopes if self.rotation is None else slopes @ self.rotation

    @functools.cached_property
    def _whole(self) -> Block | None:
        return self._explicit(slice(0, self.matrix.size)) if self.matrix.size * len(self.scale) <= _SMALL else None

    @functools.cached_property
    def is_explicit(self) -> bool:
        """Whether blocks hold the transformed columns themselves."""
        return self._whole is not None or self.rotation is not None

    @functools.cached_property
    def _is_far(self) -> bool:
        return bool((np.abs(self.centre) > _FAR * self.scale).any() or np.abs(np.log10(self.scale)).max() > 100)

    def _explicit(self, rows: slice | np.ndarray) -> Block:
        table = self.matrix.in_model_order(self.matrix.block(rows).toarray())
        table -= self.centre
        table /= self.scale
        return Block(False, table if self.rotation is None else table @ self.rotation)

    def standardised(self, rows: slice | np.ndarray) -> Block:
        """A copy of these rows, centred and scaled but not rotated, in stored order."""
        block = self.matrix.block(rows)
        first, last = int(block.intercept), block.intercept + block.dense.shape[1]
        centre, scale = self.matrix.in_stored_order(self.centre), self.matrix.in_stored_order(self.scale)
        dense, sparse = block.dense - centre[first:last], block.sparse
        dense /= scale[first:last]
        if sparse is not None:
            parts = sparse.data / scale[last:].take(sparse.indices), sparse.indices, sparse.indptr
            sparse = type(sparse)(parts, shape=sparse.shape)
        return Block(block.intercept, dense, sparse)

    @functools.cached_property
    def uncut(self) -> Block | None:
        """The `block` of every row, if it is at hand."""
        return self._whole if self.is_explicit or self._is_far else self.matrix.in_place

    def block(self, rows: slice) -> Block:
        """Rows whose products with `stored` coordinates are the predictors."""
        if (whole := self._whole) is not None:
            return whole if rows.stop - rows.start == len(whole.dense) else Block(False, whole.dense[rows])
        if self.rotation is not None:
            return self._explicit(rows)
        if self._is_far:
            return self.standardised(rows)
        if (block := self._kept.get((rows.start, rows.stop))) is None:
            block = self.matrix.block(rows)
            if block.sparse is not None and (block.dense.base is not None or not block.dense.size):
                self._kept[rows.start, rows.stop] = block
        return block

    @functools.cached_property
    def _kept(self) -> dict[tuple[int, int], Block]:
        """Blocks whose sparse part is slow to cut out, and whose dense part is a view."""
        return {}

    def stored(self, theta: np.ndarray) -> np.ndarray:
        """Coordinates to the coefficients of `block`."""
        if self.is_explicit:
            return theta
        return self.matrix.in_stored_order(theta if self._is_far else self.natural(theta))

    def unstored(self, sums: np.ndarray) -> np.ndarray:
        """Sums over the columns of `block`, along the last axis, to those over the design's."""
        if self.is_explicit:
            return sums
        sums = self.matrix.in_model_order(sums)
        return sums if self._is_far else self.pulled(sums)

    def _slices(self) -> list[slice]:
        return list(self.matrix.slices(len(self.scale) if self.is_explicit else min(self.matrix.dense_width + 1, 256)))

    def times(self, theta: np.ndarray) -> np.ndarray:
        """(m, columns) coordinates to (m, rows) predictors."""
        out, stored = np.empty((len(theta), self.matrix.size)), self.stored(theta)
        for rows in self._slices():
            out[:, rows] = self.block(rows).times(stored)
        return out

    def transposed(self, values: np.ndarray) -> np.ndarray:
        """(m, rows) to (m, columns)."""
        return self.unstored(np.asarray(sum(self.block(rows).transposed(values[:, rows]) for rows in self._slices())))

    def gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        if weights is None and self._whole is not None:
            return self._whole.dense.T @ self._whole.dense
        weights = np.ones(self.matrix.size) if weights is None else weights
        total = np.zeros((len(self.scale),) * 2)
        for rows in self._slices():
            block = self.block(rows)
            total += block.gram(block, weights[None, rows])[0]
        return self.unstored(self.unstored(total).T)

    def squares(self, rows: slice, weights: np.ndarray) -> np.ndarray:
        """The sum over these rows of (1, rows) weights times the square of each column, before any rotation."""
        block = self.standardised(rows)
        for values in (block.dense, *(() if block.sparse is None else [block.sparse.data])):
            values *= values
        return self.matrix.in_model_order(block.transposed(weights)[0])

    def table(self, rows: slice | np.ndarray) -> np.ndarray:
        """These rows of the design, dense."""
        return self._explicit(rows).dense

    def on(self, matrix: Matrix) -> Design:
        """Other rows in the same coordinates."""
        return replace(self, matrix=matrix)

    def keeping(self, kept: np.ndarray) -> Design:
        """The columns that a mask marks, with their coordinates. It must mark all that rotate together."""
        rotation = None if self.rotation is None else self.rotation[np.ix_(kept, kept)]
        matrix = self.matrix.keeping(kept)
        if matrix.size * matrix.dense_width <= max(BLOCK_CELLS, self.matrix.dense.size // 6):
            matrix = matrix.gathered()
        return Design(matrix, self.centre[kept] * matrix.intercept, self.scale[kept], rotation)


def constant(size: int) -> Design:
    """The design of a parameter that is the same in every row."""
    design = Design(Matrix(True, np.empty((size, 0))), np.zeros(1), np.ones(1))
    vars(design)["_whole"] = None  # a lone intercept is cheaper left implied
    return design


def spread_rows(size: int, count: int) -> np.ndarray:
    """About `count` rows from all over the data, at uneven gaps so that no cycle in the data is missed."""
    gap = max(size // count, 1)
    places = np.arange(size // gap)
    return places * gap + (places * GOLDEN % 1 * gap).astype(np.int64)


def _middle(few: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a scale from the quartiles of (columns, rows) values.

    They serve a column with a few far values, such as a code for "missing", which would squeeze the rest into a point.
    """
    few, quarter = np.sort(few), few.shape[1] // 4
    low, median, high = few[:, quarter], few[:, few.shape[1] // 2], few[:, -1 - quarter]
    return (median, 2 * (high - low)) if centred else (0 * median, 2 * np.maximum(-low, high))


def _centre_and_scale(matrix: Matrix, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """Of the dense columns. Rough values serve, so they come from some rows unless a column is constant there."""
    some = slice(0, matrix.size) if matrix.size <= 1024 else spread_rows(matrix.size, 256)
    dense = np.array(matrix.block(some).dense.T, order="C")
    few = dense[:, :: -(-dense.shape[1] // _FEW)].copy()
    centre = np.zeros(len(dense))
    if centred:
        centre += dense[:, 0]
        dense -= centre[:, None]  # so that a constant column becomes exactly 0
        shift = dense.sum(axis=1) / dense.shape[1]
        dense -= shift[:, None]
        centre += shift
    scale = np.abs(dense, out=dense).max(axis=1) / 2
    if not scale.all():
        unseen = np.flatnonzero(scale == 0)
        for rows in matrix.slices(matrix.dense_width):
            reach = np.abs(matrix.block(rows).dense[:, unseen] - centre[unseen]).max(axis=0)
            scale[unseen] = np.maximum(scale[unseen], reach)
    median, spread = _middle(few, centred)
    if (is_stretched := scale > _STRETCHED * spread).any():
        is_stretched &= spread > 0
        centre[is_stretched], scale[is_stretched] = median[is_stretched], spread[is_stretched]
    return centre, scale


def _is_well_posed(design: Design) -> bool:
    gram = design.gram()
    rounding = _ROUNDING * design.matrix.size * np.minimum(np.abs(design.centre) / design.scale, _FAR) ** 2
    gram.flat[:: len(gram) + 1] -= _WELL_POSED * gram.diagonal() + rounding
    try:
        np.linalg.cholesky(gram)
    except np.linalg.LinAlgError:
        return False
    return True


def _collinear(names: Sequence[str], weights: np.ndarray, size: int) -> DataError:
    """The error for a last column that is a combination of earlier ones with these weights."""
    name = names[len(weights)]
    others = [names[int(j)] for j in np.flatnonzero(np.abs(weights) > 1e-6 * np.abs(weights).max(initial=0))]
    cause = f"is a linear combination of {some([*map(repr, others)], 8)}" if others else "is constant"
    return DataError(
        f"The columns are collinear: in the {size} rows used, {name!r} {cause}, so the coefficients are not "
        f"determined. Remove a column, or give a prior."
    )


def _rotation(design: Design, names: Sequence[str]) -> np.ndarray:
    """What makes the columns orthonormal, from a QR factorisation, which sees twice the digits of a Gram matrix."""
    from scipy.linalg import solve_triangular

    size, width = design.matrix.size, len(design.scale)
    upper: Any = np.empty((0, width))
    step = max(4 * width, 2048)
    for start in range(0, size, step):
        upper = np.linalg.qr(np.vstack([upper, design.table(slice(start, min(start + step, size)))]), mode="r")
    upper *= np.where(upper.diagonal() < 0, -1, 1)[:, None] / np.sqrt(size)
    # A column is known only to the rounding of its values as given, which their distance from 0 enlarges.
    stored = design.matrix.dense.dtype
    epsilon = float(np.finfo(stored if stored.kind == "f" else float).eps)
    norms = np.linalg.norm(upper, axis=0)
    noise = max(_ROUNDING, epsilon) * norms + 2 * epsilon * np.abs(design.centre) / design.scale
    sound = int(np.append(upper.diagonal() <= noise, True).argmax())
    inverse = solve_triangular(upper[:sound, :sound], np.eye(sound))
    first = int(np.append(noise[:sound] @ np.abs(inverse) >= 1, True).argmax())
    if first < width:
        raise _collinear(names, inverse[:first, :first] @ upper[:first, first] * norms[:first], size)
    return inverse


def _refuse_exact_dependence(design: Design, names: Sequence[str]) -> None:
    """Find dependent columns from the Gram matrix alone, as those of nested factors, where QR would be slow."""
    from scipy.linalg import cho_solve, lapack

    gram = design.gram()
    shifted = gram - np.diag(1e-11 * gram.diagonal())
    if (first := lapack.dpotrf(shifted)[1] - 1) < 0:
        return
    weights, combination = np.zeros(first), np.eye(1, len(gram), first)
    factor = lapack.dpotrf(gram[:first, :first])[0], False
    for _ in range(3 if first else 0):
        weights += cho_solve(factor, design.transposed(design.times(combination))[0, :first])
        combination[0, :first] = -weights
    if np.abs(design.times(combination)).max() <= _ROUNDING * np.abs(combination).max():
        raise _collinear(names, weights, design.matrix.size)


def conditioned(matrix: Matrix, names: Sequence[str], free: np.ndarray, centred: bool) -> Design:
    """The design of a matrix. The `free` columns, which no prior or fixed value determines, must be independent.

    Any other column's coordinate is a multiple of its coefficient. Unless `centred`, so is the intercept's.
    """
    first, last = int(matrix.intercept), matrix.intercept + matrix.dense_width
    centre, scale = np.zeros(matrix.width), np.ones(matrix.width)
    centre[first:last], scale[first:last] = _centre_and_scale(matrix, centred and matrix.intercept)
    if matrix.sparse is not None:
        scale[last:] = 0
        np.maximum.at(scale[last:], matrix.sparse.indices, np.abs(matrix.sparse.data))
    scale[scale == 0] = 1
    design, count = Design(matrix, matrix.in_model_order(centre), matrix.in_model_order(scale)), int(free.sum())
    if count > matrix.size:
        raise DataError(
            f"There are more columns ({count}) than rows ({matrix.size}), so they are collinear and the coefficients "
            f"are not determined. Remove columns, or give a prior."
        )
    if count <= (matrix.intercept and free[0]):
        return design
    tested = design if count == len(free) else design.keeping(free)
    enough = 1024 + (4 if matrix.sparse is None else 64) * count  # what is independent in some rows is so in all
    if matrix.size > 4 * enough and _is_well_posed(tested.on(tested.matrix.take(spread_rows(matrix.size, enough)))):
        return design
    if _is_well_posed(tested):
        return design
    names = [name for name, kept in zip(names, free, strict=True) if kept]
    if matrix.sparse is not None:
        _refuse_exact_dependence(tested, names)
    inverse = _rotation(tested, names)
    if len(free) > MOST_DENSE:
        return design
    rotation = np.eye(len(free))
    rotation[np.ix_(free, free)] = inverse
    # A far row can take up the whole of a rotated column.
    centred = centred and matrix.intercept
    median, spread = _middle((design.table(spread_rows(matrix.size, _FEW)) @ rotation).T, centred)
    if (is_stretched := free & (_STRETCHED * spread < 1) & (spread > _ROUNDING)).any():
        rotation[0, is_stretched] -= median[is_stretched]
        rotation[:, is_stretched] /= spread[is_stretched]
    return replace(design, rotation=rotation)
