"""Families and distributions, to their forms and back.

A built-in family is its name, and SciPy's is {"scipy": name}. A user's own is its declaration, whose formulas are
positions in a list of steps such as ["symbol", "x"], ["constant", 1, 2] and ["add", 0, 1].
"""

import functools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families import VECTOR_NAMES, lookup, vectors
from thetahat.families.base import Family
from thetahat.families.distribution import Distribution
from thetahat.families.from_scipy import ScipyDistribution, ScipyFamily
from thetahat.families.twins import is_as_shipped, is_scipy
from thetahat.fitting.fitted_distribution import FittedDistribution
from thetahat.io.storage.forms import Form, expect, indexes_form, indexes_from, numbers, numbers_by_name, texts, typed
from thetahat.symbolic.expr import CONSTANT, POLYNOMIAL, SYMBOL, Expr, _registered, lift, node, walk

AnyDistribution = Distribution | ScipyDistribution | vectors.VectorDistribution
_MOST_STEPS = 20_000


def step(operation: str, value: Any, arguments: Sequence[int]) -> list[Any]:
    """One step of a formula, whose arguments are the positions of earlier steps."""
    if isinstance(value, Fraction):
        return [operation, value.numerator, value.denominator]
    if isinstance(value, tuple):
        return [operation, *arguments, list(value)]
    return [operation, *arguments] if value is None else [operation, value]


def _formulas(steps: list[Any], names: Sequence[str]) -> list[Expr]:
    """The formula that each step completes. Their symbols must be among `names`."""
    expect(len(steps) <= _MOST_STEPS, f"at most {_MOST_STEPS} steps in a family's formulas")
    done: list[Expr] = []
    for name, *rest in steps:
        operation = _registered(typed(name, str))
        if operation is CONSTANT:
            done.append(lift(Fraction(*rest) if len(rest) == 2 else float(rest[0])))
        elif operation is SYMBOL:
            expect(rest[0] in names, "only x and the parameters in a family's formulas")
            done.append(node(SYMBOL, value=rest[0]))
        else:
            terms = tuple(numbers(rest.pop(), None).tolist()) if operation is POLYNOMIAL else None
            done.append(node(operation, tuple(done[j] for j in rest), terms))
    return done


@functools.lru_cache(maxsize=256)
def _declaration(family: Any) -> Form:
    recipe, traits = family.recipe, dict(family.recipe.traits)
    hinted = [value for value in traits.values() if isinstance(value, Expr)]
    roots = [recipe.log_density, *recipe.ends, *(recipe.tails or ()), *dict(recipe.start).values(), *hinted]
    places = {item: j for j, item in enumerate(walk(roots))}
    return {
        "name": recipe.name,
        "params": [[name, kind if isinstance(kind, str) else list(kind)] for name, kind in recipe.params],
        "steps": [step(item.op.name, item.value, [places[arg] for arg in item.args]) for item in places],
        "log_density": places[recipe.log_density],
        "support": [places[end] for end in recipe.ends],
        "closed": list(map(bool, recipe.closed)),
        "discrete": recipe.discrete,
        "normalize": recipe.integrate,
        "log_tails": recipe.tails and [places[tail] for tail in recipe.tails],
        "start": [[name, places[formula]] for name, formula in recipe.start],
        "units": [[name, *unit] for name, unit in recipe.units],
        "hints": [[name, places[value] if isinstance(value, Expr) else value] for name, value in traits.items()],
    }


