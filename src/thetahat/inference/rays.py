"""The searches for interval ends: each goes one way from one sample's maximum, along one target's profile."""

from collections.abc import Sequence

import numpy as np

from thetahat.inference.peak import Peak
from thetahat.inference.targets import Jet, Target, stacked


class Rays:
    """Ray i is for targets[target[i]] on sample[i], downwards where side[i] is -1 and upwards where it is 1."""

    def __init__(self, peak: Peak, targets: Sequence[Target], target: np.ndarray, sample: np.ndarray) -> None:
        """Two rays for each pair of a target and a sample: all the downward ones, then all the upward ones."""
        self.peak, self.model, self.targets, self._jet = peak, peak.model, targets, stacked(targets)
        self.target, self.sample = np.concatenate([target, target]), np.concatenate([sample, sample])
        self.side = np.array([-1.0, 1.0]).repeat(len(sample))
        self.every = np.arange(len(self.side))
        self.origin, self.scale, self.cov, self.top = (
            field.take(self.sample, axis=0) for field in (peak.theta, peak.scale, peak.cov, peak.top)
        )
        self.centre, self.gradient, _ = self.jet(self.origin, self.every)
        along = (self.cov @ self.gradient[:, :, None])[:, :, 0]
        self.se = np.sqrt(np.vecdot(along, self.gradient))
        self.heading = along * (self.side / self.se)[:, None]  # the move for a root of 1, were the objective quadratic

    def jet(self, theta: np.ndarray, rays: np.ndarray) -> Jet:
        return self._jet(theta, self.scale.take(rays, axis=0), self.target.take(rays))

    def root(self, value: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """The square root of twice the objective's fall from its maximum."""
        return np.sqrt(2 * np.maximum(self.top.take(rays) - value, 0))
