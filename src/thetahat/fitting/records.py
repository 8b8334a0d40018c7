"""Fits that rest on one value, which `compare` ranks only when asked: AIC does not allow for estimates of that kind.

An end that is just the least or the greatest value says that the record can never be broken. A cusp gains from
whichever value it sits on.
"""

import math

import numpy as np

from thetahat.errors import NoMaximumError
from thetahat.families.base import Family
from thetahat.fitting.result import Fit, solved
from thetahat.inputs.account import Account
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel

_PATIENCE = 25  # evaluations in a row for which the best point may have its end at a record
_MARGIN = 0.01  # of a step, beyond the outermost cell


def moving_ends(family: Family) -> list[bool]:
    """Whether the lower end of the support is estimated, and whether the upper is."""
    return [bool(end.symbols & (family.params.keys() - family.defaults.keys())) for end in family.support.ends]


def always_ends_at_record(family: Family) -> bool:
    """Whether an estimated end can itself be observed, as the uniform's can."""
    return any(moves and closed for moves, closed in zip(moving_ends(family), family.support.closed, strict=True))


def unless_on_a_cusp(fit: Fit) -> Fit | NoMaximumError:
    """The fit, or the error in its place if its density has a cusp, so that every exact value is a peak."""
    model = fit.model
    if not (model.family.kink and model.is_spike(fit.estimates.theta)[0]):
        return fit
    if model.has_sample and model.sample.upper is not None and (model.sample.x < model.sample.upper).all():
        return fit
    return NoMaximumError(
        f"The {model.title} likelihood has no regular maximum: its fitted density has a cusp on one of the values, "
        "which AIC does not allow for. It is ranked only if you name it."
    )


def _error_at(model: SampleModel, theta: np.ndarray) -> NoMaximumError | None:
    """The error for (k,) coordinates that put an estimated end in the outermost cell."""
    cells = model.sample
    assert cells.upper is not None
    (low, high), margin = model.distribution(model.natural(theta[None])[0]).support, _MARGIN * cells.step
    at_record = low >= cells.x.min() - margin > -math.inf, high <= cells.upper.max() + margin < math.inf
    for record, moves, is_there in zip(("least", "greatest"), moving_ends(model.family), at_record, strict=True):
        if moves and is_there:
            return NoMaximumError(
                f"The {model.title} likelihood has no regular maximum: its fitted end is just the {record} value, "
                f"which rules out any new record."
            )
    return None


def fit_beyond_records(family: Family, cells: Sample, account: Account) -> Fit:
    """The fit of rounded values, unless its end is at a record, where exact values would have no maximum.

    The likelihood has a corner at a cell's edge, along which an ascent creeps for hundreds of steps, so it is stopped.
    """
    model = SampleModel(family, cells, family.defaults)
    best, waited = -math.inf, 0
    error: NoMaximumError | None = None

    def watched(theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        nonlocal best, waited, error
        jets = model.likelihood(theta, which)
        if (higher := np.flatnonzero(jets[:, 0] > best)).size:
            top = higher[jets[higher, 0].argmax()]
            best, error = jets[top, 0], _error_at(model, theta[top])
        waited = waited + 1 if error else 0
        if error and waited > _PATIENCE:
            raise error
        return jets

    model.objective = watched
    fit = solved(model, account)
    model.objective = model.likelihood
    if error := _error_at(model, fit.estimates.theta[0]):
        raise error
    return fit
