"""Von Mises: angles in radians from -pi to pi, with mean direction mu and concentration kappa."""

import numpy as np

from thetahat.families.base import POSITIVE, REAL, Family, Support, Values, x
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import cos, log, pi, sin, stable
from thetahat.symbolic.special import log_i0e

mu, kappa = symbols("mu kappa")
half_sine = sin(x / 2) * cos(mu / 2) - cos(x / 2) * sin(mu / 2)  # of x - mu, with the data apart from the parameter


def start(s: Summary) -> Values:
    east, north = 1 - 2 * s.mean_of(sin(x / 2) ** 2), 2 * s.mean_of(sin(x / 2) * cos(x / 2))  # no further pass
    length = np.hypot(east, north)
    return {"mu": np.arctan2(north, east), "kappa": length * (2 - length**2) / (1 - length**2)}


family = Family(
    "von_mises",
    {"mu": REAL, "kappa": POSITIVE},
    Support(-pi, pi, (True, True), circular=True),
    log_density=kappa * stable(cos(x - mu) - 1, -2 * half_sine**2) - log(2 * pi) - log_i0e(kappa),
    start=start,
    sampler=lambda rng, size, mu, kappa: rng.vonmises(mu, kappa, size),
    scipy=lambda stats, mu, kappa: stats.vonmises(kappa, mu),
    printed=Printed(
        density="exp(kappa * cos(x - mu)) / (2*pi * i0(kappa))",
        scipy="vonmises(kappa, mu)",
        r="circular::dvonmises(x, mu, kappa)",
    ),
    presumes_unit=True,
)
