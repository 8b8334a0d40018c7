"""An objective for a function that has no formula: its derivatives come from SciPy's rules for differences.

Each step is sized to the function: long enough for the curvature to stand clear of rounding, and short enough for a
parabola to fit. Steps are powers of 2, so they are exact at any offset.
"""

import functools
import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Function = Callable[[np.ndarray], np.ndarray]  # (points, k) coordinates to (points,) values

_SIGNAL = 1e7, 1e11  # the range aimed at for the change that curvature makes over a step, in units of rounding
_PARABOLIC = 2e-3  # the misfit of a parabola, relative to that change, at which the rules are good to about 1e-9
_ENTANGLED = 1e-3  # below this eigenvalue of the scaled Hessian, it is measured again along its own axes
_NOISIEST = 1e7  # times plain rounding; more than this is taken for the shape of the function
_MOST_TRIES = 30
_PROBES = np.array([1, 3, 4, 8, 13, 19, 22, 29])  # uneven, since rounding can repeat along even ones
_OFF_PARABOLA = np.eye(len(_PROBES)) - np.vander(_PROBES, 3) @ np.linalg.pinv(np.vander(_PROBES, 3))


@functools.cache
def _rule(one_sided: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes, and the weights on f(node) - f(0) that give the first and second derivatives at 0."""
    from scipy.differentiate import derivative

    nodes = np.array([0.125, 0.25, 0.5, 1] if one_sided else [-1, -0.5, 0.5, 1])
    # A rule is linear, so its weights are the derivatives that it finds for functions that are 1 at a single node.
    options = {"order": 4, "maxiter": 1, "initial_step": 1.0, "step_factor": 4.0 if one_sided else 2.0}
    first = derivative(
        lambda t, node: 1.0 * (t == node), 0.0, args=(nodes,), step_direction=int(one_sided), **options
    ).df
    return nodes, first, 2 * (first / nodes - first.sum() * first)  # f'' is twice the slope of (f(t) - f(0)) / t


def within(box: np.ndarray, function: Function, points: np.ndarray) -> np.ndarray:
    """The function's values, with NaN and no call for the points outside the (2, k) box."""
    inside = ((points >= box[0]) & (points <= box[1]) & np.isfinite(points)).all(axis=1)
    values = np.full(len(points), np.nan)
    if inside.any():
        values[inside] = function(points[inside])
    return values


class Stencil:
    """Plain central differences in some of k coordinates, for a batch of points. Their steps are not checked."""

    def __init__(self, moved: np.ndarray, k: int) -> None:
        axes, self._moved, self._pairs = np.eye(k)[moved], moved, np.triu_indices(len(moved), 1)
        diagonals = axes[self._pairs[0]] + axes[self._pairs[1]]
        self._offsets = np.concatenate([np.zeros((1, k)), axes, -axes, diagonals, -diagonals])

    def points(self, centre: np.ndarray, step: np.ndarray) -> np.ndarray:
        """(points, m, k), around (m, k) centres. The first are the centres."""
        return centre + self._offsets[:, None] * step

    def derivatives(self, values: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients and Hessians, from the (points, m) values."""
        (m, k), moved, (i, j) = step.shape, self._moved, self._pairs
        change, h, count = (values[1:] - values[0]).T, step[:, moved], len(moved)
        up, down, across = change[:, :count], change[:, count : 2 * count], change[:, 2 * count :]
        gradient, hessian, bend = np.zeros((m, k)), np.zeros((m, k, k)), up + down
        gradient[:, moved], hessian[:, moved, moved] = (up - down) / (2 * h), bend / h / h
        mixed = (across[:, : len(i)] + across[:, len(i) :] - bend[:, i] - bend[:, j]) / (2 * h[:, i]) / h[:, j]
        hessian[:, moved[i], moved[j]] = hessian[:, moved[j], moved[i]] = mixed
        return gradient, hessian


class Line(NamedTuple):
    """The function along one direction. `slope` and `bend` are its derivatives in units of `step`."""

    step: float
    side: int  # 0, or the sign of the only side on which the function is finite
    slope: float
    bend: float  # 0 if it is lost in rounding
    misfit: float  # of a parabola, relative to the bend; 0 if it is lost in rounding
    fall: float  # the least by which the function is lower one step away


class Measure(NamedTuple):
    """Derivatives by the coordinates moved, the line along each, and the lines that the derivatives are from."""

    value: float
    gradient: np.ndarray
    hessian: np.ndarray
    axes: list[Line]
    lines: list[Line]
    noise: float


_NOWHERE = Line(math.nan, 0, math.nan, math.nan, math.inf, math.nan)


def _power_of_two(value: float) -> float:
    return math.ldexp(0.5, math.frexp(value)[1])


class Differences:
    """The `Objective` of a function, which is called only within the (2, k) `box`. `size` is about its number of terms.

    `scales` is a first guess at a moderate move in each coordinate.
    """

    def __init__(self, function: Function, box: np.ndarray, size: float, scales: np.ndarray) -> None:
        self.function, self.box, self.size, self.scales = function, box, size, scales
        self.free = np.flatnonzero(box[0] < box[1])
        self.latest: Measure | None = None  # behind the last jet
        self._recent: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=8)  # points, and the steps that suited them

    def values(self, points: np.ndarray) -> np.ndarray:
        return within(self.box, self.function, points)

    def noise(self, value: float) -> float:
        """The rounding error to expect in a value."""
        return 1e-15 * (abs(value) + self.size)

    def _probe(self, theta: np.ndarray, moved: np.ndarray, steps: np.ndarray) -> tuple[float, float]:
        """The value, and its noise over moves too small to bend the function. Cancellation can make that large."""
        grain, move = np.spacing(np.abs(theta[moved])), np.zeros(len(theta))
        move[moved] = grain + np.where(steps < 1e20 * grain, np.floor(1e-6 * steps / grain) * grain, 1e-6 * steps)
        move[theta > self.box[1] - _PROBES[-1] * move] *= -1
        values = self.values(theta + np.append(0, _PROBES)[:, None] * move)
        value, wobble = float(values[0]), 2 * float(np.abs(_OFF_PARABOLA @ (values[1:] - values[1])).max())
        return value, min(max(self.noise(value), wobble if wobble < math.inf else 0), _NOISIEST * self.noise(value))

    def _read(self, theta: np.ndarray, value: float, noise: float, moves: np.ndarray, sides: np.ndarray) -> list[Line]:
        """One line of step 1 along each move, on the given side if it is one-sided. Turns from where values end."""
        nodes = np.where(sides[:, None], sides[:, None] * _rule(True)[0], _rule(False)[0])
        changes = self.values((theta + nodes[:, :, None] * moves[:, None]).reshape(-1, len(theta))) - value
        lines = []
        for move, side, change in zip(moves, sides.tolist(), changes.reshape(-1, 4), strict=True):
            finite = np.isfinite(change)
            if finite.all():
                t, first, second = _rule(bool(side))
                slope, bend = float(first @ change), float(second @ change)
                error, rounding = (
                    float(np.abs(change - t * (slope + bend * t / 2)).max()),
                    noise * (300 if side else 10),
                )
                misfit = 0 if error <= rounding else error / (abs(bend) + 0.01 * abs(slope) + rounding)
                slope, bend = (0 if abs(slope) <= rounding / 10 else slope), (0 if abs(bend) <= rounding else bend)
                lines.append(
                    Line(1, side, slope * (side or 1), bend, misfit, -max(change[3], change[3 if side else 0]))
                )
            elif not side and (finite[:2].all() or finite[2:].all()):
                lines += self._read(theta, value, noise, move[None], np.array([-1 if finite[:2].all() else 1]))
            else:
                lines.append(_NOWHERE)
        return lines

    def _lines(self, theta: np.ndarray, value: float, noise: float, moves: np.ndarray, steps: np.ndarray) -> list[Line]:
        """The best line along each move, searched from these multiples of it."""
        least = 16 * np.min(np.spacing(np.abs(theta)) / np.abs(moves), axis=1)
        steps, ceilings = np.maximum(steps, least), np.full(len(moves), math.inf)
        best, left = [_NOWHERE] * len(moves), list(range(len(moves)))
        for _ in range(_MOST_TRIES):
            steps[left] = [_power_of_two(step) for step in steps[left]]
            lines = self._read(theta, value, noise, moves[left] * steps[left, None], np.zeros(len(left), dtype=int))
            going = []
            for i, line in zip(left, lines, strict=True):
                signal, step = abs(line.bend) / noise, steps[i]
                if line is not _NOWHERE and line.misfit <= max(best[i].misfit, _PARABOLIC):
                    best[i] = line._replace(step=step)
                if line.misfit > _PARABOLIC or signal > _SIGNAL[1]:
                    ceilings[i] = step
                    shrink = min(
                        0.5, _PARABOLIC / line.misfit if line.misfit else 1, math.sqrt(_SIGNAL[1] / 10 / (signal + 1))
                    )
                    steps[i] = max(step * max(shrink, 2.0**-10 if line.misfit > 0.1 else 0), least[i])
                elif signal < _SIGNAL[0] and abs(line.slope) < 1e13 * noise and step < 2.0**100:
                    grow = min(math.sqrt(100 * _SIGNAL[0] / (signal + 1)), _PARABOLIC / (line.misfit + 1e-9), 2.0**10)
                    steps[i] = max(step, min(step * grow, math.sqrt(step) * math.sqrt(ceilings[i])))
                if _power_of_two(steps[i]) != step:
                    going.append(i)
            if not (left := going):
                break
        return best

    def _hessian(
        self, theta: np.ndarray, value: float, noise: float, moves: np.ndarray, lines: list[Line]
    ) -> np.ndarray:
        """In units of the lines' steps, from the bend along the sum of each two moves."""
        steps, sides, _, bends = np.array(lines).T[:4]
        hessian, (i, j) = np.diag(bends), np.triu_indices(len(moves), 1)
        signs = np.where(sides < 0, -1.0, 1.0)
        moves = moves * (steps * signs)[:, None]
        for shrink in (1, 2.0**-3, 2.0**-7):  # a slanting edge can cut off a corner that both moves stay clear of
            if len(i):
                one_sided = ((sides[i] != 0) | (sides[j] != 0)).astype(int)
                across = self._read(theta, value, noise, shrink * (moves[i] + moves[j]), one_sided)
                bend = np.array([line.bend for line in across]) / shrink**2
                hessian[i, j] = hessian[j, i] = signs[i] * signs[j] * (bend - bends[i] - bends[j]) / 2
                i, j = i[np.isnan(bend)], j[np.isnan(bend)]
        # A bend lost in rounding says that the function is straight there, and small mixed terms are rounding too.
        return np.where((np.outer(bends, bends) == 0) & (np.abs(hessian) < 1e3 * noise), 0, hessian)

    def _first_steps(self, theta: np.ndarray) -> np.ndarray:
        known = list(self._recent)
        if not known:
            return 1e-3 * self.scales
        return min(known, key=lambda pair: np.abs((pair[0] - theta) / pair[1]).max())[1].copy()

    def measure(self, theta: np.ndarray, moved: np.ndarray) -> Measure:
        """The derivatives at (k,) coordinates by those in `moved`. They are NaN if they cannot be found."""
        count, first = len(moved), self._first_steps(theta)
        axes, moves = [_NOWHERE] * count, np.eye(len(theta))[moved]
        value, noise = self._probe(theta, moved, first[moved])
        if math.isfinite(value) and count:
            axes = self._lines(theta, value, noise, moves, first[moved])
        if not count or any(line is _NOWHERE for line in axes):
            return Measure(value, np.full(count, np.nan), np.full((count, count), np.nan), axes, axes, noise)
        steps, sides, slopes, bends = np.array(axes).T[:4]
        first[moved] = np.where(bends == 0, np.minimum(steps, first[moved]), steps)
        self._recent.append((theta.copy(), first))
        lines, hessian, back = axes, self._hessian(theta, value, noise, moves, axes), np.diag(1 / steps)
        if len(inner := np.flatnonzero((sides == 0) & (bends != 0))) > 1 and np.isfinite(hessian).all():
            unit, turn = np.abs(bends[inner]) ** -0.5, np.eye(count)
            sizes, vectors = np.linalg.eigh(hessian[np.ix_(inner, inner)] * np.outer(unit, unit))
            if np.abs(sizes).min() < _ENTANGLED:
                turn[np.ix_(inner, inner)] = vectors.T * unit / unit.max()
                turned = turn * steps @ moves
                grain = np.spacing(np.abs(theta[moved])) / steps  # these moves are not exact
                noise += float(grain @ (np.abs(slopes) + np.abs(bends) * grain))
                again = self._lines(theta, value, noise, turned, np.ones(count))
                if all(line is not _NOWHERE for line in again):
                    lines, hessian = again, self._hessian(theta, value, noise, turned, again)
                    back = back @ np.linalg.inv(turn) / [line.step for line in lines]
        gradient = back @ [line.slope for line in lines] if np.isfinite(hessian).all() else np.full(count, np.nan)
        return Measure(value, gradient, back @ hessian @ back.T, axes, lines, noise)

    def slopes_of_terms(self, terms: Callable[[np.ndarray], np.ndarray], theta: np.ndarray) -> np.ndarray:
        """(terms, k) gradients of the function's terms at (k,) coordinates, by the steps that suit their sum."""
        centre = terms(theta)
        slopes = np.zeros((len(centre), len(theta)))
        for j, line in zip(self.free, self.measure(theta, self.free).axes, strict=True):
            if line is _NOWHERE:
                slopes[:, j] = np.nan
                continue
            nodes, weights, _ = _rule(bool(line.side))
            step = line.step * (line.side or 1)
            for node, weight in zip(nodes, weights, strict=True):
                moved = theta.copy()
                moved[j] += node * step
                slopes[:, j] += weight * (terms(moved) - centre) / step
        return slopes

    def jets(self, theta: np.ndarray, moved: np.ndarray) -> np.ndarray:
        k = theta.shape[1]
        jets = np.zeros((len(theta), 1 + k + k * k))
        with np.errstate(all="ignore"):
            for point, jet in zip(theta, jets, strict=True):
                self.latest = self.measure(point, moved)
                jet[0], jet[1 + moved], jet[1 + k + k * moved[:, None] + moved] = self.latest[:3]
        return jets

    def __call__(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        return self.jets(theta, self.free)
