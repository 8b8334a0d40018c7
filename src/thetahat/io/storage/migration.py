"""Forms from what release 0.2.0 stored: pickles of its classes, read as records, and JSON of format 1.

This is the only place that knows those classes. tests/stored/0.2.0.zip holds one pickle of every kind.
"""

import ast
import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families import lookup
from thetahat.inputs.account import Account
from thetahat.inputs.formulas import Terms
from thetahat.inputs.formulas.expressions import LEARNING, function_name, tree
from thetahat.io.storage.describe import cov_root, matrix_form, sample_form
from thetahat.io.storage.families import step
from thetahat.io.storage.forms import Form, expect, new_form, numbers, typed
from thetahat.io.storage.pickles import Record
from thetahat.io.storage.restore import sample_from

_MOST_WITH_ERRORS = 2000  # parameters of a MAP regression for which 0.2.0 had a covariance matrix
_VECTORS = {"Categorical": "categorical", "Dirichlet": "dirichlet", "MultivariateNormal": "multivariate_normal"}


def _own_family(recipe: Form) -> Form:
    steps: list[Any] = []
    places: dict[Record, int] = {}

    def place(formula: Record) -> int:
        if formula not in places:
            operation, arguments, value = formula.args
            steps.append(step(operation.args[0], value, list(map(place, arguments))))
            places[formula] = len(steps) - 1
        return places[formula]

    return {
        "name": recipe["name"],
        "params": [[name, kind if isinstance(kind, str) else list(kind)] for name, kind in recipe["params"]],
        "steps": steps,
        "log_density": place(recipe["log_density"]),
        "support": list(map(place, recipe["ends"])),
        "closed": list(map(bool, recipe["closed"])),
        "discrete": recipe["discrete"],
        "normalize": recipe["integrate"],
        "log_tails": recipe["tails"] and list(map(place, recipe["tails"])),
        "start": [[name, place(formula)] for name, formula in recipe["start"]],
        "units": [[name, *unit.args] for name, unit in recipe["units"]],
        "hints": [[name, place(value) if isinstance(value, Record) else value] for name, value in recipe["traits"]],
    }


def _family(family: Record) -> str | Form:
    if family.maker.name == "lookup":
        return family.args[0]
    if family.maker.name == "ScipyFamily":
        return {"scipy": family.state["generator"]}
    return _own_family(family.args[0].state)


def _distribution(record: Record) -> Form:
    params = record.state["params"]
    if record.maker.name == "Categorical":
        return {"family": "categorical", "labels": list(params), "params": {"p": list(params.values())}}
    if record.maker.name in _VECTORS:
        return {"family": _VECTORS[record.maker.name], "columns": [], "params": params}
    return {"family": _family(record.state["family"]), "params": params}


def _constraints(fixed: Form, priors: Form) -> Form:
    return {"fixed": fixed, "prior": {name: _distribution(prior) for name, prior in priors.items()}}


def _rows(sample: Record) -> Form:
    return sample_form(SimpleNamespace(**sample.state, step=0.0))  # type: ignore[arg-type]


def _is_exact(rows: Form) -> bool:
    return rows["upper"] is None and rows["truncation"] is None


def _sample(model: Record) -> Form:
    family, sample, fixed, priors = model.args
    if family.maker.name == "lookup":
        names = list(lookup(family.args[0]).params)
    else:
        names = list(family.state["params"] if family.state else dict(family.args[0].state["params"]))
    rows = _rows(sample)
    form = {"model": "sample", "family": _family(family), "parameters": names, "exact": _is_exact(rows)}
    return form | _constraints(fixed, priors) | {"rows": rows}


def _dask_sample(model: Record) -> Form:
    form = _sample(model.state["_pilot"])
    trials = form.pop("rows")["trials"]  # of the few rows that bound the support
    same = trials is not None and not model.state["_trials_differ"]
    return form | {"trials": float(trials[0]) if same else None, "source": model.state["source"]}


