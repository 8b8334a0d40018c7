"""The one place where a command gets its columns from a file, and where rows get back the file's numbers."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from thetahat.cli import values
from thetahat.cli.arguments import Observed, Reading
from thetahat.cli.cells import is_number
from thetahat.cli.reading import read
from thetahat.cli.sheet import match_name
from thetahat.errors import ROW, DataError
from thetahat.inputs.columns import Censored

# How a message begins when it is about a column beside the response.
_SUBJECTS = {"Weights": "weights", "trials": "trials", "The offset": "offset"}


class Source:
    """A file's columns as the library takes them. `roles` holds the file's name for each column in use."""

    def __init__(self, path: str, reading: Reading) -> None:
        self.sheet = read(path, reading)
        self.roles: dict[str, list[str]] = {}

    def _use(self, role: str, name: str) -> str:
        self.roles.setdefault(role, []).append(found := self.sheet.find(name))
        return found

    def has(self, name: str) -> bool:
        with contextlib.suppress(DataError):
            return bool(self.sheet.find(name))
        return False

    def names(self, given: list[str] | None) -> list[str]:
        """The columns named by an option that is repeated, or has commas that are not part of a name."""
        return [part for text in given or () for part in ([text] if self.has(text) else values.split(text))]

    def numbers(self, role: str, name: str | None, constant: bool = False) -> Any:
        """A column, or None if none is named. If `constant`, a number stands for itself."""
        if name is None:
            return None
        if constant and is_number(name):
            return values.number(name, role)
        return self.sheet.numbers(self._use(role, name))

    def labels(self, name: str) -> np.ndarray:
        return self.sheet.categories(name)

    def everywhere(self, mask: Any) -> bool:
        return bool(mask.all())

    def distinct(self, name: str) -> set[Any]:
        """The categories of a column."""
        return {label for label in set(self.sheet.categories(name).tolist()) if label is not None and label == label}

    def keys(self, given: list[str] | None) -> np.ndarray:
        """Each row's group. Several columns give a table of keys."""
        first, *others = (self.labels(self._use("by", name)) for name in self.names(given))
        return np.column_stack([first.astype(object), *others]) if others else first

    def _flags(self, role: str, text: str) -> np.ndarray:
        name, _, label = (text, "", "") if self.has(text) or "=" not in text else text.rpartition("=")
        name = self._use(role, name)
        if label:
            labels = self.sheet.labels(name)
            seen = sorted(set(labels) - {None})
            wanted = seen[match_name(f"label in {name!r}:", label, seen)]
            same = {None: np.nan, **{one: float(one.casefold() == wanted.casefold()) for one in seen}}
            return np.fromiter(map(same.get, labels), float, len(labels))
        try:
            return self.sheet.flags(name)
        except DataError as error:  # the reader's advice, to leave such rows out, would bias the fit
            fault = str(error).partition(" Correct it")[0]
            raise DataError(f"{fault} Name the code that means yes, as in --{role} '{name}=CODE'.") from None

    def event(self, observed: Observed) -> np.ndarray | None:
        """1 where a lifetime is exact, and 0 where it is censored on the right."""
        if observed.censored is not None:
            return 1 - self._flags("censored", observed.censored)
        return None if observed.event is None else self._flags("event", observed.event)

    def beside(self, observed: Observed) -> dict[str, Any]:
        """The weights, trials and truncation. Refuses censoring that is given in two ways."""
        ways = [f"--{way}" for way in ("event", "censored", "detected", "lower") if getattr(observed, way) is not None]
        if len(ways) > 1:
            raise DataError(f"Give {ways[0]} or {ways[1]}, not both. --lower and --upper can express any censoring.")
        if (observed.lower is None) != (observed.upper is None):
            raise DataError("--lower and --upper go together. An empty cell in either is an open end.")
        ends = [self.numbers("truncation", end, True) for end in (observed.truncate_low, observed.truncate_high)]
        return {
            "weights": self.numbers("weights", observed.weights),
            "trials": self.numbers("trials", observed.trials, constant=True),
            "truncation": None if all(end is None for end in ends) else tuple(ends),
        }

    def response(self, columns: list[str] | None, observed: Observed) -> Any:
        """One column of numbers, censored or not."""
        if observed.lower is not None:
            if columns:
                raise DataError("--lower and --upper take the place of --column. Give an exact value in both.")
            return Censored(self.numbers("column", observed.lower), self.numbers("column", observed.upper))
        event = self.event(observed)
        detected = None if observed.detected is None else self._flags("detected", observed.detected)
        x = self.numbers("column", self._one(columns))
        if detected is not None:
            return Censored.left(x, detected)
        return x if event is None else Censored.right(x, event)

    def _one(self, columns: list[str] | None) -> str:
        names = self.names(columns) or [self.sheet.default_column(self.taken)]
        if len(names) > 1:
            raise DataError("Give one --column. Only multivariate_normal and dirichlet take several.")
        return names[0]

    @property
    def taken(self) -> set[str]:
        return {name for names in self.roles.values() for name in names}

    def vectors(self, columns: list[str] | None, observed: Observed, family: str) -> Any:
        """The data of a vector family: labels, or a table of numbers that is by default every such column."""
        if any(way is not None for way in (observed.event, observed.censored, observed.detected, observed.lower)):
            raise DataError(f"{family} takes no censoring.")
        if family == "categorical":
            return self.labels(self._use("column", self._one(columns)))
        free = (name for name in self.sheet.names if name not in self.taken and self.sheet.kind(name) == "numbers")
        return {self.sheet.find(name): self.numbers("columns", name) for name in self.names(columns) or list(free)}

    def located(self, message: str, rows: np.ndarray | None = None) -> str:
        """The library's message, with the file's row number and the column. It counts among `rows`, if given."""
        role = next((role for start, role in _SUBJECTS.items() if message.startswith(start)), "column")
        names = " and ".join(map(repr, self.roles.get(role, ())))
        # A message about a term of a formula names that term itself.
        of_term = role == "column" and re.search(r"(undefined|infinite) in row|unseen level", message)
        place = "" if of_term or not names else f" of {names}"

        def renumbered(match: re.Match[str]) -> str:
            if (position := int(match[2])) >= len(self.sheet if rows is None else rows):
                return match[0]
            return f"{match[1]} {self.sheet.row(position if rows is None else rows[position])}{place}"

        return ROW.sub(renumbered, message, count=1)

    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        """Around a call of the library on these columns."""
        try:
            yield
        except DataError as error:
            if error.row is None:
                raise
            raise DataError(self.located(str(error))) from None
