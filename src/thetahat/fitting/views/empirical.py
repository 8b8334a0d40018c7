"""The distribution of the data with no family assumed: empirical, Kaplan-Meier's or Turnbull's."""

from typing import NamedTuple

import numpy as np

from thetahat.likelihood.sample import Sample

_MOST_ENDS = 256  # of the intervals in Turnbull's estimate, when there are many rows
_EXACT_ROWS, _STEPS = 2000, 2000


class Empirical(NamedTuple):
    """Masses that lie in the rising intervals `left` to `right`, which are points except in Turnbull's estimate.

    `cdf` is reached at each `right`, having been `start` before the first. Censoring can leave it short of 1.
    `size` is the number of exact values that would estimate it as well, or None where that is unknown.
    """

    name: str
    left: np.ndarray
    right: np.ndarray
    cdf: np.ndarray
    size: np.ndarray | None
    start: float = 0.0

    @property
    def before(self) -> np.ndarray:
        return np.append(self.start, self.cdf[:-1])

    def at(self, x: np.ndarray) -> np.ndarray:
        """The share at or below each x, with each mass spread evenly over its interval."""
        i = self.left.searchsorted(x, "right") - 1
        left, right, before = self.left[i], self.right[i], self.before[i]
        inside = np.divide(x - left, right - left, out=np.ones(len(i)), where=(i >= 0) & (x < right))
        return np.where(i < 0, self.start, before + inside * (self.cdf[i] - before))

    def quantile(self, shares: list[float]) -> np.ndarray:
        """Among the masses that have a known place."""
        return self.right[self.cdf.searchsorted(self.start + (self.cdf[-1] - self.start) * np.array(shares))]


def _totals(x: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and the weight of each."""
    if weights is None:
        return np.unique(x, return_counts=True)
    values, index = np.unique(x, return_inverse=True)
    return values, np.bincount(index, weights)


def of_values(x: np.ndarray, weights: np.ndarray | None = None) -> Empirical:
    values, counts = _totals(x, weights)
    running = counts.cumsum()
    return Empirical("Data", values, values, running / running[-1], np.broadcast_to(running[-1], len(values)))


def _kaplan_meier(x: np.ndarray, event: np.ndarray, weights: np.ndarray | None, entry: np.ndarray) -> Empirical:
    """A row is at risk from its entry up to x, both included."""

    def weight_from(ends: np.ndarray, side: str) -> np.ndarray:
        values, counts = _totals(ends, weights)
        return np.append(counts[::-1].cumsum()[::-1], 0)[values.searchsorted(times, side)]  # type: ignore[call-overload]

    times, deaths = _totals(x[event], None if weights is None else weights[event])
    at_risk = np.maximum(weight_from(x, "left") - weight_from(entry, "right"), deaths)
    survival = np.cumprod(1 - deaths / at_risk)
    greenwood = np.cumsum(deaths / (at_risk * (at_risk - deaths)))
    size = (1 - survival) / (survival * greenwood)
    known = np.isfinite(size)  # it is not once no one is left, and keeps its last value
    size[~known] = size[known][-1] if known.any() else at_risk[0]
    return Empirical("Kaplan–Meier", times, times, 1 - survival, size)


def _turnbull(low: np.ndarray, high: np.ndarray, weights: np.ndarray | None, window: np.ndarray) -> Empirical:
    """Self-consistent masses for values in [low, high], each seen only within its (2, rows) window."""
    weights = np.ones(len(low)) if weights is None else weights
    if len(low) > _EXACT_ROWS and len(ends := np.unique(high)) + len(np.unique(low)) > 2 * _MOST_ENDS:
        # Widen each interval to the cells of a grid. The outer cells are open: closed, they would claim too much.
        ends = np.union1d(ends, np.nextafter(low, -np.inf))
        grid = np.r_[-np.inf, ends[np.linspace(0, len(ends) - 1, _MOST_ENDS).astype(np.int64)[1:-1]], np.inf]
        low = np.nextafter(grid[grid.searchsorted(low) - 1], np.inf)
        high = grid[grid.searchsorted(high)]
    # Mass can lie only where a lower end is followed at once by an upper one.
    lefts = np.union1d(low, np.nextafter(window[1], np.inf))
    rights = np.union1d(high, np.nextafter(window[0], -np.inf))
    rights = rights[rights >= lefts[0]]
    left, first = np.unique(lefts[lefts.searchsorted(rights, "right") - 1], return_index=True)
    right, cells = rights[first], len(left) + 1

    def spans(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, ...]:
        keys, total = _totals(right.searchsorted(lower) * cells + left.searchsorted(upper, "right"), weights)
        return keys // cells, keys % cells, total

    def pressure(mass: np.ndarray, first: np.ndarray, last: np.ndarray, total: np.ndarray) -> np.ndarray:
        """For each cell, the sum of weight / probability over the spans that hold it."""
        running = np.append(0, mass.cumsum())
        each = total / np.maximum(running[last] - running[first], 1e-15)
        return (np.bincount(first, each, cells) - np.bincount(last, each, cells)).cumsum()[:-1]

    seen, visible, mass = spans(low, high), spans(*window), np.full(len(left), 1 / len(left))
    for _ in range(_STEPS):
        old, mass = mass, mass * pressure(mass, *seen).clip(0) / pressure(mass, *visible).clip(1e-300)
        mass /= mass.sum()
        if np.abs(mass - old).sum() < 1e-7:
            break
    cdf, open_low = mass.cumsum(), left < -1e308
    kept = (mass > 0.01 / len(low)) & ~open_low & (right < np.inf)
    return Empirical("Turnbull", left[kept], right[kept], cdf[kept].clip(0, 1), None, float(mass[open_low].sum()))


def empirical(sample: Sample, support: tuple[float, float]) -> Empirical:
    """Of truncated data, it is the distribution within the widest window."""
    x, weights = sample.x, sample.weights
    upper = x if sample.upper is None else sample.upper
    window = np.array([np.broadcast_to(end, len(x)) for end in sample.window or (-np.inf, np.inf)])
    exact, (same_low, same_high) = x == upper, (window == window[:, :1]).all(axis=1)
    with np.errstate(all="ignore"):
        if exact.all() and same_low and same_high:
            return of_values(x, weights)
        if exact.any() and same_high and (exact | (upper >= window[1])).all():
            return _kaplan_meier(x, exact, weights, window[0])
        if exact.any() and same_low and (exact | (x <= np.maximum(window[0], support[0]))).all():
            # In a mirror, left censoring is right censoring.
            mirror = _kaplan_meier(-upper, exact, weights, -window[1])
            assert mirror.size is not None
            values = -mirror.left[::-1]
            return Empirical(
                mirror.name, values, values, 1 - mirror.before[::-1], mirror.size[::-1], 1 - mirror.cdf[-1]
            )
        low = np.where(exact, x, np.nextafter(np.maximum(x, support[0]), np.inf))
        return _turnbull(np.maximum(low, window[0]), np.minimum(upper, window[1]), weights, window)
