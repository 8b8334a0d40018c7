"""Intervals for a batch of samples and any targets, and the choice of method for each."""

import numbers
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import DataError, unknown
from thetahat.families import lookup
from thetahat.inference import profile
from thetahat.inference.exact import calibrated_root, exact_ends
from thetahat.inference.higher_order import corrected
from thetahat.inference.peak import Peak
from thetahat.inference.rays import Rays
from thetahat.inference.targets import WORKING, Linear, Target
from thetahat.likelihood.model import Model
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel
from thetahat.solve.estimates import Estimates, maximum

METHODS = ("auto", "profile", "r*", "wald", "bootstrap")
_NAMES = np.array(["", "wald", "profile", "r*", "exact"], dtype=object)
_WALD, _PROFILE, _RSTAR, _EXACT = range(1, 5)
# By `_roughness`, which is about the share of a standard error by which the next simpler method's ends are off.
_PROFILE_FROM, _RSTAR_FROM = 0.005, 0.015
WORK = 3e9  # rows times the cube of the number of coordinates: the most that "auto" spends on profiles
_NUMBERS_AT_ONCE = 1 << 19


class Bounds(NamedTuple):
    """Each field is (targets, batch). A sample with no estimate has NaN, and "" for its method."""

    value: np.ndarray
    se: np.ndarray
    low: np.ndarray
    high: np.ndarray
    method: np.ndarray


def normal_point(level: float) -> float:
    """The z that holds a share `level` of the standard normal between -z and z."""
    if not isinstance(level, numbers.Real) or not 0 < level < 1:
        raise DataError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return -NormalDist().inv_cdf((1 - level) / 2)


class Local:
    """Targets at the maximum, as (targets, batch) arrays: all that the delta method needs."""

    def __init__(self, peak: Peak, targets: Sequence[Target]) -> None:
        self.peak, self.targets, estimates = peak, targets, peak.estimates
        working, gradient, self.bends = zip(*(target.jet(peak.theta, peak.scale) for target in targets), strict=True)
        self.working, self.gradient = np.array(working), np.array(gradient)
        self.along = (peak.cov @ self.gradient.transpose(1, 2, 0)).transpose(2, 0, 1)
        self.working_se = np.sqrt(np.vecdot(self.along, self.gradient))
        self.regular = self.working_se > 0
        if not peak.interior.all():
            self.regular &= peak.found & ~((self.gradient != 0) & estimates.on_edge).any(axis=2)
        self.value, self.se = np.empty((2, *self.working.shape))
        for t, target in enumerate(targets):
            if target.index is None:
                self.value[t] = np.where(peak.found, target.report(self.working[t]), np.nan)
                slope = np.abs(target.report_slopes(self.working[t])[0])
                self.se[t] = np.where(self.regular[t], slope * self.working_se[t], np.nan)
            else:
                self.value[t] = estimates.values[:, target.index]
                self.se[t] = np.sqrt(estimates.cov[:, target.index, target.index])

    def roughness(self) -> np.ndarray:
        """How far from quadratic the log-likelihood is within a standard error: about 1/sqrt(information)."""
        peak, model = self.peak, self.peak.model
        heading = self.along / self.working_se[:, :, None]
        room = np.minimum(peak.theta - model.lower, model.upper - peak.theta)
        rough = np.fmax.reduce(np.abs(heading) * np.maximum(model.unitless, 1 / room), axis=2)
        for t, bend in enumerate(self.bends):
            if bend is not None:
                rough[t] += (
                    np.linalg.norm(bend * peak.scale[:, None] * peak.scale[:, :, None], axis=(1, 2))
                    / self.working_se[t]
                )
        return np.where(self.regular & peak.interior, np.fmax(rough, model.n**-0.5), np.inf)

    def wald(self, z: float) -> np.ndarray:
        """(2, targets, batch) ends on the working scale."""
        ends = self.working + np.array([-z, z])[:, None, None] * np.where(self.regular, self.working_se, np.inf)
        return self.clipped(ends)

    def clipped(self, ends: np.ndarray) -> np.ndarray:
        """The ends, within the bounds of each target that is a coordinate."""
        for t, target in enumerate(self.targets):
            if target.axis is not None:
                low, high = self.peak.model.lower[:, target.axis], self.peak.model.upper[:, target.axis]
                ends[:, t] = np.minimum(np.maximum(ends[:, t], low), high)
        return ends

    def bounds(self, ends: np.ndarray, method: np.ndarray) -> Bounds:
        """From ends on the working scale."""
        low, high = np.array([target.image(ends[:, t]) for t, target in enumerate(self.targets)]).transpose(1, 0, 2)
        if not self.peak.interior.all():  # an end at the estimate is the estimate itself, not its round trip
            at_estimate = (ends == self.working).any(axis=0)
            nearer = np.abs(low - self.value) <= np.abs(high - self.value)
            low, high = (
                np.where(at_estimate & nearer, self.value, low),
                np.where(at_estimate & ~nearer & np.isfinite(self.value), self.value, high),
            )
            low[:, ~self.peak.found] = high[:, ~self.peak.found] = np.nan
        return Bounds(self.value, self.se, low, high, method)


