"""Where the table lies in a grid of cells: its header under any title, and its end above any totals."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from thetahat.cli.cells import FLAG_PAIRS, MISSING_NUMBERS, BadCell, Notation, is_number, parse_numbers
from thetahat.errors import DataError

HEAD_ROWS = 200
TAIL_ROWS = 20
MAX_COLUMNS = 16_384
SPREADSHEET_ROWS = 2**20

Rows = Sequence[Sequence[str]]

_FLAG_WORDS = {word for pair in FLAG_PAIRS for word in pair}
# A measurement gone wrong, such as <0.5, 1.5x or 12 kg, as opposed to a name such as 2020 sales.
_MEASUREMENT = re.compile(
    r"[<>≤≥~].*|[\W\d]*|[-+]?\d+[.,]\d.*|[-+]?\d+ ?\w{1,2}|#[A-Z/0]+[!?]|(?i:n\.?d\.?|bdl|none|not detected)"
)
_SUBTOTAL = r"(?i)^\s*sub-?total\b"
_SUMMARY = (
    r"(?i)^\s*(?:(?:grand |sub-? ?)?totals?|sum|mean|average|avg|median|std\.? ?dev|summe|gesamt|mittelwert|totaal)"
    r"\s*(?:[:(].*)?$"
)


@dataclass
class Grid:
    """A table's cells, the file's number for each of its rows, and what was passed over on the way."""

    frame: pl.DataFrame
    names: list[str]
    rows: pl.Series
    notes: list[str] = field(default_factory=list)
    has_header: bool = True
    # Rows with too few fields, each with the error to raise unless it proves to lie below the table.
    ragged: dict[int, DataError] = field(default_factory=dict)
    # Where numbers were parsed on reading: the text of a column of the frame, in the given rows.
    as_written: Callable[[str, pl.Series], pl.Series] | None = None
    # Where the frame is empty because columns are read on demand: the column with an index.
    fetch: Callable[[int], pl.Series] | None = None

    def column(self, index: int) -> pl.Series:
        return self.fetch(index) if self.fetch else self.frame[:, index]

    def keep(self, where: pl.Series) -> None:
        """Drop the other rows."""
        if not where.all():
            self.frame, self.rows = self.frame.filter(where), self.rows.filter(where)


def is_name(cell: str) -> bool:
    """Whether a cell could head a column of numbers."""
    return not (is_number(cell) or cell.lower() in MISSING_NUMBERS or _MEASUREMENT.fullmatch(cell))


def _filled(row: Sequence[str]) -> set[int]:
    return {column for column, cell in enumerate(row) if cell}


def find_header(head: Rows, header_row: int | None, missing: Sequence[str]) -> tuple[int | None, int]:
    """The index of the header among a file's first rows, if it has one, and the index where the data start."""
    if header_row is not None:
        if not 0 <= header_row <= len(head):
            raise DataError(f"--header-row must be from 0 (no header) to {len(head)} for this file, not {header_row}.")
        return (header_row - 1 if header_row else None), header_row
    used = [index for index, row in enumerate(head) if any(row)]
    if not used:
        raise DataError("The file is empty.")
    # The lower half shows what the data look like, whatever stands above them.
    body = [head[index] for index in used[len(used) // 2 :]]
    counts = Counter(column for row in body for column in _filled(row))
    usual = {column for column, count in counts.items() if 2 * count >= len(body)} or set(counts)
    numbers = Counter(column for row in body for column in _filled(row) if is_number(row[column]))
    numeric = {column for column, count in numbers.items() if 3 * count >= counts[column]}

    def named(row: Sequence[str], columns: set[int]) -> bool:
        return any(is_name(row[column]) and row[column] not in missing for column in columns & _filled(row))

    candidates: list[int] = []
    for index in used:
        row, filled = head[index], _filled(head[index])
        # A frame's index is written without a name.
        spans = usual - {0} <= filled and len(filled) >= min(len(usual), 2) - (0 not in filled)
        if spans and not numeric:
            # Among labels alone, only a phrase with a gap below it is taken for a title.
            titled = candidates and " " in head[candidates[-1]][0] and not any(head[index - 1])
            if candidates and (not titled or _is_data(row, head[index + 1 :])):
                break
            candidates.append(index)
        elif spans and named(row, numeric):
            candidates.append(index)
        elif 2 * len(usual & filled) > len(usual) and not named(row, numeric) and any(map(is_number, row)):
            break
    if candidates:
        header = _choose(head, candidates)
        if numeric or not _is_data(head[header], head[header + 1 :]):
            return header, header + 1
    start = next((index for index in used if not _is_title(head[index], usual, missing)), used[0])
    if not candidates and named(head[start], numeric) and len(_filled(head[start])) > 1:
        return start, start + 1  # a header that leaves some columns unnamed
    _check_unnamed(head[start], head[start + 1 :], start + 1)
    return None, start


def _is_title(row: Sequence[str], usual: set[int], missing: Sequence[str]) -> bool:
    return len(usual) > 1 and _filled(row) == {0} and is_name(row[0]) and row[0] not in missing


def _choose(head: Rows, candidates: list[int]) -> int:
    """The first row of names that is no title, comment or row of group names. Later ones are data, to be checked."""
    for index, following in itertools.pairwise(candidates):
        names, below = ([cell for cell in head[row] if cell] for row in (index, following))
        set_apart = not all(any(row) for row in head[index:following])
        grouping = len(set(names)) < len(set(below)) == len(below) and all(map(is_name, below))
        heading = len(names) == 1 and len(names[0].split()) > len(below[0].split()) and not below[0].isupper()
        if not (set_apart or grouping or heading or names[0].startswith("# ")):
            return index
    return candidates[-1]


def _is_data(row: Sequence[str], below: Rows) -> bool:
    """Whether a row of labels is like those below it, so that it cannot be their header."""
    seen = {(column, cell) for other in below for column, cell in enumerate(other)}
    return all(
        (column, cell) in seen or (cell.lower() in _FLAG_WORDS and len(cell) > 1) or cell.lower() in MISSING_NUMBERS
        for column, cell in enumerate(row)
    )


def _check_unnamed(row: Sequence[str], below: Rows, number: int) -> None:
    """Refuse a first row of years, or of 0, 1, 2, above values of another sort: those may be names."""
    columns = [column for column, cell in enumerate(row) if is_number(cell)]
    cells = [row[column] for column in columns]
    values = [other[column] for other in below for column in columns if column < len(other) and other[column]]
    year = re.compile(r"(19|20)\d\d").fullmatch
    years = all(map(year, cells)) and not any(re.fullmatch(r"\d{4}", value) for value in values)
    counting = cells == [str(count) for count in range(len(cells))]
    fractions = sum(not value.lstrip("-").isdigit() for value in values) >= len(values) / 2
    if cells and values and (years or (counting and fractions)):
        raise DataError(
            f"Row {number} ({', '.join(cells[:5])}) could hold column names or values. "
            f"Pass --header-row {number} if they are names, or --header-row 0 if they are values."
        )


def row_numbers(start: int, count: int) -> pl.Series:
    """The file's numbers for `count` consecutive rows, from the one with index `start`."""
    return pl.int_range(start + 1, start + 1 + count, dtype=pl.UInt32, eager=True)


def check_width(columns: int) -> None:
    """Refuse a table wider than a spreadsheet can be."""
    if columns > MAX_COLUMNS:
        raise DataError(f"The file has {columns:,} columns; the most that can be read is {MAX_COLUMNS:,}.")


def assemble(head: Rows, header: int | None, start: int, frame: pl.DataFrame, rows: pl.Series) -> Grid:
    """The grid for the cells from index `start` on, without its empty rows and unnamed empty columns."""
    given = [] if header is None else list(head[header])
    given += [""] * (frame.width - len(given))
    kept = [index for index, name in enumerate(given[: frame.width]) if name or _has_text(frame[:, index]).any()]
    if not kept:
        raise DataError("The file has no data.")
    grid = Grid(frame[:, kept], [given[index] or f"column{index + 1}" for index in kept], rows)
    grid.has_header = header is not None
    top = start if header is None else header
    if above := " ".join(cell for row in head[:top] for cell in row if cell):
        grid.notes.append(f"The table starts at row {top + 1}. Passed over above it: {above[:60]!r}.")
    # Each column is looked at only in the rows that are empty so far, and those that cost least come first.
    first, *others = sorted(grid.frame, key=lambda column: column.dtype == pl.String)
    empty = (~_has_text(first)).arg_true()
    for column in others:
        if len(empty):
            empty = empty.filter(~_has_text(column.gather(empty)))
    if grid.frame.width == 1 and len(empty) < frame.height:  # there, a blank line among the values is an empty cell
        filled = _has_text(first).arg_true()
        empty = empty.filter((empty < (0 if grid.has_header else filled[0])) | (empty > filled[-1]))
    if len(empty):
        grid.keep(pl.repeat(True, frame.height, eager=True).scatter(empty, False))
    if len(grid.rows) and (gaps := grid.rows[-1] - grid.rows[0] + 1 - len(grid.rows)):
        grid.notes.append(f"{gaps:,} empty {'row was' if gaps == 1 else 'rows were'} passed over.")
    return grid


def _has_text(column: pl.Series) -> pl.Series:
    return (
        (column.str.strip_chars_start() != "").fill_null(False) if column.dtype == pl.String else column.is_not_null()
    )


def trim_footer(grid: Grid, notation: Notation) -> None:
    """Leave out footnotes, and totals that add up. Refuse any other row that may be a summary."""
    text = [column for column in grid.frame if column.dtype == pl.String]
    end = len(grid.rows)
    if grid.frame.width < 2 or not text:
        return
    for position in range(max(end - TAIL_ROWS, 1), end):
        below_gap = grid.rows[position] - grid.rows[position - 1] > 1
        if below_gap and all(_is_footnote(row) for row in grid.frame[position:].rows()):
            grid.notes.append(f"The text from row {grid.rows[position]} on was read as a footnote and passed over.")
            end = position
            break
    start = max(end - TAIL_ROWS, 1)
    found = [
        (start + position, column[start + position])
        for column in text
        for position in column[start:end].str.contains(_SUMMARY).arg_true()
        if (column == column[start + position]).sum() == 1  # a label that recurs is a category
    ]
    if end <= SPREADSHEET_ROWS:
        for column in text:
            found += [(position, column[position]) for position in column.str.contains(_SUBTOTAL).arg_true()[:1]]
    if found:
        position, label = min(found)
        row = grid.rows[position]
        if position != end - 1 or not _adds_up(grid.frame[:end], notation):
            raise DataError(
                f"Row {row} is labelled {label!r}, so it may be a summary and not data. Remove it, or pass "
                f"--last-row {row - 1} to end the table above it, or --last-row {grid.rows[end - 1]} to keep it."
            )
        grid.notes.append(f"Row {row} holds the totals of the rows above it, and was left out.")
        end = position
    grid.frame, grid.rows = grid.frame[:end], grid.rows[:end]


def _is_footnote(row: tuple[object, ...]) -> bool:
    first, *rest = row
    return isinstance(first, str) and is_name(first) and (" " in first or ":" in first) and not any(rest)


def _adds_up(frame: pl.DataFrame, notation: Notation) -> bool:
    """Whether the last row holds the sum of some column."""
    for column in frame:
        try:
            if column.dtype == pl.String:
                column = parse_numbers(column, notation)
        except BadCell:
            continue
        total = column[-1]
        if total and column[:-1].count() > 1 and abs(column[:-1].sum() - total) <= 1e-9 * abs(total):
            return True
    return False
