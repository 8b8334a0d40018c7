"""th.study."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from thetahat.aliases import DistributionLike, Executor, MatrixLike, Seed
from thetahat.errors import DataError
from thetahat.fitting.fit import dist
from thetahat.inference.blocks import root_seed, whole_number
from thetahat.inference.intervals import normal_point
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.replicates import MOST_SIMULATED
from thetahat.progress import progress
from thetahat.report.values import plain
from thetahat.simulation.assembly import Assembly
from thetahat.simulation.designs import Regression
from thetahat.simulation.estimator import Estimator
from thetahat.simulation.fits import distribution_fit
from thetahat.simulation.outcomes import Method
from thetahat.simulation.regressions import RegressionFit, RegressionScene
from thetahat.simulation.result import Study
from thetahat.simulation.scenes import Censoring, Scene, as_distribution
from thetahat.simulation.statistics import Function, Statistic
from thetahat.simulation.tally import Plan

Truth: TypeAlias = DistributionLike | Regression
EstimatorLike: TypeAlias = Estimator | str | Callable[..., Any]
Limit: TypeAlias = float | DistributionLike | None  # of censoring

MOST_ESTIMATORS, MOST_ROWS = 100, 10_000


class HeavyTailWarning(UserWarning):
    """An estimator's variance may not exist, so its simulated variance and MSE cannot be relied on.

    Examples
    --------
    >>> import thetahat as th
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     study = th.study(th.dist("cauchy", loc=0, scale=1), "loc", n=5, reps=2000, estimators=["mean(x)"])
    >>> caught[0].category is th.HeavyTailWarning
    True
    """


def _listed(given: Any, what: str) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping) and getattr(given, "shape", 1) != ()
    items = [plain(item) for item in itertools.islice(given, MOST_ROWS + 1)] if several else [given]
    if not items:
        raise DataError(f"{what} is empty.")
    return items


def _varied(truth: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(truth, Regression):
        return truth.with_params(values)
    family = getattr(truth, "family", None)
    return dist(getattr(family, "generator", family) or truth.name, **{**truth.params, **values})


def _truths(given: Any, grid: Any, room: int) -> list[tuple[dict[str, Any], Any]]:
    """Each truth, after the columns that tell it from the others."""
    if not isinstance(grid, Mapping):
        raise DataError(f"grid is a dict of lists by parameter name, such as {{'shape': [1, 2]}}, not {grid!r}.")
    bases, axes = [], [_listed(values, f"The grid of {name}") for name, values in grid.items()]
    for one in _listed(given, "truth"):
        # A design is read afresh, as its estimators will read it, in case its data have changed since it was made.
        if (base := replace(one) if isinstance(one, Regression) else as_distribution(one)) is None:
            raise DataError(f"The truth is a th.dist(...), a th.design(...) or a list of them, not {one!r}.")
        bases.append(base)
    if len(bases) * math.prod(map(len, axes)) > room:
        raise DataError(f"The table would have more than {MOST_ROWS:,} rows, which is the limit. Use a smaller grid.")
    truths = []
    for base, *point in itertools.product(bases, *axes):
        values = dict(zip(grid, point, strict=True))
        label = {f"true_{name}": value for name, value in values.items()}
        label = {"truth": repr(base), **label} if len(bases) > 1 else label
        truths.append((label, _varied(base, values) if grid else base))
    return truths


def _estimators(given: Any) -> dict[Any, Any]:
    """By name. One that is given without a name goes by its text, its function's name or its method."""
    if isinstance(given, Mapping):
        named = dict(given)
    else:
        items = _listed(Estimator() if given is None else given, "estimators")
        names = [
            ("map" if one.prior and one.method == "mle" else one.method) if isinstance(one, Estimator) else one
            for one in items
        ]
        named = {getattr(name, "__name__", str(name)): one for name, one in zip(names, items, strict=True)}
        if len(named) < len(items):
            raise DataError("Two estimators would have the same name. Give them as a dict, {name: estimator}.")
    if not 0 < len(named) <= MOST_ESTIMATORS:
        raise DataError(f"A study takes from 1 to {MOST_ESTIMATORS} estimators, not {len(named):,}.")
    return named


def _method(name: Any, given: Any, scene: Scene, level: float) -> Method:
    if isinstance(given, str):
        return Statistic(name, given, scene)
    if isinstance(given, Estimator):
        if isinstance(scene, RegressionScene):
            return RegressionFit(given, scene, level)
        return distribution_fit(given, scene, level)
    if not callable(given):
        raise DataError(f"{name!r} must be a th.estimator(...), a statistic as text or a function, not {given!r}.")
    return Function(name, given, scene)


