"""Refits to simulated or resampled data, and the intervals that they give."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import ConvergenceError
from thetahat.families.base import Family
from thetahat.inference import nuisance
from thetahat.inference.blocks import generator, mapped, root_seed, whole_number
from thetahat.inference.intervals import intervals
from thetahat.inference.local import Bounds, Local, normal_point
from thetahat.inference.nesting import projected
from thetahat.inference.peak import Peak
from thetahat.inference.plan import WORK, cost
from thetahat.inference.targets import Target
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.model import Model
from thetahat.likelihood.regression.answers import RegressionAnswers
from thetahat.likelihood.replicates import ROWS_AT_ONCE
from thetahat.progress import progress
from thetahat.solve.estimates import Estimates, maximum

Refit = Callable[[Model], Estimates]
_FEWEST = 19
_MOST_BIAS = 0.75  # standard errors. BCa doubles it, and so reaches beyond the most extreme replicate.
_SMALLEST_BLOCK = 32  # replicates that share a generator and a task


def failures(failed: Mapping[str, int]) -> str:
    """A clause that reports failed replicates, if there are any."""
    return "; failed: " + ", ".join(f"{count} {why}" for why, count in failed.items()) if failed else ""


class Refits(NamedTuple):
    """Of a batch of replicates: the coordinates of those with an estimate, and whatever else was measured."""

    theta: np.ndarray
    measured: Any
    failed: Counter[str]


def _turned_towards(model: Model, theta: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The (m, k) coordinates, with a mean direction moved by whole turns to within half a turn of that at `centre`."""
    family = model.family
    if not (family.support.circular if isinstance(family, Family) else getattr(family, "is_circular", False)):
        return theta
    if isinstance(model, RegressionAnswers):
        ones, weights = np.ones((1, model.rows)), np.zeros(len(centre))
        moves, rest = projected(model, 0, ones)
        turn = moves[0] * (np.abs(rest).max() < 1e-9)  # with no intercept, no two fits differ by a turn
        weights[model.spans[0]] = model.designs[0].transposed(ones)[0] / model.rows
    else:
        j = 0 if isinstance(family, Family) else model.names.index("loc")
        weights = model.jacobian(centre[None])[0, j]
        turn = weights / (weights @ weights)
    return theta - math.tau * np.round((theta - centre) @ weights / math.tau)[:, None] * turn


@dataclass(frozen=True)
class _Source:
    """All that a worker needs to refit any block of replicates."""

    model: Model
    theta: np.ndarray
    sample: int
    resample: bool
    refit: Refit
    measure: Callable[[Model, Peak], Any] | None
    root: int

    def __call__(self, block: range) -> list[Refits]:
        model, rng, found = self.model, generator(self.root, block.start), []
        with np.errstate(all="ignore"), compiling("always"):
            if self.resample:
                others = model.resamples(self.sample, rng, len(block))
            else:
                others = model.simulations(self.theta, self.sample, rng, len(block))
            for other in others:
                peak = Peak(other, self.refit(other))
                measured = self.measure(other, peak) if self.measure else None
                theta = _turned_towards(model, peak.theta[peak.found], self.theta)
                found.append(Refits(theta, measured, Counter(peak.estimates.status[~peak.found])))
        return found


