"""The columns of a pandas, Polars or Arrow frame, or of a dict, as numbers or as labels."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.errors import DataError, refuse_lazy, unknown
from thetahat.inputs.columns import column, floats

_LABEL_TYPES = re.compile(r"(large_)?(str|utf8|categor|enum|dictionary)", re.IGNORECASE)
_PEEK = 200_000  # rows in which too many distinct values are first looked for


@dataclass(frozen=True)
class Labels:
    """A column whose row i is levels[codes[i]], or is missing where the code is -1."""

    codes: np.ndarray
    levels: list[Any]

    def seen(self) -> Labels:
        """Without the levels that no row has."""
        used = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        if used.all():
            return self
        recoded = np.append(np.cumsum(used) - 1, -1)[self.codes]
        return Labels(recoded, [level for level, kept in zip(self.levels, used, strict=True) if kept])


def as_labels(values: Any, most: int, refusal: str) -> Labels:
    """In the order of the column's categories, or else sorted. More than `most` levels are refused."""
    import pandas as pd

    from thetahat.inputs.vectors import label_rows

    if len(values) > max(_PEEK, most) and len(pd.unique(column(values[:_PEEK], "A column"))) > most + 1:
        raise DataError(refusal)
    rows = label_rows(values, None, None)
    labels = Labels(rows.x, rows.names)
    if len(labels.levels) > most and len((labels := labels.seen()).levels) > most:
        raise DataError(refusal)
    return labels


def as_numbers(values: Any, what: str) -> np.ndarray | None:
    """A column as floats, with times and durations in seconds, or None if it holds labels. It may share memory."""
    if not isinstance(values, np.ndarray) and _LABEL_TYPES.match(
        str(getattr(values, "dtype", getattr(values, "type", "")))
    ):
        return None
    array = column(values, what)
    if array.dtype == object:
        import pandas as pd

        kind = pd.api.types.infer_dtype(array)
        if kind in ("datetime", "datetime64", "date"):
            array = pd.to_datetime(array, utc=True).tz_localize(None).to_numpy()
        elif kind in ("string", "bytes") or (kind.startswith("mixed") and any(isinstance(v, str) for v in array)):
            return None
    if array.dtype.kind in "mM":
        return (array - np.datetime64(0, "s") if array.dtype.kind == "M" else array) / np.timedelta64(1, "s")
    return None if array.dtype.kind in "US" else array if array.dtype == float else floats(array, what)


def column_keys(data: Any) -> list[Any]:
    """Those of a frame; anything else has none."""
    return list(data.column_names if type(data).__module__.startswith("pyarrow") else getattr(data, "columns", ()))


class Frame:
    """Columns by name. Once `rows` is set, only those rows are seen."""

    MOST_LEVELS = 100_000

    def __init__(self, data: Any) -> None:
        for value in data.values() if isinstance(data, Mapping) else [data]:
            refuse_lazy(value, "The data")
        if type(data).__name__ == "LazyFrame" or not (isinstance(data, Mapping) or hasattr(data, "columns")):
            raise DataError(
                f"The data must be a pandas, Polars or Arrow frame, or a dict of columns, not a {type(data).__name__}."
            )
        keys = list(data) if isinstance(data, Mapping) else column_keys(data)
        self._data, self._keys, self._counts = data, {str(key): key for key in keys}, Counter(map(str, keys))
        self._read: dict[tuple[str, bool], np.ndarray | Labels] = {}
        self.names = list(self._keys)
        lengths = (len(data[key]) for key in keys if np.ndim(data[key]))
        self.size = next(lengths, 1) if isinstance(data, Mapping) else len(data)
        self.rows: np.ndarray | None = None
        if self.size == 0:
            raise DataError("The data are empty.")

    def raw(self, name: str) -> Any:
        """The whole column, as given. In a dict, a single value stands for a column of it."""
        if name not in self._keys:
            raise unknown("column", name, self.names)
        if self._counts[name] > 1:
            raise DataError(f"Two columns are named {name!r}. Rename one.")
        values = self._data[self._keys[name]]
        values = [values] * self.size if isinstance(values, str) or not hasattr(values, "__len__") else values
        if len(values) != self.size:
            raise DataError(f"The lengths differ: the data have {self.size} rows and {name!r} has {len(values)}.")
        return values

    def get(self, name: str, labelled: bool = False) -> np.ndarray | Labels:
        """A column as numbers, unless it holds labels or they are asked for."""
        if (name, labelled) not in self._read:
            numbers = None if labelled else as_numbers(self.raw(name), f"Column {name!r}")
            if numbers is None and not labelled:
                return self.get(name, True)
            refusal = (
                f"Column {name!r} has more than {self.MOST_LEVELS:,} levels, which is the limit for a factor. If it "
                f"is an identifier, leave it out; if it holds numbers, use them as numbers; or merge rare levels."
            )
            self._read[name, labelled] = (
                as_labels(self.raw(name), self.MOST_LEVELS, refusal) if numbers is None else numbers
            )
        whole = self._read[name, labelled]
        if self.rows is None:
            return whole
        return Labels(whole.codes[self.rows], whole.levels) if isinstance(whole, Labels) else whole[self.rows]

    def missing(self, columns: Iterable[tuple[str, bool]]) -> np.ndarray:
        """The rows that lack a value in any of these columns, each given by the arguments of `get`."""
        mask = np.zeros(self.size, dtype=bool)
        for values in (self.get(*one) for one in columns):
            mask |= values.codes < 0 if isinstance(values, Labels) else np.isnan(values)
        return mask

    def number(self, index: int) -> int:
        """The user's number for a row that is seen."""
        return index if self.rows is None else int(self.rows[index])
