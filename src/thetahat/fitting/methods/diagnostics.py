"""A fit's bias, goodness of fit and information."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from thetahat.aliases import Column, Executor, MatrixLike, Numbers, Quantity, Seed
from thetahat.errors import naming_unknown_options

if TYPE_CHECKING:
    from thetahat.fitting.assessment import CorrectedParams, CorrectedValue
    from thetahat.fitting.result import Fit
    from thetahat.inference.goodness import GoodnessOfFit


@naming_unknown_options
def bias_corrected(
    self: Fit,
    quantity: Quantity | None = None,
    method: str = "auto",
    *,
    at: MatrixLike | None = None,
    offset: Column | None = None,
    trials: Column | None = None,
    reps: int = 1999,
    seed: Seed = 0,
    executor: Executor | None = None,
) -> CorrectedParams | CorrectedValue:
    """The estimates less their bias.

    Parameters
    ----------
    quantity
        As in `derived`; by default every free parameter.
    method
        "cox_snell" or "bootstrap"; or "auto" for an exact formula, and failing that the first of those to apply.
    at
        In a regression, one row of covariates.
    offset, trials
        Of that row, if `at` does not hold them.
    reps, seed, executor
        The bootstrap's options, as in `ci`.

    Returns
    -------
    dict or float
        By parameter, or one number for a quantity. Either has `method`, and counts of `failed` replicates.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    >>> variance = fit.bias_corrected("sigma**2")
    >>> round(variance, 4), variance.method  # 32 / 7
    (4.5714, 'exact')
    """
    from thetahat.fitting import assessment, uncertainty

    rows = uncertainty.new_rows(at, offset, trials)
    return assessment.bias_corrected(self, quantity, method, rows, reps=reps, seed=seed, executor=executor)


def gof(
    self: Fit, statistic: str = "ad", *, reps: int = 999, seed: Seed = 0, executor: Executor | None = None
) -> GoodnessOfFit:
    """Test the goodness of fit. Each simulated sample is refitted, so the p-value allows for the estimation.

    Parameters
    ----------
    statistic
        "ad" for Anderson-Darling, "ks" for Kolmogorov-Smirnov, or "cvm" for Cramér-von Mises.
    reps, seed
        The number of simulated samples, and their seed.
    executor
        A `concurrent.futures` executor or a Dask client, to run them.

    Returns
    -------
    GoodnessOfFit
        A small `pvalue` speaks against the family.

    Examples
    --------
    >>> import thetahat as th
    >>> th.fit([1, 1, 2, 2, 3, 3, 4, 60], "normal").gof().pvalue < 0.01
    True
    """
    from thetahat.fitting.refits import refit
    from thetahat.inference.goodness import goodness_of_fit

    return goodness_of_fit(self.model, self.estimates, statistic, reps, seed, refit(self), executor)


def information(self: Fit) -> np.ndarray:
    """The expected Fisher information of the whole sample, at the estimates.

    Returns
    -------
    ndarray
        A matrix in the order of `names`.

    Examples
    --------
    >>> import thetahat as th
    >>> th.fit([0, 0, 1, 7], "poisson").information().round(6)  # n / mu
    array([[2.]])
    """
    from thetahat.fitting.assessment import fisher_information

    return fisher_information(self)


@naming_unknown_options
def cramer_rao(
    self: Fit,
    quantity: Quantity | None = None,
    *,
    at: MatrixLike | None = None,
    offset: Column | None = None,
    trials: Column | None = None,
) -> dict[str, Numbers] | float:
    """The least variance of an unbiased estimator, were the estimates true.

    Parameters
    ----------
    quantity
        As in `derived`; by default every free parameter.
    at
        In a regression, one row of covariates.
    offset, trials
        Of that row, if `at` does not hold them.

    Returns
    -------
    dict or float
        By parameter, or one number for a quantity.

    Examples
    --------
    >>> import thetahat as th
    >>> round(th.fit([0, 0, 1, 7], "poisson").cramer_rao("mu"), 6)  # mu / n
    0.5
    """
    from thetahat.fitting import assessment, uncertainty

    return assessment.cramer_rao(self, quantity, uncertainty.new_rows(at, offset, trials))
