"""Refits to simulated or resampled data, and the intervals that they give."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.errors import ConvergenceError, DataError
from thetahat.inference.intervals import WORK, Bounds, Local, cost, intervals, normal_point
from thetahat.inference.peak import Peak
from thetahat.inference.targets import Target
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.model import Model
from thetahat.report.progress import progress
from thetahat.solve.estimates import Estimates, estimates
from thetahat.solve.search import find

Refit = Callable[[Model], Estimates]
_FEWEST = 19


def maximum(model: Model) -> Estimates:
    return estimates(model, find(model))


def failures(failed: Mapping[str, int]) -> str:
    """A clause that reports failed replicates, if there are any."""
    return "; failed: " + ", ".join(f"{count} {why}" for why, count in failed.items()) if failed else ""


class Replicates:
    """Iterates over batches of new data with their estimates. `failed` counts, by status, those that have none."""

    def __init__(
        self, peak: Peak, sample: int, reps: int, seed: Any, resample: bool = False, refit: Refit = maximum
    ) -> None:
        if isinstance(reps, bool) or not isinstance(reps, int | np.integer) or reps < _FEWEST:
            raise DataError(f"reps must be a whole number, {_FEWEST} or more, not {reps!r}.")
        try:
            rng = np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise DataError(f"seed must be a whole number, 0 or more, or a NumPy generator, not {seed!r}.") from None
        model, self.reps, self.refit = peak.model, reps, refit
        self._models = (
            model.resamples(sample, rng, reps) if resample else model.simulations(peak.theta[sample], sample, rng, reps)
        )
        self.failed: Counter[str] = Counter()

    def working(self, peak: Peak, targets: Sequence[Target]) -> np.ndarray:
        """(targets, replicates) working values of a batch. A replicate at which one is undefined counts as failed."""
        theta = peak.theta[peak.found]
        values = np.array([target.working(theta) for target in targets]) if len(theta) else np.empty((len(targets), 0))
        self.failed.update(["undefined"] * int(np.isnan(values).any(axis=0).sum()))
        return values

    def __iter__(self) -> Iterator[tuple[Model, Peak]]:
        with progress("Refitting", self.reps) as advance:
            for model in self._models:
                peak = Peak(model, self.refit(model))
                self.failed.update(peak.estimates.status[~peak.found])
                yield model, peak
                advance(len(model.n))
        if (lost := self.failed.total()) > self.reps / 2:
            reasons = ", ".join(f"{count} {status}" for status, count in self.failed.items())
            raise ConvergenceError(
                f"{lost} of {self.reps} replicates have no estimate ({reasons}), so the rest would mislead. The data "
                "say too little for a bootstrap; profile intervals need no refits."
            )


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
) -> tuple[Bounds, dict[str, int]]:
    """BCa intervals for a batch of one, and the counts of failed replicates by status.

    Replicates cannot show how far an estimate on an edge may be from it, so such a target gets its default interval.
    """
    z = normal_point(level)
    with np.errstate(all="ignore"), compiling("always"):
        local = Local(Peak(model, found), targets)
        replicates, draws, pulls = Replicates(local.peak, 0, reps, seed, resample, refit), [], []
        for other, peak in replicates:
            draws.append(replicates.working(peak, targets))
            pull = np.zeros((len(targets), len(other.n)))
            if at_maximum and cost(model) <= WORK:
                at = found.theta.repeat(len(other.n), axis=0)
                scores = other.objective(at, np.arange(len(at)))[:, 1 + local.peak.free]
                pull = local.along[:, 0, local.peak.free] @ scores.T
            pulls.append(pull)
        ends = np.empty((2, len(targets), 1))
        for t, (drawn, pulled) in enumerate(zip(np.hstack(draws), np.hstack(pulls), strict=True)):
            kept = drawn[~np.isnan(drawn)]
            ends[:, t, 0] = _bca(kept, local.working[t, 0], pulled, z) if len(kept) else (-np.inf, np.inf)
        name = f"{'resampling' if resample else 'parametric'} bootstrap"
        bounds = local.bounds(local.clipped(ends), np.full((len(targets), 1), name, dtype=object))
        if at_maximum and len(edges := np.flatnonzero(~local.regular[:, 0])):
            for field, new in zip(bounds, intervals(model, found, [targets[t] for t in edges], level), strict=True):
                field[edges] = new
    return bounds, dict(replicates.failed)
