"""Files too large for memory, and globs, as Dask columns behind the face of a file that was read whole."""

import contextlib
import functools
import glob
import importlib.util
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from thetahat.cli.arguments import Reading
from thetahat.cli.blocks import Block, TextBlock, blocks_of, loaded_bytes
from thetahat.cli.layout import Grid, row_numbers
from thetahat.cli.sheet import Sheet, stands_out
from thetahat.cli.source import Source
from thetahat.errors import DataError, require
from thetahat.kernels.tiers import compiling

STREAMED_FROM = 1 << 30  # bytes of table; reading one whole takes several times as much memory
MOST_LABELS = 1_000_000
_LOOKED_AT_FROM = 1 << 20  # bytes of file
_WAYS = {"numbers": float, "flags": float, "labels": object}
_CONNECT_SECONDS = 10


def paths_of(file: str) -> list[str]:
    """The files that a name or a glob stands for."""
    return sorted(filter(os.path.isfile, glob.glob(file, recursive=True))) if _is_glob(file) else [file]


def _is_glob(file: str) -> bool:
    return not os.path.exists(file) and glob.escape(file) != file


def _is_large(file: str, reading: Reading) -> bool:
    if not os.path.isfile(file) or os.path.getsize(file) < _LOOKED_AT_FROM or not importlib.util.find_spec("dask"):
        return False
    can_stream = reading.last_row is None and len(blocks_of(file, reading)) > 1
    return can_stream and loaded_bytes(file) > STREAMED_FROM


@contextlib.contextmanager
def opened(file: str, reading: Reading) -> Iterator[Source]:
    """A command's file, streamed if it is large or a glob, or if that is asked for."""
    if not (reading.stream or reading.scheduler or _is_glob(file) or _is_large(file, reading)):
        yield Source(file, reading)
        return
    require("dask.dataframe", "dask")
    with contextlib.ExitStack() as stack:
        source = StreamedSource(file, reading)
        stack.enter_context(compiling("auto"))  # unlike most commands, this one earns back the wait
        if reading.scheduler:
            try:
                stack.enter_context(require("distributed", "dask").Client(reading.scheduler, timeout=_CONNECT_SECONDS))
            except (OSError, ValueError) as error:
                raise DataError(f"Cannot connect to the Dask scheduler at {reading.scheduler!r}: {error}") from None
        else:  # each thread holds a block, and Polars has threads of its own
            stack.enter_context(require("dask", "dask").config.set(num_workers=min(os.cpu_count() or 1, 8)))
        yield source


def _frame(block: Block, names: list[str], columns: list[str]) -> Any:
    """Dask passes only the `columns` in use, each named as "how name"."""
    import pandas as pd

    wanted = [(how, name) for how, _, name in (column.partition(" ") for column in columns)]
    found = zip(columns, wanted, block.columns(wanted, names), strict=True)
    return pd.DataFrame({key: pd.Series(values, dtype=_WAYS[how], copy=False) for key, (how, _), values in found})


def _counted(text: Any) -> Counter[str]:
    """In the order in which the labels first occur."""
    return Counter(text.value_counts(sort=False).to_dict())


def _merged(name: str, *counts: Counter[str]) -> Counter[str]:
    total: Counter[str] = Counter()
    for one in counts:
        total.update(one)
    if len(total) > MOST_LABELS:
        raise DataError(f"Column {name!r} has over {MOST_LABELS:,} distinct values, the limit for streamed labels.")
    return total


def _looked_up(text: Any, distinct: list[str], values: np.ndarray) -> Any:
    """The last of `values` stands for a missing label."""
    import pandas as pd

    return pd.Series(values[pd.Index(distinct, dtype=object).get_indexer(text)], text.index, values.dtype)


