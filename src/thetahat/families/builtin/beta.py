"""Beta: proportions strictly between 0 and 1, with mean a/(a + b)."""

import numpy as np

from thetahat.families.base import POSITIVE, UNIT, UNIT_INTERVAL, Family, MeanForm, Values, x
from thetahat.families.facts import Printed
from thetahat.families.incomplete import beta_tails
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import log, log1p, stable
from thetahat.symbolic.special import gamma_peak, log_beta

a, b, mean, precision = symbols("a b mean precision")
total = a + b


def start(s: Summary) -> Values:
    size = np.maximum(s.mean * (1 - s.mean) / s.sd**2 - 1, 0.02)
    return {"a": s.mean * size, "b": (1 - s.mean) * size}


family = Family(
    "beta",
    {"a": POSITIVE, "b": POSITIVE},
    UNIT_INTERVAL,
    log_density=stable(
        (a - 1) * log(x) + (b - 1) * log(1 - x) - log_beta(a, b),
        a * log(x * (total / a))
        + b * (log1p(-x) + log1p(a / b))
        - log(x)
        - log1p(-x)
        + gamma_peak(a)
        + gamma_peak(b)
        - gamma_peak(total),
    ),
    start=start,
    **beta_tails(a, b, log(x) - log1p(-x)).fields,
    sampler=lambda rng, size, a, b: rng.beta(a, b, size),
    moments=[a / total, a * b / (total**2 * (total + 1))],
    scipy=lambda stats, a, b: stats.beta(a, b),
    mean_form=MeanForm({"mean": UNIT, "precision": POSITIVE}, {"a": mean * precision, "b": (1 - mean) * precision}),
    printed=Printed(density="x^(a - 1) * (1 - x)^(b - 1) / beta(a, b)", scipy="beta(a, b)", r="dbeta(x, a, b)"),
)
