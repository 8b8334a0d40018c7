"""What a fitted regression says about single rows, and the hooks through which inference reads it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import REAL, Domain, Family, Values
from thetahat.families.links import Predictors
from thetahat.kernels.rows import rows
from thetahat.likelihood.model import Conditional, Form, Model, unpack
from thetahat.likelihood.regression.design import Design
from thetahat.likelihood.regression.passes import Passes
from thetahat.likelihood.regression.responses import class_probabilities
from thetahat.likelihood.regression.setting import Covariates, Setting
from thetahat.likelihood.replicates import batches, observation_rows, resampled_counts, simulated
from thetahat.likelihood.rowwise import RowLaw, tangent_rows
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.scores import AT_A_CORNER, RemoteScores, RowScores

_CELLS_AT_ONCE = 1 << 20
_CROWD, _TANGENT_REPLICATES = 10, 25  # coefficients from which, and samples over which, a tangent is averaged
MOST_WITH_ERRORS = 2000  # parameters of a MAP fit whose Hessian is formed


class RegressionAnswers(Model):
    """Predictor a is linear in the coordinates spans[a], through designs[a]. The first `modelled` have formulas.

    For any other the one coordinate is the predictor, and `domains` holds its parameter's domain by position.
    """

    kind = "regression"
    setting: Setting
    linking: Predictors | None  # None for softmax
    spans: list[slice]
    designs: tuple[Design, ...]
    predictor_names: tuple[str, ...]
    modelled: int
    domains: dict[int, Domain]

    @property
    def passes(self) -> Passes:
        raise NotImplementedError

    def on(self, sample: Sample, design_rows: np.ndarray | None = None) -> Model:
        raise NotImplementedError

    @property
    def rows(self) -> int:
        return int(self.sample.offsets[1])

    @property
    def main_coefficients(self) -> int:  # type: ignore[override]
        return self.spans[0].stop

    def rotated(self, basis: np.ndarray) -> Model:
        passes, design, main = self.passes, self.designs[0], self.spans[0]
        back = np.linalg.inv(basis[main, main])
        design = replace(design, rotation=back if design.rotation is None else design.rotation @ back)
        rotated = Passes(passes.response, (design, *self.designs[1:]), passes.offset)
        return type(self)(self.setting, rotated)  # type: ignore[call-arg]

    @property
    def has_hessian(self) -> bool:
        return not self.priors or len(self.names) <= MOST_WITH_ERRORS

    def require_hessian(self) -> None:
        if not self.has_hessian:
            raise DataError(
                f"This needs the Hessian, which a MAP fit forms for at most {MOST_WITH_ERRORS:,} parameters, and "
                f"this one has {len(self.names):,}. Its estimates and predictions are available."
            )

    def require_family(self, what: str) -> Predictors:
        if self.linking is None:
            raise DataError(f"A categorical response has no {what}. Use fit.predict(new) for the classes' chances.")
        return self.linking

    def fitted_rows(self) -> Covariates:
        trials = None if self.sample.trials is None else self.sample.trials[: self.rows]
        return Covariates([design.matrix for design in self.designs[: self.modelled]], self.passes.offset, trials)

    def predictors(self, theta: np.ndarray, at: Covariates | None = None) -> np.ndarray:
        """(predictors, ..., rows) at (..., k) coordinates, for the fitted rows or for those from `setting.read`."""
        at, points = at or self.fitted_rows(), theta.reshape(-1, theta.shape[-1])
        table = np.empty((len(self.spans), len(points), at.matrices[0].size))
        for a, (design, span) in enumerate(zip(self.designs, self.spans, strict=True)):
            table[a] = design.on(at.matrix(a)).times(points[:, span]) if a < self.modelled else points[:, span]
        if at.offset is not None:
            table[0] += at.offset
        return table.reshape(len(table), *theta.shape[:-1], -1)

    def weights_of(self, at: Covariates, block: slice) -> np.ndarray:
        """(rows, predictors, k): what multiplies the coordinates to give these rows' predictors, less any offset."""
        weights = np.zeros((block.stop - block.start, len(self.spans), len(self.names)))
        for a, (design, span) in enumerate(zip(self.designs, self.spans, strict=True)):
            weights[:, a, span] = design.on(at.matrix(a)).table(block) if a < self.modelled else 1
        return weights

    def linked(self, predictors: np.ndarray, trials: np.ndarray | None) -> dict[Any, np.ndarray]:
        """The family's own parameters and any trials or, for softmax, each class's probability."""
        if self.linking is None:
            return dict(zip(self.setting.labels, class_probabilities(list(predictors))[0], strict=True))
        values = rows(*self.linking.params.values())(dict(zip(self.predictor_names, predictors, strict=True)))
        given = {} if trials is None else {"trials": np.broadcast_to(trials, predictors.shape[1:])}
        return dict(zip(self.linking.params, values, strict=True)) | given

    def parameters(self, theta: np.ndarray, at: Covariates | None = None) -> dict[Any, np.ndarray]:
        """`linked`, as (..., rows) arrays, at (..., k) coordinates."""
        at = at or self.fitted_rows()
        return self.linked(self.predictors(theta, at), at.trials)

    def scores(self, theta: np.ndarray) -> RowScores | RemoteScores:
        self.require_hessian()
        if self.stepping == "absolute":
            raise DataError(AT_A_CORNER)
        return self.passes.scores(theta)

    def linear_form(self, j: int) -> Form:
        self.require_hessian()
        weights = np.zeros(len(self.names))
        weights[j] = 1
        design, span = next(pair for pair in zip(self.designs, self.spans, strict=True) if j < pair[1].stop)
        weights[span] = design.pulled(weights[span])
        return Form(weights, 0.0, self.domains.get(j, REAL).natural)

    def conditionals(self, at: Any) -> list[Conditional]:
        linking = self.require_family("mean, quantiles or tails")
        if at is None:
            raise DataError("In a regression that depends on the covariates. Give them in at=, as for fit.predict.")
        self.require_hessian()
        new = self.setting.read(*at)
        if new.present is not None:
            raise DataError(f"Row {new.present.argmin()} of `at` has a missing value.", int(new.present.argmin()))
        held = {self.names[j]: float(self.lower[0, j]) for j in self.domains if self.names[j] in self.fixed}
        result = []
        for i, weights in enumerate(self.weights_of(new, slice(0, new.matrices[0].size))):
            offset = 0.0 if new.offset is None else float(new.offset[i])
            forms = {
                name: Form(weights[a], 0.0 if a else offset, linking.links.get(name, linking.domains[name]).natural)
                for a, name in enumerate(self.predictor_names)
                if name not in held
            }
            known = held if new.trials is None else {**held, "trials": float(new.trials[i])}
            result.append(Conditional(linking.family, linking.params, forms, known))
        return result

    def tangent(self, theta: np.ndarray, fitted: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, ...] | None:
        if self.linking is None:  # a softmax's coefficients are its canonical parameter
            slopes = -unpack(self.likelihood(fitted, which), theta.shape[1])[2]
            return (slopes @ (theta - fitted)[:, :, None])[:, :, 0], slopes, slopes
        if self._is_crowded_and_censored:
            products = np.concatenate(
                [self._expected_products(*each) for each in zip(theta, fitted, which, strict=True)], 2
            )
        else:
            products = self._tangent_products(theta, fitted, self.sample.select(which))
        count, k = len(self.spans), theta.shape[1]
        change, slopes = np.zeros(theta.shape), np.zeros((2, len(theta), k, k))
        step = max(_CELLS_AT_ONCE // theta.size, 1)
        for first in range(0, self.rows, step):
            block = slice(first, min(first + step, self.rows))
            tables = [design.table(block) for design in self.designs]
            for a, span in enumerate(self.spans):
                change[:, span] += products[a, 0, :, block] @ tables[a]
                for b, other in enumerate(self.spans):
                    weights = products[a, 1 + b :: count, :, block]
                    slopes[:, :, span, other] += (tables[a].T * weights[:, :, None]) @ tables[b]
        return change, *slopes

    def _tangent_products(self, theta: np.ndarray, fitted: np.ndarray, sample: Sample) -> np.ndarray:
        """(predictors, 1 + 2 * predictors, m, rows): each direction times the change of height, and times its slopes.

        The slopes at `theta` come first, then those at `fitted`. `sample` is a batch of m.
        """
        assert self.linking
        count, at = len(self.spans), self.fitted_rows()
        values, tops = (
            dict(zip(self.predictor_names, self.predictors(point, at).reshape(count, -1), strict=True))
            for point in (theta, fitted)
        )
        directions, here, top = tangent_rows(self.linking.family, self.linking, sample, values, tops, True)
        order = [self.linking.names.index(name) for name in self.predictor_names]
        heights = np.concatenate([here[:1] - top[:1], here[1:][order], top[1:][order]])
        return (directions[order][:, None] * heights).reshape(count, len(heights), len(theta), -1)

    @property
    def _is_crowded_and_censored(self) -> bool:
        """Whether the observed scores, which stand in for pivots, are too few for each coefficient to do so."""
        crowded = self.main_coefficients >= max(_CROWD, self.rows / _TANGENT_REPLICATES)
        return crowded and self.sample.upper is not None and self.sample.weights is None

    def _expected_products(self, theta: np.ndarray, fitted: np.ndarray, sample: int) -> np.ndarray:
        """The mean of `_tangent_products` for (k,) coordinates, over the same seeded replicates at every call."""
        total: Any = 0
        for batch in self.simulations(fitted, sample, np.random.default_rng(0), _TANGENT_REPLICATES):
            each, tops = (np.tile(point, (len(batch.n), 1)) for point in (theta, fitted))
            total += self._tangent_products(each, tops, batch.sample).sum(axis=2, keepdims=True)
        return total / _TANGENT_REPLICATES

    def row_law(self, theta: np.ndarray, which: np.ndarray) -> RowLaw | None:
        sample = self.sample.select(which)
        if self.linking is None or not sample.is_plain:
            return None
        values = dict(zip(self.predictor_names, self.predictors(theta).reshape(len(self.spans), -1), strict=True))
        values |= {} if sample.trials is None else {"trials": sample.trials}
        weights = (np.ones(len(sample.x)) if sample.weights is None else sample.weights).reshape(len(theta), -1)
        order = [self.predictor_names.index(name) for name in self.linking.names]
        design = self.weights_of(self.fitted_rows(), slice(0, self.rows))[:, order]
        return RowLaw(self.linking.family, self.linking, values, weights, design)

    def observed(self, theta: np.ndarray) -> tuple[Family, Sample, Values]:
        family = self.require_family("distribution function").family
        return family, self.sample, {name: v.ravel() for name, v in self.parameters(theta).items() if name != "trials"}

    def simulations(self, theta: np.ndarray, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        one, values = self.sample.select(np.array([sample])), self.parameters(theta)
        source = observation_rows(one.weights, self.rows)
        repeated = None if one.weights is None else source
        if self.linking:
            return (self.on(batch, repeated) for batch in simulated(self.linking.family, one, values, rng, count))
        ladder = np.cumsum(list(values.values()), axis=0)[:-1, None, source]
        drawn = ((rng.random((size, len(source))) > ladder).sum(axis=0) for size in batches(count, len(source)))
        return (self.on(Sample.of_table(table), repeated) for table in drawn)

    def on_replicates(self, sample: Sample) -> Model:
        weights = self.sample.weights
        return self.on(sample, None if weights is None else observation_rows(weights, self.rows))

    def resamples(self, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        one = self.sample.select(np.array([sample]))
        for size in batches(count, self.rows):  # a row that is not drawn stays, with weight 0
            batch = one.take(np.tile(np.arange(self.rows), size), np.arange(size + 1) * self.rows)
            yield self.on(replace(batch, weights=resampled_counts(one.weights, self.rows, rng, size).ravel()))

    def distribution(self, values: np.ndarray) -> Any:
        raise DataError("A regression has a distribution for each row. Use fit.predict(new, 'distribution').")

    def remarks(self, values: np.ndarray, on_edge: np.ndarray) -> list[str]:
        setting, notes = self.setting, []
        if self.linking is None:
            notes.append(f"Each class of {setting.response} is compared with {setting.labels[0]!r}.")
        else:
            name = self.linking.names[0]
            notes.append(f"The formula models {name}, with the {self.linking.links[name].name} link.")
            if self.linking.family.binary:
                notes.append(f"The event is {setting.response} = {setting.labels[1]!r}.")
        if self.stepping == "sharp" and (zeros := sum(np.sum(values[places] == 0) for places, _ in setting.groups)):
            notes.append(f"Coefficients that the prior sets to exactly 0, with no standard error: {zeros}.")
        if not self.has_hessian:
            notes.append(f"With a prior, standard errors are computed for at most {MOST_WITH_ERRORS:,} parameters.")
        return notes

    def ratios(self) -> tuple[str, np.ndarray] | None:
        kind = "odds ratio"
        if self.linking:
            name = self.linking.names[0]
            link, domain = self.linking.links[name].name, self.linking.domains[name]
            if link == "log":
                is_rate = self.linking.family.support.discrete or name == "rate"
                kind = "risk ratio" if domain.high == 1 else "rate ratio" if is_rate else f"{name} ratio"
            elif link != "logit":
                return None
        mask = np.zeros(len(self.names), dtype=bool)
        for design, span in list(zip(self.designs, self.spans, strict=True))[: 1 if self.linking else None]:
            mask[span.start + design.matrix.intercept : span.stop] = True
        return kind, mask