def _scene(truth: Any, n: Any, censoring: Censoring, target: Any, at: Any) -> Scene:
    if isinstance(truth, Regression):
        scene: Scene = RegressionScene(truth, n, censoring, target, at)
    elif at is not None:
        raise DataError("Only a regression has test points to give in `at`. Use th.design(...) as the truth.")
    elif n is None:
        raise DataError("Give the sample size as n=, or a list of sizes.")
    else:
        scene = Scene(truth, n, censoring, target)
    if scene.width > MOST_SIMULATED:
        raise DataError(f"One sample would hold {scene.width:,} numbers, and the limit is {MOST_SIMULATED:,}.")
    if not np.isfinite(scene.values).all():
        raise DataError(f"The true value of {scene.target} under {truth} is not finite, so errors have no size.")
    return scene


def study(
    truth: Truth | Iterable[Truth],
    target: str | None = None,
    n: float | Iterable[float] | None = None,
    *,
    estimators: EstimatorLike | Iterable[EstimatorLike] | Mapping[Any, EstimatorLike] | None = None,
    reps: int = 10_000,
    seed: Seed = 0,
    grid: Mapping[str, Iterable[float]] | None = None,
    censor: Limit | Sequence[Limit] | None = None,
    at: MatrixLike | None = None,
    level: float = 0.95,
    interval_reps: int | None = None,
    executor: Executor | None = None,
) -> Study:
    """Judge estimators by simulation: bias, variance, MSE and coverage, each with its Monte Carlo error.

    Parameters
    ----------
    truth
        A `th.dist`, a frozen SciPy distribution, a `th.design`, or a list of them.
    target
        A parameter, or a formula as in `Fit.derived`, such as "shape / rate", "mean" or "quantile(0.99)". It may be
        left out if there is one parameter.
    n
        The sample size, or a list of sizes. A design is cut or repeated to that many rows.
    estimators
        A list, or a dict by name. Each is a `th.estimator`, a statistic as text such as "2*mean(x)", or a function of
        the sample, which is given many samples at once if it takes `axis`. All see the same samples. The default is the
        MLE.
    reps
        The number of samples at each size.
    seed
        One seed gives one table, on any number of threads or workers.
    grid
        Lists of true values by parameter name. Every combination is studied.
    censor
        The limit above which a value is not seen, as a number or a distribution, or a pair (low, high) of them.
    at
        A regression's test points, at which the error of its predictions is split into bias², variance and noise.
    level
        Of the intervals.
    interval_reps
        The number of replicates that get intervals: by default 2,000, or 200 where they are slow, shared among any test
        points.
    executor
        A `concurrent.futures` executor or a Dask client, to run the replicates.

    Returns
    -------
    Study
        A table with a row for each truth, size and estimator.

    Examples
    --------
    >>> import thetahat as th
    >>> study = th.study(th.dist("uniform", low=0, high=1), "high", n=4, estimators=["max(x)", "2*mean(x)"])
    >>> study["mse"].round(2)  # exactly, 1/15 and 1/12
    array([0.07, 0.08])
    """
    normal_point(level)
    reps = whole_number(reps, "reps", 2)
    interval_reps = None if interval_reps is None else whole_number(interval_reps, "interval_reps", 0)
    sizes = [None] if n is None else list(dict.fromkeys(whole_number(size, "n", 1) for size in _listed(n, "n")))
    named, censoring, root = _estimators(estimators), Censoring(censor), root_seed(seed)
    truths = _truths(truth, {} if grid is None else grid, MOST_ROWS // (len(sizes) * len(named)))

    def plan(one: Any, size: int | None) -> Plan:
        scene = _scene(one, size, censoring, target, at)
        methods = [_method(name, given, scene, level) for name, given in named.items()]
        return Plan(scene, methods, reps, interval_reps, root)

    with np.errstate(all="ignore"), compiling("never"):  # nothing here repays compiling
        plans = [[plan(one, size) for size in sizes] for _, one in truths]
    assembly = Assembly(list(named))
    with progress("Simulating", reps * len(truths) * len(sizes)) as advance:
        for (label, _), own in zip(truths, plans, strict=True):
            assembly.add(label, own, (one.run(executor, advance) for one in own))
    if assembly.warning:
        warnings.warn(assembly.warning, HeavyTailWarning, stacklevel=2)
    source = f" of {truths[0][1]}" if len(truths) == 1 else ""
    return assembly.study(f"Estimating {plans[0][0].scene.target}{source}: {reps:,} replicates", level)
