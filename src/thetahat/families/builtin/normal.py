"""Normal: mean mu and standard deviation sigma."""

from thetahat.families.base import POSITIVE, REAL, REAL_LINE, Family, q, x
from thetahat.families.facts import Exact, Pivot, Printed
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import log
from thetahat.symbolic.special import HALF_LOG_2PI, log_ndtr, ndtri

mu, sigma = symbols("mu sigma")
z = (x - mu) / sigma
family = Family(
    "normal",
    {"mu": REAL, "sigma": POSITIVE},
    REAL_LINE,
    log_density=-z * z / 2 - log(sigma) - HALF_LOG_2PI,
    start=lambda s: dict(zip(("mu", "sigma"), s.mean_and_sd(), strict=True)),
    closed_form=True,
    log_cdf=log_ndtr(z),
    log_sf=log_ndtr(-z),
    quantile=mu + sigma * ndtri(q),
    sampler=lambda rng, size, mu, sigma: mu + sigma * rng.standard_normal(size),
    moments=[mu, sigma**2],
    scipy=lambda stats, mu, sigma: stats.norm(mu, sigma),
    concave_links=("identity",),
    printed=Printed(
        density="exp(-(x - mu)^2 / (2*sigma^2)) / (sigma * sqrt(2*pi))",
        scipy="norm(mu, sigma)",
        r="dnorm(x, mu, sigma)",
    ),
    exact=Exact(pivots={"sigma": lambda fixed: Pivot(power=-2, per_row=0.5, lost=0.5)}),
    least_squares=True,
    has_deviance=True,
)
