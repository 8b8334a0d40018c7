"""Intervals from pivots, whose distributions are known at every sample size."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thetahat.families.base import Family
from thetahat.families.facts import Exact
from thetahat.inference import nuisance
from thetahat.inference.local import normal_point
from thetahat.inference.peak import Peak
from thetahat.inference.rays import Rays
from thetahat.inference.targets import Formula, Linear, Target
from thetahat.likelihood.model import Model

# Least absolute error nears its limits as sqrt(coefficients / n). These multiples of that are fitted to simulations.
_EXCESS_LOSS = 1 / 3  # in the shape that each coefficient takes from the sum of errors, beyond a half
_EXCESS_RATIO = 0.45  # in the likelihood ratio, as a share of that of least squares


def exact_facts(model: Any) -> Exact | None:
    """The family's pivots, where they hold: for plain data with no prior, or a linear model of them."""
    if model.priors or not isinstance(model.family, Family) or model.family.exact is None:
        return None
    holds = model.is_least_squares if model.kind == "regression" else model.has_plain_rows
    return model.family.exact if holds else None


def has_normal_errors(model: Model) -> bool:
    """Whether the fit is least squares, to which Student's t and Fisher's F apply."""
    return exact_facts(model) is not None and model.family.least_squares


def is_least_absolute(model: Model) -> bool:
    """Whether the fit minimises absolute errors, and estimates their scale as its last coordinate."""
    if model.priors or not isinstance(model.family, Family) or not model.family.least_absolute:
        return False
    return model.has_plain_rows and "scale" not in model.fixed


def is_plain_multinormal(model: Model) -> bool:
    return (model.kind, model.title) == ("vectors", "multivariate_normal") and not (model.fixed or model.priors)


class GammaPivot(NamedTuple):
    """scale * (value / estimate)**power follows the standard gamma law with this shape."""

    power: float
    scale: np.ndarray
    shape: np.ndarray

    def ends(self, log_estimate: np.ndarray, level: float) -> np.ndarray:
        """(2, batch) logarithms of the value."""
        points = _gamma_points(self.shape, np.array([[(1 - level) / 2], [(1 + level) / 2]]))
        return np.sort(log_estimate + np.log(points / self.scale) / self.power, axis=0)

    def pvalue(self, ratio: float) -> float:
        """Twice the smaller tail, for a batch of one and this ratio of the value to the estimate."""
        from scipy.special import gammainc, gammaincc

        point = self.scale[0] * ratio**self.power
        return 2 * float(min(gammainc(self.shape[0], point), gammaincc(self.shape[0], point)))


def gamma_pivot(model: Model, name: str) -> GammaPivot | None:
    if (facts := exact_facts(model)) is None or name not in facts.pivots:
        return None
    power, each, lost = facts.pivots[name](model.fixed)
    others = model.degrees_of_freedom - 1
    if others and lost is None:
        return None
    return GammaPivot(power, each * model.n, each * model.n - others * (lost or 0))


