"""Exponential: waiting times at a constant rate."""

from thetahat.families.base import FROM_ZERO, POSITIVE, Family, q, x
from thetahat.families.facts import Exact, Pivot, Printed
from thetahat.symbolic.expr import symbol
from thetahat.symbolic.functions import log, log1p

rate = symbol("rate")
family = Family(
    "exponential",
    {"rate": POSITIVE},
    FROM_ZERO,
    log_density=log(rate) - rate * x,
    start=lambda s: {"rate": 1 / s.mean},
    closed_form=True,
    log_sf=-rate * x,
    quantile=-log1p(-q) / rate,
    sampler=lambda rng, size, rate: rng.standard_exponential(size) / rate,
    moments=[1 / rate, 1 / rate**2],
    scipy=lambda stats, rate: stats.expon(scale=1 / rate),
    concave_links=("log", "identity"),
    printed=Printed(density="rate * exp(-rate*x)", scipy="expon(scale=1/rate)", r="dexp(x, rate)"),
    main_is_rate=True,
    exact=Exact(pivots={"rate": lambda fixed: Pivot(power=1, per_row=1, lost=0)}),
)
