"""Maximising a likelihood one parameter at a time: along a slope to an edge, at a corner, or at a zero of the score."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy as sp

from thetahat.derivation.algebra import invert, roots
from thetahat.derivation.cases import Case
from thetahat.derivation.notation import Largest, Median, Smallest, Total, masked, numeric, outermost, scalar
from thetahat.derivation.problem import Problem
from thetahat.derivation.ranges import End, Ranges, ends_of
from thetahat.symbolic.sympy_bridge import number

_JUST_INSIDE = 1e-12


@dataclass(frozen=True)
class Move:
    """One parameter found. `value` may hold parameters that are found later.

    `kind` is "rises", "falls" or "flat" for a parameter that the data bound, "median", "root", "shrunk" for a root
    beside a prior's corner, or "clipped" for one held inside a prior's support. `proved` is false where the sign of
    the slope, or the choice among roots, rests on the numerical fits. `ends` holds those of the parameter's own range
    that the value is kept within, since some samples would take it beyond them.
    """

    param: sp.Symbol
    kind: str
    score: Any
    value: Any
    proved: bool
    bounds: tuple[Any, ...] = ()
    ends: tuple[End, ...] = ()


@dataclass
class Solution:
    moves: list[Move] = field(default_factory=list)
    equations: dict[sp.Symbol, Any] = field(default_factory=dict)  # left to be solved numerically
    reached: list[End] = field(default_factory=list)  # ends to which the numerical check took an estimate

    def values(self) -> dict[sp.Symbol, Any]:
        """Each parameter that has a formula, in the data and the parameters that have none."""
        found: dict[sp.Symbol, Any] = {}
        while len(found) < len(self.moves):
            waiting = [move for move in self.moves if move.param not in found]
            ready = next(m for m in waiting if not m.value.has(*(other.param for other in waiting)))
            found[ready.param] = ready.value.xreplace(found)
        return found

    def of_kind(self, *kinds: str) -> list[sp.Symbol]:
        return [move.param for move in self.moves if move.kind in kinds]


class Solver:
    """The maximum of the log-likelihood, plus the log-priors if `use_prior`. The fits choose among candidates."""

    def __init__(self, problem: Problem, cases: list[Case], use_prior: bool) -> None:
        self.problem, self.cases = problem, cases
        self.priors = problem.priors if use_prior else {}
        self.solution, self.ranges = Solution(), Ranges(problem, use_prior)
        self.edge_cases: list[Case] = []
        self.left = list(problem.free)
        self.rowwise = problem.log_density
        self.log_prior = sp.Add(*(prior.log_density(symbol) for symbol, prior in self.priors.items()))
        x = problem.x
        gaps = [Smallest.of(x, x) - problem.low, problem.high - Largest.of(x, x)]
        for symbol, prior in self.priors.items():
            gaps += [symbol - prior.ends()[0], prior.ends()[1] - symbol]
        self.gaps = [gap for gap in gaps if not gap.has(sp.oo, -sp.oo)]  # each must be 0 or more

    def solve(self) -> Solution:
        while any(self._edge(param, flat) for flat in (False, True) for param in self.problem.moving):
            pass
        self.scores = {param: self.score(param) for param in self.left}
        while move := self._best_move():
            self._take(move)
            del self.scores[move.param]
            if move.value.has(*self.left):
                self.scores = {p: self._substituted(score, move) for p, score in self.scores.items()}
        for param, score in self.scores.items():  # a clipped value reads better by name than put into an equation
            shown = self.score(param) if score.has(sp.Max, sp.Min) else score
            self.solution.equations[param] = self._reduced(shown, param)
        self._reach_ends()
        return self.solution

    def _reach_ends(self) -> None:
        """Find samples that take each estimate to each end that it can have, for the numerical check."""
        values, moves = self.solution.values(), {move.param: move for move in self.solution.moves}
        for param in self.problem.free:
            formula = values.get(param)
            formula = None if formula is None or formula.has(*self.problem.free) else formula
            ends = [
                end
                for end in ends_of(self.problem, param)
                if end.closed or (param in moves and end in moves[param].ends)
            ]
            if formula is not None:
                low, high = self._prior_limits(param)
                limits = [(limit, 1) for limit in low] + [(limit, -1) for limit in high]
                ends += [End(param, float(limit), inward, True) for limit, inward in limits if limit.is_number]
            for end in ends:
                found, is_reached = self.ranges.hitting(end, formula)
                self.edge_cases += found
                self.solution.reached += [end] * is_reached

    def _passed_ends(self, param: sp.Symbol, value: Any) -> dict[End, list[dict[str, Any]]]:
        """The ends of the parameter's range that a value can pass, each with samples on which it does."""
        whole = value.xreplace(self.solution.values())
        found = {end: self.ranges.beyond(end, whole) for end in ends_of(self.problem, param)}
        return {end: samples for end, samples in found.items() if samples}

    def _in_range(self, move: Move) -> Move:
        """The move, held at each end that it could pass, provided that the objective then rises toward that end."""
        value = self.ranges.with_real_roots(move.param, move.value)
        score, passed = move.score.xreplace(self.solution.values()), self._passed_ends(move.param, value)
        clipped, provisos = value, []
        for end, samples in passed.items():
            inside = {move.param.name: end.value + end.inward * _JUST_INSIDE * (1 + abs(end.value))}
            if any(end.inward * scalar(score, values | inside) > 0 for values in samples):  # as for 1/mean(x)
                provisos.append(sp.Gt(end.inward * value, end.inward * end.exact, evaluate=False))
            else:
                clipped = end.clipped(clipped)
        if provisos:
            clipped = sp.Piecewise((clipped, sp.And(*provisos)), evaluate=False)
        return replace(move, value=clipped, ends=tuple(passed))

    def score(self, param: sp.Symbol) -> Any:
        problem = self.problem
        return problem.summed(problem.slope(self.rowwise, param), [param]) + problem.slope(self.log_prior, param)

    def _take(self, move: Move) -> None:
        self.solution.moves.append(move)
        self.left.remove(move.param)

    def _substituted(self, score: Any, move: Move) -> Any:
        score = self.problem.pulled(score, move.param)
        return masked(sp.powdenest, score.xreplace({move.param: move.value}), self.problem.sign)

    def _reduced(self, score: Any, param: sp.Symbol) -> Any:
        """The equation in its shortest form, without the factors that cannot be zero."""
        problem = self.problem
        score = problem.pulled(score, param)
        forms = (problem.with_means(form) for form in (score, score.xreplace(self.solution.values())))
        factors = sp.Mul.make_args(min(forms, key=sp.count_ops))
        return sp.Mul(*(f for f in factors if not f.is_positive or len(factors) == 1))

    def _first_to_fit(self, moves: Iterable[Move]) -> Move | None:
        return next(
            (move for move in moves if all(case.agrees(move.param.name, move.value) for case in self.cases)), None
        )

    def _numerical_sign(self, expression: Any) -> int | None:
        signs = {np.sign(scalar(expression, case.values)) for case in self.cases}
        return int(signs.pop()) if len(signs) == 1 and signs <= {-1, 0, 1} else None

    def _bounds(self, param: sp.Symbol) -> tuple[list[Any], list[Any]] | None:
        """The lower and the upper bounds on a parameter, if every constraint on it can be solved."""
        lower: list[Any] = []
        upper: list[Any] = []
        for gap in (sp.expand(gap) for gap in self.gaps if gap.has(param)):
            side = self._numerical_sign(masked(lambda e: sp.diff(e, param), gap))
            found = invert(gap, param, sp.S.Zero) or roots(gap, param)
            found = [b for b in found if len(found) == 1 or self._numerical_sign(b * param) == 1]
            if not side or len(found) != 1:
                return None
            (lower if side > 0 else upper).append(found[0])
        return lower, upper

    def _edge(self, param: sp.Symbol, flat: bool) -> bool:
        """Take a parameter to its bound, if the likelihood is monotone in it."""
        problem = self.problem
        if param not in self.left or (bounds := self._bounds(param)) is None:
            return False
        score = problem.tidy(self.score(param))
        proof = problem.sign(score)
        if proof is None and not self.log_prior.has(param):
            proof = problem.sign(problem.slope(self.rowwise, param))
        slope = self._numerical_sign(score) if proof is None else proof
        low, high = (_extreme(kind, side) for kind, side in zip((sp.Max, sp.Min), bounds, strict=True))
        if slope == 0 and flat and low is not None and high is not None:
            # th.fit takes the end that is lower in the solver's coordinate.
            moves = [self._in_range(Move(param, "flat", score, end, proof is not None)) for end in (low, high)]
            moves = [replace(move, bounds=(moves[0].value, moves[1].value)) for move in moves]
        elif slope and (value := high if slope > 0 else low) is not None:
            moves = [self._in_range(Move(param, "rises" if slope > 0 else "falls", score, value, proof is not None))]
        else:
            return False
        if (move := self._first_to_fit(moves)) is None:
            return False
        self._take(move)
        if move.value.has(*self.left):
            change = {param: move.value}
            self.rowwise, self.log_prior = self.rowwise.xreplace(change), self.log_prior.xreplace(change)
            self.gaps = [gap.xreplace(change) for gap in self.gaps]
        return True

    def _best_move(self) -> Move | None:
        """A parameter that can be solved for, by preference one whose value needs no other."""
        moves = []
        for param in self.left:
            score = self.problem.pulled(self.scores[param], param)
            if move := self._median(param, score) or self._root(param, score):
                if not move.value.has(*self.left):
                    return move
                moves.append(move)
        return min(moves, key=lambda move: sp.count_ops(move.value), default=None)

    def _median(self, param: sp.Symbol, score: Any) -> Move | None:
        """A score that counts the values on each side of the parameter is zero at their median."""
        sums = [r for r in outermost(score) if r.has(param)]
        if len(sums) != 1 or not isinstance(sums[0], Total) or score.xreplace({sums[0]: 0}) != 0:
            return None
        x = self.problem.x
        inner = sums[0].opened(x)
        crossings = invert(inner.args[0], param, sp.S.Zero) if isinstance(inner, sp.sign) else []
        return self._best_of(Move(param, "median", score, Median.of(crossing, x), True) for crossing in crossings)

    def _best_of(self, moves: Iterable[Move]) -> Move | None:
        """The candidate that the fits bear out, kept inside any prior's support and the parameter's own range."""

        def held(move: Move) -> Move:
            low, high = self._prior_limits(move.param)
            value = _extreme(sp.Min, [_extreme(sp.Max, [move.value, *low]), *high])
            return self._in_range(replace(move, value=value))

        return self._first_to_fit(map(held, moves))

    def _roots(self, param: sp.Symbol, score: Any) -> list[Any]:
        problem = self.problem
        found = masked(lambda e: sp.Tuple(*roots(e, param)), score, problem.sign)
        domain = problem.domains[param.name]
        possible = [root for root in found if not (domain.low >= 0 and problem.sign(root) in (-1, 0))]
        return [problem.tidy(root) for root in possible]

    def _root(self, param: sp.Symbol, score: Any) -> Move | None:
        if any(r.has(param) for r in outermost(score)):
            return None
        corners = [s for s in score.atoms(sp.sign) if s.has(param)]
        if len(corners) == 1:
            return self._shrunk(param, score, corners[0])
        candidates = self._roots(param, score)
        kind = "clipped" if any(self._prior_limits(param)) else "root"
        return self._best_of(Move(param, kind, score, root, len(set(candidates)) == 1) for root in candidates)

    def _prior_limits(self, param: sp.Symbol) -> tuple[list[Any], list[Any]]:
        """The ends of the prior's support that lie inside the parameter's own range."""
        if param not in self.priors:
            return [], []
        domain, (low, high) = self.problem.domains[param.name], self.priors[param].ends()
        return (
            [] if low.is_number and low <= number(domain.low) else [low],
            [] if high.is_number and high >= number(domain.high) else [high],
        )

    def _shrunk(self, param: sp.Symbol, score: Any, corner: Any) -> Move | None:
        """Solve on each side of a prior's corner. The maximum is at the corner unless a root is on its own side."""
        places = invert(corner.args[0], param, sp.S.Zero)
        side = sp.sign(sp.diff(corner.args[0], param))
        above, below = (self._roots(param, score.xreplace({corner: s * side})) for s in (1, -1))
        if len(places) == len(above) == len(below) == 1:
            value = _extreme(sp.Max, [above[0], _extreme(sp.Min, [below[0], places[0]])])
            return self._best_of([Move(param, "shrunk", score, value, True, (places[0],))])
        return None

    def verified(self) -> bool:
        """Whether the finished formulas and equations hold at every numerical fit."""
        for case in (*self.cases, *self.edge_cases):
            for param, value in self.solution.values().items():
                if not (case.agrees(param.name, value) or _has_only_a_limit(value, case)):
                    return False
            for param, equation in self.solution.equations.items():
                if not (self._holds(param, equation, case) or _has_only_a_limit(equation, case)):
                    return False
        return True

    def _holds(self, param: sp.Symbol, equation: Any, case: Case) -> bool:
        """Whether the equation is zero at the fit or, on an end of the range, does not point back inside."""
        if param.name not in case.on_edge:
            return _crosses(param, equation, case)
        ends = [end for end in ends_of(self.problem, param) if end.value == case.values[param.name]]
        return not any(end.inward * scalar(equation, case.values) > 1e-6 for end in ends)


def _has_only_a_limit(expression: Any, case: Case) -> bool:
    """Whether an estimate on an edge leaves the expression undefined, as 0/0 is."""
    uses_edge = any(symbol.name in case.on_edge for symbol in expression.free_symbols)
    return uses_edge and not math.isfinite(scalar(expression, case.values))


def _extreme(kind: Any, values: list[Any]) -> Any:
    return kind(*values, evaluate=False) if len(values) > 1 else next(iter(values), None)


def _crosses(param: sp.Symbol, equation: Any, case: Case) -> bool:
    """Whether the equation is zero at the fit, or jumps across zero there, on the scale of its change nearby."""
    at = case.values[param.name]
    step = 1e-3 * (abs(at) + 1e-3)
    before, here, after = (
        np.ravel(numeric(equation, case.values | {param.name: at + k * step}))[0] for k in (-1, 0, 1)
    )
    return bool(before * after <= 0 or abs(here) <= 1e-2 * max(abs(after - here), abs(before - here)))
