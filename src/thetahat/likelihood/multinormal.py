"""The multivariate normal model, and the smaller one for its mean alone."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError, NoMaximumError, some
from thetahat.families.vectors import MultivariateNormal, checked_covariance, inverse_triangle
from thetahat.inputs.columns import quoted
from thetahat.kernels.arrays import ArrayProgram
from thetahat.kernels.rows import rows
from thetahat.likelihood.components import ComponentModel, Constraints, Jet, check_size
from thetahat.likelihood.model import unpack
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.expr import ZERO, Expr, symbol
from thetahat.symbolic.functions import log, log1p
from thetahat.symbolic.special import HALF_LOG_2PI

MOST_COLUMNS_ITERATED = 6  # when entries of the covariance are moved one by one; the formula grows as the 7th power
_EPSILON = np.finfo(float).eps


def component_names(columns: Sequence[str]) -> tuple[str, ...]:
    """The means, then the upper triangle of the covariance row by row."""
    starts, ends = [f"covariance[{name}," for name in columns], [f"{name}]" for name in columns]
    pairs = [start + end for i, start in enumerate(starts) for end in ends[i:]]
    return (*(f"mu[{name}]" for name in columns), *pairs)


@functools.cache
def _program(size: int) -> ArrayProgram:
    """The jet of the mean log-density, in mu - mean(x) and the covariance; then the data's own covariance."""
    pairs = [(i, j) for i in range(size) for j in range(i, size)]
    shift = [symbol(f"d{i}") for i in range(size)]
    model: dict[tuple[int, int], Expr] = {(i, j): symbol(f"c{i}_{j}") for i, j in pairs}
    data = {(i, j): symbol(f"s{i}_{j}") for i, j in pairs}
    moved = [str(item.value) for item in (*shift, *model.values())]
    given = [str(item.value) for item in data.values()]
    formula = ZERO
    for p in range(size):  # the normal density of column p, then the later columns as residuals from it
        variance = model[p, p]
        formula = formula - HALF_LOG_2PI - (log(variance) + (data[p, p] + shift[p] * shift[p]) / variance) / 2
        slope = {j: model[p, j] / variance for j in range(p + 1, size)}
        for i in slope:
            shift[i] = shift[i] - slope[i] * shift[p]
            for j in range(i, size):
                model[i, j] = model[i, j] - slope[i] * model[p, j]
                data[i, j] = data[i, j] - slope[i] * data[p, j] - slope[j] * (data[p, i] - slope[i] * data[p, p])
    return ArrayProgram(jet(formula, moved), moved + given)


