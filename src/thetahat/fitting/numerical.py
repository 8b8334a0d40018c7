"""th.maximize, and th.fit for SciPy's distributions: the fits whose derivatives are numerical."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

from thetahat.aliases import Prior
from thetahat.errors import DataError, unknown
from thetahat.families.base import REAL_LINE, Domain
from thetahat.families.from_scipy import ScipyFamily, outline
from thetahat.fitting.result import Fit
from thetahat.inputs.account import Account
from thetahat.inputs.checks import check, fixed_values, tidied
from thetahat.inputs.columns import quoted
from thetahat.likelihood.numerical import FunctionModel
from thetahat.likelihood.priors import checked_priors
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.scipy_model import ScipyModel
from thetahat.solve.numerical import search

MOST_PARAMETERS = 100  # one Hessian takes 2 k**2 calls of the function


def _domain(name: str, ends: Any) -> Domain:
    try:
        low, high = (
            default if end is None else float(end) for end, default in zip(ends, (-math.inf, math.inf), strict=True)
        )
    except (TypeError, ValueError):
        raise DataError(f"The bounds of {name} must be a pair (low, high) of numbers or None, not {ends!r}.") from None
    if not low < high:
        raise DataError(f"The bounds of {name} must have low below high, not {ends!r}. To hold a value, use fixed.")
    description = f"from {low:.15g} to {high:.15g}" if math.isfinite(min(-low, high)) else "a finite number"
    return Domain(description, low, high, (low > -math.inf, high < math.inf))


def maximize(
    loglik: Callable[..., Any],
    start: Mapping[str, float],
    *,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    n: float | None = None,
    fixed: Mapping[str, float] | None = None,
    prior: Prior | None = None,
) -> Fit:
    """Maximise any log-likelihood, and verify the maximum.

    Parameters
    ----------
    loglik
        Takes the parameters by name, or as one dict, and returns the sum or one value a row. It may return -inf or NaN
        where parameters are impossible. An exception that it raises is passed on.
    start
        A value for each parameter, at which the function is finite. The search begins here.
    bounds
        (low, high) by name, with None for no bound. The function is never called beyond them.
    n
        The number of observations, for BIC. It is counted if the function returns one value a row.
    fixed
        The values of parameters that are known, by name.
    prior
        A `th.dist` for each of some parameters, by name.

    Returns
    -------
    Fit
        It holds no rows, so it has intervals and tests but nothing that simulates data.

    Raises
    ------
    DataError, NoMaximumError, ConvergenceError
        If the data cannot be used, if there is no maximum, or if none could be verified.

    Examples
    --------
    >>> import numpy as np
    >>> import thetahat as th
    >>> fit = th.maximize(lambda p: 7 * np.log(p) + 3 * np.log1p(-p), {"p": 0.5}, bounds={"p": (0.01, 0.99)})
    >>> round(fit.params["p"], 4)
    0.7
    """
    if not callable(loglik):
        raise DataError(f"maximize needs a function, not {loglik!r}.")
    for what, given in (("start", start), ("bounds", bounds or {}), ("fixed", fixed or {})):
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise DataError(f"{what} must be a dict by parameter name, not {given!r}.")
    if not 0 < len(start) <= MOST_PARAMETERS:
        raise DataError(f"maximize takes from 1 to {MOST_PARAMETERS} parameters, and start has {len(start)}.")
    if n is not None and not (isinstance(n, numbers.Real) and 0 < n < math.inf):
        raise DataError(f"n must be a positive number, not {n!r}.")
    start, bounds = {**start, **(fixed or {})}, bounds or {}
    if stray := [name for name in bounds if name not in start]:
        raise unknown("parameter", stray[0], start)
    domains = {name: _domain(name, bounds.get(name, (None, None))) for name in start}
    family = outline(FunctionModel.title, domains, REAL_LINE)
    fixed = fixed_values(family, fixed)
    model = FunctionModel(loglik, family, family.checked(start), n, fixed, checked_priors(family, prior, fixed, True))
    fit = Fit(model, search(model))
    if model.known_n is None:
        fit.n = math.nan
    return fit


def fit_scipy(generator: Any, sample: Sample, fixed: Any, prior: Any, method: str, account: Account) -> Fit:
    """Fit a sample without missing values."""
    family, rows = ScipyFamily(generator), account.used
    sample = tidied(family.outline, sample)
    if method != "mle":
        raise DataError("The method of moments is for the built-in families and those of th.family, not SciPy's.")
    fixed = fixed_values(family.outline, fixed)
    if loose := [name for name in family.whole_numbers if name not in fixed]:
        raise DataError(
            f"In {family.name}, {' and '.join(loose)} can only be whole, and thetahat estimates real numbers. Give "
            f"fixed={{{', '.join(f'{name!r}: ...' for name in loose)}}}."
        )
    priors = checked_priors(family.outline, prior, fixed, True)
    check(family.outline, sample, fixed, rows)
    try:
        model = ScipyModel(family, sample, fixed, priors)
        return Fit(model, search(model), account)
    except DataError as error:
        if error.row is None:
            raise
        row = error.row if rows is None else int(rows[error.row])
        raise DataError(f"Row {row} is {quoted(sample.x[error.row])}. {error}", row=row) from None
