"""Gompertz: hazard rate * exp(shape * x). At shape = 0 it is the exponential."""

import numpy as np

from thetahat.families.base import FROM_ZERO, NONNEGATIVE, POSITIVE, Family, Values, q, x
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import log, log1p
from thetahat.symbolic.special import expm1_over, log1p_over

shape, rate = symbols("shape rate")
hazard = rate * expm1_over(shape, x)  # cumulative


def start(s: Summary) -> Values:
    guess = s.fixed["shape"] if "shape" in s.fixed else np.clip(1 - s.sd / s.mean, 0.02, 1) / s.sd
    return {"shape": guess, "rate": 1 / s.mean_of(expm1_over(shape, x), shape=guess)}


family = Family(
    "gompertz",
    {"shape": NONNEGATIVE, "rate": POSITIVE},
    FROM_ZERO,
    log_density=log(rate) + shape * x - hazard,
    start=start,
    log_sf=-hazard,
    quantile=log1p_over(shape, -log1p(-q) / rate),
    scipy=lambda stats, shape, rate: (
        stats.gompertz(rate / shape, scale=1 / shape) if np.any(shape) else stats.expon(0, 1 / rate)
    ),
    main="rate",
    concave_links=("log",),
    printed=Printed(
        density="rate * exp(shape*x - rate/shape * (exp(shape*x) - 1))",
        scipy="gompertz(rate/shape, scale=1/shape)",
        r="flexsurv::dgompertz(x, shape, rate)",
    ),
    special_cases={"exponential": {"shape": 0, "rate": "rate"}},
    main_is_rate=True,
)
