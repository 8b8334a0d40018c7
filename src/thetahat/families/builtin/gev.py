"""Generalised extreme value. A positive shape is the heavy tail, the opposite sign to SciPy's c."""

import math

import numpy as np

from thetahat.families.base import POSITIVE, REAL, SHAPE, Family, Support, Values, q, x
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import ONE, symbols, where
from thetahat.symbolic.functions import euler_gamma, exp, log, pi
from thetahat.symbolic.special import expm1_over, gamma, log1p_over, log_gumbel_tail

loc, scale, shape = symbols("loc scale shape")
reduced = log1p_over(shape, (x - loc) / scale)
end = loc - scale / shape
g1, g2, g3 = (gamma(1 - k * shape) for k in (1, 2, 3))
tiny = abs(shape) < 1e-5  # the moments are 0/0 at shape 0, and take their first-order expansions


def start(s: Summary) -> list[Values]:
    # At these probabilities the two gaps between quantiles are in the ratio 3**shape.
    low, median, high = s.quantile(0.5 ** np.array([[3], [1], [1 / 3]]))
    guess = np.clip(np.log((high - median) / (median - low)) / np.log(3), -0.5, 3) + 1e-6
    width = (high - low) * guess / (3**guess - 3**-guess)  # the scale, measured from the median
    guess = np.clip(guess, -0.9 * width / (s.max - median), 0.9 * width / (median - s.min))  # keep all values inside
    scale = width * np.log(2) ** guess
    return [
        {"loc": median - (width - scale) / guess, "scale": scale, "shape": guess},
        {"loc": s.mean - 0.45 * s.sd, "scale": 0.78 * s.sd, "shape": 0.0},
        {"loc": low + 2 * (low - s.min), "scale": 6.3 * (low - s.min), "shape": 2.0},  # for a cluster at the bottom
    ]


family = Family(
    "gev",
    {"loc": REAL, "scale": POSITIVE, "shape": SHAPE},
    Support(
        where(shape > 0, end, -math.inf),
        where(shape < 0, end, math.inf),
        implicit=True,
        text="1 + shape (x - loc)/scale > 0",
    ),
    log_density=-(1 + shape) * reduced - exp(-reduced) - log(scale),
    start=start,
    log_cdf=-exp(-reduced),
    log_sf=log_gumbel_tail(-reduced),
    quantile=loc + scale * expm1_over(shape, -log(-log(q))),
    moments=[
        where(shape < 1, loc + scale * where(tiny, euler_gamma + 0.9890559953 * shape, (g1 - 1) / shape), math.inf),
        where(shape < 0.5, scale**2 * where(tiny, pi**2 / 6 + 4.3030776 * shape, (g2 - g1**2) / shape**2), math.inf),
        where(
            shape < 1 / 3,
            where(tiny, 1.1395471, shape / abs(shape) * (g3 - 3 * g1 * g2 + 2 * g1**3) / (g2 - g1**2) ** 1.5),
            math.inf,
        ),
    ],
    scipy=lambda stats, loc, scale, shape: stats.genextreme(-shape, loc, scale),
    spike=ONE,
    no_maximum="It grows without limit as an end of the distribution closes on an extreme value. Fit 'gumbel', or "
    "fix shape or give it a prior.",
    printed=Printed(
        density="(1 + shape*z)^(-1 - 1/shape) * exp(-(1 + shape*z)^(-1/shape)) / scale",
        scipy="genextreme(-shape, loc, scale)",
        r="evd::dgev(x, loc, scale, shape)",
    ),
    special_cases={"frechet": {}, "gumbel": {"loc": "loc", "scale": "scale", "shape": 0}},
    for_extremes=True,
)
