"""The model of a response whose parameters depend on covariates."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, Self

import numpy as np

from thetahat.families import lookup
from thetahat.families.base import Domain
from thetahat.families.distribution import Distribution
from thetahat.kernels.rows import evaluate
from thetahat.likelihood.model import exact_values
from thetahat.likelihood.priors import typical
from thetahat.likelihood.regression import starts
from thetahat.likelihood.regression.answers import RegressionAnswers
from thetahat.likelihood.regression.design import spread_rows
from thetahat.likelihood.regression.fingerprint import Fingerprint
from thetahat.likelihood.regression.firth import with_firth
from thetahat.likelihood.regression.passes import Passes
from thetahat.likelihood.regression.priors import Penalty, single_priors
from thetahat.likelihood.regression.setting import Setting
from thetahat.likelihood.sample import Sample
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import Expr, symbol

_MOST_BY_LOOPS = 48  # parameters up to which the solver's own factorisation beats a call to LAPACK
_COARSE_SHARE = 16
_FEW_ROWS, _ROWS_A_PARAMETER = 512, 30  # on which a wide search runs
_STEEP = 4.0  # the sum of a predictor's slopes, by columns that span about 4, at which it singles out some rows
_U = symbol("u")


@functools.lru_cache(maxsize=64)
def _formulas(domain: Domain) -> tuple[Expr, Expr, Expr]:
    """A coordinate's value, that value's slope, and a value's coordinate."""
    return domain.natural(_U), derivative(domain.natural(_U), "u"), domain.coordinate(_U)


