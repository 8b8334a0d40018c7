"""What is simulated: a truth at one sample size, how its values are censored, and the true value of the target."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import REAL
from thetahat.families.distribution import Distribution, draw
from thetahat.families.from_scipy import ScipyDistribution, from_frozen, thawed
from thetahat.families.vectors import VectorDistribution
from thetahat.inference.features import FEATURES, mean_direction
from thetahat.inference.information import cramer_rao
from thetahat.inference.quantities import derived
from thetahat.kernels.rows import evaluate
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.space import space_of
from thetahat.likelihood.univariate import SampleModel
from thetahat.solve.moments import family_moments
from thetahat.symbolic.expr import Expr
from thetahat.symbolic.parse import parse

_CENSORED_ROWS = 200_000  # whose curvature stands in for the expected information


class Batch(NamedTuple):
    """Replicates along the first axis. `x` is as recorded: a censored value is at its limit.

    `side` is 1 where the value is above that limit, -1 where it is at or below it, and 0 where it is exact.
    """

    x: np.ndarray
    side: np.ndarray | None = None
    trials: Any = None

    def take(self, replicates: Any) -> Batch:
        return Batch(self.x[replicates], None if self.side is None else self.side[replicates], self.trials)

    def sample(self) -> Sample:
        table, upper = Sample.of_table(self.x), None
        x = table.x
        if self.side is not None and (side := self.side.ravel()).any():
            x, upper = np.where(side < 0, -np.inf, x), np.where(side > 0, np.inf, x)
        trials = None if self.trials is None else np.broadcast_to(self.trials, self.x.shape).astype(float).ravel()
        return Sample(x, table.offsets, upper, trials=trials)


def as_distribution(given: Any) -> Any:
    """One of ours, from one of ours or a frozen SciPy one, whose parameters keep SciPy's names. Otherwise None."""
    given = given if isinstance(given, ScipyDistribution) else from_frozen(given) or thawed(given)
    return given if isinstance(given, Distribution | ScipyDistribution | VectorDistribution) else None


