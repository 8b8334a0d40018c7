"""Geometric: failures before the first success, counted from 0."""

from thetahat.families.base import COUNTS, PROBABILITY, Family, x
from thetahat.symbolic.expr import symbol
from thetahat.symbolic.functions import log, log1p, xlog1py

p = symbol("p")
family = Family(
    "geometric",
    {"p": PROBABILITY},
    COUNTS,
    log_density=log(p) + xlog1py(x, -p),
    start=lambda s: {"p": 1 / (1 + s.mean)},
    closed_form=True,
    log_sf=(x + 1) * log1p(-p),
    sampler=lambda rng, size, p: rng.geometric(p, size) - 1,
    moments=[(1 - p) / p, (1 - p) / p**2],
    scipy=lambda stats, p: stats.geom(p, loc=-1),
)
