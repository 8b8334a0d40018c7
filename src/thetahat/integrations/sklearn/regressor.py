"""th.LikelihoodRegressor."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin

from thetahat.aliases import Column, MatrixLike, Prior
from thetahat.errors import DataError
from thetahat.families.base import Family
from thetahat.families.distribution import Distribution
from thetahat.fitting.outcomes import linking
from thetahat.inputs.pairing import paired
from thetahat.integrations.sklearn.linear import LinearEstimator
from thetahat.integrations.sklearn.validation import checked_weights, readable, validated


class LikelihoodRegressor(RegressorMixin, LinearEstimator):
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
        X, y = validated(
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
        (row,) = self._solve(X, y.astype(float), self.family, checked_weights(sample_weight, X))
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
        return super().score(X, readable(y, "y"), readable(sample_weight, "sample_weight"))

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
