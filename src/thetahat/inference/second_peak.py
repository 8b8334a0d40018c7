"""A second peak that is high enough has a likelihood region of its own, which an interval must span too."""

import numpy as np

from thetahat.inference import profile
from thetahat.inference.local import Local
from thetahat.inference.peak import Peak
from thetahat.inference.rays import Rays

_TWIN = 1e-6  # a peak that is lower by less is the same distribution under other labels, as in a mixture


def _other(peak: Peak, theta: np.ndarray) -> Peak:
    """The peak at other coordinates. It borrows the first's covariance, which only guides a search."""
    model = peak.model
    is_free = np.isin(np.arange(theta.shape[1]), peak.free)
    estimates = peak.estimates._replace(
        theta=theta,
        values=model.natural(theta),
        loglik=model.likelihood(theta, np.arange(len(theta)))[:, 0],
        on_edge=is_free & ((theta == model.lower) | (theta == model.upper)),
        coordinate_cov=peak.scale[:, None] * np.diag(is_free) * peak.scale[:, :, None],
    )
    return Peak(model, estimates)


def span_second_peaks(local: Local, ends: np.ndarray, wanted: np.ndarray, root: np.ndarray) -> None:
    """Widen the `wanted` intervals to wherever the profile is cut around a second peak, at this (batch,) root."""
    peak, second = local.peak, local.peak.estimates.second_peak
    if second is None or not peak.model.has_profile:
        return
    drop = second[:, -1]
    matters = (drop > _TWIN) & (2 * drop < root**2)
    target, sample = np.nonzero(wanted & matters)
    if not len(sample):
        return
    rays = Rays(_other(peak, np.where(matters[:, None], second[:, :-1], peak.theta)), local.targets, target, sample)
    reached = rays.centre.copy()
    if len(sloping := np.flatnonzero(rays.se > 0)):
        goal = np.sqrt(root**2 - 2 * drop)[rays.sample[sloping]]
        reached[sloping] = profile.ends(rays, sloping, goal).working
    low, high = reached.reshape(2, -1)
    ends[:, target, sample] = np.fmin(ends[0, target, sample], low), np.fmax(ends[1, target, sample], high)
