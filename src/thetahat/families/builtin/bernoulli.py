"""Bernoulli: 1 with probability p, else 0."""

from thetahat.families.base import PROBABILITY, Family, Support, q, x
from thetahat.families.facts import Printed
from thetahat.symbolic.expr import symbol, where
from thetahat.symbolic.functions import log, log1p, xlog1py, xlogy

p = symbol("p")
family = Family(
    "bernoulli",
    {"p": PROBABILITY},
    Support(0, 1, (True, True), discrete=True),
    log_density=xlogy(x, p) + xlog1py(1 - x, -p),
    start=lambda s: {"p": s.mean},
    closed_form=True,
    log_cdf=log1p(-p),
    log_sf=log(p),
    quantile=where(q <= 1 - p, 0, 1),
    moments=[p, p * (1 - p)],
    scipy=lambda stats, p: stats.bernoulli(p),
    concave_links=("logit", "probit", "cloglog", "log", "identity"),
    printed=Printed(density="p^x * (1 - p)^(1 - x)", scipy="bernoulli(p)", r="dbinom(x, 1, p)"),
    binary=True,
    linear_in_count=True,
    canonical_link="logit",
    has_deviance=True,
)
