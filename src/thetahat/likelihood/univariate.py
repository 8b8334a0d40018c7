"""The model of independent observations from one distribution."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import PROBABILITY, Family
from thetahat.families.distribution import Distribution
from thetahat.families.summary import Summary
from thetahat.inputs.columns import quoted
from thetahat.kernels.rows import evaluate
from thetahat.kernels.sums import Sums
from thetahat.likelihood.edges import beyond_limits, level_parameters
from thetahat.likelihood.model import Objective, exact_values, total
from thetahat.likelihood.priors import prior_term, typical
from thetahat.likelihood.rowwise import sample_scores
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.sample_inference import SampleInference
from thetahat.likelihood.scores import AT_A_CORNER, RowScores
from thetahat.likelihood.space import space_of
from thetahat.likelihood.terms import parts, reduced_rows, row_formula, sample_terms
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import ZERO, Expr

COARSE_FROM, _COARSE_ROWS = 8192, 2048
_SKETCH_FROM, _SKETCH_ROWS = 1024, 512  # the same for a wide search, which reads its rows far more often
_SMALL_SAMPLE = 30  # up to here a likelihood that can have several peaks often does
_PEAK_WORK = 20_000_000  # candidates times rows: up to 4,472 rows, every one is a candidate


@functools.lru_cache(maxsize=256)
def _squared_score(family: Family, kind: str) -> Sums:
    """Of the parameter at which the density has a corner."""
    space = space_of(family)
    return Sums([derivative(space.linked(row_formula(family, kind)), str(family.kink)) ** 2], space.names)


@functools.lru_cache(maxsize=256)
def is_straight(family: Family) -> bool:
    """Whether the log-density has no curvature in that parameter except at the corner."""
    return derivative(derivative(family.log_density, str(family.kink)), str(family.kink)) is ZERO


def _has_held_scale(family: Family, fixed: Collection[str], priors: Collection[str]) -> bool:
    """A scale that is held below the spread of the data gives each value its own peak, if the tails are heavy."""
    return family.peaks is not None and family.peaks not in fixed and ("scale" in fixed or "scale" in priors)


def peaks_up_to(family: Family, fixed: Collection[str], priors: Collection[str]) -> float:
    """The largest plain sample whose highest peak the family's starts may miss."""
    if family.many_peaks or _has_held_scale(family, fixed, priors):
        return math.inf
    return 0 if family.peaks is None or family.peaks in fixed else _SMALL_SAMPLE


def is_adrift(family: Family, fixed: Collection[str], se: Any, n: Any, span: Any) -> Any:
    """Whether this standard error of the location `family.peaks` is rounding's picture of infinity.

    The solver has no unit for a location, so it takes any curvature for real. With a free scale, `span` is a unit.
    """
    return (se * n**0.5 > 1e4 * span) & ("scale" in family.params and "scale" not in fixed)


