"""A fit's bias correction, information and likelihood curves as users receive them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.errors import DataError
from thetahat.fitting.refits import refit
from thetahat.fitting.uncertainty import places, require_maximum
from thetahat.inference import bias, curves, information, quantities
from thetahat.inference.peak import Peak
from thetahat.inference.targets import Linear
from thetahat.likelihood.model import NewRows

if TYPE_CHECKING:
    from thetahat.fitting.result import Fit

_MOST_POINTS = 1000


class CorrectedValue(float):
    """A number from `Fit.bias_corrected`.

    Attributes
    ----------
    method : str
        Of the correction.
    failed : dict
        The counts of a bootstrap's failed replicates, by status.

    Examples
    --------
    >>> import thetahat as th
    >>> th.fit([1, 2, 3, 6], "exponential").bias_corrected("rate").method
    'exact'
    """

    method: str
    failed: Mapping[str, int]


class CorrectedParams(dict[Any, Any]):
    """A dict of estimates by name, from `Fit.bias_corrected`.

    Attributes
    ----------
    method : dict
        The method of each correction.
    failed : dict
        The counts of a bootstrap's failed replicates, by status.

    Examples
    --------
    >>> import thetahat as th
    >>> th.fit([1, 2, 3, 6], "exponential").bias_corrected().method
    {'rate': 'exact'}
    """

    method: dict[str, str]
    failed: Mapping[str, int]


def _packed(fit: Fit, free_values: np.ndarray) -> dict[Any, Any]:
    """One number for each free parameter, in the shapes of `params`."""
    values = fit.estimates.values[0].copy()
    values[fit.model.estimated] = free_values
    return fit.model.pack(values)


def _one_target(fit: Fit, quantity: Any, at: NewRows | None) -> list[Any]:
    targets = quantities.derived(fit.model, quantity, at)
    if len(targets) != 1:
        raise DataError(f"`at` must hold one row here, not {len(targets)}.")
    return targets


def bias_corrected(fit: Fit, quantity: Any, method: str, at: NewRows | None, **options: Any) -> Any:
    targets = quantities.parameters(fit.model) if quantity is None else _one_target(fit, quantity, at)
    if not targets:
        return {}
    found = bias.bias_corrected(
        fit.model, fit.estimates, targets, method, refit=refit(fit), at_maximum=fit.method != "moments", **options
    )
    if np.isnan(found.value).any():
        raise DataError(f"That quantity is undefined at or near the estimates, {fit!r}.")
    if quantity is None:
        params = CorrectedParams(_packed(fit, found.value[:, 0]))
        params.method, params.failed = dict(zip(fit.names, found.method[:, 0], strict=True)), dict(found.failed)
        return params
    value = CorrectedValue(found.value.item())
    value.method, value.failed = found.method.item(), dict(found.failed)
    return value


def fisher_information(fit: Fit) -> np.ndarray:
    model, theta, free = fit.model, fit.estimates.theta, fit.model.estimated
    if model.kind == "labels":
        raise DataError("Probabilities that sum to 1 have no information matrix of their own. Use fit.cramer_rao().")
    with np.errstate(all="ignore"):
        back = np.linalg.inv(model.jacobian(theta)[0][np.ix_(free, free)])
    return back.T @ information.information(model, theta[0])[np.ix_(free, free)] @ back


def cramer_rao(fit: Fit, quantity: Any, at: NewRows | None) -> Any:
    targets = quantities.parameters(fit.model) if quantity is None else _one_target(fit, quantity, at)
    bounds = information.cramer_rao(fit.model, fit.estimates.theta[0], targets)
    return _packed(fit, bounds) if quantity is None else bounds.item()


def _checked(fit: Fit, points: int) -> Peak:
    require_maximum(fit, "A profile")
    if not isinstance(points, int | np.integer) or not 3 <= points <= _MOST_POINTS:
        raise DataError(f"points must be a whole number from 3 to {_MOST_POINTS}, not {points!r}.")
    return Peak(fit.model, fit.estimates)


def profile(fit: Fit, quantity: Any, level: float, points: int, at: NewRows | None) -> curves.Profile:
    (target,) = _one_target(fit, quantity, at)
    return curves.profile_curve(_checked(fit, points), target, level, points)


def region(fit: Fit, names: tuple[Any, ...], level: float, points: int) -> curves.Region:
    names = names or tuple(fit.names)
    if len(set(names)) != 2 or len(names) != 2:
        raise DataError(f"Name two different parameters for the region, from: {', '.join(fit.names[:20])}.")
    first, second = (quantities.parameter(fit.model, j) for j in places(fit, names))
    if not (isinstance(first, Linear) and isinstance(second, Linear)):
        raise DataError(f"A joint region of {names[0]} and {names[1]} is not available for {fit.family}.")
    return curves.joint_region(_checked(fit, points), (first, second), level, points)