def _own_family(form: Form) -> Family:
    from thetahat.families.own.declare import _built, _Recipe, checked_ranges
    from thetahat.families.own.start import STATISTICS, Unit
    from thetahat.kernels.rows import evaluate
    from thetahat.kernels.tiers import compiling

    ranges = checked_ranges(dict(form["params"]))
    formulas = _formulas(typed(form["steps"], list), ["x", *ranges, *STATISTICS])
    hints = []
    for name, value in form["hints"]:
        names_parameter = name in ("kink", "peaks") and (value is None or value in ranges)
        expect(names_parameter or name in ("kink_at", "spike"), "only known hints about a family")
        hints.append((name, value if names_parameter else formulas[value]))
    low, high = (formulas[j] for j in form["support"])
    from_low, to_high = map(bool, form["closed"])
    tails = form["log_tails"]
    recipe = _Recipe(
        name=typed(form["name"], str),
        params=tuple(ranges.items()),
        log_density=formulas[form["log_density"]],
        ends=(low, high),
        closed=(from_low, to_high),
        discrete=bool(form["discrete"]),
        integrate=bool(form["normalize"]),
        tails=tails and (formulas[tails[0]], formulas[tails[1]]),
        start=tuple((name, formulas[j]) for name, j in form["start"]),
        units=tuple((name, Unit(float(power), float(shift))) for name, power, shift in form["units"]),
        traits=tuple(hints),
    )
    with np.errstate(all="ignore"), compiling("never"):  # a step with the wrong arguments fails here, and not later
        evaluate(recipe.log_density, dict.fromkeys(["x", *ranges], math.nan))
    return _built(recipe)


def _scipy_form(generator: Any) -> Form:
    """A subclass, or a copy with another support, stays an object, which only a pickle can hold."""
    return {"scipy": generator.name if is_as_shipped(generator) else generator}


def scipy_generator(given: object) -> Any:
    from scipy import stats

    generator = vars(stats).get(given) if isinstance(given, str) else given
    if not is_scipy(generator):
        raise DataError(f"This version of SciPy has no distribution {str(given)[:100]!r}.")
    return generator


def family_form(family: Family | ScipyFamily) -> str | Form:
    if isinstance(family, ScipyFamily):
        return _scipy_form(family.generator)
    return family.built_in or _declaration(family)


def family_from(form: str | Form) -> Family | ScipyFamily:
    if isinstance(form, str):
        return lookup(form)
    return ScipyFamily(scipy_generator(form["scipy"])) if "scipy" in form else _own_family(form)


def distribution_form(distribution: AnyDistribution) -> Form:
    if isinstance(distribution, vectors.Categorical):
        labels, chances = list(distribution.params), list(distribution.params.values())
        return {"family": distribution.name, "labels": labels, "params": {"p": chances}}
    if isinstance(distribution, vectors.VectorDistribution):
        columns = list(getattr(distribution, "columns", ()))
        return {"family": distribution.name, "columns": columns, "params": dict(distribution.params)}
    form: Form = {"family": family_form(distribution.family), "params": dict(distribution.params)}
    if isinstance(distribution, FittedDistribution):
        form |= {"labels": list(distribution.labels), "indexes": indexes_form(distribution.indexes)}
    return form


def _vector_distribution(form: Form) -> vectors.VectorDistribution:
    params = form["params"]
    if form["family"] == "categorical":
        return vectors.Categorical(dict(zip(form["labels"], numbers(params["p"], None).tolist(), strict=True)))
    columns = list(texts(form["columns"]))
    if form["family"] == "dirichlet":
        return vectors.Dirichlet({"alpha": numbers(params["alpha"], None)}, columns)
    mu = numbers(params["mu"], None)
    covariance = numbers(params["covariance"], len(mu), len(mu))
    return vectors.MultivariateNormal({"mu": mu, "covariance": covariance}, columns)


def distribution_from(form: Form) -> AnyDistribution:
    if form["family"] in VECTOR_NAMES:
        return _vector_distribution(form)
    family, given = family_from(form["family"]), typed(form["params"], dict)
    expect(given.keys() - {"trials"} == family.params.keys(), f"the parameters of {family.name}")
    if isinstance(family, ScipyFamily):
        return ScipyDistribution(family, numbers_by_name(given))
    params = {name: np.asarray(value, float) if np.ndim(value) else float(value) for name, value in given.items()}
    if "labels" in form:
        return FittedDistribution(family, params, indexes_from(form["indexes"]), tuple(form["labels"]))
    return Distribution(family, params)


def priors_form(priors: Mapping[str, AnyDistribution]) -> Form:
    return {name: distribution_form(prior) for name, prior in priors.items()}


def priors_from(form: Form) -> dict[str, Any]:
    return {typed(name, str): distribution_from(prior) for name, prior in typed(form, dict).items()}
