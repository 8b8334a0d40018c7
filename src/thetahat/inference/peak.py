"""A model's maxima in the solver's coordinates, where every method of inference starts."""

import copy
import functools

import numpy as np

from thetahat.likelihood.model import Model, unpack
from thetahat.solve.estimates import Estimates


class Peak:
    """One row a sample. `found` marks the samples that have an estimate; `free` lists the coordinates not fixed."""

    def __init__(self, model: Model, estimates: Estimates) -> None:
        model.require_unchanged(estimates.theta, estimates.loglik)
        self.model, self.estimates, self.theta = model, estimates, estimates.theta
        self.found = ~np.isnan(estimates.loglik)
        self.samples = np.flatnonzero(self.found)
        self.free = model.estimated
        self.interior = self.found & ~estimates.on_edge.any(axis=1)
        self.penalised = model.is_penalised

    def holding(self, edges: np.ndarray) -> "Peak":
        """As the maximum of a smaller model, which fixes the coordinates that a (k,) mask marks as on their edges."""
        held = copy.copy(self)
        held.free = self.free[~edges[self.free]]
        held.interior = self.found & (self.estimates.on_edge == edges).all(axis=1)
        return held

    @functools.cached_property
    def jets(self) -> np.ndarray:
        return self.model.objective(self.theta, np.arange(len(self.theta)))

    @functools.cached_property
    def top(self) -> np.ndarray:
        """The objective at the maximum."""
        return self.jets[:, 0] if self.penalised else self.estimates.loglik

    @functools.cached_property
    def cov(self) -> np.ndarray:
        """(batch, k, k) covariances of the coordinates, with zeros for those that are fixed or on an edge."""
        cov = self.estimates.coordinate_cov
        if cov is None:
            natural = self.estimates.cov
            slopes = self.model.jacobian(self.theta).diagonal(0, 1, 2)  # such estimates have a coordinate a value
            cov = natural / slopes[:, None] / slopes[:, :, None]
        return np.where(np.isfinite(cov), cov, 0)

    @functools.cached_property
    def scale(self) -> np.ndarray:
        """(batch, k): a move in each coordinate that lowers the objective by about 1, on an edge too."""
        scale = np.sqrt(self.cov.diagonal(axis1=1, axis2=2))
        if scale[:, self.free].all() or not self.model.has_data:
            return np.where(scale > 0, scale, 1.0)
        _, gradient, hessian = unpack(self.jets, self.theta.shape[1])
        steepness = np.fmax(np.abs(gradient), np.sqrt(np.abs(hessian.diagonal(axis1=1, axis2=2))))
        guess = np.where((steepness > 0) & (steepness < np.inf), 1 / steepness, 1.0)
        return np.where(scale > 0, scale, np.where(self.model.unitless > 0, np.minimum(guess, 1), guess))
