"""Half-normal: the absolute value of a normal with mean 0 and standard deviation scale."""

import numpy as np

from thetahat.families.base import FROM_ZERO, POSITIVE, Family, x
from thetahat.families.facts import Exact, Pivot, Printed
from thetahat.symbolic.expr import symbol, where
from thetahat.symbolic.functions import log, log1mexp, log1p, pi, sqrt
from thetahat.symbolic.special import HALF_LOG_2PI, log_ndtr

scale = symbol("scale")
z = x / scale
# Near 0 the cdf is a series, since 1 - sf loses digits there.
near = log(z * sqrt(2 / pi)) + log1p(z * z * (z * z / 40 - 1 / 6))
log_sf = log(2) + log_ndtr(-z)
family = Family(
    "half_normal",
    {"scale": POSITIVE},
    FROM_ZERO,
    log_density=log(2 / scale) - HALF_LOG_2PI - z * z / 2,
    start=lambda s: {"scale": np.sqrt(s.mean_of(x * x))},
    closed_form=True,
    log_cdf=where(z < 0.01, near, log1mexp(log_sf)),
    log_sf=where(z < 0.01, log1mexp(near), log_sf),
    sampler=lambda rng, size, scale: scale * np.abs(rng.standard_normal(size)),
    moments=[scale * sqrt(2 / pi), scale**2 * (1 - 2 / pi)],
    scipy=lambda stats, scale: stats.halfnorm(scale=scale),
    concave_links=("log",),
    printed=Printed(
        density="sqrt(2/pi) * exp(-z^2/2) / scale", scipy="halfnorm(scale=scale)", r="2 * dnorm(x, 0, scale)"
    ),
    exact=Exact(pivots={"scale": lambda fixed: Pivot(power=-2, per_row=0.5, lost=0)}),
)