def _by_size(function: Callable[[np.ndarray], np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """A slow function of the sample size, which the samples of a batch mostly share."""
    return function(sizes[:1] if (sizes == sizes[0]).all() else sizes)


def student_multiple(n: np.ndarray, dof: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """The multiples of a standard error in which the variance has divisor n."""
    from scipy.special import stdtrit

    return _by_size(lambda dof: stdtrit(dof, tails), dof) * np.sqrt(n / dof)


def _gamma_points(shape: np.ndarray, tails: np.ndarray) -> np.ndarray:
    from scipy.special import gammaincinv

    return _by_size(lambda shape: gammaincinv(shape, tails), shape)


def _bound(peak: Peak, j: int, level: float, facts: Exact) -> np.ndarray | None:
    """Of a parameter that bounds the data. The shortest interval starts at the estimate."""
    if facts.end_reach is None:
        return None
    model, theta, others = peak.model, peak.theta, peak.model.degrees_of_freedom - 1
    gap = -math.log1p(-level) / (model.n - others)
    return np.array([theta[:, j], theta[:, j] + facts.end_reach(theta, j, gap, others)])


def _normal(peak: Peak, target: Target, tails: np.ndarray) -> np.ndarray | None:
    """A weighted sum of the coefficients of the mean, or a quantile. log(sigma) is the last coordinate."""
    from scipy.special import nctdtrit, ndtri

    model, theta, known = peak.model, peak.theta, "sigma" in peak.model.fixed
    is_quantile = isinstance(target, Formula) and isinstance(target.key, tuple)
    if not (is_quantile or (isinstance(target, Linear) and not target.weights[-1])):
        return None
    weights, offset = (target.weights[0], target.offsets[0]) if is_quantile else (target.weights, target.offset)  # type: ignore[attr-defined]
    centre, se = theta @ weights + offset, np.sqrt(peak.cov @ weights @ weights)
    dof = model.n - model.degrees_of_freedom + 1
    if not is_quantile:
        return centre + se * (ndtri(tails) if known else student_multiple(model.n, dof, tails))
    shift = (ndtri(target.key[1]) * np.exp(theta[:, -1]) / se).round(11)  # type: ignore[index]
    if peak.found.any() and np.ptp(dof) == 0 and np.ptp(shift[peak.found]) < 1e-9:
        dof, shift = dof[:1], shift[peak.found][:1]
    return centre + se * nctdtrit(dof, shift, tails) * np.sqrt(model.n / dof)


def exact_ends(peak: Peak, target: Target, level: float) -> np.ndarray | None:
    """(2, batch) ends on the target's working scale, if a pivot gives them."""
    model, j, tails = peak.model, target.axis, np.array([[(1 - level) / 2], [(1 + level) / 2]])
    facts, ends = exact_facts(model), None
    if j is not None and (pivot := gamma_pivot(model, model.names[j])):
        ends = pivot.ends(peak.theta[:, j], level)
    elif has_normal_errors(model):
        ends = _normal(peak, target, tails)
    elif j is not None and facts:
        ends = _bound(peak, j, level, facts)
    elif j is not None and is_plain_multinormal(model):
        size, (rows, columns) = model.size, model.pairs  # type: ignore[attr-defined]
        if j < size:
            ends = peak.theta[:, j] + np.sqrt(peak.cov[:, j, j]) * student_multiple(model.n, model.n - 1, tails)
        elif rows[j - size] == columns[j - size]:
            ends = peak.theta[:, j] * model.n / 2 / _gamma_points((model.n - 1) / 2, tails)
    return None if ends is None else np.sort(ends, axis=0)


def near_pivot(model: Model, name: str) -> GammaPivot | None:
    """For the scale of least absolute error, whose sum is nearly a gamma variable."""
    if not is_least_absolute(model) or name != model.names[-1]:
        return None
    coefficients = model.degrees_of_freedom - 1
    lost = coefficients * (0.5 + _EXCESS_LOSS * np.sqrt(coefficients / model.n))
    return GammaPivot(-1, model.n, model.n - lost)


def nearly_exact_ends(peak: Peak, target: Target, level: float) -> np.ndarray | None:
    if target.axis is None or (pivot := near_pivot(peak.model, peak.model.names[target.axis])) is None:
        return None
    return pivot.ends(peak.theta[:, target.axis], level)


def absolute_inflation(model: Model) -> np.ndarray:
    """(batch,): how many times least absolute error's likelihood ratio exceeds that of least squares."""
    return 1 + _EXCESS_RATIO * np.sqrt(max(model.degrees_of_freedom - 2, 0) / model.n)


def student_root(n: np.ndarray, coefficients: int, level: float) -> np.ndarray:
    """(batch,): the root at which the profile of a linear regression's coefficient gives Student's interval."""
    multiple = student_multiple(n, np.maximum(n - coefficients, 1), np.array((1 + level) / 2))
    return np.sqrt(n * np.log1p(multiple**2 / n))


def root_without_r_star(model: Model, level: float) -> np.ndarray:
    """(batch,): Student's root in a regression of measurements whose spread is estimated, and otherwise z."""
    if model.is_penalised or not len(nuisance.dispersion(model)) or model.family.discrete:
        return np.full(len(model.n), normal_point(level))
    return student_root(nuisance.informative_rows(model), nuisance.coefficients(model), level)


def calibrated_root(rays: Rays, level: float, z: float) -> np.ndarray:
    """How far the root must rise along each ray.

    That is z, unless the maximum is on a bound that the data set, like the uniform's. There the fall of the
    log-likelihood follows a gamma law, not chi-squared, with a unit of shape for each bound that the ray leaves. The
    same holds, in the mid-p sense, for counts that the estimate makes certain, like no success in n trials.
    Least absolute error has corners, and so no r*, but its likelihood ratio follows that of least squares closely.
    """
    peak, sample = rays.peak, rays.sample
    model, family = peak.model, peak.model.family
    if is_least_absolute(model):
        return (np.sqrt(absolute_inflation(model)) * student_root(model.n, model.degrees_of_freedom - 1, level))[sample]
    if peak.interior.all():
        return np.full(len(sample), z)
    from scipy.special import gammaincinv

    edges = peak.estimates.on_edge[sample] & (rays.gradient != 0)
    if model.priors or not edges.any():
        return np.full(len(sample), z)
    if isinstance(family, Family) and family.support.discrete and not family.moving_support:
        return np.where(edges.any(axis=1) & (rays.top > -1e-9), math.sqrt(-2 * math.log1p(-level)), z)
    domains = [family and family.params.get(name) for name in model.names]
    low, high = np.array([(domain.low, domain.high) if domain else (0, 0) for domain in domains]).T
    edges &= (peak.estimates.values[sample] > low) & (peak.estimates.values[sample] < high)
    inward = np.where(rays.origin == model.lower[sample], 1, -1) * rays.gradient * rays.side[:, None] > 0
    inflation = model.n[sample] / np.maximum(model.n[sample] - model.degrees_of_freedom + 1, 1)
    fall = inflation * gammaincinv(np.maximum((edges & inward).sum(axis=1), 1), level)
    # Where parameters with standard errors move the target more than the bounds do, chi-squared takes over.
    bounded = np.where(edges, rays.gradient * rays.scale, 0)
    share = 1 / (1 + rays.se**2 / np.vecdot(bounded, bounded))
    return np.where(edges.any(axis=1), z + share * (np.sqrt(2 * fall) - z), z)
