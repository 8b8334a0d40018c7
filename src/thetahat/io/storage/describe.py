"""The form of a fit. docs/saving.md lists its fields."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError, ThetahatError
from thetahat.fitting.direct import Answer
from thetahat.fitting.result import Fit
from thetahat.inputs.account import KINDS, Account
from thetahat.io.storage.families import family_form, priors_form
from thetahat.io.storage.forms import Form, indexes_form, new_form
from thetahat.likelihood.model import Model
from thetahat.likelihood.sample import Sample

_FAR = 30.0  # a column whose centre is this many of its scales from 0 costs a covariance matrix three digits

Conditioning = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # of a design: its centre, scale and rotation


def sample_form(sample: Sample) -> Form:
    return {
        "x": sample.x,
        "upper": sample.upper,
        "weights": sample.weights,
        "trials": sample.trials,
        "truncation": sample.window and list(sample.window),
        "rounding": sample.step,
    }


def matrix_form(dense: np.ndarray, sparse: Any, order: np.ndarray | None) -> Form:
    """`sparse` is a CSR matrix or None."""
    if sparse is not None:
        sparse = {"width": sparse.shape[1], "data": sparse.data, "indices": sparse.indices, "indptr": sparse.indptr}
    return {"dense": dense, "sparse": sparse, "order": order}


def cov_root(designs: Iterable[Conditioning], cov: np.ndarray, conditioned_cov: np.ndarray) -> np.ndarray | None:
    """R with R @ R.T == cov, if columns are so nearly dependent that predictions would lose their digits in `cov`.

    `designs` are those of the predictors that have a formula, in turn.
    """
    designs = list(designs)
    if all(rotation is None and (np.abs(centre) <= _FAR * scale).all() for centre, scale, rotation in designs):
        return None
    spread = np.sqrt(np.nan_to_num(conditioned_cov.diagonal()).clip(0))
    unit = np.where(spread > 0, spread, 1)
    sizes, axes = np.linalg.eigh(np.nan_to_num(conditioned_cov) / unit / unit[:, None])
    root = spread[:, None] * axes * np.sqrt(sizes.clip(0))
    first = 0
    for centre, scale, rotation in designs:
        block = root[first : first + len(scale)]
        block[:] = (block if rotation is None else rotation @ block) / scale[:, None]
        block[0] -= centre @ block
        first += len(scale)
    # The other parameters each have a coordinate, of which they are a rising or a falling function.
    others = np.arange(first, len(cov))
    signs = np.where((np.nan_to_num(cov[others, :first]) * (root[others] @ root[:first].T)).sum(axis=1) < 0, -1, 1)
    root[others] *= (signs * np.sqrt(cov[others, others]) / unit[others])[:, None]
    root[np.isnan(cov.diagonal())] = 0
    return root


def _given_rows(account: Account | None) -> Form:
    if account is None:
        return {}
    return {"used": account.used, "indexes": indexes_form(account.indexes)}


def _is_exact(fit: Fit) -> bool:
    if fit.model.has_sample or fit.account is None:
        return fit.model.has_plain_rows
    return not (fit.account.is_truncated or any(fit.account.kinds.get(kind) for kind in KINDS[1:]))


def _sample(fit: Fit, model: Model, with_rows: bool) -> Form:
    form = {"model": "sample", "family": family_form(model.family), "exact": _is_exact(fit)}
    if with_rows:
        return form | {"rows": sample_form(model.sample)}
    return form | {"trials": model.conditionals(None)[0].known.get("trials")}


def _reader(read: Any) -> Form:
    from thetahat.inputs.covariates import FormulaReader

    extras = {name: None if value == () else value for name, value in read.extras.items()}
    if isinstance(read, FormulaReader):
        meanings = {name: meaning.name.lower() for name, meaning in read.meanings.items()}
        return {"formulas": [terms.state() for terms in read.terms], "columns": meanings, "extras": extras}
    matrix = {
        "intercept": read.intercept,
        "width": read.width - read.intercept,
        "headings": read.headings,
        "names": list(read.names),
        "times": [[j, meaning.name.lower()] for j, meaning in read.times.items()],
    }
    return {"matrix": matrix, "extras": extras}


def _matrices(matrices: Sequence[Any]) -> list[Form]:
    wholes = (one if one.rows is None and one.columns is None else one.gathered() for one in matrices)
    return [matrix_form(one.dense, one.sparse, one.order) for one in wholes]


def _regression(fit: Fit, model: Any, with_rows: bool) -> Form:
    setting, linking, found = model.setting, model.linking, fit.estimates
    form = {
        "model": "regression",
        "family": family_form(linking.family) if linking else "categorical",
        "links": [[name, link.name] for name, link in linking.links.items()] if linking else None,
        "response": setting.response,
        "classes": list(setting.labels),
        "prior_on_every_class": any(places.ndim == 2 for places, _ in setting.groups),
        "exact": _is_exact(fit),
        **_reader(setting.read),
    }
    designs = model.designs[: model.modelled]
    if model.has_hessian:
        conditioning = [(design.centre, design.scale, design.rotation) for design in designs]
        form["cov_root"] = cov_root(conditioning, found.cov[0], found.coordinate_cov[0])  # type: ignore[index]
    if with_rows:
        matrices = _matrices([design.matrix for design in designs[: len(form.get("formulas", [None]))]])
        form["rows"] = sample_form(model.sample) | {"offset": model.passes.offset, "matrices": matrices}
    return form


def _components(fit: Fit, model: Any, with_rows: bool) -> Form:
    """Labels or vectors, whose likelihood needs only a few statistics."""
    components = {key: indices for key, (indices, _) in model.constraints.priors.items()}
    form = {"model": "labels" if model.kind == "labels" else "vectors", "family": model.title}
    form["prior_components"] = components
    if model.kind == "labels":
        return form | {"labels": model.labels, "counts": model.counts}
    if with_rows:
        form["rows"] = {"x": model.x, "weights": model.weights}
    if model.title == "dirichlet":
        return form | {"mean": model.mean, "mean_log_ratio": model.gap, "rescaled": model.rescaled}
    return form | {"columns": list(model.columns), "mean": [model.centre, model.rest], "scatter": model.scatter}


def _function(fit: Fit, model: Any, with_rows: bool) -> Form:
    form = {"model": "function", "family": model.title, "bounds": np.vstack([model.lower, model.upper]).T}
    return form | ({"function": model.function} if with_rows else {})


_MODELS = {
    "sample": _sample,
    "regression": _regression,
    "labels": _components,
    "vectors": _components,
    "function": _function,
}


def _uncertainty(fit: Fit) -> Form:
    """A covariance matrix that follows from the estimates, and can be vast, is left out."""
    found = fit.estimates
    form = {"se": found.se[0], "cov": None}
    if fit.model.kind == "sample":  # a fit by one call has its own, which may differ in the last digit
        form["se"] = np.array([fit.se.get(name, np.nan) for name in fit.model.names])
    if isinstance(build := getattr(found, "build", None), functools.partial):
        return form | ({"cov_of_means": build.args[-1]} if fit.model.kind == "vectors" else {})
    return form | {"cov": found.cov[0] if getattr(fit.model, "has_hessian", True) else None}


def _second_peak(fit: Fit) -> Form | None:
    if (peak := fit.estimates.second_peak) is None:
        return None
    return {"estimates": fit.model.natural(peak[:, :-1])[0], "lower_by": float(peak[0, -1])}


def _keep_answers(fit: Fit) -> Form:
    """Work out what needs the rows, and should outlast them."""
    from thetahat.inference.peak import Peak
    from thetahat.inference.predictive import predictive_normal

    model: Any = fit.model
    for method in ("auto", "wald"):
        with contextlib.suppress(ThetahatError):  # such a fit had no intervals before it was saved either
            fit.ci(method=method)
    if model.kind != "regression" or model.linking is None or not model.has_hessian:
        return {}
    (theta, cov), usual = predictive_normal(model, fit.estimates), Peak(model, fit.estimates).cov[0]
    widening = float(np.trace(cov) / np.trace(usual)) if np.trace(usual) else 1.0
    return {"predictive": {"estimates": model.estimates(theta[None])[0], "widening": widening}}


def has_rows(fit: Fit) -> bool:
    """Whether the rows, or a function, are at hand and unchanged."""
    if fit.model.source:
        return False
    try:
        getattr(fit.model, "passes", None)
    except DataError:
        return False
    return True


def _whole_form(fit: Fit, account: Account | None, fields: Form) -> Form:
    """With the fields that need no model."""
    return new_form(
        "fit",
        model=fields.pop("model"),
        family=fields.pop("family"),
        method=fit.method,
        status=fit.status,
        n=fit.n,
        n_missing=fit.n_missing,
        loglik=fit.loglik,
        observations=account and account.to_dict() | {"labels": list(account.labels)},
        intervals=fit.kept.listed(),
        **fields,
    )


def fit_form(fit: Fit, with_rows: bool, keep_answers: bool = False) -> Form:
    """With `keep_answers`, first find the default intervals, which a fit without rows could not."""
    model, found = fit.model, fit.estimates
    if (opened := getattr(model, "form", None)) is not None:
        return opened
    fields = {
        "parameters": list(model.names),
        "estimates": found.values[0],
        **_uncertainty(fit),
        "on_edge": found.on_edge[0].nonzero()[0].tolist(),
        "second_peak": _second_peak(fit),
        "fixed": dict(model.fixed),
        "prior": priors_form(model.priors),
        "remarks": None if with_rows else model.remarks(found.values[0], found.on_edge[0]),
        "source": model.source,
        **(_keep_answers(fit) if keep_answers and (model.source or has_rows(fit)) else {}),
        **_MODELS[model.kind](fit, model, with_rows),
    }
    if "rows" in fields or (with_rows and model.kind == "labels"):
        fields["rows"] = fields.get("rows", {}) | _given_rows(fit.account)
    return _whole_form(fit, fit.account, fields)


def pickled_form(fit: Fit) -> Form:
    """With any rows. A fit by one call is described without its model, which takes 20 times as long to build."""
    answer = None if "model" in vars(fit) else fit._behind
    if not isinstance(answer, Answer) or answer.fixed or fit.status != "interior":
        return fit_form(fit, with_rows=has_rows(fit))
    sample = answer.sample
    account = vars(fit).get("account") or Account.of(sample, indexes=fit._indexes or {})
    fields = {
        "model": "sample",
        "family": fit.family,
        "parameters": list(fit.params),
        "estimates": list(fit.params.values()),
        "se": list(fit.se.values()),
        "cov": answer.interior_cov().tolist(),
        "on_edge": [],
        "fixed": {},
        "prior": {},
        "rows": sample_form(sample) | _given_rows(account),
    }
    return _whole_form(fit, account, fields)
