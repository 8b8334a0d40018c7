"""Where a target's profile likelihood has fallen by a given amount.

At such a point the objective has the wanted value and its gradient is parallel to the target's. Newton's method solves
those equations in a few evaluations (Venzon and Moolgavkar, 1988). What it cannot verify is left to `march`.
"""

from typing import NamedTuple

import numpy as np

from thetahat.inference.march import march
from thetahat.inference.rays import Rays
from thetahat.likelihood.model import unpack

_MOST_STEPS = 24
_TOLERANCE = 3e-4  # of a conditional standard error; the last step squares it


class Ends(NamedTuple):
    """One row a ray."""

    working: np.ndarray  # the target's working value
    theta: np.ndarray
    smooth: np.ndarray  # whether `theta` is a regular constrained maximum, away from every bound


def bordered(corner: np.ndarray, column: np.ndarray, row: np.ndarray) -> np.ndarray:
    """The matrices [[corner, column], [row, 0]]."""
    matrix = np.zeros((len(corner), corner.shape[1] + 1, corner.shape[1] + 1))
    matrix[:, :-1, :-1], matrix[:, :-1, -1], matrix[:, -1, :-1] = corner, column, row
    return matrix


def solve(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve a batch of linear systems, with NaN for a singular one."""
    try:
        return np.linalg.solve(matrix, vector[:, :, None])[:, :, 0]
    except np.linalg.LinAlgError:
        singular = ~(np.abs(np.linalg.slogdet(matrix)[1]) < np.inf)
        matrix = np.where(singular[:, None, None], np.eye(matrix.shape[1]), matrix)
        return np.linalg.solve(matrix, np.where(singular[:, None], np.nan, vector)[:, :, None])[:, :, 0]


def lagrangian(rays: Rays, theta: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, ...]:
    """The root; the gradients of the objective and of the target; and the curvature along the target's level set.

    Derivatives are by the free coordinates, each in units of its scale.
    """
    value, score, hessian = unpack(rays.model.objective(theta, rays.sample.take(which)), theta.shape[1])
    _, normal, bend = rays.jet(theta, which)
    scale, free = rays.scale.take(which, axis=0), rays.peak.free
    if bend is not None:
        along = (rays.cov.take(which, axis=0) @ normal[:, :, None])[:, :, 0]
        force = np.vecdot(along[:, free], score[:, free]) / np.vecdot(along, normal)
        hessian = hessian - force[:, None, None] * bend
    score, normal, curvature = score * scale, normal * scale, hessian * -scale[:, None] * scale[:, :, None]
    if len(free) < theta.shape[1]:
        score, normal, curvature = score[:, free], normal[:, free], curvature[:, free[:, None], free]
    return rays.root(value, which), score, normal, curvature


def _newton(rays: Rays, which: np.ndarray, goal: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points reached, and whether each is verified."""
    model, free, sample = rays.model, rays.peak.free, rays.sample.take(which)
    result, verified, left = start.copy(), np.zeros(len(which), dtype=bool), np.arange(len(which))
    lower, upper = model.lower.take(sample, axis=0), model.upper.take(sample, axis=0)
    bounded = np.isfinite(lower[:, free]).any() or np.isfinite(upper[:, free]).any()
    theta, last, scale = start, rays.origin.take(which, axis=0), rays.scale.take(which, axis=0)
    grain = 4 * np.spacing(np.abs(last[:, free])) / scale[:, free]
    for _ in range(_MOST_STEPS):
        if bounded:
            theta = np.where(theta < lower, (last + lower) / 2, np.where(theta > upper, (last + upper) / 2, theta))
        root, score, normal, curvature = lagrangian(rays, theta, which)
        system = bordered(curvature, normal, score)
        solution = solve(system, np.concatenate([score, (root * (root - goal))[:, None]], axis=1))
        step = np.zeros(theta.shape)
        step[:, free] = solution[:, :-1]
        size = np.abs(step).max(axis=1)
        sound = (size < np.inf) & (root < 3 * goal + 2)
        done = ((np.abs(solution[:, :-1]) - grain) * np.sqrt(np.abs(curvature.diagonal(0, 1, 2)))).max(1) < _TOLERANCE
        after = theta + step * scale * np.minimum(1, (goal + 1) / size)[:, None]
        if sound.all():
            last, theta = theta, after
        else:
            theta, last = np.where(sound[:, None], after, (theta + last) / 2), np.where(sound[:, None], theta, last)
            done &= sound
        if done.any():
            # The objective falls the way this ray goes, and the point is a maximum of the other coordinates.
            side = rays.side.take(which)
            firm = (solution[:, -1] * side < 0) & (np.linalg.slogdet(system)[0] * side > 0)
            result[left[done]], verified[left[done]] = theta[done], firm[done]
            if done.all():
                break
            state = (left, which, goal, theta, last, scale, grain, lower, upper)
            left, which, goal, theta, last, scale, grain, lower, upper = (field[~done] for field in state)
    return result, verified


def ends(rays: Rays, which: np.ndarray, goal: np.ndarray, start: np.ndarray | None = None) -> Ends:
    """The point on each of the rays `which` at which the root is `goal`. An end that is never reached is an edge."""
    if start is None:
        start = rays.origin.take(which, axis=0) + goal[:, None] * rays.heading.take(which, axis=0)
    regular = rays.peak.interior.take(rays.sample.take(which)) & (rays.se.take(which) > 0) & rays.model.smooth
    if regular.all():
        theta, smooth = _newton(rays, which, goal, start)
    else:
        theta, smooth = rays.origin.take(which, axis=0), np.zeros(len(which), dtype=bool)
        if regular.any():
            theta[regular], smooth[regular] = _newton(rays, which[regular], goal[regular], start[regular])
    working = rays.jet(theta, which)[0]
    smooth &= (working - rays.centre.take(which)) * rays.side.take(which) > 0
    if not smooth.all():
        hard = ~smooth
        working[hard], theta[hard], smooth[hard] = march(rays, which[hard], goal[hard])
    return Ends(working, theta, smooth)
