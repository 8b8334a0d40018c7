"""What a solution says on the natural scale."""

from typing import NamedTuple

import numpy as np

from thetahat.likelihood.model import Model, unpack
from thetahat.solve.failures import ERRORS
from thetahat.solve.newton import Solution
from thetahat.solve.search import peaks

_STATUS = np.array(["interior", *(ERRORS[outcome].status for outcome in sorted(ERRORS)), "boundary"], dtype=object)


class Estimates(NamedTuple):
    """One row a sample, NaN where there is no maximum. Covariances of a parameter on an edge are NaN too."""

    theta: np.ndarray
    values: np.ndarray
    cov: np.ndarray
    loglik: np.ndarray
    on_edge: np.ndarray
    status: np.ndarray
    coordinate_cov: np.ndarray | None = None  # of `theta`, with zeros where a bound holds
    second_peak: np.ndarray | None = None  # the coordinates of one that matters, then how much lower it is; else NaN

    @property
    def se(self) -> np.ndarray:
        return np.sqrt(self.cov.diagonal(axis1=1, axis2=2))


def _covariance_with_corners(model: Model, solution: Solution, theta: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The covariance again, for the samples in which a corner has made the solver's meaningless."""
    covariance, k = solution.covariance.copy(), theta.shape[1]
    on_corner = (covariance.diagonal(axis1=1, axis2=2) == 0) & ~held
    information = model.corner_information(theta, on_corner)
    redo = np.flatnonzero(solution.found & (on_corner | ~np.isnan(information)).any(axis=1))
    if len(redo):
        own = -unpack(model.likelihood(theta[redo], redo), k)[2]
        matrix = -unpack(model.objective(theta[redo], redo), k)[2] if model.is_penalised else own
        matrix = matrix + np.eye(k) * np.nan_to_num(information[redo] - own.diagonal(axis1=1, axis2=2))[:, None]
        matrix = np.where(held[redo, None] | held[redo, :, None], np.eye(k), matrix)
        root = np.abs(matrix.diagonal(axis1=1, axis2=2)) ** -0.5
        scale = root[:, None] * root[:, :, None]
        values, vectors = np.linalg.eigh(np.nan_to_num(matrix * scale, posinf=0, neginf=0))
        inverse = (vectors / np.where(values > 0, values, np.nan)[:, None]) @ vectors.mT * scale
        covariance[redo] = np.where(held[redo, None] | held[redo, :, None], 0, inverse)
    return covariance


def estimates(model: Model, solution: Solution, second: Solution | None = None) -> Estimates:
    """The estimates, from one solution a sample and any `second` peak."""
    theta = solution.theta
    with np.errstate(all="ignore"):
        held = (theta == model.lower) | (theta == model.upper)
        covariance = _covariance_with_corners(model, solution, theta, held) if model.has_kinks else solution.covariance
        values, cov = model.estimates(theta), model.natural_covariance(theta, covariance)
        penalised = model.is_penalised
        loglik = model.likelihood(theta, np.arange(len(theta)))[:, 0] if penalised else solution.value.copy()
    status, on_edge = _STATUS[solution.outcome], held
    if held.any():
        cov[held[:, :, None] | held[:, None, :]] = np.nan
        on_edge = held & [name not in model.fixed for name in model.names]
        status[on_edge.any(axis=1) & solution.found] = _STATUS[-1]
    if solution.outcome.any():
        for field in (values, cov, loglik):
            field[~solution.found] = np.nan
    second_peak = None
    if second is not None and second.found.any():
        second_peak = np.column_stack([second.theta, solution.value - second.value])
        second_peak[~second.found] = np.nan
    return Estimates(theta, values, cov, loglik, on_edge, status, covariance, second_peak)


def maximum(model: Model) -> Estimates:
    """The estimates at each sample's highest maximum."""
    return estimates(model, *peaks(model))
