"""Starts: least squares where the main predictor shifts or scales the response, then the family's own start."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.families.base import Family
from thetahat.families.links import Link, Predictors
from thetahat.families.summary import Summary
from thetahat.kernels.rows import Rows, evaluate
from thetahat.kernels.sums import Segments
from thetahat.likelihood.regression.design import Design
from thetahat.likelihood.regression.passes import Passes
from thetahat.likelihood.regression.responses import FamilyResponse, ordered
from thetahat.symbolic.expr import symbol

_REWEIGHTINGS = 12  # of least squares towards least absolute error, for a start that outliers do not spoil
_MOST_SOLVED = 2000  # columns
_LARGEST_SUBSET = 24  # rows
_MOST_CELLS = 1 << 20  # of a design whose unusual rows are looked for


def least_squares(design: Design, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """(m, columns) coordinates for (m, rows) targets."""
    gram = design.gram(weights)
    gram.flat[:: len(gram) + 1] += 1e-13 * gram.diagonal() + 1e-300  # columns with a prior may be dependent
    return np.linalg.solve(gram, design.transposed(targets if weights is None else targets * weights).T).T


def resistant(design: Design, target: np.ndarray, weights: np.ndarray | None, theta: np.ndarray) -> np.ndarray:
    """(1, columns) coordinates near those of least absolute error, from a (1, rows) target and a first guess."""
    for _ in range(_REWEIGHTINGS):
        distance = np.abs(target - design.times(theta))[0]
        if not (floor := np.median(distance) / 20) > 0:
            break
        theta = least_squares(design, target, (1 if weights is None else weights) / np.maximum(distance / floor, 1))
    return theta


def _level(design: Design, values: np.ndarray) -> np.ndarray:
    """(m, columns) coordinates that make the predictor as near as it can be to each of m values."""
    width = len(design.scale)
    if design.matrix.intercept:
        theta = np.zeros((len(values), width))
        theta[:, 0] = values if design.rotation is None else values / design.rotation[0, 0]
        return theta
    if width > min(_MOST_SOLVED, design.matrix.size // 2):
        return np.zeros((len(values), width))
    return values[:, None] * least_squares(design, np.ones((1, design.matrix.size)))


def _action(form: Predictors) -> str:
    """Whether the main predictor "shifts" the response, "scales" it, "divides" it, or does none of these."""
    name, family = form.names[0], form.family
    link, ends = form.links[name].name, family.widest
    if family.support.discrete or family.support.circular:
        return ""
    if link == "identity" and form.domains[name].low == -np.inf:
        return "shifts" if ends == (-np.inf, np.inf) else "scales" if ends == (0, np.inf) else ""
    if link == "log" and (ends == (0, np.inf) or family.defaults.get("loc") == 0):
        power = family.unit_powers.get(name)
        return "scales" if power == 1 else "divides" if power == -1 else ""
    return ""


def _in_mean_form(family: Family, values: Mapping[str, Any]) -> Mapping[str, Any]:
    if family.mean_form is None:
        return values
    mean = evaluate(family.moments[0], {**values, "trials": 1.0})
    return {**values, "mean": mean, **({"precision": values["a"] + values["b"]} if "a" in values else {})}


@functools.lru_cache(maxsize=256)
def _to_predictors(form: Predictors) -> Rows:
    return Rows([form.links.get(name, form.domains[name]).coordinate(symbol(name)) for name in ordered(form)])


def _candidates(response: FamilyResponse, points: np.ndarray, fixed: Mapping[str, float]) -> list[np.ndarray]:
    """The family's starts for (batch, rows) values, as (predictors, batch) tables."""
    form, sample = response.form, response.sample
    changed = not np.may_share_memory(points, sample.x)
    columns = {"x": points.ravel()} | ({} if sample.trials is None else {"trials": sample.trials})
    summary = Summary(Segments(columns, sample.weights, sample.offsets)) if changed else sample.summary
    tables = []
    for values in form.family.starts(summary.given(fixed)):
        table = _to_predictors(form)({**_in_mean_form(form.family, {**values, **fixed}), **fixed})
        tables.append(table.reshape(len(table), -1) + np.zeros(len(points)))
    return [t for t in tables if np.isfinite(t).all()] or [np.nan_to_num(tables[0], nan=0, posinf=0, neginf=0)]


def _linearised(passes: Passes) -> tuple[str, np.ndarray]:
    """The main predictor's `_action`, and the (batch, rows) values that it would equal if there were no noise.

    Where it has no such action they are the responses as they are.
    """
    response = passes.response
    assert isinstance(response, FamilyResponse)
    family, action = response.form.family, _action(response.form)
    points = response.sample.points(*family.widest, family.discrete).reshape(-1, response.size)
    if not action or (action != "shifts" and not (points > 0).all()):
        return "", points
    linear = points if action == "shifts" else np.log(points) * (1 if action == "scales" else -1)
    return action, linear if passes.offset is None else linear - passes.offset


