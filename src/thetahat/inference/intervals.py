"""Intervals for a batch of samples and any targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thetahat.errors import unknown
from thetahat.families import lookup
from thetahat.inference import nuisance
from thetahat.inference.curved import curved_intervals
from thetahat.inference.exact import exact_ends, nearly_exact_ends, root_without_r_star, student_multiple
from thetahat.inference.local import Bounds as Bounds
from thetahat.inference.local import Local
from thetahat.inference.local import normal_point as normal_point
from thetahat.inference.peak import Peak
from thetahat.inference.plan import NAMES, WORK, Method, choose, profiled
from thetahat.inference.profiled import Pairs, profile_intervals
from thetahat.inference.second_peak import span_second_peaks
from thetahat.inference.targets import WORKING, Linear, Target
from thetahat.likelihood.model import Model
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel
from thetahat.solve.estimates import Estimates, maximum

METHODS = ("auto", "profile", "r*", "wald", "bootstrap")
_MEDIAN_EXCESS = 1.0  # least absolute error's standard error exceeds its limit by this times sqrt(coefficients / n)


def _shares(model: Any, targets: Sequence[Target], level: float, method: str) -> Bounds:
    """A category's count is binomial, and its profile is the binomial's, so all of them are one batch."""
    counts = model.counts[[target.index for target in targets]] * 1.0
    sample = Sample(counts, np.arange(len(counts) + 1), trials=np.full(len(counts), model.n[0] * 1.0))
    each = SampleModel(lookup("binomial"), sample)
    found = intervals(each, maximum(each), [Linear(np.ones(1), 0.0, WORKING)], level, method)
    return Bounds(*(field.T for field in found))


def _adjusted_multiple(model: Model, level: float) -> np.ndarray:
    """(batch,) standard errors that allow for the degrees of freedom lost, as in linear regression."""
    n, coefficients = nuisance.informative_rows(model), nuisance.coefficients(model)
    multiple = np.full(len(n), normal_point(level))
    if len(nuisance.dispersion(model)):
        multiple = student_multiple(n, np.maximum(n - coefficients, 1), np.array((1 + level) / 2))
    if model.stepping == "absolute":
        multiple = multiple * (1 + _MEDIAN_EXCESS * np.sqrt(coefficients / n))
    return multiple


def _by_pivots(local: Local, plan: np.ndarray, ends: np.ndarray, level: float) -> np.ndarray:
    """Fill in the intervals that need no search, and return a mask of them."""
    settled = np.zeros(plan.shape, dtype=bool)
    for t, target in enumerate(local.targets):
        for rule, method in ((exact_ends, Method.EXACT), (nearly_exact_ends, Method.MODIFIED)):
            if (found := rule(local.peak, target, level)) is not None:
                settled[t] = known = ~np.isnan(found).any(axis=0) & local.peak.found
                ends[:, t, known], plan[t, known] = found[:, known], method
                break
    return settled


def _aligned(peak: Peak, target: Linear) -> tuple[Peak, Linear]:
    """The same maximum and target, in coordinates of which the target is one."""
    free, basis = peak.free, np.eye(len(target.weights))
    axis = free[np.abs(target.weights[free]).argmax()]
    basis[axis] = target.weights
    estimates = peak.estimates._replace(theta=peak.theta @ basis.T, coordinate_cov=basis @ peak.cov @ basis.T)
    return Peak(peak.model.rotated(basis), estimates), Linear(np.eye(len(basis))[axis], 0.0, WORKING)


def _by_profiles(
    local: Local, plan: np.ndarray, ends: np.ndarray, wanted: np.ndarray, level: float, calibrate: bool
) -> None:
    """Fill in the `wanted` intervals, and note in the plan which correction each really has."""
    peak, together = local.peak, wanted.copy()
    for t, target in enumerate(local.targets):
        if target.axis is not None or not len(samples := np.flatnonzero(wanted[t])):
            continue
        if not isinstance(target, Linear):
            ends[:, t, samples], plan[t, samples] = curved_intervals(local, t, plan[t], samples, level, calibrate)
            together[t] = False
        elif not peak.model.has_profile:
            rotated, axis = _aligned(peak, target)
            found = profile_intervals(rotated, [axis], Pairs(0 * samples, samples, plan[t, samples]), level, calibrate)
            ends[:, t, samples], plan[t, samples] = found.working + target.offset, found.method
            together[t] = False
    if together.any():
        places = np.nonzero(together)
        found = profile_intervals(peak, local.targets, Pairs(places[0], places[1], plan[together]), level, calibrate)
        ends[:, together], plan[together] = found.working, found.method


def intervals(
    model: Model,
    estimates: Estimates,
    targets: Sequence[Target],
    level: float = 0.95,
    method: str = "auto",
    work: float = WORK,
) -> Bounds:
    """Intervals by "auto", "profile", "r*" or "wald". The result names the method that each interval really has.

    "delta" is for estimates that are not at a maximum, such as moments: Wald, or else the target's whole range.
    """
    z = normal_point(level)
    if method not in (*METHODS[:-1], "delta"):
        raise unknown("method", method, METHODS)
    plain_shares = model.kind == "labels" and not (model.priors or model.fixed)
    if plain_shares and all(target.index is not None for target in targets):
        return _shares(model, targets, level, method)
    with np.errstate(all="ignore"):
        local = Local(Peak(model, estimates), targets)
        plan = choose(local, method, work)
        adjusted = plan == Method.ADJUSTED_WALD
        ends = local.wald(np.where(adjusted, _adjusted_multiple(model, level), z) if adjusted.any() else z)
        wanted = profiled(plan)
        if method == "auto":
            wanted &= ~_by_pivots(local, plan, ends, level)
        if wanted.any():
            _by_profiles(local, plan, ends, wanted, level, calibrate=method != "profile")
        if estimates.second_peak is not None:
            root = np.full(len(model.n), z) if method == "profile" else root_without_r_star(model, level)
            span_second_peaks(local, ends, wanted, root)
        for t, target in enumerate(targets):
            if target.denominators and method != "delta" and (checked := profiled(plan[t]) | (method == "auto")).any():
                below = intervals(model, estimates, target.denominators, level, method, work)
                ends[:, t, checked & ((below.low < 0) & (below.high > 0)).any(axis=0)] = [[-np.inf], [np.inf]]
        ends[:, plan == Method.OMITTED] = np.nan
        return local.bounds(ends, NAMES[plan])


def one_sided(
    model: Model, theta: np.ndarray, targets: Sequence[Target], level: float = 0.95
) -> list[tuple[float, float]]:
    """Profile intervals for a likelihood with no maximum, from (k,) coordinates far enough out that it is level."""
    theta, k = np.array([theta]), len(theta)
    with np.errstate(all="ignore"):
        top, nothing = model.likelihood(theta, np.zeros(1, dtype=np.int64))[:, 0], np.zeros((1, k, k))
        beyond = Estimates(
            theta, model.natural(theta), nothing, top, np.ones((1, k), dtype=bool), np.array([""]), nothing
        )
        found = intervals(model, beyond, targets, level, "profile")
    return list(zip(found.low[:, 0].tolist(), found.high[:, 0].tolist(), strict=True))
