"""Solve P(X <= x) = q for x. Many probabilities under one distribution are read from a table, which is checked."""

import functools
from collections.abc import Callable

import numpy as np

from thetahat.families.axis import EPSILON, Axis, alike_ends, ends_of
from thetahat.families.base import Family, Values
from thetahat.families.numerical import distinct
from thetahat.families.piecewise import Piecewise
from thetahat.families.tails import log_tails
from thetahat.kernels import threads
from thetahat.kernels.rows import evaluate, rows

_CELLS, _SPAN = 2048, 3.5  # of the table, whose levels run from -_SPAN to _SPAN; that is q from 7e-8 to 1 - 7e-8
_GUIDES = 64  # cells whose ends are solved first, to guide the rest
_TABLE_FROM = 3000  # probabilities
_BLOCK = 32768


def _level(q: np.ndarray) -> np.ndarray:
    """A scale for probabilities on which Newton's method does well in light and in heavy tails."""
    return np.arcsinh(np.log(q / (1 - q)))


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


@functools.lru_cache(maxsize=16)
def _table(family: Family, items: tuple[tuple[str, float], ...]) -> Callable[[np.ndarray], np.ndarray]:
    """The quantile function of one distribution, from its values at evenly spaced levels."""
    values = {name: np.array([value]) for name, value in items}
    axis = Axis(family.log_density, values, *ends_of(family.support.ends, values, 1), family.support.discrete)
    only = np.zeros(1, dtype=int)
    levels = np.linspace(-_SPAN, _SPAN, _CELLS + 1 if family.support.discrete else _GUIDES + 1)

    def cells(at: np.ndarray) -> np.ndarray:
        """For each level, how many of `levels` are at or below it."""
        return ((at + _SPAN) / (levels[1] - levels[0]) + 1).clip(0, len(levels)).astype(np.intp)

    if family.support.discrete:
        counts = _direct(family, axis, only.repeat(len(levels)), 1 / (1 + np.exp(-np.sinh(levels))))
        counts = np.concatenate([axis.low[0], counts, axis.high[0]])

        def count(q: np.ndarray) -> np.ndarray:
            cell = cells(_level(q))
            low, high = counts.take(cell) - 1, counts.take(cell + 1)
            return _count(family, axis, only.repeat(len(q)), q, low, high)

        return count

    guides = _solve(family, axis, only.repeat(len(levels)), levels)[0]
    brackets = np.concatenate([[-1e25] * 2, guides, [1e25] * 2])

    def solve(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        guide = np.array([np.interp(at, levels, guides), brackets[cells(at)], brackets[cells(at) + 3]])
        return _solve(family, axis, only.repeat(len(at)), at, guide)

    def sample(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        s, rate = solve(at)
        x, stretch = axis.place(only, s[None])
        return s, 1e-11 * rate + 8 * EPSILON * (np.abs(s) + np.abs(x[0]) * np.exp(-stretch[0]))

    positions = Piecewise(sample, -_SPAN, _SPAN, _CELLS // 2, terms=4)

    def read(q: np.ndarray) -> np.ndarray:
        s = positions(at := _level(q))
        if len(rest := np.flatnonzero(np.isnan(s))):
            s[0, rest] = solve(at[rest])[0]
        return axis.place(only, s)[0][0]

    return read


def invert(family: Family, values: Values, q: np.ndarray) -> np.ndarray:
    """The quantile at each probability, which must be strictly between 0 and 1. Parameters broadcast against q."""
    shape = np.broadcast_shapes(q.shape, *map(np.shape, values.values()))
    flat = np.broadcast_to(q, shape).ravel()
    out = np.empty(flat.size)
    if not flat.size:
        return out.reshape(shape)
    problems, who = distinct(list(values.values()))
    if problems.shape[1] == 1 and flat.size >= _TABLE_FROM and not np.isnan(problems).any():
        read = _table(family, tuple(zip(values, problems[:, 0].tolist(), strict=True)))

        def fill(first: int, last: int) -> None:
            for start in range(first * _BLOCK, last * _BLOCK, _BLOCK):
                out[start : start + _BLOCK] = read(flat[start : start + _BLOCK])

        threads.share(fill, -(-flat.size // _BLOCK))
        return out.reshape(shape)
    who, out[:] = np.broadcast_to(who, shape).ravel(), np.nan
    low, high = ends_of(family.support.ends, dict(zip(values, problems, strict=True)), problems.shape[1])
    for some in alike_ends(np.where(np.isnan(problems).any(axis=0), np.nan, low), high):
        own = dict(zip(values, problems[:, some], strict=True))
        axis = Axis(family.log_density, own, low[some], high[some], family.support.discrete)
        mine = np.flatnonzero(np.isin(who, some))
        out[mine] = _direct(family, axis, np.searchsorted(some, who[mine]), flat[mine])
    return out.reshape(shape)
