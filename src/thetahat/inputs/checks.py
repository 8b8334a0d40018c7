"""From users' arguments to a sample that a family can be fitted to."""

import functools
import math
import numbers
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import NO_ROWS, NOTHING_TO_FIT, DataError, MissingDataWarning, fixed_by_name
from thetahat.families.base import Family
from thetahat.inputs.columns import Censored, floats, from_scipy, is_scipy_censored, per_row
from thetahat.kernels.rows import evaluate
from thetahat.likelihood.sample import Sample

_LARGEST = 1e150


@dataclass(frozen=True)
class Fault:
    """Rows that cannot be fitted, and the sentence for one of them, given its index and its number for the user."""

    mask: np.ndarray
    describe: Callable[[int, int], str]

    def error(self, index: int, rows: np.ndarray | None) -> DataError:
        row = index if rows is None else int(rows[index])
        return DataError(self.describe(index, row), row=row)


def warn_missing(count: int) -> None:
    """Warn once, at the first caller outside this package."""
    level, frame, package = 1, sys._getframe(), str(Path(__file__).parents[1])
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    what = "1 row with a missing value was" if count == 1 else f"{count} rows with missing values were"
    warnings.warn(f"{what} left out.", MissingDataWarning, stacklevel=level)


def _window(truncation: Any, size: int) -> tuple[Any, Any] | None:
    if truncation is None:
        return None
    if not isinstance(truncation, tuple | list) or len(truncation) != 2:
        raise DataError("truncation must be a pair (low, high); each is a number, a column, or None for no limit.")

    def end(value: Any, default: float) -> Any:
        if value is None or isinstance(value, numbers.Real):
            return default if value is None or math.isnan(value) else float(value)
        limits = per_row(value, "truncation", size)
        return np.where(np.isnan(limits), default, limits)

    return end(truncation[0], -math.inf), end(truncation[1], math.inf)


def observations(data: Any, weights: Any = None, trials: Any = None, truncation: Any = None) -> Sample:
    """Every row as given, in one sample that owns its arrays. Nothing is left out or checked against a family."""
    if is_scipy_censored(data):
        if not all(np.ndim(value) == 0 for value in (weights, trials, *(truncation or ()))):
            raise DataError(
                "CensoredData forgets the order of its rows, so it takes no column beside it. Use th.Censored."
            )
        data = from_scipy(data)
    x, upper = (data.lower, data.upper) if isinstance(data, Censored) else (floats(data, "The data"), None)
    if len(x) == 0:
        raise DataError(NO_ROWS)
    return Sample(
        x,
        np.array([0, len(x)]),
        None if upper is None or np.array_equal(x, upper) else upper,
        None if weights is None else per_row(weights, "weights", len(x)),
        None if trials is None else per_row(trials, "trials", len(x)),
        _window(truncation, len(x)),
    )


def missing_rows(sample: Sample) -> np.ndarray | None:
    """The rows with a missing value, if there are any."""
    masks = [np.isnan(column) for column in (sample.weights, sample.trials) if column is not None]
    if sample.upper is not None:
        masks.append((sample.x == -np.inf) & (sample.upper == np.inf))
    elif math.isnan(sample.summary.min[0]):
        masks.append(np.isnan(sample.x))
    return missing if masks and (missing := np.logical_or.reduce(masks)).any() else None


def unused_rows(sample: Sample, also: np.ndarray | None = None) -> tuple[np.ndarray | None, int]:
    """A mask of the rows that are missing or have weight 0, if there are any, and how many are missing."""
    missing = missing_rows(sample)
    if also is not None:
        missing = also if missing is None else missing | also
    count = 0 if missing is None else int(missing.sum())
    if sample.weights is not None and (unused := sample.weights == 0).any():
        missing = unused if missing is None else missing | unused
    return missing, count


def without_missing(sample: Sample, also: np.ndarray | None = None) -> tuple[Sample, np.ndarray | None, int]:
    """The rows that count, their original numbers unless all do, and how many were missing. Warns of those."""
    missing, count = unused_rows(sample, also)
    if missing is None:
        return sample, None, 0
    if missing.all():
        raise DataError(NOTHING_TO_FIT)
    if count:
        warn_missing(count)
    rows = np.flatnonzero(~missing)
    return sample.take(rows), rows, count


def fixed_values(family: Family, fixed: Any) -> dict[str, float]:
    if fixed is None:
        return dict(family.defaults)
    return family.checked({**family.defaults, **fixed_by_name(fixed)})


class KnownSupport(NamedTuple):
    """The support, as far as it is known before fitting. `least` and `most` are the extreme floats within it."""

    low: float
    high: float
    closed: tuple[bool, bool]
    least: float
    most: float


@functools.lru_cache(maxsize=1024)
def known_support(family: Family, *fixed: tuple[str, float]) -> KnownSupport:
    values, support = dict(fixed), family.support
    low, high = (
        float(evaluate(end, values)) if end.symbols and end.symbols <= values.keys() else widest
        for end, widest in zip(support.ends, family.widest, strict=True)
    )
    # An end that a free parameter only approaches cannot itself be observed.
    closed = (support.closed[0] and support.ends[0].symbols <= values.keys(), support.closed[1] and high < math.inf)
    least = low if closed[0] else math.nextafter(low, math.inf)
    return KnownSupport(low, high, closed, least, high if closed[1] else math.nextafter(high, -math.inf))


def is_out_of_scale(least: float, most: float) -> bool:
    return 0 < (largest := max(-least, most)) < 1 / _LARGEST or largest > _LARGEST


