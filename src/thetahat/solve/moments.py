"""The method of moments: the solver minimises the gaps between a family's moments and a sample's, down to zero."""

import numpy as np

from thetahat.errors import DataError, NoMaximumError
from thetahat.families.base import Family, Values, trials, x
from thetahat.families.expectation import expectation
from thetahat.kernels.rows import rows
from thetahat.likelihood.model import Model
from thetahat.likelihood.univariate import SampleModel
from thetahat.solve.estimates import Estimates
from thetahat.solve.search import find
from thetahat.symbolic.expr import symbol

_NAMES = ("mean", "variance", "skewness", "kurtosis")
_MATCHED = 1e-8  # the largest gap, in standard deviations, that counts as none


def family_moments(family: Family, values: Values, count: int) -> np.ndarray:
    """The first `count` of mean, variance, skewness and excess kurtosis, along a new first axis."""
    if len(family.moments) >= count:
        return rows(*family.moments[:count])(values)
    mean = expectation(family, values, [x])[0]
    central = expectation(family, {**values, "_mean": mean}, [(x - symbol("_mean")) ** k for k in (2, 3, 4)])
    return np.array([mean, central[0], central[1] / central[0] ** 1.5, central[2] / central[0] ** 2 - 3][:count])


class _Gaps(Model):
    """Minus half the sum of squared gaps, with the Gauss-Newton Hessian."""

    def __init__(self, model: SampleModel) -> None:
        self.model, self.names, self.unitless = model, model.names, model.unitless
        summary = model.sample.summary
        self.n = np.ones(len(model.n))
        self.free = model.estimated
        # The data's extremes bound the likelihood, but not the moments.
        ends = model.space.range_coordinates
        self.lower, self.upper = model.lower.copy(), model.upper.copy()
        self.lower[:, self.free], self.upper[:, self.free] = ends.min(axis=0)[self.free], ends.max(axis=0)[self.free]
        mean, sd, skewness, kurtosis = summary.moments()
        self.sample_moments = np.array([mean, sd**2, skewness, kurtosis])
        self.unit = np.where(sd > 0, sd, np.where(mean != 0, np.abs(mean), 1))
        self.known = {"trials": summary.mean_of(trials)} if model.family.has_trials else {}
        self.used = self._informative()
        self.objective = self.likelihood = self._jets

    def _informative(self) -> list[int]:
        """The lowest moments that the free parameters move, one for each."""
        family = self.model.family
        for count in range(len(self.free), len(_NAMES) + 1):
            for start in self.starts()[:, :1]:
                slopes = self.slopes(start, np.zeros(1, dtype=int), list(range(count)))[0]
                used = np.flatnonzero(np.abs(slopes * self._steps(start, [0])[0, self.free]).max(axis=1) > 1e-13)
                if np.isfinite(slopes).all() and len(used) >= len(self.free):
                    return used[: len(self.free)].tolist()
        if len(self.free) <= len(family.moments) and family.moments[0].symbols:
            return list(range(len(self.free)))  # infinite at every start, which the solver will move away from
        raise DataError(f"The moments of {family.name} do not determine its parameters. Use method='mle'.")

    def gaps(self, theta: np.ndarray, which: np.ndarray, used: list[int]) -> np.ndarray:
        values = self.model.space.by_name(self.model.natural(theta)) | {k: v[which] for k, v in self.known.items()}
        theory = family_moments(self.model.family, values, used[-1] + 1)
        gaps = np.empty((len(theory), len(theta)))
        for k, (ours, theirs) in enumerate(zip(theory, self.sample_moments[:, which], strict=False)):
            gaps[k] = np.log(ours / theirs) if k == 1 else (ours - theirs) / (self.unit[which] if k == 0 else 1)
        return gaps[used].T

    def _steps(self, theta: np.ndarray, which: np.ndarray | list[int]) -> np.ndarray:
        located = np.isinf(self.lower[which]) & np.isinf(self.upper[which])
        width = np.where(self.unitless > 0, 1, np.where(located, self.unit[which, None], np.abs(theta) + (theta == 0)))
        return np.maximum(1e-5 * width, 1e3 * np.spacing(np.abs(theta)))

    def slopes(self, theta: np.ndarray, which: np.ndarray, used: list[int]) -> np.ndarray:
        """(m, moments, free) derivatives by differences. They steer; the answer depends only on the gaps."""
        steps, columns = self._steps(theta, which), []
        for j in self.free:
            move = steps * (np.arange(len(self.names)) == j)
            before, after = np.maximum(theta - move, self.lower[which]), np.minimum(theta + move, self.upper[which])
            columns.append((self.gaps(after, which, used) - self.gaps(before, which, used)) / (after - before)[:, [j]])
        return np.stack(columns, axis=2)

    def _jets(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        gaps = self.gaps(theta, which, self.used)
        slopes = np.zeros((*gaps.shape, len(self.names)))
        slopes[:, :, self.free] = self.slopes(theta, which, self.used)
        gradient, hessian = np.einsum("mr,mrj->mj", gaps, slopes), slopes.transpose(0, 2, 1) @ slopes
        return -np.column_stack([(gaps**2).sum(axis=1) / 2, gradient, hessian.reshape(len(theta), -1)])

    def starts(self) -> np.ndarray:
        return self.model.starts()[:4]

    def sample_covariance(self) -> np.ndarray:
        """Of the sample's side of the gaps, from influence functions, each a polynomial in the standardised value."""
        summary, (mean, _, skewness, kurtosis) = self.model.sample.summary, self.sample_moments
        degree, zero, raw = self.used[-1] + 2, np.zeros(len(mean)), kurtosis + 3
        influence = np.array(
            [
                [zero, zero + 1, zero, zero, zero],
                [zero - 1, zero, zero + 1, zero, zero],
                [skewness / 2, zero - 3, -1.5 * skewness, zero + 1, zero],
                [raw, -4 * skewness, -2 * raw, zero, zero + 1],
            ]
        )[self.used, :degree]
        z = (x - symbol("_mean")) / symbol("_unit")
        powers = np.array([summary.mean_of(z**k, _mean=mean, _unit=self.unit) for k in range(2 * degree - 1)])
        products = powers[np.add.outer(np.arange(degree), np.arange(degree))]
        return np.einsum("rim,ijm,sjm->mrs", influence, products, influence) / self.model.n[:, None, None]


def by_moments(model: SampleModel) -> Estimates:
    """Estimates for each sample, with delta-method covariances. Where none matches, the status is "no_maximum"."""
    sample, every = model.sample, np.arange(len(model.n))
    if model.priors or not sample.is_plain or model.family.support.circular or not model.degrees_of_freedom:
        raise DataError(
            "The method of moments needs a free parameter, and takes no prior, censoring, truncation or angles."
        )
    with np.errstate(all="ignore"):
        problem = _Gaps(model)
        if sample.trials is not None and problem.used != [0] and np.ptp(sample.trials) > 0:
            raise DataError("Matching the variance needs the same number of trials in every row. Use method='mle'.")
        solution = find(problem)
        theta, free = solution.theta, problem.free
        rounding = 4 * np.spacing(np.abs(problem.sample_moments[0])) / problem.unit
        gaps = np.abs(problem.gaps(theta, every, problem.used)).max(axis=1)
        matched = solution.found & (gaps <= _MATCHED + rounding)
        inverse = np.linalg.inv(problem.slopes(theta, every, problem.used)[matched])
        covariance = np.full((*theta.shape, len(model.names)), np.nan)
        covariance[np.ix_(matched, free, free)] = inverse @ problem.sample_covariance()[matched] @ inverse.mT
        cov, values = model.natural_covariance(theta, covariance), model.estimates(theta)
        loglik = model.likelihood(theta, every)[:, 0]
    possible = ((theta >= model.lower) & (theta <= model.upper)).all(axis=1) & ~np.isnan(loglik)
    on_edge = ((theta == problem.lower) | (theta == problem.upper)) & np.isin(np.arange(theta.shape[1]), free)
    cov[on_edge[:, :, None] | on_edge[:, None, :]] = values[~matched] = np.nan
    status = np.where(matched, np.where(on_edge.any(axis=1), "boundary", "interior"), NoMaximumError.status)
    loglik = np.where(matched, np.where(possible, loglik, -np.inf), np.nan)
    return Estimates(theta, values, cov, loglik, on_edge, status.astype(object))


def no_match(model: Model) -> NoMaximumError:
    return NoMaximumError(f"No {model.title} distribution has the moments of these data. Use method='mle'.")
