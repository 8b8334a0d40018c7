"""A family with values."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.aliases import Column, Numbers, Seed, Size
from thetahat.display import fields_html
from thetahat.errors import DataError
from thetahat.families.base import Family, Values
from thetahat.families.quantiles import quantile
from thetahat.families.tails import log_between, log_tails
from thetahat.inputs.columns import (
    Censored,
    Observations,
    from_scipy,
    is_scipy_censored,
    log_likelihood,
    numbers_in,
    whole_if_nearly,
)
from thetahat.kernels.rows import evaluate, rows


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
    """A family with values, as `th.dist` and `Fit.distribution` give it.

    Its methods take a number or an array. In a regression's prediction each parameter is an array with a value for each
    row, against which the argument is broadcast.

    Attributes
    ----------
    family : Family
        With the `name`.
    params : dict
        The values by name, and `trials` where the family has it.

    Examples
    --------
    >>> import thetahat as th
    >>> th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal").distribution
    normal(mu=5, sigma=2)
    """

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
        """The lower and upper ends of the possible values."""
        low, high = rows(*self.family.support.ends)(self.params).tolist()
        return low, high

    def _points(self, x: Any) -> np.ndarray:
        points = numbers_in(x, "x")
        return whole_if_nearly(points) if self.family.support.discrete else points

    def logpdf(self, x: Column) -> Numbers:
        """The log of the density or, for counts, of the probability.

        Parameters
        ----------
        x
            A value, or an array of them.

        Returns
        -------
        float or ndarray
            It is -inf outside the support.

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("exponential", rate=1).logpdf([2, -1])
        array([ -2., -inf])
        """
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

    def pdf(self, x: Column) -> Numbers:
        """The density or, for counts, the probability.

        Parameters
        ----------
        x
            A value, or an array of them.

        Returns
        -------
        float or ndarray
            It is 0 outside the support.

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("binomial", p=0.5, trials=2).pdf([0, 1, 2])
        array([0.25, 0.5 , 0.25])
        """
        return np.exp(self.logpdf(x))

    def loglik(self, x: Observations) -> float:
        """The log-likelihood of a sample.

        Parameters
        ----------
        x
            A column of values, or `Censored` ones. A row with a missing value, or with no prediction for want of a
            covariate, is left out with a warning.

        Returns
        -------
        float
            The sum over the rows, with all constants.

        Examples
        --------
        >>> import thetahat as th
        >>> round(th.dist("exponential", rate=1).loglik([1, 2, 4]), 6)
        -7.0
        """
        x = from_scipy(x) if is_scipy_censored(x) else x
        if not isinstance(x, Censored):
            points = self._points(x)
            return log_likelihood(log_density(self.family, self.params, points), np.isnan(points))
        lower, upper = self._points(x.lower), self._points(x.upper)
        between = evaluate(log_between(self.family), {**self.params, "_lower": lower, "_upper": upper})
        logs = np.where(lower == upper, log_density(self.family, self.params, lower), between)
        return log_likelihood(logs, (lower == -np.inf) & (upper == np.inf))

    def logcdf(self, x: Column) -> Numbers:
        """The log of `cdf`, which keeps its digits far into the lower tail.

        Parameters
        ----------
        x
            A value, or an array of them.

        Returns
        -------
        float or ndarray
            log P(X <= x).

        Examples
        --------
        >>> import thetahat as th
        >>> print(f"{th.dist('normal', mu=0, sigma=1).logcdf(-40):.2f}")
        -804.61
        """
        return evaluate(log_tails(self.family)[0], {**self.params, "x": self._points(x)})

    def logsf(self, x: Column) -> Numbers:
        """The log of `sf`, which keeps its digits far into the upper tail.

        Parameters
        ----------
        x
            A value, or an array of them.

        Returns
        -------
        float or ndarray
            log P(X > x).

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("exponential", rate=1).logsf([1, 5000]).tolist()
        [-1.0, -5000.0]
        """
        return evaluate(log_tails(self.family)[1], {**self.params, "x": self._points(x)})

    def cdf(self, x: Column) -> Numbers:
        """The distribution function.

        Parameters
        ----------
        x
            A value, or an array of them.

        Returns
        -------
        float or ndarray
            P(X <= x).

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("binomial", p=0.5, trials=2).cdf([0, 1])
        array([0.25, 0.75])
        """
        return np.exp(self.logcdf(x))

    def sf(self, x: Column) -> Numbers:
        """The survival function.

        Parameters
        ----------
        x
            A value, or an array of them.

        Returns
        -------
        float or ndarray
            P(X > x).

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("binomial", p=0.5, trials=2).sf([0, 1])
        array([0.75, 0.25])
        """
        return np.exp(self.logsf(x))

    def ppf(self, q: Column) -> Numbers:
        """The quantile function.

        Parameters
        ----------
        q
            A probability, or an array of them.

        Returns
        -------
        float or ndarray
            The least x at which `cdf` reaches q.

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("normal", mu=0, sigma=1).ppf([0.025, 0.975]).round(2)
        array([-1.96,  1.96])
        """
        q = np.asarray(numbers_in(q, "q"), dtype=float)
        if (outside := (q < 0) | (q > 1)).any():
            raise DataError(f"A probability must be from 0 to 1, not {q[outside].flat[0]}.")
        return quantile(self.family, self.params, q)

    def rvs(self, size: Size = None, seed: Seed = None) -> Numbers:
        """Draw random values.

        Parameters
        ----------
        size
            How many, or the shape of the array. None gives one value.
        seed
            A number or a NumPy generator. None gives new values each time.

        Returns
        -------
        float or ndarray
            Integers for a family of counts.

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("poisson", mu=3).rvs((2, 5), seed=1).shape
        (2, 5)
        """
        drawn = draw(self.family, self.params, size, np.random.default_rng(seed))
        return (drawn.astype(np.int64) if self.family.support.discrete else drawn)[()]

    def to_scipy(self) -> Any:
        """Convert to SciPy's parameters and methods.

        Returns
        -------
        frozen SciPy distribution
            The same distribution.

        Examples
        --------
        >>> import thetahat as th
        >>> print(th.dist("gamma", shape=3, rate=2).to_scipy().mean())
        1.5
        """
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
