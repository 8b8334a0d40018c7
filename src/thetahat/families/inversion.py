"""Solve P(X <= x) = q for x. Many probabilities under one distribution are read from a table, which is checked."""

import functools

import numpy as np

from thetahat.families.axis import EPSILON, REACH, Axis, alike_ends
from thetahat.families.base import Family, Values
from thetahat.families.numerical import distinct
from thetahat.families.tails import log_tails
from thetahat.kernels.rows import evaluate, rows

_CELLS, _SPAN = 2048, 3.5  # of the table, whose levels run from -_SPAN to _SPAN; that is q from 7e-8 to 1 - 7e-8
_ROUGH = 64  # levels this far apart are solved first, to guide the rest
_TABLE_FROM = 3000  # probabilities
_BLOCK = 16384


def _level(q: np.ndarray) -> np.ndarray:
    """A scale for probabilities on which Newton's method does well in light and in heavy tails."""
    return np.arcsinh(np.log(q / (1 - q)))


def _axis(family: Family, values: dict[str, np.ndarray], low: np.ndarray, high: np.ndarray) -> Axis:
    return Axis(family.log_density, values, low, high, family.support.discrete, REACH)


def _ends(family: Family, values: dict[str, np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    low, high = (np.broadcast_to(end, count) for end in rows(*family.support.ends)(values))
    return low, high


def _solve(
    family: Family, axis: Axis, who: np.ndarray, levels: np.ndarray, guide: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The position s of each level and its derivative by the level, by Newton's method within a shrinking bracket.

    `guide` holds, for each level, a start and a first bracket.
    """
    formulas = rows(*log_tails(family), family.log_density)
    s, low, high = np.repeat([[0], [-1e25], [1e25]], len(who), axis=1) if guide is None else guide
    rate, moved, left = np.zeros(len(who)), np.full(len(who), np.inf), np.arange(len(who))
    for _ in range(200):
        here = s[left]
        at, stretch = axis.place(who[left], here[:, None])
        log_cdf, log_sf, log_density = formulas({**axis.given(who[left]), "x": at})[:, :, 0]
        odds = log_cdf - log_sf
        miss = np.arcsinh(odds) - levels[left]
        below = np.where(np.isnan(miss), here < 0, miss < 0)
        a, b = low[left], high[left] = np.where(below, here, low[left]), np.where(below, high[left], here)
        rate[left] = np.hypot(1, odds) * np.exp(log_cdf + log_sf - log_density - stretch[:, 0])
        step = -miss * rate[left]
        reach = 3 * (1 + np.abs(here))
        trusted = (here + step >= a) & (here + step <= b) & (rate[left] > 0) & (np.abs(miss) < 0.9 * moved[left])
        step = np.where(trusted, step, np.sinh((np.arcsinh(a) + np.arcsinh(b)) / 2) - here).clip(-reach, reach)
        s[left], moved[left] = here + step, np.where(trusted, np.abs(miss), np.inf)
        done = trusted & (np.abs(miss) < 1e-8)
        if not trusted.all():  # the bracket may be down to neighbouring floats
            first, last = axis.place(who[left], np.stack([a, b], axis=1))[0].T
            done |= (b - a <= 4 * EPSILON * (1 + np.abs(here))) | (last <= np.nextafter(first, np.inf))
        if not len(left := left[~done]):
            break
    return s, rate


def _count(family: Family, axis: Axis, who: np.ndarray, q: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The least count in (low, high] whose distribution function reaches q."""
    target = np.log(q) * (1 + 64 * EPSILON) - EPSILON  # so that the quantile at cdf(k) is k
    centre, left = axis.centre[who, 0], np.arange(len(who))
    while len(left := left[high[left] - low[left] > np.maximum(1, EPSILON * np.minimum(high[left], 1e308))]):
        a, b, c, width = low[left], high[left], centre[left], axis.width[who[left], 0]
        outward = np.where(a >= c, a + 2 * (a - c) + width, np.where(b <= c, b - 2 * (c - b) - width, c))
        middle = np.floor(np.where((outward >= a + 1) & (outward < b), outward, a / 2 + b / 2))
        at = {**axis.given(who[left]), "x": middle[:, None]}
        reached = ~(evaluate(log_tails(family)[0], at)[:, 0] < target[left])
        low[left], high[left] = np.where(reached, a, middle), np.where(reached, middle, b)
        left = left[np.isfinite(middle)]
    return high


def _direct(family: Family, axis: Axis, who: np.ndarray, q: np.ndarray) -> np.ndarray:
    if family.support.discrete:
        return _count(family, axis, who, q, axis.low[who, 0] - 1, axis.high[who, 0])
    return axis.place(who, _solve(family, axis, who, _level(q))[0][:, None])[0][:, 0]


class _Table:
    """Quantiles of one distribution at evenly spaced levels: a cubic a cell, or for counts the cell's two ends."""

    def __init__(self, family: Family, items: tuple[tuple[str, float], ...]) -> None:
        values = {name: np.array([value]) for name, value in items}
        self.family, self.axis = family, _axis(family, values, *_ends(family, values, 1))
        levels, who = np.linspace(-_SPAN, _SPAN, 2 * _CELLS + 1), np.zeros(2 * _CELLS + 1, dtype=int)
        if family.support.discrete:
            self.counts = _direct(family, self.axis, who[::2], 1 / (1 + np.exp(-np.sinh(levels[::2]))))
            self.sound = self.counts[1:] == self.counts[:-1]
            return
        rough = levels[::_ROUGH], _solve(family, self.axis, who[::_ROUGH], levels[::_ROUGH])[0]
        step = levels[_ROUGH] - levels[0]
        guide = np.array([np.interp(levels + shift, *rough) for shift in (0, -2 * step, 2 * step)])
        s, rate = _solve(family, self.axis, who, levels, guide)
        rise, (first, last) = np.diff(s[::2]), np.array([rate[:-1:2], rate[2::2]]) * (2 * _SPAN / _CELLS)
        self.cubics = np.array([s[:-1:2], first, 3 * rise - 2 * first - last, first + last - 2 * rise])
        at, stretch = self.axis.place(who[:1], s[None, 1::2])
        rounding = 8 * EPSILON * (np.abs(s[1::2]) + np.abs(at[0]) * np.exp(-stretch[0]))
        self.sound = np.abs([1, 1 / 2, 1 / 4, 1 / 8] @ self.cubics - s[1::2]) < 1e-11 * rate[1::2] + rounding
        self.brackets = np.concatenate([[-1e25], s[::2], [1e25]])

    def __call__(self, q: np.ndarray) -> np.ndarray:
        place = (_level(q) + _SPAN) * (_CELLS / 2 / _SPAN)
        cell = place.clip(0, _CELLS - 1).astype(np.intp)
        u = place - cell
        inside = (u >= 0) & (u <= 1)
        rest, who = np.flatnonzero(~(self.sound.take(cell) & inside)), np.zeros(len(q), dtype=int)
        if self.family.support.discrete:
            found, within = self.counts.take(cell), inside[rest]
            low = np.where(within, found[rest], self.axis.low[0]) - 1
            high = np.where(within, self.counts[cell[rest] + 1], self.axis.high[0])
            found[rest] = _count(self.family, self.axis, who[rest], q[rest], low, high)
            return found
        c = self.cubics.take(cell, axis=1)
        s = c[0] + u * (c[1] + u * (c[2] + u * c[3]))
        if len(rest):
            guide = self.brackets[cell[rest] + np.array([[1], [0], [3]])]
            s[rest] = _solve(self.family, self.axis, who[rest], _level(q[rest]), guide)[0]
        return self.axis.place(who[:1], s[None])[0][0]


_table = functools.lru_cache(maxsize=16)(_Table)


def invert(family: Family, values: Values, q: np.ndarray) -> np.ndarray:
    """The quantile at each probability strictly between 0 and 1. Parameters broadcast against q."""
    own = np.broadcast_shapes(*map(np.shape, values.values()))
    shape = np.broadcast_shapes(q.shape, own)
    flat = np.broadcast_to(np.where((q > 0) & (q < 1), q, 0.5), shape).ravel()
    if not flat.size:
        return np.empty(shape)
    table = np.array([np.broadcast_to(value, own).ravel() for value in values.values()], dtype=float)
    problems, who = distinct(table.reshape(len(values), -1) if values else np.zeros((0, 1)))
    if problems.shape[1] == 1 and flat.size >= _TABLE_FROM and not np.isnan(problems).any():
        read = _table(family, tuple(zip(values, problems[:, 0].tolist(), strict=True)))
        return np.concatenate([read(flat[i : i + _BLOCK]) for i in range(0, flat.size, _BLOCK)]).reshape(shape)
    who, out = np.broadcast_to(who.reshape(own), shape).ravel(), np.full(flat.size, np.nan)
    low, high = _ends(family, dict(zip(values, problems, strict=True)), problems.shape[1])
    for some in alike_ends(np.where(np.isnan(problems).any(axis=0), np.nan, low), high):
        axis = _axis(family, dict(zip(values, problems[:, some], strict=True)), low[some], high[some])
        mine = np.flatnonzero(np.isin(who, some))
        out[mine] = _direct(family, axis, np.searchsorted(some, who[mine]), flat[mine])
    return out.reshape(shape)
