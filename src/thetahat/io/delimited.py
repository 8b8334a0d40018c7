"""Text with separators (CSV, TSV, aligned columns or a bare list of numbers) as a grid.

The top of a file gives its `Layout`, by which `read_rows` reads the rest, whole or a block at a time. Polars parses
every cell. Text that it would misread is first written out again as plain CSV.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from thetahat.io.cells import Notation, is_number, is_value
from thetahat.io.footer import TAIL_ROWS, trim_footer
from thetahat.io.grid import Grid, assemble, check_width, row_numbers
from thetahat.io.header import Header, Rows, comment_mark, find_header, is_comment, is_name, is_rule, top_rows
from thetahat.io.options import ReadError, Reading
from thetahat.io.separators import ALIGNED, ONE_COLUMN, find_separator, likely_decimal, listed_numbers, records

_PLAIN_NUMBER = re.compile(r"(-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?)?")
_DECLARED_SEPARATOR = re.compile(r'(?i)"?sep=(.)"?[;,\t]*\s*$')
# NIST's reference files have pages of numbers above the line that begins their table.
_NIST_TABLE = re.compile(r"(?m)^Data:[ \t]+[A-Za-z].*\n[\s-]*^[ \t]*[-+.\d][-+.\deE \t\r]*$")
_BRACKETED = re.compile(rb"\s*\[\s*[-+.\d]")


@dataclass
class Layout:
    """What the top of a text shows. Its data begin at byte `offset`, and `mark` begins a comment."""

    options: Reading
    separator: str
    mark: str
    header: Header
    offset: int
    width: int
    notation: Notation
    # The columns that begin with numbers, and those among them that Polars can parse.
    numeric: set[int]
    plain: set[int]


def read_delimited(text: bytes, options: Reading) -> Grid:
    """The table in UTF-8 text."""
    if (listed := _as_list(text, options)) is not None:
        return listed
    layout = find_layout(text, options)
    return finished(*read_rows(text, layout.offset, layout, layout.header.start), options.last_row is None)


def _lines(text: bytes, offset: int = 0) -> Iterator[str]:
    stream = io.BytesIO(text)
    stream.seek(offset)
    return map(bytes.decode, stream)


def _as_list(text: bytes, options: Reading) -> Grid | None:
    """Numbers on a single line, or in square brackets, as one column."""
    mark = "#" if options.comment is None else options.comment
    lines = ((row, line) for row, line in enumerate(_lines(text), 1) if line.strip() and not is_comment(line, mark))
    first = list(itertools.islice(lines, 2))
    is_bracketed = _BRACKETED.match(text) and text.rstrip().endswith(b"]")
    if options.header_row or not (is_bracketed or len(first) == 1):
        return None
    row, line = first[0]
    if (cells := listed_numbers((text.decode() if is_bracketed else line).strip(), options)) is None:
        return None
    return Grid(pl.DataFrame({"0": cells}), ["column1"], pl.repeat(row, len(cells), eager=True), Notation.of(options))


def find_layout(text: bytes, options: Reading) -> Layout:
    lines = [line for (line,) in top_rows(([line] for line in _lines(text)), replace(options, last_row=None))]
    separator = options.separator
    declared = _DECLARED_SEPARATOR.match(lines[0]) if lines else None
    if declared:
        separator, lines[0] = separator or declared[1], "\n"
    if nist := _NIST_TABLE.search(top := "".join(lines)):
        number = top.count("\n", 0, nist.start()) + 1
        options = replace(options, header_row=number if options.header_row is None else options.header_row)
        separator = separator or ALIGNED
    mark = comment_mark(lines, options)
    separator = separator or find_separator(lines, mark, options)

    stream = io.BytesIO(text)
    ends = [0]  # of each row, in bytes

    def rows() -> Iterator[list[str]]:
        for row in records(map(bytes.decode, stream), separator, mark):
            check_width(len(row))
            ends.append(stream.tell())
            yield [] if declared and len(ends) == 2 else [cell.strip() for cell in row]

    head = top_rows(rows(), options)
    written = [text[start:end].decode().strip() for start, end in itertools.pairwise(ends)]
    prose = {index for index, line in enumerate(written) if ", " in line}
    header = find_header(head, options, prose if len(prose) < len(head) / 2 else (), separator == ALIGNED)
    data = [row for row in head[header.start :] if any(row) and not is_comment(row[0], mark)]
    if separator == ALIGNED and header.row and data and len(header.names) > len(data[0]):
        phrases = re.split(r"\s{2,}", written[header.row - 1].lstrip(mark).strip())  # names with spaces in them
        header.names = phrases if len(phrases) == len(data[0]) else header.names
    notation = header.notation(options, likely_decimal(data, separator))
    columns = list(enumerate(itertools.zip_longest(*data, fillvalue="")))
    numeric = {index for index, cells in columns if 2 * sum(_is_value(cell, notation) for cell in cells) > len(cells)}
    plain = {index for index, cells in columns if any(cells) and all(map(_PLAIN_NUMBER.fullmatch, cells))}
    if (notation.decimal or notation.likely) != ".":
        plain = set()
    width = _width(header, data)
    return Layout(options, separator, mark, header, ends[header.start], width, notation, numeric, plain)


def _is_value(cell: str, notation: Notation) -> bool:
    return bool(cell) and is_value(cell.rstrip(notation.marks))


def _width(header: Header, data: Rows) -> int:
    """Some programs end every row of data with a separator, but not the header; others do the opposite."""
    first = header.names or (data[0] if data else [""])
    width = len(first)
    if data and all(len(row) == width + 1 and not row[-1] for row in data):
        return width + 1
    if data and all(len(row) == width - 1 for row in data) and not first[-1]:
        return width - 1
    return width


@dataclass
class _Csv:
    """Text for Polars, whose data follow `skip` lines."""

    text: bytes
    separator: str
    skip: int
    width: int

    def scan(self, floats: set[int]) -> pl.LazyFrame:
        schema = {str(index): pl.Float64() if index in floats else pl.String() for index in range(self.width)}
        return pl.scan_csv(self.text, has_header=False, separator=self.separator, skip_lines=self.skip, schema=schema)

    def parse(self, floats: set[int]) -> pl.DataFrame | None:
        """With floats in those columns, or else all as text. None if Polars finds a fault."""
        for attempt in (floats, set()) if floats else (floats,):
            try:
                return self.scan(attempt).collect()
            except (pl.exceptions.PolarsError, OSError):  # Polars takes text that starts with x^ for compressed data
                continue
        return None


@dataclass
class _Tidied:
    """Irregular text as plain CSV: its rows' numbers, the lengths of those that were short, and a remark dropped."""

    text: io.StringIO = field(default_factory=io.StringIO)
    rows: list[int] = field(default_factory=list)
    short: dict[int, int] = field(default_factory=dict)
    remark: str = ""