class SampleModel(SampleInference):
    """A family, a batch of samples, fixed values and priors, all checked already."""

    has_candidates = True

    def __init__(
        self,
        family: Family,
        sample: Sample,
        fixed: Mapping[str, float] | None = None,
        priors: Mapping[str, Distribution] | None = None,
    ) -> None:
        self.family, self.sample, self.fixed, self.priors = family, sample, fixed or {}, priors or {}
        self.space = space_of(family)
        self.title, self.names, self.unitless = family.name, self.space.names, self.space.unitless
        self.n = sample.summary.n
        terms, self._cheap = sample_terms(family, sample)
        if family.unresolved is not ZERO and not sample.is_plain:
            terms = [functools.partial(self._where_resolved, total(terms))]
        self.likelihood = total(terms)
        self._prior = prior_term(family, self.priors) if self.priors else None
        self.objective = total([*terms, self._prior]) if self._prior else self.likelihood
        self._level = level_parameters(family, sample, [*self.fixed, *self.priors])
        placed = [(self.names.index(name), prior) for name, prior in self.priors.items()]
        self.limits = self.narrowed(self.space.ranges, placed, family, sample)
        if self.fixed or self.priors or family.moving_support:
            self._ends = self.space.coordinates(self.limits)
        else:
            self._ends = self.space.range_coordinates[:, None].repeat(len(self.n), axis=1)
        first, second = self._ends[0], self._ends[1]  # a link may be decreasing
        self.lower, self.upper = np.minimum(first, second), np.maximum(first, second)
        self.has_kinks = bool(
            family.kink
            or (family.moving_support and not family.support.implicit and sample.upper is not None)
            or any(prior.family.kink for prior in self.priors.values())
        )
        self.is_cautious, self.spike_cause = family.many_peaks, family.in_spike
        self.is_truncated = bool(sample.window)
        self.many_peaks = self._many_peaks()
        if self.priors and len(self.names) - len(self.fixed) > 1:  # for one parameter the starts span the conflict
            centres = [typical(self.priors[name]) if name in self.priors else np.nan for name in self.names]
            self.prior_centres = self.space.coordinates(np.array(centres))

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleModel, (self.family, self.sample, self.fixed, self.priors)

    def _where_resolved(self, likelihood: Objective, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        return likelihood(np.where(self._holds(self.family.unresolved, theta)[:, None], np.nan, theta), which)

    def log_prior(self, theta: np.ndarray) -> np.ndarray:
        assert self._prior
        return self._prior(theta, np.zeros(len(theta), dtype=np.int64))[:, 0]

    def on(self, sample: Sample) -> SampleModel:
        """The same model for other data."""
        return SampleModel(self.family, sample, self.fixed, self.priors)

    def natural(self, theta: np.ndarray) -> np.ndarray:
        return self.space.natural(theta)

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        return np.where(np.eye(len(self.names), dtype=bool), self.space.slopes(theta)[:, None], 0.0)

    def natural_covariance(self, theta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        slopes = self.space.slopes(theta)
        return covariance * slopes[:, None] * slopes[:, :, None]

    def estimates(self, theta: np.ndarray) -> np.ndarray:
        closed_form = self._guesses[0] if self._closed_form else None
        return exact_values(self.natural(theta), closed_form, theta == self._ends, self.limits)

    @property
    def _closed_form(self) -> bool:
        return self.family.closed_form and self.sample.is_plain and not self.priors

    @functools.cached_property
    def _summary(self) -> Summary:
        if self.sample.upper is None:
            return self.sample.summary.given(self.fixed)
        points = self.sample.points(*self.family.widest, self.family.discrete)
        if self.family.moving_support:
            points = beyond_limits(self.sample, points, self.family.widest)
        return Summary(self.sample.segments({"x": points})).given(self.fixed)

    @functools.cached_property
    def _guesses(self) -> np.ndarray:
        """(candidates, batch, k) values."""
        candidates = self.family.starts(self._summary)
        if self.priors:
            candidates.append({**candidates[0], **{name: typical(prior) for name, prior in self.priors.items()}})
        table = np.empty((len(candidates), len(self.n), len(self.names)))
        for i, candidate in enumerate(candidates):
            for j, name in enumerate(self.names):
                table[i, :, j] = self.fixed[name] if name in self.fixed else candidate[name]
        return table

    def _many_peaks(self) -> bool | np.ndarray:
        most = peaks_up_to(self.family, self.fixed, self.priors)
        if self.sample.step and self.sample.as_recorded().is_plain:  # cells have the peaks of their values, blurred
            return self.n <= most
        is_concave = self.family.concave_links and not self.family.moving_support
        if not (self.sample.is_plain or is_concave) and len(self.names) - len(self.fixed) > 1:
            return True
        if self.priors and (self.family.spike is not ZERO or len(self.names) > 2):  # its starts do not allow for them
            most = max(most, 2 * _SMALL_SAMPLE)
        return most > 0 and self.sample.summary.rows <= most

    @property
    def _peak_at_every_value(self) -> bool:
        return _has_held_scale(self.family, self.fixed, self.priors)

    def candidates(self, base: np.ndarray, samples: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each location goes to a value of the data. Together the candidates cover their quantiles evenly."""
        if self._peak_at_every_value:
            longest = int(self._summary.rows.max())
            count = max(count, min(longest, _PEAK_WORK // longest))
        values = np.full((count, *base.shape), np.nan)
        for name, at in self.family.locations.items():
            shares = (rng.permutation(count) + 0.5) / count
            places = self._summary.quantile(shares[:, None])[:, samples]
            if self.is_truncated:  # the peak may lie beyond all that could be seen
                beyond = rng.choice([-1, 1], count // 4) * np.geomspace(0.3, 100, count // 4)
                places[: count // 4] += beyond[:, None] * (self._summary.max - self._summary.min)[samples]
            values[:, :, self.names.index(name)] = evaluate(at, {"x": places})
        return self.space.coordinates(values)

    def starts(self) -> np.ndarray:
        theta = self.space.coordinates(self._guesses)
        theta = theta if np.isfinite(theta).all() else np.where(np.isfinite(theta), theta, 0.0)
        for j in map(self.names.index, self._level):
            theta[..., j] = np.where(np.isfinite(self.lower[:, j]), self.lower[:, j], self.upper[:, j])
        return theta

    def coarse(self) -> SampleModel | None:
        sample, size = self.sample, len(self.sample.x)
        if size < _SKETCH_FROM or len(self.n) > 1 or self._cheap or self._closed_form or self._peak_at_every_value:
            return None
        if np.any(self.many_peaks):  # quantiles show even a narrow peak, and do not depend on the order of the rows
            count = int(np.clip(size // 16, _SKETCH_ROWS, _COARSE_ROWS))
            rows, weights = sample.thinned(count, sample.points(*self.family.widest).argsort())
        elif size >= COARSE_FROM:
            rows, weights = sample.thinned(max(size // 16, _COARSE_ROWS))
        else:
            return None
        if self.family.moving_support:  # so that the start leaves no value outside the support
            rows[[0, -1]] = (sample.x if sample.upper is None else sample.upper).argmin(), sample.x.argmax()
        keeps_weight = self.priors or sample.weights is not None  # a prior must meet as much evidence as before
        return self.on(replace(sample.take(rows), weights=weights if keeps_weight else None))

    def is_spike(self, theta: np.ndarray) -> np.ndarray:
        return self._holds(self.family.spike, theta)

    def is_limit(self, theta: np.ndarray) -> np.ndarray:
        return self._holds(self.family.limit, theta)

    def _holds(self, condition: Expr, theta: np.ndarray) -> np.ndarray:
        if not condition.symbols:
            return np.full(len(theta), condition is not ZERO)
        return evaluate(condition, self.space.by_name(self.natural(theta))) != 0

    def kinks(self, sample: int) -> dict[int, np.ndarray]:
        corners: dict[str, list[Any]] = {name: [] for name in self.names}
        own = slice(*self.sample.offsets[sample : sample + 2])
        if self.family.kink:
            corners[self.family.kink].append(evaluate(self.family.kink_at, {"x": self.sample.x[own]}))
        if self.sample.upper is not None:  # an end of the support that crosses a censoring point
            for end in self.family.support.ends:
                if end.value in corners:
                    corners[end.value] += [self.sample.x[own], self.sample.upper[own]]
        for end in self.family.support.ends if self.sample.window else ():  # or a limit of truncation
            if end.value in corners:
                corners[end.value] += [limit[own] for limit in self.sample.seen_between(False)]
        for name, prior in self.priors.items():
            if prior.family.kink:
                corners[name].append([prior.params[prior.family.kink]])
        found = {}
        for j, name in enumerate(self.names):
            if corners[name] and name not in self.fixed:
                values = np.unique(np.concatenate(corners[name]))
                points = self.space.coordinates(values[:, None].repeat(len(self.names), axis=1))[:, j]
                found[j] = np.sort(points[np.isfinite(points)])
        return found

    def known_maximum(self) -> np.ndarray | None:
        if self._level:
            return np.array([name in self._level for name in self.names])
        if self.family.kink and self._closed_form:
            return np.array([name == self.family.kink for name in self.names])
        return None

    def on_ridge(self, covariance: np.ndarray) -> np.ndarray:
        name, s = self.family.peaks, self.sample.summary
        if name is None or self.priors or not self.sample.is_plain or self.unitless[j := self.names.index(name)]:
            return super().on_ridge(covariance)
        return is_adrift(self.family, self.fixed, np.sqrt(covariance[:, j, j]), s.n, s.max - s.min)

    def corner_information(self, theta: np.ndarray, on_corner: np.ndarray) -> np.ndarray:
        """The sum of squared scores, which has the same expectation as the curvature."""
        information, name = np.full(theta.shape, np.nan), self.family.kink
        if name is None or name in self.fixed:
            return information
        j = self.names.index(name)
        straight = is_straight(self.family)
        which = np.flatnonzero(on_corner[:, j] | straight)
        if len(which):
            beside = theta[which]
            if straight:  # on the corner itself the slope of |x - loc| would count as 0
                beside[:, j] += np.maximum(np.spacing(np.abs(beside[:, j])), 1e-300)
            information[which, j] = 0
            for part in parts(self.family, self.sample):
                data = reduced_rows(self.family, self.sample, part)
                information[which, j] += _squared_score(self.family, part.kind)(data, beside, which)[:, 0]
        return information

    def scores(self, theta: np.ndarray) -> RowScores:
        if self.family.kink and self.family.kink not in self.fixed:
            j = self.names.index(self.family.kink)
            if is_straight(self.family) or theta[j] in self.kinks(0).get(j, ()):
                raise DataError(AT_A_CORNER)
        return sample_scores(self.family, self.sample, theta)

    def no_maximum(self, sample: int) -> tuple[str, str]:
        own = slice(*self.sample.offsets[sample : sample + 2])
        x, upper = self.sample.x[own], None if self.sample.upper is None else self.sample.upper[own]
        generic = super().no_maximum(sample)[1]
        if upper is not None and not (x == upper).any():
            side = "right" if (upper == np.inf).all() else "left" if (x <= self.family.widest[0]).all() else ""
            if side or x.max() <= upper.min():
                how = f"{side}-censored" if side else "censored, and one value lies in every interval"
                return f"every observation is {how}", generic
            if self.family.support.implicit:  # probabilities cannot grow without limit, as a density can
                return "", "An end of the distribution may have met a limit of an interval. Fix the shape."
        if (x == x[0]).all():
            cause = "there is only one observation" if len(x) == 1 else f"all {len(x)} values equal {quoted(x[0])}"
            return cause, generic
        if upper is None and self.family.widest[0] == 0 and np.ptp(x) < 1e-6 * x.max():
            return "the values agree to six digits, too many for this family", "Subtract their offset, or fit 'normal'."
        if self.is_truncated:
            limit = "Within the truncation the data may look like a limit of this family, such as a power law."
            return "", f"{limit} {generic if self.family.spike is ZERO else self.family.no_maximum or generic}"
        return "", self.family.no_maximum or generic

    def distribution(self, values: np.ndarray) -> Distribution:
        params: dict[str, Any] = dict(zip(self.names, values.tolist(), strict=True))
        if (trials := self.sample.trials) is not None:
            params["trials"] = float(trials[0]) if (trials == trials[0]).all() else trials
        return Distribution(self.family, params)

    def remarks(self, values: np.ndarray, on_edge: np.ndarray) -> list[str]:
        notes = [
            f"An estimate of {name} = {value:g} says that an outcome not seen in these data is impossible. The prior "
            f'{{"{name}": th.dist("beta", a=2, b=2)}} would smooth it, as one more success and one more failure do.'
            for name, value in self.pack(values).items()
            if self.family.params[name] is PROBABILITY and value in (0, 1) and name != "zero"
        ] + [
            f"Every {name} from {low:.6g} to {high:.6g} is equally likely; the estimate is one end of that range."
            for name, low, high in zip(self.names, *self.limits[:, 0], strict=True)
            if name in self._level
        ]
        return notes + self.sample.notes
