"""Adaptive integrals and sums of a density that is given by its logarithm, for a batch of problems.

A result is a "measure": an array whose first entry is the log of the mass, and whose others are the means, under that
mass, of any extra formulas. Measures never underflow, so a far tail keeps its digits.
"""

import functools
import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np
from numpy.polynomial import chebyshev, legendre

from thetahat.families.axis import EPSILON, REACH, Axis, Extras, alike_ends
from thetahat.families.piecewise import Piecewise
from thetahat.symbolic.expr import Expr

_POINTS = 17
_NODES = chebyshev.chebpts2(_POINTS)  # they include the ends, so a narrow peak on an edge is seen
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _POINTS - 1))
_WEIGHTS = np.diff(chebyshev.chebval([-1, 1], chebyshev.chebint(_TO_SERIES)))[:, 0]
_GAUSS = legendre.leggauss(10)
_BERNOULLI = ("1/6", "-1/30", "1/42", "-1/30", "5/66", "-691/2730", "7/6", "-3617/510")
_TOLERANCE = 1e-9  # of the last terms of a panel's series; its integral is some digits better
_DEPTH = 18.0  # a tail down to exp(-_DEPTH) of the whole is as accurate as the whole
_MOST_PANELS, _MOST_ROUNDS, _BLOCK = 1500, 70, 2048
MANY_POINTS = 2000  # under one density; they are read from a table


def _nothing(formula: Expr) -> tuple[Expr, ...]:
    return ()


@functools.cache
def _euler_maclaurin() -> np.ndarray:
    """Row k, times step**(2k + 1), corrects the weights of an integral towards those of a sum with that step."""
    return np.array(
        [
            np.diff(chebyshev.chebval([-1, 1], chebyshev.chebder(_TO_SERIES, 2 * k + 1)))[:, 0]
            * float(Fraction(number) / math.factorial(2 * k + 2))
            for k, number in enumerate(_BERNOULLI)
        ]
    )


def _rule(discrete: bool, a: np.ndarray, b: np.ndarray, checked: bool) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for each range (a, b]. A long sum is that of the polynomial through its nodes."""
    a, b = a[:, None], b[:, None]
    if not discrete:
        nodes, weights = (_NODES, _WEIGHTS) if checked else _GAUSS
        return a + (b - a) * ((nodes + 1) / 2), (b - a) / 2 * weights
    step = 2 / np.maximum(b - a - 1, 1)
    weights = _WEIGHTS / step + step ** np.arange(1, 16, 2) @ _euler_maclaurin() + (np.abs(_NODES) == 1) / 2
    each, short = a + np.arange(1, _POINTS + 1), b - a <= _POINTS
    nodes = np.where(short, np.minimum(each, b), a + 1 + (b - a - 1) * ((_NODES + 1) / 2))
    return nodes, np.where(short, each <= b, weights)


def _merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The measure of the union of two ranges."""
    out = np.empty(first.shape)
    out[0] = np.logaddexp(first[0], second[0])
    if len(out) > 1:
        shares = np.nan_to_num(np.exp(np.array([first[0], second[0]]) - out[0]))
        out[1:] = first[1:] * shares[0] + second[1:] * shares[1]
    return out


