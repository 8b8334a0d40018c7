"""The model of a response whose parameters depend on covariates."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import Domain
from thetahat.families.distribution import draw
from thetahat.kernels.rows import evaluate, rows
from thetahat.likelihood.edges import data_bounds
from thetahat.likelihood.model import Model
from thetahat.likelihood.priors import typical
from thetahat.likelihood.regression import starts
from thetahat.likelihood.regression.design import spread_rows
from thetahat.likelihood.regression.fingerprint import Fingerprint
from thetahat.likelihood.regression.firth import with_firth
from thetahat.likelihood.regression.passes import Passes
from thetahat.likelihood.regression.priors import Penalty
from thetahat.likelihood.regression.responses import class_probabilities
from thetahat.likelihood.regression.setting import Covariates, Setting
from thetahat.likelihood.sample import Sample
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import Expr, symbol

MOST_WITH_ERRORS = 2000  # parameters of a MAP fit whose Hessian is formed
_MOST_BY_LOOPS = 48  # parameters up to which the solver's own factorisation beats a call to LAPACK
_COARSE_SHARE = 16
_U = symbol("u")


@functools.lru_cache(maxsize=64)
def _formulas(domain: Domain) -> tuple[Expr, Expr, Expr]:
    """A coordinate's value, that value's slope, and a value's coordinate."""
    return domain.natural(_U), derivative(domain.natural(_U), "u"), domain.coordinate(_U)


