"""Families with one parameter a class, derived for a typical class k: categorical and Dirichlet."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from thetahat.derivation.notation import Mean, numeric, plain
from thetahat.derivation.posterior import PENALTY
from thetahat.derivation.recipe import agreement
from thetahat.derivation.result import Derivation
from thetahat.derivation.steps import ELL, Mark, around, hat, partial, step, variance_of, words
from thetahat.errors import DataError
from thetahat.families.vectors import Dirichlet
from thetahat.fitting.fit import fit

n, classes, multiplier, alpha_total = sp.symbols("n K lambda A", positive=True)
p, count, alpha, share = sp.symbols("p_k N_k alpha_k x_k", positive=True)

# Each log-density is a sum over the classes of the first term, plus the second. For categorical, x_k is 1 or 0.
CATEGORICAL = share * sp.log(p)
DIRICHLET = (alpha - 1) * sp.log(share) - sp.loggamma(alpha), sp.loggamma(alpha_total)
_TOTALS = {sp.S.One: classes, p: 1, count: n, alpha: alpha_total}
_LAGRANGIAN = Mark("J", "J")
_SAMPLES = 3


def over_classes(term: Any) -> Mark:
    return around("sum_k(%s)", r"\sum_{k} \left(%s\right)" if term.is_Add else r"\sum_{k} %s", term)


def _total(term: Any) -> Any:
    """The sum over the classes of a term that is linear in p_k, N_k and alpha_k."""
    parts = (part.as_independent(p, count, alpha, as_Add=False) for part in sp.Add.make_args(sp.expand(term)))
    return sp.factor(sp.Add(*(constant * _TOTALS[varying] for constant, varying in parts)))


def _constrained(work: Derivation, term: Any, objective: Mark) -> Any:
    """Add the steps that maximise the sum of `term` over probabilities that sum to 1."""
    score = sp.diff(term - multiplier * p, p)
    (root,) = sp.solve(score, p, check=False)
    (value,) = sp.solve(_total(root) - 1, multiplier, check=False)
    estimate = root.subs(multiplier, value)
    constraint = around("(%s - 1)", r"\left(%s - 1\right)", over_classes(p))
    work.steps += [
        step(
            "Lagrange multiplier",
            "The probabilities must sum to 1, so subtract a multiple of that constraint and set each slope to zero.",
            (_LAGRANGIAN, "=", objective, "-", multiplier, constraint),
            (partial(_LAGRANGIAN, p), "=", score, "=", 0, "=>", p, "=", root),
        ),
        step(
            "Solution",
            "Summing over the K classes and using the constraint gives the multiplier.",
            (over_classes(p), "=", _total(root), "=", 1, "=>", multiplier, "=", value),
            (hat(p), "=", estimate),
        ),
    ]
    return estimate


def _by_label(formula: Any, labels: list[Any] | None, alphas: Any) -> dict[Any, Any]:
    """The formula for each label if they are known, and else for the typical class."""
    known: dict[Any, Any] = {}
    if alphas is not None:
        alphas = [sp.nsimplify(value) for value in alphas]
        known = {classes: len(alphas), alpha_total: sum(alphas)} | ({alpha: alphas[0]} if len(set(alphas)) == 1 else {})
    if labels is None:
        return {p.name: plain(formula.xreplace(known))}
    own = [{count: sp.Symbol(f"N_{label}"), classes: len(labels)} for label in labels]
    own = [change | {alpha: value} for change, value in zip(own, alphas, strict=True)] if alphas else own
    return {label: plain(formula.xreplace(known | change)) for label, change in zip(labels, own, strict=True)}


def _agrees(formula: Any, alphas: np.ndarray | None) -> bool:
    rng, size = np.random.default_rng(7), 4 if alphas is None else len(alphas)
    prior = None if alphas is None else Dirichlet({"alpha": alphas})
    for _ in range(_SAMPLES):
        counts = rng.integers(1, 20, size)
        found = fit(np.arange(size), "categorical", weights=counts, prior=prior).params
        values = {"N_k": counts, "n": counts.sum(), "K": size}
        values |= {} if alphas is None else {"alpha_k": alphas, "A": alphas.sum()}
        if not np.allclose(numeric(formula, values), list(found.values()), rtol=1e-9, atol=0):
            return False
    return True


def _categorical(work: Derivation, labels: list[Any] | None, prior: Any) -> None:
    term = CATEGORICAL.subs(share, count)  # the term is linear in x_k, whose sum over the sample is N_k
    work.steps += [
        step(
            "Likelihood",
            "The n observations are independent, and class k, of probability p_k, is seen N_k times.",
            (Mark("L", "L"), "=", around("product_k(%s)", r"\prod_{k} %s", p ** term.coeff(sp.log(p)))),
        ),
        step("Log-likelihood", "The logarithm turns the product into a sum.", (ELL, "=", over_classes(term))),
        step("Sufficient statistics", "The data enter only through the count of each class.", (count,)),
    ]
    estimate = _constrained(work, term, ELL)
    if not _agrees(estimate, None):
        return work.withhold()
    work.mle.update(_by_label(estimate, labels, None))
    second = sp.diff(term, p, 2)
    unconstrained = -second.subs(count, n * p)
    bound = sp.factor_terms(1 / unconstrained - unconstrained**-2 / _total(1 / unconstrained))
    work.information = plain(1 / bound)
    work.steps += [
        step(
            "Hessian",
            "The Hessian is diagonal and negative, so the log-likelihood is concave and this is its only maximum.",
            (Mark("H_kk", "H_{kk}"), "=", second, "<", 0),
            proved=bool(second.is_negative),
        ),
        step(
            "Edges",
            "A class that is never seen gets probability 0, on the edge of the range, which a Dirichlet prior smooths.",
            (count, "=", 0, "=>", hat(p), "=", estimate.subs(count, 0)),
        ),
        agreement(_SAMPLES, closed=True),
        step(
            "Fisher information",
            "With E[N_k] = n p_k the information is diagonal; inverted within the constraint, it gives the Cramér–Rao "
            "bound, the least variance that an unbiased estimator can have.",
            (Mark("I_kk", "I_{kk}"), "=", unconstrained),
            (variance_of(p), ">=", bound),
        ),
    ]
    return None if prior is None else _smoothed(work, term, labels, prior)


def _smoothed(work: Derivation, term: Any, labels: list[Any] | None, prior: Any) -> None:
    alphas = prior.params["alpha"] if isinstance(prior, Dirichlet) else None
    log_prior = DIRICHLET[0].subs(share, p).as_independent(p, as_Add=True)[1]
    work.penalty = plain(-log_prior)
    effect = "add-one smoothing" if alphas is not None and (alphas == 2).all() else "smoothing"
    sentence = f"A Dirichlet prior whose alpha_k sum to A amounts to {effect}: imagined extra counts in each class."
    imagined = log_prior.coeff(sp.log(p))
    work.steps.append(
        step("Prior", sentence, (PENALTY, "=", over_classes(-log_prior)), (count, "->", count + imagined))
    )
    mode = _constrained(work, term + log_prior, Mark("(l - penalty)", r"\left(\ell - \operatorname{penalty}\right)"))
    if not _agrees(mode, np.array([1.5, 2.0, 4.0]) if alphas is None else alphas):
        return work.withhold("The algebra for the posterior")
    work.map.update(_by_label(mode, labels, alphas))
    return work.steps.append(agreement(_SAMPLES, closed=True, what="MAP fit"))


def _dirichlet(work: Derivation) -> None:
    own, shared = DIRICHLET
    mean_log = sp.Symbol("m_k", real=True)
    term = n * own.subs(sp.log(share), mean_log)
    score = sp.diff(term, alpha) + n * sp.diff(shared, alpha_total)
    diagonal, common = -sp.diff(term, alpha, 2), n * sp.diff(shared, alpha_total, 2)
    work.steps += [
        step(
            "Log-likelihood",
            "The n rows are independent, so their log-densities add; A is the sum of the alpha_k.",
            (ELL, "=", n * shared, "+", over_classes(term)),
        ),
        step(
            "Sufficient statistics",
            "The data enter only through the mean logarithm of each proportion.",
            (mean_log, "=", Mean(sp.log(share))),
        ),
        step(
            "Score equations",
            "No closed form was found: these equations, one a class, are solved numerically.",
            (partial(ELL, alpha), "=", score, "=", 0),
        ),
    ]
    rng = np.random.default_rng(7)
    for _ in range(_SAMPLES):
        rows = rng.dirichlet(rng.uniform(1, 5, 3), 40)
        found = fit(rows, "dirichlet").params["alpha"]
        values = {"n": 40, "alpha_k": found, "A": found.sum(), "m_k": np.log(rows).mean(axis=0)}
        matrix = np.diag(numeric(diagonal, values)) - numeric(common, values)
        if np.abs(numeric(score, values)).max() > 1e-5 or np.linalg.eigvalsh(matrix)[0] <= 0:
            return work.withhold()
    work.mle["alpha"], work.equations["alpha"] = None, plain(score)
    work.information = plain(sp.KroneckerDelta(*sp.symbols("j k")) * diagonal - common)
    work.steps += [
        step(
            "Hessian",
            "The Hessian does not depend on the data and is negative definite, so a solution is the only maximum.",
            (Mark("H_jk", "H_{jk}"), "=", -work.information),
            proved=False,
        ),
        agreement(_SAMPLES, closed=False),
        step(
            "Fisher information",
            "The information is minus that Hessian, and its inverse is the Cramér–Rao bound.",
            (Mark("I_jk", "I_{jk}"), "=", work.information, words("for classes j and k")),
        ),
    ]
    return None


def prepare(work: Derivation) -> Callable[[], None]:
    """Check the options, and return the job that fills in the derivation."""
    prior, labels = work.options["prior"], work.options.get("categories")
    prior = prior["p"] if isinstance(prior, Mapping) and prior.keys() == {"p"} else prior
    if work.options["fixed"] or (work.family == "dirichlet" and prior is not None):
        given = "fixed values" if work.options["fixed"] else "a prior"
        raise DataError(f"The {work.family} family is not derived with {given}; th.fit takes them.")
    if work.family == "dirichlet":
        return functools.partial(_dirichlet, work)
    if not (prior is None or isinstance(prior, Dirichlet) or (isinstance(prior, str) and prior == "dirichlet")):
        raise DataError(f"The prior for categorical must be th.dist('dirichlet', ...) or 'dirichlet', not {prior!r}.")
    if labels is not None and len(set(map(str, labels))) < max(len(labels), 2):
        raise DataError("categories must be two or more different labels.")
    if labels is not None and isinstance(prior, Dirichlet) and len(prior.params["alpha"]) != len(labels):
        raise DataError(f"There are {len(labels)} categories, but the prior has {len(prior.params['alpha'])} values.")
    return functools.partial(_categorical, work, labels, prior)
