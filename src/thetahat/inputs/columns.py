"""Users' columns as arrays of floats."""

from __future__ import annotations

import enum
import numbers
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from thetahat.aliases import Column, ScipyCensored
from thetahat.errors import DataError, MissingDataWarning, is_lazy, some
from thetahat.inputs.containers import as_array, column_keys, columns_of, has_time_zone, is_a, own_name
from thetahat.inputs.pairing import Indexed, paired
from thetahat.kernels import threads

VALUES = "the values"  # what the observations are called, if their column has no name
_NUMBER = numbers.Real | Decimal | np.bool_
_NUMERAL = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*")
_ROUNDING = float(np.finfo(np.float32).eps)  # relative, since a count may have passed through single precision


@dataclass(frozen=True, eq=False)
class Deferred:
    """make(*args), to be called on each partition of the Dask collections among the arguments."""

    make: Callable[..., Any]
    args: tuple[Any, ...]
    stands_for_dask = True

    @property
    def lower(self) -> Deferred:
        """Like `upper`, of censored values."""
        return Deferred(getattr, (self, "lower"))

    @property
    def upper(self) -> Deferred:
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


def column(values: Any, what: str) -> np.ndarray:
    """A list, array, or pandas, Polars or Arrow column as a one-dimensional array, which may share its memory."""
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    array = as_array(only_column(values, what), what)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        got = f"an array of shape {array.shape}" if array.ndim else f"a {type(values).__name__}"
        raise DataError(f"{what} must be one column of values, not {got}.")
    return array


def only_column(values: Any, what: str) -> Any:
    """The column of a frame that has one. Anything but a frame is taken for a column."""
    if not hasattr(type(values), "columns") or (keys := column_keys(values)) is None:
        return values
    if len(keys) != 1:
        raise DataError(f"{what} must be one column of values, not a frame of {len(keys)}. Choose from: {some(keys)}.")
    return values[keys[0]]


def quoted(value: float) -> str:
    """A number as it was probably typed: in full, but without the digits that widening from single precision adds."""
    text = f"{value:.15g}"
    if float(text) == value or not 1e-37 < abs(value) < 1e38 or float(single := np.float32(value)) != value:
        return text
    return f"{float(str(single)):.15g}"


def spells_number(value: object) -> bool:
    """Whether a value is a number, if only as text."""
    return isinstance(value, _NUMBER) or (isinstance(value, str) and _NUMERAL.fullmatch(value) is not None)


def not_numbers(what: str, array: np.ndarray) -> DataError:
    """One stray word makes text of a whole column when a file is read, so that word is the one to name."""
    import pandas as pd

    is_missing = pd.isna(array)
    others = {row: one for row, one in enumerate(array.tolist()) if not (is_missing[row] or isinstance(one, _NUMBER))}
    row = next((row for row, value in others.items() if not spells_number(value)), min(others))
    advice = ""
    if spells_number(value := others[row]):
        advice = " It is text, so convert the column to numbers."
    elif isinstance(value, str) and spells_number(value.lstrip("<>≤≥=")):
        advice = " Give limits as censored values, with th.Censored."
    return DataError(f"{what} must hold numbers, but row {row} is {value!r}.{advice}", row=row)


def _from_objects(array: np.ndarray, what: str) -> np.ndarray:
    """A column that is not of a numerical type as a new array of floats, if each value is a number or is missing."""
    if array.dtype.kind in "mM":
        raise DataError(f"{what} holds dates or durations. Convert them to numbers in a unit of your choice.")
    import pandas as pd

    missing = pd.isna(array)
    is_known = pd.api.types.infer_dtype(array) in ("boolean", "integer", "floating", "mixed-integer-float", "decimal")
    if not (is_known or all(isinstance(value, _NUMBER) for value in array[~missing].tolist())):
        raise not_numbers(what, array)
    return np.where(missing, np.nan, array.astype(object)).astype(float)


def numeric(values: Any, what: str) -> np.ndarray:
    """A column of numbers of any type, with NaN for each missing value. It may share memory."""
    array = column(values, what)
    return array if array.dtype.kind in "biuf" else _from_objects(array, what)


def floats(values: Any, what: str) -> np.ndarray:
    """A column as a new array of floats, with NaN for each missing value."""
    array = numeric(values, what)
    if len(array) < 1 << 19:
        return np.array(array, dtype=float)
    copy = np.empty(len(array))
    threads.share(lambda first, last: np.copyto(copy[first:last], array[first:last]), len(copy), len(copy) >> 18)
    return copy


def numbers_in(values: Any, what: str) -> np.ndarray:
    """`numeric` for any shape: one number, a column, a frame, or an array of more dimensions."""
    if isinstance(values, float) or (type(values) is np.ndarray and values.dtype.kind in "biuf"):
        return np.asarray(values)
    if keys := column_keys(values):
        columns = [numbers_in(one, f"Column {key!r}") for key, one in zip(keys, columns_of(values, keys), strict=True)]
        if len({one.shape for one in columns}) > 1:
            raise DataError(f"The columns of {what} differ in length.")
        return np.transpose(columns)
    array = as_array(values, what)
    return array if array.dtype.kind in "biuf" else _from_objects(array.ravel(), what).reshape(array.shape)


