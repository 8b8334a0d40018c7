"""Files too large for memory, and globs, as Dask columns behind the face of a file that was read whole."""

import functools
import os
from collections import Counter
from dataclasses import replace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl

from thetahat.integrations.dask.partitions import in_tree
from thetahat.io.blocks import Block, TextBlock, blocks_of
from thetahat.io.grid import Grid, row_numbers
from thetahat.io.options import ReadError, Reading
from thetahat.io.sheet import Sheet

MOST_LABELS = 1_000_000
_WAYS = {"numbers": float, "limits": float, "sides": float, "flags": float, "labels": object}


def _frame(block: Block, names: list[str], columns: list[str]) -> pd.DataFrame:
    """Dask passes only the `columns` in use, each named as "how name"."""
    wanted = [(how, name) for how, _, name in (column.partition(" ") for column in columns)]
    found = zip(columns, wanted, block.columns(wanted, names), strict=True)
    return pd.DataFrame({key: pd.Series(values, dtype=_WAYS[how], copy=False) for key, (how, _), values in found})


def _size(block: Block) -> int:
    return len(block.sheet())


def _counted(text: pd.Series) -> Counter[str]:
    """In the order in which the labels first occur."""
    return Counter(text.value_counts(sort=False).to_dict())


def _merged(name: str, *counts: Counter[str]) -> Counter[str]:
    total: Counter[str] = Counter()
    for one in counts:
        total.update(one)
    if len(total) > MOST_LABELS:
        raise ReadError(f"Column {name!r} has over {MOST_LABELS:,} distinct values, the limit for streamed labels.")
    return total


def _looked_up(text: pd.Series, distinct: list[str], values: np.ndarray) -> pd.Series:
    """The last of `values` stands for a missing label."""
    return pd.Series(values[pd.Index(distinct, dtype=object).get_indexer(text)], text.index, values.dtype)


class StreamedSheet:
    """What commands ask of a `Sheet`, with Dask columns for arrays.

    Whatever depends on all of a column's labels is settled on its distinct ones, by the code for a whole file.
    """

    def __init__(self, paths: list[str], options: Reading) -> None:
        self._many = len(paths) > 1
        if self._many and options.last_row is not None:
            raise ReadError("--last-row counts the rows of one file, so it does not go with several.")
        self._blocks = [block for path in paths for block in blocks_of(os.path.abspath(path), options)]
        if not self._blocks:
            raise ReadError("The file has no rows of data.")
        self.head = head = self._blocks[0].sheet()
        self.names, self.notes, self.texts = head.names, head.notes, head.texts
        self.find, self.unused, self.default_column = head.find, head.unused, head.default_column
        self.categorical, self.index, self.levels, self.note = head.categorical, head.index, head.levels, head.note
        self.note(f"{len(paths)} files were streamed." if self._many else "The file was streamed.")
        if any(isinstance(block, TextBlock) for block in self._blocks):
            self.note("Any comments, and a last row of totals that add up, were passed over.")
        self.may_have_limits = False
        meta = pd.DataFrame({f"{how} {n}": pd.Series(dtype=kind) for n in self.names for how, kind in _WAYS.items()})
        with dask.config.set({"dataframe.convert-string": False}):
            self._frame = dd.from_map(_frame, self._blocks, names=self.names, meta=meta, enforce_metadata=False)
        self._counts = functools.cache(self._count)

    def _count(self, name: str) -> Counter[str]:
        """One pass, for how often each label occurs."""
        tasks = [dask.delayed(_counted)(part) for part in self.labels(name).to_delayed()]
        counts = in_tree(tasks, functools.partial(_merged, name))
        self.texts.append(list(counts))
        return counts

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        sizes = [dask.delayed(functools.partial(_size, block))() for block in self._blocks]
        return np.cumsum([0, *dask.compute(*sizes)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _place(self, position: int) -> tuple[Block, int]:
        index = int(self._starts.searchsorted(position, "right")) - 1
        return self._blocks[index], position - self._starts[index]

    def row(self, position: int) -> str:
        block, within = self._place(position)
        row = block.sheet(numbered=True).row(within)
        return f"{row} (in {os.path.basename(block.path)})" if self._many else str(row)

    def cell(self, name: str, position: int) -> str:
        block, within = self._place(position)
        return block.sheet().cell(name, within)

    def _distinct(self, name: str, most: int = 0) -> Sheet:
        """A column's distinct labels, then a missing one. With `most`, about so many in the data's proportions."""
        name = self.find(name)
        counts = self._counts(name)
        times = np.ceil(np.array(list(counts.values())) * min(most / max(counts.total(), 1), 1)).clip(1).astype(int)
        text = pl.Series([*np.array(list(counts), dtype=object).repeat(times), None], dtype=pl.String)
        grid = Grid(text.to_frame(), [name], row_numbers(0, len(text)), self.head.notation, self.notes)
        if self.head.is_text(name):
            grid.categorical = self.categorical
        else:  # the labels are numbers, and only here written as text
            grid.notation = replace(grid.notation, has_nulls=False)
        return Sheet(grid)

    def _by_label(self, name: str, values: np.ndarray) -> dd.Series:
        """The column with each label replaced by its entry in `values`, which follow the rows of `_distinct`."""
        look_up = functools.partial(_looked_up, distinct=list(self._counts(self.find(name))), values=values)
        return self.labels(name).map_partitions(look_up, meta=(None, values.dtype), enforce_metadata=False)

    def _read(self, how: str, name: str) -> dd.Series:
        return self._frame[f"{how} {self.find(name)}"].rename(self.find(name))

    def kind(self, name: str) -> str:
        """A column that begins with numbers must go on with them, as `numbers` checks."""
        if self.head.kind(name) == "numbers" and not np.isnan(self.head.limits(name)[0]).all():
            return "numbers"
        return self._distinct(name, MOST_LABELS).kind(name)

    def is_numeric(self, name: str) -> bool:
        return self.head.is_numeric(name)

    def numbers(self, name: str) -> dd.Series:
        return self._read("flags" if self.head.kind(name) == "flags" else "numbers", name)

    def has_limits(self, name: str) -> bool:
        """To spare a pass, only the first block is searched until `may_have_limits` is set."""
        return self.may_have_limits or self.head.has_limits(name)

    def limits(self, name: str) -> tuple[dd.Series, dd.Series]:
        return self._read("limits", name), self._read("sides", name)

    def flags(self, name: str) -> dd.Series:
        return self._read("flags", name)

    def labels(self, name: str) -> dd.Series:
        return self._read("labels", name)

    def is_among(self, name: str, wanted: list[str]) -> dd.Series:
        return self._by_label(name, self._distinct(name).is_among(name, wanted))

    def categories(self, name: str) -> dd.Series:
        return self._by_label(name, self._distinct(name).categories(name))

    def distinct(self, name: str) -> set[str | float]:
        return self._distinct(name).distinct(name)

    def column(self, name: str) -> dd.Series:
        kind = self.kind(name)
        if kind == "labels":
            self.head.refuse_times(name)
        return self._read(kind, name)
