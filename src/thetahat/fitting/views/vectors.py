"""Panels for labels and for vectors."""

from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.errors import unknown
from thetahat.families import lookup
from thetahat.families.distribution import Distribution
from thetahat.fitting.result import Fit
from thetahat.fitting.views import parameters
from thetahat.fitting.views.empirical import of_values
from thetahat.fitting.views.samples import Law, Sight
from thetahat.report.panel import PALE, Mark, Panel, named_rows
from thetahat.report.table import Table


def shares(fit: Fit, of: Any, level: float, table: Table | None) -> Panel:
    """Each category's probability, over a bar for its share of the data."""
    model: Any = fit.model
    panel = parameters.coefficients(fit, of, level, table)
    place = {name: j for j, name in enumerate(model.names)}
    names = list(panel.y.ticks.values())
    own = [place[name] for name in names]
    seen, fitted = model.shares[own], fit.estimates.values[0, own]
    ranges, rows = panel.marks[1], np.arange(len(seen))
    marks = [Mark("bars", (0 * seen, seen), rows, "Data", PALE), ranges, Mark("points", fitted, rows, "Estimate")]
    across = replace(panel.x, limits=(None, max(panel.x.limits[1], 1.05 * seen.max())))
    caption = "The bars are the shares in the data. Each line spans the probabilities that the data leave plausible."
    note = panel.note.partition("A ring")[0].strip()
    return Panel("Probabilities", across, named_rows(names, 0.25 * len(names)), marks, caption, note)


def columns(fit: Fit) -> list[str]:
    """The names within mu[...] or alpha[...]."""
    model: Any = fit.model
    return [name[name.index("[") + 1 : -1] for name in model.names[: model.x.shape[1]]]


def _sight(fit: Fit, x: np.ndarray, label: str, family: str, **params: float) -> Sight:
    model: Any = fit.model
    weights = None if np.ptp(model.shares) == 0 and len(x) == fit.n else model.shares * fit.n
    return Sight(of_values(x, weights), {family: Law(Distribution(lookup(family), params))}, label, fit.n)


def margin(fit: Fit, of: Any) -> Sight:
    """One column, with the distribution that the fit gives it."""
    model: Any = fit.model
    names, params = columns(fit), fit.distribution.params
    if (name := names[0] if of is None else str(of)) not in names:
        raise unknown("column", of, names)
    j, label = names.index(name), f"column {name}" if name.isdigit() else name
    if fit.family == "dirichlet":
        rest = np.delete(params["alpha"], j).sum()
        return _sight(fit, model.x[:, j], label, "beta", a=params["alpha"][j], b=rest)
    return _sight(fit, model.x[:, j], label, "normal", mu=params["mu"][j], sigma=params["covariance"][j, j] ** 0.5)


def distances(fit: Fit) -> Sight:
    """Of a multivariate normal: the squared Mahalanobis distances, which check all columns together."""
    model: Any = fit.model
    squares = np.square((model.x - fit.distribution.params["mu"]) @ fit.distribution.whitener.T).sum(axis=1)
    return _sight(fit, squares, "squared distance", "gamma", shape=model.size / 2, rate=0.5)
