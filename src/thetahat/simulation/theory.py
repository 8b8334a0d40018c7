"""What theory says beside a simulation: the Cramér-Rao bound, and exact moments."""

import functools
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.distribution import Distribution
from thetahat.kernels.tiers import compiling
from thetahat.simulation.fits import SampleFit
from thetahat.simulation.outcomes import Method
from thetahat.simulation.scenes import Scene
from thetahat.simulation.statistics import Statistic
from thetahat.simulation.tally import Plan

_SECONDS_EACH, _SECONDS_IN_ALL = 3.0, 8.0  # for the algebra


def bounds(plans: Sequence[Plan]) -> Iterator[list[float]]:
    """For each size of one truth, the Cramér-Rao bound of each estimator. NaN where it does not apply."""

    @functools.cache
    def bound(scene: Scene, known: frozenset[str]) -> float:
        if scene is not plans[0].scene and type(scene) is Scene:  # alike observations add their information
            return bound(plans[0].scene, known) * plans[0].scene.n / scene.n
        try:
            with np.errstate(all="ignore"), compiling("never"):  # one pass does not repay compiling
                found = scene.information_bound(known)
        except DataError:
            return math.nan
        return found if 0 < found < math.inf else math.nan

    for plan in plans:
        yield [bound(plan.scene, frozenset(method.known or ())) for method in plan.methods]


def _question(scene: Scene, method: Method) -> dict[str, Any] | None:
    """What to ask `exact_moments`, unless it is plain that there is no formula."""
    if not isinstance(scene.truth, Distribution) or scene.censoring or np.ndim(scene.trials):
        return None
    if isinstance(method, Statistic):
        return {"statistic": method.text}
    if not isinstance(method, SampleFit) or method.known is None or method.spec.method != "mle":
        return None
    may_solve = scene.family.closed_form or len(scene.family.params) - len(method.known) == 1
    true = method.target == scene.target and all(scene.params[name] == one for name, one in method.known.items())
    return {"fixed": dict(method.known), "prior": method.spec.prior} if may_solve and true else None


def exact(plans_by_truth: Sequence[Sequence[Plan]]) -> list[dict[str, float] | None]:
    """Bias, variance and MSE for each row of a study, where the algebra finds them in time."""
    questions = [[_question(plans[0].scene, method) for method in plans[0].methods] for plans in plans_by_truth]
    if not any(map(any, questions)):
        return [None for plans in plans_by_truth for plan in plans for _ in plan.methods]
    from thetahat.derivation.exact import exact_moments

    found: list[dict[str, float] | None] = []
    deadline = time.monotonic() + _SECONDS_IN_ALL
    for plans, own in zip(plans_by_truth, questions, strict=True):
        scene, sizes, each = plans[0].scene, [plan.scene.n for plan in plans], []
        for question in own:
            seconds = min(deadline - time.monotonic(), _SECONDS_EACH)
            if question and seconds > 0:
                each.append(exact_moments(scene.truth, scene.target, sizes, time_limit=seconds, **question))
            else:
                each.append([None] * len(sizes))
        found += [one for by_size in zip(*each, strict=True) for one in by_size]
    return found
