"""A family's distribution function as formulas that hold for every x, and the probability of an interval."""

import functools
import math
from collections.abc import Mapping

import numpy as np

from thetahat.families.base import Domain, Family, x
from thetahat.symbolic.expr import Expr, Op, substitute, symbols, where
from thetahat.symbolic.functions import exp, floor, log, log1mexp

lower, upper = symbols("_lower _upper")
_NARROW = 1e-4  # an interval that holds less than this share of its tail is integrated, not differenced
_HOPELESS, _BEND = 1e-10, 1e-7
# skipping(condition, u) is u, or NaN where the condition holds. If it holds in every row the NaN is one number, so a
# branch that is seldom needed costs little.
skipping = Op(
    "skipping",
    partials=lambda skip, at: (0, 1),
    array=lambda skip, at: np.float64(np.nan) if np.all(skip) else np.where(skip, np.nan, at),
)


def positive_names(params: Mapping[str, Domain]) -> list[str]:
    return [name for name, domain in params.items() if domain.low >= 0 and not domain.contains(0)]


@functools.lru_cache(maxsize=256)
def log_tails(family: Family) -> tuple[Expr, Expr]:
    """log P(X <= x) and log P(X > x)."""
    log_cdf, log_sf = family.log_cdf, family.log_sf
    if (log_cdf is None and log_sf is None) or family.tails_apply is not None:
        from thetahat.families.numerical import integrated_tails

        integrated = integrated_tails(family.log_density, family.support, positive_names(family.params))
        if (apply := family.tails_apply) is None:
            log_cdf, log_sf = integrated
        else:
            assert log_cdf is not None and log_sf is not None
            below, above = (substitute(tail, {"x": skipping(apply, x)}) for tail in integrated)
            log_cdf, log_sf = where(apply, log_cdf, below), where(apply, log_sf, above)
    low, high = family.support.ends
    outside = x < low if family.support.discrete else x <= low

    def everywhere(formula: Expr | None, other: Expr | None, before: float, after: float) -> Expr:
        inside = log1mexp(other) if formula is None else formula  # type: ignore[arg-type]
        if family.support.discrete:
            inside = substitute(inside, {"x": floor(x)})
        return where(outside, before, where(x < high, inside, where(x >= high, after, math.nan)))

    return everywhere(log_cdf, log_sf, -math.inf, 0), everywhere(log_sf, log_cdf, 0, -math.inf)


@functools.lru_cache(maxsize=256)
def log_between(family: Family) -> Expr:
    """log P(lower < X <= upper), from whichever tail keeps the digits."""
    if family.log_between is not None:
        return family.log_between
    (cdf_lower, sf_lower), (cdf_upper, sf_upper) = (
        [substitute(tail, {"x": end}) for tail in log_tails(family)] for end in (lower, upper)
    )
    left = cdf_upper < sf_lower
    whole = where(left, cdf_upper, sf_lower)
    gap = where(left, cdf_lower - cdf_upper, sf_upper - sf_lower)
    differenced = whole + log1mexp(gap)
    if family.support.discrete:
        return differenced
    middle, half = lower / 2 + upper / 2, (upper - lower) / 2
    before, centre, after = (
        substitute(family.log_density, {"x": middle + offset * half}) for offset in (-(0.6**0.5), 0, 0.6**0.5)
    )
    gauss = centre + log(half * (8 + 5 * (exp(before - centre) + exp(after - centre))) / 9)
    # Across a corner, or a valley between two peaks, three points are too few.
    smooth = abs(before + after - 2 * centre) < _BEND + 1e-14 * abs(centre)
    return where(gap > where(smooth, -_NARROW, -_HOPELESS), gauss, differenced)
