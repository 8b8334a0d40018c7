"""Log-logistic: log(x) is logistic, and scale is the median."""

import math

import numpy as np

from thetahat.families.base import POSITIVE, POSITIVE_LINE, Family, Values, q, x
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols, where
from thetahat.symbolic.functions import log, pi, sin, softplus

shape, scale = symbols("shape scale")
z = log(x / scale)
first, second = (k * pi / shape / sin(k * pi / shape) for k in (1, 2))


def start(s: Summary) -> Values:
    mean, sd = s.mean_and_sd(log(x))
    return {"shape": 1.81 / sd, "scale": np.exp(mean)}


family = Family(
    "loglogistic",
    {"shape": POSITIVE, "scale": POSITIVE},
    POSITIVE_LINE,
    log_density=log(shape / scale) + (shape - 1) * z - 2 * softplus(shape * z),
    start=start,
    log_cdf=-softplus(-shape * z),
    log_sf=-softplus(shape * z),
    quantile=scale * (q / (1 - q)) ** (1 / shape),
    moments=[where(shape > 1, scale * first, math.inf), where(shape > 2, scale**2 * (second - first**2), math.inf)],
    scipy=lambda stats, shape, scale: stats.fisk(shape, scale=scale),
    main="scale",
    concave_links=("log",),
    printed=Printed(
        density="shape/scale * z^(shape - 1) / (1 + z^shape)^2",
        scipy="fisk(shape, scale=scale)",
        r="actuar::dllogis(x, shape, scale=scale)",
    ),
)
