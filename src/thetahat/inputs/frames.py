"""The columns of a pandas, Polars or Arrow frame, or of a dict, as numbers or as labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError, refuse_lazy, unknown
from thetahat.inputs.account import Missing
from thetahat.inputs.columns import Meaning, measured
from thetahat.inputs.containers import column_keys, holds_labels, is_single
from thetahat.inputs.labels import Labels, as_labels
from thetahat.inputs.pairing import Indexes, paired


class Frame:
    """Columns by name. Once `rows` is set, only those rows are seen.

    `meanings` and `indexes` are those of the columns that have been read.
    """

    MOST_LEVELS = 100_000

    def __init__(self, data: Any) -> None:
        for value in data.values() if isinstance(data, Mapping) else [data]:
            refuse_lazy(value, "The data")
        if (keys := column_keys(data)) is None:
            raise DataError(
                f"The data must be a pandas, Polars or Arrow frame, or a dict of columns, not a {type(data).__name__}."
            )
        self._data, self._keys, self._counts = data, {str(key): key for key in keys}, Counter(map(str, keys))
        self._read: dict[tuple[str, bool], np.ndarray | Labels] = {}
        self.names = list(self._keys)
        lengths = (len(data[key]) for key in keys if not is_single(data[key]))
        self.size = next(lengths, 1) if isinstance(data, Mapping) else len(data)
        self.rows: np.ndarray | None = None
        self.meanings: dict[str, Meaning] = {}
        self.indexes: Indexes = {} if isinstance(data, Mapping) else paired({"the data": data})
        if self.size == 0:
            raise DataError("The data are empty.")

    def raw(self, name: str) -> Any:
        """The whole column, as given. In a dict, a single value stands for a column of it."""
        if name not in self._keys:
            raise unknown("column", name, self.names)
        if self._counts[name] > 1:
            raise DataError(f"Two columns are named {name!r}. Rename one.")
        values = self._data[self._keys[name]]
        values = [values] * self.size if is_single(values) else values
        if len(values) != self.size:
            raise DataError(f"The lengths differ: the data have {self.size} rows and {name!r} has {len(values)}.")
        if isinstance(self._data, Mapping):
            self.indexes = paired({repr(name): values}, self.indexes)
        return values

    def _numbers(self, name: str) -> np.ndarray | None:
        """With dates and durations in seconds, or None if the column holds labels."""
        if holds_labels(values := self.raw(name)):
            self.meanings[name] = Meaning.LABELS
            return None
        array, self.meanings[name] = measured(values, f"Column {name!r}")
        return None if self.meanings[name] is Meaning.LABELS else array.astype(float, copy=False)

    def _whole(self, name: str, labelled: bool) -> np.ndarray | Labels:
        if (name, labelled) not in self._read:
            values: np.ndarray | Labels | None
            if labelled:
                refusal = (
                    f"Column {name!r} has more than {self.MOST_LEVELS:,} levels, which is the limit for a factor. If "
                    f"it is an identifier, leave it out; if it holds numbers, use them as numbers; or merge rare "
                    f"levels."
                )
                values = as_labels(self.raw(name), self.MOST_LEVELS, refusal)
            elif (values := self._numbers(name)) is None:
                values = self._whole(name, True)
            self._read[name, labelled] = values
        return self._read[name, labelled]

    def get(self, name: str, labelled: bool = False) -> np.ndarray | Labels:
        """A column as numbers, unless it holds labels or they are asked for."""
        whole = self._whole(name, labelled)
        if self.rows is None:
            return whole
        return Labels(whole.codes[self.rows], whole.levels) if isinstance(whole, Labels) else whole[self.rows]

    def _absent(self, name: str, labelled: bool) -> np.ndarray:
        values = self._whole(name, labelled)
        return values.codes < 0 if isinstance(values, Labels) else np.isnan(values)

    def missing(self, columns: Iterable[tuple[str, bool]]) -> np.ndarray:
        """The rows that lack a value in any of these columns, each given by the arguments of `get`."""
        mask = np.zeros(self.size, dtype=bool)
        for name, labelled in columns:
            mask |= self._absent(name, labelled)
        return mask

    def lacking(self, columns: Iterable[tuple[str, bool]]) -> Missing | None:
        """`missing`, with how many values each column lacks."""
        return Missing.joined(Missing.of(name, self._absent(name, labelled)) for name, labelled in columns)

    def number(self, index: int) -> int:
        """The user's number for a row that is seen."""
        return index if self.rows is None else int(self.rows[index])
