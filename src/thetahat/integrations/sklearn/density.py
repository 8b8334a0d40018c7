"""th.LikelihoodDensity."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from thetahat.aliases import Column, Fixed, MatrixLike, Prior
from thetahat.errors import DataError, ThetahatError
from thetahat.families import VECTOR_NAMES, FamilyLike, canonical
from thetahat.fitting.compare import compare
from thetahat.fitting.fit import fit
from thetahat.inputs.pairing import paired
from thetahat.integrations.sklearn.validation import checked_weights, readable, validated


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
        X = validated(self, X, weights=sample_weight, dtype=np.float64, ensure_min_samples=2)
        weights, named = checked_weights(sample_weight, X), isinstance(self.family, str) and self.family != "auto"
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
        X = validated(self, X, reset=False, dtype=np.float64)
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
        return float(np.average(self.score_samples(X), weights=readable(sample_weight, "sample_weight")))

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
