"""Text with separators (CSV, TSV, aligned columns or a bare list of numbers) as a grid of cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from thetahat.cli.arguments import Reading
from thetahat.cli.cells import MISSING_NUMBERS, decimal_marks, is_number
from thetahat.cli.layout import (
    HEAD_ROWS,
    TAIL_ROWS,
    Grid,
    Rows,
    assemble,
    check_width,
    find_header,
    is_name,
    row_numbers,
)
from thetahat.errors import DataError

_SEPARATORS = "\t;|,"
_ONE_COLUMN = "\x1f"  # with nothing to split on, any character that text lacks will do as the separator
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_PLAIN_NUMBER = re.compile(r"(-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?)?")


@dataclass
class _Plan:
    """What the top of a text shows: its first rows, the indices of its header and data, and where they begin."""

    separator: str
    head: Rows
    header: int | None
    start: int
    offset: int
    width: int
    decimal: str | None

    def schema(self, numeric: bool = False) -> dict[str, pl.DataType]:
        """Text for every column, or with `numeric`, floats for those that begin with plain numbers."""
        schema: dict[str, pl.DataType] = {str(index): pl.String() for index in range(self.width)}
        columns = itertools.zip_longest(*self.head[self.start :], fillvalue="") if numeric else ()
        for name, cells in zip(schema, columns, strict=False):
            if any(cells) and all(map(_PLAIN_NUMBER.fullmatch, cells)):
                schema[name] = pl.Float64()
        return schema


def read_delimited(text: str, options: Reading) -> tuple[Grid, str | None]:
    """The table in `text`, whose lines end in newlines, and the decimal mark that its other cells point to."""
    if (listed := _one_line(text, options)) is not None:
        return listed, "."
    text, plan = _make_plan(text, options)
    body = text[plan.offset :]
    short: dict[int, int] = {}
    if (frame := _split_regular(body.encode(), 0, plan, plan.schema())) is not None:
        rows = row_numbers(plan.start, frame.height)
    else:
        frame, rows, short = _split_any(body, plan, options.last_row)
    grid = assemble(plan.head, plan.header, plan.start, frame, rows)
    grid.ragged = {row: _ragged(row, fields, plan.width) for row, fields in short.items()}
    return grid, plan.decimal


def read_regular(top: str, data: bytes, options: Reading) -> tuple[Grid, str | None] | None:
    """The same result straight from a file's bytes, given the text of its `top`, or None if it is at all irregular."""
    if top.lstrip().startswith(("[", "```")):
        return None
    top, plan = _make_plan(top, options)
    if plan.separator == _ONE_COLUMN and b'"' in data:
        return None
    skip = top.count("\n", 0, plan.offset)
    frame = None
    if (options.decimal or plan.decimal) == ".":
        frame = _split_regular(data, skip, plan, plan.schema(numeric=True))
    if frame is None and (frame := _split_regular(data, skip, plan, plan.schema())) is None:
        return None
    grid = assemble(plan.head, plan.header, plan.start, frame, row_numbers(plan.start, frame.height))

    def as_written(name: str, rows: pl.Series) -> pl.Series:
        return _scan(data, skip, plan, plan.schema()).select(name).collect().to_series().gather(rows - (plan.start + 1))

    grid.as_written = as_written
    return grid, plan.decimal


def _make_plan(text: str, options: Reading) -> tuple[str, _Plan]:
    """The text, tidied line for line, and the plan for splitting it."""
    separator = options.separator
    if declared := re.match(r'"?sep=(.)"?[;,\t]*\n', text, re.IGNORECASE):
        separator, text = separator or declared.group(1), text[declared.end() - 1 :]
    separator = separator or _find_separator(text, options) or _ONE_COLUMN
    if separator == " ":
        text = re.sub(r"(?m)^(?:#[ \t]|[ \t]+)|(?<![ \t])[ \t]++$", "", text)
    elif separator == _ONE_COLUMN and '""' in text:
        text = re.sub(r'(?m)^""$', "NA", text)  # an empty cell, as opposed to an empty row

    count = min(max(HEAD_ROWS, options.header_row or 0), options.last_row or len(text))
    records = list(itertools.islice(_records(text, separator), count))
    check_width(max((len(row) for row, _ in records), default=0))
    head = [[cell.strip() for cell in row] for row, _ in records]
    header, start = find_header(head, options.header_row, options.codes)
    first = next((row for row in head[start if header is None else header :] if any(row)), [""])
    data = [row for row in head[start:] if any(row)]
    width = len(first)
    # Some programs put a separator at the end of every row of data but not of the header, or the other way round.
    if data and all(len(row) == width + 1 and not row[-1] for row in data):
        width += 1
    elif data and all(len(row) == width - 1 for row in data) and not first[-1]:
        width -= 1
    offset = records[start - 1][1] if start else 0
    return text, _Plan(separator, head, header, start, offset, width, _likely_decimal(data, separator))


