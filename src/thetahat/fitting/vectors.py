"""Fits of the categorical, multivariate normal and Dirichlet families, one at a time or many."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from thetahat.errors import NOTHING_TO_FIT, ConvergenceError, DataError, NoMaximumError, ThetahatError
from thetahat.fitting.result import Fit, solved
from thetahat.inputs.account import Account
from thetahat.inputs.columns import VALUES, Censored, is_scipy_censored, warn_missing
from thetahat.inputs.vectors import (
    Rows,
    constraints,
    label_rows,
    multinormal_groups,
    proportions,
    table_rows,
    tallied,
    vector_groups,
)
from thetahat.likelihood.categorical import CategoricalModel
from thetahat.likelihood.components import ComponentModel, Constraints
from thetahat.likelihood.dirichlet import DirichletModel
from thetahat.likelihood.multinormal import MeanModel, MultinormalModel
from thetahat.solve.estimates import Estimates

MOST_IN_COV = 10_000  # parameters; the matrix for this many takes 800 MB


class _Deferred(Estimates):
    """Estimates whose covariance matrix, which can be vast, is built only when it is read."""

    errors: np.ndarray
    slopes: np.ndarray  # of each value by its coordinate
    build: Callable[[], np.ndarray]

    @property
    def se(self) -> np.ndarray:
        return self.errors

    @functools.cached_property
    def cov(self) -> np.ndarray:  # type: ignore[override]
        if (count := self.errors.size) > MOST_IN_COV:
            raise DataError(f"cov is limited to {MOST_IN_COV:,} parameters, and this fit has {count:,}. Use se.")
        held = np.isnan(self.errors[0])
        cov = self.build()
        cov[held], cov[:, held] = np.nan, np.nan
        return cov[None]

    @property
    def coordinate_cov(self) -> np.ndarray:  # type: ignore[override]
        return np.nan_to_num(self.cov / np.outer(self.slopes, self.slopes))


def deferred_estimates(
    model: ComponentModel, values: np.ndarray, loglik: float, se: np.ndarray, build: Callable[[], np.ndarray]
) -> Estimates:
    held = (values == model.limits).any(axis=0)
    on_edge = held & ~model.is_fixed
    status = np.array(["boundary" if on_edge.any() else "interior"], dtype=object)
    found = _Deferred(
        model.coordinates(values)[None], values[None], np.empty(0), np.array([loglik]), on_edge[None], status
    )
    found.errors, found.build = np.where(held, np.nan, se)[None], build
    found.slopes = values if model.in_logs else np.ones(len(values))
    return found


def shares_cov(variances: np.ndarray) -> np.ndarray:
    """The covariance of independent variables with these variances, given their sum."""
    return np.diag(variances) - np.outer(variances, variances / (variances.sum() or 1))


def share_variances(model: CategoricalModel, p: np.ndarray) -> np.ndarray:
    """Those that the probabilities would have if their sum were free."""
    return np.where(model.is_fixed, 0, p / (model.multiplier or 1))


def _categorical(rows: Rows, given: Constraints, method: str) -> tuple[ComponentModel, Estimates]:
    model = CategoricalModel(rows.names, 1.0 * np.bincount(rows.x, rows.weights, len(rows.names)), given)
    if model.is_conjugate:
        p = model.guess()
        variances = share_variances(model, p)
        se = np.sqrt(variances * (1 - variances / (variances.sum() or 1)))
        return model, deferred_estimates(model, p, model.loglik(p), se, functools.partial(shares_cov, variances))
    for attempt in range(12):
        found = solved(model).estimates
        p, excess = found.values[0], found.values[0].sum() - 1
        if abs(excess) < 1e-14:
            cov = np.nan_to_num(found.cov[0])
            with_sum = cov.sum(axis=0)  # what is left of the freedom of the sum
            cov -= np.outer(with_sum, with_sum / (with_sum.sum() or 1))
            p = np.where(np.abs(p - model.limits[1]) < 1e-14, model.limits[1], p)
            return model, deferred_estimates(model, p, model.loglik(p), np.sqrt(np.abs(cov.diagonal())), cov.copy)
        model.multiplier += model.stiffness * excess
        model.stiffness *= 100 if attempt else 1
    raise ConvergenceError("No maximum of the categorical posterior could be verified. Widen the priors.")


def multinormal_cov(model: MultinormalModel, sigma: np.ndarray, shift: np.ndarray, of_mu: np.ndarray) -> np.ndarray:
    """Wishart's covariance of the entries at a known mu, plus what they inherit from mu through their closed form."""
    (i, j), size = model.pairs, model.size
    slopes = np.vstack([np.eye(size), np.eye(size)[i] * shift[j, None] + np.eye(size)[j] * shift[i, None]])
    cov = slopes @ of_mu @ slopes.T
    for row, (a, b) in enumerate(zip(i, j, strict=True), start=size):
        cov[row, size:] += (sigma[a, i] * sigma[b, j] + sigma[a, j] * sigma[b, i]) / model.n[0]
    return cov


