"""A regression's maximum, found in few passes over large data, or the error that says why there is none."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable

import numpy as np

from thetahat.errors import ConvergenceError, NoMaximumError, ThetahatError
from thetahat.kernels.blas import one_thread
from thetahat.kernels.rows import evaluate
from thetahat.likelihood.model import ONLY_SAMPLE, unpack
from thetahat.likelihood.regression.design import MOST_DENSE
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.likelihood.regression.squares import compressed
from thetahat.solve import step
from thetahat.solve.ascent import climb
from thetahat.solve.estimates import Estimates, estimates
from thetahat.solve.failures import failure
from thetahat.solve.lasso_path import along_path
from thetahat.solve.newton import Solution
from thetahat.solve.rivals import Rivals
from thetahat.solve.search import Peaks, explore, find, judged
from thetahat.solve.separation import Separation, separation

_PATIENCE = 14  # evaluations of a large problem, after which separation is looked for
_LARGE = 200_000  # rows times parameters
_MOST_APPROACHES = 16
_OUT_OF_REACH = 1e12  # times the spread of the rest of a column
_SUSPECT = 1e3  # a variance, in a coordinate in which 1 is a large step, that may be rounding's picture of infinity


class Separated(NoMaximumError):
    """Raised with the evidence, for `fitting` to put into the user's terms. `theta` is where the ascent had got to."""

    def __init__(self, found: Separation, theta: np.ndarray) -> None:
        super().__init__("The data are separated.")
        self.found, self.theta = found, theta


def _refuse_separation(model: RegressionModel, theta: np.ndarray) -> None:
    if found := separation(model, theta):
        raise Separated(found, theta)


