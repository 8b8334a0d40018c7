"""The hooks through which inference reads a `ScipyModel`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.families.base import Family, Values, q, x
from thetahat.families.from_scipy import ScipyFamily
from thetahat.likelihood.model import Conditional, Model
from thetahat.likelihood.replicates import resampled, simulated
from thetahat.likelihood.sample import Sample
from thetahat.symbolic.expr import Expr, Op, symbol


def _as_formulas(family: ScipyFamily) -> Family:
    """The family with SciPy's own functions as operations in formulas. They have no derivatives."""

    def call(method: str, *first: Expr) -> Expr:
        def values(*args: Any) -> Any:
            with warnings.catch_warnings(action="ignore"):  # of trial values far from any that the user will see
                return getattr(family.generator, method)(*args)

        return Op(f"scipy_{method}", array=values)(*first, *map(symbol, family.params))

    return replace(
        family.outline,
        log_density=call("logpmf" if family.discrete else "logpdf", x),
        log_cdf=call("logcdf", x),
        log_sf=call("logsf", x),
        quantile=call("ppf", q),
        moments=[call("mean"), call("var")],
        sampler=lambda rng, size, /, **values: family.generator.rvs(**values, size=size, random_state=rng),
    )


class ScipyInference(Model):
    kind = "sample"
    family: ScipyFamily
    sample: Sample

    @functools.cached_property
    def _formulas(self) -> Family:
        return _as_formulas(self.family)

    def conditionals(self, at: Any) -> list[Conditional]:
        return [Conditional(self._formulas, {name: symbol(name) for name in self.names}, {}, {})]

    def observed(self, theta: np.ndarray) -> tuple[Family, Sample, Values]:
        return self._formulas, self.sample, dict(zip(self.names, self.estimates(theta)[0], strict=True))

    def _on(self, sample: Sample) -> Model:
        return type(self)(self.family, sample, self.fixed, self.priors)  # type: ignore[call-arg]

    def simulations(self, theta: np.ndarray, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        for batch in simulated(*self.observed(theta[None]), rng, count):
            yield from (self._on(batch.select(np.array([i]))) for i in range(len(batch.offsets) - 1))

    def resamples(self, sample: int, rng: np.random.Generator, count: int) -> Iterator[Model]:
        return (self._on(resampled(self.sample, rng, 1)) for _ in range(count))
