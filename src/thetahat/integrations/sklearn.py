"""scikit-learn estimators: a regressor, a classifier and a density."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from thetahat.aliases import (
    Column,
    Fixed,
    MatrixLike,
    Prior,
)
from thetahat.errors import DataError, NoMaximumError, ThetahatError, refuse_lazy, require, unknown
from thetahat.families import FamilyLike
from thetahat.families.base import Family
from thetahat.families.distribution import Distribution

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
    """A scikit-learn regressor with any family of `th.regress`.

    Parameters
    ----------
    family
        A name, or the result of `th.family`.
    link
        Of the main parameter, as in `th.regress`.
    prior
        "auto" is maximum likelihood wherever that has an answer, and otherwise "weak" with a `PriorWarning`. "weak" is
        normal on each slope, with a standard deviation of 2.5 for a standardised column and response. None is maximum
        likelihood or an error. A `th.dist`, or a dict of them, is used as `th.regress` uses it.
    method
        "mle", or "firth" for Firth's penalty.
    fit_intercept
        Whether to add one.

    Attributes
    ----------
    coef_, intercept_
        Of the main predictor, for the columns as given.
    prior_
        The prior that was used, or None.
    fit_ : Fit
        The whole fit, whose columns are those of X divided by `scale_`.
    scale_ : ndarray
        It is 1 except under the weak prior.

    Examples
    --------
    >>> import thetahat as th
    >>> X, y = [[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5]
    >>> th.LikelihoodRegressor().fit(X, y).coef_
    array([0.6])
    """

    __module__ = "thetahat"  # the name under which it is pickled

    def __init__(
        self,
        family: str | Family = "normal",
        *,
        link: str | None = None,
        prior: str | Prior | None = "auto",
        method: str = "mle",
        fit_intercept: bool = True,
    ) -> None:
        self.family, self.link, self.prior, self.method, self.fit_intercept = family, link, prior, method, fit_intercept

    def fit(self, X: MatrixLike, y: Column, sample_weight: Column | None = None) -> Self:
        """Estimate the coefficients.

        Parameters
        ----------
        X
            Numbers, dense or sparse, with none missing.
        y
            The responses.
        sample_weight
            How often each row occurred.

        Returns
        -------
        self
            Fitted.

        Examples
        --------
        >>> import thetahat as th
        >>> X, y = [[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5]
        >>> th.LikelihoodRegressor().fit(X, y).fit_
        <Fit normal(Intercept=2.2, x0=0.6, sigma=0.69282), n=5, interior>
        """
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

    def predict(self, X: MatrixLike) -> np.ndarray:
        """The mean of the response.

        Parameters
        ----------
        X
            A row for each sample, with the columns that were fitted.

        Returns
        -------
        ndarray
            One value for each row.

        Examples
        --------
        >>> import thetahat as th
        >>> X, y = [[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5]
        >>> th.LikelihoodRegressor().fit(X, y).predict([[6], [7]])
        array([5.8, 6.4])
        """
        return self._predict(X, "mean")

    def score(self, X: MatrixLike, y: Column, sample_weight: Column | None = None) -> float:
        """R squared, as for any regressor.

        Parameters
        ----------
        X
            A row for each sample, with the columns that were fitted.
        y
            The true responses.
        sample_weight
            How often each row occurred.

        Returns
        -------
        float
            At most 1.

        Examples
        --------
        >>> import thetahat as th
        >>> X, y = [[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5]
        >>> round(th.LikelihoodRegressor().fit(X, y).score(X, y), 3)
        0.6
        """
        paired({"X": X, "y": y, "sample_weight": sample_weight}, subsets=True)
        return super().score(X, _readable(y, "y"), _readable(sample_weight, "sample_weight"))

    def predict_distribution(self, X: MatrixLike) -> Distribution:
        """The fitted distribution of the response.

        Parameters
        ----------
        X
            A row for each sample, with the columns that were fitted.

        Returns
        -------
        Distribution
            With a value of each parameter for each row.

        Examples
        --------
        >>> import thetahat as th
        >>> X, y = [[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5]
        >>> th.LikelihoodRegressor().fit(X, y).predict_distribution([[6], [7]]).ppf(0.5)
        array([5.8, 6.4])
        """
        return replace(self._predict(X, "distribution"), indexes=paired({"X": X}))


class LikelihoodClassifier(ClassifierMixin, _Linear):
    """A scikit-learn classifier: logistic regression for two classes, and softmax regression for more.

    Parameters
    ----------
    link
        For two classes: "logit", which is the default, "probit" or "cloglog".
    prior
        As in `LikelihoodRegressor`.
    method
        "mle", or "firth" for Firth's penalty.
    fit_intercept
        Whether to add one.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted. The first is the reference.
    coef_, intercept_ : ndarray
        One row for two classes; otherwise a row for each class, the first of them 0.
    prior_, fit_, scale_
        As in `LikelihoodRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> import thetahat as th
    >>> X, y = [[0], [0], [0], [1], [1], [1]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> np.exp(th.LikelihoodClassifier().fit(X, y).coef_).round(3)  # the odds ratio
    array([[4.]])
    """

    __module__ = "thetahat"  # the name under which it is pickled

    def __init__(
        self,
        *,
        link: str | None = None,
        prior: str | Prior | None = "auto",
        method: str = "mle",
        fit_intercept: bool = True,
    ) -> None:
        self.link, self.prior, self.method, self.fit_intercept = link, prior, method, fit_intercept

    def fit(self, X: MatrixLike, y: Column, sample_weight: Column | None = None) -> Self:
        """Estimate the coefficients.

        Parameters
        ----------
        X
            Numbers, dense or sparse, with none missing.
        y
            The labels.
        sample_weight
            How often each row occurred. A class whose rows all have weight 0 is left out.

        Returns
        -------
        self
            Fitted.

        Examples
        --------
        >>> import thetahat as th
        >>> X, y = [[0], [0], [0], [1], [1], [1]], ["no", "no", "yes", "no", "yes", "yes"]
        >>> th.LikelihoodClassifier().fit(X, y).classes_.tolist()
        ['no', 'yes']
        """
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

    def score(self, X: MatrixLike, y: Column, sample_weight: Column | None = None) -> float:
        """The accuracy.

        Parameters
        ----------
        X
            A row for each sample, with the columns that were fitted.
        y
            The true labels.
        sample_weight
            How often each row occurred.

        Returns
        -------
        float
            The share of rows that are classed rightly.

        Examples
        --------
        >>> import thetahat as th
        >>> X, y = [[0], [0], [0], [1], [1], [1]], ["no", "no", "yes", "no", "yes", "yes"]
        >>> round(th.LikelihoodClassifier().fit(X, y).score(X, y), 3)
        0.667
        """
        paired({"X": X, "y": y, "sample_weight": sample_weight}, subsets=True)
        return super().score(X, _readable(y, "y"), _readable(sample_weight, "sample_weight"))

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """The probability of each class.

        Parameters
        ----------
        X
            A row for each sample, with the columns that were fitted.

        Returns
        -------
        ndarray
            A column for each of `classes_`.

        Examples
        --------
        >>> import thetahat as th
        >>> X, y = [[0], [0], [0], [1], [1], [1]], ["no", "no", "yes", "no", "yes", "yes"]
        >>> th.LikelihoodClassifier().fit(X, y).predict_proba([[1]]).round(3)
        array([[0.333, 0.667]])
        """
        return self._predict(X, "probabilities")

    def predict(self, X: MatrixLike) -> np.ndarray:
        """The likeliest class.

        Parameters
        ----------
        X
            A row for each sample, with the columns that were fitted.

        Returns
        -------
        ndarray
            One label for each row.

        Examples
        --------
        >>> import thetahat as th
        >>> X, y = [[0], [0], [0], [1], [1], [1]], ["no", "no", "yes", "no", "yes", "yes"]
        >>> th.LikelihoodClassifier().fit(X, y).predict([[0], [1]]).tolist()
        ['no', 'yes']
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class LikelihoodDensity(DensityMixin, BaseEstimator):
    """A scikit-learn density: a distribution for each column, taken as independent, or one vector family for all.

    Parameters
    ----------
    family
        As in `th.fit`. "auto" or a list of families takes for each column the best of them by AIC.
    fixed
        The values of parameters that are known, by name.
    prior
        As in `th.fit`. There is no prior unless one is given.

    Attributes
    ----------
    fits_ : list of Fit
        That of each column, or the one of a vector family.

    Examples
    --------
    >>> import thetahat as th
    >>> X = [[1, 0], [3, 1], [2, 5]]
    >>> th.LikelihoodDensity("poisson").fit(X).fits_[0]
    <Fit poisson(mu=2), n=3, interior>
    """

    __module__ = "thetahat"  # the name under which it is pickled

    def __init__(
        self,
        family: FamilyLike | Sequence[FamilyLike] = "normal",
        *,
        fixed: Fixed | None = None,
        prior: Prior | None = None,
    ) -> None:
        self.family: Any = family  # scikit-learn wants it kept as given, and `fit` tells its kinds apart
        self.fixed, self.prior = fixed, prior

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

    def fit(self, X: MatrixLike, y: object = None, sample_weight: Column | None = None) -> Self:
        """Estimate the parameters.

        Parameters
        ----------
        X
            Dense numbers, with none missing.
        y
            Not used.
        sample_weight
            How often each row occurred.

        Returns
        -------
        self
            Fitted.

        Examples
        --------
        >>> import thetahat as th
        >>> X = [[1, 0], [3, 1], [2, 5]]
        >>> len(th.LikelihoodDensity("poisson").fit(X).fits_)
        2
        """
        X = _validated(self, X, weights=sample_weight, dtype=np.float64, ensure_min_samples=2)
        weights, named = _weights(sample_weight, X), isinstance(self.family, str) and self.family != "auto"
        if named and canonical(self.family) in set(VECTOR_NAMES) - {"categorical"}:
            self.fits_ = [fit(X, self.family, weights=weights, fixed=self.fixed, prior=self.prior)]
        else:
            self.fits_ = [self._fit_column(j, x, weights) for j, x in enumerate(X.T)]
        return self

    def score_samples(self, X: MatrixLike) -> np.ndarray:
        """The log-density.

        Parameters
        ----------
        X
            A row for each sample, with the columns that were fitted.

        Returns
        -------
        ndarray
            One value for each row.

        Examples
        --------
        >>> import thetahat as th
        >>> X = [[1, 0], [3, 1], [2, 5]]
        >>> th.LikelihoodDensity("poisson").fit(X).score_samples([[0, 0]])
        array([-4.])
        """
        check_is_fitted(self, "fits_")
        X = _validated(self, X, reset=False, dtype=np.float64)
        parts = zip(self.fits_, [X] if self.fits_[0].model.kind == "vectors" else X.T, strict=True)
        return np.sum([one.distribution.logpdf(x) for one, x in parts], axis=0)

    def score(self, X: MatrixLike, y: object = None, sample_weight: Column | None = None) -> float:
        """The mean log-density, which a search by cross-validation maximises.

        Parameters
        ----------
        X
            A row for each sample, with the columns that were fitted.
        y
            Not used.
        sample_weight
            How often each row occurred.

        Returns
        -------
        float
            Higher is better.

        Examples
        --------
        >>> import thetahat as th
        >>> X = [[1, 0], [3, 1], [2, 5]]
        >>> round(th.LikelihoodDensity("poisson").fit(X).score([[0, 0]]), 3)
        -4.0
        """
        paired({"X": X, "sample_weight": sample_weight}, subsets=True)
        return float(np.average(self.score_samples(X), weights=_readable(sample_weight, "sample_weight")))

    def sample(self, n_samples: int = 1, random_state: int | np.random.RandomState | None = None) -> np.ndarray:
        """Draw random rows.

        Parameters
        ----------
        n_samples
            How many.
        random_state
            A seed, as elsewhere in scikit-learn.

        Returns
        -------
        ndarray
            With the columns that were fitted.

        Examples
        --------
        >>> import thetahat as th
        >>> X = [[1, 0], [3, 1], [2, 5]]
        >>> th.LikelihoodDensity("poisson").fit(X).sample(5, random_state=0).shape
        (5, 2)
        """
        check_is_fitted(self, "fits_")
        rng = np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
        return np.column_stack([one.distribution.rvs(n_samples, rng) for one in self.fits_])
