"""Student's t with df degrees of freedom, shifted and scaled. At df = inf it is the normal."""

import math

import numpy as np

from thetahat.families.base import POSITIVE, REAL, REAL_LINE, UP_TO_INFINITY, Family, Values, x
from thetahat.families.facts import Printed
from thetahat.families.incomplete import BEFORE_LIMIT, beta_tails
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import ONE, symbols, where
from thetahat.symbolic.functions import exp, log, sqrt
from thetahat.symbolic.special import HALF_LOG_2PI, log1p_over, log_rising

df, loc, scale = symbols("df loc scale")
z = (x - loc) / scale


def start(s: Summary) -> list[Values]:
    median, spread = s.median_and_spread()
    cluster, width = s.tightest(spread)
    # A tight cluster on one side can hold the highest peak, with the other values as its outliers.
    sides = (s.quantile(np.array([[p - 0.1], [p], [p + 0.1]])) for p in (0.25, 0.75))
    return [
        {"df": 3.0, "loc": median, "scale": 1.3 * spread},
        {"df": math.inf, "loc": s.mean, "scale": s.sd},
        *({"df": 1.0, "loc": place, "scale": np.where(high > low, high - low, spread)} for low, place, high in sides),
        {"df": 0.5, "loc": cluster, "scale": width},
    ]


centre = exp(log_rising(0.5, 2 / df) - HALF_LOG_2PI) * z * (1 - (1 + 1 / df) * z * z / 6)
tails = beta_tails(0.5, df / 2, 2 * log(abs(z)) - log(df), BEFORE_LIMIT).mirrored(z, centre, 1e-4 / sqrt(1 + 1 / df))

family = Family(
    "student_t",
    {"df": UP_TO_INFINITY, "loc": REAL, "scale": POSITIVE},
    REAL_LINE,
    log_density=log_rising(0.5, 2 / df) - HALF_LOG_2PI - log(scale) - (1 + 1 / df) / 2 * log1p_over(1 / df, z * z),
    start=start,
    **tails.fields,
    sampler=lambda rng, size, df, loc, scale: loc + scale * rng.standard_t(np.minimum(df, 1e300), size),
    moments=[
        where(df > 1, loc, math.nan),
        where(df > 2, scale**2 / (1 - 2 / df), math.inf),
        where(df > 3, 0, math.nan),
        where(df > 4, 6 / df / (1 - 4 / df), math.inf),
    ],
    scipy=lambda stats, df, loc, scale: stats.t(df, loc, scale),
    main="loc",
    peaks="loc",
    spike=ONE,
    unresolved=df < 1e-5,
    no_maximum="With few or heavily tied values, scale and df shrink to 0 around one of them: fix df.",
    printed=Printed(
        density="(1 + z^2/df)^(-(df + 1)/2) / (scale * sqrt(df) * beta(1/2, df/2))",
        scipy="t(df, loc, scale)",
        r="dt((x - loc)/scale, df) / scale",
    ),
    special_cases={
        "normal": {"df": math.inf, "loc": "mu", "scale": "sigma"},
        "cauchy": {"df": 1, "loc": "loc", "scale": "scale"},
    },
)
