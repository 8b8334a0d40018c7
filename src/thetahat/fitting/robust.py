"""Sandwich covariances, which hold when the family is wrong or rows are correlated within clusters."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from thetahat.errors import DataError, refuse_lazy
from thetahat.inference.peak import Peak
from thetahat.inputs.account import Account
from thetahat.inputs.keys import cluster_keys, intersection, key_columns
from thetahat.inputs.pairing import paired
from thetahat.likelihood.scores import RemoteScores, RowScores

if TYPE_CHECKING:
    from thetahat.fitting.result import Fit

_MOST_WAYS = 6  # columns of clusters; each subset of them takes a pass over the rows


def _fitted_clusters(fit: Fit, clusters: object, size: int) -> list[np.ndarray]:
    """For each column, the code of each fitted row. It has an entry for each of them, or for each row given."""
    if fit.model.kind == "labels":
        raise DataError(
            "A categorical fit keeps only its counts, which have no clusters. Fit the labels as a regression with the "
            "formula 'y ~ 1'."
        )
    refuse_lazy(clusters, "clusters")
    columns = key_columns(clusters)
    for column in columns:
        refuse_lazy(column, "clusters")
    account = fit.account or Account()
    if account.rows > size:
        raise DataError("th.compare merged the equal rows of this fit, so they have no clusters. Use th.fit.")
    named = {f"clusters[{j}]" if len(columns) > 1 else "clusters": one for j, one in enumerate(columns)}
    if account.used is None or len(columns[0]) == size:
        paired(named, account.used_indexes)
        return [codes for codes, _ in cluster_keys(clusters, size)]
    paired(named, account.indexes)
    return [codes for codes, _ in cluster_keys(clusters, account.given, account.used)]


def _clustered_products(fit: Fit, scores: RowScores | RemoteScores, clusters: object) -> np.ndarray:
    """Over the pairs of rows that share any cluster, by inclusion and exclusion (Cameron, Gelbach and Miller, 2011)."""
    if isinstance(clusters, str) or (isinstance(clusters, list) and clusters and _are_names(fit, clusters)):
        raise DataError(f"A fit keeps no frame, so pass the column itself: clusters=data[{clusters!r}].")
    if isinstance(scores, RowScores):
        ways = _fitted_clusters(fit, clusters, scores.size)
    else:
        scores, keys = scores.gathered(clusters)
        ways = [cluster_keys(column, scores.size)[0][0] for column in keys]
    if len(ways) > _MOST_WAYS:
        raise DataError(f"clusters takes at most {_MOST_WAYS} columns, and has {len(ways)}.")
    total = np.zeros((scores.k, scores.k))
    for size in range(1, len(ways) + 1):
        for subset in itertools.combinations(ways, size):
            codes = intersection(subset)
            count = int(codes.max()) + 1
            if count == 1:
                raise DataError("Clustered standard errors need at least two clusters in each column.")
            factor = (-1) ** (size + 1) * count / (count - 1)
            total += factor * sum(totals.T @ totals for totals in scores.cluster_totals(codes))
    return total


def _are_names(fit: Fit, clusters: list[object]) -> bool:
    """Whether a list holds the names of columns, and not a key for each row."""
    rows = fit.account.rows if fit.account else fit.n
    return len(clusters) < min(rows, _MOST_WAYS + 1) and all(isinstance(one, str) for one in clusters)


def sandwich(fit: Fit, clusters: object) -> np.ndarray:
    """(k, k) on the natural scale: HC0, or with G clusters its analogue times G / (G - 1)."""
    model, theta = fit.model, fit.estimates.theta
    if fit.method == "moments":
        raise DataError("A sandwich covariance needs a maximum of the likelihood. Fit with method='mle'.")
    peak = Peak(model, fit.estimates)
    with np.errstate(all="ignore"):  # the score of a parameter on an edge may be infinite
        scores = model.scores(theta[0])
        bread = peak.cov
        meat = scores.products() if clusters is None else _clustered_products(fit, scores, clusters)
        held = bread[0].diagonal() == 0
        meat[held], meat[:, held] = 0, 0
        cov = model.natural_covariance(theta, bread @ meat @ bread)[0]
    negative = cov.diagonal() < 0  # as the differences of a multiway sum can leave it
    return np.where(np.isnan(fit.estimates.cov[0]) | negative | negative[:, None], np.nan, cov)
