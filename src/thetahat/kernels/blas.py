"""BLAS for our own threads, which each call it on their own rows."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

_HELD_UP_TO = 500  # entries of a result for which `@` keeps the GIL, however long the sums behind them
_LONG = 1 << 15  # cells whose product takes longer than handing the GIL over
_LOCK = threading.Lock()
_HOLDS: list[Any] = []  # the setting is process-wide, so the last holder to leave undoes every limit
_LIMITS: dict[bool, Any] = {}


@functools.cache
def _libraries(with_scipy: bool) -> Any:
    """Those that are loaded. SciPy brings one of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    with _LOCK:
        _HOLDS.append(None)
        if (key := "scipy.linalg" in sys.modules) not in _LIMITS:
            _LIMITS[key] = _libraries(key).limit(limits=1)
    try:
        yield
    finally:
        with _LOCK:
            _HOLDS.pop()
            while _LIMITS and not _HOLDS:
                _LIMITS.popitem()[1].restore_original_limits()


def over_rows(values: np.ndarray, table: np.ndarray) -> np.ndarray:
    """(m, rows) @ (rows, columns), while other threads run. np.dot would let them, but copies a slice of rows."""
    (count, size), width = values.shape, table.shape[1]
    if table.size < _LONG or not 0 < count * width <= _HELD_UP_TO:
        return values @ table
    parts = _HELD_UP_TO // (count * width) + 1
    whole = size - size % parts
    stacked = values[:, :whole].reshape(count, parts, -1).swapaxes(0, 1) @ table[:whole].reshape(parts, -1, width)
    return stacked.sum(axis=0) + values[:, whole:] @ table[whole:]
