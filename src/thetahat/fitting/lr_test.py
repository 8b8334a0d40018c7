"""th.lr_test: the likelihood ratio test of a fit against a larger one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.display import fields_html
from thetahat.errors import DataError
from thetahat.families.base import Family
from thetahat.families.facts import Restriction
from thetahat.fitting.result import Fit
from thetahat.inference import nuisance
from thetahat.inference.exact import absolute_inflation, gamma_pivot, has_normal_errors, is_least_absolute, near_pivot
from thetahat.inference.information import information
from thetahat.inference.nesting import on_boundary, restrictions
from thetahat.inference.peak import Peak
from thetahat.inference.ratio_correction import corrected_root, root_from_edge
from thetahat.inference.simulated_null import simulated_pvalue, without_effect
from thetahat.likelihood.model import Model
from thetahat.likelihood.univariate import SampleModel


@dataclass(frozen=True, repr=False)
class LikelihoodRatio:
    """The result of `th.lr_test`.

    Attributes
    ----------
    statistic : float
        Twice the gain in log-likelihood.
    df : int
        The number of parameters gained.
    pvalue : float
        The chance of so large a gain if the smaller model is true.
    null : dict
        The statistic's law in large samples: a weight for each chi-squared law, by degrees of freedom. It is empty if
        no such law applies.
    method : str
        The source of `pvalue`: "F", "exact", "r*", "Skovgaard", "modified profile", "simulation" or plain
        "chi-squared".
    reps : int
        The number of simulated samples, if any.

    Examples
    --------
    >>> import thetahat as th
    >>> counts = [0, 0, 1, 0, 7, 2, 0, 12]
    >>> th.lr_test(th.fit(counts, "poisson"), th.fit(counts, "negative_binomial")).null
    {0: 0.5, 1: 0.5}
    """

    statistic: float
    df: int
    pvalue: float
    null: dict[int, float]
    method: str = "chi-squared"
    reps: int = 0

    @property
    def _law(self) -> str:
        if self.method == "simulation":
            return f"{self.reps} simulated samples"
        terms = [f"{'' if weight == 1 else f'{weight:.3g} '}chi-squared({df})" for df, weight in self.null.items()]
        corrections = {"chi-squared": "", "exact": ", corrected by its exact law"}
        return " + ".join(terms) + corrections.get(self.method, f", corrected by {self.method}")

    def _repr_html_(self) -> str:
        return fields_html("Likelihood ratio test", {"statistic": self.statistic, "null": self._law, "p": self.pvalue})

    def __repr__(self) -> str:
        return f"Likelihood ratio statistic {self.statistic:.4g} against {self._law}, p = {self.pvalue:.3g}"

    def to_dict(self) -> dict[str, Any]:
        """The attributes by name.

        Returns
        -------
        dict
            Plain values, with the keys of `null` as text.

        Examples
        --------
        >>> import thetahat as th
        >>> x = [2, 4, 4, 4, 5, 5, 7, 9]
        >>> th.lr_test(th.fit(x, "normal", fixed={"mu": 3}), th.fit(x, "normal")).to_dict()["null"]
        {'1': 1.0}
        """
        return {**vars(self), "null": {str(df): weight for df, weight in self.null.items()}}


def _both_free(small: Fit, large: Fit, rule: Restriction, edges: list[str]) -> float:
    """The chance that two parameters both leave their edges. Where it is unknown, the value that makes p largest."""
    model = large.model
    if len(edges) != 2 or not isinstance(model, SampleModel) or rule.keys() != set(model.names):
        return 0.5
    given: dict[Any, float] = dict(zip(small.model.names, small.estimates.values[0], strict=True))
    with np.errstate(all="ignore"):
        theta = model.space.coordinates(np.array([given.get(rule[name], rule[name]) for name in model.names], float))
    free = model.estimated.tolist()
    try:
        cov = np.linalg.inv(information(model, theta)[np.ix_(free, free)])
    except (DataError, np.linalg.LinAlgError):
        return 0.5
    i, j = (free.index(model.names.index(name)) for name in edges)
    inward = np.where(theta <= model.lower[0], 1, -1)[free]
    return (
        0.25
        + math.asin(np.clip(inward[i] * inward[j] * cov[i, j] / math.sqrt(cov[i, i] * cov[j, j]), -1, 1)) / math.tau
    )


def _mixture(small: Fit, large: Fit, rule: Restriction, held: dict[str, float], df: int) -> dict[int, float]:
    """The weight of each chi-squared law, by degrees of freedom, in the statistic's large-sample law."""
    # An estimate that the data bound, like the uniform's, counts for two degrees of freedom.
    family, on_edge = large.model.family, dict(zip(large.model.names, large.estimates.on_edge[0], strict=True))
    ends = {name for end in family.support.ends for name in end.symbols} if isinstance(family, Family) else set()
    total = df + sum(bool(name in ends and on_edge.get(name)) for name in held)
    if not (edges := on_boundary(large.model, held)):
        return {total: 1.0}
    top = _both_free(small, large, rule, edges)
    return {d: weight for d, weight in ((total - 2, 0.5 - top), (total - 1, 0.5), (total, top)) if weight}


def _locations(model: Model) -> int:
    """The estimated coefficients of the main predictor. A plain sample has one, its first parameter."""
    return nuisance.coefficients(model) if model.kind == "regression" else int(model.names[0] not in model.fixed)


