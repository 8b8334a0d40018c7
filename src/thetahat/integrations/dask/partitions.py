"""Arguments that hold Dask columns, seen one partition at a time, and passes over all the partitions."""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np

from thetahat.errors import NO_ROWS, DataError, is_lazy
from thetahat.inputs.columns import Deferred
from thetahat.inputs.containers import as_array, column_keys, holds_times, index_of, is_a
from thetahat.inputs.pairing import paired
from thetahat.kernels.blas import one_thread

_FAN_IN = 16  # results that one task adds
# In the names of the inner tasks of a frame's shuffle: on disk, by tasks, and between workers. Persisting drops them.
_SHUFFLES = ("shuffle-partition", "split-taskshuffle", "shuffle-barrier")
_ALIGN = "Take them from one Dask frame, or give Dask arrays the same chunks."

Values = dict[str, Any]  # the arguments, with one partition's rows in place of each Dask collection


@dataclass(frozen=True)
class _Slot:
    """Stands for a column in the arguments."""

    place: int


def _mapped(value: Any, leaf: Callable[[Any], Any], deferred: Callable[..., Any]) -> Any:
    if isinstance(value, Deferred):
        return deferred(value.make, _mapped(value.args, leaf, deferred))
    if isinstance(value, Mapping):
        return {name: _mapped(one, leaf, deferred) for name, one in value.items()}
    if isinstance(value, tuple) or (isinstance(value, list) and len(value) == 2):
        return tuple(_mapped(one, leaf, deferred) for one in value)
    return leaf(value)


def filled(template: Values, columns: Sequence[Any]) -> Values:
    """The arguments, given some rows of each column."""
    return _mapped(template, lambda v: columns[v.place] if isinstance(v, _Slot) else v, lambda make, args: make(*args))


def taken(columns: Sequence[Any], rows: np.ndarray) -> tuple[Any, ...]:
    return tuple(column[rows] if index_of(column) is None else column.take(rows) for column in columns)


def _bundle(*columns: Any) -> tuple[Any, ...]:
    return columns


def _arrays(columns: list[Any]) -> list[list[Any]]:
    """The blocks of rows of each array, alike in length if their lengths are known."""
    import dask.array as da

    chunks = next((c.chunks[0] for c in columns if is_lazy(c) and c.ndim and not np.isnan(c.shape[0])), None)
    blocks = []
    for column in columns:
        if not is_lazy(column):
            if column_keys(column) and holds_times(column):
                raise DataError("A frame in memory cannot hold dates beside Dask data. Make it a Dask frame too.")
            column = da.from_array(as_array(column, "A column"), chunks=-1, name=False)
        if column.ndim not in (1, 2):
            raise DataError(f"A Dask array must be a column or a table, but its shape is {column.shape}.")
        wanted: dict[int, Any] = {1: -1} if column.ndim == 2 else {}
        if chunks and not np.isnan(column.shape[0]):
            if column.shape[0] != sum(chunks):
                raise DataError(f"The lengths differ: one column has {sum(chunks)} rows and another {column.shape[0]}.")
            wanted[0] = chunks
        blocks.append((column.rechunk(wanted) if wanted else column).to_delayed().ravel().tolist())
    return blocks


def _is_frame(column: Any) -> bool:
    return any(is_a(column, "dask.dataframe", kind) for kind in ("Series", "DataFrame"))


def _shuffles(column: Any) -> frozenset[Any]:
    """The tasks behind a column that deal rows out among partitions, in an order which is not repeatable."""
    graph = column.__dask_graph__() if is_lazy(column) else ()
    return frozenset(key for key in graph if any(word in dask.utils.key_split(key) for word in _SHUFFLES))


def _refuse_reshuffled(arrays: list[Any], has_frames: bool) -> None:
    """Each array that is taken from a shuffled frame has a shuffle of its own, and so its own order of rows."""
    if len(arrays) + has_frames < 2:
        return
    shuffles = set(map(_shuffles, arrays))
    if any(shuffles) and (has_frames or len(shuffles) > 1):
        raise DataError(
            "A Dask array comes from a frame that was shuffled, sorted or merged, which Dask would do again for each "
            "array, leaving their rows in different orders. Pass columns of the frame itself, without .values, or "
            "call .persist() on the frame before taking arrays from it."
        )


def _blocks(columns: list[Any]) -> list[Any]:
    """For each partition, a delayed tuple of its rows of every column."""
    framed = [j for j, column in enumerate(columns) if _is_frame(column)]
    others = [j for j in range(len(columns)) if j not in framed]
    for column in (columns[j] for j in others):
        if is_lazy(column) and not is_a(column, "dask.array", "Array"):
            raise DataError(f"Pass a Dask array, Series or DataFrame, not a {type(column).__name__}.")
    _refuse_reshuffled([columns[j] for j in others], bool(framed))
    has_lengths = any(is_lazy(columns[j]) and not np.isnan(columns[j].shape[0]) for j in others)
    if not has_lengths and not all(map(is_lazy, columns)):
        raise DataError(
            "A column in memory cannot be matched to Dask partitions whose lengths are unknown. Make it a column of "
            "the Dask frame."
        )
    blocks = _arrays([columns[j] for j in others]) if others else []
    if len({*(columns[j].npartitions for j in framed), *map(len, blocks)}) > 1:
        raise DataError(f"The Dask columns have different numbers of partitions. {_ALIGN}")
    together: list[Any] = [()] * len(blocks[0]) if blocks else []
    if framed:  # as one expression, so that a file is read once, and a shuffle orders every column alike
        first, *rest = (columns[j] for j in framed)
        options = {"meta": (None, object), "enforce_metadata": False, "align_dataframes": False}
        together = first.map_partitions(_bundle, *rest, **options).to_delayed()
    order = np.argsort(framed + others).tolist()
    return [dask.delayed(_in_order)(order, *parts) for parts in zip(together, *blocks, strict=True)]


