"""The log-likelihood of a sample as terms that add: exact rows, each kind of censored row, and truncation."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.families.base import Family, x
from thetahat.families.summary import Summary
from thetahat.families.tails import log_between, log_tails, lower, upper
from thetahat.kernels.sums import Segments, Sums
from thetahat.likelihood.model import Objective
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.space import space_of
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.expr import ONE, Expr, substitute, where
from thetahat.symbolic.separate import ANCHOR, in_means, separate

_TALLY_FROM = 200  # rows from which counts are first reduced to their distinct values
# The log-probability of the observable range below which rounding in it could pass for a peak of the likelihood.
LEAST_OBSERVABLE = -1e7


@functools.lru_cache(maxsize=1024)
def row_formula(family: Family, kind: str) -> Expr:
    """The log-likelihood of one row: "exact" in x; "above", "below" or "between" in _lower and _upper."""
    if kind == "between":
        return log_between(family)
    if kind != "exact":
        log_cdf, log_sf = log_tails(family)
        return substitute(log_sf, {"x": lower}) if kind == "above" else substitute(log_cdf, {"x": upper})
    formula, (low, high) = family.log_density, family.support.ends
    # An end that moves with one parameter becomes a bound on it; one that moves with several is checked here.
    for end, beyond in ((low, x < low), (high, x > high)):
        if len(end.symbols & family.params.keys()) > 1 and not family.support.implicit:
            formula = where(beyond, -math.inf, formula)
    return formula


@dataclass(frozen=True)
class Part:
    """Rows of one kind. `mask` marks them among the sample's rows, and `sign` is -1 for truncation."""

    kind: str
    columns: dict[str, np.ndarray]
    mask: np.ndarray | None
    sign: int = 1


def _by_kind(low: np.ndarray, high: np.ndarray, eligible: np.ndarray | bool, sign: int) -> Iterator[Part]:
    has_low, has_high = (low > -np.inf) & eligible, (high < np.inf) & eligible
    for kind, mask, columns in (
        ("above", has_low & ~has_high, {"_lower": low}),
        ("below", has_high & ~has_low, {"_upper": high}),
        ("between", has_low & has_high, {"_lower": low, "_upper": high}),
    ):
        if mask.any():
            yield Part(kind, columns, mask, sign)


def parts(family: Family, sample: Sample) -> Iterator[Part]:
    """The kinds of row in a sample. A row's log-likelihood is the signed sum of `row_formula` over its parts."""
    window = sample.seen_between(family.support.discrete) if sample.window else None
    if sample.upper is None:
        yield Part("exact", {"x": sample.x}, None)
    else:
        exact = sample.x == sample.upper
        if exact.any():
            yield Part("exact", {"x": sample.x}, exact)
        low, high = sample.x, sample.upper
        if window:
            low, high = np.maximum(low, window[0]), np.minimum(high, window[1])
        yield from _by_kind(low, high, ~exact, 1)
    if window:
        yield from _by_kind(*window, True, -1)


@functools.lru_cache(maxsize=1024)
def jet_sums(family: Family, formula: Expr) -> Sums:
    """The kernel for the value, gradient and Hessian of a formula, in the family's coordinates."""
    space = space_of(family)
    return Sums(jet(space.linked(formula), space.names), space.names)


@functools.lru_cache(maxsize=256)
def sufficient(family: Family) -> tuple[tuple[Expr, ...], Sums] | None:
    """The sufficient statistics, and the kernel for the jet from their means _t0, _t1, ..."""
    formula = row_formula(family, "exact")
    terms = None if family.support.discrete else separate(formula, "x")
    statistics = tuple(statistic for statistic in terms or () if statistic is not ONE)
    reduced = None if terms is None else in_means(formula, "x", statistics)
    return None if reduced is None else (statistics, jet_sums(family, reduced))


def are_close(least: Any, most: Any) -> Any:
    """Whether values in this range are so close together that their logarithms cancel in a sum."""
    return (most - least < 2e-3 * most) & (least < most)


def cancels(s: Summary) -> bool:
    return bool(np.count_nonzero(are_close(s.min, s.max)))


