"""New samples like a given one: drawn from a family and recorded as its rows were, or resampled from its rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import Family, Values
from thetahat.families.distribution import draw
from thetahat.families.quantiles import least_float
from thetahat.families.tails import log_tails
from thetahat.kernels.rows import rows
from thetahat.likelihood.sample import Sample

ROWS_AT_ONCE = 1 << 18
MOST_SIMULATED = 50_000_000  # observations in one replicate
_REDRAWS = 12


def batches(count: int, size: float) -> Iterator[int]:
    """How many of `count` replicates with `size` rows each to handle at a time, so that memory stays bounded."""
    most = max(int(ROWS_AT_ONCE // size), 1)
    return (min(most, count - done) for done in range(0, count, most))


def _require_whole(weights: np.ndarray, task: str) -> None:
    if (np.floor(weights) != weights).any():
        raise DataError(f"{task} needs weights that are whole numbers, since they count observations.")


def observation_rows(weights: np.ndarray | None, size: int) -> np.ndarray:
    """The row of each single observation, where weights are frequencies."""
    if weights is None:
        return np.arange(size)
    _require_whole(weights, "Simulating new samples")
    if weights.sum() > MOST_SIMULATED:
        raise DataError(
            f"The weights count {weights.sum():,.0f} observations; simulation is limited to {MOST_SIMULATED:,}."
        )
    return np.arange(size).repeat(weights.astype(np.int64))


def resampled_counts(weights: np.ndarray | None, size: int, rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, rows): how often each row is drawn, when as many observations are drawn as there were."""
    if weights is None:
        picks = rng.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        return np.bincount(picks.ravel(), minlength=count * size).reshape(count, size).astype(float)
    _require_whole(weights, "Resampling")
    return rng.multinomial(int(weights.sum()), weights / weights.sum(), count).astype(float)


def resampled(sample: Sample, rng: np.random.Generator, count: int) -> Sample:
    """`count` samples of one sample's rows, drawn with replacement."""
    counts = resampled_counts(sample.weights, len(sample.x), rng, count)
    offsets = np.concatenate([[0], np.count_nonzero(counts, axis=1).cumsum()])
    return replace(sample.take(counts.nonzero()[1], offsets), weights=counts[counts > 0])


