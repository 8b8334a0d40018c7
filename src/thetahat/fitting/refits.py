"""How each kind of fit estimates again from a replicate of its data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.errors import DataError, ThetahatError
from thetahat.inference.bootstrap import Refit
from thetahat.likelihood.components import ComponentModel
from thetahat.likelihood.numerical import NumericalModel
from thetahat.likelihood.univariate import SampleModel
from thetahat.solve.estimates import Estimates, maximum

if TYPE_CHECKING:
    from thetahat.fitting.result import Fit


def _point(theta: np.ndarray, values: np.ndarray, status: str) -> Estimates:
    """An estimate that is only a point, or that is missing, as `status` says."""
    loglik = np.array([0.0 if status == "interior" else np.nan])
    return Estimates(theta, values, np.empty(0), loglik, np.zeros(theta.shape, bool), np.array([status], dtype=object))


def _by_search(model: Any) -> Estimates:
    from thetahat.solve.numerical import search

    try:
        return search(model)
    except ThetahatError as error:
        missing = np.full((1, len(model.names)), np.nan)
        return _point(missing, missing, error.status)


def _closed_form(model: Any) -> Estimates:
    values = model.guess()[None]
    return _point(model.coordinates(values), values, "interior")


def _by_moments(model: Any) -> Estimates:
    from thetahat.solve.moments import by_moments

    if isinstance(model, SampleModel):
        return by_moments(model)
    values = model.moments()[0][None]
    return _point(model.coordinates(values), values, "interior")


def refit(fit: Fit) -> Refit:
    model = fit.model
    if isinstance(model, ComponentModel) and model.title != "dirichlet":
        if getattr(model, "is_conjugate", not (model.fixed or model.priors)):
            return _closed_form
        if fit.method == "moments":
            raise DataError(f"A {fit.family} fit by moments with fixed values cannot be refitted. Use method='mle'.")
    return _by_moments if fit.method == "moments" else _by_search if isinstance(model, NumericalModel) else maximum
