"""th.fit and th.dist."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError, NoMaximumError, unknown
from thetahat.families import lookup, vector_name
from thetahat.families.base import Family
from thetahat.families.distribution import Distribution, distribution
from thetahat.families.from_scipy import ScipyFamily, is_scipy
from thetahat.fitting.direct import fit_directly
from thetahat.fitting.result import Fit, solved
from thetahat.inputs.checks import check, fixed_values, observations, on_circle, without_missing
from thetahat.inputs.columns import Censored, any_lazy, column, is_scipy_censored
from thetahat.likelihood.priors import checked_priors
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel
from thetahat.solve.moments import by_moments, no_match


def dist(family: Any, /, **values: Any) -> Any:
    """A family with values, such as dist("normal", mu=80, sigma=5)."""
    if name := vector_name(family):
        from thetahat.families.vectors import vector_distribution

        return vector_distribution(name, values)
    return ScipyFamily(family).distribution(values) if is_scipy(family) else distribution(lookup(family), values)


def fit(
    x: Any,
    family: Any,
    weights: Any = None,
    fixed: Any = None,
    truncation: Any = None,
    trials: Any = None,
    prior: Any = None,
    method: str = "mle",
    categories: Any = None,
) -> Fit:
    """Fit a distribution by maximum likelihood or, given a prior, at the posterior mode.

    x: a column of values, or `Censored` ones; a table for multivariate_normal and dirichlet.
    family: a name, the result of `th.family`, or a SciPy distribution.
    weights: the frequency of each row.
    fixed: values of parameters that are known, by name.
    truncation: (low, high), the limits within which a value could be observed; each a number, a column or None.
    trials: the number of attempts behind each count, for the binomial families.
    prior: a `th.dist` for each of some parameters, by name.
    method: "mle", or "moments" to match the sample's moments.
    categories: every label that is possible, in order, for categorical.

    Raises `DataError`, `NoMaximumError` or `ConvergenceError`; it never returns a point that is not a maximum.
    """
    check_method(method)
    name = vector_name(family)
    if categories is not None and name != "categorical":
        raise DataError("Only the categorical family takes categories.")
    if any_lazy(x, weights, trials, truncation):
        from thetahat.integrations.dask import samples, vectors

        columns = {"weights": weights, "trials": trials, "truncation": truncation}
        if name:
            return vectors.fit(x, name, columns, fixed=fixed, prior=prior, method=method, categories=categories)
        return samples.fit(x, family, fixed, prior, method, **columns)
    if name:
        from thetahat.fitting.vectors import VectorProblem

        options = {"weights": weights, "fixed": fixed, "prior": prior, "method": method, "categories": categories}
        return VectorProblem(x, name, truncation=truncation, trials=trials, **options).fit()
    if not isinstance(family, str) and is_scipy(family):
        from thetahat.fitting.numerical import fit_scipy

        sample, rows, n_missing = without_missing(observations(x, weights, trials, truncation))
        return fit_scipy(family, sample, fixed, prior, method, rows, n_missing)
    family = lookup(family)
    fixed = fixed_values(family, fixed)
    if weights is truncation is trials is prior is None and method == "mle" and not is_scipy_censored(x):
        x = x if isinstance(x, Censored) else column(x, "The data")
        if found := fit_directly(x, family, fixed):
            return found
    priors = checked_priors(family, prior, fixed)
    sample, rows, n_missing = without_missing(observations(x, weights, trials, truncation))
    return fit_sample(family, sample, fixed, priors, method, rows, n_missing)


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
    rows: np.ndarray | None,
    n_missing: int,
) -> Fit:
    """Fit a sample without missing values, whose rows the user knows by the numbers `rows`."""
    sample = on_circle(family, sample)
    check(family, sample, fixed, rows)
    model = SampleModel(family, sample, fixed, priors)
    if method == "mle":
        return solved(model, n_missing)
    found = by_moments(model)
    if found.status[0] == NoMaximumError.status:
        raise no_match(model)
    return Fit(model, found, n_missing, method)
