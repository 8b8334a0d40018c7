"""Open a data file of any supported format, which is told from its content and not its name."""

import functools
import gzip
import io
import json
import logging
import os
import re
import sys
import zlib
from collections.abc import Iterable, Sequence
from typing import IO, Any

import polars as pl

from thetahat.cli.arguments import Reading
from thetahat.cli.cells import Notation, is_number
from thetahat.cli.delimited import read_delimited, read_regular
from thetahat.cli.layout import HEAD_ROWS, TAIL_ROWS, Grid, assemble, check_width, find_header, row_numbers, trim_footer
from thetahat.cli.sheet import Sheet, match_name
from thetahat.errors import DataError, require
from thetahat.report.values import printable

MAX_BYTES = 2 * 2**30
LARGE_BYTES = 2**20
GZIP, PARQUET, WORKBOOKS = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how each begins

_JSON = re.compile(r'\s*(\[\s*)?\{\s*["}]')

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # what it logs is raised as an error here


def read(path: str, options: Reading) -> Sheet:
    """The table in a CSV, TSV, Excel, Parquet or JSON Lines file, or in standard input if `path` is "-"."""
    in_place = path != "-" and os.path.isfile(path) and signature(path) == PARQUET
    data = PARQUET if in_place else _load(path)
    likely: str | None = "."
    free_form = True  # whether people may have typed totals and notes under the data
    if data.startswith(WORKBOOKS):
        grid = _read_workbook(data, options)
    elif options.sheet is not None:
        raise DataError("--sheet applies only to Excel workbooks, and this file is not one.")
    elif data.startswith(PARQUET):
        grid, free_form = read_parquet(path if in_place else data, 0, options.last_row), False
    elif regular := _read_large(data, options):
        grid, likely = regular
    else:
        text = _decode(data, options.encoding)
        del data
        if text.startswith("```"):  # pasted with its code fence
            text = re.sub(r"(?m)^```\w*$", "", text)
        if _JSON.match(text):
            grid, free_form = _read_json(text, options), False
        else:
            grid, likely = read_delimited(text, options)
    notation = Notation(options.decimal, likely, options.codes)
    if options.last_row is not None:
        grid.keep(grid.rows <= options.last_row)
    elif free_form:
        trim_footer(grid, notation)
    for row, error in grid.ragged.items():
        if len(grid.rows) and row <= grid.rows[-1]:
            raise error
    if not len(grid.rows):
        raise DataError("The file has no rows of data.")
    return Sheet(grid, notation, free_form=free_form and options.last_row is None)


def signature(path: str) -> bytes:
    """A file's first bytes, which tell its format."""
    try:
        with open(path, "rb") as file:
            return file.read(len(PARQUET))
    except OSError as error:
        raise DataError(f"Cannot read {path!r}: {error.strerror}.") from None


def _load(path: str) -> bytes:
    try:
        if path != "-":
            with open(path, "rb") as file:
                data = _read_bounded(file, os.fstat(file.fileno()).st_size)
        elif sys.stdin is None or sys.stdin.isatty():
            raise DataError("Nothing was piped to standard input. Give a file name, or pipe the data in.")
        else:
            data = _read_bounded(sys.stdin.buffer)
        return _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data))) if data.startswith(GZIP) else data
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path!r}: {getattr(error, 'strerror', None) or error}.") from None


def _read_bounded(file: IO[bytes] | gzip.GzipFile, size: int = 0) -> bytes:
    """All of a file. Its `size` is 0 where that is not known, as for a pipe."""
    blocks: list[bytes] = []
    total = 0
    while max(size, total) <= MAX_BYTES:
        if not (block := file.read(max(size - total, 2**20))):
            return b"".join(blocks)
        blocks.append(block)
        total += len(block)
    raise DataError(f"The file holds more than {MAX_BYTES / 2**30:g} GiB, the most that is read into memory.")


