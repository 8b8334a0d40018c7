"""Quantiles: a family's formula, or else the inverse of its distribution function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thetahat.families.base import Family, Values
from thetahat.kernels.rows import evaluate, rows


def _rank(x: np.ndarray) -> np.ndarray:
    """Floats as integers in the same order. The map is its own inverse."""
    bits = np.asarray(x).view(np.int64)
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


def least_float(holds: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The least float at which a condition holds, if it then holds for all greater ones."""
    low, high = _rank(np.full(shape, -np.inf)), _rank(np.full(shape, np.inf))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        reached = holds(_rank(middle).view(float))
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return _rank(high).view(float)


def quantile(family: Family, values: Values, q: Any) -> Any:
    """The quantile at each probability. Parameters broadcast against q."""
    q = np.asarray(q, dtype=float)
    inside = (q > 0) & (q < 1)
    with np.errstate(all="ignore"):
        if family.quantile is None:
            from thetahat.families.inversion import invert

            found = invert(family, values, q if inside.all() else np.where(inside, q, 0.5))
        else:
            found = evaluate(family.quantile, {**values, "_q": q})
    if not inside.all():
        low, high = rows(*family.support.ends)(values)
        found = np.select([q == 0, q == 1, np.isnan(q)], [low, high, np.nan], found)
    return found[()]