def _f_test(small: Model, large: Model, statistic: float, df: int) -> float | None:
    """The p-value that a linear model with this likelihood ratio has, if only the main predictor is tested."""
    from scipy.special import fdtrc

    coefficients, n = _locations(large), float(nuisance.informative_rows(large)[0])
    has_scale = large.degrees_of_freedom > coefficients
    if small.title != large.title or coefficients - _locations(small) != df or not has_scale or n <= coefficients:
        return None
    inflation = absolute_inflation(large)[0] if is_least_absolute(large) else 1
    with np.errstate(over="ignore"):
        return float(fdtrc(df, n - coefficients, np.expm1(statistic / inflation / n) * (n - coefficients) / df))


def _in_small_samples(
    small: Peak, large: Peak, rule: Restriction, held: dict[str, float], statistic: float, df: int
) -> tuple[float, str] | None:
    """A regular test's p-value and method, with the correction that the intervals have."""
    from scipy.special import chdtrc

    model = large.model
    as_linear = _f_test(small.model, model, statistic, df)
    if as_linear is not None and (has_normal_errors(model) or is_least_absolute(model)):
        return as_linear, "F"
    if df == 1 and len(held) == 1 and held.keys() <= set(model.names):
        ((name, value),) = held.items()
        estimate = large.estimates.values[0, model.names.index(name)]
        if pivot := gamma_pivot(model, name):
            return pivot.pvalue(value / estimate), "exact"
        if pivot := near_pivot(model, name):
            return pivot.pvalue(value / estimate), "modified profile"
        if isinstance(model.family, Family) and model.family.discrete and large.top[0] > -1e-9:
            return math.exp(-statistic / 2), "exact"  # the chance of counts as extreme as can be, such as no events
    if (root := corrected_root(small, large, rule, held, statistic)) is not None:
        return float(chdtrc(df, root**2)), "r*" if df == 1 else "Skovgaard"
    if as_linear is None or not len(nuisance.dispersion(model)):
        return None
    absorbs_dispersion = small.interior[0] and not large.interior[0]  # the further terms have driven it to its edge
    return (as_linear, "F") if absorbs_dispersion or not model.family.discrete else None


def lr_test(small: Fit, large: Fit, *, reps: int = 999, seed: int | None = 0) -> LikelihoodRatio:
    """Test whether a model fits better than a special case of it by more than chance.

    Linear models get the F test, and other smooth ones a correction for small samples. If the smaller model holds a
    parameter on an edge of its range, as the Poisson does the negative binomial's size, the null distribution is the
    proper mixture. If the larger model has a parameter that means nothing in the smaller, it is simulated.

    Parameters
    ----------
    small, large
        Maximum likelihood fits to the same data. The smaller fixes parameters, drops terms, or is of a built-in family
        that is a special case of the other.
    reps, seed
        The most samples to simulate, and their seed.

    Returns
    -------
    LikelihoodRatio
        With `statistic`, `df`, `pvalue` and `method`.

    Raises
    ------
    DataError
        If the fits are to different data, are not nested, or are not by maximum likelihood.

    Examples
    --------
    >>> import thetahat as th
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}
    >>> test = th.lr_test(th.regress("y ~ 1", data), th.regress("y ~ x", data))
    >>> test.method, round(test.pvalue, 3)
    ('F', 0.124)
    """
    from scipy.special import chdtrc, ndtr

    for one in (small, large):
        if not isinstance(one, Fit):
            raise DataError(f"lr_test takes two fits, not a {type(one).__name__}.")
        if one.method != "mle":
            raise DataError(f"lr_test needs fits by maximum likelihood, but the {one.family} fit is by {one.method!r}.")
    df = large.model.degrees_of_freedom - small.model.degrees_of_freedom
    if df <= 0 and small.model.n[0] == large.model.n[0]:
        raise DataError(
            f"The second fit must have more free parameters than the first, but they have "
            f"{small.model.degrees_of_freedom} and {large.model.degrees_of_freedom}. Give the smaller fit first, or "
            "compare fits that are not nested by AIC."
        )
    rule, held = restrictions(small.model, large.model)
    statistic, noise = 2 * (large.loglik - small.loglik), 1e-9 * (abs(small.loglik) + float(small.model.n[0]))
    if statistic < -1e-6 - noise:
        raise DataError("The larger fit has the lower likelihood, so the smaller one is not a special case of it.")
    statistic = statistic if statistic > 1e-3 * noise else 0.0
    inner, outer = Peak(small.model, small.estimates), Peak(large.model, large.estimates)
    if idle := without_effect(inner, outer, rule, held):
        if not large.model.has_sample:
            raise DataError(
                f"In the smaller model {' and '.join(idle)} has no effect, so no chi-squared law applies, and a "
                "function or Dask data cannot be simulated. Fit data in memory with a family from th.family."
            )
        pvalue, reps = simulated_pvalue(inner, large.model, statistic, reps, seed) if statistic else (1.0, 0)
        return LikelihoodRatio(statistic, df, pvalue, {}, "simulation", reps)
    null = _mixture(small, large, rule, held, df)
    if null == {df: 1.0} and (found := _in_small_samples(inner, outer, rule, held, statistic, df)):
        return LikelihoodRatio(statistic, df, found[0], null, found[1])
    if null == {0: 0.5, 1: 0.5} and len(held) == 1 and (found := root_from_edge(inner, outer, rule, held, statistic)):
        return LikelihoodRatio(statistic, df, float(ndtr(-found[0])), null, found[1])
    pvalue = sum(weight * chdtrc(d, statistic) for d, weight in null.items() if d) if statistic else 1.0
    return LikelihoodRatio(statistic, df, float(pvalue), null)
