"""th.regress and th.regress_xy."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from thetahat.aliases import Column, Fixed, FrameLike, Limits, MatrixLike, Prior
from thetahat.errors import DataError
from thetahat.families import FamilyLike
from thetahat.families.links import Predictors
from thetahat.families.twins import held_as_twin
from thetahat.fitting.outcomes import MOST_PARAMETERS, Columns, Outcome, linking
from thetahat.fitting.result import Fit
from thetahat.inputs.columns import Observations, any_lazy, per_row
from thetahat.inputs.covariates import FormulaReader, MatrixReader, default_names, read_matrix
from thetahat.inputs.formulas import Factor, Key, Terms, offset_column, offset_factor, parse_response, parse_terms
from thetahat.inputs.frames import Frame
from thetahat.likelihood.regression.fingerprint import Fingerprint
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.solve.regression import Separated, maximum, threading_for

Given = dict[str, Any]  # the weights, offset, trials, event and truncation


def _solved(outcome: Outcome, columns: Columns, read: Any, fixed: Any, prior: Any, method: str) -> Fit:
    width = sum(matrix.width for matrix, _ in columns) * max(len(outcome.labels) - 1, 1)
    try:
        with threading_for(len(outcome.sample.x) * width, width):
            model = outcome.model(columns, read, fixed, prior, method)
            return Fit(model, maximum(model), outcome.account, method)
    except Separated as evidence:
        from thetahat.fitting.separated import separation_error

        raise separation_error(model, evidence) from None


def named_columns(given: Given, names: Sequence[str]) -> list[str]:
    """Those of the data's columns that the weights, offset and so on are taken from."""
    ends = given["truncation"] if isinstance(given["truncation"], tuple | list) else ()
    others = [value for name, value in given.items() if name != "offset"]
    offset = offset_factor(given["offset"], names).sources if isinstance(given["offset"], str) else []
    return [*(value for value in (*others, *ends) if isinstance(value, str)), *(name for name, _ in offset)]


def formula_terms(
    formula: str, formulas: Mapping[str, str], form: Predictors | None, names: Sequence[str], given: Given
) -> tuple[Key, list[Terms]]:
    """The response, and the terms of each formula, for a frame with these columns."""
    key = parse_response(formula)
    if key is None:
        raise DataError(f"The formula needs a response on the left, such as 'y ~ x', but it is {formula[:200]!r}.")
    taken = (*named_columns(given, names), *(name for name, _ in Factor(*key).sources))
    terms = [Terms(parse_terms(formula, tuple(names), taken))]
    for name in list(form.links)[1:] if form else ():
        if parse_response(formulas[name]) not in (None, (name, False)):
            raise DataError(f"The formula of {name} takes nothing on its left. Write it as '~ x'.")
        terms.append(Terms(parse_terms(formulas[name], tuple(names), taken)))
    return key, terms


def formula_response(response: Factor, frame: Frame, given: Given) -> tuple[Any, Given]:
    """The response, and what is given with columns in place of their names."""
    ends = given["truncation"] if isinstance(given["truncation"], tuple | list) else ()
    if isinstance(given["offset"], str):
        given = given | {"offset": offset_column(given["offset"], frame)}
    extras = {name: frame.raw(value) if isinstance(value, str) else value for name, value in given.items()}
    extras["truncation"] = [frame.raw(end) if isinstance(end, str) else end for end in ends] or given["truncation"]
    counts_rows = response.learners and extras["weights"] is not None
    weights = per_row(extras["weights"], "weights", frame.size) if counts_rows else None
    return response.column("response", frame, weights), extras


def from_formula(
    form: Predictors | None, key: Key, terms: list[Terms], frame: Frame, given: Given
) -> tuple[Outcome, Columns, FormulaReader]:
    """The complete rows of a frame, and the reader of new ones."""
    missing = frame.lacking(source for one in terms for source in one.sources)
    outcome = Outcome(form, key[0], *formula_response(Factor(*key), frame, given), frame.indexes)
    if outcome.size != frame.size:
        raise DataError(f"The response {key[0]} is not a column.")
    frame.rows = outcome.keep(missing)
    outcome.account = outcome.account.describing(given)
    columns = [(one.matrix(frame, outcome.sample.weights), one.names) for one in terms]
    return outcome, columns, FormulaReader(terms, given, frame.meanings)


def from_matrix(
    form: Predictors | None, X: Any, y: Any, intercept: bool, names: Any, given: Given
) -> tuple[Outcome, Columns, MatrixReader, Fingerprint | None]:
    """`from_formula` for a matrix, with its fingerprint if it was not copied."""
    read = read_matrix(X, intercept)
    outcome, matrix = Outcome(form, "y", y, given, read.indexes), read.matrix
    width = matrix.width - matrix.intercept
    if matrix.size != outcome.size:
        raise DataError(f"The lengths differ: X has {matrix.size} rows and y has {outcome.size}.")
    if not 0 < matrix.width <= MOST_PARAMETERS:
        raise DataError(f"X has {width:,} columns, and a model needs from 1 to {MOST_PARAMETERS:,}.")
    own = default_names(width) if names is None else tuple(map(str, names))
    if len(own) != width:
        raise DataError(f"X has {width} columns, but there are {len(own)} names.")
    rows = outcome.keep(read.missing)
    count = len(form.links) if form else 1
    columns = [(matrix if rows is None else matrix.take(rows), ("Intercept",) * matrix.intercept + own)] * count
    return outcome, columns, MatrixReader(read, given, own), read.fingerprint


