"""Single fits, groups and comparison."""

import numpy as np
import pandas as pd
import polars as pl
from harness import Job
from scipy import optimize, stats

import thetahat as th


def estimates(x, family, **options):
    return list(th.fit(x, family, **options).params.values())


def nextstat_weibull(x, event=None):
    import nextstat

    events = [True] * len(x) if event is None else event.tolist()
    return np.exp(nextstat.fit(nextstat.WeibullSurvivalModel(x.tolist(), events)).bestfit)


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


def job(name, x, family, peers, target=None):
    calls = {label: lambda peer=peer: peer(np.asarray(x)) for label, peer in peers.items()}
    return Job(f"{name}, n = {len(x):,}", lambda: estimates(x, family), calls, target, data=(np.asarray(x),))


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


def groups_of_frame(rng, count, frame):
    x, keys = 3 * rng.weibull(1.7, 40 * count), rng.permutation(np.arange(count).repeat(40))
    data = frame({"life": x, "plant": [f"plant {key:07}" for key in keys]})
    first = [x[keys == key] for key in range(100)]
    return Job(
        f"Weibull, {count:,} groups of 40, text keys, from {frame.__module__.partition('.')[0]}",
        lambda: th.fit_groups(data["life"], "weibull", by=data["plant"])["shape"],
        {"nextstat loop": lambda: [nextstat_weibull(group)[0] for group in first]},
        share=len(first) / count,
    )


def with_options(rng, size):
    x, counts, event = 3 * rng.weibull(1.7, size), rng.integers(1, 4, size), rng.random(size) < 0.7
    prior = {"shape": th.dist("gamma", shape=4, rate=2)}

    def posterior_mode():
        def minus_log(logs):
            shape, scale = np.exp(logs)
            z = np.log(x / scale)
            return np.sum(np.exp(shape * z) - (shape - 1) * z) - size * np.log(shape / scale) - 3 * logs[0] + 2 * shape

        return np.exp(optimize.minimize(minus_log, [0, np.log(x.mean())]).x)

    for name, call, peers in [
        (
            "right-censored",
            lambda: estimates(th.Censored.right(x, event), "weibull"),
            {"nextstat": lambda: nextstat_weibull(x, event)},
        ),
        (
            "with weights",
            lambda: estimates(x, "weibull", weights=counts),
            {"nextstat on repeated rows": lambda: nextstat_weibull(x.repeat(counts))},
        ),
        (
            "with a fixed shape",
            lambda: estimates(x, "weibull", fixed={"shape": 2}),
            {"SciPy": lambda: stats.weibull_min.fit(x, fc=2, floc=0)[2:]},
        ),
        ("with a prior", lambda: estimates(x, "weibull", prior=prior), {"SciPy's BFGS": posterior_mode}),
        (
            "by moments",
            lambda: estimates(x, "weibull", method="moments"),
            {"SciPy": lambda: stats.weibull_min.fit(x, floc=0, method="MM")[::2]},
        ),
    ]:
        yield Job(f"Weibull {name}, n = {size:,}", call, peers, data=(x,))


def jobs(scale=1.0):
    rng = np.random.default_rng(11)
    large, middle, small = int(1e6 * scale), int(1e5 * scale), int(100 * scale)
    weibull = {"SciPy": scipy_weibull, "nextstat": nextstat_weibull}
    for size in (large, small):
        x = 3 * rng.weibull(1.7, size)
        yield job("Weibull", x, "weibull", weibull, 40 if size == large else None)
        yield job("Weibull from pandas", pd.Series(x), "weibull", {"nextstat": nextstat_weibull})
        yield job("Weibull from Polars", pl.Series(x), "weibull", {"nextstat": nextstat_weibull})
    yield job("Weibull beside SciPy", x, "weibull", {"SciPy": scipy_weibull}, 5)
    x = stats.genextreme.rvs(-0.2, 10, 3, middle, random_state=rng)
    yield job("GEV", x, "gev", {"SciPy": scipy_gev, "nextstat": nextstat_gev}, 100)
    yield job("Student t", 2 + 3 * rng.standard_t(4, middle), "student_t", {"SciPy": stats.t.fit}, 100)
    yield job("Gamma", 2 * rng.gamma(2.5, size=large), "gamma", {"SciPy": scipy_gamma}, 2)
    yield from with_options(rng, 2 * small)
    yield groups(rng, int(10_000 * scale), shuffle=False)
    yield groups(rng, int(10_000 * scale), shuffle=True)
    for frame in (pd.DataFrame, pl.DataFrame):
        yield groups_of_frame(rng, int(7000 * scale), frame)
    yield comparison(rng, int(10_000 * scale))
