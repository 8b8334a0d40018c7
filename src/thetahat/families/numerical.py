"""Integrals of a density as operations in formulas, differentiated under the integral sign."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thetahat.families.axis import REACH, Extras, corners, ends_of
from thetahat.families.base import REAL_LINE, Support, x
from thetahat.families.quadrature import MANY_POINTS, mesh
from thetahat.kernels.arrays import entry
from thetahat.symbolic.calculus import derivative, differentiate
from thetahat.symbolic.expr import ONE, ZERO, Expr, Op, add, lift, neg, substitute, symbol, transform, walk, where
from thetahat.symbolic.functions import exp, log, softplus, stable

Index = tuple[int, ...]  # the parameters to differentiate by, in order
_STANDARD = symbol("_standard")


def distinct(columns: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct sets of values in arrays that broadcast, as (arrays, sets), and which set each place holds."""
    shape = np.broadcast_shapes(*map(np.shape, columns))
    table = np.empty((len(columns), *shape))
    for j, column in enumerate(columns):
        table[j] = column
    table = table.reshape(len(columns), math.prod(shape))
    new = np.ones(table.shape[1], dtype=bool)
    new[1:] = (table[:, 1:] != table[:, :-1]).any(axis=0)
    runs = table[:, new]
    if runs.shape[1] == 1:
        return runs, np.zeros(shape, dtype=int)
    order = np.lexsort(runs)
    fresh = np.concatenate([[True], (runs[:, order[1:]] != runs[:, order[:-1]]).any(axis=0)])
    number = np.empty(len(order), dtype=int)
    number[order] = np.cumsum(fresh) - 1
    return runs[:, order[fresh]], number[np.cumsum(new) - 1].reshape(shape)


