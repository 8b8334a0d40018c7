"""Ascents of a regression that need a step of their own. The safeguards and the verdict stay the one solver's."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from thetahat.errors import DataError
from thetahat.likelihood.model import Model, Objective, unpack
from thetahat.likelihood.regression.class_prior import OwnPasses
from thetahat.likelihood.regression.design import MOST_DENSE
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.likelihood.regression.passes import Passes
from thetahat.solve import directions, step
from thetahat.solve.absolute import least_absolute
from thetahat.solve.newton import Direction, Manner, Solution, maximise

_FIRST_ENTRANTS = 32  # coordinates that first leave their corners; the number then grows with those that have left
_ROUGH = 0.02  # the share of its decrement that a round may leave, if more coordinates are waiting to enter
_MOST_ROUNDS = 100
_Passes = TypeVar("_Passes", Passes, OwnPasses)


class _Problem:
    """One ascent: sample `which[0]`, within (k,) bounds."""

    def __init__(
        self, model: RegressionModel, which: np.ndarray, lower: np.ndarray, upper: np.ndarray, manner: Manner
    ) -> None:
        self.model, self.which, self.lower, self.upper = model, which, lower, upper
        self.size, self.manner = float(model.n[which[0]]), manner
        self.penalty, self.unitless = model.penalty, model.unitless
        self.jet = np.empty(0)  # the latest

    def climb(self, objective: Objective, start: np.ndarray, direction: Direction, kept: Any = slice(None)) -> Solution:
        def remembered(theta: np.ndarray, which: np.ndarray) -> np.ndarray:
            jets = objective(theta, which)
            self.jet = jets[0]
            return jets

        box, unitless = (self.lower[kept], self.upper[kept]), self.unitless[kept]
        return maximise(remembered, start[None, kept], self.which, *box, self.size, unitless, direction, 1, self.manner)

    def result(self, theta: np.ndarray, value: float, outcome: int, start: np.ndarray, kept: np.ndarray) -> Solution:
        """The solution, with a covariance from the latest Hessian, which is by the `kept` coordinates."""
        k = len(theta) if self.model.has_hessian else 0
        if k and outcome == step.MAXIMUM:
            free = (theta > self.lower) & (theta < self.upper)
            if self.penalty:
                free &= ~self.penalty.on_corner(theta)
            hessian = unpack(self.jet[None], kept.sum())[2][0]
            cov = directions.spread(directions.covariance(hessian, free[kept]), kept)
        else:
            cov = np.zeros((k, k))
        return Solution(theta[None], np.array([value]), np.array([outcome]), cov[None], start[None])

    def dense(self, start: np.ndarray) -> Solution:
        direction = functools.partial(directions.dense, lower=self.lower, upper=self.upper)
        found = self.climb(self.model.objective, start, direction)
        return self.result(found.theta[0], found.value[0], found.outcome[0], start, np.ones(len(start), dtype=bool))

    def matrix_free(self, start: np.ndarray) -> Solution:
        model = self.model

        def direction(theta: np.ndarray, jet: np.ndarray) -> directions.Step:
            assert model.penalty
            times, diagonal = model.passes.curvature(theta, self.which[0])
            prior_times, prior_diagonal = model.penalty.curvature(theta)
            free = ~directions.blocked(theta, jet[1:], self.lower, self.upper)
            move, _, firm = directions.matrix_free(
                jet[1:], lambda v: times(v) + prior_times(v), diagonal + prior_diagonal, free, self.size
            )
            move[directions.blocked(theta, move, self.lower, self.upper)] = 0
            return move, float(move[free] @ jet[1:][free]), firm

        return self.climb(model.slope, start, direction)

    def _among(self, passes: Passes | OwnPasses, kept: np.ndarray, theta: np.ndarray, roughly: bool) -> Solution:
        """Climb in the `kept` coordinates, which are those of `passes`. The others are 0."""
        penalty = self.penalty
        assert penalty
        if passes.k > MOST_DENSE:
            raise DataError(
                f"This prior leaves more than {MOST_DENSE:,} coefficients in play, which is the limit. Give it "
                f"a smaller scale, or use a normal prior."
            )

        def objective(some: np.ndarray, which: np.ndarray) -> np.ndarray:
            full = np.zeros((1, len(kept)))
            full[:, kept] = some
            return penalty.add(passes(some, which), full, kept, sharp_slope=False)

        fields, decrements = [field[kept] for field in (self.lower, self.upper, penalty.l1, penalty.corner)], []

        def direction(some: np.ndarray, jet: np.ndarray) -> directions.Step:
            move, decrement, firm = directions.sharp(some, jet, *fields)
            decrements.append(decrement)
            return (0 * move, 0.0, True) if roughly and decrement < _ROUGH * decrements[0] else (move, decrement, firm)

        return self.climb(objective, theta, direction, kept)

    def sharp(self, start: np.ndarray) -> Solution:
        """Climb where each corner concerns one coordinate. For a softmax that is by every class's own slopes."""
        assert self.penalty
        if (classes := self.penalty.classes) is None:
            return self._in_working_set(self.model.passes, start)
        passes = OwnPasses(self.model.passes, classes.places, classes.is_straight)
        lower, upper, unitless = (np.resize(field, passes.k) for field in (self.lower, self.upper, self.unitless))
        lower[passes.own_places], upper[passes.own_places] = (end * classes.scale for end in classes.prior.support)
        own = _Problem(self.model, self.which, lower, upper, self.manner)
        own.penalty, own.unitless = self.penalty.by_own_slopes(passes.own_places), unitless
        found = own._in_working_set(passes, classes.own_coordinates(start))
        cov = passes.contrasts(passes.contrasts(found.covariance).mT) if self.model.has_hessian else found.covariance
        return found._replace(theta=passes.contrasts(found.theta), covariance=cov, origin=start[None])

    def _in_working_set(self, passes: _Passes, start: np.ndarray) -> Solution:
        """Climb in a working set of coordinates, which grows until the slope of every other is within its L1 term."""
        theta = start.clip(self.lower, self.upper)
        assert self.penalty
        l1, corner = self.penalty.l1, self.penalty.corner
        found, roughly = None, False
        narrow, kept = passes.keeping((l1 == 0) | (theta != 0))
        for _ in range(_MOST_ROUNDS):
            wanted = (l1 == 0) | (theta != 0) | (corner != 0)
            slope = passes.gradient_from(narrow, theta[kept], self.which[0])
            excess = np.where(wanted | (kept & (found is not None)) | (self.lower >= self.upper), 0, np.abs(slope) / l1)
            if found is not None and not roughly and not excess.max() > 1 + 1e-9:
                return self.result(theta, found.value[0], step.MAXIMUM, start, kept)
            entrants = np.argsort(-excess)[: max(_FIRST_ENTRANTS, np.count_nonzero(theta))]
            roughly = int(np.count_nonzero(excess > 1)) > len(entrants)
            wanted[entrants[excess[entrants] > 0.9]] = True
            del narrow  # its copy of the columns goes before the next is made
            narrow, kept = passes.keeping(wanted)
            found = self._among(narrow, kept, theta, roughly)
            theta[kept] = found.theta[0]
            np.copyto(theta, corner, where=(l1 > 0) & (np.abs(theta - corner) <= 4 * np.spacing(np.abs(corner))))
            if found.outcome[0]:
                return self.result(theta, found.value[0], found.outcome[0], start, kept)
        return self.result(theta, np.nan, step.STALLED, start, kept)

    def absolute(self, start: np.ndarray) -> Solution:
        """A linear programme finds the coefficients, and the expected information stands in for their curvature."""
        passes, theta, k = self.model.passes, start.copy(), len(start)
        design, data = passes.designs[0], passes.response.at(self.which, slice(None))
        target = data["_0x"][0] - (0 if passes.offset is None else passes.offset)
        weights = data["_weight"][0] if "_weight" in data else np.ones(len(target))
        best = least_absolute(design, target, weights, np.where(self.lower < self.upper, np.nan, self.lower)[:-1])
        outcome = step.STALLED
        if best is not None:
            error = weights @ np.abs(target - design.times(best[None])[0]) / self.size
            theta = np.append(best, np.log(error)).clip(self.lower, self.upper)
            exact = error <= 8 * step.EPSILON * np.abs(target).mean() and self.lower[-1] == -np.inf
            outcome = step.RUNS_AWAY if exact else step.MAXIMUM
        self.jet = passes(theta[None], self.which)[0]
        hessian = unpack(self.jet[None], k)[2][0]
        hessian[:-1], hessian[:, :-1] = 0, 0
        hessian[:-1, :-1] = -design.gram(weights) * np.exp(-2 * theta[-1])
        return self.result(theta, self.jet[0], outcome, start, np.ones(k, dtype=bool))


def climb_each(
    model: Model, start: np.ndarray, which: np.ndarray, lower: np.ndarray, upper: np.ndarray, manner: Manner
) -> Solution:
    """What `ascent.climb` does, for a model whose `stepping` names one of the methods above."""
    assert isinstance(model, RegressionModel)
    method: Callable[[_Problem, np.ndarray], Solution] = getattr(_Problem, model.stepping.replace("-", "_"))
    with np.errstate(all="ignore"):
        found = [
            method(_Problem(model, which[i : i + 1], lower[i], upper[i], manner), start[i]) for i in range(len(start))
        ]
    return found[0] if len(found) == 1 else Solution(*map(np.concatenate, zip(*found, strict=True)))
