"""Where a regression's covariates come from: formulas on a frame, or a matrix. Each also reads new rows, later."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import DataError, refuse_lazy
from thetahat.inputs.account import Missing
from thetahat.inputs.columns import Meaning, check_meaning, in_order, measured, numeric, per_row
from thetahat.inputs.containers import as_array, column_keys, columns_of, is_single, is_sparse, named_row, plain_table
from thetahat.inputs.formulas import offset_column, offset_factor
from thetahat.inputs.frames import Frame
from thetahat.inputs.pairing import Indexes, paired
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
            text = self.extras[name]
            source = f"Give them the columns of {text!r}, or pass" if isinstance(text, str) else "Pass"
            raise DataError(f"The model has an offset, so new rows need one too. {source} offset=, which may be 0.")
        return per_row(value, name, size)

    def _extras(
        self, offset: Any, trials: Any, size: int, missing: np.ndarray | None, frame: Frame | None = None
    ) -> tuple[np.ndarray | None, np.ndarray | None, np.ndarray | None]:
        """The offset and the trials of the new rows that lack nothing, and a mask of those rows unless all do."""
        both = self._extra("offset", offset, size, frame), self._extra("trials", trials, size, frame)
        if both[0] is not None:
            missing = np.isnan(both[0]) if missing is None else missing | np.isnan(both[0])
        if missing is None or not missing.any():
            return *both, None
        present = ~missing
        offset, trials = (one if one is None else one[present] if present.any() else np.ones(1) for one in both)
        return offset, trials, present


def _stand_in(intercept: bool, width: int) -> Matrix:
    """A row to predict for when every new one has a missing value, so that the answer has its usual shape."""
    return Matrix(intercept, np.zeros((1, width - intercept)))


class FormulaReader(Reader):
    """`meanings` holds what each column stood for in the fit."""

    def __init__(self, terms: list[Any], given: Mapping[str, Any], meanings: Mapping[str, Meaning]) -> None:
        super().__init__(given)
        self.terms, self.meanings = terms, meanings

    def __call__(self, new: Any, offset: Any = None, trials: Any = None) -> Covariates:
        frame = Frame(named_row(new) or new)
        missing = frame.missing(source for terms in self.terms for source in terms.sources)
        for name, meaning in frame.meanings.items():
            if meaning != (fitted := self.meanings.get(name, meaning)) and not frame.missing([(name, False)]).all():
                check_meaning(f"Column {name!r}", fitted, meaning)
        indexes = paired({"offset": offset, "trials": trials}, frame.indexes)
        offset, trials, present = self._extras(offset, trials, frame.size, missing, frame)
        if present is not None and not present.any():
            return Covariates([_stand_in(False, len(terms.names)) for terms in self.terms], offset, trials, present)
        frame.rows = None if present is None else np.flatnonzero(present)
        return Covariates([terms.matrix(frame) for terms in self.terms], offset, trials, present, indexes)


class ReadMatrix(NamedTuple):
    """X as it was read. `times` holds the meaning of each column of dates or durations, by position."""

    matrix: Matrix
    missing: Missing | None
    fingerprint: Fingerprint | None = None  # if it is not a copy
    headings: list[str] | None = None  # the names of its columns, if it has any
    times: Mapping[int, Meaning] = MappingProxyType({})
    indexes: Indexes = MappingProxyType({})


def _by_column(columns: Sequence[Any], names: Sequence[Any]) -> tuple[np.ndarray, dict[int, Meaning]]:
    arrays, times = [], {}
    for j, (values, name) in enumerate(zip(columns, names, strict=True)):
        array, meaning = measured(values, what := f"Column {name!r} of X")
        arrays.append(numeric(array, what))
        if meaning.is_time:
            times[j] = meaning
    if len({len(array) for array in arrays}) > 1:
        raise DataError("The columns of X differ in length.")
    return np.array(arrays, dtype=float).T, times


def _table(data: Any, keys: list[Any] | None) -> tuple[np.ndarray, dict[int, Meaning]]:
    """X as a two-dimensional array of numbers, which shares its memory if it can, and its columns of times."""
    times: dict[int, Meaning] = {}
    if keys is None:
        array = as_array(data, "X")
        if array.ndim == 1 and array.dtype.kind not in "biuf":
            array, times = _by_column([data], [0])
        array = array[:, None] if array.ndim == 1 else array
    elif (plain := plain_table(data)) is not None:
        array = plain
    else:
        array, times = _by_column(columns_of(data, keys), keys)
    if array.ndim != 2 or not len(array):
        raise DataError(f"X must be a table with one row an observation, but its shape is {array.shape}.")
    return (array, times) if array.dtype.kind in "biuf" else _by_column(list(array.T), range(array.shape[1]))


def _refuse_infinite(rows: np.ndarray, columns: np.ndarray) -> None:
    if len(rows):
        raise DataError(f"X is infinite in row {rows[0]}, column {columns[0]}. Remove the row.", row=int(rows[0]))


def _missing(mask: np.ndarray, counts: np.ndarray, headings: Sequence[str] | None) -> Missing | None:
    places = np.flatnonzero(counts).tolist()
    gaps = {headings[j] if headings else f"column {j} of X": int(counts[j]) for j in places}
    return Missing(mask, gaps) if gaps else None


def _read_sparse(data: Any, intercept: bool) -> ReadMatrix:
    from scipy.sparse import csr_array

    if data.ndim != 2 or data.dtype.kind not in "biuf" or not data.shape[0]:
        raise DataError(f"X must be a table of real numbers, but it is {data.dtype} with shape {data.shape}.")
    sparse = csr_array(data, dtype=float, copy=True)
    sparse.sum_duplicates()
    missing, bad = None, np.flatnonzero(~np.isfinite(sparse.data))
    if len(bad):
        rows, infinite = sparse.indptr.searchsorted(bad, "right") - 1, np.isinf(sparse.data[bad])
        _refuse_infinite(rows[infinite], sparse.indices[bad[infinite]])
        missing = _missing(np.bincount(rows, minlength=data.shape[0]) > 0, np.bincount(sparse.indices[bad]), None)
        sparse.data[bad] = 0
    return ReadMatrix(Matrix(intercept, np.empty((data.shape[0], 0)), sparse), missing)


def read_matrix(data: Any, intercept: bool) -> ReadMatrix:
    """A dense or sparse matrix, a frame or a dict of columns. Dates and durations count in seconds."""
    refuse_lazy(data, "X")
    if is_sparse(data):
        return _read_sparse(data, intercept)
    keys = column_keys(data)
    headings = list(map(str, keys)) if keys else None
    indexes = paired({"X": data})
    (array, times), missing, fingerprint = _table(data, keys), None, None
    if array.size > _COPIED:
        fingerprint = Fingerprint(array)
        suspects = fingerprint.suspects
    else:
        array = array.copy(order="K")
        suspects = [] if np.isfinite(array).all() else [slice(0, len(array))]
    if suspects:
        mask, counts = np.zeros(len(array), dtype=bool), np.zeros(array.shape[1], dtype=np.int64)
        for block in suspects:
            rows, columns = np.isinf(array[block]).nonzero()
            _refuse_infinite(rows + block.start, columns)
            absent = np.isnan(array[block])
            mask[block], counts = absent.any(axis=1), counts + absent.sum(axis=0)
        missing = _missing(mask, counts, headings)
    return ReadMatrix(Matrix(intercept, array), missing, fingerprint, headings, times, indexes)


@functools.lru_cache(maxsize=8)
def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


class MatrixReader(Reader):
    """`headings` are the names of X's columns, if it was a frame, and `names` those that the user gave them.

    `times` holds the meaning of each column of dates or durations, by position.
    """

    def __init__(self, fitted: ReadMatrix, given: Mapping[str, Any], names: Sequence[str] = ()) -> None:
        super().__init__(given)
        self.intercept, self.width = fitted.matrix.intercept, fitted.matrix.width
        self.headings, self.times, self.names = fitted.headings, dict(fitted.times), names

    def _arranged(self, new: Any) -> Any:
        """New rows as a table, with any named columns in the order of the fit."""
        if type(new) is np.ndarray and new.ndim == 2:
            return new
        is_wide, is_dict = self.width - self.intercept > 1, isinstance(new, Mapping)
        if (row := named_row(new)) and (is_wide or (self.headings and self.headings[0] in row)):
            new = row
        if (keys := column_keys(new)) is None:
            return as_array(new, "X")[None] if is_wide and not is_sparse(new) and np.ndim(new) == 1 else new
        given, names = set(map(str, keys)), self.headings
        if not (names and given.issuperset(names)) and (given.issuperset(self.names) or (is_dict and not names)):
            names = list(self.names) or names  # those of the coefficients
        new = in_order(new, names, "X")
        if isinstance(new, Mapping):
            size = next((len(one) for one in new.values() if not is_single(one)), 1)
            return {name: [one] * size if is_single(one) else one for name, one in new.items()}
        return new

    def __call__(self, new: Any, offset: Any = None, trials: Any = None) -> Covariates:
        refuse_lazy(new, "The new rows")
        read = read_matrix(self._arranged(new), self.intercept)
        matrix, missing = read.matrix, read.missing.mask if read.missing else None
        if matrix.width != self.width:
            raise DataError(
                f"X had {self.width - self.intercept} columns, but the new rows have {matrix.width - self.intercept}."
            )
        for j in sorted({*self.times, *read.times}) if missing is None or not missing.all() else ():
            name = f"Column {self.headings[j] if self.headings else j!r} of X"
            check_meaning(name, self.times.get(j, Meaning.NUMBERS), read.times.get(j, Meaning.NUMBERS))
        indexes = paired({"offset": offset, "trials": trials}, read.indexes)
        offset, trials, present = self._extras(offset, trials, matrix.size, missing)
        if present is not None:
            matrix = matrix.take(np.flatnonzero(present)) if present.any() else _stand_in(self.intercept, self.width)
        return Covariates([matrix], offset, trials, present, indexes)
