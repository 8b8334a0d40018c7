"""Tests of fit, with p-values from simulated samples that are each refitted.

The fitted distribution function maps an exact value to a point from 0 to 1. It maps a count, or a censored value, to
an interval, over which that observation is spread evenly. If the model is right the mapped sample is uniform, and the
statistics measure the gap D(u) between its distribution function and u. For exact values they are the usual ones.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.display import fields_html
from thetahat.errors import unknown
from thetahat.families.base import Family, Values
from thetahat.families.tails import log_tails
from thetahat.inference.bootstrap import Refit, Replicates, failures
from thetahat.inference.peak import Peak
from thetahat.kernels.rows import rows
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.model import Model
from thetahat.likelihood.sample import Sample
from thetahat.solve.estimates import Estimates, maximum

STATISTICS = {"ad": "Anderson-Darling", "ks": "Kolmogorov-Smirnov", "cvm": "Cramér-von Mises"}
_NARROW = 1e-5  # an interval of less probability counts as a point
_TINY = 1e-150  # the least tail probability, short of 0


@dataclass(frozen=True, repr=False)
class GoodnessOfFit:
    """The result of `Fit.gof`.

    Attributes
    ----------
    test : str
        Its name.
    statistic, pvalue : float
        A small p-value speaks against the family.
    reps : int
        The number of replicates that were refitted.
    failed : dict
        The counts of the others, by status.

    Examples
    --------
    >>> import thetahat as th
    >>> th.fit([1, 2, 3, 6], "normal").gof(reps=99).test
    'Anderson-Darling'
    """

    test: str
    statistic: float
    pvalue: float
    reps: int
    failed: Mapping[str, int]

    def _repr_html_(self) -> str:
        replicates = f"{self.reps:,}{failures(self.failed)}"
        fields = {"statistic": self.statistic, "p-value": self.pvalue, "refitted replicates": replicates}
        return fields_html(f"{self.test} test of fit", fields)

    def __repr__(self) -> str:
        replicates = f"{self.reps:,} refitted replicates{failures(self.failed)}"
        return f"{self.test} statistic {self.statistic:.4g}, p = {self.pvalue:.3g} ({replicates})"

    def to_dict(self) -> dict[str, Any]:
        """The attributes by name.

        Returns
        -------
        dict
            Plain values.

        Examples
        --------
        >>> import thetahat as th
        >>> th.fit([1, 2, 3, 6], "normal").gof(reps=99).to_dict()["reps"]
        99
        """
        return {**vars(self), "failed": dict(self.failed)}


def _of_points(logs: np.ndarray, name: str) -> np.ndarray:
    """The textbook sums, from the (2, batch, n) logs of both tails at exact values. They are the quickest way."""
    logs.sort()
    n = logs.shape[2]
    middles = (np.arange(n) + 0.5) / n
    if name == "ad":
        return -n - 2 * np.vecdot(logs, middles).sum(axis=0)
    gaps = np.exp(logs[0]) - middles
    return np.abs(gaps).max(axis=1) + 0.5 / n if name == "ks" else np.vecdot(gaps, gaps) + 1 / (12 * n)


def _mapped(
    family: Family, sample: Sample, values: Values, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The (batch, rows) weights, and u and 1 - u, stacked, at each row's upper end and at any other, lower end."""
    shape, step = (count, -1), 1.0 * family.support.discrete

    def tails(at: np.ndarray) -> np.ndarray:
        logs = rows(*log_tails(family))({**values, "trials": sample.trials, "x": at})
        return np.where(logs == -np.inf, 0, np.maximum(np.exp(logs), _TINY))

    top = sample.x if sample.upper is None else sample.upper
    ends = [tails(top)] + ([tails(sample.x - step * (sample.x == top))] if step or top is not sample.x else [])
    if sample.window:
        low, high = map(tails, sample.seen_between(family.support.discrete))
        for end in ends:  # differences in whichever tail keeps the digits
            below = np.where(end[0] < low[1], end[0] - low[0], low[1] - end[1]).clip(0)
            above = np.where(high[0] < end[1], high[0] - end[0], end[1] - high[1]).clip(0)
            end[:] = below / (below + above), above / (below + above)
    weights = (np.ones(len(top)) if sample.weights is None else sample.weights).reshape(shape)
    return weights, ends[0].reshape(2, *shape), ends[1].reshape(2, *shape) if len(ends) > 1 else None


