"""Estimators that fit a model to each replicate: all of a batch at once, wherever the model allows."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.errors import ConvergenceError, DataError, ThetahatError
from thetahat.families import canonical
from thetahat.fitting.fit import fit, single_number_family
from thetahat.fitting.inputs import Censored
from thetahat.fitting.refits import refit
from thetahat.fitting.validation import faults, fixed_values, on_circle
from thetahat.inference.bias import bias_corrected
from thetahat.inference.bootstrap import Refit, bootstrap_intervals, maximum
from thetahat.inference.intervals import intervals as bounds_of
from thetahat.inference.quantities import derived
from thetahat.inference.targets import Target
from thetahat.likelihood.model import Model
from thetahat.likelihood.priors import checked_priors
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel
from thetahat.simulation.estimator import Estimator
from thetahat.simulation.outcomes import Method, Outcome
from thetahat.simulation.scenes import Batch, Scene
from thetahat.solve.estimates import Estimates
from thetahat.solve.moments import by_moments

_BOOTSTRAP_REPS = 1999


class Fitted(Method):
    """What is done with the estimates of any model: the target's value, its correction and its interval."""

    def __init__(self, spec: Estimator, scene: Scene, level: float) -> None:
        self.spec, self.level, self.points = spec, level, len(scene.values)
        self.target, self.at_maximum = spec.target or scene.target, spec.method != "moments"
        if spec.method == "bias_corrected" or spec.interval == "bootstrap":
            self.piece = 8 if spec.interval == "bootstrap" or scene.censoring or spec.prior else 1024

    def targets(self, model: Model) -> list[Target]:
        return derived(model, self.target)

    def values(self, model: Model, found: Estimates, again: Refit, rng: np.random.Generator) -> np.ndarray:
        """(points, batch). Those of the samples with no estimate mean nothing."""
        targets = self.targets(model)
        if self.spec.method == "bias_corrected":
            return bias_corrected(model, found, targets, seed=rng, refit=again).value
        return np.array(
            [found.values[:, t.index] if t.index is not None else t.report(t.working(found.theta)) for t in targets]
        )

    def estimated(self, model: Model, found: Estimates, again: Refit, rng: np.random.Generator) -> Outcome:
        lost = np.isnan(found.loglik)
        outcome = Outcome.blank(self.points, len(lost))
        outcome.failed.update(found.status[lost])
        if not lost.all():
            outcome.values = np.where(lost, np.nan, self.values(model, found, again, rng))
        return outcome

    def add_intervals(
        self, outcome: Outcome, model: Model, found: Estimates, again: Refit, rng: np.random.Generator
    ) -> None:
        """For the first replicates of the outcome, which are those of this model."""
        if self.spec.interval is None or np.isnan(found.loglik).all():
            return
        targets = self.targets(model)
        if self.spec.interval == "bootstrap":
            options = {"refit": again, "at_maximum": self.at_maximum}
            try:
                bounds = bootstrap_intervals(model, found, targets, self.level, _BOOTSTRAP_REPS, rng, **options)[0]  # type: ignore[arg-type]
            except ConvergenceError:
                return
        else:
            bounds = bounds_of(model, found, targets, self.level, self.spec.interval if self.at_maximum else "delta")
        outcome.ends = np.array([bounds.low, bounds.high])
        outcome.methods = Counter(filter(None, bounds.method.ravel()))


