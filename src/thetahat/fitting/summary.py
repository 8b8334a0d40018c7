"""A fit as a table and as text."""

from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.errors import ThetahatError
from thetahat.report.table import Table
from thetahat.report.values import number

if TYPE_CHECKING:
    from thetahat.fitting.result import Fit

_METHODS = {"mle": "maximum likelihood", "map": "MAP", "moments": "the method of moments", "firth": "Firth's method"}
# Printing must stay quick: it profiles within a hundredth of the work that `ci` allows, and not on very many rows.
_WORK, _MOST_ROWS = 3e7, 200_000
_MOST_INTERVALS = 1000  # parameters


def quick_work(fit: "Fit") -> float:
    """The work allowed for intervals that are printed or drawn."""
    return _WORK if fit.model.rows <= _MOST_ROWS else 0


def _intervals(fit: "Fit") -> tuple[dict[str, Any], list[str]]:
    """The columns of the default 95% intervals, and notes on them."""
    from thetahat.fitting.uncertainty import bounds
    from thetahat.inference.plan import WORK, cost
    from thetahat.inference.quantities import parameters
    from thetahat.kernels.tiers import compiling

    if not 0 < len(fit.names) <= _MOST_INTERVALS:
        return {}, [f"Intervals are printed for at most {_MOST_INTERVALS:,} parameters."] * bool(fit.names)
    work = quick_work(fit)
    try:
        with compiling("patient"):
            found = bounds(fit, parameters(fit.model), work=work)[0]
    except (ThetahatError, ArithmeticError, ValueError) as error:  # a user's own function may raise anything like these
        return {}, [f"No intervals: {error}"]
    columns, methods = {"low": found.low[:, 0], "high": found.high[:, 0]}, found.method[:, 0]
    if len(set(methods)) > 1:
        columns["interval"] = methods
    note = "95% intervals" + (f": {methods[0]}." if len(set(methods)) == 1 else ", by the method shown.")
    if "omitted" in methods:
        slow = "a slow correction for bias, which fit.ci() makes"
        note += f" Those omitted need {slow if fit.model.has_data else 'the data, which this fit no longer has'}."
    elif {"wald", "adjusted wald"} & set(methods) and fit.method != "moments" and work < cost(fit.model) <= WORK:
        note += " fit.ci() takes the time to refine them."
    return columns, [note]


def _ratios(fit: "Fit", free: list[int]) -> dict[str, Any]:
    """A regression's odds ratios or the like, for the coefficients that have one."""
    kind, mask = fit.model.ratios() or ("", np.zeros(0))
    if not mask.any():
        return {}
    with np.errstate(over="ignore"):
        return {kind: np.where(mask, np.exp(fit.estimates.values[0]), np.nan)[free]}


def coefficients(fit: "Fit", intervals: tuple[dict[str, Any], list[str]] | None = None) -> Table:
    """One row a free parameter. `intervals` holds columns and notes to show in place of the default ones."""
    free = fit.model.estimated.tolist()
    values, errors = fit.estimates.values[0][free], fit.estimates.se[0][free]
    ends, about_ends = intervals or _intervals(fit)
    columns = {"parameter": fit.names, "estimate": values, "se": errors, **ends, **_ratios(fit, free)}
    given = [f"Fixed: {name} = {number(value)}." for name, value in fit.model.fixed.items()]
    given += [f"Prior of {name}: {prior}." for name, prior in fit.model.priors.items()]
    quality = f"Log-likelihood {fit.loglik:.4f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}."
    size = f", n = {fit.n:,}" if fit.n > 0 else ""  # th.maximize may not know it
    title = f"{fit.family} by {_METHODS[fit.method]}{size} ({fit.status})"
    return Table(columns, title=title, notes=[quality, *about_ends, *given, *fit.notes], account=fit.account)


def summary(fit: "Fit") -> str:
    return str(coefficients(fit))
