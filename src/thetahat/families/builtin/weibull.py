"""Weibull: lifetimes whose hazard is a power of age."""

import numpy as np

from thetahat.families.base import POSITIVE, POSITIVE_LINE, Family, Values, q, x
from thetahat.families.facts import Exact, Pivot, Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import exp, log, log1p
from thetahat.symbolic.special import gamma, log_gumbel_tail

shape, scale = symbols("shape scale")
z = log(x / scale)
hazard = exp(shape * z)  # cumulative


def start(s: Summary) -> Values:
    mean, sd = s.mean_and_sd(log(x))
    return {"shape": 1.28 / sd, "scale": np.exp(mean + 0.45 * sd)}


family = Family(
    "weibull",
    {"shape": POSITIVE, "scale": POSITIVE},
    POSITIVE_LINE,
    log_density=log(shape / scale) + (shape - 1) * z - hazard,
    start=start,
    log_cdf=log_gumbel_tail(shape * z),
    log_sf=-hazard,
    quantile=scale * (-log1p(-q)) ** (1 / shape),
    moments=[scale * gamma(1 + 1 / shape), scale**2 * (gamma(1 + 2 / shape) - gamma(1 + 1 / shape) ** 2)],
    scipy=lambda stats, shape, scale: stats.weibull_min(shape, scale=scale),
    main="scale",
    concave_links=("log",),
    printed=Printed(
        density="shape/scale * z^(shape - 1) * exp(-z^shape)",
        scipy="weibull_min(shape, scale=scale)",
        r="dweibull(x, shape, scale)",
    ),
    special_cases={"exponential": {"shape": 1}, "rayleigh": {"shape": 2}},
    exact=Exact(pivots={"scale": lambda fixed: Pivot(power=-fixed.get("shape", 1), per_row=1, lost=None)}),
)
