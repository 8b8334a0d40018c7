"""Cauchy: median loc and half-width scale, with tails too heavy for a mean."""

import math

from thetahat.families.base import POSITIVE, REAL, REAL_LINE, Family, q, x
from thetahat.families.facts import Printed
from thetahat.symbolic.expr import Expr, lift, symbols, where
from thetahat.symbolic.functions import atan, log, log1p, pi, sin

loc, scale = symbols("loc scale")
z = (x - loc) / scale


def _log_cdf(z: Expr) -> Expr:
    return where(z < -1, log(atan(-1 / z) / pi), where(z > 1, log1p(-atan(1 / z) / pi), log(0.5 + atan(z) / pi)))


family = Family(
    "cauchy",
    {"loc": REAL, "scale": POSITIVE},
    REAL_LINE,
    log_density=-log(1 + z * z) - log(pi * scale),
    start=lambda s: dict(zip(("loc", "scale"), s.median_and_spread(), strict=True)),
    log_cdf=_log_cdf(z),
    log_sf=_log_cdf(-z),
    quantile=loc + scale * sin(pi * (q - 0.5)) / sin(pi * where(q < 0.5, q, 1 - q)),
    moments=[lift(math.nan)],
    scipy=lambda stats, loc, scale: stats.cauchy(loc, scale),
    peaks="loc",
    no_maximum="When half of the values or more are equal, it is no lower as scale shrinks to 0 around them.",
    printed=Printed(density="1 / (pi * scale * (1 + z^2))", scipy="cauchy(loc, scale)", r="dcauchy(x, loc, scale)"),
)
