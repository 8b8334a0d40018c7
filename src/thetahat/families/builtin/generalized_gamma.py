"""Generalised gamma in Prentice's form. Shape 0 is the lognormal, 1 the Weibull, and shape = sigma the gamma."""

from typing import Any

import numpy as np

from thetahat.families.base import POSITIVE, POSITIVE_LINE, REAL, SHAPE, Family, Values, x
from thetahat.families.facts import Printed
from thetahat.families.incomplete import BEFORE_LIMIT, gamma_tails
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import log
from thetahat.symbolic.special import HALF_LOG_2PI, expm1_over, expm1_over_slope, stirling_rest

mu, sigma, shape = symbols("mu sigma shape")
w = (log(x) - mu) / sigma


def start(s: Summary) -> list[Values]:
    mean, sd, skewness, _ = s.moments(log(x))
    guess = -np.clip(skewness, -1.5, 1.5)
    near = {"mu": mean + 0.4 * guess * sd, "sigma": sd / np.sqrt(1 + 0.6 * guess**2), "shape": guess}
    far = np.sqrt(10 * s.rows)
    sides = ((np.log(s.max), 1), (np.log(s.min), -1))
    return [near, *({"mu": end, "sigma": np.abs(end - mean) / far, "shape": side * far} for end, side in sides)]


def draw(rng: np.random.Generator, size: tuple[int, ...], mu: float, sigma: float, shape: float) -> np.ndarray:
    tilt = np.where(np.abs(shape) < 1e-7, 1e-7, shape)
    log_gamma = np.log(tilt**2 * rng.standard_gamma(1 + tilt**-2, size)) - tilt**2 * rng.standard_exponential(size)
    return np.exp(mu + sigma * log_gamma / tilt)


def to_scipy(stats: Any, mu: float, sigma: float, shape: float) -> Any:
    if not np.any(shape):
        return stats.lognorm(sigma, scale=np.exp(mu))
    return stats.gengamma(shape**-2, shape / sigma, scale=np.exp(mu) * (shape**2) ** (sigma / shape))


family = Family(
    "generalized_gamma",
    {"mu": REAL, "sigma": POSITIVE, "shape": SHAPE},
    POSITIVE_LINE,
    log_density=expm1_over_slope(shape, w)
    - w * expm1_over(shape, w)
    - stirling_rest(shape**2)
    - HALF_LOG_2PI
    - log(sigma)
    - log(x),
    start=start,
    **gamma_tails(shape**-2, shape * w, BEFORE_LIMIT).swapped(shape < 0).fields,
    sampler=draw,
    scipy=to_scipy,
    no_maximum="Values with a sharp end send shape to infinity, where the limit is a power law. Fit 'weibull', "
    "'gamma' or 'pareto'.",
    printed=Printed(
        density="exp(((log(x) - mu) * shape/sigma - (x/exp(mu))^(shape/sigma) - log(shape^2)) / shape^2)"
        " * abs(shape) / (sigma * x * gamma(1/shape^2))",
        scipy="gengamma(1/shape**2, shape/sigma, scale=exp(mu) * (shape**2)**(sigma/shape))",
        r="flexsurv::dgengamma(x, mu, sigma, Q=shape)",
    ),
    special_cases={
        "weibull": {"shape": 1},
        "frechet": {"shape": -1},
        "gamma": {},
        "inverse_gamma": {},
        "lognormal": {"mu": "mu", "sigma": "sigma", "shape": 0},
    },
)
