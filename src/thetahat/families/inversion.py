"""Solve P(X <= x) = q for x. Many probabilities under one distribution are read from a table, which is checked."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from thetahat.families.axis import EPSILON, Axis, alike_ends, ends_of
from thetahat.families.base import Family, Values
from thetahat.families.numerical import distinct
from thetahat.families.piecewise import Piecewise
from thetahat.families.tails import log_tails
from thetahat.kernels import threads
from thetahat.kernels.rows import evaluate, rows
from thetahat.symbolic.expr import symbol
from thetahat.symbolic.special import ndtri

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


def _count(family: Family, values: Values, q: np.ndarray, low: Any, high: Any, centre: Any, width: Any) -> np.ndarray:
    """The least count in (low, high] whose distribution function reaches q, by growing steps from `centre`.

    Each value is one number, or one for each q.
    """
    target = np.log(q) * (1 + 64 * EPSILON) - EPSILON  # so that the quantile at cdf(k) is k
    low, high, centre, width = (np.full(len(q), item, float) for item in (low, high, centre, width))
    left = np.arange(len(q))
    while len(left := left[high[left] - low[left] > np.maximum(1, EPSILON * np.minimum(high[left], 1e308))]):
        a, b, c, step = low[left], high[left], centre[left], width[left]
        outward = np.where(a >= c, a + 2 * (a - c) + step, np.where(b <= c, b - 2 * (c - b) - step, c))
        middle = np.floor(np.where((outward >= a + 1) & (outward < b), outward, a / 2 + b / 2))
        at = {name: value[left] if np.size(value) > 1 else value for name, value in values.items()}
        reached = ~(evaluate(log_tails(family)[0], {**at, "x": middle}) < target[left])
        low[left], high[left] = np.where(reached, a, middle), np.where(reached, middle, b)
        left = left[np.isfinite(middle)]
    return high


def _count_by_moments(family: Family, values: Values, q: np.ndarray) -> np.ndarray:
    """`_count`, from the quantile of a normal distribution with the same mean and variance."""
    low, high, mean, variance = rows(*family.support.ends, *family.moments[:2])(values)
    sd = np.nan_to_num(np.sqrt(variance), posinf=0)
    guess = np.rint(np.nan_to_num(mean + sd * evaluate(ndtri(symbol("q")), {"q": q}), posinf=0))
    found = _count(family, values, q, low - 1, high, np.clip(guess, low, high - 1), np.ceil(sd / 16).clip(1))
    return np.where(np.isnan(sum(values.values())), np.nan, found)


def _direct(family: Family, axis: Axis, who: np.ndarray, q: np.ndarray) -> np.ndarray:
    if family.support.discrete:
        values = {name: np.ravel(value) for name, value in axis.given(who).items()}
        return _count(
            family, values, q, axis.low[who, 0] - 1, *(a[who, 0] for a in (axis.high, axis.centre, axis.width))
        )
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
            return _count(family, values, q, low, high, axis.centre[0], axis.width[0])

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
    if family.support.discrete and len(family.moments) > 1 and any(np.size(v) > 1 for v in values.values()):
        each = {name: np.broadcast_to(v, shape).ravel() if np.ndim(v) else v for name, v in values.items()}
        return _count_by_moments(family, each, flat).reshape(shape)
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
