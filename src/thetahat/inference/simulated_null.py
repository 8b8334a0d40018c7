"""The likelihood ratio's law where a parameter exists only under the alternative, and no chi-squared law applies."""

import numpy as np

from thetahat.errors import ConvergenceError
from thetahat.families.base import Family
from thetahat.families.facts import Restriction
from thetahat.inference.blocks import generator, root_seed, whole_number
from thetahat.inference.nesting import formulas_on_edges
from thetahat.inference.peak import Peak
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.model import ONLY_SAMPLE, Model
from thetahat.progress import progress
from thetahat.solve.estimates import maximum

_PROBE = 0.37  # a move in a coordinate, by which to see whether it matters
_BLOCK = 50
_ENOUGH = 50  # replicates that exceed the statistic: the p-value is then known to a seventh of itself
_MOST_DRAWS = 10  # for each replicate wanted
_FEWEST = 19


def _is_level(model: Model, theta: np.ndarray, j: int, others: list[float]) -> bool:
    """Whether moving coordinate j to one of the `others` leaves the likelihood as it is."""
    points = np.tile(theta, (1 + len(others), 1))
    points[1:, j] = others
    values = model.likelihood(points, ONLY_SAMPLE.repeat(len(points)))[:, 0]
    return bool((np.abs(values[1:] - values[0]) <= 1e-12 * (abs(values[0]) + model.n[0])).any())


def without_effect(small: Peak, large: Peak, rule: Restriction, held: dict[str, float]) -> list[str]:
    """What the larger model estimates but has no effect in the smaller, like the place of a peak of height 0."""
    inner, outer = small.model, large.model
    found = [f"the formula for {name}" for name in formulas_on_edges(inner, outer, rule)]
    with np.errstate(all="ignore"):
        if outer.kind == "function" and set(outer.names) <= set(inner.names):
            theta = small.theta[0, [inner.names.index(name) for name in outer.names]]
            for name in held:
                j = outer.names.index(name)
                if large.theta[0, j] != theta[j] and _is_level(outer, theta, j, [large.theta[0, j]]):
                    found.append(name)
        elif isinstance(inner.family, Family) and not inner.family.built_in:
            theta = small.theta[0]
            for name in (name for name in inner.fixed if name not in outer.fixed):
                j = inner.names.index(name)
                if _is_level(inner, theta, j, [theta[j] - _PROBE, theta[j] + _PROBE]):
                    found.append(name)
    return found


def simulated_pvalue(small: Peak, large: Model, statistic: float, reps: int, seed: int | None) -> tuple[float, int]:
    """The p-value, and the number of replicates behind it. It stops once it is plainly large (Besag and Clifford).

    Like the data, a replicate counts only if both models have a maximum for it.
    """
    reps, root = whole_number(reps, "reps", _FEWEST), root_seed(seed)
    exceeds = np.empty(0, dtype=bool)
    with np.errstate(all="ignore"), compiling("always"), progress("Simulating the null", reps) as advance:
        for block in range(-(-_MOST_DRAWS * reps // _BLOCK)):
            for null in small.model.simulations(small.theta[0], 0, generator(root, block), _BLOCK):
                gains = 2 * (maximum(large.on_replicates(null.sample)).loglik - maximum(null).loglik)
                exceeds = np.append(exceeds, gains[~np.isnan(gains)] >= statistic)[:reps]
                advance(int(np.isfinite(gains).sum()))
            if len(exceeds) == reps or exceeds.sum() >= _ENOUGH:
                break
    if len(exceeds) < _FEWEST:
        raise ConvergenceError(
            f"The null distribution must be simulated, but the larger model has a maximum for only {len(exceeds)} of "
            f"{_MOST_DRAWS * reps} samples from the smaller. Raise reps, or bound or fix some of its parameters."
        )
    return (1 + int(exceeds.sum())) / (1 + len(exceeds)), len(exceeds)
