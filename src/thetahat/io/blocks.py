"""A file as blocks of rows that can be read apart, each by the reader of whole files.

What that reader infers from a whole column, a block could infer differently. So a block takes its layout from the top
of its file, and whatever could still be read in two ways is refused.
"""

import codecs
import io
import itertools
import os
from dataclasses import dataclass, field, replace

import numpy as np

from thetahat.io.delimited import Layout, find_layout, finished, read_rows
from thetahat.io.header import HEAD_ROWS, MOST_COMMENTS
from thetahat.io.options import ReadError, Reading
from thetahat.io.parquet import read_parquet
from thetahat.io.reading import GZIP, PARQUET, WORKBOOKS, from_text, read, signature
from thetahat.io.separators import records
from thetahat.io.sheet import Sheet

BLOCK_BYTES = 32 << 20
_UNSPLITTABLE = (GZIP, *WORKBOOKS, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{", b"[")  # the last two begin JSON
_IRREGULAR = (
    "It is streamed, which needs a line for each row, with no line break inside quotes and no unpaired quotation "
    "mark. Correct it, or convert it to Parquet."
)


def _parquet_shape(path: str) -> tuple[int, int]:
    grid = read_parquet(path, Reading())
    return len(grid.rows), max(len(grid.names), 1)


def loaded_bytes(path: str) -> int:
    """Roughly, the size of a file's table."""
    rows, width = _parquet_shape(path) if signature(path) == PARQUET else (0, 0)
    return max(os.path.getsize(path), 8 * rows * width)


@dataclass
class Block:
    """A whole file. Subclasses are the rows or bytes from `start` to `stop`."""

    path: str
    options: Reading
    start: int = 0
    stop: int = 0

    def sheet(self, numbered: bool = False) -> Sheet:
        """Its rows have the file's numbers if `numbered`, which can be slow."""
        return read(self.path, self.options)

    def columns(self, wanted: list[tuple[str, str]], names: list[str]) -> list[np.ndarray]:
        """For each (how, name), the column as `_column` reads it. `names` are those of the first file."""

        def attempt(numbered: bool) -> list[np.ndarray]:
            sheet = self.sheet(numbered)
            if self.start == 0 and sorted(sheet.names) != sorted(names):
                listed = ", ".join(sheet.names[:20])
                raise ReadError(f"Its columns are {listed}, unlike those at the start of the data.")
            return [_column(sheet, how, name) for how, name in wanted]

        try:
            try:
                return attempt(False)
            except ReadError:
                return attempt(True)
        except ReadError as error:
            raise type(error)(f"In {self.path!r}: {error}") from None


def _column(sheet: Sheet, how: str, name: str) -> np.ndarray:
    """As "numbers", "flags" or "labels", or as the "limits" or the "sides" of censored values."""
    if how in ("flags", "labels"):
        return sheet.flags(name) if how == "flags" else sheet.labels(name)
    values = sheet.numbers(name) if how == "numbers" else sheet.limits(name)[how == "sides"]
    if not sheet.is_plain(name):
        raise ReadError(
            f"Column {name!r} is streamed, so it must hold plain numbers throughout, with no thousands mark, currency, "
            f"percent sign, infinity or yes/no. For a decimal comma, pass --decimal ','."
        )
    return values


class ParquetBlock(Block):
    def sheet(self, numbered: bool = False) -> Sheet:
        return Sheet(read_parquet(self.path, self.options, self.start, self.stop))


@dataclass(kw_only=True)
class TextBlock(Block):
    """The lines that begin within its bytes. The file's last block has the `earlier` ones, to check a total."""

    layout: Layout
    earlier: list["TextBlock"] | None = None
    _sums: dict[str, float] = field(default_factory=dict)

    def sheet(self, numbered: bool = False) -> Sheet:
        with open(self.path, "rb") as file:
            begin, end = _line_start(file, self.start), _line_start(file, self.stop)
            above = _lines_before(file, begin) if numbered else 0
            file.seek(begin)
            return from_text(file.read(end - begin), None, lambda text: self._sheet(text, above))

    def _sheet(self, text: bytes, above: int) -> Sheet:
        is_first, is_last = self.start == 0, self.earlier is not None
        offset, above = (self.layout.offset, self.layout.header.start) if is_first else (0, above)
        if b'"' in text and text.count(b'"', offset) % 2:
            raise ReadError(_IRREGULAR)
        grid, short = read_rows(text, offset, self.layout, above, is_first, is_last)
        grid.sum_above = lambda index: self._sum_above(grid.names[index])
        grid.notes = [note for note in grid.notes if "empty row" not in note]  # a block's count is not the file's
        return Sheet(finished(grid, short, may_have_footer=is_last and self.options.last_row is None))

    def _sum_above(self, name: str) -> float:
        if name not in self._sums:
            self._sums[name] = sum(np.nansum(block.sheet().limits(name)[0]) for block in self.earlier or ())
        return self._sums[name]


def _lines_before(file: io.BufferedReader, offset: int) -> int:
    file.seek(0)
    return sum(file.read(min(BLOCK_BYTES, offset - at)).count(b"\n") for at in range(0, offset, BLOCK_BYTES))


def _line_start(file: io.BufferedReader, offset: int) -> int:
    """Of the first line that begins at or after `offset`."""
    if offset == 0:
        return 0
    file.seek(offset - 1)
    if len(rest := file.readline(BLOCK_BYTES)) == BLOCK_BYTES:
        raise ReadError(_IRREGULAR)
    return offset - 1 + len(rest)


def _row_end(path: str, row: int, layout: Layout) -> int:
    with open(path, "rb") as file:
        lines = (line.decode("latin-1") for line in file)
        next(itertools.islice(records(lines, layout.separator, layout.mark), row - 1, None), None)
        return file.tell()


def blocks_of(path: str, options: Reading) -> list[Block]:
    head, size = signature(path), os.path.getsize(path)
    if head == PARQUET:
        rows, width = _parquet_shape(path)
        rows = min(rows, options.last_row or rows)
        starts = range(0, rows, max(BLOCK_BYTES // (8 * width), 1))
        return [ParquetBlock(path, options, *ends) for ends in itertools.pairwise([*starts, rows])]
    if size <= 2 * BLOCK_BYTES or head.lstrip().startswith(_UNSPLITTABLE) or options.encoding:
        return [Block(path, options)]
    with open(path, "rb") as file:
        top = b"".join(file.readlines(BLOCK_BYTES // 2)[: MOST_COMMENTS + HEAD_ROWS + (options.header_row or 0)])
    layout = from_text(top, None, lambda text: find_layout(text, options))
    if options.last_row is not None:
        size = _row_end(path, options.last_row, layout)
    layout.options = replace(layout.options, last_row=None)  # the blocks end there
    starts = range(0, max(size - BLOCK_BYTES, 0) + 1, BLOCK_BYTES)  # the last block takes the remainder, and any footer
    *earlier, last = (TextBlock(path, options, *ends, layout=layout) for ends in itertools.pairwise([*starts, size]))
    last.earlier = earlier
    return [*earlier, last]
