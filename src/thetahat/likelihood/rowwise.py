"""What inference needs of single rows, for a sample or a regression alike.

A row's log-likelihood depends on a few predictors: the solver's coordinates in a sample, and weighted sums of them in
a regression. `values` gives each predictor as one number a row.
"""

import functools
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from thetahat.families.base import Family
from thetahat.families.tails import log_tails
from thetahat.kernels.rows import rows
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.scores import RowScores
from thetahat.likelihood.space import space_of
from thetahat.likelihood.terms import parts, row_formula
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import Expr, substitute
from thetahat.symbolic.functions import exp


class Linking(Hashable, Protocol):
    """A family's parameters as formulas in the predictors."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def linked(self, formula: Expr) -> Expr: ...


class RowLaw(NamedTuple):
    """The distributions of the rows of m samples. Rows with the same one may be merged."""

    family: Family
    linking: Linking
    values: Mapping[str, np.ndarray]  # each predictor, and any trials: (m * rows,)
    weights: np.ndarray  # (m, rows)
    design: np.ndarray  # (rows, predictors, k): the derivatives of the predictors by the coordinates


def _with_slopes(formula: Expr, linking: Linking) -> tuple[Expr, ...]:
    linked = linking.linked(formula)
    return linked, *(derivative(linked, name) for name in linking.names)


@functools.lru_cache(maxsize=1024)
def _slopes(family: Family, linking: Linking, kind: str) -> tuple[Expr, ...]:
    return _with_slopes(row_formula(family, kind), linking)


def _on_rows(formulas: tuple[Expr, ...], values: Mapping[str, Any], size: int) -> np.ndarray:
    found = rows(*formulas)(values)
    return found if found.shape[1:] == (size,) else np.broadcast_to(found.reshape(len(found), -1), (len(found), size))


def row_slopes(family: Family, linking: Linking, sample: Sample, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """(1 + predictors, rows): each row's log-likelihood, then its derivatives."""
    if sample.is_plain:
        return _on_rows(_slopes(family, linking, "exact"), _columns(sample, values), len(sample.x))
    total = np.zeros((1 + len(linking.names), len(sample.x)))
    for part in parts(family, sample):
        own = np.arange(len(sample.x)) if part.mask is None else np.flatnonzero(part.mask)
        columns = sample.segments({**values, **part.columns}, part.mask).columns
        total[:, own] += part.sign * _on_rows(_slopes(family, linking, part.kind), columns, len(own))
    return total


def sample_scores(family: Family, sample: Sample, theta: np.ndarray) -> RowScores:
    """For one sample with no covariates, at (k,) coordinates."""
    space = space_of(family)
    values = space.by_name(np.broadcast_to(theta, (len(sample.x), len(theta))))
    return RowScores.of(row_slopes(family, space, sample, values)[1:].T, sample.weights)


def _columns(sample: Sample, values: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {**values, "x": sample.x, "trials": sample.trials}


@functools.lru_cache(maxsize=256)
def _pivotal(family: Family, linking: Linking) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
    """How a value moves with each predictor at a fixed quantile; the log-density's slope in x, with its derivatives.

    For a linear count these are the move of its mean, and the log-density's step from 0 to 1.
    """
    density = family.log_density
    if family.support.discrete:
        step = substitute(density, {"x": 1}) - substitute(density, {"x": 0})
        return _with_slopes(family.moments[0], linking)[1:], _with_slopes(step, linking)
    log_cdf, log_sf = log_tails(family)
    width = linking.linked(exp(log_cdf + log_sf - density))
    moves = tuple(-width * slope for slope in _with_slopes(log_cdf - log_sf, linking)[1:])
    return moves, _with_slopes(derivative(density, "x"), linking)


def tangent_rows(
    family: Family,
    linking: Linking,
    sample: Sample,
    values: Mapping[str, np.ndarray],
    fitted: Mapping[str, np.ndarray],
    pivotal: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows' terms of the canonical parameter that r* needs, which is the sum of direction * height.

    Returns the (predictors, rows) directions, weights included, then the (1 + predictors, rows) heights with their
    derivatives, at `values` and at `fitted`. Exact values move along their pivots (Fraser, Reid and Wu, 1999);
    otherwise the scores stand in for the directions and the log-likelihoods for the heights (Severini, 1999).
    """
    if pivotal and sample.is_plain and (not family.support.discrete or family.linear_in_count):
        moves, heights = _pivotal(family, linking)
        both = _on_rows(moves + heights, _columns(sample, fitted), len(sample.x))
        directions, top = both[: len(moves)], both[len(moves) :]
        here = _on_rows(heights, _columns(sample, values), len(sample.x))
    else:
        here, top = (row_slopes(family, linking, sample, at) for at in (values, fitted))
        directions = top[1:]
    return directions if sample.weights is None else directions * sample.weights, here, top
