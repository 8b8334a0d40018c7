"""Estimators that fit a model to each replicate: all of a batch at once, wherever the model allows."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.errors import ConvergenceError, DataError, NoMaximumError, ThetahatError
from thetahat.families import vector_name
from thetahat.fitting.fit import fit, single_number_family
from thetahat.fitting.refits import refit
from thetahat.fitting.result import Fit
from thetahat.inference.bias import bias_corrected
from thetahat.inference.bootstrap import Refit, bootstrap_intervals
from thetahat.inference.intervals import intervals as bounds_of
from thetahat.inference.quantities import derived
from thetahat.inference.targets import Target
from thetahat.inputs.checks import check, faults, fixed_values, tidied
from thetahat.inputs.columns import Censored
from thetahat.likelihood.model import Model, NewRows
from thetahat.likelihood.priors import checked_priors
from thetahat.likelihood.univariate import SampleModel
from thetahat.simulation.estimator import Estimator
from thetahat.simulation.outcomes import Method, Outcome
from thetahat.simulation.scenes import Batch, Scene
from thetahat.solve.estimates import Estimates, maximum
from thetahat.solve.moments import by_moments

FEW_INTERVALS = 200  # where each takes many fits of its own
_WITH_MANY_STARTS = 2048  # replicates at once
_BOOTSTRAP_REPS = 1999


class Fitted(Method):
    """What is done with the estimates of any model: the target's value, its correction and its interval."""

    foreign = False  # whether the family differs from the truth's

    def __init__(self, spec: Estimator, scene: Scene, level: float) -> None:
        self.spec, self.level, self.points = spec, level, len(scene.values)
        self._true_names = set(scene.params)
        self.target, self.at_maximum = spec.target or scene.target, spec.method != "moments"
        if spec.method == "bias_corrected" or spec.interval == "bootstrap":
            self.piece = 8 if spec.interval == "bootstrap" or scene.censoring or spec.prior else 1024
        if spec.interval == "bootstrap":
            self.intervals = FEW_INTERVALS

    @property
    def borrows_names(self) -> bool:
        """Whether the target names a parameter that may mean something else in the fitted family."""
        return (
            self.foreign and not self.spec.target and not self._true_names.isdisjoint(re.findall(r"\w+", self.target))
        )

    def read_targets(self, model: Model, at: NewRows | None = None) -> list[Target]:
        try:
            return derived(model, self.target, at)
        except DataError as error:
            if not self.borrows_names:
                raise
            raise DataError(
                f"A {model.title} fit has no {self.target}. Use a target that both families have, such as 'mean' or "
                f"'quantile(0.9)', or say what stands for it with th.estimator(..., target='{model.names[0]}')."
            ) from error

    def targets(self, model: Model) -> list[Target]:
        return self.read_targets(model)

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
        rows = tidied(self.family, replace(batch.sample(), offsets=np.array([0, count * n])))
        bad = np.zeros(count, dtype=bool)
        for fault in faults(self.family, rows, self.fixed):
            bad |= fault.mask.reshape(count, n).any(axis=1)
        if bad.any():
            try:
                check(self.family, tidied(self.family, batch.take([bad.argmax()]).sample()), self.fixed)
            except DataError as error:
                outcome.messages[error.status] = str(error)
            outcome.failed[DataError.status] += int(bad.sum())
        return np.flatnonzero(~bad)

    def __call__(self, batch: Batch, intervals: int, rng: np.random.Generator) -> Outcome:
        trials = batch.trials if self.family.has_trials else None
        batch = Batch(np.ascontiguousarray(batch.x, dtype=float), batch.side, trials)
        outcome = Outcome.blank(self.points, len(batch.x), intervals := intervals * (self.spec.interval is not None))
        usable = self._usable(batch, outcome)
        # The bootstrap takes one sample at a time.
        alone = int(usable.searchsorted(intervals)) if self.spec.interval == "bootstrap" else 0
        # A likelihood with several peaks is climbed from many starts, each of which takes memory.
        step = _WITH_MANY_STARTS if self.family.peaks else len(batch.x)
        left = [*usable[:alone, None], *(usable[first : first + step] for first in range(alone, len(usable), step))]
        for own in left:
            try:
                part = batch if len(own) == len(batch.x) else batch.take(own)
                outcome.put(own, self._solved(part, int(own.searchsorted(intervals)), rng))
            except ConvergenceError as error:  # from the bootstrap that corrects one sample's bias
                if len(own) == 1:
                    outcome.fail(error.status, error)
                else:
                    left.extend(own[:, None])
        return outcome


class SampleFit(Batched):
    def __init__(self, spec: Estimator, scene: Scene, level: float, family: Any) -> None:
        super().__init__(spec, scene, level)
        self.family, self.fixed = family, fixed_values(family, spec.fixed)
        self.foreign = family is not scene.family
        if not self.foreign:  # such as a threshold, which is part of how the data came about
            self.fixed |= {name: scene.params[name] for name in family.defaults if name not in (spec.fixed or ())}
            self.known = self.fixed
        self.priors = checked_priors(family, spec.prior, self.fixed)
        if spec.method == "moments" and scene.censoring:
            raise DataError("The method of moments takes no censoring. Use method='mle'.")

    def model(self, batch: Batch) -> Model:
        return SampleModel(self.family, tidied(self.family, batch.sample()), self.fixed, self.priors)


class SingleFits(Fitted):
    """SciPy's families and the vector families, which `th.fit` takes one sample at a time."""

    def __init__(self, spec: Estimator, scene: Scene, level: float, family: Any) -> None:
        super().__init__(spec, scene, level)
        self.family, self.piece, self.intervals = family, 8, FEW_INTERVALS
        self.options = {"fixed": spec.fixed, "prior": spec.prior, "method": "mle" if self.at_maximum else "moments"}
        if vector_name(family) == "categorical" == scene.family:
            self.options["categories"] = list(scene.truth.params)
        self.foreign = (vector_name(family) or family) != scene.family
        try:  # so that a mistake in the options is an error, and not a failure of every replicate
            self.targets(self._fit(scene.draw(np.random.default_rng(0), 1)).model)
        except (NoMaximumError, ConvergenceError):
            pass
        except DataError as error:
            if error.row is None and scene.n > len(scene.params):
                raise

    def _fit(self, one: Batch) -> Fit:
        sample = None if one.side is None else one.sample()
        data = one.x[0] if sample is None or sample.upper is None else Censored(sample.x, sample.upper)
        return fit(data, self.family, **self.options)

    def __call__(self, batch: Batch, intervals: int, rng: np.random.Generator) -> Outcome:
        outcome = Outcome.blank(1, len(batch.x), intervals * (self.spec.interval is not None))
        for i in range(len(batch.x)):
            try:
                one = self._fit(batch.take([i]))
                part = self.estimated(one.model, one.estimates, refit(one), rng)
            except ThetahatError as error:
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
