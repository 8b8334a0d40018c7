"""The error for an ascent that found no maximum, in the user's terms."""

import numpy as np

from thetahat.errors import ConvergenceError, DataError, NoMaximumError, ThetahatError
from thetahat.likelihood.model import Model
from thetahat.solve import step
from thetahat.solve.influence import MOST_PROBED, without_effect
from thetahat.solve.newton import Solution

ERRORS: dict[int, type[ThetahatError]] = {
    step.LEVELS_OFF: NoMaximumError,
    step.RUNS_AWAY: NoMaximumError,
    step.FLAT: NoMaximumError,
    step.STALLED: ConvergenceError,
    step.BAD_START: ConvergenceError,
}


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


def _dropping_out(model: Model, solution: Solution, sample: int) -> str:
    """A sentence on the parameters that have no effect on the objective where an ascent ended, if there are any."""
    theta = solution.theta[sample]
    if solution.outcome[sample] == step.BAD_START or len(theta) > MOST_PROBED:
        return ""
    nearby, anywhere = (mask[0] for mask in without_effect(model, solution.take([sample]), np.array([sample])))
    if not anywhere.any():
        return ""
    on_bound = (theta == model.lower[sample]) != (theta == model.upper[sample])
    is_cause = (on_bound | nearby) & ~anywhere
    values = model.natural(theta[None])[0]
    causes = " and ".join(f"{model.names[j]} = {values[j]:.3g}" for j in np.flatnonzero(is_cause))
    absent = " and ".join(model.names[j] for j in np.flatnonzero(anywhere))
    where = f"it is highest at {causes}, where" if causes else "for these data"
    drop, them = ("drop", "them") if anywhere.sum() > 1 else ("drops", "it")
    return (
        f"{where} {absent} {drop} out of it, which leaves it flat: every value is as likely as any other. "
        f"Fit a simpler model without {them}, or fix {them}."
    )


def failure(model: Model, solution: Solution, sample: int = 0) -> ThetahatError:
    """The error that explains why a sample has no estimate."""
    outcome = solution.outcome[sample]
    subject = f"{model.title} {'posterior' if model.priors else 'likelihood'}"
    if np.isnan(model.lower[sample]).any():
        if not model.priors:
            return DataError(f"The support of {model.title} cannot hold all of these values at once. Widen it.")
        return DataError("The prior allows no parameter value under which these data are possible. Widen the prior.")
    cause, advice = model.no_maximum(sample)
    if not cause and model.spike_cause and model.is_spike(solution.theta[[sample]])[0]:
        return NoMaximumError(f"The {subject} has no regular peak. {model.spike_cause}")
    if not cause and (absent := _dropping_out(model, solution, sample)):
        return NoMaximumError(f"The {subject} has no maximum that is unique: {absent}")
    cause = cause and f"{cause}, and "
    if ERRORS[outcome] is ConvergenceError:
        why = "it is zero or undefined at every start tried" if outcome == step.BAD_START else "the ascent stalled"
        advice = (outcome == step.STALLED and model.spike_cause) or advice
        return ConvergenceError(f"No maximum of the {subject} could be verified: {cause}{why}. {advice}")
    if outcome == step.FLAT:
        symptom = "it is flat in some direction, so the data do not determine every parameter"
    else:
        symptom = f"it keeps rising{_movement(model, solution, sample)}"
    return NoMaximumError(f"The {subject} has no maximum: {cause}{symptom}. {advice}")