def read_rows(
    text: bytes, offset: int, layout: Layout, start: int, is_first: bool = True, is_last: bool = True
) -> tuple[Grid, dict[int, ReadError]]:
    """The rows from byte `offset` on, which follow `start` others. With them, an error for each that is too short."""
    table = _Csv(text, layout.separator, text.count(b"\n", 0, offset), layout.width)
    frame = table.parse(layout.plain) if _may_be_regular(text, offset, layout) else None
    tidied = _Tidied()
    if frame is not None and _was_regular(frame, text, offset, layout):
        rows = row_numbers(start, frame.height)
    else:
        tidied = _tidied(records(_lines(text, offset), layout.separator, layout.mark, start + 1), layout, start)
        table = _Csv(tidied.text.getvalue().encode(), ",", 1, layout.width)
        frame = table.parse(layout.plain) if tidied.rows else pl.DataFrame(schema=table.scan(set()).collect_schema())
        rows = pl.Series(tidied.rows, dtype=pl.Int64)
    assert frame is not None
    count = int(rows.search_sorted(layout.options.last_row, "right")) if layout.options.last_row else len(rows)
    comment = layout.options.comment if text.find((layout.options.comment or "#")[0].encode(), offset) >= 0 else ""
    grid = assemble(layout.header, frame[:count], rows[:count], layout.notation, comment, is_first, is_last)

    def as_written(name: str, wanted: pl.Series) -> pl.Series:
        return table.scan(set()).select(name).collect().to_series().gather(rows.search_sorted(wanted))

    grid.as_written = as_written
    if tidied.remark:
        grid.notes.append(f"Remarks after the last column, such as {tidied.remark[:60]!r}, were passed over.")
    return grid, {row: _ragged(row, fields, layout.width) for row, fields in tidied.short.items()}


