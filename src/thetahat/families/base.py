"""What a family declares. Everything else is derived from it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.errors import DataError, described, unknown
from thetahat.families.facts import Exact, Printed, Restriction
from thetahat.symbolic.expr import CONSTANT, SYMBOL, ZERO, Expr, Operand, lift, symbols
from thetahat.symbolic.functions import exp, expit, expm1, log, log1p

if TYPE_CHECKING:
    from thetahat.families.summary import Summary

# The observation, the probability in a quantile function, and the known number of trials.
x, q, trials = symbols("x _q trials")


def _within(value: Any, low: Any, high: Any, closed: tuple[bool, bool]) -> Any:
    return (value >= low if closed[0] else value > low) & (value <= high if closed[1] else value < high)


@dataclass(frozen=True)
class Domain:
    """The range of a parameter, and the coordinate in which the solver moves it.

    A closed end is a value the estimate may take. `unitless` says that a step of 1 in the coordinate is a moderate one.
    """

    description: str
    low: float
    high: float
    closed: tuple[bool, bool] = (False, False)
    natural: Callable[[Expr], Expr] = lift
    coordinate: Callable[[Expr], Expr] = lift
    unitless: bool = False

    def contains(self, value: Any) -> Any:
        return _within(value, self.low, self.high, self.closed)


def _logit(p: Expr) -> Expr:
    return log(p) - log1p(-p)


def _from_infinity(t: Expr) -> Expr:
    return 1 / expm1(t)


def _to_infinity(value: Expr) -> Expr:
    return log1p(1 / value)


REAL = Domain("a real number", -math.inf, math.inf)
SHAPE = Domain("a real number", -math.inf, math.inf, unitless=True)
POSITIVE = Domain("positive", 0, math.inf, natural=exp, coordinate=log, unitless=True)
NONNEGATIVE = Domain("0 or more", 0, math.inf, (True, False))
UNIT = Domain("between 0 and 1", 0, 1, natural=expit, coordinate=_logit, unitless=True)
PROBABILITY = Domain("from 0 to 1", 0, 1, (True, True))
# For a parameter whose limit at infinity is a distribution too. The formula must use it as 1/value alone.
UP_TO_INFINITY = Domain("positive or inf", 0, math.inf, (False, True), _from_infinity, _to_infinity, unitless=True)


@dataclass(frozen=True, eq=False)
class Support:
    """The values that can be observed. An end may be a formula in the parameters.

    `implicit` says that the log-density is NaN by itself beyond such an end. `circular` marks angles in radians.
    """

    low: Operand = -math.inf
    high: Operand = math.inf
    closed: tuple[bool, bool] = (False, False)
    discrete: bool = False
    implicit: bool = False
    circular: bool = False
    text: str = ""  # how to print it, where the ends do not print well

    @functools.cached_property
    def ends(self) -> tuple[Expr, Expr]:
        return lift(self.low), lift(self.high)

    def contains(self, value: Any, low: Any, high: Any) -> Any:
        """Whether each value is possible, given the numerical ends."""
        inside = _within(value, low, high, self.closed)
        return inside & (np.floor(value) == value) if self.discrete else inside


REAL_LINE = Support()
POSITIVE_LINE = Support(0)
FROM_ZERO = Support(0, closed=(True, False))
UNIT_INTERVAL = Support(0, 1)
COUNTS = Support(0, closed=(True, False), discrete=True)
SUCCESSES = Support(0, trials, (True, True), discrete=True)

Values = Mapping[str, Any]  # a number or an array for each name


@dataclass(frozen=True, eq=False)
class MeanForm:
    """Other parameters for regression, the modelled one first, and the family's own as formulas in them."""

    params: Mapping[str, Domain]
    original: Mapping[str, Expr]


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """A family of distributions of one number. Formulas are in `x` and the parameters, and hold inside the support."""

    name: str
    params: Mapping[str, Domain]
    support: Support
    log_density: Expr
    start: Callable[[Summary], Values | Sequence[Values]]  # every candidate is climbed; put one near each limit
    closed_form: bool = False  # whether `start` is the estimate itself, for plain data and no prior
    log_cdf: Expr | None = None  # either of these two gives the other
    log_sf: Expr | None = None
    tails_apply: Expr | None = None  # if those hold only under a condition; elsewhere the density is integrated
    log_between: Expr | None = None  # see tails.log_between; only where neither tail can give it
    quantile: Expr | None = None  # in `q`
    sampler: Callable[..., Any] | None = None  # (generator, size, **values); the default inverts the cdf
    moments: Sequence[Expr] = ()  # the first few of mean, variance, skewness and excess kurtosis
    scipy: Callable[..., Any] | None = None  # (scipy.stats, **values) to a frozen distribution
    defaults: Mapping[str, float] = field(default_factory=dict)  # parameters that are always fixed, by default here
    main: str | None = None  # what a regression's main formula models; the default is the first parameter
    mean_form: MeanForm | None = None
    # The power of the data's unit that a parameter has, for those that may stretch the data.
    unit_powers: Mapping[str, float] = field(default_factory=lambda: {"scale": 1, "mean": 1, "mu": 1, "rate": -1})
    kink: str | None = None  # a location at which the density has a corner
    kink_at: Expr = x  # the value of that location at which an observation is on the corner
    peaks: str | None = None  # a location in which the likelihood can have several peaks
    many_peaks: bool = False  # whether `start` is no sure guide to the highest peak of a plain sample
    concave_links: tuple[str, ...] = ()  # under which the log-likelihood is concave in the main parameter's predictor
    spike: Expr = ZERO  # true where the likelihood has degenerate spikes, which a regular peak overrules
    limit: Expr = ZERO  # true where an ascent has all but reached a limit that it approaches too slowly to detect
    unresolved: Expr = ZERO  # true so near a limit that intervals' probabilities are slow to get, and mostly rounding
    no_maximum: str = ""  # why a sample can have no maximum, and what to do
    not_for_binary: str = ""  # if its name invites a regression of a yes-or-no response: what to use instead
    in_spike: str = ""  # the same for an ascent into a spike, if that has another cause

    # In a regression
    binary: bool = False  # whether its two outcomes may be labels
    main_is_rate: bool = False  # whether the main parameter falls as the values grow, where most families' rises
    least_squares: bool = False  # whether x, or its log, is normal about the first parameter, with spread `sigma`
    least_absolute: bool = False  # whether the first parameter minimises absolute errors, whose mean is `scale`
    canonical_link: str | None = None  # if Firth's penalty applies under it
    has_deviance: bool = False  # whether a row is likeliest when the main parameter is its value, or share of trials

    # For intervals and tests
    exact: Exact | None = None  # pivots and unbiased estimates
    linear_in_count: bool = False  # whether x and its one parameter meet only as x times a function of that
    special_cases: Mapping[str, Restriction] = field(default_factory=dict)  # by family; their special cases count too

    # For tables and plots
    printed: Printed = field(default_factory=Printed)
    presumes_unit: bool = False  # whether its fit depends on the data's unit, so that `compare` takes it only by name
    for_extremes: bool = False  # whether the overview of a fit shows return levels

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(self.params)})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        from thetahat.io.storage.hooks import reduced

        return reduced(self) if self.built_in or hasattr(self, "recipe") else super().__reduce_ex__(2)

    @property
    def built_in(self) -> str:
        """The name, or "" for a user's own family, which may have the name of a built-in one."""
        from thetahat.families import NAMES, lookup

        return self.name if self.name in NAMES and lookup(self.name) is self else ""

    @property
    def discrete(self) -> bool:
        return self.support.discrete

    @functools.cached_property
    def has_trials(self) -> bool:
        return "trials" in self.log_density.symbols

    @functools.cached_property
    def moving_support(self) -> bool:
        """Whether an end of the support depends on a parameter."""
        return any(not end.symbols.isdisjoint(self.params) for end in self.support.ends)

    @functools.cached_property
    def widest(self) -> tuple[float, float]:
        """The ends of the union of the supports, over all parameters."""
        from thetahat.kernels.rows import evaluate

        def outer(end: Expr, side: str, default: float) -> float:
            if end.op is SYMBOL and end.value in self.params:
                return getattr(self.params[end.value], side)
            return default if end.symbols else float(end.value if end.op is CONSTANT else evaluate(end, {}))

        return outer(self.support.ends[0], "low", -math.inf), outer(self.support.ends[1], "high", math.inf)

    @functools.cached_property
    def is_log_concave(self) -> bool:
        """Whether that is plain of the density. As a prior it then adds no peak to a concave likelihood."""
        from thetahat.symbolic.calculus import derivative

        is_shift = self.concave_links == ("identity",) and self.widest[0] == -math.inf
        is_parabola = bool(self.built_in) and "x" not in derivative(derivative(self.log_density, "x"), "x").symbols
        return is_shift or is_parabola

    @functools.cached_property
    def locations(self) -> dict[str, Expr]:
        """Each parameter that places a peak or a corner of the density, and its value when that is at x."""
        from thetahat.families.axis import locations

        ends = [end.value for end in self.support.ends]
        found = {} if self.discrete else locations(self.log_density, self.params)
        return {name: at for name, at in found.items() if name not in ends}

    def starts(self, summary: Summary) -> list[Values]:
        with np.errstate(all="ignore"):
            found = self.start(summary)
        return [found] if isinstance(found, Mapping) else list(found)

    def checked(self, values: Values) -> dict[str, float]:
        """Some of the parameters as floats, each within its range."""
        result = {}
        for name, value in values.items():
            if name not in self.params:
                raise unknown(f"{self.name} parameter", name, self.params)
            try:
                result[name] = float(value)
            except (TypeError, ValueError):
                raise DataError(f"{name} must be one number, not {described(value)}.") from None
            if not self.params[name].contains(result[name]):
                raise DataError(f"{self.name}: {name} must be {self.params[name].description}, not {value!s}.")
        return result