class Batched(Fitted):
    """A model that holds many samples."""

    family: Any  # whose support the data must lie in
    fixed: dict[str, float]

    def model(self, batch: Batch) -> Model:
        raise NotImplementedError

    def solve(self, model: Any) -> Estimates:
        return maximum(model) if self.at_maximum else by_moments(model)

    def _solved(self, batch: Batch, intervals: int, rng: np.random.Generator) -> Outcome:
        found = self.solve(model := self.model(batch))
        outcome = self.estimated(model, found, self.solve, rng)
        if intervals:
            if intervals < len(batch.x):
                model = self.model(batch.take(slice(intervals)))
                found = Estimates(*(field if field is None else field[:intervals] for field in found))  # type: ignore[arg-type]
            self.add_intervals(outcome, model, found, self.solve, rng)
        return outcome

    def _usable(self, batch: Batch, outcome: Outcome) -> np.ndarray:
        """The replicates that `th.fit` would accept. The others are counted as failed."""
        count, n = batch.x.shape
        rows = on_circle(self.family, replace(batch.sample(), offsets=np.array([0, count * n])))
        bad = np.zeros(count, dtype=bool)
        for fault in faults(self.family, rows, self.fixed):
            bad |= fault.mask.reshape(count, n).any(axis=1)
        outcome.failed += Counter({DataError.status: int(bad.sum())})
        return np.flatnonzero(~bad)

    def __call__(self, batch: Batch, intervals: int, rng: np.random.Generator) -> Outcome:
        batch = batch._replace(x=np.ascontiguousarray(batch.x, dtype=float))
        outcome = Outcome.blank(self.points, len(batch.x), intervals * (self.spec.interval is not None))
        usable = self._usable(batch, outcome)
        left = [usable] if len(usable) else []
        if self.spec.interval == "bootstrap":  # it takes one sample at a time
            left = [*usable[usable < intervals, None], usable[usable >= intervals]]
        while left:
            if not len(own := left.pop(0)):
                continue
            try:
                part = batch if len(own) == len(batch.x) else batch.take(own)
                outcome.put(own, self._solved(part, int(own.searchsorted(outcome.ends.shape[2])), rng))
            except ConvergenceError as error:  # from the bootstrap that corrects one sample's bias
                left += list(own[:, None]) if len(own) > 1 else outcome.fail(error.status, error) or []  # type: ignore[func-returns-value]
        return outcome


class SampleFit(Batched):
    def __init__(self, spec: Estimator, scene: Scene, level: float, family: Any) -> None:
        super().__init__(spec, scene, level)
        self.family, self.fixed = family, fixed_values(family, spec.fixed)
        if family is scene.family:  # such as a threshold, which is part of how the data came about
            self.fixed |= {name: scene.params[name] for name in family.defaults if name not in (spec.fixed or ())}
            self.known = self.fixed
        self.priors = checked_priors(family, spec.prior, self.fixed)
        if spec.method == "moments" and scene.censoring:
            raise DataError("The method of moments takes no censoring. Use method='mle'.")

    def model(self, batch: Batch) -> Model:
        return SampleModel(self.family, on_circle(self.family, batch.sample()), self.fixed, self.priors)

    def __call__(self, batch: Batch, intervals: int, rng: np.random.Generator) -> Outcome:
        return super().__call__(batch if self.family.has_trials else batch._replace(trials=None), intervals, rng)


class SingleFits(Fitted):
    """SciPy's families and the vector families, which `th.fit` takes one sample at a time."""

    def __init__(self, spec: Estimator, scene: Scene, level: float, family: Any) -> None:
        super().__init__(spec, scene, level)
        self.family, self.piece = family, 8
        self.options = {"fixed": spec.fixed, "prior": spec.prior, "method": "mle" if self.at_maximum else "moments"}
        if isinstance(family, str) and canonical(family) == "categorical" == scene.family:
            self.options["categories"] = list(scene.truth.params)

    def _data(self, one: Batch) -> Any:
        sample: Sample | None = None if one.side is None else one.sample()
        return one.x[0] if sample is None or sample.upper is None else Censored(sample.x, sample.upper)

    def __call__(self, batch: Batch, intervals: int, rng: np.random.Generator) -> Outcome:
        outcome = Outcome.blank(1, len(batch.x), intervals * (self.spec.interval is not None))
        for i in range(len(batch.x)):
            try:
                one = fit(self._data(batch.take([i])), self.family, **self.options)
            except ThetahatError as error:
                outcome.fail(error.status, error)
                continue
            try:
                part = self.estimated(one.model, one.estimates, refit(one), rng)
            except ConvergenceError as error:
                outcome.fail(error.status, error)
                continue
            if i < intervals:
                self.add_intervals(part, one.model, one.estimates, refit(one), rng)
            outcome.put(np.array([i]), part)
        return outcome


def distribution_fit(spec: Estimator, scene: Scene, level: float) -> Fitted:
    if spec.method == "firth" or spec.formula is not None:
        raise DataError("Firth's method and formulas are for regression. Give th.study a th.design(...) as its truth.")
    family = scene.family if spec.family is None else spec.family
    single = single_number_family(family)
    if single and isinstance(scene.family, str):
        raise DataError(f"{single.name} is a family of single numbers, so it cannot be fitted to {scene.family} data.")
    return SampleFit(spec, scene, level, single) if single else SingleFits(spec, scene, level, family)
