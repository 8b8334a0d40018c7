"""BLAS held to one thread while our own threads each call it on their own rows."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from typing import Any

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
