"""th.fit by one compiled call, for a program that fits many plain samples."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from thetahat.families.base import Family
from thetahat.fitting.result import Fit
from thetahat.fitting.validation import is_out_of_scale, known_support
from thetahat.kernels.tiers import Tier
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.terms import are_close, sufficient
from thetahat.likelihood.univariate import COARSE_FROM, SampleModel, peaks_up_to
from thetahat.solve.estimates import Estimates, estimates
from thetahat.solve.newton import Solution, step_address

_SAVES = 1.5e-4  # seconds a fit
_MOST_REDUCED = 1 << 19  # rows, with sufficient statistics; past it the general search gains by its threads
_MOST_COUNTS = 1000  # past it the general search gains by tallying them
_NOTHING = np.empty(0)


def _rebuilt(family: Family, fixed: Mapping[str, float], x: np.ndarray, out: np.ndarray) -> tuple[Any, Estimates]:
    """The model and estimates behind the kernel's answer."""
    model, k = SampleModel(family, Sample(x, np.array([0, len(x)])), fixed), len(family.params)
    values, _, theta, bound = out[4 : 4 + 4 * k].reshape(4, 1, k)
    theta = np.where(bound == 1, model.lower, np.where(bound == 2, model.upper, theta))
    solution = Solution(theta, out[3:4], np.zeros(1, dtype=np.int64), out[4 + 4 * k :].reshape(1, k, k), theta)
    return model, estimates(model, solution)._replace(values=values)


class _Direct:
    """The kernel for a family with some parameters fixed, and the samples that it suits."""

    def __init__(self, family: Family, fixed: tuple[str, ...]) -> None:
        self._family, self._fixed, k = family, fixed, len(family.params)
        self._free = [
            (name, 4 + j, 4 + k + j, 4 + 3 * k + j) for j, name in enumerate(family.params) if name not in fixed
        ]
        self._reduced, self._width = sufficient(family) is not None, 4 + (4 + k) * k
        most = _MOST_REDUCED if self._reduced else _MOST_COUNTS if family.support.discrete else COARSE_FROM
        suited = family.is_built_in and not (family.kink or family.has_trials)
        self._fewest, self._most = peaks_up_to(family, fixed, ()), most if suited else 0
        self._tier = Tier(self._source, "f1 f1! f1 f1 f1! i")
        self._sorts, self._step = False, 0

    def _source(self) -> str:
        from thetahat.solve.direct import source

        text = source(self._family, self._fixed)
        self._sorts = "ordered[" in text
        return text

    def _earned(self) -> Callable[..., Any] | None:
        if kernel := self._tier.earned(_SAVES):
            self._step = step_address()
        return kernel

    def fit(self, column: np.ndarray, fixed: Mapping[str, float]) -> Fit | None:
        n = len(column)
        if not self._fewest < n < self._most or column.dtype.kind not in "biuf":
            return None
        if (kernel := (self._step and self._tier.ready()) or self._earned()) is None:
            return None
        given, x, out = np.ascontiguousarray(column, float), np.empty(n), np.empty(self._width)
        known = np.array([*fixed.values()]) if fixed else _NOTHING
        if not kernel(given, x, np.sort(given) if self._sorts else _NOTHING, known, out, self._step):
            return None
        found = out.tolist()
        least, most, fraction, loglik = found[:4]
        support = known_support(self._family, *fixed.items())
        if least < support.least or most > support.most or fraction or is_out_of_scale(least, most):
            return None
        if self._reduced and are_close(least, most):
            return None
        params, se, status = {}, {}, "interior"
        for name, value, error, bound in self._free:
            params[name], se[name] = found[value], found[error]
            status = "boundary" if found[bound] else status
        behind = functools.partial(_rebuilt, self._family, fixed, x, out)
        return Fit.deferred(behind, family=self._family.name, params=params, se=se, loglik=loglik, status=status, n=n)


_direct = functools.lru_cache(maxsize=256)(_Direct)


def fit_directly(column: np.ndarray, family: Family, fixed: Mapping[str, float]) -> Fit | None:
    """The fit, unless the kernel is not yet worth compiling, or the data or the outcome need the general search."""
    return _direct(family, tuple(fixed)).fit(column, fixed)
