"""Where a table ends: above any footnotes and totals."""

import math
from collections.abc import Collection

import numpy as np
import polars as pl

from thetahat.io.cells import BadCell, is_number, parse_numbers
from thetahat.io.grid import Grid
from thetahat.io.header import HEAD_ROWS, is_name
from thetahat.io.options import ReadError

TAIL_ROWS = 20
_SPREADSHEET_ROWS = 2**20
_SUBTOTAL = r"(?i)^\s*sub-?total\b"
_SUMMARY = (
    r"(?i)^\s*(?:(?:grand |sub-? ?)?totals?|sum|mean|average|avg|median|minimum|maximum|variance"
    r"|st(?:d\.?|andard)? ?dev(?:iation)?|summe|gesamt|mittelwert|totaal)\s*(?:[:(].*)?$"
)


def trim_footer(grid: Grid, short: Collection[int] = ()) -> None:
    """Leave out footnotes, and totals that add up. Refuse any other row that may be a summary.

    `short` holds the numbers of the rows that had too few fields.
    """
    grid.may_end_in_total = True
    if grid.frame.width < 2:
        return
    if (footnote := _footnote_start(grid, short)) is not None:
        _end_at(grid, footnote, f"The text from row {grid.rows[footnote]} on was read as a footnote and passed over.")
    if not (summaries := _summaries(grid)):
        return
    position, label = min(summaries)
    row = grid.rows[position]
    way_out = f"--last-row {row - 1} to end the table above it" if position else f"--comment {label!r} to pass over it"
    if position != len(grid.rows) - 1 or not any(_holds_total(grid, index) for index in range(grid.frame.width)):
        raise ReadError(
            f"Row {row} is labelled {label!r}, so it may be a summary and not data. Remove it, or pass "
            f"{way_out}, or --last-row {grid.rows[-1]} to keep it."
        )
    _end_at(grid, position, f"Row {row} holds the totals of the rows above it, and was left out.")


def refuse_unlabelled_total(grid: Grid, index: int, values: np.ndarray) -> None:
    """Refuse a column whose last value is the sum or the mean of the rest, where that is too unlikely to be chance."""
    if not grid.may_end_in_total or len(values) < 2:
        return
    last, top = values[-1], values[:-1][:HEAD_ROWS]
    stands_out = 2 * np.fmax.reduce(np.abs(top), initial=0) < abs(last)
    has_digits = abs(last) >= 100 or last % 1  # small counts add up to their last value by chance
    is_sum = stands_out and has_digits and _ends_in_total(grid, index, values, fewest=5)
    is_longer = len(top) >= 5 and _decimals(last) > max(map(_decimals, top)) + 1  # as a computed value is
    if is_sum or (is_longer and math.isclose(np.nanmean(values), last)):
        row = grid.rows[-1]
        raise ReadError(
            f"Row {row}, column {grid.names[index]!r}: {last:.15g} is the {'sum' if is_sum else 'mean'} of the values "
            f"above it, so it may not be data. Pass --last-row {row - 1} to leave it out, or --last-row {row} to keep "
            "it."
        )


def _decimals(value: float) -> int:
    return len(f"{value:.15g}".partition(".")[2])


def _ends_in_total(grid: Grid, index: int, values: np.ndarray, fewest: int) -> bool:
    """Whether the last of a column's `values` is the sum of the others, of which there are at least `fewest`."""
    last, above = values[-1], values[:-1][np.isfinite(values[:-1])]
    if last == 0 or not np.isfinite(last) or len(above) < fewest:
        return False
    return abs(grid.sum_above(index) + above.sum() - last) <= 1e-10 * abs(last)


def _holds_total(grid: Grid, index: int) -> bool:
    column = grid.frame[:, index]
    try:
        numbers = parse_numbers(column, grid.notation) if column.dtype == pl.String else column.cast(pl.Float64)
    except BadCell:
        return False
    return _ends_in_total(grid, index, numbers.to_numpy(), fewest=2)


def _end_at(grid: Grid, position: int, note: str) -> None:
    grid.notes.append(note)
    grid.passed_over.update(grid.rows[position:])
    grid.frame, grid.rows = grid.frame[:position], grid.rows[:position]


def _footnote_start(grid: Grid, short: Collection[int]) -> int | None:
    """The position from which there is only text, set off by a gap or by lying under a column of numbers."""
    first = grid.frame[:, 0]
    if first.dtype != pl.String:
        return None
    for position in range(max(len(first) - TAIL_ROWS, 1), len(first)):
        below_gap = grid.rows[position] - grid.rows[position - 1] > 1
        below_number = grid.rows[position] in short and is_number(first[position - 1] or "")
        if (below_gap or below_number) and all(map(_is_footnote, grid.frame[position:].rows())):
            return position
    return None


def _is_footnote(row: tuple[object, ...]) -> bool:
    first, *rest = row
    return isinstance(first, str) and is_name(first) and (" " in first or ":" in first) and not any(rest)


def _summaries(grid: Grid) -> list[tuple[int, str]]:
    """The position and the label of each row that is called a total, a mean or the like."""
    found = []
    tail = max(len(grid.rows) - TAIL_ROWS, 1)
    for column in grid.frame.select(pl.col(pl.String)):
        is_summary = column[tail:].str.contains(_SUMMARY)
        is_extreme = column[tail:].str.contains(r"(?i)^\s*(?:min|max)\s*$")  # either alone may be a name
        positions = [tail + offset for offset in (is_summary | (is_extreme & (is_extreme.sum() == 2))).arg_true()]
        if column.name == grid.frame.columns[0] and column[:1].str.contains(r"(?i)^total$").any():
            positions.append(0)
        positions = [one for one in positions if (column == column[one]).sum() == 1]  # one that recurs is a category
        if len(column) <= _SPREADSHEET_ROWS:
            positions += column.str.contains(_SUBTOTAL).arg_true()[:1].to_list()
        found += [(position, column[position]) for position in positions]
    return found
