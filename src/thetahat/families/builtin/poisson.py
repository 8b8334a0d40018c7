"""Poisson: counts with mean mu."""

import math

from thetahat.families.base import COUNTS, NONNEGATIVE, Family, x
from thetahat.families.facts import Printed
from thetahat.families.incomplete import gamma_tails
from thetahat.symbolic.expr import equal, symbol, where
from thetahat.symbolic.functions import log, log1mexp, stable
from thetahat.symbolic.special import below_tangent, gamma_peak, lgamma

mu = symbol("mu")
# The special cases keep the derivatives finite at mu = 0.
tails = gamma_tails(x + 1, log(mu / (x + 1))).swapped()
tails = tails.unless(equal(mu, 0), 0, -math.inf).unless(equal(x, 0), -mu, log1mexp(-mu))

family = Family(
    "poisson",
    {"mu": NONNEGATIVE},
    COUNTS,
    log_density=stable(
        x * log(mu) - mu - lgamma(x + 1), where(equal(x, 0), -mu, x * below_tangent(mu / x) + gamma_peak(x) - log(x))
    ),
    start=lambda s: {"mu": s.mean},
    closed_form=True,
    **tails.fields,
    sampler=lambda rng, size, mu: rng.poisson(mu, size),
    moments=[mu, mu],
    scipy=lambda stats, mu: stats.poisson(mu),
    concave_links=("log", "identity"),
    printed=Printed(density="mu^x * exp(-mu) / factorial(x)", scipy="poisson(mu)", r="dpois(x, mu)"),
    linear_in_count=True,
    canonical_link="log",
    has_deviance=True,
)
