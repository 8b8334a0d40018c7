"""The one place where a command gets its columns from a file, and where rows get back the file's numbers."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from thetahat.cli import values, wording
from thetahat.cli.arguments import Observed
from thetahat.errors import ROW, DataError
from thetahat.inputs.account import Account
from thetahat.inputs.columns import VALUES, Censored
from thetahat.io.cells import Side, is_number
from thetahat.io.options import ReadError
from thetahat.io.sheet import Sheet

if TYPE_CHECKING:
    from thetahat.io.streamed import StreamedSheet

# How a message begins when it is about a column beside the response.
_SUBJECTS = {"Weights": "weights", "trials": "trials", "The offset": "offset"}
AnySheet = TypeVar("AnySheet", bound="Sheet | StreamedSheet")
_BLANKS = {"yes": 1.0, "no": 0.0, "missing": np.nan}


class Source(Generic[AnySheet]):
    """A file's columns as the library takes them. `roles` holds the file's name for each column in use."""

    def __init__(self, sheet: AnySheet) -> None:
        self.sheet: AnySheet = sheet
        self.roles: dict[str, list[str]] = {}
        self._has_merged_flags = False  # into the bounds of the values
        wording.respect(sheet.texts)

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

    def labels(self, name: str) -> Any:
        """A column as categories, in the order that the file declares, if it does."""
        if (levels := self.sheet.levels(name)) is not None:
            return self._in_order(self.sheet.labels(name), levels)
        if name in self.sheet.categorical:  # the library would take numbers for a measurement
            return self._in_order(self.sheet.categories(name), sorted(self.sheet.distinct(name)))
        return self.sheet.categories(name)

    def column(self, name: str) -> Any:
        """As numbers, flags or labels, whichever the column holds."""
        return self.labels(name) if name in self.sheet.categorical else self.sheet.column(name)

    def _in_order(self, labels: Any, levels: Sequence[str | float]) -> Any:
        import pandas as pd

        return pd.Series(pd.Categorical(labels, levels, ordered=True))

    def everywhere(self, mask: Any) -> bool:
        return bool(mask.all())

    def first(self, mask: Any) -> int | None:
        """The first position where `mask` is true."""
        return int(mask.argmax()) if mask.any() else None

    def replaced(self, column: Any, mask: Any, other: Any) -> Any:
        return np.where(mask, other, column)

    def keys(self, given: list[str] | None) -> Any:
        """Each row's group. Several columns give a table of keys."""
        columns = [self.labels(self._use("by", name)) for name in self.names(given)]
        return dict(enumerate(columns)) if len(columns) > 1 else columns[0]

    def _flags(self, role: str, texts: list[str], blank: str | None) -> Any:
        """1 where any of the columns says yes, or has a label that `texts` name, as in mode=wear."""
        wanted: dict[str, list[str]] = {}
        for text in texts:
            splits = [(text, ""), *((text[: sign.start()], text[sign.end() :]) for sign in re.finditer("=", text))]
            name, label = next((split for split in splits if self.has(split[0])), splits[-1])
            wanted.setdefault(self._use(role, name), []).extend(self._listed(name, label))
        flags, *others = (self._answers(role, name, labels, blank) for name, labels in wanted.items())
        for other in others:  # a yes outweighs a missing answer, which outweighs a no
            flags = self.replaced(flags + other, (flags == 1) | (other == 1), 1.0)
        return flags

    def _listed(self, name: str, text: str) -> list[str]:
        """The labels in `text`, whose commas separate them unless they are part of one."""
        if "," in text and text.casefold() not in (str(label).casefold() for label in self.sheet.distinct(name)):
            return values.split(text)
        return [text] if text else []

    def _answers(self, role: str, name: str, labels: list[str], blank: str | None) -> Any:
        try:
            flags = self.sheet.is_among(name, labels) if labels else self.sheet.flags(name)
        except ReadError as error:
            if labels:
                raise
            raise ReadError(f"{error} Name the code that means yes, as in --{role} '{name}=CODE'.") from None
        if blank is not None:
            return self.replaced(flags, np.isnan(flags), _BLANKS[blank])
        # Where yes and no are both written out, an empty cell is neither, and its row is counted as missing.
        has_both = not (labels or self.everywhere(flags != 0) or self.everywhere(flags != 1))
        if not has_both and (position := self.first(np.isnan(flags))) is not None:
            raise ReadError(
                f"Row {self.sheet.row(position)}, column {name!r} is empty, which could mean no, yes or not known. Say "
                f"which for --{role}: --blank no, --blank yes or --blank missing."
            )
        return flags

    def event(self, observed: Observed) -> Any:
        """1 where a lifetime is exact, and 0 where it is censored on the right. None if neither is said."""
        if observed.censored:
            return 1 - self._flags("censored", observed.censored, observed.blank)
        return self._flags("event", observed.event, observed.blank) if observed.event else None

    def beside(self, observed: Observed) -> dict[str, Any]:
        """The weights, trials and truncation. Refuses censoring that is given in two ways."""
        ways = [f"--{way}" for way in ("event", "censored", "detected", "lower") if getattr(observed, way)]
        if len(ways) > 1:
            raise DataError(f"Give {ways[0]} or {ways[1]}, not both. --lower and --upper can express any censoring.")
        if observed.blank is not None and (observed.blank not in _BLANKS or ways in ([], ["--lower"])):
            raise DataError("--blank takes yes, no or missing, and goes with --event, --censored or --detected.")
        if (observed.lower is None) != (observed.upper is None):
            raise DataError("--lower and --upper go together. An empty cell in either is an open end.")
        ends = [self.numbers("truncation", end, True) for end in (observed.truncate_low, observed.truncate_high)]
        return {
            "weights": self.numbers("weights", observed.weights),
            "trials": self.numbers("trials", observed.trials, constant=True),
            "truncation": None if all(end is None for end in ends) else tuple(ends),
        }

    def response(self, columns: list[str] | None, observed: Observed, counts: bool | None) -> Any:
        """One column of numbers, censored or not. `counts` says whether they are taken as such, if that is known."""
        if observed.lower is not None:
            if columns:
                raise DataError("--lower and --upper take the place of --column. Give an exact value in both.")
            return Censored(self.numbers("column", observed.lower), self.numbers("column", observed.upper))
        if observed.detected:
            is_exact, open_side = self._flags("detected", observed.detected, observed.blank), Side.AT_MOST
        else:
            is_exact, open_side = self.event(observed), Side.ABOVE
        name = self._use("column", self._one(columns))
        if self.sheet.has_limits(name):
            x, sides = self.sheet.limits(name)
            if is_exact is not None:
                x, sides = self._with_flags(name, x, sides, is_exact, open_side)
            return self._bounds(name, x, sides, counts)
        x = self.sheet.numbers(name)
        if is_exact is None:
            return x
        return Censored.left(x, is_exact) if observed.detected else Censored.right(x, is_exact)

    def _with_flags(self, name: str, x: Any, sides: Any, is_exact: Any, open_side: Side) -> tuple[Any, Any]:
        """Limits, and the sides of them on which the values lie, where another column also tells of censoring."""
        is_censored = is_exact == 0
        if (position := self.first(is_censored & (sides * int(open_side) < 0))) is not None:
            raise ReadError(
                f"Row {self.sheet.row(position)}, column {name!r}: {self.sheet.cell(name, position)!r} is censored on "
                "one side by its sign, and on the other by its flag. Correct one, or give --lower and --upper."
            )
        self._has_merged_flags = True
        is_bare = sides == int(Side.EXACT)
        x = self.replaced(x, is_bare & np.isnan(is_exact), np.nan)
        return x, self.replaced(sides, is_bare & is_censored, float(open_side))

    def _bounds(self, name: str, x: Any, sides: Any, counts: bool | None) -> Any:
        """`Censored` values lie above one end, and at or below the other. So for counts, <5 ends at 4."""
        is_shifted = (sides == int(Side.BELOW)) | (sides == int(Side.AT_LEAST))
        if counts is None and self.everywhere((x % 1 == 0) | np.isnan(x)) and not self.everywhere(~is_shifted):
            raise ReadError(
                f"Column {name!r} has whole numbers and limits, and <5 means 4 or less for a count but not for a "
                "measurement. Pass --kind discrete or --kind continuous."
            )
        if counts:
            x = self.replaced(x, is_shifted, np.ceil(x) - 1)
        return Censored(self.replaced(x, sides < 0, -np.inf), self.replaced(x, sides > 0, np.inf))

    def holds_labels(self, columns: list[str] | None) -> bool:
        """Whether the column to be fitted does."""
        return self.sheet.kind(self._one(columns)) == "labels"

    def _one(self, columns: list[str] | None) -> str:
        names = self.names(columns) or [self.sheet.default_column(self.taken)]
        if len(names) > 1:
            raise DataError("Give one --column. Only multivariate_normal and dirichlet take several.")
        return names[0]

    @property
    def taken(self) -> set[str]:
        return {name for names in self.roles.values() for name in names}

    def vectors(self, columns: list[str] | None, observed: Observed, family: str) -> Any:
        """Labels, or the table of a vector family, which is by default every column of numbers."""
        if observed.event or observed.censored or observed.detected or observed.lower:
            raise DataError(f"{family} takes no censoring.")
        if family in ("categorical", "bernoulli"):
            return self.sheet.categories(self._use("column", self._one(columns)))
        names = self.names(columns) or [
            one for one in self.sheet.unused(self.taken) if self.sheet.kind(one) == "numbers"
        ]
        return {self.sheet.find(name): self.numbers("columns", name) for name in names}

    def named(self, account: object, response: str = VALUES) -> Account | None:
        """The library's account of the rows, with the file's names for the columns that had missing values."""
        parts = {"column": response, "censored": "event"}
        columns = {parts.get(role, role): " and ".join(names) for role, names in self.roles.items()}
        if self._has_merged_flags:
            columns[response] += f" or {columns.get('event') or columns['detected']}"
        return account.describing(columns) if isinstance(account, Account) else None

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
            position = position if rows is None else rows[position]
            typed = self.sheet.cell(self.roles[role][0], position) if place and len(self.roles[role]) == 1 else ""
            is_shown = typed in re.split(r"[\s'\"]+|[.,;] |[.,;]$", message) or repr(typed) in message
            as_typed = f" ({typed[:60]!r})" if typed and not is_shown else ""
            return f"{match[1]} {self.sheet.row(position)}{place}{as_typed}"

        return wording.substituted(ROW, renumbered, message, count=1)

    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        """Around a call of the library on these columns."""
        try:
            yield
        except DataError as error:
            if error.row is None:
                raise
            raise DataError(self.located(str(error))) from None
