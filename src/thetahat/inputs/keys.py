"""Group keys of any type, as codes, and the rows of each group."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError, refuse_lazy
from thetahat.inputs.containers import column_keys, columns_of, plain_column
from thetahat.inputs.labels import coded, declared_levels
from thetahat.report.values import plain

Keyed = tuple[np.ndarray, np.ndarray]  # each row's group number, or -1 for a missing key; and the keys


def key_columns(by: Any) -> list[Any]:
    """The columns of a frame or of a table of keys, or else the one column."""
    if keys := column_keys(by):
        return columns_of(by, keys)
    if isinstance(by, list | tuple) and by and all(len(getattr(one, "shape", ())) == 1 for one in by):
        return list(by)
    return list(by.T) if isinstance(by, np.ndarray) and by.ndim == 2 else [by]


def _small_integers(by: Any) -> Keyed | None:
    """With no hashing and no pandas, for whole numbers in a range not much longer than the column."""
    keys = by if type(by) is np.ndarray else plain_column(by)
    if keys is None or keys.ndim != 1 or keys.dtype.kind != "i":
        return None
    if not len(keys) or int(keys.max()) - (low := int(keys.min())) >= 2 * len(keys):
        return None
    codes = np.subtract(keys, low, dtype=np.int64) if low else keys.astype(np.int64, copy=False)
    seen = np.zeros(codes.max() + 1, dtype=bool)
    seen[codes] = True
    return codes if seen.all() else (np.cumsum(seen) - 1)[codes], np.flatnonzero(seen) + low


def _in_order(by: Any, levels: Sequence[Any] | None, what: str) -> Keyed:
    import pandas as pd

    codes, distinct = coded(by, what)
    keys = np.asarray(distinct)
    order = np.arange(len(keys))
    if len(keys) and isinstance(keys[0], tuple):  # a key with a missing part is missing
        order = order[[not (isinstance(key, tuple) and any(pd.isna(part) is True for part in key)) for key in keys]]
    if levels:
        ranks = {level: rank for rank, level in enumerate(levels)}
        order = order[np.argsort([ranks.get(plain(key), len(ranks)) for key in keys[order]], kind="stable")]
    else:
        with contextlib.suppress(TypeError):
            order = order[np.argsort(keys[order])]
    places = np.full(len(keys) + 1, -1)
    places[order] = np.arange(len(order))
    return places[codes], keys[order]


def _crossed(parts: list[Keyed]) -> Keyed:
    """The combinations that occur, as tuples, in the order of the first part and then of the next."""
    present = np.flatnonzero(np.all([codes >= 0 for codes, _ in parts], axis=0))
    combined = intersection([codes[present] for codes, _ in parts])
    firsts = np.unique(combined, return_index=True)[1]
    groups = np.full(len(parts[0][0]), -1)
    groups[present] = combined
    tuples = zip(*(map(plain, keys[codes[present[firsts]]]) for codes, keys in parts), strict=True)
    return groups, np.fromiter(tuples, object, len(firsts))


def factorise(by: Any, size: int, what: str = "by") -> Keyed:
    """For one column of keys or several. The keys are in the order of their type's categories, or else sorted."""
    refuse_lazy(by, what)
    parts = [_small_integers(one) or _in_order(one, declared_levels(one), what) for one in key_columns(by)]
    for codes, _ in parts:
        if len(codes) != size:
            raise DataError(f"The lengths differ: the data have {size} rows and {what} has {len(codes)}.")
    return parts[0] if len(parts) == 1 else _crossed(parts)


def cluster_keys(clusters: Any, size: int, used: np.ndarray | None = None) -> list[Keyed]:
    """Each column of `size` keys on its own, for the rows that are `used`. Every one of those needs a key."""
    ways = [factorise(column, size, "clusters") for column in key_columns(clusters)]
    ways = [(codes if used is None else codes[used], keys) for codes, keys in ways]
    if any(codes.min() < 0 for codes, _ in ways):
        raise DataError("A fitted row has no cluster. Give every row one, or fit without those that lack it.")
    return ways


def intersection(ways: Sequence[np.ndarray]) -> np.ndarray:
    """A code for each combination of codes that occurs, from 0 with no gap, and in their order."""
    combined = np.zeros(len(ways[0]), dtype=np.int64)
    for codes in ways:
        combined = np.unique(combined * (codes.max(initial=0) + 1) + codes, return_inverse=True)[1]
    return combined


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