def regress(
    formula: str,
    data: FrameLike,
    family: FamilyLike = "normal",
    *,
    link: str | None = None,
    formulas: Mapping[str, str] | None = None,
    weights: str | Column | None = None,
    offset: str | Column | None = None,
    trials: str | Column | None = None,
    event: str | Column | None = None,
    truncation: Limits | None = None,
    fixed: Fixed | None = None,
    prior: Prior | None = None,
    method: str = "mle",
) -> Fit:
    """Fit a family whose parameters depend on covariates, by maximum likelihood or at the posterior mode.

    Parameters
    ----------
    formula
        Such as "y ~ age + C(sex)", for the family's main parameter. It is never run as Python.
    data
        A pandas, Polars, Arrow or Dask frame, or a dict of columns. Rows with a missing value in a column that is used
        are left out, with a warning.
    family
        A name, the result of `th.family`, or a SciPy family that equals a built-in one, whose names it then takes.
        "bernoulli" is logistic regression, and "categorical" is softmax.
    link
        Of the main parameter: "identity", "log", "logit", "probit", "cloglog" or "inverse".
    formulas
        For other parameters, such as {"sigma": "~ x"}.
    weights
        How often each row occurred. This and the next three are each a column's name or an array.
    offset
        Added to the main predictor. It may be arithmetic on columns, such as "log(exposure)".
    trials
        The number of attempts behind each count, for the binomial families.
    event
        False where the response is right-censored.
    truncation
        (low, high), as in `th.fit`; an end may be a column's name.
    fixed
        The known values of coefficients or other parameters, by name.
    prior
        One `th.dist` for every slope, or a dict of them by name. Normal is L2, and Laplace is L1.
    method
        "mle", or "firth" for Firth's penalty, which gives finite estimates under separation.

    Returns
    -------
    Fit
        The coefficients and other parameters, at a maximum that has been verified.

    Raises
    ------
    DataError, NoMaximumError, ConvergenceError
        If the data cannot be used, if there is no maximum, or if none could be verified.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> fit
    <Fit normal(Intercept=2.2, x=0.6, sigma=0.69282), n=5, interior>
    >>> fit.predict({"x": [6, 7]})
    array([5.8, 6.4])
    """
    formulas = {} if formulas is None else formulas
    if not isinstance(formulas, Mapping) or not all(isinstance(text, str) for text in (formula, *formulas.values())):
        raise DataError("A formula is text, such as 'y ~ x', and formulas is a dict, such as {'sigma': '~ x'}.")
    twin, fixed = held_as_twin(family, fixed)
    form = linking(twin, link, formulas)
    given = {"weights": weights, "offset": offset, "trials": trials, "event": event, "truncation": truncation}
    if any_lazy(data, *given.values()):
        from thetahat.integrations.dask import regression

        return regression.regress(formula, formulas, form, data, given, fixed=fixed, prior=prior, method=method)
    frame = Frame(data)
    key, terms = formula_terms(formula, formulas, form, frame.names, given)
    return _solved(*from_formula(form, key, terms, frame, given), fixed, prior, method)


def regress_xy(
    X: MatrixLike,
    y: Observations,
    family: FamilyLike = "normal",
    *,
    intercept: bool = True,
    names: Iterable[str] | None = None,
    link: str | None = None,
    modelled: str | Collection[str] = (),
    weights: Column | None = None,
    offset: Column | None = None,
    trials: Column | None = None,
    event: Column | None = None,
    truncation: Limits | None = None,
    fixed: Fixed | None = None,
    prior: Prior | None = None,
    method: str = "mle",
) -> Fit:
    """`regress` for a matrix of covariates.

    Parameters
    ----------
    X
        A row for each response; dense or SciPy sparse. A large dense one is read in place and never changed.
    y
        A column, or `Censored` values.
    family
        A name, the result of `th.family`, or a SciPy family that equals a built-in one, whose names it then takes.
        "bernoulli" is logistic regression, and "categorical" is softmax.
    intercept
        Whether to add one.
    names
        Of the columns, in place of x0, x1, ...
    link
        Of the main parameter: "identity", "log", "logit", "probit", "cloglog" or "inverse".
    modelled
        Other parameters that depend on X too, such as ["sigma"].
    weights, offset, trials, event
        As in `th.regress`, each an array.
    truncation
        (low, high), as in `th.fit`.
    fixed
        The known values of coefficients or other parameters, by name.
    prior
        One `th.dist` for every slope, or a dict of them by name. Normal is L2, and Laplace is L1.
    method
        "mle", or "firth" for Firth's penalty, which gives finite estimates under separation.

    Returns
    -------
    Fit
        The coefficients and other parameters, at a maximum that has been verified.

    Raises
    ------
    DataError, NoMaximumError, ConvergenceError
        If the data cannot be used, if there is no maximum, or if none could be verified.

    Examples
    --------
    >>> import thetahat as th
    >>> th.regress_xy([[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5], names=["dose"])
    <Fit normal(Intercept=2.2, dose=0.6, sigma=0.69282), n=5, interior>
    """
    twin, fixed = held_as_twin(family, fixed)
    form = linking(twin, link, [modelled] if isinstance(modelled, str) else modelled)
    given = {"weights": weights, "offset": offset, "trials": trials, "event": event, "truncation": truncation}
    if any_lazy(X, y, *given.values()):
        from thetahat.integrations.dask import regression

        return regression.regress_xy(X, y, form, bool(intercept), names, given, fixed=fixed, prior=prior, method=method)
    outcome, columns, read, fingerprint = from_matrix(form, X, y, bool(intercept), names, given)
    fit = _solved(outcome, columns, read, fixed, prior, method)
    assert isinstance(fit.model, RegressionModel)
    fit.model.fingerprint = fingerprint  # from here on the user can change X
    return fit
