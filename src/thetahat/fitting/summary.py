"""A fit as a table and as text."""

from typing import TYPE_CHECKING

from thetahat.report.table import Table
from thetahat.report.values import estimate, number

if TYPE_CHECKING:
    from thetahat.fitting.result import Fit

_METHODS = {"mle": "maximum likelihood", "map": "MAP", "moments": "the method of moments", "firth": "Firth's method"}


def coefficients(fit: "Fit") -> Table:
    """One row a free parameter."""
    free = [j for j, name in enumerate(fit.model.names) if name not in fit.model.fixed]
    values, errors = fit.estimates.values[0][free], fit.estimates.se[0][free]
    columns = {"parameter": fit.names, "estimate": list(map(estimate, values, errors)), "se": errors}
    given = [f"Fixed: {name} = {number(value)}." for name, value in fit.model.fixed.items()]
    given += [f"Prior of {name}: {prior}." for name, prior in fit.model.priors.items()]
    quality = f"Log-likelihood {fit.loglik:.4f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}."
    title = f"{fit.family} by {_METHODS[fit.method]}, n = {fit.n:,} ({fit.status})"
    return Table(columns, title=title, notes=[quality, *given, *fit.notes])


def summary(fit: "Fit") -> str:
    return str(coefficients(fit))
