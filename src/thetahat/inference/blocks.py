"""Replicates in fixed, separately seeded blocks, so that one seed gives one answer wherever the blocks are run."""

import itertools
import numbers
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from thetahat.errors import DataError
from thetahat.kernels import threads

T = TypeVar("T")
R = TypeVar("R")
_BLOCKS_A_THREAD = 8  # between two reports of progress
_MOST_THREADS = 8  # each holds a block in memory, and more would mostly wait for the interpreter
_IN_FLIGHT = 256  # tasks that an executor holds at once


def whole_number(value: Any, name: str, least: int) -> int:
    """A count that the user gave. 1e6 is one too."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= float(value) < 2**62 or value % 1:
        raise DataError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(float(value))


def root_seed(seed: Any) -> int:
    """The number from which every block's generator comes. None gives a new one each time."""
    try:
        return int.from_bytes(np.random.default_rng(seed).bytes(16), "little")
    except (TypeError, ValueError):
        raise DataError(f"seed must be a whole number, 0 or more, or a NumPy generator, not {seed!r}.") from None


def generator(root: int, *key: int) -> np.random.Generator:
    """The generator of the block that `key` names, independent of every other."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(root, spawn_key=key)))  # NumPy's fastest


def _runs(items: Iterable[T], size: int) -> Iterator[list[T]]:
    source = iter(items)
    return iter(lambda: list(itertools.islice(source, size)), [])


def _each(work: Callable[[T], R], blocks: Sequence[T]) -> list[R]:
    return [work(block) for block in blocks]


def _on_threads(work: Callable[[T], R], blocks: Sequence[T]) -> list[R]:
    """Each thread takes the next block that is left. An error or Ctrl-C in one leaves none for the others."""
    left, done = deque(enumerate(blocks)), {}

    def take(first: int, last: int) -> None:
        try:
            while True:
                try:
                    place, block = left.popleft()
                except IndexError:
                    return
                done[place] = work(block)
        finally:
            left.clear()

    threads.share(take, len(blocks), _MOST_THREADS)
    return [done[place] for place in range(len(blocks))]


def _on_executor(work: Callable[[T], R], tasks: Iterator[list[T]], executor: Any) -> Iterator[R]:
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    if isinstance(executor, type) or not hasattr(executor, "submit"):
        raise DataError(f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}.")
    pending: deque[Any] = deque()
    try:
        while True:
            for task in itertools.islice(tasks, _IN_FLIGHT - len(pending)):
                pending.append(executor.submit(_each, work, task))
            if not pending:
                return
            yield from pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def mapped(
    work: Callable[[T], R], blocks: Iterable[T], executor: Any = None, threaded: bool = False, together: int = 1
) -> Generator[R, None, None]:
    """work(block) for each block, in order, with a bounded number of results held at once.

    An executor gets `together` blocks a task. Without one they run here, on the package's threads if `threaded`.
    """
    if executor is not None:
        yield from _on_executor(work, _runs(blocks, together), executor)
    elif not threaded:
        yield from map(work, blocks)
    else:
        rest = iter(blocks)
        yield from map(work, itertools.islice(rest, 1))  # alone, so that it derives and compiles what the others need
        for run in _runs(rest, _BLOCKS_A_THREAD * min(threads.count(), _MOST_THREADS)):
            yield from _on_threads(work, run)
