"""The models of fits that were stored without their rows. They describe and predict, but have no likelihood."""

import functools
import secrets
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import Domain, Family
from thetahat.families.distribution import Distribution
from thetahat.families.from_scipy import ScipyDistribution
from thetahat.fitting.fit import dist
from thetahat.integrations.dask.rowless import Rowless
from thetahat.io.storage.forms import Form, texts, typed
from thetahat.kernels.rows import evaluate
from thetahat.likelihood.dirichlet import DirichletModel
from thetahat.likelihood.model import Conditional
from thetahat.likelihood.model import Form as LinearForm
from thetahat.likelihood.multinormal import MultinormalModel
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.likelihood.scipy_inference import ScipyInference
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import Expr, lift, symbol

_U = symbol("u")


def mapped(formulas: Mapping[int, Expr], table: np.ndarray) -> np.ndarray:
    """A copy of the table in which column j has gone through formulas[j], a function of u."""
    result = table.copy()
    with np.errstate(all="ignore"):
        for j, formula in formulas.items():
            result[..., j] = evaluate(formula, {"u": table[..., j]})
    return result


def coordinates(domains: Mapping[int, Domain], values: np.ndarray) -> np.ndarray:
    return mapped({j: domain.coordinate(_U) for j, domain in domains.items()}, values)


def slopes(domains: Mapping[int, Domain], theta: np.ndarray) -> np.ndarray:
    """Of each value by its coordinate, which is 1 where no domain is given."""
    result = np.ones(theta.shape)
    formulas = {j: derivative(domain.natural(_U), "u") for j, domain in domains.items()}
    result[..., list(domains)] = mapped(formulas, theta)[..., list(domains)]
    return result


class Stored(Rowless):
    """Comes first among a model's bases. `form` is what it was opened from, and is what it stores again."""

    form: Form

    def opened_from(self, form: Form) -> None:
        self.form, self.n = form, np.array([float(form["n"])])
        self.source = typed(form["source"], str) or secrets.token_hex(8)  # no other fit is known to share its rows
        self._remarks = None if form["remarks"] is None else list(texts(form["remarks"]))

    def cannot(self, what: str) -> DataError:
        if self.form["source"]:
            return DataError(f"{what} needs the rows, and a saved or pickled fit of Dask data keeps none. Fit again.")
        if self.form["model"] == "function":
            return DataError(
                f"{what} needs the function that was maximised, and th.load runs no code. Fit again or, for a pickle "
                "that you trust, pass trusted=True."
            )
        return DataError(
            f"{what} needs the rows, and this fit was stored without them. It has Wald intervals and those that were "
            "found before. To keep the rows, fit again and save with data=True."
        )

    def remarks(self, values: np.ndarray, on_edge: np.ndarray) -> list[str]:
        return super().remarks(values, on_edge) if self._remarks is None else list(self._remarks)


class WithoutLikelihood(Stored):
    has_data = False

    @property
    def has_plain_rows(self) -> bool:
        return bool(self.form.get("exact"))

    def lose_likelihood(self, is_penalised: bool) -> None:
        self.likelihood = self._refuse
        self.objective = functools.partial(self._refuse) if is_penalised else self.likelihood

    def _refuse(self, *_: Any) -> NoReturn:
        raise self.cannot("The likelihood, on which this rests,")


class Listed(WithoutLikelihood):
    """Parameters that each have a range, and no more."""

    def __init__(
        self, form: Form, title: str, domains: Mapping[str, Domain], fixed: Mapping[str, float], priors: Any
    ) -> None:
        self.opened_from(form)
        self.title, self.names, self.fixed, self.priors = title, tuple(domains), fixed, priors
        self._domains = list(domains.values())
        self.linked = {j: domain for j, domain in enumerate(self._domains) if domain.natural is not lift}
        self.unitless = np.array([float(domain.unitless) for domain in self._domains])
        ranges = np.array([[domain.low, domain.high] for domain in self._domains], dtype=float).reshape(-1, 2).T
        placed = [(self.names.index(name), prior) for name, prior in priors.items() if hasattr(prior, "support")]
        ends = coordinates(self.linked, self.narrowed(ranges, placed, None, None))  # type: ignore[arg-type]
        self.lower, self.upper = np.minimum(*ends), np.maximum(*ends)
        self.lose_likelihood(bool(priors))

    def natural(self, theta: np.ndarray) -> np.ndarray:
        return mapped({j: domain.natural(_U) for j, domain in self.linked.items()}, theta)

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        return np.where(np.eye(len(self.names), dtype=bool), slopes(self.linked, theta)[:, None], 0.0)

    def linear_form(self, j: int) -> LinearForm:
        return LinearForm(np.eye(1, len(self.names), j)[0], 0.0, self._domains[j].natural)