def finished(grid: Grid, short: dict[int, ReadError], may_have_footer: bool) -> Grid:
    """Without its footer. A short row anywhere else is refused."""
    if may_have_footer:
        trim_footer(grid, short)
    for row, error in short.items():
        if row not in grid.passed_over:
            raise error
    return grid


def _may_be_regular(text: bytes, offset: int, layout: Layout) -> bool:
    """Whether Polars can be given the text as it is."""
    mark = layout.separator.encode()
    if layout.separator == ALIGNED or len(mark) > 1:
        return False
    if text.find(b'"', offset) >= 0 and (layout.separator == ONE_COLUMN or text.find(mark + b' "', offset) >= 0):
        return False
    # Polars gives an empty line a cell for every column, which could take far more memory than the file.
    return layout.width <= 20 or text.count(b"\n") * layout.width <= 2 * len(text)


def _was_regular(frame: pl.DataFrame, text: bytes, offset: int, layout: Layout) -> bool:
    """Whether every line was a full row or empty."""
    is_quoted = text.find(b'"', offset) >= 0
    if is_quoted and frame.height != text.count(b"\n", offset) + (not text.endswith(b"\n")):
        return False
    if layout.width == 1 or not frame[:, -1].has_nulls():
        return True
    # Polars fills short rows without a word.
    empty = len(re.findall(rb"\n(?=\r?\n)", memoryview(text)[max(offset - 1, 0) :]))
    columns = frame.select(pl.col(pl.String)) if is_quoted else ()
    inside = sum(column.str.count_matches(layout.separator, literal=True).sum() for column in columns)
    return text.count(layout.separator.encode(), offset) - inside == (frame.height - empty) * (layout.width - 1)


def _tidied(rows: Iterator[list[str]], layout: Layout, start: int) -> _Tidied:
    """Every row at the table's width. Short ones may yet prove to be footnotes."""
    tidied, width, last_row = _Tidied(), layout.width, layout.options.last_row
    writer = csv.writer(tidied.text, lineterminator="\n")
    writer.writerow(range(width))
    numbers = range(start + 1, last_row + 1) if last_row else itertools.count(start + 1)
    for number, row in zip(numbers, rows, strict=False):
        if len(row) != width:
            if width > 1 and (not "".join(row).strip() or is_rule(row)):
                continue
            row = _at_width(row, number, layout, tidied)
        writer.writerow(row)
        tidied.rows.append(number)
    return tidied


def _at_width(row: list[str], number: int, layout: Layout, tidied: _Tidied) -> list[str]:
    width = layout.width
    if row and is_comment(row[0], layout.mark):
        return [f"{layout.mark} ", *[""] * (width - 1)]
    if layout.separator == ALIGNED and row:
        if 0 in layout.numeric and is_name(row[0]) and width > 1 and not any(map(is_number, row[1:width])):
            row = [" ".join(row)]  # a sentence
        elif _ends_in_remark(row, layout):
            tidied.remark = tidied.remark or " ".join(row[width:])
            return row[:width]
    if layout.separator == "\t" and not "".join(row[width:]).strip() and (len(row) > width or layout.header.is_rdb):
        return [*row, *[""] * width][:width]  # tabs at the end of a line cannot be seen, and editors drop them
    if len(row) > width:
        raise _ragged(number, len(row), width)
    if row:
        tidied.short[number] = len(row)
    if len(tidied.short) > TAIL_ROWS:
        raise _ragged(*next(iter(tidied.short.items())), width)
    return [*row, *[""] * (width - len(row))]


def _ends_in_remark(row: list[str], layout: Layout) -> bool:
    """Whether aligned columns that end with numbers are followed by a comment, or by words such as Provisional."""
    if not (words := row[layout.width :]):
        return False
    after_number = layout.width - 1 in layout.numeric and _is_value(row[layout.width - 1], layout.notation)
    return words[0] == layout.mark.strip() or (after_number and all(map(is_name, words)))


def _ragged(row: int, fields: int, width: int) -> ReadError:
    return ReadError(
        f"Row {row} has {fields} {'field' if fields == 1 else 'fields'} where the table has {width}, so its values "
        f"could land in the wrong columns. Correct it, or check --separator and --header-row. Only if the table "
        f"ends above it, pass --last-row {row - 1}."
    )
