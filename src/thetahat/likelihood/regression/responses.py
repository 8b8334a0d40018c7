"""The log-likelihood of each row, and its derivatives by the row's predictors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.families.links import Predictors
from thetahat.kernels.linear import LinearSums
from thetahat.kernels.rows import Rows, evaluate
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.terms import LEAST_OBSERVABLE, parts, row_formula
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.expr import ZERO, Expr, substitute, symbol, where
from thetahat.symbolic.functions import exp, log, maximum

# For m problems and some rows, with the weights in: the values (m, rows), the slopes (predictors, m, rows), and what
# gives the second derivatives (m, rows) by predictors a <= b.
RowJets = tuple[np.ndarray, np.ndarray, Callable[[int, int], np.ndarray]]
_MOST_FUSED = 8  # classes
_FARTHEST = 350.0  # a predictor whose exponential can still be squared, as can that of data up to 1e150
_EXP, _LOG = exp(symbol("u")), log(symbol("u"))  # compiled, they are several times faster than NumPy's


class Response:
    """A batch of responses to one design: samples of `size` rows each. A weight may be 0."""

    names: tuple[str, ...]  # of the predictors
    columns: dict[str, np.ndarray]  # each (batch, size)

    def __init__(self, sample: Sample) -> None:
        self.sample, self.size, self.columns = sample, int(sample.offsets[1]), {}
        self._hold({"_weight": sample.weights, "trials": sample.trials})

    def _hold(self, columns: Mapping[str, np.ndarray | None]) -> None:
        for name, column in columns.items():
            if column is not None:
                self.columns[name] = np.ascontiguousarray(column, dtype=float).reshape(-1, self.size)

    def at(self, which: np.ndarray, rows: slice) -> dict[str, Any]:
        """The data of these rows, which broadcast against (problems, rows)."""
        samples = which if len(which) > 1 and len(self.sample.offsets) > 2 else slice(which[0], which[0] + 1)
        return {name: column[samples, rows] for name, column in self.columns.items()}

    def on(self, sample: Sample) -> Response:
        raise NotImplementedError

    def jets(self, predictors: Sequence[np.ndarray], data: dict[str, Any], order: int) -> RowJets:
        """Derivatives up to `order`, 1 or 2, for data from `at`."""
        raise NotImplementedError

    def fused(self, varying: int) -> LinearSums | None:
        """The kernel of a whole pass, if there is one, when the first `varying` predictors share all the covariates."""
        raise NotImplementedError


def ordered(form: Predictors) -> tuple[str, ...]:
    """The predictors' names, modelled ones first."""
    return (*form.links, *(name for name in form.names if name not in form.links))


def _saturating(log_probability: Expr, name: str) -> Expr:
    """A row that a far covariate has made certain stays so, where the exponential of its predictor would overflow."""
    predictor = symbol(name)
    is_far = abs(predictor) > _FARTHEST
    held = substitute(log_probability, {name: where(is_far, where(predictor > 0, _FARTHEST, -_FARTHEST), predictor)})
    return where(is_far, where(held > -1e-12, 0, math.nan), held)


@functools.lru_cache(maxsize=256)
def _formula(form: Predictors, kinds: tuple[tuple[str, int, bool], ...]) -> Expr:
    """One row's log-likelihood. Part j has its own columns, and counts where its mask is 1."""
    total, main_link = ZERO, form.links[form.names[0]].name
    for j, (kind, sign, masked) in enumerate(kinds):
        own = {name: symbol(f"_{j}{name}") for name in ("x", "_lower", "_upper")}
        term = sign * form.linked(substitute(row_formula(form.family, kind), own))
        if main_link == "cloglog" or (main_link == "log" and kind != "exact"):
            term = _saturating(term, form.names[0])
        if sign < 0:
            term = where(term > -LEAST_OBSERVABLE, math.nan, term)
        total += where(symbol(f"_{j}mask") > 0, term, 0) if masked else term
    if any(kind != "exact" for kind, _, _ in kinds):
        total = where(form.linked(form.family.unresolved), math.nan, total)
    for name, link in form.links.items():  # a link may reach values that its parameter cannot take
        domain, value = form.domains[name], form.natural[name]
        if link.low < domain.low:
            total = where(value <= domain.low, -math.inf, total)
        if link.high > domain.high:
            total = where(value >= domain.high, -math.inf, total)
    return total


def _weighted(formulas: Sequence[Expr], weighted: bool) -> Sequence[Expr]:
    weight = symbol("_weight")
    return [where(weight > 0, weight * one, 0) for one in formulas] if weighted else formulas


