"""From users' arguments to a sample that a family can be fitted to."""

import functools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import NO_ROWS, NOTHING_TO_FIT, DataError, fixed_by_name
from thetahat.families.base import Family
from thetahat.inputs.account import Account, Missing, leaving_out
from thetahat.inputs.columns import (
    VALUES,
    Censored,
    floats,
    from_scipy,
    is_scipy_censored,
    per_row,
    quoted,
    refuse_unordered,
    warn_missing,
    whole_if_nearly,
)
from thetahat.inputs.containers import is_single, own_name
from thetahat.inputs.labels import binary
from thetahat.inputs.pairing import paired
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
        if not all(map(is_single, (weights, trials, *(truncation or ())))):
            refuse_unordered(data, "a column of weights, trials or limits")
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


def _lacking(sample: Sample) -> dict[str, np.ndarray]:
    """For each column that may lack values, the rows in which it does."""
    masks = {}
    if sample.upper is not None:
        masks[VALUES] = (sample.x == -np.inf) & (sample.upper == np.inf)
    elif math.isnan(sample.summary.min[0]):
        masks[VALUES] = np.isnan(sample.x)
    beside = {"weights": sample.weights, "trials": sample.trials}
    return masks | {name: np.isnan(column) for name, column in beside.items() if column is not None}


def screened(sample: Sample, also: Missing | None = None, data: Any = None) -> tuple[Sample, Account]:
    """The rows that count, which may be none, and the account of them all.

    `also` is what other columns lack, and `data` is what the sample was read from.
    """
    found = [Missing.of(name, mask) for name, mask in _lacking(sample).items()]
    if isinstance(data, Censored) and data.gaps and found[0]:  # it knows whether a value or a flag was missing
        found[0] = Missing(found[0].mask, data.gaps)
    if left_out := leaving_out(Missing.joined([*found, also]), sample.weights):
        sample = sample.take(left_out["used"])
    return sample, Account.of(sample, **left_out)


def announce(account: Account) -> None:
    """Refuse data in which no row counts, and warn of rows that were missing."""
    if not account.rows:
        raise DataError(NOTHING_TO_FIT)
    if account.n_missing:
        warn_missing(account.n_missing)


def outcomes(data: Any, categories: Any) -> tuple[Any, tuple[Any, ...]]:
    """A bernoulli sample as numbers, and the labels that 0 and 1 stand for if they stand for any."""
    if isinstance(data, Censored) or is_scipy_censored(data):
        return data, ()
    values, labels = binary(data, own_name(data) or "this column", categories)
    if len(labels) == 1:
        raise DataError(
            f"Every value is {labels[0]!r}, which may or may not be the event. Give both labels in categories, with "
            f"the event last."
        )
    return values, () if labels == (0, 1) else labels


def read_sample(
    data: Any,
    weights: Any = None,
    trials: Any = None,
    truncation: Any = None,
    is_binary: bool = False,
    categories: Any = None,
) -> tuple[Sample, Account]:
    """The rows that count, from a user's arguments, and the account of them all. Binary data may be two labels."""
    given = {VALUES: data, "weights": weights, "trials": trials, "truncation": truncation}
    indexes = paired(given)
    values, labels = outcomes(data, categories) if is_binary else (data, ())
    sample, account = screened(observations(values, weights, trials, truncation), data=data)
    announce(account)
    return sample, (replace(account, labels=labels) if labels else account).describing(given, indexes)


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
            x > upper,
            lambda i, row: f"Row {row} has its lower end {quoted(x[i])} above its upper end {quoted(upper[i])}.",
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
    if support.discrete and not sample.is_whole:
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
    return quoted(low) if low == high else f"censored between {quoted(low)} and {quoted(high)}"


def faults(family: Family, sample: Sample, fixed: Mapping[str, float]) -> Iterator[Fault]:
    """Each rule that the rows of one sample may break. A mask can be empty."""
    x, weights, trials = sample.x, sample.weights, sample.trials
    if family.has_trials and trials is None:
        advice = "If each row is one attempt, with a yes or a no, use the family bernoulli."
        raise DataError(f"{family.name} needs trials, the number of attempts a row. {advice}")
    if trials is not None and not family.has_trials:
        raise DataError(f"{family.name} takes no trials, the number of attempts a row. {family.not_for_binary}".strip())
    if weights is not None:
        yield Fault(
            (weights < 0) | (weights == np.inf),
            lambda i, row: f"Weights must be finite and not negative, but row {row} has {quoted(weights[i])}.",
        )
    yield from _support_faults(family, sample, fixed)
    if trials is not None:
        improper = (trials < 0) | (trials == np.inf)
        if not sample.is_whole:
            improper |= np.floor(trials) != trials
        yield Fault(improper, lambda i, row: f"trials must be whole numbers, but row {row} has {quoted(trials[i])}.")
        yield Fault(
            x > trials, lambda i, row: f"Row {row} has {quoted(x[i])} successes in only {quoted(trials[i])} trials."
        )
    if sample.window:
        low, high = (np.broadcast_to(end, x.shape) for end in sample.window)
        top = x if sample.upper is None else sample.upper
        short = top < low if family.support.discrete else top <= low
        unseen = (low >= high) | np.where(x == top, (x < low) | (x > high), short | (x >= high))
        yield Fault(
            unseen,
            lambda i, row: (
                f"Row {row} is {_shown(sample, i)}, outside its truncation limits {quoted(low[i])} to "
                f"{quoted(high[i])}, so it could not have been observed."
            ),
        )
        if family.support.discrete and np.ndim(sample.window[0]) == 0 and low[0] == 0 and (x != 0).all():
            raise DataError(
                "Truncation limits are included, so 0 excludes no count. If zeros cannot be seen, use truncation=(1, "
                "None)."
            )


def tidied(family: Family, sample: Sample) -> Sample:
    """With counts that are a rounding error from whole made whole, and angles from 0 to 2 pi taken from -pi to pi."""
    if family.support.discrete and not sample.is_whole:
        x, upper, trials = (c if c is None else whole_if_nearly(c) for c in (sample.x, sample.upper, sample.trials))
        assert x is not None
        return replace(sample, x=x, upper=upper, trials=trials)
    if not (family.support.circular and sample.is_plain):
        return sample
    turned = (sample.x > math.pi) & (sample.x <= 2 * math.pi)
    return replace(sample, x=np.where(turned, sample.x - 2 * math.pi, sample.x))


def check(family: Family, sample: Sample, fixed: Mapping[str, float], rows: np.ndarray | None = None) -> None:
    """Raise for the first row at fault. `rows` holds the rows' numbers as the user gave them."""
    for fault in faults(family, sample, fixed):
        if fault.mask.any():
            raise fault.error(int(fault.mask.argmax()), rows)
