"""The expectation of a function of one observation."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import sympy as sp

from thetahat.derivation.cases import truths
from thetahat.derivation.laws import Law, changes_for, laws
from thetahat.derivation.notation import split
from thetahat.derivation.problem import Problem
from thetahat.symbolic.limit import attempt
from thetahat.symbolic.sympy_bridge import to_sympy

_INTEGRATE_SECONDS = 1.0
_SMALL_SUPPORT = 12


def by_scores(problem: Problem, rowwise: Sequence[Any], params: Sequence[sp.Symbol]) -> list[Any] | None:
    """Each expression with its statistics replaced by the values that make the scores of `params` zero.

    That is its mean over a sample at the estimate, and also its expectation, since a score has expectation zero.
    """
    x = problem.x
    unknowns: dict[Any, Any] = {sp.S.One: sp.S.One}

    def linear(expression: Any) -> Any:
        return sp.Add(*(c * unknowns.setdefault(s, sp.Dummy()) for s, c in split(expression, x, params).items()))

    scores = [linear(problem.slope(problem.log_density, param)) for param in params]
    in_scores = [unknown for unknown in unknowns.values() if unknown != 1]
    targets = [linear(expression) for expression in rowwise]
    if len(unknowns) > len(in_scores) + 1 or len(in_scores) > len(params) + 1:
        return None
    equations = [score for score in scores if score.has(*in_scores)]
    solutions = sp.linsolve(equations, in_scores) if equations else [in_scores]
    for solution in solutions:
        found = [problem.tidy(target.xreplace(dict(zip(in_scores, solution, strict=True)))) for target in targets]
        return None if any(value.has(*in_scores) for value in found) else found
    return None


class Expectations:
    """Call it with an expression in x for the expectation, or None. `needs` gathers what must be positive."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        drawn = list(itertools.islice(truths(problem, np.random.default_rng(11)), 3))
        self.points, self.truths = [values for values, _ in drawn], [truth for _, truth in drawn]
        self.needs: set[Any] = set()
        self._found: list[Law] = []
        self._search = self.laws(changes_for(problem.log_density, problem.x, problem.low, problem.high))
        self._known: dict[Any, tuple[Any, set[Any]]] = {}

    def laws(self, changes: Iterable[tuple[Any, Any]]) -> Iterator[Law]:
        problem = self.problem
        if self.points and not problem.family.support.discrete:
            yield from laws(problem.log_density, problem.x, (problem.low, problem.high), changes, self.points)

    def each_law(self) -> Iterator[Law]:
        yield from list(self._found)
        for law in self._search:
            self._found.append(law)
            yield law

    def __call__(self, rowwise: Any, integrate: bool = True) -> Any:
        if not rowwise.has(self.problem.x):
            return rowwise
        if rowwise not in self._known:
            needs: set[Any] = set()
            self._known[rowwise] = self._find(rowwise, needs, integrate), needs
        value, needs = self._known[rowwise]
        self.needs |= needs
        return value

    def _find(self, rowwise: Any, needs: set[Any], integrate: bool) -> Any:
        problem, x = self.problem, self.problem.x
        if (value := self._by_differentiation(rowwise)) is not None:
            return value
        if not problem.moving and (known := by_scores(problem, [rowwise], problem.free)):
            return known[0]
        if problem.family.support.discrete:
            return self._by_summation(rowwise)
        for law in self.each_law():
            if (value := law.expect(rowwise, x, needs)) is not None:
                return value
        if not integrate or (problem.low + problem.high).has(sp.Piecewise):
            return None
        integral = sp.Integral(rowwise * sp.exp(problem.log_density), (x, problem.low, problem.high))
        value = attempt(_INTEGRATE_SECONDS, integral.doit)
        if value is None or value.has(sp.Integral, sp.Piecewise, sp.meijerg, sp.nan, sp.I, sp.oo, -sp.oo):
            return None
        return sp.expand(value.rewrite([sp.sinh, sp.cosh], sp.exp))

    @functools.cached_property
    def _linear_scores(self) -> list[tuple[sp.Symbol, Any, Any, Any]]:
        """(parameter, statistic, slope, mean) for each score that is slope * (statistic - mean)."""
        problem, found = self.problem, []
        for param in problem.free:
            terms = split(problem.slope(problem.log_density, param), problem.x, problem.free)
            statistics = [s for s in terms if s != 1]
            if param not in problem.moving and len(statistics) == 1 and not statistics[0].has(*problem.free):
                slope = sp.factor(terms[statistics[0]])
                found.append((param, statistics[0], slope, sp.factor(-terms.get(sp.S.One, 0) / slope)))
        return found

    def _by_differentiation(self, rowwise: Any) -> Any:
        """Powers of a statistic in which a score is linear: d E[g] / d param = E[g score] gives each from the last."""
        for param, statistic, slope, mean in self._linear_scores:
            u = sp.Dummy()
            polynomial = sp.expand(rowwise.subs(statistic, u))
            if not polynomial.has(self.problem.x) and polynomial.is_polynomial(u):
                total, moment = sp.S.Zero, sp.S.One
                for coefficient in reversed(sp.Poly(polynomial, u).all_coeffs()):
                    total += coefficient * moment
                    moment = sp.factor(mean * moment + sp.diff(moment, param) / slope)
                return total
        return None

    def _by_summation(self, rowwise: Any) -> Any:
        problem, x = self.problem, self.problem.x
        if problem.low.is_Integer and problem.high.is_Integer and problem.high - problem.low < _SMALL_SUPPORT:
            weighted = rowwise * sp.exp(problem.log_density)
            return sp.Add(*(weighted.subs(x, k) for k in range(problem.low, problem.high + 1)))
        declared = [to_sympy(moment, problem.symbols) for moment in problem.family.moments[:2]]
        raw = [1, *declared[:1], *(variance + declared[0] ** 2 for variance in declared[1:])]
        if rowwise.is_polynomial(x) and len(powers := sp.Poly(rowwise, x).all_coeffs()[::-1]) <= len(raw):
            return sp.Add(*(c * moment for c, moment in zip(powers, raw, strict=False)))
        return None


def conditions(problem: Problem, needs: set[Any]) -> list[Any] | None:
    """The inequalities under which the quantities are positive, or None if one never is."""
    signs = {need: problem.sign(need) for need in needs}
    if any(sign in (0, -1) for sign in signs.values()):
        return None
    least: dict[sp.Symbol, Any] = {}
    others = set()
    for need in (need for need, sign in signs.items() if sign is None):
        top, bottom = sp.factor(need).as_numer_denom()
        top = top if problem.sign(bottom) == 1 else need
        symbol, *more = top.free_symbols
        if not more and (slope := sp.diff(top, symbol)).is_number and slope > 0:
            bound = -top.subs(symbol, 0) / slope
            least[symbol] = max(bound, least.get(symbol, bound))
        else:
            others.add(sp.Gt(top, 0, evaluate=False))
    bounds = [sp.Gt(s, bound, evaluate=False) for s, bound in least.items() if s != problem.n or bound >= 1]
    return sorted([*bounds, *others], key=sp.default_sort_key)