@functools.lru_cache(maxsize=256)
def _kernel(formula: Expr, names: tuple[str, ...], order: int, weighted: bool) -> Rows:
    count, every = len(names), jet(formula, names)
    upper = [every[1 + count + a * count + b] for b in range(count) for a in range(b + 1)] if order > 1 else []
    return Rows(_weighted(every[: 1 + count] + upper, weighted))


@functools.lru_cache(maxsize=256)
def _fused(formula: Expr, names: tuple[str, ...], varying: int, weighted: bool) -> LinearSums:
    return LinearSums(_weighted(jet(formula, names), weighted), names, varying)


class FamilyResponse(Response):
    """Values of a family of single numbers, exact, censored or truncated."""

    def __init__(self, form: Predictors, sample: Sample) -> None:
        super().__init__(sample)
        self.form, self.names = form, ordered(form)
        kinds = []
        for j, part in enumerate(parts(form.family, sample)):
            kinds.append((part.kind, part.sign, part.mask is not None))
            self._hold({f"_{j}{name}": column for name, column in {**part.columns, "mask": part.mask}.items()})
        self.formula = _formula(form, tuple(kinds))

    def __reduce__(self) -> tuple[Any, ...]:
        return FamilyResponse, (self.form, self.sample)

    def on(self, sample: Sample) -> FamilyResponse:
        return FamilyResponse(self.form, sample)

    def fused(self, varying: int) -> LinearSums:
        return _fused(self.formula, self.names, varying, "_weight" in self.columns)

    def jets(self, predictors: Sequence[np.ndarray], data: dict[str, Any], order: int) -> RowJets:
        kernel, first = _kernel(self.formula, self.names, order, "_weight" in data), 1 + len(self.names)
        table = kernel(data | dict(zip(self.names, predictors, strict=True)))
        return table[0], table[1:first], lambda a, b: table[first + b * (b + 1) // 2 + a]


def class_probabilities(predictors: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The softmax of 0 and the predictors, and its logarithm, with classes along the first axis."""
    logs = np.array([np.zeros(predictors[0].shape), *predictors])
    logs -= logs.max(axis=0)
    shares = evaluate(_EXP, {"u": logs})
    total = shares.sum(axis=0)
    shares *= 1 / total
    logs -= evaluate(_LOG, {"u": total})
    return shares, logs


@functools.lru_cache(maxsize=16)
def _fused_softmax(count: int, weighted: bool) -> LinearSums:
    names = [f"_{c}" for c in range(count)]
    predictors = [ZERO, *map(symbol, names)]
    top = functools.reduce(maximum, predictors)
    powers = [exp(one - top) for one in predictors]
    total, seen = sum(powers, ZERO), [where(abs(symbol("x") - c) < 0.5, 1, 0) for c in range(count + 1)]
    shares = [power / total for power in powers[1:]]
    value = sum((flag * (one - top) for flag, one in zip(seen, predictors, strict=True)), -log(total))
    slopes = [flag - share for flag, share in zip(seen[1:], shares, strict=True)]
    bends = [left * (right - int(a == b)) for a, left in enumerate(shares) for b, right in enumerate(shares)]
    return LinearSums(_weighted([value, *slopes, *bends], weighted), names, count)


class SoftmaxResponse(Response):
    """Class numbers from 0, with a predictor for each class but the first.

    A kernel has an output for every pair of classes, so only a few classes get one. Arrays serve for any number.
    """

    def __init__(self, classes: Sequence[Any], sample: Sample) -> None:
        super().__init__(sample)
        self.classes, self.names = tuple(classes), tuple(map(str, classes[1:]))
        self._hold({"x": sample.x})

    def on(self, sample: Sample) -> SoftmaxResponse:
        return SoftmaxResponse(self.classes, sample)

    def fused(self, varying: int) -> LinearSums | None:
        return _fused_softmax(varying, "_weight" in self.columns) if len(self.classes) <= _MOST_FUSED else None

    def jets(self, predictors: Sequence[np.ndarray], data: dict[str, Any], order: int) -> RowJets:
        if predictors[0].shape[1] == 1:  # an intercept alone
            predictors = [one.repeat(data["x"].shape[1], axis=1) for one in predictors]
        shares, logs = class_probabilities(predictors)
        seen = (data["x"] == np.arange(len(self.classes), dtype=float)[:, None, None]).astype(float)
        values, slopes, weighted = np.einsum("c...,c...->...", logs, seen), seen[1:] - shares[1:], shares[1:]
        if "_weight" in data:
            values, slopes, weighted = (one * data["_weight"] for one in (values, slopes, weighted))
        return values, slopes, lambda a, b: weighted[a] * (shares[b + 1] - (a == b))
