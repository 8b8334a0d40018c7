"""Single fits, groups and comparison."""

import numpy as np
import pandas as pd
import polars as pl
from harness import Job
from scipy import stats

import thetahat as th


def ours(x, family):
    fit = th.fit(x, family)
    return list(fit.params.values())


def nextstat_weibull(x):
    import nextstat

    log_shape, log_scale = nextstat.fit(nextstat.WeibullSurvivalModel(x.tolist(), [True] * len(x))).bestfit
    return np.exp([log_shape, log_scale])


def nextstat_gev(x):
    import nextstat

    loc, log_scale, shape = nextstat.fit(nextstat.GevModel(x.tolist())).bestfit
    return loc, np.exp(log_scale), shape


def scipy_weibull(x):
    return stats.weibull_min.fit(x, floc=0)[::2]


def scipy_gev(x):
    c, loc, scale = stats.genextreme.fit(x)
    return loc, scale, -c


def scipy_gamma(x):
    shape, _, scale = stats.gamma.fit(x, floc=0)
    return shape, 1 / scale


def surpyval_fit(name, x):
    import surpyval

    params = getattr(surpyval, name).fit(x).params
    return params[::-1] if name == "Weibull" else params


def job(name, x, family, peers, target=None):
    calls = {label: lambda peer=peer: peer(np.asarray(x)) for label, peer in peers.items()}
    return Job(f"{name}, n = {len(x):,}", lambda: ours(x, family), calls, target, data=(np.asarray(x),))


def groups(rng, count, shuffle):
    x, keys = 3 * rng.weibull(1.7, 50 * count), np.arange(count).repeat(50)
    keys = rng.permutation(keys) if shuffle else keys
    first = [x[keys == key] for key in range(min(count, 200))]

    def fit_all():
        table = th.fit_groups(x, "weibull", by=keys)
        return np.column_stack([table["shape"], table["scale"]])

    peers = {"nextstat loop": lambda: [nextstat_weibull(group) for group in first]}
    name = f"Weibull, {count:,} groups of 50, {'shuffled' if shuffle else 'in order'}"
    return Job(name, fit_all, peers, 10, share=len(first) / count, data=(x, keys))


def comparison(rng, size):
    from jobs_families import SCIPY

    x = 2.5 * rng.gamma(3.2, size=size)
    names = [name for name in th.compare(x)["family"] if name in SCIPY]

    def loop():
        fitted = ((SCIPY[name][0], SCIPY[name][0].fit(x, **SCIPY[name][1])) for name in names)
        return max(law.logpdf(x, *params).sum() for law, params in fitted)

    return Job(
        f"compare, {len(names)} families, n = {size:,}",
        lambda: np.nanmax(th.compare(x, names)["loglik"]),
        {"SciPy loop": loop},
        30,
    )


def jobs(scale=1.0):
    rng = np.random.default_rng(11)
    large, middle = int(1e6 * scale), int(1e5 * scale)
    weibull = {"SciPy": scipy_weibull, "nextstat": nextstat_weibull}
    x = 3 * rng.weibull(1.7, large)
    yield job("Weibull", x, "weibull", weibull | {"surpyval": lambda x: surpyval_fit("Weibull", x)}, 40)
    yield job("Weibull from pandas", pd.Series(x), "weibull", {})
    yield job("Weibull from Polars", pl.Series(x), "weibull", {})
    x = stats.genextreme.rvs(-0.2, 10, 3, middle, random_state=rng)
    yield job("GEV", x, "gev", {"SciPy": scipy_gev, "nextstat": nextstat_gev}, 100)
    yield job("Student t", 2 + 3 * rng.standard_t(4, middle), "student_t", {"SciPy": stats.t.fit}, 100)
    yield job("Gamma", 2 * rng.gamma(2.5, size=large), "gamma", {"SciPy": scipy_gamma}, 2)
    x = 3 * rng.weibull(1.7, max(int(100 * scale), 10))
    yield job("Weibull beside SciPy", x, "weibull", {"SciPy": scipy_weibull}, 5)
    yield job("Weibull beside nextstat", x, "weibull", {"nextstat": nextstat_weibull})
    yield groups(rng, int(10_000 * scale), shuffle=False)
    yield groups(rng, int(10_000 * scale), shuffle=True)
    yield comparison(rng, int(10_000 * scale))
