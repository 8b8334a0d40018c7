"""Profile intervals with the correction that was planned for each, or the best that applies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thetahat.inference import nuisance, profile
from thetahat.inference.exact import calibrated_root, root_without_r_star
from thetahat.inference.higher_order import corrected
from thetahat.inference.local import normal_point
from thetahat.inference.march import march
from thetahat.inference.modified import at_roots, cox_reid_ends, modified_roots
from thetahat.inference.peak import Peak
from thetahat.inference.plan import Method
from thetahat.inference.rays import Rays
from thetahat.inference.targets import Target
from thetahat.progress import progress

_NUMBERS_AT_ONCE = 1 << 19


class Pairs(NamedTuple):
    """Each interval wanted: its target, its sample, and the method planned for it."""

    target: np.ndarray
    sample: np.ndarray
    method: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Pairs":
        return Pairs(*(field[which] for field in self))


class Profiled(NamedTuple):
    working: np.ndarray  # (2, pairs) ends on the working scale
    theta: np.ndarray  # (2, pairs, k) coordinates at those ends
    method: np.ndarray  # (pairs,) the one that each really has


def _by_roots(rays: Rays, result: Profiled, pairs: np.ndarray, roots: np.ndarray) -> None:
    """Fill in the ends of these pairs, at which the signed root has the (2, pairs) values."""
    if len(pairs):
        points = at_roots(rays, np.tile(pairs, 2), roots.ravel())[1]
        result.working[:, pairs] = points.working.reshape(2, -1)
        result.theta[:, pairs] = points.theta.reshape(2, len(pairs), -1)


def _with_edges_held(rays: Rays, pairs: Pairs, chosen: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The corrected signed roots, and their methods, in the smaller model that holds parameters on their edges.

    No correction is defined on an edge, but most of it comes from the other parameters, and carries over.
    """
    peak, on_edge = rays.peak, rays.peak.estimates.on_edge[pairs.sample[chosen]]
    roots, method = np.empty((2, len(chosen))), np.empty(len(chosen), dtype=np.int64)
    for pattern in np.unique(on_edge, axis=0):
        own = (on_edge == pattern).all(axis=1)
        some = pairs.take(chosen[own])
        held = _search(peak.holding(pattern), rays.targets, some, level, calibrate=False)
        sample = np.tile(some.sample, 2)
        value = peak.model.objective(np.concatenate(held.theta), sample)[:, 0]
        root = np.sqrt(2 * (peak.top[sample] - value).clip(0)).reshape(2, -1)
        roots[:, own] = np.copysign(root, held.working - rays.centre[chosen[own]])
        method[own] = np.where(np.isfinite(held.working).all(axis=0), held.method, Method.PROFILE)
    return roots, method


def _by_modified_profile(rays: Rays, pairs: Pairs, result: Profiled, level: float) -> None:
    peak, crowded = rays.peak, pairs.method == Method.MODIFIED
    if not (crowded.any() and peak.model.smooth):
        return
    if not peak.penalised and len(chosen := np.flatnonzero(crowded & peak.interior[pairs.sample])):
        roots = modified_roots(rays, chosen, level)
        known = ~np.isnan(roots).any(axis=0)
        _by_roots(rays, result, chosen[known], roots[:, known])
        result.method[chosen[known]] = Method.MODIFIED
    dispersion = nuisance.dispersion(peak.model).tolist()
    for i in np.flatnonzero(crowded & (result.method == Method.NONE)).tolist():
        if rays.targets[pairs.target[i]].axis in dispersion:
            ends = cox_reid_ends(rays, i, normal_point(level))
            if ends is not None:
                result.working[:, i], result.method[i] = ends, Method.MODIFIED


def _by_edges_held(rays: Rays, pairs: Pairs, result: Profiled, level: float) -> None:
    peak, model, count = rays.peak, rays.model, len(pairs.sample)
    if peak.penalised or not (model.smooth and model.has_sample) or getattr(model.family, "moving_support", True):
        return
    moves_with_edge = ((rays.gradient[:count] != 0) & peak.estimates.on_edge[pairs.sample]).any(axis=1)
    wanted = (pairs.method > Method.PROFILE) & (result.method == Method.NONE) & ~peak.interior[pairs.sample]
    if len(chosen := np.flatnonzero(wanted & ~moves_with_edge & (rays.se[:count] > 0))):
        roots, method = _with_edges_held(rays, pairs, chosen, level)
        known = method > Method.PROFILE
        _by_roots(rays, result, chosen[known], roots[:, known])
        result.method[chosen[known]] = method[known]


