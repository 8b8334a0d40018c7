"""th.derive."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import sympy as sp
from numpy.typing import ArrayLike

from thetahat.aliases import DistributionLike
from thetahat.derivation import categorical, multivariate, posterior, recipe
from thetahat.derivation import conditional as losses
from thetahat.derivation.cases import cases
from thetahat.derivation.information import information
from thetahat.derivation.notation import plain
from thetahat.derivation.problem import Problem
from thetahat.derivation.result import Derivation
from thetahat.derivation.solving import Solution, Solver
from thetahat.derivation.steps import ELL, listed
from thetahat.errors import DataError
from thetahat.families import VECTOR_NAMES, canonical, lookup
from thetahat.families.base import Family
from thetahat.kernels.tiers import compiling
from thetahat.report.values import printable
from thetahat.symbolic.limit import GIVES_UP, TIME_LIMIT, TimeLimitError, checked_limit, within

SymbolicPrior: TypeAlias = DistributionLike | str | Family  # a family stands for itself, with symbols as parameters


def _maximise(work: Derivation, problem: Problem, use_prior: bool) -> Solution | None:
    """Add the steps to one maximum. A result is kept only if the numerical fits bear it out."""
    what = "posterior" if use_prior else "likelihood"
    solver = Solver(problem, cases(problem, use_prior), use_prior)
    if not solver.cases:
        work.stop(
            f"The {what} had no maximum on any random sample, so no solution could be checked. Two parameters may "
            "enter the density only together, or it may grow without limit: fix one of them."
        )
        return None
    solution = solver.solve()
    if not solver.verified():
        work.withhold(f"The algebra for the {what}")
        return None
    values = solution.values()
    formulas = {p.name: plain(problem.with_means(values[p])) if p in values else None for p in problem.free}
    estimates, equations = (work.map, work.map_equations) if use_prior else (work.mle, work.equations)
    estimates.update(formulas)
    equations.update({p.name: plain(e) for p, e in solution.equations.items()})
    work.steps += recipe.maximum(problem, solution, posterior.POSTERIOR if use_prior else ELL)
    if not use_prior:
        curvature = recipe.curvature(problem, solution, solver.cases)
        work.steps += [curvature] if curvature else []
        work.steps.append(recipe.edges(problem, solution, curvature is None or curvature.proved))
    fit = "MAP fit" if use_prior else "fit"
    work.steps.append(recipe.agreement(len(solver.cases), not solution.equations, fit, solution.reached))
    return solution


def _one_number(work: Derivation, problem: Problem) -> None:
    work.steps.extend(recipe.likelihood(problem))  # one by one, so that the time limit keeps those that are done
    if (mle := _maximise(work, problem, use_prior=False)) is None:
        return
    total, step = information(problem, mle.values())
    work.information = None if total is None else plain(total)
    work.steps.append(step)
    if problem.priors:
        work.penalty = plain(sp.Add(*(posterior.penalty(prior, param) for param, prior in problem.priors.items())))
        work.steps += posterior.prior_steps(problem)
        mode = _maximise(work, problem, use_prior=True)
        if mode and (limit := posterior.limit_step(problem, mle.values(), mode.values())):
            work.steps.append(limit)


def derive(
    family: str | Family,
    *,
    fixed: Mapping[Any, ArrayLike | None] | None = None,
    prior: SymbolicPrior | Mapping[Any, SymbolicPrior] | None = None,
    conditional: bool = False,
    link: str | None = None,
    categories: Iterable[object] | None = None,
    time_limit: float = TIME_LIMIT,
) -> Derivation:
    """Work out a family's maximum likelihood estimate from its formula, step by step.

    Parameters
    ----------
    family
        A name, or the result of `th.family`.
    fixed
        Known parameters by name, and `trials`. A value of None stays a symbol.
    prior
        By parameter name, a `th.dist`, "flat", or a family's name, whose parameters stay symbols.
    conditional
        Derive instead the loss for a model that predicts the main parameter. A prior is then one distribution, for each
        coefficient of that model.
    link
        Through which that model predicts it, as in `th.regress`.
    categories
        The labels, for categorical.
    time_limit
        The seconds after which the steps so far are returned, with a `message` that says so.

    Returns
    -------
    Derivation
        The steps, which it prints, and the resulting formulas.

    Examples
    --------
    >>> import thetahat as th
    >>> th.derive("exponential").mle
    {'rate': 1/mean(x)}
    """
    seconds = checked_limit(time_limit)
    name = canonical(family) if isinstance(family, str) else None
    if categories is not None and name != "categorical":
        raise DataError("Only the categorical family takes categories.")
    if link is not None and (not conditional or name in VECTOR_NAMES):
        raise DataError("A link needs conditional=True and a family of single numbers.")
    options: dict[str, Any] = {
        key: dict(v) if isinstance(v, Mapping) else v for key, v in (("fixed", fixed), ("prior", prior))
    }
    family = name if name in VECTOR_NAMES else lookup(family)
    subject = "The loss implied by" if conditional else "Maximum likelihood for"
    work = Derivation(printable(f"{subject} {name if name in VECTOR_NAMES else repr(family)}"), family, options)
    if name == "categorical":
        options["categories"] = None if categories is None else list(categories)
    if conditional:
        job = losses.prepare(work, link)
    elif name in VECTOR_NAMES:
        job = (multivariate if name == "multivariate_normal" else categorical).prepare(work)
    else:
        single = lookup(family)
        problem = Problem(single, fixed, prior)
        if not problem.free:
            raise DataError(f"Every parameter of {single.name} is fixed, so there is nothing to derive.")
        if problem.fixed:
            work.title += printable(
                f" with {listed([f'{key} = {value:.15g}' for key, value in problem.fixed.items()])}"
            )
        job = functools.partial(_one_number, work, problem)
    try:
        with compiling("never"):  # the trial fits are small
            within(seconds, job)
    except TimeLimitError as error:
        work.stop(f"{error} The steps before this one stand, and th.fit gives the estimate numerically.")
    except GIVES_UP as error:
        work.stop(f"SymPy could go no further ({type(error).__name__}). th.fit gives the estimate numerically.")
    return work
