"""Priors as terms of an objective. A prior is a density on the natural scale, so no Jacobian enters."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError, unknown
from thetahat.families.base import Family
from thetahat.families.distribution import Distribution
from thetahat.families.from_scipy import ScipyDistribution, thawed
from thetahat.kernels.arrays import ArrayProgram
from thetahat.kernels.rows import evaluate
from thetahat.likelihood.model import Objective
from thetahat.likelihood.space import space_of
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.expr import ZERO, Expr, substitute, symbol, textbook


def checked_prior(name: str, given: object, numerical: bool = False) -> Any:
    """The prior of one number as one of our distributions. Only `numerical` fits can use one that has no formula."""
    prior = thawed(given)
    if not isinstance(prior, Distribution | ScipyDistribution) or prior.family.discrete:
        raise DataError(f"The prior of {name} must be a continuous th.dist(...) of one number, not {prior!r}.")
    if isinstance(prior, ScipyDistribution) and not numerical:
        raise DataError(
            f"The prior of {name} needs a formula here, and {prior} equals no built-in distribution. Write its density "
            "with th.family, and give that to th.dist."
        )
    if any(np.ndim(value) for value in prior.params.values()):
        raise DataError(f"The prior of {name} must be one distribution, not one for each of several rows.")
    return prior


def checked_priors(family: Family, prior: Any, fixed: Mapping[str, float], numerical: bool = False) -> dict[str, Any]:
    """Priors by parameter name. A lone one is for the one free parameter."""
    if prior is None:
        return {}
    if not isinstance(prior, Mapping):
        free = [name for name in family.params if name not in fixed]
        if len(free) != 1:
            raise DataError(f"Say which parameter the prior is for: prior={{name: ...}}, from {', '.join(free)}.")
        prior = {free[0]: prior}
    prior = {name: checked_prior(name, one, numerical) for name, one in prior.items()}
    for name, one in prior.items():
        if name not in family.params:
            raise unknown(f"{family.name} parameter", name, family.params)
        if name in fixed:
            raise DataError(f"{name} is fixed, so it cannot have a prior too.")
        if one.support[0] >= family.params[name].high or one.support[1] <= family.params[name].low:
            raise DataError(f"The prior {one} allows no value of {name}, which is {family.params[name].description}.")
    return dict(prior)


def log_prior(prior: Distribution, value: Expr) -> Expr:
    """The prior's log-density at `value`, valid up to and on the ends of its support."""
    formula = prior.family.log_density
    if prior.family.support.ends[0] is ZERO:  # the printed form drops a factor x**0, which the stable one cannot
        formula = textbook(formula)
    return substitute(formula, {**prior.params, "x": value})


def typical(prior: Distribution) -> float:
    """A value well inside the prior."""
    mean = float(evaluate(prior.family.moments[0], prior.params)) if prior.family.moments else math.nan
    return mean if math.isfinite(mean) else float(prior.ppf(0.5))


@functools.lru_cache(maxsize=256)
def _program(family: Family, formula: Expr) -> ArrayProgram:
    space = space_of(family)
    return ArrayProgram(jet(space.linked(formula), space.names), space.names)


def prior_term(family: Family, priors: Mapping[str, Distribution]) -> Objective:
    """The sum of the log-priors. It has no rows to loop over, so it is never compiled."""
    program = _program(family, sum((log_prior(prior, symbol(name)) for name, prior in priors.items()), ZERO))
    return lambda theta, which: program.on_rows(theta)