def _as_linear(rays: Rays, found: profile.Ends, plain: np.ndarray, level: float) -> None:
    """Move the `plain` ends of the main predictor's coefficients to where a linear model's would be cut.

    r* is undefined where a shape meets its edge, but the degrees of freedom are lost all the same.
    """
    goal = root_without_r_star(rays.model, level)[rays.sample]
    is_location = ~rays.gradient[:, nuisance.dispersion(rays.model)].any(axis=1)
    if len(which := np.flatnonzero(plain & is_location & (goal > normal_point(level)) & np.isfinite(found.working))):
        working, theta, _ = march(rays, which, goal[which])
        further = (working - found.working[which]) * rays.side[which] > 0
        found.working[which[further]], found.theta[which[further]] = working[further], theta[further]


def _by_r_star(rays: Rays, pairs: Pairs, level: float, calibrate: bool) -> Profiled:
    """r*, where it is planned and defined, and otherwise the profile."""
    peak, z = rays.peak, normal_point(level)
    goal = calibrated_root(rays, level, z) if calibrate else np.full(len(rays.side), z)
    found = profile.ends(rays, rays.every, goal)
    planned = np.tile(pairs.method > Method.PROFILE, 2)
    found.smooth[:] &= planned & peak.interior[rays.sample] & (not peak.penalised)
    has_r_star = corrected(rays, found, z)
    if calibrate and (plain := planned & ~has_r_star & (goal == z)).any():
        _as_linear(rays, found, plain, level)
    moved = has_r_star.reshape(2, -1).any(axis=0)
    # An end on the wrong side of the estimate was reached through a pole.
    wrapped = ((found.working - rays.centre) * rays.side < 0).reshape(2, -1).any(axis=0)
    working = np.where(wrapped, [[-np.inf], [np.inf]], found.working.reshape(2, -1))
    return Profiled(
        working, found.theta.reshape(2, len(pairs.sample), -1), np.where(moved, Method.R_STAR, Method.PROFILE)
    )


def _search(peak: Peak, targets: Sequence[Target], pairs: Pairs, level: float, calibrate: bool) -> Profiled:
    rays, count = Rays(peak, targets, pairs.target, pairs.sample), len(pairs.sample)
    if peak.interior[pairs.sample].all() and not (pairs.method == Method.MODIFIED).any():
        return _by_r_star(rays, pairs, level, calibrate)
    result = Profiled(np.empty((2, count)), rays.origin.reshape(2, count, -1).copy(), np.full(count, Method.NONE))
    _by_modified_profile(rays, pairs, result, level)
    _by_edges_held(rays, pairs, result, level)
    if len(left := np.flatnonzero(result.method == Method.NONE)):
        rest = pairs.take(left)
        found = _by_r_star(Rays(peak, targets, rest.target, rest.sample), rest, level, calibrate)
        result.working[:, left], result.theta[:, left], result.method[left] = found
    return result


def profile_intervals(peak: Peak, targets: Sequence[Target], pairs: Pairs, level: float, calibrate: bool) -> Profiled:
    """One or more intervals. With `calibrate`, a plain profile is cut where chi-squared is not its law."""
    k, count = len(peak.model.names), len(pairs.sample)
    size = max(_NUMBERS_AT_ONCE // (k * (k + peak.model.rows)), 1)
    if count <= size:
        return _search(peak, targets, pairs, level, calibrate)
    parts = []
    with progress("Profiling", count) as advance:
        for first in range(0, count, size):
            parts.append(_search(peak, targets, pairs.take(slice(first, first + size)), level, calibrate))
            advance(len(parts[-1].method))
    working, theta, method = zip(*parts, strict=True)
    return Profiled(np.concatenate(working, axis=1), np.concatenate(theta, axis=1), np.concatenate(method))
