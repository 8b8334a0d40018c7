"""The careful way along a profile: step outwards from the maximum, climbing at each step, then close in on the end.

It handles bounds, corners, spikes and profiles that never fall far enough.
"""

import numpy as np

from thetahat.inference.rays import Rays
from thetahat.likelihood.model import Model, unpack
from thetahat.solve import step
from thetahat.solve.ascent import climb
from thetahat.solve.newton import Solution

_MOST_STEPS = 150
_FARTHEST = 25.0  # in a unitless coordinate
_FAILURES = (step.RUNS_AWAY, step.STALLED)
_SLACK = 0.03  # a tether's give, as a share of the distance from the estimate


class _Tethered(Model):
    """Problem i is the objective of ray which[i], less ((target - aim[i]) / slack[i])**2 / 2.

    Wherever its maximum lies, it is also the objective's maximum among points with that value of the target.
    """

    def __init__(self, rays: Rays, which: np.ndarray, aim: np.ndarray, slack: np.ndarray) -> None:
        self._model, self._sample = rays.model, rays.sample[which]
        self.n, self.unitless, self.has_kinks = rays.model.n[self._sample], rays.model.unitless, rays.model.has_kinks

        def objective(theta: np.ndarray, problem: np.ndarray) -> np.ndarray:
            jets = rays.model.objective(theta, self._sample[problem])
            value, score, hessian = unpack(jets, theta.shape[1])
            working, gradient, bend = rays.jet(theta, which[problem])
            stretch, gradient = (working - aim[problem]) / slack[problem], gradient / slack[problem, None]
            value -= stretch**2 / 2
            score -= stretch[:, None] * gradient
            hessian -= gradient[:, None] * gradient[:, :, None]
            if bend is not None:
                hessian -= (stretch / slack[problem])[:, None, None] * bend
            return jets

        self.objective = objective

    def kinks(self, sample: int) -> dict[int, np.ndarray]:
        return self._model.kinks(self._sample[sample])

    def is_spike(self, theta: np.ndarray) -> np.ndarray:
        return self._model.is_spike(theta)


def axes(rays: Rays, which: np.ndarray) -> np.ndarray:
    """(rays, k): true at the coordinate that each ray's target equals, if there is one."""
    axis = np.array([-1 if target.axis is None else target.axis for target in rays.targets])[rays.target[which]]
    return axis[:, None] == np.arange(rays.origin.shape[1])


def spread(rays: Rays, which: np.ndarray) -> np.ndarray:
    """The standard error of each ray's target, or a like distance where there is none."""
    rough = np.abs(rays.gradient[which] * rays.scale[which])[:, rays.peak.free].sum(axis=1)
    rough = np.where((rough > 0) & (rough < np.inf), rough, 1.0)
    return np.where(rays.peak.interior[rays.sample[which]] & (rays.se[which] > 0), rays.se[which], rough)


def held_at(
    rays: Rays, which: np.ndarray, aim: np.ndarray, slack: np.ndarray, start: np.ndarray
) -> tuple[Solution, np.ndarray]:
    """Maxima with each target at `aim`, and its value there. A target that is no coordinate may give by `slack`."""
    model, sample, pinned = rays.model, rays.sample[which], axes(rays, which)
    lower, upper = (np.where(pinned, aim[:, None], bound[sample]) for bound in (model.lower, model.upper))
    if pinned.any(axis=1).all():
        return climb(model, start, sample, lower, upper), aim
    solution = climb(_Tethered(rays, which, aim, slack), start, np.arange(len(which)), lower, upper)
    working = rays.jet(np.ascontiguousarray(solution.theta), which)[0]
    solution.value[:] += np.nan_to_num(((working - aim) / slack) ** 2 / 2)
    return solution, working


