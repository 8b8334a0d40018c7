"""What a density shows at several values of its parameters: its faults, ends, corners and peaks."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.axis import Axis, corners, ends_of, landmarks, locations
from thetahat.families.base import Domain, Support, x
from thetahat.families.numerical import integrated_tails, log_integral
from thetahat.families.own.start import Unit
from thetahat.families.tails import positive_names
from thetahat.kernels.rows import evaluate
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import ONE, ZERO, Expr, add, substitute, symbol, walk
from thetahat.symbolic.logarithm import Range

TOLERANCE = 1e-6
_SIZES = (1.3, 2.7, 0.6, 4.1, 1.9, 0.85, 7.3, 3.2)  # not 0, 1 or 2, at which a wrong constant can look right
_PLACES = (0.4, -0.7, 1.9, 0.15, -2.3, 3.1, -0.2, 1.2)
_SHARES = (0.3, 0.62, 0.12, 0.45, 0.9, 0.21, 0.77, 0.55)
_PROBES = 16


def _trials(domain: Domain, turn: int, around: float | None, region: Range) -> np.ndarray:
    """Values of the parameter that comes at position `turn`; each position takes them in another order.

    They lie in `region` too, if that leaves any.
    """
    low, high = max(domain.low, region[0]), min(domain.high, region[1])
    if not low < high:
        low, high = domain.low, domain.high
    order = (np.arange(_PROBES) + turn * (1 + 2 * (np.arange(_PROBES) // 8))) % 8
    if math.isfinite(low) and math.isfinite(high):
        values = low + (high - low) * np.take(_SHARES, order)
    elif math.isfinite(low) or math.isfinite(high):
        values = low + np.take(_SIZES, order) if math.isfinite(low) else high - np.take(_SIZES, order)
    else:
        values = np.take(_PLACES, order)
    values[-1] = values[-1] if around is None else around
    return values


def _location_ranges(log_density: Expr, support: Support, params: Mapping[str, Domain]) -> dict[str, Range]:
    """Where a fixed support is far from 0, the values of each location that put its peak within it."""
    if support.discrete or any(end.symbols for end in support.ends):
        return {}
    ends = np.array([evaluate(end, {}) for end in support.ends])
    if ends[0] < max(_PLACES) and ends[1] > min(_PLACES):
        return {}
    return {name: tuple(evaluate(at, {"x": ends}).tolist()) for name, at in locations(log_density, params).items()}


def may_have_many_peaks(log_density: Expr, params: Mapping[str, Domain]) -> bool:
    """Whether the likelihood has the marks of several peaks: many parameters, a wave, or a sum of densities."""
    terms = [item for item in walk([log_density]) if "x" in item.symbols and not item.symbols.isdisjoint(params)]
    return len(params) > 2 or any(
        term.op.name in ("sin", "cos", "log1p", "softplus") or (term.op.name == "log" and term.args[0].op is add)
        for term in terms
    )


class Probe:
    """A log-density at several sets of parameter values, each on a grid of x that covers its mass.

    Sets at which the support is empty or the density is nowhere defined are dropped: no fit can end there.
    """

    def __init__(
        self, name: str, log_density: Expr, support: Support, params: Mapping[str, Domain], around: Mapping[str, float]
    ) -> None:
        self.name, self.log_density, self.support, self.params = name, log_density, support, params
        regions = _location_ranges(log_density, support, params)
        values = {
            key: _trials(domain, j, around.get(key), regions.get(key, (-math.inf, math.inf)))
            for j, (key, domain) in enumerate(params.items())
        }
        low, high = ends_of(support.ends, values, _PROBES)
        if not (kept := (low < high) & (np.isfinite(low) == np.isfinite(low[0]))).any():
            raise DataError(f"The support of {name} is empty: its lower end must be below its upper end.")
        self.values, self.low, self.high = {key: v[kept] for key, v in values.items()}, low[kept], high[kept]
        axis = Axis(log_density, self.values, self.low, self.high, support.discrete)
        steps = np.zeros((len(self.low), 1)) + np.linspace(-5, 5, 200)
        if support.discrete:
            self.grid = np.clip(np.round(axis.centre + axis.width * np.sinh(steps)), axis.low, axis.high)
        else:
            self.grid = axis.place(np.arange(len(steps)), steps)[0]
            if np.isfinite([self.low, self.high]).all():
                self.grid[:, ::2] = axis.low + (axis.high - axis.low) * np.linspace(0.002, 0.998, 100)
        found = np.isfinite(self.grid) & (axis.width > 0)  # there is no peak if the density is nowhere positive
        self.grid = np.where(found, self.grid, np.clip(np.sinh(steps), axis.low, axis.high))
        self.heights = self.on_grid(log_density)
        self.usable = np.isfinite(self.heights).any(axis=1)

    def on_grid(self, formula: Expr, at: np.ndarray | None = None) -> np.ndarray:
        at = self.grid if at is None else at
        return np.broadcast_to(
            evaluate(formula, {**{k: v[:, None] for k, v in self.values.items()}, "x": at}), at.shape
        )

    def each(self, formula: Expr) -> np.ndarray:
        """A formula in the parameters, at each usable set of them."""
        return np.broadcast_to(evaluate(formula, self.values), self.low.shape)[self.usable]

    def _at(self, probe: int, point: int | None = None) -> str:
        shown = [] if point is None else [f"x = {self.grid[probe, point]:.4g}"]
        shown += [f"{name} = {values[probe]:.4g}" for name, values in self.values.items()]
        return f" at {', '.join(shown)}" if shown else ""

    def check_sign(self, density: Expr | None) -> None:
        """Refuse a density that is negative, or that is undefined where the support says it is defined."""
        if density is not None:
            plain = self.on_grid(density)
            top = np.where(np.isfinite(plain), np.abs(plain), 0).max(axis=1, keepdims=True)
            negative = (plain < -1e-12 * top) & (self.usable[:, None] | ~self.usable.any())
            if negative.any():
                i, j = np.argwhere(negative)[0]
                raise DataError(
                    f"The density of {self.name} is negative: {plain[i, j]:.4g}{self._at(i, j)}. Narrow the support, "
                    f"or give a parameter's range as (low, high)."
                )
        if not self.usable.any():
            raise DataError(f"The density of {self.name} is zero or undefined{self._at(0)}, and at all values tried.")
        if (undefined := np.isnan(self.heights) & self.usable[:, None]).any():
            i = undefined.any(axis=1).argmax()
            for j in np.flatnonzero(undefined[i])[np.argsort(np.abs(self.grid[i, undefined[i]]))][:8]:
                if np.isnan(self.on_grid(self.log_density, self.grid[:, :1] * 0 + self.grid[i, j])).all():
                    raise DataError(
                        f"The density of {self.name} is undefined{self._at(i, j)}. Say where it holds with "
                        f"support=(low, high)."
                    )

    @property
    def has_gaps(self) -> bool:
        """Whether the formula itself ends the support, by being undefined beyond a point that moves."""
        return bool(np.isnan(self.heights[self.usable]).any())

    @functools.cached_property
    def log_total(self) -> Expr:
        return log_integral(self.log_density, self.support, positive_names(self.params))

    def check_total(self, normalize: bool) -> None:
        """Refuse a density whose integral is not 1 or, if it is to be normalised, is never finite."""
        logs, verb = self.each(self.log_total), "sum" if self.support.discrete else "integrate"
        totals = np.exp(logs)
        if normalize and not np.isfinite(logs).any():
            raise DataError(f"The density of {self.name} {verb}s to inf, so it cannot be normalised. Check its ends.")
        if not normalize and (wrong := np.flatnonzero(~(np.abs(totals - 1) < TOLERANCE))).size:
            probes = np.flatnonzero(self.usable)
            shown = dict.fromkeys(f"{totals[i]:.7g}{self._at(probes[i])}" for i in wrong[:2])
            raise DataError(
                f"The density of {self.name} must {verb} to 1 over its support, but {verb}s to "
                f"{' and to '.join(shown)}. Correct the formula, the support or the parameters' ranges, or pass "
                f"normalize=True."
            )

    def agrees(self, log_total: Expr) -> bool:
        """Whether a formula for the log of the integral is right, and is undefined where the integral diverges."""
        claimed, found = self.each(log_total), self.each(self.log_total)
        return bool(np.where(np.isfinite(found), np.abs(claimed - found) < 1e-8, ~np.isfinite(claimed)).all())

    def check_cdf(self, cdf: Expr) -> None:
        found = np.exp(self.on_grid(integrated_tails(self.log_density, self.support, positive_names(self.params))[0]))
        claimed = self.on_grid(cdf)
        wrong = ~(np.abs(claimed - found) < TOLERANCE) & np.isfinite(self.heights) & (found > 1e-9) & (found < 1 - 1e-9)
        if wrong.any():
            i, j = np.unravel_index(
                np.where(wrong, np.nan_to_num(np.abs(claimed - found), nan=1), 0).argmax(), wrong.shape
            )
            raise DataError(
                f"The cdf of {self.name} is {claimed[i, j]:.7g}{self._at(int(i), int(j))}, but its density gives "
                f"{found[i, j]:.7g}. Correct it, or leave it out."
            )

    def closed(self) -> tuple[bool, bool]:
        """Whether each end can be observed, which it can if the density there is always positive and finite."""
        ends = np.stack([self.low, self.high], axis=1)
        possible = np.isfinite(ends) & (self.support.discrete | np.isfinite(self.on_grid(self.log_density, ends)))
        low, high = possible[self.usable].all(axis=0).tolist()
        for end, closed in zip(self.support.ends, (low, high), strict=True):
            if closed and len(end.symbols) > 1:  # the maximum lies on that end, which is then no bound on one parameter
                raise DataError(
                    f"An end of the support of {self.name} depends on {' and '.join(sorted(end.symbols))} together, "
                    f"and the density is not 0 there. Make that end a parameter of its own, as in support=('a', 'b')."
                )
        return low, high

    def units(self, log_density: Expr) -> dict[str, Unit]:
        """How the parameters follow a change in the units of x, if some change of theirs undoes it exactly."""
        if self.support.discrete or not self.params:
            return {}
        slopes = {name: derivative(log_density, name) for name in self.params}
        moves = [symbol(name) * slope for name, slope in slopes.items()] + list(slopes.values())
        table = np.array(
            [self.on_grid(f, self.grid[:, 60:140:7]).ravel() for f in (*moves, x * derivative(log_density, "x") + 1)]
        )
        rules = table[:, np.isfinite(table).all(axis=0)].T
        for end in self.support.ends:  # an end must scale as x does
            if np.isfinite(self.each(end)).all():
                by = [derivative(end, name) for name in self.params]
                row = [*(symbol(name) * slope for name, slope in zip(self.params, by, strict=True)), *by, -end]
                rules = np.vstack([rules, np.array([self.each(f) for f in row]).T])
        rules = rules / (1 + np.abs(rules).max(axis=1, keepdims=True))
        found = np.linalg.lstsq(rules[:, :-1], -rules[:, -1])[0]
        if not (np.abs(rules @ [*found, 1]) < 1e-6).all():
            return {}
        return dict(zip(self.params, map(Unit, *found.round(4).reshape(2, -1).tolist()), strict=True))

    def _is_among(self, name: str, places: tuple[Expr, ...]) -> bool:
        return any(np.allclose(self.each(place), self.values[name][self.usable], 1e-12, 0) for place in places)

    def _kink_in_other_units(self) -> dict[str, Any]:
        """A corner such as that of abs(log(x) - t), where a parameter meets a function of x."""
        for inner in (item.args[0] for item in walk([self.log_density]) if item.op.name == "abs"):
            for name in (name for name in self.params if name in inner.symbols and "x" in inner.symbols):
                alone = substitute(inner, {other: 1 for other in self.params if other != name})
                root = substitute(-alone / derivative(alone, name), {name: 0})
                gap = np.abs(self.on_grid(substitute(inner, {name: root})))
                if root.symbols == {"x"} and np.nanmedian(gap) < 1e-12:
                    return {"kink": name, "kink_at": root}
        return {}

    def traits(self) -> dict[str, Any]:
        """A `Family`'s kink, peaks and spike."""
        slope = derivative(self.log_density, "x")
        kink = peaks = None
        has_location = False
        for name in () if self.support.discrete else self.params:
            if self._is_among(name, corners(self.log_density)) and kink is None:
                sides = self.on_grid(slope, self.values[name][:, None] + [-1e-12, 1e-12])
                kink = name if (np.abs(np.diff(sides)) > 1e-9).any() else None
            is_location = self._is_among(name, landmarks(self.log_density))
            has_location |= is_location
            if is_location and self.params[name].high == math.inf and peaks is None:
                ends = self.support.ends[0].symbols | self.support.ends[1].symbols
                bends = self.on_grid(derivative(derivative(self.log_density, name), name))
                unbounded = math.isinf(self.low[0]) or self.params[name].low < 0
                peaks = name if name not in ends and unbounded and (bends > 1e-6).any() else None
        moving = [
            bool(end.symbols) and not closed for end, closed in zip(self.support.ends, self.closed(), strict=True)
        ]
        spikes = any(moving) or self.has_gaps or (len(self.params) > 2 and bool(kink or has_location))
        traits = {"kink": kink, "peaks": peaks, "spike": ONE if spikes and not self.support.discrete else ZERO}
        return traits if kink or self.support.discrete else traits | self._kink_in_other_units()
