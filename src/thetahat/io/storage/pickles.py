"""A pickle read as data. Nothing that it names is imported or called: each such object becomes a `Record`.

Python's own unpickler is no help here even when its imports are barred, since a few hostile bytes can make it
exhaust the memory or the stack. Only plain values are rebuilt: arrays, dates and the like.
"""

import bz2
import datetime
import decimal
import io
import lzma
import math
import pickletools
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import numpy as np

from thetahat.io.storage.forms import Damaged, expect, typed

_DEEPEST = 50  # lists, tuples and dicts inside one another
_MOST_IN_KEY = 200  # values
_SHARING = 20  # how many values each byte may stand for, when shared containers count at each use
_MOST_EXPANSION, _FREE_BYTES = 200, 1 << 26  # of a compressed file
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x78": zlib.decompressobj,
    b"\x1f\x8b": lambda: zlib.decompressobj(31),
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ": lambda: lzma.LZMADecompressor(memlimit=1 << 28),
}
_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}  # as protocol 2 names them
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|UNICODE|BYTES|BYTEARRAY)\d?")


@dataclass(frozen=True)
class Name:
    """A class or a function."""

    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"[:200]


@dataclass(eq=False, repr=False)
class Record:
    """An object: what would make it, from which arguments, and the state and items that it would then be given."""

    maker: Name
    args: tuple[Any, ...]
    is_new: bool = False  # whether `maker` is a class whose __new__ takes the arguments
    state: Any = None
    items: list[Any] = field(default_factory=list)
    entries: dict[Any, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{self.maker}>"


def _dtype(record: Record) -> np.dtype:
    code = typed(record.args[0], str)
    expect(re.fullmatch(r"[biufOUSMm]\d{1,7}", code), "an array of numbers, text, dates or labels")
    if code[0] in "Mm":
        unit, count = record.state[8][1][:2]
        code += "" if unit == b"generic" else f"[{typed(count, int)}{unit.decode()}]"
    return np.dtype("O" if code[0] == "O" else typed(record.state[1], str) + code)


def _array(content: Any, dtype: np.dtype, shape: tuple[int, ...], order: str, axes: Any = None) -> np.ndarray:
    if typed(dtype, np.dtype).hasobject:
        return np.fromiter(typed(content, list), object).reshape(shape)
    flat = np.frombuffer(content, dtype).astype(dtype.newbyteorder("="))
    return flat.reshape(shape, order="F" if order == "F" else "C").transpose(axes or range(len(shape)))


def _pandas(make: Callable[..., Any]) -> Callable[..., Any]:
    def rebuilt(*args: Any) -> Any:
        import pandas as pd

        return make(pd, *args)

    return rebuilt


def _zone(key: str, *_: Any) -> Any:
    import zoneinfo

    return zoneinfo.ZoneInfo(key)


def _period(pd: Any, _: None, frequency: Record, ordinal: int) -> Any:
    offset = getattr(pd.offsets, frequency.maker.name)
    expect(issubclass(offset, pd.offsets.BaseOffset), "the frequency of a period")
    return pd.Period(ordinal=ordinal, freq=offset(*frequency.args))


_UNITS = {7: "s", 8: "ms", 9: "us", 10: "ns"}  # by NumPy's numbers for them
_CALLS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": lambda text, _: typed(text, str).encode("latin1"),
    "builtins.bytes": lambda: b"",
    "builtins.slice": slice,
    "numpy._core.multiarray.scalar": lambda dtype, content: _array(content, dtype, (), "C")[()],
    "numpy._core.numeric._frombuffer": _array,
    "fractions.Fraction": lambda top, bottom: Fraction(typed(top, int), typed(bottom, int)),
    "decimal.Decimal": lambda text: decimal.Decimal(typed(text, str)),
    **{f"datetime.{name}": getattr(datetime, name) for name in ("date", "time", "datetime", "timedelta", "timezone")},
    "zoneinfo.ZoneInfo._unpickle": _zone,
    "pytz._p": _zone,
    "pytz._UTC": lambda: datetime.UTC,
    "pandas._libs.tslibs.timestamps._unpickle_timestamp": _pandas(
        lambda pd, ticks, _, zone, unit=10: pd.Timestamp(ticks, unit=_UNITS[unit], tz=zone)
    ),
    "pandas._libs.tslibs.timedeltas._timedelta_unpickle": _pandas(
        lambda pd, ticks, unit: pd.Timedelta(ticks, unit=_UNITS[unit])
    ),
    **dict.fromkeys(("pandas.Period", "pandas._libs.tslibs.period.Period"), _pandas(_period)),
    "pandas.Interval": _pandas(lambda pd, *parts: pd.Interval(*parts)),
    "pandas._libs.interval.Interval": _pandas(lambda pd, *parts: pd.Interval(*parts)),
}


