"""A family with values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.display import fields_html
from thetahat.errors import DataError
from thetahat.families.base import Family, Values
from thetahat.families.quantiles import quantile
from thetahat.families.tails import log_between, log_tails
from thetahat.inputs.columns import Censored, from_scipy, is_scipy_censored, log_likelihood, numbers_in, whole_if_nearly
from thetahat.kernels.rows import evaluate, rows

Seed = int | np.random.Generator | np.random.SeedSequence | None


def log_density(family: Family, values: Values, x: Any) -> Any:
    """The log-density at x, which is -inf outside the support. Parameters broadcast against x."""
    x = np.asarray(x, dtype=float)
    support = family.support
    inside = np.isfinite(x) if support.circular else support.contains(x, *rows(*support.ends)(values))
    # The last term keeps a NaN, even if the formula has no x.
    density = evaluate(family.log_density, {**values, "x": x}) + 0 * np.sign(x)
    return np.where(inside | np.isnan(x), density, -np.inf)[()]


def draw(family: Family, values: Values, size: Any, rng: np.random.Generator) -> np.ndarray:
    """Random values, as floats. Parameters broadcast against `size`."""
    with np.errstate(all="ignore"):
        drawn = family.sampler(rng, size, **values) if family.sampler else quantile(family, values, rng.random(size))
    drawn, (low, high), closed = np.asarray(drawn, dtype=float), family.widest, family.support.closed
    # A draw can round to an open end, where it could not be fitted.
    if not closed[0] and math.isfinite(low):
        np.maximum(drawn, max(np.nextafter(low, high), low + np.finfo(float).tiny), out=drawn)
    if not closed[1] and math.isfinite(high):
        np.minimum(drawn, np.nextafter(high, low), out=drawn)
    return drawn


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """A prior, the truth of a study, or the result of a fit. `params` includes `trials` where the family has it."""

    family: Family
    params: Mapping[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        from thetahat.io.storage.hooks import reduced

        return reduced(self)

    def _repr_html_(self) -> str:
        return fields_html(self.family.name, self.params)

    def __repr__(self) -> str:
        shown = (
            f"{name}={value:.6g}" if np.ndim(value) == 0 else f"{name}=[...]" for name, value in self.params.items()
        )
        return f"{self.family.name}({', '.join(shown)})"

    @property
    def support(self) -> tuple[float, float]:
        low, high = rows(*self.family.support.ends)(self.params).tolist()
        return low, high

    def _points(self, x: Any) -> np.ndarray:
        points = numbers_in(x, "x")
        return whole_if_nearly(points) if self.family.support.discrete else points

    def logpdf(self, x: Any) -> Any:
        """The log of the density or, for counts, of the probability."""
        x = self._points(x)
        result = log_density(self.family, self.params, x)
        for end, side in zip(self.family.widest, (1, -1), strict=True):
            if math.isfinite(end) and not self.family.support.discrete and (on_end := np.equal(x, end)).any():
                # An end that cannot be observed may still have a density, as the beta's has when a or b is 1.
                gap = side * max(1e-150, 1e-16 * abs(end))
                near, nearer = (log_density(self.family, self.params, end + k * gap) for k in (1000, 2))
                with np.errstate(invalid="ignore"):
                    result = np.where(on_end & (result == -np.inf) & (np.abs(near - nearer) < 1e-9), nearer, result)[()]
        return result

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def loglik(self, x: Any) -> float:
        """The log-likelihood of a sample, which may be `Censored`. Missing values are left out, with a warning."""
        x = from_scipy(x) if is_scipy_censored(x) else x
        if not isinstance(x, Censored):
            points = self._points(x)
            return log_likelihood(log_density(self.family, self.params, points), np.isnan(points))
        lower, upper = self._points(x.lower), self._points(x.upper)
        between = evaluate(log_between(self.family), {**self.params, "_lower": lower, "_upper": upper})
        logs = np.where(lower == upper, log_density(self.family, self.params, lower), between)
        return log_likelihood(logs, (lower == -np.inf) & (upper == np.inf))

    def logcdf(self, x: Any) -> Any:
        return evaluate(log_tails(self.family)[0], {**self.params, "x": self._points(x)})

    def logsf(self, x: Any) -> Any:
        return evaluate(log_tails(self.family)[1], {**self.params, "x": self._points(x)})

    def cdf(self, x: Any) -> Any:
        return np.exp(self.logcdf(x))

    def sf(self, x: Any) -> Any:
        return np.exp(self.logsf(x))

    def ppf(self, q: Any) -> Any:
        """The quantile at each probability."""
        q = np.asarray(numbers_in(q, "q"), dtype=float)
        if (outside := (q < 0) | (q > 1)).any():
            raise DataError(f"A probability must be from 0 to 1, not {q[outside].flat[0]}.")
        return quantile(self.family, self.params, q)

    def rvs(self, size: int | tuple[int, ...] | None = None, seed: Seed = None) -> Any:
        drawn = draw(self.family, self.params, size, np.random.default_rng(seed))
        return (drawn.astype(np.int64) if self.family.support.discrete else drawn)[()]

    def to_scipy(self) -> Any:
        """The same distribution as a frozen SciPy one."""
        from thetahat.families.to_scipy import frozen

        return frozen(self)


def distribution(family: Family, given: Values) -> Distribution:
    """The distribution with these values, which must be complete and possible."""
    values = {**family.defaults, **given}
    needed = [*family.params, *(["trials"] if family.has_trials else [])]
    checked: dict[str, Any] = family.checked(
        {name: values[name] for name in values if name != "trials" or not family.has_trials}
    )
    if missing := [name for name in needed if name not in values]:
        raise DataError(f"{family.name} needs a value for {' and '.join(missing)}.")
    if family.has_trials:
        trials = whole_if_nearly(numbers_in(values["trials"], "trials"))
        checked["trials"] = trials if trials.ndim else trials.item()
        if not np.all((trials >= 0) & (np.mod(trials, 1) == 0)):
            raise DataError(f"trials must be a whole number, 0 or more, not {values['trials']}.")
    result = Distribution(family, {name: checked[name] for name in needed})
    if family.moving_support and not result.support[0] < result.support[1]:
        raise DataError(f"{result} has an empty support: its lower end must be below its upper end.")
    return result
