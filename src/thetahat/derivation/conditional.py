"""The loss that a family implies for a model that predicts its main parameter."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

from thetahat.derivation import categorical
from thetahat.derivation.cases import truths
from thetahat.derivation.notation import numeric, plain
from thetahat.derivation.posterior import PENALTY, penalty, penalty_kind
from thetahat.derivation.problem import Prior, Problem, symbolic_prior, textbook_form
from thetahat.derivation.result import Derivation
from thetahat.derivation.steps import Mark, around, partial, step, words
from thetahat.errors import DataError
from thetahat.families.distribution import Distribution, log_density
from thetahat.families.links import Predictors, predictors
from thetahat.symbolic.expr import symbol
from thetahat.symbolic.sympy_bridge import to_sympy

LOSS = Mark("loss", r"\operatorname{loss}")


def _varying(expression: Any, by: sp.Symbol) -> Any:
    return sp.Add(*(term for term in sp.Add.make_args(expression) if term.has(by)))


def _kind(loss: Any, y: sp.Symbol, predicted: sp.Symbol) -> str | None:
    """The usual name of a loss of this form, up to a constant factor."""
    logs = sp.log(predicted), sp.log(1 - predicted)
    success, failure = (loss.coeff(log) for log in logs)
    if (
        success == -y
        and not (success + failure).has(y)
        and sp.expand(loss - success * logs[0] - failure * logs[1]) == 0
    ):
        return "cross-entropy"
    varying = sp.expand_power_base(loss).as_independent(predicted, as_Add=False)[1]
    factors = [factor.as_base_exp() for factor in sp.Mul.make_args(varying)]  # SymPy writes |u|**3 as u**2 |u|
    residual, *others = (base.args[0] if isinstance(base, sp.Abs) else base for base, _ in factors)
    power = sp.Add(*(power for _, power in factors))
    if any(other not in (residual, -residual) for other in others) or power.has(predicted):
        return None
    if sp.diff(residual, predicted) not in (1, -1) or not residual.has(y):
        return None
    scale = "" if sp.diff(residual, y).is_number else " on a transformed y"
    names = {1: "absolute error", 2: "squared error"}
    return names.get(power, f"absolute error to the power {power}") + scale


def _agrees(problem: Problem, form: Predictors, loss: Any, y: sp.Symbol, predicted: sp.Symbol) -> bool:
    """Whether the loss and minus the log-density change by the same amount with the prediction."""
    own = problem.family.mean_form
    for values, truth in itertools.islice(truths(problem, np.random.default_rng(7)), 3):
        data = truth.rvs(20, seed=1)
        sums = []
        values = dict.fromkeys(form.names, 0.4) | values
        for at in values[predicted.name] * np.array([1, 1.01]):
            point = {**values, predicted.name: at, y.name: data}
            params = {name: numeric(to_sympy(f), point) for name, f in own.original.items()} if own else {}
            sums.append(numeric(loss, point) + log_density(problem.family, point | params, data))
        inside = np.isfinite(sums).all(axis=0)
        if not inside.any() or not np.allclose(sums[0][inside], sums[1][inside], rtol=1e-7, atol=1e-7):
            return False
    return True


def _one_number(work: Derivation, problem: Problem, form: Predictors) -> None:
    family, main = problem.family, form.names[0]
    y, eta = (sp.Symbol(name + "_" * (name in form.names), real=True) for name in ("y", "eta"))
    y = sp.Symbol(y.name, **problem.x.assumptions0)
    symbols = {name: sp.Symbol(name, positive=True) for name in form.names} | problem.symbols
    predicted = symbols[main]
    own = {name: to_sympy(f, symbols) for name, f in family.mean_form.original.items()} if family.mean_form else {}
    whole = -textbook_form(to_sympy(family.log_density, symbols | own | {"x": y}), y)
    whole = sp.Add(*(_distributed(term, predicted) for term in sp.Add.make_args(whole)))
    loss, natural = _varying(whole, predicted), to_sympy(form.links[main].natural(symbol("eta")), {"eta": eta})
    model = (
        f"A model computes an output {eta} from each row's inputs, and the {form.links[main].name} link turns it into "
        f"the {main} of that row's {y}."
    )
    work.steps += [
        step("Model", model, (predicted, "=", natural)),
        step(
            "Negative log-likelihood",
            "The rows are independent given their inputs, so maximising the likelihood minimises the sum of this.",
            (around("-log f(%s)", r"-\log f\left(%s\right)", y), "=", whole),
        ),
    ]
    if not _agrees(problem, form, loss, y, predicted):
        return work.withhold(numbers="log-density")
    work.loss, kind = plain(loss), _kind(loss, y, predicted)
    limit = ", inside the support" if problem.symbols.get(main) in problem.moving else ""
    slope = problem.slope(natural, eta)  # in the parameter, for the links where that is short
    slope = {"log": predicted, "logit": predicted * (1 - predicted)}.get(form.links[main].name, slope)
    work.steps += [
        step(
            kind.capitalize() if kind else "Loss",
            f"Dropping the terms without {main} leaves {kind or 'the loss'}{limit}.",
            (LOSS, "=", loss),
        ),
        step(
            "Gradient",
            "The chain rule gives what training sends back into the model for each row.",
            (partial(LOSS, eta), "=", problem.tidy(problem.slope(loss, predicted) * slope)),
        ),
        step("Numerical check", "On random data the loss differs from minus the log-density only by a constant."),
    ]
    return None


def _distributed(term: Any, by: sp.Symbol) -> Any:
    """A multiple of a sum as a sum, so that its constant parts can be dropped."""
    constant, rest = term.as_independent(by, as_Add=False)
    return sp.Add(*(constant * part for part in rest.args)) if rest.is_Add else term


def _softmax(work: Derivation) -> None:
    p, y, eta, others = categorical.p, sp.Symbol("y_k"), sp.Symbol("eta_k", real=True), sp.Symbol("Z", positive=True)
    term = -categorical.CATEGORICAL.subs(categorical.share, y)
    linked = sp.expand(sp.expand_log(term.subs(p, sp.exp(eta) / others)))
    # Z depends on eta_k too, and its coefficient in the sum over the classes is sum(y_k) = 1.
    slope = sp.diff(linked, eta) + sp.diff(linked.subs(y, 1), others) * sp.exp(eta)
    work.loss = plain(term)
    work.steps += [
        step(
            "Model",
            "A model computes an output eta_k for each class, and the softmax turns them into probabilities.",
            (p, "=", sp.exp(eta) / others, ",", others, "=", categorical.over_classes(sp.exp(eta))),
        ),
        step(
            "Cross-entropy",
            "With y_k equal to 1 for the row's class and 0 for the others, minus the log-likelihood is cross-entropy.",
            (LOSS, "=", categorical.over_classes(term), "=", categorical.over_classes(linked)),
        ),
        step(
            "Gradient",
            "The chain rule gives what training sends back into the model for each row.",
            (partial(LOSS, eta), "=", slope.subs(sp.exp(eta), p * others)),
        ),
    ]


def _penalised(work: Derivation, prior: Prior) -> None:
    weight = sp.Symbol("w", real=True)
    term = penalty(prior, weight)
    work.penalty = plain(term)
    kind = penalty_kind(term, weight) or "this penalty"
    sentence = f"The prior {prior} on each coefficient w of the model adds to the summed loss {kind}."
    work.steps.append(step("Prior", sentence, (PENALTY, "=", term, words("for each w"))))


def prepare(work: Derivation, link: str | None) -> Callable[[], None]:
    """Check the options, and return the job that fills in the derivation."""
    family, fixed, given = work.family, work.options["fixed"], work.options["prior"]
    if family in ("multivariate_normal", "dirichlet"):
        raise DataError(f"A loss is derived for categorical and the families of single numbers, not for {family}.")
    if isinstance(given, dict) or (isinstance(given, Distribution) and given.family.support.discrete):
        raise DataError("With conditional=True, give one continuous prior, which applies to each coefficient.")
    prior = None if given is None else symbolic_prior(given, {}, ["w", *getattr(family, "params", ())])
    if family == "categorical":
        job = functools.partial(_softmax, work)
    else:
        problem, form = Problem(family, fixed), predictors(family, link)
        if replaced := [name for name in fixed or () if name == form.names[0] or name not in (*form.names, "trials")]:
            raise DataError(f"The model predicts {form.names[0]}, so {replaced[0]} cannot be fixed.")
        job = functools.partial(_one_number, work, problem, form)

    def run() -> None:
        job()
        if prior is not None and work.complete:
            _penalised(work, prior)

    return run
