"""Estimates with their bias removed, for a batch of samples: exactly, by Cox and Snell's formula, or by bootstrap."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import DataError, unknown
from thetahat.inference.bootstrap import Refit, Replicates
from thetahat.inference.exact import exact_facts, gamma_pivot, has_normal_errors, is_plain_multinormal
from thetahat.inference.information import first_order_bias
from thetahat.inference.local import Local
from thetahat.inference.peak import Peak
from thetahat.inference.targets import Linear, Target
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.model import Model
from thetahat.solve.estimates import Estimates, maximum

METHODS = ("auto", "cox_snell", "bootstrap")
_NUMBERS_AT_ONCE = 1 << 19


class Corrections(NamedTuple):
    """`value` and `method` are (targets, batch): NaN and "" for a sample with no estimate."""

    value: np.ndarray
    method: np.ndarray
    failed: Counter[str]  # bootstrap replicates, by status


def _exact(local: Local, t: int) -> np.ndarray | None:
    """The unbiased estimate, where one is known."""
    from scipy.special import poch

    peak, target, value = local.peak, local.targets[t], local.value[t]
    model, facts = peak.model, exact_facts(peak.model)
    if is_plain_multinormal(model) and target.index is not None:
        return value * (model.n / (model.n - 1) if model.names[target.index].startswith("covariance") else 1)
    if model.kind == "labels" and target.index is not None and not model.priors:
        return value
    if facts is None:
        return None
    spare = model.n - model.degrees_of_freedom + 1
    if facts.end_shift:
        outward = facts.end_shift(peak.theta, spare) * peak.estimates.on_edge
        return target.report(target.jet(peak.theta + outward, peak.scale)[0]) if _is_straight(local, t) else None
    if target.index is not None and (factor := facts.unbiasing.get(model.names[target.index])):
        return value * factor(peak.estimates.values, spare)
    if not isinstance(target, Linear):
        return None
    if target.axis is not None and (pivot := gamma_pivot(model, model.names[target.axis])):
        # A power of the parameter is a multiple of a power of a gamma variable.
        probes = local.working[t, peak.samples[0]] + np.array([0, -0.7, 0.9])
        exponent = target.report_slopes(probes)[0] / target.report(probes)
        if np.ptp(exponent) <= 1e-9 * abs(exponent[0]):
            power, count, shape = pivot
            order = -exponent[0] / power
            return np.where(shape + order > 0, value * count**order / poch(shape, order), np.nan)
    elif has_normal_errors(model) and _is_straight(local, t):
        return value
    return None


def _is_straight(local: Local, t: int) -> bool:
    """Whether the reported value is linear in the coordinates."""
    bend, probes = local.bends[t], local.working[t, local.peak.samples[0]] + np.array([0, -0.7, 0.9])
    return not (
        np.any(local.targets[t].report_slopes(probes)[1]) or (bend is not None and bend[local.peak.found].any())
    )


def _removed(local: Local, t: int, own: np.ndarray, bias: np.ndarray, working_bias: np.ndarray) -> np.ndarray:
    """The value less its bias. If that would leave the target's range, the bias goes from the working value."""
    target, model, working = local.targets[t], local.peak.model, local.working[t, own]
    limits = np.tile([[-np.inf], [np.inf]], len(own))
    if target.axis is not None:
        limits = np.array([model.lower[own, target.axis], model.upper[own, target.axis]])
    (low, high), direct = np.sort(target.report(limits), axis=0), local.value[t, own] - bias
    outside = ((direct <= low) | (direct >= high)) & (low < local.value[t, own]) & (local.value[t, own] < high)
    outside |= (direct < low) & (local.value[t, own] >= low) | (direct > high) & (local.value[t, own] <= high)
    return np.where(outside | np.isinf(bias), target.report(np.clip(working - working_bias, *limits)), direct)


def _cox_snell(local: Local, own: np.ndarray) -> np.ndarray:
    """(targets, samples), with NaN where the formula does not apply."""
    values = np.full((len(local.targets), len(own)), np.nan)
    if found := first_order_bias(local.peak.model, local.peak.theta[own], own):
        shift, inverse = found
        for t, (target, bend) in enumerate(zip(local.targets, local.bends, strict=True)):
            gradient = local.gradient[t, own]
            bias = np.vecdot(gradient, shift) + (0 if bend is None else (bend[own] * inverse).sum(axis=(1, 2)) / 2)
            slope, curve = target.report_slopes(local.working[t, own])
            variance = np.einsum("mi,mij,mj->m", gradient, inverse, gradient)
            values[t] = _removed(local, t, own, slope * bias + curve * variance / 2, bias)
    return values


def _bootstrap(local: Local, sample: int, replicates: Replicates) -> np.ndarray:
    draws = np.hstack([replicates.working(refits, local.targets) for refits in replicates])
    values, own = local.value[:, sample].copy(), np.array([sample])
    for t, target in enumerate(local.targets):
        if np.isfinite(values[t]):
            bias = np.nanmean(target.report(draws[t])) - values[t]
            values[t] = _removed(local, t, own, bias, np.nanmean(draws[t]) - local.working[t, sample])[0]
    return values


def bias_corrected(
    model: Model,
    estimates: Estimates,
    targets: Sequence[Target],
    method: str = "auto",
    reps: int = 1999,
    seed: Any = 0,
    refit: Refit = maximum,
    at_maximum: bool = True,
    executor: Any = None,
) -> Corrections:
    """Each target less its bias, by the first of the three methods that applies, or by the one that `method` names."""
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    with np.errstate(all="ignore"):
        local = Local(peak := Peak(model, estimates), targets)
        value = np.full(local.value.shape, np.nan)
        result = Corrections(value, np.full(value.shape, "", dtype=object), Counter())

        def fill(where: Any, found: np.ndarray, name: str) -> None:
            new = np.isnan(value[where]) & ~np.isnan(found)
            value[where] = np.where(new, found, value[where])
            result.method[where] = np.where(new, name, result.method[where])

        for t in range(len(targets)) if method == "auto" and at_maximum and peak.found.any() else ():
            if (exact := _exact(local, t)) is not None:
                fill(t, np.where(peak.found, exact, np.nan), "exact")
        if method != "bootstrap" and at_maximum and not peak.penalised:
            left = np.flatnonzero(peak.interior & np.isnan(value).any(axis=0))
            size = max(_NUMBERS_AT_ONCE // (model.rows * len(model.names)), 1)
            for own in (left[first : first + size] for first in range(0, len(left), size)):
                fill((slice(None), own), _cox_snell(local, own), "cox_snell")
        left = np.flatnonzero(peak.found & np.isnan(value).any(axis=0))
        if method == "cox_snell" and len(left):
            raise DataError(
                "Cox and Snell's formula needs exact data, no prior, and a smooth likelihood with a maximum inside "
                "its range. Use method='bootstrap'."
            )
        with compiling("always"):
            for sample in left.tolist():
                replicates = Replicates(peak, sample, reps, seed, refit=refit, executor=executor)
                fill((slice(None), sample), _bootstrap(local, sample, replicates), "bootstrap")
                result.failed.update(replicates.failed)
    return result
