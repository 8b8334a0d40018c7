"""Laplace: two exponential tails around the median loc."""

from thetahat.families.base import POSITIVE, REAL, REAL_LINE, Family, Values, q, x
from thetahat.families.facts import Exact, Pivot, Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import Expr, symbols, where
from thetahat.symbolic.functions import exp, log, log1p

loc, scale = symbols("loc scale")
z = (x - loc) / scale


def start(s: Summary) -> Values:
    median = s.quantile(0.5)
    return {"loc": median, "scale": s.mean_of(abs(x - loc), loc=median)}


def _log_cdf(z: Expr) -> Expr:
    return where(z < 0, z - log(2), log1p(-exp(-z) / 2))


family = Family(
    "laplace",
    {"loc": REAL, "scale": POSITIVE},
    REAL_LINE,
    log_density=-abs(x - loc) / scale - log(2 * scale),
    start=start,
    closed_form=True,
    log_cdf=_log_cdf(z),
    log_sf=_log_cdf(-z),
    quantile=loc + scale * where(q < 0.5, log(2 * q), -log(2 * (1 - q))),
    moments=[loc, 2 * scale**2],
    scipy=lambda stats, loc, scale: stats.laplace(loc, scale),
    kink="loc",
    concave_links=("identity",),
    printed=Printed(density="exp(-abs(z)) / (2*scale)", scipy="laplace(loc, scale)", r="VGAM::dlaplace(x, loc, scale)"),
    exact=Exact(pivots={"scale": lambda fixed: Pivot(power=-1, per_row=1, lost=None)}),
    least_absolute=True,
)