class _March:
    """Distances are from the estimate, on the working scale. `near` is inside the interval and `far` beyond its end."""

    def __init__(self, rays: Rays, which: np.ndarray, goal: np.ndarray) -> None:
        self.rays, self.which, self.goal, count = rays, which, goal, len(which)
        self.side, self.centre, self.se = rays.side[which], rays.centre[which], spread(rays, which)
        model, sample, pinned = rays.model, rays.sample[which], axes(rays, which)
        bounds = np.where(self.side[:, None] > 0, model.upper[sample], model.lower[sample])
        self.edge = np.where(pinned.any(axis=1), np.where(pinned, bounds, 0).sum(axis=1), self.side * np.inf)
        self.room = (self.edge - self.centre) * self.side
        self.near, self.near_gap, self.near_theta = np.zeros(count), -goal, rays.origin[which]
        self.far, self.far_gap, self.far_theta = np.full(count, np.inf), np.zeros(count), rays.origin[which]
        self.near_firm, self.last_inside = np.ones(count, dtype=bool), np.zeros(count, dtype=bool)
        self.reached, self.slack = np.zeros(count), _SLACK * self.se  # how far the target itself is, at `near`
        self.drift = np.nan_to_num(rays.heading[which] / self.se[:, None], posinf=0, neginf=0)
        self.stride = goal * self.se
        self.end, self.theta, self.smooth = self.edge.copy(), rays.origin[which], np.zeros(count, dtype=bool)

    def advance(self, i: np.ndarray) -> np.ndarray:
        """Try one more point on each of the rays i, and return those that have not ended."""
        rays, which, near, far, goal = self.rays, self.which[i], self.near[i], self.far[i], self.goal[i]
        side, centre, se, closing = self.side[i], self.centre[i], self.se[i], far < np.inf
        share = np.clip(self.near_gap[i] / (self.near_gap[i] - self.far_gap[i]), 1e-9, 1 - 1e-9)
        move = np.minimum(np.where(closing, share * (far - near), self.room[i] - near), self.stride[i])
        at_edge, chord = move >= self.room[i] - near, (self.far_theta[i] - self.near_theta[i]) / (far - near)[:, None]
        aim = np.where(at_edge, self.edge[i], centre + side * (near + move))
        start = self.near_theta[i] + move[:, None] * np.where(closing[:, None], chord, self.drift[i])
        solution, working = held_at(rays, which, aim, self.slack[i], start)
        theta, gap, reached = solution.theta, rays.root(solution.value, which) - goal, (working - centre) * side

        # An ascent that failed proves that a point is inside if it got high enough, but cannot be the first outside.
        impossible, failed = solution.outcome == step.BAD_START, np.isin(solution.outcome, _FAILURES)
        lost = impossible | (
            failed & (rays.model.is_spike(theta) | ((solution.outcome == step.STALLED) & (gap > 0) & ~closing))
        )
        inside, outside = ~lost & (gap < 0), ~lost & (gap >= 0)
        tiny = 4 * np.spacing(np.abs(aim)) + 1e-11 * (near + move)
        crossed = ~lost & ((np.abs(gap) < 1e-8) | (closing & (far - near <= tiny)))
        # A profile never falls far enough if it has levelled off, or is still high a factor of billions away.
        change, unitless = np.abs(gap - self.near_gap[i]) / -gap, axes(rays, which) @ rays.model.unitless > 0
        level = (move > near / 2) & np.where(near > 50 * se, change < 1e-4, (near > 2 * se) & (change < 1e-6))
        level |= unitless & (near + move > _FARTHEST)
        # Where there is no maximum the start is on a plateau, which is left on the way back towards 0.
        level &= inside & ~closing & (rays.peak.interior[rays.sample[which]] | (side * aim > 0) | (near > 1e6 * se))
        spent = level & (reached < (near + move) / 2)  # the target has come to the end of its own range
        stuck = lost & (
            move <= np.where(impossible & self.near_firm[i], tiny + 1e-11 * se, 0.02 * np.maximum(near, se))
        )
        stuck &= ~closing | (move <= tiny) | (move < 0.01 * (far - near))
        wall = stuck & impossible & self.near_firm[i] & axes(rays, which).any(axis=1)
        ends = [working, centre + side * far, centre + side * near]
        self.end[i] = np.select([crossed | spent, stuck & closing, wall], ends, self.edge[i])
        box = np.array([rays.model.lower[rays.sample[which]], rays.model.upper[rays.sample[which]]])
        self.theta[i] = theta
        self.smooth[i] = crossed & solution.found & (theta != box)[:, :, rays.peak.free].all(axis=(0, 2))

        # The Illinois rule: an end of the bracket that stays put twice counts half.
        self.far_gap[i[inside & self.last_inside[i]]] /= 2
        self.near_gap[i[outside & closing & ~self.last_inside[i]]] /= 2
        self.last_inside[i] = inside
        j = i[outside]
        self.far[j], self.far_gap[j], self.far_theta[j] = (near + move)[outside], gap[outside], theta[outside]
        j = i[inside]
        firm = (solution.found & self.near_firm[i])[inside, None]
        self.drift[j] = np.where(firm, (theta[inside] - self.near_theta[j]) / move[inside, None], 0)
        self.near[j], self.near_gap[j], self.near_theta[j] = (near + move)[inside], gap[inside], theta[inside]
        self.near_firm[j], self.reached[j] = solution.found[inside], reached[inside]
        self._loosen(i[inside & ~closing])
        wanted = np.minimum(self.near[i] * np.clip(1.2 * goal / (gap + goal) - 1, 0.6, 3), 4 * move)
        self.stride[i] = np.select([lost, inside & ~closing], [move / 4, wanted], 4 * self.stride[i])
        return i[~(crossed | level | stuck | (inside & at_edge))]

    def _loosen(self, i: np.ndarray) -> None:
        """Keep the tether's give in step with the distance, and move `near` to the aim that holds the same point."""
        slack = np.maximum(_SLACK * self.reached[i], self.slack[i])
        self.near[i] = self.reached[i] + (self.near[i] - self.reached[i]) * (slack / self.slack[i]) ** 2
        self.slack[i] = slack


def march(rays: Rays, which: np.ndarray, goal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each end's working value, its coordinates, and whether it is a regular constrained maximum."""
    state = _March(rays, which, goal)
    left = np.flatnonzero(state.room > 0)
    for _ in range(_MOST_STEPS):
        if not len(left):
            break
        left = state.advance(left)
    closing = left[state.far[left] < np.inf]
    state.end[closing] = (state.centre + state.side * state.far)[closing]
    return state.end, state.theta, state.smooth & rays.model.smooth
