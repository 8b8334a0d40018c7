"""A file as blocks of rows that can be read apart, each by the reader of whole files.

What that reader infers from a whole column, a block could infer differently. So a block takes its layout from the top
of its file, and whatever could still be read in two ways is refused.
"""

import io
import itertools
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from thetahat.cli.arguments import Reading
from thetahat.cli.cells import Notation
from thetahat.cli.delimited import read_regular
from thetahat.cli.layout import HEAD_ROWS, Grid, trim_footer
from thetahat.cli.reading import GZIP, PARQUET, WORKBOOKS, read, read_parquet, signature
from thetahat.cli.sheet import Sheet
from thetahat.errors import DataError

BLOCK_BYTES = 32 << 20
_UNSPLITTABLE = (GZIP, *WORKBOOKS, b"{", b"[")  # the last two begin JSON
_IRREGULAR = (
    "It is streamed, which needs UTF-8 text with one full row on every line: no short or long rows, no notes under "
    "the table and no line break inside quotes. Correct it, or convert it to Parquet."
)


def _parquet_shape(path: str) -> tuple[int, int]:
    try:
        scan = pl.scan_parquet(path, glob=False)
        return scan.select(pl.len()).collect().item(), len(scan.collect_schema())
    except (pl.exceptions.PolarsError, OSError):
        raise DataError(f"The Parquet file {path!r} is damaged or cut short.") from None


def loaded_bytes(path: str) -> int:
    """Roughly, the size of a file's table."""
    rows, width = _parquet_shape(path) if signature(path) == PARQUET else (0, 0)
    return max(os.path.getsize(path), 8 * rows * width)


@dataclass(frozen=True)
class Block:
    """A whole file. Subclasses are the rows or bytes from `start` to `stop`."""

    path: str
    options: Reading
    start: int = 0
    stop: int = 0

    def sheet(self, numbered: bool = False) -> Sheet:
        """Its rows have the file's numbers if `numbered`, which can be slow."""
        return read(self.path, self.options)

    def columns(self, wanted: list[tuple[str, str]], names: list[str]) -> list[Any]:
        """For each (how, name), the column as "numbers", "flags" or "labels". `names` are those of the first file."""

        def attempt(numbered: bool) -> list[Any]:
            if sorted((sheet := self.sheet(numbered)).names) != sorted(names):
                raise DataError(
                    f"Its columns are {', '.join(sheet.names[:20])}, unlike those at the start of the data."
                )
            return [_plain(sheet, name) if how == "numbers" else getattr(sheet, how)(name) for how, name in wanted]

        try:
            try:
                return attempt(False)
            except DataError:
                return attempt(True)
        except DataError as error:
            raise DataError(f"In {self.path!r}: {error}") from None


def _plain(sheet: Sheet, name: str) -> np.ndarray:
    values = sheet.numbers(name)
    if not sheet.is_plain(name):
        raise DataError(
            f"Column {name!r} is streamed, so it must hold plain numbers throughout, with no thousands mark, currency, "
            f"percent sign, infinity or yes/no. For a decimal comma, pass --decimal ','."
        )
    return values


class ParquetBlock(Block):
    def sheet(self, numbered: bool = False) -> Sheet:
        grid = read_parquet(self.path, self.start, self.stop)
        return Sheet(grid, Notation(self.options.decimal, ".", self.options.codes))


class TextBlock(Block):
    """The lines that begin within its bytes."""

    def _lines_before(self, file: io.BufferedReader, offset: int) -> int:
        file.seek(0)
        return sum(file.read(min(BLOCK_BYTES, offset - at)).count(b"\n") for at in range(0, offset, BLOCK_BYTES))

    def sheet(self, numbered: bool = False) -> Sheet:
        with open(self.path, "rb") as file:
            top = _top(file, self.options)
            begin, end = (_line_start(file, max(at, len(top))) for at in (self.start, self.stop))
            file.seek(begin)
            body, is_last = file.read(end - begin), not file.read(1)
            skipped = self._lines_before(file, begin) - top.count(b"\n") if numbered else 0
        # Under the top, the body is laid out as in the whole file. A line after it keeps blank lines from the end.
        data = top + body + (b"" if is_last else top.rstrip().rpartition(b"\n")[2] + b"\n")
        try:
            text = top.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeError:
            raise DataError(_IRREGULAR) from None
        if (
            b"\0" in data
            or "\r" in text
            or body.count(b'"') % 2
            or not (found := read_regular(text, data, self.options))
        ):
            raise DataError(_IRREGULAR)
        grid, notation = found[0], Notation(self.options.decimal, found[1], self.options.codes)
        if is_last:
            _refuse_footer(grid, notation)
        first = 0 if self.start == 0 else top.count(b"\n")
        grid.keep((grid.rows > first) & (grid.rows <= top.count(b"\n") + body.count(b"\n") + is_last))
        if written := grid.as_written:
            grid.as_written = lambda name, rows: written(name, rows - skipped)
        grid.rows, grid.notes = grid.rows.cast(pl.Int64) + skipped, [n for n in grid.notes if "empty row" not in n]
        return Sheet(grid, notation)


def _refuse_footer(grid: Grid, notation: Notation) -> None:
    rest = replace(grid, notes=[])
    try:
        trim_footer(rest, notation)
    except DataError:
        rest.notes.append("")
    if rest.notes:
        raise DataError("It ends in rows that may be totals or notes, which a streamed file cannot have. Remove them.")


def _top(file: io.BufferedReader, options: Reading) -> bytes:
    """The lines from which the layout is inferred."""
    lines = iter(lambda: file.readline(BLOCK_BYTES), b"")
    top = b"".join(itertools.islice(lines, HEAD_ROWS + (options.header_row or 0)))
    if top.count(b'"') % 2 or not top.endswith(b"\n"):
        raise DataError(_IRREGULAR)
    return top


def _line_start(file: io.BufferedReader, offset: int) -> int:
    """Of the first line that begins at or after `offset`."""
    file.seek(offset - 1)
    if len(rest := file.readline(BLOCK_BYTES)) == BLOCK_BYTES:
        raise DataError(_IRREGULAR)
    return offset - 1 + len(rest)


def blocks_of(path: str, options: Reading) -> list[Block]:
    head, size = signature(path), os.path.getsize(path)
    if head == PARQUET:
        rows, width = _parquet_shape(path)
        step = max(BLOCK_BYTES // (8 * width), 1)
        return [ParquetBlock(path, options, start, start + step) for start in range(0, rows, step)]
    if size <= 2 * BLOCK_BYTES or head.lstrip().startswith(_UNSPLITTABLE) or options.encoding:
        return [Block(path, options)]
    starts = range(0, size - BLOCK_BYTES + 1, BLOCK_BYTES)  # the last block takes the remainder, and any footer
    return [TextBlock(path, options, start, stop) for start, stop in itertools.pairwise([*starts, size])]