def _running(measures: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """For each panel, the measure of all earlier panels of its problem."""
    out = np.zeros(measures.shape)
    out[:, 1:] = measures[:, :-1]
    out[0, np.flatnonzero(np.diff(owner, prepend=-1))] = -np.inf
    step = 1
    while len(later := np.flatnonzero(owner[step:] == owner[:-step]) + step):
        out[:, later] = _merge(out[:, later - step], out[:, later])
        step *= 2
    return out


class Mesh:
    """Panels (a, b] that resolve each problem's density, in order. `diverges` marks problems of infinite mass."""

    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self._sums: dict[Extras, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self._tables: dict[Extras, Piecewise] = {}
        edges = axis.edges()
        every = np.arange(len(edges))
        heights = axis.terms(every, np.maximum(edges, axis.low) if axis.discrete else edges, _nothing)[0][0]
        if axis.discrete:
            heights += np.log(np.abs(edges - axis.centre) + 1)
        top = heights.max(axis=1, keepdims=True)
        matters, ends = heights >= top - _DEPTH - 45, (heights[:, [0, -1]] >= top - _DEPTH) & (top > -np.inf)
        self.diverges = (ends & np.isinf(np.hstack([axis.low, axis.high])) if axis.discrete else ends).any(axis=1)
        self.diverges |= axis.runs_off
        kept = (matters[:, 1:] | matters[:, :-1]) & (edges[:, 1:] > edges[:, :-1])
        kept[~kept.any(axis=1), 0] = True
        self.owner, self.a, self.b = self._refined(np.nonzero(kept)[0], edges[:, :-1][kept], edges[:, 1:][kept])
        self._firsts = np.searchsorted(self.owner, np.arange(len(edges) + 1))

    def _refined(self, owner: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
        axis, count = self.axis, len(self.diverges)
        mass, error = self._measure(owner, a, b, _nothing, checked=True)
        for _ in range(_MOST_ROUNDS):
            top = np.full(count, -np.inf)
            np.maximum.at(top, owner, mass)
            split = error > math.log(_TOLERANCE) + np.maximum(mass, top[owner] - _DEPTH - 5)
            split &= ((np.bincount(owner) < _MOST_PANELS) & ~self.diverges)[owner]
            if not split.any():
                break
            who, left, right = owner[split], a[split], b[split]
            origin, unit = (axis.centre[who, 0], axis.width[who, 0]) if axis.discrete else (0, 4)
            ends = np.arcsinh((np.array([left, right]) - origin) / unit)
            middle = np.where(ends[1] - ends[0] > 1, origin + unit * np.sinh(ends.mean(axis=0)), left / 2 + right / 2)
            middle = np.floor(middle) if axis.discrete else middle
            halves = np.tile(who, 2), np.concatenate([left, middle]), np.concatenate([middle, right])
            new = (*halves, *self._measure(*halves, _nothing, checked=True))
            owner, a, b, mass, error = (
                np.concatenate([old[~split], more]) for old, more in zip((owner, a, b, mass, error), new, strict=True)
            )
        order = np.lexsort((b, a, owner))
        return owner[order], a[order], b[order]

    def _measure(
        self, who: np.ndarray, a: np.ndarray, b: np.ndarray, extras: Extras, checked: bool = False
    ) -> np.ndarray:
        """The measure of each range; if `checked`, its log mass and the log of a bound on the error."""
        parts = []
        for start in range(0, max(len(who), 1), _BLOCK):
            part = slice(start, start + _BLOCK)
            nodes, weights = _rule(self.axis.discrete, a[part], b[part], checked)
            terms, at = self.axis.terms(who[part], nodes, extras)
            top = np.maximum(terms[0].max(axis=1), -1e308)
            density = np.exp(terms[0] - top[:, None])
            masses = density * weights
            total = np.abs(masses.sum(axis=1))
            out = [top + np.log(total)]
            if checked:
                length = (b - a)[part]
                rest = np.abs(density @ _TO_SERIES[-2:].T).sum(axis=1)
                # Rounding, of x and of the log-density, that no finer panel would remove.
                spacings = np.abs(at).max(axis=1) / np.abs(at[:, -1] - at[:, 0]) + np.abs(a[part]) / length
                noise = np.abs(top) + np.where(spacings < np.inf, spacings, 0) * np.ptp(density, axis=1)
                noise += self.axis.continued_for(who[part], a[part], b[part])
                settled = (rest < 4 * EPSILON * noise) | (length <= 32 * EPSILON * np.abs(a[part]))
                settled |= self.axis.discrete & (length <= _POINTS)
                out.append(np.where(settled, -np.inf, top + np.log(rest * length)))
            elif len(terms) > 1:
                terms[~np.isfinite(terms)] = 0  # overflow where the density has long vanished
                out += list(np.einsum("kmn,mn->km", terms[1:], masses) / np.where(total > 0, total, 1))
            parts.append(out)
        return np.hstack(parts)

    def sums(self, extras: Extras) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By panel, the measure of all below it and of all above it; by problem, that of the whole."""
        if extras not in self._sums:
            each = self._measure(self.owner, self.a, self.b, extras)
            before, after = _running(each, self.owner), _running(each[:, ::-1], self.owner[::-1])[:, ::-1]
            whole = _merge(each[:, self._firsts[:-1]], after[:, self._firsts[:-1]])
            whole[0, self.diverges] = np.inf
            self._sums[extras] = before, after, whole
        return self._sums[extras]

    def _near(self, who: np.ndarray, s: np.ndarray, extras: Extras) -> np.ndarray:
        """The measures below and above each position, as (2, measure, points). They hold down to _DEPTH."""
        before, after, whole = self.sums(extras)
        # Complex numbers sort by their real parts first.
        panel = np.searchsorted(self.owner + 1j * self.b, who + 1j * np.clip(s, -1e300, 1e300))
        panel = np.minimum(panel, self._firsts[who + 1] - 1)
        a, b, lower = self.a[panel], self.b[panel], (before[0] < after[0])[panel]
        s = np.clip(s, a, b)
        piece = self._measure(who, np.where(lower, a, s), np.where(lower, s, b), extras)
        small, whole = _merge(np.where(lower, before[:, panel], after[:, panel]), piece), whole[:, who]
        share = np.exp(small[0] - whole[0])
        other = np.vstack([whole[0] + np.log1p(-share), (whole[1:] - share * small[1:]) / (1 - share)])
        if len(most := np.flatnonzero(share > 0.9)):  # the difference would lose digits
            left, i = lower[most], panel[most]
            piece = self._measure(who[most], np.where(left, s[most], a[most]), np.where(left, b[most], s[most]), extras)
            other[:, most] = _merge(np.where(left, after[:, i], before[:, i]), piece)
        return np.where(lower, [small, other], [other, small])

    def _table(self, extras: Extras) -> Piecewise:
        """`_near` for a single problem, by the asinh of the position."""

        def sample(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = self._near(np.zeros(len(t), dtype=int), np.sinh(t), extras)
            sizes = np.abs(found) + np.abs(found).mean(axis=2, keepdims=True)
            sizes[:, 0] = 1  # an error in a logarithm is relative already
            return found, 1e-12 * sizes

        if extras not in self._tables:
            before, after, whole = self.sums(extras)
            first, last = (int((side[0] < whole[0] - _DEPTH / 2).sum()) for side in (before, after))
            ends = np.arcsinh([self.a[max(first - 1, 0)], self.b[-max(last, 1)]])
            self._tables[extras] = Piecewise(sample, ends[0], ends[1], cells=96, terms=8)
        return self._tables[extras]

    def tails(self, who: np.ndarray, at: np.ndarray, extras: Extras) -> np.ndarray:
        """The measures of x <= at and of x > at, as (2, measure, points). `who` has one entry, or one a point."""
        axis, whole = self.axis, self.sums(extras)[2]
        low, high, depth = axis.low[who, 0], axis.high[who, 0], whole[0, who] - _DEPTH
        at = np.floor(at) if axis.discrete else at
        s = axis.position(who, np.clip(at, low - axis.discrete, high)[:, None])[:, 0]
        who = np.broadcast_to(who, at.shape)
        if len(self.diverges) == 1 and len(at) >= MANY_POINTS and not axis.discrete:
            out = self._table(extras)(np.arcsinh(s)).reshape(2, -1, len(at))
            if len(rest := np.flatnonzero(np.isnan(out[0, 0]))):
                out[:, :, rest] = self._near(who[rest], s[rest], extras)
        else:
            out = self._near(who, s, extras)
        for side, (start, end) in enumerate(((low, at), (at + axis.discrete, high))):
            empty = start > end if axis.discrete else start >= end
            empty |= np.isinf(at) & (start == end)
            if len(far := np.flatnonzero((out[side, 0] < depth) & ~empty)):  # each a problem of its own
                values = {name: v[who[far]] for name, v in axis.values.items()}
                ends = np.broadcast_arrays(start, end)
                found = integrals(axis.formula, values, ends[0][far], ends[1][far], axis.discrete, extras)
                sound = found[0] < whole[0, who[far]]  # not so where the density has no digits left
                out[side][:, far[sound]] = found[:, sound]
            if empty.any():
                out[side, 0, empty], out[1 - side][:, empty] = -np.inf, whole[:, who[empty]]
        return out


def mesh(
    formula: Expr, values: Mapping[str, np.ndarray], low: np.ndarray, high: np.ndarray, discrete: bool, reach: float
) -> Mesh:
    """The last few meshes are kept, since values, derivatives and blocks of rows come in separate calls."""
    return _mesh(formula, tuple(values), np.array([low, high, *values.values()]).tobytes(), discrete, reach)


@functools.lru_cache(maxsize=12)
def _mesh(formula: Expr, names: tuple[str, ...], table: bytes, discrete: bool, reach: float) -> Mesh:
    low, high, *values = np.frombuffer(table).reshape(2 + len(names), -1)
    return Mesh(Axis(formula, dict(zip(names, values, strict=True)), low, high, discrete, reach))


def integrals(
    formula: Expr,
    values: Mapping[str, np.ndarray],
    low: np.ndarray,
    high: np.ndarray,
    discrete: bool,
    extras: Extras,
    reach: float = REACH,
) -> np.ndarray:
    """The measure of exp(formula) from low to high. Values and ends have one entry a problem."""
    out = np.full((1 + len(extras(formula)), len(low)), np.nan)
    for some in alike_ends(low, high):
        own = {name: v[some] for name, v in values.items()}
        out[:, some] = mesh(formula, own, low[some], high[some], discrete, reach).sums(extras)[2]
    return out
