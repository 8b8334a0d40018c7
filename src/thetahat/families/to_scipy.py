"""A distribution as a frozen SciPy one: SciPy's own where that is the same, and otherwise ours behind its methods."""

import warnings
from typing import Any

import numpy as np
from scipy import stats

from thetahat.families.base import Family
from thetahat.families.distribution import Distribution, draw
from thetahat.kernels.rows import rows

_PROBES = 8  # values at which the two are compared, if the parameters do not vary by row
_TOLERANCE = 1e-7


class _Delegating:
    """The methods that SciPy asks of a subclass. Its shapes are the family's parameters, in order."""

    family: Family

    def __init__(self, family: Family, **options: Any) -> None:
        names = [*family.params, *["trials"] * family.has_trials]
        shapes = ", ".join(f"shape{place}" for place in range(len(names)))  # SciPy reserves "loc" and "scale"
        self.family, self._names = family, names
        super().__init__(**{**options, "name": family.name, "shapes": shapes})

    def _updated_ctor_param(self) -> dict[str, Any]:
        return {"family": self.family}

    def _ours(self, *values: Any) -> Distribution:
        return Distribution(self.family, dict(zip(self._names, values, strict=True)))

    def _argcheck(self, *values: Any) -> Any:
        return ~np.isnan(np.broadcast_arrays(*values)).any(axis=0)

    def _get_support(self, *values: Any) -> tuple[Any, Any]:
        low, high = rows(*self.family.support.ends)(self._ours(*values).params)
        return low, high

    def _logpdf(self, x: Any, *values: Any) -> Any:
        return self._ours(*values).logpdf(x)

    def _pdf(self, x: Any, *values: Any) -> Any:
        return self._ours(*values).pdf(x)

    _logpmf, _pmf = _logpdf, _pdf

    def _cdf(self, x: Any, *values: Any) -> Any:
        return self._ours(*values).cdf(x)

    def _sf(self, x: Any, *values: Any) -> Any:
        return self._ours(*values).sf(x)

    def _logcdf(self, x: Any, *values: Any) -> Any:
        return self._ours(*values).logcdf(x)

    def _logsf(self, x: Any, *values: Any) -> Any:
        return self._ours(*values).logsf(x)

    def _ppf(self, q: Any, *values: Any) -> Any:
        return self._ours(*values).ppf(q)

    def _rvs(self, *values: Any, size: Any, random_state: Any) -> np.ndarray:
        rng = np.random.default_rng(list(random_state.bytes(16)))  # SciPy may pass a RandomState
        return draw(self.family, self._ours(*values).params, size, rng)


class _Continuous(_Delegating, stats.rv_continuous):
    pass


class _Discrete(_Delegating, stats.rv_discrete):
    def __new__(cls, *args: Any, **options: Any) -> "_Discrete":
        return object.__new__(cls)  # SciPy's own takes only its own arguments


def _agree(ours: Distribution, theirs: Any) -> bool:
    """Whether the density and the distribution function are the same at some typical values of every row."""
    columns = dict(zip(ours.params, np.broadcast_arrays(*ours.params.values()), strict=True))
    complete = ~np.isnan(list(columns.values())).any(axis=0)  # a prediction from a missing covariate is NaN
    present = {name: column[complete] for name, column in columns.items()}
    values = np.zeros((1 if complete.ndim else _PROBES, *complete.shape))
    values[..., complete] = draw(ours.family, present, (len(values), complete.sum()), np.random.default_rng(0))
    log_density = theirs.logpmf if ours.family.discrete else theirs.logpdf
    pairs = (log_density(values), ours.logpdf(values)), (theirs.cdf(values), ours.cdf(values))
    return all(np.isclose(*pair, rtol=_TOLERANCE, atol=_TOLERANCE)[..., complete].all() for pair in pairs)


def frozen(ours: Distribution) -> Any:
    """SciPy's own differs where its form overflows near a limit, and where it cuts the circle elsewhere."""
    family = ours.family
    if family.scipy is not None:
        with warnings.catch_warnings(action="ignore"):
            theirs = family.scipy(stats, **{name: np.asarray(value)[()] for name, value in ours.params.items()})
            if _agree(ours, theirs):
                return theirs
    generator = _Discrete(family) if family.discrete else _Continuous(family)
    return generator(*(ours.params[name] for name in generator._names))