def _records(text: str, separator: str, first_row: int = 1, strict: bool = True) -> Iterator[tuple[list[str], int]]:
    """Each row's fields, and the position in `text` where the row ends."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for match in _LINE.finditer(text):
            end = match.end()
            yield match.group()

    try:
        for row in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict):
            yield row, end
            first_row += 1
    except csv.Error as error:
        raise DataError(
            f"Row {first_row} cannot be split into fields ({error}). Look there for an unpaired quotation mark."
        ) from None


def _one_line(text: str, options: Reading) -> Grid | None:
    """A single line of numbers, or a list in square brackets, as one column."""
    bracketed = re.match(r"\s*\[\s*[-+.\d]", text) and text.rstrip().endswith("]")
    if options.header_row or not (bracketed or re.fullmatch(r"\s*+[^\n]*+\s*+", text)):
        return None
    line, separator = text.strip().strip("[]").strip(), options.separator
    if separator:
        pattern = r"\s+" if separator == " " else re.escape(separator)
    elif ";" in line:
        pattern = ";"
    elif options.decimal == "," or (not bracketed and re.search(r"[^,]\s", line)):
        pattern = r",?\s+"
    else:
        pattern = r"\s*,\s*|\s+"
    cells = pl.Series(re.split(pattern, line.rstrip(",;"))).str.strip_chars(' \t\n"')
    if sum(map(is_number, cells[:HEAD_ROWS])) * 2 <= min(len(cells), HEAD_ROWS):
        return None
    unclear = re.fullmatch(r"-?\d+,\d+", line) or (re.search(r"\d,\d", line) and re.search(r"\d, ", line))
    if unclear and not (separator or options.decimal or bracketed):
        raise _split_or_decimal(line)
    return Grid(cells.to_frame(), ["column1"], pl.repeat(1, len(cells), eager=True), has_header=False)


def _split_or_decimal(line: str, row: int = 1, mark: str = ",") -> DataError:
    return DataError(
        f"Row {row}: {line[:60]!r} is ambiguous: '{mark}' could separate values or be part of a number. "
        f"Pass --separator '{mark}' if it separates values; otherwise --decimal ',' or --decimal '.'."
    )


def _find_separator(text: str, options: Reading) -> str | None:
    """The separator that best splits the first rows, or None for a single column."""
    lines = [match.group().strip(" \n") for match in itertools.islice(_LINE.finditer(text), HEAD_ROWS)]
    sample = "\n".join(lines)
    lines = lines[: options.last_row]
    skip = max((options.header_row or 0) - 1, 0)

    def split(mark: str) -> list[list[str]]:
        records = itertools.islice(_records(sample, mark, strict=False), skip, options.last_row)
        return [[cell.strip() for cell in row] for row, _ in records if any(row)] if mark in sample else []

    scores = {mark: score for mark in _SEPARATORS if (score := _score(split(mark)))}
    if not scores and (score := _score(rows := split(" "))):
        # Spaces also stand between words and before units, so they must set off nothing but names and numbers.
        has_header, digits = score
        values = (cell for row in rows[len(rows) // 2 :] for cell in row)
        if digits and (has_header or all(is_number(cell) or cell.lower() in MISSING_NUMBERS for cell in values)):
            scores = {" ": score}
    if not scores:
        return None
    mark = max(scores, key=lambda mark: scores[mark])
    used = [(row, line) for row, line in enumerate(lines, 1) if line and row > skip]
    return None if mark in ", " and _is_inside_numbers(mark, used, options.decimal) else mark


def _is_inside_numbers(mark: str, lines: list[tuple[int, str]], decimal: str | None) -> bool:
    """Whether the commas or spaces in these numbered lines belong to one column of numbers, as in 1,5 and 1 234."""
    above = list(itertools.takewhile(lambda item: not re.match(r"\W*\d", item[1]), lines))
    marked = [(row, line) for row, line in lines[len(above) :] if mark in line]
    numbers = [(row, line) for row, line in marked if is_number(line)]
    if 2 * len(numbers) <= len(marked):
        return False
    header = next((line for _, line in reversed(above) if is_name(line)), None)
    if header is not None and (mark not in header or re.fullmatch('"[^"]*"', header)):
        return True
    if header is None and len(numbers) < len(marked) and not decimal:
        return False
    # A header such as "Length, mm" may be one name; "length,mass" is two.
    if header is not None and mark == "," and ", " not in header and decimal != ",":
        return False
    if decimal:
        return (mark, decimal) != (",", ".") or "," not in decimal_marks([line for _, line in numbers])
    raise _split_or_decimal(numbers[0][1], numbers[0][0], mark)


def _score(rows: Rows) -> tuple[bool, int] | None:
    """How well a split went: whether it shows a header, and how much of the text it turns into numbers."""
    if not rows:
        return None
    width = Counter(len(row) for row in rows[len(rows) // 3 :]).most_common(1)[0][0]
    if width < 2:
        return None
    table = [row for row in rows if len(row) == width]
    above = itertools.takewhile(lambda row: not any(map(is_number, row)), rows)
    has_header = any(abs(len(row) - width) <= (len(row) > 1) for row in above)
    return has_header, sum(len(cell) for row in table for cell in row[:100] if is_number(cell))


def _likely_decimal(rows: Rows, separator: str) -> str | None:
    """The decimal mark that the file's columns of numbers agree on. Semicolons alone leave it open."""
    if separator == ",":
        return "."
    marks: set[str] = set()
    for column in itertools.zip_longest(*rows, fillvalue=""):
        if all(is_number(cell) or cell.lower() in MISSING_NUMBERS for cell in column):
            marks |= decimal_marks(column)
    if marks:
        return marks.pop() if len(marks) == 1 else None
    return None if separator == ";" else "."


