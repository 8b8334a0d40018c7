"""Censored fits, distribution functions without a formula, and a user's own density."""

import math

import numpy as np
from harness import Job
from scipy import stats

import thetahat as th

MAXWELL = "sqrt(2/pi) * x**2 * exp(-x**2 / (2*a**2)) / a**3"


def right_censored(rng, lives):
    """Each row has its own limit, so no two censored rows can be merged. About a third are censored."""
    limits = 1.4 * rng.permutation(lives)
    return np.minimum(lives, limits), lives <= limits


def by_scipy(distribution, time, event):
    return distribution.fit(stats.CensoredData.right_censored(time, ~event), floc=0)


def by_surpyval(name, time, event):
    import surpyval

    return getattr(surpyval, name).fit(time, c=(~event).astype(int)).params


def by_nextstat(model, time, event):
    import nextstat

    return nextstat.fit(getattr(nextstat, model)(time.tolist(), event.tolist())).bestfit


def censored_job(title, family, time, event, peers, target=None):
    def ours():
        return list(th.fit(th.Censored.right(time, event=event), family).params.values())

    calls = {label: lambda peer=peer: peer(time, event) for label, peer in peers.items()}
    return Job(f"Right-censored {title}, n = {len(time):,}", ours, calls, target, data=(time, event))


def jobs(scale=1.0):
    rng, n = np.random.default_rng(1), max(int(100_000 * scale), 200)
    peers = {
        "nextstat": lambda *data: np.exp(by_nextstat("WeibullSurvivalModel", *data)),
        "surpyval": lambda *data: by_surpyval("Weibull", *data)[::-1],
        "SciPy": lambda *data: by_scipy(stats.weibull_min, *data)[::2],
    }
    yield censored_job("Weibull", "weibull", *right_censored(rng, 3 * rng.weibull(1.7, n)), peers, 10)

    peers = {
        "surpyval": lambda *data: by_surpyval("Gamma", *data),
        "SciPy": lambda *data: np.power(by_scipy(stats.gamma, *data)[::2], [1, -1]),
    }
    yield censored_job("gamma", "gamma", *right_censored(rng, rng.gamma(2.5, 2, n)), peers)

    peers = {
        "nextstat": lambda *data: [(fit := by_nextstat("LogNormalAftModel", *data))[0], math.exp(fit[1])],
        "surpyval": lambda *data: by_surpyval("LogNormal", *data),
        "SciPy": lambda *data: [math.log((fit := by_scipy(stats.lognorm, *data))[2]), fit[0]],
    }
    yield censored_job("lognormal", "lognormal", *right_censored(rng, rng.lognormal(1, 0.6, n)), peers)

    maxwell = th.family("maxwell", density=MAXWELL, support=(0, math.inf), params={"a": "positive"})
    peers = {"SciPy": lambda *data: by_scipy(stats.maxwell, *data)[1:]}
    yield censored_job("own density (Maxwell)", maxwell, *right_censored(rng, np.sqrt(4 * rng.chisquare(3, n))), peers)

    own, theirs = th.dist(maxwell, a=2), stats.maxwell(scale=2)
    peers = {"SciPy": lambda: theirs.rvs(10 * n, random_state=rng)}
    yield Job(f"Draws from an own density, n = {10 * n:,}", lambda: own.rvs(10 * n, seed=rng), peers, rtol=None)

    for name, values in [
        ("gamma", {"shape": 2.5, "rate": 0.5}),
        ("student_t", {"df": 4.5, "loc": 0, "scale": 1}),
        ("skew_normal", {"shape": 2.5, "loc": 0, "scale": 1}),
    ]:
        d = th.dist(name, **values)
        x, frozen = d.rvs(n, seed=rng), d.to_scipy()
        peers = {"SciPy": lambda x=x, frozen=frozen: frozen.cdf(x)}
        yield Job(f"{name} cdf, n = {n:,}", lambda x=x, d=d: d.cdf(x), peers, rtol=1e-10, data=(x,))
