"""Poisson: counts with mean mu."""

from thetahat.families.base import COUNTS, NONNEGATIVE, Family, x
from thetahat.symbolic.expr import equal, symbol, where
from thetahat.symbolic.functions import log, stable
from thetahat.symbolic.special import below_tangent, gamma_peak, lgamma

mu = symbol("mu")
family = Family(
    "poisson",
    {"mu": NONNEGATIVE},
    COUNTS,
    log_density=stable(
        x * log(mu) - mu - lgamma(x + 1), where(equal(x, 0), -mu, x * below_tangent(mu / x) + gamma_peak(x) - log(x))
    ),
    start=lambda s: {"mu": s.mean},
    closed_form=True,
    sampler=lambda rng, size, mu: rng.poisson(mu, size),
    moments=[mu, mu],
    scipy=lambda stats, mu: stats.poisson(mu),
)
