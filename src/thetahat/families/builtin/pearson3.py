"""Pearson III: a shifted gamma with mean loc, standard deviation scale and skewness skew. Skew 0 is the normal."""

import math

import numpy as np

from thetahat.families.base import POSITIVE, REAL, SHAPE, Family, Support, Values, x
from thetahat.families.facts import Printed
from thetahat.families.incomplete import BEFORE_LIMIT, gamma_tails
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import ONE, symbols, where
from thetahat.symbolic.functions import log, log1p
from thetahat.symbolic.special import HALF_LOG_2PI, log1p_over_slope, stirling_rest

skew, loc, scale = symbols("skew loc scale")
z = (x - loc) / scale
half = skew / 2
end = loc - scale / half


def start(s: Summary) -> list[Values]:
    mean, sd, skewness, _ = s.moments()
    inside = np.clip(skewness, -1.8 * sd / (s.max - mean), 1.8 * sd / (mean - s.min))
    return [{"skew": np.clip(inside, -1.5, 1.5) * part, "loc": mean, "scale": sd} for part in (1, 0)]


def draw(rng: np.random.Generator, size: tuple[int, ...], skew: float, loc: float, scale: float) -> np.ndarray:
    half = np.where(np.abs(skew) < 1e-7, 1e-7, skew) / 2
    return loc + scale * (rng.standard_gamma(half**-2, size) * half - 1 / half)


family = Family(
    "pearson3",
    {"skew": SHAPE, "loc": REAL, "scale": POSITIVE},
    Support(
        where(skew > 0, end, -math.inf),
        where(skew < 0, end, math.inf),
        implicit=True,
        text="1 + skew (x - loc)/(2 scale) > 0",
    ),
    log_density=-log1p_over_slope(half, z)
    - z * z / (1 + half * z)
    - log1p(half * z)
    - stirling_rest(half**2)
    - HALF_LOG_2PI
    - log(scale),
    start=start,
    **gamma_tails(half**-2, log1p(half * z), BEFORE_LIMIT).swapped(skew < 0).fields,
    sampler=draw,
    moments=[loc, scale**2, skew],
    scipy=lambda stats, skew, loc, scale: stats.pearson3(skew, loc, scale),
    main="loc",
    spike=ONE,
    no_maximum="With |skew| above 2 it grows without limit as the end of the distribution closes on the nearest "
    "value. Fix skew, or use method='moments'.",
    printed=Printed(
        density="(4/skew^2 + 2*z/skew)^(4/skew^2 - 1) * exp(-4/skew^2 - 2*z/skew) * 2 / (abs(skew) * scale"
        " * gamma(4/skew^2))",
        scipy="pearson3(skew, loc, scale)",
        r="PearsonDS::dpearsonIII(x, shape=4/skew^2, location=loc - 2*scale/skew, scale=scale*skew/2)",
    ),
    special_cases={"normal": {"skew": 0, "loc": "mu", "scale": "sigma"}},
    for_extremes=True,
)
