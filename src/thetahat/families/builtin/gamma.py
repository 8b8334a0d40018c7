"""Gamma with a shape and a rate; the mean is shape/rate."""

import numpy as np

from thetahat.families.base import POSITIVE, POSITIVE_LINE, Family, MeanForm, Values, x
from thetahat.families.facts import Exact, Pivot, Printed
from thetahat.families.incomplete import gamma_tails
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import log, stable
from thetahat.symbolic.special import below_tangent, gamma_peak, lgamma

shape, rate, mean = symbols("shape rate mean")


def shape_from(gap: np.ndarray) -> np.ndarray:
    """A close solution of log(shape) - digamma(shape) = gap."""
    return (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)


def start(s: Summary) -> Values:
    guess = s.fixed["shape"] if "shape" in s.fixed else shape_from(-s.mean_of(log(x / mean), mean=s.mean))
    return {"shape": guess, "rate": guess / s.mean}


family = Family(
    "gamma",
    {"shape": POSITIVE, "rate": POSITIVE},
    POSITIVE_LINE,
    log_density=stable(
        shape * log(rate) + (shape - 1) * log(x) - rate * x - lgamma(shape),
        shape * below_tangent(x * (rate / shape)) + gamma_peak(shape) - log(x),
    ),
    start=start,
    **gamma_tails(shape, log(x * (rate / shape))).fields,
    sampler=lambda rng, size, shape, rate: rng.standard_gamma(shape, size) / rate,
    moments=[shape / rate, shape / rate**2],
    scipy=lambda stats, shape, rate: stats.gamma(shape, scale=1 / rate),
    mean_form=MeanForm({"mean": POSITIVE, "shape": POSITIVE}, {"shape": shape, "rate": shape / mean}),
    concave_links=("log", "inverse"),
    printed=Printed(
        density="rate^shape * x^(shape - 1) * exp(-rate*x) / gamma(shape)",
        scipy="gamma(shape, scale=1/rate)",
        r="dgamma(x, shape, rate)",
    ),
    special_cases={"exponential": {"shape": 1, "rate": "rate"}, "chi_squared": {"rate": 0.5}},
    exact=Exact(pivots={"rate": lambda fixed: Pivot(power=1, per_row=fixed.get("shape", 1), lost=None)}),
    has_deviance=True,
)