class RegressionModel(RegressionAnswers):
    """One design and a batch of responses."""

    def __init__(self, setting: Setting, passes: Passes, fingerprint: Fingerprint | None = None) -> None:
        self.setting, self._passes, self.fingerprint = setting, passes, fingerprint
        self.title, self.names, self.fixed, self.priors = setting.title, setting.names, setting.fixed, setting.priors
        self.linking, self.sample, self.spans, k = setting.linking, passes.response.sample, passes.spans, passes.k
        self.family = self.linking.family if self.linking else None
        self.designs, self.predictor_names = passes.designs, passes.response.names
        self.modelled = len(self.linking.links if self.linking else self.spans)  # how many predictors have a formula
        self.domains, self.unitless = {}, np.ones(k)
        if linking := self.linking:
            for name, span in zip(self.predictor_names, self.spans, strict=True):
                if name not in linking.links:
                    self.domains[span.start] = linking.domains[name]
                    self.unitless[span] = linking.domains[name].unitless
                elif linking.links[name].low == -np.inf:
                    self.unitless[span] = 0
        weights, batch = self.sample.weights, len(self.sample.offsets) - 1
        self.n = np.full(batch, float(passes.response.size)) if weights is None else weights.reshape(batch, -1).sum(1)
        self._scale = np.concatenate([design.scale for design in self.designs])
        self.penalty = Penalty(setting.groups, self._scale, self.domains) if setting.groups else None
        self.likelihood = self._likelihood
        self.objective = self._objective if self.penalty or setting.firth else self.likelihood
        ranges = np.array([[-np.inf], [np.inf]]).repeat(k, axis=1)
        for j, domain in self.domains.items():
            ranges[:, j] = domain.low, domain.high
        self._limits = self.narrowed(ranges, single_priors(setting.groups), self.family, self.sample)
        self._ends = self._coordinates(self._limits)
        self.lower, self.upper = np.minimum(*self._ends), np.maximum(*self._ends)
        if self.linking and self.linking.family.least_absolute:
            self.stepping = "absolute"
        elif self.penalty and self.penalty.has_corners:
            self.stepping = "sharp"
        elif k > _MOST_BY_LOOPS:
            self.stepping = "dense" if self.has_hessian else "matrix-free"
        self.solves_together = self.stepping == "newton" and not setting.firth
        self.has_profile = self.stepping not in ("absolute", "sharp")
        self.spike_cause = self.family.in_spike if self.family else ""
        self.is_truncated = bool(self.sample.window)
        self.many_peaks = not self._is_concave_given_constants
        # No subset of rows places a second formula, so that takes more tries.
        self.least_turns = 5 if self.linking and self.modelled > 1 else 1
        self.has_candidates = self.many_peaks or (self.stepping == "newton" and bool(self.domains))
        # Whether there are coefficients enough to fit every row exactly, and a spread that could then shrink to 0.
        self.is_interpolating = self._has_free_constant and self._coefficients >= self.rows
        self.prior_centres = self._prior_centres() if setting.groups else None

    @property
    def _coefficients(self) -> int:
        return self.spans[self.modelled - 1].stop

    @property
    def _has_free_constant(self) -> bool:
        return any(self.names[j] not in self.fixed for j in self.domains)

    @property
    def _is_concave_given_constants(self) -> bool:
        if self.linking is None or self.stepping == "absolute":
            return True
        if self.modelled > 1 or (self.is_truncated and (self.domains or not self.linking.family.discrete)):
            return False
        return self.linking.links[self.linking.names[0]].name in self.linking.family.concave_links

    def _prior_centres(self) -> np.ndarray | None:
        groups = self.setting.groups
        if not (self.many_peaks or self._has_free_constant) and self.priors_are_log_concave:
            return None
        if self.is_interpolating:  # the data alone have no peak to start from
            return None
        centres = np.full(len(self.names), np.nan)
        for places, prior in groups:
            centres[places] = typical(prior) if places.ndim == 1 else 0  # classes that are alike do not differ
        return self._coordinates(centres)

    def __reduce__(self) -> tuple[Any, ...]:
        return RegressionModel, (self.setting, self._passes, self.fingerprint)

    def __copy__(self) -> Self:
        vars(other := object.__new__(type(self))).update(vars(self))  # `__reduce__` would assemble it again
        return other

    @property
    def passes(self) -> Passes:
        """The rows. If they are the user's own array, it is first checked to be unchanged."""
        if self.fingerprint:
            self.fingerprint.check()
        return self._passes

    @property
    def is_least_squares(self) -> bool:
        """Whether this is linear regression, of the response or its logarithm, with one normal error for all rows."""
        links = self.linking.links if self.linking and self.linking.family.least_squares else {}
        return [link.name for link in links.values()] == ["identity"] and self.sample.is_plain

    def _likelihood(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        self.require_hessian()
        return self.passes(theta, which)

    def _objective(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        if self.penalty is None:
            return with_firth(self.passes, theta, which)
        return self.penalty.add(self._likelihood(theta, which), theta)

    def slope(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        """The objective's jets without the Hessian, which costs the most. Firth's penalty is left out."""
        jets = self.passes(theta, which, 1)
        return self.penalty.add(jets, theta) if self.penalty else jets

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
        self.require_hessian()
        jacobian = np.zeros((*theta.shape, theta.shape[1]))
        for design, span in zip(self.designs[: self.modelled], self.spans, strict=False):
            jacobian[:, span, span] = design.natural(np.eye(len(design.scale))).T
        for j, domain in self.domains.items():
            jacobian[:, j, j] = evaluate(_formulas(domain)[1], {"u": theta[:, j]})
        return jacobian

    def natural_covariance(self, theta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        result, held = covariance.copy(), self.on_corner(theta)
        loose = ~held.all(axis=0) if held.any() else slice(None)  # the other rows hold only zeros
        for side in (result, result.swapaxes(1, 2)):
            for design, span in zip(self.designs[: self.modelled], self.spans, strict=False):
                side[:, loose, span] = design.natural(side[:, loose, span])
        for j, domain in self.domains.items():
            slope = np.reshape(evaluate(_formulas(domain)[1], {"u": theta[:, j]}), (-1, 1))
            result[:, j] *= slope
            result[:, :, j] *= slope
        if self.stepping == "sharp":
            result[held] = result.swapaxes(1, 2)[held] = np.nan
        return result

    def on_corner(self, theta: np.ndarray) -> np.ndarray:
        """Which coordinates a Laplace prior holds at its centre."""
        return self.penalty.on_corner(theta) if self.penalty else np.zeros(theta.shape, bool)

    def estimates(self, theta: np.ndarray) -> np.ndarray:
        return exact_values(self.natural(theta), None, [theta == end for end in self._ends], self._limits)

    def starts(self) -> np.ndarray:
        fixed = {self.names[j]: self.fixed[self.names[j]] for j in self.domains if self.names[j] in self.fixed}
        unpinned = len(fixed) == len(self.fixed) and np.isinf(self.lower[:, : self._coefficients]).all()
        theta = starts.starts(self.passes, fixed, unpinned and self.stepping != "sharp")
        by_data = theta.copy()
        for places, prior in single_priors(self.setting.groups):
            if prior.support != (-np.inf, np.inf) or prior.family.kink:
                inside = self._coordinates(np.full(len(self.names), typical(prior)))[places]
                unfit = (theta[..., places] <= self.lower[:, places]) | (theta[..., places] >= self.upper[:, places])
                theta[..., places] = np.where(
                    unfit | (self.stepping == "sharp" and bool(prior.family.kink)), inside, theta[..., places]
                )
        if self.penalty and self.penalty.corner.any():  # the data may be impossible at a corner that is far from 0
            return np.concatenate([theta, by_data])
        return theta

    @property
    def restarts(self) -> np.ndarray:
        moved = np.zeros(len(self.names))
        if self.linking and len(self.spans) > 1 and (self.stepping == "newton" or self.priors):
            firsts = [span.start for span in self.spans[1:]]
            moved[firsts] = self.unitless[firsts]
        return moved

    def candidates(self, base: np.ndarray, samples: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        table, main = super().candidates(base, samples, count, rng), self.spans[0]
        free = self.lower[0, main] < self.upper[0, main]
        fits = starts.through_subsets(self.passes, base[:, main], free, samples, count, rng)
        if fits is not None:
            table[:, :, main] = fits
        for name, span in zip(self.predictor_names[1 : self.modelled], self.spans[1:], strict=False):
            assert self.linking
            table[::2, :, span] = starts.tilted(base[:, span], self.linking.links[name], len(table[::2]), rng)
        return table

    def heights(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        return self.slope(theta, which)[:, 0]

    def log_prior(self, theta: np.ndarray) -> np.ndarray:
        assert self.penalty
        return self.penalty.add(np.zeros((len(theta), 1 + theta.shape[1])), theta)[:, 0]

    def without_priors(self) -> RegressionModel | None:
        if self._coefficients >= self.rows or not self.has_hessian:
            return None
        return RegressionModel(replace(self.setting, priors={}, groups=[]), self._passes, self.fingerprint)

    def _some_rows(self, least_share: int, share: int = 0) -> Passes | None:
        """One row in `share`, or just enough for a rough fit, if that is at most one in `least_share`."""
        size, enough = self._passes.response.size, max(1000, 30 * len(self.names))
        if size < least_share * enough or self.stepping not in ("newton", "dense"):
            return None
        return self.passes.take(spread_rows(size, size // share if share else enough))

    def near_least_squares(self) -> np.ndarray | None:
        """(k,) coordinates from a few of many rows, with no regard to priors and bounds."""
        part = self._some_rows(10)
        return None if part is None else starts.starts(part, {}, True)[0, 0]

    def thinned(self) -> RegressionModel | None:
        """The model on a small share of the rows, if its maximum is worth finding first."""
        if (part := self._some_rows(_COARSE_SHARE, _COARSE_SHARE)) is None:
            return None
        weights = part.response.sample.weights
        return self._on_part(part, _COARSE_SHARE * (np.ones(part.response.size) if weights is None else weights))

    def coarse(self) -> RegressionModel | None:
        count = max(_FEW_ROWS, _ROWS_A_PARAMETER * len(self.names))
        if not self.may_have_rivals or len(self.n) > 1 or self.rows < 2 * count:
            return None
        rows, weights = self.sample.thinned(count)
        part = self.passes.take(rows)
        if self.sample.weights is not None:
            part = part.on(replace(part.response.sample, weights=weights / weights.mean()))
        return self._on_part(part, weights)

    @property
    def may_have_rivals(self) -> bool:
        """Whether one ascent that finds a peak does not settle the matter."""
        return bool(self.many_peaks) or self.prior_centres is not None

    def _on_part(self, part: Passes, weights: np.ndarray) -> RegressionModel:
        """The model on some rows, each of which stands for this weight of all."""
        sample = part.response.sample
        if self.priors:  # keep the balance between the data and the prior
            return RegressionModel(self.setting, part.on(replace(sample, weights=weights)))
        # A rare level may be absent or separated in so few rows. A faint prior on the coordinates leaves a maximum.
        model, ones = RegressionModel(self.setting, part), np.ones(len(self.names))
        reach = 1e3 * np.abs(sample.points(-np.inf, np.inf)).max() + 1
        coefficients = np.arange(self._coefficients)
        groups = [
            (places, Distribution(lookup("normal"), {"mu": 0.0, "sigma": sigma}))
            for unitless, sigma in ((1, 4.0), (0, 2.0 ** np.ceil(np.log2(reach))))
            if len(places := coefficients[self.unitless[coefficients] == unitless])
        ]
        model.penalty, model.objective = Penalty(groups, ones, {}), model._objective
        return model

    def on(self, sample: Sample, design_rows: np.ndarray | None = None) -> RegressionModel:
        """The same coordinates with other responses: a batch of samples, each for every row or for `design_rows`."""
        old = self._passes if design_rows is None else self.passes.take(design_rows)
        return RegressionModel(self.setting, old.on(sample), self.fingerprint)

    def _holds_in_some_row(self, condition: Expr, theta: np.ndarray) -> np.ndarray:
        """Roughly: a predictor is taken to reach as far as it would if all its columns were extreme at once."""
        assert self.linking
        ends = {
            name: theta[:, span.start] + [[-2], [2]] * np.abs(theta[:, span.start + 1 : span.stop]).sum(axis=1)
            for name, span in zip(self.predictor_names, self.spans, strict=True)
        }
        low, high = np.broadcast_to(evaluate(self.linking.linked(condition), ends) != 0, (2, len(theta)))
        return low | high

    def is_spike(self, theta: np.ndarray) -> np.ndarray:
        if self.linking is None:
            return super().is_spike(theta)
        found = self._holds_in_some_row(self.linking.family.spike, theta) | self.is_interpolating
        # With heavy tails, a row whose centre lies beyond the truncation loses nothing as the scale shrinks to 0.
        found |= self.is_truncated and bool(self.linking.family.peaks)
        # A second formula can shrink the spread of a few rows to 0, or call a few zeros certain.
        for span in self.spans[1 : self.modelled]:
            found |= np.abs(theta[:, span.start + 1 : span.stop]).sum(axis=1) > _STEEP
        return found

    def is_limit(self, theta: np.ndarray) -> np.ndarray:
        return self._holds_in_some_row(self.linking.family.limit, theta) if self.linking else super().is_limit(theta)

    def no_maximum(self, sample: int) -> tuple[str, str]:
        advice = "Remove covariates, fix a parameter, or give a prior."
        if self.linking is None:
            return "", advice
        if self.is_interpolating:
            spread = " or ".join(self.names[j] for j in self.domains if self.names[j] not in self.fixed)
            return "the columns can fit the response exactly", f"Fix {spread}, or give it a prior."
        if self.linking.family.support.discrete:
            return "", f"The data may not need every part of this family. Try a simpler one. {advice}"
        exact = "If the covariates can fit some responses exactly, the spread shrinks to 0 around them."
        return "", f"{self.linking.family.no_maximum or exact} {advice}"
