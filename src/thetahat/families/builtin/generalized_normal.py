"""Generalised normal: density proportional to exp(-|z|^shape). Shape 1 is the Laplace and shape 2 the normal."""

import numpy as np

from thetahat.families.base import POSITIVE, REAL, REAL_LINE, Family, Values, x
from thetahat.families.facts import Printed
from thetahat.families.incomplete import gamma_tails
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import lift, symbols
from thetahat.symbolic.functions import exp, log
from thetahat.symbolic.special import lgamma

shape, loc, scale = symbols("shape loc scale")


def start(s: Summary) -> list[Values]:
    median, spread = s.median_and_spread()
    return [
        {"shape": 2.0, "loc": s.mean, "scale": 1.4 * s.sd},
        {"shape": 1.2, "loc": median + 1e-3 * spread, "scale": 1.6 * spread},
        {"shape": 1e3, "loc": s.min / 2 + s.max / 2, "scale": (s.max - s.min) / 2},
    ]


def draw(rng: np.random.Generator, size: tuple[int, ...], shape: float, loc: float, scale: float) -> np.ndarray:
    return loc + scale * rng.uniform(-1, 1, size) * rng.standard_gamma(1 + 1 / shape, size) ** (1 / shape)


z = (x - loc) / scale
tails = gamma_tails(1 / shape, shape * log(abs(z)) + log(shape)).mirrored(z, z / 2 * exp(-lgamma(1 + 1 / shape)), 0)

family = Family(
    "generalized_normal",
    {"shape": POSITIVE, "loc": REAL, "scale": POSITIVE},
    REAL_LINE,
    log_density=-((abs(x - loc) / scale) ** shape) - log(2 * scale) - lgamma(1 + 1 / shape),
    start=start,
    **tails.fields,
    sampler=draw,
    moments=[
        loc,
        scale**2 * exp(lgamma(3 / shape) - lgamma(1 / shape)),
        lift(0),
        exp(lgamma(5 / shape) + lgamma(1 / shape) - 2 * lgamma(3 / shape)) - 3,
    ],
    scipy=lambda stats, shape, loc, scale: stats.gennorm(shape, loc, scale),
    main="loc",
    kink="loc",
    spike=shape < 1,
    limit=shape > 1e6,
    unresolved=shape < 1e-3,
    no_maximum="Values with sharp ends send shape to infinity: fit 'uniform', or fix shape.",
    in_spike="Tails as heavy as the Laplace's send shape near 1 or below, where there is a corner or a cusp at every "
    "value that is fitted exactly. Fit 'laplace' or 'student_t', or fix shape at 1.5 or more.",
    printed=Printed(
        density="exp(-abs(z)^shape) / (2 * scale * gamma(1 + 1/shape))",
        scipy="gennorm(shape, loc, scale)",
        r="gnorm::dgnorm(x, mu=loc, alpha=scale, beta=shape)",
    ),
    special_cases={"normal": {"shape": 2, "loc": "mu"}, "laplace": {"shape": 1, "loc": "loc", "scale": "scale"}},
)
