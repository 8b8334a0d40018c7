"""What a solution says on the natural scale, and the error for a solution that is not a maximum."""

from typing import NamedTuple

import numpy as np

from thetahat.errors import ConvergenceError, DataError, NoMaximumError, ThetahatError
from thetahat.likelihood.model import Model, unpack
from thetahat.solve import step
from thetahat.solve.newton import Solution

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

    @property
    def se(self) -> np.ndarray:
        return np.sqrt(self.cov.diagonal(axis1=1, axis2=2))


def _across_corner(model: Model, solution: Solution, sample: int, free: np.ndarray) -> None:
    """Recompute a covariance that a corner has made meaningless."""
    theta = solution.theta[sample]
    information = model.corner_information(theta, sample)
    if information or (solution.covariance[sample].diagonal()[free] == 0).any():
        hessian = unpack(model.objective(np.array([theta]), np.array([sample])), len(theta))[2][0]
        for j, value in information.items():
            prior = (
                hessian[j, j] - unpack(model.likelihood(np.array([theta]), np.array([sample])), len(theta))[2][0, j, j]
            )
            hessian[j, j] = prior - value
        block = -hessian[np.ix_(free, free)]
        scale = np.outer(*[np.abs(block.diagonal()) ** -0.5] * 2)
        definite = np.isfinite(block * scale).all() and (np.linalg.eigvalsh(block * scale) > 0).all()
        solution.covariance[sample][np.ix_(free, free)] = np.linalg.inv(block * scale) * scale if definite else np.nan


def estimates(model: Model, solution: Solution) -> Estimates:
    """The estimates, from one solution a sample."""
    theta = np.ascontiguousarray(solution.theta)
    with np.errstate(all="ignore"):
        held = (theta == model.lower) | (theta == model.upper)
        if model.has_kinks:
            for sample in np.flatnonzero(solution.found):
                _across_corner(model, solution, int(sample), ~held[sample])
        values, cov = model.estimates(theta), model.natural_covariance(theta, solution.covariance)
        penalised = model.objective is not model.likelihood
        loglik = model.likelihood(theta, np.arange(len(theta)))[:, 0] if penalised else solution.value.copy()
    status, on_edge = _STATUS[solution.outcome], held
    if held.any():
        cov[held[:, :, None] | held[:, None, :]] = np.nan
        on_edge = held & [name not in model.fixed for name in model.names]
        status[on_edge.any(axis=1) & solution.found] = _STATUS[-1]
    if solution.outcome.any():
        for field in (values, cov, loglik):
            field[~solution.found] = np.nan
    return Estimates(theta, values, cov, loglik, on_edge, status)


def _movement(model: Model, solution: Solution, sample: int) -> str:
    """Which parameters were running off, and which way."""
    path = np.array([solution.origin[sample], solution.theta[sample]])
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
        return DataError("The prior allows no parameter value under which these data are possible. Widen the prior.")
    if _ERRORS[outcome] is ConvergenceError:
        why = "it is zero or undefined at every start tried" if outcome == step.BAD_START else "the ascent stalled"
        return ConvergenceError(
            f"No maximum of the {subject} could be verified: {why}. Fix a parameter, give a prior, or try another "
            f"family."
        )
    cause, advice = model.no_maximum(sample)
    if outcome == step.FLAT:
        symptom = "it is flat in some direction, so the data do not determine every parameter"
    else:
        symptom = f"it keeps rising{_movement(model, solution, sample)}"
    return NoMaximumError(f"The {subject} has no maximum: {f'{cause}, and ' if cause else ''}{symptom}. {advice}")
