"""The step to which values were rounded, and the sample in which each stands for its whole cell."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thetahat.likelihood.sample import Sample

_FEW_VALUES = 256  # up to which rounding is looked for even if no value repeats
_LEAST_TIED = 1e-4  # the share of pairs that are equal, below which more values than that are taken as exact
_SCREENED = 2048  # rows of a large sample in which ties are looked for first
_MOST_STRAYS = 0.05  # the share of values that may have more digits than the rest
_MOST_DIGITS = 10
_SINGLE_PRECISION = 2e-7
_COINCIDENCE = 1e-3  # the chance below which a common factor of all the gaps is no accident
_NEGLIGIBLE = 0.25  # of `_distortion`


class Grid(NamedTuple):
    """The values that can be recorded: `origin` plus multiples of `step`."""

    origin: float
    step: float

    def places(self, values: np.ndarray) -> np.ndarray:
        """Steps from the origin, exactly whole for values on the grid."""
        places = (values - self.origin) / self.step
        nearest = np.rint(places)
        with np.errstate(invalid="ignore"):
            return np.where(np.abs(places - nearest) < 1e-3, nearest, places)

    def edge_above(self, places: np.ndarray) -> np.ndarray:
        return self.origin + (places + 0.5) * self.step


class Tally(NamedTuple):
    """The distinct exact values in order, and the weight of each."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> "Tally":
        exact = slice(None) if sample.upper is None else sample.x == sample.upper
        if sample.weights is None:
            return cls(*np.unique(sample.x[exact], return_counts=True))
        values, index = np.unique(sample.x[exact], return_inverse=True)
        return cls(values, np.bincount(index, sample.weights[exact]))

    @property
    def n(self) -> float:
        return max(float(self.counts.sum()), len(self.counts))

    @property
    def tied_share(self) -> float:
        """The share of pairs of observations that are equal."""
        return float(self.counts @ (self.counts - 1.0)) / self.n**2

    @property
    def spread(self) -> float:
        """The standard deviation of a normal with the same quartiles."""
        running = self.counts.cumsum()
        low, high = self.values[running.searchsorted(running[-1] * np.array([0.25, 0.75]))]
        return (high - low) / 1.35


def _tally_if_coarse(sample: Sample) -> Tally | None:
    """The tally of the exact values, unless they are too many and too varied for any rounding to matter."""
    if sample.upper is None and sample.weights is None and len(sample.x) > _SCREENED:
        some = np.sort(sample.x[np.linspace(0, len(sample.x) - 1, _SCREENED).astype(np.int64)])
        if np.count_nonzero(some[1:] == some[:-1]) < _LEAST_TIED * _SCREENED**2 / 20:
            return None
    tally = Tally.of(sample)
    if not (len(tally.values) and np.abs(tally.values).max() < math.inf and 0 < tally.counts.min() <= tally.n < 1e150):
        return None  # the checks of each fit say what is wrong
    return tally if len(tally.values) <= _FEW_VALUES or tally.tied_share >= _LEAST_TIED else None


def _decimal_grid(tally: Tally) -> Grid | None:
    """The grid of the last decimal place that the values use, or a multiple of it such as 0.25 or 10."""
    telling = tally.counts.astype(float)
    if len(telling) > 1:
        telling[telling.argmax()] = 0  # a heap, as at 0, says nothing of how the other values were recorded
    magnitude = math.floor(math.log10(np.abs(tally.values).max() or 1))
    for power in range(min(magnitude, 0), min(magnitude - _MOST_DIGITS, -1), -1):
        units = tally.values / 10.0**power
        on_grid = np.abs(units - np.rint(units)) <= np.minimum(_SINGLE_PRECISION * np.abs(units), 0.01)
        if telling @ ~on_grid <= _MOST_STRAYS * telling.sum() and magnitude < 15:
            gaps = np.diff(np.unique(np.rint(units[on_grid]))).astype(np.int64)
            factor = int(np.gcd.reduce(gaps)) if len(gaps) > 1 else 1
            is_real = float(factor) ** (1 - tally.n) < _COINCIDENCE
            return Grid(float(np.rint(units[on_grid][0])) * 10.0**power, (factor if is_real else 1) * 10.0**power)
    return None


def _even_grid(values: np.ndarray) -> Grid | None:
    """The grid of values whose gaps are all multiples of the least, as after a change of unit."""
    gaps = np.diff(values)
    distinct = gaps > 1e-12 * np.abs(values).max()
    if distinct.sum() < 3:
        return None
    places = np.append(0, np.rint(gaps / gaps[distinct].min()).cumsum())
    grid = Grid(float(values[0]), float(values[-1] - values[0]) / places[-1])
    return grid if (grid.places(values) == places).all() else None