def _function(model: Record) -> Form:
    state = model.state
    form = {"model": "function", "family": "custom", "parameters": list(state["names"]), "function": state["function"]}
    return (
        form | _constraints(state["fixed"], state["priors"]) | {"bounds": np.vstack([state["lower"], state["upper"]]).T}
    )


def _components(model: Record) -> Form:
    state = model.state
    components = {key: indices for key, (indices, _) in state["constraints"].state["priors"].items()}
    form = {"parameters": list(state["names"]), "prior_components": components}
    form |= _constraints(state["fixed"], state["priors"])
    if "labels" in state:
        return form | {"model": "labels", "family": "categorical", "labels": state["labels"], "counts": state["counts"]}
    form |= {"model": "vectors", "source": state.get("source", "")}
    if "x" in state:
        form["rows"] = {"x": state["x"], "weights": state["weights"]}
    if "gap" in state:
        statistics = {"mean": state["mean"], "mean_log_ratio": state["gap"], "rescaled": state["rescaled"]}
        return form | {"family": "dirichlet"} | statistics
    statistics = {"mean": [state["centre"], state["rest"]], "scatter": state["scatter"]}
    return form | {"family": "multivariate_normal", "columns": state["columns"]} | statistics


def _learning_calls(node: ast.AST) -> list[ast.Call]:
    """In the order in which 0.2.0 met them: each before its arguments, and from left to right."""
    own = [node] if isinstance(node, ast.Call) and function_name(node) in LEARNING else []
    return own + [call for child in ast.iter_child_nodes(node) for call in _learning_calls(child)]


def _transform(name: str, old: Form) -> Form:
    """What one of formulaic's transforms had learned. A spline never gave way to an intercept then."""
    if name in ("center", "scale", "standardize"):
        center, scale = (
            old[key] if old.get(key) is not None else usual for key, usual in (("center", 0), ("scale", 1))
        )
        return {"center": np.asarray(center, float).tolist(), "scale": np.asarray(scale, float).tolist()}
    if name == "poly":
        if not old:
            return {}
        centers, squares = ([float(table[k]) for k in range(len(table))] for table in (old["alpha"], old["norms2"]))
        return {"centers": centers, "norms": np.sqrt(np.divide(squares, [1, *squares[:-1]])).tolist()}
    low, high = float(old["lower_bound"]), float(old["upper_bound"])
    knots = np.asarray(old["knots"], float).tolist()
    padding = min(knots.count(low), knots.count(high)) if name == "bs" else 1
    state = {"knots": [low, *knots[padding:-padding], high], "sums_to_one": False}
    if old.get("constraints") is not None:
        state["constraints"] = np.atleast_2d(old["constraints"]).tolist()
    return state


def _factor(old: Form) -> Form:
    calls = (
        {ast.unparse(call): function_name(call) for call in _learning_calls(tree(old["text"]))} if old["states"] else {}
    )
    states = zip(calls.items(), old["states"].values(), strict=True)
    return {
        "text": old["text"],
        "computed": old["computed"],
        "states": {text: _transform(name, state) for (text, name), state in states},
        "levels": old["levels"],
        "suffixes": old["suffixes"] and list(map(int, old["suffixes"])),
        "spans_intercept": False,
        "learned": True,
    }


def _terms(old: Form) -> Form:
    places = {key: j for j, key in enumerate(old["factors"])}
    state = {
        "factors": [_factor(factor.state) for factor in old["factors"].values()],
        "terms": [[places[key] for key in term] for term in old["_terms"]],
    }
    same_columns = list(Terms.from_state(state)._widths.items()) == list(old["_widths"].items())
    expect(same_columns, "a formula whose columns are coded as they were")
    return state


def _reader(read: Form, names: list[str]) -> Form:
    extras = {name: None if isinstance(value, tuple) else value for name, value in read["extras"].items()}
    if "terms" in read:
        return {"formulas": [_terms(terms.state) for terms in read["terms"]], "columns": {}, "extras": extras}
    intercept, width = read["intercept"], read["width"]
    matrix = {"intercept": intercept, "width": width - intercept, "headings": read["headings"], "times": []}
    return {"matrix": matrix | {"names": names[intercept:width]}, "extras": extras}


