"""Labels of any type, as codes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.inputs.columns import Meaning, column, measured, only_column, spells_number
from thetahat.inputs.containers import (
    as_objects,
    as_series,
    categories_of,
    has_time_zone,
    holds_labels,
    is_a,
    is_masked,
    native_form,
)
from thetahat.report.values import plain

_MANY_VALUES = 10  # distinct numbers, past which text is more likely measurements than labels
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

    def numbered(self) -> np.ndarray:
        """The codes as floats, with NaN for a missing value."""
        return np.where(self.codes < 0, np.nan, self.codes)


def _coded_series(series: Any) -> tuple[np.ndarray, Any]:
    import narwhals as nw
    import pandas as pd

    if series.dtype in (nw.String, nw.Categorical, nw.Enum) and series.null_count() < len(series):
        series = series.cast(nw.String)  # this way makes one Python object a label, and not one a row
        words = series.drop_nulls().unique(maintain_order=True).to_list()
        codes = series.replace_strict(words, list(range(len(words))), return_dtype=nw.Int64)
        return codes.fill_null(-1).to_numpy(), np.array(words, dtype=object)
    if series.dtype == nw.Int128 or has_time_zone(series):  # which NumPy cannot hold
        return pd.factorize(as_objects(series, "A column")[0])
    if not series.null_count():
        return pd.factorize(series.to_numpy())
    codes = np.full(len(series), -1)  # through NumPy, a missing value would turn whole numbers to floats
    codes[~series.is_null().to_numpy()], distinct = pd.factorize(series.drop_nulls().to_numpy())
    return codes, distinct


def coded(values: Any, what: str) -> tuple[np.ndarray, Any]:
    """Each row's code, or -1 for a missing value, and the distinct values in the order in which they first occur."""
    import pandas as pd

    values = only_column(values, what)
    if is_masked(values):
        values = values.ravel().tolist() if values.shape[1:] == (1,) else values.tolist()
    try:
        if isinstance(values, list | tuple):
            return pd.factorize(np.fromiter(values, object, len(values)))
        if is_a(native := native_form(values), "pandas", "Series"):
            return pd.factorize(native)
        series = as_series(native)
        return pd.factorize(column(values, what)) if series is None else _coded_series(series)
    except TypeError as error:
        raise DataError(f"{what} must be one column of labels, such as words or numbers: {error}.") from None


def _sorted(labels: Sequence[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=lambda label: (type(label).__name__, str(label)))


def declared_levels(values: Any) -> list[Any] | None:
    """The labels that a column's type lists: in its order if it has one, and otherwise sorted."""
    if (declared := categories_of(values)) is None:
        return None
    return declared.labels if declared.listed_in_order else _sorted(declared.labels)


def _given_levels(categories: Any) -> list[Any]:
    codes, distinct = coded(list(categories) if isinstance(categories, range) else categories, "categories")
    if len(distinct) != len(codes):
        raise DataError("categories must list each label once, and no missing value.")
    return [plain(label) for label in distinct]


def read_labels(values: Any, categories: Any = None) -> Labels:
    """The levels are the `categories`, or else those of the column's type, or else those seen, sorted."""
    values = only_column(values, "The data")
    codes, distinct = coded(values, "The data")
    seen = [plain(label) for label in distinct]
    levels = (declared_levels(values) or _sorted(seen)) if categories is None else _given_levels(categories)
    places = {label: j for j, label in enumerate(levels)}
    if strays := [code for code, label in enumerate(seen) if label not in places]:
        row = int(np.argmax(codes == strays[0]))
        raise DataError(f"Row {row} is {seen[strays[0]]!r}, which is not among categories.", row)
    return Labels(np.array([*(places[label] for label in seen), -1]).take(codes), levels)


def as_labels(values: Any, most: int, refusal: str) -> Labels:
    """In the order of the column's categories, or else sorted. More than `most` levels are refused."""
    if isinstance(values, Labels):
        labels = values
    elif len(values) > max(_PEEK, most) and not holds_labels(values) and _many(values[:_PEEK], most):
        raise DataError(refusal)
    else:
        labels = read_labels(values)
    if len(labels.levels) > most and len((labels := labels.seen()).levels) > most:
        raise DataError(refusal)
    return labels


def refuse_measurements(name: str, levels: Sequence[Any]) -> None:
    """For a column of text that would become a factor, and looks like measurements that were not read as numbers.

    Whole numbers alone, or of one length, are codes.
    """
    numerals = [str(level).strip() for level in levels if spells_number(level)]
    words = [level for level in levels if not spells_number(level)]
    if len(numerals) < max(_MANY_VALUES, 4 * len(words)):
        return
    if any("." in numeral for numeral in numerals) or (words and len(set(map(len, numerals))) > 1):
        stray = f", perhaps because of {words[0]!r}" if words else ""
        raise DataError(
            f"Column {name!r} holds numbers as text{stray}. For a slope, convert it to numbers. For an effect of each "
            f"of its {len(levels):,} values, write it inside C(...)."
        )


def _many(values: Any, most: int) -> bool:
    return len(coded(values, "A column")[1]) > most


def _are_two_labels(numbers: np.ndarray) -> bool:
    """Whether there are just two whole numbers, such as 1 and 2, that cannot be taken as they are."""
    if not len(numbers) or {0, 1}.issubset(numbers[:50].tolist()):  # the usual case shows at a glance
        return False
    if not (np.fmin.reduce(numbers) < 0 or np.fmax.reduce(numbers) > 1):
        return False
    distinct = np.unique(numbers[~np.isnan(numbers)])
    return len(distinct) == 2 and bool((np.floor(distinct) == distinct).all() and np.isfinite(distinct).all())


def binary(values: Any, what: str, categories: Any = None) -> tuple[np.ndarray, tuple[Any, ...]]:
    """A bernoulli response as numbers, and the labels that 0 and 1 stand for. There may be only one label."""
    if categories is not None:
        labels = read_labels(values, categories)
        if len(labels.levels) != 2:
            raise DataError("For bernoulli, categories lists two labels, and the second is the event.")
        return labels.numbered(), tuple(labels.levels)
    if not isinstance(values, Labels) and not holds_labels(values := only_column(values, what)):
        numbers, meaning = measured(values, what)
        if meaning is Meaning.FLAGS:
            return numbers, (False, True)
        if meaning is not Meaning.LABELS and not _are_two_labels(numbers):
            return numbers, (0, 1)
    labels = as_labels(values, 2, f"bernoulli takes two labels, but {what} has more. Use categorical.")
    if labels.levels in ([0], [1]):  # categories of 0 and 1, of which only one was seen
        return labels.numbered() + labels.levels[0], (0, 1)
    return labels.numbered(), tuple(labels.levels)
