"""Run one scene's replicates block by block, and keep only what merges: moments, counts and a bounded sample."""

from __future__ import annotations

import functools
from collections import Counter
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
_NUMBERS_A_BLOCK = 1 << 17  # what a seed gives depends on it
_BLOCKS_A_TASK = 4


@dataclass
class Tally:
    """The first axis is the estimator, or the pair of them in `differences`. Later blocks merge into the first."""

    errors: Moments  # (estimators, points)
    differences: Moments  # of squared errors, each the mean over the points
    infinite: np.ndarray  # (estimators, 2): the estimates at -inf and at inf
    covered: np.ndarray  # (estimators, 3): replicates with an interval; the sum of their share covered; of its square
    widths: Moments
    unbounded: np.ndarray  # intervals of infinite width
    failed: list[Counter[str]]
    methods: list[Counter[str]]
    messages: list[dict[str, str]]
    kept: list[np.ndarray]  # pieces of (estimators, points, replicates) estimates

    def add(self, other: Tally) -> None:
        self.errors, self.differences = self.errors.merged(other.errors), self.differences.merged(other.differences)
        self.infinite += other.infinite
        self.kept += other.kept
        if other.covered.any():
            self.covered += other.covered
            self.unbounded += other.unbounded
            self.widths = self.widths.merged(other.widths)
        for i, failed in enumerate(other.failed):
            self.failed[i].update(failed)
            self.methods[i].update(other.methods[i])
            self.messages[i] = other.messages[i] | self.messages[i]


def _differences(errors: np.ndarray) -> Moments:
    """Over the pairs in the order of np.triu_indices, a few at a time."""
    squares = errors[:, 0] ** 2 if errors.shape[1] == 1 else (errors**2).mean(axis=1)
    parts = [Moments.of(squares[i] - squares[i + 1 :]) for i in range(max(len(squares) - 1, 1))]
    return Moments(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))


def _tally(outcomes: Sequence[Outcome], truth: np.ndarray, keep: int) -> Tally:
    values = np.array([outcome.values for outcome in outcomes])
    errors, infinite = values - truth[:, None], np.zeros((len(values), 2), dtype=np.int64)
    if not np.isfinite(errors.sum()):
        lost = np.isnan(values).any(axis=1)
        np.copyto(errors, np.nan, where=lost[:, None])
        infinite = np.stack([(errors == end).any(axis=1).sum(axis=1) for end in (-np.inf, np.inf)], axis=1)
        for outcome, count in zip(outcomes, lost.sum(axis=1).tolist(), strict=True):
            outcome.failed += Counter(undefined=count - outcome.failed.total())
    shares, widths = np.full((2, len(values), max(1, *(outcome.ends.shape[2] for outcome in outcomes))), np.nan)
    for i, (low, high) in enumerate(outcome.ends for outcome in outcomes):
        if count := low.shape[1]:
            widths[i, :count] = np.where(high == low, 0, high - low).mean(axis=0)
            inside = ((low <= truth[:, None]) & (truth[:, None] <= high)).mean(axis=0)
            shares[i, :count] = np.where(np.isnan(widths[i, :count]), np.nan, inside)
    known = ~np.isnan(shares)
    shares[~known] = 0
    return Tally(
        Moments.of(errors),
        _differences(errors),
        infinite,
        np.stack([part.sum(axis=1) for part in (known, shares, shares**2)], axis=1),
        Moments.of(widths),
        np.isinf(widths).sum(axis=1),
        [outcome.failed for outcome in outcomes],
        [outcome.methods for outcome in outcomes],
        [outcome.messages for outcome in outcomes],
        [values[:, :, :keep].copy()] if keep > 0 else [],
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
        return max(_NUMBERS_A_BLOCK // max(self.scene.width, len(self.scene.values), 4), 1)

    def _outcome(self, method: Method, batch: Batch, first: int, advance: Callable[[float], None] | None) -> Outcome:
        count, rng = len(batch.x), generator(self.root, self.scene.n, first, 1)
        wanted = -(-method.intervals // len(self.scene.values)) if self.interval_reps is None else self.interval_reps
        intervals = min(max(wanted - first, 0), count)
        if method.piece is None:
            return method(batch, intervals, rng)
        outcome = Outcome.blank(len(self.scene.values), count, intervals)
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
            batch = self.scene.draw(generator(self.root, self.scene.n, first, 0), min(self.size, self.reps - first))
            outcomes = [self._outcome(method, batch, first, advance) for method in self.methods]
            return _tally(outcomes, self.scene.values, min(KEPT, _KEPT_NUMBERS // len(self.scene.values)) - first)

    def run(self, executor: Any, advance: Callable[[float], None]) -> Tally:
        """Merge every block, in order. `advance` is told of the replicates done."""
        slow = any(method.piece for method in self.methods)
        from_inside = slow and executor is None
        work = functools.partial(self.block, advance=advance if from_inside else None)
        # A sample that fills a block shares its own rows among the threads, and only one is in memory at a time.
        threaded = not slow and self.scene.width <= 8 * _NUMBERS_A_BLOCK
        firsts, total = range(0, self.reps, self.size), None
        for first, tally in zip(
            firsts, mapped(work, firsts, executor, threaded, 1 if slow else _BLOCKS_A_TASK), strict=True
        ):
            if total is None:
                total = tally
            else:
                with np.errstate(all="ignore"):
                    total.add(tally)
            if not from_inside:
                advance(min(self.size, self.reps - first))
        assert total is not None
        return total
