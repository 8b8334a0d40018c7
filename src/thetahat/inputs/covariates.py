"""Where a regression's covariates come from: formulas on a frame, or a matrix. Each also reads new rows, later."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError, refuse_lazy
from thetahat.inputs.columns import decoded, floats, per_row
from thetahat.inputs.formulas import offset_column, offset_factor
from thetahat.inputs.frames import Frame, column_keys
from thetahat.likelihood.regression.fingerprint import Fingerprint
from thetahat.likelihood.regression.matrix import Matrix
from thetahat.likelihood.regression.setting import Covariates

_COPIED = 1 << 15  # cells up to which a copy is cheaper than watching the user's array


def _offset(text: str, frame: Frame) -> Any:
    """That of new rows, or () if they lack a column for it."""
    try:
        factor = offset_factor(text, frame.names)
    except DataError:
        return ()
    return offset_column(text, frame) if all(name in frame.names for name, _ in factor.sources) else ()


class Reader:
    """`extras` holds how the fit was given its offset and its trials: as text, as a number, or () for an array."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.extras = {
            name: value if isinstance(value, str | numbers.Real) else ()
            for name in ("offset", "trials")
            if (value := given.get(name)) is not None
        }

    def _extra(self, name: str, given: Any, size: int, frame: Frame | None) -> np.ndarray | None:
        if name not in self.extras:
            if given is not None:
                raise DataError(f"The model was fitted without {name}.")
            return None
        value = self.extras[name] if given is None else given
        if isinstance(value, str) and name == "offset" and frame:
            value = _offset(value, frame)
        elif isinstance(value, str):
            value = frame.raw(value) if frame and value in frame.names else ()
        if isinstance(value, tuple) and not value:
            if name == "trials":  # only some questions need them
                return None
            raise DataError("The model has an offset, so new rows need one too. Pass offset=, which may be 0.")
        return per_row(value, name, size)

    def _extras(
        self, offset: Any, trials: Any, size: int, missing: np.ndarray | None, frame: Frame | None = None
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The offset and the trials of the new rows that are not `missing`."""
        both = self._extra("offset", offset, size, frame), self._extra("trials", trials, size, frame)
        if missing is not None and missing.all():
            raise DataError("Every new row has a missing value.")
        offset, trials = (one if one is None or missing is None else one[~missing] for one in both)
        return offset, trials


class FormulaReader(Reader):
    def __init__(self, terms: list[Any], given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.terms = terms

    def __call__(self, new: Any, offset: Any = None, trials: Any = None) -> Covariates:
        frame = Frame(new)
        missing = frame.missing(source for terms in self.terms for source in terms.sources)
        extras = self._extras(offset, trials, frame.size, missing, frame)
        if missing.any():
            frame.rows = np.flatnonzero(~missing)
        matrices = [terms.matrix(frame) for terms in self.terms]
        return Covariates(matrices, *extras, None if frame.rows is None else ~missing)


def _table(data: Any) -> np.ndarray:
    """X as a two-dimensional array of numbers, which shares its memory if it can."""
    if type(data).__module__.startswith("pyarrow") and (keys := column_keys(data)):
        data = type(data).from_arrays(list(map(decoded, data.columns)), keys)
    try:
        array = np.ma.filled(data.astype(float), np.nan) if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    except ValueError:
        raise DataError("X must be a table, but its rows differ in length.") from None
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or not len(array):
        raise DataError(f"X must be a table with one row an observation, but its shape is {array.shape}.")
    if array.dtype.kind not in "biuf":
        array = np.asarray(data, dtype=object).reshape(array.shape) if array.dtype.kind == "U" else array
        return np.array([floats(one, f"Column {j} of X") for j, one in enumerate(array.T)]).T
    return array


def _refuse_infinite(rows: np.ndarray, columns: np.ndarray) -> None:
    if len(rows):
        raise DataError(f"X is infinite in row {rows[0]}, column {columns[0]}. Remove the row.", row=int(rows[0]))


def read_matrix(data: Any, intercept: bool) -> tuple[Matrix, np.ndarray | None, Fingerprint | None]:
    """X as a matrix, the rows with a missing value if there are any, and its fingerprint if it is not a copy."""
    refuse_lazy(data, "X")
    if hasattr(data, "tocsr"):
        from scipy.sparse import csr_array

        if data.ndim != 2 or data.dtype.kind not in "biuf" or not data.shape[0]:
            raise DataError(f"X must be a table of real numbers, but it is {data.dtype} with shape {data.shape}.")
        sparse = csr_array(data, dtype=float, copy=True)
        sparse.sum_duplicates()
        missing, bad = None, np.flatnonzero(~np.isfinite(sparse.data))
        if len(bad):
            rows, infinite = sparse.indptr.searchsorted(bad, "right") - 1, np.isinf(sparse.data[bad])
            _refuse_infinite(rows[infinite], sparse.indices[bad[infinite]])
            missing = np.bincount(rows, minlength=data.shape[0]) > 0
            sparse.data[bad] = 0
        return Matrix(intercept, np.empty((data.shape[0], 0)), sparse), missing, None
    array, missing, fingerprint = _table(data), None, None
    if array.size > _COPIED:
        fingerprint = Fingerprint(array)
        suspects = fingerprint.suspects
    else:
        array = array.copy(order="K")
        suspects = [] if np.isfinite(array).all() else [slice(0, len(array))]
    for block in suspects:
        rows, columns = np.isinf(array[block]).nonzero()
        _refuse_infinite(rows + block.start, columns)
        missing = np.zeros(len(array), dtype=bool) if missing is None else missing
        missing[block] = np.isnan(array[block]).any(axis=1)
    return Matrix(intercept, array), missing, fingerprint


@functools.lru_cache(maxsize=8)
def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


class MatrixReader(Reader):
    """`headings` are the names of X's columns, if it was a frame."""

    def __init__(self, intercept: bool, width: int, headings: list[str] | None, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.intercept, self.width, self.headings = intercept, width, headings

    @staticmethod
    def headings_of(data: Any) -> list[str] | None:
        return list(map(str, column_keys(data))) or None

    def __call__(self, new: Any, offset: Any = None, trials: Any = None) -> Covariates:
        refuse_lazy(new, "The new rows")
        if self.headings and (headings := self.headings_of(new)) and headings != self.headings:
            raise DataError(f"The new columns must be those of X, in order: {', '.join(self.headings[:20])}.")
        if not hasattr(new, "tocsr") and np.ndim(new) == 1 and self.width - self.intercept > 1:
            new = [new]
        matrix, missing, _ = read_matrix(new, self.intercept)
        if matrix.width != self.width:
            raise DataError(
                f"X had {self.width - self.intercept} columns, but the new rows have {matrix.width - self.intercept}."
            )
        extras = self._extras(offset, trials, matrix.size, missing)
        if missing is None:
            return Covariates([matrix], *extras)
        return Covariates([matrix.take(np.flatnonzero(~missing))], *extras, ~missing)
