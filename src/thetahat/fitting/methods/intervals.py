"""A fit's intervals and likelihood curves."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from thetahat.aliases import Column, Executor, MatrixLike, Quantity, Seed
from thetahat.errors import naming_unknown_options

if TYPE_CHECKING:
    from thetahat.fitting.result import Fit
    from thetahat.fitting.uncertainty import Estimate, Intervals
    from thetahat.inference.curves import Profile, Region


@naming_unknown_options
def ci(
    self: Fit,
    level: float = 0.95,
    method: str = "auto",
    *,
    names: str | Iterable[str] | None = None,
    reps: int = 1999,
    seed: Seed = 0,
    resample: bool = False,
    executor: Executor | None = None,
) -> Intervals:
    """Confidence intervals for the parameters.

    Parameters
    ----------
    level
        The chance that an interval holds the truth.
    method
        "auto" for the most accurate that applies; or "profile", "r*", "wald" or "bootstrap".
    names
        The parameters that are wanted; by default every free one.
    reps, seed
        The number of the bootstrap's replicates, and their seed.
    resample
        Whether the bootstrap draws from the rows, in place of the fitted model.
    executor
        A `concurrent.futures` executor or a Dask client, to run the bootstrap.

    Returns
    -------
    Intervals
        A dict of (low, high) by name, whose `method` names the method that each really has.

    Examples
    --------
    >>> import numpy as np
    >>> import thetahat as th
    >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    >>> intervals = fit.ci()
    >>> np.round(intervals["mu"], 2), intervals.method["mu"]
    (array([3.21, 6.79]), 'exact')
    """
    from thetahat.fitting import uncertainty

    return uncertainty.parameter_intervals(
        self, level, method, names, reps=reps, seed=seed, resample=resample, executor=executor
    )


@naming_unknown_options
def quantile(
    self: Fit,
    p: ArrayLike,
    level: float = 0.95,
    method: str = "auto",
    *,
    at: MatrixLike | None = None,
    offset: Column | None = None,
    trials: Column | None = None,
    reps: int = 1999,
    seed: Seed = 0,
    resample: bool = False,
    executor: Executor | None = None,
) -> Estimate:
    """The value with a share p below it, with its interval.

    Parameters
    ----------
    p
        A probability, or a list of them.
    level, method
        As in `ci`.
    at
        In a regression, the covariates of the rows that are asked about.
    offset, trials
        Of those rows, if `at` does not hold them.
    reps, seed, resample, executor
        The bootstrap's options, as in `ci`.

    Returns
    -------
    Estimate
        Of arrays if there are several rows or probabilities, with the rows first.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    >>> fit.quantile(0.5)
    5 (se 0.707107), 95% interval 3.21251 to 6.78749 (exact)
    """
    from thetahat.fitting import uncertainty

    rows = uncertainty.new_rows(at, offset, trials)
    return uncertainty.quantile(
        self, p, rows, level, method, reps=reps, seed=seed, resample=resample, executor=executor
    )


@naming_unknown_options
def derived(
    self: Fit,
    quantity: Quantity,
    level: float = 0.95,
    method: str = "auto",
    *,
    at: MatrixLike | None = None,
    offset: Column | None = None,
    trials: Column | None = None,
    reps: int = 1999,
    seed: Seed = 0,
    resample: bool = False,
    executor: Executor | None = None,
) -> Estimate:
    """A function of the parameters, with its interval.

    Parameters
    ----------
    quantity
        A function that takes parameters by name, or a formula as text. Text may name parameters (in backticks if need
        be), mean, variance, sd and median, and call cdf, sf, pdf, hazard and quantile. In a regression those need `at`.
    level, method
        As in `ci`.
    at
        In a regression, the covariates of the rows that are asked about.
    offset, trials
        Of those rows, if `at` does not hold them.
    reps, seed, resample, executor
        The bootstrap's options, as in `ci`.

    Returns
    -------
    Estimate
        Of arrays if `at` has several rows.

    Examples
    --------
    >>> import thetahat as th
    >>> th.fit([1, 2, 3, 6], "exponential").derived("1 / rate")
    3 (se 1.5), 95% interval 1.36873 to 11.0105 (exact)
    """
    from thetahat.fitting import uncertainty

    rows = uncertainty.new_rows(at, offset, trials)
    return uncertainty.derived(
        self, quantity, rows, level, method, reps=reps, seed=seed, resample=resample, executor=executor
    )


@naming_unknown_options
def profile(
    self: Fit,
    quantity: Quantity,
    level: float = 0.95,
    *,
    points: int = 61,
    at: MatrixLike | None = None,
    offset: Column | None = None,
    trials: Column | None = None,
) -> Profile:
    """The profile log-likelihood, as arrays to plot.

    Parameters
    ----------
    quantity
        A parameter's name, or a quantity as in `derived`.
    level
        The curve runs somewhat beyond the interval at this level.
    points
        The most that the curve has.
    at
        In a regression, one row of covariates.
    offset, trials
        Of that row, if `at` does not hold them.

    Returns
    -------
    Profile
        With `values`, and the `drop` of the log-likelihood at each.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    >>> curve = fit.profile("mu")
    >>> print(f"{curve.values[curve.drop.argmin()]:.2f}")
    5.00
    """
    from thetahat.fitting import assessment, uncertainty

    return assessment.profile(self, quantity, level, points, uncertainty.new_rows(at, offset, trials))


def region(self: Fit, *names: str, level: float = 0.95, points: int = 41) -> Region:
    """The joint likelihood region of two parameters, as arrays for a contour plot.

    Parameters
    ----------
    *names
        The two. They may be left out if the fit has no others.
    level
        The chance that the region holds the truth.
    points
        Along each side of the grid.

    Returns
    -------
    Region
        With the grid's `x` and `y`, and the `drop` of the log-likelihood on it.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    >>> fit.region("mu", "sigma", points=11).drop.shape
    (11, 11)
    """
    from thetahat.fitting.assessment import region

    return region(self, names, level, points)
