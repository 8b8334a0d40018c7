"""Ascents of one problem from several starts: which of their ends is the answer, and which others are worth keeping."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from thetahat.likelihood.model import Model
from thetahat.solve import step
from thetahat.solve.ascent import climb
from thetahat.solve.newton import PLAIN, Manner, Solution

_SHORTLIST = 4
_WITHIN_REACH = 0.5  # of an ascent that was cut short
_SAME_PEAK = 0.02  # standard errors


def margin(value: np.ndarray) -> np.ndarray:
    """The difference in a log-likelihood that may be only rounding."""
    return 1e-7 + 1e-11 * np.abs(value)


def _first_highest(values: np.ndarray) -> np.ndarray:
    """By row. Among equals the first start wins, so that rounding does not choose between twin peaks."""
    top = values.max(axis=1, keepdims=True)
    return (values >= top - margin(top) / 100).argmax(axis=1)


@dataclass(frozen=True)
class Rivals:
    """The fields of `ends` have a row for each of some samples, and a column for each ascent."""

    model: Model
    ends: Solution

    @classmethod
    def of(cls, model: Model, solution: Solution, count: int) -> Rivals:
        """From a solution in which each sample has a run of `count` ascents."""
        shape = len(solution.value) // count, count
        return cls(model, Solution(*(field.reshape(shape + field.shape[1:]) for field in solution)))

    @classmethod
    def climbed(cls, model: Model, starts: np.ndarray, samples: np.ndarray, manner: Manner = PLAIN) -> Rivals:
        """From (count, samples, k) starts."""
        count, _, k = starts.shape
        in_runs = starts.swapaxes(0, 1).reshape(-1, k)
        return cls.of(model, climb(model, in_runs, samples.repeat(count), rivals=count, manner=manner), count)

    def resume_leader(self, samples: np.ndarray, floor: np.ndarray) -> None:
        """After scouting, finish each sample's highest unfinished ascent if it is near `floor` or above.

        The other unfinished ones then prove nothing, and count as OUTCLASSED.
        """
        outcome, value = self.ends.outcome, self.ends.value
        unfinished = np.isin(outcome, (step.STALLED, step.RUNS_AWAY))
        is_slow = (outcome == step.STALLED) & (not self.model.spike_cause)  # some families may spike anywhere
        hopeful = unfinished & (is_slow | ~self._in_spike())
        leaders = np.where(hopeful, value, -np.inf).argmax(axis=1)
        floor = np.maximum(floor, np.where(self.ends.found, value, -np.inf).max(axis=1) - _WITHIN_REACH)
        leading = self._chosen(leaders)
        rows = np.flatnonzero(hopeful.any(axis=1) & (leading.value > floor))
        outcome[unfinished], value[unfinished] = step.OUTCLASSED, -np.inf
        if len(rows):
            finished = climb(self.model, leading.theta[rows], samples[rows])._replace(origin=leading.origin[rows])
            is_far = finished.travel(self.model.unitless) > step.FAR
            finished.outcome[is_far & (finished.outcome == step.STALLED)] = step.RUNS_AWAY
            self.ends.put((rows, leaders[rows]), finished)

    @property
    def count(self) -> int:
        return self.ends.value.shape[1]

    def take(self, rows: np.ndarray) -> Rivals:
        return Rivals(self.model, self.ends.take(rows))

    def joined(self, other: Rivals) -> Rivals:
        fields = zip(self.ends, other.ends, strict=True)
        return Rivals(self.model, Solution(*(np.concatenate(pair, axis=1) for pair in fields)))

    def _chosen(self, columns: np.ndarray) -> Solution:
        return self.ends.take((np.arange(len(columns)), columns))

    def _in_spike(self) -> np.ndarray:
        theta = self.ends.theta
        in_spike = self.model.is_spike(theta.reshape(-1, theta.shape[2])).reshape(theta.shape[:2])
        return in_spike & ~self.ends.found

    def _winners(self) -> np.ndarray:
        value, outcome, found = self.ends.value, self.ends.outcome, self.ends.found
        peaks = np.where(found, value, -np.inf)
        choice = _first_highest(peaks)
        if (found | (outcome == step.OUTCLASSED)).all():
            return choice
        highest_peak = peaks.max(axis=1)
        has_peak = highest_peak > -np.inf
        failures = np.where(found | (self._in_spike() & has_peak[:, None]), -np.inf, value)
        highest_failure = failures.max(axis=1)
        overruled = ~has_peak | (highest_failure - margin(highest_failure) > highest_peak)
        # A peak that is no higher than a limit is a ripple of rounding on the way there.
        limit = np.where(outcome == step.LEVELS_OFF, failures, -np.inf).max(axis=1)
        overruled |= limit + margin(limit) > highest_peak
        # Ascents to one limit end level. Prefer the one that says most about why.
        level = failures >= (highest_failure - margin(highest_failure))[:, None]
        return np.where(overruled, np.where(level & ~found, outcome, step.OUTCLASSED + 1).argmin(axis=1), choice)

    def best(self) -> Solution:
        """For each sample the highest peak, unless an ascent that found none got higher, other than in a spike."""
        return self.ends.take((slice(None), 0)) if self.count == 1 else self._chosen(self._winners())

    def floor(self) -> np.ndarray:
        """For each sample, the height from which an ascent that was cut short might still change the answer."""
        best = self.best()
        in_spike = self.model.is_spike(best.theta) & ~best.found
        return np.where(best.found, best.value - _WITHIN_REACH, np.where(in_spike, -np.inf, best.value))

    def _alike(self, end: Solution) -> np.ndarray:
        """Which ascents reached the peak that `end` did or, if it found none, found none either."""
        found, value = self.ends.found, end.value[:, None]
        same = np.abs(self.ends.value - value) <= 100 * margin(value)
        if self.model.smooth and end.covariance.size:  # a corner may have a level stretch beside it
            se = np.sqrt(np.abs(end.covariance.diagonal(axis1=1, axis2=2)))[:, None]
            same &= (np.abs(self.ends.theta - end.theta[:, None]) <= _SAME_PEAK * se).all(axis=2)
        return np.where(end.found[:, None], found & same, ~found)

    def shortlist(self) -> Rivals:
        """The `best` end, then the highest of those that differ from it and from each other.

        Spikes are left out, and spare columns hold ascents that are OUTCLASSED.
        """
        left = (self.ends.outcome != step.OUTCLASSED) & ~self._in_spike() & (self.ends.value > -np.inf)
        kept = [self._chosen(self._winners())]
        while len(kept) < _SHORTLIST:
            left &= ~self._alike(kept[-1])
            kept.append(self._chosen(_first_highest(np.where(left, self.ends.value, -np.inf))))
            is_spare = ~left.any(axis=1)
            kept[-1].outcome[is_spare], kept[-1].value[is_spare] = step.OUTCLASSED, -np.inf
        return Rivals(self.model, Solution(*(np.stack(fields, axis=1) for fields in zip(*kept, strict=True))))

    def disagree(self) -> np.ndarray:
        """For each sample, whether the ascents reached peaks of different heights."""
        value, found = self.ends.value, self.ends.found
        highest = np.where(found, value, -np.inf).max(axis=1)
        return np.where(found, value, np.inf).min(axis=1) < highest - 100 * margin(highest)

    def _may_differ(self) -> bool:
        """A quick test, which peaks of one height pass only where several are expected."""
        return bool(np.any(self.model.many_peaks) or self.disagree().any())

    def runner_up(self) -> Solution | None:
        """The highest peak but the best, in the rows that are `found`; or None if no sample has one."""
        if self.count == 1 or not self._may_differ():
            return None
        others = self.ends.found & ~self._alike(self.best())
        if not others.any():
            return None
        second = self._chosen(_first_highest(np.where(others, self.ends.value, -np.inf)))
        second.outcome[~others.any(axis=1)] = step.OUTCLASSED
        return second
