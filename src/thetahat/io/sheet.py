"""A table that was read from a file, and its columns as the arrays that a fit takes."""

import contextlib
import re
import shlex
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from thetahat.errors import some, unknown
from thetahat.io import cells
from thetahat.io.cells import BadCell, Notation
from thetahat.io.footer import refuse_unlabelled_total
from thetahat.io.grid import Grid
from thetahat.io.header import HEAD_ROWS, names_or_values
from thetahat.io.options import LimitError, ReadError
from thetahat.report.values import printable

Parsed = TypeVar("Parsed")

_CODE = r"^0[0-9]|.{16}|[eE]"
_NINES = re.compile(r"-?99+\.(?:0|9+)")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"^\s*(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?, \d{{4}})(?:[ T]|$)"
)
_TIME = r"^\s*-?(?:\d+ days?,? )?\d+:[0-5]\d(?::[0-5]\d)?(?:\.\d+)?(?: ?[AaPp][Mm])?\s*$"


def match_name(kind: str, name: str, names: Sequence[str]) -> int:
    """The position of `name` in `names`, forgiving letter case and stray spaces where that leaves one match."""
    matches = [index for index, other in enumerate(names) if other == name]
    matches = matches or [index for index, other in enumerate(names) if name_key(other) == name_key(name)]
    if not matches and kind == "column":  # a commented header loses its mark
        matches = [index for index, other in enumerate(names) if name_key(other) == name_key(name.lstrip("#"))]
    if not matches:
        raise ReadError(printable(unknown(kind, name, names)))
    if len(matches) > 1:
        places = " and ".join(str(index + 1) for index in matches[:10])
        raise ReadError(f"The name {name!r} is ambiguous: {kind}s {places} have it. Rename all but one in the file.")
    return matches[0]


