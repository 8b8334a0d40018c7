"""Uniform between low and high."""

import numpy as np

from thetahat.families.base import REAL, Family, Support, q, x
from thetahat.families.facts import Exact, Printed
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import log

low, high = symbols("low high")


def end_reach(theta: np.ndarray, j: int, gap: np.ndarray, others: int) -> np.ndarray:
    width, outward = theta[:, 1] - theta[:, 0], 1 if j else -1
    return np.expm1(gap) * width * outward


def end_shift(theta: np.ndarray, spare: np.ndarray) -> np.ndarray:
    """Each end moves out by the mean gap between neighbouring values."""
    width = theta[:, 1:] - theta[:, :1]
    return width / spare[:, None] * [-1, 1]


family = Family(
    "uniform",
    {"low": REAL, "high": REAL},
    Support(low, high, (True, True)),
    log_density=-log(high - low),
    start=lambda s: {"low": s.min, "high": s.max},
    closed_form=True,
    log_cdf=log((x - low) / (high - low)),
    log_sf=log((high - x) / (high - low)),
    quantile=low + q * (high - low),
    sampler=lambda rng, size, low, high: rng.random(size) * (high - low) + low,  # quicker than rng.uniform
    moments=[(low + high) / 2, (high - low) ** 2 / 12],
    scipy=lambda stats, low, high: stats.uniform(low, high - low),
    printed=Printed(density="1 / (high - low)", scipy="uniform(low, high - low)", r="dunif(x, low, high)"),
    exact=Exact(end_reach=end_reach, end_shift=end_shift),
)
