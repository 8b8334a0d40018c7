"""Which of SciPy's families are built-in ones under other names."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from thetahat.aliases import Fixed
from thetahat.errors import DataError
from thetahat.inputs.containers import is_a

T = TypeVar("T")
_NEWER = "scipy.stats._distribution_infrastructure"  # SciPy exports no base class of stats.Normal and its kind
_UNSHIFTED = {"loc": 0}


@dataclass(frozen=True)
class Twin:
    """The built-in family that equals one of SciPy's, once the parameters in `held` have those values."""

    name: str
    values: Callable[..., Mapping[str, float]] = dict  # the built-in family's, from the rest of SciPy's
    held: Mapping[str, float] = field(default_factory=dict)

    def is_held_by(self, params: Mapping[str, object]) -> bool:
        return all(isinstance(params.get(name), numbers.Real) and params[name] == at for name, at in self.held.items())

    def rest(self, params: Mapping[str, T]) -> dict[str, T]:
        return {name: value for name, value in params.items() if name not in self.held}


TWINS = {
    "bernoulli": Twin("bernoulli"),
    "poisson": Twin("poisson"),
    "binom": Twin("binomial", lambda n, p: {"p": p, "trials": n}),
    "betabinom": Twin("beta_binomial", lambda n, a, b: {"a": a, "b": b, "trials": n}),
    "nbinom": Twin("negative_binomial", lambda n, p: {"mu": n * (1 - p) / p, "size": n}),
    "norm": Twin("normal", lambda loc, scale: {"mu": loc, "sigma": scale}),
    "laplace": Twin("laplace"),
    "logistic": Twin("logistic"),
    "cauchy": Twin("cauchy"),
    "t": Twin("student_t"),
    "gumbel_r": Twin("gumbel"),
    "pearson3": Twin("pearson3"),
    "genextreme": Twin("gev", lambda c, loc, scale: {"shape": -c, "loc": loc, "scale": scale}),
    "gennorm": Twin("generalized_normal", lambda beta, loc, scale: {"shape": beta, "loc": loc, "scale": scale}),
    "skewnorm": Twin("skew_normal", lambda a, loc, scale: {"shape": a, "loc": loc, "scale": scale}),
    "uniform": Twin("uniform", lambda loc, scale: {"low": loc, "high": loc + scale}),
    "beta": Twin("beta", dict, {"loc": 0, "scale": 1}),
    "expon": Twin("exponential", lambda scale: {"rate": 1 / scale}, _UNSHIFTED),
    "gamma": Twin("gamma", lambda a, scale: {"shape": a, "rate": 1 / scale}, _UNSHIFTED),
    "invgamma": Twin("inverse_gamma", lambda a, scale: {"shape": a, "scale": scale}, _UNSHIFTED),
    "invgauss": Twin("inverse_gaussian", lambda mu, scale: {"mu": mu * scale, "shape": scale}, _UNSHIFTED),
    "lognorm": Twin("lognormal", lambda s, scale: {"mu": math.log(scale), "sigma": s}, _UNSHIFTED),
    "halfnorm": Twin("half_normal", dict, _UNSHIFTED),
    "rayleigh": Twin("rayleigh", dict, _UNSHIFTED),
    "nakagami": Twin("nakagami", lambda nu, scale: {"shape": nu, "scale": scale}, _UNSHIFTED),
    "burr12": Twin("burr12", lambda c, d, scale: {"c": c, "k": d, "scale": scale}, _UNSHIFTED),
    **{
        theirs: Twin(ours, lambda c, scale: {"shape": c, "scale": scale}, _UNSHIFTED)
        for theirs, ours in {
            "weibull_min": "weibull",
            "invweibull": "frechet",
            "fisk": "loglogistic",
            "lomax": "lomax",
        }.items()
    },
}
# By the name of the class. The values are read from an instance.
NEWER_TWINS = {
    "Normal": Twin("normal", lambda given: {"mu": given.mu, "sigma": given.sigma}),
    "Logistic": Twin("logistic", lambda given: {"loc": 0, "scale": 1}),
    "Uniform": Twin("uniform", lambda given: {"low": given.a, "high": given.b}),
    "Binomial": Twin("binomial", lambda given: {"p": given.p, "trials": given.n}),
}
NEWER_TWINS["StandardNormal"] = NEWER_TWINS["Normal"]


def is_scipy(family: object) -> bool:
    """Whether this is one of SciPy's classic families of one number, or a subclass."""
    return is_a(family, "scipy.stats", "rv_continuous") or is_a(family, "scipy.stats", "rv_discrete")


def _is_newer(family: object) -> bool:
    return isinstance(family, type) and any(base.__module__ == _NEWER for base in family.__mro__)


def twin_of(family: object) -> Twin | None:
    """For a classic family or a newer class. A subclass, or a copy with another support, may be any distribution."""
    if not (is_scipy(family) or _is_newer(family)):
        return None
    if isinstance(family, type):
        return NEWER_TWINS.get(family.__name__) if family.__module__.startswith("scipy.") else None
    return TWINS.get(vars(family)["name"]) if is_as_shipped(family) else None


def is_as_shipped(generator: object) -> bool:
    """Whether a classic family is the one of its name in `scipy.stats`, or a plain copy such as a frozen one holds."""
    from scipy import stats

    usual = getattr(stats, str(vars(generator)["name"]), None)
    return type(usual) is type(generator) and all(getattr(usual, end) == getattr(generator, end) for end in "ab")


def twin_name(family: object) -> str:
    """The built-in family that stands for one of SciPy's where a formula is needed, as in a regression."""
    twin = twin_of(family)
    if twin and not twin.held:
        return twin.name
    if _is_newer(family):
        raise DataError(
            "Of SciPy's newer classes, Normal, Logistic, Uniform and Binomial are taken. In place of the result of "
            "make_distribution, pass the distribution that it was made from, or write the density with th.family."
        )
    if not is_scipy(family):
        raise DataError(f"A family is a name, such as 'weibull', or the result of th.family; got {family!r}.")
    name = f"scipy.stats.{vars(family)['name']}"
    if twin is None:
        raise DataError(
            f"This needs a formula for the density, and {name} equals no built-in family. Write it with th.family."
        )
    held = " and ".join(f"{key} = {value}" for key, value in twin.held.items())
    raise DataError(f"{name} has a free loc, which this cannot estimate. For {held}, use the family {twin.name!r}.")


def held_as_twin(family: object, fixed: Fixed | None) -> tuple[object, Fixed | None]:
    """A family and its fixed values. If those make one of SciPy's a built-in family: that, and the rest of them."""
    twin = twin_of(family)
    if twin and isinstance(fixed, Mapping) and twin.is_held_by(fixed):
        return twin.name, twin.rest(fixed)
    return family, fixed
