"""Exact bias, variance and MSE as numbers, to show beside simulated ones."""

import math
from collections.abc import Sequence
from typing import Any

from thetahat.derivation.assessment import exactly, statistic_of, target_of
from thetahat.derivation.cases import cases
from thetahat.derivation.expectation import Expectations
from thetahat.derivation.notation import scalar
from thetahat.derivation.problem import Problem
from thetahat.derivation.sampling import Sampling
from thetahat.derivation.solving import Solver
from thetahat.errors import ThetahatError
from thetahat.families.distribution import Distribution
from thetahat.kernels.tiers import compiling
from thetahat.symbolic.limit import GIVES_UP, within


def _always_possible(problem: Problem, values: dict[Any, Any], size: int) -> bool:
    """Counts can all lie on one end of their support, where a formula may leave its parameter's range."""
    ends = [end for end in (problem.low, problem.high) if end.is_Number and end.is_finite]
    samples = [{"x": [float(end)] * size, "n": size} for end in ends if problem.family.support.discrete]
    return all(problem.domains[p.name].contains(scalar(v, sample)) for p, v in values.items() for sample in samples)


def _estimator(problem: Problem, target: str, size: int) -> Any:
    """The target at the closed-form estimate, if there is one and it is proved to be the maximum for every sample."""
    use_prior = bool(problem.priors)
    solver = Solver(problem, cases(problem, use_prior), use_prior)
    if not solver.cases:
        return None
    solution = solver.solve()
    formula = problem.with_sums(target_of(problem, target).xreplace(solution.values()))
    sure = all(move.proved and all(end.closed for end in move.ends) for move in solution.moves) and solver.verified()
    return formula if sure and not solution.equations and _always_possible(problem, solution.values(), size) else None


def exact_moments(
    truth: Distribution,
    target: str,
    sizes: Sequence[int],
    statistic: str | None = None,
    *,
    fixed: Any = None,
    prior: Any = None,
    time_limit: float = 3.0,
) -> list[dict[str, float] | None]:
    """For each sample size, {"bias", "variance", "mse"}, or None where no exact value is found in time.

    target: a parameter of the truth's family, or a formula in them.
    statistic: text in x and n. None stands for the estimate that th.fit gives with the truth's family, `fixed` and
        `prior`.
    """

    def work() -> list[dict[str, float] | None]:
        family, values = truth.family, dict(truth.params)
        trials = {"trials": values["trials"]} if family.has_trials else {}
        held = {name: values[name] for name in (*family.defaults, *(fixed or ())) if name in family.params}
        problem = Problem(family, held | trials)
        if statistic is None:
            formula = _estimator(Problem(family, {**(fixed or {}), **trials}, prior), target, min(sizes))
        else:
            formula = statistic_of(problem, statistic)
        sampling = Sampling(Expectations(problem))
        found = None if formula is None else exactly(sampling, formula, target_of(problem, target), "It")
        if found is None or not found.confirmed:
            return [None] * len(sizes)
        rows = [found.at(**values, n=size) for size in sizes]
        return [row if all(map(math.isfinite, row.values())) else None for row in rows]

    try:
        with compiling("never"):
            return within(time_limit, work) if isinstance(truth, Distribution) else [None] * len(sizes)
    except (ThetahatError, *GIVES_UP):
        return [None] * len(sizes)