def requirement(low: float, high: float, closed: tuple[bool, bool]) -> str:
    if high == math.inf:
        return f"at least {low:.15g}" if closed[0] else "positive" if low == 0 else f"above {low:.15g}"
    if low == -math.inf:
        return f"at most {high:.15g}" if closed[1] else f"below {high:.15g}"
    return f"from {low:.15g} to {high:.15g}" if all(closed) else f"strictly between {low:.15g} and {high:.15g}"


def _support_faults(family: Family, sample: Sample, fixed: Mapping[str, float]) -> Iterator[Fault]:
    x, upper, support = sample.x, sample.upper, family.support
    low, high, closed, first, last = known_support(family, *fixed.items())
    least, most = float(sample.summary.min[0]), float(sample.summary.max[0])
    if upper is not None:
        yield Fault(
            x > upper, lambda i, row: f"Row {row} has its lower end {x[i]:.15g} above its upper end {upper[i]:.15g}."
        )
    if not (least >= first and most <= last):
        exact = True if upper is None else x == upper
        infinite = np.isinf(x) if upper is None else (x == np.inf) | (upper == -np.inf)
        yield Fault(
            infinite, lambda i, row: f"Row {row} is infinite. Remove it, or give it as censored with th.Censored."
        )
        outside = exact & ((x < first) | (x > last))
        if upper is not None:
            outside |= ~exact & ((x >= high) | (upper < low if support.discrete else upper <= low))
        yield Fault(
            outside,
            lambda i, row: (
                f"Values for {family.name} must be {requirement(low, high, closed)}, but row {row} is "
                f"{_shown(sample, i)} ({outside.sum()} of {len(x)} rows are outside). Choose a family that allows it "
                f"or, if it stands for a limit of detection, give it as censored."
            ),
        )
    if is_out_of_scale(least, most):
        sizes = np.where(np.isfinite(x), np.abs(x), 0)
        yield Fault(
            (sizes > _LARGEST) | (max(-least, most) < 1),
            lambda i, row: (
                f"Row {row} is {x[i]:.3g}, and the largest value must be from 1e-150 to 1e150 in size, or "
                f"its variance is not a float. Change the unit."
            ),
        )
    if support.discrete:
        fractional = (
            np.floor(x) != x
            if upper is None
            else np.where(x == upper, np.floor(x) != x, np.floor(x) == np.floor(upper))
        )
        yield Fault(
            fractional,
            lambda i, row: f"Values for {family.name} must be whole numbers, but row {row} is {_shown(sample, i)}.",
        )


def _shown(sample: Sample, i: int) -> str:
    low, high = sample.x[i], (sample.x if sample.upper is None else sample.upper)[i]
    return f"{low:.15g}" if low == high else f"censored between {low:.15g} and {high:.15g}"


def faults(family: Family, sample: Sample, fixed: Mapping[str, float]) -> Iterator[Fault]:
    """Each rule that the rows of one sample may break. A mask can be empty."""
    x, weights, trials = sample.x, sample.weights, sample.trials
    if family.has_trials and trials is None:
        advice = "If each row is one attempt, with a yes or a no, use the family bernoulli."
        raise DataError(f"{family.name} needs trials, the number of attempts a row. {advice}")
    if trials is not None and not family.has_trials:
        raise DataError(f"{family.name} takes no trials, the number of attempts a row.")
    if weights is not None:
        yield Fault(
            (weights < 0) | (weights == np.inf),
            lambda i, row: f"Weights must be finite and not negative, but row {row} has {weights[i]:g}.",
        )
    yield from _support_faults(family, sample, fixed)
    if trials is not None:
        improper = (trials < 0) | (trials == np.inf) | (np.floor(trials) != trials)
        yield Fault(improper, lambda i, row: f"trials must be whole numbers, but row {row} has {trials[i]:g}.")
        yield Fault(x > trials, lambda i, row: f"Row {row} has {x[i]:g} successes in only {trials[i]:g} trials.")
    if sample.window:
        low, high = (np.broadcast_to(end, x.shape) for end in sample.window)
        top = x if sample.upper is None else sample.upper
        short = top < low if family.support.discrete else top <= low
        unseen = (low >= high) | np.where(x == top, (x < low) | (x > high), short | (x >= high))
        yield Fault(
            unseen,
            lambda i, row: (
                f"Row {row} is {_shown(sample, i)}, outside its truncation limits {low[i]:.15g} to {high[i]:.15g}, "
                f"so it could not have been observed."
            ),
        )
        if family.support.discrete and np.ndim(sample.window[0]) == 0 and low[0] == 0 and (x != 0).all():
            raise DataError(
                "Truncation limits are included, so 0 excludes no count. If zeros cannot be seen, use truncation=(1, "
                "None)."
            )


def on_circle(family: Family, sample: Sample) -> Sample:
    """Angles from 0 to 2 pi as the same angles from -pi to pi."""
    if not (family.support.circular and sample.is_plain):
        return sample
    turned = (sample.x > math.pi) & (sample.x <= 2 * math.pi)
    return replace(sample, x=np.where(turned, sample.x - 2 * math.pi, sample.x))


def check(family: Family, sample: Sample, fixed: Mapping[str, float], rows: np.ndarray | None = None) -> None:
    """Raise for the first row at fault. `rows` holds the rows' numbers as the user gave them."""
    for fault in faults(family, sample, fixed):
        if fault.mask.any():
            raise fault.error(int(fault.mask.argmax()), rows)