def _values(source: Any, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    if not isinstance(source, Distribution):
        return source.rvs(shape, rng)
    if shape[0] < shape[1] or np.ndim(source.params.get("trials", 0)):
        return draw(source.family, source.params, shape, rng)
    # With the replicates adjacent in memory, NumPy reduces many short samples several times faster.
    return draw(source.family, source.params, shape[::-1], rng).T


class Censoring:
    """Limits below and above which a value is not seen: each None, a number, or a distribution to draw from."""

    def __init__(self, given: Any) -> None:
        pair = tuple(given) if isinstance(given, tuple | list) else (None, given)
        self.ends: list[Any] = [
            end if end is None or isinstance(end, numbers.Real) else as_distribution(end) for end in pair
        ]
        usable = [end == end and not isinstance(end, VectorDistribution | bool) for end in self.ends]
        if len(pair) != 2 or not all(usable) or self.ends.count(None) != sum(end is None for end in pair):
            raise DataError(
                "censor is the limit above which a value is not seen, as a number or a th.dist(...), or a pair "
                f"(low, high) of such limits or None; got {given!r}."
            )
        if all(isinstance(end, numbers.Real) for end in pair) and not pair[0] < pair[1]:
            raise DataError(f"censor must have its low limit below its high one, not {given!r}.")

    def __bool__(self) -> bool:
        return any(end is not None for end in self.ends)

    def recorded(self, x: np.ndarray, trials: Any, rng: np.random.Generator) -> Batch:
        if not self:
            return Batch(x, None, trials)
        limits: list[Any] = [-np.inf, np.inf]
        for i, end in enumerate(self.ends):
            if end is not None:
                limits[i] = end if np.isscalar(end) else _values(end, (len(x), x.shape[1]), rng)
        low, high = limits
        side = np.where(x > high, 1, np.where(x <= low, -1, 0)).astype(np.int8)
        return Batch(np.where(side > 0, high, np.where(side < 0, low, x)), side, trials)


def flat_params(truth: Any) -> dict[str, float]:
    """Single numbers by name, as a fit names them: mu[0], covariance[0,1]."""
    return {
        f"{name}[{','.join(map(str, index))}]" if index else str(name): float(value)
        for name, values in truth.params.items()
        if name != "trials" or not np.ndim(values)
        for index, value in np.ndenumerate(values)
    }


def _feature(truth: Any, name: str) -> float:
    if isinstance(truth, Distribution) and truth.family.support.circular:
        return truth.params[mean_direction(truth.family, name in ("variance", "sd"))]
    if name in ("median", "sd"):
        return truth.ppf(0.5) if name == "median" else math.sqrt(_feature(truth, "variance"))
    order = ("mean", "variance").index(name)
    if isinstance(truth, ScipyDistribution):
        return truth.to_scipy().stats()[order]
    return family_moments(truth.family, truth.params, order + 1)[order]


def true_value(truth: Any, params: dict[str, float], target: str) -> float:
    """The target, in the language of `fit.derived`. Only a distribution of one number has features."""
    if target in params:
        return params[target]

    def value(formula: Expr) -> float:
        features = {name: _feature(truth, name) for name in formula.symbols - params.keys()}
        return float(evaluate(formula, {**params, **features}))

    def at(function: Callable[[float], Any]) -> Callable[[Expr], float]:
        return lambda point: float(function(value(point)))

    if not isinstance(truth, Distribution | ScipyDistribution):
        return value(parse(target, params))
    step = truth.family.discrete
    functions: dict[str, Callable[[float], Any]] = {
        "cdf": truth.cdf,
        "sf": truth.sf,
        "pdf": truth.pdf,
        "quantile": truth.ppf,
    }
    functions["hazard"] = lambda point: np.exp(truth.logpdf(point) - truth.logsf(point - step))
    return value(parse(target, [*params, *FEATURES], {name: at(one) for name, one in functions.items()}))


def only_target(target: Any, names: list[str]) -> str:
    """The target as text. It may be left out where there is just one parameter."""
    if target is None and len(names) == 1:
        return names[0]
    if not isinstance(target, str):
        raise DataError(
            f"Say what is estimated, as text: target= one of {', '.join(names[:20])}, a formula in them, 'mean' or "
            "'quantile(0.9)'."
        )
    return target


class Scene:
    """Independent draws from one distribution. `values` holds the target's true value at each point: here, one."""

    family: Any  # as `th.fit` takes it
    trials: Any
    is_angle = False  # whether the target is one, so that its errors are taken round the circle
    noise: np.ndarray | None = None  # in a study of predictions, the variance of a new response at each point

    def __init__(self, truth: Any, n: int, censoring: Censoring, target: Any) -> None:
        self.truth, self.n, self.censoring, self.params = truth, n, censoring, flat_params(truth)
        own = truth.family if isinstance(truth, Distribution) else None
        self.trials = truth.params["trials"] if own and own.has_trials else None
        if np.ndim(self.trials) and np.shape(self.trials) != (n,):
            raise DataError(f"The truth has trials for {np.size(self.trials)} rows, so n cannot be {n}.")
        if own and any(np.ndim(truth.params[name]) for name in own.params):
            raise DataError("The truth needs one value for each parameter. For a regression, use th.design.")
        if isinstance(truth, VectorDistribution):
            self.family, self.discrete = truth.name, False
            if censoring:
                raise DataError(f"{truth.name} takes no censoring.")
        else:
            self.family = own or truth.family.generator
            self.discrete = truth.family.discrete
        self.width = n * np.size(truth.params.get("mu", truth.params.get("alpha", 0)))  # numbers in one replicate
        held = [*own.defaults, "trials"] if own else []
        self.target = only_target(target, [name for name in self.params if name not in held])
        self.values = np.array([true_value(truth, self.params, self.target)])
        self.is_angle = bool(own and own.support.circular and own.params.get(self.target) is REAL)

    def draw(self, rng: np.random.Generator, count: int) -> Batch:
        return self.censoring.recorded(_values(self.truth, (count, self.n), rng), self.trials, rng)

    def information_bound(self, known: frozenset[str]) -> float:
        """The Cramér-Rao bound, with the parameters in `known` taken as known. NaN or `DataError` if there is none."""
        if not isinstance(self.truth, Distribution):
            return math.nan
        family, space = self.family, space_of(self.family)
        fixed = {name: self.params[name] for name in (*family.defaults, *known)}
        free = np.array([name not in fixed for name in family.params])
        theta = space.coordinates(np.array([self.params[name] for name in family.params]))
        moving = any(end.symbols & (family.params.keys() - fixed.keys()) for end in family.support.ends)
        if (theta == space.range_coordinates)[:, free].any() or (self.censoring and (moving or family.kink)):
            return math.nan
        size = self.n if np.ndim(self.trials) else 1
        probe = Scene(self.truth, size, self.censoring, self.target)
        sample = probe.draw(np.random.default_rng(0), -(-_CENSORED_ROWS // size) if self.censoring else 2).sample()
        model = SampleModel(family, sample.take(slice(None)), fixed)
        model.curvature_is_expected = bool(self.censoring)
        return cramer_rao(model, theta, derived(model, self.target)).item() * model.n[0] / self.n
