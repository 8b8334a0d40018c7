"""A Parquet file as a grid, with the types that it declares."""

import contextlib
import functools
import io
import json
import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from thetahat.io.cells import Notation
from thetahat.io.grid import Grid, row_numbers
from thetahat.io.options import ReadError, Reading, reason

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ReadError(f"The Parquet file is damaged or cut short: {reason(error)}.") from None


def read_parquet(source: str | bytes, options: Reading, start: int = 0, stop: int | None = None) -> Grid:
    """The rows from index `start` to `stop`. A column is read from the file only once it is asked for."""
    scan = pl.scan_parquet(source, glob=False).slice(start, None if stop is None else stop - start)
    with _reporting_damage():
        schema = scan.collect_schema()
        size = scan.select(pl.len()).collect().item()
        metadata = pl.read_parquet_metadata(io.BytesIO(source) if isinstance(source, bytes) else source)
    index, categoricals = _from_pandas(metadata.get("pandas"))
    names = [name for name in schema if not _UNNAMED_INDEX.fullmatch(name)]

    @functools.cache
    def fetch(position: int) -> pl.Series:
        with _reporting_damage():
            column = scan.select(pl.nth(schema.names().index(names[position]))).collect().to_series()
        return column.cast(pl.String).cast(pl.Float64) if column.dtype.is_decimal() else column  # text rounds once

    @functools.cache
    def levels(position: int) -> list[str] | None:
        name = names[position]
        if isinstance(dtype := schema[name], pl.Enum):
            return dtype.categories.to_list()
        return _dictionary_order(source, name, name in categoricals) if dtype == pl.Categorical else None

    notation = replace(Notation.of(options), has_nulls=True)
    grid = Grid(pl.DataFrame(), names, row_numbers(start, size), notation, fetch=fetch, levels=levels, index=index)
    grid.categorical = categoricals | {name for name in names if schema[name] in (pl.Categorical, pl.Enum)}
    return grid


def _from_pandas(metadata: str | None) -> tuple[set[str], set[str]]:
    """The columns that held a frame's index, and those that were categorical."""
    try:
        described = json.loads(metadata or "")
        index = {name for name in described["index_columns"] if isinstance(name, str)}
        return index, {column["name"] for column in described["columns"] if column["pandas_type"] == "categorical"}
    except (ValueError, KeyError, TypeError):
        return set(), set()


def _dictionary_order(source: str | bytes, name: str, is_from_pandas: bool) -> list[str] | None:
    """The categories in the order that their writer chose, which Polars forgets. None if that order is chance."""
    import pyarrow.parquet

    with _reporting_damage(), open(source, "rb") if isinstance(source, str) else io.BytesIO(source) as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        if not (is_from_pandas or getattr(file.schema_arrow.field(name).type, "ordered", False)):
            return None
        chunks = (
            chunk for group in range(file.num_row_groups) for chunk in file.read_row_group(group, [name])[0].chunks
        )
        return list(dict.fromkeys(label for chunk in chunks for label in chunk.dictionary.to_pylist()))