def in_order(data: Any, names: Sequence[str] | None, fitted: str) -> Any:
    """The columns of a frame that have these names, in their order. Without names on both sides, the data as given."""
    keys = column_keys(data)
    if not names or not keys or (own := list(map(str, keys))) == list(names):
        return data
    if not set(own).issuperset(names):
        if _are_positions(own) or _are_positions(names):
            return data
        raise DataError(
            f"The columns must be those of {fitted}: {some(names, 20)}. These lack "
            f"{some([name for name in names if name not in own])}. To match columns by position, pass an array."
        )
    if len(set(names)) < len(names) or sum(map(set(names).__contains__, own)) > len(names):
        raise DataError(f"Two columns have one name, so they must come in the order of {fitted}: {some(names, 20)}.")
    by_name = dict(zip(own, keys, strict=True))
    return {name: data[by_name[name]] for name in names}


def _are_positions(names: Sequence[str]) -> bool:
    return all(name == str(j) for j, name in enumerate(names))


class Meaning(enum.StrEnum):
    """What a column's values stand for."""

    NUMBERS = "numbers"
    FLAGS = "true or false"
    DATES = "dates with no time zone"
    MOMENTS = "dates in a time zone"
    DURATIONS = "durations"
    LABELS = "text or labels"

    @property
    def is_time(self) -> bool:
        return self in (Meaning.DATES, Meaning.MOMENTS, Meaning.DURATIONS)


def _in_seconds(array: np.ndarray, zoned: bool) -> tuple[np.ndarray, Meaning]:
    second = np.timedelta64(1, "s")
    if array.dtype.kind == "m":
        return array / second, Meaning.DURATIONS
    return (array - np.datetime64(0, "s")) / second, Meaning.MOMENTS if zoned else Meaning.DATES


def measured(values: Any, what: str) -> tuple[np.ndarray, Meaning]:
    """A column as numbers, with dates and durations in seconds, or else as it is if it holds text. And its meaning."""
    array = column(values, what)
    if array.dtype.kind in "biuf":
        return array, Meaning.FLAGS if array.dtype == bool else Meaning.NUMBERS
    if array.dtype.kind in "mM":
        return _in_seconds(array, has_time_zone(values))
    import pandas as pd

    present = array[~pd.isna(array)]
    kind = pd.api.types.infer_dtype(present)
    if kind in ("datetime", "datetime64", "date"):
        zoned = getattr(present[0], "tzinfo", None) is not None
        return _in_seconds(pd.to_datetime(array, utc=True).tz_localize(None).to_numpy(), zoned)
    if kind in ("timedelta", "timedelta64"):
        return _in_seconds(pd.to_timedelta(array).to_numpy(), False)
    if kind in ("string", "bytes") or (kind.startswith("mixed") and any(isinstance(one, str) for one in present)):
        return array, Meaning.LABELS
    return _from_objects(array, what), Meaning.FLAGS if kind == "boolean" else Meaning.NUMBERS


def check_meaning(what: str, fitted: Meaning, given: Meaning) -> None:
    """Refuse new values on another scale than those fitted, such as years in place of dates."""
    if given != fitted and (given.is_time or fitted.is_time):
        raise DataError(f"{what} held {fitted} when the model was fitted, but here it holds {given}. Give {fitted}.")


def whole_if_nearly(values: np.ndarray) -> np.ndarray:
    """With each value that is a rounding error from a whole number, as in 1 / 49 * 49, made that number."""
    if values.dtype.kind != "f" or ((nearest := np.rint(values)) == values).all():
        return values
    with np.errstate(invalid="ignore"):
        allowed = np.clip(_ROUNDING * np.abs(nearest), _ROUNDING / 100, 1e-4)
        return np.where(np.abs(values - nearest) <= allowed, nearest + 0.0, values)


def per_row(values: Any, what: str, size: int) -> np.ndarray:
    """One float for each of `size` rows, from a column or from a single number."""
    if isinstance(values, numbers.Real):
        return np.full(size, float(values))
    array = floats(values, what)
    if len(array) != size:
        raise DataError(f"The lengths differ: the data have {size} rows and {what} has {len(array)}.")
    return array


