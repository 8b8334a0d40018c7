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
from thetahat.inputs.account import Account
from thetahat.inputs.checks import check, fixed_values, read_sample, tidied
from thetahat.inputs.columns import VALUES, Censored, any_lazy, column, is_scipy_censored
from thetahat.inputs.containers import holds_labels
from thetahat.inputs.pairing import paired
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
    categories: every label that is possible, in order, for categorical; or the two of bernoulli, with the event last.

    Raises `DataError`, `NoMaximumError` or `ConvergenceError`; it never returns a point that is not a maximum.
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

        options = {"weights": weights, "fixed": fixed, "prior": prior, "method": method, "categories": categories}
        return VectorProblem(x, name, truncation=truncation, trials=trials, **options).fit()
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
    return single is not None and single.built_in == "bernoulli"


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