class Replicates:
    """Iterates over batches of refits to new data. `failed` counts, by status, the replicates with no estimate.

    `measure` is called with each batch's model and peak, where they are made: on the executor, if there is one.
    """

    def __init__(
        self,
        peak: Peak,
        sample: int,
        reps: int,
        seed: Any,
        resample: bool = False,
        refit: Refit = maximum,
        executor: Any = None,
        measure: Callable[[Model, Peak], Any] | None = None,
    ) -> None:
        model, self.reps, self.executor = peak.model, whole_number(reps, "reps", _FEWEST), executor
        self._source = _Source(model, peak.theta[sample], sample, resample, refit, measure, root_seed(seed))
        rows = model.rows if resample else max(model.rows, model.n[sample])
        self._size = max(int(ROWS_AT_ONCE // rows) if model.solves_together else 0, _SMALLEST_BLOCK)
        self.failed: Counter[str] = Counter()

    def working(self, refits: Refits, targets: Sequence[Target]) -> np.ndarray:
        """(targets, replicates) working values of a batch. A replicate at which one is undefined counts as failed."""
        theta = refits.theta
        values = np.array([target.working(theta) for target in targets]) if len(theta) else np.empty((len(targets), 0))
        self.failed.update(["undefined"] * int(np.isnan(values).any(axis=0).sum()))
        return values

    def __iter__(self) -> Iterator[Refits]:
        blocks = (range(self.reps)[first : first + self._size] for first in range(0, self.reps, self._size))
        with progress("Refitting", self.reps) as advance, closing(mapped(self._source, blocks, self.executor)) as done:
            for refits in itertools.chain.from_iterable(done):
                self.failed.update(refits.failed)
                yield refits
                advance(len(refits.theta) + refits.failed.total())
        if (lost := self.failed.total()) > self.reps / 2:
            reasons = ", ".join(f"{count} {status}" for status, count in self.failed.items())
            raise ConvergenceError(
                f"{lost} of {self.reps} replicates have no estimate ({reasons}), so the rest would mislead. The data "
                "say too little for a bootstrap; profile intervals need no refits."
            )


def _scores(theta: np.ndarray, free: np.ndarray, model: Model, peak: Peak) -> np.ndarray:
    """Each replicate's score at the (1, k) coordinates."""
    return model.objective(theta.repeat(len(model.n), axis=0), np.arange(len(model.n)))[:, 1 + free]


def _bca(draws: np.ndarray, centre: float, pulls: np.ndarray, z: float) -> np.ndarray:
    """Efron's bias-corrected and accelerated ends. `pulls` are the replicates' scores along the target."""
    from scipy.special import ndtr, ndtri

    below = (np.sum(draws < centre) + np.sum(draws <= centre) + 1) / (2 * len(draws) + 2)
    pulls = pulls[np.isfinite(pulls)]
    acceleration = np.nan_to_num(np.mean((pulls - pulls.mean()) ** 3) / pulls.std() ** 3 / 6) if len(pulls) else 0
    shifted = ndtri(below) + np.array([-z, z])
    shares = ndtr(ndtri(below) + shifted / np.maximum(1 - acceleration * shifted, 1e-9))
    ends = np.quantile(draws, shares, method="weibull")
    return np.where(np.isnan(ends), np.quantile(draws, shares, method="nearest"), ends)


def bootstrap_intervals(
    model: Model,
    found: Estimates,
    targets: Sequence[Target],
    level: float,
    reps: int,
    seed: Any,
    resample: bool = False,
    refit: Refit = maximum,
    at_maximum: bool = True,
    executor: Any = None,
) -> tuple[Bounds, dict[str, int]]:
    """BCa intervals for a batch of one, and the counts of failed replicates by status.

    Replicates cannot show how far an estimate on an edge may be from it, nor undo the bias from many nuisance
    parameters. Such a target gets its default interval.
    """
    z = normal_point(level)
    with np.errstate(all="ignore"), compiling("always"):
        local = Local(Peak(model, found), targets)
        free, draws, pulls = local.peak.free, [], [np.empty((len(targets), 0))]
        scores = functools.partial(_scores, found.theta, free) if at_maximum and cost(model) <= WORK else None
        replicates = Replicates(local.peak, 0, reps, seed, resample, refit, executor, scores)
        for refits in replicates:
            draws.append(replicates.working(refits, targets))
            if scores:
                pulls.append(local.along[:, 0, free] @ refits.measured.T)
        ends = np.empty((2, len(targets), 1))
        for t, (drawn, pulled) in enumerate(zip(np.hstack(draws), np.hstack(pulls), strict=True)):
            kept = drawn[~np.isnan(drawn)]
            ends[:, t, 0] = _bca(kept, local.working[t, 0], pulled, z) if len(kept) else (-np.inf, np.inf)
        name = f"{'resampling' if resample else 'parametric'} bootstrap"
        bounds = local.bounds(local.clipped(ends), np.full((len(targets), 1), name, dtype=object))
        unreachable = ~local.regular | (nuisance.bias(local) > _MOST_BIAS)
        if at_maximum and len(edges := np.flatnonzero(unreachable[:, 0])):
            for field, new in zip(
                bounds, intervals(model, found, [targets[t] for t in edges.tolist()], level), strict=True
            ):
                field[edges] = new
    return bounds, dict(replicates.failed)