def _in_order(order: list[int], framed: tuple[Any, ...], *arrays: Any) -> tuple[Any, ...]:
    columns = (*framed, *arrays)
    if len({column.shape[0] for column in columns}) > 1:
        raise DataError(f"The Dask columns are not divided alike, so their rows cannot be matched. {_ALIGN}")
    try:
        paired({str(j): column for j, column in enumerate(framed)})
    except DataError:
        raise DataError(f"The Dask columns have their rows in different orders. {_ALIGN}") from None
    return tuple(columns[j] for j in order)


@dataclass(frozen=True)
class Partition:
    """Some rows, as the columns that fill a template. `start` numbers the first, and is 0 during the survey."""

    template: Values
    columns: tuple[Any, ...]
    start: int = 0

    def __len__(self) -> int:
        return self.columns[0].shape[0]

    @functools.cached_property
    def values(self) -> Values:
        return filled(self.template, self.columns)


@dataclass(frozen=True)
class _Visit:
    """What a task does with its partition. Dask holds one copy for a whole pass."""

    work: Callable[[Partition], Any]
    template: Values

    def survey(self, columns: tuple[Any, ...]) -> list[tuple[int, Any]]:
        part = Partition(self.template, columns)
        try:
            with np.errstate(all="ignore"):
                return [(len(part), self.work(part) if len(part) else None)]
        except DataError as error:  # its row has a number only once the partitions before it are counted
            return [(len(part), error)]

    def again(self, columns: tuple[Any, ...], start: int, size: int) -> Any:
        part = Partition(self.template, columns, start)
        if len(part) != size:
            raise DataError(
                f"The data changed during the fit: a partition had {size} rows and now has {len(part)}. Every pass "
                f"computes them again, so write them to files or call .persist() first."
            )
        try:
            with np.errstate(all="ignore"):
                return self.work(part)
        except DataError as error:
            raise error.renumbered(start.__add__) from None


def _added(*terms: Any) -> Any:
    return functools.reduce(operator.add, terms)


def _listed(prune: Callable[[list[Any]], list[Any]], *lists: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
    sizes, found = zip(*_added(*lists), strict=True)
    return list(zip(sizes, prune(list(found)), strict=True))


def in_tree(tasks: list[Any], add: Callable[..., Any] = _added) -> Any:
    """The sum, taken on the workers in an order that depends on the data alone."""
    while len(tasks) > 1:
        tasks = [dask.delayed(add)(*tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
    with one_thread():  # the local scheduler's threads each call BLAS
        return tasks[0].compute()


class Partitions:
    """Arguments by name, in which columns are Dask collections. `survey` must be the first pass."""

    def __init__(self, **arguments: Any) -> None:
        self._arguments = arguments
        columns: list[Any] = []

        def slot(value: Any) -> Any:
            if not is_lazy(value) and (value is None or isinstance(value, str | numbers.Real) or not np.ndim(value)):
                return value
            columns.append(value)
            return _Slot(len(columns) - 1)

        self.template: Values = _mapped(arguments, slot, Deferred)
        paired({f"column {j}": column for j, column in enumerate(columns)})
        self._blocks = _blocks(columns)
        self.token: str = dask.base.tokenize(repr(self.template), columns)
        self.starts = np.zeros(1, dtype=np.int64)  # of each partition's rows, then their count

    def __len__(self) -> int:
        return len(self._blocks)

    def beside(self, **more: Any) -> Partitions:
        """The same rows, as surveyed, with further columns."""
        wider = Partitions(**self._arguments, **more)
        if len(wider) != len(self):
            raise DataError(f"The Dask columns have different numbers of partitions. {_ALIGN}")
        wider.starts = self.starts
        return wider

    def _shared(self, work: Callable[[Partition], Any]) -> Any:
        return dask.delayed(_Visit(work, self.template), traverse=False)

    def survey(self, work: Callable[[Partition], Any], prune: Callable[[list[Any]], Any] = list) -> dict[int, Any]:
        """Count the rows, and return by partition what `work` makes of each that has any.

        On their way here, `prune` may thin a list of neighbouring results, among which are errors and None.
        """
        visit = self._shared(work)
        tasks = [dask.delayed(_Visit.survey)(visit, block) for block in self._blocks]
        sizes, found = zip(*in_tree(tasks, functools.partial(_listed, prune)), strict=True)
        self.starts = np.cumsum([0, *sizes])
        if not self.starts[-1]:
            raise DataError(NO_ROWS)
        for start, one in zip(self.starts.tolist(), found, strict=False):
            if isinstance(one, DataError):
                raise one.renumbered(start.__add__)
        return {index: one for index, one in enumerate(found) if one is not None}

    def tasks(self, work: Callable[[Partition], Any], among: Iterable[int]) -> Iterator[Any]:
        visit, starts = self._shared(work), self.starts.tolist()
        for i in among:
            yield dask.delayed(_Visit.again)(visit, self._blocks[i], starts[i], starts[i + 1] - starts[i])

    def total(self, work: Callable[[Partition], Any], among: Iterable[int]) -> Any:
        """The sum of `work` over some partitions."""
        return in_tree(list(self.tasks(work, among)))
