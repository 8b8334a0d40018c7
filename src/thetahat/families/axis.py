"""Where a density has its mass, and a coordinate s in which it is easy to integrate. All of it for a batch of problems.

In s the highest peak is near 0 and about 1 wide, and both ends are infinitely far away, so that a power law at an end
or in a tail becomes an exponential. Counts keep their own scale.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from thetahat.families.base import x
from thetahat.kernels.rows import evaluate, rows
from thetahat.symbolic.calculus import differentiate
from thetahat.symbolic.expr import ZERO, Expr, add, lift, substitute, symbol, symbols, transform, walk
from thetahat.symbolic.functions import exp, log
from thetahat.symbolic.special import lgamma

Extras = Callable[[Expr], tuple[Expr, ...]]  # from a log-density to other formulas wanted at the same points

EPSILON = np.finfo(float).eps
REACH = 330.0  # e-folds; the square of exp(REACH) is still a float
_MAGNITUDES = 10.0 ** np.array([-100, -30, -18, *range(-12, 13, 2), 15, 20, 30, 60, 100])
_HUGE = 4  # of these are too large for a count
_FRACTIONS = 10.0 ** np.array([-12, -7, -3, 0, 2])
_FURTHEST = 1e150
_ZOOM = np.linspace(0, 1, 9)
_OFFSETS = 4.0 ** np.array([*range(-1, 8), *range(8, 90, 3)])
_STEPS = np.array([1, 2, 3, 5, 8, 16, 32, 128, 512, 4096, 1e5, 1e7, 1e10, 1e16, 1e24])
_COUNT_STEPS = np.array([*_STEPS, 1e50, 1e120, 1e280])
_BEYOND = np.array([0.5, 1, 1e2, 1e4, 1e8])
_inner, _beyond = symbols("_inner _beyond")


def _roots(parts: list[Expr]) -> tuple[Expr, ...]:
    """Where each part that is linear in x, or in log(x), is zero."""
    found = []
    in_logs = transform(parts, lambda e: symbol("_log") if e is log(x) else e)
    for forms, name, back in ((parts, "x", lift), (in_logs, "_log", exp)):
        for item, slope in zip(forms, differentiate(forms, name), strict=True):
            if slope is not ZERO and slope.symbols.isdisjoint({"x", "_log"}):
                found.append(back(-substitute(item, {name: 0}) / slope))
    return tuple(dict.fromkeys(root for root in found if root.symbols.isdisjoint({"x", "_log"})))


@functools.lru_cache(maxsize=256)
def corners(formula: Expr) -> tuple[Expr, ...]:
    """The values of x at which a formula changes branch."""
    parts = []
    for item in walk([formula]):
        if item.op.name in ("abs", "sign", "less", "less_equal") and all(a.value != -np.inf for a in item.args):
            part = item.args[0] - item.args[1] if len(item.args) == 2 else item.args[0]
            while part.op.name in ("mul", "neg") and len(rest := [a for a in part.args if "x" in a.symbols]) == 1:
                part = rest[0]  # a factor does not move the root
            parts.append(part)
    return _roots(parts)


@functools.lru_cache(maxsize=256)
def landmarks(formula: Expr) -> tuple[Expr, ...]:
    """The corners, and the likely peaks: the values of x at which a sum changes sign."""
    return tuple(dict.fromkeys(corners(formula) + _roots([e for e in walk([formula]) if e.op is add])))[:24]


def locations(formula: Expr, names: Collection[str]) -> dict[str, Expr]:
    """Each of these parameters that is a landmark or the logarithm of one, and its value when that is at x."""
    trial = {name: math.sqrt(j + 2) / 4 for j, name in enumerate(sorted(formula.symbols))}
    places = [float(evaluate(place, trial)) for place in landmarks(formula)]
    return {
        name: at
        for name in names
        if name in trial
        for at, place in ((x, trial[name]), (log(x), math.exp(trial[name])))
        if any(math.isclose(place, one) for one in places)
    }


@functools.lru_cache(maxsize=256)
def _extended(formula: Expr) -> Expr:
    return formula + _beyond * (formula - substitute(formula, {"x": _inner}))


def _at_points(formula: Expr, extras: Extras, values: Mapping[str, np.ndarray]) -> np.ndarray:
    formulas = (formula, *extras(formula))
    if any("x" in each.symbols for each in formulas):
        return rows(*formulas)(values)
    return rows(*formulas, x)(values)[:-1]  # x gives the result its shape


def ends_of(ends: tuple[Expr, Expr], values: Mapping[str, np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high end of each of `count` problems."""
    low, high = (np.broadcast_to(end, count) for end in rows(*ends)(values))
    return low, high


