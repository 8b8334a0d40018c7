"""Firth's penalty, half the log-determinant of the information, for models whose Hessian holds no response."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from thetahat.kernels.rows import Rows
from thetahat.likelihood.model import unpack
from thetahat.likelihood.regression.passes import Passes
from thetahat.likelihood.regression.responses import FamilyResponse, class_probabilities
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import Expr, symbol

_EXACT_WORK = 3e8  # rows times coordinates cubed, up to which the penalty's own curvature is worth computing


@functools.lru_cache(maxsize=16)
def _variance_slopes(variance: Expr, name: str) -> Rows:
    first = derivative(variance, name)
    return Rows([symbol("_weight") * first, symbol("_weight") * derivative(first, name)])


def _one_predictor(
    passes: Passes, theta: np.ndarray, sample: int, root: np.ndarray, jet: np.ndarray, exact: bool
) -> None:
    """Add the penalty's derivatives. A row's information is its variance, and root @ root.T inverts their sum."""
    response, (design,), k = passes.response, passes.designs, passes.k
    assert isinstance(response, FamilyResponse)
    (name,), exact = response.names, exact and response.size * k**3 <= _EXACT_WORK
    kernel = _variance_slopes(response.form.linked(response.form.family.moments[1]), name)
    cubes = np.zeros((k, k * k if exact else 0))
    for rows in design.matrix.slices(k * k if exact else k // 4):
        table = design.table(rows)
        predictor = table @ theta + (0 if passes.offset is None else passes.offset[rows])
        data = {"_weight": 1.0, **response.at(np.array([sample]), rows), name: predictor[None]}
        (first,), (second,) = kernel(data)
        white = table @ root
        spread = np.einsum("ij,ij->i", white, white)
        jet[1 : 1 + k] += (first * spread) @ table / 2
        if exact:
            jet[1 + k :] += ((table.T * (second * spread)) @ table).ravel() / 2
            cubes += (table.T * first) @ (white[:, :, None] * white[:, None]).reshape(len(white), -1)
    jet[1 + k :] -= (cubes @ cubes.T).ravel() / 2


def _softmax(passes: Passes, theta: np.ndarray, sample: int, root: np.ndarray, jet: np.ndarray) -> None:
    """Add the penalty's gradient, and the curvature of the likelihood's own weights raised by each row's leverage."""
    design, count, k = passes.designs[0], len(passes.designs), passes.k
    roots, hessian = root.reshape(count, -1, k), jet[1 + k :].reshape(k, k)
    for rows in design.matrix.slices(k * (count + 1)):
        table = design.table(rows)
        shares = class_probabilities(list(theta.reshape(count, -1) @ table.T))[0]
        white = np.concatenate([np.zeros((1, len(table), k)), table @ roots])
        white -= np.einsum("ci,cik->ik", shares, white)
        weights = passes.response.at(np.array([sample]), rows).get("_weight", 1.0)
        leverage = weights * shares * np.einsum("cik,cik->ci", white, white)
        total = leverage.sum(axis=0)
        jet[1 : 1 + k] += ((leverage - shares * total)[1:] @ table).ravel() / 2
        spread = (shares[1:, None] * table.T).reshape(k, -1)
        hessian += (spread * total) @ spread.T / 2
        for share, span in zip(shares[1:], passes.spans, strict=True):
            hessian[span, span] -= (table.T * (share * total)) @ table / 2


def penalty_slopes(
    passes: Passes, theta: np.ndarray, sample: int, root: np.ndarray, jet: np.ndarray, exact: bool = True
) -> None:
    """Add the penalty's derivatives to a jet. Unless `exact`, what is added is a sum over the rows."""
    if isinstance(passes.response, FamilyResponse):
        _one_predictor(passes, theta, sample, root, jet, exact)
    else:
        _softmax(passes, theta, sample, root, jet)


def with_firth(
    passes: Passes, theta: np.ndarray, which: np.ndarray, add: Callable[..., None] = penalty_slopes
) -> np.ndarray:
    """The jets of the penalised likelihood. Where the Hessian is approximate, it only slows the ascent."""
    jets = passes(theta, which)
    for jet, hessian, point, sample in zip(jets, unpack(jets, passes.k)[2], theta, which, strict=True):
        try:
            factor = np.linalg.cholesky(-hessian)
        except np.linalg.LinAlgError:
            jet[0] = -np.inf
        else:
            jet[0] += np.log(factor.diagonal()).sum()
            add(passes, point, sample, np.linalg.inv(factor).T, jet)
    return jets
