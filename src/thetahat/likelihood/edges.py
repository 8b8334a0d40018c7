"""Bounds that the data put on a parameter which moves an end of the support, as high >= max(x) for the uniform."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from thetahat.families.base import Family
from thetahat.families.quantiles import least_float
from thetahat.kernels.rows import evaluate
from thetahat.likelihood.sample import Sample
from thetahat.symbolic.expr import SYMBOL, Expr


def _extremes(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """By sample, the highest that the lower end can be, and the lowest that the upper end can be."""
    if sample.upper is None:
        return sample.summary.min, sample.summary.max
    return np.minimum.reduceat(sample.upper, sample.offsets[:-1]), np.maximum.reduceat(sample.x, sample.offsets[:-1])


def _crossing(
    family: Family, end: Expr, name: str, known: Mapping[str, float], extreme: np.ndarray, side: int
) -> tuple[bool, np.ndarray]:
    """Whether a monotone `end` makes the bound on `name` a lower one, and the last value that admits `extreme`."""
    low, high = np.nextafter([family.params[name].low, family.params[name].high], [np.inf, -np.inf])
    probes = evaluate(end, {**known, name: np.clip([0.25, 0.75], low, high)})
    is_lower = bool(probes[1] > probes[0]) == bool(side)

    def past(value: np.ndarray) -> np.ndarray:
        at = evaluate(end, {**known, name: np.clip(value, low, high)})
        return (at >= extreme if side else at <= extreme) == is_lower

    first = least_float(past, extreme.shape)
    return is_lower, first if is_lower else np.nextafter(first, -np.inf)


def beyond_limits(sample: Sample, points: np.ndarray, widest: tuple[float, float]) -> np.ndarray:
    """Stand-ins moved past their censoring limits, so that a support which ends on them leaves those rows possible."""
    assert sample.upper is not None
    firsts = sample.offsets[:-1]
    span = np.maximum.reduceat(points, firsts) - np.minimum.reduceat(points, firsts)
    margin = np.repeat(span, np.diff(sample.offsets)) / 10
    above, below = np.minimum(sample.upper, widest[1]) == np.inf, np.maximum(sample.x, widest[0]) == -np.inf
    return points + margin * above - margin * below


def level_parameters(family: Family, sample: Sample, settled: Collection[str]) -> list[str]:
    """Those that only move the support, as t in a uniform on (t, t + 1): any value that admits the data is a maximum.

    `settled` names the parameters that are fixed or have a prior.
    """
    if not (family.moving_support and sample.is_plain):
        return []
    return [name for name in family.params if name not in family.log_density.symbols and name not in settled]


def data_bounds(family: Family, sample: Sample, fixed: Mapping[str, float]) -> Iterator[tuple[str, bool, np.ndarray]]:
    """(parameter, whether the bound is a lower one, its value by sample) for each end that one parameter moves."""
    if family.support.implicit:
        return
    for side, (end, extreme) in enumerate(zip(family.support.ends, _extremes(sample), strict=True)):
        free = [name for name in family.params if name in end.symbols and name not in fixed]
        if len(free) == 1:
            bare = end.op is SYMBOL
            yield free[0], *((bool(side), extreme) if bare else _crossing(family, end, free[0], fixed, extreme, side))
