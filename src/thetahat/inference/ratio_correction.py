"""Skovgaard's (2001) correction of the likelihood ratio statistic. With one degree of freedom it is r* squared."""

import functools
from typing import NamedTuple

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import Domain, Family
from thetahat.families.facts import Restriction
from thetahat.families.links import Link
from thetahat.inference.information import information
from thetahat.inference.local import Local
from thetahat.inference.modified import cox_reid_statistic
from thetahat.inference.nesting import at_zero, counterparts, in_smaller, projected
from thetahat.inference.peak import Peak
from thetahat.inference.plan import HARMFUL, WORK, Method, choose
from thetahat.inference.rays import Rays
from thetahat.inference.targets import WORKING, Linear
from thetahat.kernels.rows import evaluate
from thetahat.likelihood.model import ONLY_SAMPLE, unpack
from thetahat.likelihood.regression.answers import RegressionAnswers
from thetahat.solve.newton import maximise

_LEAST_STATISTIC = 1e-5  # below it the correction is 0 / 0
_MOST_CELLS = 5e7  # rows times coordinates: the smaller model's columns are held whole
_SIMULATED_ROWS = 20_000
_FEW = 4000  # observations, up to which every interval has r*
_LARGEST_SHIFT = 0.75  # of the root, for each parameter tested: a larger one means that the expansion has broken down


class _Subspace(NamedTuple):
    """The smaller model in the larger one's coordinates: `point` plus any combination of the rows of `directions`."""

    point: np.ndarray
    directions: np.ndarray


@functools.lru_cache(maxsize=256)
def _coordinate(domain: Domain | Link, value: float) -> float:
    return float(evaluate(domain.coordinate(WORKING), {WORKING.value: value}))


def _of_sample(large: Peak, held: dict[str, float]) -> _Subspace:
    model, point = large.model, large.theta[0].copy()
    for name, value in held.items():
        point[model.names.index(name)] = _coordinate(model.family.params[name], value)
    free = [j for j in large.free if model.names[j] not in held]
    return _Subspace(point, np.eye(len(point))[free])


def _of_regression(small: Peak, large: Peak, rule: Restriction, held: dict[str, float]) -> _Subspace:
    model, inner = large.model, small.model
    assert isinstance(model, RegressionAnswers)
    sources, point = counterparts(inner, model, rule), at_zero(model)
    directions: list[np.ndarray] = []
    base, fitted = model.predictors(point), model.predictors(large.theta[0])
    for a in range(model.modelled):
        level, moves = np.full(model.rows, fitted[a].mean()), np.ones((1, model.rows))
        if a in sources and isinstance(inner, RegressionAnswers):
            b, sign = sources[a]
            free = (inner.lower[0] < inner.upper[0])[inner.spans[b]]
            level, moves = sign * inner.predictors(small.theta[0])[b], inner.designs[b].times(np.eye(len(free))[free])
        elif model.linking and isinstance(own := in_smaller(inner, model, rule, model.predictor_names[a]), int | float):
            link = model.linking.links[model.predictor_names[a]]
            level, moves = np.full(model.rows, _coordinate(link, own)), moves[:0]
        found = projected(model, a, np.vstack([level - base[a], moves]))[0]
        point += found[0]
        directions.extend(found[1:])
    for j, domain in model.domains.items():
        if (name := model.names[j]) in held:
            point[j] = _coordinate(domain, held[name])
        elif name not in model.fixed:
            point[j] = large.theta[0, j]
            directions.append(np.eye(len(point))[j])
    return _Subspace(point, np.reshape(directions, (-1, len(point))))


def _maximum_within(large: Peak, null: _Subspace) -> np.ndarray:
    """(1, k) coordinates."""
    model, k, count = large.model, len(null.point), len(null.directions)
    if not count:
        return null.point[None]
    if model.kind != "regression":  # the directions are axes, so bounds can hold the others
        lower, upper = (np.where(null.directions.any(axis=0), end, null.point) for end in (-np.inf, np.inf))
        return maximise(model.likelihood, null.point[None], ONLY_SAMPLE, lower, upper, model.n, model.unitless).theta

    def objective(steps: np.ndarray, which: np.ndarray) -> np.ndarray:
        value, score, hessian = unpack(model.likelihood(null.point + steps @ null.directions, which), k)
        hessian = null.directions @ hessian @ null.directions.T
        return np.column_stack([value, score @ null.directions.T, hessian.reshape(len(value), -1)])

    unitless = 1.0 * (np.abs(null.directions) @ model.unitless > 0)
    found = maximise(objective, np.zeros((1, count)), ONLY_SAMPLE, -np.inf, np.inf, model.n, unitless)
    return null.point + found.theta @ null.directions


def _log_determinants(*matrices: np.ndarray) -> np.ndarray:
    signs, values = np.linalg.slogdet(np.array(matrices))
    return np.where(signs > 0, values, np.nan)


