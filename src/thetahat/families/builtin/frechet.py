"""Fréchet: heavy-tailed maxima; 1/x is Weibull."""

import math

import numpy as np

from thetahat.families.base import POSITIVE, POSITIVE_LINE, Family, Values, q, x
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols, where
from thetahat.symbolic.functions import exp, log
from thetahat.symbolic.special import gamma, log_gumbel_tail

shape, scale = symbols("shape scale")
z = log(x / scale)


def start(s: Summary) -> Values:
    mean, sd = s.mean_and_sd(log(x))
    return {"shape": 1.28 / sd, "scale": np.exp(mean - 0.45 * sd)}


family = Family(
    "frechet",
    {"shape": POSITIVE, "scale": POSITIVE},
    POSITIVE_LINE,
    log_density=log(shape / scale) - (shape + 1) * z - exp(-shape * z),
    start=start,
    log_cdf=-exp(-shape * z),
    log_sf=log_gumbel_tail(-shape * z),
    quantile=scale * (-log(q)) ** (-1 / shape),
    moments=[
        where(shape > 1, scale * gamma(1 - 1 / shape), math.inf),
        where(shape > 2, scale**2 * (gamma(1 - 2 / shape) - gamma(1 - 1 / shape) ** 2), math.inf),
    ],
    scipy=lambda stats, shape, scale: stats.invweibull(shape, scale=scale),
    main="scale",
    concave_links=("log",),
    printed=Printed(
        density="shape/scale * z^(-shape - 1) * exp(-z^(-shape))",
        scipy="invweibull(shape, scale=scale)",
        r="evd::dfrechet(x, 0, scale, shape)",
    ),
    for_extremes=True,
)
