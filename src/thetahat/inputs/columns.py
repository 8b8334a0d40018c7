"""Users' columns as arrays of floats."""

import numbers
import sys
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from thetahat.errors import DataError, is_lazy, refuse_lazy
from thetahat.kernels import threads


@dataclass(frozen=True, eq=False)
class Deferred:
    """make(*args), to be called on each partition of the Dask collections among the arguments."""

    make: Callable[..., Any]
    args: tuple[Any, ...]
    stands_for_dask = True

    @property
    def lower(self) -> "Deferred":
        """Like `upper`, of censored values."""
        return Deferred(getattr, (self, "lower"))

    @property
    def upper(self) -> "Deferred":
        return Deferred(getattr, (self, "upper"))


def any_lazy(*values: Any) -> bool:
    """Whether there is a Dask collection among these, or in a pair or a dict among them."""
    return "dask" in sys.modules and any(
        any_lazy(*value.values())
        if isinstance(value, dict)
        else any(map(is_lazy, value))
        if isinstance(value, tuple | list) and len(value) == 2
        else is_lazy(value)
        for value in values
        if value is not None
    )


def decoded(values: Any) -> Any:
    """An Arrow dictionary column as its values. NumPy would read one of its nulls as the first of them."""
    is_dictionary = type(getattr(values, "type", None)).__name__ == "DictionaryType"
    return values.cast(values.type.value_type) if is_dictionary else values


def column(values: Any, what: str) -> np.ndarray:
    """A list, array, or pandas, Polars or Arrow column as a one-dimensional array, which may share its memory."""
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    refuse_lazy(values, what)
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)
    try:
        array = np.asarray(decoded(values))
    except ValueError:
        raise DataError(f"{what} must be one column of values, but its rows differ in length.") from None
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.asarray(values, dtype=object)  # NumPy would turn the numbers among them to text
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        got = f"an array of shape {array.shape}" if array.ndim else f"a {type(values).__name__}"
        raise DataError(f"{what} must be one column of values, not {got}.")
    return array


def floats(values: Any, what: str) -> np.ndarray:
    """A column as a new array of floats, with NaN for each missing value."""
    array = column(values, what)
    if array.dtype.kind in "biuf":
        if len(array) < 1 << 19:
            return np.array(array, dtype=float)
        copy = np.empty(len(array))
        threads.share(lambda first, last: np.copyto(copy[first:last], array[first:last]), len(copy), len(copy) >> 18)
        return copy
    if array.dtype.kind in "mM":
        raise DataError(f"{what} holds dates or durations. Convert them to numbers in a unit of your choice.")
    import pandas as pd

    missing = pd.isna(array)
    for row, value in enumerate(array.tolist()):
        if not missing[row] and not isinstance(value, numbers.Real | Decimal | np.bool_):
            raise DataError(f"{what} must hold numbers, but row {row} is {value!r}.", row=row)
    return np.where(missing, np.nan, array.astype(object)).astype(float)


def per_row(values: Any, what: str, size: int) -> np.ndarray:
    """One float for each of `size` rows, from a column or from a single number."""
    if isinstance(values, numbers.Real):
        return np.full(size, float(values))
    array = floats(values, what)
    if len(array) != size:
        raise DataError(f"The lengths differ: the data have {size} rows and {what} has {len(array)}.")
    return array


@dataclass(frozen=True, init=False, eq=False)
class Censored:
    """Values known only to lie above `lower` and at or below `upper`.

    Equal ends are an exact value, and an infinite or NaN end is open. A row with two open ends is missing.
    """

    lower: np.ndarray
    upper: np.ndarray

    def __new__(cls, lower: Any = None, upper: Any = None) -> Any:
        return Deferred(cls, (lower, upper)) if any_lazy(lower, upper) else super().__new__(cls)

    def __init__(self, lower: Any, upper: Any) -> None:
        low = floats(lower, "lower")
        high = per_row(upper, "upper", len(low))
        low[np.isnan(low)], high[np.isnan(high)] = -np.inf, np.inf
        self._hold(low, high)

    def _hold(self, lower: np.ndarray, upper: np.ndarray) -> "Censored":
        object.__setattr__(self, "lower", lower)
        object.__setattr__(self, "upper", upper)
        return self

    def __len__(self) -> int:
        return len(self.lower)

    @classmethod
    def _one_sided(cls, values: Any, flags: Any, what: str, open_end: float) -> tuple[np.ndarray, np.ndarray]:
        known = floats(values, "The data")
        seen = per_row(flags, what, len(known))
        exact = seen == 1
        other = np.where(exact, known, open_end)
        if np.count_nonzero(exact) + np.count_nonzero(seen == 0) < len(seen) or np.count_nonzero(np.isnan(known)):
            if (wrong := ~exact & (seen != 0) & ~np.isnan(seen)).any():
                row = int(wrong.argmax())
                raise DataError(f"{what} must be 0/1 or True/False, but row {row} is {seen[row]:g}.", row=row)
            missing = np.isnan(seen) | np.isnan(known)
            known[missing], other[missing] = -open_end, open_end
        return known, other

    @classmethod
    def right(cls, time: Any, event: Any) -> Any:
        """Lifetimes: exact where `event` is true, and otherwise known to exceed `time`."""
        if any_lazy(time, event):
            return Deferred(cls.right, (time, event))
        return cls.__new__(cls)._hold(*cls._one_sided(time, event, "event", np.inf))

    @classmethod
    def left(cls, value: Any, detected: Any) -> Any:
        """Measurements: exact where `detected` is true, and otherwise at or below the limit `value`."""
        if any_lazy(value, detected):
            return Deferred(cls.left, (value, detected))
        return cls.__new__(cls)._hold(*reversed(cls._one_sided(value, detected, "detected", -np.inf)))


def rows_of(value: Any, rows: np.ndarray) -> Any:
    """Some rows of a column, or of each column in a tuple or a dict. Anything else is the same for all rows."""
    if isinstance(value, Censored):
        return Censored(value.lower[rows], value.upper[rows])
    if isinstance(value, dict):
        return {name: rows_of(part, rows) for name, part in value.items()}
    if isinstance(value, tuple):
        return tuple(rows_of(part, rows) for part in value)
    return value[rows] if isinstance(value, np.ndarray) else value


def is_scipy_censored(data: Any) -> bool:
    return type(data).__name__ == "CensoredData"


def from_scipy(data: Any) -> Censored:
    """SciPy's `CensoredData`, which has no public accessors."""
    exact, left, right, interval = data._uncensored, data._left, data._right, data._interval
    lower = np.concatenate([exact, np.full(len(left), -np.inf), right, interval[:, 0]])
    return Censored(lower, np.concatenate([exact, left, np.full(len(right), np.inf), interval[:, 1]]))
