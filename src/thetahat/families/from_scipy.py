"""SciPy's distributions: as families with values, and as priors."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from thetahat.aliases import Column, Numbers, Seed, Size
from thetahat.display import fields_html
from thetahat.errors import DataError
from thetahat.families import lookup
from thetahat.families.base import POSITIVE, REAL, Domain, Family, Support
from thetahat.families.distribution import Distribution, distribution
from thetahat.families.twins import twin_of
from thetahat.inputs.columns import log_likelihood, numbers_in, whole_if_nearly
from thetahat.inputs.containers import is_a
from thetahat.symbolic.expr import ZERO

T = TypeVar("T")
_MULTIVARIATE = "scipy.stats._multivariate"  # SciPy exports no name for the frozen classes there


def outline(name: str, params: Mapping[str, Domain], support: Support, **fields: Any) -> Family:
    """A family without a formula, which serves to check values, priors and data as for any other."""
    return Family(name, params, support, log_density=ZERO, start=vars, **fields)


def _domain(shape: Any) -> Domain:
    (low, high), closed = map(float, shape.endpoints), tuple(shape.inclusive)
    closed = closed[0] and low > -np.inf, closed[1] and high < np.inf
    return Domain(f"in {'[' if closed[0] else '('}{low:g}, {high:g}{']' if closed[1] else ')'}", low, high, closed)


class ScipyFamily:
    """What can be known of a SciPy family before it has values. A discrete one has no loc."""

    def __init__(self, generator: Any) -> None:
        if generator.name == "poisson_binom":
            raise DataError("scipy.stats.poisson_binom has a list for its parameter. Use th.maximize.")
        self.generator, self.name = generator, f"scipy.stats.{generator.name}"
        self.discrete = hasattr(generator, "pmf")
        self.shapes = tuple((generator.shapes or "").replace(",", " ").split())
        # SciPy tells the ranges of the shapes only privately. A subclass without them is taken to allow any number.
        known = {shape.name: shape for shape in getattr(generator, "_shape_info", list)()}
        any_size = generator.name == "nbinom"  # SciPy marks its n as whole, but defines it for every n
        self.whole_numbers = [name for name, shape in known.items() if shape.integrality and not any_size]
        self.params = {name: _domain(known[name]) if name in known else REAL for name in self.shapes}
        if not self.discrete:
            self.params |= {"loc": REAL, "scale": POSITIVE}
        # SciPy's von Mises repeats along the whole line, so it is a density of angles only at scale 1.
        self.is_circular = generator.name == "vonmises"
        defaults = {"scale": 1.0} if self.is_circular else {}
        for_extremes = generator.name in ("genextreme", "genpareto")
        support = Support(discrete=self.discrete)
        self.outline = outline(self.name, self.params, support, defaults=defaults, for_extremes=for_extremes)

    def distribution(self, given: Mapping[str, Any]) -> ScipyDistribution:
        values = self.outline.checked(given if self.discrete else {"loc": 0, "scale": 1, **given})
        if missing := [name for name in self.params if name not in values]:
            raise DataError(f"{self.name} needs a value for {' and '.join(missing)}.")
        result = ScipyDistribution(self, {name: values[name] for name in self.params})
        if np.isnan(result.support).any():
            raise DataError(f"SciPy does not allow the values of {result}.")
        return result


def _described_as_distribution(cls: type[T]) -> type[T]:
    """Give each public method the docstring of its namesake in `Distribution`."""
    for name, member in vars(cls).items():
        if not name.startswith("_"):
            member.__doc__ = getattr(Distribution, name).__doc__
    return cls


@_described_as_distribution
@dataclass(frozen=True, eq=False, repr=False)
class ScipyDistribution:
    """A SciPy family with values, which has the methods of `Distribution`.

    Attributes
    ----------
    params : dict
        The values, by SciPy's names.

    Examples
    --------
    >>> import thetahat as th
    >>> import scipy.stats
    >>> th.dist(scipy.stats.expon, loc=1, scale=2).support
    (1.0, inf)
    """

    family: ScipyFamily
    params: Mapping[str, float]

    def __reduce__(self) -> tuple[Any, ...]:
        from thetahat.io.storage.hooks import reduced

        return reduced(self)

    def _repr_html_(self) -> str:
        return fields_html(self.family.name, self.params)

    def __repr__(self) -> str:
        return f"{self.family.name}({', '.join(f'{name}={value:.6g}' for name, value in self.params.items())})"

    def _call(self, method: str, *args: Any, **options: Any) -> Any:
        points = [numbers_in(value, "x") for value in args]
        if self.family.discrete and method != "ppf":
            points = [whole_if_nearly(value) for value in points]
        params = {k: int(v) if k in self.family.whole_numbers and v.is_integer() else v for k, v in self.params.items()}
        return getattr(self.family.generator, method)(*points, **params, **options)

    @property
    def support(self) -> tuple[float, float]:
        low, high = map(float, self._call("support"))
        return low, high

    def logpdf(self, x: Column) -> Numbers:
        return self._call("logpmf" if self.family.discrete else "logpdf", x)

    def pdf(self, x: Column) -> Numbers:
        return np.exp(self.logpdf(x))

    def loglik(self, x: Column) -> float:
        points = numbers_in(x, "x")
        return log_likelihood(self.logpdf(points), np.isnan(points))

    def logcdf(self, x: Column) -> Numbers:
        return self._call("logcdf", x)

    def logsf(self, x: Column) -> Numbers:
        return self._call("logsf", x)

    def cdf(self, x: Column) -> Numbers:
        return self._call("cdf", x)

    def sf(self, x: Column) -> Numbers:
        return self._call("sf", x)

    def ppf(self, q: Column) -> Numbers:
        return self._call("ppf", q)

    def rvs(self, size: Size = None, seed: Seed = None) -> Numbers:
        return self._call("rvs", size=size, random_state=np.random.default_rng(seed))

    def to_scipy(self) -> Any:
        return self._call("freeze")


def from_frozen(given: Any) -> ScipyDistribution | None:
    """A frozen SciPy distribution of one number, whose parameters keep SciPy's names. Anything else is None."""
    if not is_a(given, "scipy.stats.distributions", "rv_frozen"):
        return None
    family = ScipyFamily(given.dist)
    return family.distribution({**dict(zip(family.params, given.args, strict=False)), **given.kwds})


def thawed(prior: Any) -> Any:
    """A frozen SciPy distribution as one of ours, built-in if there is an equal one. Anything else as it is."""
    from thetahat.families.vectors import vector_distribution

    if is_a(prior, _MULTIVARIATE, "dirichlet_frozen"):
        return vector_distribution("dirichlet", {"alpha": prior.alpha})
    if is_a(prior, _MULTIVARIATE, "multivariate_normal_frozen"):
        return vector_distribution("multivariate_normal", {"mu": prior.mean, "covariance": prior.cov})
    if is_a(getattr(prior, "dist", None), "scipy.stats", "rv_continuous"):
        prior = from_frozen(prior) or prior
    if twin := twin_of(type(prior)):  # an instance of a newer class, such as stats.Normal(mu=0, sigma=1)
        return distribution(lookup(twin.name), twin.values(prior))
    twin = twin_of(prior.family.generator) if isinstance(prior, ScipyDistribution) else None
    if twin and twin.is_held_by(prior.params):
        with contextlib.suppress(DataError, ZeroDivisionError):  # SciPy allows some values that the twin does not
            return distribution(lookup(twin.name), twin.values(**twin.rest(prior.params)))
    return prior
