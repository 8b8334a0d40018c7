"""A pool of threads for kernels that release the GIL. It starts on first use, and again after a fork."""

import contextvars
import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from thetahat.errors import DataError

T = TypeVar("T")
WORTH_A_THREAD = 3_000_000  # rows times instructions that repay waking one
_SHARING = contextvars.ContextVar("sharing", default=False)


def count() -> int:
    """THETAHAT_THREADS, or the number of processors that this process may use."""
    if setting := os.environ.get("THETAHAT_THREADS"):
        if not setting.isdigit() or int(setting) < 1:
            raise DataError(f"THETAHAT_THREADS must be a positive whole number, not {setting!r}.")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="thetahat")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share(work: Callable[[int, int], T], size: int, most: int | None = None) -> list[T]:
    """Call work(start, stop) on consecutive pieces of range(size), one piece a thread and at most `most` pieces.

    The caller takes the first piece. A call from inside a piece runs whole on that thread.
    """
    pieces = size if most is None else min(size, most)
    if pieces < 2 or _SHARING.get() or (threads := count()) < 2:
        return [work(0, size)]
    pieces = min(pieces, threads)
    first, *others = itertools.pairwise(size * i // pieces for i in range(pieces + 1))
    token = _SHARING.set(True)
    try:
        pool = _pool(threads - 1)
        futures = [pool.submit(contextvars.copy_context().run, functools.partial(work, *piece)) for piece in others]
        return [work(*first), *(future.result() for future in futures)]
    finally:
        _SHARING.reset(token)