def _size(value: Any, sizes: dict[int, int], depth: int = 0) -> int:
    """How many values a walk over the containers would meet."""
    parts: Iterable[Any]
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        parts = value.ravel().tolist()
    elif isinstance(value, dict | list | tuple | set | frozenset):
        parts = [*value, *value.values()] if isinstance(value, dict) else value
    else:
        return 1
    if id(value) not in sizes:
        expect(depth < _DEEPEST, "less nesting")
        sizes[id(value)] = 1 + sum(_size(part, sizes, depth + 1) for part in parts)
    return sizes[id(value)]


def _key(value: Any) -> Any:
    """Hashing a tuple walks all of it, with no check on the depth."""
    expect(not isinstance(value, tuple) or _size(value, {}) <= _MOST_IN_KEY, "smaller keys")
    return value


class _Machine:
    """The stack machine that pickles are programs for."""

    def __init__(self, file: io.BytesIO, records: list[Record], is_nested: bool = False) -> None:
        self._file, self._records, self._is_nested = file, records, is_nested
        self._room = _SHARING * len(file.getvalue())  # bytes
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._finished: dict[Record, Any] = {}  # the plain value that a record turned out to be

    def run(self) -> Any:
        for operation, argument, _ in pickletools.genops(self._file):
            self._step(operation.name, argument)
        return self._stack.pop()

    def _take(self, count: int | None = None) -> list[Any]:
        """The top `count` values, or else all since the last mark."""
        first = self._marks.pop() if count is None else len(self._stack) - count
        expect(first >= 0, "more values in the pickle")
        taken = self._stack[first:]
        del self._stack[first:]
        return taken

    def _step(self, name: str, argument: Any) -> None:
        stack = self._stack
        match name:
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT" | "PUT":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                value = self._memo[argument]
                stack.append(self._finished.get(value, value) if isinstance(value, Record) else value)
            case _ if name in _CONSTANTS or _LITERALS.fullmatch(name):
                stack.append(_CONSTANTS.get(name, argument))
            case "MARK":
                self._marks.append(len(stack))
            case "TUPLE" | "EMPTY_TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._take(0 if name == "EMPTY_TUPLE" else int(name[5:]) if name[5:] else None)))
            case "EMPTY_LIST" | "LIST":
                stack.append(self._take() if name == "LIST" else [])
            case "EMPTY_DICT" | "DICT":
                items = self._take() if name == "DICT" else []
                stack.append({})
                self._add_entries(stack[-1], items)
            case "EMPTY_SET" | "FROZENSET":
                stack.append(set() if name == "EMPTY_SET" else frozenset(map(_key, self._take())))
            case "APPEND" | "APPENDS":
                items = self._take(1 if name == "APPEND" else None)
                (stack[-1].items if isinstance(stack[-1], Record) else typed(stack[-1], list)).extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._take(2 if name == "SETITEM" else None)
                self._add_entries(stack[-1].entries if isinstance(stack[-1], Record) else stack[-1], items)
            case "ADDITEMS":
                items = self._take()
                typed(stack[-1], set).update(map(_key, items))
            case "GLOBAL" | "STACK_GLOBAL":
                module, own = argument.split(" ") if argument else self._take(2)
                stack.append(Name(_PYTHON_2_MODULES.get(typed(module, str), module), typed(own, str)))
            case "REDUCE" | "NEWOBJ":
                maker, args = self._take(2)
                stack.append(self._counted(self._made(maker, args, is_new=name == "NEWOBJ")))
            case "BUILD":
                stack.append(self._counted(self._built(*self._take(2))))
            case "POP" | "POP_MARK":
                self._take(1 if name == "POP" else None)
            case _:
                expect(name in ("PROTO", "FRAME", "STOP"), f"no {name} in the pickle")

    def _counted(self, value: Any) -> Any:
        """A short pickle could make the same large array again and again."""
        self._room -= value.nbytes if isinstance(value, np.ndarray) else len(value) if isinstance(value, bytes) else 0
        expect(self._room >= 0, "arrays that repeat less")
        return value

    @staticmethod
    def _add_entries(target: dict[Any, Any], items: list[Any]) -> None:
        typed(target, dict).update(zip(map(_key, items[::2]), items[1::2], strict=True))

    def _made(self, maker: Any, args: Any, is_new: bool) -> Any:
        maker, args = typed(maker, Name), typed(args, tuple)
        match str(maker), args:
            case "builtins.getattr", (Name(module, owner), str(attribute)):
                return Name(module, f"{owner}.{attribute}")
            case "copyreg._reconstructor", (Name() as kind, Name("builtins", base), content):  # before protocol 2
                maker, args, is_new = kind, () if base == "object" else tuple(typed(content, tuple)), True
            case call, _ if call in _CALLS:
                expect(_size(args, {}) <= _MOST_IN_KEY, "fewer arguments")
                return _CALLS[call](*args)
        self._records.append(Record(maker, args, is_new))
        return self._records[-1]

    def _built(self, record: Any, state: Any) -> Any:
        typed(record, Record).state = state
        match str(record.maker):
            case "numpy.dtype":
                value: Any = _dtype(record)
            case "numpy._core.multiarray._reconstruct":
                _, shape, dtype, is_fortran, content = state
                value = _array(content, dtype, shape, "F" if is_fortran else "C")
            case "joblib.numpy_pickle.NumpyArrayWrapper":
                value = self._joblib_array(SimpleNamespace(**state))
            case _:
                return record
        self._finished[record] = value
        return value

    def _joblib_array(self, header: SimpleNamespace) -> np.ndarray:
        """Its content follows in the file."""
        if typed(header.dtype, np.dtype).hasobject:
            expect(not self._is_nested, "less nesting")
            return typed(_Machine(self._file, self._records, is_nested=True).run(), np.ndarray)
        if getattr(header, "numpy_array_alignment_bytes", None):
            self._file.read(self._file.read(1)[0])
        count = math.prod(typed(length, int) for length in header.shape[:64])
        return _array(self._file.read(count * header.dtype.itemsize), header.dtype, header.shape, header.order)


def _decompressed(content: bytes) -> bytes:
    """As joblib may have compressed it."""
    for magic, decompressor in _DECOMPRESSORS.items():
        if content.startswith(magic):
            try:
                whole = (reader := decompressor()).decompress(content, _FREE_BYTES + _MOST_EXPANSION * len(content))
            except (zlib.error, lzma.LZMAError, OSError) as error:
                raise Damaged(str(error)) from None
            expect(reader.eof, f"a whole compressed file, which expands at most {_MOST_EXPANSION} times")
            return whole
    return content


def read_pickle(content: bytes) -> Any:
    """Plain values, records and names."""
    content = _decompressed(content)
    records: list[Record] = []
    root = _Machine(io.BytesIO(content), records).run()
    parts = [root, *([record.args, record.state, record.items, record.entries] for record in records)]
    expect(_size(parts, {}) <= _SHARING * len(content), "containers that repeat less")
    return root