def _within_window(family: Family, values: Values, sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """One value a row, given that it falls in the row's window. Rows that redrawing fails are found by inversion."""
    drawn = draw(family, values, len(sample.x), rng)
    if sample.window is None:
        return drawn
    low, high = sample.seen_between(family.support.discrete)
    left = np.arange(len(drawn))
    for attempt in range(_REDRAWS + 1):
        if not len(left := left[(drawn[left] <= low[left]) | (drawn[left] > high[left])]):
            return drawn
        own = {name: value[left] if np.ndim(value) else value for name, value in values.items()}
        if attempt < _REDRAWS:
            drawn[left] = draw(family, own, len(left), rng)
    tails, share = rows(*log_tails(family)), rng.random(len(left))
    log_cdf, log_sf = np.logaddexp(
        tails({**own, "x": low[left]}) + np.log1p(-share), tails({**own, "x": high[left]}) + np.log(share)
    )

    def reached(x: np.ndarray) -> np.ndarray:
        cdf, sf = tails({**own, "x": x})
        return np.where(log_cdf < log_sf, cdf >= log_cdf, sf <= log_sf)

    drawn[left] = np.clip(least_float(reached, share.shape), low[left] + family.support.discrete, high[left])
    return drawn


class _Limits:
    """The limits at which rows are, or would have been, censored from above.

    A row that was not censored had a limit beyond its value. That is drawn from the Kaplan-Meier estimate of the
    limits' distribution (Davison and Hinkley's conditional bootstrap), which keeps a common limit as it is.
    """

    def __init__(self, ends: np.ndarray, censored: np.ndarray) -> None:
        self.ends, self.censored = ends, censored
        limits, counts = np.unique(ends[censored], return_counts=True)
        at_risk = len(ends) - np.sort(ends).searchsorted(limits)
        self.limits, beyond = np.append(limits, np.inf), np.cumprod(1 - counts / at_risk)
        if len(limits) and limits[-1] >= ends.max():
            beyond[-1] = 0
        self.beyond, self.passed = -beyond, np.append(1, beyond)[limits.searchsorted(ends)]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        chance = self.passed * (1 - rng.random((count, len(self.ends))))
        return np.where(self.censored, self.ends, self.limits[self.beyond.searchsorted(-chance, side="right")])


class Recording:
    """How one sample's observations were recorded: exactly, between inspections, or only as beyond a limit."""

    def __init__(self, family: Family, sample: Sample) -> None:
        assert sample.upper is not None
        self.x, self.upper = x, upper = sample.x, sample.upper
        exact, above = x == upper, upper == np.inf
        below = ~exact & ~above & (x < family.widest[0] if family.support.discrete else x <= family.widest[0])
        self.one_sided, self.seen = above | below, np.flatnonzero(~(above | below))
        self.right, self.left = _Limits(np.where(above, x, upper), above), _Limits(-np.where(below, upper, x), below)
        # A test that ran until a set number had failed leaves every survivor at the last failure's time.
        stopped = (exact | above).all() and exact.any() and (x[above] == x[exact].max()).all()
        self.failures = int(exact.sum()) if stopped and not family.support.discrete else 0
        # Rounding goes on in equal cells. With no row unlike another, values are sorted so that equal rows merge.
        self.step = sample.step if sample.is_rounded.all() else 0.0
        self.are_alike = not any(map(np.ndim, sample.window or ()))
        between = ~exact & ~self.one_sided
        self.grid = np.unique([-np.inf, *x[between], *upper[between], np.inf])
        self.shared_grid = bool(
            (self.grid.searchsorted(upper[between]) - self.grid.searchsorted(x[between]) == 1).all()
        )
        if self.shared_grid:
            self.grid = np.union1d(self.grid, np.concatenate([x[above], upper[below]]))

    def __call__(self, values: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends that are recorded for (count, observations) true values."""
        count, size = values.shape
        if self.step:
            cell = np.ceil(((np.sort(values) if self.are_alike else values) - self.x[0]) / self.step)
            return self.x[0] + (cell - 1) * self.step, self.x[0] + cell * self.step
        if self.failures:
            stop = np.partition(values, self.failures - 1, axis=1)[:, self.failures - 1, None]
            return np.minimum(values, stop), np.where(values > stop, np.inf, values)
        if not len(self.seen):  # each was inspected once
            time = np.where(self.upper == np.inf, self.x, self.upper)
            return np.where(values > time, time, -np.inf), np.where(values > time, np.inf, time)
        low = high = values
        if (self.x != self.upper)[self.seen].any():
            like = np.where(self.one_sided, rng.choice(self.seen, (count, size)), np.arange(size))
            start, width = self.x[like], (self.upper - self.x)[like]
            if self.shared_grid:
                cell = self.grid.searchsorted(values)
                low, high = self.grid[cell - 1], self.grid[cell]
            else:  # inspections go on at the spacing of the two that are known
                low = start + (np.ceil((values - start) / width) - 1) * width
                high = low + width
            low, high = np.where(width > 0, low, values), np.where(width > 0, high, values)
        first, last = -self.left.draw(rng, count), self.right.draw(rng, count)
        low = np.where(values > last, last, np.where(values <= first, -np.inf, np.maximum(low, first)))
        return low, np.where(values > last, np.inf, np.where(values <= first, first, np.minimum(high, last)))


def simulated(family: Family, sample: Sample, values: Values, rng: np.random.Generator, count: int) -> Iterator[Sample]:
    """Batches of `count` samples in all, with one sample's censoring, truncation and trials, a row an observation.

    Each parameter in `values` is one number, or one a row.
    """
    source = observation_rows(sample.weights, len(sample.x))
    single = replace(sample.take(source), weights=None)
    record = None if sample.upper is None else Recording(family, single)
    for size in batches(count, len(source)):
        offsets = np.arange(size + 1) * len(source)
        if single.is_plain and single.trials is None and not any(map(np.ndim, values.values())):
            yield Sample(draw(family, values, offsets[-1], rng), offsets)  # nothing differs by row
            continue
        each = np.tile(source, size)
        batch = replace(sample.take(each, offsets), weights=None)
        own = {name: value[each] if np.ndim(value) else value for name, value in values.items()}
        with np.errstate(all="ignore"):
            drawn = _within_window(family, own if batch.trials is None else {**own, "trials": batch.trials}, batch, rng)
            low, high = (drawn, None) if record is None else map(np.ravel, record(drawn.reshape(size, -1), rng))
        yield replace(batch, x=low, upper=high)
