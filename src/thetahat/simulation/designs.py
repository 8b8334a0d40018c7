"""th.design: a regression with fixed covariates and true coefficients, as the truth of a study."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from thetahat.aliases import Column, FrameLike, MatrixLike
from thetahat.errors import DataError, unknown
from thetahat.families.base import REAL, Family
from thetahat.families.links import Predictors
from thetahat.fitting.fit import dist
from thetahat.fitting.outcomes import Outcome, linking
from thetahat.fitting.regress import named_columns
from thetahat.inputs.columns import per_row
from thetahat.inputs.covariates import FormulaReader, MatrixReader, default_names, read_matrix
from thetahat.inputs.formulas import Factor, Terms, offset_column, parse_response, parse_terms
from thetahat.inputs.frames import Frame
from thetahat.inputs.pairing import paired
from thetahat.kernels.blas import one_thread
from thetahat.kernels.rows import evaluate
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.symbolic.expr import symbol


def _possible_value(form: Predictors, fixed: Any) -> float:
    family, (low, high) = form.family, form.family.widest
    if family.support.discrete:
        return max(low, 0)
    if (end := family.support.ends[0]).symbols:
        known = {**family.defaults, **(fixed or {})}
        low = float(evaluate(end, known)) if end.symbols <= known.keys() else low
    return (low + high) / 2 if np.isfinite(high - low) else low + 1 if np.isfinite(low) else min(high - 1, 1)


def _refuse_missing(missing: np.ndarray | None) -> None:
    if missing is not None and missing.any():
        raise DataError(f"Row {missing.argmax()} of the design has a missing value. Remove it.", int(missing.argmax()))


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """A regression without its responses. With `params` it is a truth."""

    formula: str | None  # None if `data` is a matrix
    data: Any
    family: Any
    params: Mapping[str, float]
    link: str | None = None
    formulas: Mapping[str, str] = field(default_factory=dict)
    extras: Mapping[str, Any] = field(default_factory=dict)  # offset and trials
    classes: Any = None
    intercept: bool = True

    def __repr__(self) -> str:
        shown = [f"{name}={value:.6g}" for name, value in self.params.items()]
        name = getattr(self.family, "name", self.family)
        return f"{name} regression({', '.join(shown[:6])}{', ...' * (len(shown) > 6)})"

    def _columns(self, form: Predictors | None) -> tuple[list[Any], Any, dict[str, Any]]:
        """A matrix with names for each formula, the reader of new rows, and the offset and trials by row."""
        if self.formula is None:
            given = read_matrix(self.data, self.intercept)
            matrix, indexes = given.matrix, given.indexes
            _refuse_missing(given.missing.mask if given.missing else None)
            names = ("Intercept",) * matrix.intercept + default_names(matrix.width - matrix.intercept)
            read: Any = MatrixReader(given, self.extras)
            columns: list[Any] = [(matrix, names)]
            extras = dict(self.extras)
        else:
            frame, response = Frame(self.data), parse_response(self.formula)
            taken = named_columns({**self.extras, "truncation": None}, frame.names)
            taken += [name for name, _ in Factor(*response).sources] if response else []
            texts = [self.formula, *(self.formulas[name] for name in list(form.links if form else ())[1:])]
            terms = [Terms(parse_terms(text, tuple(frame.names), tuple(taken))) for text in texts]
            _refuse_missing(frame.missing(source for one in terms for source in one.sources))
            columns, read = (
                [(one.matrix(frame), one.names) for one in terms],
                FormulaReader(terms, self.extras, frame.meanings),
            )
            by_text = {"offset": lambda text: offset_column(text, frame), "trials": frame.raw}
            extras = {name: by_text[name](one) if isinstance(one, str) else one for name, one in self.extras.items()}
            indexes = frame.indexes
        paired(extras, indexes)
        for name, values in extras.items():
            _refuse_missing(None if values is None else np.isnan(per_row(values, name, columns[0][0].size)))
        return columns, read, extras

    def model(
        self, fixed: Any = None, prior: Any = None, method: str = "mle", censored: bool = False
    ) -> RegressionModel:
        """The model that `th.regress` would fit. Its responses only hold the place of simulated ones."""
        form = linking(self.family, self.link, self.formulas)
        columns, read, extras = self._columns(form)
        size = columns[0][0].size
        if form is None and np.size(self.classes) < 2:
            raise DataError("A categorical design needs classes=, a list of two or more labels.")
        y = np.resize(self.classes if form is None else _possible_value(form, fixed), size)
        extras |= {"weights": None, "truncation": None, "event": np.arange(size) > 0 if censored else None}
        return Outcome(form, "y", y, extras).model(columns, read, fixed, prior, method)

    def coordinates(self, model: RegressionModel) -> np.ndarray:
        """Of `params`, in a model of this design."""
        given = {**model.fixed, **self.params}
        if stray := [name for name in given if name not in model.names]:
            raise unknown("parameter", stray[0], model.names)
        if missing := [name for name in model.names if name not in given]:
            raise DataError(f"params needs a true value for {', '.join(missing[:20])}.")
        theta = np.array([given[name] for name in model.names])
        for j, name in enumerate(model.names):
            if not (domain := model.domains.get(j, REAL)).contains(theta[j]):
                raise DataError(f"{name} must be {domain.description}, not {theta[j]}.")
            theta[j] = evaluate(domain.coordinate(symbol("u")), {"u": theta[j]})
        own = slice(model.spans[model.modelled - 1].stop)
        theta[own] = np.linalg.solve(model.jacobian(theta[None])[0, own, own], theta[own])
        return theta

    @functools.cached_property
    def truth(self) -> tuple[RegressionModel, np.ndarray]:
        """A model to draw from, and the true coordinates in it."""
        form = linking(self.family, self.link, self.formulas)
        held = {name: self.params[name] for name in (form.family.defaults if form else ()) if name in self.params}
        with np.errstate(all="ignore"), compiling("never"), one_thread():
            try:
                model = self.model(held)
            except DataError:  # a prior plays no part in drawing, and lets columns be collinear or outnumber the rows
                model = self.model(held, dist("normal", mu=0, sigma=1))
            values = model.parameters(theta := self.coordinates(model))
        for name, domain in form.family.params.items() if form else ():
            if not (valid := domain.contains(values[name])).all():
                row = int(valid.argmin())
                raise DataError(f"These params make {name} {values[name][row]:g} in row {row}, out of its range.", row)
        return model, theta

    def with_params(self, values: Mapping[str, Any]) -> Regression:
        return replace(self, params={**self.params, **_numbers(values)})


def _numbers(params: Any) -> dict[str, float]:
    if not isinstance(params, Mapping):
        raise DataError(f"params is a dict of true values by name, such as {{'Intercept': 1, 'x': 2}}, not {params!r}.")
    try:
        return {name: float(value) for name, value in params.items()}
    except (TypeError, ValueError):
        raise DataError("Each of params must be one number.") from None


def design(
    covariates: str | MatrixLike,
    data: FrameLike | None = None,
    family: str | Family = "normal",
    *,
    params: Mapping[str, float],
    link: str | None = None,
    formulas: Mapping[str, str] | None = None,
    offset: str | Column | None = None,
    trials: str | Column | None = None,
    classes: Column | None = None,
    intercept: bool = True,
) -> Regression:
    """A regression with fixed covariates and true coefficients, from which `th.study` draws responses.

    Parameters
    ----------
    covariates
        A formula such as "y ~ x"; or a matrix, as in `th.regress_xy`.
    data
        The columns that a formula names. It needs no response.
    family
        As in `th.regress`.
    params
        The true value of every coefficient and other parameter, named as in a fit.
    link, formulas
        As in `th.regress`.
    offset, trials
        Each a column's name or an array.
    classes
        The labels of a categorical response.
    intercept
        Whether to add one to a matrix.

    Returns
    -------
    Regression
        The `truth` of a study.

    Examples
    --------
    >>> import thetahat as th
    >>> th.design("y ~ x", {"x": [-1, 0, 1, 2]}, "poisson", params={"Intercept": 1, "x": 0.5})
    poisson regression(Intercept=1, x=0.5)
    """
    is_formula, formulas = isinstance(covariates, str), {} if formulas is None else formulas
    if is_formula == (data is None) or (formulas and not is_formula):
        raise DataError("Give a formula and its data, or a matrix alone: th.design(X, family='normal', params=...).")
    if not isinstance(formulas, Mapping) or not all(isinstance(text, str) for text in formulas.values()):
        raise DataError("formulas is a dict of texts, such as {'sigma': '~ x'}.")
    formula = covariates if isinstance(covariates, str) else None
    columns = data if is_formula else covariates
    extras = {"offset": offset, "trials": trials}
    made = Regression(formula, columns, family, _numbers(params), link, formulas, extras, classes, bool(intercept))
    made.truth  # noqa: B018 (so that a mistake is reported here)
    return made
