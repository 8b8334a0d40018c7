"""Targets at a model's maximum, and their intervals as reported."""

import functools
import numbers
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from thetahat.errors import DataError
from thetahat.inference.peak import Peak
from thetahat.inference.targets import Target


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

    @functools.cached_property
    def heading(self) -> np.ndarray:
        """(targets, batch, k): how the coordinates move as the target moves by one standard error."""
        return self.along / self.working_se[:, :, None]

    @functools.cached_property
    def nonlinearity(self) -> np.ndarray:
        """The target's own curvature over a standard error of the coordinates, as a share of its standard error."""
        scale, result = self.peak.scale, np.zeros(self.working.shape)
        for t, hessian in enumerate(self.bends):
            if hessian is not None:
                size = np.linalg.norm(hessian * scale[:, None] * scale[:, :, None], axis=(1, 2))
                result[t] = size / self.working_se[t]
        return result

    def wald(self, z: float | np.ndarray) -> np.ndarray:
        """(2, targets, batch) ends on the working scale."""
        ends = self.working + np.array([-1, 1])[:, None, None] * z * np.where(self.regular, self.working_se, np.inf)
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
