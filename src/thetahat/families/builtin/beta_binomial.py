"""Beta-binomial: successes in a known number of trials, whose probability is Beta(a, b) from row to row."""

import math

import numpy as np

from thetahat.families.base import POSITIVE, SUCCESSES, UNIT, Family, MeanForm, Values, trials, x
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols
from thetahat.symbolic.functions import log, stable
from thetahat.symbolic.special import log_beta, log_choose, log_rising

a, b, mean, precision = symbols("a b mean precision")
share = a / (a + b)


def start(s: Summary) -> list[Values]:
    p = s.mean_of(x) / s.mean_of(trials)
    return [{"a": p * total, "b": (1 - p) * total} for total in (2, 10 * s.mean_of(trials))]


family = Family(
    "beta_binomial",
    {"a": POSITIVE, "b": POSITIVE},
    SUCCESSES,
    log_density=log_choose(trials, x)
    + stable(
        log_beta(x + a, trials - x + b) - log_beta(a, b),
        x * log(share)
        + (trials - x) * log(b / (a + b))
        + log_rising(x, 1 / a)
        + log_rising(trials - x, 1 / b)
        - log_rising(trials, 1 / (a + b)),
    ),
    start=start,
    sampler=lambda rng, size, a, b, trials: rng.binomial(np.asarray(trials, dtype=int), rng.beta(a, b, size)),
    moments=[trials * share, trials * share * (1 - share) * (a + b + trials) / (a + b + 1)],
    scipy=lambda stats, a, b, trials: stats.betabinom(np.nan_to_num(trials).astype(int), a, b),
    mean_form=MeanForm({"mean": UNIT, "precision": POSITIVE}, {"a": mean * precision, "b": (1 - mean) * precision}),
    no_maximum="Counts that vary no more than binomial ones send a and b to infinity: fit 'binomial'.",
    printed=Printed(
        density="binomial(trials, x) * beta(x + a, trials - x + b) / beta(a, b)",
        scipy="betabinom(trials, a, b)",
        r="extraDistr::dbbinom(x, trials, a, b)",
    ),
    special_cases={"binomial": {"a": math.inf}},
)
