"""One of every kind of thing that can be stored, made by calls that all releases have, and the questions to ask it."""

import datetime
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats

rng = np.random.default_rng(7)
N = 40
LIVES, NOISE = rng.weibull(1.7, N) * 10, rng.normal(size=N)
EVENT, WEIGHTS, TRIALS = rng.random(N) < 0.7, rng.integers(1, 4, N), rng.integers(5, 12, N)
X, SHARES = rng.normal(size=(N, 3)), rng.dirichlet([2, 3, 5], N)
FRAME = pd.DataFrame(
    {
        "x": X[:, 0],
        "z": X[:, 1],
        "odd name": X[:, 2] + 50,
        "g": np.resize(["a", "b", "c"], N),
        "k": np.resize([1, 2, 3, 3, 10], N),
        "flag": EVENT,
        "day": pd.to_datetime("2020-01-01") + pd.to_timedelta(np.resize([0, 1, 2, 2], N), "D"),
        "date": np.resize([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)], N),
        "y": 1 + X[:, 0] + NOISE,
        "life": LIVES,
        "count": rng.poisson(4, N),
        "won": rng.binomial(TRIALS, 0.4),
        "tries": TRIALS,
        "exposure": rng.random(N),
        "answer": rng.choice(["no", "yes"], N),
        "kind": rng.choice(["p", "q", "r"], N),
    }
)
FRAME["zoned"] = FRAME["day"].dt.tz_localize("Europe/Paris")
GAPS = FRAME.assign(x=FRAME["x"].mask(np.arange(N) % 13 == 5))
NEW = FRAME[3:7]
WIDE = sparse.random_array((N, 2100), density=0.002, rng=rng, format="csr")
SPARSE = sparse.csr_array(X * (np.abs(X) > 0.5))
LONG = np.resize(np.round(X, 1), (11_200, 3))


class Case(NamedTuple):
    make: Callable[[Any], Any]  # from the module
    new: Any = None  # rows to predict for, or points at which to take the density
    has_rows: bool = True  # whether its pickle does


def normal_loglik(mu, sigma):
    return stats.norm.logpdf(NOISE, mu, sigma)


def lindley(th, **options):
    return th.family("lindley", "t**2/(1+t)*(1+x)*exp(-t*x)", params={"t": "positive"}, support=(0, None), **options)


def traced(th):
    density = lambda x, a: a * np.exp(-a * (x - 0.01))  # noqa: E731
    return th.family("traced", density, params={"a": (0, 50)}, support=(0.01, None), start={"a": "1/mean"})


def quartic(th):
    return th.family("quartic", loss="x**4 + b*x**2", params={"b": "real"})


def in_one_call(th, data, family, **options):
    """A program's later fits of a family are made by one compiled call, and are pickled differently."""
    from thetahat.kernels.tiers import compiling

    with compiling("always"):
        return th.fit(data, family, **options)


def lazy(data):
    import dask.array as da
    import dask.dataframe as dd

    return (
        da.from_array(data, chunks=(20, *data.shape[1:])) if isinstance(data, np.ndarray) else dd.from_pandas(data, 2)
    )


def fit(data, family, has_rows=True, **options):
    return Case(lambda th: th.fit(data, family, **options), has_rows=has_rows)


def regress(formula, family="normal", data=FRAME, **options):
    return Case(lambda th: th.regress(formula, data, family, **options), NEW)


def normal(th, sigma=1.0):
    return th.dist("normal", mu=0, sigma=sigma)


def pipeline(th):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), th.LikelihoodRegressor()).fit(X, FRAME["y"])


def printed(made):
    """Printing leaves cached values on a fit, which its pickle then holds."""
    str(made), made.cov, made.distribution, made.ci()
    return made