@dataclass(frozen=True, init=False, eq=False)
class Censored(Indexed):
    """Values known only to lie above `lower` and at or below `upper`. They go wherever a column of values does.

    Parameters
    ----------
    lower, upper
        The ends, which are kept as arrays. Equal ends are an exact value, and an infinite or missing end is open. A row
        with two open ends is missing.

    Examples
    --------
    >>> import thetahat as th
    >>> inspected = th.Censored([0, 1], [1, None])  # failed within the first year, or later
    >>> th.fit(inspected, "exponential", weights=[50, 50])
    <Fit exponential(rate=0.693147), n=100, interior>
    """

    lower: np.ndarray
    upper: np.ndarray

    def __new__(cls, lower: Any = None, upper: Any = None) -> Any:
        return Deferred(cls, (lower, upper)) if any_lazy(lower, upper) else super().__new__(cls)

    def __init__(self, lower: Column, upper: Column) -> None:
        low = floats(lower, "lower")
        high = per_row(upper, "upper", len(low))
        low[np.isnan(low)], high[np.isnan(high)] = -np.inf, np.inf
        vars(self).update(lower=low, upper=high, indexes=paired({"lower": lower, "upper": upper}))

    def __len__(self) -> int:
        return len(self.lower)

    @property
    def gaps(self) -> Mapping[str, int] | None:
        """If it was made from values and flags, how many of each were missing."""
        return vars(self).get("_gaps")

    @classmethod
    def _one_sided(cls, values: Any, flags: Any, what: str, open_end: float) -> Censored:
        known = floats(values, "The data")
        seen = per_row(flags, what, len(known))
        exact, gaps = seen == 1, None
        other = np.where(exact, known, open_end)
        if np.count_nonzero(exact) + np.count_nonzero(seen == 0) < len(seen) or np.count_nonzero(np.isnan(known)):
            if (wrong := ~exact & (seen != 0) & ~np.isnan(seen)).any():
                row = int(wrong.argmax())
                raise DataError(f"{what} must be 0/1 or True/False, but row {row} is {quoted(seen[row])}.", row=row)
            gaps = Counter({own_name(values) or VALUES: int(np.isnan(known).sum())})
            gaps[own_name(flags) or what] += int(np.isnan(seen).sum())
            missing = np.isnan(seen) | np.isnan(known)
            known[missing], other[missing] = -open_end, open_end
        lower, upper = (known, other) if open_end > 0 else (other, known)
        made = object.__new__(cls)
        vars(made).update(lower=lower, upper=upper, indexes=paired({VALUES: values, what: flags}), _gaps=gaps)
        return made

    @classmethod
    def right(cls, time: Column, event: Column) -> Any:
        """Lifetimes, some of which had not ended.

        Parameters
        ----------
        time
            When each ended, or was last seen.
        event
            True or 1 where it ended then, and false or 0 where it is known only to exceed `time`.

        Returns
        -------
        Censored
            Open above where there was no event.

        Examples
        --------
        >>> import thetahat as th
        >>> th.fit(th.Censored.right([2, 3, 5], event=[True, True, False]), "exponential")
        <Fit exponential(rate=0.2), n=3, interior>
        """
        if any_lazy(time, event):
            return Deferred(cls.right, (time, event))
        return cls._one_sided(time, event, "event", np.inf)

    @classmethod
    def left(cls, value: Column, detected: Column) -> Any:
        """Measurements, some of which were below a limit of detection.

        Parameters
        ----------
        value
            The measurement, or else the limit.
        detected
            True or 1 where the value is exact, and false or 0 where the truth is at or below it.

        Returns
        -------
        Censored
            Open below where nothing was detected.

        Examples
        --------
        >>> import thetahat as th
        >>> th.Censored.left([0.5, 1.2], detected=[False, True]).lower
        array([-inf,  1.2])
        """
        if any_lazy(value, detected):
            return Deferred(cls.left, (value, detected))
        return cls._one_sided(value, detected, "detected", -np.inf)


Observations: TypeAlias = Column | Censored | ScipyCensored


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
    return is_a(data, "scipy.stats", "CensoredData")


def from_scipy(data: Any) -> Censored:
    """SciPy's `CensoredData`, which has no public accessors."""
    exact, left, right, interval = data._uncensored, data._left, data._right, data._interval
    lower = np.concatenate([exact, np.full(len(left), -np.inf), right, interval[:, 0]])
    return Censored(lower, np.concatenate([exact, left, np.full(len(right), np.inf), interval[:, 1]]))


def refuse_unordered(data: Any, beside: str) -> None:
    if is_scipy_censored(data):
        raise DataError(
            f"CensoredData forgets the order of its rows, so it cannot be paired with {beside}. Use th.Censored."
        )


def log_likelihood(logs: Any, missing: Any) -> float:
    """The sum of the rows' log-densities. As in a fit, missing rows are left out, with a warning."""
    if np.count_nonzero(missing):
        logs, missing = np.broadcast_arrays(logs, missing)
        warn_missing(int(np.count_nonzero(missing)))
        logs = logs[~missing]
    return float(np.asarray(logs).sum())


def warn_missing(count: int) -> None:
    """Warn once, at the first caller outside this package."""
    level, frame, package = 1, sys._getframe(), str(Path(__file__).parents[1])
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    what = "1 row with a missing value was" if count == 1 else f"{count} rows with missing values were"
    warnings.warn(f"{what} left out.", MissingDataWarning, stacklevel=level)