def _scan(data: bytes, skip: int, plan: _Plan, schema: dict[str, pl.DataType]) -> pl.LazyFrame:
    return pl.scan_csv(data, has_header=False, separator=plan.separator, skip_lines=skip, schema=schema)


def _split_regular(data: bytes, skip: int, plan: _Plan, schema: dict[str, pl.DataType]) -> pl.DataFrame | None:
    """The cells after `skip` lines, split quickly by Polars, provided that every line is a full row or is empty."""
    mark, quoted = plan.separator.encode(), b'"' in data
    if mark == b" " or len(mark) > 1 or (quoted and mark + b' "' in data):
        return None
    # Polars gives an empty line a cell for every column, which could take far more memory than the file.
    if plan.width > 20 and data.count(b"\n") * plan.width > 2 * len(data):
        return None
    try:
        frame = _scan(data, skip, plan, schema).collect()
    except (pl.exceptions.PolarsError, OSError):  # Polars takes text that starts with x^ for compressed data
        return None
    begin = 0
    for _ in range(skip):
        begin = data.index(b"\n", begin) + 1
    if quoted and frame.height != data.count(b"\n", begin) + (not data.endswith(b"\n")):
        return None
    if plan.width > 1 and frame[:, -1].has_nulls():  # Polars fills short rows without a word
        empty = len(re.findall(rb"\n(?=\r?\n)", memoryview(data)[max(begin - 1, 0) :]))
        text = frame.select(pl.col(pl.String)) if quoted else ()
        inside = sum(column.str.count_matches(plan.separator, literal=True).sum() for column in text)
        if data.count(mark, begin) - inside != (frame.height - empty) * (plan.width - 1):
            return None
    return frame


def _split_any(body: str, plan: _Plan, last_row: int | None) -> tuple[pl.DataFrame, pl.Series, dict[int, int]]:
    """The cells and row numbers of irregular text, and the lengths of short rows, which may yet prove footnotes."""
    schema, width, first_row = plan.schema(), plan.width, plan.start + 1
    blocks, block, rows, short = [], [], [], {}
    numbers = range(first_row, last_row + 1) if last_row else itertools.count(first_row)
    for number, (row, _) in zip(numbers, _records(body, plan.separator, first_row), strict=False):
        if not "".join(row).strip():
            continue
        if len(row) > width:
            raise _ragged(number, len(row), width)
        if len(row) < width:
            short[number] = len(row)
            if len(short) > TAIL_ROWS:
                raise _ragged(*next(iter(short.items())), width)
            row += [""] * (width - len(row))
        block.append(row)
        rows.append(number)
        if len(block) * width > 100_000:  # Python's strings take several times the memory of a frame's
            blocks.append(pl.DataFrame(block, schema=schema, orient="row"))
            block = []
    blocks.append(pl.DataFrame(block, schema=schema, orient="row"))
    return pl.concat(blocks), pl.Series(rows, dtype=pl.UInt32), short


def _ragged(row: int, fields: int, width: int) -> DataError:
    return DataError(
        f"Row {row} has {fields} {'field' if fields == 1 else 'fields'} where the table has {width}, so its values "
        f"could land in the wrong columns. Correct it, or pass --separator, --header-row or --last-row {row - 1} "
        "to say where the table is."
    )
