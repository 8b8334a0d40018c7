"""Fisher information and the Cramér-Rao bound."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from thetahat.derivation.expectation import Expectations, by_scores, conditions
from thetahat.derivation.notation import Total, numeric, outermost, scalar
from thetahat.derivation.problem import LARGEST, Problem, symmetric
from thetahat.derivation.steps import Mark, Step, listed, mark, step, variance_of, words
from thetahat.symbolic.limit import attempt

_SECONDS = 2.0
_DRAWS = 20_000
_I = Mark("I", "I")


def close_to_mean(draws: np.ndarray, exact: float) -> bool:
    """Whether a simulation bears out an expectation. The margin allows for skewed draws."""
    return bool(abs(draws.mean() - exact) <= 7 * draws.std() / np.sqrt(draws.size) + 1e-9 * np.abs(draws).mean())


def _rowwise(problem: Problem) -> Any:
    """The matrix whose expectation is one observation's information. At a corner only the first form is right."""
    scores = sp.Matrix([problem.slope(problem.log_density, param) for param in problem.free])
    if problem.corners:
        return scores * scores.T
    return symmetric(len(scores), lambda j, k: -problem.slope(scores[j], problem.free[k]))


def _expected(problem: Problem, matrix: Any, expect: Expectations) -> Any:
    pairs = [(j, k) for j in range(matrix.rows) for k in range(j + 1)]
    entries = by_scores(problem, [matrix[pair] for pair in pairs], problem.free) or []
    for pair in pairs[len(entries) :]:
        value = expect(matrix[pair], integrate=matrix.rows == 1)
        if value is None or sp.count_ops(value) > 2 * LARGEST:  # too long to simplify, or to read
            return None
        entries.append(problem.simplest(value))
    return symmetric(matrix.rows, lambda j, k: entries[pairs.index((j, k))])


def _borne_out(exact: Any, rowwise: Any, expect: Expectations) -> bool:
    point = expect.points[0]
    values = {**point, "x": expect.truths[0].rvs(_DRAWS, seed=3)}
    return all(close_to_mean(numeric(r, values), scalar(e, point)) for e, r in zip(exact, rowwise, strict=True))


def _is_unbiased(param: sp.Symbol, estimate: Any, expect: Expectations) -> bool:
    """Whether the estimate can be shown to be unbiased, by being linear in one sum."""
    sums = [] if estimate is None or estimate.has(*expect.problem.free) else outermost(estimate)
    if len(sums) != 1 or not isinstance(sums[0], Total) or outermost(sums[0].args[0]):
        return False
    problem, total = expect.problem, sp.Dummy()
    form = estimate.xreplace({sums[0]: total})
    if not form.is_polynomial(total) or sp.degree(form, total) != 1:
        return False
    mean = expect(sums[0].opened(problem.x), integrate=False)
    return mean is not None and sp.factor(form.xreplace({total: problem.n * mean}) - param) == 0


def _bound(param: sp.Symbol, least: Any, is_unbiased: bool) -> tuple[Any, ...]:
    if is_unbiased:
        return variance_of(param), ">=", least, words("as this estimate is unbiased")
    return (
        Mark("Var(T)", r"\operatorname{Var}(T)"),
        ">=",
        least,
        words("for any T with"),
        Mark("E[T]", r"\mathrm{E}[T]"),
        "=",
        param,
    )


def information(problem: Problem, estimates: Mapping[sp.Symbol, Any]) -> tuple[Any, Step]:
    """The information in n observations, as one expression or a matrix, or None; and the step that says so."""
    title = "Fisher information"
    if problem.moving and not problem.family.support.implicit:
        return None, step(
            title,
            f"The Cramér–Rao bound does not apply: the support depends on {listed(problem.moving)}, so the derivative "
            "cannot be moved inside the integral of the density, and an estimator's variance can fall faster than 1/n.",
        )
    rowwise, expect, n = _rowwise(problem), Expectations(problem), problem.n
    exact = attempt(_SECONDS, lambda: _expected(problem, rowwise, expect))
    needs = conditions(problem, expect.needs) if exact is not None else None
    if exact is None or needs is None or sp.count_ops(exact) > 4 * LARGEST or not _borne_out(exact, rowwise, expect):
        definition = Mark(
            "n * E[score_j(x) * score_k(x)]",
            r"n\,\mathrm{E}\left[\partial_j \log f(x) \, \partial_k \log f(x)\right]",
        )
        caveat = " where the density falls to zero fast enough at its moving end" if problem.moving else ""
        return None, step(
            title,
            "No closed form was found for this expectation; its inverse is the Cramér–Rao bound"
            f"{caveat}, and a fit's standard errors use the observed information in its place.",
            (Mark("I_jk", "I_{jk}"), "=", definition),
        )
    total = (n * exact).applyfunc(problem.tidy)
    lines = [(_I, "=", total[0] if total.rows == 1 else total, *([words("if"), mark(sp.And(*needs))] if needs else []))]
    if sp.count_ops(exact) < LARGEST / 2 and (determinant := problem.tidy(exact.det(method="berkowitz"))) != 0:
        for j, param in enumerate(problem.free):
            minor = exact.minor(j, j, method="berkowitz") if exact.rows > 1 else 1
            is_unbiased = _is_unbiased(param, estimates.get(param), expect)
            lines.append(_bound(param, problem.tidy(minor / determinant / n), is_unbiased))
    order = f", in the order {listed(problem.free)}," if total.rows > 1 else ""
    sentence = (
        f"The information{order} is the variance of the score, and its inverse is the Cramér–Rao bound: the least "
        "variance that an unbiased estimator can have. A biased one can have less."
    )
    return total[0] if total.rows == 1 else total, step(title, sentence, *lines)