class MultinormalModel(ComponentModel):
    """The data enter through their mean, held as `centre` + `rest` to outlast a huge offset, and their covariance."""

    title = "multivariate_normal"

    def __init__(self, x: np.ndarray, weights: np.ndarray | None, columns: list[str], constraints: Constraints) -> None:
        self.x, self.weights, self.columns, self.size = x, weights, columns, len(columns)
        self.pairs = np.triu_indices(self.size)
        low = np.concatenate([np.full(self.size, -np.inf), np.where(np.equal(*self.pairs), 0, -np.inf)])
        super().__init__(
            component_names(columns), len(x) if weights is None else weights.sum(), low, np.inf, constraints
        )
        self.centre = self.column_means()
        centres = self.repeated(self.centre)

        def moments(block: np.ndarray, shares: np.ndarray) -> np.ndarray:
            block = block - centres[: len(block)]
            scaled, factor = (block, shares[0]) if weights is None else (block * np.sqrt(shares)[:, None], 1)
            # Unlike `@`, np.dot lets other threads run even when its result is small.
            return np.vstack([np.dot(scaled.T, scaled) * factor, np.dot(shares, block)])

        both = self.mean_of(moments)
        with np.errstate(all="ignore"):
            self.rest, self.scatter = both[-1], both[:-1] - np.outer(both[-1], both[-1])
        if not np.isfinite(self.scatter).all():
            raise DataError("The covariance of these data is too large for floating point. Use a larger unit.")

    def on(self, x: np.ndarray, weights: np.ndarray | None) -> ComponentModel:
        return MultinormalModel(x, weights, self.columns, self.constraints)

    @property
    def rows(self) -> int:
        """Past the limit on columns, so many that default intervals do not try a profile."""
        return super().rows if self.size <= MOST_COLUMNS_ITERATED else 1 << 40

    def matrix(self, values: np.ndarray) -> np.ndarray:
        """The symmetric matrix that the covariance's part of (k,) values describes."""
        out = np.empty((self.size, self.size))
        out[self.pairs] = out.T[self.pairs] = values[self.size :]
        return out

    def shift(self, mu: np.ndarray) -> np.ndarray:
        return (mu - self.centre) - self.rest

    @property
    def covariance_is_fixed(self) -> bool:
        return bool(self.is_fixed[self.size :].all())

    @property
    def covariance_follows(self) -> bool:
        """Whether the best covariance for any mu has a closed form."""
        with_prior = any(indices.max() >= self.size for indices, _ in self.constraints.priors.values())
        return self.covariance_is_fixed or not (with_prior or self.is_fixed[self.size :].any())

    def jet(self, values: np.ndarray) -> Jet:
        if self.size > MOST_COLUMNS_ITERATED:
            raise DataError(
                f"This moves single entries of the covariance, which is limited to {MOST_COLUMNS_ITERATED} columns; "
                f"these data have {self.size}. Fix the whole covariance or leave it free, and use Wald intervals."
            )
        moved = np.hstack([self.shift(values[:, : self.size]), values[:, self.size :]])
        jets = _program(self.size).on_rows(moved, *self.scatter[self.pairs])
        return unpack(self.n[0] * jets, len(self.names))

    @staticmethod
    def row_gradients(values: np.ndarray, x: np.ndarray) -> np.ndarray:
        size = x.shape[1]
        i, j = np.triu_indices(size)
        covariance = np.empty((size, size))
        covariance[i, j] = covariance[j, i] = values[size:]
        whitener = inverse_triangle(np.linalg.cholesky(covariance))
        by_mean = (x - values[:size]) @ whitener.T @ whitener
        by_entry = by_mean[:, i] * by_mean[:, j] - (whitener.T @ whitener)[i, j]
        return np.hstack([by_mean, np.where(i == j, by_entry / 2, by_entry)])  # one off the diagonal stands twice

    def guess(self) -> np.ndarray:
        return np.concatenate([self.centre + self.rest, self.scatter[self.pairs]])

    def guesses(self) -> np.ndarray:
        """Each guess again with the scatter about its own mu, and with variances wide enough to make it valid."""
        table = []
        for values in super().guesses():
            shift = self.shift(values[: self.size])
            about = self.scatter + np.outer(shift, shift)
            wide = np.diag(np.where(about.diagonal() > 0, about.diagonal(), 1.0))
            options = (about, wide, 100 * wide + np.diag(2 * np.abs(self.matrix(values)).sum(axis=1)))
            table += [values, *(np.concatenate([values[: self.size], one[self.pairs]]) for one in options)]
        return np.clip(np.unique(table, axis=0), *self.limits)

    def regular_factor(self, mu: np.ndarray | None = None) -> np.ndarray:
        """The Cholesky factor of the scatter about the mean or about `mu`. Raises if that is singular."""
        shift = np.zeros(self.size) if mu is None else self.shift(mu)
        if len(self.x) < self.size + (mu is None):
            raise NoMaximumError(
                f"The multivariate_normal likelihood has no maximum: {self.size} columns need at least "
                f"{self.size + (mu is None)} rows, and there are {len(self.x)}. Drop columns, or fix the covariance."
            )
        scatter = self.scatter + np.outer(shift, shift)
        for j in np.flatnonzero(np.sqrt(np.abs(scatter.diagonal())) <= np.maximum(1e-13 * np.abs(self.centre), 1e-150)):
            if (self.x[:, j] == self.x[0, j]).all():
                raise NoMaximumError(
                    f"The multivariate_normal likelihood has no maximum: all values in column {self.columns[j]} equal "
                    f"{quoted(self.x[0, j])}, so it keeps rising as their variance falls. Leave that column out."
                )
            if scatter[j, j] < 1e-300:
                raise DataError(f"The variance of column {self.columns[j]} is too small for floating point.")
        spread = np.sqrt(scatter.diagonal())
        try:
            factor = np.linalg.cholesky(scatter / spread / spread[:, None])
        except np.linalg.LinAlgError:
            factor = np.zeros_like(scatter)
        if factor.diagonal().min() < 1e-3:  # the products have lost digits that the rows still hold
            scaled = (self.x - self.centre - (self.rest + shift)) / spread * np.sqrt(self.shares)[:, None]
            factor = np.transpose(np.linalg.qr(scaled, mode="r"))
            factor *= np.where(factor.diagonal() < 0, -1, 1)
            np.fill_diagonal(factor, np.maximum(factor.diagonal(), 1e-17))
        self._check_rank(factor, spread)
        return factor * spread[:, None]

    def _check_rank(self, factor: np.ndarray, spread: np.ndarray) -> None:
        """Refuse a combination of columns that varies no more than rounding, of the data or of the covariance, does."""
        noise = 1e-7 + _EPSILON * np.abs(self.centre) / spread
        last = min([*np.flatnonzero(factor.diagonal() <= noise), self.size - 1]) + 1
        combinations = np.abs(inverse_triangle(factor[:last, :last]))
        if (lost := np.linalg.norm(combinations * noise[:last], axis=1) >= 1).any():
            j = int(lost.argmax())
            sizes = combinations[j, :j] / combinations[j, j]
            others = [self.columns[i] for i in np.flatnonzero(sizes > max(1e-6, 10 * factor[j, j]))]
            how = f"is collinear with {some(others, 12)}" if others else "varies only by rounding"
            raise DataError(f"Column {self.columns[j]} {how}, so the covariance is singular. Leave that column out.")

    def pack(self, values: np.ndarray) -> dict[str, Any]:
        params = {} if self.is_fixed[: self.size].all() else {"mu": values[: self.size].copy()}
        return params if self.covariance_is_fixed else {**params, "covariance": self.matrix(values)}

    def distribution(self, values: np.ndarray) -> MultivariateNormal:
        return MultivariateNormal({"mu": values[: self.size].copy(), "covariance": self.matrix(values)}, self.columns)

    def no_maximum(self, sample: int) -> tuple[str, str]:
        return "", "Check for constant or collinear columns, or give the variances a prior that vanishes at 0."


