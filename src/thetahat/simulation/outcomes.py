"""The seam between a study and its estimators: a batch of replicates goes in, and an `Outcome` comes out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from thetahat.simulation.scenes import Batch


@dataclass
class Outcome:
    """`values` is (points, replicates), with NaN for a failure. `ends` is (2, points, the first few replicates)."""

    values: np.ndarray
    ends: np.ndarray
    failed: Counter[str] = field(default_factory=Counter)  # by reason; any other NaN counts as "undefined"
    methods: Counter[str] = field(default_factory=Counter)  # of the intervals
    messages: dict[str, str] = field(default_factory=dict)  # the first for each reason

    @classmethod
    def blank(cls, points: int, count: int, intervals: int = 0) -> Outcome:
        return cls(np.full((points, count), np.nan), np.full((2, points, intervals), np.nan))

    def fail(self, reason: str, error: Exception) -> None:
        self.failed[reason] += 1
        self.messages.setdefault(reason, str(error)[:300])

    def turn_towards(self, angles: np.ndarray) -> None:
        """Move each estimate, with its interval, by whole turns to within half a turn of the truth."""
        turns = math.tau * np.nan_to_num(np.round((self.values - angles[:, None]) / math.tau), posinf=0, neginf=0)
        self.values, self.ends = self.values - turns, self.ends - turns[:, : self.ends.shape[2]]

    def put(self, replicates: np.ndarray, part: Outcome) -> None:
        """Take in the outcome of these replicates, which are in order."""
        self.values[:, replicates] = part.values
        self.ends[:, :, replicates[: part.ends.shape[2]]] = part.ends
        self.failed += part.failed
        self.methods += part.methods
        self.messages = part.messages | self.messages


class Method:
    """An estimator made ready for one scene. It must not alter the batch."""

    # Replicates to take between two reports of progress. A method that sets it is slow or is the user's own code, and
    # so stays on the calling thread.
    piece: int | None = None
    intervals = 2000  # replicates that get an interval, unless the user says otherwise
    known: Mapping[str, float] | None = None  # the parameters that it takes as known, if it fits the truth's family

    def __call__(self, batch: Batch, intervals: int, rng: np.random.Generator) -> Outcome:
        """Estimate from each replicate, with intervals for the first `intervals` of them if it has any.

        Only a method that sets `piece` may draw from `rng`.
        """
        raise NotImplementedError
