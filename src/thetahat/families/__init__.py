"""The built-in families, one a module, each imported on first use."""

import functools
import importlib
import re
from typing import Any, TypeAlias

from thetahat.aliases import ScipyGenerator
from thetahat.errors import DataError, unknown
from thetahat.families.base import Family
from thetahat.families.twins import twin_name

FamilyLike: TypeAlias = str | Family | ScipyGenerator

NAMES = (
    *("bernoulli", "binomial", "geometric", "poisson", "negative_binomial", "beta_binomial"),
    *("zero_inflated_poisson", "zero_inflated_negative_binomial"),
    *("normal", "laplace", "logistic", "cauchy", "student_t", "gumbel", "gev"),
    *("generalized_normal", "skew_normal", "pearson3"),
    *("exponential", "gamma", "weibull", "lognormal", "loglogistic", "inverse_gaussian", "rayleigh"),
    *("chi_squared", "half_normal", "inverse_gamma", "lomax", "burr12", "frechet", "gompertz"),
    *("generalized_gamma", "nakagami"),
    *("uniform", "beta", "kumaraswamy", "pareto", "gpd", "weibull3", "von_mises"),
)
VECTOR_NAMES = ("categorical", "multivariate_normal", "dirichlet")

_ALIASES = {
    "burr": "burr12",
    "burrxii": "burr12",
    "chi2": "chi_squared",
    "chisquare": "chi_squared",
    "fréchet": "frechet",
    "gaussian": "normal",
    "gengamma": "generalized_gamma",
    "gennorm": "generalized_normal",
    "invgamma": "inverse_gamma",
    "pearsoniii": "pearson3",
    "t": "student_t",
    **{name.replace("_", ""): name for name in NAMES + VECTOR_NAMES},
}
# What other packages take in the place of a family, and what to do here.
_POINTERS = {
    "logit": "That is a link. For logistic regression, use the family 'bernoulli', or 'binomial' with trials.",
    **{
        link: f"That is a link. Use the family 'bernoulli', or 'binomial' with trials, and the link {link!r}."
        for link in ("probit", "cloglog")
    },
    "quasipoisson": "It has no likelihood. Use 'negative_binomial', or 'poisson' with robust standard errors.",
    "quasibinomial": "It has no likelihood. Use 'beta_binomial', or 'binomial' with robust standard errors.",
    **dict.fromkeys(
        ("cox", "coxph"),
        "Cox's model leaves the baseline hazard unspecified, and every family here specifies it. The nearest is "
        "'weibull', whose hazards are proportional; its coefficients act on log time, not on the log hazard.",
    ),
}


@functools.lru_cache(maxsize=256)
def canonical(name: str) -> str:
    """A family's own name, whatever the letter case, the separators, or the spelling of "generalized"."""
    key = re.sub(r"[\s_-]", "", name.casefold()).replace("generalised", "generalized")
    if key in _POINTERS:
        raise DataError(f"Unknown family {name!r}. {_POINTERS[key]}")
    if key not in _ALIASES:
        raise unknown("family", name, NAMES + VECTOR_NAMES)
    return _ALIASES[key]


def vector_name(family: Any) -> str | None:
    """The family's own name, if it is one of VECTOR_NAMES."""
    return name if isinstance(family, str) and (name := canonical(family)) in VECTOR_NAMES else None


@functools.lru_cache(maxsize=256)
def _built_in(name: str) -> Family:
    if vector_name(name):
        raise DataError(f"This needs a family of single numbers, which {canonical(name)} is not.")
    return importlib.import_module(f"{__name__}.builtin.{canonical(name)}").family


def lookup(family: Any) -> Family:
    """The family of single numbers with this name; a `Family` stands for itself, and SciPy's for its twin."""
    if isinstance(family, Family):
        return family
    return _built_in(family if isinstance(family, str) else twin_name(family))
