"""The steps from a density to its maximum: the likelihood, the solution, and the check."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sympy as sp

from thetahat.derivation.cases import Case
from thetahat.derivation.expectation import by_scores
from thetahat.derivation.notation import Largest, Smallest, Total, collapsed, numeric, split
from thetahat.derivation.problem import LARGEST, Problem
from thetahat.derivation.ranges import End
from thetahat.derivation.solving import Move, Solution
from thetahat.derivation.steps import ELL, Mark, Step, around, hat, listed, partial, step, words
from thetahat.symbolic.limit import attempt
from thetahat.symbolic.sympy_bridge import Numerical, number

_PROOF_SECONDS = 1.0
_ROW = sp.Symbol("x_i")


def _support(problem: Problem) -> list[Any]:
    support = problem.family.support
    if support.text:
        return [words(f"for {support.text}")]
    low, high = ("<=" if closed else "<" for closed in support.closed)
    pieces = [*([] if problem.low.is_infinite else [problem.low, low]), _ROW]
    pieces += [] if problem.high.is_infinite else [high, problem.high]
    return [words("for"), *pieces] if len(pieces) > 1 else []


def likelihood(problem: Problem) -> Iterator[Step]:
    x, free, log_density = problem.x, problem.free, problem.log_density
    density = sp.powsimp(sp.Mul(*map(_exponential, sp.Add.make_args(log_density))))
    product = around("product(%s)", r"\prod_{i} %s", density.xreplace({x: _ROW}))
    remark = ", and zero if any of them lies outside the support" if problem.moving else ""
    if log_density.has(Numerical):
        remark += "; A is the logarithm of the normalising integral, and it and its derivatives A_1, ... are numerical"
    yield step(
        "Likelihood",
        f"The {problem.n} observations are independent, so the likelihood is the product of their "
        f"{'probabilities' if problem.family.support.discrete else 'densities'}{remark}.",
        (Mark("L", "L"), "=", product, *_support(problem)),
    )
    terms = split(log_density, x, free)
    statistics = [s for s, c in terms.items() if s != 1 and (c.has(*free) or s.has(*free))]
    reduced = not any(s.has(*free) for s in statistics)
    yield step(
        "Log-likelihood",
        "The logarithm turns the product into a sum and has its maximum in the same place.",
        *((ELL, "=", form) for form in dict.fromkeys(problem.summed(log_density, out) for out in ([], free * reduced))),
    )
    extremes = [kind.of(x, x) for kind, end in ((Smallest, problem.low), (Largest, problem.high)) if end.has(*free)]
    found = sorted((Total.of(s, x) for s in statistics), key=sp.count_ops) + extremes
    if reduced and found and not problem.family.support.implicit:
        sentence = "The parameters meet the data only through these numbers, so nothing else in the sample matters."
        yield step("Sufficient statistics", sentence, [piece for s in found for piece in (s, ",")][:-1])
    else:
        sentence = "The parameters cannot be taken out of the sums, so the likelihood needs the whole sorted sample."
        yield step("Sufficient statistics", sentence)


def _exponential(term: Any) -> Any:
    """exp(term), in powers if the term is a multiple of logarithms."""
    if (
        any(f.is_Add and f.has(sp.log) for f in sp.Mul.make_args(term))
        and (opened := sp.expand_mul(term, deep=False)).is_Add
    ):
        return sp.Mul(*map(_exponential, opened.args))
    logs = [f for f in sp.Mul.make_args(term) if isinstance(f, sp.log | sp.loggamma)]
    if len(logs) != 1:
        return sp.exp(term)
    return (logs[0].args[0] if isinstance(logs[0], sp.log) else sp.gamma(logs[0].args[0])) ** (term / logs[0])


def _kept_in_range(problem: Problem, move: Move) -> str:
    """What to add to a step whose solution can lie outside the parameter's range."""
    if not move.ends:
        return ""
    allowed = problem.domains[move.param.name].description
    opening = f" That can fall outside the range of {move.param}, which is {allowed}"
    if isinstance(move.value, sp.Piecewise):
        return f"{opening}, and the formula then does not apply."
    sentence = f"{opening}. The slope then points to the nearest end, so the estimate is held there."
    if excluded := [end.exact for end in move.ends if not end.closed]:
        sentence += f" The range excludes {listed(excluded)}, so such a sample has no maximum, only that limit."
    return sentence


