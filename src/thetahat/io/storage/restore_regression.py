"""The part of `restore` that assembles a regression."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from thetahat.families.base import Family
from thetahat.families.links import predictors
from thetahat.fitting.outcomes import designs_of, slope_mask
from thetahat.inputs.columns import Meaning
from thetahat.inputs.covariates import FormulaReader, MatrixReader, ReadMatrix
from thetahat.inputs.formulas import Terms
from thetahat.io.storage import rowless
from thetahat.io.storage.families import family_from, priors_from
from thetahat.io.storage.forms import Form, expect, numbers, numbers_by_name, optional_numbers, positions, texts, typed
from thetahat.io.storage.restore import Restored, estimates_from, sample_from, stored_values
from thetahat.likelihood.regression.design import Design, constant
from thetahat.likelihood.regression.matrix import Matrix
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.likelihood.regression.passes import Passes
from thetahat.likelihood.regression.priors import prior_groups
from thetahat.likelihood.regression.responses import FamilyResponse, SoftmaxResponse
from thetahat.likelihood.regression.setting import Setting
from thetahat.likelihood.sample import Sample


def _blank(intercept: bool, width: int) -> Matrix:
    return Matrix(intercept, np.zeros((1, width - intercept)))


def _reader(form: Form, count: int) -> tuple[FormulaReader | MatrixReader, list[Matrix]]:
    """What reads new rows, and a blank row for each formula. No formula has more than `count` columns."""
    extras = {name: () if value is None else value for name, value in form["extras"].items()}
    if "formulas" in form:
        formulas = [Terms.from_state(state) for state in form["formulas"]]
        meanings = {name: Meaning[meaning.upper()] for name, meaning in form["columns"].items()}
        blanks = [_blank(terms.has_intercept, len(terms.names)) for terms in formulas]
        return FormulaReader(formulas, extras, meanings), blanks
    given = form["matrix"]
    intercept, width = bool(given["intercept"]), typed(given["width"], int)
    expect(0 <= width <= count, "a parameter for each column")
    blank, headings = _blank(intercept, intercept + width), given["headings"] and list(texts(given["headings"]))
    times = {typed(j, int): Meaning[meaning.upper()] for j, meaning in given["times"]}
    return MatrixReader(ReadMatrix(blank, None, None, headings, times), extras, texts(given["names"])), [blank]


def _matrix(form: Form, blank: Matrix, size: int) -> Matrix:
    """Kernels trust these positions, so each is checked."""
    dense, sparse, order = form["dense"], form["sparse"], form["order"]
    if not (isinstance(dense, np.ndarray) and dense.dtype.kind in "biuf"):
        dense = numbers(dense, size, None)
    if sparse is not None:
        from scipy.sparse import csr_array

        data, width = numbers(sparse["data"], None), typed(sparse["width"], int)
        parts = data, positions(sparse["indices"], width), positions(sparse["indptr"], len(data) + 1)
        sparse = csr_array(parts, shape=(size, width))
        sparse.check_format(full_check=True)
    if order is not None:
        order = positions(order, blank.width)
        expect(len(set(order.tolist())) == len(order) == blank.width, "an order of the columns")
    matrix = Matrix(blank.intercept, dense, sparse, order)
    expect((matrix.size, matrix.width) == (size, blank.width), "a value of each column in each row")
    return matrix


def _whitening(blank: Matrix, root: np.ndarray | None, free: np.ndarray) -> Design:
    """Without rows, the covariance shows in which coordinates the columns are independent."""
    rotation = None
    if root is not None and (free := free & root.any(axis=1)).any():
        rotation = np.eye(blank.width)
        rotation[np.ix_(free, free)] = np.transpose(np.linalg.qr(root[free].T, mode="r"))
    return Design(blank, np.zeros(blank.width), np.ones(blank.width), rotation)


def _conditioned(model: RegressionModel, table: np.ndarray) -> np.ndarray:
    """Coefficients to coordinates, along the last axis. The other parameters are left as they are."""
    result = table.copy()
    for design, span in zip(model.designs[: model.modelled], model.spans, strict=False):
        block = result[..., span]
        block[..., 0] += block @ design.centre
        block *= design.scale
        if design.rotation is not None:
            block[:] = np.linalg.solve(design.rotation, block.T).T
    return result


def _coordinates(model: RegressionModel, values: np.ndarray) -> np.ndarray:
    return rowless.coordinates(model.domains, _conditioned(model, values))


def _coordinate_cov(form: Form, model: RegressionModel, theta: np.ndarray, root: np.ndarray | None) -> np.ndarray:
    slopes = rowless.slopes(model.domains, theta)
    slopes[~np.isfinite(slopes) | (slopes == 0)] = 1  # on an edge, where there is no variance
    if root is not None:
        across = _conditioned(model, root.T) / slopes
        return across.T @ across
    cov = np.nan_to_num(numbers(form["cov"], len(theta), len(theta)))
    return _conditioned(model, _conditioned(model, cov).T) / slopes / slopes[:, None]


def _designs(form: Form, each: Sequence[Matrix], free: np.ndarray, root: np.ndarray | None) -> list[Design]:
    if form.get("rows") is not None:
        return designs_of(each, form["parameters"], free, is_softmax=form["links"] is None)
    ends = np.cumsum([0, *(matrix.width for matrix in each)])
    parts = zip(each, map(slice, ends[:-1], ends[1:]), strict=True)
    return [_whitening(one, root if root is None else root[span], free[span]) for one, span in parts]


def restored(form: Form) -> Restored:
    names, labels, rows = texts(form["parameters"]), tuple(typed(form["classes"], list)), form.get("rows")
    read, matrices = _reader(form, len(names))
    sample = sample_from(rows) if rows else Sample(np.array([np.nan]), np.array([0, 1]))
    size, linking = len(sample.x), None
    if rows:
        matrices = [_matrix(one, blank, size) for one, blank in zip(rows["matrices"], matrices, strict=True)]
    response: Any
    if form["links"] is None:
        response, modelled = SoftmaxResponse(labels, sample), len(labels) - 1
    else:
        links, family = dict(form["links"]), typed(family_from(form["family"]), Family)
        linking = predictors(family, form["links"][0][1], tuple(links))
        pairs = zip(linking.links.items(), links.items(), strict=True)  # None stands for a parameter's usual link
        expect(all(stated in ((name, link.name), (name, None)) for (name, link), stated in pairs), "the usual links")
        response, modelled = FamilyResponse(linking, sample), len(links)
    each = matrices * modelled if len(matrices) == 1 else matrices
    constants = len(response.names) - modelled
    expect(len(each) == modelled and sum(one.width for one in each) + constants == len(names), "a name for each column")

    fixed, priors = numbers_by_name(form["fixed"]), priors_from(form["prior"])
    classes = len(labels) if form["prior_on_every_class"] else 0
    priors, groups = prior_groups(priors or None, names, slope_mask(each, len(names)), fixed, classes)
    free = np.array([name not in fixed for name in names])
    for places, _ in groups:
        free[places] = False
    root = optional_numbers(form.get("cov_root"), len(names), len(names))
    designs = _designs(form, each, free, root) + [constant(size)] * constants
    setting = Setting(
        title=linking.family.name if linking else "categorical",
        linking=linking,
        names=names,
        fixed=fixed,
        priors=priors,
        groups=groups,
        firth=form["method"] == "firth",
        response=typed(form["response"], str),
        labels=labels,
        read=read,
        given_rows=form["observations"]["rows_given"] if form["observations"] else size,
        used_rows=None if not rows or rows.get("used") is None else np.asarray(rows["used"], dtype=np.int64),
    )
    with np.errstate(all="ignore"):
        model = RegressionModel(setting, Passes(response, designs, rows and optional_numbers(rows["offset"], size)))
        model = model if rows else rowless.StoredRegression(form, model)
        theta = _coordinates(model, stored_values(form))
        cov = _coordinate_cov(form, model, theta, root) if model.has_hessian else None
        if not rows and cov is not None and (predictive := form.get("predictive")):
            moved = _coordinates(model, numbers(predictive["estimates"], len(names)))
            model.predictive = moved, cov * float(predictive["widening"])
    return model, estimates_from(form, model, functools.partial(_coordinates, model), cov)
