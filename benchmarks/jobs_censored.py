"""Censored and truncated fits, a user's own density, and the functions of a distribution."""

import functools
import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
from harness import Job
from jobs_fit import estimates, nextstat_weibull
from scipy import stats
from scipy.stats.sampling import NumericalInversePolynomial

import thetahat as th

MAXWELL = "sqrt(2/pi) * x**2 * exp(-x**2 / (2*a**2)) / a**3"
DISTRIBUTIONS = {
    "weibull": {"shape": 1.7, "scale": 3},
    "gamma": {"shape": 2.5, "rate": 0.5},
    "beta": {"a": 2.5, "b": 4.5},
    "student_t": {"df": 4.5, "loc": 0, "scale": 1},
    "skew_normal": {"shape": 2.5, "loc": 0, "scale": 1},
    "negative_binomial": {"mu": 9, "size": 2.5},
}
_CALLS = itertools.count()


def fresh():
    """A factor that is all but 1, and new at each call, so that no table or integral is left from the last."""
    return 1 + 1e-14 * (next(_CALLS) % 1000)


def declare():
    return th.family("maxwell", density=MAXWELL, support=(0, math.inf), params={"a": "positive"})


def right_censored(rng, lives):
    """Each row has its own limit, so no two censored rows can be merged. About a third are censored."""
    limits = 1.4 * rng.permutation(lives)
    return np.minimum(lives, limits), lives <= limits


def by_scipy(distribution, time, event):
    return distribution.fit(stats.CensoredData.right_censored(time, ~event), floc=0)


def by_surpyval(name, time=None, event=None, **options):
    import surpyval

    return getattr(surpyval, name).fit(time, **({} if event is None else {"c": (~event).astype(int)}), **options).params


def nextstat_lognormal(time, event):
    import nextstat

    mu, log_sigma = nextstat.fit(nextstat.LogNormalAftModel(time.tolist(), event.tolist())).bestfit
    return mu, math.exp(log_sigma)


def censored_job(title, family, time, event, peers, target=None, column=np.asarray):
    given = column(time), column(event)

    def ours():
        return estimates(th.Censored.right(given[0] if isinstance(family, str) else time * fresh(), given[1]), family)

    calls = {label: lambda peer=peer: peer(time, event) for label, peer in peers.items()}
    return Job(f"Right-censored {title}, n = {len(time):,}", ours, calls, target, data=(time, event))


