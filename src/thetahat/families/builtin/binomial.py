"""Binomial: successes in a known number of trials, each with probability p."""

import math

import numpy as np

from thetahat.families.base import PROBABILITY, SUCCESSES, Family, trials, x
from thetahat.families.facts import Printed
from thetahat.families.incomplete import beta_tails
from thetahat.symbolic.expr import equal, symbol
from thetahat.symbolic.functions import log, log1mexp, log1p, xlog1py, xlogy
from thetahat.symbolic.special import log_choose

p = symbol("p")
# The special cases keep the derivatives finite at p = 0 and 1.
none, every = trials * log1p(-p), trials * log(p)
tails = beta_tails(trials - x, x + 1, log1p(-p) - log(p))
tails = tails.unless(equal(p, 0), 0, -math.inf).unless(equal(p, 1), -math.inf, 0)
tails = tails.unless(equal(x, 0), none, log1mexp(none)).unless(equal(x + 1, trials), log1mexp(every), every)

family = Family(
    "binomial",
    {"p": PROBABILITY},
    SUCCESSES,
    log_density=log_choose(trials, x) + xlogy(x, p) + xlog1py(trials - x, -p),
    start=lambda s: {"p": s.mean_of(x) / s.mean_of(trials)},
    closed_form=True,
    **tails.fields,
    sampler=lambda rng, size, p, trials: rng.binomial(np.asarray(trials, dtype=int), p, size),
    moments=[trials * p, trials * p * (1 - p)],
    scipy=lambda stats, p, trials: stats.binom(np.nan_to_num(trials).astype(int), p),
    concave_links=("logit", "probit", "cloglog", "log", "identity"),
    printed=Printed(
        density="binomial(trials, x) * p^x * (1 - p)^(trials - x)", scipy="binom(trials, p)", r="dbinom(x, trials, p)"
    ),
    linear_in_count=True,
    canonical_link="logit",
    has_deviance=True,
)
