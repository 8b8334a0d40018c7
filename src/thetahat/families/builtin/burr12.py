"""Burr XII: survival function (1 + (x/scale)^c)^-k."""

import math

import numpy as np

from thetahat.families.base import POSITIVE, POSITIVE_LINE, Family, Values, q, x
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols, where
from thetahat.symbolic.functions import exp, log, log1mexp, log1p, softplus, stable
from thetahat.symbolic.special import log_beta, log_gumbel_tail

c, k, scale = symbols("c k scale")
z = log(x / scale)
m1, m2, m3 = (k * exp(log_beta(k - r / c, 1 + r / c)) for r in (1, 2, 3))


def start(s: Summary) -> list[Values]:
    mean, sd = s.mean_and_sd(log(x))
    above = mean - np.log(s.min)
    return [
        {"c": 1.81 / sd, "k": 1.0, "scale": np.exp(mean)},
        {"c": 1.28 / sd, "k": 100.0, "scale": np.exp(mean + 4.05 * sd)},
        {"c": 10 / sd, "k": 0.1, "scale": np.exp(mean - sd)},  # for a cluster at the bottom
        {"c": 10 * s.rows / above, "k": 0.1 / s.rows, "scale": s.min * np.exp(-0.3 * above / s.rows)},
    ]


family = Family(
    "burr12",
    {"c": POSITIVE, "k": POSITIVE, "scale": POSITIVE},
    POSITIVE_LINE,
    log_density=log(c * k / scale)
    - z
    - stable((k + 1) * softplus(c * z) - c * z, softplus(-c * z) + k * softplus(c * z)),
    start=start,
    log_cdf=log_gumbel_tail(log(k) + where(c * z < -37, c * z, log(softplus(c * z)))),
    log_sf=-k * softplus(c * z),
    quantile=scale * exp((log1mexp(log1p(-q) / k) - log1p(-q) / k) / c),
    moments=[
        where(c * k > 1, scale * m1, math.inf),
        where(c * k > 2, scale**2 * (m2 - m1**2), math.inf),
        where(c * k > 3, (m3 - 3 * m1 * m2 + 2 * m1**3) / (m2 - m1**2) ** 1.5, math.inf),
    ],
    scipy=lambda stats, c, k, scale: stats.burr12(c, k, scale=scale),
    main="scale",
    limit=k < 1e-6,
    no_maximum="As k grows the limit is 'weibull', and as c grows it is 'pareto': fit that one.",
    printed=Printed(
        density="c*k/scale * z^(c - 1) * (1 + z^c)^(-k - 1)",
        scipy="burr12(c, k, scale=scale)",
        r="actuar::dburr(x, shape1=k, shape2=c, scale=scale)",
    ),
    special_cases={
        "weibull": {"c": "shape", "k": math.inf},
        "loglogistic": {"c": "shape", "k": 1, "scale": "scale"},
        "lomax": {"c": 1, "k": "shape", "scale": "scale"},
    },
)