def _matrix(old: Form) -> Form:
    dense, sparse, rows = old["dense"], old["sparse"], old["rows"]
    if sparse is not None:
        from scipy.sparse import csr_array

        parts = sparse.state["data"], sparse.state["indices"], sparse.state["indptr"]
        sparse = csr_array(parts, shape=sparse.state["_shape"])
        sparse.check_format(full_check=True)
    if rows is not None:
        dense, sparse = dense[rows], sparse if sparse is None else sparse[rows]
    return matrix_form(dense, sparse, old["order"])


def _regression(model: Record) -> Form:
    """A softmax's lone prior was on the contrasts with the first class, and stays there."""
    setting, (response, designs, offset), fingerprint = model.args[0].state, model.args[1].args, model.args[2]
    names, labels, linking = list(setting["names"]), list(setting["labels"]), setting["linking"]
    rows = _rows(response.args[1] if linking else response.state["sample"])
    form: Form = {"model": "regression", "family": "categorical", "links": None, "parameters": names, "classes": labels}
    if linking:
        family, link, modelled = linking.args
        form |= {"family": _family(family), "links": [[modelled[0], link], *([name, None] for name in modelled[1:])]}
    own_names = names if linking else [name.removeprefix(f"{labels[1]}:") for name in names]
    form |= _reader(setting["read"].state, own_names) | _constraints(setting["fixed"], setting["priors"])
    form |= {"response": setting["response"], "prior_on_every_class": False, "exact": _is_exact(rows)}
    form["designs"] = [design.args[1:] for design in designs[: len(form["links"] or designs)]]
    if fingerprint is None or fingerprint.args[1]:  # otherwise X had been changed before the fit was pickled
        matrices = [_matrix(design.args[0].state) for design in designs[: len(form.get("formulas", [None]))]]
        form["rows"] = rows | {"offset": offset, "matrices": matrices, "used": setting["used_rows"]}
        form["rows_given"] = setting["given_rows"]
    return form


def _dask_regression(model: Record) -> Form:
    few, _, source, _ = model.args
    return _regression(few) | {"rows": None, "source": source}


_MODELS = {
    "SampleModel": _sample,
    "ScipyModel": _sample,
    "SpreadSample": _dask_sample,
    "FunctionModel": _function,
    "CategoricalModel": _components,
    "DirichletModel": _components,
    "MultinormalModel": _components,
    "SpreadMultinormal": _components,
    "RegressionModel": _regression,
    "SpreadRegression": _dask_regression,
}


def _in_one_call(behind: Record) -> Form:
    """Such a fit held its data and a kernel's answer, and built its model on demand."""
    family, fixed, data, answer = behind.state[1]
    domains = lookup(family.args[0]).params
    k, (x, upper) = len(domains), (data, None) if isinstance(data, np.ndarray) else data.state.values()
    values, se, _, bound = answer[4 : 4 + 4 * k].reshape(k, 4).T
    is_free = np.array([name not in fixed for name in domains])
    se, conditioned = np.where(is_free & (bound == 0), se, np.nan), answer[4 + 4 * k :].reshape(k, k)
    falling = [domain.high == math.inf and domain.closed[1] for domain in domains.values()]
    with np.errstate(all="ignore"):
        slopes = np.where(falling, -se, se) / np.sqrt(conditioned.diagonal())
    upper = None if upper is None or np.array_equal(x, upper) else upper
    rows = {"x": x, "upper": upper, "weights": None, "trials": None, "truncation": None, "rounding": 0.0}
    form = {"model": "sample", "family": family.args[0], "parameters": list(domains), "exact": upper is None}
    form |= {"estimates": values, "se": se, "cov": conditioned * np.outer(slopes, slopes)}
    return form | {"on_edge": np.flatnonzero(is_free & (bound != 0)), "fixed": fixed, "prior": {}, "rows": rows}


