"""th.LikelihoodClassifier."""

from __future__ import annotations

from typing import Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from thetahat.aliases import Column, MatrixLike, Prior
from thetahat.errors import DataError
from thetahat.inputs.pairing import paired
from thetahat.integrations.sklearn.linear import LinearEstimator
from thetahat.integrations.sklearn.validation import checked_weights, readable, validated


class LikelihoodClassifier(ClassifierMixin, LinearEstimator):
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
        X, y = validated(self, X, y, weights=sample_weight, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        if (weights := checked_weights(sample_weight, X)) is not None and not weights.all():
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
        return super().score(X, readable(y, "y"), readable(sample_weight, "sample_weight"))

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