def cost(model: Model) -> float:
    """Roughly, the arithmetic in profiling every parameter."""
    return model.rows * len(model.names) ** 3 * (1 if model.smooth else 100)


def _plan(local: Local, method: str, work: float) -> np.ndarray:
    """The best method to try for each target and sample, pivots aside."""
    model = local.peak.model
    if method == "delta" or (method in ("auto", "wald") and cost(model) > work):
        return np.full(local.working.shape, _WALD)
    if method == "auto":
        plan = _WALD + (np.array([[[_PROFILE_FROM]], [[_RSTAR_FROM]]]) <= local.roughness()).sum(axis=0)
    elif method == "wald":
        plan = np.where(local.regular, _WALD, _PROFILE)
    else:
        plan = np.full(local.working.shape, _PROFILE if method == "profile" else _RSTAR)
    if not model.has_profile:  # a solver of its own, which can hold only single coordinates
        plan[[target.axis is None for target in local.targets]] = _WALD
    return plan


def _shares(model: Any, targets: Sequence[Target], level: float, method: str) -> Bounds:
    """A category's count is binomial, and its profile is the binomial's, so all of them are one batch."""
    counts = model.counts[[target.index for target in targets]] * 1.0
    sample = Sample(counts, np.arange(len(counts) + 1), trials=np.full(len(counts), model.n[0] * 1.0))
    each = SampleModel(lookup("binomial"), sample)
    found = intervals(each, maximum(each), [Linear(np.ones(1), 0.0, WORKING)], level, method)
    return Bounds(*(field.T for field in found))


def _profile(local: Local, plan: np.ndarray, ends: np.ndarray, level: float, calibrate: bool) -> None:
    """Fill in the ends for which the plan is a profile, and mark where its correction did not apply."""
    peak, z, k = local.peak, normal_point(level), len(local.peak.model.names)
    pairs = np.nonzero((plan == _PROFILE) | (plan == _RSTAR))
    size = max(_NUMBERS_AT_ONCE // (k * (k + peak.model.rows)), 1)
    for first in range(0, len(pairs[0]), size):
        target, sample = (index[first : first + size] for index in pairs)
        rays = Rays(peak, local.targets, target, sample)
        goal = np.full(len(rays.side), z)
        if calibrate and not peak.interior.all():
            goal = calibrated_root(rays, level, z)
        found = profile.ends(rays, rays.every, goal)
        found.smooth[:] &= (
            (plan[rays.target, rays.sample] == _RSTAR) & peak.interior[rays.sample] & (not peak.penalised)
        )
        plan[target, sample] = _PROFILE + corrected(rays, found, z).reshape(2, -1).any(axis=0)
        # An end on the wrong side of the estimate was reached through a pole.
        wrapped = ((found.working - rays.centre) * rays.side < 0).reshape(2, -1).any(axis=0)
        ends[:, target, sample] = np.where(wrapped, [[-np.inf], [np.inf]], found.working.reshape(2, -1))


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
        plan, ends = _plan(local, method, work), local.wald(z)
        for t, target in enumerate(targets if method == "auto" else ()):
            if (exact := exact_ends(local.peak, target, level)) is not None:
                known = ~np.isnan(exact).any(axis=0)
                ends[:, t], plan[t] = np.where(known, exact, ends[:, t]), np.where(known, _EXACT, plan[t])
        plan *= local.peak.found
        _profile(local, plan, ends, level, calibrate=method != "profile")
        for t, target in enumerate(targets):
            if target.denominators and (profiled := (plan[t] == _PROFILE) | (plan[t] == _RSTAR)).any():
                below = intervals(model, estimates, target.denominators, level, method, work)
                ends[:, t, profiled & ((below.low < 0) & (below.high > 0)).any(axis=0)] = [[-np.inf], [np.inf]]
        return local.bounds(ends, _NAMES[plan])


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
