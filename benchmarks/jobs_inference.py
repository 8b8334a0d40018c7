"""Intervals, tests and corrections.

Where a target is a multiple of our own fit's time, the peer is that fit and the target is the reciprocal.
"""

import numpy as np
from harness import Job
from scipy import stats

import thetahat as th


def of_weibull(x, reps):
    import surpyval

    fit, about, few = th.fit(x, "weibull"), f"of a Weibull, n = {len(x):,}", 20
    yield Job(
        f"Anderson-Darling test {about}, {reps} refitted replicates",
        lambda: th.fit(x, "weibull").gof(reps=reps, seed=1).statistic,
        {
            "SciPy": lambda: (
                stats.goodness_of_fit(stats.weibull_min, x, known_params={"loc": 0}, n_mc_samples=reps, rng=1).statistic
            )
        },
        target=100,
    )
    yield Job(
        f"Fit and profile interval for the shape {about}",
        lambda: th.fit(x, "weibull").ci(method="profile")["shape"],
        {"surpyval": lambda: surpyval.Weibull.fit(x).param_cb("beta", method="lr")},
    )
    yield Job(
        f"Fit and profile interval for a quantile {about}",
        lambda: (lambda found: [found.low, found.high])(th.fit(x, "weibull").quantile(0.9, method="profile")),
        {"surpyval": lambda: surpyval.Weibull.fit(x).quantile_cb(0.9, method="lr")},
    )
    yield Job(
        f"Bootstrap intervals {about}, {reps} resamples",
        lambda: fit.ci(method="bootstrap", reps=reps, resample=True),
        {
            "SciPy loop": lambda: [
                stats.weibull_min.fit(np.random.default_rng(i).choice(x, len(x)), floc=0) for i in range(few)
            ]
        },
        rtol=None,
        share=few / reps,
    )
    yield Job(f"Interval for a formula {about}", lambda: fit.derived("sf(4)").low)
    yield Job(f"Bias correction {about}", fit.bias_corrected)
    yield Job(f"Likelihood ratio test {about}", lambda: th.lr_test(th.fit(x, "exponential"), th.fit(x, "weibull")))


def jobs(scale=1.0):
    rng = np.random.default_rng(1)
    x = 3 * rng.weibull(2, int(100 * scale))
    yield from of_weibull(x, 999)
    for family in ("weibull", "gamma", "normal"):
        yield Job(
            f"Default intervals of a {family} fit, n = {len(x):,}",
            th.fit(x, family).ci,
            {"the fit itself": lambda family=family: th.fit(x, family)},
            target=0.1,
            rtol=None,
        )
    rows = int(1_000_000 * scale)
    table = rng.standard_normal((rows, 20))
    y = rng.random(rows) < 1 / (1 + np.exp(-table @ rng.normal(0, 0.3, 20)))
    large = th.regress_xy(table, y, "bernoulli")
    yield Job(
        f"Printing a logistic regression, {rows:,} x 20",
        large.summary,
        {"the fit itself": lambda: th.regress_xy(table, y, "bernoulli")},
        target=1,
        rtol=None,
    )
