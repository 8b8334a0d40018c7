"""Statistics of a batch of samples, from which families take their starting values. Each has one entry a sample."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.families.base import x
from thetahat.kernels import threads
from thetahat.kernels.arrays import ArrayProgram
from thetahat.kernels.sums import Segments, Sums
from thetahat.symbolic.expr import Expr, substitute, symbol
from thetahat.symbolic.separate import ANCHOR, in_means

_BLOCK = 1 << 16
_LONG = 4096  # rows from which a pass over the data costs more than avoiding it
_sums = functools.lru_cache(maxsize=256)(Sums)


@functools.lru_cache(maxsize=256)
def _powers(formula: Expr, order: int) -> tuple[Expr, ...]:
    centre = substitute(formula, {"x": symbol(ANCHOR)})
    return (centre, *((formula - centre) ** power for power in range(1, order + 1)))


@functools.lru_cache(maxsize=256)
def _from_means(
    formulas: tuple[Expr, ...], statistics: tuple[Expr, ...], names: tuple[str, ...]
) -> ArrayProgram | None:
    """The means of formulas from the anchor, the means of `statistics` and named values, if those fix them."""
    means = [in_means(formula, "x", statistics) for formula in formulas]
    arguments = [ANCHOR, *(f"_t{j}" for j in range(len(statistics))), *names]
    return None if None in means else ArrayProgram([mean for mean in means if mean is not None], arguments)


def _scan(x: np.ndarray, offsets: np.ndarray) -> list[np.ndarray]:
    """Each sample's least value, greatest value and sum. One long sample is read in blocks that stay in the cache."""
    reductions = (np.minimum, np.maximum, np.add)
    with np.errstate(all="ignore"):
        if len(offsets) > 2 or len(x) < 4 * _BLOCK:
            return [ufunc.reduceat(x, offsets[:-1]) for ufunc in reductions]

        def read(first: int, last: int) -> list[list[float]]:
            return [
                [ufunc.reduce(x[i * _BLOCK : (i + 1) * _BLOCK]) for ufunc in reductions] for i in range(first, last)
            ]

        blocks = np.concatenate(threads.share(read, -(-len(x) // _BLOCK)))
        return [ufunc.reduce(column, keepdims=True) for ufunc, column in zip(reductions, blocks.T, strict=True)]


class Summary:
    """`n` is the total weight, and `fixed` holds the parameters that will not be estimated."""

    def __init__(self, data: Segments) -> None:
        self.data = data
        self._kept: tuple[tuple[Expr, ...], np.ndarray] | None = None
        self.fixed: Mapping[str, float] = {}
        self._x, self._firsts = data.columns["x"], data.offsets[:-1]
        self.every = np.arange(len(self._firsts))
        self.rows = data.offsets[1:] - self._firsts
        self.n = self.rows.astype(float) if data.weights is None else np.add.reduceat(data.weights, self._firsts)
        self.min, self.max, self._total = _scan(self._x, data.offsets)

    def given(self, fixed: Mapping[str, float]) -> "Summary":
        if not fixed:
            return self
        other = copy.copy(self)
        other.fixed = fixed
        return other

    @functools.cached_property
    def mean(self) -> np.ndarray:
        total = self._total if self.data.weights is None else np.add.reduceat(self._x * self.data.weights, self._firsts)
        return np.minimum(np.maximum(total / self.n, self.min), self.max)  # rounding must not move equal values

    def mean_of(self, formula: Expr, **values: Any) -> np.ndarray:
        """The mean of a formula in x and in the named values."""
        return self._means((formula,), values)[0]

    def statistics(self, formulas: tuple[Expr, ...]) -> np.ndarray:
        """The means of formulas in x and ANCHOR. They are kept, and save later passes that they determine."""
        means = self._means(formulas, {ANCHOR: self.mean})
        if len(self._x) >= _LONG and np.isfinite(means).all():
            self._kept = formulas, means
        return means

    def _means(self, formulas: tuple[Expr, ...], values: Mapping[str, Any]) -> np.ndarray:
        if self._kept and "trials" not in self.data.columns:
            named = {name: value for name, value in values.items() if name != ANCHOR}
            if program := _from_means(formulas, self._kept[0], tuple(named)):
                with np.errstate(all="ignore"):
                    return np.array(
                        [mean + 0 * self.n for mean in program.run(self.mean, *self._kept[1], *named.values())]
                    )
        theta = np.empty((len(self.n), len(values)))
        for j, value in enumerate(values.values()):
            theta[:, j] = value
        return np.divide(_sums(formulas, tuple(values))(self.data, theta, self.every).T, self.n, order="C")

    def _about_centre(self, formula: Expr, order: int) -> np.ndarray:
        return self._means(_powers(formula, order), {ANCHOR: self.mean})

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
        if len(self.rows) == 1 and len(self._x) >= _LONG and self.data.weights is None and not np.ndim(p):
            place = p * len(self._x)  # selecting takes a fifth of the time of sorting
            part, above = np.partition(self._x, int(place)), int(place)
            return (part[above if above < place else part[:above].argmax()] / 2 + part[above] / 2)[None]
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
        return median, np.where(high > low, (high - low) / 2, self.sd)

    def tightest(self, widest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The middle and length of the shortest stretch that holds a sixth of the values and is not a tie."""
        quantiles = list(self.quantile((np.arange(18)[:, None] + 0.5) / 18))
        place, width = quantiles[9], widest
        for low, high in zip(quantiles, quantiles[3:], strict=False):
            is_tighter = np.where(high > low, high - low, np.inf) < width
            place, width = np.where(is_tighter, low / 2 + high / 2, place), np.where(is_tighter, high - low, width)
        return place, width

    @functools.cached_property
    def sd(self) -> np.ndarray:
        return self.mean_and_sd()[1]
