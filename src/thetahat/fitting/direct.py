"""th.fit by one compiled call, for a program that fits many plain samples."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from thetahat.families.base import Family
from thetahat.fitting.result import Fit
from thetahat.fitting.validation import is_out_of_scale, known_support
from thetahat.kernels.tiers import Tier
from thetahat.likelihood.model import Model
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.terms import are_close, sufficient
from thetahat.likelihood.univariate import COARSE_FROM, SampleModel, peaks_up_to
from thetahat.solve.estimates import Estimates, estimates
from thetahat.solve.newton import Solution, step_address

if TYPE_CHECKING:
    from thetahat.solve.direct import Direct

# Rows past which the general search is quicker: by its threads, by a start from a part, and by tallying counts.
_MOST_REDUCED, _MOST_CLIMBED, _MOST_COUNTS = 1 << 21, 1 << 17, 1000
_NOTHING = np.empty(0)


def _behind(family: Family, fixed: Mapping[str, float], x: np.ndarray, out: np.ndarray) -> tuple[Model, Estimates]:
    """The model and estimates that a kernel's answer stands for."""
    model, k = SampleModel(family, Sample(x, np.array([0, len(x)])), fixed), len(family.params)
    values, _, theta, bound = out[4 : 4 + 4 * k].reshape(k, 4).T[:, None].copy()
    theta = np.where(bound == 1, model.lower, np.where(bound == 2, model.upper, theta))
    solution = Solution(theta, out[3:4], np.zeros(1, dtype=np.int64), out[4 + 4 * k :].reshape(1, k, k), theta)
    return model, estimates(model, solution)._replace(values=values)


class _Fitter:
    """The kernel for a family with some parameters fixed, and the samples that it suits."""

    def __init__(self, family: Family, fixed: tuple[str, ...]) -> None:
        self._family, self._fixed, k = family, fixed, len(family.params)
        self._free = [(name, 4 + 4 * j) for j, name in enumerate(family.params) if name not in fixed]
        self._reduced, self._width = sufficient(family) is not None, 4 + (4 + k) * k
        most = _MOST_REDUCED if self._reduced else _MOST_COUNTS if family.support.discrete else _MOST_CLIMBED
        suited = family.is_built_in and not (family.kink or family.has_trials)
        self._fewest, self._most = peaks_up_to(family, fixed, ()), most if suited else 0
        self._tier = Tier(lambda: self._direct.source, "f1 f1! f1 f1 f1! i")

    @functools.cached_property
    def _direct(self) -> "Direct":
        from thetahat.solve.direct import Direct

        return Direct(self._family, self._fixed)

    def __call__(self, column: np.ndarray, fixed: Mapping[str, float]) -> Fit | None:
        n = len(column)
        if not self._fewest < n < self._most or column.dtype.kind not in "biuf":
            return None
        if n >= COARSE_FROM and not self._reduced and self._direct.rivals > 1:
            return None
        if (kernel := self._tier.ready() or self._tier.earned(1.5e-4 + 2e-9 * n)) is None:
            return None
        given, x, out = np.ascontiguousarray(column, float), np.empty(n), np.empty(self._width)
        known = np.array([*fixed.values()]) if fixed else _NOTHING
        if not kernel(given, x, np.sort(given) if self._direct.sorts else _NOTHING, known, out, step_address()):
            return None
        found, support = out.tolist(), known_support(self._family, *fixed.items())
        least, most, fraction, loglik = found[:4]
        if least < support.least or most > support.most or fraction or is_out_of_scale(least, most):
            return None
        if self._reduced and are_close(least, most):
            return None
        params, se, status = {}, {}, "interior"
        for name, first in self._free:
            params[name], se[name] = found[first], found[first + 1]
            status = "boundary" if found[first + 3] else status
        behind = functools.partial(_behind, self._family, fixed, x, out)
        return Fit.deferred(behind, family=self._family.name, params=params, se=se, loglik=loglik, status=status, n=n)


_fitter = functools.lru_cache(maxsize=256)(_Fitter)


def fit_directly(column: np.ndarray, family: Family, fixed: Mapping[str, float]) -> Fit | None:
    """The fit, unless the kernel is not yet worth compiling, or the data or the outcome need the general search."""
    return _fitter(family, tuple(fixed))(column, fixed)
