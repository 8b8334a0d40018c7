"""th.fit and th.dist."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thetahat.aliases import Column, Fixed, Limits, Prior
from thetahat.errors import DataError, NoMaximumError, unknown
from thetahat.families import FamilyLike, lookup, vector_name
from thetahat.families.base import Family
from thetahat.families.distribution import Distribution, distribution
from thetahat.families.from_scipy import ScipyFamily
from thetahat.families.twins import is_scipy
from thetahat.fitting.direct import fit_directly
from thetahat.fitting.result import Fit, solved
from thetahat.inputs.account import Account
from thetahat.inputs.checks import check, fixed_values, read_sample, tidied
from thetahat.inputs.columns import VALUES, Censored, Observations, any_lazy, column, is_scipy_censored
from thetahat.inputs.containers import holds_labels
from thetahat.inputs.pairing import paired
from thetahat.likelihood.priors import checked_priors
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel
from thetahat.solve.moments import by_moments, no_match


def dist(family: FamilyLike, /, **values: ArrayLike | Mapping[Any, float]) -> Any:
    """A family with values: a prior, the truth of a study, or a source of probabilities and random numbers.

    Parameters
    ----------
    family
        A name, the result of `th.family`, or a SciPy distribution.
    **values
        Each parameter by name, and `trials` for the binomial families. For categorical, each label's probability.

    Returns
    -------
    Distribution
        Or, for SciPy's families and those of labels and vectors, an object with those of its methods that apply.

    Examples
    --------
    >>> import thetahat as th
    >>> heights = th.dist("normal", mu=170, sigma=10)
    >>> print(f"{heights.sf(190):.4f}")
    0.0228
    """
    if name := vector_name(family):
        from thetahat.families.vectors import vector_distribution

        return vector_distribution(name, values)
    return ScipyFamily(family).distribution(values) if is_scipy(family) else distribution(lookup(family), values)


def fit(
    x: Observations,
    family: FamilyLike,
    weights: Column | None = None,
    fixed: Fixed | None = None,
    truncation: Limits | None = None,
    trials: Column | None = None,
    prior: Prior | None = None,
    method: str = "mle",
    categories: Column | None = None,
) -> Fit:
    """Fit a distribution by maximum likelihood or, given a prior, at the posterior mode.

    Parameters
    ----------
    x
        A column of values, or `Censored` ones; a table for multivariate_normal and dirichlet. Rows with a missing value
        are left out, with a warning.
    family
        A name from `th.family_table()`, the result of `th.family`, or a SciPy distribution.
    weights
        How often each row occurred.
    fixed
        The values of parameters that are known, by name.
    truncation
        (low, high), the limits within which a value could be observed; each a number, a column or None.
    trials
        The number of attempts behind each count, for the binomial families.
    prior
        A `th.dist` for each of some parameters, by name.
    method
        "mle", or "moments" to match the sample's moments.
    categories
        Every possible label, in order, for categorical; or the two of bernoulli, with the event last.

    Returns
    -------
    Fit
        The estimates, at a maximum that has been verified.

    Raises
    ------
    DataError, NoMaximumError, ConvergenceError
        If the data cannot be used, if there is no maximum, or if none could be verified.

    Examples
    --------
    >>> import thetahat as th
    >>> th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    <Fit normal(mu=5, sigma=2), n=8, interior>
    >>> th.fit([1], "bernoulli", prior={"p": th.dist("beta", a=2, b=2)})
    <Fit bernoulli(p=0.666667), n=1, interior>
    """
    check_method(method)
    name = vector_name(family)
    if categories is not None:
        check_categories(family)
    if any_lazy(x, weights, trials, truncation):
        from thetahat.integrations.dask import samples, vectors

        columns = {"weights": weights, "trials": trials, "truncation": truncation}
        if name:
            return vectors.fit(x, name, columns, fixed=fixed, prior=prior, method=method, categories=categories)
        return samples.fit(x, family, fixed, prior, method, categories, **columns)
    if name:
        from thetahat.fitting.vectors import VectorProblem

        problem = VectorProblem(
            x,
            name,
            weights=weights,
            truncation=truncation,
            trials=trials,
            fixed=fixed,
            prior=prior,
            method=method,
            categories=categories,
        )
        return problem.fit()
    if not isinstance(family, str) and is_scipy(family):
        from thetahat.fitting.numerical import fit_scipy

        sample, account = read_sample(x, weights, trials, truncation)
        return fit_scipy(family, sample, fixed, prior, method, account)
    family = lookup(family)
    fixed = fixed_values(family, fixed)
    is_bare = weights is truncation is trials is prior is categories is None and method == "mle"
    if is_bare and (found := _fit_at_once(x, family, fixed)):
        return found
    priors = checked_priors(family, prior, fixed)
    sample, account = read_sample(x, weights, trials, truncation, is_binary(family), categories)
    return fit_sample(family, sample, fixed, priors, method, account)


def _fit_at_once(x: Any, family: Family, fixed: Mapping[str, float]) -> Fit | None:
    if type(x) is np.ndarray and x.ndim == 1:
        return fit_directly(x, family, fixed)
    if isinstance(x, Censored):
        return fit_directly(x, family, fixed, x.indexes)
    if is_scipy_censored(x) or (is_binary(family) and holds_labels(x)):
        return None
    return fit_directly(column(x, "The data"), family, fixed, paired({VALUES: x}))


def is_binary(family: Any) -> bool:
    """Whether the family's two outcomes may be labels."""
    single = family if isinstance(family, Family) else single_number_family(family)
    return single is not None and single.binary


def check_categories(family: Any) -> None:
    if vector_name(family) != "categorical" and not is_binary(family):
        raise DataError("Only the categorical family takes categories, and bernoulli for its two labels.")


def check_method(method: str) -> None:
    if method not in ("mle", "moments"):
        raise unknown("method", method, ("mle", "moments"))


def single_number_family(family: Any) -> Family | None:
    """The family, unless it is a vector family or one of SciPy's, which have models of their own."""
    return None if vector_name(family) or is_scipy(family) else lookup(family)


def fit_sample(
    family: Family,
    sample: Sample,
    fixed: Mapping[str, float],
    priors: Mapping[str, Distribution],
    method: str,
    account: Account,
) -> Fit:
    """Fit a sample without missing values."""
    sample = tidied(family, sample)
    check(family, sample, fixed, account.used)
    model = SampleModel(family, sample, fixed, priors)
    if method == "mle":
        return solved(model, account)
    found = by_moments(model)
    if found.status[0] == NoMaximumError.status:
        raise no_match(model)
    return Fit(model, found, account, method)
