"""What theory says beside a simulation: the Cramér-Rao bound, and exact moments."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.distribution import Distribution
from thetahat.inference.information import cramer_rao
from thetahat.inference.quantities import derived
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.univariate import SampleModel
from thetahat.simulation.estimator import Estimator
from thetahat.simulation.scenes import Scene

_CENSORED_ROWS = 200_000


def bound_of_one(scene: Scene, known: Mapping[str, float] | None) -> float:
    """The Cramér-Rao bound times n, with the parameters in `known` taken as known. NaN where it does not apply."""
    truth = scene.truth
    if not isinstance(truth, Distribution):
        return math.nan
    family = truth.family
    fixed = {name: scene.params[name] for name in (*family.defaults, *(known or ()))}
    moving = any(end.symbols & (family.params.keys() - fixed.keys()) for end in family.support.ends)
    if scene.censoring and (moving or family.kink):
        return math.nan
    size = scene.n if np.ndim(scene.trials) else 1
    with np.errstate(all="ignore"), compiling("never"):  # one pass does not repay compiling
        probe = Scene(truth, size, scene.censoring, scene.target)
        sample = probe.draw(np.random.default_rng(0), -(-_CENSORED_ROWS // size) if scene.censoring else 2).sample()
        model = SampleModel(family, sample.take(slice(None)), fixed)
        model.curvature_is_expected = bool(scene.censoring)  # in a sample this large
        theta = model.space.coordinates(np.array([scene.params[name] for name in model.names]))
        if np.isin(theta, model.space.range_coordinates).any():
            ends = (theta == model.space.range_coordinates).any(axis=0)
            if any(on_end and name not in fixed for on_end, name in zip(ends, model.names, strict=True)):
                return math.nan
        try:
            bound = cramer_rao(model, theta, derived(model, scene.target)).item() * model.n[0]
        except DataError:
            return math.nan
    return bound if 0 < bound < math.inf else math.nan


def exact(scenes: Sequence[Scene], given: Any, known: Mapping[str, float] | None) -> list[dict[str, float] | None]:
    """Bias, variance and MSE of one estimator at each size of one truth, where the algebra finds them."""
    scene, options = scenes[0], None
    if isinstance(scene.truth, Distribution) and not scene.censoring and not np.ndim(scene.trials):
        if isinstance(given, str):
            options = {"statistic": given}
        elif isinstance(given, Estimator) and given.method == "mle" and known is not None and given.target is None:
            may_solve = scene.family.closed_form or len(scene.family.params) - len(known) == 1
            true = all(scene.params[name] == value for name, value in known.items())
            options = {"fixed": dict(known), "prior": given.prior} if may_solve and true else None
    if options is None:
        return [None] * len(scenes)
    from thetahat.derivation.exact import exact_moments

    return exact_moments(scene.truth, scene.target, [one.n for one in scenes], **options)  # type: ignore[arg-type]
