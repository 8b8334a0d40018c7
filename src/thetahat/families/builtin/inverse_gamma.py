"""Inverse gamma: 1/x is gamma with this shape and a rate equal to scale."""

import math

from thetahat.families.base import POSITIVE, POSITIVE_LINE, Family, Values, x
from thetahat.families.builtin.gamma import shape_from
from thetahat.families.facts import Printed
from thetahat.families.incomplete import gamma_tails
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols, where
from thetahat.symbolic.functions import log, stable
from thetahat.symbolic.special import below_tangent, gamma_peak, lgamma

shape, scale = symbols("shape scale")


def start(s: Summary) -> Values:
    harmonic = 1 / s.mean_of(1 / x)
    guess = s.fixed["shape"] if "shape" in s.fixed else shape_from(s.mean_of(log(x / scale), scale=harmonic))
    return {"shape": guess, "scale": guess * harmonic}


family = Family(
    "inverse_gamma",
    {"shape": POSITIVE, "scale": POSITIVE},
    POSITIVE_LINE,
    log_density=stable(
        shape * log(scale) - (shape + 1) * log(x) - scale / x - lgamma(shape),
        shape * below_tangent(scale / shape / x) + gamma_peak(shape) - log(x),
    ),
    start=start,
    **gamma_tails(shape, log(scale / shape / x)).swapped().fields,
    sampler=lambda rng, size, shape, scale: scale / rng.standard_gamma(shape, size),
    moments=[
        where(shape > 1, scale / (shape - 1), math.inf),
        where(shape > 2, (scale / (shape - 1)) ** 2 / (shape - 2), math.inf),
    ],
    scipy=lambda stats, shape, scale: stats.invgamma(shape, scale=scale),
    main="scale",
    concave_links=("log",),
    printed=Printed(
        density="z^(-shape - 1) * exp(-1/z) / (scale * gamma(shape))",
        scipy="invgamma(shape, scale=scale)",
        r="actuar::dinvgamma(x, shape, scale=scale)",
    ),
)
