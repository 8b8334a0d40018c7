"""Inverse Gaussian (Wald): mean mu and variance mu^3/shape."""

from thetahat.families.base import POSITIVE, POSITIVE_LINE, Family, x
from thetahat.families.facts import Exact, Pivot, Printed
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import log, log1mexp, softplus, sqrt
from thetahat.symbolic.special import HALF_LOG_2PI, log_ndtr

mu, shape = symbols("mu shape")
root = sqrt(shape / x)
direct = root * (x / mu - 1)
reflected = 2 * shape / mu + log_ndtr(-root * (x / mu + 1))
family = Family(
    "inverse_gaussian",
    {"mu": POSITIVE, "shape": POSITIVE},
    POSITIVE_LINE,
    log_density=(log(shape) - 3 * log(x)) / 2 - HALF_LOG_2PI - shape * ((x - mu) / mu) ** 2 / (2 * x),
    start=lambda s: {"mu": s.mean, "shape": 1 / s.mean_of(((x - mu) / mu) ** 2 / x, mu=s.mean)},
    closed_form=True,
    log_cdf=log_ndtr(direct) + softplus(reflected - log_ndtr(direct)),
    log_sf=log_ndtr(-direct) + log1mexp(reflected - log_ndtr(-direct)),
    sampler=lambda rng, size, mu, shape: rng.wald(mu, shape, size),
    moments=[mu, mu**3 / shape],
    scipy=lambda stats, mu, shape: stats.invgauss(mu / shape, scale=shape),
    printed=Printed(
        density="sqrt(shape / (2*pi*x^3)) * exp(-shape * (x - mu)^2 / (2 * mu^2 * x))",
        scipy="invgauss(mu/shape, scale=shape)",
        r="statmod::dinvgauss(x, mean=mu, shape=shape)",
    ),
    exact=Exact(pivots={"shape": lambda fixed: Pivot(power=1, per_row=0.5, lost=0.5)}),
    has_deviance=True,
)
