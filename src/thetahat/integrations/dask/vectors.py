"""th.fit of labels, or of a table, in Dask. One pass gives a few weighted rows with the same sufficient statistics."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from thetahat.errors import NOTHING_TO_FIT, DataError
from thetahat.fitting.result import Fit
from thetahat.fitting.vectors import VectorProblem
from thetahat.inputs.checks import announce
from thetahat.inputs.columns import Deferred
from thetahat.inputs.vectors import Rows, label_rows, table_rows
from thetahat.integrations.dask.partitions import Partition, Partitions, Values, filled
from thetahat.integrations.dask.pilot import Drawn, Survey, Surveyed, joined
from thetahat.integrations.dask.rowless import Rowless
from thetahat.integrations.dask.scores import SpreadScores
from thetahat.likelihood.multinormal import MultinormalModel
from thetahat.likelihood.scores import RowScores


class SpreadMultinormal(Rowless, MultinormalModel):
    """Its means and covariances are the data's, but it has no rows."""


def _tally(categories: Any, part: Partition) -> Surveyed:
    """The first row of each label stands for the weight of them all, which may be 0."""
    every = label_rows(part.values["x"], part.values["weights"], categories)
    rows, account = every.usable()
    codes, firsts = np.unique(every.x, return_index=True)
    counts = 1.0 * np.bincount(rows.x, rows.weights, len(every.names))
    return Surveyed(account, drawn=Drawn.of(part, firsts[codes >= 0], counts[codes[codes >= 0]]))


def _cross(part: Partition) -> Surveyed:
    """Two points on each axis of the partition's covariance, which have its mean and that covariance."""
    rows, account = table_rows(part.values["x"], part.values["weights"]).usable()
    if not len(rows.x):
        return Surveyed(account)
    weights = np.ones(len(rows.x)) if rows.weights is None else rows.weights
    n = weights.sum()
    shifted = rows.x - rows.x[0]  # so that a constant column stays exactly constant
    shift = weights @ shifted / n
    axes: Any = np.linalg.qr((shifted - shift) * np.sqrt(weights / n)[:, None], mode="r")
    points = rows.x[0] + (shift + np.sqrt(len(axes)) * np.vstack([axes, -axes]))
    return Surveyed(account, n, len(rows.x), sums=Rows(points, rows.names, np.full(len(points), n / len(points))))


def _scores(theta: np.ndarray, values: Values) -> tuple[RowScores, np.ndarray | None]:
    rows, account = table_rows(values["x"], values["weights"]).usable()
    gradients = functools.partial(MultinormalModel.row_gradients, theta)
    return RowScores.by_row(gradients, len(theta), rows.x, rows.weights), account.used


def fit(x: Any, family: str, columns: dict[str, Any], **options: Any) -> Fit:
    if family == "dirichlet":
        raise DataError("dirichlet takes no Dask data. If the rows fit in memory, call .compute() on them first.")
    if columns["truncation"] is not None or columns["trials"] is not None or isinstance(x, Deferred):
        raise DataError(f"{family} takes no censoring, truncation or trials.")
    partitions = Partitions(x=x, weights=columns["weights"])
    if family == "categorical":
        survey = Survey(partitions, functools.partial(_tally, options["categories"]))
        drawn = joined(survey.drawn)
        data, weights = filled(partitions.template, drawn.columns)["x"], drawn.shares
    else:
        survey = Survey(partitions, _cross)
        if not (crosses := [one.sums for one in survey.parts.values()]):
            raise DataError(NOTHING_TO_FIT)
        data = dict(zip(crosses[0].names, np.vstack([one.x for one in crosses]).T, strict=True))
        weights = np.concatenate([one.weights for one in crosses])
    announce(survey.account)
    found = VectorProblem(data, family, weights=weights, **options).fit()
    if isinstance(model := found.model, MultinormalModel):
        model.__class__, model.n = SpreadMultinormal, np.array([survey.n])
        model.source = partitions.token
        vars(model)["remote_scores"] = functools.partial(SpreadScores, partitions, list(survey.parts), _scores)
        del model.x, model.weights
    return Fit(model, found.estimates, survey.account, options["method"])