def _pieces(weights: np.ndarray, top: np.ndarray, bottom: np.ndarray | None) -> tuple[Any, ...]:
    """The sorted knots u and 1 - u, from 0 to 1; D just after each knot but the last; and D's slope there."""
    # A value on an end that was estimated from it, like the uniform's, is at 0 or 1 in every sample, so it is left out.
    weights = weights * ((top[0] > 0) & ((top if bottom is None else bottom)[1] > 0))
    jumps, bends = weights / weights.sum(axis=1, keepdims=True), None
    if bottom is not None:
        width = top[0] - bottom[0]
        wide, middle = width > _NARROW, (top + bottom) / 2
        top = np.concatenate([np.where(wide, bottom, middle), np.where(wide, top, middle)], axis=2)
        rise = np.where(wide, jumps / width, 0)
        jumps, bends = np.hstack([jumps * ~wide, 0 * jumps]), np.hstack([rise, -rise])
    odds = np.maximum(top[0], _TINY) / np.maximum(top[1], _TINY)
    order = None if bends is None and (jumps == jumps[:, :1]).all() else odds.argsort(axis=1)
    odds = np.sort(odds, axis=1) if order is None else np.take_along_axis(odds, order, 1)
    rest = np.pad(1 / (1 + odds), ((0, 0), (1, 1)), constant_values=(1, 0))
    u = np.pad(odds * rest[:, 1:-1], ((0, 0), (1, 1)), constant_values=(0, 1))

    def running(changes: np.ndarray) -> np.ndarray:
        return np.pad((changes if order is None else np.take_along_axis(changes, order, 1)).cumsum(1), ((0, 0), (1, 0)))

    gap = running(jumps) - u[:, :-1]
    if bends is None:
        return u, rest, gap, -1.0
    slope = running(bends)
    gap[:, 1:] += (slope * np.diff(u))[:, :-1].cumsum(axis=1)
    return u, rest, gap, slope - 1


def statistic(model: Model, theta: np.ndarray, name: str) -> np.ndarray:
    """The statistic of each sample, all of one size, at its (batch, k) estimates."""
    family, sample, values = model.observed(theta)
    if sample.is_plain and sample.weights is None and not family.support.discrete:
        logs = rows(*log_tails(family))({**values, "x": sample.x}).reshape(2, len(theta), -1)
        if np.isfinite(found := _of_points(logs, name)).all():
            return found
    u, rest, gap, slope = _pieces(*_mapped(family, sample, values, len(theta)))
    width = np.diff(u)
    if name != "ad":
        last = gap + slope * width
        if name == "ks":
            return np.where(width > 0, np.maximum(np.abs(gap), np.abs(last)), 0).max(axis=1)
        return model.n * np.vecdot(width, gap * gap + gap * last + last * last) / 3
    # The integral of D**2 / (u (1 - u)) over a straight piece, from its line's values at 0 and at 1.
    total = -(slope**2 * width).sum(axis=1)
    for side, line in ((u, gap - slope * u[:, :-1]), (rest, gap + slope * rest[:, :-1])):
        ratios = np.abs(np.log(side[:, 1:] / side[:, :-1]))
        total += np.vecdot(line * line, np.where(np.minimum(side[:, 1:], side[:, :-1]) > 0, ratios, 0))
    return model.n * np.maximum(total, 0)


def _statistics(name: str, original: np.ndarray, model: Model, peak: Peak) -> np.ndarray:
    """Of the replicates with an estimate. The others get the original's, so that none is evaluated at a wild point."""
    theta = np.where(peak.found[:, None], peak.theta, original)
    return statistic(model, theta, name)[peak.found] if len(peak.samples) else np.empty(0)


def goodness_of_fit(
    model: Model, estimates: Estimates, name: str, reps: int, seed: Any, refit: Refit = maximum, executor: Any = None
) -> GoodnessOfFit:
    """The test for a batch of one."""
    if name not in STATISTICS:
        raise unknown("statistic", name, STATISTICS)
    with np.errstate(all="ignore"), compiling("always"):
        observed, as_large, count = float(statistic(model, estimates.theta, name)[0]), 0, 0
        measure = functools.partial(_statistics, name, estimates.theta)
        replicates = Replicates(Peak(model, estimates), 0, reps, seed, refit=refit, executor=executor, measure=measure)
        for _, drawn, _ in replicates:
            replicates.failed.update(["undefined"] * int(np.isnan(drawn).sum()))
            as_large += int(np.sum(drawn >= observed * (1 - 1e-7) - 1e-9))  # counts tie
            count += int(np.sum(~np.isnan(drawn)))
    return GoodnessOfFit(STATISTICS[name], observed, (1 + as_large) / (1 + count), count, dict(replicates.failed))