class RegressionModel(Model):
    """One design and a batch of responses.

    Each predictor is linear in the coordinates `spans` gives it. For a parameter with no formula, the one coordinate
    is the predictor, and `domains` has its domain by position. Every other value is linear in the coordinates.
    """

    def __init__(self, setting: Setting, passes: Passes, fingerprint: Fingerprint | None = None) -> None:
        self.setting, self._passes, self.fingerprint = setting, passes, fingerprint
        self.title, self.names, self.fixed, self.priors = setting.title, setting.names, setting.fixed, setting.priors
        self.linking, self.sample, self.spans, k = setting.linking, passes.response.sample, passes.spans, passes.k
        self.designs, self.predictor_names = passes.designs, passes.response.names
        self.modelled = len(self.linking.links if self.linking else self.spans)  # how many predictors have a formula
        self.domains: dict[int, Domain] = {}
        self.unitless = np.ones(k)
        for name, span in zip(self.predictor_names, self.spans, strict=True) if self.linking else ():
            assert self.linking
            if name not in self.linking.links:
                self.domains[span.start] = self.linking.domains[name]
            if name not in self.linking.links or self.linking.links[name].low == -np.inf:
                self.unitless[span] = self.linking.domains[name].unitless and name not in self.linking.links
        weights, batch = self.sample.weights, len(self.sample.offsets) - 1
        self.n = np.full(batch, float(passes.response.size)) if weights is None else weights.reshape(batch, -1).sum(1)
        self._scale = np.concatenate([design.scale for design in self.designs])
        self.penalty = Penalty(setting.groups, self._scale, self.domains) if setting.groups else None
        self.likelihood = self._likelihood
        self.objective = self._objective if self.penalty or setting.firth else self.likelihood
        self._limits = self._find_limits()
        self._ends = self._coordinates(self._limits)
        self.lower, self.upper = np.minimum(*self._ends), np.maximum(*self._ends)
        if self.linking and self.linking.family.name == "laplace":
            self.stepping = "absolute"
        elif self.penalty and self.penalty.l1.any():
            self.stepping = "sharp"
        elif k > _MOST_BY_LOOPS:
            self.stepping = "dense" if self.has_hessian else "matrix-free"

    def __reduce__(self) -> tuple[Any, ...]:
        return RegressionModel, (self.setting, self._passes, self.fingerprint)

    @property
    def passes(self) -> Passes:
        """The rows. If they are the user's own array, it is first checked to be unchanged."""
        if self.fingerprint:
            self.fingerprint.check()
        return self._passes

    @property
    def has_hessian(self) -> bool:
        return not self.priors or len(self.names) <= MOST_WITH_ERRORS

    def _require_hessian(self) -> None:
        if not self.has_hessian:
            raise DataError(
                f"This needs the Hessian, which a MAP fit forms for at most {MOST_WITH_ERRORS:,} parameters, and "
                f"this one has {len(self.names):,}. Its estimates and predictions are available."
            )

    def _likelihood(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        self._require_hessian()
        return self.passes(theta, which)

    def _objective(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        if self.penalty is None:
            return with_firth(self.passes, theta, which)
        return self.penalty.add(self._likelihood(theta, which), theta)

    def slope(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        """The objective's jets without the Hessian, which costs the most. Firth's penalty is left out."""
        jets = self.passes(theta, which, 1)
        return self.penalty.add(jets, theta) if self.penalty else jets

    def _find_limits(self) -> np.ndarray:
        """(2, batch, k): the least and the greatest value of each parameter."""
        limits = np.empty((2, len(self.n), len(self.names)))
        limits[0], limits[1] = -np.inf, np.inf
        for j, domain in self.domains.items():
            limits[0, :, j], limits[1, :, j] = domain.low, domain.high
        for places, prior in self.setting.groups:
            limits[:, :, places] = limits[:, :, places].clip(*prior.support)
        if self.linking and self.linking.family.moving_support:
            for name, is_lower, bound in data_bounds(self.linking.family, self.sample, self.fixed):
                low, high = limits[:, :, self.names.index(name)]
                np.maximum(low, bound, out=low) if is_lower else np.minimum(high, bound, out=high)
        for name, value in self.fixed.items():
            limits[:, :, self.names.index(name)] = value
        return limits

    def _coordinates(self, values: np.ndarray) -> np.ndarray:
        """Those of the values, for the parameters that have a coordinate to themselves."""
        theta = values * self._scale
        for j, domain in self.domains.items():
            theta[..., j] = evaluate(_formulas(domain)[2], {"u": values[..., j]})
        return theta

    def natural(self, theta: np.ndarray) -> np.ndarray:
        values = np.empty(theta.shape)
        for design, span in zip(self.designs[: self.modelled], self.spans, strict=False):
            values[..., span] = design.natural(theta[..., span])
        for j, domain in self.domains.items():
            values[..., j] = evaluate(_formulas(domain)[0], {"u": theta[..., j]})
        return values

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        self._require_hessian()
        jacobian = np.zeros((*theta.shape, theta.shape[1]))
        for design, span in zip(self.designs[: self.modelled], self.spans, strict=False):
            jacobian[:, span, span] = design.natural(np.eye(len(design.scale))).T
        for j, domain in self.domains.items():
            jacobian[:, j, j] = evaluate(_formulas(domain)[1], {"u": theta[:, j]})
        return jacobian

    def natural_covariance(self, theta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        result = covariance.copy()
        for side in (result, result.swapaxes(1, 2)):
            for design, span in zip(self.designs[: self.modelled], self.spans, strict=False):
                side[..., span] = design.natural(side[..., span])
        for j, domain in self.domains.items():
            slope = np.reshape(evaluate(_formulas(domain)[1], {"u": theta[:, j]}), (-1, 1))
            result[:, j] *= slope
            result[:, :, j] *= slope
        if self.stepping == "sharp":
            held = self.on_corner(theta)
            result[held[:, :, None] | held[:, None, :]] = np.nan
        return result

    def on_corner(self, theta: np.ndarray) -> np.ndarray:
        """Which coordinates a Laplace prior holds at its centre."""
        return (self.penalty.l1 > 0) & (theta == self.penalty.corner) if self.penalty else np.zeros(theta.shape, bool)

    def estimates(self, theta: np.ndarray) -> np.ndarray:
        values = self.natural(theta)
        for side in (0, 1):
            np.copyto(values, self._limits[side], where=theta == self._ends[side])
        return values

    def starts(self) -> np.ndarray:
        coefficients = self.spans[self.modelled - 1].stop
        fixed = {self.names[j]: self.fixed[self.names[j]] for j in self.domains if self.names[j] in self.fixed}
        unpinned = len(fixed) == len(self.fixed) and np.isinf(self.lower[:, :coefficients]).all()
        theta = starts.starts(self.passes, fixed, unpinned and self.stepping != "sharp")
        for places, prior in self.setting.groups:
            if prior.support != (-np.inf, np.inf) or prior.family.kink:
                inside = self._coordinates(np.full(len(self.names), typical(prior)))[places]
                unfit = (theta[..., places] <= self.lower[:, places]) | (theta[..., places] >= self.upper[:, places])
                theta[..., places] = np.where(
                    unfit | (self.stepping == "sharp" and bool(prior.family.kink)), inside, theta[..., places]
                )
        return theta

    @property
    def restarts(self) -> np.ndarray:
        moved = np.zeros(len(self.names))
        if self.linking and len(self.spans) > 1 and self.stepping == "newton":
            firsts = [span.start for span in self.spans[1:]]
            moved[firsts] = self.unitless[firsts]
        return moved

    def thinned(self) -> RegressionModel | None:
        """The model on a small share of the rows, if its maximum is worth finding first."""
        size = self._passes.response.size
        if size < _COARSE_SHARE * max(1000, 30 * len(self.names)) or self.stepping not in ("newton", "dense"):
            return None
        part = self.passes.take(spread_rows(size, size // _COARSE_SHARE))
        if self.priors:  # keep the balance between the data and the prior
            sample = part.response.sample
            weights = _COARSE_SHARE * (np.ones(len(sample.x)) if sample.weights is None else sample.weights)
            part = Passes(part.response.on(replace(sample, weights=weights)), part.designs, part.offset)
        return RegressionModel(self.setting, part)

    def on(self, sample: Sample) -> RegressionModel:
        """The same design with other responses: a batch of samples, each with one entry for every fitted row."""
        old = self._passes
        return RegressionModel(self.setting, Passes(old.response.on(sample), old.designs, old.offset), self.fingerprint)

    def _repeated(self, count: int) -> Sample:
        size = self._passes.response.size
        return self.sample.take(np.tile(np.arange(size), count), np.arange(count + 1) * size)

    def resampled(self, counts: np.ndarray) -> RegressionModel:
        """A batch in which sample i holds row j counts[i, j] times, in place of the rows' weights."""
        return self.on(replace(self._repeated(len(counts)), weights=np.ascontiguousarray(counts, dtype=float).ravel()))

    def simulated(self, theta: np.ndarray, count: int, rng: np.random.Generator) -> RegressionModel:
        """A batch of `count` new responses, drawn at (k,) coordinates."""
        if not self.sample.is_plain or self.sample.weights is not None:
            raise DataError(
                "Responses that are censored, truncated or weighted cannot be simulated. Resample the rows."
            )
        values, shape = self.parameters(theta), (count, self._passes.response.size)
        if self.linking:
            drawn = draw(self.linking.family, values, shape, rng)
        else:
            drawn = (rng.random(shape)[..., None] > np.cumsum(list(values.values()), axis=0)[:-1].T).sum(axis=2)
        return self.on(replace(self._repeated(count), x=drawn.astype(float).ravel()))

    def fitted_rows(self) -> Covariates:
        passes = self.passes
        trials = None if self.sample.trials is None else self.sample.trials[: passes.response.size]
        return Covariates([design.matrix for design in self.designs[: self.modelled]], passes.offset, trials)

    def predictors(self, theta: np.ndarray, at: Covariates | None = None) -> np.ndarray:
        """(predictors, rows) at (k,) coordinates, for the fitted rows or for those from `setting.read`."""
        at = at or self.fitted_rows()
        table = np.empty((len(self.spans), at.matrices[0].size))
        with np.errstate(invalid="ignore"):
            for a, (design, span) in enumerate(zip(self.designs, self.spans, strict=True)):
                table[a] = design.on(at.matrices[a]).times(theta[None, span]) if a < self.modelled else theta[span]
        table[0] += 0 if at.offset is None else at.offset
        return table

    def predictor_weights(self, at: Covariates) -> tuple[np.ndarray, np.ndarray]:
        """Weights (rows, predictors, k) and constants (rows, predictors): the predictors are weights @ theta + constants."""
        size = at.matrices[0].size
        weights, constants = np.zeros((size, len(self.spans), len(self.names))), np.zeros((size, len(self.spans)))
        for a, (design, span) in enumerate(zip(self.designs, self.spans, strict=True)):
            weights[:, a, span] = design.on(at.matrices[a]).table(slice(0, size)) if a < self.modelled else 1
        constants[:, 0] = 0 if at.offset is None else at.offset
        return weights, constants

    def parameters(self, theta: np.ndarray, at: Covariates | None = None) -> dict[Any, np.ndarray]:
        """By row, the family's own parameters and any trials or, for softmax, each class's probability."""
        at = at or self.fitted_rows()
        table = self.predictors(theta, at)
        if self.linking is None:
            return dict(zip(self.setting.labels, class_probabilities(list(table))[0], strict=True))
        values = rows(*self.linking.params.values())(dict(zip(self.predictor_names, table, strict=True)))
        return dict(zip(self.linking.params, values, strict=True)) | (
            {} if at.trials is None else {"trials": at.trials}
        )

    def scores(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        self._require_hessian()
        scores = np.empty((self._passes.response.size, len(self.names)))
        for block, (_, slopes, _) in self.passes.by_block(theta):
            for design, span, slope in zip(self.designs, self.spans, slopes, strict=True):
                scores[block, span] = design.table(block) * slope.T
        weights = self.sample.weights
        return scores if weights is None else scores / weights[:, None], weights

    def distribution(self, values: np.ndarray) -> Any:
        raise DataError("A regression has a distribution for each row. Use fit.predict(new, 'distribution').")

    def is_spike(self, theta: np.ndarray) -> np.ndarray:
        if self.linking is None:
            return super().is_spike(theta)
        spike = self.linking.linked(self.linking.family.spike)
        levels = {name: theta[:, span.start] for name, span in zip(self.predictor_names, self.spans, strict=True)}
        return np.broadcast_to(evaluate(spike, levels) != 0, len(theta))

    def no_maximum(self, sample: int) -> tuple[str, str]:
        advice = "Remove covariates, fix a parameter, or give a prior."
        if self.linking is None:
            return "", advice
        if self.linking.family.support.discrete:
            return "", f"The data may not need every part of this family. Try a simpler one. {advice}"
        exact = "If the covariates can fit some responses exactly, the spread shrinks to 0 around them."
        return "", f"{self.linking.family.no_maximum or exact} {advice}"

    def remarks(self, values: np.ndarray, on_edge: np.ndarray) -> list[str]:
        setting, notes = self.setting, []
        if self.linking is None:
            notes.append(f"Each class of {setting.response} is compared with {setting.labels[0]!r}.")
        else:
            name = self.linking.names[0]
            notes.append(f"The formula models {name}, with the {self.linking.links[name].name} link.")
            if self.title == "bernoulli":
                notes.append(f"The event is {setting.response} = {setting.labels[1]!r}.")
        if self.stepping == "sharp":
            zeros = sum(int(np.sum(values[places] == 0)) for places, _ in setting.groups)
            notes += [f"Coefficients that the prior sets to exactly 0, with no standard error: {zeros}."] * (zeros > 0)
        if not self.has_hessian:
            notes.append(f"With a prior, standard errors are computed for at most {MOST_WITH_ERRORS:,} parameters.")
        return notes

    @property
    def ratio(self) -> tuple[str, np.ndarray] | None:
        """What the exponential of a main coefficient is called, and a mask of the coefficients that it applies to."""
        kind = "odds ratio"
        if self.linking:
            name, family = self.linking.names[0], self.linking.family
            link = self.linking.links[name].name
            if link == "log" and self.linking.domains[name].high == 1:
                kind = "risk ratio"
            elif link == "log":
                kind = "rate ratio" if family.support.discrete or name == "rate" else f"{name} ratio"
            elif link != "logit":
                return None
        mask = np.zeros(len(self.names), dtype=bool)
        for design, span in list(zip(self.designs, self.spans, strict=True))[: 1 if self.linking else None]:
            mask[span.start + design.matrix.intercept : span.stop] = True
        return kind, mask