def name_key(name: str) -> str:
    """What all the spellings of a name have in common. An underscore counts as a space."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


class Sheet:
    """Named columns, each parsed when it is asked for, so that a fault in another column does no harm.

    `notes` tells what was passed over or interpreted, for the command to show. `texts` holds the names and the labels
    that have been handed out, which a message may come to quote.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid, self.notation = grid, grid.notation
        self.categorical, self.index = grid.categorical, grid.index
        self.names = [unicodedata.normalize("NFC", name) for name in grid.names]
        self.notes = grid.notes
        self.texts = [self.names]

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

    def unused(self, taken: Collection[str]) -> list[str]:
        """The columns to choose from where the user names none: not those `taken` for other uses, nor an index."""
        if (header := self._grid.header) and header.row and header.is_doubtful and not taken:
            raise names_or_values(header.names, header.row)
        return [name for name in self.names if name not in taken and name not in self.index]

    def default_column(self, taken: Collection[str] = ()) -> str:
        """The only `unused` column, or else the only one of numbers."""
        choices = self.unused(taken) or self.names
        if len(choices) > 1:
            numeric = [name for index, name in enumerate(self.names) if name in choices and self._begins_numeric(index)]
            choices = numeric or choices
        if len(choices) > 1:
            raise ReadError(f"Choose a column with --column: {printable(some(choices, 20))}.")
        return choices[0]

    def numbers(self, name: str) -> np.ndarray:
        """The column as floats, with NaN where it is missing. Yes and no give 1 and 0, and durations seconds."""
        column = self._column(name)
        if column.dtype.is_float() and self._grid.as_written and column.is_infinite().any():
            column = self._text(name)  # which may be too large a number
        if column.dtype != pl.String:
            parsed = cells.drop_codes(column.cast(pl.Float64), self.notation)
        elif cells.kind(column.head(HEAD_ROWS), self.notation) == "flags":
            return self.flags(name)
        else:
            parsed = self._parse(name, column, cells.parse_numbers)
        return self._checked(name, column, parsed)

    def is_text(self, name: str) -> bool:
        return self._column(name).dtype == pl.String

    def is_numeric(self, name: str) -> bool:
        """Whether the column is written as numbers, even if the file declares it to be text."""
        return not self.is_text(name) or cells.kind(self._column(name), self.notation) == "numbers"

    def has_limits(self, name: str) -> bool:
        """Whether the column has a cell such as <0.5."""
        column = self._column(name)
        if column.dtype != pl.String:
            return False
        return cells.is_limit(column.filter(column.str.contains("[<>≤≥]")), self.notation).any()

    def limits(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """`numbers`, for a column that may have limits, and the `Side` of each number on which its value lies."""
        if not self.has_limits(name):
            return self.numbers(name), np.zeros(len(self))
        column = self._column(name)
        values, sides = self._parse(name, column, cells.parse_limits)
        return self._checked(name, column, values), sides.to_numpy()

    def is_plain(self, name: str) -> bool:
        """Whether each of the column's cells is a number that reads the same whatever the other cells are."""
        column = self._column(name)
        if self.has_limits(name):
            column = column.str.replace(r"^\s*[<>≤≥]=?\s*([^N])", "$1")
        return column.dtype != pl.String or cells.parse_plain(column, self.notation) is not None

    def flags(self, name: str) -> np.ndarray:
        """The column as floats: 1 for yes, TRUE or 1, 0 for their opposites, and NaN where it is missing."""
        column = self._column(name)
        if column.dtype != pl.String and not self.notation.missing:
            values = column.cast(pl.Float64).to_numpy(writable=True)
            if np.all((values == 0) | (values == 1) | np.isnan(values)):
                return values
        return self._parse(name, self._text(name), cells.parse_flags).to_numpy(writable=True)

    def is_among(self, name: str, wanted: list[str]) -> np.ndarray:
        """1 where the label is one of those `wanted`, in any letter case or as the same number. NaN for none."""
        labels = self._labels(name)[0]
        seen = sorted(set(labels) - {None})
        keys = {label: _label_key(label) for label in seen}
        chosen = {_label_key(label) for label in wanted}
        for label in wanted:
            if _label_key(label) not in keys.values():
                chosen.add(keys[seen[match_name(f"label in {self.find(name)!r}:", label, seen)]])
        flags = {None: np.nan, **{label: float(key in chosen) for label, key in keys.items()}}
        return np.fromiter(map(flags.get, labels), float, len(labels))

    def labels(self, name: str) -> np.ndarray:
        """The column as an object array of strings, with None where it is missing."""
        labels, distinct = self._labels(name)
        self._note_lookalikes(name, distinct.drop_nulls().unique().sort())
        return labels

    def _labels(self, name: str) -> tuple[np.ndarray, pl.Series]:
        text = self._text(name)
        distinct = text.drop_nulls().unique()
        codes = cells.positions(text, distinct).fill_null(-1).to_numpy()
        spelled = self._spelled(distinct)
        self.texts.append(words := spelled.to_list())
        return np.array([*words, None], dtype=object)[codes], spelled

    def levels(self, name: str) -> list[str] | None:
        """The column's labels in the order that the file declares, if it does."""
        declared = self._grid.levels(self._index(name))
        if declared is None:
            return None
        return self._spelled(pl.Series(declared, dtype=pl.String)).drop_nulls().unique(maintain_order=True).to_list()

    def categories(self, name: str) -> np.ndarray:
        """`labels`, but with one for all the spellings of yes or of no, and with numbers that sort as numbers."""
        kind = self.kind(name)
        if kind == "numbers" or (kind == "labels" and not self.is_text(name)):
            with contextlib.suppress(ReadError):  # such as 1, 2 and 3a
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

    def distinct(self, name: str) -> set[str | float]:
        """The `categories` that occur."""
        return {label for label in set(self.categories(name).tolist()) if label is not None and label == label}

    def kind(self, name: str) -> str:
        """What the column holds: "numbers", "flags" or "labels"."""
        return self._kind(self._index(name), self._column(name))

    def refuse_times(self, name: str) -> None:
        """For a column of labels that the user has not called such: each date or time would be a category."""
        head = self._text(name).drop_nulls().head(HEAD_ROWS)
        for what, pattern, example in (("dates", _DATE, "the year"), ("times or durations", _TIME, "minutes")):
            if 2 * head.str.contains(pattern).sum() > len(head) and self.find(name) not in self.categorical:
                raise ReadError(
                    f"Column {self.find(name)!r} holds {what}. For a trend, use a column of numbers, such as "
                    f"{example}. For an effect of each one, put the column inside C(...)."
                )

    def column(self, name: str) -> np.ndarray:
        """The column as numbers, flags or labels, whichever it holds."""
        kind = self.kind(name)
        if kind == "labels":
            self.refuse_times(name)
            return self.labels(name)
        return self.numbers(name) if kind == "numbers" else self.flags(name)

    def cell(self, name: str, position: int) -> str:
        """As it was typed."""
        return (self._text(name)[int(position)] or "").strip()

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _note_lookalikes(self, name: str, labels: pl.Series) -> None:
        """They may be slips of the hand, or as different as the genotypes AA and Aa."""
        keys = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        if len(alike := keys.filter(keys.is_duplicated())) and self.kind(name) == "labels":
            first, second = labels.filter(keys == alike[0])[:2]
            pair = f"{first!r} and {second!r}"
            self.note(f"In {self.find(name)!r}, {pair} are different labels. If they are one, respell it.")

    def _spelled(self, text: pl.Series) -> pl.Series:
        return cells.parse_labels(text, self.notation).str.normalize("NFC")

    def _index(self, name: str) -> int:
        try:
            return match_name("column", name, self.names)
        except ReadError as error:
            raise ReadError(f"{error}{self._header_hint(name)}") from None

    def _header_hint(self, name: str) -> str:
        """For a name that no column has."""
        if (header := self._grid.header) is None:
            return ""
        rows = {**header.others, **dict(zip(self._grid.rows[:20], self._grid.frame.head(20).rows(), strict=True))}
        for number, row in rows.items():
            if any(isinstance(cell, str) and name_key(cell.lstrip("# ")) == name_key(name) for cell in row):
                return f" If row {number} holds the names, pass --header-row {number}."
        if header.is_doubtful:
            return " If the file has no header, pass --header-row 0."
        return "" if header.row else " No header was found; if the file has one, pass --header-row."

    def _column(self, name: str) -> pl.Series:
        """The column as integers, floats, booleans or else text."""
        column = self._grid.column(self._index(name))
        if isinstance(column.dtype, pl.Duration):
            self.note(f"The durations in {self.find(name)!r} were read as seconds.")
            return column.dt.total_seconds(fractional=True)
        if column.dtype.is_integer() or column.dtype.is_float() or column.dtype == pl.Boolean:
            return column
        try:
            return column.cast(pl.String)
        except pl.exceptions.PolarsError:
            raise ReadError(f"Column {self.find(name)!r} holds {column.dtype} values, not numbers or text.") from None

    def _text(self, name: str) -> pl.Series:
        column = self._column(name)
        if column.dtype != pl.String and self._grid.as_written:
            return self._grid.as_written(column.name, self._grid.rows)
        text = column.cast(pl.String)
        return text.str.strip_suffix(".0") if column.dtype.is_float() else text

    def _begins_numeric(self, index: int) -> bool:
        head = self._grid.column(index).drop_nulls().head(HEAD_ROWS)
        return len(head) > 0 and self._kind(index, head) == "numbers"

    def _kind(self, index: int, column: pl.Series) -> str:
        if self.names[index] in self.categorical:
            return "labels"
        if column.dtype == pl.String:
            kind = cells.kind(column, self.notation)
            is_typed_text = self.notation.has_nulls and kind == "numbers"  # such as postal codes
            return "labels" if is_typed_text else kind
        if column.dtype.is_numeric() or column.dtype == pl.Duration:
            return "numbers"
        return "flags" if column.dtype == pl.Boolean else "labels"

    def _checked(self, name: str, column: pl.Series, parsed: pl.Series) -> np.ndarray:
        if column.dtype == pl.String and column.head(HEAD_ROWS).str.contains("%", literal=True).any():
            self.note(f"The percentages in {self.find(name)!r} were read as fractions: 50% is 0.5.")
        values = parsed.to_numpy(writable=True)
        refuse_unlabelled_total(self._grid, self._index(name), values)
        if self._grid.header and "none" not in self.notation.missing:
            self._refuse_nines(name, parsed)
        return values

    def _refuse_nines(self, name: str, values: pl.Series) -> None:
        """Refuse a value such as -999 or 99.0 that lies far beyond the others, as codes for missing values do."""
        for code in (values.min(), values.max()):
            if not (isinstance(code, float) and _NINES.fullmatch(repr(code))):
                continue
            is_code = values == code
            others = values.filter(~is_code & values.is_finite()).to_numpy()
            is_likely = (code < 0 or is_code.sum() > 1) and len(np.unique(others)) >= 10
            if len(others) >= 10 and np.abs(others - code).min() > np.ptp(others) * (1 if is_likely else 10):
                position = is_code.arg_true()[0]
                cell = self.cell(name, position)
                raise ReadError(
                    f"Row {self.row(position)}, column {self.find(name)!r}: {cell!r} looks like a code for a missing "
                    f"value. Pass --missing {shlex.quote(cell)} if it is, or --missing none if it is a true value."
                )

    def _parse(self, name: str, text: pl.Series, parse: Callable[[pl.Series, Notation], Parsed]) -> Parsed:
        try:
            return parse(text, self.notation)
        except BadCell as bad:
            value, row = text[bad.position].strip(), self.row(bad.position)
            shown = value if len(value) <= 60 else value[:57] + "..."
            place = f"Row {row}, column {self.find(name)!r}: {shown!r}"
            if bad.problem != cells.NOT_A_NUMBER:
                raise ReadError(f"{place} {bad.problem}.") from None
            if cells.is_limit(text[bad.position : bad.position + 1], self.notation).any():
                raise LimitError(
                    f"{place} is a limit, which is read as censored only in a single --column, or alone on the left "
                    "of a formula. If the column holds labels, put it inside C(...)."
                ) from None
            advice = _advice(shown, cells.kind(text, self.notation) == "labels")
            is_near_top = bad.position < min(10, len(self) / 4)  # the option would pass over the rows above it
            if is_near_top and self._grid.header and value.isidentifier():
                advice += f" If this row holds the names, pass --header-row {row}."
            raise ReadError(f"{place} {bad.problem}. {advice}") from None


def _label_key(label: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label.strip().casefold())


def _advice(cell: str, is_among_labels: bool) -> str:
    """For a cell that is no number. To leave out one that says something about its value would bias the fit."""
    if re.fullmatch(cells.NOT_DETECTED, cell) or (re.fullmatch(cells.CENSORED, cell) and not is_among_labels):
        return "If it lies beyond a limit, write the limit, as in <0.5 or >2400, and it is fitted as censored."
    if re.fullmatch(cells.WRITTEN_AS_DEBIT, cell):
        return "If it is negative, write it with a minus sign in front."
    if marked := re.fullmatch(r"([-+]?[\d.,]*\d) ?([^\w\s.,%]+|[A-Za-z])", cell):
        option = f"--ignore-marks {shlex.quote(printable(marked[2]))}"
        return f"If it is censored, write >{marked[1]} or <{marked[1]}. If the mark does not matter, pass {option}."
    if re.search(_DATE, cell) or re.search(_TIME, cell):
        return "Write a date or a time as a number, such as the year or the minutes."
    if is_among_labels:
        return "The column holds labels, which --family categorical fits, or bernoulli if there are two."
    if re.search(r"\d", cell) and not re.fullmatch(cells.SPREADSHEET_ERROR, cell):
        return "Correct it. A range goes in --lower and --upper, and a column of labels inside C(...)."
    return f"Correct it or, if it only says that nothing was recorded, pass --missing {shlex.quote(printable(cell))}."
