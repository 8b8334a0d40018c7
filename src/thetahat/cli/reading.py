"""Open a data file of any supported format, which is told from its content and not its name."""

import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterable, Sequence
from typing import IO, Any

import polars as pl

from thetahat.cli.cells import Notation
from thetahat.cli.delimited import read_delimited
from thetahat.cli.layout import HEAD_ROWS, MAX_COLUMNS, Grid, assemble, find_header, trim_footer
from thetahat.cli.options import Options
from thetahat.cli.sheet import Sheet, match_name
from thetahat.errors import DataError, require
from thetahat.report.values import printable

MAX_BYTES = 2 * 2**30

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header_row: int | None = None,
    last_row: int | None = None,
    missing: Iterable[str] = (),
) -> Sheet:
    """The table in a CSV, TSV, Excel, Parquet or JSON Lines file, or in standard input if `path` is "-"."""
    codes = tuple(code.strip() for code in ([missing] if isinstance(missing, str) else missing))
    options = Options(separator, decimal, encoding, sheet, header_row, last_row, codes)
    data = _load(os.fspath(path))
    likely: str | None = "."
    free_form = True  # whether people may have typed totals and notes under the data
    if data.startswith(_WORKBOOKS):
        grid = _read_workbook(data, options)
    elif sheet is not None:
        raise DataError("--sheet applies only to Excel workbooks, and this file is not one.")
    elif data.startswith(b"PAR1\x15"):
        grid, free_form = _read_parquet(data), False
    else:
        text = _decode(data, encoding)
        del data
        if re.match(r'\s*(\[\s*)?\{\s*["}]', text):
            grid, free_form = _read_json(text, options), False
        else:
            grid, likely = read_delimited(text, options)
    notation = Notation(decimal, likely, codes)
    if last_row is not None:
        grid.keep(grid.rows <= last_row)
    elif free_form:
        trim_footer(grid, notation)
    for row, error in grid.ragged.items():
        if len(grid.rows) and row <= grid.rows[-1]:
            raise error
    if not len(grid.rows):
        raise DataError("The file has no rows of data.")
    return Sheet(grid, notation, check_total=free_form and last_row is None)


def _load(path: str) -> bytes:
    try:
        if path != "-":
            with open(path, "rb") as file:
                data = _read_bounded(file, os.fstat(file.fileno()).st_size)
        elif sys.stdin is None or sys.stdin.isatty():
            raise DataError("Nothing was piped to standard input. Give a file name, or pipe the data in.")
        else:
            data = _read_bounded(sys.stdin.buffer)
        return _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data))) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path!r}: {getattr(error, 'strerror', None) or error}.") from None


def _read_bounded(file: IO[bytes] | gzip.GzipFile, size: int = 0) -> bytes:
    """All of a file. Its `size` is 0 where that is not known, as for a pipe."""
    blocks, total = [], 0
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
            text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    except (LookupError, UnicodeError) as error:
        raise DataError(f"The file cannot be read with --encoding {encoding!r}: {error}.") from None
    if "\0" in text:
        raise DataError(
            f"Row {text.count(chr(10), 0, text.index(chr(0))) + 1} holds a NUL character, so this is not plain text. "
            "Give a CSV, TSV, Excel, Parquet or JSON Lines file, or name its encoding, as in --encoding utf-16-le."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _reason(error: BaseException) -> str:
    return printable(str(error).partition("\n")[0][:200].rstrip("."))


def _read_parquet(data: bytes) -> Grid:
    try:
        frame = pl.read_parquet(io.BytesIO(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise DataError(f"The Parquet file is damaged or cut short: {_reason(error)}.") from None
    return Grid(frame, frame.columns, pl.int_range(1, frame.height + 1, dtype=pl.UInt32, eager=True))


def _read_json(text: str, options: Options) -> Grid:
    """JSON Lines, or one array of objects. Polars is quicker; Python also takes NaN, and can name a faulty line."""
    lines = text.rstrip().count("\n") + 1
    if text.lstrip().startswith("["):
        records = list(enumerate(_parse_json(text, 1), 1))
    else:
        try:
            frame = pl.read_ndjson(io.BytesIO(text.encode()), infer_schema_length=None)
            if frame.height == lines and options.decimal != ",":
                return Grid(frame, frame.columns, pl.int_range(1, lines + 1, dtype=pl.UInt32, eager=True))
        except pl.exceptions.PolarsError:
            pass
        records = [(row, _parse_json(line, row)) for row, line in enumerate(text.split("\n"), 1) if line.strip()]
    for row, record in records:
        if not isinstance(record, dict):
            raise DataError(f'Row {row} is not a JSON object such as {{"x": 1.5}}.')
    names = list(dict.fromkeys(name for _, record in records for name in record))
    if len(names) > MAX_COLUMNS:
        raise DataError(f"The file has {len(names):,} columns; the most that can be read is {MAX_COLUMNS:,}.")
    frame = _frame(([record.get(name) for _, record in records] for name in names), options)
    return Grid(frame, names, pl.Series([row for row, _ in records]))


def _parse_json(text: str, row: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        row += getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", "too deeply nested, or a number too long")
        raise DataError(f"Row {row} is not valid JSON ({reason}). JSON Lines has one object on each line.") from None


def _read_workbook(data: bytes, options: Options) -> Grid:
    calamine = require("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data), load_merged_cells=False)
        sheet = _choose_sheet(book, options.sheet)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)[: options.last_row]
    except calamine.CalamineError as error:
        raise DataError(f"The file cannot be opened as an Excel workbook: {_reason(error)}.") from None
    head = [[_cell_text(cell).strip() for cell in row] for row in rows[: max(HEAD_ROWS, options.header_row or 0)]]
    header, start = find_header(head, options.header_row, options.missing)
    frame = _frame(zip(*rows[start:], strict=True), options)
    return assemble(head, header, start, frame, pl.int_range(start + 1, len(rows) + 1, dtype=pl.UInt32, eager=True))


def _choose_sheet(book: Any, wanted: str | int | None) -> Any:
    """The sheet with that name or number, or else the only visible one that holds anything."""
    names = book.sheet_names
    if wanted is not None:
        if str(wanted) not in names and str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            return book.get_sheet_by_index(int(wanted) - 1)
        return book.get_sheet_by_index(match_name("sheet", str(wanted), names))
    visible = [entry.name for entry in book.sheets_metadata if str(entry.visible).endswith(".Visible")]
    sheets = [sheet for name in visible if (sheet := book.get_sheet_by_name(name)).height]
    if len(sheets) > 1:
        raise DataError(f"Choose a sheet with --sheet: {printable(', '.join(sheet.name for sheet in sheets))}.")
    if not sheets:
        raise DataError("The workbook is empty.")
    return sheets[0]


def _frame(columns: Iterable[Sequence[Any]], options: Options) -> pl.DataFrame:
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