def _grid(tally: Tally) -> Grid | None:
    decimal = _decimal_grid(tally)
    even = _even_grid(tally.values) if tally.counts.max() > 1 else None
    return even if even and (decimal is None or even.step > 100 * decimal.step) else decimal


def _distortion(tally: Tally, step: float) -> float:
    """A few times the error in a log-likelihood that takes density times step for the probability of each cell.

    That error is of second order in the step, against the spread or the distance to an end of the support.
    """
    values = tally.values
    with np.errstate(divide="ignore", over="ignore"):
        total = tally.n * (step / np.float64(tally.spread)) ** 2
        if values[0] >= 0:
            room = np.minimum(values, 1 - values) if values[-1] <= 1 else values
            total += tally.counts @ (step / room) ** 2 / 8
    return float(total)


def has_grid(sample: Sample) -> bool:
    """Whether the values look rounded, however little that matters."""
    return (tally := _tally_if_coarse(sample)) is not None and _grid(tally) is not None


def grid_that_matters(sample: Sample, beside_counts: bool) -> Grid | None:
    """The grid to which the exact values were rounded, unless their densities would rank families as well.

    `beside_counts` says that count families are ranked too. A density is then the probability of a cell of width 1.
    """
    if (tally := _tally_if_coarse(sample)) is None:
        return None
    all_differ = len(tally.values) > 1 and tally.counts.max() == 1
    if all_differ and not beside_counts and _distortion(tally, np.diff(tally.values).min()) <= _NEGLIGIBLE:
        return None  # the step is at most the least gap
    if (grid := _grid(tally)) is None:
        return None
    distortion = _distortion(tally, grid.step)
    if beside_counts and tally.spread:  # half a step in each limit of censoring or truncation is of first order
        n = float(sample.summary.n[0])
        limits = n - tally.counts.sum() + (n if sample.window else 0)
        distortion += limits * grid.step / tally.spread
    return grid if distortion > _NEGLIGIBLE or (beside_counts and grid.step > 1) else None


def grid_of_step(sample: Sample, step: float) -> Grid | None:
    """The grid with a given step through the commonest exact value, if there is one and the step is not 0."""
    tally = Tally.of(sample)
    return Grid(float(tally.values[tally.counts.argmax()]), step) if step and len(tally.values) else None


def distinct_rows(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each set of equal ones, and the set's weight."""
    candidates = (sample.x, sample.upper, sample.trials, *(sample.window or ()))
    columns = [column for column in candidates if isinstance(column, np.ndarray)]
    order = np.lexsort(columns[::-1]) if len(columns) > 1 else sample.x.argsort()
    is_new = np.arange(len(order)) == 0
    for column in columns:
        ordered = column[order]
        is_new[1:] |= ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(is_new)
    weights = np.ones(len(order)) if sample.weights is None else sample.weights[order]
    if len(starts) == len(order):  # nothing is merged, so the rows keep their places, by which clusters are matched
        return starts, weights[order.argsort()]
    return np.minimum.reduceat(order, starts), np.add.reduceat(weights, starts)


def _window(sample: Sample, grid: Grid, beside_counts: bool) -> tuple[float | np.ndarray, float | np.ndarray] | None:
    """Limits of truncation include their ends, so one that is itself a recorded value includes that value's cell."""
    if sample.window is None:
        return None
    first, last = (grid.places(np.asarray(end)) for end in sample.window)
    edges = grid.edge_above(np.ceil(first) - 1), grid.edge_above(np.floor(last))
    recorded = grid.places(sample.x if sample.upper is None else sample.x[sample.x == sample.upper])
    low, high = (
        edge if beside_counts or (np.ptp(place) == 0 and (recorded == place.flat[0]).any()) else end
        for end, edge, place in zip(sample.window, edges, (first, last), strict=True)
    )
    return (low if np.ndim(low) else float(low)), (high if np.ndim(high) else float(high))


def in_cells(sample: Sample, grid: Grid, beside_counts: bool) -> Sample:
    """The distinct rows, with each exact value known only to lie in its cell.

    `beside_counts`, a censored row takes whole cells too: "more than 3" means what it does for a count, 4 or more.
    """
    rows, weights = distinct_rows(sample)
    sample = replace(sample.take(rows), weights=weights)
    low, high = sample.x, sample.x if sample.upper is None else sample.upper
    exact, cell = low == high, np.rint(grid.places(low))
    if beside_counts:
        low, high = (grid.edge_above(np.floor(grid.places(end))) for end in (low, high))
        low, high = np.where(low < high, (low, high), (sample.x, sample.x if sample.upper is None else sample.upper))
    low, high = np.where(exact, (grid.edge_above(cell - 1), grid.edge_above(cell)), (low, high))
    with np.errstate(invalid="ignore"):
        window = _window(sample, grid, beside_counts)
    return replace(sample, x=low, upper=high, window=window, step=grid.step)
