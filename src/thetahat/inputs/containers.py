"""What users keep data in: lists, NumPy, pandas, Polars and Arrow. Columns leave here as arrays.

narwhals reads the types. Wrapping a column in it takes longer than a small fit, so plain numbers go straight to NumPy.
No library is imported to ask whether a value belongs to it: if it is not loaded, the value does not.
"""

from __future__ import annotations

import numbers
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thetahat.errors import DataError, refuse_lazy

if TYPE_CHECKING:
    import narwhals as nw


def is_a(value: object, module: str, name: str) -> bool:
    """isinstance, for a class of a library that may not be loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_masked(value: object) -> bool:
    return is_a(value, "numpy.ma", "MaskedArray")


def is_sparse(value: object) -> bool:
    return is_a(value, "scipy.sparse", "sparray") or is_a(value, "scipy.sparse", "spmatrix")


def is_single(value: Any) -> bool:
    """Whether this is one value, and not a column of them."""
    return isinstance(value, str | bytes) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def own_name(values: Any) -> str | None:
    """The name that a pandas or Polars column carries."""
    name = getattr(values, "name", None)
    return name if name and isinstance(name, str) else None


def native_form(values: Any) -> Any:
    """A column in the form that narwhals knows best, if it has one."""
    if is_a(values, "narwhals", "Series"):
        values = values.to_native()
    if is_a(values, "pandas", "MultiIndex"):
        values = values.to_flat_index()
    if is_a(values, "pandas", "Index") or is_a(values, "pandas.api.extensions", "ExtensionArray"):
        values = sys.modules["pandas"].Series(values, copy=False)
    if is_a(values, "pandas", "Series") and is_a(values.dtype, "pandas", "ArrowDtype"):
        values = sys.modules["pyarrow"].array(values)
    if is_a(values, "pyarrow", "Array"):
        values = sys.modules["pyarrow"].chunked_array([values])
    return values


def _is_dictionary(native: Any) -> bool:
    return is_a(native, "pyarrow", "ChunkedArray") and is_a(native.type, "pyarrow", "DictionaryType")


def as_series(values: Any) -> nw.Series[Any] | None:
    """A column of a data frame library, in narwhals. Anything else is None."""
    if values is None or isinstance(values, np.ndarray | list | tuple | range | numbers.Number | str):
        return None
    import narwhals as nw

    native = native_form(values)
    if _is_dictionary(native):  # NumPy would read one of its nulls as the first of its values
        native = native.cast(native.type.value_type)
    return nw.from_native(native, series_only=True) if nw.dependencies.is_into_series(native) else None


def _is_huge(values: Any) -> bool:
    """Whether a column holds whole numbers of more bits than NumPy has."""
    return is_a(getattr(values, "dtype", None), "polars", "Int128")


def plain_column(values: Any) -> np.ndarray | None:
    """A pandas or Polars column whose type needs no reading."""
    if is_a(values, "pandas", "Series"):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else None
    if is_a(values, "polars", "Series") and (values.dtype.is_numeric() or values.dtype.to_python() is bool):
        return None if _is_huge(values) else values.to_numpy()
    return None


def _objects(series: nw.Series[Any]) -> np.ndarray:
    return np.fromiter(series.to_list(), object, len(series))


def _unmasked(values: Any) -> np.ndarray:
    if not np.ma.is_masked(values):
        return np.asarray(values)
    if values.dtype.kind in "mM":
        return values.filled(np.array("NaT", values.dtype))
    return np.asarray(values.astype(float if values.dtype.kind in "iuf" else object).filled(np.nan))


def as_array(values: Any, what: str) -> np.ndarray:
    """Anything but a frame as an array, which may share its memory. A missing value is NaN, NaT or an object."""
    if type(values) is np.ndarray:
        return values
    if (array := plain_column(values)) is not None:
        return array
    if is_masked(values):
        return _unmasked(values)
    refuse_lazy(values, what)
    if (series := as_series(values)) is not None:
        return _objects(series) if _is_huge(values) else series.to_numpy()
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{what} must be a column or a table, but its rows differ in length.") from None
    if isinstance(values, list | tuple):
        if array.dtype.kind == "U":  # NumPy would turn the numbers among them to text
            return np.asarray(values, dtype=object)
        if array.ndim > 1 and any(map(is_masked, values)):
            return np.array([as_array(row, what) for row in values])
    return array


def as_objects(values: Any, what: str) -> tuple[np.ndarray, np.ndarray]:
    """Labels as an array of Python's own values, so that whole numbers stay exact, and a mask of the missing ones."""
    import pandas as pd

    refuse_lazy(values, what)
    if (series := as_series(values)) is not None:
        labels = _objects(series)
    else:
        labels = np.asarray(values.tolist() if is_masked(values) else values, dtype=object)
    return labels, np.asarray(pd.isna(labels))


