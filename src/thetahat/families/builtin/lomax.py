"""Lomax (Pareto II): a power-law tail that starts at 0."""

import math

from thetahat.families.base import FROM_ZERO, POSITIVE, Family, Values, q, x
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols, where
from thetahat.symbolic.functions import expm1, log, log1p

shape, scale = symbols("shape scale")


def start(s: Summary) -> list[Values]:
    guesses = (s.quantile(0.5), s.quantile(0.02), 1e3 * s.mean)
    return [{"shape": 1 / s.mean_of(log1p(x / scale), scale=guess), "scale": guess} for guess in guesses]


family = Family(
    "lomax",
    {"shape": POSITIVE, "scale": POSITIVE},
    FROM_ZERO,
    log_density=log(shape / scale) - (shape + 1) * log1p(x / scale),
    start=start,
    log_sf=-shape * log1p(x / scale),
    quantile=scale * expm1(-log1p(-q) / shape),
    moments=[
        where(shape > 1, scale / (shape - 1), math.inf),
        where(shape > 2, (scale / (shape - 1)) ** 2 * shape / (shape - 2), math.inf),
    ],
    scipy=lambda stats, shape, scale: stats.lomax(shape, scale=scale),
    main="scale",
    spike=shape < 0.1,
    no_maximum="A tail no heavier than exponential sends shape and scale to infinity: fit 'exponential' or 'gpd'.",
    printed=Printed(
        density="shape/scale * (1 + z)^(-shape - 1)",
        scipy="lomax(shape, scale=scale)",
        r="actuar::dpareto(x, shape, scale)",
    ),
    special_cases={"exponential": {"shape": math.inf}},
)
