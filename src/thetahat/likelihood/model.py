"""The seam between likelihoods and everything that solves them or reasons from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from thetahat.errors import DataError
from thetahat.likelihood.edges import data_bounds

if TYPE_CHECKING:
    from thetahat.families.base import Family, Values
    from thetahat.likelihood.rowwise import RowLaw
    from thetahat.likelihood.sample import Sample
    from thetahat.likelihood.scores import RemoteScores, RowScores
    from thetahat.symbolic.expr import Expr

# (theta, which) to jets. Row i of the jets is for the coordinates theta[i] on sample which[i], and holds the value,
# the gradient, then the Hessian row by row. Both arguments and the result are C-contiguous. Jets of terms add.
Objective = Callable[[np.ndarray, np.ndarray], np.ndarray]
ONLY_SAMPLE = np.zeros(1, dtype=np.int64)  # `which`, for one point of a batch of one
Kind = Literal["function", "sample", "regression", "labels", "vectors"]


def unpack(jets: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Views of the values, gradients and Hessians."""
    return jets[:, 0], jets[:, 1 : 1 + k], jets[:, 1 + k :].reshape(len(jets), k, k)


def total(terms: Sequence[Objective]) -> Objective:
    """The sum of objectives."""
    if len(terms) == 1:
        return terms[0]

    def summed(theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        jets = terms[0](theta, which)
        for term in terms[1:]:
            jets += term(theta, which)
        return jets

    return summed


class Form(NamedTuple):
    """A value that is `natural` of weights @ theta + offset, where `natural` is monotone."""

    weights: np.ndarray
    offset: float
    natural: Callable[[Expr], Expr]


class Conditional(NamedTuple):
    """One observation's distribution: its `params` as formulas in the weighted sums `forms` and in `known` numbers."""

    family: Family
    params: Mapping[str, Expr]
    forms: Mapping[str, Form]
    known: Mapping[str, float]


class NewRows(NamedTuple):
    """Covariates as a user gave them, with any offset and trials that they do not hold."""

    data: Any
    offset: Any = None
    trials: Any = None


class Model:
    """A batch of estimation problems of one form, each with its own data. One fit is a batch of one.

    The solver moves k coordinates, `theta`; `natural` turns them into the k values that `names` names.
    """

    kind: Kind = "function"  # what the data are
    sample: Sample  # the data, if `has_sample`
    family: Any = None  # of one observation, if that is a single number
    title: str  # the family's name
    names: tuple[str, ...]
    fixed: Mapping[str, float]  # held by equal bounds, and not reported as estimates
    priors: Mapping[str, Any]
    n: np.ndarray  # (batch,) observations, weights counted
    lower: np.ndarray  # (batch, k) bounds of the coordinates
    upper: np.ndarray
    unitless: np.ndarray  # (k,) 1.0 where a step of 1 in the coordinate is a moderate one, else 0.0
    likelihood: Objective
    objective: Objective  # the likelihood plus any prior or penalty
    has_kinks = False
    is_truncated = False
    spike_cause = ""  # why an ascent into a spike finds no maximum, and what to do, if `no_maximum` does not say
    has_profile = True  # false where corners in many coordinates defeat the search along one
    stepping = "newton"  # or the name of a regression's own kind of step, in solve/stepping.py

    @property
    def is_penalised(self) -> bool:
        return self.objective != self.likelihood

    @property
    def restarts(self) -> np.ndarray:
        """(k,) 1.0 for each coordinate along which to move the start, after an ascent that found nothing."""
        return self.unitless

    def narrowed(
        self, ranges: np.ndarray, priors: Iterable[tuple[Any, Any]], family: Family | None, sample: Sample
    ) -> np.ndarray:
        """(2, batch, k) least and greatest values: the (2, k) `ranges`, cut by priors, the data and fixed values.

        Each prior comes after the position, or positions, that it is for.
        """
        limits = ranges[:, None].repeat(len(self.n), axis=1)
        for places, prior in priors:
            limits[:, :, places] = limits[:, :, places].clip(*prior.support)
        if family and family.moving_support:
            for name, is_lower, bound in data_bounds(family, sample, self.fixed):
                low, high = limits[:, :, self.names.index(name)]
                np.maximum(low, bound, out=low) if is_lower else np.minimum(high, bound, out=high)
            limits[:, (limits[0] > limits[1]).any(axis=1)] = np.nan  # the prior and the data exclude each other
        for name, value in self.fixed.items():
            limits[:, :, self.names.index(name)] = value
        return limits

    def natural(self, theta: np.ndarray) -> np.ndarray:
        """(m, k) coordinates to (m, k) values."""
        return theta

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        """(m, k, k): the derivative of value i by coordinate j."""
        return np.broadcast_to(np.eye(len(self.names)), (len(theta), len(self.names), len(self.names)))

    def natural_covariance(self, theta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """(m, k, k) covariances of the coordinates to those of the values."""
        jacobian = self.jacobian(theta)
        return jacobian @ covariance @ jacobian.transpose(0, 2, 1)

    def estimates(self, theta: np.ndarray) -> np.ndarray:
        """`natural` for one maximum a sample, with edges and closed forms exact and not merely rounded."""
        return self.natural(theta)

    def starts(self) -> np.ndarray:
        """(candidates, batch, k) coordinates to climb from."""
        raise NotImplementedError

    def coarse(self) -> Model | None:
        """The same model on a small part of the data, if its maximum is a cheaper start than `starts`."""
        return None

    # What the wider search asks for; see solve/multistart.py.

    many_peaks: bool | np.ndarray = False  # whether the starts may all miss the highest peak; for all, or by sample
    is_cautious = False  # whether a start may lie beside a narrow peak, which a full Newton step could leap past
    prior_centres: np.ndarray | None = None  # (k,) with NaN where there is no prior; None if no prior can add a peak
    has_candidates = False
    least_turns = 1  # of climbing from candidates, where there are `many_peaks`

    def candidates(self, base: np.ndarray, samples: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """(at least `count`, samples, k) coordinates that fit a few rows closely, with NaN for those not concerned."""
        return np.full((count, *base.shape), np.nan)

    def log_prior(self, theta: np.ndarray) -> np.ndarray:
        """At (m, k) coordinates, for a model that has `prior_centres`."""
        raise NotImplementedError

    @property
    def priors_are_log_concave(self) -> bool:
        return all(prior.family.is_log_concave for prior in self.priors.values())

    def heights(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        """The objective's values alone."""
        return self.objective(theta, which)[:, 0]

    def without_priors(self) -> Model | None:
        """The model of the data alone, in the same coordinates, unless its maximum is near the starts already."""
        return None

    def is_spike(self, theta: np.ndarray) -> np.ndarray:
        """Whether a failed ascent that ended at each point was into a degenerate spike, which a peak overrules."""
        return np.zeros(len(theta), dtype=bool)

    def is_limit(self, theta: np.ndarray) -> np.ndarray:
        """Whether an ascent that stalled at each point was on its way to a limit."""
        return np.zeros(len(theta), dtype=bool)

    def kinks(self, sample: int) -> dict[int, np.ndarray]:
        """By coordinate, the sorted points at which the objective may have a corner."""
        return {}

    def known_maximum(self) -> np.ndarray | None:
        """For a maximum that lies on a corner and is proved without search, the coordinates to hold at `starts`."""
        return None

    def on_ridge(self, covariance: np.ndarray) -> np.ndarray:
        """For each sample, whether its maximum is one of many, in a way that the solver cannot see."""
        return np.zeros(len(covariance), dtype=bool)

    def corner_information(self, theta: np.ndarray, on_corner: np.ndarray) -> np.ndarray:
        """(batch, k): what stands in for the likelihood's curvature where corners hide it, and NaN elsewhere."""
        return np.full(theta.shape, np.nan)

    def no_maximum(self, sample: int) -> tuple[str, str]:
        """What in the data leaves no maximum, if that is plain, and a way forward."""
        return "", "Fix a parameter or give it a prior."

    def pack(self, values: np.ndarray) -> dict[str, Any]:
        """(k,) values as users see them: by name, free parameters only."""
        return {name: value for name, value in zip(self.names, values.tolist(), strict=True) if name not in self.fixed}

    @property
    def estimated(self) -> np.ndarray:
        """The positions in `names` of the parameters that are not fixed."""
        return np.flatnonzero([name not in self.fixed for name in self.names])

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.names) - len(self.fixed)

    def distribution(self, values: np.ndarray) -> Any:
        """The fitted distribution, given (k,) values."""
        raise DataError(f"A {self.title} fit has no single distribution.")

    def remarks(self, values: np.ndarray, on_edge: np.ndarray) -> list[str]:
        """Sentences for the summary of a fit with these (k,) values."""
        return []

    def ratios(self) -> tuple[str, np.ndarray] | None:
        """What the exponential of a coefficient is called, such as "odds ratio", and a (k,) mask of those it suits."""
        return None

    def scores(self, theta: np.ndarray) -> RowScores | RemoteScores:
        """For a batch of one at (k,) coordinates: the gradient of each row's log-likelihood."""
        raise DataError(f"A {self.title} fit has no scores for single rows.")

    # What inference asks for. A model that lacks one of these still has Wald and profile intervals.

    solves_together = False  # whether many replicates are fitted by the same few calls, and not one after another
    main_coefficients = 0  # how many of the coordinates, from the first, belong to a regression's main predictor
    source = ""  # where the rows are not in memory, what identifies them and any design
    predictive: tuple[np.ndarray, np.ndarray] | None = None  # what `predictive_normal` gave while there were rows
    curvature_is_expected = False  # whether the observed information at the maximum is the expected one

    @property
    def rows(self) -> int:
        """The rows of data that one evaluation of the objective reads."""
        return 1

    @property
    def smooth(self) -> bool:
        """Whether the objective has two derivatives everywhere."""
        return self.has_profile and not self.has_kinks

    @property
    def has_sample(self) -> bool:
        return self.kind in ("sample", "regression") and not self.source

    @property
    def has_plain_rows(self) -> bool:
        """Whether the data are single numbers, none of them censored or truncated."""
        return self.has_sample and self.sample.is_plain

    @property
    def has_data(self) -> bool:
        """Whether the likelihood can still be evaluated away from the maximum."""
        return True

    def require_rows(self, what: str) -> None:
        """Raise if `what` cannot be done because the rows are not in memory."""

    def require_unchanged(self, theta: np.ndarray, loglik: np.ndarray) -> None:
        """Raise if data that the model holds no copy of no longer give the log-likelihood that was found at `theta`."""

    def rotated(self, basis: np.ndarray) -> Model:
        """The model in the coordinates `basis` @ theta, which mixes only the main predictor's free coefficients."""
        raise NotImplementedError

    def linear_form(self, j: int) -> Form | None:
        """Value j as a function of one weighted sum of the coordinates, if it is one."""
        return None

    def conditionals(self, at: NewRows | None) -> list[Conditional]:
        """The distribution of an observation; in a regression, one for each row of the covariates `at`."""
        raise DataError(f"A {self.title} fit has no mean, quantiles or tail probabilities. Name its parameters.")

    def tangent(self, theta: np.ndarray, fitted: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, ...] | None:
        """Of the canonical parameter behind r*: its (m, k) change from `fitted` to `theta`, and its slopes at each.

        It is scaled so that its slope at `fitted` is about the information there.
        """
        return None

    def row_law(self, theta: np.ndarray, which: np.ndarray) -> RowLaw | None:
        """The distributions of the rows of sample which[i] at theta[i], if every row is exact."""
        return None

    def observed(self, theta: np.ndarray) -> tuple[Family, Sample, Values]:
        """The family, the data, and the parameters of each row (or of all), at one point a sample."""
        raise DataError(f"This needs a distribution function for single values, which a {self.title} fit lacks.")

    def simulations(self, theta: np.ndarray, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        """In batches, `count` models like one sample's, in the same coordinates, with data drawn at (k,) `theta`."""
        raise DataError(f"New data cannot be simulated from a {self.title} fit. Use profile or Wald intervals.")

    def on_replicates(self, sample: Sample) -> Model:
        """This model for a batch of data that another, on the same rows, made in `simulations`."""
        raise DataError(f"A {self.title} fit cannot be repeated on simulated data.")

    def resamples(self, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        """Like `simulations`, but with one sample's rows drawn with replacement."""
        raise DataError(f"A {self.title} fit has no rows to resample. Use profile or Wald intervals.")


def exact_values(values: Any, closed_form: Any, on_end: Any, limits: Any) -> Any:
    """Estimates without the rounding of their coordinates, where they are a closed form or one of two limits."""
    if closed_form is not None:
        values = np.where(np.abs(values - closed_form) <= 1e-14 * np.abs(values), closed_form, values)
    return np.where(on_end[0], limits[0], np.where(on_end[1], limits[1], values))