class _Integral:
    """The logs of the integrals of exp(formula) below (side 0) and above (side 1) a point, as operations.

    Their arguments are the point and then `names`. For a continuous density the ends must not move.
    """

    def __init__(self, formula: Expr, low: Expr, high: Expr, discrete: bool) -> None:
        self.formula, self.ends, self.discrete = formula, (low, high), discrete
        self.names = sorted((formula.symbols | low.symbols | high.symbols) - {"x"})
        self._varied = [j for j, name in enumerate(self.names) if name != "trials"]
        self.op, self._together = functools.cache(self._new_op), functools.cache(self._new_together)

    def _indices(self, order: int) -> list[Index]:
        return [i for size in range(order + 1) for i in itertools.combinations_with_replacement(self._varied, size)]

    def _ratio(self, formula: Expr, index: Index) -> Expr:
        """A derivative of exp(formula), divided by exp(formula)."""
        ratio = ONE
        for j in index:
            own, slope = differentiate([ratio, formula], self.names[j])
            ratio = own + ratio * slope
        return ratio

    def _tails(self, extras: Extras, at: np.ndarray, args: list[np.ndarray]) -> np.ndarray:
        """`Mesh.tails` at (points,), with arguments that are each one number or one a point."""
        problems, who = distinct(args)
        count = problems.shape[1]
        if count > 1 and len(at) >= count * MANY_POINTS:  # each can have its own table
            out = np.empty((2, 1 + len(extras(self.formula)), len(at)))
            for j, own in enumerate(problems.T):
                out[:, :, who == j] = self._tails(extras, at[who == j], list(own))
            return out
        values = dict(zip(self.names, problems, strict=True))
        low, high = ends_of(self.ends, values, count)
        if self.discrete:
            low, high = np.ceil(low), np.floor(high)
        return mesh(self.formula, values, low, high, self.discrete, REACH).tails(who.ravel(), at, extras)

    def _run(self, extras: Extras, *columns: Any) -> np.ndarray:
        """Both sides' measures for the point and the arguments, or NaN where any of them is."""
        known = ~functools.reduce(np.logical_or, map(np.isnan, columns))
        out = np.full((2, 1 + len(extras(self.formula)), known.size), np.nan)
        if known.any():
            kept = slice(None) if known.all() else np.flatnonzero(known)
            at, *args = (np.broadcast_to(c, known.shape).ravel()[kept] if np.ndim(c) else c for c in columns)
            repeats: Any = slice(None)
            if self.discrete or np.ndim(at) == 0:
                (at, *args), repeats = distinct([np.atleast_1d(at), *args])
            out[..., kept] = self._tails(extras, at, args)[..., repeats]
        return out.reshape(*out.shape[:2], *known.shape)

    def _new_together(self, order: int) -> Op:
        extras = functools.cache(lambda formula: tuple(self._ratio(formula, i) for i in self._indices(order)[1:]))
        return Op("integrals", array=functools.partial(self._run, extras))

    def _new_op(self, side: int, index: Index) -> Op:
        """With an index, the operation is that derivative of the integral, divided by the integral."""
        order = max(2, len(index)) if index else 0

        def partials(at: Expr, *args: Expr) -> list[Expr]:
            def part(*more: int) -> Expr:
                return self.op(side, tuple(sorted(more)))(at, *args)

            here = dict(zip(self.names, args, strict=True))

            def height(point: Expr, *more: int) -> Expr:
                """The integrand of part(*more) at a point."""
                there = {**here, "x": point}
                density = exp(substitute(self.formula, there) - part())
                return density * substitute(self._ratio(self.formula, more), there)

            def slope(j: int, *more: int) -> Expr:
                """The derivative by a parameter, which may move a corner at which the integrand jumps."""
                total = part(*more, j)
                for corner in () if self.discrete else corners(self.formula):
                    place, speed = (substitute(e, here) for e in (corner, derivative(corner, self.names[j])))
                    beside = 1e-14 * abs(place) + 1e-300
                    jump = speed * (height(place - beside, *more) - height(place + beside, *more))
                    inside = where(place > self.ends[0], where(place < self.ends[1], jump, 0), 0)
                    total += where(place > at if side else place < at, inside, 0)
                return total

            def by(change: Callable[..., Expr]) -> Expr:
                return change(*index) - part(*index) * change() if index else change()

            by_point = ZERO if self.discrete else (1 - 2 * side) * by(functools.partial(height, at))
            return [
                by_point,
                *(by(functools.partial(slope, j)) if j in self._varied else ZERO for j in range(len(args))),
            ]

        def definition(*args: Expr) -> Expr:
            return entry(side, self._indices(order).index(index))(self._together(order)(*args))

        return Op("log_integral" if not index else "integral_derivative", partials, definition)


_integral = functools.lru_cache(maxsize=256)(_Integral)


def _replaced(formula: Expr, parts: Mapping[Expr, Expr]) -> Expr:
    return transform([formula], lambda e: parts.get(e, e))[0]


def _split(formula: Expr) -> tuple[Expr, Expr]:
    """The terms of a sum that hold x, and the others."""
    if "x" not in formula.symbols:
        return ZERO, formula
    if formula.op not in (add, neg):
        return formula, ZERO
    varying, constant = zip(*map(_split, formula.args), strict=True)
    return formula.op(*varying), formula.op(*constant)


def _linear_parts(formula: Expr) -> list[tuple[Expr, Expr]]:
    """The parts of a formula that are linear in x, inner ones first, with their slopes."""
    parts = [e for e in walk([formula]) if "x" in e.symbols]
    slopes = differentiate(parts, "x")
    linear: dict[Expr, Expr] = {}
    for item, slope in zip(parts, slopes, strict=True):
        plain = item is x or item.op.name in ("add", "neg", "mul")
        plain = plain and all(arg in linear or "x" not in arg.symbols for arg in item.args)
        if plain and slope is not ZERO and "x" not in slope.symbols:
            linear[item] = slope
    return list(linear.items())


