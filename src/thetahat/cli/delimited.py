"""Text with separators (CSV, TSV, aligned columns or a bare list of numbers) as a grid of cells."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

import polars as pl

from thetahat.cli.cells import MISSING_NUMBERS, decimal_marks, is_number
from thetahat.cli.layout import HEAD_ROWS, MAX_COLUMNS, TAIL_ROWS, Grid, Rows, assemble, find_header, is_name
from thetahat.cli.options import Options
from thetahat.errors import DataError

_SEPARATORS = "\t;|,"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def read_delimited(text: str, options: Options) -> tuple[Grid, str | None]:
    """The table in `text`, whose lines end in newlines, and the decimal mark that its other cells point to."""
    separator = options.separator
    if declared := re.match(r'"?sep=(.)"?[;,\t]*\n', text, re.IGNORECASE):
        separator, text = separator or declared.group(1), text[declared.end() - 1 :]
    elif text.startswith("```"):
        text = re.sub(r"(?m)^```\w*$", "", text)
    if (listed := _one_line(text, separator, options)) is not None:
        return listed, "."
    separator = separator or _find_separator(text, options)
    if separator == " ":
        text = re.sub(r"(?m)^(?:#[ \t]|[ \t]+)|[ \t]+$", "", text)
    elif separator is None:
        # With nothing to split on, any character that the text lacks will do. "" is an empty cell, not an empty row.
        separator, text = "\x1f", re.sub(r'(?m)^""$', "NA", text) if '""' in text else text

    raw, ends = [], [0]
    for row, end in itertools.islice(_records(text, separator), max(HEAD_ROWS, options.header_row or 0)):
        raw.append(row)
        ends.append(end)
    head = [[cell.strip() for cell in row] for row in raw[: options.last_row]]
    header, start = find_header(head, options.header_row, options.missing)
    first = next((row for row in head[start if header is None else header :] if any(row)), [""])
    if len(first) > MAX_COLUMNS:
        raise DataError(f"The file has {len(first):,} columns; the most that can be read is {MAX_COLUMNS:,}.")
    # Some programs end every row of data with a separator, but not the header.
    data = [row for row in head[start:] if any(row)]
    trailing = data and all(len(row) == len(first) + 1 and not row[-1] for row in data)
    width = len(first) + bool(trailing)
    # Others give the header a separator that the rows lack.
    if header is not None and data and all(len(row) == width - 1 for row in data) and not first[-1]:
        width -= 1

    body = text[ends[start] :]
    frame = _split_regular(body, separator, width)
    short: dict[int, int] = {}
    if frame is None:
        frame, rows, short = _split_any(body, separator, width, start + 1, options.last_row)
    else:
        frame = frame[: max(options.last_row - start, 0)] if options.last_row else frame
        rows = pl.int_range(start + 1, start + 1 + frame.height, dtype=pl.UInt32, eager=True)
    grid = assemble(head, header, start, frame, rows)
    grid.ragged = {row: _ragged(row, fields, width) for row, fields in short.items()}
    return grid, _likely_decimal(data, separator)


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


def _one_line(text: str, separator: str | None, options: Options) -> Grid | None:
    """A single line of numbers, or a list in square brackets, as one column."""
    bracketed = re.match(r"\s*\[\s*[-+.\d]", text) and text.rstrip().endswith("]")
    if options.header_row or not (bracketed or re.fullmatch(r"\s*+[^\n]*+\s*+", text)):
        return None
    line = text.strip().strip("[]").strip()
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
    if not (separator or options.decimal or bracketed) and re.search(r"\d,\d", line) and re.search(r"\d, ", line):
        raise _split_or_decimal(line)
    return Grid(cells.to_frame(), ["column1"], pl.repeat(1, len(cells), eager=True), has_header=False)


def _split_or_decimal(line: str, row: int = 1, mark: str = ",") -> DataError:
    return DataError(
        f"Row {row}: {line[:60]!r} is ambiguous: '{mark}' could separate values or be part of a number. "
        f"Pass --separator '{mark}' if it separates values; otherwise --decimal ',' or --decimal '.'."
    )


def _find_separator(text: str, options: Options) -> str | None:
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
    # Commas and spaces occur inside numbers too: 1,5 and 1 234.
    used = [(row, line) for row, line in enumerate(lines, 1) if line and row > skip]
    names = list(itertools.takewhile(lambda item: not is_number(item[1]), used))
    marked = [(row, line) for row, line in used[len(names) :] if mark in line]
    if mark not in ", " or not marked or not all(is_number(line) or not re.match(r"\W*\d", line) for _, line in marked):
        return mark
    if any(re.match(r"\W*\d", line) and mark in line for _, line in names):
        return mark
    header = names[-1][1] if names else None
    if header is not None and (mark not in header or re.fullmatch('"[^"]*"', header)):
        return None
    if header is not None and mark == "," and ", " not in header and options.decimal != ",":
        return mark
    if options.decimal:
        return mark if (mark, options.decimal) == (",", ".") and decimal_marks([marked[0][1]]) == {","} else None
    raise _split_or_decimal(marked[0][1], marked[0][0], mark)


def _score(rows: Rows) -> tuple[bool, int] | None:
    """How well a split went: whether it shows a header, and how much of the text it turns into numbers."""
    if not rows:
        return None
    width = Counter(len(row) for row in reversed(rows[len(rows) // 3 :])).most_common(1)[0][0]
    if width < 2 and len(rows[0]) > 1 and all(map(is_name, rows[0])) and not any(map(is_number, rows[-1])):
        width = len(rows[0]) if sum(len(row) == len(rows[0]) for row in rows) > 2 else width  # many footnotes
    if width < 2:
        return None
    table = [row for row in rows if len(row) == width]
    above = itertools.takewhile(lambda row: not any(map(is_number, row)), rows)
    has_header = any(abs(len(row) - width) <= (len(row) > 1) for row in above)
    return has_header, sum(len(cell) for row in table for cell in row[:100] if is_number(cell))


def _likely_decimal(rows: Rows, separator: str) -> str | None:
    """The decimal mark that the file's columns of numbers agree on. Semicolons alone leave it open."""
    if separator in ",\x1f":
        return "." if separator == "," or "," not in decimal_marks([row[0] for row in rows]) else None
    marks: set[str] = set()
    for column in itertools.zip_longest(*rows, fillvalue=""):
        if all(is_number(cell) or cell.lower() in MISSING_NUMBERS for cell in column):
            marks |= decimal_marks(column)
    if marks:
        return marks.pop() if len(marks) == 1 else None
    return None if separator == ";" else "."


