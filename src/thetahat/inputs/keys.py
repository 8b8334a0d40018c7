"""Labels and group keys of any type, as codes."""

import contextlib
from typing import Any

import numpy as np

from thetahat.errors import DataError, refuse_lazy
from thetahat.inputs.columns import column, decoded


def coded(values: Any, what: str) -> tuple[np.ndarray, Any]:
    """Each row's code, or -1 for a missing value, and the distinct values in the order in which they first occur."""
    import pandas as pd

    if type(values).__module__.startswith(("polars", "pyarrow")) and not hasattr(values, "columns"):
        import narwhals as nw

        series = nw.from_native(values := decoded(values), series_only=True, pass_through=True)
        if series is values:
            values = values.to_pylist()
        elif series.dtype in (nw.String, nw.Categorical, nw.Enum) and series.null_count() < len(series):
            series = series.cast(nw.String)  # this way makes one Python object a label, and not one a row
            words = series.drop_nulls().unique(maintain_order=True).to_list()
            codes = series.replace_strict(words, list(range(len(words))), return_dtype=nw.Int64)
            return codes.fill_null(-1).to_numpy(), np.array(words, dtype=object)
        else:  # through NumPy, a missing value would turn whole numbers to floats
            values = series.to_list() if series.null_count() else series.to_numpy()
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, list | tuple):
        values = np.fromiter(values, object, len(values))
    try:
        codes, distinct = pd.factorize(
            values if isinstance(values, pd.Series | pd.Categorical) else column(values, what)
        )
    except TypeError as error:
        raise DataError(f"{what} must be one column of labels, such as words or numbers: {error}.") from None
    return codes, distinct


def _key_column(by: Any) -> Any:
    """One key a row. Several columns give tuples, and one column of a frame stands for itself."""
    shape: tuple[int, ...] = getattr(by, "shape", ())
    if len(shape) != 2:
        return by
    if isinstance(by, np.ndarray):
        return by[:, 0] if shape[1] == 1 else list(map(tuple, by.tolist()))
    import narwhals as nw

    frame = nw.from_native(by, eager_only=True)
    return frame[:, 0].to_native() if shape[1] == 1 else frame.rows()


def _small_integers(by: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """`factorise` with no hashing and no pandas, for whole numbers in a range not much longer than the column."""
    if "int" not in str(getattr(by, "dtype", "")).lower() or (keys := column(by, "by")).dtype.kind != "i":
        return None
    if not len(keys) or int(keys.max()) - (low := int(keys.min())) >= 2 * len(keys):
        return None
    codes = np.subtract(keys, low, dtype=np.int64) if low else keys.astype(np.int64, copy=False)
    seen = np.zeros(codes.max() + 1, dtype=bool)
    seen[codes] = True
    return codes if seen.all() else (np.cumsum(seen) - 1)[codes], np.flatnonzero(seen) + low


def _in_order(by: Any) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd

    codes, distinct = coded(by, "by")
    keys = np.asarray(distinct)
    order = np.arange(len(keys))
    if len(keys) and isinstance(keys[0], tuple):  # a key with a missing part is missing
        order = order[[not (isinstance(key, tuple) and any(pd.isna(part) is True for part in key)) for key in keys]]
    with contextlib.suppress(TypeError):
        order = order[np.argsort(keys[order])]
    places = np.full(len(keys) + 1, -1)
    places[order] = np.arange(len(order))
    return places[codes], keys[order]


def factorise(by: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group number, or -1 for a missing key, and the keys: sorted, if they can be compared."""
    refuse_lazy(by, "by")
    codes, keys = _small_integers(by := _key_column(by)) or _in_order(by)
    if len(codes) != size:
        raise DataError(f"The lengths differ: the data have {size} rows and by has {len(codes)}.")
    return codes, keys


def by_group(codes: np.ndarray, count: int) -> tuple[slice | np.ndarray, np.ndarray]:
    """The rows in the order of their codes, which run from 0 to count - 1, and the offsets of the groups among them."""
    if (codes[1:] >= codes[:-1]).all():
        return slice(None), codes.searchsorted(np.arange(count + 1))
    offsets = np.cumulative_sum(np.bincount(codes, minlength=count), include_initial=True)
    if count <= 1 << 16:  # NumPy sorts 16-bit keys by radix
        return codes.astype(np.uint16).argsort(kind="stable"), offsets
    bits = len(codes).bit_length()  # sorting values that carry their row is several times quicker than an argsort
    rows = np.left_shift(codes, bits, dtype=np.int64)
    rows |= np.arange(len(codes))
    rows.sort()
    return np.bitwise_and(rows, (1 << bits) - 1, out=rows), offsets


def members_of(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows of each of `count` groups. A row whose code is -1 is in none."""
    rows, offsets = by_group(codes + 1, count + 1)
    return np.split(np.arange(len(codes))[rows], offsets[1:-1])[1:]
