"""How far a regression's many coefficients mislead the plain likelihood about any one target.

These are orders of magnitude, which choose a method. They need no pass over the rows.
"""

import numpy as np

from thetahat.inference.local import Local
from thetahat.likelihood.model import Model


def informative_rows(model: Model) -> np.ndarray:
    """(batch,) observations, with one that is known only to be beyond a limit counted as a half."""
    if not model.has_sample or (sample := model.sample).upper is None:
        return model.n
    one_sided = np.isinf(sample.upper - sample.x) * (1.0 if sample.weights is None else sample.weights)
    return model.n - np.add.reduceat(one_sided, sample.offsets[:-1]) / 2


def coefficients(model: Model) -> int:
    """How many coefficients of the main predictor are estimated."""
    return int(np.count_nonzero(model.estimated < model.main_coefficients))


def dispersion(model: Model) -> np.ndarray:
    """The free coordinates of a regression's other parameters, such as sigma or a shape."""
    if model.kind != "regression" or model.family is None:
        return model.estimated[:0]
    return model.estimated[model.estimated >= model.main_coefficients]


def variance_lost(model: Model) -> np.ndarray:
    """(batch,): the share of the residual variance that fitting the coefficients takes, if it is estimated."""
    return coefficients(model) / informative_rows(model) * (len(dispersion(model)) > 0)


def dispersion_bias(model: Model) -> np.ndarray:
    """(batch,) in standard errors: that of a variance with divisor n, for as many coefficients."""
    return coefficients(model) / np.sqrt(2 * informative_rows(model))


def bias(local: Local) -> np.ndarray:
    """(targets, batch), in standard errors.

    A target shares in the bias of the dispersion as far as it moves with it. With a bounded count, or a class, every
    coefficient is too large by a share of about coefficients / observations.
    """
    peak, model = local.peak, local.peak.model
    result, spread = np.zeros(local.working.shape), dispersion(model)
    if model.kind != "regression":
        return result
    if len(spread):
        correlation = np.abs(local.heading[:, :, spread]) / peak.scale[:, spread]
        on_edge = (local.gradient[:, :, spread] != 0) & peak.estimates.on_edge[:, spread]
        result += np.where(on_edge, 1, np.nan_to_num(correlation)).max(axis=2) * dispersion_bias(model)
    family = model.family
    if family is None or (family.discrete and (family.has_trials or np.isfinite(family.widest[1]))):
        trials = model.sample.trials if model.has_sample else None
        observations = model.n * (1 if trials is None else trials.mean())
        distance = np.abs(np.vecdot(local.gradient, peak.theta)) / local.working_se
        result += np.where(local.regular, distance, 0) * coefficients(model) / observations
    return result
