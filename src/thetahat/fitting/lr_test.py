"""th.lr_test: the likelihood ratio test of a fit against a larger one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.display import fields_html
from thetahat.errors import DataError
from thetahat.families.base import Family
from thetahat.fitting.result import Fit
from thetahat.inference.information import information
from thetahat.inference.nesting import Restriction, on_boundary, restrictions
from thetahat.likelihood.univariate import SampleModel


@dataclass(frozen=True, repr=False)
class LikelihoodRatio:
    """`statistic` is twice the gain in log-likelihood, from `df` more parameters.

    `null` is its distribution under the smaller model: a weight for each chi-squared law, by degrees of freedom.
    """

    statistic: float
    df: int
    pvalue: float
    null: dict[int, float]

    @property
    def _laws(self) -> str:
        return " + ".join(f"{f'{weight:.3g} ' * (weight != 1)}chi-squared({df})" for df, weight in self.null.items())

    def _repr_html_(self) -> str:
        return fields_html("Likelihood ratio test", {"statistic": self.statistic, "null": self._laws, "p": self.pvalue})

    def __repr__(self) -> str:
        return f"Likelihood ratio statistic {self.statistic:.4g} against {self._laws}, p = {self.pvalue:.3g}"

    def to_dict(self) -> dict[str, Any]:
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


def lr_test(small: Fit, large: Fit) -> LikelihoodRatio:
    """Test whether `large` fits better than its special case `small` by more than chance.

    Both must be maximum likelihood fits to the same data. If the smaller model holds a parameter on an edge of its
    range, as the Poisson does the negative binomial's size, the null distribution is the proper mixture.
    """
    from scipy.special import chdtrc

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
    # An estimate that the data bound, like the uniform's, counts for two degrees of freedom.
    family, on_edge = large.model.family, dict(zip(large.model.names, large.estimates.on_edge[0], strict=True))
    ends = {name for end in family.support.ends for name in end.symbols} if isinstance(family, Family) else set()
    total = df + sum(bool(name in ends and on_edge.get(name)) for name in held)
    null = {total: 1.0}
    if edges := on_boundary(large.model, held):
        top = _both_free(small, large, rule, edges)
        null = {d: weight for d, weight in ((total - 2, 0.5 - top), (total - 1, 0.5), (total, top)) if weight}
    pvalue = sum(weight * chdtrc(d, statistic) for d, weight in null.items() if d) if statistic else 1.0
    return LikelihoodRatio(statistic, df, float(pvalue), null)
