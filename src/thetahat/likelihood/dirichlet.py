"""The model of proportions that sum to 1."""

from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.vectors import SHARE, Dirichlet
from thetahat.kernels.rows import rows
from thetahat.likelihood.components import ComponentModel, Constraints, Jet, check_size, diagonal
from thetahat.likelihood.model import unpack
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.special import gamma_peak

# The mean of SHARE over the rows is its value at their mean x, plus a term in gap = mean(log(x)) - log(mean(x)).
_alpha, _total, _gap, _size = symbols("alpha total gap size")
_TERM = jet(SHARE + (_alpha - 1) * _gap - gamma_peak(_total) / _size, ["alpha", "total"])


class DirichletModel(ComponentModel):
    """`x` has one row an observation, positive and with sum 1. `rescaled` is the largest change made to get that."""

    title = "dirichlet"
    in_logs = True

    def __init__(
        self,
        x: np.ndarray,
        weights: np.ndarray | None,
        names: tuple[str, ...],
        constraints: Constraints,
        rescaled: float = 0,
    ) -> None:
        check_size(x.shape[1], "A Dirichlet's alpha")
        if wrong := [j for j, value in constraints.fixed.items() if value <= 0]:
            raise DataError(f"dirichlet: {names[wrong[0]]} must be positive, not {constraints.fixed[wrong[0]]:g}.")
        super().__init__(names, len(x) if weights is None else weights.sum(), 0, np.inf, constraints)
        self.x, self.weights, self.rescaled = x, weights, rescaled
        self.mean = self.column_means()
        means = self.repeated(self.mean)

        def gap(block: np.ndarray, shares: np.ndarray) -> np.ndarray:
            ratio = block / means[: len(block)]
            terms = np.log(ratio)
            ratio -= 1
            terms -= ratio  # rounding in the ratio cancels between the two
            return np.dot(shares, terms)

        self.gap = self.mean_of(gap)

    def on(self, x: np.ndarray, weights: np.ndarray | None) -> ComponentModel:
        return DirichletModel(x, weights, self.names, self.constraints)

    def jet(self, values: np.ndarray) -> Jet:
        given = {"alpha": values, "total": values.sum(axis=1, keepdims=True), "x": self.mean, "gap": self.gap}
        value, own, shared, own2, both, _, shared2 = self.n[0] * rows(*_TERM)({**given, "size": len(self.mean)})
        # The chain rule through total = sum(alpha).
        hessian = both[:, None] + both[:, :, None] + shared2.sum(axis=1)[:, None, None]
        diagonal(hessian)[:] += own2
        return value.sum(axis=1), own + shared.sum(axis=1, keepdims=True), hessian

    @staticmethod
    def row_gradients(values: np.ndarray, x: np.ndarray) -> np.ndarray:
        given = {"alpha": values, "total": values.sum(), "x": x, "gap": 0.0, "size": len(values)}
        own, shared = rows(*_TERM[1:3])(given)
        return values * (own + shared.sum(axis=1, keepdims=True))

    def tangent(self, theta: np.ndarray, fitted: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, ...]:
        """Alpha is the canonical parameter. It is scaled so that its slope at the maximum is the information."""
        information, ratio = -unpack(self.likelihood(fitted, which), theta.shape[1])[2], np.exp(theta - fitted)
        return (information @ (ratio - 1)[:, :, None])[:, :, 0], information * ratio[:, None], information

    def guess(self) -> np.ndarray:
        # Stirling's formula gives the total from the gaps. The tiniest alphas are better guessed from the mean logs.
        total = (len(self.mean) - 1) / max(-2 * self.mean @ self.gap, 1e-300)
        total = total if total < 1e25 else 1.0
        return np.maximum(self.mean * total, -1 / (np.log(self.mean) + self.gap - 1))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The alpha that matches the means and the total variance, and its covariance by the delta method.

        Fixed components stand in for the variance: the total is the one that matches their mean.
        """
        mean, change = self.mean, self.x - self.mean
        if self.fixed:
            total = self.limits[0, self.is_fixed].sum() / mean[self.is_fixed].sum()
            effect = -total * change[:, self.is_fixed].sum(axis=1) / mean[self.is_fixed].sum()
        else:
            spread = self.shares @ (squares := (change * change).sum(axis=1))
            total = self.shares @ (self.x * (1 - self.x)).sum(axis=1) / spread
            effect = (-2 * change @ mean - (total + 1) * (squares - spread)) / spread
        influence = total * change + np.outer(effect, mean)
        alpha = np.where(self.is_fixed, self.limits[0], total * mean)
        return alpha, influence.T @ (influence * self.shares[:, None]) / self.n[0]

    @property
    def is_constant(self) -> bool:
        return all((some == self.x[0]).all() for some in (self.x[-1], self.x))

    def no_maximum(self, sample: int) -> tuple[str, str]:
        cause = "there is only one row" if len(self.x) == 1 else "all rows are equal" if self.is_constant else ""
        return cause, "Fix a component of alpha or give it a prior."

    def pack(self, values: np.ndarray) -> dict[str, Any]:
        return {"alpha": values.copy()} if len(self.estimated) else {}

    def distribution(self, values: np.ndarray) -> Dirichlet:
        return Dirichlet({"alpha": values.copy()}, [name.removeprefix("alpha[")[:-1] for name in self.names])

    def remarks(self, values: np.ndarray, on_edge: np.ndarray) -> list[str]:
        note = f"Rows were rescaled to sum to 1; rounding had left them up to {self.rescaled:.2g} away."
        return [note] if self.rescaled > 1e-12 else []