def _central_rows(design: Design) -> np.ndarray:
    """Weights that all but leave out the rows with the most unusual covariates."""
    table = design.table(slice(0, design.matrix.size))
    distance = np.abs(table - np.median(table, axis=0))
    typical = np.median(distance, axis=0)
    farthest = (distance / np.where(typical > 0, typical, np.inf)).max(axis=1)
    return np.where(farthest <= np.quantile(farthest, 0.6), 1, 1e-6)


def through_subsets(
    passes: Passes, base: np.ndarray, free: np.ndarray, samples: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray | None:
    """(count, samples, columns) coordinates of the main predictor, each of which fits a few random rows exactly.

    Least squares and least absolute error both follow leverage points, but most small subsets hold none. Each candidate
    is the least change to `base`, in its `free` coordinates, that fits its subset; so a subset may leave out levels of
    a factor, or be a single row that `base` fits badly.
    """
    if not (isinstance(passes.response, FamilyResponse) and 0 < free.sum() <= _MOST_SOLVED):
        return None
    action, linear = _linearised(passes)
    if not (action or passes.response.form.family.support.circular):
        return None
    main, size = passes.designs[0], passes.response.size
    residuals = linear[samples] - main.times(base)
    largest = min(int(free.sum()), _LARGEST_SUBSET)
    is_single = np.arange(count) % 3 == 0
    shares = np.where(is_single[:, None], 0.5 + rng.random((count, largest)) / 2, rng.random((count, largest)))
    by_misfit = np.abs(residuals).argsort(axis=1)  # so that the order of the rows does not matter
    rows = by_misfit[:, (shares * size).astype(np.int64)]
    used = ~is_single[:, None] | (np.arange(largest) == 0)
    table = main.table(rows.ravel())[:, free].reshape(*rows.shape, -1) * used[:, :, None]
    misfits = np.take_along_axis(residuals[:, None], rows, axis=2) * used
    gram = main.gram()[np.ix_(free, free)]
    spread = table @ np.linalg.inv(gram + np.diag(1e-10 * gram.diagonal() + 1e-300))
    multipliers = np.linalg.solve(spread @ table.mT + 1e-6 / size * np.eye(largest), misfits[..., None])
    candidates = np.repeat(base[None], count, axis=0)
    candidates[:, :, free] += (multipliers * spread).sum(axis=2).swapaxes(0, 1)
    return candidates


def tilted(base: np.ndarray, link: Link, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, samples, columns) coordinates of a second formula, with slopes from gentle to steep in any direction.

    A probability is likely to matter only at one end of the covariates, so it is kept low elsewhere.
    """
    columns, is_probability = base.shape[1], link.high == 1
    steepness = np.geomspace(0.3, 6 if is_probability else 2, count)[:, None, None]
    table = steepness * rng.standard_normal((count, 1, columns)) / np.sqrt(max(columns - 1, 1)) + 0 * base
    reach = np.abs(table[:, :, 1:]).sum(axis=2)
    table[:, :, 0] = -1 - 1.5 * reach * rng.random((count, 1)) if is_probability else base[:, 0]
    if link.low < 0:  # a shape can have a peak on each side of 0
        table[::2, :, 0] = 5 * rng.standard_normal((len(table[::2]), 1))
    return table


def starts(passes: Passes, fixed: Mapping[str, float], from_least_squares: bool) -> np.ndarray:
    """(candidates, batch, k) coordinates. `fixed` holds values of the parameters that have no formula."""
    response, main, offset = passes.response, passes.designs[0], passes.offset
    batch = len(response.sample.offsets) - 1
    if not isinstance(response, FamilyResponse):
        return np.zeros((1, batch, passes.k))
    action, linear = _linearised(passes)
    guesses = [np.zeros((batch, len(main.scale)))]
    if action and from_least_squares and len(main.scale) <= min(_MOST_SOLVED, response.size - 1):
        weights = response.sample.weights if batch == 1 else None
        guesses = [least_squares(main, linear, weights)]
        if response.form.family.peaks and batch == 1:
            guesses.append(resistant(main, linear, weights, guesses[0]))
            if 1 < len(main.scale) <= _MOST_CELLS // response.size:
                central = _central_rows(main) * (1 if weights is None else weights)
                guesses.append(resistant(main, linear, central, least_squares(main, linear, central)))
    result = []
    for guess in guesses:
        points, level = linear, np.zeros(batch)  # `level` is the part of the main predictor that stays in the points
        if action == "shifts":
            points = linear - main.times(guess)
        elif action:  # the other parameters may have the response's units, so the points keep them
            fitted = main.times(guess)
            level = fitted.mean(axis=1) + (0 if offset is None else offset.mean())
            points = np.exp((linear - fitted + level[:, None]) * (1 if action == "scales" else -1))
        elif offset is not None:
            level += offset.max() + np.log(np.exp(offset - offset.max()).mean())
        for table in _candidates(response, points, fixed):
            table[0] -= level
            theta = np.concatenate([_level(d, row) for d, row in zip(passes.designs, table, strict=True)], axis=1)
            theta[:, passes.spans[0]] += guess
            result.append(theta)
    return np.array(result)
