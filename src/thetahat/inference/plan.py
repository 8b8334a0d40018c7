"""The choice of method for each interval, by the error that a simpler one would make.

Errors are in standard errors of the target. Cost decides only how small an error is still worth removing.
"""

import numpy as np

from thetahat.inference import nuisance
from thetahat.inference.local import Local
from thetahat.inference.targets import Linear
from thetahat.likelihood.model import Model


class Method:
    """The codes in a plan. They are plain integers, which NumPy handles several times faster than an enum."""

    NONE = 0  # the sample has no estimate
    OMITTED = 1  # a quick interval would be false, and there is no time for a true one
    WALD = 2
    ADJUSTED_WALD = 3
    PROFILE = 4
    R_STAR = 5
    MODIFIED = 6
    EXACT = 7


NAMES = np.array(["", "omitted", "wald", "adjusted wald", "profile", "r*", "modified profile", "exact"], dtype=object)
WORK = 3e9  # the arithmetic that `ci` spends on errors too small to matter

_PROFILE_FROM, _R_STAR_FROM = 0.005, 0.015  # of the skewness
_R_STAR_FROM_BIAS = 0.05
_NOTICEABLE = 0.1  # an error that moves a tail probability from 2.5% to 3.1%
HARMFUL = 0.25  # to 4.4%
_ALWAYS_AFFORDED = 3  # profiles of a smooth likelihood, whatever each costs
_PATIENCE = 100  # how many times its `work` a caller in a hurry still waits for intervals that are needed
# From these r* itself is off, since it corrects to first order only.
_MODIFIED_FROM_BIAS, _MODIFIED_FROM_LOSS, _MODIFIED_FROM_COEFFICIENTS = 0.75, 0.2, 5
_ADJUSTED_FROM_LOSS = 0.02


def cost(model: Model) -> float:
    """Roughly, the arithmetic in profiling every parameter."""
    return model.rows * len(model.names) ** 3 * (1 if model.smooth else 100)


def profiled(plan: np.ndarray) -> np.ndarray:
    return (plan >= Method.PROFILE) & (plan <= Method.MODIFIED)


def _skewness(local: Local) -> np.ndarray:
    """How far from quadratic the log-likelihood is within a standard error: about 1/sqrt(information)."""
    peak, model = local.peak, local.peak.model
    room = np.minimum(peak.theta - model.lower, model.upper - peak.theta)
    reach = np.fmax.reduce(np.abs(local.heading) * np.maximum(model.unitless, 1 / room), axis=2)
    return np.where(local.regular, np.fmax(reach + local.nonlinearity, model.n**-0.5), np.inf)


def _worst(error: np.ndarray, count: float) -> np.ndarray:
    """A mask of the `count` targets of each sample that have the largest error."""
    return (-error).argsort(axis=0, kind="stable").argsort(axis=0) < count


def _worth_profiling(model: Model, error: np.ndarray, work: float) -> np.ndarray:
    """Where not every target can be profiled: the worst of those whose error is noticeable."""
    afforded = work / 10 * len(model.names) // cost(model)
    chosen = _worst(error, afforded) & (error > _NOTICEABLE)
    if model.has_profile and model.has_data:
        chosen |= _worst(error, _ALWAYS_AFFORDED) & (error > HARMFUL)
    return chosen


def _by_skewness(local: Local, skewness: np.ndarray) -> np.ndarray:
    corrected = (skewness >= _R_STAR_FROM) | ~local.peak.interior
    return np.where(corrected, Method.R_STAR, np.where(skewness >= _PROFILE_FROM, Method.PROFILE, Method.WALD))


def _corrections(model: Model, bias: np.ndarray) -> np.ndarray:
    """r*, or the modified profile where there are too many coefficients for that."""
    crowded = (bias > _MODIFIED_FROM_BIAS) | (nuisance.variance_lost(model) > _MODIFIED_FROM_LOSS)
    crowded &= nuisance.coefficients(model) >= _MODIFIED_FROM_COEFFICIENTS
    return np.where(crowded, Method.MODIFIED, Method.R_STAR)


def _automatic(local: Local, work: float) -> np.ndarray:
    model, skewness = local.peak.model, _skewness(local)
    affordable = cost(model) <= work
    if affordable and model.kind != "regression":
        return _by_skewness(local, skewness)
    bias, lost = nuisance.bias(local), nuisance.variance_lost(model)
    careful = _corrections(model, bias)
    if affordable:
        plan = _by_skewness(local, skewness)
        corrected = (plan == Method.R_STAR) | (bias >= _R_STAR_FROM_BIAS) | (lost > _ADJUSTED_FROM_LOSS)
        return np.where(corrected, careful, plan)
    quick = np.where(lost > _ADJUSTED_FROM_LOSS, Method.ADJUSTED_WALD, Method.WALD)
    if not model.has_data:
        return np.where(local.regular | (not model.has_profile), quick, Method.OMITTED)
    plan = np.where(_worth_profiling(model, np.fmax(skewness, bias), work), careful, quick)
    # A skewed likelihood unbalances the two tails of a Wald interval, but a bias destroys its coverage.
    needed = (bias > HARMFUL) & model.has_profile
    plan[needed] = careful[needed]
    if work < WORK:
        afforded = max(_PATIENCE * work * len(model.names) // cost(model), _ALWAYS_AFFORDED)
        plan[needed & ~_worst(bias, afforded)] = Method.OMITTED
    return plan


def choose(local: Local, method: str, work: float) -> np.ndarray:
    """(targets, batch): the best `Method` to try, pivots aside. A `work` under WORK says that the caller is hurried."""
    model = local.peak.model
    if method == "auto":
        plan = _automatic(local, work)
    elif method == "wald":
        edges = ~local.regular
        if cost(model) > work:
            edges &= _worth_profiling(model, np.where(edges, np.inf, 0), work)
        plan = np.where(edges, Method.PROFILE, Method.WALD)
    elif method == "r*":
        plan = _corrections(model, nuisance.bias(local))
    else:
        plan = np.full(local.working.shape, Method.PROFILE if method == "profile" else Method.WALD)
    if not model.has_profile:  # a solver of its own, which can hold only one coordinate, or one weighted sum
        sums = model.stepping == "absolute"
        held = [target.axis is not None or (sums and isinstance(target, Linear)) for target in local.targets]
        plan[~np.array(held)] = Method.WALD
        if sums and method == "auto":
            plan[plan == Method.WALD] = Method.ADJUSTED_WALD
    return plan * local.peak.found