def _move(problem: Problem, move: Move, objective: Mark) -> Step:
    name, slope = move.param.name, (partial(objective, move.param), "=", move.score)
    answer = (hat(move.param), "=", problem.with_means(move.value) if objective is ELL else move.value)
    if move.kind in ("rises", "falls"):
        sentence = (
            f"Setting the derivative to zero fails, because it is never zero: the likelihood {move.kind} with {name} "
            f"wherever it is positive, so the maximum is the {'largest' if move.kind == 'rises' else 'smallest'} "
            f"{name} that keeps every observation inside the support."
        )
        relation = ">" if move.kind == "rises" else "<"
        return step(
            f"Monotone in {name}",
            sentence + _kept_in_range(problem, move),
            (*slope, relation, 0),
            answer,
            proved=move.proved,
        )
    if move.kind == "flat":
        sentence = (
            f"The likelihood is the same for every {name} that keeps the observations inside the support, so each of "
            "those is a maximum. This is the one that th.fit returns; the midpoint is another choice."
        )
        between = (move.bounds[0], "<=", move.param, "<=", move.bounds[1])
        return step(f"Flat in {name}", sentence, slope, between, answer, proved=move.proved)
    sentence = {
        "median": f"The slope counts the observations on each side of {name}, so it changes sign at their median; with "
        "an even number, every point between the middle two is a maximum.",
        "root": f"Set the derivative in {name} to zero and solve"
        + ("." if move.proved else ", taking the root at which the likelihood is highest."),
        "clipped": f"Set the derivative in {name} to zero, solve, and keep the result inside the prior's support.",
        "shrunk": f"Solve on each side of the prior's corner; if neither root is on its own side, {name} stays at the "
        "corner.",
    }[move.kind]
    if move.ends:
        sentence += _kept_in_range(problem, move)
    elif move.kind == "root" and objective is not ELL:
        sentence = sentence.removesuffix(".") + f"; this holds where it gives a possible value of {name}."
    return step(f"Score equation for {name}", sentence, (*slope, "=", 0), answer, proved=move.proved)


def maximum(problem: Problem, solution: Solution, objective: Mark = ELL) -> Iterator[Step]:
    for move in solution.moves:
        yield _move(problem, move, objective)
    if solution.equations:
        names, several = listed(solution.equations), len(solution.equations) > 1
        yield step(
            f"Score equation{'s' * several} for {names}",
            f"{'With that put in, no' if solution.moves else 'No'} closed form was found for {names}: "
            f"{'these equations are' if several else 'this last equation is'} solved numerically.",
            *((equation, "=", 0) for equation in solution.equations.values()),
        )
    values = solution.values()
    if not solution.equations and any(move.value != values[move.param] for move in solution.moves):
        lines = ((hat(param), "=", problem.with_means(values[param])) for param in problem.free)
        yield step("Estimates", "Put each solution into the others.", *lines)


def _definite(problem: Problem, matrix: Any) -> bool:
    """Whether the leading minors can be proved to alternate in sign, from negative."""
    minors = (matrix[:k, :k].det(method="berkowitz") for k in range(1, matrix.rows + 1))
    return sp.count_ops(matrix) < LARGEST and all(problem.sign(m) == (-1) ** k for k, m in enumerate(minors, 1))