def statistics_rows(family: Family, sample: Sample) -> Segments | None:
    """Each sample as one weighted row of sufficient statistics, if it has them."""
    if sample.upper is not None or (reduction := sufficient(family)) is None:
        return None
    s = sample.summary
    means = s.statistics(reduction[0]) if reduction[0] else np.empty(0)
    if not np.isfinite(means).all():
        return None
    columns = {ANCHOR: s.mean, **{f"_t{j}": mean for j, mean in enumerate(means)}}
    return Segments(columns, s.n, np.arange(len(s.n) + 1))


def _from_statistics(family: Family, sample: Sample) -> Objective | None:
    if sample.upper is not None or (reduction := sufficient(family)) is None or cancels(sample.summary):
        return None
    data = statistics_rows(family, sample)
    return None if data is None else functools.partial(reduction[1], data)


def _tally(data: Segments) -> Segments:
    """One sample of counts as its distinct rows, with weights."""
    columns = list(data.columns.values())
    spans = [int(column.max()) + 1 for column in columns]
    if math.prod(spans) > 4 * len(columns[0]):
        return data
    codes = columns[0] if len(columns) == 1 else columns[0] * spans[1] + columns[1]
    counts = np.bincount(codes.astype(np.int64), data.weights)
    seen = np.flatnonzero(counts)
    values = (index.astype(float) for index in np.unravel_index(seen, spans))
    return Segments(dict(zip(data.columns, values, strict=True)), counts[seen].astype(float), np.array([0, len(seen)]))


def _repeats_together(data: Segments) -> Segments:
    """One sample's rows sorted, if they look like a few intervals in any order, as binned data and counts do."""
    columns = list(data.columns.values())
    if len(data.offsets) > 2 or data.typical < _TALLY_FROM or not 1 < len(np.unique(columns[0][:_TALLY_FROM])) < 50:
        return data
    order = np.lexsort(columns)
    weights = None if data.weights is None else data.weights[order]
    return Segments({name: column[order] for name, column in data.columns.items()}, weights, data.offsets)


def _merge_runs(data: Segments) -> Segments:
    """Neighbouring equal rows as one, with weights. Shared limits of censoring and truncation then cost one row."""
    size = data.offsets[-1]
    new = np.zeros(size + 1, dtype=bool)
    for column in data.columns.values():
        new[1:-1] |= column[1:] != column[:-1]
    new[data.offsets] = True
    if np.count_nonzero(new) > size // 2 + 1:
        return data
    edges = np.flatnonzero(new)
    weights = np.diff(edges).astype(float) if data.weights is None else np.add.reduceat(data.weights, edges[:-1])
    return Segments(
        {name: c[edges[:-1]] for name, c in data.columns.items()}, weights, edges.searchsorted(data.offsets)
    )


def reduced_rows(family: Family, sample: Sample, part: Part) -> Segments:
    """A part's rows, repeats merged where that is cheap, with its sign in the weights."""
    data = sample.segments(part.columns, part.mask)
    if part.kind != "exact":
        data = _merge_runs(_repeats_together(data))
    elif family.support.discrete and family.widest[0] >= 0 and len(data.offsets) == 2 and data.typical > _TALLY_FROM:
        data = _tally(data)
    if part.sign > 0:
        return data
    return Segments(data.columns, -np.ones(data.offsets[-1]) if data.weights is None else -data.weights, data.offsets)


def _while_exact(truncation: Objective, n: np.ndarray, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
    jets = truncation(theta, which)
    jets[jets[:, 0] > -LEAST_OBSERVABLE * n[which]] = np.nan
    return jets


def sample_terms(family: Family, sample: Sample) -> tuple[list[Objective], bool]:
    """The terms of the log-likelihood, and whether the data were reduced so far that evaluating them is cheap."""
    terms: list[Objective] = []
    rows = 0
    for part in parts(family, sample):
        if part.kind == "exact" and (reduced := _from_statistics(family, sample)):
            terms.append(reduced)
            continue
        data = reduced_rows(family, sample, part)
        term = functools.partial(jet_sums(family, row_formula(family, part.kind)), data)
        terms.append(term if part.sign > 0 else functools.partial(_while_exact, term, sample.summary.n))
        rows += data.typical
    return terms, 8 * rows < len(sample.x)