def holds_labels(values: Any) -> bool:
    """Whether a column's type is one of text or of categories."""
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "UST"
    if plain_column(values) is not None:
        return False
    if _is_dictionary(native_form(values)):
        return True
    import narwhals as nw

    series = as_series(values)
    return series is not None and series.dtype in (nw.String, nw.Categorical, nw.Enum)


def has_time_zone(values: Any) -> bool:
    """Whether a column's type is one of dates in a time zone."""
    series = as_series(values)
    return series is not None and getattr(series.dtype, "time_zone", None) is not None


def holds_times(data: Any) -> bool:
    """Whether an array, a column or a frame has a type of dates or durations."""
    if isinstance(data, np.ndarray):
        return data.dtype.kind in "mM"
    if is_a(data, "pandas", "DataFrame"):
        return any(dtype.kind in "mM" for dtype in data.dtypes)
    if keys := column_keys(data):
        return any(map(holds_times, columns_of(data, keys)))
    if (plain := plain_column(data)) is not None:
        return holds_times(plain)
    return (series := as_series(data)) is not None and series.dtype.is_temporal()


class Categories(NamedTuple):
    """The labels that a column's type lists, seen or not."""

    labels: list[Any]
    listed_in_order: bool  # an unordered Arrow dictionary lists them as the rows happen to come


def categories_of(values: Any) -> Categories | None:
    native = native_form(values)
    if _is_dictionary(native):
        return Categories(native.combine_chunks().dictionary.drop_null().to_pylist(), native.type.ordered)
    dtype: Any = getattr(native, "dtype", None)
    if is_a(dtype, "pandas", "CategoricalDtype") or is_a(dtype, "polars", "Enum"):
        return Categories(dtype.categories.to_list(), True)
    return None


def column_keys(data: Any) -> list[Any] | None:
    """What to subscript a frame, a dict or a structured array with, for each column. Anything else has None."""
    if isinstance(data, np.ndarray):
        return list(data.dtype.names) if data.dtype.names else None
    if isinstance(data, Mapping):
        return None if is_sparse(data) else list(data)  # one kind of sparse matrix is a dict
    if not hasattr(type(data), "columns"):
        return None
    if is_a(data, "pyarrow", "Table") or is_a(data, "pyarrow", "RecordBatch"):
        return list(data.column_names)
    if not (is_a(data, "pandas", "DataFrame") or is_a(data, "polars", "DataFrame")):
        import narwhals as nw

        refuse_lazy(data, "The data")
        if isinstance(nw.from_native(data, pass_through=True), nw.LazyFrame):
            raise DataError("The data are a lazy frame. Collect its rows first, as with .collect() in Polars.")
    return list(data.columns)


def columns_of(data: Any, keys: list[Any]) -> list[Any]:
    """Every column of a frame, by position, since two may share a name."""
    if is_a(data, "pandas", "DataFrame"):
        return [values for _, values in data.items()]
    if is_a(data, "pyarrow", "Table") or is_a(data, "pyarrow", "RecordBatch"):
        return list(data.columns)
    return [data[key] for key in keys]


def plain_table(data: Any) -> np.ndarray | None:
    """A pandas or Polars frame that holds only plain numbers, as an array that shares its memory if it can."""
    if is_a(data, "polars", "DataFrame"):
        is_plain = all(dtype.is_float() or dtype.is_integer() for dtype in data.dtypes)
        return data.to_numpy() if is_plain else None
    if is_a(data, "pandas", "DataFrame") and (array := data.to_numpy()).dtype.kind in "biuf":
        return array
    return None


def named_row(values: Any) -> dict[str, list[Any]] | None:
    """A pandas Series that is indexed by names, such as one row of a frame, as columns of one value each."""
    if is_a(values, "pandas", "Series") and all(isinstance(name, str) for name in values.index):
        return {name: [value] for name, value in values.items()}
    return None


def index_of(values: Any) -> Any:
    """The labels of the rows of a pandas column or frame. Anything else has None."""
    return values.index if is_a(values, "pandas", "Series") or is_a(values, "pandas", "DataFrame") else None
