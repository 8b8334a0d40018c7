"""Maxima of objectives that are smooth only between known points, such as the Laplace likelihood in its location."""

from collections.abc import Callable

import numpy as np

from thetahat.likelihood.model import Model
from thetahat.solve.newton import Solution, maximise

_AT_ONCE = 256  # corners tried in one batch
_KEPT = 8  # of those, how many on each side of the best are searched more finely
_SCAN_WORK = 10_000_000  # corners times rows, on each side


def _highest_nearby(
    model: Model, within: Callable[..., Solution], points: np.ndarray, j: int, sample: int, corner: Solution
) -> Solution | None:
    """A corner that no other beats with the remaining coordinates as they are, or None if the way up is into a spike.

    Where the objective is convex between its corners, each one of them is a local maximum.
    """
    reach = max(_AT_ONCE, _SCAN_WORK // model.rows)
    while corner.found[0]:
        place = int(points.searchsorted(corner.theta[0, j]))
        others = points[max(place - reach, 0) : place + reach]
        moved = np.tile(corner.theta, (len(others), 1))
        moved[:, j] = others
        heights = np.nan_to_num(model.heights(moved, np.full(len(moved), sample)), nan=-np.inf)
        if heights.max() <= corner.value[0] + 1e-9 * (abs(corner.value[0]) + model.n[sample]):
            return corner
        highest = others[[heights.argmax()]]
        corner = within(highest, highest, corner.theta[0])
    return None


def across_corners(
    model: Model, kinks: dict[int, np.ndarray], failed: Solution, sample: int, lower: np.ndarray, upper: np.ndarray
) -> Solution | None:
    """The highest maximum on a corner or between two, for a problem on which plain ascent `failed`."""
    (j, points), *rest = kinks.items()
    points = points[(points >= lower[j]) & (points <= upper[j])]
    start = failed.theta[0] if not model.is_spike(failed.theta)[0] else failed.origin[0]

    def within(low: np.ndarray, high: np.ndarray, start: np.ndarray) -> Solution:
        box = np.tile([[lower], [upper]], (1, len(low), 1))
        box[:, :, j] = low, high
        which, starts = np.full(len(low), sample), np.tile(start, (len(low), 1))
        solution = maximise(model.objective, starts, which, box[0], box[1], model.n[sample], model.unitless)
        for i in np.flatnonzero(~solution.found) if rest else ():
            if better := across_corners(model, dict(rest), solution.take([i]), sample, box[0, i], box[1, i]):
                solution.put([i], better)
        return solution

    first, last = 0, len(points) - 1
    while last >= first:
        tried = np.unique(np.linspace(first, last, _AT_ONCE).round().astype(int))
        on_corners = within(points[tried], points[tried], start)
        if not on_corners.found.any():
            return None
        best = int(np.where(on_corners.found, on_corners.value, -np.inf).argmax())
        start = on_corners.theta[best]
        if len(tried) > last - first:
            corner = _highest_nearby(model, within, points, j, sample, on_corners.take([best]))
            if corner is None:
                return None
            start, place = corner.theta[0], int(points.searchsorted(corner.theta[0, j]))
            before, here, after = np.concatenate([[lower[j]], points, [upper[j]]])[place : place + 3]
            lows, highs = np.array([before, here]), np.array([here, after])
            inset = np.maximum(4 * np.spacing(abs(here)), 1e-13 * np.minimum(highs - lows, points[-1] - points[0]))
            open_sides = highs - lows > 2 * inset
            beside = within((lows + inset)[open_sides], (highs - inset)[open_sides], start)
            if (rises := beside.value > corner.value + 1e-12 * (abs(corner.value) + model.n[sample])).any():
                corner = beside.take([np.where(rises, beside.value, -np.inf).argmax()])
            slack = 1e-9 * (abs(corner.value[0]) + model.n[sample])
            stands = corner.value[0] >= failed.value[0] - slack or model.is_spike(failed.theta)[0]
            return corner if stands and corner.found[0] else None
        first, last = tried[max(best - _KEPT, 0)], tried[min(best + _KEPT, len(tried) - 1)]
    return None
