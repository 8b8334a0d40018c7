"""The gradients of single rows' log-likelihoods, and the sums of their products that a sandwich needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

# The curvature that such a fit reports is the family's own, so a sandwich of it would assume what it is meant to doubt.
AT_A_CORNER = (
    "Robust errors need the likelihood's curvature, and its maximum is on a corner, as a median is. For intervals that "
    "do not assume the family, use the bootstrap that resamples the rows."
)
_CELLS_IN_BLOCK = 1 << 18
_MOST_CELLS = 1 << 22  # clusters times parameters held at once


def score_slices(rows: slice, k: int) -> Iterator[slice]:
    """Runs of these rows whose k scores each are few enough to hold at once."""
    step = max(_CELLS_IN_BLOCK // k, 1)
    return (slice(first, min(first + step, rows.stop)) for first in range(rows.start, rows.stop, step))


@dataclass(frozen=True)
class RowScores:
    """The scores of `size` rows by k coordinates. `blocks` gives some rows at a time, with no weights in."""

    size: int
    k: int
    blocks: Callable[[], Iterable[tuple[slice, np.ndarray]]]
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, table: np.ndarray, weights: np.ndarray | None = None) -> RowScores:
        """From all of them, as (rows, k)."""
        size, k = table.shape
        return cls(size, k, lambda: [(slice(0, size), table)], weights)

    @classmethod
    def by_row(
        cls, scores: Callable[[np.ndarray], np.ndarray], k: int, x: np.ndarray, weights: np.ndarray | None
    ) -> RowScores:
        """From a function of some of the rows `x`."""
        return cls(len(x), k, lambda: ((rows, scores(x[rows])) for rows in score_slices(slice(0, len(x)), k)), weights)

    def products(self) -> np.ndarray:
        """(k, k): the sum over the observations of each one's score times its transpose."""
        total = np.zeros((self.k, self.k))
        for rows, scores in self.blocks():
            total += (scores.T if self.weights is None else scores.T * self.weights[rows]) @ scores
        return total

    def cluster_totals(self, codes: np.ndarray) -> Iterator[np.ndarray]:
        """The sum of the scores in each cluster, for some clusters at a time. The codes run from 0 with no gap."""
        from scipy.sparse import csr_array

        count, step = int(codes.max()) + 1, max(_MOST_CELLS // self.k, self.size // 4 + 1)
        for first in range(0, count, step):
            totals = np.zeros((min(step, count - first), self.k))
            for rows, scores in self.blocks():
                inside = np.flatnonzero((codes[rows] >= first) & (codes[rows] < first + step))
                seen, places = np.unique(codes[rows][inside] - first, return_inverse=True)
                weights = np.ones(len(inside)) if self.weights is None else self.weights[rows][inside]
                totals[seen] += csr_array((weights, (places, inside)), (len(seen), len(scores))) @ scores
            yield totals


class RemoteScores(Protocol):
    """The scores of rows that are not in memory, which are summed where they lie."""

    def products(self) -> np.ndarray:
        """As `RowScores.products`."""

    def gathered(self, clusters: object) -> tuple[RowScores, list[np.ndarray]]:
        """Sums of the scores of rows that share all their keys, and each sum's key in each column of `clusters`."""
