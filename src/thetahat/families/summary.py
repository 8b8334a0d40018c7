"""Statistics of a batch of samples, from which families take their starting values. Each has one entry a sample."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.families.base import x
from thetahat.kernels.sums import Segments, Sums
from thetahat.symbolic.expr import Expr, substitute, symbol
from thetahat.symbolic.separate import ANCHOR


@functools.lru_cache(maxsize=256)
def _sum(formula: Expr, names: tuple[str, ...]) -> Sums:
    return Sums([formula], names)


@functools.lru_cache(maxsize=256)
def _power_sums(formula: Expr, order: int) -> Sums:
    centre = substitute(formula, {"x": symbol(ANCHOR)})
    return Sums([centre, *((formula - centre) ** power for power in range(1, order + 1))], [ANCHOR])


class Summary:
    """`n` is the total weight, and `fixed` holds the parameters that will not be estimated."""

    def __init__(self, data: Segments) -> None:
        self.data = data
        self.fixed: Mapping[str, float] = {}
        self._x, self._firsts = data.columns["x"], data.offsets[:-1]
        self.every = np.arange(len(self._firsts))
        self.rows = data.offsets[1:] - self._firsts
        self.n = self.rows.astype(float) if data.weights is None else np.add.reduceat(data.weights, self._firsts)
        self.min = np.minimum.reduceat(self._x, self._firsts)
        self.max = np.maximum.reduceat(self._x, self._firsts)

    def given(self, fixed: Mapping[str, float]) -> "Summary":
        if not fixed:
            return self
        other = copy.copy(self)
        other.fixed = fixed
        return other

    @functools.cached_property
    def mean(self) -> np.ndarray:
        total = np.add.reduceat(self._x if self.data.weights is None else self._x * self.data.weights, self._firsts)
        return np.minimum(np.maximum(total / self.n, self.min), self.max)  # rounding must not move equal values

    def mean_of(self, formula: Expr, **values: Any) -> np.ndarray:
        """The mean of a formula in x and in the named values."""
        theta = np.empty((len(self.n), len(values)))
        for j, value in enumerate(values.values()):
            theta[:, j] = value
        return _sum(formula, tuple(values))(self.data, theta, self.every)[:, 0] / self.n

    def _about_centre(self, formula: Expr, order: int) -> np.ndarray:
        return _power_sums(formula, order)(self.data, self.mean[:, None], self.every).T / self.n

    def mean_and_sd(self, formula: Expr = x) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation (divisor n) of a formula in x."""
        centre, first, second = self._about_centre(formula, 2)
        return centre + first, np.sqrt(second - first * first)

    def moments(self, formula: Expr = x) -> tuple[np.ndarray, ...]:
        """The mean, standard deviation, skewness and excess kurtosis of a formula in x."""
        centre, a, b, c, d = self._about_centre(formula, 4)
        variance = b - a * a
        third, fourth = c - 3 * a * b + 2 * a**3, d - 4 * a * c + 6 * a * a * b - 3 * a**4
        return centre + a, np.sqrt(variance), third / variance**1.5, fourth / variance**2 - 3

    @functools.cached_property
    def _ordered(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The values sorted within samples, and the running share of weight, which gains 1 over each sample."""
        weights = self.data.weights
        if weights is None and (self.rows == self.rows[0]).all():
            return np.sort(self._x.reshape(len(self.rows), -1)).ravel(), None
        order = np.lexsort((self._x, np.repeat(self.every, self.rows)))
        shares = None if weights is None else np.cumsum(weights[order] / np.repeat(self.n, self.rows))
        return self._x[order], shares

    def quantile(self, p: Any) -> np.ndarray:
        """The value with a share p of the weight below it; where that is a gap between values, its middle."""
        values, shares = self._ordered
        if shares is None:
            below = self._firsts + np.ceil(p * self.n).astype(int) - 1
            above = self._firsts + np.floor(p * self.n).astype(int)
        else:
            below, above = (np.searchsorted(shares, self.every + p + slack) for slack in (-1e-11, 1e-11))
        return values[np.maximum(below, self._firsts)] / 2 + values[np.minimum(above, self.data.offsets[1:] - 1)] / 2

    def median_and_spread(self) -> tuple[np.ndarray, np.ndarray]:
        """The median, and half the interquartile range or, where ties make that 0, the standard deviation."""
        low, median, high = self.quantile(np.array([[0.25], [0.5], [0.75]]))
        return median, (high - low) / 2 if (high > low).all() else np.where(high > low, (high - low) / 2, self.sd)

    @functools.cached_property
    def sd(self) -> np.ndarray:
        return self.mean_and_sd()[1]
