"""Whether a formula can leave its parameter's range, and the samples that take an estimate to each end of it."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from thetahat.derivation.cases import Case, case_of, truths
from thetahat.derivation.notation import numeric, scalar
from thetahat.derivation.problem import Problem
from thetahat.errors import DataError, NoMaximumError, ThetahatError
from thetahat.families.distribution import distribution
from thetahat.symbolic.sympy_bridge import number

_SIZE, _SAMPLES = 5, 24  # small samples stray farthest; an odd size has one median
_NEAR = 1e-3  # how far inside an end a truth is put, as a share of the way to a typical value
_FAR = 1e6
_MOST_FITS = 6  # in search of a sample whose estimate is on one end
_ROUNDING = 1e-9


class End(NamedTuple):
    """An end of a parameter's range. `inward` is 1 for the lower and -1 for the upper."""

    param: sp.Symbol
    value: float
    inward: int
    closed: bool

    @property
    def exact(self) -> Any:
        return number(self.value)

    def __str__(self) -> str:
        return f"{self.param} = {'infinity' if math.isinf(self.value) else self.exact}"

    def gap(self, values: np.ndarray) -> np.ndarray:
        """How far inside the end the values are, and 0 for those that only rounding parts from it."""
        gaps = self.inward * (values - self.value)
        return np.where(np.abs(gaps) <= _ROUNDING * abs(self.value) + 1e-14, 0, gaps)

    def clipped(self, formula: Any) -> Any:
        return (sp.Max if self.inward > 0 else sp.Min)(self.exact, formula, evaluate=False)


class Samples(NamedTuple):
    """`values` holds (samples, n) data as x, and n, and the parameters that the data were drawn with."""

    values: dict[str, Any]

    def of(self, formula: Any) -> np.ndarray:
        return np.broadcast_to(numeric(formula, self.values), (len(self.values["x"]), 1))[:, 0]

    def one(self, i: int | np.integer) -> dict[str, Any]:
        return {**self.values, "x": self.values["x"][i]}


def ends_of(problem: Problem, param: sp.Symbol) -> list[End]:
    """Those that are finite, or that the estimate may take."""
    domain = problem.domains[param.name]
    both = End(param, domain.low, 1, domain.closed[0]), End(param, domain.high, -1, domain.closed[1])
    return [end for end in both if end.closed or math.isfinite(end.value)]


class Ranges:
    """Tries formulas on samples that are likely to take them out of range."""

    def __init__(self, problem: Problem, use_prior: bool) -> None:
        self.problem, self.use_prior = problem, use_prior
        self._drawn: dict[End, list[Samples]] = {}

    def _near(self, end: End) -> Iterator[Samples]:
        """From a truth just inside the end."""
        problem, rng = self.problem, np.random.default_rng(13)
        for values, _ in itertools.islice(truths(problem, rng), 2):
            typical = values[end.param.name]
            near = end.value + _NEAR * (typical - end.value) if math.isfinite(end.value) else _FAR * typical
            values = {**values, end.param.name: near}
            with contextlib.suppress(DataError), np.errstate(all="ignore"):
                truth = distribution(problem.family, {name: values[name] for name in problem.symbols})
                x = np.asarray(truth.rvs((_SAMPLES, _SIZE), seed=rng), dtype=float)
                if (
                    usable := np.isfinite(x).all(axis=1) & truth.family.support.contains(x, *truth.support).all(1)
                ).any():
                    yield Samples({**values, "x": x[usable], "n": _SIZE})

    def _extreme(self, values: Mapping[str, Any]) -> Samples:
        """At each end of a support that does not move. However unlikely, they are samples too."""
        low, high = (scalar(end, values) for end in (self.problem.low, self.problem.high))
        steps = np.linspace(1, 2, _SIZE)
        inset = 0 * steps if self.problem.family.discrete else _NEAR * min(high - low, 1) * steps
        lowest = low + inset if low > -math.inf else min(high, 0) - _FAR * steps
        highest = high - inset if high < math.inf else max(low, 0) + _FAR * steps
        return Samples({**values, "x": np.array([lowest, highest]), "n": _SIZE})

    def _samples(self, end: End) -> list[Samples]:
        if end not in self._drawn:
            drawn = list(self._near(end))
            self._drawn[end] = drawn + ([self._extreme(drawn[0].values)] if drawn and not self.problem.moving else [])
        return self._drawn[end]

    def beyond(self, end: End, formula: Any) -> list[dict[str, Any]]:
        """Samples on which a formula in the data and the other parameters passes an end."""
        if math.isinf(end.value) or self.problem.sign(end.inward * (formula - end.exact)) in (0, 1):
            return []
        return [some.one(i) for some in self._samples(end) for i in np.flatnonzero(end.gap(some.of(formula)) < 0)]

    def with_real_roots(self, param: sp.Symbol, formula: Any) -> Any:
        """A square root that vanishes where its parameter's range ends stays 0 for samples that go further."""
        roots = [power for power in formula.atoms(sp.Pow) if power.exp == sp.S.Half]
        samples = (some for end in ends_of(self.problem, param) for some in self._samples(end))
        if not (doubtful := [root for root in roots if self.problem.sign(root.base) != 1]):
            return formula
        failing = {root for some in samples for root in doubtful if (some.of(root.base) < -_ROUNDING).any()}
        return formula.xreplace({root: sp.sqrt(sp.Max(0, root.base, evaluate=False)) for root in failing})

    def hitting(self, end: End, formula: Any) -> tuple[list[Case], bool]:
        """Fits to samples, up to one whose estimate is at the end or tends to it; and whether there was such a one.

        The `formula` for the estimate, if there is one in the data alone, picks the samples that should do so.
        """
        samples = self._samples(end)
        if formula is None:
            tried = [some.one(i) for some in samples[:1] for i in range(len(some.values["x"]))]
        else:
            tried = [some.one(i) for some in samples for i in np.flatnonzero(end.gap(some.of(formula)) <= 0)]
        found: list[Case] = []
        for values in tried[:_MOST_FITS]:
            try:
                with warnings.catch_warnings(action="ignore"):
                    found.append(case := case_of(self.problem, values, self.use_prior))
            except ThetahatError as error:
                if formula is not None and isinstance(error, NoMaximumError):
                    return found, True
                continue
            if math.isclose(case.values[end.param.name], end.value, rel_tol=_ROUNDING):
                return found, True
        return found, False