def alike_ends(low: np.ndarray, high: np.ndarray) -> Iterator[np.ndarray]:
    """The problems that have a range, in batches of moderate size that can each share an `Axis`."""
    kinds = np.where(low <= high, np.isfinite(low) + 2 * np.isfinite(high), -1)
    for kind in np.unique(kinds[kinds >= 0]):
        alike = np.flatnonzero(kinds == kind)
        yield from np.array_split(alike, len(alike) // 2048 + 1)


class Axis:
    """`values`, `low` and `high` have one entry a problem, and in all problems the same ends are infinite.

    Methods take `who`, the problem of each row, and points with one row for each entry of `who`. Where floats can no
    longer follow the density (next to an end, or `reach` e-folds from the peak) it is continued as a power law.
    """

    def __init__(
        self,
        formula: Expr,
        values: Mapping[str, np.ndarray],
        low: np.ndarray,
        high: np.ndarray,
        discrete: bool,
        reach: float = REACH,
    ) -> None:
        self.formula, self.values, self.discrete = formula, values, discrete
        self.low, self.high = low[:, None], high[:, None]
        self._finite = bool(np.isfinite(low[0])), bool(np.isfinite(high[0]))
        self._every = np.arange(len(low))
        marks = rows(*landmarks(formula), ZERO)(values)
        self._marks = np.broadcast_to(marks.reshape(len(marks), -1).T, (len(low), len(marks)))
        self.centre, self.width = self._peak()
        self._room = self.centre - self.low, self.high - self.centre
        self._unit = 1 / (1 / self._room[0] + 1 / self._room[1])
        # A density that rises for ever peaks at the furthest point tried, or where its formula overflows.
        size = np.abs(self.centre)
        cliff = (size == _FURTHEST) | ((size > 1e30) & (self.width < 1e-13 * size))
        self.runs_off = (cliff & (self._unit > size / 2))[:, 0]
        if not discrete:
            self.width = np.minimum(self.width, self._unit)
        self._anchors = self._last_points(reach)
        self._limits = self.position(self._every, self._anchors)

    def given(self, who: np.ndarray) -> dict[str, np.ndarray]:
        """The values, as columns."""
        return {name: v[0] if len(v) == 1 else v[who, None] for name, v in self.values.items()}

    def _height(self, who: np.ndarray, at: np.ndarray) -> np.ndarray:
        """The log-density, weighted so that a pole at an end is not the peak."""
        at = np.round(at) if self.discrete else at
        height = evaluate(self.formula, {**self.given(who), "x": at}) + np.zeros(at.shape)
        below, above = at - self.low[who], self.high[who] - at
        for finite, distance in zip(self._finite, (below, above), strict=True):
            if finite and not self.discrete:
                height = height + np.log(distance)
        return np.where((below >= 0) & (above >= 0) & (height < np.inf), height, -np.inf)

    def _peak(self) -> tuple[np.ndarray, np.ndarray]:
        who, (has_low, has_high) = self._every, self._finite
        tried = [self._marks, self.low, self.high, self.low / 2 + self.high / 2]
        sizes = _MAGNITUDES[: -_HUGE if self.discrete else None]
        for sign, end, finite in ((1, self.low, has_low), (-1, self.high, has_high)):
            if finite:
                tried += [end + sign * sizes, end + sign * np.abs(end) * _FRACTIONS]
            elif not (has_low or has_high):
                tried.append(np.zeros_like(end) + sign * sizes)
        far = 1e15 if self.discrete else _FURTHEST
        grid = np.sort(np.clip(np.nan_to_num(np.hstack(tried), posinf=far, neginf=-far), self.low, self.high))
        centre, gap, top = np.zeros_like(self.low), np.zeros_like(self.low), np.zeros_like(self.low)
        for _ in range(70):
            heights = self._height(who, grid)
            best = heights.argmax(axis=1)[:, None]
            here = np.take_along_axis(grid, best, 1)
            sides = np.stack([(grid < here).sum(axis=1) - 1, (grid <= here).sum(axis=1)], axis=1)
            sides = sides.clip(0, grid.shape[1] - 1)
            ends = np.take_along_axis(grid, sides, 1)
            left, right = ends[:, :1], ends[:, 1:]
            centre[who], top[who] = here, np.take_along_axis(heights, best, 1)
            gap[who] = np.minimum(*(np.where(side > 0, side, np.inf) for side in (here - left, right - here)))
            steep = (top[who] - np.take_along_axis(heights, sides, 1) > 2).any(axis=1)
            steep &= (right - left > (4 if self.discrete else 8 * EPSILON * np.abs(here)))[:, 0]
            if not steep.any():
                break
            who, left, here, right = who[steep], left[steep], here[steep], right[steep]
            grid = np.hstack([left + (here - left) * _ZOOM[:-1], here + (right - here) * _ZOOM])
        centre = np.round(centre) if self.discrete else centre
        offsets = np.maximum(np.where(gap < np.inf, gap, 1), 4 if self.discrete else 0) * _OFFSETS
        for _ in range(3):
            drops = top - self._height(self._every, np.hstack([centre - offsets, centre + offsets]))
            dropped = (~(drops < 1)).reshape(len(centre), 2, -1)
            # Around a peak at 0 the grid can be so fine that no offset reaches its sides.
            if not (too_fine := ~dropped.any(axis=(1, 2)) & (offsets[:, 0] < 1e-15)).any():
                break
            offsets[too_fine] *= 1e45
        first = (dropped.all(axis=1) if self.discrete else dropped.any(axis=1)).argmax(axis=1)
        return centre, np.take_along_axis(offsets, first[:, None], 1) * (2 if self.discrete else 0.75)

    def _last_count(self, sign: int) -> np.ndarray:
        """Where a tail becomes a power law. That is early if it can be, as differences of lgamma lose their digits."""
        far = np.maximum(1e7, 1e3 * (np.abs(self.centre) + self.width))
        heights = self._height(self._every, sign * (at := far * _BEYOND))
        straight = heights[:, 1:2] + (heights[:, 1:2] - heights[:, :1]) * np.log2(_BEYOND)
        bends = (np.abs(heights - straight) > 1e-3 + 100 * EPSILON * at * np.log(at)).any(axis=1, keepdims=True)
        last = np.where(bends, at[:, -1:], far)
        if not any(e.op is lgamma and "x" in e.symbols for e in walk([self.formula])):
            end = self._height(self._every, np.full(far.shape, sign * _FURTHEST))
            last[(end < -1e6) & (end > -np.inf)] = _FURTHEST  # far below any power law, and not lost in rounding
        return sign * last

    def _last_points(self, reach: float) -> np.ndarray:
        """The outermost and the next outermost point evaluated below the peak, then the same above it."""
        points: list[np.ndarray] = []
        for sign, end, room, finite in zip((-1, 1), (self.low, self.high), self._room, self._finite, strict=True):
            if self.discrete:
                points += [end, end] if finite else [last := self._last_count(sign), last / 2]
            elif finite:
                near = np.maximum(np.sqrt(EPSILON * np.abs(end)) * np.sqrt(self.width), room * np.exp(-REACH))
                near = np.minimum(np.maximum(near, 1e-300), room / 4)
                points += [end - sign * near, end - sign * np.clip(1e-30 * room, 2 * near, 1e40 * near)]
            else:
                far = np.minimum((self._unit if any(self._finite) else self.width) * np.exp(reach), 1e305)
                points += [self.centre + sign * far, self.centre + sign * far * np.exp(-reach / 4)]
        return np.hstack(points)

    def position(self, who: np.ndarray, at: np.ndarray) -> np.ndarray:
        """s for each x."""
        if self.discrete:
            return np.floor(at)
        step = at - self.centre[who]
        if not any(self._finite):
            return np.arcsinh(step / self.width[who])
        t = np.zeros(at.shape)
        for sign, end, room, finite in zip((1, -1), (self.low, self.high), self._room, self._finite, strict=True):
            if finite:
                change = sign * step / room[who]
                t += sign * np.where(change > -0.5, np.log1p(change), np.log(sign * (at - end[who]) / room[who]))
        return t * (self._unit / self.width)[who]

    def place(self, who: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x for each s, and log(dx/ds)."""
        if self.discrete:
            return s, np.zeros(s.shape)
        centre, width = self.centre[who], self.width[who]
        if not any(self._finite):
            return centre + width * np.sinh(s), np.log(width * np.cosh(s))
        unit, below, above = self._unit[who], self._room[0][who], self._room[1][who]
        t = s * (width / unit)
        if not all(self._finite):
            sign, end = (1, self.low[who]) if self._finite[0] else (-1, self.high[who])
            t, unit = sign * t, sign * unit
            return np.where(t > -0.5, centre + unit * np.expm1(t), end + unit * np.exp(t)), np.log(width) + t
        odds = np.exp(t)
        divisor = unit / below + unit / above * odds
        from_below, from_above = below * odds / divisor, above / divisor
        at = np.where(from_below < below / 2, self.low[who] + from_below, centre + unit * np.expm1(t) / divisor)
        at = np.where(from_above < above / 2, self.high[who] - from_above, at)
        return at, np.log(width) + t - 2 * np.log(divisor)

    def continued_for(self, who: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """How far the density has been continued as a power law to reach each range of s, which magnifies rounding."""
        if self.discrete:
            return np.zeros(len(who))
        return np.maximum(np.maximum(self._limits[who, 0] - b, a - self._limits[who, 2]), 0)

    def edges(self) -> np.ndarray:
        """A first, coarse division of the whole axis, sorted. Counts are divided into ranges (a, b]."""
        marks = np.nan_to_num(self.position(self._every, self._marks), nan=0, posinf=0, neginf=0)
        if not self.discrete:
            return np.sort(np.hstack([marks, np.zeros_like(self.low) + np.array([*-_STEPS, 0, *_STEPS])]))
        spread = np.floor(self.centre + self.width * np.array([*-_COUNT_STEPS, 0, *_COUNT_STEPS]))
        return np.sort(np.clip(np.hstack([marks, spread]), self.low - 1, self.high))

    def terms(self, who: np.ndarray, s: np.ndarray, extras: Extras) -> tuple[np.ndarray, np.ndarray]:
        """The log-density of s followed by the extras, and x. An undefined density counts as 0."""
        limits = self._limits[who]
        inside = np.clip(s, limits[:, :1], limits[:, 2:3])
        at, stretch = self.place(who, inside)
        out = _at_points(self.formula, extras, {**self.given(who), "x": at})
        out[0] += stretch
        if (outer := inside != s).any():
            row = np.nonzero(outer)[0]
            owner, far = who[row], s[outer][:, None]
            pair = np.where(far < limits[row, :1], [0, 1], [2, 3])
            last, points = self._limits[owner[:, None], pair], self._anchors[owner[:, None], pair]
            stretch = self.place(owner, last)[1]
            if self.discrete:
                far, last = np.log(np.abs(far)), np.log(np.abs(last))
            beyond = (far - last[:, :1]) / (last[:, :1] - last[:, 1:])
            given = {**self.given(owner), "x": points[:, :1], "_inner": points[:, 1:], "_beyond": beyond}
            continued = _at_points(_extended(self.formula), extras, given)
            continued[0] += stretch[:, :1] + beyond * (stretch[:, :1] - stretch[:, 1:])
            out[:, outer] = continued[:, :, 0]
        out[0][~(out[0] < np.inf)] = -np.inf
        return out, at
