"""Group keys of any type, as codes."""

import contextlib
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.fitting.inputs import column


def _key_column(by: Any) -> np.ndarray:
    """One key a row. Several columns, or a sequence of tuples, give tuples."""
    if isinstance(by, list | tuple):
        return np.fromiter(by, dtype=object, count=len(by))
    shape: tuple[int, ...] = getattr(by, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        import narwhals as nw

        rows = (
            map(tuple, by.tolist()) if isinstance(by, np.ndarray) else nw.from_native(by, eager_only=True).iter_rows()
        )
        return np.fromiter(rows, dtype=object, count=shape[0])
    array = column(by, "by")
    if array.dtype.kind == "f" and "int" in str(getattr(by, "dtype", getattr(by, "type", ""))).lower():
        return np.array(by.to_pylist() if hasattr(by, "to_pylist") else by.to_list(), dtype=object)  # floats merge ids
    return array


def factorise(by: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group number, or -1 for a missing key, and the keys: sorted, if they can be compared."""
    keys = _key_column(by)
    if len(keys) != size:
        raise DataError(f"The lengths differ: the data have {size} rows and by has {len(keys)}.")
    if keys.dtype.kind == "i" and int(keys.max()) - (low := int(keys.min())) < 2 * size:
        codes = np.subtract(keys, low, dtype=np.int64) if low else keys.astype(np.int64, copy=False)
        seen = np.zeros(codes.max() + 1, dtype=bool)
        seen[codes] = True
        return codes if seen.all() else (np.cumsum(seen) - 1)[codes], np.flatnonzero(seen) + low
    import pandas as pd

    if keys.dtype == object and len(keys) and isinstance(keys[0], tuple):  # a key with a missing part is missing
        keys = keys.copy()
        keys[[isinstance(key, tuple) and any(pd.isna(part) is True for part in key) for key in keys]] = None
    try:
        codes, distinct = pd.factorize(keys)
    except TypeError as error:
        raise DataError(f"A group key must be hashable: {error}.") from None
    with contextlib.suppress(TypeError):
        order = np.argsort(distinct)
        codes, distinct = np.append(np.argsort(order), -1)[codes], distinct[order]
    return codes, distinct


def members_of(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows of each of `count` groups."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes + 1, minlength=count + 1)))[1:-1]
