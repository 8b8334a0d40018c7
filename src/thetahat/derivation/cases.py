"""Random parameter values, samples and numerical fits, against which the algebra is checked."""

import contextlib
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.derivation.notation import scalar
from thetahat.derivation.problem import Problem
from thetahat.errors import DataError, ThetahatError
from thetahat.families.base import Domain
from thetahat.families.distribution import Distribution, distribution
from thetahat.fitting.fit import fit

_SIZES = (41, 15, 121)  # odd, so that a median is one value
_TRIES = 24
_TRIALS = 9


def _inside(domain: Domain, rng: np.random.Generator, turn: int) -> float:
    if math.isfinite(domain.low) and math.isfinite(domain.high):
        return domain.low + (domain.high - domain.low) * rng.uniform(0.2, 0.7)
    if math.isfinite(domain.low) or math.isfinite(domain.high):
        return domain.low + rng.uniform(2.2, 4) if math.isfinite(domain.low) else domain.high - rng.uniform(2.2, 4)
    side = (-1) ** turn if turn < 2 else rng.choice([-1, 1])  # so that a result for one sign alone is caught
    return side * (rng.uniform(0.1, 0.3) if domain.unitless else rng.uniform(0.3, 2))


def truths(problem: Problem, rng: np.random.Generator) -> Iterator[tuple[dict[str, Any], Distribution]]:
    """Values for every symbol, each with the distribution that they give."""
    family, error = problem.family, None
    for turn in range(4 * _TRIES):
        values = {name: _inside(domain, rng, turn) for name, domain in problem.domains.items()}
        if turn % 2:  # a fixed end of the support, or a prior, may lie far from those values
            anchor = rng.choice([0.0, *problem.fixed.values()])
            shifted = {name: anchor + value * (1 + abs(anchor)) for name, value in values.items()}
            values |= {name: shifted[name] for name in values if problem.symbols.get(name) in problem.moving}
            values |= {s.name: float(p.given.rvs(seed=rng)) for s, p in problem.priors.items() if p.given}
        values |= problem.fixed | ({"trials": problem.trials or _TRIALS} if family.has_trials else {})
        try:
            truth = distribution(family, {name: values[name] for name in problem.symbols})
        except DataError as refused:
            error = refused
            continue
        yield values, truth
        error = None
    if error and not family.moving_support:
        raise error


@dataclass(frozen=True)
class Case:
    """A sample and its numerical fit. `values` holds the data, the estimates and the known values, by name."""

    values: dict[str, Any]
    on_edge: frozenset[str]

    def agrees(self, name: str, formula: Any) -> bool:
        return math.isclose(scalar(formula, self.values), self.values[name], rel_tol=1e-6, abs_tol=1e-8)


def fit_with(problem: Problem, data: Any, values: dict[str, Any], use_prior: bool) -> Any:
    """The numerical fit, with `values` for what the problem leaves as symbols."""
    known = [name for name in problem.family.params if problem.symbols[name] not in problem.free]
    priors = {
        symbol.name: prior.given or distribution(prior.family, {k: values[v.name] for k, v in prior.values.items()})
        for symbol, prior in problem.priors.items()
        if use_prior and prior.family
    }
    fixed = {name: values[name] for name in known}
    return fit(data, problem.family, fixed=fixed, prior=priors or None, trials=values.get("trials"))


def case_of(problem: Problem, values: dict[str, Any], use_prior: bool) -> Case:
    """The fit of the data `values["x"]`."""
    found = fit_with(problem, values["x"], values, use_prior)
    edge = frozenset(name for name, on in zip(found.model.names, found.estimates.on_edge[0], strict=True) if on)
    return Case(values | found.params | {"n": len(values["x"])}, edge & found.params.keys())


def cases(problem: Problem, use_prior: bool) -> list[Case]:
    """A few fits to random samples, with no estimate on a fixed edge if there are such."""
    rng = np.random.default_rng(7)
    regular: list[Case] = []
    others: list[Case] = []
    for turn, (values, truth) in zip(range(_TRIES), truths(problem, rng), strict=False):
        size = _SIZES[len(regular)] + 40 * (turn - len(regular)) * (not use_prior)
        with contextlib.suppress(ThetahatError), warnings.catch_warnings(action="ignore"):
            data = np.asarray(truth.rvs(size, seed=rng), dtype=float)
            case = case_of(problem, values | {"x": data}, use_prior)
            expected = {s.name for s in (*problem.moving, *(problem.priors if use_prior else ()))}
            (regular if case.on_edge <= expected else others).append(case)
        if len(regular) == len(_SIZES):
            break
    return regular or [case for case in others if all(np.isfinite(v).all() for v in case.values.values())][:3]