def _log_ratio(large: Peak, theta: np.ndarray, jets: np.ndarray, directions: np.ndarray, statistic: float) -> float:
    """The logarithm of Skovgaard's rho, at the (1, k) maximum of the smaller model. NaN where it is undefined."""
    model, free, scale = large.model, large.free, large.scale[0]
    if (tangent := model.tangent(theta, large.theta, ONLY_SAMPLE)) is None:
        return np.nan
    _, score, hessian = unpack(jets, len(scale))
    pairs, units = (free[:, None], free), np.outer(scale, scale)
    score, change, within = (score[0] * scale)[free], (tangent[0][0] * scale)[free], (directions / scale)[:, free]
    slopes, top_slopes, curvature = ((matrix[0] * units)[pairs] for matrix in (tangent[1], tangent[2], -hessian))
    correlation = (large.cov[0] / units)[pairs]
    df = len(free) - len(within)
    # The expected information counts only by its shape among the parameters tested, so for one of them not at all.
    expected = (information(model, theta[0], _SIMULATED_ROWS) * units)[pairs] if df > 1 else np.eye(len(free))
    of_expected, of_correlation, of_top, of_slopes = _log_determinants(expected, correlation, top_slopes, slopes)
    expected_within, observed_within = _log_determinants(within @ expected @ within.T, within @ curvature @ within.T)
    by_score, by_change = np.linalg.solve(np.array([expected, slopes]), np.array([score, change])[:, :, None])[:, :, 0]
    roots = of_expected - expected_within + observed_within + of_correlation
    roots += df * np.log(score @ by_score) - (df - 2) * np.log(statistic)
    return float(roots / 2 + of_top - of_slopes - np.log(-score @ by_change))


def _is_needed(large: Peak) -> bool:
    """Whether the interval of any coordinate would be corrected."""
    if large.model.n[0] <= _FEW:
        return True
    if large.model.rows * len(large.free) > _MOST_CELLS:
        return False
    axes = [Linear(weights, 0.0, WORKING) for weights in np.eye(large.theta.shape[1])[large.free]]
    return bool((choose(Local(large, axes), "auto", np.inf) >= Method.R_STAR).any())


def corrected_root(
    small: Peak, large: Peak, rule: Restriction, held: dict[str, float], statistic: float
) -> float | None:
    """The root whose square follows chi-squared closely in small samples, or None if none is defined or needed."""
    model = large.model
    has_formula = model.has_sample and (model.kind == "regression" or isinstance(model.family, Family))
    regular = has_formula and model.smooth and small.interior[0] and large.interior[0]
    with np.errstate(all="ignore"):
        if not (regular and statistic > _LEAST_STATISTIC and _is_needed(large)):
            return None
        null = _of_regression(small, large, rule, held) if model.kind == "regression" else _of_sample(large, held)
        if len(null.directions) != len(small.free):  # the smaller model is curved in these coordinates
            return None
        theta = _maximum_within(large, null)
        jets = model.likelihood(theta, ONLY_SAMPLE)
        if not abs(jets[0, 0] - small.top[0]) < 1e-4 * statistic:
            return None
        try:
            shift = _log_ratio(large, theta, jets, null.directions, statistic) / np.sqrt(statistic)
        except (np.linalg.LinAlgError, DataError):  # the information is singular or does not exist
            return None
    # Many parameters stretch the root, and add their bias to it.
    stretch, bias = min(len(large.free) / model.n[0], 0.5), len(small.free) / np.sqrt(model.n[0])
    trusted = _LARGEST_SHIFT * (len(large.free) - len(small.free)) + stretch * np.sqrt(statistic) + bias
    return float(np.sqrt(statistic) - shift) if abs(shift) < trusted else None


def root_from_edge(
    small: Peak, large: Peak, rule: Restriction, held: dict[str, float], statistic: float
) -> tuple[float, str] | None:
    """For one parameter held on its edge: a root that is nearly standard normal, and its method, if one is needed.

    That is where the plain root would reject too often, or where the parameter's interval is a modified profile. Many
    coefficients can make counts look so little dispersed that the estimate is itself on the edge.
    """
    model, ((name, value),) = large.model, held.items()
    if name not in model.names or not isinstance(model.family, Family) or not model.smooth:
        return None
    axis = Linear(np.eye(len(model.names))[model.names.index(name)], 0.0, WORKING)
    with np.errstate(all="ignore"):
        if not np.isfinite(edge := _coordinate(model.family.params[name], value)):
            return None
        is_crowded = choose(Local(large, [axis]), "auto", WORK)[0, 0] == Method.MODIFIED
        modified = cox_reid_statistic(Rays(large, [axis], ONLY_SAMPLE, ONLY_SAMPLE), 0, edge) if is_crowded else None
    if modified is not None:
        return (np.sqrt(modified) if modified else -np.inf), "modified profile"
    root = corrected_root(small, large, rule, held, statistic)
    return (root, "r*") if root is not None and np.sqrt(statistic) - root > HARMFUL else None
