"""Sandwich covariances, which hold when the family is wrong or rows are correlated within clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.errors import DataError, refuse_lazy
from thetahat.inference.peak import Peak
from thetahat.inputs.account import Account
from thetahat.inputs.keys import factorise, key_columns
from thetahat.inputs.pairing import paired
from thetahat.likelihood.regression.model import RegressionModel

if TYPE_CHECKING:
    from thetahat.fitting.result import Fit

_MOST_CELLS = 1 << 22  # clusters times parameters held at once


def _cluster_codes(fit: Fit, clusters: Any, size: int) -> np.ndarray:
    """For each fitted row. `clusters` has an entry for each of them, or for each row that was given."""
    refuse_lazy(clusters, "clusters")
    if isinstance(clusters, str):
        raise DataError(f"A fit keeps no frame, so pass the column itself: clusters=data[{clusters!r}].")
    account = fit.account or Account()
    if fit.model.kind == "sample" and account.rows > size:
        raise DataError("th.compare merged the equal rows of this fit, so they have no clusters. Use th.fit.")
    if (used := account.used) is None:
        paired({"clusters": clusters}, account.indexes)
        codes = factorise(clusters, size, "clusters")[0]
    elif len(key_columns(clusters)[0]) == size:
        paired({"clusters": clusters}, {name: index[used] for name, index in account.indexes.items()})
        codes = factorise(clusters, size, "clusters")[0]
    else:
        paired({"clusters": clusters}, account.indexes)
        codes = factorise(clusters, account.given, "clusters")[0][used]
    if codes.min() < 0:
        raise DataError("A fitted row has no cluster. Give every row one, or fit without those that lack it.")
    codes = np.unique(codes, return_inverse=True)[1]
    if codes.max() == 0:
        raise DataError("Clustered standard errors need at least two clusters.")
    return codes


def sandwich(fit: Fit, clusters: Any) -> np.ndarray:
    """(k, k) on the natural scale: HC0, or with G clusters its analogue times G / (G - 1)."""
    from scipy.sparse import csr_array

    model, theta = fit.model, fit.estimates.theta
    if fit.method == "moments":
        raise DataError("A sandwich covariance needs a maximum of the likelihood. Fit with method='mle'.")
    if isinstance(model, RegressionModel):
        model.require_hessian()
        size, weights, whole = model.rows, model.sample.weights, None
    else:
        whole, weights = model.scores(theta[0])
        size = len(whole)

    def blocks() -> Any:
        return model.score_blocks(theta[0]) if isinstance(model, RegressionModel) else [(slice(0, size), whole)]

    weights, k = np.ones(size) if weights is None else weights, theta.shape[1]
    meat = np.zeros((k, k))
    if clusters is None:
        for rows, scores in blocks():
            meat += (scores.T * weights[rows]) @ scores
    else:
        codes = _cluster_codes(fit, clusters, size)
        count, step = int(codes.max()) + 1, max(_MOST_CELLS // k, size // 4 + 1)
        for first in range(0, count, step):
            totals = np.zeros((min(step, count - first), k))
            for rows, scores in blocks():
                inside = np.flatnonzero((codes[rows] >= first) & (codes[rows] < first + step))
                seen, places = np.unique(codes[rows][inside] - first, return_inverse=True)
                totals[seen] += csr_array((weights[rows][inside], (places, inside)), (len(seen), len(scores))) @ scores
            meat += totals.T @ totals * (count / (count - 1))
    bread = Peak(model, fit.estimates).cov
    held = bread[0].diagonal() == 0
    meat[held], meat[:, held] = 0, 0
    with np.errstate(all="ignore"):
        return np.where(
            np.isnan(fit.estimates.cov[0]), np.nan, model.natural_covariance(theta, bread @ meat @ bread)[0]
        )