def _multinormal(rows: Rows, given: Constraints, method: str) -> tuple[ComponentModel, Estimates]:
    model = MultinormalModel(rows.x, rows.weights, rows.names, given)
    if not model.covariance_follows:
        if method == "moments":
            raise DataError("The method of moments takes a covariance that is wholly fixed or wholly free.")
        return model, solved(model).estimates
    mean, n = MeanModel(model), model.n[0]
    if method == "mle" and len(mean.estimated) and (mean.fixed or mean.priors):
        found = solved(mean).estimates
        mu, of_mu = found.values[0], np.nan_to_num(found.cov[0])
    else:
        mu = mean.guesses()[0]
        of_mu = mean.covariance(mu) / n * np.outer(~mean.is_fixed, ~mean.is_fixed)
    sigma, shift, (i, j) = mean.covariance(mu), model.shift(mu), model.pairs
    spread = np.sqrt(sigma.diagonal())
    # The diagonal of multinormal_cov, in units of the spreads so that no fourth power overflows.
    d, v = shift / spread, of_mu / spread / spread[:, None]
    correlation = sigma[i, j] / spread[i] / spread[j]
    relative = (1 + correlation**2) / n + d[j] ** 2 * v[i, i] + d[i] ** 2 * v[j, j] + 2 * d[i] * d[j] * v[i, j]
    se = np.concatenate([np.sqrt(of_mu.diagonal()), np.sqrt(relative) * spread[i] * spread[j]])
    build = functools.partial(multinormal_cov, model, sigma, shift, of_mu)
    return model, deferred_estimates(model, np.concatenate([mu, sigma[i, j]]), mean.loglik(mu), se, build)


def _dirichlet(rows: Rows, given: Constraints, method: str) -> tuple[ComponentModel, Estimates]:
    x, rescaled = proportions(rows)
    model = DirichletModel(x, rows.weights, tuple(f"alpha[{name}]" for name in rows.names), given, rescaled)
    if not (given.fixed or given.priors) and model.is_constant:
        cause, advice = model.no_maximum(0)
        raise NoMaximumError(f"The dirichlet likelihood has no maximum: {cause}, so alpha grows without end. {advice}")
    if method == "mle":
        return model, solved(model).estimates
    alpha, cov = model.moments()
    return model, deferred_estimates(model, alpha, model.jet(alpha[None])[0][0], np.sqrt(cov.diagonal()), cov.copy)


_SOLVERS = {"categorical": _categorical, "multivariate_normal": _multinormal, "dirichlet": _dirichlet}


class VectorProblem:
    """All the rows and options of a call, checked once, from which any set of rows can be fitted."""

    def __init__(
        self,
        data: Any,
        family: str,
        *,
        weights: Any = None,
        fixed: Any = None,
        prior: Any = None,
        method: str = "mle",
        categories: Any = None,
        truncation: Any = None,
        trials: Any = None,
    ) -> None:
        if truncation is not None or trials is not None or isinstance(data, Censored) or is_scipy_censored(data):
            raise DataError(f"{family} takes no censoring, truncation or trials.")
        if method == "moments" and prior is not None:
            raise DataError("The method of moments takes no prior.")
        self.family, self.method, self._fixed, self._prior = family, method, fixed, prior
        self._data, self._weights, self._categories = data, weights, categories

    @functools.cached_property
    def rows(self) -> Rows:
        if self.family == "categorical":
            return label_rows(self._data, self._weights, self._categories)
        return table_rows(self._data, self._weights)

    def _constraints(self, names: list[Any]) -> Constraints:
        fixed, prior, every = self._fixed, self._prior, np.arange(len(names))
        if fixed is None and prior is None:
            return Constraints({}, {})
        if self.family == "categorical":
            by_label = dict(zip(names, every[:, None], strict=True))
            return constraints(self.family, fixed, prior, by_label, ("p", every), list(map(str, names)))
        if self.family == "dirichlet":
            return constraints(self.family, fixed, prior, vector_groups("alpha", names), ("alpha", every), names)
        asked = [key for one in (fixed, prior) if isinstance(one, Mapping) for key in one]
        whole = ("mu", every) if isinstance(fixed, Mapping) and "covariance" in fixed else None
        return constraints(self.family, fixed, prior, multinormal_groups(names, asked), whole, names)

    def _fit(self, given: Constraints, rows: Rows, account: Account) -> Fit:
        if not len(rows.x):
            raise DataError(NOTHING_TO_FIT)
        return Fit(*_SOLVERS[self.family](rows, given, self.method), account, self.method)

    def fit(self) -> Fit:
        countable = self.family == "categorical" and self._weights is None
        rows, account = (tallied(self._data, self._categories) if countable else None) or self.rows.usable()
        given = self._constraints(rows.names)
        if account.n_missing and len(rows.x):
            warn_missing(account.n_missing)
        return self._fit(given, rows, account.describing({VALUES: self._data, "weights": self._weights}))

    def fit_each(self, samples: Iterable[np.ndarray]) -> Iterator[Fit | ThetahatError]:
        """For each array of row numbers, its fit or the error that says why there is none. Both have a `status`.

        All share the categories of the whole data. Missing rows are counted, and the warning is left to the caller.
        """
        given = self._constraints(self.rows.names)
        for numbers in samples:
            try:
                yield self._fit(given, *self.rows.take(numbers).usable())
            except ThetahatError as error:
                yield error
