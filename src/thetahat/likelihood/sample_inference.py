"""The hooks through which inference reads a `SampleModel`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from thetahat.families.base import Family, Values
from thetahat.likelihood.model import Conditional, Form, Model
from thetahat.likelihood.replicates import batches, resampled, simulated
from thetahat.likelihood.rowwise import RowLaw, tangent_rows
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.space import Space
from thetahat.likelihood.terms import sufficient
from thetahat.symbolic.expr import symbol


class SampleInference(Model):
    kind = "sample"
    family: Family
    space: Space
    solves_together = True

    def on(self, sample: Sample) -> Model:
        raise NotImplementedError

    @property
    def rows(self) -> int:
        return len(self.sample.x) // len(self.n)

    def linear_form(self, j: int) -> Form:
        return Form(np.eye(len(self.names))[j], 0.0, self.family.params[self.names[j]].natural)

    def conditionals(self, at: Any) -> list[Conditional]:
        known = dict(self.fixed)
        if (trials := self.sample.trials) is not None and (trials == trials[0]).all():
            known["trials"] = float(trials[0])
        forms = {name: self.linear_form(j) for j, name in enumerate(self.names) if name not in known}
        params = {name: forms[name].natural(symbol(name)) if name in forms else symbol(name) for name in self.names}
        return [Conditional(self.family, params, forms, known)]

    def _one(self, sample: int) -> Sample:
        return self.sample if len(self.n) == 1 else self.sample.select(np.array([sample]))

    def tangent(self, theta: np.ndarray, fitted: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, ...]:
        sample = self.sample.select(which)
        sizes, firsts = np.diff(sample.offsets), sample.offsets[:-1]
        values, tops = (dict(zip(self.names, at.T.repeat(sizes, axis=1), strict=True)) for at in (theta, fitted))
        # In an exponential family the scores give the canonical parameter exactly, with no distribution function.
        pivotal = sufficient(self.family) is None
        directions, here, top = tangent_rows(self.family, self.space, sample, values, tops, pivotal)
        heights = np.concatenate([here[:1] - top[:1], here[1:], top[1:]])
        sums = np.add.reduceat(directions[:, None] * heights, firsts, axis=2).transpose(2, 0, 1)
        return sums[:, :, 0], sums[:, :, 1 : 1 + len(self.names)], sums[:, :, 1 + len(self.names) :]

    def row_law(self, theta: np.ndarray, which: np.ndarray) -> RowLaw | None:
        sample, weights, given = self.sample, self.n[which, None], {}
        if not sample.is_plain:
            return None
        if sample.trials is not None:
            own = sample.select(which)
            trials, kind = np.unique(own.trials, return_inverse=True)  # type: ignore[call-overload]
            cell = kind + len(trials) * np.arange(len(which)).repeat(np.diff(own.offsets))
            weights = np.bincount(cell, own.weights, len(trials) * len(which)).reshape(len(which), -1) * 1.0
            given = {"trials": np.tile(trials, len(which))}
        values = self.space.by_name(theta.repeat(weights.shape[1], axis=0)) | given
        return RowLaw(
            self.family, self.space, values, weights, np.tile(np.eye(len(self.names)), (weights.shape[1], 1, 1))
        )

    def observed(self, theta: np.ndarray) -> tuple[Family, Sample, Values]:
        values = self.estimates(theta).T
        each = values[:, 0] if len(theta) == 1 else values.repeat(np.diff(self.sample.offsets), axis=1)
        return self.family, self.sample, dict(zip(self.names, each, strict=True))

    def simulations(self, theta: np.ndarray, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        values = self.space.by_name(self.natural(theta)) | dict(self.fixed)
        return map(self.on, simulated(self.family, self._one(sample), values, rng, count))

    def on_replicates(self, sample: Sample) -> Model:
        return self.on(sample)

    def resamples(self, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        one = self._one(sample)
        return (self.on(resampled(one, rng, size)) for size in batches(count, len(one.x)))