def _watched(model: RegressionModel) -> RegressionModel:
    """The model, with an objective that raises `Separated` once a slow ascent gives cause to look."""
    if len(model.sample.x) * len(model.names) < _LARGE:
        return model
    watched, calls = copy.copy(model), itertools.count(1)

    def objective(theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        if next(calls) == _PATIENCE:
            _refuse_separation(model, theta[0].copy())
        return model.objective(theta, which)

    watched.objective = objective
    return watched


def _approach(model: RegressionModel, theta: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """A start so near the maximum that one Hessian verifies it, by quasi-Newton steps from a rough inverse Hessian.

    Where a Hessian costs little more than a gradient, only the first such step is as good a buy as Newton's.
    """
    best, previous, goal = theta, None, step.TOLERANCE * model.n[0]
    dense = sum(design.matrix.dense_width for design in model.designs)
    for _ in range(1 if model.passes.fused and dense <= 32 and len(theta) < 1000 else _MOST_APPROACHES):
        value, slope = np.split(model.slope(theta[None], ONLY_SAMPLE)[0], [1])
        slope = np.where(inverse.diagonal() > 0, slope, 0)
        if not value > (previous[0] - 1e-12 * abs(value) if previous else -np.inf):
            return best
        if previous and (bend := (move := theta - best) @ (change := previous[1] - slope)) > 0:
            pulled = inverse @ change
            cross = np.outer(move, (1 + change @ pulled / bend) / 2 * move - pulled) / bend
            inverse = inverse + cross + cross.T
        decrement = slope @ inverse @ slope
        best, theta = theta, (theta + inverse @ slope).clip(model.lower[0], model.upper[0])
        rate = decrement / previous[2] if previous else 1
        # The next decrement is likely to be near decrement * rate. A miss costs a second Hessian, so leave a margin.
        if 8 * decrement * rate < goal or (previous and rate > 0.3):
            break
        previous = value, slope, decrement
    return theta


def _rough(model: RegressionModel, guess: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
    """The maximum for a share of the rows, and the covariance that it suggests for all of them."""
    if (part := model.thinned()) is None or not (found := _solution(part, part, guess)).found[0]:
        return None
    return found.theta[0], found.covariance[0] * (part.n[0] / model.n[0])


def from_rough(model: RegressionModel, theta: np.ndarray) -> Solution:
    """By Newton's steps alone from (k,) coordinates near the maximum, or in one pass for least squares."""
    quadratic = model.is_least_squares and model.stepping != "sharp"  # an L1 ascent reads the rows for itself
    if quadratic and (few := compressed(model.passes, theta, model.n[0])):
        model, penalty = copy.copy(model), model.penalty
        model.objective = (lambda point, which: penalty.add(few(point, which), point)) if penalty else few
    return climb(model, theta[None], ONLY_SAMPLE)


def _solution(model: RegressionModel, watched: RegressionModel, guess: np.ndarray | None = None) -> Solution:
    """The only peak or, with a `guess` at its (k,) coordinates, one of several."""
    if model.is_least_squares:
        start = model.near_least_squares() if guess is None else guess
    else:
        start = _approach(model, *rough) if (rough := _rough(model, guess)) else guess
    if start is not None and ((solution := from_rough(watched, start)).found[0] or guess is not None):
        return solution
    return find(watched)


def polished(ascend: Callable[[np.ndarray], Solution], model: RegressionModel, starts: np.ndarray) -> Rivals:
    """One ascent from each of (count, k) starts."""
    ends = Solution(*map(np.concatenate, zip(*map(ascend, starts), strict=True)))
    return Rivals.of(model, ends, len(starts))


def _peaks(model: RegressionModel) -> Peaks:
    if not model.may_have_rivals:
        solution = _solution(model, _watched(model))
        has_path = model.is_interpolating and model.stepping == "sharp" and solution.found[0]
        return judged(along_path(model, solution)) if has_path else Peaks(solution)
    ascend = functools.partial(_solution, model, model)
    return judged(explore(model, polish=functools.partial(polished, ascend, model)))


def _without_hessian(model: RegressionModel, solution: Solution) -> Estimates:
    theta, k = np.ascontiguousarray(solution.theta), len(model.names)
    on_edge = ((theta == model.lower) | (theta == model.upper)) & (model.lower < model.upper)
    status = np.array(["boundary" if on_edge.any() else "interior"], dtype=object)
    cov, loglik = np.broadcast_to(np.nan, (1, k, k)), model.passes(theta, ONLY_SAMPLE, 1)[:, 0]
    return Estimates(theta, model.estimates(theta), cov, loglik, on_edge, status)


def _edge_of_link(model: RegressionModel, solution: Solution) -> ThetahatError | None:
    """The error for an ascent that ended where the link takes a row's parameter out of its range."""
    if model.linking is None or solution.outcome[0] == step.BAD_START:
        return None
    name = model.linking.names[0]
    link, domain = model.linking.links[name], model.linking.domains[name]
    predictor = model.predictors(solution.theta[0])[0]
    # By link, the values of the parameter that a finite predictor reaches, and that predictor.
    ends = {"log": {1.0: 0.0}, "identity": {0.0: 0.0, 1.0: 1.0}, "inverse": {1.0: 1.0, np.inf: 0.0}}.get(link.name, {})
    reached = [
        value
        for value, at in ends.items()
        if value in (domain.low, domain.high) and np.abs(predictor - at).min() <= 1e-6 * np.abs(predictor - at).max()
    ]
    if link.name in ("log", "inverse") and domain.low < 0:  # neither link can take the parameter through 0
        sizes = np.abs(evaluate(model.linking.natural[name], {name: predictor}))
        reached += [0.0] if sizes.min() <= 1e-6 * np.abs(model.sample.points(-np.inf, np.inf)).max() else []
    if not reached:
        return None
    if domain.low >= 0:
        return NoMaximumError(
            f"The {model.title} likelihood has no maximum inside the range of {name}: with the {link.name} link it "
            f"keeps rising until {name} reaches {reached[0]:g} in some row. The default link cannot get there."
        )
    return NoMaximumError(
        f"The {model.title} likelihood has no maximum: with the {link.name} link it keeps rising until {name} "
        f"reaches 0 in some row, and the link cannot take it further. Use the identity link."
    )


def _far_covariate(model: RegressionModel) -> ThetahatError | None:
    """The error for a value so far from the rest of its column that the ascent cannot see both."""
    for design, span in zip(model.passes.designs[: model.modelled], model.spans, strict=False):
        for rows in design.matrix.slices(design.matrix.dense_width):
            if (sizes := np.abs(design.standardised(rows).dense)).size and sizes.max() > _OUT_OF_REACH:
                row, column = np.unravel_index(sizes.argmax(), sizes.shape)
                name = design.matrix.in_stored_order(np.array(model.names[span]))[design.matrix.intercept + column]
                value = design.matrix.block(rows).dense[row, column]
                return ConvergenceError(
                    f"No maximum of the {model.title} likelihood could be verified: {str(name)!r} holds {value:g}, "
                    f"which is too far from its other values. If that stands for a missing value, make it one."
                )
    return None


def threading_for(cells: int, width: int) -> contextlib.AbstractContextManager[None]:
    """Hold BLAS to one thread for a whole fit, unless the fit is tiny or its time goes on factoring a large Hessian.

    Between calls BLAS's idle threads spin, on the cores that ours need.
    """
    if width > 32:
        import scipy.linalg  # noqa: F401  (so that its BLAS is held too)
    return (
        one_thread()
        if cells > 8192 and (width**2 < cells or width < 1000 or width > MOST_DENSE)
        else contextlib.nullcontext()
    )


def maximum(model: RegressionModel) -> Estimates:
    """The estimates of a batch of one. Raises `Separated`, or the error of any other failure."""
    with np.errstate(all="ignore"):
        solution, second = _peaks(model)
        theta, cov = solution.theta[0], solution.covariance[0]
        if solution.outcome[0] or (len(cov) and not (cov.diagonal() * model.unitless).max() < _SUSPECT):
            _refuse_separation(model, theta)
        if solution.outcome[0] and not (model.has_candidates or model.stepping == "absolute"):
            # The rows are not separated, so the ascent may only have been held up by a far one.
            persistent = copy.copy(model)
            persistent.has_candidates = True
            solution = find(persistent)
        if solution.outcome[0]:
            raise _edge_of_link(model, solution) or _far_covariate(model) or failure(model, solution)
        return finished(model, solution, second)


def finished(model: RegressionModel, solution: Solution, second: Solution | None = None) -> Estimates:
    """The estimates at a maximum."""
    theta, cov = solution.theta[0], solution.covariance[0]
    if not model.has_hessian:
        return _without_hessian(model, solution)
    if model.setting.firth:
        from thetahat.solve.directions import covariance

        hessian = unpack(model.likelihood(np.array([theta]), ONLY_SAMPLE), len(theta))[2][0]
        cov[:] = covariance(hessian, model.lower[0] < model.upper[0])
    if model.penalty and model.rows * len(theta) > _LARGE:  # the log-likelihood needs no further pass
        prior = model.log_prior(solution.theta)
        model, solution = copy.copy(model), solution._replace(value=solution.value - prior)
        second = second and second._replace(value=second.value - prior)
        model.objective = model.likelihood
    return estimates(model, solution, second)
