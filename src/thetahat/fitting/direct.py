"""th.fit by one compiled call, for a program that fits many samples, exact or right-censored."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.families.base import Family
from thetahat.fitting.result import Fit
from thetahat.inputs.checks import is_out_of_scale, known_support, observations
from thetahat.inputs.columns import Censored
from thetahat.inputs.pairing import Indexes
from thetahat.kernels.tiers import Tier
from thetahat.likelihood.model import Model
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.space import space_of
from thetahat.likelihood.terms import are_close, jet_sums, row_formula, sufficient
from thetahat.likelihood.univariate import COARSE_FROM, SampleModel, is_adrift, peaks_up_to
from thetahat.solve.estimates import Estimates, estimates
from thetahat.solve.newton import Solution, step_address

if TYPE_CHECKING:
    from thetahat.solve.direct import Direct

# Rows past which the general search is quicker: by its threads, by a start from a part, and by tallying counts.
_MOST_REDUCED, _MOST_CLIMBED, _MOST_COUNTS = 1 << 21, 1 << 17, 1000
_NOTHING = np.empty(0)


@dataclass(slots=True, eq=False)
class Answer:
    """A kernel's answer. Called, it gives the model and estimates that it stands for."""

    family: Family
    fixed: Mapping[str, float]
    data: np.ndarray | Censored
    out: np.ndarray

    @property
    def sample(self) -> Sample:
        data = self.data
        return observations(data) if isinstance(data, Censored) else Sample(data, np.array([0, len(data)]))

    def _parts(self) -> tuple[np.ndarray, ...]:
        """The (1, k) values, coordinates and codes of the bounds that hold them, and the coordinates' covariance."""
        k = len(self.family.params)
        values, _, theta, bound = self.out[4 : 4 + 4 * k].reshape(k, 4).T[:, None].copy()
        return values, theta, bound, self.out[4 + 4 * k :].reshape(1, k, k)

    def interior_cov(self) -> np.ndarray:
        """On the natural scale, if no parameter is fixed or on an edge."""
        _, theta, _, cov = self._parts()
        slopes = space_of(self.family).slopes(theta)
        return cov[0] * slopes * slopes.T

    def __call__(self) -> tuple[Model, Estimates]:
        model, (values, theta, bound, cov) = SampleModel(self.family, self.sample, self.fixed), self._parts()
        theta = np.where(bound == 1, model.lower, np.where(bound == 2, model.upper, theta))
        solution = Solution(theta, self.out[3:4], np.zeros(1, dtype=np.int64), cov, theta)
        return model, estimates(model, solution)._replace(values=values)


def _suits(family: Family, censored: bool) -> bool:
    if not family.built_in or family.kink or family.has_trials:
        return False
    if censored and (family.moving_support or family.support.discrete):
        return False
    return not censored or jet_sums(family, row_formula(family, "above")).compilable


class _Fitter:
    """The kernel for a family with some parameters fixed, and the samples that it suits."""

    def __init__(self, family: Family, fixed: tuple[str, ...], censored: bool) -> None:
        self._family, self._fixed, self._censored, k = family, fixed, censored, len(family.params)
        self._free = [(name, 4 + 4 * j) for j, name in enumerate(family.params) if name not in fixed]
        self._reduced, self._width = not censored and sufficient(family) is not None, 4 + (4 + k) * k
        most = _MOST_REDUCED if self._reduced else _MOST_COUNTS if family.support.discrete else _MOST_CLIMBED
        self._fewest, self._most = peaks_up_to(family, fixed, ()), most if _suits(family, censored) else 0
        self._tier = Tier(lambda: self._direct.source, "f1 f1 f1! f1 f1 f1! i")

    @functools.cached_property
    def _direct(self) -> "Direct":
        from thetahat.solve.direct import Direct

        return Direct(self._family, self._fixed, self._censored)

    def __call__(self, data: Any, fixed: Mapping[str, float], indexes: Indexes | None) -> Fit | None:
        column, upper = (data.lower, data.upper) if self._censored else (data, _NOTHING)
        n = len(column)
        if not self._fewest < n < self._most or column.dtype.kind not in "biuf":
            return None
        if n >= COARSE_FROM and not self._reduced and self._direct.rivals > 1:
            return None
        if (kernel := self._tier.ready() or self._tier.earned(1.5e-4 + 2e-9 * n)) is None:
            return None
        given, x, out = np.ascontiguousarray(column, float), np.empty(n), np.empty(self._width)
        known = np.array([*fixed.values()]) if fixed else _NOTHING
        if not kernel(given, upper, x, np.sort(given) if self._direct.sorts else _NOTHING, known, out, step_address()):
            return None
        found, support = out.tolist(), known_support(self._family, *fixed.items())
        least, most, misfits, loglik = found[:4]
        if least < support.least or most > support.most or misfits or is_out_of_scale(least, most):
            return None
        if self._reduced and are_close(least, most):
            return None
        params, se, status = {}, {}, "interior"
        for name, first in self._free:
            params[name], se[name] = found[first], found[first + 1]
            status = "boundary" if found[first + 3] else status
        if self._family.peaks in se and is_adrift(self._family, fixed, se[self._family.peaks], n, most - least):
            return None
        behind = Answer(self._family, fixed, data if self._censored else x, out)
        return Fit.deferred(behind, self._family.name, params, se, loglik, status, n, indexes)


_fitter = functools.lru_cache(maxsize=256)(_Fitter)


def fit_directly(
    data: np.ndarray | Censored, family: Family, fixed: Mapping[str, float], indexes: Indexes | None = None
) -> Fit | None:
    """The fit, unless the kernel is not yet worth compiling, or the data or the outcome need the general search."""
    return _fitter(family, tuple(fixed), isinstance(data, Censored))(data, fixed, indexes)
