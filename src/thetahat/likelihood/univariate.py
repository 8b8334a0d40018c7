"""The model of independent observations from one distribution."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from thetahat.families.base import PROBABILITY, Family
from thetahat.families.distribution import Distribution
from thetahat.families.summary import Summary
from thetahat.kernels.rows import evaluate
from thetahat.kernels.sums import Sums
from thetahat.likelihood.edges import beyond_limits, level_parameters
from thetahat.likelihood.model import exact_values, total
from thetahat.likelihood.priors import prior_term, typical
from thetahat.likelihood.rowwise import row_slopes
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.sample_inference import SampleInference
from thetahat.likelihood.space import space_of
from thetahat.likelihood.terms import parts, reduced_rows, row_formula, sample_terms
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import ZERO, Expr

COARSE_FROM, _COARSE_ROWS = 8192, 2048
_SMALL_SAMPLE = 30  # up to here a likelihood that can have several peaks often does
_PEAK_WORK = 20_000_000  # starts times rows: up to 4,472 rows, a climb starts from every one


@functools.lru_cache(maxsize=256)
def _squared_score(family: Family, kind: str) -> Sums:
    """Of the parameter at which the density has a corner."""
    space = space_of(family)
    return Sums([derivative(space.linked(row_formula(family, kind)), str(family.kink)) ** 2], space.names)


@functools.lru_cache(maxsize=256)
def is_straight(family: Family) -> bool:
    """Whether the log-density has no curvature in that parameter except at the corner."""
    return derivative(derivative(family.log_density, str(family.kink)), str(family.kink)) is ZERO


def peaks_up_to(family: Family, fixed: Collection[str], priors: Collection[str]) -> float:
    """The largest sample whose likelihood often has several peaks."""
    if family.peaks is None or family.peaks in fixed:
        return 0
    # A scale that is held below the spread of the data gives each value its own peak.
    return math.inf if "scale" in fixed or "scale" in priors else _SMALL_SAMPLE


def is_adrift(family: Family, fixed: Collection[str], se: Any, n: Any, span: Any) -> Any:
    """Whether this standard error of the location `family.peaks` is rounding's picture of infinity.

    The solver has no unit for a location, so it takes any curvature for real. With a free scale, `span` is a unit.
    """
    return (se * n**0.5 > 1e4 * span) & ("scale" in family.params and "scale" not in fixed)


class SampleModel(SampleInference):
    """A family, a batch of samples, fixed values and priors, all checked already."""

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
        self.likelihood = total(terms)
        self.objective = total([*terms, prior_term(family, self.priors)]) if self.priors else self.likelihood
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

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleModel, (self.family, self.sample, self.fixed, self.priors)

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
        points = self.sample.points(*self.family.widest)
        if self.family.moving_support:
            points = beyond_limits(self.sample, points, self.family.widest)
        return Summary(self.sample.segments({"x": points})).given(self.fixed)

    @functools.cached_property
    def _guesses(self) -> np.ndarray:
        """(candidates, batch, k) values."""
        candidates = self.family.starts(self._summary)
        if self.priors:
            candidates.append({**candidates[0], **{name: typical(prior) for name, prior in self.priors.items()}})
        if self._many_peaks:
            longest, most = self._summary.rows.max(), peaks_up_to(self.family, self.fixed, self.priors)
            count = min(longest, most, max(_SMALL_SAMPLE, _PEAK_WORK // longest))
            places = self._summary.quantile((np.arange(count)[:, None] + 0.5) / count)
            candidates += [{**candidates[0], str(self.family.peaks): place} for place in places]
        table = np.empty((len(candidates), len(self.n), len(self.names)))
        for i, candidate in enumerate(candidates):
            for j, name in enumerate(self.names):
                table[i, :, j] = self.fixed[name] if name in self.fixed else candidate[name]
        return table

    @property
    def _many_peaks(self) -> bool:
        most = peaks_up_to(self.family, self.fixed, self.priors)
        return most > 0 and self.sample.summary.rows.min() <= most

    def starts(self) -> np.ndarray:
        theta = self.space.coordinates(self._guesses)
        theta = theta if np.isfinite(theta).all() else np.where(np.isfinite(theta), theta, 0.0)
        for j in map(self.names.index, self._level):
            theta[..., j] = np.where(np.isfinite(self.lower[:, j]), self.lower[:, j], self.upper[:, j])
        return theta

    def coarse(self) -> SampleModel | None:
        size = len(self.sample.x)
        if size < COARSE_FROM or len(self.n) > 1 or self._cheap or self._closed_form or self._many_peaks:
            return None
        picked = np.arange(0, size, min(size // _COARSE_ROWS, 16) | 1)
        if self.family.moving_support:  # so that the start leaves no value outside the support
            picked[:2] = (
                self.sample.x.argmax(),
                (self.sample.x if self.sample.upper is None else self.sample.upper).argmin(),
            )
        return self.on(self.sample.take(picked))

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

    def scores(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        values = self.space.by_name(np.broadcast_to(theta, (len(self.sample.x), len(theta))))
        return row_slopes(self.family, self.space, self.sample, values)[1:].T, self.sample.weights

    def no_maximum(self, sample: int) -> tuple[str, str]:
        own = slice(*self.sample.offsets[sample : sample + 2])
        x, upper = self.sample.x[own], None if self.sample.upper is None else self.sample.upper[own]
        generic = super().no_maximum(sample)[1]
        if upper is not None and not (x == upper).any():
            side = "right" if (upper == np.inf).all() else "left" if (x <= self.family.widest[0]).all() else ""
            if side or x.max() <= upper.min():
                how = f"{side}-censored" if side else "censored, and one value lies in every interval"
                return f"every observation is {how}", generic
        if (x == x[0]).all():
            cause = "there is only one observation" if len(x) == 1 else f"all {len(x)} values equal {x[0]:.15g}"
            return cause, generic
        if upper is None and self.family.widest[0] == 0 and np.ptp(x) < 1e-6 * x.max():
            return "the values agree to six digits, too many for this family", "Subtract their offset, or fit 'normal'."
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
