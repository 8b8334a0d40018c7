"""A table's cells, without the empty rows and the comments among them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from thetahat.io.cells import SPREADSHEET_ERROR, Notation
from thetahat.io.header import HEAD_ROWS, Header
from thetahat.io.options import ReadError

MAX_COLUMNS = 16_384


@dataclass
class Grid:
    """A table's cells, the file's number for each of its rows, and what was passed over on the way."""

    frame: pl.DataFrame
    names: list[str]
    rows: pl.Series
    notation: Notation
    notes: list[str] = field(default_factory=list)
    # Where people may have typed titles and totals around the data: what stands above them.
    header: Header | None = None
    # The rows that were comments or a footer.
    passed_over: set[int] = field(default_factory=set)
    # Whether the user has left it to the reader to find the table's end.
    may_end_in_total: bool = False
    # Where the grid is the end of a streamed file: the sum of the column with an index, in the rest of the file.
    sum_above: Callable[[int], float] = lambda index: 0.0
    # Where numbers were parsed on reading: the text of a column of the frame, in the given rows.
    as_written: Callable[[str, pl.Series], pl.Series] | None = None
    # Where the frame is empty because columns are read on demand: the column with an index.
    fetch: Callable[[int], pl.Series] | None = None
    # The columns that the file declares to be labels, and the order that it gives to those of the one with an index.
    categorical: set[str] = field(default_factory=set)
    levels: Callable[[int], list[str] | None] = lambda index: None
    # The columns that only name the rows, and so are used only when they are asked for.
    index: set[str] = field(default_factory=set)
    # For columns of the frame, the first row that holds a formula with no result.
    uncalculated: dict[str, int] = field(default_factory=dict)

    def column(self, index: int) -> pl.Series:
        column = self.fetch(index) if self.fetch else self.frame[:, index]
        if row := self.uncalculated.get(column.name):
            raise ReadError(
                f"Row {row}, column {self.names[index]!r} holds a formula that has never been calculated. Open the "
                "workbook in a spreadsheet program, recalculate it and save it."
            )
        return column

    def keep(self, where: pl.Series) -> None:
        """Drop the other rows."""
        if not where.all():
            self.frame, self.rows = self.frame.filter(where), self.rows.filter(where)

    def drop(self, positions: pl.Series) -> None:
        if len(positions):
            self.keep(pl.repeat(True, len(self.rows), eager=True).scatter(positions, False))


def row_numbers(start: int, count: int) -> pl.Series:
    """The file's numbers for `count` consecutive rows, from the one with index `start`."""
    dtype = pl.UInt32 if start + count < 2**32 - 1 else pl.Int64
    return pl.int_range(start + 1, start + 1 + count, dtype=dtype, eager=True)


def check_width(columns: int) -> None:
    """Refuse a table wider than a spreadsheet can be."""
    if columns > MAX_COLUMNS:
        raise ReadError(f"The file has {columns:,} columns; the most that can be read is {MAX_COLUMNS:,}.")


def assemble(
    header: Header,
    frame: pl.DataFrame,
    rows: pl.Series,
    notation: Notation,
    comment: str | None,
    is_first: bool = True,
    is_last: bool = True,
) -> Grid:
    """The grid for the cells under a header. They may be one block of many, and not the first or the last."""
    given = [*header.names, *[""] * frame.width][: frame.width]
    names = [name or f"column{index + 1}" for index, name in enumerate(given)]
    grid = Grid(frame, names, rows, notation, list(header.notes), header)
    if frame.width:
        _drop_comments(grid, comment)
    kept = [index for index, name in enumerate(given) if name or not is_first or _has_text(grid.frame[:, index]).any()]
    if not kept:
        raise ReadError("The file has no data.")
    grid.frame, grid.names = grid.frame[:, kept], [names[index] for index in kept]
    if any(given) and not given[0]:  # as pandas and R write a frame's index
        grid.index = {names[0]}
    empty = _empty_rows(grid.frame)
    if grid.frame.width == 1 and len(filled := _has_text(grid.frame[:, 0]).arg_true() if len(empty) else empty):
        # In one column, a blank line among the values is an empty cell.
        first = filled[0] if is_first and header.row is None else 0
        last = filled[-1] if is_last else len(grid.rows)
        empty = empty.filter((empty < first) | (empty > last))
    grid.drop(empty)
    if len(grid.rows):
        first, last = grid.rows[0], grid.rows[-1]
        gaps = last - first + 1 - len(grid.rows) - sum(first < row < last for row in grid.passed_over)
        if gaps:
            grid.notes.append(f"{gaps:,} empty {'row was' if gaps == 1 else 'rows were'} passed over.")
    return grid


def _has_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return (column.str.strip_chars_start() != "").fill_null(False)
    return column.is_not_null()


def _empty_rows(frame: pl.DataFrame) -> pl.Series:
    """Their positions. Each column is looked at only in the rows that are empty so far, and the cheapest come first."""
    first, *others = sorted(frame, key=lambda column: column.dtype == pl.String)
    empty = (~_has_text(first)).arg_true()
    for column in others:
        if len(empty):
            empty = empty.filter(~_has_text(column.gather(empty)))
    return empty


def _drop_comments(grid: Grid, comment: str | None) -> None:
    """Those that begin with the user's mark, or else with a # that cannot be the start of a label."""
    first = grid.frame[:, 0]
    if comment == "" or first.dtype != pl.String:
        return
    first = first.str.strip_chars_start()
    marked = first.str.starts_with(comment or "#").arg_true()
    marked = marked.filter(~first.gather(marked).str.contains(f"^{SPREADSHEET_ERROR}"))
    if len(marked) and comment is None:
        marked = _surely_comments(grid, first, marked)
    if len(marked):
        rows = grid.rows.gather(marked)
        grid.passed_over.update(rows)
        which = f"Row {rows[0]} is a comment, and was" if len(rows) == 1 else f"{len(rows):,} comment rows were"
        grid.notes.append(f"{which} passed over.")
        grid.drop(marked)


def _surely_comments(grid: Grid, first: pl.Series, marked: pl.Series) -> pl.Series:
    """Of the `marked` positions in the `first` column. Refuses a row that could as well have a label such as #12."""
    cells = first.gather(marked)
    is_remark = cells.str.contains(r"^#(?:[\s#]|$)")
    if grid.frame.width > 1:
        is_remark = is_remark.scatter(_empty_rows(grid.frame[marked, 1:]), True)
    unmarked = first.filter(~first.str.starts_with("#") & (first != ""))
    if not len(unmarked):
        return marked.filter(is_remark)
    top = unmarked.head(HEAD_ROWS)
    if 2 * top.str.contains(r"^[-+−.<>]?\d").sum() > len(top):  # numbers or dates
        return marked
    # A row that was commented out has a label like the others.
    labels = cells.str.slice(1)
    patterns = top.filter(top.str.contains(r"\d")).str.replace_all(r"\d+", "0")
    is_alike = labels.is_in(unmarked.implode()) | labels.str.replace_all(r"\d+", "0").is_in(patterns.implode())
    if len(unclear := marked.filter(~(is_remark | is_alike))):
        raise ReadError(
            f"Row {grid.rows[unclear[0]]} begins with {first[unclear[0]][:60]!r}, which could be a comment or a label. "
            "Pass --comment '#' to pass over such rows, or --comment none to keep them."
        )
    return marked
