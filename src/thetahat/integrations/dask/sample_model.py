"""The model of one sample whose rows are spread over partitions."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from thetahat.integrations.dask.pilot import sample_witnesses
from thetahat.integrations.dask.rowless import Remembering, Rowless, cannot
from thetahat.likelihood.model import Conditional, Model, total
from thetahat.likelihood.priors import prior_term
from thetahat.likelihood.univariate import SampleModel


class SpreadSample(Rowless):
    """The bounds and starts of a pilot's model, with the likelihood of all the rows."""

    kind = "sample"

    def __init__(self, pilot: SampleModel, n: float, rows: int, likelihood: Remembering, is_cheap: bool) -> None:
        self._pilot, self._rows, self._is_cheap = pilot, rows, is_cheap
        self.family, self.space, self.title, self.names = pilot.family, pilot.space, pilot.title, pilot.names
        self.fixed, self.priors, self.has_kinks = pilot.fixed, pilot.priors, pilot.has_kinks
        self.n, self.lower, self.upper, self.unitless = np.array([n]), pilot.lower, pilot.upper, pilot.unitless
        self.prior_centres, self.spike_cause = pilot.prior_centres, pilot.spike_cause
        self.is_truncated, self.likelihood = pilot.is_truncated, likelihood
        self.objective = self._objective if self.priors else self.likelihood
        self._trials_differ = pilot.sample.trials is not None and np.ptp(pilot.sample.trials) > 0

    @property
    def has_plain_rows(self) -> bool:
        return self._pilot.has_plain_rows

    def _objective(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        return total([self.likelihood, prior_term(self.family, self.priors)])(theta, which)

    def forget_pilot(self) -> None:
        """Once solved, keep only the rows that bound the support."""
        sample = self._pilot.sample
        self._pilot = self._pilot.on(sample.take(np.unique(sample_witnesses(sample))))

    def coarse(self) -> Model | None:
        return None if self._is_cheap else self._pilot

    def log_prior(self, theta: np.ndarray) -> np.ndarray:
        return self._pilot.log_prior(theta)

    def starts(self) -> np.ndarray:
        return self._pilot.starts()

    def natural(self, theta: np.ndarray) -> np.ndarray:
        return self._pilot.natural(theta)

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        return self._pilot.jacobian(theta)

    def natural_covariance(self, theta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        return self._pilot.natural_covariance(theta, covariance)

    def estimates(self, theta: np.ndarray) -> np.ndarray:
        return self._pilot.estimates(theta)

    def is_spike(self, theta: np.ndarray) -> np.ndarray:
        return self._pilot.is_spike(theta)

    def is_limit(self, theta: np.ndarray) -> np.ndarray:
        return self._pilot.is_limit(theta)

    def on_ridge(self, covariance: np.ndarray) -> np.ndarray:
        return self._pilot.on_ridge(covariance * (self.n / self._pilot.n))

    def known_maximum(self) -> np.ndarray | None:
        return None if self.family.kink else self._pilot.known_maximum()

    def kinks(self, sample: int) -> dict[int, np.ndarray]:
        """A maximum on one of the pilot's corners is still verified on all the rows."""
        if self.family.kink and self.family.kink not in self.fixed:
            raise cannot(f"The {self.title} likelihood has a corner at every value here, and a search among them")
        return self._pilot.kinks(sample)

    def no_maximum(self, sample: int) -> tuple[str, str]:
        cause, advice = self._pilot.no_maximum(sample)
        return re.sub(r"^all \d+ values", f"all {self._rows} values", cause), advice

    def distribution(self, values: np.ndarray) -> Any:
        if self._trials_differ:
            raise cannot("A distribution with each row's own trials")
        return self._pilot.distribution(values)

    def remarks(self, values: np.ndarray, on_edge: np.ndarray) -> list[str]:
        return self._pilot.remarks(values, on_edge)

    def linear_form(self, j: int) -> Any:
        return self._pilot.linear_form(j)

    def conditionals(self, at: Any) -> list[Conditional]:
        return self._pilot.conditionals(at)
