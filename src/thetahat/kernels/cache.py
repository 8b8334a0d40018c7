"""Compile a module's source with Numba, and keep the machine code on disk.

An entry is a folder named by a hash of everything that shapes the code. It is built aside and renamed into place, so
no process sees half of one, and it carries a checksum, so a damaged one is rebuilt and never run.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import platformdirs

from thetahat.kernels import runtime

_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


def folder() -> Path:
    return Path(os.environ.get("THETAHAT_CACHE") or platformdirs.user_cache_path("thetahat"))


@functools.cache
def _toolchain() -> str:
    processor = (llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten())
    target = (numba.config.CPU_NAME, numba.config.CPU_FEATURES, *processor)
    own = [Path(file).read_text(encoding="utf-8") for file in (__file__, runtime.__file__)]
    return repr((sys.version, numba.__version__, np.__version__, target, own))


def _entry(source: str, signature: str) -> Path:
    return folder() / hashlib.sha256((source + signature + _toolchain()).encode()).hexdigest()[:32]


def _checksum(entry: Path) -> bytes:
    files = sorted([entry / "kernel.py", *entry.glob("__pycache__/*")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


def is_stored(source: str, signature: str) -> bool:
    """Whether a sound entry exists."""
    entry = _entry(source, signature)
    try:
        return (entry / "checksum").read_bytes() == _checksum(entry)
    except OSError:
        return False


def _parse(signature: str) -> tuple[Any, ...]:
    """Argument types from words such as "f i f2 i1!": float or integer, dimensions, and ! if written to."""
    kinds = {"f": numba.float64, "i": numba.int64}
    return tuple(
        numba.types.Array(kinds[word[0]], int(word[1]), "C", readonly="!" not in word) if word[1:] else kinds[word]
        for word in signature.split()
    )


def _compile(source: str, signature: str, name: str, home: Path | None) -> Callable[..., Any]:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, str(home / "kernel.py") if home else "<kernel>", "exec"), module.__dict__)
    # Code that makes no array needs no reference counts, which would dominate a loop over tiny problems.
    options = runtime.OPTIONS | {"_nrt": hasattr(module, "empty") or hasattr(module, "carray")}
    if getattr(module, "ROUNDS_AS_PYTHON", False):
        options["fastmath"] = False
    for label, helper in list(vars(module).items()):
        if isinstance(helper, types.FunctionType) and helper.__module__ == name and helper is not module.kernel:
            setattr(module, label, numba.njit(**runtime.INLINE, **options)(helper))
    jit = numba.njit(_parse(signature), cache=home is not None, no_cfunc_wrapper=True, **options)
    return jit(module.kernel)


def load(source: str, signature: str) -> Callable[..., Any]:
    """The function `kernel` that `source` defines, compiled. The source's other functions are its helpers."""
    entry = _entry(source, signature)
    name = f"_thetahat_kernel_{entry.name}"
    with _LOCK:
        if is_stored(source, signature):
            with contextlib.suppress(OSError, RuntimeError):  # just removed, or a folder Numba cannot write to
                return _compile(source, signature, name, entry)
        try:
            entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=entry.parent, ignore_cleanup_errors=True) as scratch:
                draft = Path(scratch) / "new"
                draft.mkdir()
                (draft / "kernel.py").write_text(source, encoding="utf-8")
                kernel = _compile(source, signature, name, draft)
                (draft / "checksum").write_bytes(_checksum(draft))
                if not is_stored(source, signature):
                    shutil.rmtree(entry, ignore_errors=True)
                    with contextlib.suppress(OSError):  # another process got there first
                        draft.rename(entry)
                return kernel
        except OSError:  # nowhere to write
            return _compile(source, signature, name, None)
