"""Lognormal: log(x) is normal with mean mu and standard deviation sigma."""

import numpy as np

from thetahat.families.base import POSITIVE, POSITIVE_LINE, REAL, Family, q, x
from thetahat.families.facts import Exact, Pivot, Printed
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import exp, expm1, log
from thetahat.symbolic.special import HALF_LOG_2PI, log_ndtr, ndtri

mu, sigma = symbols("mu sigma")
z = (log(x) - mu) / sigma
family = Family(
    "lognormal",
    {"mu": REAL, "sigma": POSITIVE},
    POSITIVE_LINE,
    log_density=-z * z / 2 - log(x) - log(sigma) - HALF_LOG_2PI,
    start=lambda s: dict(zip(("mu", "sigma"), s.mean_and_sd(log(x)), strict=True)),
    closed_form=True,
    log_cdf=log_ndtr(z),
    log_sf=log_ndtr(-z),
    quantile=exp(mu + sigma * ndtri(q)),
    sampler=lambda rng, size, mu, sigma: np.exp(mu + sigma * rng.standard_normal(size)),
    moments=[exp(mu + sigma**2 / 2), expm1(sigma**2) * exp(2 * mu + sigma**2)],
    scipy=lambda stats, mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    concave_links=("identity",),
    printed=Printed(
        density="exp(-(log(x) - mu)^2 / (2*sigma^2)) / (x * sigma * sqrt(2*pi))",
        scipy="lognorm(sigma, scale=exp(mu))",
        r="dlnorm(x, mu, sigma)",
    ),
    exact=Exact(pivots={"sigma": lambda fixed: Pivot(power=-2, per_row=0.5, lost=0.5)}),
    least_squares=True,
)
