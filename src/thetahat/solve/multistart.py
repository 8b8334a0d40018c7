"""Further starts, for a likelihood that may have a higher peak than the one that its own starts lead to.

Each function looks in one way, for some samples of a model, and returns the ascents that it made. `base` holds the
(samples, k) coordinates of the best peak so far, or of a start where there is none. Nothing here is random from
one call to the next, and a sample gets the same starts alone as in a batch.
"""

import numpy as np

from thetahat.likelihood.model import Model, unpack
from thetahat.solve import step
from thetahat.solve.ascent import climb
from thetahat.solve.newton import Manner, Solution
from thetahat.solve.rivals import Rivals

_WORK = 2e6  # for one evaluation of all the ascents of a round, in rows times terms of a jet
_FEWEST_CLIMBS, _MOST_CLIMBS = 4, 24
_SCREENED = 6  # candidates for each one that is climbed
_VALLEY_WORK = 80_000  # rows times candidates
_MOST_MOVED = 4  # coordinates that a candidate moves at random, on average
_RUNGS = np.array([0.5, 1.5, 3.0, 5.0, 9.0])  # distances along a coordinate in which 1 is a moderate step
_MOST_MEASURED = 200  # coordinates, beyond which a Hessian costs more than it saves
_CONCAVE_DEPTH = 0.1  # in log-likelihood, for each observation
_STAGES = (0.1, 0.3, 0.6, 1.0)  # shares of the way from a peak to the priors' centres
_MOST_SINGLY = 8  # priors that are each tried alone


