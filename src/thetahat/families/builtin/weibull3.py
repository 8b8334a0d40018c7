"""Three-parameter Weibull: x - loc is Weibull."""

from typing import Any

import numpy as np

from thetahat.families.base import POSITIVE, REAL, Family, Support, Values, x
from thetahat.families.builtin.weibull import family as weibull
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import substitute, symbol, symbols
from thetahat.symbolic.functions import log
from thetahat.symbolic.special import gamma

shape, loc = symbols("shape loc")
shifted = {"x": x - loc}
g1, g2, g3 = (gamma(1 + k / shape) for k in (1, 2, 3))
assert weibull.log_cdf is not None and weibull.log_sf is not None and weibull.quantile is not None


def start(s: Summary) -> list[Values]:
    def at(bound: Any) -> Values:
        mean = s.mean_of(log(x - loc), loc=bound)
        sd = np.sqrt(s.mean_of((log(x - loc) - symbol("mean")) ** 2, loc=bound, mean=mean))
        return {"shape": 1.28 / sd, "scale": np.exp(mean + 0.45 * sd), "loc": bound}

    spread = np.where(s.sd > 0, s.sd, np.abs(s.min) + 1)
    return [at(s.fixed["loc"])] if "loc" in s.fixed else [at(s.min - gap * spread) for gap in (1 / s.rows, 0.5, 100)]


family = Family(
    "weibull3",
    {"shape": POSITIVE, "scale": POSITIVE, "loc": REAL},
    Support(loc),
    log_density=substitute(weibull.log_density, shifted),
    start=start,
    log_cdf=substitute(weibull.log_cdf, shifted),
    log_sf=substitute(weibull.log_sf, shifted),
    quantile=loc + weibull.quantile,
    moments=[loc + weibull.moments[0], weibull.moments[1], (g3 - 3 * g1 * g2 + 2 * g1**3) / (g2 - g1**2) ** 1.5],
    scipy=lambda stats, shape, scale, loc: stats.weibull_min(shape, loc, scale),
    main="scale",
    limit=shape > 200,
    spike=shape < 1.05,
    no_maximum="With shape below 1 it grows without limit as loc closes on the smallest value, and a sample skewed "
    "far to the left sends loc to minus infinity. Fix loc, or fit 'weibull'.",
    printed=Printed(
        density="shape/scale * z^(shape - 1) * exp(-z^shape)",
        scipy="weibull_min(shape, loc, scale)",
        r="dweibull(x - loc, shape, scale)",
    ),
    special_cases={"weibull": {"shape": "shape", "scale": "scale", "loc": 0}},
)
