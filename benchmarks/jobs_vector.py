"""Families of labels and vectors, SciPy's distributions, and a user's own log-likelihood."""

import numpy as np
import pandas as pd
import polars as pl
from harness import Job
from scipy import optimize, special, stats

import thetahat as th

SCIPY_SHAPES = {"johnsonsu": (1, 1.5), "genextreme": (-0.1,), "fisk": (3,), "exponnorm": (1.5,), "gamma": (4,)}


def values(fit):
    return np.concatenate([np.ravel(value) for value in fit.params.values()])


def scipy_dirichlet(x):
    logs, mean = np.log(x).mean(axis=0), x.mean(axis=0)

    def loss(log_alpha):
        alpha = np.exp(log_alpha)
        value = special.gammaln(alpha.sum()) - special.gammaln(alpha).sum() + alpha @ logs
        return -value, -alpha * (special.psi(alpha.sum()) - special.psi(alpha) + logs)

    return np.exp(optimize.minimize(loss, np.log(mean * len(mean)), jac=True, tol=1e-9).x)


def scipy_multinormal(x):
    return np.concatenate([part.ravel() for part in stats.multivariate_normal.fit(np.asarray(x))])


def fit_job(name, data, family, peers, read=()):
    calls = {label: lambda peer=peer: peer(data) for label, peer in peers.items()}
    return Job(name, lambda: values(th.fit(data, family)), calls, data=read)


def categorical(rng, size):
    codes = rng.integers(20, size=size)
    yield fit_job(f"categorical, {size:,} integers", codes, "categorical", {"NumPy": lambda x: np.bincount(x) / size})
    words = pl.Series("word", [f"kind {i}" for i in range(20)]).gather(codes)
    peers = {"pandas": lambda x: x.value_counts(normalize=True).sort_index().to_numpy()}
    yield fit_job(f"categorical, {size:,} words from pandas", words.to_pandas(), "categorical", peers)
    peers = {"Polars": lambda x: x.value_counts(normalize=True).sort("word")["proportion"].to_numpy()}
    yield fit_job(f"categorical, {size:,} words from Polars", words, "categorical", peers)


def tables(rng, size):
    x, peers = rng.normal(size=(size, 10)), {"SciPy": scipy_multinormal}
    for source, build in (("", np.asarray), (" from pandas", pd.DataFrame), (" from Polars", pl.DataFrame)):
        yield fit_job(f"multivariate normal{source}, {size:,} by 10", build(x), "multivariate_normal", peers, (x,))
    x = rng.normal(size=(max(size // 50, 400), 300))
    yield fit_job(f"multivariate normal, {len(x):,} by 300", x, "multivariate_normal", peers, (x,))
    x = rng.dirichlet(np.arange(1, 11), size)
    yield fit_job(f"dirichlet, {size:,} by 10", x, "dirichlet", {"SciPy's BFGS": scipy_dirichlet}, (x,))


def vector_distributions(rng, size):
    for d in (
        th.dist("multivariate_normal", mu=np.arange(10), covariance=np.eye(10) + 0.5),
        th.dist("dirichlet", alpha=np.arange(1, 11)),
    ):
        frozen, x = d.to_scipy(), d.rvs(size, seed=rng)
        laid_out = np.ascontiguousarray(x.T) if d.name == "dirichlet" else x
        peers = {"SciPy": lambda frozen=frozen, x=laid_out: frozen.logpdf(x)}
        yield Job(f"{d.name} logpdf, {size:,} by 10", lambda d=d, x=x: d.logpdf(x), peers, rtol=1e-10, data=(x,))
        peers = {"SciPy": lambda frozen=frozen: frozen.rvs(size, random_state=rng)}
        yield Job(f"{d.name} draws, {size:,} by 10", lambda d=d: d.rvs(size, seed=rng), peers, rtol=None)


def maximize(rng, size):
    x = 2400 + 800 * rng.gumbel(size=size)

    def loglik(loc, scale):
        z = (x - loc) / scale
        return -(z + np.exp(-z)).sum() - size * np.log(scale)

    def by_scipy(method):
        with np.errstate(all="ignore"):
            return optimize.minimize(lambda p: -loglik(*p), [2000, 500], method=method).x

    def ours():
        return values(th.maximize(loglik, {"loc": 2000, "scale": 500}, bounds={"scale": (0, None)}, n=size))

    peers = {f"SciPy's {method}": lambda method=method: by_scipy(method) for method in ("BFGS", "Nelder-Mead")}
    return Job(f"maximize a Gumbel log-likelihood, n = {size:,}", ours, peers, data=(x,))


def jobs(scale: float = 1.0):
    rng = np.random.default_rng(1)
    yield from categorical(rng, int(1_000_000 * scale))
    yield from tables(rng, int(500_000 * scale))
    yield from vector_distributions(rng, int(100_000 * scale))
    size = int(10_000 * scale)
    for name, shapes in SCIPY_SHAPES.items():
        family = getattr(stats, name)
        x = family(*shapes, 10, 3).rvs(size, random_state=rng)
        yield fit_job(f"scipy.stats.{name}, n = {size:,}", x, family, {"SciPy": family.fit}, (x,))
    yield maximize(rng, size)