def curvature(problem: Problem, solution: Solution, cases: list[Case]) -> Step | None:
    """The second-order check, in the parameters that were found from a smooth score."""
    found = {*solution.equations, *solution.of_kind("root")}
    smooth = [param for param in problem.free if param in found and param not in problem.corners]
    if not smooth:
        return None
    rowwise = problem.hessian(smooth)
    single = len(smooth) == 1
    title = "Second derivative" if single else "Hessian"
    name = around("d2 l / d %s**2", r"\frac{\partial^2 \ell}{\partial {%s}^2}", smooth[0]) if single else Mark("H", "H")
    claim = "the second derivative is negative" if single else f"the Hessian in {listed(smooth)} is negative definite"
    reduced = attempt(_PROOF_SECONDS, lambda: by_scores(problem, list(rowwise), smooth))
    if reduced is None and sp.count_ops(rowwise) < LARGEST / 2:
        hessian = rowwise.applyfunc(lambda entry: problem.summed(entry, smooth))
    else:
        hessian = reduced and (problem.n * sp.Matrix(*rowwise.shape, reduced)).applyfunc(problem.tidy)
    proved = hessian is not None and bool(attempt(_PROOF_SECONDS, lambda: _definite(problem, hessian)))
    lines: list[Any] = [] if hessian is None else [(name, "=", hessian[0] if single else hessian)]
    if not proved:
        tops = []
        for case in (case for case in cases if case.on_edge.isdisjoint(param.name for param in smooth)):
            entries = [np.mean(numeric(entry, case.values)) for entry in rowwise]
            tops.append(np.linalg.eigvalsh(np.nan_to_num(np.reshape(entries, rowwise.shape)))[-1])
        if not tops or max(tops) >= 0:
            return step(title, "The curvature is left to th.fit, which checks it for its data.", *lines, proved=False)
        lines.append((words("largest eigenvalue of H/n in the trial fits"), "=", sp.Float(max(tops), 3), "<", 0))
    where = "a solution inside the range" if any(move.ends for move in solution.moves) else "the solution"
    return step(title, f"At {where} {claim}, so it is a local maximum.", *lines, proved=proved)


def _edge_cases(problem: Problem, values: dict[sp.Symbol, Any]) -> Iterator[tuple[str, list[Any]]]:
    """Samples of equal values that put an estimate on an end of its range."""
    ends = zip((problem.low, problem.high), problem.family.support.closed, strict=True)
    common = sp.Dummy("c", positive=True)
    places = [end for end, closed in ends if closed and not end.has(*problem.free)]
    for place in (*places, common):
        found = {p: sp.expand(collapsed(v, place, problem.n)) for p, v in values.items()}
        sample = "all the values are equal" if place is common else f"every value is {place}"
        for param, value in found.items():
            domain = problem.domains[param.name]
            value = sp.oo if value.has(sp.zoo) else value
            for end, closed in zip((domain.low, domain.high), domain.closed, strict=True):
                if value == number(end) and closed and math.isfinite(end):
                    outcome = f"the maximum is on the edge {param} = {value}, where the slope need not be zero"
                    yield f"if {sample}, {outcome}", [words(f"{sample}:"), hat(param), "=", value]
                elif value == number(end):
                    outcome = f"{param} tends to {'infinity' if value == sp.oo else value} and there is no maximum"
                    yield f"if {sample}, {outcome}", [words(f"{sample}:"), param, "->", value]
        if problem.moving and sp.expand((problem.high - problem.low).xreplace(found)) == 0:
            yield f"if {sample}, the support shrinks to a point and there is no maximum", []


def edges(problem: Problem, solution: Solution, curved: bool) -> Step:
    """`curved` says that the second-order check was proved."""
    proved = curved and not solution.equations and all(move.proved for move in solution.moves)
    if not proved:
        sentence = "The numerical fits found no higher point toward an edge of the parameters' range"
    elif solution.of_kind("root", "median"):
        sentence = "The slope changes sign only once, so the likelihood falls from there to the edges of the range"
    else:
        sentence = "The maximum is on the edge that the data set, and beyond it the likelihood is zero"
    held = {move.param for move in solution.moves if move.ends}
    free = {param: value for param, value in solution.values().items() if param not in held}
    special = [] if solution.equations else list(_edge_cases(problem, free))
    reached = [end for end in solution.reached if end.param in held or solution.equations]
    for closed, outcome in ((True, "the maximum is on the edge"), (False, "it rises with no maximum toward")):
        if places := " or ".join(str(end) for end in reached if end.closed == closed):
            special.append((f"for some samples {outcome} {places}, where the slope need not be zero", []))
    exceptions = "; but " + "; and ".join(text for text, _ in special) if special else ""
    return step("Edges", f"{sentence}{exceptions}.", *(line for _, line in special if line), proved=proved)


def agreement(count: int, closed: bool, what: str = "fit", ends: Sequence[End] = ()) -> Step:
    claim = "The formulas give the same estimates as" if closed else "The equations hold at"
    also = f", and agree with it on samples that reach the edge at {listed(map(str, ends))}" if ends else ""
    return step("Numerical check", f"{claim} the numerical {what} on each of {count} random samples{also}.")
