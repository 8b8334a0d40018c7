"""A time limit that stops SymPy.

SymPy is pure Python, so an exception raised in its thread from outside ends it between two bytecodes. That needs no
signal, which only the main thread gets, and no second process, which would import the user's script again.
"""

import contextlib
import ctypes
import itertools
import numbers
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from sympy.polys.polyerrors import BasePolynomialError

from thetahat.errors import DataError, ThetahatError

T = TypeVar("T")
TIME_LIMIT = 30.0  # seconds, by default
_POLL = 0.05
GIVES_UP = (BasePolynomialError, NotImplementedError, RecursionError)  # how SymPy says that it cannot do something


class TimeLimitError(ThetahatError, TimeoutError):
    """The algebra was stopped at its time limit."""


def checked_limit(seconds: Any) -> float:
    if not isinstance(seconds, numbers.Real) or not float(seconds) > 0:
        raise DataError(f"time_limit must be a positive number of seconds, not {seconds!r}.")
    return float(seconds)


def _importing(thread: int) -> bool:
    """An import is left to finish, since half of one can break a library for the rest of the process."""
    frames = traceback.walk_stack(sys._current_frames()[thread])
    names = (frame.f_code.co_name for frame, _ in frames)
    return "_find_and_load" in itertools.takewhile(lambda name: name != within.__name__, names)


def within(seconds: float, work: Callable[[], T], clock: Callable[[], float] = time.monotonic) -> T:
    """`work()`, run in this thread, or `TimeLimitError` once `seconds` have passed. Limits may be nested."""

    class Stop(BaseException):  # one class a call, so that a limit catches only its own; no `except Exception` does
        pass

    deadline = clock() + seconds
    thread = threading.get_ident()
    finished = threading.Lock()
    finished.acquire()

    def watch() -> None:
        while not finished.acquire(timeout=min(seconds, _POLL)):
            if clock() >= deadline and not _importing(thread):  # again at each poll, in case a finaliser swallowed it
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Stop))

    watcher = threading.Thread(target=watch, name="thetahat-time-limit", daemon=True)
    try:
        try:
            watcher.start()
            return work()
        finally:
            finished.release()
            watcher.join()
    except Stop:
        watcher.join()
    raise TimeLimitError(f"The algebra was stopped at its time limit of {seconds:g} seconds; time_limit= allows more.")


def attempt(seconds: float, work: Callable[[], T]) -> T | None:
    """`work()`, or None if SymPy gives up. The clock is processor time, so a busy machine gets the same answer."""
    with contextlib.suppress(TimeLimitError, *GIVES_UP):
        return within(seconds, work, time.process_time)
    return None
