"""The uncertainty of a regression's coordinates, as a prediction interval should average over it."""

import numpy as np

from thetahat.inference import nuisance
from thetahat.inference.intervals import intervals
from thetahat.inference.peak import Peak
from thetahat.inference.targets import WORKING, Linear
from thetahat.likelihood.model import Model, unpack
from thetahat.solve.estimates import Estimates

_ONE_STANDARD_ERROR = 0.6827  # the level of that interval
_NEGLIGIBLE_LOSS = 0.005
_PROBE = 0.1  # standard errors


def _step_to_marginal(peak: Peak, j: int) -> float:
    """A Newton step in coordinate j, from the joint mode towards the mode with the coefficients integrated out."""
    model, cov = peak.model, peak.cov[0]
    active = np.flatnonzero(cov.diagonal()[: model.main_coefficients] > 0)  # an L1 prior's zeros are taken as known
    se = np.sqrt(cov[j, j])
    with np.errstate(all="ignore"):
        points = peak.theta + np.outer([-_PROBE, _PROBE], cov[j] / se)
        hessians = unpack(model.objective(points, peak.samples.repeat(2)), len(cov))[2]
        below, above = -np.linalg.slogdet(hessians[:, active[:, None], active])[1] / 2
        return float(se * (above - below) / (2 * _PROBE))


def _share_from_data(peak: Peak) -> float:
    """The effective number of the main predictor's coefficients, as a share of their count."""
    model, main = peak.model, slice(peak.model.main_coefficients)
    hessian = unpack(model.likelihood(peak.theta, peak.samples), len(model.names))[2][0]
    effective = -np.vdot(peak.cov[0, main, main], hessian[main, main])
    return float(np.clip(effective / nuisance.coefficients(model), 0, 1))


def predictive_normal(model: Model, estimates: Estimates) -> tuple[np.ndarray, np.ndarray]:
    """A (k,) mean and (k, k) covariance. In small samples the maximum understates the spread, and so they move it."""
    if model.predictive is not None:
        return model.predictive
    peak, lost = Peak(model, estimates), float(nuisance.variance_lost(model)[0])
    theta, cov = peak.theta[0], peak.cov[0]
    spread = [j for j in nuisance.dispersion(model) if cov[j, j] > 0]
    if not (spread and lost > _NEGLIGIBLE_LOSS and model.has_sample):
        return theta, cov
    if peak.penalised:
        lost *= _share_from_data(peak)
    if not lost < 1:
        return theta, cov
    kept = max(1 - lost - 2 / model.n[0], (1 - lost) / 3)  # as for the variance of Student's t, where it has one
    if peak.penalised:
        shift = np.array([_step_to_marginal(peak, j) for j in spread]) / np.sqrt(kept)  # a marginal is flatter
    else:
        axes = [Linear(weights, 0.0, WORKING) for weights in np.eye(len(theta))[spread]]
        found = intervals(model, estimates, axes, _ONE_STANDARD_ERROR)
        shift = (found.low + found.high)[:, 0] / 2 - theta[spread]
    shift = np.nan_to_num(shift, posinf=0, neginf=0)
    return theta + cov[:, spread] @ np.linalg.solve(cov[np.ix_(spread, spread)], shift), cov / kept
