"""Binomial: successes in a known number of trials, each with probability p."""

import numpy as np

from thetahat.families.base import PROBABILITY, SUCCESSES, Family, trials, x
from thetahat.symbolic.expr import symbol
from thetahat.symbolic.functions import xlog1py, xlogy
from thetahat.symbolic.special import log_choose

p = symbol("p")
family = Family(
    "binomial",
    {"p": PROBABILITY},
    SUCCESSES,
    log_density=log_choose(trials, x) + xlogy(x, p) + xlog1py(trials - x, -p),
    start=lambda s: {"p": s.mean_of(x) / s.mean_of(trials)},
    closed_form=True,
    sampler=lambda rng, size, p, trials: rng.binomial(np.asarray(trials, dtype=int), p, size),
    moments=[trials * p, trials * p * (1 - p)],
    scipy=lambda stats, p, trials: stats.binom(int(trials), p),
)
