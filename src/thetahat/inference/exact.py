"""Intervals from pivots, whose distributions are known at every sample size."""

import math
from collections.abc import Callable

import numpy as np

from thetahat.families import lookup
from thetahat.inference.peak import Peak
from thetahat.inference.targets import Target
from thetahat.likelihood.model import Model
from thetahat.likelihood.univariate import SampleModel

# A parameter for which count * (value / estimate)**power follows a gamma law with shape `count`, less `lost` for
# each other parameter estimated: (power, count for each observation, lost). None: the others must be fixed.
_GAMMA_PIVOTS: dict[tuple[str, str], Callable[..., tuple[float, float, float | None]]] = {
    ("normal", "sigma"): lambda **_: (-2, 0.5, 0.5),
    ("lognormal", "sigma"): lambda **_: (-2, 0.5, 0.5),
    ("inverse_gaussian", "shape"): lambda **_: (1, 0.5, 0.5),
    ("pareto", "shape"): lambda **_: (1, 1, 1),
    ("exponential", "rate"): lambda: (1, 1, 0),
    ("rayleigh", "scale"): lambda: (-2, 1, 0),
    ("half_normal", "scale"): lambda: (-2, 0.5, 0),
    ("laplace", "scale"): lambda **_: (-1, 1, None),
    ("gamma", "rate"): lambda shape=1: (1, shape, None),
    ("weibull", "scale"): lambda shape=1: (-shape, 1, None),
}
_KNOWN = {"uniform", *(family for family, _ in _GAMMA_PIVOTS)}


def textbook_family(model: Model) -> str:
    """The name of a built-in family with pivots, if the model is plain data from one and has no prior; else ""."""
    if not isinstance(model, SampleModel) or model.priors or not model.sample.is_plain or model.title not in _KNOWN:
        return ""
    return model.title if lookup(model.title) is model.family else ""


def gamma_pivot(model: Model, name: str) -> tuple[float, np.ndarray, np.ndarray] | None:
    """(power, count, shape), if count * (value / estimate)**power follows the standard gamma law with that shape."""
    if (rule := _GAMMA_PIVOTS.get((textbook_family(model), name))) is None:
        return None
    power, each, lost = rule(**model.fixed)
    others = model.degrees_of_freedom - 1
    return None if others and lost is None else (power, each * model.n, each * model.n - others * (lost or 0))


def _by_size(function: Callable[[np.ndarray], np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """A slow function of the sample size, which the samples of a batch mostly share."""
    return function(sizes[:1] if (sizes == sizes[0]).all() else sizes)


def _coordinate(peak: Peak, j: int, tails: np.ndarray) -> np.ndarray | None:
    from scipy import special

    model, theta = peak.model, peak.theta
    family, name, others = model.title, model.names[j], model.degrees_of_freedom - 1
    if pivot := gamma_pivot(model, name):
        power, count, shape = pivot
        return theta[:, j] + np.log(_by_size(lambda a: special.gammaincinv(a, tails), shape) / count) / power
    if name == "mu" and family in ("normal", "lognormal"):
        multiple = _by_size(lambda n: special.stdtrit(n - 1, tails), model.n) if others else special.ndtri(tails)
        return theta[:, 0] + multiple * np.exp(theta[:, 1]) / np.sqrt(model.n - others)
    if family in ("uniform", "pareto"):  # the shortest interval starts at the estimate
        gap = -math.log(2 * tails[0, 0]) / (model.n - others)
        if family == "uniform":
            reach = np.expm1(gap) * (theta[:, 1] - theta[:, 0]) * (1 if name == "high" else -1)
        else:
            reach = -(np.expm1(gap) if others else gap) * np.exp(-theta[:, 1])
        return np.array([theta[:, j], theta[:, j] + reach])
    return None


def exact_ends(peak: Peak, target: Target, level: float) -> np.ndarray | None:
    """(2, batch) ends on the target's working scale, if a pivot gives them."""
    model, tails = peak.model, np.array([[(1 - level) / 2], [(1 + level) / 2]])
    ends = None
    if family := textbook_family(model):
        if target.axis is not None:
            ends = _coordinate(peak, target.axis, tails)
        elif family in ("normal", "lognormal") and isinstance(target.key, tuple):
            from scipy import special

            z = special.ndtri(target.key[1])
            multiple = _by_size(lambda n: special.nctdtrit(n - 1, z * np.sqrt(n), tails) / np.sqrt(n - 1), model.n)
            ends = peak.theta[:, 0] + multiple * np.exp(peak.theta[:, 1])
    return None if ends is None else np.sort(ends, axis=0)


def calibrated_root(peak: Peak, moved: np.ndarray, sample: np.ndarray, level: float, z: float) -> np.ndarray:
    """How far the root must rise, where `moved` marks the coordinates that each target depends on.

    That is z, unless the maximum is on a bound that the data set, like the uniform's. There the fall of the
    log-likelihood follows a gamma law with a unit of shape for each such bound, not chi-squared. The same holds, in the
    mid-p sense, for counts that the estimate makes certain, like no success in n trials.
    """
    from scipy import special

    model, edges = peak.model, (peak.estimates.on_edge[sample] & moved)
    if not isinstance(model, SampleModel) or model.priors:
        return np.full(len(sample), z)
    if model.family.support.discrete and not model.family.moving_support:
        shape, inflation = 1.0 * (edges.any(axis=1) & (peak.top[sample] > -1e-9)), 1.0
    else:
        values, (low, high) = peak.estimates.values[sample], model.space.ranges
        shape = (edges & (values > low) & (values < high)).sum(axis=1)
        inflation = model.n[sample] / np.maximum(model.n[sample] - model.degrees_of_freedom + 1, 1)
    return np.where(shape > 0, np.sqrt(2 * inflation * special.gammaincinv(np.maximum(shape, 1), level)), z)
