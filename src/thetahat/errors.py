"""What thetahat raises and warns, and the wording that several layers share."""

import difflib
import functools
import importlib
import itertools
import re
import reprlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

ROW = re.compile(r"\b([Rr]ow) (\d+)\b")  # how a message names one
NO_ROWS = "There is nothing to fit: the data are empty."
NOTHING_TO_FIT = "There is nothing to fit: every row is missing or has weight 0."
_OTHER_METHODS = ("wild", "quartile")  # each is spelt almost like one of ours


class ThetahatError(Exception):
    """The base of `DataError`, `NoMaximumError` and `ConvergenceError`.

    Attributes
    ----------
    status : str
        The word that a row of a table shows in place of the error.

    Examples
    --------
    >>> import thetahat as th
    >>> try:
    ...     th.fit([5, 5, 5], "normal")
    ... except th.ThetahatError as error:
    ...     print(error.status)
    no_maximum
    """

    status = "failed"


class DataError(ThetahatError, ValueError):
    """The input cannot be used as given.

    Parameters
    ----------
    message
        The cause, and what to do.
    row
        If one row is at fault, its number, counted from 0 as in the message. It is kept as an attribute.

    Examples
    --------
    >>> import thetahat as th
    >>> try:
    ...     th.fit([3, 1, -2], "poisson")
    ... except th.DataError as error:
    ...     print(error.row)
    2
    """

    status = "bad_data"

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row

    def renumbered(self, number: Callable[[int], Any]) -> "DataError":
        """An error about one of some rows, with that row's number in the whole data and no count of the others."""
        if self.row is None:
            return self
        row = int(number(self.row))
        message = ROW.sub(lambda m: f"{m[1]} {row}" if int(m[2]) == self.row else m[0], str(self))
        return DataError(re.sub(r" \(\d+ of \d+ rows are outside\)", "", message), row)


class OptionError(DataError, TypeError):
    """A call was given an option that it does not have. Python itself would raise TypeError."""


class NoMaximumError(ThetahatError):
    """The likelihood has no maximum.

    Parameters
    ----------
    message
        The cause, and what to do.
    intervals
        One-sided intervals by name, where they exist. They are kept as an attribute.

    Examples
    --------
    >>> import thetahat as th
    >>> try:
    ...     th.regress("y ~ x", {"y": [0, 1, 0, 1, 1, 1], "x": [0, 0, 0, 0, 1, 1]}, "bernoulli")
    ... except th.NoMaximumError as error:
    ...     print(error.intervals["x"][1])
    inf
    """

    status = "no_maximum"

    def __init__(self, message: str, intervals: dict[str, tuple[float, float]] | None = None) -> None:
        super().__init__(message)
        self.intervals = intervals or {}


class ConvergenceError(ThetahatError):
    """The solver could not verify a maximum, although one may exist.

    Examples
    --------
    >>> import thetahat as th
    >>> th.ConvergenceError.status
    'not_converged'
    """

    status = "not_converged"


class MissingDataWarning(UserWarning):
    """Rows with missing values were left out.

    Examples
    --------
    >>> import thetahat as th
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=th.MissingDataWarning):
    ...     th.fit([1, None, 4], "poisson").n_missing
    1
    """


def _edits(a: str, b: str) -> int:
    """How many letters must be added, dropped, changed or swapped with a neighbour to turn a into b."""
    table = [[i + j for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    for i, j in itertools.product(range(len(a)), range(len(b))):
        ways = [table[i][j + 1] + 1, table[i + 1][j] + 1, table[i][j] + (a[i] != b[j])]
        if i and j and (a[i - 1], a[i]) == (b[j], b[j - 1]):
            ways.append(table[i - 1][j - 1] + 1)
        table[i + 1][j + 1] = min(ways)
    return table[-1][-1]


def _is_slip(typed: str, choice: str) -> bool:
    """Whether it reads as a misspelling. A prefix, a suffix or a digit makes another name: lmoments, waic, weibull2."""
    if typed == choice:
        return True
    if min(len(typed), len(choice)) < 4 or typed in _OTHER_METHODS:
        return False
    if re.findall(r"\d", typed) != re.findall(r"\d", choice):
        return False
    if choice.startswith(typed) or typed[:-1] == choice:
        return True
    if choice in typed or typed in choice or len(typed) > len(choice) + 1:
        return False
    return _edits(typed, choice) <= (2 if len(choice) >= 8 and typed[0] == choice[0] else 1)


def _letters(name: object) -> str:
    """Without case or separators, except the one that marks a variant, as in bootstrap-t."""
    return re.sub(r"[\s_.-](?!.$)", "", str(name).casefold())[:100]


def unknown(kind: str, name: object, choices: Iterable[object]) -> DataError:
    """The error for a name that is not among `choices`. One is suggested only if the name is a misspelling of it."""
    names = list(dict.fromkeys(map(str, choices)))
    typed, spellings = _letters(name), {_letters(choice): choice for choice in names}
    slips = [close for close in difflib.get_close_matches(typed, spellings, n=5) if _is_slip(typed, close)]
    if slips:
        return DataError(f"Unknown {kind} {name!r}. Did you mean {spellings[slips[0]]!r}?")
    return DataError(f"Unknown {kind} {name!r}. Choose from: {some(names, 50)}.")


def naming_unknown_options(method: Callable[P, T]) -> Callable[P, T]:
    """Make a method of a fit refuse an option that it lacks with an `OptionError`, which suggests the nearest."""
    call, code = f"fit.{method.__name__}", method.__code__
    known = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]

    @functools.wraps(method)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        for name in options:
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                advice = f"Did you mean {close[0]!r}?" if close else f"See help({call}) for those that it has."
                raise OptionError(f"{call} has no option {name!r} here. {advice}")
        return method(*args, **options)

    return checked


def missing_notes(count: int) -> list[str]:
    return [f"Rows left out for missing values: {count}."] if count else []


def fixed_by_name(fixed: Any) -> Mapping[Any, Any]:
    """A user's `fixed`, which may be None."""
    if fixed is not None and not isinstance(fixed, Mapping):
        raise DataError(f"fixed must be a dict of values by parameter name, not {fixed!r}.")
    return fixed or {}


def is_lazy(value: object) -> bool:
    """Whether a value is a Dask collection, or stands for one."""
    if not hasattr(type(value), "__dask_graph__"):
        return hasattr(type(value), "stands_for_dask")
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def refuse_lazy(value: object, what: str) -> None:
    """Called before a user's value becomes an array, which would load the whole of a Dask collection."""
    if "dask" in sys.modules and is_lazy(value):
        raise DataError(
            f"{what} cannot be a Dask collection here, since all of it would be loaded. Call .compute() on it if it "
            f"fits in memory, or work on one partition at a time with map_partitions or map_blocks."
        )


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install the extra that holds it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f'This needs {module}. In the thetahat folder, run: pip install ".[{extra}]"') from error


def some(names: Sequence[Any], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(map(str, names[:most])) + f" and {len(names) - most:,} more" * (len(names) > most)


def described(value: object) -> str:
    """What a user gave, in a few words if it is a whole column or table."""
    if shape := getattr(value, "shape", None):
        return f"{' by '.join(f'{size:,}' for size in shape)} values ({type(value).__name__})"
    return reprlib.repr(value)
