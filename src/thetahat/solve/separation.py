"""Directions of endless ascent in a regression: separated classes, groups of zero counts, groups with no event.

A row's likelihood may rise to a limit as its predictor goes one way. A direction in which every row moves that way or
not at all, and some row moves, proves that there is no maximum. A linear programme finds one, with few columns.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from thetahat.likelihood.regression.matrix import Block
from thetahat.likelihood.regression.model import RegressionModel

_MOST_ROUNDS = 60
_FAR = 100.0  # in a column scaled to about 1
_SLACK = 1e-11  # a row that moves the wrong way by less than this, in columns scaled to about 1, is rounding


class Separation(NamedTuple):
    direction: np.ndarray  # (k,): how each coefficient moves, in units of its column's scale
    moved: np.ndarray  # (rows,): whether a row's predictor runs off


def _ways(model: RegressionModel, theta: np.ndarray, a: int) -> np.ndarray:
    """By row, 1 or -1 if its likelihood rises to a limit as predictor `a` goes that way, and else 0."""
    assert model.linking
    response, table = model.passes.response, model.predictors(theta)
    far = 1e30 if model.linking.links[response.names[a]].low == -np.inf else 200.0
    ways = np.zeros(response.size)
    for rows in model.passes.slices:
        predictors = list(table[:, None, rows])
        predictors[a] = predictors[a].clip(-far / 2, far / 2) + np.array([[-2 * far], [-far], [0], [far], [2 * far]])
        values = response.jets(predictors, response.at(np.zeros(1, dtype=int), rows), 1)[0]
        for way, (limit, near, here, *beyond) in ((-1, values), (1, values[::-1])):
            rises = (np.abs(limit - near) < 1e-9) & (near >= here - 1e-9) & ~(np.fmax(*beyond) > here + 1e-9)
            ways[rows][rises] = way
    return ways


class _Cone:
    """The directions of some predictors, all with one design, in which no row does worse.

    Constraint (i, c) is that sum(signs(i, c) * the predictors of row i) is at least 0, or equals 0 if `tied[i]`.
    """

    def __init__(self, model: RegressionModel, theta: np.ndarray, own: range) -> None:
        self.design, self.count = model.designs[own[0]], len(own)
        self.slices = model.passes.slices
        if model.linking:
            ways = _ways(model, theta, own[0])
            self.tied, self.ways = ways == 0, np.where(ways == 0, 1, ways)
        else:
            self.classes = model.sample.x.astype(int)
            self.tied = np.zeros(len(self.classes), dtype=bool)
        self.is_softmax = model.linking is None

    def _rows(self, rows: slice | np.ndarray) -> Block:
        """Each of about unit size, which changes no sign. Else a far row's rounding would outweigh the others."""
        block = self.design.standardised(rows)
        sizes = np.abs(block.dense).max(axis=1, initial=0)
        if not (sizes > _FAR).any():
            return block
        return block.scaled(1 / np.maximum(sizes / _FAR, 1))

    def margins(self, direction: np.ndarray) -> np.ndarray:
        """(constraints of a row, rows), for (predictors, columns) in stored order."""
        moves = np.empty((self.count, len(self.tied)))
        for rows in self.slices:
            moves[:, rows] = self._rows(rows).times(direction)
        if not self.is_softmax:
            return moves * self.ways
        moves = np.vstack([np.zeros(moves.shape[1]), moves])
        return moves[self.classes, np.arange(moves.shape[1])] - moves

    def shortfalls(self, margins: np.ndarray) -> np.ndarray:
        """By how much each constraint is broken."""
        return np.where(self.tied, np.abs(margins), -margins)

    def signs(self, rows: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """(constraints, predictors)."""
        if not self.is_softmax:
            return self.ways[rows, None]
        classes = np.arange(1, self.count + 1)
        return (self.classes[rows, None] == classes) - 1.0 * (rivals[:, None] == classes)

    def total(self) -> np.ndarray:
        """The sum of the margins, as a linear function."""
        if self.is_softmax:
            signs = (self.count + 1.0) * (self.classes == np.arange(1, self.count + 1)[:, None]) - 1
        else:
            signs = np.where(self.tied, 0, self.ways)[None]
        return np.ravel(sum(self._rows(rows).transposed(signs[:, rows]) for rows in self.slices))

    def constraints(self, rows: np.ndarray, rivals: np.ndarray) -> Any:
        from scipy import sparse

        block = self._rows(rows)
        parts = [np.ones((len(rows), int(block.intercept))), block.dense, block.sparse]
        table = sparse.hstack([sparse.csr_array(part) for part in parts if part is not None])
        table = sparse.hstack([sparse.diags_array(sign) @ table for sign in self.signs(rows, rivals).T], format="csr")
        return sparse.vstack([table, -table[self.tied[rows]]])

    def seeds(self) -> np.ndarray:
        """For each sparse column, a row of each kind, so that a factor's levels need no round each."""
        matrix = self.design.matrix
        if matrix.sparse is None:
            return np.arange(min(matrix.size, 50))
        entries = (matrix.sparse if matrix.rows is None else matrix.sparse[matrix.rows]).tocoo()
        rows, columns = entries.row[entries.data != 0], entries.col[entries.data != 0].astype(np.int64)
        kinds = self.classes if self.is_softmax else np.where(self.tied, 0, self.ways).astype(int) + 1
        return np.unique(rows[np.unique(columns * (self.count + 3) + kinds[rows], return_index=True)[1]])


def _search(cone: _Cone, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Maximise the total margin over directions of unit L1 norm, adding the constraints that prove to matter."""
    from scipy import sparse
    from scipy.optimize import linprog

    total, width = cone.total(), len(cone.design.scale)
    if not np.abs(total).max() > 0:
        return None
    cost = np.ones((cone.count, width))
    cost[:, 0] = 1e-3 if cone.design.matrix.intercept else 1
    rivals = cone.count + 1 if cone.is_softmax else 1
    seeds = cone.seeds()
    table = cone.constraints(seeds.repeat(rivals), np.tile(np.arange(rivals), len(seeds)))
    box = np.column_stack([np.zeros(2 * len(total)), np.where(np.concatenate([high, -low]) == np.inf, np.inf, 0)])
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    for _ in range(_MOST_ROUNDS):
        limits = sparse.vstack([sparse.hstack([-table, table]), sparse.csr_array(np.tile(cost.ravel(), 2)[None])])
        room = np.append(np.zeros(table.shape[0]), 1)
        found = linprog(np.concatenate([-total, total]), limits, room, bounds=box, method="highs-ds", options=options)
        if found.status != 0 or -found.fun < 1e-8:
            return None
        direction = np.subtract(*found.x.reshape(2, cone.count, width))
        direction /= np.abs(direction).max()
        margins = cone.margins(direction)
        wrong = cone.shortfalls(margins)
        worst, by_row = wrong.argmax(axis=0), wrong.max(axis=0)
        if by_row.max() <= _SLACK:
            return (direction, margins.max(axis=0) > 1e3 * _SLACK) if margins.max() > 1e-7 else None
        rows = np.argsort(-by_row)[: min(4 * len(total) + 100, np.count_nonzero(by_row > _SLACK))]
        table = sparse.vstack([table, cone.constraints(rows, worst[rows])])
    return None


def _cones(model: RegressionModel) -> Iterator[tuple[range, slice]]:
    """The predictors that are searched together, and their coordinates."""
    for own in [range(a, a + 1) for a in range(model.modelled)] if model.linking else [range(model.modelled)]:
        yield own, slice(model.spans[own[0]].start, model.spans[own[-1]].stop)


def shortfalls(model: RegressionModel, theta: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the direction of a `Separation` of other rows: how far each of these moves the wrong way, and `moved`."""
    own, span = next(pair for pair in _cones(model) if direction[pair[1]].any())
    cone = _Cone(model, theta, own)
    margins = cone.margins(cone.design.matrix.in_stored_order(direction[span].reshape(len(own), -1)))
    return cone.shortfalls(margins).max(axis=0), margins.max(axis=0) > 1e3 * _SLACK


def separation(model: RegressionModel, theta: np.ndarray) -> Separation | None:
    """For a batch of one, a direction of endless ascent from (k,) coordinates, if there is one of this kind."""
    if model.setting.firth or (model.linking and not model.linking.family.support.discrete and model.sample.is_plain):
        return None
    low, high = model.lower[0].copy(), model.upper[0].copy()
    for places, _ in model.setting.groups:
        low[places] = high[places] = 0
    for own, span in _cones(model):
        matrix = model.designs[own[0]].matrix
        ends = (matrix.in_stored_order(end[span].reshape(len(own), -1)).ravel() for end in (low, high))
        with np.errstate(all="ignore"):
            found = _search(_Cone(model, theta, own), *ends)
        if found:
            direction = np.zeros(len(theta))
            direction[span] = matrix.in_model_order(found[0]).ravel()
            return Separation(np.where(np.abs(direction) > 1e-9, direction, 0), found[1])
    return None
