"""The multivariate normal, by matrix calculus on its log-density."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from thetahat.derivation.recipe import agreement
from thetahat.derivation.result import Derivation
from thetahat.derivation.steps import ELL, Mark, around, hat, partial, step, words
from thetahat.errors import DataError, unknown
from thetahat.fitting.fit import fit

n, d = sp.symbols("n d")
X, ones, mu = sp.MatrixSymbol("X", n, d), sp.MatrixSymbol("ones", n, 1), sp.MatrixSymbol("mu", d, 1)
precision, covariance, scatter = (sp.MatrixSymbol(name, d, d) for name in ("Lambda", "covariance", "S"))
row = sp.MatrixSymbol("x_i", d, 1)
_SAMPLES = 3


def log_density(residual_square: Any) -> Any:
    """One row's, given (x - mu)(x - mu)' and in terms of the inverse of the covariance."""
    return (sp.log(sp.Determinant(precision)) - d * sp.log(2 * sp.pi) - sp.Trace(precision * residual_square)) / 2


def _symmetric(expression: Any) -> Any:
    """The expression, knowing that the precision and the scatter equal their transposes."""
    inverse = sp.Inverse(precision)
    same = {precision.T: precision, scatter.T: scatter, inverse.T: inverse, sp.Inverse(precision.T): inverse}
    return expression.doit().xreplace(same).doit().expand().doit()


def _gradient(scalar: Any, by: Any) -> Any:
    """The derivative of a sum of multiples of traces and a log-determinant, which needs Jacobi's formula."""
    slopes = []
    for term in (term for term in sp.Add.make_args(scalar) if term.has(by)):
        (part,) = (factor for factor in sp.Mul.make_args(term) if factor.has(by))
        slopes.append(term / part * (sp.Inverse(by).T if part == sp.log(sp.Determinant(by)) else part.diff(by)))
    return _symmetric(sp.MatAdd(*slopes))


def _solve(equation: Any, unknown: Any) -> Any:
    """The solution of a sum of matrix terms = 0, one of which is a number times `unknown`."""
    own = next(term for term in equation.args if term.has(unknown))
    return (-(equation - own).doit() / own.as_coeff_matrices()[0]).doit()


def value_of(expression: Any, data: np.ndarray, known: Mapping[str, Any]) -> np.ndarray:
    """A matrix expression for these data."""
    arrays = {"X": data, "ones": np.ones((len(data), 1)), **known}

    def value(item: Any) -> Any:
        if isinstance(item, sp.MatrixSymbol):
            return np.reshape(arrays[item.name], (len(arrays[item.name]), -1))
        if not item.is_Matrix:
            return float(item.subs({n: len(data), d: data.shape[1]}))
        parts = [value(arg) for arg in item.args]
        return (
            parts[0].T
            if isinstance(item, sp.Transpose)
            else functools.reduce(np.add if item.is_MatAdd else np.dot, parts)
        )

    return value(expression)


def _agrees(formulas: Mapping[str, Any], fixed: list[str]) -> bool:
    rng = np.random.default_rng(7)
    for size in range(2, 2 + _SAMPLES):
        data = rng.normal(size=(30, size)) @ rng.normal(size=(size, size)) + rng.normal(size=size)
        known = {name: rng.normal(size=size) if name == "mu" else np.eye(size) + 0.5 for name in fixed}
        found = fit(data, "multivariate_normal", fixed=known or None).params
        if not all(np.allclose(value_of(f, data, known).squeeze(), found[name]) for name, f in formulas.items()):
            return False
    return True


