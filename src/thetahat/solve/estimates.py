"""What a solution says on the natural scale, and the error for a solution that is not a maximum."""

from typing import NamedTuple

import numpy as np

from thetahat.errors import ConvergenceError, DataError, NoMaximumError, ThetahatError
from thetahat.likelihood.model import Model, unpack
from thetahat.solve import step
from thetahat.solve.newton import Solution
from thetahat.solve.search import find

_ERRORS: dict[int, type[ThetahatError]] = {
    step.LEVELS_OFF: NoMaximumError,
    step.RUNS_AWAY: NoMaximumError,
    step.FLAT: NoMaximumError,
    step.STALLED: ConvergenceError,
    step.BAD_START: ConvergenceError,
}
_STATUS = np.array(["interior", *(_ERRORS[outcome].status for outcome in sorted(_ERRORS)), "boundary"], dtype=object)


class Estimates(NamedTuple):
    """One row a sample, NaN where there is no maximum. Covariances of a parameter on an edge are NaN too."""

    theta: np.ndarray
    values: np.ndarray
    cov: np.ndarray
    loglik: np.ndarray
    on_edge: np.ndarray
    status: np.ndarray
    coordinate_cov: np.ndarray | None = None  # of `theta`, with zeros where a bound holds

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


def estimates(model: Model, solution: Solution) -> Estimates:
    """The estimates, from one solution a sample."""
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
    return Estimates(theta, values, cov, loglik, on_edge, status, covariance)


def maximum(model: Model) -> Estimates:
    """The estimates at each sample's highest maximum."""
    return estimates(model, find(model))


def _movement(model: Model, solution: Solution, sample: int) -> str:
    """Which parameters were running off, and which way."""
    path = np.array([solution.origin[sample], solution.theta[sample]])
    if model.is_spike(path[1:])[0]:  # the way into a spike says more about the start than about the data
        return ""
    start, end = model.natural(path)
    distance = np.abs(path[1] - path[0]) * model.unitless
    running = [
        f"{name} {'grows' if end[j] > start[j] else 'falls'} (past {end[j]:.3g})"
        for j, name in enumerate(model.names)
        if distance[j] > max(2, distance.max() / 4)
    ]
    return " as " + " and ".join(running[:5]) if running else ""


def failure(model: Model, solution: Solution, sample: int = 0) -> ThetahatError:
    """The error that explains why a sample has no estimate."""
    outcome = solution.outcome[sample]
    subject = f"{model.title} {'posterior' if model.priors else 'likelihood'}"
    if np.isnan(model.lower[sample]).any():
        if not model.priors:
            return DataError(f"The support of {model.title} cannot hold all of these values at once. Widen it.")
        return DataError("The prior allows no parameter value under which these data are possible. Widen the prior.")
    cause, advice = model.no_maximum(sample)
    cause = cause and f"{cause}, and "
    if _ERRORS[outcome] is ConvergenceError:
        why = "it is zero or undefined at every start tried" if outcome == step.BAD_START else "the ascent stalled"
        return ConvergenceError(f"No maximum of the {subject} could be verified: {cause}{why}. {advice}")
    if outcome == step.FLAT:
        symptom = "it is flat in some direction, so the data do not determine every parameter"
    else:
        symptom = f"it keeps rising{_movement(model, solution, sample)}"
    return NoMaximumError(f"The {subject} has no maximum: {cause}{symptom}. {advice}")
