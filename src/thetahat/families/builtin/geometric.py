"""Geometric: failures before the first success, counted from 0."""

from thetahat.families.base import COUNTS, PROBABILITY, Family, x
from thetahat.families.facts import Printed
from thetahat.symbolic.expr import symbol, where
from thetahat.symbolic.functions import log, log1mexp, log1p, xlog1py

p = symbol("p")
family = Family(
    "geometric",
    {"p": PROBABILITY},
    COUNTS,
    log_density=log(p) + xlog1py(x, -p),
    start=lambda s: {"p": 1 / (1 + s.mean)},
    closed_form=True,
    log_cdf=where(p < 1, log1mexp((x + 1) * log1p(-p)), where(x < 1, log(p), 0)),  # finite derivatives at p = 1
    log_sf=(x + 1) * log1p(-p),
    sampler=lambda rng, size, p: rng.geometric(p, size) - 1,
    moments=[(1 - p) / p, (1 - p) / p**2],
    scipy=lambda stats, p: stats.geom(p, loc=-1),
    concave_links=("logit", "probit", "cloglog", "log", "identity"),
    printed=Printed(density="p * (1 - p)^x", scipy="geom(p, loc=-1)", r="dgeom(x, p)"),
    main_is_rate=True,
    linear_in_count=True,
)
