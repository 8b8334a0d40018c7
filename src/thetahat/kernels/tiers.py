"""When to compile. Code runs uncompiled until it has cost enough for compiling, or loading, to be worth the wait."""

import contextlib
import contextvars
import importlib
import math
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from thetahat.errors import unknown

# Estimated seconds spent uncompiled before looking on disk, if Numba is running and if it is not; and before compiling.
_BUDGETS = {"auto": (2e-4, 0.002, 0.012), "patient": (0.15, 0.6, 1.5), "always": (0, 0, 0), "never": (math.inf,) * 3}
_DEFAULT = os.environ.get("THETAHAT_COMPILE", "auto")
_MODE = contextvars.ContextVar("mode", default=_DEFAULT)


@contextlib.contextmanager
def compiling(mode: str) -> Iterator[None]:
    """Within the block, compile "always", "never", or later than usual ("patient"). An outer always or never wins.

    The two tiers round differently, so work that must repeat to the last bit picks one with "always".
    """
    token = _MODE.set(_MODE.get() if _MODE.get() in ("always", "never") else mode)
    try:
        yield
    finally:
        _MODE.reset(token)


def must_repeat() -> bool:
    """Whether the choice of tier must not depend on what has run before."""
    return _MODE.get() == "always"


class Tier:
    """The compiled form of one piece of code. `source` gives the text for `cache.load`."""

    def __init__(self, source: Callable[[], str], signature: str) -> None:
        self._source, self._signature = source, signature
        self._kernel: Callable[..., Any] | None = None
        self._spent = 0.0
        self._looked = False

    def ready(self) -> Callable[..., Any] | None:
        """The compiled kernel, if it is loaded and allowed."""
        return None if _MODE.get() == "never" else self._kernel

    def earned(self, seconds: float) -> Callable[..., Any] | None:
        """The compiled kernel, unless a run that takes `seconds` uncompiled is still the cheaper choice."""
        mode = _MODE.get()
        if mode not in _BUDGETS:
            raise unknown("THETAHAT_COMPILE setting", mode, _BUDGETS)
        warm, cold, build = _BUDGETS[mode]
        if mode != "never" and self._kernel is None:
            self._spent += seconds
            look = warm if "thetahat.kernels.cache" in sys.modules else cold
            if self._spent >= (build if self._looked else look):
                from thetahat.kernels import cache

                source, self._looked = self._source(), True
                if self._spent >= build or cache.is_stored(source, self._signature):
                    self._kernel = cache.load(source, self._signature)
        return self.ready()


def module_tier(module: str, signature: str) -> Tier:
    """The tier of a hand-written module of loops, whose entry point is named `kernel`. It is imported on demand."""
    from inspect import getsource

    return Tier(lambda: getsource(importlib.import_module(module)), signature)
