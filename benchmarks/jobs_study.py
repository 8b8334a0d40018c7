"""Simulation studies, beside the loops and the vectorised NumPy that they replace."""

import numpy as np
from harness import Job
from jobs_fit import nextstat_weibull
from scipy import stats

import thetahat as th

LOOPED = 100  # replicates that a peer's loop is timed on


def accuracy(estimates, truth):
    errors = np.asarray(estimates) - truth
    return [errors.mean(), errors.var(), np.mean(errors**2)]


def studied(*args, **options):
    return lambda: th.study(*args, seed=1, **options)["mse"]


def weibull(reps):
    def by_scipy():
        rng = np.random.default_rng(1)
        return accuracy([stats.weibull_min.fit(rng.weibull(2, 30), floc=0)[0] for _ in range(LOOPED)], 2)

    ours = studied(th.dist("weibull", shape=2, scale=1), "shape", 30, reps=reps)
    title = f"study: Weibull MLE with coverage, {reps:,} replicates of 30"
    return Job(title, ours, {"scipy loop": by_scipy}, target=500, rtol=None, share=LOOPED / reps)


def text(truth, target, draw, statistics, reps, n):
    def by_numpy():
        x = draw(np.random.default_rng(1), (reps, n))
        return [accuracy(function(x, n), 1) for function in statistics.values()]

    title = f"study: {', '.join(statistics)}; {reps:,} replicates of {n:,}"
    ours = studied(truth, target, n, reps=reps, estimators=list(statistics))
    return Job(title, ours, {"numpy": by_numpy}, target=1, rtol=None)


def function(reps, n=25):
    def midrange(x):
        return (x.min() + x.max()) / 2

    def loop():
        return accuracy([midrange(x) for x in np.random.default_rng(1).normal(1, 1, (reps, n))], 1)

    ours = studied(th.dist("normal", mu=1, sigma=1), "mu", n, reps=reps, estimators=[midrange])
    return Job(f"study: a Python function, {reps:,} replicates of {n}", ours, {"numpy loop": loop}, rtol=None)


def censored(reps, n=40):
    def by_nextstat():
        samples = np.random.default_rng(1).weibull(2, (LOOPED, n))
        return accuracy([nextstat_weibull(np.minimum(x, 1.2), x < 1.2)[0] for x in samples], 2)

    ours = studied(th.dist("weibull", shape=2, scale=1), "shape", n, reps=reps, censor=1.2)
    title = f"study: censored Weibull MLE with coverage, {reps:,} replicates of {n}"
    return Job(title, ours, {"nextstat loop": by_nextstat}, rtol=None, share=LOOPED / reps)


def logistic(reps, n=100):
    X = np.random.default_rng(0).normal(size=(n, 3))
    params = {"Intercept": -0.5, "x0": 1, "x1": 0, "x2": 0.5}

    def by_statsmodels():
        import statsmodels.api as sm

        rng, full = np.random.default_rng(1), sm.add_constant(X)
        chance = 1 / (1 + np.exp(-full @ list(params.values())))
        return accuracy([sm.Logit(rng.random(n) < chance, full).fit(disp=0).params[1] for _ in range(LOOPED)], 1)

    ours = studied(th.design(X, family="bernoulli", params=params), "x0", reps=reps)
    title = f"study: logistic regression with coverage, {reps:,} replicates of {n}"
    return Job(title, ours, {"statsmodels loop": by_statsmodels}, rtol=None, share=LOOPED / reps)


def jobs(scale=1.0):
    def scaled(reps):
        return max(int(reps * scale), LOOPED)

    uniform = th.dist("uniform", low=0, high=1), "high", lambda rng, shape: rng.random(shape)
    normal = th.dist("normal", mu=1, sigma=1), "mu", lambda rng, shape: rng.normal(1, 1, shape)
    rivals = {
        "(n+1)/n * max(x)": lambda x, n: (n + 1) / n * x.max(axis=1),
        "2*mean(x)": lambda x, n: 2 * x.mean(axis=1),
    }
    yield weibull(scaled(100_000))
    yield text(*uniform, rivals, scaled(1_000_000), 20)
    yield text(*uniform, rivals, scaled(10_000), 1000)
    yield text(*normal, {"median(x)": lambda x, n: np.median(x, axis=1)}, scaled(100_000), 51)
    yield text(*normal, {"var(x)": lambda x, n: x.var(axis=1)}, scaled(100_000), 10)
    yield function(scaled(20_000))
    yield censored(scaled(50_000))
    yield logistic(scaled(20_000))
