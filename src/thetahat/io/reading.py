"""Open a data file of any supported format, which is told from its content and not its name."""

import codecs
import contextlib
import gzip
import io
import logging
import os
import re
import sys
import zlib
from collections.abc import Callable
from typing import IO

from thetahat.io.delimited import read_delimited
from thetahat.io.grid import Grid
from thetahat.io.json_records import is_json, read_json
from thetahat.io.options import ReadError, Reading
from thetahat.io.parquet import read_parquet
from thetahat.io.sheet import Parsed, Sheet
from thetahat.io.workbook import read_workbook

MAX_BYTES = 2 * 2**30
GZIP, PARQUET, WORKBOOKS = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how each begins
_TOP_BYTES = 2**20

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # what it logs is raised as an error here


def read(path: str, options: Reading) -> Sheet:
    """The table in a CSV, TSV, Excel, Parquet or JSON Lines file, or in standard input if `path` is "-"."""
    grid = _grid(path, options)
    if not (len(grid.rows) and grid.names):
        hint = " If its rows are no comments, pass --comment none." if grid.passed_over else ""
        raise ReadError(f"The file has no rows of data.{hint}")
    return Sheet(grid)


def _grid(path: str, options: Reading) -> Grid:
    in_place = path != "-" and os.path.isfile(path) and signature(path) == PARQUET
    data = PARQUET if in_place else _load(path)
    if data.startswith(WORKBOOKS):
        return read_workbook(data, options)
    if options.sheet is not None:
        raise ReadError("--sheet applies only to Excel workbooks, and this file is not one.")
    if data.startswith(PARQUET):
        return read_parquet(path if in_place else data, options, 0, options.last_row)
    return from_text(data, options.encoding, lambda text: _text_grid(text, options))


def _text_grid(text: bytes, options: Reading) -> Grid:
    if text.startswith(b"```"):  # pasted with its code fence
        text = re.sub(rb"(?m)^```\w*\r?$", b"", text)
    return read_json(text, options) if is_json(text) else read_delimited(text, options)


def signature(path: str) -> bytes:
    """A file's first bytes, which tell its format."""
    try:
        with open(path, "rb") as file:
            return file.read(len(PARQUET))
    except OSError as error:
        raise ReadError(f"Cannot read {path!r}: {error.strerror}.") from None


def _load(path: str) -> bytes:
    try:
        if path != "-":
            with open(path, "rb") as file:
                data = _read_bounded(file, os.fstat(file.fileno()).st_size)
        elif sys.stdin is None or sys.stdin.isatty():
            raise ReadError("Nothing was piped to standard input. Give a file name, or pipe the data in.")
        else:
            data = _read_bounded(sys.stdin.buffer)
        return _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data))) if data.startswith(GZIP) else data
    except (OSError, EOFError, zlib.error) as error:
        raise ReadError(f"Cannot read {path!r}: {getattr(error, 'strerror', None) or error}.") from None


def _read_bounded(file: IO[bytes] | gzip.GzipFile, size: int = 0) -> bytes:
    """All of a file. Its `size` is 0 where that is not known, as for a pipe."""
    blocks: list[bytes] = []
    total = 0
    while max(size, total) <= MAX_BYTES:
        if not (block := file.read(max(size - total, 2**20))):
            return b"".join(blocks)
        blocks.append(block)
        total += len(block)
    raise ReadError(f"The file holds more than {MAX_BYTES / 2**30:g} GiB, the most that is read into memory.")


def from_text(data: bytes, encoding: str | None, parse: Callable[[bytes], Parsed]) -> Parsed:
    """What `parse` makes of the data as UTF-8. A long text is parsed as it is, unless it proves not to be that."""
    if len(data) > _TOP_BYTES and not encoding and b"\0" not in data:
        with contextlib.suppress(UnicodeDecodeError):
            return parse(_with_newlines(data.removeprefix(codecs.BOM_UTF8)))
    text = _recoded(data, encoding)
    if b"\0" in text:
        row = text.count(b"\n", 0, text.index(b"\0")) + 1
        raise ReadError(
            f"Row {row} holds a NUL character, so this is not plain text. "
            "Give a CSV, TSV, Excel, Parquet or JSON Lines file, or name its encoding, as in --encoding utf-16-le."
        )
    return parse(_with_newlines(text))


def _with_newlines(text: bytes) -> bytes:
    """Polars reads the line ends of Unix and Windows, but not those of old Macs."""
    if re.search(rb"\r[^\n]", text[:_TOP_BYTES]):
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text


def _recoded(data: bytes, encoding: str | None) -> bytes:
    from bs4.dammit import UnicodeDammit

    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            raise ReadError(f"The file cannot be read with --encoding {encoding!r}: {error}.") from None
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    if decoded.unicode_markup and decoded.contains_replacement_characters:
        raise ReadError("The file is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with --encoding.")
    return (decoded.unicode_markup or "").encode()
