"""Run one scene's replicates block by block, and keep only what merges: moments, counts and a bounded sample."""

from __future__ import annotations

import contextlib
import functools
from collections import ChainMap, Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.inference.blocks import generator, mapped
from thetahat.kernels.tiers import compiling
from thetahat.simulation.moments import Moments
from thetahat.simulation.outcomes import Method, Outcome
from thetahat.simulation.scenes import Batch, Scene

KEPT = 10_000  # estimates of each row that the result holds
_KEPT_NUMBERS = 250_000  # the same for predictions, over all points
# What a seed gives depends on these. Long samples take larger blocks, so that a block's fixed cost stays a small share.
_NUMBERS_A_BLOCK, _MOST_A_BLOCK, _ENOUGH_REPLICATES = 1 << 18, 1 << 20, 1024
_BLOCKS_A_TASK = 4
_BLOCKS_A_MERGE = 32


@dataclass
class Tally:
    """The first axis is the estimator, or the pair of them in `differences`."""

    errors: Moments  # (estimators, points)
    differences: Moments  # of squared errors, each the mean over the points
    infinite: np.ndarray  # (estimators, 2): the estimates at -inf and at inf
    intervals: Moments  # (estimators, 3), over the points: the share covered, the mean width, 1 if that is infinite
    failed: list[Counter[str]]
    methods: list[Counter[str]]
    messages: list[dict[str, str]]
    kept: list[np.ndarray]  # pieces of (estimators, points, replicates) estimates

    @classmethod
    def merged(cls, parts: Sequence[Tally]) -> Tally:
        each = range(len(parts[0].failed))
        return cls(
            Moments.merged([part.errors for part in parts]),
            Moments.merged([part.differences for part in parts]),
            np.sum([part.infinite for part in parts], axis=0),
            Moments.merged([part.intervals for part in parts]),
            [sum((part.failed[i] for part in parts if part.failed[i]), Counter()) for i in each],
            [sum((part.methods[i] for part in parts if part.methods[i]), Counter()) for i in each],
            [dict(ChainMap(*(part.messages[i] for part in parts))) for i in each],
            [piece for part in parts for piece in part.kept],
        )


@functools.cache
def _nothing(*shape: int) -> Moments:
    return Moments.of(np.full((*shape, 1), np.nan))


def _differences(errors: np.ndarray) -> Moments:
    """Over the pairs in the order of itertools.combinations, a few at a time."""
    if len(errors) == 1:
        return _nothing(0)
    squares = errors[:, 0] ** 2 if errors.shape[1] == 1 else (errors**2).mean(axis=1)
    parts = [Moments.of(squares[i] - squares[i + 1 :]) for i in range(len(squares) - 1)]
    return Moments(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))


def _intervals(outcomes: Sequence[Outcome], truth: np.ndarray) -> Moments:
    if not (most := max(outcome.ends.shape[2] for outcome in outcomes)):
        return _nothing(len(outcomes), 3)
    table = np.full((len(outcomes), 3, most), np.nan)
    for i, (low, high) in enumerate(outcome.ends for outcome in outcomes):
        width = np.where(high == low, 0, high - low).mean(axis=0)
        covered = ((low <= truth[:, None]) & (truth[:, None] <= high)).mean(axis=0)
        table[i, :, : len(width)] = np.where(np.isnan(width), np.nan, [covered, width, np.isinf(width)])
    return Moments.of(table)


def _tally(outcomes: Sequence[Outcome], truth: np.ndarray, keep: int) -> Tally:
    errors = np.empty((len(outcomes), *outcomes[0].values.shape))
    for own, outcome in zip(errors, outcomes, strict=True):
        np.subtract(outcome.values, truth[:, None], out=own)
    infinite = np.zeros((len(errors), 2), dtype=np.int64)
    if not np.isfinite(errors.sum()):
        lost: Any = np.isnan(errors).any(axis=1)
        np.copyto(errors, np.nan, where=lost[:, None])
        infinite = np.stack([(errors == end).any(axis=1).sum(axis=1) for end in (-np.inf, np.inf)], axis=1)
        for outcome, count in zip(outcomes, lost.sum(axis=1).tolist(), strict=True):
            outcome.failed += Counter(undefined=count - outcome.failed.total())
    return Tally(
        Moments.of(errors),
        _differences(errors),
        infinite,
        _intervals(outcomes, truth),
        [outcome.failed for outcome in outcomes],
        [outcome.methods for outcome in outcomes],
        [outcome.messages for outcome in outcomes],
        [np.array([outcome.values[:, :keep] for outcome in outcomes])] if keep > 0 else [],
    )


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to run any block of one scene."""

    scene: Scene
    methods: Sequence[Method]
    reps: int
    interval_reps: int | None
    root: int

    @property
    def size(self) -> int:
        """Replicates in a block."""
        width = max(self.scene.width, len(self.scene.values), 8)
        return max(_NUMBERS_A_BLOCK // width, min(_MOST_A_BLOCK // width, _ENOUGH_REPLICATES), 1)

    def _outcome(self, method: Method, batch: Batch, first: int, rng: np.random.Generator, advance: Any) -> Outcome:
        count, points = len(batch.x), len(self.scene.values)
        wanted = -(-method.intervals // points) if self.interval_reps is None else self.interval_reps
        intervals = min(max(wanted - first, 0), count)
        if method.piece is None:
            return method(batch, intervals, rng)
        # Each gets the same fresh generator, so that no row depends on which other estimators are in the study.
        outcome, rng = Outcome.blank(points, count, intervals), generator(self.root, self.scene.n, first, 1)
        for start in range(0, count, method.piece):
            own = np.arange(start, min(start + method.piece, count))
            piece = batch.take(slice(start, start + len(own)))
            outcome.put(own, method(piece, int(own.searchsorted(intervals)), rng))
            if advance:
                advance(len(own) / sum(method.piece is not None for method in self.methods))
        return outcome

    def block(self, first: int, advance: Callable[[float], None] | None = None) -> Tally:
        """The tally of the block that starts at replicate `first`."""
        with np.errstate(all="ignore"), compiling("always"):
            rng = generator(self.root, self.scene.n, first, 0)
            batch = self.scene.draw(rng, min(self.size, self.reps - first))
            outcomes = [self._outcome(method, batch, first, rng, advance) for method in self.methods]
            for outcome in outcomes if self.scene.is_angle else ():
                outcome.turn_towards(self.scene.values)
            return _tally(outcomes, self.scene.values, min(KEPT, _KEPT_NUMBERS // len(self.scene.values)) - first)

    def run(self, executor: Any, advance: Callable[[float], None]) -> Tally:
        """Merge every block, in order. `advance` is told of the replicates done."""
        slow = any(method.piece for method in self.methods)
        from_inside = slow and executor is None
        work = functools.partial(self.block, advance=advance if from_inside else None)
        # A sample that fills a block shares its own rows among the threads, and only one is in memory at a time.
        threaded = not slow and self.scene.width <= _MOST_A_BLOCK
        firsts, tallies = range(0, self.reps, self.size), list[Tally]()
        with contextlib.closing(mapped(work, firsts, executor, threaded, 1 if slow else _BLOCKS_A_TASK)) as results:
            for first, tally in zip(firsts, results, strict=True):
                tallies.append(tally)
                if len(tallies) == _BLOCKS_A_MERGE or (len(tallies) > 1 and first == firsts[-1]):
                    with np.errstate(all="ignore"):
                        tallies = [Tally.merged(tallies)]
                if not from_inside:
                    advance(min(self.size, self.reps - first))
        return tallies[0]
