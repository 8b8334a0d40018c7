"""Pareto: a power law from the lower bound scale upwards."""

import math

import numpy as np

from thetahat.families.base import POSITIVE, Family, Support, Values, q, x
from thetahat.families.facts import Exact, Pivot, Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols, where
from thetahat.symbolic.functions import exp, log, log1p

scale, shape = symbols("scale shape")


def start(s: Summary) -> Values:
    bound = s.fixed.get("scale", s.min)
    return {"scale": bound, "shape": 1 / s.mean_of(log(x / scale), scale=bound)}


def end_reach(theta: np.ndarray, j: int, gap: np.ndarray, others: int) -> np.ndarray:
    """Of log(scale), whose excess over the truth is exponential with rate n * shape."""
    return -(np.expm1(gap) if others else gap) * np.exp(-theta[:, 1])


family = Family(
    "pareto",
    {"scale": POSITIVE, "shape": POSITIVE},
    Support(scale, closed=(True, False)),
    log_density=log(shape / scale) - (shape + 1) * log(x / scale),
    start=start,
    closed_form=True,
    log_sf=-shape * log(x / scale),
    quantile=scale * exp(-log1p(-q) / shape),
    moments=[
        where(shape > 1, shape * scale / (shape - 1), math.inf),
        where(shape > 2, (scale / (shape - 1)) ** 2 * shape / (shape - 2), math.inf),
    ],
    scipy=lambda stats, scale, shape: stats.pareto(shape, scale=scale),
    main="shape",
    concave_links=("log", "identity"),
    printed=Printed(
        density="shape/scale * z^(-shape - 1)",
        scipy="pareto(shape, scale=scale)",
        r="actuar::dpareto1(x, shape, min=scale)",
    ),
    exact=Exact(
        pivots={"shape": lambda fixed: Pivot(power=1, per_row=1, lost=1)},
        end_reach=end_reach,
        unbiasing={"scale": lambda values, spare: 1 - 1 / (spare * values[:, 1])},
    ),
)
