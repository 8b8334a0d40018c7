"""Regression with correlated columns. Our time includes standard errors; the peers' does not, unless they insist."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import Job

import thetahat as th

TOLERANCE = 1e-6


def columns(rng: np.random.Generator, rows: int, width: int) -> np.ndarray:
    """Standard normal columns, in which neighbours have correlation 0.7."""
    table = rng.standard_normal((width, rows))
    for j in range(1, width):
        table[j] = 0.7 * table[j - 1] + 0.51**0.5 * table[j]
    return np.ascontiguousarray(table.T)


def ours(X: Any, y: Any, family: str, count: int | None = None, **options: Any) -> np.ndarray:
    return np.array(list(th.regress_xy(X, y, family, **options).params.values()))[:count]


def fitted(make: Callable[[], Any], X: Any, y: Any) -> np.ndarray:
    """The intercept and slopes of a scikit-learn estimator, with classes relative to the first."""
    with warnings.catch_warnings(action="ignore"):
        model = make().fit(X, y)
    table = np.column_stack([np.ravel(model.intercept_), np.atleast_2d(model.coef_)])
    return (table if len(table) == 1 else table[1:] - table[0]).ravel()


def estimators(X: Any, y: Any, **makers: Callable[[], Any]) -> dict[str, Callable[[], Any]]:
    return {name.replace("_", " "): functools.partial(fitted, make, X, y) for name, make in makers.items()}


def classifiers(X: Any, y: Any) -> dict[str, Callable[[], Any]]:
    from sklearn.linear_model import LogisticRegression

    make = functools.partial(LogisticRegression, C=np.inf, tol=TOLERANCE, max_iter=1000)
    solvers = ("lbfgs", "newton-cholesky", "newton-cg")
    return estimators(X, y, **{f"scikit-learn {solver}": functools.partial(make, solver=solver) for solver in solvers})


def glum(family: str, **options: Any) -> Callable[[], Any]:
    from glum import GeneralizedLinearRegressor

    return functools.partial(GeneralizedLinearRegressor, family=family, alpha=0, gradient_tol=TOLERANCE, **options)


def logistic(rng: np.random.Generator, rows: int, width: int, target: float) -> Job:
    import statsmodels.api as sm

    X = columns(rng, rows, width)
    y = 1.0 * (rng.logistic(size=rows) < X @ rng.normal(size=width) / width**0.5 - 0.5)
    peers = classifiers(X, y) | estimators(X, y, glum=glum("binomial"))
    if X.size <= 20_000_000:
        ones = sm.add_constant(X)
        peers["statsmodels"] = lambda: sm.Logit(y, ones).fit(disp=0, tol=TOLERANCE).params
    return Job(f"logistic, {rows:,} x {width}", lambda: ours(X, y, "bernoulli"), peers, target, data=(X, y))


def softmax(rng: np.random.Generator, rows: int) -> Job:
    X = columns(rng, rows, 20)
    y = (X @ rng.normal(size=(20, 5)) / 20**0.5 + rng.gumbel(size=(rows, 5))).argmax(axis=1)
    name = f"softmax, {rows:,} x 20, 5 classes"
    return Job(name, lambda: ours(X, y, "categorical"), classifiers(X, y), 3, data=(X, y))


def factors(rng: np.random.Generator, rows: int) -> Job:
    import pandas as pd

    a, b, X = rng.integers(200, size=rows), rng.integers(30, size=rows), columns(rng, rows, 3)
    rate = np.exp(0.3 * rng.normal(size=200)[a] + 0.3 * rng.normal(size=30)[b] + X @ [0.2, -0.1, 0.1])
    frame = pd.DataFrame(X, columns=["u", "v", "w"]).assign(a=pd.Categorical(a), b=pd.Categorical(b))
    frame["y"] = rng.poisson(rate)
    formula = "y ~ u + v + w + C(a) + C(b)"
    peers = estimators(frame, None, glum_formula=glum("poisson", formula=formula, drop_first=True))
    peers |= estimators(frame.drop(columns="y"), frame["y"], glum=glum("poisson", drop_first=True))

    def run() -> list[float]:
        return list(th.regress(formula, frame, "poisson").params.values())

    return Job(f"Poisson by formula, {rows:,} rows, factors of 200 and 30 levels", run, peers, 3, data=(X, a, b))


def lasso(rng: np.random.Generator, rows: int) -> Job:
    from skglm import SparseLogisticRegression
    from sklearn.linear_model import LogisticRegression

    X, slopes = columns(rng, rows, 500), np.zeros(500)
    slopes[rng.choice(500, 20, replace=False)] = rng.choice([-0.5, 0.5], 20)
    y = 1.0 * (rng.logistic(size=rows) < X @ slopes)
    alpha = 0.1 * np.abs(X.T @ (y - y.mean())).max() / rows
    prior = th.dist("laplace", loc=0, scale=1 / (rows * alpha))
    liblinear = {"C": 1 / (rows * alpha), "l1_ratio": 1, "solver": "liblinear", "intercept_scaling": 1e3}
    peers = estimators(
        X,
        y,
        skglm=lambda: SparseLogisticRegression(alpha=alpha, tol=TOLERANCE),
        glum=functools.partial(glum("binomial"), alpha=alpha, l1_ratio=1),
        **{"scikit-learn liblinear": lambda: LogisticRegression(tol=TOLERANCE, **liblinear)},
    )
    name = f"L1 logistic, {rows:,} x 500, 20 true slopes"
    return Job(name, lambda: ours(X, y, "bernoulli", prior=prior), peers, 2, data=(X, y))


def linear(rng: np.random.Generator, rows: int) -> Job:
    from sklearn.linear_model import LinearRegression, Ridge

    X = columns(rng, rows, 20)
    y = X @ rng.normal(size=20) + rng.normal(size=rows)
    makers = {"scikit-learn": LinearRegression, "scikit-learn ridge": lambda: Ridge(alpha=0, solver="cholesky")}
    peers = estimators(X, y, glum=glum("normal"), **makers)
    return Job(f"linear, {rows:,} x 20", lambda: ours(X, y, "normal", 21), peers, 3, data=(X, y))


def other_families(rng: np.random.Generator, rows: int) -> Iterator[Job]:
    """Eight columns. The coefficients of the main formula are compared."""
    import pandas as pd
    import polars as pl
    import statsmodels.api as sm
    from statsmodels.othermod.betareg import BetaModel

    X = columns(rng, rows, 8)
    ones, level = sm.add_constant(X), 0.5 + X @ rng.normal(size=8) / 8
    mean, share = np.exp(level), 1 / (1 + np.exp(-level))
    log_gamma = sm.families.Gamma(sm.families.links.Log())
    cases: dict[str, tuple[Any, Callable[[Any], Any] | None]] = {
        "poisson": (rng.poisson(mean), lambda y: sm.Poisson(y, ones).fit(disp=0).params),
        "negative_binomial": (
            rng.poisson(mean * rng.gamma(3, 1 / 3, rows)),
            lambda y: sm.NegativeBinomial(y, ones).fit(disp=0, maxiter=200).params,
        ),
        "zero_inflated_poisson": (
            rng.poisson(mean) * (rng.random(rows) > 0.3),
            lambda y: sm.ZeroInflatedPoisson(y, ones).fit(disp=0, maxiter=200).params[1:],
        ),
        "gamma": (mean * rng.gamma(3, 1 / 3, rows), lambda y: sm.GLM(y, ones, log_gamma).fit().params),
        "beta": (rng.beta(20 * share, 20 - 20 * share), lambda y: BetaModel(y, ones).fit(disp=0).params),
        "laplace": (level + rng.laplace(size=rows), lambda y: sm.QuantReg(y, ones).fit().params),
        "student_t": (level + rng.standard_t(4, rows), None),
        "gev": (level + rng.gumbel(size=rows), None),
        "weibull": (th.Censored.right(np.minimum(life := mean * rng.weibull(2, rows), 2), life < 2), None),
    }
    for family, (y, peer) in cases.items():
        peers = {"statsmodels": lambda y=y, peer=peer: peer(y)[:9]} if peer else {}
        name = f"{'censored ' * (family == 'weibull')}{family}, {rows:,} x 8"
        yield Job(name, functools.partial(ours, X, y, family, 9), peers, data=(X,))
    y = 1.0 * (rng.normal(size=rows) < level)
    peers = {"statsmodels": lambda: sm.Probit(y, ones).fit(disp=0).params}
    yield Job(f"probit, {rows:,} x 8", lambda: ours(X, y, "bernoulli", link="probit"), peers, data=(X,))
    table = dict(zip("abcdefgh", X.T, strict=True), y=y)
    for library, frame in (("pandas", pd.DataFrame(table)), ("Polars", pl.DataFrame(table))):
        run = functools.partial(lambda frame: list(th.regress("y ~ .", frame, "bernoulli").params.values()), frame)
        yield Job(f"logistic by formula from {library}, {rows:,} x 8", run, classifiers(X, y), data=(X,))


def jobs(scale: float = 1.0) -> Iterator[Job]:
    rng = np.random.default_rng(4)
    yield logistic(rng, int(1_000_000 * scale), 20, 8)
    yield logistic(rng, int(200_000 * scale), 200, 2.5)
    yield logistic(rng, max(int(500 * scale), 100), 5, 1)
    yield softmax(rng, int(100_000 * scale))
    yield factors(rng, int(500_000 * scale))
    yield lasso(rng, int(20_000 * scale))
    yield linear(rng, int(1_000_000 * scale))
    yield from other_families(rng, int(50_000 * scale))