COLUMNS = ["x", "z"]
CASES = {
    "sample": Case(lambda th: printed(th.fit(LIVES, "gamma"))),
    "one call": Case(lambda th: in_one_call(th, LIVES, "weibull")),
    "one call censored": Case(lambda th: in_one_call(th, th.Censored.right(LIVES, EVENT), "weibull")),
    "one call fixed": Case(lambda th: in_one_call(th, LIVES, "weibull", fixed={"shape": 2})),
    "one call edge": Case(lambda th: in_one_call(th, LIVES, "uniform")),
    "missing": fit(GAPS["x"], "normal"),
    "censored": Case(lambda th: th.fit(th.Censored(np.floor(LIVES), np.floor(LIVES) + 1), "lognormal")),
    "truncated": fit(LIVES, "weibull", truncation=(LIVES / 4, None), weights=WEIGHTS),
    "trials": fit(FRAME["won"], "binomial", trials=TRIALS),
    "same trials": fit(FRAME["won"], "binomial", trials=12),
    "edge": fit(LIVES, "uniform"),
    "infinite": fit(np.linspace(-1, 1, N), "student_t"),
    "corner": fit(NOISE, "laplace"),
    "prior": Case(lambda th: th.fit(NOISE, "normal", prior={"mu": normal(th, 0.2)}, fixed={"sigma": 1.5})),
    "moments": fit(LIVES, "gamma", method="moments"),
    "own": Case(lambda th: th.fit(LIVES, lindley(th, cdf="1-(1+t*x/(1+t))*exp(-t*x)"))),
    "own function": Case(lambda th: th.fit(LIVES, traced(th))),
    "own normalised": Case(lambda th: th.fit(NOISE, quartic(th))),
    "scipy": fit(NOISE, stats.logistic),
    "scipy end": fit(LIVES, stats.expon),
    "scipy counts": fit(FRAME["count"], stats.poisson),
    "scipy prior": fit(LIVES, stats.gamma, fixed={"loc": 0}, prior={"a": stats.chi(3)}),
    "maximize": Case(
        lambda th: th.maximize(normal_loglik, {"mu": 0, "sigma": 1}, bounds={"sigma": (0.01, None)}), has_rows=False
    ),
    "maximize partial": Case(
        lambda th: th.maximize(functools.partial(normal_loglik, sigma=2), {"mu": 1}, prior=normal(th)), has_rows=False
    ),
    "labels": fit(FRAME["k"], "categorical", categories=[1, 2, 3, 10, 11]),
    "labels dates": fit(FRAME["day"], "categorical"),
    "labels prior": Case(lambda th: th.fit(FRAME["g"], "categorical", prior=th.dist("dirichlet", alpha=[2, 3, 4]))),
    "labels bent": Case(
        lambda th: th.fit(FRAME["k"], "categorical", fixed={1: 0.25}, prior={2: th.dist("beta", a=5, b=5)})
    ),
    "vectors": fit(FRAME[COLUMNS], "multivariate_normal", weights=WEIGHTS),
    "vectors fixed": Case(
        lambda th: th.fit(X, "multivariate_normal", fixed={"covariance": np.eye(3)}, prior={"mu": normal(th)})
    ),
    "proportions": fit(SHARES, "dirichlet"),
    "proportions moments": fit(SHARES, "dirichlet", method="moments"),
    "linear": regress("y ~ x * g + flag + `odd name`", data=GAPS),
    "contrasts": regress(
        "y ~ C(g, Sum) + C(k, Treatment(3)) + C(kind, contr.helmert) + C(answer, levels=['yes','no'])"
    ),
    "more contrasts": regress("y ~ 0 + C(g, Poly):x + C(k, Diff) + I(kind == 'p')"),
    "transforms": regress(
        "np.log(life) ~ scale(x) + center(z) + standardize(`odd name`) + poly(exposure, 3) + I(x**2)"
    ),
    "more transforms": regress("y ~ scale(np.exp(x), center=False) + poly(z, 2, raw=True) + np.sin(np.pi * exposure)"),
    "splines": regress(
        "y ~ bs(x, df=5) + cr(z, df=4, constraints='center') + cc(exposure, df=3, constraints='center')"
    ),
    "more splines": regress("y ~ 0 + cr(z, df=4) + bs(x, knots=[0], degree=2):g"),
    "spline basis": regress("y ~ 0 + bs(x, df=5, include_intercept=True)"),
    "spline and factor": regress("y ~ 0 + g:x + cc(z, df=4)"),
    "dates": regress("y ~ C(day) + C(date)"),
    "zoned dates": regress("y ~ C(zoned)"),
    "offset": regress("count ~ x", "poisson", offset="exposure", weights=WEIGHTS),
    "successes": regress("won ~ x", "binomial", trials="tries", link="probit"),
    "logistic": regress("answer ~ x + z", "bernoulli", fixed={"z": 0.1}),
    "survival": regress("life ~ x", "weibull", event="flag", truncation=(0.01, None)),
    "second formula": regress("life ~ x", "gamma", formulas={"shape": "~ g"}),
    "median": regress("y ~ x", "laplace"),
    "own regression": Case(lambda th: th.regress("life ~ x", FRAME, lindley(th)), NEW),
    "softmax": regress("kind ~ x", "categorical"),
    "softmax prior": Case(lambda th: th.regress("kind ~ x + z", FRAME, "categorical", prior=normal(th, 0.3)), NEW),
    "firth": regress("answer ~ x", "bernoulli", method="firth"),
    "lasso": Case(lambda th: th.regress_xy(X, FRAME["y"], prior=th.dist("laplace", loc=0, scale=0.1)), X[:3]),
    "matrix": Case(lambda th: th.regress_xy(FRAME[COLUMNS], LIVES, "lognormal", modelled=["sigma"]), NEW[COLUMNS]),
    "collinear": Case(lambda th: th.regress_xy(np.vander(LIVES + 100, 4), NOISE, intercept=False), np.ones((1, 4))),
    "long": Case(lambda th: th.regress_xy(LONG, np.resize(np.round(NOISE), len(LONG))), X[:3]),
    "sparse": Case(lambda th: th.regress_xy(SPARSE, FRAME["count"], "poisson"), SPARSE[:3]),
    "wide": Case(lambda th: th.regress_xy(WIDE, EVENT, "bernoulli", prior=normal(th)), WIDE[:3]),
    "dask": Case(lambda th: th.fit(lazy(LIVES), "weibull"), has_rows=False),
    "dask exact": Case(lambda th: th.fit(lazy(NOISE), "normal"), has_rows=False),
    "dask edge": Case(lambda th: th.fit(lazy(LIVES), "uniform"), has_rows=False),
    "dask labels": Case(lambda th: th.fit(lazy(FRAME)["g"], "categorical")),
    "dask vectors": Case(lambda th: th.fit(lazy(X), "multivariate_normal"), has_rows=False),
    "dask regression": Case(lambda th: th.regress("count ~ scale(x) + g", lazy(FRAME), "poisson"), NEW, False),
    "family": Case(lindley),
    "distribution": Case(lambda th: th.dist("gamma", shape=2, rate=3), [0.5, 2]),
    "distribution own": Case(lambda th: th.dist(quartic(th), b=1), [0.5, 2]),
    "distribution scipy": Case(lambda th: th.dist(stats.gamma, a=2), [0.5, 2]),
    "distribution rows": Case(lambda th: th.regress("y ~ x", FRAME).predict(NEW, "distribution"), [0.5]),
    "distribution labels": Case(lambda th: th.dist("categorical", p={1: 0.2, "b": 0.8}), [1]),
    "distribution vectors": Case(lambda th: th.fit(X, "multivariate_normal").distribution, X[:2]),
    "estimator regressor": Case(lambda th: th.LikelihoodRegressor("gamma").fit(FRAME[COLUMNS], LIVES), NEW[COLUMNS]),
    "estimator classifier": Case(lambda th: th.LikelihoodClassifier(prior="weak").fit(X, FRAME["kind"]), X[:3]),
    "estimator density": Case(lambda th: th.LikelihoodDensity(["normal", "logistic"]).fit(X[:, :2]), X[:3, :2]),
    "estimator joint": Case(lambda th: th.LikelihoodDensity("multivariate_normal").fit(X), X[:3]),
    "estimator pipeline": Case(pipeline, X[:3]),
}


def _flat(values):
    return np.concatenate([np.ravel(value) for value in values.values()])


def answers(made, case):
    """Numbers that a stored thing must give again."""
    if hasattr(made, "get_params"):
        method = next(name for name in ("predict_proba", "predict", "score_samples") if hasattr(made, name))
        return {"predictions": getattr(made, method)(case.new)}
    if hasattr(made, "logpdf"):
        return {"density": made.logpdf(case.new)}
    if not hasattr(made, "loglik"):
        import thetahat as th

        return {"estimates": _flat(th.fit(LIVES, made).params)}
    found = {"estimates": _flat(made.params)[:20], "se": _flat(made.se)[:20], "cov": made.cov[:9, :9]}
    found["quality"] = [made.loglik, made.aic, made.bic, made.n, made.n_missing]
    if case.new is not None:
        found["predictions"] = made.predict(case.new)
    if case.has_rows and case.new is not None:
        found["fitted"] = made.predict()[:9]
    if case.has_rows and made.method != "moments" and len(made.names) < 20:
        found["profile"] = _flat(made.ci(method="profile", names=made.names[-1]))
    return found
