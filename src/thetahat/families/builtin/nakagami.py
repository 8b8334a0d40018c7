"""Nakagami: x^2 is gamma with this shape and mean scale^2."""

import numpy as np

from thetahat.families.base import POSITIVE, POSITIVE_LINE, Family, Values, x
from thetahat.families.builtin.gamma import shape_from
from thetahat.families.facts import Printed
from thetahat.families.incomplete import gamma_tails
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import exp, log
from thetahat.symbolic.special import below_tangent, gamma_peak, log_rising

shape, scale = symbols("shape scale")
z = x / scale
mean = scale * exp(log_rising(0.5, 1 / shape))


def start(s: Summary) -> Values:
    root = np.sqrt(s.mean_of(x * x))
    return {"shape": shape_from(-2 * s.mean_of(log(z), scale=root)), "scale": root}


family = Family(
    "nakagami",
    {"shape": POSITIVE, "scale": POSITIVE},
    POSITIVE_LINE,
    log_density=shape * below_tangent(z * z) + gamma_peak(shape) + log(2) - log(x),
    start=start,
    **gamma_tails(shape, 2 * log(z)).fields,
    sampler=lambda rng, size, shape, scale: scale * np.sqrt(rng.standard_gamma(shape, size) / shape),
    moments=[mean, scale**2 - mean**2],
    scipy=lambda stats, shape, scale: stats.nakagami(shape, scale=scale),
    main="scale",
    concave_links=("log",),
    printed=Printed(
        density="2 * shape^shape * z^(2*shape - 1) * exp(-shape*z^2) / (scale * gamma(shape))",
        scipy="nakagami(shape, scale=scale)",
        r="VGAM::dnaka(x, scale=scale^2, shape=shape)",
    ),
    special_cases={"rayleigh": {"shape": 1}, "half_normal": {"shape": 0.5, "scale": "scale"}},
)
