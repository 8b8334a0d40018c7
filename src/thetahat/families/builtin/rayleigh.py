"""Rayleigh: the length of a vector of two independent normal components with standard deviation scale."""

import numpy as np

from thetahat.families.base import POSITIVE, POSITIVE_LINE, Family, q, x
from thetahat.families.facts import Exact, Pivot, Printed
from thetahat.symbolic.expr import symbol
from thetahat.symbolic.functions import log, log1p, pi, sqrt

scale = symbol("scale")
hazard = (x / scale) ** 2 / 2  # cumulative
family = Family(
    "rayleigh",
    {"scale": POSITIVE},
    POSITIVE_LINE,
    log_density=log(x) - 2 * log(scale) - hazard,
    start=lambda s: {"scale": np.sqrt(s.mean_of(x * x) / 2)},
    closed_form=True,
    log_sf=-hazard,
    quantile=scale * sqrt(-2 * log1p(-q)),
    moments=[scale * sqrt(pi / 2), (2 - pi / 2) * scale**2],
    scipy=lambda stats, scale: stats.rayleigh(scale=scale),
    concave_links=("log",),
    printed=Printed(density="z/scale * exp(-z^2/2)", scipy="rayleigh(scale=scale)", r="VGAM::drayleigh(x, scale)"),
    exact=Exact(pivots={"scale": lambda fixed: Pivot(power=-2, per_row=1, lost=0)}),
)
