"""The uncertainty of a regression's coordinates, as a prediction interval should average over it."""

import numpy as np

from thetahat.inference import nuisance
from thetahat.inference.intervals import intervals
from thetahat.inference.peak import Peak
from thetahat.inference.targets import WORKING, Linear
from thetahat.likelihood.model import Model
from thetahat.solve.estimates import Estimates

_ONE_STANDARD_ERROR = 0.6827  # the level of that interval
_NEGLIGIBLE_LOSS = 0.005


def predictive_normal(model: Model, estimates: Estimates) -> tuple[np.ndarray, np.ndarray]:
    """A (k,) mean and (k, k) covariance. In small samples the maximum understates the spread, and so they move it."""
    if model.predictive is not None:
        return model.predictive
    peak, lost = Peak(model, estimates), float(nuisance.variance_lost(model)[0])
    theta, cov = peak.theta[0], peak.cov[0]
    spread = [j for j in nuisance.dispersion(model) if cov[j, j] > 0]
    if not (spread and _NEGLIGIBLE_LOSS < lost < 1 and model.has_sample) or peak.penalised:
        return theta, cov
    axes = [Linear(weights, 0.0, WORKING) for weights in np.eye(len(theta))[spread]]
    found = intervals(model, estimates, axes, _ONE_STANDARD_ERROR)
    shift = np.nan_to_num((found.low + found.high)[:, 0] / 2 - theta[spread], posinf=0, neginf=0)
    moved = theta + cov[:, spread] @ np.linalg.solve(cov[np.ix_(spread, spread)], shift)
    kept = max(1 - lost - 2 / model.n[0], (1 - lost) / 3)  # as for the variance of Student's t, where it has one
    return moved, cov / kept
