"""Observations of one number, for one sample or for many end to end."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from thetahat.families.summary import Summary
from thetahat.kernels.sums import Segments, ranges

GOLDEN = 0.6180339887498949  # its multiples fill the unit interval evenly, and never repeat


@dataclass(frozen=True, eq=False)
class Sample:
    """Sample i is rows offsets[i] to offsets[i + 1], and none is empty. Arrays are contiguous floats, one entry a row.

    A row is exact where `upper` is None or equals `x`; otherwise the value lies in (x, upper], and either end may be
    infinite. A row could only have been observed within `window`, whose ends are each one number or one a row.
    """

    x: np.ndarray
    offsets: np.ndarray
    upper: np.ndarray | None = None
    weights: np.ndarray | None = None  # positive
    trials: np.ndarray | None = None
    window: tuple[float | np.ndarray, float | np.ndarray] | None = None
    step: float = 0.0  # if values were rounded, the width of the intervals that stand for them

    @classmethod
    def of_table(cls, x: np.ndarray) -> Sample:
        """Exact values, one sample a row."""
        return cls(np.ascontiguousarray(x, dtype=float).ravel(), np.arange(len(x) + 1) * x.shape[1])

    @property
    def is_plain(self) -> bool:
        return self.upper is None and self.window is None

    @functools.cached_property
    def is_whole(self) -> bool:
        """Whether every value and every number of trials is a whole number."""
        return all(c is None or (np.floor(c) == c).all() for c in (self.x, self.upper, self.trials))

    @property
    def is_rounded(self) -> np.ndarray:
        """Which rows stand for a rounded value, the one at their middle."""
        if not self.step or self.upper is None:
            return np.zeros(len(self.x), dtype=bool)
        return np.isclose(self.upper - self.x, self.step, rtol=1e-3, atol=0)

    @property
    def notes(self) -> list[str]:
        return [f"The values were taken as rounded to the nearest {self.step:.6g}."] if self.step else []

    def as_recorded(self) -> Sample:
        """With each rounded value as it was written down, and not as its interval."""
        if self.upper is None or not (rounded := self.is_rounded).any():
            return self
        x, upper = self.x.copy(), self.upper.copy()
        x[rounded] = upper[rounded] = (x[rounded] + upper[rounded]) / 2
        return replace(self, x=x, upper=None if rounded.all() else upper, step=0.0)

    def take(self, rows: np.ndarray | slice, offsets: np.ndarray | None = None) -> Sample:
        """These rows, as one sample unless `offsets` divides them."""
        upper, weights, trials = (None if c is None else c[rows] for c in (self.upper, self.weights, self.trials))
        window = None
        if self.window:
            low, high = (end[rows] if isinstance(end, np.ndarray) else end for end in self.window)
            window = low, high
        x = self.x[rows]
        offsets = np.array([0, len(x)]) if offsets is None else offsets
        return Sample(x, offsets, upper, weights, trials, window, self.step)

    def thinned(self, count: int, order: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """About `count` rows of one sample that stand for all, and the weight that each stands for.

        They are evenly spaced in weight along `order`. Without one the gaps are uneven, so as to miss no cycle.
        """
        places = (np.arange(count) + (np.arange(count) * GOLDEN % 1 if order is None else 0.5)) / count
        if self.weights is None:
            total, positions = float(len(self.x)), (places * len(self.x)).astype(np.int64)
        else:
            running = np.cumsum(self.weights if order is None else self.weights[order])
            total, positions = running[-1], running.searchsorted(places * running[-1])
        positions, repeats = np.unique(positions, return_counts=True)
        return positions if order is None else order[positions], repeats * (total / count)

    def select(self, samples: np.ndarray) -> Sample:
        """These samples, as a batch."""
        sizes = self.offsets[samples + 1] - self.offsets[samples]
        return self.take(ranges(self.offsets[samples], sizes), np.concatenate([[0], np.cumsum(sizes)]))

    def segments(self, columns: Mapping[str, np.ndarray], mask: np.ndarray | None = None) -> Segments:
        """Columns with one entry a row, plus any trials, keeping the rows in `mask`."""
        columns = columns if self.trials is None else {**columns, "trials": self.trials}
        if mask is None:
            return Segments(columns, self.weights, self.offsets)
        rows = np.flatnonzero(mask)
        weights = None if self.weights is None else self.weights.take(rows)
        return Segments({name: c.take(rows) for name, c in columns.items()}, weights, rows.searchsorted(self.offsets))

    @functools.cached_property
    def summary(self) -> Summary:
        """Statistics of `x`. They describe the data only if no row is censored."""
        return Summary(self.segments({"x": self.x}))

    def seen_between(self, discrete: bool) -> tuple[np.ndarray, np.ndarray]:
        """The window of each row as (low, high]. For counts, whose window includes its lower end, low moves down."""
        assert self.window is not None
        low, high = (np.broadcast_to(end, self.x.shape) for end in self.window)
        return np.ceil(low) - 1 if discrete else low, high

    def points(self, low: float, high: float, discrete: bool = False) -> np.ndarray:
        """A stand-in for each row, inside the support (low, high): the value, an interval's middle, or its one end."""
        if self.upper is None:
            return self.x
        least = np.where(self.x < self.upper, np.floor(self.x) + 1, self.x) if discrete else self.x
        left, right = np.maximum(least, low), np.minimum(self.upper, high)
        with np.errstate(invalid="ignore"):
            return np.where(right == np.inf, left, np.where(left == -np.inf, right, left / 2 + right / 2))
