"""A table that was read from a file, and its columns as the arrays that a fit takes."""

import contextlib
import shlex
import unicodedata
from collections.abc import Callable, Collection

import numpy as np
import polars as pl

from thetahat.cli import cells
from thetahat.cli.cells import BadCell, Notation
from thetahat.cli.layout import HEAD_ROWS, Grid
from thetahat.errors import DataError, some, unknown
from thetahat.report.values import printable

_CODE = r"^0[0-9]|.{16}|[eE]"
_DATE = r"^\s*(?:[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4})(?:[ T]|$)"


def match_name(kind: str, name: str, names: list[str]) -> int:
    """The position of `name` in `names`, forgiving letter case and stray spaces where that leaves one match."""
    matches = [index for index, other in enumerate(names) if other == name]
    matches = matches or [index for index, other in enumerate(names) if name_key(other) == name_key(name)]
    if not matches:
        raise DataError(printable(unknown(kind, name, names)))
    if len(matches) > 1:
        places = " and ".join(str(index + 1) for index in matches[:10])
        raise DataError(f"The name {name!r} is ambiguous: {kind}s {places} have it. Rename all but one in the file.")
    return matches[0]


def name_key(name: str) -> str:
    """What all the spellings of a name have in common. An underscore counts as a space."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def stands_out(last: float, above: np.ndarray) -> bool:
    """Whether a last value is so far beyond the first ones that it is worth checking for a total."""
    return 2 * np.fmax.reduce(np.abs(above[:HEAD_ROWS]), initial=0) < abs(last) < np.inf


class Sheet:
    """Named columns, each parsed when it is asked for, so that a fault in another column does no harm.

    `notes` tells what was passed over or interpreted, for the command to show. In a `free_form` file, people may
    have typed titles and totals around the data.
    """

    def __init__(self, grid: Grid, notation: Notation, free_form: bool = False) -> None:
        self._grid, self.notation, self._free_form = grid, notation, free_form
        self.names = [unicodedata.normalize("NFC", name) for name in grid.names]
        self.notes = grid.notes

    def __len__(self) -> int:
        return len(self._grid.rows)

    def row(self, position: int) -> int:
        """The file's number, from 1, for the row at a 0-based position in the columns."""
        return self._grid.rows[int(position)]

    def rows(self) -> np.ndarray:
        """`row`, for every position."""
        return self._grid.rows.to_numpy()

    def find(self, name: str) -> str:
        """The column's name as the file spells it."""
        return self.names[self._index(name)]

    def default_column(self, taken: Collection[str] = ()) -> str:
        """The only column, or else the only column of numbers, apart from those `taken` for other uses."""
        choices = [name for name in self.names if name not in taken] or self.names
        if len(choices) > 1:
            heads = (self._grid.column(index).drop_nulls().head(HEAD_ROWS) for index in range(len(self.names)))
            numeric = (len(head) and self._kind(head) == "numbers" for head in heads)
            pairs = zip(self.names, numeric, strict=True)
            choices = [name for name, wanted in pairs if wanted and name not in taken] or choices
        if len(choices) > 1:
            raise DataError(f"Choose a column with --column: {printable(some(choices, 20))}.")
        return choices[0]

    def numbers(self, name: str) -> np.ndarray:
        """The column as floats, with NaN where it is missing. A column of yes and no gives 1 and 0."""
        column = self._column(name)
        if column.dtype != pl.String:
            values = cells.drop_codes(column.cast(pl.Float64), self.notation).to_numpy(writable=True)
        elif self._kind(column.head(HEAD_ROWS)) == "flags":
            return self.flags(name)
        else:
            values = self._parse(name, column, cells.parse_numbers)
            if column.head(HEAD_ROWS).str.contains("%", literal=True).any():
                self._note(f"The percentages in {self.find(name)!r} were read as fractions: 50% is 0.5.")
        if self._free_form:
            self._refuse_total(name, values)
        return values

    def is_plain(self, name: str) -> bool:
        """Whether each of the column's cells is a number that reads the same whatever the other cells are."""
        column = self._column(name)
        return column.dtype != pl.String or cells.parse_plain(column, self.notation) is not None

    def flags(self, name: str) -> np.ndarray:
        """The column as floats: 1 for yes, TRUE or 1, 0 for their opposites, and NaN where it is missing."""
        column = self._column(name)
        if column.dtype != pl.String and not self.notation.missing:
            values = column.cast(pl.Float64).to_numpy(writable=True)
            if np.all((values == 0) | (values == 1) | np.isnan(values)):
                return values
        return self._parse(name, self._text(name), cells.parse_flags)

    def labels(self, name: str) -> np.ndarray:
        """The column as an object array of strings, with None where it is missing."""
        text = self._text(name)
        distinct = text.drop_nulls().unique()
        codes = cells.positions(text, distinct).fill_null(-1).to_numpy()
        labels = cells.parse_labels(distinct, self.notation).str.normalize("NFC")
        self._note_lookalikes(name, labels.drop_nulls().unique().sort())
        return np.array([*labels.to_list(), None], dtype=object)[codes]

    def categories(self, name: str) -> np.ndarray:
        """`labels`, but with one for all the spellings of yes or of no, and with numbers that sort as numbers."""
        kind = self.kind(name)
        if kind == "numbers":
            with contextlib.suppress(DataError):  # such as 1, 2 and 3a
                values = self.numbers(name)
                present = ~np.isnan(values)
                text = self._text(name).filter(pl.Series(present)).str.strip_chars()
                # Where the spelling matters, as in 007, in 1.1 beside 1.10 or in a long identifier, it stays.
                if text.n_unique() == pl.Series(values[present]).n_unique() and not text.str.contains(_CODE).any():
                    if (values[present] % 1 != 0).any():
                        return values
                    whole = np.where(present, values, 0).astype(np.int64)
                    return whole if present.all() else np.where(present, whole.astype(object), np.array(None))
        labels = self.labels(name)
        if kind == "flags":
            flags = self.flags(name)
            for same in (flags == 0, flags == 1):
                labels[same] = labels[same.argmax()]
        return labels

    def kind(self, name: str) -> str:
        """What the column holds: "numbers", "flags" or "labels"."""
        return self._kind(self._column(name))

    def column(self, name: str) -> np.ndarray:
        """The column as numbers, flags or labels, whichever it holds. Dates are refused, or each would be a label."""
        head, kind = self._column(name).drop_nulls().head(HEAD_ROWS), self.kind(name)
        if kind == "labels" and 2 * head.cast(pl.String).str.contains(_DATE).sum() > len(head):
            raise DataError(
                f"Column {self.find(name)!r} holds dates. For a trend, use a column of numbers, such as the year. For "
                "an effect of each date, put the column inside C(...)."
            )
        return {"numbers": self.numbers, "flags": self.flags, "labels": self.labels}[kind](name)

    def _note(self, note: str) -> None:
        self.notes += [note] * (note not in self.notes)

    def _note_lookalikes(self, name: str, labels: pl.Series) -> None:
        """They may be slips of the hand, or as different as the genotypes AA and Aa."""
        keys = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        if len(alike := keys.filter(keys.is_duplicated())) and self.kind(name) == "labels":
            first, second = labels.filter(keys == alike[0])[:2]
            pair = f"{first!r} and {second!r}"
            self._note(f"In {self.find(name)!r}, {pair} are different labels. If they are one, respell it.")

    def _index(self, name: str) -> int:
        try:
            return match_name("column", name, self.names)
        except DataError as error:
            for position, row in enumerate(self._grid.frame.head(20).rows() if self._free_form else ()):
                if any(isinstance(cell, str) and name_key(cell) == name_key(name) for cell in row):
                    hint = f"If row {self.row(position)} holds the names, pass --header-row {self.row(position)}."
                    raise DataError(f"{error} {hint}") from None
            if self._grid.has_header:
                raise
            raise DataError(f"{error} No header was found; if the file has one, pass --header-row.") from None

    def _column(self, name: str) -> pl.Series:
        """The column as integers, floats, booleans or else text."""
        column = self._grid.column(self._index(name))
        if column.dtype.is_integer() or column.dtype.is_float() or column.dtype == pl.Boolean:
            return column
        try:
            return column.cast(pl.String)
        except pl.exceptions.PolarsError:
            raise DataError(f"Column {self.find(name)!r} holds {column.dtype} values, not numbers or text.") from None

    def _text(self, name: str) -> pl.Series:
        column = self._column(name)
        if column.dtype != pl.String and self._grid.as_written:
            return self._grid.as_written(column.name, self._grid.rows)
        text = column.cast(pl.String)
        return text.str.strip_suffix(".0") if column.dtype.is_float() else text

    def _kind(self, column: pl.Series) -> str:
        if column.dtype != pl.String:
            return "numbers" if column.dtype.is_numeric() else "flags" if column.dtype == pl.Boolean else "labels"
        return cells.kind(column, self.notation)

    def _parse(self, name: str, text: pl.Series, parse: Callable[[pl.Series, Notation], pl.Series]) -> np.ndarray:
        try:
            return parse(text, self.notation).to_numpy(writable=True)
        except BadCell as bad:
            value, row = text[bad.position].strip(), self.row(bad.position)
            value = value if len(value) <= 60 else value[:57] + "..."
            problem = bad.problem.replace("{value}", shlex.quote(printable(value)))
            if bad.position < 10 and self._free_form and "--missing" in problem and value.isidentifier():
                problem += f" (or pass --header-row {row}, if this row holds the names)"
            raise DataError(f"Row {row}, column {self.find(name)!r}: {value!r} {problem}.") from None

    def _refuse_total(self, name: str, values: np.ndarray) -> None:
        """Refuse a last value that is the sum of the rest, where that is too unlikely to be chance."""
        if not stands_out(values[-1], values[:-1]):
            return
        total, above = abs(values[-1]), values[:-1][np.isfinite(values[:-1])]
        # Small counts add up to their last value by chance; values with more digits do not.
        telling = len(above) >= 5 and (total >= 100 or total % 1)
        if telling and abs(above.sum() - values[-1]) <= 1e-12 * total:
            row = self.row(-1)
            raise DataError(
                f"Row {row}, column {self.find(name)!r}: {values[-1]:.15g} is the sum of the values above it, so it "
                f"may be a total. Pass --last-row {row - 1} to leave it out, or --last-row {row} to keep it."
            )