def _units(model: Model, base: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """A moderate step in each coordinate: 1, or else one observation's standard error."""
    if model.unitless.all() or base.shape[1] > _MOST_MEASURED:
        return model.unitless + np.zeros(base.shape)
    curvature = unpack(model.objective(base, samples), base.shape[1])[2].diagonal(axis1=1, axis2=2)
    se = np.sqrt(model.n[samples, None] / np.abs(curvature))
    se = np.where(np.isfinite(se) & (se > 0), se, np.abs(base) + (base == 0))
    return np.where(model.unitless > 0, 1.0, se)


def scattered(
    base: np.ndarray,
    units: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    count: int,
    rng: np.random.Generator,
    most_moved: float = _MOST_MOVED,
) -> np.ndarray:
    """(count, samples, k) points, each of which differs from `base` in a few coordinates.

    A coordinate with two bounds may go anywhere between them, and any other up to three `units` away.
    """
    k = base.shape[1]
    shares = rng.random((count, 1, k))
    lots = rng.random((count, 1, k))
    moves = (lots < min(0.75, most_moved / k)) | (lots == lots.min(axis=2, keepdims=True))
    nearby = base + units * (6 * shares - 3)
    nearby = np.where(nearby < lower, 2 * lower - nearby, np.where(nearby > upper, 2 * upper - nearby, nearby))
    towards_ends = np.sin(np.pi / 2 * shares) ** 2  # a small weight is as likely to matter as a middling one
    between = lower + (upper - lower) * towards_ends
    return np.where(moves, np.where(np.isfinite(upper - lower), between, nearby), base)


def _screened(model: Model, candidates: np.ndarray, samples: np.ndarray, count: int) -> np.ndarray:
    """The highest candidates and, since a low one may lie under a high peak, as many from across the rest."""
    total, _, k = candidates.shape
    heights = model.heights(candidates.reshape(-1, k), np.tile(samples, total)).reshape(total, -1)
    possible = np.isfinite(heights)
    ranked = np.argsort(np.where(possible, -heights, np.inf), axis=0, kind="stable")
    half = count // 2
    across = half + np.arange(count - half)[:, None] * np.maximum(possible.sum(axis=0) - half, 0) // (count - half + 2)
    picked = np.concatenate([ranked[:half], np.take_along_axis(ranked, np.minimum(across, total - 1), axis=0)])
    return np.take_along_axis(candidates, picked[:, :, None], axis=0)


def from_candidates(model: Model, base: np.ndarray, samples: np.ndarray, slack: float, turn: int) -> Rivals:
    """Ascents from points at which a few rows are fitted closely, with the other coordinates moved at random."""
    cost = model.rows * (len(model.names) ** 2 + 20)
    most = _MOST_CLIMBS if model.stepping == "newton" else 2 * _FEWEST_CLIMBS  # the others climb one at a time
    count = int(np.clip(_WORK / cost, _FEWEST_CLIMBS, most))
    rng, lower, upper = np.random.default_rng(turn), model.lower[samples], model.upper[samples]
    placed = model.candidates(base, samples, _SCREENED * count, rng)
    moved = scattered(base, _units(model, base, samples), lower, upper, len(placed), rng)
    candidates = np.where(np.isnan(placed), moved, placed).clip(lower, upper)
    starts = _screened(model, candidates, samples, count)
    return Rivals.climbed(model, starts, samples, Manner(slack, cautious=True, scouting=True))


def beyond_valleys(model: Model, peak: Solution) -> np.ndarray:
    """For a batch of one whose derivatives are dear, a few (count, k) starts that are worth an ascent.

    They are scattered points that a valley parts from the peak. A concave objective has none.
    """
    samples, rng, base = np.zeros(1, dtype=np.int64), np.random.default_rng(0), peak.theta
    se = np.sqrt(np.abs(peak.covariance.diagonal(axis1=1, axis2=2)))
    units = np.where(se > 0, se * np.sqrt(model.n[0]), np.abs(base))
    count = int(np.clip(_VALLEY_WORK / model.n[0], 3 * base.size, 48 + base.size))
    placed = model.candidates(base, samples, count, rng)
    # Most lie along one axis, where the others' fit is not spoilt, and at distances from near to far.
    reach = np.geomspace(0.3, 10, len(placed))[:, None, None]
    moved = scattered(base, reach * units, model.lower, model.upper, len(placed), rng, most_moved=1.5)
    candidates = np.where(np.isnan(placed), moved, placed).clip(model.lower, model.upper)[:, 0]
    heights = np.nan_to_num(model.heights(candidates, samples.repeat(len(candidates))), nan=-np.inf, neginf=-np.inf)
    # Near the peak a candidate is high for no good reason, so each is judged by what a parabola would have there.
    distance = (((candidates - base) / np.where(se > 0, se, np.inf)) ** 2).sum(axis=1)
    promising = np.argsort((peak.value - heights) / (1 + distance))[:_FEWEST_CLIMBS]
    candidates, heights = candidates[promising], heights[promising]
    halfway = model.heights(candidates / 2 + base / 2, samples.repeat(len(candidates)))
    return candidates[np.isfinite(heights + halfway) & (heights > halfway + 1e-6 + 1e-10 * np.abs(halfway))]


def _confined(model: Model, starts: np.ndarray, samples: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Rivals:
    """Ascents from (count, samples, k) starts, each within its own bounds as well as the model's."""
    count, _, k = starts.shape
    box = (end.clip(model.lower[samples], model.upper[samples]) for end in (lower, upper))
    starts, lower, upper = (table.swapaxes(0, 1).reshape(-1, k) for table in (starts, *box))
    ends = climb(model, starts, samples.repeat(count), lower, upper, manner=Manner(scouting=True))
    return Rivals.of(model, ends, count)


def along_ladders(model: Model, base: np.ndarray, samples: np.ndarray, slack: float) -> Rivals | None:
    """Cut the range of each scale or shape into stretches, find the top of each, and climb on from the best.

    With its scale confined a likelihood often has one peak, so this finds those that differ by their scales.
    """
    axes = np.flatnonzero((model.restarts > 0) & (model.lower < model.upper).any(axis=0))
    if not len(axes):
        return None
    edges = np.concatenate([-_RUNGS[::-1], _RUNGS])
    stretches = np.delete(np.column_stack([edges[:-1], edges[1:]]), len(_RUNGS) - 1, axis=0)
    along = (axes[:, None] == np.arange(base.shape[1])).repeat(len(stretches), axis=0)[:, None]
    low, high = np.tile(stretches, (len(axes), 1)).T[:, :, None, None]
    starts = base + along * np.where(low > 0, low, high)
    lower, upper = np.where(along, base + low, -np.inf), np.where(along, base + high, np.inf)
    tops = _confined(model, starts, samples, lower, upper).ends
    on_wall = ((tops.theta == lower.swapaxes(0, 1)) | (tops.theta == upper.swapaxes(0, 1))).any(axis=2)
    in_spike = model.is_spike(tops.theta.reshape(-1, base.shape[1])).reshape(on_wall.shape)
    is_peak = np.isin(tops.outcome, (step.MAXIMUM, step.STALLED)) & ~on_wall
    heights = np.where(in_spike & ~is_peak, -np.inf, tops.value)
    ranked = np.lexsort((-heights, ~is_peak))[:, : len(axes) + 1]
    picked = np.column_stack([ranked, heights.argmax(axis=1)])
    is_usable = np.take_along_axis(heights, picked, axis=1) > -np.inf
    if not is_usable.any():
        return None
    starts = np.where(is_usable[:, :, None], np.take_along_axis(tops.theta, picked[:, :, None], axis=1), base[:, None])
    return Rivals.climbed(model, starts.swapaxes(0, 1), samples, Manner(slack, scouting=True))


def priors_conflict(model: Model, peak: Solution, samples: np.ndarray) -> np.ndarray:
    """For each sample, whether the priors and the data disagree enough at this peak for there to be a higher one.

    A higher one would lie where the likelihood is below its own maximum by less than the two give up here together.
    If that is little for each observation, the likelihood is concave there.
    """
    assert model.prior_centres is not None
    theta, k = peak.theta, peak.theta.shape[1]
    if k > _MOST_MEASURED:
        return np.ones(len(samples), dtype=bool)
    at_centres = np.where(np.isnan(model.prior_centres), theta, model.prior_centres)
    here, there = np.split(model.log_prior(np.vstack([theta, at_centres])), 2)
    _, slope, hessian = unpack(model.likelihood(theta, samples), k)
    free = (theta > model.lower[samples]) & (theta < model.upper[samples])
    curvature = np.where(free[:, None] & free[:, :, None], -hessian, np.eye(k))
    curvature += np.eye(k) * (1e-9 * np.abs(curvature) + 1e-300)
    slope = np.where(free, slope, 0)
    pull = np.abs((slope * np.linalg.solve(curvature, slope[:, :, None])[:, :, 0]).sum(axis=1)) / 2
    allowed = np.maximum(1, _CONCAVE_DEPTH * model.n[samples] * model.priors_are_log_concave)
    return ~(peak.found & (pull + np.maximum(there - here, 0) < allowed))


def _suiting(model: Model, given: np.ndarray, base: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """(samples, k) starts with the `given` coordinates that are not NaN, and scales and shapes that suit those."""
    axes = np.diag(model.restarts)[model.restarts > 0]
    shifts = np.concatenate([np.zeros((1, base.shape[1])), *(size * axes for size in (-5, -2, 2, 5))])
    anchors = np.array([base, base * (model.restarts == 0)]) if len(axes) else base[None]
    options = np.where(np.isnan(given), (anchors[:, None] + shifts[:, None]).reshape(-1, *base.shape), given)
    return _screened(model, options.clip(model.lower[samples], model.upper[samples]), samples, 2)[0]


def from_priors_and_data(model: Model, base: np.ndarray, samples: np.ndarray, slack: float) -> Rivals:
    """Ascents from where the priors alone would put their parameters, and from where the data alone would."""
    centres = model.prior_centres
    assert centres is not None
    has_prior = ~np.isnan(centres)
    held = has_prior[None]
    if 1 < has_prior.sum() <= _MOST_SINGLY and model.stepping == "newton":
        held = np.vstack([held, np.diag(has_prior)[has_prior]])
    starts = np.repeat(base[None], len(held), axis=0)
    # In one move a rugged model's other coordinates could be left hopelessly far behind.
    for share in _STAGES if np.any(model.many_peaks) else _STAGES[-1:]:
        moved = [
            _suiting(model, np.where(mask, centres + (1 - share) * (base - centres), np.nan), start, samples)
            for mask, start in zip(held, starts, strict=True)
        ]
        lower, upper = (np.where(held[:, None], moved, end) for end in (-np.inf, np.inf))
        starts = _confined(model, np.array(moved), samples, lower, upper).ends.theta.swapaxes(0, 1)
    if plain := model.without_priors():
        by_data = Rivals.climbed(plain, plain.starts()[:, samples], samples).best()
        is_usable = by_data.outcome != step.BAD_START
        starts = np.concatenate([starts, np.where(is_usable[:, None], by_data.theta, base)[None]])
    return Rivals.climbed(model, starts, samples, Manner(slack, cautious=True))
