"""Open a command's file, streamed if it is large or a glob."""

from __future__ import annotations

import contextlib
import glob
import importlib.util
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from thetahat.cli.arguments import FileOptions
from thetahat.cli.source import Source
from thetahat.errors import DataError, require
from thetahat.io.blocks import blocks_of, loaded_bytes
from thetahat.io.options import LimitError, Reading
from thetahat.io.reading import read
from thetahat.kernels.tiers import compiling

if TYPE_CHECKING:
    from dask.dataframe import Series

    from thetahat.io.streamed import StreamedSheet  # noqa: F401

STREAMED_FROM = 1 << 30  # bytes of table; reading one whole takes several times as much memory
_CONNECT_SECONDS = 10


def paths_of(file: str) -> list[str]:
    """The files that a name or a glob stands for."""
    return sorted(filter(os.path.isfile, glob.glob(file, recursive=True))) if _is_glob(file) else [file]


def _is_glob(file: str) -> bool:
    return not os.path.exists(file) and glob.escape(file) != file


def _is_large(file: str, reading: Reading) -> bool:
    if not os.path.isfile(file) or loaded_bytes(file) <= STREAMED_FROM or not importlib.util.find_spec("dask"):
        return False
    return reading.last_row is None and len(blocks_of(file, reading)) > 1


def with_file(file: str, options: FileOptions, job: Callable[[Source], None], labels: Sequence[str] = ()) -> None:
    """Run `job` on the file. `labels` are known to be values in it."""
    reading = options.reading(labels)
    if not (options.stream or options.scheduler or _is_glob(file) or _is_large(file, reading)):
        return job(Source(read(file, reading)))
    require("dask.dataframe", "dask")
    from thetahat.io.streamed import StreamedSheet

    if file == "-":
        raise DataError("Streaming reads files several times over, so it takes no standard input.")
    if not (paths := paths_of(file)):
        raise DataError(f"No file matches {file!r}.")
    sheet = StreamedSheet(paths, reading)
    with compiling("auto"), _workers(options.scheduler):  # unlike most commands, this one earns back the compiling
        try:
            return job(StreamedSource(sheet))
        except LimitError:  # the first block had no censored value, but a later one has
            sheet.may_have_limits = True
            return job(StreamedSource(sheet))


@contextlib.contextmanager
def _workers(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:  # each thread holds a block, and Polars has threads of its own
        workers = require("dask", "dask").config.set(num_workers=min(os.cpu_count() or 1, 8))
    else:
        try:
            workers = require("distributed", "dask").Client(scheduler, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise DataError(f"Cannot connect to the Dask scheduler at {scheduler!r}: {error}") from None
    with workers:
        yield


class StreamedSource(Source["StreamedSheet"]):
    """The few operations on columns that Dask spells otherwise than NumPy."""

    def everywhere(self, mask: Series) -> bool:
        return bool(mask.partitions[0].all().compute() and mask.all().compute())

    def first(self, mask: Series) -> int | None:
        def summary(part: Any) -> Any:
            return type(part)([len(part), part.to_numpy().argmax() if part.any() else -1])

        sizes, places = mask.map_partitions(summary, meta=(None, int)).compute().to_numpy().reshape(-1, 2).T
        hits = (sizes.cumsum() - sizes + places)[places >= 0]
        return int(hits[0]) if len(hits) else None

    def replaced(self, column: Series, mask: Series, other: Series | float) -> Series:
        return column.mask(mask, other)

    def _in_order(self, labels: Series, levels: Sequence[str | float]) -> Series:
        import pandas as pd

        return labels.astype(pd.CategoricalDtype(levels, ordered=True))