class MeanModel(ComponentModel):
    """A multivariate normal in mu alone, its covariance being fixed or the best one for each mu.

    Either way the likelihood is a function of one squared distance from the mean, in any dimension.
    """

    title = MultinormalModel.title

    def __init__(self, whole: MultinormalModel) -> None:
        size, n = whole.size, whole.n[0]
        fixed = {j: value for j, value in whole.constraints.fixed.items() if j < size}
        super().__init__(whole.names[:size], n, -np.inf, np.inf, Constraints(fixed, whole.constraints.priors))
        self.whole, distance = whole, symbol("distance")
        if whole.covariance_is_fixed:
            factor = np.linalg.cholesky(checked_covariance(whole.matrix(whole.limits[0]), size))
        else:
            factor = whole.regular_factor(None if len(self.estimated) else self.limits[0])
        self.whitener = inverse_triangle(factor)
        trace = np.sum(self.whitener @ whole.scatter * self.whitener) if whole.covariance_is_fixed else size
        self._top = -n * ((size * math.log(2 * math.pi) + trace) / 2 + np.log(factor.diagonal()).sum())
        # With mu fixed and the covariance free, the factor has taken in the distance already.
        loss = distance if whole.covariance_is_fixed else log1p(distance) if len(self.estimated) else ZERO
        self._drop = rows(*jet(-loss / 2, ["distance"]))

    def _terms(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        white = self.whole.shift(values) @ self.whitener.T
        return white, self.n[0] * self._drop({"distance": np.square(white).sum(axis=1)}).reshape(3, -1)

    def loglik(self, mu: np.ndarray) -> float:
        return float(self._top + self._terms(mu[None])[1][0, 0])

    def jet(self, values: np.ndarray) -> Jet:
        check_size(len(self.names), "A mu with a prior or with fixed components")
        white, (drop, slope, bend) = self._terms(values)
        # The chain rule through the squared distance.
        outward, curvature = 2 * white @ self.whitener, 2 * self.whitener.T @ self.whitener
        hessian = slope[:, None, None] * curvature + bend[:, None, None] * outward[:, None] * outward[:, :, None]
        return drop + self._top, slope[:, None] * outward, hessian

    def guess(self) -> np.ndarray:
        return self.whole.centre + self.whole.rest

    def covariance(self, mu: np.ndarray) -> np.ndarray:
        """The covariance of the data that goes with this mu."""
        if self.whole.covariance_is_fixed:
            return self.whole.matrix(self.whole.limits[0])
        return self.whole.scatter + np.outer(self.whole.shift(mu), self.whole.shift(mu))