def _derive(work: Derivation, fixed: list[str]) -> None:
    one_row = log_density((row - mu) * (row - mu).T)
    terms = sp.Add.make_args(log_density(scatter))  # a trace is linear, so the rows' squares add inside it
    total = sp.Add(*(term if term.has(scatter) else n * term for term in terms))
    residuals = X - ones * mu.T
    work.steps += [
        step(
            "Likelihood",
            "The n rows x_i of the data matrix X are independent, so their densities multiply; Lambda is the inverse "
            "of the covariance.",
            (Mark("L", "L"), "=", around("product(exp(%s))", r"\prod_{i} \exp\left(%s\right)", one_row)),
        ),
        step(
            "Log-likelihood",
            "The logarithm turns the product into a sum, which moves inside the trace; ones is a column of n ones.",
            (ELL, "=", total),
            (scatter, "=", residuals.T * residuals),
        ),
        step("Sufficient statistics", "The data enter only through these.", (X.T * ones, ",", X.T * X)),
    ]
    formulas: dict[str, Any] = {}
    checks: list[Any] = []
    informations = []
    if "mu" not in fixed:
        slope = _gradient(one_row, mu)
        summed = sp.MatAdd(*(term.xreplace({row: X.T * ones}) if term.has(row) else n * term for term in slope.args))
        formulas["mu"] = _solve(_symmetric(sp.Inverse(precision) * summed), mu)
        second = n * (slope.xreplace({row: sp.ZeroMatrix(d, 1)}).doit().xreplace({mu: sp.Identity(d)})).doit()
        sentence = "Set the gradient in mu to zero and multiply by the covariance: the solution is the sample mean."
        work.steps.append(
            step(
                "Score equation for mu",
                sentence,
                (partial(ELL, mu), "=", summed, "=", 0),
                (hat(mu), "=", formulas["mu"]),
            )
        )
        checks.append((Mark("H_mu", r"H_{\mu}"), "=", second))
        informations.append((-second).doit().xreplace({precision: sp.Inverse(covariance)}))
    if "covariance" not in fixed:
        slope = _gradient(total, precision).xreplace({sp.Inverse(precision): covariance})
        solved = _solve(slope, covariance)
        centred = X - ones * formulas.get("mu", mu).T
        formulas["covariance"] = sp.MatMul(solved.as_coeff_matrices()[0], sp.Transpose(centred), centred)
        sentence = "Set the gradient in Lambda to zero: the solution is the scatter about the mean, with divisor n."
        lines = (
            (partial(ELL, precision), "=", slope, "=", 0),
            (hat(covariance), "=", solved, "=", formulas["covariance"]),
        )
        work.steps.append(step("Score equation for covariance", sentence, *lines))
        change = sp.MatrixSymbol("D", d, d)  # the inverse of Lambda changes by -covariance D covariance
        curve = slope.xreplace({covariance: -covariance * change * covariance, scatter: sp.ZeroMatrix(d, d)})
        checks.append((words("along a symmetric change D of Lambda:"), sp.Trace(curve.doit() * change).doit()))
        informations.append(-checks[-1][1])
    if not _agrees(formulas, fixed):
        return work.withhold()
    work.mle.update(formulas)
    work.information = dict(zip(formulas, informations, strict=True))
    edge = "as the covariance becomes singular; but if the centred rows span under d dimensions, there is no maximum"
    work.steps += [
        step(
            "Hessian",
            "These second derivatives are negative, since the covariance is positive definite, and the best mu is the "
            "same for every covariance, so this is the only maximum.",
            *checks,
        ),
        step(
            "Edges",
            f"The likelihood falls to zero far from the data{', and ' + edge if 'covariance' in formulas else ''}.",
        ),
        agreement(_SAMPLES, closed=True),
        step(
            "Fisher information",
            "The information is minus those second derivatives, and its inverse is the Cramér–Rao bound; the sample "
            "mean, with covariance/n, attains it.",
            *((Mark(f"I_{name}", rf"I_{{\mathrm{{{name}}}}}"), "=", value) for name, value in work.information.items()),
        ),
    ]
    return None


def prepare(work: Derivation) -> Callable[[], None]:
    """Check the options, and return the job that fills in the derivation. A fixed value stays a symbol in it."""
    fixed = list(work.options["fixed"] or ())
    for name in fixed:
        if name not in ("mu", "covariance"):
            raise unknown("multivariate_normal parameter", name, ("mu", "covariance"))
    if len(fixed) == 2:
        raise DataError("Every parameter of multivariate_normal is fixed, so there is nothing to derive.")
    if work.options["prior"] is not None:
        raise DataError("The multivariate_normal family is not derived with a prior; th.fit takes one.")
    return functools.partial(_derive, work, fixed)
