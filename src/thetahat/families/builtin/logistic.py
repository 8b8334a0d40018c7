"""Logistic: symmetric around loc, with exponential tails."""

from thetahat.families.base import POSITIVE, REAL, REAL_LINE, Family, q, x
from thetahat.families.facts import Printed
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import log, log1p, pi, softplus

loc, scale = symbols("loc scale")
z = (x - loc) / scale
family = Family(
    "logistic",
    {"loc": REAL, "scale": POSITIVE},
    REAL_LINE,
    log_density=z - 2 * softplus(z) - log(scale),
    start=lambda s: {"loc": s.mean, "scale": 0.55 * s.sd},
    log_cdf=-softplus(-z),
    log_sf=-softplus(z),
    quantile=loc + scale * (log(q) - log1p(-q)),
    moments=[loc, (pi * scale) ** 2 / 3],
    scipy=lambda stats, loc, scale: stats.logistic(loc, scale),
    not_for_binary="For logistic regression use the family bernoulli, or binomial with trials=.",
    concave_links=("identity",),
    printed=Printed(
        density="exp(-z) / (scale * (1 + exp(-z))^2)", scipy="logistic(loc, scale)", r="dlogis(x, loc, scale)"
    ),
)
