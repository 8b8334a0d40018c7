"""The search for a maximum of a function that has no formula, and so may hide edges, corners, ridges and noise.

The one solver does the climbing. What it finds then has to pass a test on the function's own values.
"""

import contextlib
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from thetahat.errors import ConvergenceError, NoMaximumError, ThetahatError
from thetahat.likelihood.differences import Differences, Function, Line, Measure, Stencil, within
from thetahat.likelihood.model import Objective
from thetahat.likelihood.numerical import NumericalModel
from thetahat.solve import step
from thetahat.solve.estimates import Estimates, estimates
from thetahat.solve.failures import failure
from thetahat.solve.multistart import beyond_valleys
from thetahat.solve.newton import Manner, Solution, maximise
from thetahat.solve.search import NEAR

_SMOOTH = 0.02  # the misfit of a parabola beyond which a point is taken for a corner
_CLEAR = 1e4  # a change that rounding cannot explain, in units of that
_CORNER_DEPTH = 0.01  # how far the function must fall on both sides of a corner, which tells it from noise
_MOST_PINS = 12
_PATIENCE, _MOST_JETS = 16, 150  # evaluations in one climb: without a gain, and in all
_MOST_QUICK = 50
_MOST_TURNS = 4  # of looking for a higher peak


def _impatient(objective: Objective, count: int, patience: int, most: int) -> Objective:
    """The objective of `count` climbs. For one that no longer gains it is NaN, at no cost, and the solver gives up."""
    highs = [[-math.inf] for _ in range(count)]

    def is_going(own: list[float]) -> bool:
        idle = len(own) > patience and own[-1] - own[-patience] < 1e-7 + 1e-12 * abs(own[-1])
        return not idle and len(own) <= most

    def jets(theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        result = np.full((len(theta), 1 + theta.shape[1] * (1 + theta.shape[1])), np.nan)
        if going := [i for i, climb in enumerate(which) if is_going(highs[climb])]:
            result[going] = objective(theta[going], which[going])
        for climb, value in zip(which, result[:, 0].tolist(), strict=True):
            if math.isfinite(value):
                highs[climb].append(max(highs[climb][-1], value))
        return result

    return jets


def _climb(function: Differences, start: np.ndarray, box: np.ndarray, unitless: np.ndarray) -> Solution:
    moved = np.flatnonzero(box[0] < box[1])
    theta, value, only = start[None], function.values(start[None])[0], np.zeros(1, dtype=np.int64)
    while True:  # the solver bounds its steps as if each term were of order 1, which is far from so at a poor start
        size = max(function.size, 1e-3 * abs(value))
        objective = _impatient(lambda at, _: function.jets(at, moved), 1, _PATIENCE, _MOST_JETS)
        found = maximise(objective, theta, only, box[0], box[1], size, unitless)
        theta, value = found.theta, found.value[0]
        if not max(function.size, 1e-3 * abs(value)) < size / 10:
            return found


@dataclass(frozen=True)
class _Ascent:
    """Where a climb ended. `travel` is in coordinates where 1 is a moderate move, and is 0 for any others."""

    theta: np.ndarray
    value: float
    outcome: int
    travel: np.ndarray


class _Opened:
    """Coordinates u around a start: the log of the distance to each bound, so that none is touched.

    With `stretch`, u is the asinh of each unbounded coordinate. A coordinate that starts on a bound stays as it is.
    """

    def __init__(self, model: NumericalModel, function: Function, start: np.ndarray, stretch: bool) -> None:
        self._function, self._start, self._whole = function, start, model.differences.box
        low, high = self._whole
        moves = (low < start) & (start < high)
        self._below, self._above = moves & (low > -np.inf), moves & (high < np.inf)
        self._stretched = moves & stretch & ~self._below & ~self._above
        self._unit = np.maximum(model.scales, np.abs(start) * stretch)
        self.unitless = 1.0 * (self._below | self._above | self._stretched)
        self.box = np.where(self.unitless, [[-np.inf], [np.inf]], self._whole)
        self.scales = np.where(self.unitless, 1, self._unit)

    def coordinates(self, theta: np.ndarray) -> np.ndarray:
        low, high = self._whole
        from_low, from_high = np.log(theta - low), np.log(high - theta)
        u = np.select(
            [self._below & self._above, self._below, self._above], [from_low - from_high, from_low, from_high], theta
        )
        return np.where(self._stretched, np.arcsinh((theta - self._start) / self._unit), u)

    def natural(self, u: np.ndarray) -> np.ndarray:
        (low, high), grown = self._whole, np.exp(u)
        theta = np.where(self._below, low + grown, np.where(self._above, high - grown, u))
        if (both := self._below & self._above).any():
            between = np.where(u < 0, low + (high - low) / (1 + 1 / grown), high - (high - low) / (1 + grown))
            theta = np.where(both, between, theta)
        return np.where(self._stretched, self._start + self._unit * np.sinh(u), theta)

    def values(self, u: np.ndarray) -> np.ndarray:
        (low, high), theta = self._whole, self.natural(u)
        rounded = ((theta <= low) & self._below) | ((theta >= high) & self._above)
        return within(self._whole, self._function, np.where(rounded, np.nan, theta))


def _unbounded(model: NumericalModel, start: np.ndarray, stretch: bool) -> _Ascent:
    """Climb in `_Opened` coordinates."""
    whole = model.differences
    space = _Opened(model, whole.function, start, stretch)
    origin = space.coordinates(start)
    found = _climb(Differences(space.values, space.box, whole.size, space.scales), origin, space.box, space.unitless)
    if found.outcome[0] == step.BAD_START:
        return _Ascent(
            start, float(np.nan_to_num(whole.values(start[None])[0], nan=-np.inf)), step.BAD_START, 0 * start
        )
    travel = np.abs(found.theta[0] - origin) * space.unitless
    return _Ascent(space.natural(found.theta[0]), found.value[0], found.outcome[0], travel)


def _scout(model: NumericalModel, starts: np.ndarray) -> np.ndarray | None:
    """Where quick climbs from all the starts at once get highest, spikes aside, if each of them came to an end.

    They take plain differences of the rough objective, so what they find is only a place to look.
    """
    space = _Opened(model, model.rough, starts[0], stretch=False)
    origins, (count, k) = space.coordinates(starts), starts.shape
    stencil, calls = Stencil(model.differences.free, k), np.zeros(count, dtype=int)

    def differenced(u: np.ndarray, length: float) -> np.ndarray:
        steps = (u + length * space.scales) - u
        values = space.values(np.concatenate(stencil.points(u, steps))).reshape(-1, len(u))
        gradient, hessian = stencil.derivatives(values, steps)
        jets = np.column_stack([values[0], gradient, hessian.reshape(len(u), -1)])
        if length > 1e-6 and (near_edge := np.isfinite(values[0]) & ~np.isfinite(values).all(axis=0)).any():
            jets[near_edge] = differenced(u[near_edge], length / 30)
        return jets

    def jets(u: np.ndarray, which: np.ndarray) -> np.ndarray:
        calls[which] += 1
        return differenced(u, 1e-4)

    objective, size = _impatient(jets, count, _PATIENCE // 4, _MOST_QUICK), model.differences.size
    (lower, upper), which = space.box, np.arange(count)
    ends = maximise(
        objective, origins, which, lower, upper, size, space.unitless, None, count, Manner(cautious=model.is_cautious)
    )
    theta, rivals = space.natural(ends.theta), ends.outcome != step.OUTCLASSED
    if (doubtful := rivals & ~ends.found).any():
        rivals[doubtful] = ~model.is_spike(theta[doubtful])
    unfinished = (calls >= _MOST_QUICK) | (ends.outcome == step.BAD_START)
    return theta[rivals][ends.value[rivals].argmax()] if rivals.any() and not unfinished[rivals].any() else None


def _along(function: Differences, theta: np.ndarray, j: int, places: np.ndarray) -> np.ndarray:
    """The function with coordinate j at each place, and -inf where it is not finite."""
    points = np.tile(theta, (len(places), 1))
    points[:, j] = places
    values = function.values(points)
    return np.where(np.isfinite(values), values, -np.inf)


def _summit(function: Differences, theta: np.ndarray, j: int, reach: float) -> float:
    """The highest place along coordinate j within `reach`, to the last bit: a corner, or the last before an edge."""
    place, tiny = theta[j], 1e-15 * reach
    for _ in range(60):
        places = np.clip(place + reach * np.array([0, -1, -0.75, -0.5, -0.25, 0.25, 0.5, 0.75, 1]), *function.box[:, j])
        values = _along(function, theta, j, places)
        # Next to an edge the values tie in rounding, and the edge itself is wanted.
        ties = np.flatnonzero(values >= values.max() - function.noise(values.max()))
        lost = places[values == -np.inf]
        place = places[ties[np.abs(places[ties] - lost[0]).argmin()] if len(lost) else values.argmax()]
        if (reach := reach / 4) < np.spacing(abs(place)):
            break
    return 0.0 if abs(place) < tiny and _along(function, theta, j, np.zeros(1))[0] > -np.inf else place


def _fall(function: Differences, theta: np.ndarray, j: int, sign: int, line: Line, depth: float) -> float | None:
    """A move of coordinate j over which the function falls steadily by `depth` or ends at once, if there is one."""
    value = function.values(theta[None])[0]
    noise, last = function.noise(value), 0.0
    move = max(4 * np.spacing(abs(theta[j])), line.step * 2.0**-40)
    for rung in range(60):
        fall = value - _along(function, theta, j, np.array([theta[j] + sign * move]))[0]
        if fall == math.inf:
            return sign * move if rung == 0 else None
        # A leap from one float to the next is the side of a spike, unless a parabola fits there.
        if fall < last - 30 * noise or (rung == 0 and fall > 1e-6 + _CLEAR * noise and line.misfit > _SMOOTH):
            return None
        if fall > max(depth, _CLEAR * noise):
            return sign * move
        move, last = 4 * move, max(fall, last)
    return None


def _holds(function: Differences, theta: np.ndarray, held: np.ndarray, pinned: np.ndarray) -> bool:
    """Whether the function falls both ways along each held coordinate, with no slanting way up past a pinned one."""
    if not held.any():
        return True
    lines = dict(zip(function.free.tolist(), function.measure(theta, function.free).axes, strict=True))
    moves: dict[int, list[float]] = {}
    for j, line in lines.items():
        depth = _CORNER_DEPTH if pinned[j] and not line.side else 0
        found = [_fall(function, theta, j, sign, line, depth) if held[j] else sign * line.step for sign in (-1, 1)]
        moves[j] = [move for move in found if move is not None and math.isfinite(move)]
        if len(moves[j]) < 2:
            return False
    value, axes = function.values(theta[None])[0], np.eye(len(theta))
    for i, j in itertools.combinations(moves, 2):
        for a, b in itertools.product(moves[i], moves[j]) if pinned[i] or pinned[j] else ():
            falls = value - function.values(theta + np.array([a * axes[i], b * axes[j], a * axes[i] + b * axes[j]]))
            first, second, both = np.where(np.isfinite(falls), falls, np.inf)
            if not both >= (first + second) / 2:
                return False
    return True


def _is_peak(measure: Measure) -> bool:
    """Whether a parabola that opens downwards fits every way, with its top between the points that it was fitted to."""
    least = 100 * measure.noise
    return math.isfinite(measure.value) and all(
        line.misfit <= _SMOOTH and min(-line.bend, line.fall) > least for line in measure.lines
    )


def _settle(model: NumericalModel, theta: np.ndarray, climbs: int = _MOST_PINS) -> tuple[Solution, np.ndarray]:
    """Climb in the model's own coordinates, pinning any that meet an edge or a corner. Also returns those pinned."""
    function, pinned, seen = model.differences, np.zeros(len(theta), dtype=bool), -math.inf
    for _ in range(climbs):
        box = np.where(pinned, theta, function.box)
        found = _climb(function, theta, box, model.unitless)
        theta = found.theta[0].copy()
        on_bound = (theta == box).any(axis=0)
        moved, held = np.flatnonzero(~on_bound), on_bound & (function.box[0] < function.box[1])
        measure = function.latest  # at a maximum, the last step was far shorter than those of the differences
        if not found.found[0] or measure is None or len(measure.axes) != len(moved):
            measure = function.measure(theta, moved)
        if found.found[0] and _is_peak(measure):
            # A peak that only rounding keeps off a bound is on it.
            touching = np.abs(theta - function.box) < 1e-6 * np.sqrt(found.covariance[0].diagonal())
            if touching.any():
                theta, pinned = np.select(list(touching), list(function.box), theta), pinned | touching.any(axis=0)
                continue
            if _holds(function, theta, held, pinned) and not model.is_open_end(theta):
                return found, pinned
            if not pinned.any() or found.value[0] <= seen + _CLEAR * function.noise(seen):
                break
            pinned[:], seen = False, found.value[0]  # the other coordinates have moved, and the corner with them
            continue
        odd = [
            (j, line)
            for j, line in zip(moved.tolist(), measure.axes, strict=True)
            if line.side or _SMOOTH < line.misfit < math.inf or abs(line.bend) < _CLEAR * measure.noise
        ]
        if not odd:
            break
        j, line = odd[0]
        theta[j], pinned[j] = _summit(function, theta, j, max(line.step, 1e-6 * model.scales[j])), True
    found.outcome[found.found] = step.FLAT
    return found, pinned


def _weakest(function: Differences, measure: Measure) -> np.ndarray:
    """A move of about one step, in the direction in which the function bends down least."""
    steps, move = np.array([line.step for line in measure.axes]), np.zeros(function.box.shape[1])
    scaled = measure.hessian * steps * steps[:, None]
    if len(steps) and np.isfinite(scaled).all():
        move[function.free] = steps * np.linalg.eigh(scaled)[1][:, -1]
    return move


def _running(model: NumericalModel, ascent: _Ascent, start: np.ndarray, measure: Measure) -> np.ndarray:
    """The coordinates in which an ascent was running off, if it was."""
    function, theta, running = model.differences, ascent.theta, np.zeros(len(start), dtype=bool)
    first, *beyond = function.values(np.array([start, *(theta + t * (theta - start) for t in (0.3, 1, 3))]))
    level = all(-30 * measure.noise <= value - measure.value < 1e-5 for value in beyond)
    if level and measure.value > first + _CLEAR * measure.noise:  # it has climbed onto a plateau
        distance = np.abs(theta - start) / model.scales
        running = distance > distance.max() / 10
    for j, line in zip(function.free, measure.axes, strict=True):  # the side of a spike steepens as it narrows
        running[j] |= line.bend > 0 and line.step < 1e-13 * model.scales[j] and line.misfit <= _SMOOTH
    on_corner = any(line.fall > 0 and line.misfit > _SMOOTH and not line.side for line in measure.axes)
    travel = ascent.travel.copy()
    for j in np.flatnonzero(running | (travel > 5)):  # to close in on a bound that is allowed is not to run off
        point = theta.copy()
        point[j] = function.box[int(theta[j] > start[j]), j]
        if np.isfinite(function.values(point[None])[0]) and not model.is_open_end(point):
            travel[j], running[j] = 0, False
    far = travel > max(5, travel.max() / 4)
    return far if far.any() and not on_corner else running


def _is_ridge(model: NumericalModel, theta: np.ndarray, measure: Measure) -> bool:
    """Whether a climb from a little way along the flattest direction ends as high, somewhere else."""
    function, move = model.differences, _weakest(model.differences, measure)
    if not move.any():
        return False
    move *= 0.05 / np.abs(move / model.scales).max()
    for shift in (move, -move):
        other = _climb(function, np.clip(theta + shift, *function.box), function.box, model.unitless)
        level = abs(other.value[0] - measure.value) <= 1e-9 + 100 * measure.noise
        if level and np.abs((other.theta[0] - theta) / model.scales).max() > 0.01:
            return True
    return False


def _diagnosis(model: NumericalModel, ascent: _Ascent, start: np.ndarray) -> ThetahatError:
    """Why an ascent found no maximum. That there is none is said only on evidence."""
    function, theta = model.differences, ascent.theta
    measure = function.measure(theta, function.free)
    subject = f"{model.title} {'posterior' if model.priors else 'likelihood'}"
    before, after = model.natural(np.array([start, theta]))
    cause, advice = model.no_maximum(0)
    opening = f"The {subject} has no maximum: {cause}{', and ' * bool(cause)}"
    if model.is_spike(theta[None])[0]:
        spike = "it is unbounded where the density is infinite at an observation, and no regular peak was found"
        return NoMaximumError(f"{opening}{spike}. {advice}")
    if (running := _running(model, ascent, start, measure)).any():
        moves = [
            f"{model.names[j]} {'grows' if after[j] > before[j] else 'falls'} (past {after[j]:.6g})"
            for j in np.flatnonzero(running)[:5]
        ]
        return NoMaximumError(f"{opening}it keeps rising as {' and '.join(moves)}. {advice}")
    if _is_ridge(model, theta, measure):
        flat = Solution(theta[None], np.array([ascent.value]), np.array([step.FLAT]), np.empty((1, 0, 0)), start[None])
        return failure(model, flat)
    point = ", ".join(f"{model.names[j]}={after[j]:.6g}" for j in function.free[:8])
    return ConvergenceError(
        f"No maximum of the {subject} could be verified: the ascent stalled at {point}, perhaps on noise, or on an "
        f"edge or a corner that involves several parameters at once. {model.advice}"
    )


def _nudged(function: Differences, theta: np.ndarray) -> np.ndarray:
    """A higher point nearby if this one is a trough or a saddle, where a zero gradient gives the solver no lead."""
    measure = function.measure(theta, function.free)
    points = theta + np.outer([4, -4, 256, -256], _weakest(function, measure))
    values = np.nan_to_num(function.values(points), nan=-np.inf, posinf=-np.inf)
    return points[values.argmax()] if values.max() > measure.value + 100 * measure.noise else theta


def _finish(model: NumericalModel, ascent: _Ascent) -> tuple[Solution, np.ndarray] | _Ascent:
    """A verified maximum and its pinned coordinates, or the farthest that a second ascent gets."""
    if ascent.outcome != step.MAXIMUM and model.is_spike(ascent.theta[None])[0]:
        return ascent
    found, pinned = _settle(model, ascent.theta)
    if not found.found[0]:
        farthest = found.theta[0] if found.value[0] > ascent.value + 1e-3 else ascent.theta
        again = _unbounded(model, _nudged(model.differences, farthest), stretch=True)
        if again.value >= ascent.value:
            ascent = replace(again, travel=ascent.travel + again.travel)
            found, pinned = _settle(model, ascent.theta)
    return (found, pinned) if found.found[0] else ascent


def _highest(model: NumericalModel) -> tuple[Solution, np.ndarray]:
    if (place := _scout(model, model.starts()[:, 0])) is not None:
        found, pinned = _settle(model, place, climbs=1)  # corners and hidden edges need the careful climbs
        if found.found[0]:
            return found, pinned
    if isinstance(coarse := model.coarse(), NumericalModel):
        with contextlib.suppress(ThetahatError):
            found, pinned = _settle(model, _highest(coarse)[0].theta[0])
            if found.found[0]:
                return found, pinned
    ascents = [(_unbounded(model, start, stretch=False), start) for start in model.starts()[:, 0]]
    failed: list[tuple[_Ascent, np.ndarray]] = []
    height = -math.inf  # of the first ascent that failed other than in a spike
    for ascent, start in sorted(ascents, key=lambda pair: -pair[0].value):
        if height > -math.inf and (ascent.value < height or ascent.outcome != step.MAXIMUM):
            continue
        end = _finish(model, ascent)
        if not isinstance(end, _Ascent):
            return end
        if model.is_spike(end.theta[None])[0]:
            failed.append((end, start))
        else:
            failed.insert(0, (end, start))
            height = end.value - 1e-6 - 1e-10 * abs(end.value)
    raise _diagnosis(model, *failed[0])


def _higher(model: NumericalModel, found: Solution) -> tuple[Solution, np.ndarray] | None:
    """Another verified peak, from scattered points that a valley parts from the one `found`."""
    starts = beyond_valleys(model, found)
    if not len(starts) or (place := _scout(model, starts)) is None:
        return None
    other, pinned = _settle(model, place, climbs=1)
    differs = abs(other.value[0] - found.value[0]) > 1e-6 + 1e-10 * abs(found.value[0])
    return (other, pinned) if other.found[0] and differs and not model.is_spike(other.theta)[0] else None


def _peaks(model: NumericalModel) -> tuple[Solution, np.ndarray, Solution | None]:
    """The highest peak, its pinned coordinates, and any second peak that matters."""
    (found, pinned), second = _highest(model), None
    for _ in range(_MOST_TURNS):
        with model.far_from_start():
            other = _higher(model, found)
        if other is None:
            break
        if other[0].value[0] < found.value[0]:
            second = other[0] if second is None or other[0].value[0] > second.value[0] else second
            break
        second, (found, pinned) = found, other
    matters = second is not None and (model.priors or second.value[0] > found.value[0] - NEAR)
    return found, pinned, second if matters else None


def search(model: NumericalModel) -> Estimates:
    """The highest verified maximum from the model's starts. An edge that holds it becomes a bound of the model.

    Raises if there is none, or if an ascent that found none got higher, other than into a spike.
    """
    with np.errstate(all="ignore"):
        found, pinned, second = _peaks(model)
        theta, function = found.theta[0], model.differences
        for j in np.flatnonzero(pinned).tolist():
            beside = _along(function, theta, j, theta[j] + np.array([-4, 4]) * np.spacing(abs(theta[j])))
            for bound, value in zip((model.lower, model.upper), beside, strict=True):
                bound[0, j] = theta[j] if value == -np.inf else bound[0, j]
        found.value[0] = function.values(found.theta)[0]
    result = estimates(model, found, second)
    if pinned.any():  # a corner is no bound, but it has no Hessian either
        result.on_edge[0, pinned], result.status[0] = True, "boundary"
        result.cov[0, pinned], result.cov[0, :, pinned] = np.nan, np.nan
    return result
