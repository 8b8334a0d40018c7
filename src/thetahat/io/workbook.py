"""A sheet of an Excel or OpenDocument workbook as a grid."""

from __future__ import annotations

import datetime
import io
import posixpath
import re
import zipfile
from collections.abc import Sequence
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import polars as pl

from thetahat.errors import require
from thetahat.io.cells import is_number
from thetahat.io.footer import TAIL_ROWS, trim_footer
from thetahat.io.grid import Grid, assemble, row_numbers
from thetahat.io.header import find_header, top_rows
from thetahat.io.options import ReadError, Reading, reason
from thetahat.io.sheet import match_name
from thetahat.report.values import printable

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_DURATIONS = (datetime.timedelta, datetime.time)  # a format such as mm:ss makes a duration a time of day
_FORMULA = re.compile(
    rb'<c r="(?P<column>[A-Z]+)(?P<row>\d+)"(?P<attributes>[^>]*)>'
    rb"<f[^>]*?(?:/>|>[^<]*</f>)(?:<v>(?P<value>[^<]*)</v>)?"
)


def read_workbook(data: bytes, options: Reading) -> Grid:
    calamine = require("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _choose_sheet(book, options.sheet)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)[: options.last_row]
    except calamine.CalamineError as error:
        raise ReadError(f"The file cannot be opened as an Excel workbook: {reason(error)}.") from None
    head = top_rows(([_head_text(cell) for cell in row] for row in rows), options)
    header = find_header(head, options)
    body = rows[header.start :]
    columns = [_column(cells, options.decimal or ".") for cells in zip(*body, strict=True)]
    frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    grid = assemble(header, frame, row_numbers(header.start, len(body)), header.notation(options), options.comment)
    if options.last_row is None:
        trim_footer(grid)
    for column, row in _uncalculated(data, sheet.name):
        if row > header.start and row <= (options.last_row or row) and row not in grid.passed_over:
            grid.uncalculated.setdefault(str(column), row)
    if options.sheet is None and len(book.sheet_names) > 1:
        grid.notes.insert(0, f"Sheet {sheet.name!r} was read; --sheet chooses another.")
    return grid


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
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
        raise ReadError(f"Choose a sheet with --sheet: {printable(', '.join(sheet.name for sheet in sheets))}.")
    if not sheets:
        raise ReadError("The sheet is empty.")
    return sheets[0]


def _holds_data(sheet: CalamineSheet) -> bool:
    """Whether a sheet is longer than a page of notes, or has numbers in two rows."""
    rows = sheet.to_python(nrows=TAIL_ROWS)
    return sheet.height > TAIL_ROWS or sum(any(is_number(_head_text(cell)) for cell in row) for row in rows) > 1


def _column(cells: Sequence[object], decimal: str) -> pl.Series:
    """As floats or as durations if all that are filled are such, and otherwise as text."""
    types = set(map(type, cells))
    if types in ({float}, {str}) and any(cells):
        return pl.Series(cells)
    types = {type(cell) for cell in cells if cell != ""}
    if types <= {float}:
        return pl.Series([None if cell == "" else cell for cell in cells], dtype=pl.Float64)
    if types <= set(_DURATIONS):
        return pl.Series([_elapsed(cell) for cell in cells], dtype=pl.Duration("us"))
    return pl.Series([_text(cell, decimal) for cell in cells], dtype=pl.String)


def _elapsed(cell: object) -> datetime.timedelta | None:
    if isinstance(cell, datetime.time):
        return datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    return cell if isinstance(cell, datetime.timedelta) else None


def _text(cell: object, decimal: str = ".") -> str:
    if isinstance(cell, float):  # repr() keeps every digit
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(getattr(cell, "value", cell))  # an error cell's value is, say, #DIV/0!


def _head_text(cell: object) -> str:
    """For finding the header, a duration is a number."""
    elapsed = _elapsed(cell)
    return _text(cell if elapsed is None else elapsed.total_seconds()).strip()


def _uncalculated(data: bytes, sheet: str) -> list[tuple[int, int]]:
    """The column's index and the row's number of each formula that has no result.

    A library that writes formulas cannot work them out. It stores nothing or 0, and asks for a calculation on loading.
    """
    formulas = list(_FORMULA.finditer(_sheet_awaiting_calculation(data, sheet)))
    with_results = {cell["column"] for cell in formulas if cell["value"] not in (None, b"", b"0")}

    def lacks_result(cell: re.Match[bytes]) -> bool:
        if cell["value"]:
            return cell["column"] not in with_results
        return b't="str"' not in cell["attributes"]  # there, the result is an empty text

    return [(_column_index(cell["column"]), int(cell["row"])) for cell in formulas if lacks_result(cell)]


def _sheet_awaiting_calculation(data: bytes, sheet: str) -> bytes:
    """A sheet's XML, if it has formulas and a spreadsheet program has not calculated it. Calamine gives only values."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            settings = book.find("{*}calcPr")
            if settings is not None and settings.get("fullCalcOnLoad") not in ("1", "true"):
                return b""
            entry = next(one for one in book.iterfind("{*}sheets/{*}sheet") if one.get("name") == sheet)
            key = next(value for name, value in entry.items() if name.endswith("}id"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
            xml = archive.read(posixpath.join("xl", target).lstrip("/"))
    except (zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError):  # another format than xlsx
        return b""
    first_f = xml.find(b"f", xml.find(b"<sheetData"))  # one letter is found ten times as fast as a tag
    return xml if first_f >= 0 and xml.find(b"<f", first_f - 1) >= 0 else b""


def _column_index(letters: bytes) -> int:
    """0 for A, and 26 for AA."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1
