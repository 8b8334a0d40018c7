"""Zero inflation of any family of counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.families.base import POSITIVE, PROBABILITY, Family, Values, x
from thetahat.families.facts import Printed, Restriction
from thetahat.families.summary import Summary
from thetahat.families.tails import log_between, log_tails, lower, upper
from thetahat.symbolic.expr import equal, substitute, symbol, where
from thetahat.symbolic.functions import exp, log, log1p

zero = symbol("zero")


def zero_inflated(base: Family, printed: Printed, special_cases: Mapping[str, Restriction] | None = None) -> Family:
    """The family that gives 0 with probability `zero`, and otherwise a draw from `base`, whose mean is `mu`."""
    mean, variance = base.moments
    at_zero = substitute(base.log_density, {"x": 0})
    log_cdf, log_sf = log_tails(base)
    mixed = zero + (1 - zero) * exp(log_cdf)
    below = where(mixed > 0.5, log1p((zero - 1) * exp(log_sf)), where(mixed > 1e-300, log(mixed), log_cdf))

    def start(s: Summary) -> list[Values]:
        plain = base.starts(s)
        zeros = s.mean_of(where(equal(x, 0), 1, 0))
        inflated = [{**values, "mu": s.mean / (1 - zeros), "zero": zeros} for values in plain]
        return [*inflated, *({**values, "zero": 0.0} for values in plain)]

    def draw(rng: np.random.Generator, shape: tuple[int, ...], /, zero: float, **values: Any) -> np.ndarray:
        assert base.sampler is not None
        return base.sampler(rng, shape, **values) * (rng.random(shape) >= zero)

    uninflated: Restriction = {**{name: name for name in base.params}, "zero": 0}
    return Family(
        f"zero_inflated_{base.name}",
        {**base.params, "mu": POSITIVE, "zero": PROBABILITY},
        base.support,
        log_density=where(equal(x, 0), log(zero + (1 - zero) * exp(at_zero)), log1p(-zero) + base.log_density),
        start=start,
        log_cdf=below,
        log_between=where(lower < 0, substitute(below, {"x": upper}), log1p(-zero) + log_between(base)),
        log_sf=log1p(-zero) + log_sf,
        sampler=draw,
        moments=[(1 - zero) * mean, (1 - zero) * (variance + zero * mean**2)],
        printed=printed,
        special_cases={base.name: uninflated, **(special_cases or {})},
    )