def _standardised(formula: Expr, support: Support, positive: Sequence[str]) -> tuple[Expr, Expr, Expr, Expr]:
    """A variable u = (x - origin)/unit in which the ends, or a corner, stay put: (u, formula in it, low, high).

    The more parameters u absorbs, the more rows of a regression share one integral.
    """
    low, high = (REAL_LINE if support.implicit else support).ends
    bounded = [end.value not in (-math.inf, math.inf) for end in (low, high)]
    if all(bounded):
        if not (low.symbols or high.symbols):
            return x, formula, low, high
        u, back, ends = (x - low) / (high - low), low + (high - low) * _STANDARD, (ZERO, ONE)
        known = {x - low: (high - low) * _STANDARD, high - x: (high - low) * (1 - _STANDARD)}
    elif any(bounded):
        origin = low if bounded[0] else high
        u, back, known = x - origin, origin + _STANDARD, {x - origin: _STANDARD, origin - x: -_STANDARD}
        ends = (ZERO, high) if bounded[0] else (low, ZERO)
    else:
        u, back, known, ends = x, _STANDARD, {}, (low, high)
        backwards = [e for e in walk([formula]) if e.op is add and e.args[1] is -x and "x" not in e.args[0].symbols]
        formula = _replaced(formula, {e: -(x - e.args[0]) for e in backwards})
        for part, slope in _linear_parts(formula):
            factors = [e for e in walk([slope]) if e.op.name not in ("mul", "recip", "constant")]
            rising = all(e.value in positive for e in factors)
            rest = _replaced(formula, {part: _STANDARD})
            if rising and ("x" not in rest.symbols or (slope is ONE and abs(part) in walk([formula]))):
                u, back, known = part, (_STANDARD - substitute(part, {"x": 0})) / slope, {part: _STANDARD}
    inner = _replaced(formula, known)
    return u, substitute(substitute(inner, {"x": back}), {_STANDARD.value: x}), *ends


class Form(NamedTuple):
    """A density as exp(log_factor + inner) in a variable that runs from low to high. `inner` calls that variable x."""

    variable: Expr
    inner: Expr
    low: Expr
    high: Expr
    log_factor: Expr
    discrete: bool
    positive: Sequence[str]

    @property
    def support(self) -> Support:
        return Support(self.low, self.high, discrete=self.discrete)

    def integral(self, side: int, at: Expr) -> Expr:
        """The log of the integral of exp(inner) below (side 0) or above (side 1) a value of the variable."""
        # A parameter that can be infinite enters by its reciprocal, and must be differentiated by that.
        parts, ends = set(walk([self.inner])), self.low.symbols | self.high.symbols
        inverted = {name: 1 / symbol(name) for name in self.positive if 1 / symbol(name) in parts and name not in ends}
        whole = _integral(substitute(self.inner, inverted), self.low, self.high, self.discrete)
        return whole.op(side, ())(at, *(inverted.get(name, symbol(name)) for name in whole.names))


def standard_form(log_density: Expr, support: Support, positive: Sequence[str] = ()) -> Form:
    """The form in which a density is integrated. `positive` names the parameters that are above 0."""
    varying, constant = _split(transform([log_density], lambda e: e.args[1] if e.op is stable else e)[0])
    u, inner, low, high = (x, varying, *support.ends) if support.discrete else _standardised(varying, support, positive)
    return Form(u, inner, low, high, constant - log(derivative(u, "x")), support.discrete, positive)


def integrated_tails(log_density: Expr, support: Support, positive: Sequence[str] = ()) -> tuple[Expr, Expr]:
    """log P(X <= x) and log P(X > x), for a density known up to a factor."""
    form = standard_form(log_density, support, positive)
    log_odds = form.integral(0, form.variable) - form.integral(1, form.variable)
    return -softplus(-log_odds), -softplus(log_odds)


def log_integral(log_density: Expr, support: Support, positive: Sequence[str] = ()) -> Expr:
    """The log of the integral, or sum, of exp(log_density) over the support, as a formula in the parameters."""
    form = standard_form(log_density, support, positive)
    return form.log_factor + form.integral(0, lift(math.inf))