class StreamedSheet:
    """What commands ask of a `Sheet`, with Dask columns for arrays."""

    def __init__(self, file: str, reading: Reading) -> None:
        import dask
        import dask.dataframe as dd
        import pandas as pd

        if file == "-" or reading.last_row is not None:
            raise DataError("Streaming reads files several times over, and takes no standard input and no --last-row.")
        if not (paths := paths_of(file)):
            raise DataError(f"No file matches {file!r}.")
        self._blocks = [block for path in paths for block in blocks_of(os.path.abspath(path), reading)]
        if not self._blocks:
            raise DataError("The file has no rows of data.")
        self._head, self._many = self._blocks[0].sheet(), len(paths) > 1
        self.names, self.find, self.default_column = self._head.names, self._head.find, self._head.default_column
        self.notes = [
            *self._head.notes,
            f"{len(paths)} files were streamed." if self._many else "The file was streamed.",
        ]
        meta = pd.DataFrame({f"{how} {n}": pd.Series(dtype=kind) for n in self.names for how, kind in _WAYS.items()})
        with dask.config.set({"dataframe.convert-string": False}):
            arguments = {"names": self.names, "meta": meta, "enforce_metadata": False}
            self._frame = dd.from_map(_frame, self._blocks, **arguments)
        self.counts = functools.cache(self._counts)

    def _counts(self, name: str) -> Counter[str]:
        """One pass, for how often each label occurs."""
        import dask

        from thetahat.integrations.dask.partitions import in_tree

        tasks = [dask.delayed(_counted)(part) for part in self.labels(name).to_delayed()]
        return in_tree(tasks, functools.partial(_merged, name))

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        import dask

        return np.cumsum([0, *dask.compute(*(dask.delayed(_size)(block) for block in self._blocks))])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def row(self, position: int) -> str:
        block = self._blocks[index := int(self._starts.searchsorted(position, "right")) - 1]
        row = block.sheet(numbered=True).row(position - self._starts[index])
        return f"{row} (in {os.path.basename(block.path)})" if self._many else str(row)

    def as_sheet(self, name: str, most: int = 0) -> Sheet:
        """A column's distinct labels, then a missing one. With `most`, about so many in the data's proportions."""
        counts = self.counts(self.find(name))
        times = np.ceil(np.array(list(counts.values())) * min(most / max(counts.total(), 1), 1)).clip(1).astype(int)
        text = pl.Series([*np.array(list(counts), dtype=object).repeat(times), None], dtype=pl.String)
        return Sheet(Grid(text.to_frame(), [self.find(name)], row_numbers(0, len(text))), self._head.notation)

    def kind(self, name: str) -> str:
        """A column that begins with numbers must go on with them, as `numbers` checks."""
        if self._head.kind(name) == "numbers" and not np.isnan(self._head.numbers(name)).all():
            return "numbers"
        return self.as_sheet(name, MOST_LABELS).kind(name)

    def numbers(self, name: str) -> Any:
        if self._head.kind(name) == "flags":
            return self.flags(name)
        column = self._frame[f"numbers {self.find(name)}"]
        for index, block in enumerate(self._blocks):
            if isinstance(block, TextBlock) and block.stop == os.path.getsize(block.path):
                self._refuse_total(self.find(name), column, index)
        return column

    def _refuse_total(self, name: str, column: Any, last: int) -> None:
        """As for a whole file. Only a last value far above the first ones costs a pass."""
        path = self._blocks[last].path
        first = next(index for index, block in enumerate(self._blocks) if block.path == path)
        top, end = (self._blocks[index].columns([("numbers", name)], self.names)[0] for index in (first, last))
        if len(end) and stands_out(end[-1], top):
            total = column.partitions[first : last + 1].sum().compute() - end[-1]
            if abs(total - end[-1]) <= 1e-9 * abs(end[-1]):
                raise DataError(
                    f"In {path!r}, column {name!r} ends with {end[-1]:.15g}, the sum of the values above it. If that "
                    f"is a total, remove the row; if not, move it."
                )

    def flags(self, name: str) -> Any:
        return self._frame[f"flags {self.find(name)}"]

    def labels(self, name: str) -> Any:
        return self._frame[f"labels {self.find(name)}"]

    def by_label(self, name: str, values: np.ndarray) -> Any:
        """The column with each label replaced by its entry in `values`, which follow the rows of `as_sheet`."""
        look_up = functools.partial(_looked_up, distinct=list(self.counts(self.find(name))), values=values)
        return self.labels(name).map_partitions(look_up, meta=(None, values.dtype), enforce_metadata=False)

    def categories(self, name: str) -> Any:
        return self.by_label(name, self.as_sheet(name).categories(name))

    def column(self, name: str) -> Any:
        return getattr(self, self.kind(name))(name)


def _size(block: Block) -> int:
    return len(block.sheet())


class StreamedSource(Source):
    """Whatever depends on all of a column's labels is settled on its distinct ones, by the code for a whole file."""

    def __init__(self, file: str, reading: Reading) -> None:
        self.sheet: Any = StreamedSheet(file, reading)
        self.roles = {}

    def everywhere(self, mask: Any) -> bool:
        return bool(mask.partitions[0].all().compute() and mask.all().compute())

    def distinct(self, name: str) -> set[Any]:
        return self._few(name).distinct(name)

    def keys(self, given: list[str] | None) -> Any:
        first, *others = (self.sheet.categories(self._use("by", name)) for name in self.names(given))
        return first.to_frame("0").assign(**{str(j): one for j, one in enumerate(others, 1)}) if others else first

    def _flags(self, role: str, text: str) -> Any:
        name, _, label = text.rpartition("=")
        if self.has(text) or not (name and label):
            return super()._flags(role, text)
        return self.sheet.by_label(name, self._few(name)._flags(role, text))

    def _few(self, name: str) -> Source:
        """The source of a file that has each of a column's labels once."""
        few = Source.__new__(Source)
        few.sheet, few.roles = self.sheet.as_sheet(name), self.roles
        return few
