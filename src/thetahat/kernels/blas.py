"""BLAS held to one thread while our own threads each call it on their own rows."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

_LOCK = threading.Lock()
_HOLDS: list[Any] = []  # the setting is process-wide, so the first holder sets it and the last one restores it


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    with _LOCK:
        _HOLDS.append(None if _HOLDS else _libraries().limit(limits=1))
    try:
        yield
    finally:
        with _LOCK:
            if (limit := _HOLDS.pop()) is not None:
                limit.restore_original_limits()
