"""Families of labels and vectors, SciPy's distributions, and a user's own log-likelihood."""

import numpy as np
import pandas as pd
from harness import Job
from scipy import optimize, special, stats

import thetahat as th


def values(fit):
    return np.concatenate([np.ravel(value) for value in fit.params.values()])


def scipy_dirichlet(x):
    logs, mean = np.log(x).mean(axis=0), x.mean(axis=0)

    def loss(log_alpha):
        alpha = np.exp(log_alpha)
        value = special.gammaln(alpha.sum()) - special.gammaln(alpha).sum() + alpha @ logs
        return -value, -alpha * (special.psi(alpha.sum()) - special.psi(alpha) + logs)

    return np.exp(optimize.minimize(loss, np.log(mean * len(mean)), jac=True, tol=1e-9).x)


def categorical(rng, size):
    labels = pd.Series(rng.choice([f"kind {i}" for i in range(20)], size))
    return Job(
        f"categorical, {size:,} words",
        lambda: values(th.fit(labels, "categorical")),
        {"pandas": lambda: labels.value_counts(normalize=True).sort_index().to_numpy()},
    )


def multinormal(rng, size, columns):
    x = rng.normal(size=(size, columns))
    return Job(
        f"multivariate normal, {size:,} by {columns}",
        lambda: values(th.fit(x, "multivariate_normal")),
        {"SciPy": lambda: np.concatenate([part.ravel() for part in stats.multivariate_normal.fit(x)])},
        data=(x,),
    )


def dirichlet(rng, size):
    x = rng.dirichlet(np.arange(1, 11), size)
    peers = {"SciPy's BFGS": lambda: scipy_dirichlet(x)}
    return Job(f"dirichlet, {size:,} by 10", lambda: values(th.fit(x, "dirichlet")), peers, data=(x,))


def scipy_family(rng, size):
    x = stats.johnsonsu(1, 1.5, 10, 3).rvs(size, random_state=rng)
    peers = {"SciPy": lambda: stats.johnsonsu.fit(x)}
    return Job(f"scipy.stats.johnsonsu, n = {size:,}", lambda: values(th.fit(x, stats.johnsonsu)), peers, data=(x,))


def jobs(scale: float = 1.0):
    rng = np.random.default_rng(1)
    yield categorical(rng, int(1_000_000 * scale))
    yield multinormal(rng, int(1_000_000 * scale), 10)
    yield multinormal(rng, max(int(20_000 * scale), 400), 300)
    yield dirichlet(rng, int(1_000_000 * scale))
    yield scipy_family(rng, 1000)
    yield scipy_family(rng, int(20_000 * scale))
