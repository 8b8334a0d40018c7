"""A fit from its form. The estimates are taken as they were stored, and nothing is fitted again."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.families.base import REAL, REAL_LINE, Domain
from thetahat.families.from_scipy import ScipyFamily, outline
from thetahat.fitting.kept import Kept
from thetahat.fitting.result import Fit
from thetahat.inputs.account import KINDS, Account
from thetahat.io.storage.families import distribution_from, family_from, priors_from
from thetahat.io.storage.forms import (
    Form,
    check_format,
    expect,
    indexes_from,
    numbers,
    numbers_by_name,
    optional_numbers,
    positions,
    texts,
    typed,
)
from thetahat.likelihood.model import Model, unpack
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel
from thetahat.solve.estimates import Estimates

Restored = tuple[Model, Estimates]
Coordinates = Callable[[np.ndarray], np.ndarray]  # from (m, k) values
_NUDGE = 1e-9  # of a coordinate's scale: beyond the rounding of a stored estimate, and within its uncertainty


def sample_from(rows: Form) -> Sample:
    x = numbers(rows["x"], None)
    upper, weights, trials = (optional_numbers(rows[name], len(x)) for name in ("upper", "weights", "trials"))
    expect(len(x) and not np.isnan(x).any(), "rows with no missing value")
    window = None
    if rows["truncation"] is not None:
        low, high = (numbers(end, len(x)) if np.ndim(end) else float(end) for end in rows["truncation"])
        window = low, high
    return Sample(x, np.array([0, len(x)]), upper, weights, trials, window, float(rows["rounding"]))


def stored_values(form: Form) -> np.ndarray:
    values = numbers(form["estimates"], len(form["parameters"]))
    expect(not np.isnan(values).any(), "a number for each estimate")
    return values


def _second_peak(form: Form, coordinates: Coordinates) -> np.ndarray | None:
    if (peak := form.get("second_peak")) is None:
        return None
    values = numbers(peak["estimates"], len(form["parameters"]))
    return np.append(coordinates(values[None]), float(peak["lower_by"]))[None]


def estimates_from(form: Form, model: Model, coordinates: Coordinates, coordinate_cov: np.ndarray | None) -> Estimates:
    """Coordinates that a bound holds are put exactly on it, which the way through their values may have missed."""
    expect(model.names == texts(form["parameters"]), "the parameters of this model")
    theta = coordinates(stored_values(form)[None])[0]
    k, lower, upper = len(theta), model.lower[0], model.upper[0]
    on_edge = np.zeros(k, dtype=bool)
    on_edge[positions(form["on_edge"], k)] = True
    with np.errstate(invalid="ignore"):
        nearest = np.where(np.abs(theta - lower) <= np.abs(theta - upper), lower, upper)
    held = (lower == upper) | (on_edge & np.isclose(theta, nearest, rtol=_NUDGE, atol=1e-300))
    cov = np.broadcast_to(np.nan, (k, k)) if form["cov"] is None else numbers(form["cov"], k, k)
    return Estimates(
        theta=np.where(held, nearest, theta)[None],
        values=stored_values(form)[None],
        cov=cov[None],
        loglik=np.array([float(form["loglik"])]),
        on_edge=on_edge[None],
        status=np.array([form["status"]], dtype=object),
        coordinate_cov=None if coordinate_cov is None else coordinate_cov[None],
        second_peak=_second_peak(form, coordinates),
    )


def _through_jacobian(form: Form, model: Model, coordinates: Coordinates) -> Restored:
    theta = coordinates(stored_values(form)[None])[0]
    cov = numbers(form["cov"], len(theta), len(theta))
    varying = np.flatnonzero(np.isfinite(cov.diagonal()))
    block, coordinate_cov = np.ix_(varying, varying), np.zeros(cov.shape)
    with np.errstate(all="ignore"):
        back = np.linalg.inv(model.jacobian(theta[None])[0][block])
        coordinate_cov[block] = back @ np.nan_to_num(cov[block]) @ back.T
    return model, estimates_from(form, model, coordinates, coordinate_cov)


def _listed(form: Form, model: Any) -> Restored:
    from thetahat.io.storage.rowless import coordinates

    return _through_jacobian(form, model, functools.partial(coordinates, model.linked))


def _numerical(form: Form, model: Any) -> Restored:
    """Where the likelihood ends at an estimate, the search had made that a bound."""
    model, found = _through_jacobian(form, model, model._coordinates)
    for j in np.flatnonzero(found.on_edge[0]):
        for bound, side in ((model.lower, -1), (model.upper, 1)):
            beside = found.theta.copy()
            beside[0, j] += side * _NUDGE * model.scales[j]
            with np.errstate(all="ignore"):
                if model.differences.values(beside)[0] == -np.inf:
                    bound[0, j] = found.theta[0, j]
    return model, found


def _sample(form: Form) -> Restored:
    family = family_from(form["family"])
    fixed, priors = numbers_by_name(form["fixed"]), priors_from(form["prior"])
    if form.get("rows") is None:
        from thetahat.io.storage.rowless import StoredSample, StoredScipySample

        kind, domains = StoredSample, family.params
        if isinstance(family, ScipyFamily):  # its intervals are worked out on the natural scale
            kind = StoredScipySample  # type: ignore[assignment]
            domains = {name: Domain(own.description, own.low, own.high) for name, own in domains.items()}
        model = kind(form, family.name, domains, fixed, priors)
        model.family = family  # type: ignore[assignment]
        return _listed(form, model)
    if isinstance(family, ScipyFamily):
        from thetahat.likelihood.scipy_model import ScipyModel

        return _numerical(form, ScipyModel(family, sample_from(form["rows"]), fixed, priors))
    whole = SampleModel(family, sample_from(form["rows"]), fixed, priors)
    return _through_jacobian(form, whole, whole.space.coordinates)


def _function(form: Form) -> Restored:
    from thetahat.io.storage.rowless import Listed
    from thetahat.likelihood.numerical import FunctionModel

    names, values = texts(form["parameters"]), stored_values(form)
    fixed, priors = numbers_by_name(form["fixed"]), priors_from(form["prior"])
    bounds = numbers(form["bounds"], len(names), 2).tolist()
    domains = {name: Domain("", low, high, (True, True)) for name, (low, high) in zip(names, bounds, strict=True)}
    if not callable(form.get("function")):
        return _listed(form, Listed(form | {"function": None}, FunctionModel.title, domains, fixed, priors))
    family, start = outline(FunctionModel.title, domains, REAL_LINE), dict(zip(names, values.tolist(), strict=True))
    model = FunctionModel(form["function"], family, start, None if math.isnan(form["n"]) else form["n"], fixed, priors)
    return _through_jacobian(form, model, np.copy)


class _Described(str):
    """A prior of which only the description is known."""

    __repr__ = str.__str__


class _OnlyErrors(Estimates):
    """Of so many parameters that `cov` is one NaN."""

    errors: np.ndarray

    @property
    def se(self) -> np.ndarray:
        return self.errors


def _summary(form: Form) -> Restored:
    """Correlations are not known, so they are NaN in `cov`, and only single parameters get intervals."""
    from thetahat.families import NAMES, lookup
    from thetahat.io.storage.rowless import Summary, coordinates

    title, names = typed(form["family"], str), texts(form["parameters"])
    family = lookup(title) if title in NAMES else None
    known = family.params if family else {}
    priors = {name: _Described(text) for name, text in typed(form["prior"], dict).items()}
    stated = zip(names, stored_values(form).tolist(), strict=True)  # a coefficient may be named like a parameter
    domains = {name: known[name] if name in known and known[name].contains(value) else REAL for name, value in stated}
    model = Summary(form, title, domains, numbers_by_name(form["fixed"]), priors)
    model.family = family
    errors = numbers(form["se"], len(names))
    if len(names) > Summary.MOST_WITH_INTERVALS:
        found = _OnlyErrors(*estimates_from(form, model, functools.partial(coordinates, model.linked), None))
        found.errors = errors[None]
        return model, found
    cov = np.full((len(names), len(names)), np.nan)
    np.fill_diagonal(cov, errors**2)
    return _listed(form | {"cov": cov}, model)


def _component_model(form: Form) -> Any:
    from thetahat.io.storage.rowless import StoredDirichlet, StoredMultinormal
    from thetahat.likelihood.categorical import CategoricalModel
    from thetahat.likelihood.components import Constraints
    from thetahat.likelihood.dirichlet import DirichletModel
    from thetahat.likelihood.multinormal import MultinormalModel

    names = texts(form["parameters"])
    places = {name: j for j, name in enumerate(names)} if form["fixed"] else {}
    fixed = {places[name]: value for name, value in numbers_by_name(form["fixed"]).items()}
    components = {key: positions(indices, len(names)) for key, indices in form["prior_components"].items()}
    given = Constraints(fixed, {key: (components[key], prior) for key, prior in priors_from(form["prior"]).items()})
    if form["model"] == "labels":
        return CategoricalModel(typed(form["labels"], list), numbers(form["counts"], len(form["labels"])), given)
    is_dirichlet, rows = form["family"] == "dirichlet", form.get("rows")
    size = len(names if is_dirichlet else form["columns"])
    expect(is_dirichlet or len(names) == size * (size + 3) // 2, "a parameter for each mean and covariance")
    x = numbers(rows["x"], None, size) if rows else np.ones((1, size))
    weights = optional_numbers(rows["weights"], len(x)) if rows else None
    model: Any
    if is_dirichlet:
        model = (DirichletModel if rows else StoredDirichlet)(x, weights, names, given, float(form["rescaled"]))
        model.mean, model.gap = numbers(form["mean"], size), numbers(form["mean_log_ratio"], size)
    else:
        model = (MultinormalModel if rows else StoredMultinormal)(x, weights, list(texts(form["columns"])), given)
        (model.centre, model.rest), model.scatter = numbers(form["mean"], 2, size), numbers(form["scatter"], size, size)
    if not rows:
        model.opened_from(form)
        del model.x, model.weights
    return model


def _components(form: Form) -> Restored:
    from thetahat.fitting import vectors

    model, values = _component_model(form), stored_values(form)
    expect(model.names == texts(form["parameters"]), "the parameters of this model")
    if form.get("second_peak"):  # only a search finds one
        return _through_jacobian(form, model, model.coordinates)
    build: Callable[[], np.ndarray]
    if form["cov"] is not None:
        build = numbers(form["cov"], len(values), len(values)).copy
    elif model.kind == "labels":
        build = functools.partial(vectors.shares_cov, vectors.share_variances(model, values))
    else:
        of_means, shift = numbers(form["cov_of_means"], model.size, model.size), model.shift(values[: model.size])
        build = functools.partial(vectors.multinormal_cov, model, model.matrix(values), shift, of_means)
    found = vectors.deferred_estimates(model, values, float(form["loglik"]), numbers(form["se"], len(values)), build)
    if model.kind == "labels" and not model.is_conjugate:  # the multiplier of their sum is that which levels the peak
        gradient = unpack(model.objective(found.theta, np.zeros(1, dtype=np.int64)), len(values))[1]
        model.multiplier += float(np.mean(gradient[np.isfinite(found.se)].tolist() or [0]))
    return model, found


def _regression(form: Form) -> Restored:
    from thetahat.io.storage.restore_regression import restored

    return restored(form)


_MODELS: dict[str, Callable[[Form], Restored]] = {
    "sample": _sample,
    "regression": _regression,
    "labels": _components,
    "vectors": _components,
    "function": _function,
    "summary": _summary,
}


def _span(limit: Any) -> tuple[float, float] | None:
    if limit is None:
        return None
    least, greatest = np.broadcast_to(np.asarray(limit, dtype=float), 2).tolist()
    return least, greatest


def _account(form: Form) -> Account | None:
    if (seen := form["observations"]) is None:
        return None
    limits, rows = seen["truncation"] or {}, form.get("rows") or {}
    account = Account(
        rows=typed(seen["rows_fitted"], int),
        kinds={kind: float(seen[kind]) for kind in KINDS},
        weighted=seen["weights"] is not None,
        low=_span(limits.get("low")),
        high=_span(limits.get("high")),
        n_missing=typed(seen["rows_missing"], int),
        gaps={name: typed(count, int) for name, count in seen["missing_by_column"].items()},
        weightless=typed(seen["rows_of_weight_0"], int),
        labels=tuple(seen.get("labels", ())),
        indexes=indexes_from(rows.get("indexes", {})),
    )
    return account if rows.get("used") is None else replace(account, used=positions(rows["used"], account.given))


def fit_from(form: Form) -> Fit:
    expect(form["method"] in ("mle", "map", "moments", "firth"), "a known method")
    expect(form["status"] in ("interior", "boundary"), "a known status")
    build, account = functools.partial(_MODELS[form["model"]], form), _account(form)
    if form["model"] in ("sample", "function"):  # many small fits pass between processes, and few are asked for more
        names = texts(form["parameters"])
        params, se = (
            {name: value for name, value in zip(names, table.tolist(), strict=True) if name not in form["fixed"]}
            for table in (stored_values(form), numbers(form["se"], len(names)))
        )
        title = family_from(form["family"]).name if form["model"] == "sample" else typed(form["family"], str)
        fit = Fit.deferred(build, title, params, se, float(form["loglik"]), form["status"], form["n"], None)
    else:
        fit = Fit(*build())
    expect(isinstance(form["n"], int | float), "a number of observations")
    fit.account, fit.method, fit.n, fit.n_missing = account, form["method"], form["n"], typed(form["n_missing"], int)
    fit.kept = Kept.from_listed(form["intervals"], has_correlations=form["model"] != "summary")
    return fit


def restored(form: Form) -> Any:
    """The fit, family or distribution that a form describes."""
    check_format(form)
    if form["kind"] == "family":
        return family_from(form["family"])
    if form["kind"] == "distribution":
        return distribution_from(form)
    expect(form["kind"] == "fit", "a fit, a family or a distribution")
    return fit_from(form)
