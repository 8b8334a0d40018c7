"""What the models with array parameters share: components that have names, and may be fixed or have priors."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.distribution import Distribution
from thetahat.families.vectors import MultivariateNormal
from thetahat.kernels import blas, threads
from thetahat.kernels.rows import rows
from thetahat.likelihood.model import Form, Kind, Model, Objective, exact_values
from thetahat.likelihood.priors import log_prior, typical
from thetahat.likelihood.scores import RemoteScores, RowScores
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.expr import lift, symbol
from thetahat.symbolic.functions import exp

MOST_ITERATED = 1000  # coordinates; a Newton step costs their cube
MOST_IN_INTERVALS = 3000  # parameters; intervals take memory for their square, several times over
_MOST_DRAWN = 10**7
_BLOCK = 1 << 16  # values

Jet = tuple[np.ndarray, np.ndarray, np.ndarray]  # values (m,), gradients (m, k) and Hessians (m, k, k)


@dataclass(frozen=True)
class Constraints:
    """Fixed values by component, and for each key that the user gave a prior, its components and the prior."""

    fixed: Mapping[int, float]
    priors: Mapping[str, tuple[np.ndarray, Any]]


def diagonal(matrices: np.ndarray) -> np.ndarray:
    """A writable view of the diagonals of a stack of matrices."""
    return np.einsum("mii->mi", matrices)


def row_blocks(x: np.ndarray) -> list[slice]:
    """Blocks of rows that stay in the cache, but are not so short that their products outweigh them."""
    width = x[0].size
    step = max(_BLOCK // width, 2 * width)
    return [slice(start, start + step) for start in range(0, len(x), step)]


def check_size(count: int, what: str) -> None:
    if count > MOST_ITERATED:
        raise DataError(f"{what} is found by iteration, which is limited to {MOST_ITERATED} values; this has {count}.")


class ComponentModel(Model):
    """A batch of one. A subclass gives `jet`, in the values; the coordinates are the values or their logs."""

    kind: Kind = "vectors"
    in_logs = False
    curvature_is_expected = True
    x: np.ndarray  # the rows
    weights: np.ndarray | None

    def __init__(self, names: tuple[str, ...], n: float, low: Any, high: Any, constraints: Constraints) -> None:
        self.names, self.n, self.constraints = names, np.array([n], dtype=float), constraints
        self.fixed = {names[j]: value for j, value in constraints.fixed.items()}
        self.priors = {key: prior for key, (_, prior) in constraints.priors.items()}
        self.unitless = np.full(len(names), float(self.in_logs))
        self.limits = np.empty((2, len(names)))
        self.limits[0], self.limits[1] = low, high
        for indices, prior in self.single_priors():
            if (prior.support[0] >= self.limits[1, indices]).any() or (
                prior.support[1] <= self.limits[0, indices]
            ).any():
                raise DataError(f"The prior {prior} allows no value that {names[indices[0]]} can take.")
            self.limits[:, indices] = np.clip(self.limits[:, indices], *prior.support)
            self.has_kinks = self.has_kinks or bool(prior.family.kink)
        self.is_fixed = np.zeros(len(names), dtype=bool)
        self.is_fixed[list(constraints.fixed)] = True
        self.limits[:, list(constraints.fixed)] = list(constraints.fixed.values())
        self.lower, self.upper = self.coordinates(self.limits)[:, None]

    @property
    def likelihood(self) -> Objective:  # type: ignore[override]
        """Stored on the model, it would make a cycle that keeps the rows alive."""
        return self._likelihood

    @property
    def objective(self) -> Objective:  # type: ignore[override]
        return self._posterior if self.priors else self.likelihood

    @property
    def estimated(self) -> np.ndarray:
        return np.flatnonzero(~self.is_fixed)

    @property
    def shares(self) -> np.ndarray:
        """The rows' weights, scaled to sum to 1."""
        return (np.ones(len(self.x)) if self.weights is None else self.weights) / self.n[0]

    def mean_of(self, total: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """The sum of total(block of rows, their shares). The number of threads does not change the rounding."""
        blocks = row_blocks(self.x)
        even, pieces = np.full(len(self.x[blocks[0]]), 1 / self.n[0]), min(len(blocks), 8)

        def one(block: slice) -> np.ndarray:
            x = self.x[block]
            return total(x, even[: len(x)] if self.weights is None else self.weights[block] / self.n[0])

        def some(first: int, last: int) -> list[np.ndarray]:
            return [functools.reduce(np.add, map(one, blocks[piece::pieces])) for piece in range(first, last)]

        with blas.one_thread() if pieces > 1 else contextlib.nullcontext(), np.errstate(all="ignore"):
            return functools.reduce(np.add, itertools.chain(*threads.share(some, pieces)))

    def column_means(self) -> np.ndarray:
        return self.mean_of(lambda block, shares: blas.over_rows(shares[None], block)[0])

    def repeated(self, row: np.ndarray) -> np.ndarray:
        """A row, repeated to fill a block. NumPy is slow to broadcast a short one."""
        return np.full_like(self.x[row_blocks(self.x)[0]], row)

    def jet(self, values: np.ndarray) -> Jet:
        """The log-likelihood and its derivatives by the (m, k) values."""
        raise NotImplementedError

    @staticmethod
    def row_gradients(values: np.ndarray, x: np.ndarray) -> np.ndarray:
        """(rows, k): the gradient of each row's log-density by the coordinates, at (k,) values."""
        raise NotImplementedError

    def scores(self, theta: np.ndarray) -> RowScores | RemoteScores:
        gradients = functools.partial(self.row_gradients, self.natural(theta))
        return RowScores.by_row(gradients, len(theta), self.x, self.weights)

    def single_priors(self) -> Iterator[tuple[np.ndarray, Distribution]]:
        """Each prior of one number, with the components that it applies to one by one."""
        return (pair for pair in self.constraints.priors.values() if isinstance(pair[1], Distribution))

    def add_priors(self, values: np.ndarray, value: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> None:
        for indices, prior in self.constraints.priors.values():
            if isinstance(prior, Distribution):
                terms = rows(*jet(log_prior(prior, symbol("value")), ["value"]))({"value": values[:, indices]})
                terms = np.broadcast_to(terms.reshape(3, *(terms.shape[1:] or (1, 1))), (3, len(values), len(indices)))
                value += terms[0].sum(axis=1)
                gradient[:, indices] += terms[1]
                diagonal(hessian)[:, indices] += terms[2]
            elif isinstance(prior, MultivariateNormal):  # a quadratic form
                precision = prior.whitener.T @ prior.whitener
                value += prior.logpdf(values[:, indices])
                gradient[:, indices] -= (values[:, indices] - prior.params["mu"]) @ precision
                hessian[:, indices[:, None], indices] -= precision

    def _linked(self, values: np.ndarray, value: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        if self.in_logs:
            gradient, hessian = gradient * values, hessian * values[:, None] * values[:, :, None]
            diagonal(hessian)[:] += gradient
        return np.column_stack([value, gradient, hessian.reshape(len(value), -1)])

    def _likelihood(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = self.natural(theta)
            return self._linked(values, *self.jet(values))

    def _posterior(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = self.natural(theta)
            parts = self.jet(values)
            self.add_priors(values, *parts)
            return self._linked(values, *parts)

    def natural(self, theta: np.ndarray) -> np.ndarray:
        return np.exp(theta) if self.in_logs else theta

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(values) if self.in_logs else values

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        return super().jacobian(theta) * np.exp(theta)[:, None] if self.in_logs else super().jacobian(theta)

    def natural_covariance(self, theta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        return covariance * np.exp(theta[:, None] + theta[:, :, None]) if self.in_logs else covariance.copy()

    def estimates(self, theta: np.ndarray) -> np.ndarray:
        return exact_values(self.natural(theta), None, (theta == self.lower, theta == self.upper), self.limits)

    def guess(self) -> np.ndarray:
        """(k,) values near the maximum of the likelihood."""
        raise NotImplementedError

    def guesses(self) -> np.ndarray:
        """(candidates, k) values within the limits: where the data point, where the priors do, and half way."""
        data = self.guess()
        prior = data.copy()
        for indices, one in self.constraints.priors.values():
            if isinstance(one, Distribution | MultivariateNormal):
                prior[indices] = typical(one) if isinstance(one, Distribution) else one.params["mu"]
        table = np.array([data, prior, (data + prior) / 2] if self.priors else [data])
        return np.clip(table, *self.limits)

    def starts(self) -> np.ndarray:
        return self.coordinates(self.guesses())[:, None]

    def kinks(self, sample: int) -> dict[int, np.ndarray]:
        return {
            j: point
            for indices, prior in self.single_priors()
            if prior.family.kink and np.isfinite(point := self.coordinates(np.array([prior.params[prior.family.kink]])))
            for j in indices.tolist()
        }

    @property
    def rows(self) -> int:
        return len(self.names)

    def linear_form(self, j: int) -> Form:
        if len(self.names) > MOST_IN_INTERVALS:
            raise DataError(
                f"Intervals are limited to fits of {MOST_IN_INTERVALS:,} parameters, and this has "
                f"{len(self.names):,}. Use params and se."
            )
        return Form(np.eye(1, len(self.names), j)[0], 0.0, exp if self.in_logs else lift)

    def on(self, x: np.ndarray, weights: np.ndarray | None) -> ComponentModel:
        """The same model for other rows."""
        raise NotImplementedError

    def _count(self) -> int:
        if not self.n[0].is_integer():
            raise DataError(f"Drawing new data needs weights whose sum is a whole number, not {self.n[0]:.15g}.")
        return int(self.n[0])

    def _reweighted(self, shares: np.ndarray, rng: np.random.Generator, count: int) -> Iterator[Model]:
        for _ in range(count):
            weights = rng.multinomial(self._count(), shares / shares.sum()).astype(float)
            yield self.on(self.x[weights > 0], weights[weights > 0])

    def resamples(self, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        return self._reweighted(self.shares, rng, count)

    def simulations(self, theta: np.ndarray, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        truth, size = self.distribution(self.natural(theta)), self._count()
        if size > max(_MOST_DRAWN, len(self.x)):
            raise DataError(f"Simulation is limited to {_MOST_DRAWN:,} rows, and the weights sum to {size:,}.")
        return (self.on(truth.rvs(size, rng), None) for _ in range(count))
