"""Tests of fit, default intervals and printing.

Where a target is a multiple of our own fit's time, the peer is that fit and the target is the reciprocal.
"""

from collections.abc import Iterator

import numpy as np
from harness import Job

import thetahat as th


def jobs(scale: float = 1.0) -> Iterator[Job]:
    from scipy import stats

    rng, reps = np.random.default_rng(1), max(int(999 * scale), 19)
    x = 3 * rng.weibull(2, 100)
    yield Job(
        f"Anderson-Darling test of a Weibull, n = 100, {reps} refitted replicates",
        lambda: th.fit(x, "weibull").gof(reps=reps, seed=1).statistic,
        {
            "SciPy": lambda: (
                stats.goodness_of_fit(stats.weibull_min, x, known_params={"loc": 0}, n_mc_samples=reps, rng=1).statistic
            )
        },
        target=100,
    )
    for family in ("weibull", "gamma", "normal"):
        yield Job(
            f"Default intervals of a {family} fit, n = 100",
            lambda fit=th.fit(x, family): list(fit.ci().values()),  # noqa: B008
            {"the fit itself": lambda family=family: list(th.fit(x, family).params.values())},
            target=0.1,
            rtol=None,
        )
    rows = int(1_000_000 * scale)
    table = rng.standard_normal((rows, 20))
    y = rng.random(rows) < 1 / (1 + np.exp(-table @ rng.normal(0, 0.3, 20)))
    large = th.regress_xy(table, y, "bernoulli")
    yield Job(
        f"Printing a logistic regression, {rows:,} x 20",
        lambda: len(large.summary()),
        {"the fit itself": lambda: th.regress_xy(table, y, "bernoulli").loglik},
        target=1,
        rtol=None,
    )
