"""A study of a regression: responses drawn for a fixed design, and fitted a batch at a time."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.errors import DataError, ThetahatError
from thetahat.families import lookup
from thetahat.fitting.outcomes import linking
from thetahat.fitting.uncertainty import new_rows
from thetahat.inference.information import cramer_rao
from thetahat.inference.quantities import derived
from thetahat.inference.targets import Target
from thetahat.kernels.blas import one_thread
from thetahat.likelihood.model import Model, unpack
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.simulation.designs import Regression
from thetahat.simulation.estimator import Estimator
from thetahat.simulation.fits import FEW_INTERVALS, Batched
from thetahat.simulation.outcomes import Outcome
from thetahat.simulation.scenes import Batch, Censoring, Scene, only_target
from thetahat.solve import regression, step
from thetahat.solve.directions import covariance
from thetahat.solve.estimates import Estimates, estimates
from thetahat.solve.moments import family_moments
from thetahat.solve.search import find

MOST_POINTS = 2000
_SUSPECT = 1e3  # a variance from which the single fit looks for separation
_HESSIAN_CELLS = 1 << 21  # of all the replicates that are solved at once


def _with_rows(model: RegressionModel, n: int) -> RegressionModel:
    """The model on the first n rows of its design, which starts again if it is shorter."""
    rows = np.arange(n) % model.rows
    return model if n == model.rows else model.on(model.sample.take(rows), rows)


class RegressionScene(Scene):
    def __init__(self, truth: Regression, n: int | None, censoring: Censoring, target: Any, at: Any) -> None:
        whole, self.theta = truth.truth
        self.truth, self.censoring, self.params = truth, censoring, {**whole.fixed, **truth.params}
        self.n = self.width = n or whole.rows
        self.at = new_rows(at)
        self.family = whole.linking.family if whole.linking else "categorical"
        self.discrete = whole.linking is None or whole.linking.family.support.discrete
        self.target = "mean" if at is not None and target is None else only_target(target, list(truth.params))
        if censoring and whole.setting.labels:
            raise DataError(f"A {whole.title} response takes no censoring.")
        points = whole.setting.read(*self.at) if self.at else None
        if points is not None and (count := points.matrices[0].size) > MOST_POINTS:
            raise DataError(f"`at` has {count:,} test points, and the limit is {MOST_POINTS:,}.")
        named = at is None and self.target in self.params
        self.values = np.array([self.params[self.target]]) if named else self._true(self.target)
        if self.at:
            self.noise = np.full(len(self.values), np.nan)
            if self.target == "mean":
                self.noise[:] = family_moments(self.family, whole.parameters(self.theta, points), 2)[1]

    def _true(self, text: str) -> np.ndarray:
        targets = derived(self.truth.truth[0], text, self.at)
        return np.concatenate([one.report(one.working(self.theta[None])) for one in targets])

    @functools.cached_property
    def model(self) -> RegressionModel:
        return _with_rows(self.truth.truth[0], self.n)

    @property
    def trials(self) -> Any:  # type: ignore[override]
        return self.model.sample.trials

    def draw(self, rng: np.random.Generator, count: int) -> Batch:
        with one_thread():
            drawn: Any = self.model.simulations(self.theta, 0, rng, count)
            x = np.concatenate([one.sample.x for one in drawn])
        return self.censoring.recorded(x.reshape(count, self.n), self.trials, rng)

    def information_bound(self, known: frozenset[str]) -> float:
        if self.censoring or self.at:
            return np.nan
        whole = self.truth.model({name: self.params[name] for name in (*self.model.fixed, *known)})
        model = _with_rows(whole, self.n)
        return cramer_rao(model, self.truth.coordinates(whole), derived(model, self.target)).item()


class RegressionFit(Batched):
    def __init__(self, spec: Estimator, scene: RegressionScene, level: float) -> None:
        super().__init__(spec, scene, level)
        own, self.at = scene.truth, scene.at
        if spec.method == "moments":
            raise DataError("The method of moments is for distributions, not regressions.")
        if spec.formula is not None and own.formula is None:
            raise DataError("The design is a matrix, so an estimator takes no formula. Give th.design a formula too.")
        form = linking(own.family if spec.family is None else spec.family, None, ())
        self.family = form.family if form else lookup("poisson")  # class numbers are counts
        same = (form.family if form else "categorical") == scene.family
        if not same:
            extras = {**own.extras, "trials": own.extras["trials"] if self.family.has_trials else None}
            own = replace(own, family=spec.family, link=None, formulas={}, extras=extras)
        self.foreign = not same
        fixed = {name: scene.params[name] for name in self.family.defaults if same} | dict(spec.fixed or {})
        method = "firth" if spec.method == "firth" else "mle"
        own = replace(own, formula=spec.formula or own.formula)
        whole = own.model(fixed, spec.prior, method, bool(scene.censoring))
        self.template = _with_rows(whole, scene.n)
        self.fixed = {name: value for name, value in whole.fixed.items() if name in self.family.params}
        self.known = whole.fixed if same and spec.formula is None else None
        if (most := _HESSIAN_CELLS // len(whole.names) ** 2) < 1024 or not whole.solves_together:
            self.piece, self.intervals = min(self.piece or 32, max(most, 1)), FEW_INTERVALS

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_targets"}

    @functools.cached_property
    def _targets(self) -> list[Target]:
        return self.read_targets(self.template, self.at)

    def targets(self, model: Model) -> list[Target]:
        return self._targets

    def model(self, batch: Batch) -> Model:
        return self.template.on(batch.sample())

    def solve(self, model: RegressionModel) -> Estimates:
        solution, k = find(model), len(model.names)
        if model.setting.firth and self.spec.interval == "wald":
            own = np.flatnonzero(solution.found)
            for i, hessian in zip(own, unpack(model.likelihood(solution.theta[own], own), k)[2], strict=True):
                solution.covariance[i] = covariance(hessian, model.lower[i] < model.upper[i])
        # Where separation may pass for a peak or a stall, the single fit's proof decides.
        spread = (solution.covariance.diagonal(0, 1, 2) * model.unitless).max(axis=1)
        for i in np.flatnonzero((solution.found & ~(spread < _SUSPECT)) | (solution.outcome == step.STALLED)):
            try:
                regression.maximum(model.on(model.sample.select(np.array([i]))))
            except ThetahatError as error:
                solution.outcome[i] = step.LEVELS_OFF if error.status == "no_maximum" else step.STALLED
        return estimates(model, solution)

    def __call__(self, batch: Batch, intervals: int, rng: np.random.Generator) -> Outcome:
        with one_thread():  # BLAS rounds differently on different numbers of threads
            return super().__call__(batch, intervals, rng)
