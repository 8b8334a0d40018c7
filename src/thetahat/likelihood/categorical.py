"""The model of labels: a probability for each category, and the probabilities sum to 1."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError, NoMaximumError, some
from thetahat.families.vectors import Categorical, Dirichlet
from thetahat.kernels.rows import evaluate, rows
from thetahat.likelihood.components import ComponentModel, Constraints, Jet, check_size, diagonal
from thetahat.likelihood.model import Model
from thetahat.likelihood.priors import log_prior
from thetahat.symbolic.calculus import derivative, jet
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import xlogy

_count, _p = symbols("count p")
_TERM = jet(xlogy(_count, _p), ["p"])
_STIFFNESS = 1e8  # of the penalty on the sum, relative to the curvature of the likelihood


def label_names(labels: Sequence[Any]) -> tuple[str, ...]:
    """Each label as text, quoted if 1 and "1" would otherwise read alike."""
    names = tuple(map(str, labels))
    return names if len(set(names)) == len(names) else tuple(map(repr, labels))


class CategoricalModel(ComponentModel):
    """The coordinates are the probabilities, so any of them can be bounded or held.

    An augmented Lagrangian keeps their sum at 1: its terms vanish there, and its multiplier is n without a prior.
    """

    kind = "labels"
    title = "categorical"

    def __init__(self, labels: Sequence[Any], counts: np.ndarray, constraints: Constraints) -> None:
        self.labels, self.counts = list(labels), counts
        self.x, self.weights = np.arange(len(counts)), counts
        super().__init__(label_names(labels), counts.sum(), 0, 1, constraints)
        self.extra = sum(  # what a Dirichlet prior adds to the counts
            (prior.params["alpha"] - 1 for prior in self.priors.values() if isinstance(prior, Dirichlet)),
            np.zeros(len(counts)),
        )
        self.posterior_counts = np.where(self.is_fixed, 0, counts + self.extra)
        self.room = 1 - sum(constraints.fixed.values())  # what the free probabilities share
        self._check()
        self.multiplier = self.posterior_counts.sum() / self.room if self.room else 0.0
        self.stiffness = _STIFFNESS * max(self.multiplier, self.n[0])

    def on(self, x: np.ndarray, weights: np.ndarray | None) -> ComponentModel:
        return CategoricalModel(self.labels, np.bincount(x, weights, len(self.labels)), self.constraints)

    def simulations(self, theta: np.ndarray, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        return self._reweighted(theta, rng, count)

    def _check(self) -> None:
        for j, p in self.constraints.fixed.items():
            if not 0 <= p <= 1 or (p == 0 and self.counts[j]):
                raise DataError(f"{self.labels[j]!r}, seen {self.counts[j]:g} times, cannot have probability {p:g}.")
        self.room = 0.0 if abs(self.room) < 1e-12 else self.room
        if (
            self.room < 0
            or (self.room > 0 and not len(self.estimated))
            or (self.room == 0 and self.counts[self.estimated].any())
        ):
            raise DataError(
                f"The fixed probabilities sum to {1 - self.room:.15g}, so the probabilities of all the categories "
                "cannot sum to 1 and allow the data."
            )
        if self.limits[0].sum() > 1 + 1e-12 or self.limits[1].sum() < 1 - 1e-12:
            raise DataError("The priors allow no probabilities that sum to 1. Widen them.")
        if len(self.estimated) < 2 or not self.room:
            return
        power = self.posterior_counts.copy()  # of each probability in the posterior, as it nears 0
        for indices, prior in self.single_priors():
            if prior.support[0] <= 0:
                power[indices] += 1e-100 * evaluate(derivative(log_prior(prior, _p), "p"), {"p": 1e-100})
        if (power < -1e-12).any():
            raise NoMaximumError(
                f"The categorical posterior has no maximum: it is unbounded as the probability of "
                f"{self.labels[power.argmin()]!r} falls to 0, where the prior is infinite. Use a prior whose shape "
                "parameters are at least 1."
            )
        if self.is_conjugate and not power.any():
            raise NoMaximumError(
                "The categorical fit has no single maximum: nothing tells how the categories that are not fixed share "
                "their probability. Give a Dirichlet prior with every alpha above 1."
            )

    @property
    def is_conjugate(self) -> bool:
        """Whether `guess` is the maximum."""
        return len(self.estimated) < 2 or not self.room or all(isinstance(p, Dirichlet) for p in self.priors.values())

    def guess(self) -> np.ndarray:
        counts = self.posterior_counts if self.posterior_counts.sum() > 0 else 1.0 * ~self.is_fixed
        return np.where(self.is_fixed, self.limits[0], counts / (counts.sum() or 1) * self.room)

    def guesses(self) -> np.ndarray:
        low, high = self.limits
        if self.is_conjugate:
            return self.guess()[None]
        centre = low + (high - low) * (1 - low.sum()) / (high - low).sum()
        table = super().guesses()
        excess = table.sum(axis=1, keepdims=True) - 1
        slack = np.where(excess > 0, table - low, high - table)
        table -= slack * excess / np.maximum(slack.sum(axis=1, keepdims=True), 1e-300)
        return np.array([*(0.99 * table + 0.01 * centre), centre])

    def _terms(self, counts: np.ndarray, values: np.ndarray) -> Jet:
        check_size(len(counts), "This categorical result")
        terms = rows(*_TERM)({"count": counts, "p": values})
        hessian = np.zeros((*values.shape, len(counts)))
        diagonal(hessian)[:] = terms[2]
        return terms[0].sum(axis=1), terms[1], hessian

    def jet(self, values: np.ndarray) -> Jet:
        value, gradient, hessian = self._terms(self.counts, values)
        excess = values.sum(axis=1) - 1
        value -= excess * (self.multiplier + self.stiffness * excess / 2)
        return value, gradient - (self.multiplier + self.stiffness * excess)[:, None], hessian - self.stiffness

    @staticmethod
    def row_gradients(values: np.ndarray, x: np.ndarray) -> np.ndarray:
        gradients = np.zeros((len(x), len(values)))
        gradients[np.arange(len(x)), x] = 1 / values[x]
        return gradients

    def add_priors(self, values: np.ndarray, value: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> None:
        super().add_priors(values, value, gradient, hessian)
        extra = self._terms(np.where(self.is_fixed, 0, self.extra), values)
        for part, more in zip((value, gradient, hessian), extra, strict=True):
            part += more

    def loglik(self, values: np.ndarray) -> float:
        return float(evaluate(_TERM[0], {"count": self.counts, "p": values}).sum())

    def pack(self, values: np.ndarray) -> dict[Any, Any]:
        free = self.estimated
        return {self.labels[j]: value for j, value in zip(free.tolist(), values[free].tolist(), strict=True)}

    @property
    def degrees_of_freedom(self) -> int:
        return max(len(self.estimated) - 1, 0)

    def distribution(self, values: np.ndarray) -> Categorical:
        return Categorical(dict(zip(self.labels, values.tolist(), strict=True)))

    def remarks(self, values: np.ndarray, on_edge: np.ndarray) -> list[str]:
        unseen = [repr(label) for label, p in self.pack(values).items() if p == 0]
        if not unseen:
            return []
        listed = some(unseen, 8)
        return [
            f"An estimate of 0 for {listed} says that a category not seen in these data is impossible. The prior "
            f'th.dist("dirichlet", alpha=[2] * {len(values)}) would smooth it, as one more of each category does.'
        ]
