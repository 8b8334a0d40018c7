"""scikit-learn estimators: a regressor, a classifier and a density."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np

from thetahat.errors import DataError, NoMaximumError, ThetahatError, refuse_lazy, require, unknown

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, DensityMixin, RegressorMixin  # noqa: E402
from sklearn.preprocessing import StandardScaler  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data  # noqa: E402

from thetahat.families import VECTOR_NAMES, canonical  # noqa: E402
from thetahat.fitting.compare import compare  # noqa: E402
from thetahat.fitting.fit import dist, fit  # noqa: E402
from thetahat.fitting.outcomes import linking  # noqa: E402
from thetahat.fitting.regress import regress_xy  # noqa: E402
from thetahat.inputs.containers import as_array, holds_times, is_masked, is_sparse  # noqa: E402
from thetahat.inputs.pairing import paired  # noqa: E402
from thetahat.likelihood.regression.priors import EVERY_SLOPE  # noqa: E402

_WEAK_SLOPE = 2.5  # the prior's standard deviation, for a column whose own is 1
_WEAK_SPREAD = 0.1  # of the response's standard deviation; it only has to keep an exact fit's sigma from reaching 0


class PriorWarning(UserWarning):
    """No maximum likelihood estimate exists, so the weak prior was used."""


def _readable(data: Any, what: str) -> Any:
    """scikit-learn would drop a mask, and read some dates as ticks of their own unit."""
    refuse_lazy(data, f"An estimator's {what}")
    if holds_times(data):
        raise DataError(f"{what} holds dates or durations. Convert them to numbers in a unit of your choice.")
    return as_array(data, what) if is_masked(data) else data


def _validated(estimator: Any, *arrays: Any, weights: Any = None, **options: Any) -> Any:
    """X, or X and y. Cross-validation may permute y before it takes subsets, so only whole indexes are compared."""
    given = {name: _readable(array, name) for name, array in zip("Xy", arrays, strict=False)}
    paired({**given, "sample_weight": weights}, subsets=True)
    return validate_data(estimator, *given.values(), **options)


def _weights(given: Any, X: Any) -> np.ndarray | None:
    given = _readable(given, "sample_weight")
    return None if given is None else _check_sample_weight(given, X, dtype=np.float64, ensure_non_negative=True)


class _Linear(BaseEstimator):
    """What the regressor and the classifier share."""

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
        X = _validated(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        return self.fit_.predict(self._scaled(X), what)


class LikelihoodRegressor(RegressorMixin, _Linear):
    """Regression with any family of `th.regress`. `predict` gives the mean of the response.

    family, link, method: as in `th.regress`.
    prior: "auto" is maximum likelihood wherever that has an answer, and otherwise "weak" with a `PriorWarning`.
        "weak" is normal on each slope, with a standard deviation of 2.5 for a standardised column and response.
        None is maximum likelihood or an error. A `th.dist`, or a dict of them, is used as `th.regress` uses it.

    After `fit`: `coef_` and `intercept_`; `prior_`, the prior that was used or None; and `fit_`, the whole `th.Fit`,
    whose columns are those of X divided by `scale_`, which is 1 except under the weak prior.
    """

    __module__ = "thetahat"  # the name under which it is pickled

    def __init__(
        self,
        family: Any = "normal",
        *,
        link: str | None = None,
        prior: Any = "auto",
        method: str = "mle",
        fit_intercept: bool = True,
    ) -> None:
        self.family, self.link, self.prior, self.method, self.fit_intercept = family, link, prior, method, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` holds frequencies."""
        X, y = _validated(
            self,
            X,
            y,
            weights=sample_weight,
            accept_sparse="csr",
            dtype=np.float64,
            y_numeric=True,
            ensure_min_samples=2,
        )
        if linking(self.family, self.link, ()) is None:
            raise DataError("For classes, use LikelihoodClassifier.")
        (row,) = self._solve(X, y.astype(float), self.family, _weights(sample_weight, X))
        self.intercept_, self.coef_ = float(row[0]), row[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X, "mean")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared, as for any regressor."""
        paired({"X": X, "y": y, "sample_weight": sample_weight}, subsets=True)
        return super().score(X, _readable(y, "y"), _readable(sample_weight, "sample_weight"))

    def predict_distribution(self, X: Any) -> Any:
        """A distribution with a value of each parameter for each row, so with `ppf`, `cdf` and `logpdf`."""
        return replace(self._predict(X, "distribution"), indexes=paired({"X": X}))


class LikelihoodClassifier(ClassifierMixin, _Linear):
    """Logistic regression for two classes, and softmax regression for more, with the first class as reference.

    link: for two classes, also "probit" or "cloglog". method: "mle" or "firth".
    prior, and the attributes after `fit`: as in `LikelihoodRegressor`.
    """

    __module__ = "thetahat"  # the name under which it is pickled

    def __init__(
        self, *, link: str | None = None, prior: Any = "auto", method: str = "mle", fit_intercept: bool = True
    ) -> None:
        self.link, self.prior, self.method, self.fit_intercept = link, prior, method, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` holds frequencies. A class whose rows all have weight 0 is left out."""
        X, y = _validated(self, X, y, weights=sample_weight, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        if (weights := _weights(sample_weight, X)) is not None and not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        self.classes_, codes = np.unique(y, return_inverse=True)
        if (count := len(self.classes_)) < 2:
            raise DataError(f"A classifier needs two classes or more, but y has {count} class with any weight.")
        table = self._solve(X, codes, "bernoulli" if count == 2 else "categorical", weights)
        table = table if count == 2 else np.vstack([np.zeros(table.shape[1]), table])
        self.intercept_, self.coef_ = table[:, 0], table[:, 1:]
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classed rightly."""
        paired({"X": X, "y": y, "sample_weight": sample_weight}, subsets=True)
        return super().score(X, _readable(y, "y"), _readable(sample_weight, "sample_weight"))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict(X, "probabilities")

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class LikelihoodDensity(DensityMixin, BaseEstimator):
    """A distribution for each column, taken as independent, or one vector family for them all.

    family: as in `th.fit`; "auto" or a list of families takes for each column the best of them by AIC.
    fixed, prior: as in `th.fit`. There is no prior unless one is given.

    After `fit`, `fits_` holds the `th.Fit` of each column, or the one of a vector family.
    """

    __module__ = "thetahat"  # the name under which it is pickled

    def __init__(self, family: Any = "normal", *, fixed: Any = None, prior: Any = None) -> None:
        self.family, self.fixed, self.prior = family, fixed, prior

    def _fit_column(self, j: int, x: np.ndarray, weights: np.ndarray | None) -> Any:
        try:
            if not (isinstance(self.family, list | tuple) or self.family == "auto"):
                return fit(x, self.family, weights=weights, fixed=self.fixed, prior=self.prior)
            if self.fixed is not None or self.prior is not None:
                raise DataError("fixed and prior belong to one family, so they do not go with a choice of families.")
            return compare(x, None if self.family == "auto" else self.family, weights=weights).best
        except ThetahatError as error:
            error.args = (f"Column {getattr(self, 'feature_names_in_', range(j + 1))[j]!r}: {error}",)
            raise

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`sample_weight` holds frequencies, and y is not used."""
        X = _validated(self, X, weights=sample_weight, dtype=np.float64, ensure_min_samples=2)
        weights, named = _weights(sample_weight, X), isinstance(self.family, str) and self.family != "auto"
        if named and canonical(self.family) in set(VECTOR_NAMES) - {"categorical"}:
            self.fits_ = [fit(X, self.family, weights=weights, fixed=self.fixed, prior=self.prior)]
        else:
            self.fits_ = [self._fit_column(j, x, weights) for j, x in enumerate(X.T)]
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each row."""
        check_is_fitted(self, "fits_")
        X = _validated(self, X, reset=False, dtype=np.float64)
        parts = zip(self.fits_, [X] if self.fits_[0].model.kind == "vectors" else X.T, strict=True)
        return np.sum([one.distribution.logpdf(x) for one, x in parts], axis=0)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density, which a search by cross-validation maximises."""
        paired({"X": X, "sample_weight": sample_weight}, subsets=True)
        return float(np.average(self.score_samples(X), weights=_readable(sample_weight, "sample_weight")))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        check_is_fitted(self, "fits_")
        rng = np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
        return np.column_stack([one.distribution.rvs(n_samples, rng) for one in self.fits_])
