"""What the regressor and the classifier share: the fit, and the weak prior that it falls back on."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from thetahat.errors import DataError, NoMaximumError, unknown
from thetahat.fitting.fit import dist
from thetahat.fitting.outcomes import linking
from thetahat.fitting.regress import regress_xy
from thetahat.inputs.containers import is_sparse
from thetahat.integrations.sklearn.validation import validated
from thetahat.likelihood.regression.priors import EVERY_SLOPE

_WEAK_SLOPE = 2.5  # the prior's standard deviation, for a column whose own is 1
_WEAK_SPREAD = 0.1  # of the response's standard deviation; it only has to keep an exact fit's sigma from reaching 0


class PriorWarning(UserWarning):
    """No maximum likelihood estimate exists, so an estimator used the weak prior.

    Examples
    --------
    >>> import thetahat as th
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = th.LikelihoodClassifier().fit([[1], [2], [3], [4]], [0, 0, 1, 1])
    >>> caught[0].category is th.PriorWarning
    True
    """


class LinearEstimator(BaseEstimator):
    """A regression on the columns of X."""

    link: str | None
    prior: Any
    method: str
    fit_intercept: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _weak_prior(self, family: Any, y: np.ndarray, weights: np.ndarray | None) -> dict[str, Any]:
        form = linking(family, self.link, ())
        if form is None:
            return {EVERY_SLOPE: dist("normal", mu=0, sigma=_WEAK_SLOPE)}
        main, *others = form.names
        unit = 1.0
        if form.links[main].name == "identity":  # then slopes are in the unit of the response, or of its logarithm
            seen = np.log(y.clip(1e-300)) if form.family.widest[0] == 0 and form.domains[main].low < 0 else y
            unit = float(StandardScaler().fit(seen[:, None], sample_weight=weights).scale_[0])
        spreads = [name for name in others if name in ("sigma", "scale")]
        prior = {name: dist("inverse_gamma", shape=1, scale=_WEAK_SPREAD * unit) for name in spreads}
        return {EVERY_SLOPE: dist("normal", mu=0, sigma=_WEAK_SLOPE * unit), **prior}

    def _coefficient_names(self, family: Any) -> list[str] | None:
        """Those of the features. One that a parameter has already is written I(name), as in a formula."""
        if not hasattr(self, "feature_names_in_"):
            return None
        form = linking(family, self.link, ())
        taken = {"Intercept", *(form.names[1:] if form else ())}
        return [f"I({name})" if name in taken else name for name in self.feature_names_in_]

    def _scaled(self, X: Any) -> Any:
        if (self.scale_ == 1).all():
            return X
        return X.multiply(1 / self.scale_).tocsr() if is_sparse(X) else X / self.scale_

    def _solve(self, X: Any, y: np.ndarray, family: Any, weights: np.ndarray | None) -> np.ndarray:
        """Fit, and return the coefficients: a row for each predictor, with the intercept first."""
        named = self.prior if isinstance(self.prior, str) else None
        if named not in (None, "auto", "weak"):
            raise unknown("prior", named, ("auto", "weak"))

        def solved(prior: Any, scale: np.ndarray) -> None:
            self.prior_, self.scale_ = prior, scale
            options: dict[str, Any] = {"link": self.link, "method": self.method, "intercept": self.fit_intercept}
            names = self._coefficient_names(family)
            self.fit_ = regress_xy(self._scaled(X), y, family, names=names, prior=prior, weights=weights, **options)

        cause = None
        if named != "weak":
            try:
                solved(None if named else self.prior, np.ones(X.shape[1]))
            except (NoMaximumError, DataError) as error:  # a fault that no prior mends is raised again below
                if named is None or self.method != "mle":
                    raise
                cause = str(error)
        if named == "weak" or cause:
            scale = StandardScaler(with_mean=False).fit(X, sample_weight=weights).scale_
            solved(self._weak_prior(family, y, weights), scale)
        if cause:
            warnings.warn(
                f"There is no maximum likelihood estimate, so this is the MAP estimate under a weak prior; see prior_. "
                f"Set prior='weak' to choose that, or prior=None to get the error: {cause}",
                PriorWarning,
                stacklevel=3,
            )
        count, width = max(len(self.fit_.classes) - 1, 1), X.shape[1] + bool(self.fit_intercept)
        table = self.fit_.estimates.values[0, : count * width].reshape(count, width)
        return np.column_stack([table[:, 0] * bool(self.fit_intercept), table[:, -X.shape[1] :] / self.scale_])

    def _predict(self, X: Any, what: str) -> Any:
        check_is_fitted(self, "fit_")
        X = validated(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        return self.fit_.predict(self._scaled(X), what)