def _split_regular(body: str, separator: str, width: int) -> pl.DataFrame | None:
    """The cells, split quickly by Polars, provided that every line is one row of `width` fields or is empty."""
    quoted = '"' in body
    if separator == " " or not separator.isascii() or (quoted and f'{separator} "' in body):
        return None
    data = body.encode()
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    if lines * width > 2 * len(data):  # mostly empty lines, which would each be given a cell for every column
        return None
    try:
        schema = {str(index): pl.String for index in range(width)}
        frame = pl.read_csv(io.BytesIO(data), has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if frame.height != lines:
        return None
    if width > 1 and frame[:, -1].has_nulls():  # Polars fills short rows without a word
        empty = len(re.findall(b"\n(?=\n)", data)) + data.startswith(b"\n")
        inside = sum(column.str.count_matches(separator, literal=True).sum() for column in frame) if quoted else 0
        if data.count(separator.encode()) - inside != (lines - empty) * (width - 1):
            return None
    return frame


def _split_any(
    body: str, separator: str, width: int, first_row: int, last_row: int | None
) -> tuple[pl.DataFrame, pl.Series, dict[int, int]]:
    """The cells and row numbers of irregular text, and the lengths of short rows, which may yet prove footnotes."""
    schema = {str(index): pl.String for index in range(width)}
    blocks, block, rows, short = [], [], [], {}
    numbers = range(first_row, last_row + 1) if last_row else itertools.count(first_row)
    for number, (row, _) in zip(numbers, _records(body, separator, first_row), strict=False):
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
