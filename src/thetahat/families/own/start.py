"""Starting values for any density, in any units.

Each parameter has a pool of plausible values: statistics of the data that have the parameter's units. A search
finds the choices from the pools under which a few quantiles of the data are most likely. A choice is a recipe, not a
number, so one search serves a whole batch.
"""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from thetahat.families.base import Domain, Support, Values, x
from thetahat.families.summary import Summary
from thetahat.kernels.rows import evaluate
from thetahat.symbolic.expr import Expr, where

STATISTICS = ("mean", "sd", "median", "min", "max")  # what a user's own starting value may be written in
_SKETCH = 15  # quantiles that stand for a sample
_SPIKE = 2.0  # in log-density
_TRIED, _SWEEPS = 700, 3
_SEARCHED = 4  # samples of a batch on which recipes are judged
_ROUNDS = 4  # of searching again for the samples that no recipe suits yet


class Unit(NamedTuple):
    """When x is multiplied by c, the parameter is multiplied by c**power, or else has shift * log(c) added."""

    power: float
    shift: float


class _Guesses:
    """Lengths, places and pure numbers that describe each sample, the most usual first."""

    def __init__(self, s: Summary, sketch: np.ndarray) -> None:
        one, span, body = np.ones(len(s.n)), s.max - s.min, sketch[:_SKETCH]
        quartiles = body[3], body[-4]
        spread = np.where(quartiles[1] > quartiles[0], (quartiles[1] - quartiles[0]) / 1.35, span / 4)
        size, most, gap = np.abs(body).mean(axis=0), np.maximum(-s.min, s.max), spread / s.rows
        scatter = np.log(body).std(axis=0)
        self.places = [body[_SKETCH // 2], *quartiles, s.min, s.max, s.min - gap, s.max + gap]
        self.places += [s.min - spread, s.max + spread, s.min + span / 2, body[0], body[-1]]
        self.lengths = [spread, size, spread / 4, span, most, 1.5 * most, spread**2 / size, size**3 / spread**2]
        self.numbers = [one, 2.5 * one, 0.4 * one, 10 * one, 0.1 * one, scatter, 1 / scatter, (size / spread) ** 2]

    def _entries(self, unit: Unit | None, signed: bool) -> list[np.ndarray]:
        lengths, places = self.lengths, self.places
        if unit is None:  # the formula has no consistent units, so try a little of everything
            sizes = [self.numbers[0], *(length**power for power in (1, -1, 2, -2) for length in lengths[:2])]
            sizes, special = sizes + self.numbers[1:] + lengths[2:6], [*places, np.log(lengths[1]), -np.log(lengths[1])]
        elif unit.shift:
            return [unit.shift * np.log(length) for length in (places[0], *lengths[:3], *places[1:3])]
        elif unit.power:
            sizes, special = [length**unit.power for length in lengths], [place**unit.power for place in places]
        else:
            sizes, special = self.numbers, []
        if not signed:
            return sizes + special
        return [*special, 0 * self.numbers[0], *(sign * size for size in sizes[:9] for sign in (1, -1))]

    def pool(self, domain: Domain, unit: Unit | None) -> np.ndarray:
        """(entries, samples) values; NaN where an entry is out of range."""
        low, high, size = domain.low, domain.high, self.lengths[1]
        entries = self._entries(unit, low < 0)
        if math.isfinite(low) and math.isfinite(high):
            shares = [share * self.numbers[0] for share in (0.5, 0.25, 0.75, 0.1, 0.9)]
            shares += [] if unit else [1 / (1 + size), size / (1 + size)]
            entries = [low + (high - low) * share for share in shares] + ([] if unit == (0, 0) else entries)
        elif low != 0 and (math.isfinite(low) or math.isfinite(high)):
            steps = self._entries(unit, False)[:9]
            entries = [low + step if math.isfinite(low) else high - step for step in steps] + entries
        table = np.array(entries)
        return np.where(domain.contains(table), table, np.nan)


class Start:
    """A family's `start`. It gives a few candidates, and one more if the user has `given` some values."""

    def __init__(
        self,
        log_density: Expr,
        support: Support,
        params: Mapping[str, Domain],
        units: Mapping[str, Unit],
        given: Mapping[str, Expr],
    ) -> None:
        low, high = support.ends
        self._formula = where(x < low, -math.inf, where(x > high, -math.inf, log_density))
        self._discrete, self._params, self._units, self._given = support.discrete, params, units, given
        self._count = len(params) * (1 if len(params) < 3 else 2)

    def __call__(self, s: Summary) -> list[Values]:
        if not self._params:
            return [{}]
        sketch = np.vstack([s.quantile((np.arange(_SKETCH)[:, None] + 0.5) / _SKETCH), s.min, s.max])
        sketch = np.floor(sketch) if self._discrete else sketch
        known = {name: np.full((1, len(s.n)), value) for name, value in s.fixed.items()}
        guesses = _Guesses(s, sketch)
        pools = {name: guesses.pool(domain, self._units.get(name)) for name, domain in self._params.items()} | known
        candidates = self._best(pools, sketch, self._count)
        if self._given:
            statistics = dict(zip(STATISTICS, (s.mean, s.sd, sketch[_SKETCH // 2], s.min, s.max), strict=True))
            given = {name: evaluate(value, statistics) * np.ones((1, len(s.n))) for name, value in self._given.items()}
            candidates = self._best(pools | given | known, sketch, 1) + candidates
        return candidates

    def _score(self, values: Mapping[str, np.ndarray], sketch: np.ndarray) -> np.ndarray:
        """The mean log-density of each sample's sketch, for values whose last axis is the sample."""
        at = evaluate(self._formula, {**{name: v[..., None] for name, v in values.items()}, "x": sketch.T})
        # A density far above what the spacing of the quantiles suggests is a spike on one of them, and a poor start.
        if not self._discrete:
            ordered = np.vstack([sketch[-2], sketch[:_SKETCH], sketch[-1]])
            gaps = np.diff(ordered, axis=0)
            ceiling = _SPIKE - np.log(_SKETCH * np.minimum(gaps[:-1], gaps[1:]))
            at = at - 2 * np.maximum(at - np.pad(ceiling, ((0, 2), (0, 0)), constant_values=np.inf).T, 0)
        score = at @ np.array([1.0] * _SKETCH + [0.1, 0.1])  # the extremes must be possible, but stand for few rows
        return np.where(np.isfinite(score), score, -np.inf)

    def _best(self, pools: dict[str, np.ndarray], sketch: np.ndarray, count: int) -> list[Values]:
        left = np.arange(sketch.shape[1])
        found = {name: np.empty((count, len(left))) for name in pools}
        for _ in range(_ROUNDS):
            judged = left[:: -(-len(left) // _SEARCHED)]
            recipes = self._search({name: pool[:, judged] for name, pool in pools.items()}, sketch[:, judged], count)
            for j, (name, pool) in enumerate(pools.items()):
                found[name][:, left] = pool[np.resize(recipes[:, j], count)][:, left]
            if len(left) == len(judged) == 1:
                break
            failed = np.isinf(self._score({name: v[0, left] for name, v in found.items()}, sketch[:, left]))
            if not len(left := left[failed]):
                break
        used = count if sketch.shape[1] > 1 else len(recipes)
        return [{name: v[i] for name, v in found.items()} for i in range(used)]

    def _search(self, pools: dict[str, np.ndarray], sketch: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` recipes, best first. A recipe holds an entry's number for each pool."""

        def score(recipes: np.ndarray) -> np.ndarray:
            each = self._score({name: pool[recipes[..., j]] for j, (name, pool) in enumerate(pools.items())}, sketch)
            # A recipe that suits more samples wins, whatever its score.
            return np.where(each > -np.inf, np.arcsinh(each), -1e4).sum(axis=-1)

        lengths = tuple(map(len, pools.values()))
        recipes = _first_recipes(lengths)
        recipes = recipes[np.argsort(-score(recipes), kind="stable")[: 2 * count]]
        for _ in range(_SWEEPS if math.prod(lengths) > _TRIED else 0):
            before = recipes
            for j, length in enumerate(lengths):
                varied = recipes[:, None].repeat(length, axis=1)
                varied[:, :, j] = np.arange(length)
                recipes = varied[np.arange(len(varied)), score(varied).argmax(axis=1)]
            if (recipes == before).all():
                break
        recipes = np.unique(recipes, axis=0)
        return recipes[np.argsort(-score(recipes), kind="stable")[:count]]


@functools.lru_cache(maxsize=64)
def _first_recipes(lengths: tuple[int, ...]) -> np.ndarray:
    """Every recipe if there are few; otherwise a fixed scatter that favours the first entries of each pool."""
    if math.prod(lengths) <= _TRIED:
        return np.indices(lengths).reshape(len(lengths), -1).T
    rng = np.random.default_rng(0)
    reach = np.minimum(lengths, rng.choice([3, 5, 12, max(lengths)], (_TRIED, 1)))
    return np.unique(rng.integers(reach), axis=0)