def _estimates(found: Record, form: Form) -> Form:
    _, values, cov, _, on_edge, _, conditioned_cov = found.args
    result = {"estimates": values[0], "on_edge": np.flatnonzero(on_edge[0])}
    if found.state:  # of labels or vectors, whose covariance matrix was built on demand
        build, result["se"] = found.state["build"], found.state["errors"][0]
        if build.maker.name == "getattr":
            return result | {"cov": build.args[0]}
        return result | {"cov": None} | ({"cov_of_means": build.state[1][-1]} if form["model"] == "vectors" else {})
    result |= {"se": np.sqrt(cov[0].diagonal()), "cov": cov[0]}
    if (designs := form.pop("designs", None)) is None:
        return result
    if form["prior"] and len(values[0]) > _MOST_WITH_ERRORS:
        return result | {"cov": None}
    return result | {"cov_root": cov_root(designs, cov[0], conditioned_cov[0])}


def _observations(form: Form, n_missing: int) -> Form | None:
    given = form.pop("rows_given", None)
    if form["model"] not in ("sample", "regression") or not form.get("rows"):
        return None
    sample = sample_from(form["rows"])
    weightless = 0 if given is None else given - len(sample.x) - n_missing
    return Account.of(sample, n_missing=n_missing, weightless=weightless).to_dict()


def _fit(state: Form) -> Form:
    if "model" in state:
        form = _MODELS[state["model"].maker.name](state["model"])
        form |= _estimates(state["estimates"], form)
    else:
        form = _in_one_call(state["_behind"])
    form |= {name: state[name] for name in ("method", "status", "n", "n_missing", "loglik")}
    usual: Form = {
        "observations": _observations(form, state["n_missing"]),
        "remarks": None,
        "intervals": [],
        "source": "",
    }
    return new_form("fit", **usual | form)


def migrated(record: Record) -> Form | None:
    """The form of one of 0.2.0's fits, families or distributions. Parts that are not thetahat's stay records."""
    name = record.maker.name
    if name == "Fit":
        return _fit(record.state)
    if name in ("lookup", "_built"):
        return new_form("family", family=_family(record))
    if name in ("Distribution", "ScipyDistribution", *_VECTORS):
        return new_form("distribution", **_distribution(record))
    return None


def from_format_1(old: Form) -> Form:
    """The summary that `Fit.to_dict` and the command's --json give. The command's holds its intervals too."""
    if "params" not in old:
        raise DataError("This JSON is of a table or another result. Only that of a single fit can be opened.")
    params, fixed = typed(old["params"], dict), typed(old["fixed"], dict)
    shapes = {name: np.shape(value) for name, value in params.items()}
    names = [f"{name}{list(index) or ''}" for name, shape in shapes.items() for index in np.ndindex(shape)]
    values = [one for name, shape in shapes.items() for one in numbers(params[name], *shape).ravel()]
    errors = [one for name, shape in shapes.items() for one in numbers(old["se"][name], *shape).ravel()]
    loglik, printed = float(old["loglik"]), old.get("intervals", {})
    ends = [[j, *map(printed[name].get, ("low", "high", "method"))] for j, name in enumerate(names) if name in printed]
    worded_anew = ("The maximum is on an edge", "Rows left out for missing values")
    return new_form(
        "fit",
        model="summary",
        **{name: old[name] for name in ("family", "method", "status", "n_missing", "prior")},
        n=math.nan if old["n"] is None else old["n"],
        loglik=loglik,
        degrees_of_freedom=round(float(old["aic"]) / 2 + loglik) if math.isfinite(loglik) else len(names),
        shapes=[[name, list(shape)] for name, shape in shapes.items()],
        parameters=[*names, *fixed],
        estimates=np.array([*values, *fixed.values()], dtype=float),
        se=np.array([*errors, *[math.nan] * len(fixed)]),
        cov=None,
        on_edge=np.flatnonzero(np.isnan(errors) & (old["status"] == "boundary")),
        fixed=fixed,
        observations=old.get("observations"),
        remarks=[note for note in old["notes"] if not note.startswith(worded_anew)],
        intervals=[{"level": old["level"], "asked": "auto", "ends": ends, "failed": {}}] if ends else [],
        source="",
    )
