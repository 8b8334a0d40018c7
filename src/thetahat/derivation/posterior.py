"""What a prior adds: a penalty, imagined observations, and the MAP estimate's limit."""

from collections.abc import Iterator
from typing import Any

import sympy as sp

from thetahat.derivation.notation import Mean, Total, masked, outermost
from thetahat.derivation.problem import Prior, Problem
from thetahat.derivation.steps import ELL, Mark, Step, around, hat, step

POSTERIOR = Mark("log posterior", r"\log \pi")
PENALTY = Mark("penalty", r"\operatorname{penalty}")


def penalty(prior: Prior, param: sp.Symbol) -> Any:
    """Minus the log-prior, without its constant."""
    return sp.Add(*(-term for term in sp.Add.make_args(prior.log_density(param)) if term.has(param)))


def penalty_kind(term: Any, param: sp.Symbol) -> str | None:
    """What a penalty of this form is called, as the end of a sentence."""
    if term == 0:
        return "no penalty inside its support, so the MAP estimate is the maximum likelihood estimate there"
    if term.is_polynomial(param) and sp.degree(term, param) == 2:
        return "an L2 (ridge) penalty, which shrinks the estimate toward the prior's centre"
    shape = term.as_independent(param, as_Add=False)[1]
    if isinstance(shape, sp.Abs) and not sp.diff(shape.args[0], param).has(param):
        return "an L1 (lasso) penalty, which can hold the estimate exactly at the prior's centre"
    return None


def _imagined(problem: Problem, term: Any, param: sp.Symbol) -> tuple[Any, Any, Any] | None:
    """(count, sum, its value): the extra observations that would change the score just as the prior does."""
    score = problem.summed(problem.slope(problem.log_density, param), [param])
    sums = outermost(score)
    if len(sums) != 1 or sums[0].has(*problem.free):
        return None
    count, total = sp.Dummy(), sp.Dummy()
    gap = sp.together(score.xreplace({sums[0]: total, problem.n: count}) + sp.diff(term, param)).as_numer_denom()[0]
    if gap.is_polynomial(param):
        for m, s in sp.linsolve(sp.Poly(gap, param).coeffs(), [count, total]):
            if not sp.Tuple(m, s).has(count, total, *problem.free):
                return m, sums[0], s
    return None


def prior_steps(problem: Problem) -> Iterator[Step]:
    for param, prior in problem.priors.items():
        term = penalty(prior, param)
        lines: list[Any] = [(PENALTY, "=", term)]
        kind = penalty_kind(term, param)
        if kind is None and (imagined := _imagined(problem, term, param)):
            count, total, value = imagined
            kind = f"imagined observations, {count} in number, whose {total} is {value}"
            if problem.family.support.discrete and problem.high == 1 and (count, value) == (2, 1):
                kind = "add-one smoothing: one imagined success and one imagined failure"
            lines.append((problem.n, "->", problem.n + count, ",", total, "->", total + value))
        sentence = (
            f"The prior on {param}, {prior}, amounts to {kind or 'subtracting this penalty from the likelihood'}."
        )
        yield step(f"Prior on {param}", sentence, *lines)
    total = sp.Add(*(penalty(prior, param) for param, prior in problem.priors.items()))
    yield step(
        "Posterior",
        "The MAP estimate maximises the log-likelihood less the penalty, which is the log-posterior up to a constant.",
        (POSTERIOR, "=", ELL, "-", around("(%s)", r"\left(%s\right)", total)),
    )


def limit_step(problem: Problem, mle: dict[sp.Symbol, Any], mode: dict[sp.Symbol, Any]) -> Step | None:
    """That the MAP estimate tends to the maximum likelihood estimate, where putting 1/n = 0 shows it."""
    inverse = sp.Dummy(positive=True)

    def limit(formula: Any) -> Any:
        means = formula.replace(Total, lambda inner: problem.n * Mean(inner)).xreplace({problem.n: 1 / inverse})
        cleared = masked(lambda e: sp.factor(e, deep=True), means, problem.sign)
        return cleared.xreplace({inverse: 0})

    if not len(mle) == len(mode) == len(problem.free):
        return None
    if any(masked(sp.factor, limit(mode[p]) - limit(mle[p]), problem.sign) != 0 for p in mle):
        return None
    lines = ((hat(param), "->", problem.with_means(mle[param])) for param in problem.free)
    return step(
        "Large samples", "As n grows the data outweigh the prior, and the MAP estimate tends to the MLE.", *lines
    )
