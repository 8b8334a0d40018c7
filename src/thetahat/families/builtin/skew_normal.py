"""Skew-normal: a normal density tilted by Phi(shape z)."""

import numpy as np

from thetahat.families.base import POSITIVE, REAL, REAL_LINE, SHAPE, Family, Values, x
from thetahat.families.facts import Printed
from thetahat.families.owen import log_skew_ndtr
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import log, pi, sqrt
from thetahat.symbolic.special import HALF_LOG_2PI, log_ndtr

shape, loc, scale = symbols("shape loc scale")
z = (x - loc) / scale
shift = sqrt(2 / pi) * shape / sqrt(1 + shape**2)


def start(s: Summary) -> list[Values]:
    mean, sd, skewness, _ = s.moments()
    ratio = np.cbrt(2 * np.clip(np.abs(skewness), 1e-3, 0.9) / (4 - np.pi)) * np.where(skewness < 0, -1, 1)
    delta = np.sqrt(np.pi / 2) * ratio / np.hypot(1, ratio)
    by_moments = {"shape": delta / np.sqrt(1 - delta**2), "loc": mean - sd * ratio, "scale": sd * np.hypot(1, ratio)}
    lean = np.where(skewness < 0, -1.0, 1.0)
    sides = ((s.min, 1), (s.max, -1))
    return [
        by_moments,
        {"shape": 4 * lean, "loc": mean - 1.22 * sd * lean, "scale": 1.58 * sd},  # there can be a second peak out here
        *(
            {"shape": side * 5 * s.rows, "loc": end - side * 0.5 * sd / s.rows, "scale": np.hypot(mean - end, sd)}
            for end, side in sides
        ),
    ]


def draw(rng: np.random.Generator, size: tuple[int, ...], shape: float, loc: float, scale: float) -> np.ndarray:
    return loc + scale * (shape * np.abs(rng.standard_normal(size)) + rng.standard_normal(size)) / np.hypot(1, shape)


family = Family(
    "skew_normal",
    {"shape": SHAPE, "loc": REAL, "scale": POSITIVE},
    REAL_LINE,
    log_density=log(2 / scale) - HALF_LOG_2PI - z * z / 2 + log_ndtr(shape * z),
    start=start,
    log_cdf=log_skew_ndtr(z, shape),
    log_sf=log_skew_ndtr(-z, -shape),
    sampler=draw,
    moments=[loc + scale * shift, scale**2 * (1 - shift**2), (4 - pi) / 2 * (shift / sqrt(1 - shift**2)) ** 3],
    scipy=lambda stats, shape, loc, scale: stats.skewnorm(shape, loc, scale),
    main="loc",
    no_maximum="A strongly skewed sample sends shape to infinity, where the limit is a half-normal. Fix shape or "
    "give it a prior.",
    printed=Printed(
        density="sqrt(2/pi) * exp(-z^2/2) * ndtr(shape*z) / scale",
        scipy="skewnorm(shape, loc, scale)",
        r="sn::dsn(x, xi=loc, omega=scale, alpha=shape)",
    ),
    special_cases={"normal": {"shape": 0, "loc": "mu", "scale": "sigma"}},
)
