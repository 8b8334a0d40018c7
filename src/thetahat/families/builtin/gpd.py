"""Generalised Pareto: values over the fixed threshold loc. A positive shape is the heavy tail."""

import math

import numpy as np

from thetahat.families.base import POSITIVE, REAL, SHAPE, Family, Support, Values, q, x
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import ONE, symbols, where
from thetahat.symbolic.functions import log, log1p
from thetahat.symbolic.special import expm1_over, log1p_over

loc, scale, shape = symbols("loc scale shape")
hazard = log1p_over(shape, (x - loc) / scale)  # cumulative


def start(s: Summary) -> list[Values]:
    threshold = s.fixed["loc"]
    median, upper = (value - threshold for value in s.quantile(np.array([[0.5], [0.75]])))
    guess = np.clip(np.log2(upper / median - 1), -0.5, 5) + 1e-6
    width = median * guess / (2**guess - 1)
    return [
        {"scale": width, "shape": np.maximum(guess, -0.9 * width / (s.max - threshold))},
        {"scale": s.mean - threshold, "shape": 0.0},
        {"scale": s.min - threshold, "shape": np.log1p(median / (s.min - threshold))},
    ]


family = Family(
    "gpd",
    {"loc": REAL, "scale": POSITIVE, "shape": SHAPE},
    Support(
        loc,
        where(shape < 0, loc - scale / shape, math.inf),
        (True, False),
        implicit=True,
        text="x >= loc, 1 + shape (x - loc)/scale > 0",
    ),
    log_density=-(1 + shape) * hazard - log(scale),
    start=start,
    log_sf=-hazard,
    quantile=loc + scale * expm1_over(shape, -log1p(-q)),
    moments=[
        where(shape < 1, loc + scale / (1 - shape), math.inf),
        where(shape < 0.5, (scale / (1 - shape)) ** 2 / (1 - 2 * shape), math.inf),
    ],
    scipy=lambda stats, loc, scale, shape: stats.genpareto(shape, loc, scale),
    defaults={"loc": 0.0},
    main="scale",
    spike=ONE,
    no_maximum="With shape below -1 it grows without limit as the upper end closes on the largest value. Fit "
    "'exponential', or fix shape or give it a prior.",
    printed=Printed(
        density="(1 + shape*z)^(-1 - 1/shape) / scale",
        scipy="genpareto(shape, loc, scale)",
        r="evd::dgpd(x, loc, scale, shape)",
    ),
    special_cases={"exponential": {"shape": 0, "loc": 0}},
    for_extremes=True,
)
