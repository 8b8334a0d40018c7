"""Find a model's highest peak: climb from its own starts, and look further wherever there may be a higher one."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thetahat.likelihood.model import Model
from thetahat.solve import multistart, step
from thetahat.solve.ascent import climb
from thetahat.solve.influence import undetermined
from thetahat.solve.newton import Manner, Solution
from thetahat.solve.rivals import Rivals, margin

NEAR = 5.0  # a second peak within this much of the first's log-likelihood is one that the data hardly rule out
_MOST_TURNS = 6  # of climbing from new candidates, which goes on while it finds higher peaks
_RUGGED_TURNS = 2  # further turns without a gain, where several peaks were found or none
_AT_ONCE = 256  # samples of a batch that are searched widely together
_SAMPLING_ERROR = 4.0  # of the difference between two peaks on a subsample, for each root of its rows

# From (count, k) coordinates near peaks of a batch of one, the ascents that finish them.
Polish = Callable[[np.ndarray], Rivals]


class Peaks(NamedTuple):
    """For each sample its maximum, or the outcome that says why there is none; and the next highest peak, if any."""

    best: Solution
    second: Solution | None = None


def _looks_widely(model: Model, known: Rivals, samples: np.ndarray, starts: np.ndarray, slack: float) -> Rivals:
    """The shortlist of these samples after the wider search. `starts` are the model's own for them."""
    known, origins = known.shortlist(), itertools.cycle(starts)

    def extend(rows: np.ndarray, look: Callable[..., Rivals | None], *more: int, afresh: bool = False) -> np.ndarray:
        """Look further for the rows in a mask, and return the mask of those that then have a higher answer.

        The look is around the best peak, unless there is none or it is made `afresh`, around another of the starts.
        """
        rises = np.zeros(len(rows), dtype=bool)
        if not rows.any():
            return rises
        before = known.best()
        base = np.where(before.found[:, None] & (not afresh), before.theta, next(origins))[rows]
        if new := look(model, base, samples[rows], slack, *more):
            new.resume_leader(samples[rows], known.floor()[rows])
            known.ends.put(rows, known.take(rows).joined(new).shortlist().ends)
            after = known.best()
            rises = after.found & (~before.found | (after.value > before.value + 100 * margin(before.value)))
        return rises

    expected = np.broadcast_to(model.many_peaks, len(model.n))[samples]
    unsettled = ~known.best().found & ~expected  # candidates are scattered along the scales too, if less far
    if model.prior_centres is not None:
        extend(expected | multistart.priors_conflict(model, known.best(), samples), multistart.from_priors_and_data)
        unsettled |= known.disagree()
    extend(unsettled, multistart.along_ladders)
    going = model.has_candidates & (expected | known.disagree() | ~known.best().found)
    for turn in range(_MOST_TURNS):
        if not going.any():
            break
        rises = extend(going, multistart.from_candidates, turn, afresh=1 < turn < model.least_turns)
        is_rugged = known.disagree() | (expected & ~known.best().found)
        going &= rises | (is_rugged & (turn < _RUGGED_TURNS)) | (turn + 1 < model.least_turns)
    return known


def _needs_more(model: Model, first: Rivals) -> np.ndarray:
    """For each sample, whether the ascents from the model's own starts leave room for a higher peak."""
    best, expected = first.best(), model.many_peaks
    if model.prior_centres is not None:
        expected = expected | multistart.priors_conflict(model, best, np.arange(len(model.n)))
    if first.count == 1:
        return expected | ~best.found
    # Where several starts were tried and the best levels off, the family's own limit has been found.
    return expected | np.where(best.found, first.disagree(), best.outcome != step.LEVELS_OFF)


def _from_starts(model: Model, slack: float) -> Rivals:
    samples, starts = np.arange(len(model.n)), model.starts()
    if (held := model.known_maximum()) is not None:
        lower, upper = (np.where(held, starts[0], bound) for bound in (model.lower, model.upper))
        return Rivals.of(model, climb(model, starts[0], samples, lower, upper), 1)
    rivals = Rivals.climbed(model, starts, samples, Manner(slack, model.is_cautious))
    if (is_unsure := _needs_more(model, rivals)).any():
        first, rivals, unsure = rivals, rivals.shortlist(), np.flatnonzero(is_unsure)
        for some in np.array_split(unsure, len(unsure) // _AT_ONCE + 1):
            rivals.ends.put(some, _looks_widely(model, first.take(some), some, starts[:, some], slack).ends)
    return rivals


def _from_coarse(model: Model, slack: float, polish: Polish | None) -> Rivals | None:
    """Ascents on all the rows, from each end on a few of them that may prove the highest."""
    if (coarse := model.coarse()) is None:
        return None
    doubt = _SAMPLING_ERROR * coarse.n[0] / np.sqrt(coarse.rows)
    rough = explore(coarse, doubt)
    ends = (rough if rough.count == 1 else rough.shortlist()).ends.take(0)
    if not ends.found[0]:
        return None
    starts = ends.theta[ends.value >= ends.value[0] - doubt]
    rivals = polish(starts) if polish else Rivals.climbed(model, starts[:, None], np.arange(1), Manner(slack))
    best = rivals.best()
    return rivals if best.found[0] and not model.on_ridge(best.covariance)[0] else None


def explore(model: Model, slack: float = 0.0, polish: Polish | None = None) -> Rivals:
    """The ascents that reached each sample's highest peak, and any others within `slack` of it."""
    return _from_coarse(model, slack, polish) or _from_starts(model, slack)


def _answer(rivals: Rivals) -> Solution:
    best = rivals.best()
    is_one_of_many = rivals.model.on_ridge(best.covariance)
    if rivals.model.is_truncated:
        is_one_of_many = is_one_of_many | undetermined(rivals.model, best)
    if is_one_of_many.any():
        best = best._replace(outcome=np.where(best.found & is_one_of_many, step.FLAT, best.outcome))
    return best


def judged(rivals: Rivals) -> Peaks:
    """The answer, and the second peak where it matters: if it is nearly as high, or is a prior's doing."""
    second, best = rivals.runner_up(), _answer(rivals)
    if second is not None and not rivals.model.priors:
        second.outcome[second.value < best.value - NEAR] = step.OUTCLASSED
    return Peaks(best, second)


def peaks(model: Model) -> Peaks:
    """What `find` gives, with any second peak that matters."""
    with np.errstate(all="ignore"):
        return judged(explore(model))


def find(model: Model) -> Solution:
    """The maximum for each sample of the model, or the outcome that says why there is none."""
    with np.errstate(all="ignore"):
        return _answer(explore(model))