def _decode(data: bytes, encoding: str | None) -> str:
    """The text, with every line ended by a plain newline."""
    from bs4.dammit import UnicodeDammit

    try:
        if encoding:
            text = data.decode(encoding).removeprefix("\ufeff")
        else:
            decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
            text = decoded.unicode_markup or ""
            if text and decoded.contains_replacement_characters:
                raise DataError(
                    "The file is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with --encoding."
                )
    except (LookupError, UnicodeError) as error:
        raise DataError(f"The file cannot be read with --encoding {encoding!r}: {error}.") from None
    if "\0" in text:
        raise DataError(
            f"Row {text.count(chr(10), 0, text.index(chr(0))) + 1} holds a NUL character, so this is not plain text. "
            "Give a CSV, TSV, Excel, Parquet or JSON Lines file, or name its encoding, as in --encoding utf-16-le."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_large(data: bytes, options: Reading) -> tuple[Grid, str | None] | None:
    """A large and regular table, of which only the top passes through Python. None for any other file."""
    top = data[: data.rfind(b"\n", 0, LARGE_BYTES) + 1]
    if len(data) <= LARGE_BYTES or top.count(b"\n") < 2 * HEAD_ROWS or options.encoding or b"\0" in data:
        return None
    try:
        text = _decode(top, None)
        return None if _JSON.match(text) or text.count("\n") != top.count(b"\n") else read_regular(text, data, options)
    except DataError:  # the top alone is no ground for refusing the file
        return None


def _reason(error: BaseException) -> str:
    return printable(str(error).partition("\n")[0][:200].rstrip("."))


def read_parquet(source: str | bytes, start: int = 0, stop: int | None = None) -> Grid:
    """The rows from index `start` to `stop`. A column is read from the file only once it is asked for."""
    scan = pl.scan_parquet(source, glob=False).slice(start, None if stop is None else stop - start)

    def collected(query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise DataError(f"The Parquet file is damaged or cut short: {_reason(error)}.") from None

    @functools.cache
    def fetch(index: int) -> pl.Series:
        column = collected(scan.select(pl.nth(index))).to_series()
        return column.cast(pl.String).cast(pl.Float64) if column.dtype.is_decimal() else column  # text rounds once

    empty, size = collected(scan.head(0)), collected(scan.select(pl.len())).item()
    return Grid(empty, empty.columns, row_numbers(start, size), fetch=fetch)


def _read_json(text: str, options: Reading) -> Grid:
    """JSON Lines, or one array of objects. Polars is quicker; Python also takes NaN, and can name a faulty line."""
    lines = text.rstrip().count("\n") + 1
    if text.lstrip().startswith("["):
        records = list(enumerate(_parse_json(text, 1), 1))
    else:
        try:
            frame = pl.read_ndjson(io.BytesIO(text.encode()), infer_schema_length=None)
            if frame.height == lines and options.decimal != ",":
                return Grid(frame, frame.columns, row_numbers(0, lines))
        except pl.exceptions.PolarsError:
            pass
        records = [(row, _parse_json(line, row)) for row, line in enumerate(text.split("\n"), 1) if line.strip()]
    for row, record in records:
        if not isinstance(record, dict):
            raise DataError(f'Row {row} is not a JSON object such as {{"x": 1.5}}.')
    names = list(dict.fromkeys(name for _, record in records for name in record))
    check_width(len(names))
    frame = _frame(([record.get(name) for _, record in records] for name in names), options)
    return Grid(frame, names, pl.Series([row for row, _ in records]))


def _parse_json(text: str, row: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        row += getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", "too deeply nested, or a number too long")
        raise DataError(f"Row {row} is not valid JSON ({reason}). JSON Lines has one object on each line.") from None


def _read_workbook(data: bytes, options: Reading) -> Grid:
    calamine = require("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _choose_sheet(book, options.sheet)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)[: options.last_row]
    except calamine.CalamineError as error:
        raise DataError(f"The file cannot be opened as an Excel workbook: {_reason(error)}.") from None
    head = [[_cell_text(cell).strip() for cell in row] for row in rows[: max(HEAD_ROWS, options.header_row or 0)]]
    header, start = find_header(head, options.header_row, options.codes)
    frame = _frame(zip(*rows[start:], strict=True), options)
    grid = assemble(head, header, start, frame, row_numbers(start, len(rows) - start))
    if options.sheet is None and len(book.sheet_names) > 1:
        grid.notes.insert(0, f"Sheet {sheet.name!r} was read; --sheet chooses another.")
    return grid


def _choose_sheet(book: Any, wanted: str | None) -> Any:
    """The sheet with that name or number, or else the only visible one that holds more than notes."""
    names = book.sheet_names
    if wanted is None:
        indices = [index for index, entry in enumerate(book.sheets_metadata) if str(entry.visible).endswith(".Visible")]
    elif wanted not in names and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        indices = [int(wanted) - 1]
    else:
        indices = [match_name("sheet", wanted, names)]
    sheets = [sheet for index in indices if (sheet := book.get_sheet_by_index(index, load_merged_cells=False)).height]
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if _holds_data(sheet)] or sheets
    if len(sheets) > 1:
        raise DataError(f"Choose a sheet with --sheet: {printable(', '.join(sheet.name for sheet in sheets))}.")
    if not sheets:
        raise DataError("The sheet is empty.")
    return sheets[0]


def _holds_data(sheet: Any) -> bool:
    """Whether a sheet is longer than a page of notes, or has numbers in two rows."""
    rows = sheet.to_python(nrows=TAIL_ROWS)
    return sheet.height > TAIL_ROWS or sum(any(is_number(str(cell)) for cell in row) for row in rows) > 1


def _frame(columns: Iterable[Sequence[Any]], options: Reading) -> pl.DataFrame:
    """Python values as columns: of floats where all are floats, and otherwise of text."""
    series = []
    for index, column in enumerate(columns):
        if all(type(cell) is float or cell in ("", None) for cell in column):
            series.append(pl.Series(str(index), [None if cell == "" else cell for cell in column], dtype=pl.Float64))
        else:
            text = [_cell_text(cell, options.decimal or ".") for cell in column]
            series.append(pl.Series(str(index), text, dtype=pl.String))
    return pl.DataFrame(series)


def _cell_text(cell: Any, decimal: str = ".") -> str:
    if isinstance(cell, float):  # repr() keeps every digit
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return "" if cell is None else str(getattr(cell, "value", cell))  # an error cell's value is, say, #DIV/0!