def right_censoring(rng, n):
    peers = {
        "nextstat": nextstat_weibull,
        "surpyval": lambda *data: by_surpyval("Weibull", *data)[::-1],
        "SciPy": lambda *data: by_scipy(stats.weibull_min, *data)[::2],
    }
    data = right_censored(rng, 3 * rng.weibull(1.7, n))
    yield censored_job("Weibull", "weibull", *data, peers, 10)
    yield censored_job("Weibull from pandas", "weibull", *data, {}, column=pd.Series)
    yield censored_job("Weibull from Polars", "weibull", *data, {}, column=pl.Series)

    peers = {"surpyval": lambda *data: by_surpyval("Gamma", *data)}
    yield censored_job("gamma", "gamma", *right_censored(rng, rng.gamma(2.5, 2, n)), peers)

    peers = {
        "nextstat": nextstat_lognormal,
        "surpyval": lambda *data: by_surpyval("LogNormal", *data),
    }
    yield censored_job("lognormal", "lognormal", *right_censored(rng, rng.lognormal(1, 0.6, n)), peers)

    few = th.Censored.right(*right_censored(rng, rng.lognormal(1, 0.6, n // 50)))
    yield Job(f"Right-censored compare, n = {len(few):,}", lambda: th.compare(few)["loglik"])


def other_censoring(rng, n):
    lives, limits = 3 * rng.weibull(1.7, n), rng.uniform(0.5, 2.5, n)
    seen, detected = np.maximum(lives, limits), lives >= limits
    peers = {
        "surpyval": lambda: by_surpyval("Weibull", seen, c=detected.astype(int) - 1)[::-1],
        "SciPy": lambda: stats.weibull_min.fit(stats.CensoredData.left_censored(seen, ~detected), floc=0)[::2],
    }
    ours = lambda: estimates(th.Censored.left(seen, detected), "weibull")  # noqa: E731
    yield Job(f"Left-censored Weibull, n = {n:,}", ours, peers, data=(seen, detected))

    lower = np.floor(lives / limits) * limits  # each unit is inspected at its own interval
    upper = lower + limits
    peers = {
        "surpyval": lambda: by_surpyval("Weibull", xl=lower, xr=upper)[::-1],
        "SciPy": lambda: stats.weibull_min.fit(stats.CensoredData.interval_censored(lower, upper), floc=0)[::2],
    }
    ours = lambda: estimates(th.Censored(lower, upper), "weibull")  # noqa: E731
    yield Job(f"Interval-censored Weibull, n = {n:,}", ours, peers, data=(lower, upper))

    late = 3 * ((limits / 3) ** 1.7 + rng.exponential(size=n)) ** (1 / 1.7)
    peers = {"surpyval": lambda: by_surpyval("Weibull", late, tl=limits)[::-1]}
    ours = lambda: estimates(late, "weibull", truncation=(limits, None))  # noqa: E731
    yield Job(f"Weibull with late entry, n = {n:,}", ours, peers, data=(late, limits))


def own_density(rng, n):
    maxwell, x = declare(), np.sqrt(4 * rng.chisquare(3, n))
    peers = {"SciPy": lambda: stats.maxwell.fit(x, floc=0)[1:]}
    yield Job(f"Fit an own density (Maxwell), n = {n:,}", lambda: estimates(x, maxwell), peers, data=(x,))
    yield Job(f"Declare and fit an own density (Maxwell), n = {n:,}", lambda: estimates(x, declare()), peers, data=(x,))
    peers = {"SciPy": lambda *data: by_scipy(stats.maxwell, *data)[1:]}
    yield censored_job("own density (Maxwell)", maxwell, *right_censored(rng, x), peers)

    class Density:
        def pdf(self, x):
            return x * x * math.exp(-x * x / 8)

    size, options = 10 * n, {"domain": (0, math.inf), "center": 3, "random_state": rng}
    peers = {
        "SciPy's own Maxwell": lambda: stats.maxwell.rvs(scale=2, size=size, random_state=rng),
        "SciPy's inversion": lambda: NumericalInversePolynomial(Density(), **options).rvs(size),
    }
    ours = lambda: th.dist(maxwell, a=2 * fresh()).rvs(size, seed=rng)  # noqa: E731
    yield Job(f"Draws from an own density, n = {size:,}", ours, peers, rtol=None)


def functions(rng, n):
    def ours(name, method, *args):
        values = DISTRIBUTIONS[name]
        first = next(iter(values))
        return getattr(th.dist(name, **{**values, first: values[first] * fresh()}), method)(*args)

    for name, values in DISTRIBUTIONS.items():
        d = th.dist(name, **values)
        x, q, frozen = d.rvs(n, seed=rng), rng.random(n), d.to_scipy()
        for method, theirs, at in (
            ("pdf", getattr(frozen, "pdf", None) or frozen.pmf, x),
            ("cdf", frozen.cdf, x),
            ("ppf", frozen.ppf, q),
        ):
            share = 0.1 if method == "ppf" else 1
            peers = {"SciPy": functools.partial(theirs, at[: int(share * n)])}
            call = functools.partial(ours, name, method, at)
            yield Job(f"{name} {method}, n = {n:,}", call, peers, rtol=1e-9, share=share, data=(at,))
        peers = {"SciPy": functools.partial(frozen.rvs, n, random_state=rng)}
        yield Job(f"{name} draws, n = {n:,}", functools.partial(ours, name, "rvs", n, rng), peers, rtol=None)


def jobs(scale=1.0):
    rng, n = np.random.default_rng(1), max(int(100_000 * scale), 2000)
    yield from right_censoring(rng, n)
    yield from other_censoring(rng, n // 5)
    yield from own_density(rng, n)
    yield from functions(rng, n)
