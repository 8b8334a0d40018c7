"""Plots and reports, drawn to the end. The peer draws the usual panels of a fit with SciPy and Matplotlib."""

import functools
import io

import numpy as np
from harness import Job
from scipy import stats

import thetahat as th


def saved(figure):
    from matplotlib import pyplot

    figure.savefig(io.BytesIO(), format="png", dpi=100)
    pyplot.close(figure)


def by_hand(x, law):
    from matplotlib import pyplot

    figure, (density, cdf, qq) = pyplot.subplots(1, 3, figsize=(12, 4), layout="constrained")
    grid = np.linspace(x.min(), x.max(), 300)
    density.hist(x, 60, density=True)
    density.plot(grid, law.pdf(grid))
    cdf.ecdf(x)
    cdf.plot(grid, law.cdf(grid))
    stats.probplot(x, dist=law, plot=qq)
    saved(figure)


def jobs(scale: float = 1.0):
    import matplotlib

    matplotlib.use("agg")
    size, rng = int(300_000 * scale), np.random.default_rng(0)
    x, X = 3 * rng.weibull(1.7, size), rng.normal(size=(size, 4))
    fit = th.fit(x, "weibull")
    peer = {"SciPy and Matplotlib": lambda: by_hand(x, fit.distribution.to_scipy())}
    yield Job(f"plot of a Weibull fit, n = {size:,}", lambda: saved(fit.plot()), peer, rtol=None)
    lives = functools.cache(lambda: th.fit(th.Censored.right(np.minimum(x, 4), event=x < 4), "weibull"))
    yield Job(f"report of a censored Weibull fit, n = {size:,}", lambda: lives().report())
    counts = functools.cache(lambda: th.regress_xy(X, rng.poisson(np.exp(X[:, 0] / 2)), "poisson"))
    yield Job(f"report of a Poisson regression, {size:,} x 4", lambda: counts().report())
