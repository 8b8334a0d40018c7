"""The one solver: a batch of bounded Newton ascents, each of which ends verified or with a named failure."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thetahat.kernels import threads
from thetahat.kernels.tiers import module_tier
from thetahat.likelihood.model import Objective
from thetahat.solve import step

_TIER = module_tier(step.__name__, "f2 f2 i1! f2! f3! f2! f1 f2! i1! f3!")
_PROBLEMS_PER_THREAD = 256
_SCOUTING = 50  # evaluations

# (theta, jet) to (step, decrement, whether the curvature is negative definite), for a problem that needs its own step.
Direction = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, float, bool]]


class Manner(NamedTuple):
    """How to climb."""

    slack: float = 0.0  # an ascent that may end within this much of a rival's maximum is finished
    cautious: bool = False  # begin with short steps, so as not to leap past a narrow peak beside the start
    scouting: bool = False  # give up early: the ascent is one of many, and will be resumed if it leads


PLAIN = Manner()


class Solution(NamedTuple):
    """One row a problem. `covariance` is the inverse of the negated Hessian, with zeros where a bound holds."""

    theta: np.ndarray
    value: np.ndarray
    outcome: np.ndarray  # see `step`
    covariance: np.ndarray
    origin: np.ndarray

    @property
    def found(self) -> np.ndarray:
        return self.outcome == step.MAXIMUM

    def travel(self, unitless: np.ndarray) -> np.ndarray:
        """How far each ascent went, in the coordinates in which 1 is a moderate step."""
        return (np.abs(self.theta - self.origin) * unitless).max(axis=-1)

    def take(self, rows: Any) -> "Solution":
        return Solution(*(field[rows] for field in self))

    def put(self, rows: Any, other: "Solution") -> None:
        for field, new in zip(self, other, strict=True):
            field[rows] = new


@functools.cache
def step_address() -> int:
    """Where the compiled step is, for a kernel that calls it."""
    from thetahat.kernels.runtime import address

    return address(_TIER.earned(np.inf))


def maximise(
    objective: Objective,
    start: np.ndarray,
    which: np.ndarray,
    lower: Any,
    upper: Any,
    size: Any,
    unitless: np.ndarray,
    direction: Direction | None = None,
    rivals: int = 1,
    manner: Manner = PLAIN,
) -> Solution:
    """Climb from start[i] on sample which[i], within bounds. Equal bounds hold a coordinate fixed.

    `size` is the number of observations, and `unitless` is 1.0 for each coordinate in which a step of 1 is moderate.
    With `direction` the objective need not return a Hessian, and no covariance is computed.
    Each run of `rivals` problems is one problem from several starts, of which only the best matter.
    """
    count, k = start.shape
    dense = 0 if direction else k
    theta = np.minimum(np.maximum(start, lower), upper, out=np.empty((count, k)))
    solution = Solution(
        theta, np.empty(count), np.empty(count, dtype=np.int64), np.zeros((count, dense, dense)), theta.copy()
    )

    def climb(first: int, last: int) -> None:
        own = slice(first * rivals, last * rivals)
        left = own.stop - own.start
        points, records = np.empty((left + 1, 5, k)), np.zeros((left + 1, step.BEST + 1))
        active, trial, samples = np.arange(left), theta[own], which[own]
        points[:-1, :2] = trial[:, None]
        for row, bound in ((step.LOWER, lower), (step.UPPER, upper)):
            points[:-1, row] = bound[own] if count > 1 and np.shape(bound) == theta.shape else bound
        records[:, step.VALUE] = records[:, step.BEST] = -np.inf
        records[:-1, step.SIZE] = size[own] if count > 1 and np.size(size) > 1 else size
        records[:-1, step.DAMPING], records[:-1, step.SLACK] = manner.cautious and not direction, manner.slack
        records[:-1, step.HASTE] = step.MOST_EVALUATIONS - _SCOUTING if manner.scouting else 0
        records[:-1, step.LEADER] = active if rivals == 1 else active - active % rivals
        state = (points, records, unitless, np.zeros((dense + 1, k)), solution.outcome[own], solution.covariance[own])
        given, kernel = np.empty((left, 0)), _TIER.ready()
        while left:
            jets = objective(trial[:left], samples.take(active[:left]))
            if direction:
                given = np.array([np.hstack(direction(at, jet)) for at, jet in zip(trial, jets, strict=False)])
            kernel = kernel or _TIER.earned(left * (3e-5 + 1e-5 * k + 1e-7 * dense**3))
            left = (kernel or step.kernel)(jets, given, active, trial, *state)
        theta[own], solution.value[own] = points[:-1, step.THETA], records[:-1, step.VALUE]

    with np.errstate(all="ignore"):
        threads.share(climb, count // rivals, count // _PROBLEMS_PER_THREAD)
    return solution
