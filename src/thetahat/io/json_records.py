"""JSON Lines, or one JSON array of objects, as a grid."""

import bisect
import io
import json
import re

import polars as pl

from thetahat.io.cells import Notation
from thetahat.io.grid import Grid, check_width, row_numbers
from thetahat.io.options import ReadError, Reading, reason

_COMMENT = r"(?m)^[ \t]*(?:#|//).*"
_START = re.compile(rb'(?:\s*(?:#|//).*\n)*+\s*(\[\s*)?\{\s*["}]')
_STRING_OR_FLOAT = re.compile(r'"(?:[^"\\\n]|\\.)*"|(NaN|-?Infinity|-?\d+\.\d+(?:[eE][-+]?\d+)?)')
_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def is_json(text: bytes) -> bool:
    return _START.match(text) is not None


def read_json(text: bytes, options: Reading) -> Grid:
    """A row's number is that of its line, or its place in the array."""
    is_array = (start := _START.match(text)) is not None and start[1] is not None
    frame = None if options.decimal == "," else _parsed(text, is_array)
    if not isinstance(frame, pl.DataFrame):
        text = _floats_quoted(re.sub(_COMMENT, "", text.decode()), options.decimal or ".").encode()
        frame = _parsed(text, is_array)
    if isinstance(frame, str):
        raise ReadError(f"The file is not a JSON array of objects ({frame}).") if is_array else _first_fault(text)
    check_width(frame.width)
    rows = row_numbers(0, frame.height)
    if not is_array and frame.height != text.count(b"\n") + (not text.endswith(b"\n")):
        rows = pl.Series([row for row, line in enumerate(io.BytesIO(text), 1) if line.strip()])
    grid = Grid(frame, frame.columns, rows, Notation.of(options))
    if options.last_row is not None:
        grid.keep(rows <= options.last_row)
    return grid


def _parsed(text: bytes, is_array: bool = False) -> pl.DataFrame | str:
    """The table, or the reason why there is none."""
    try:
        return (pl.read_json if is_array else pl.read_ndjson)(io.BytesIO(text), infer_schema_length=None)
    except _FAULTS as error:
        return reason(error)


def _floats_quoted(text: str, decimal: str) -> str:
    """With floats as the text of cells: JSON has no NaN, and numbers among text must share its decimal mark."""

    def quoted(match: re.Match[str]) -> str:
        return json.dumps(match[1].replace(".", decimal)) if match[1] else match[0]

    return _STRING_OR_FLOAT.sub(quoted, text)


def _first_fault(text: bytes) -> ReadError:
    lines = text.splitlines(keepends=True)

    def is_faulty(count: int) -> bool:
        top = b"".join(lines[:count])
        return bool(top.strip()) and isinstance(_parsed(top), str)

    row = bisect.bisect_left(range(len(lines)), True, key=is_faulty)
    line = lines[row - 1].decode().strip()
    if isinstance(_parsed(lines[row - 1]), pl.DataFrame):
        return ReadError(f"Row {row} nests a field otherwise than the rows above do. Give each field one type.")
    problem = "valid JSON" if line.startswith("{") else "a JSON object"
    return ReadError(f"Row {row} is not {problem}: {line[:60]!r}. JSON Lines has one object on each line.")