class StoredSample(Listed):
    kind = "sample"
    family: Family

    @property
    def _trials(self) -> dict[str, float]:
        return {} if self.form.get("trials") is None else {"trials": float(self.form["trials"])}

    def conditionals(self, at: Any) -> list[Conditional]:
        known = {**self.fixed, **self._trials}
        forms = {name: self.linear_form(j) for j, name in enumerate(self.names) if name not in known}
        params = {name: forms[name].natural(symbol(name)) if name in forms else symbol(name) for name in self.names}
        return [Conditional(self.family, params, forms, known)]

    def distribution(self, values: np.ndarray) -> Distribution:
        if self.family.has_trials and not self._trials:
            raise self.cannot("A distribution with each row's own trials")
        return Distribution(self.family, dict(zip(self.names, values.tolist(), strict=True)) | self._trials)


class StoredScipySample(Listed, ScipyInference):  # type: ignore[override]
    def distribution(self, values: np.ndarray) -> ScipyDistribution:
        return ScipyDistribution(self.family, dict(zip(self.names, values.tolist(), strict=True)))


class Summary(Listed):
    """What JSON of format 1 holds: estimates and standard errors, in the `shapes` of `params`."""

    MOST_WITH_INTERVALS = 1000  # parameters

    def linear_form(self, j: int) -> LinearForm:
        if len(self.names) > self.MOST_WITH_INTERVALS:
            raise self.cannot(f"An interval for one of over {self.MOST_WITH_INTERVALS:,} parameters")
        return super().linear_form(j)

    def cannot(self, what: str) -> DataError:
        return DataError(
            f"{what} needs more than the estimates and standard errors that JSON of format 1 holds. Fit again, and "
            "keep the fit with fit.save."
        )

    @property
    def degrees_of_freedom(self) -> int:
        return int(self.form["degrees_of_freedom"])

    def pack(self, values: np.ndarray) -> dict[str, Any]:
        params, first = {}, 0
        for name, shape in self.form["shapes"]:
            size = int(np.prod(shape))
            params[name] = values[first : first + size].reshape(shape) if shape else float(values[first])
            first += size
        return params

    def conditionals(self, at: Any) -> NoReturn:
        raise self.cannot("An interval for a mean, a quantile or a probability")

    def distribution(self, values: np.ndarray) -> Any:
        params = {**self.pack(values), **self.fixed}
        try:
            return dist(self.title, **params)
        except DataError:
            raise self.cannot("The distribution") from None


class StoredRegression(WithoutLikelihood, RegressionModel):  # type: ignore[misc]
    """The coordinates and bounds of a model that was assembled on one blank row."""

    def __init__(self, form: Form, blank: RegressionModel) -> None:
        vars(self).update({name: value for name, value in vars(blank).items() if name != "sample"})
        self.opened_from(form)
        self.lose_likelihood(blank.is_penalised)
        self._is_least_squares = blank.is_least_squares and self.has_plain_rows
        self.lower = np.where(np.isnan(blank.lower), -np.inf, blank.lower)  # where a row would have set a bound
        self.upper = np.where(np.isnan(blank.upper), np.inf, blank.upper)

    @property
    def passes(self) -> NoReturn:
        raise self.cannot("This")

    @property
    def is_least_squares(self) -> bool:
        return self._is_least_squares

    def fitted_rows(self) -> NoReturn:
        raise self.cannot("A prediction or a residual for each fitted row")


class StoredMultinormal(Stored, MultinormalModel):  # type: ignore[misc]
    """Its statistics give the whole likelihood."""


class StoredDirichlet(Stored, DirichletModel):  # type: ignore[misc]
    """Its statistics give the whole likelihood."""
