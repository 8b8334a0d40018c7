"""Gumbel, for maxima: the GEV with shape 0."""

from thetahat.families.base import POSITIVE, REAL, REAL_LINE, Family, q, x
from thetahat.families.facts import Printed
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import euler_gamma, exp, log, pi
from thetahat.symbolic.special import log_gumbel_tail

loc, scale = symbols("loc scale")
z = (x - loc) / scale
family = Family(
    "gumbel",
    {"loc": REAL, "scale": POSITIVE},
    REAL_LINE,
    log_density=-z - exp(-z) - log(scale),
    start=lambda s: {"loc": s.mean - 0.45 * s.sd, "scale": 0.78 * s.sd},
    log_cdf=-exp(-z),
    log_sf=log_gumbel_tail(-z),
    quantile=loc - scale * log(-log(q)),
    moments=[loc + euler_gamma * scale, (pi * scale) ** 2 / 6],
    scipy=lambda stats, loc, scale: stats.gumbel_r(loc, scale),
    concave_links=("identity",),
    printed=Printed(density="exp(-z - exp(-z)) / scale", scipy="gumbel_r(loc, scale)", r="evd::dgumbel(x, loc, scale)"),
    for_extremes=True,
)
