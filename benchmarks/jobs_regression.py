"""Regression with correlated columns. Our time includes standard errors; the peers' does not, unless they insist.

Data are drawn when a job first runs. Where the peers would take long they fit the first rows only, and their time is
scaled up, which favours them.
"""

import contextlib
import functools
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Job

import thetahat as th
from thetahat.families import lookup
from thetahat.families.distribution import Distribution
from thetahat.families.links import predictors
from thetahat.kernels.rows import evaluate
from thetahat.symbolic.expr import symbol

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from catalogue import EXAMPLES

TOLERANCE = 1e-6
SOLVERS = ("lbfgs", "newton-cholesky", "newton-cg")
BY_MEAN = {"mean": 0.4, "precision": 8.0}  # for the families whose formula is for the mean


class Data:
    """Draws (X, y, ...) on first use, and iterates over the arrays. A peer gets them in the order that suits it."""

    def __init__(self, rows: int, draw: Callable[..., tuple[Any, ...]], *args: Any) -> None:
        self.rows, self._draw, self._args = rows, draw, args

    @functools.cached_property
    def whole(self) -> tuple[Any, ...]:
        return self._draw(np.random.default_rng(4), self.rows, *self._args)

    def __iter__(self) -> Iterator[Any]:
        return (np.asarray(one) for one in self.whole if isinstance(one, np.ndarray) and one.dtype.kind in "fi")

    def first(self, rows: int, order: str) -> list[Any]:
        return [
            np.asarray(one[:rows], order=order) if isinstance(one, np.ndarray) else one[:rows] for one in self.whole
        ]


def job(name: str, data: Data, ours: Any, peers: dict[str, Any], most: int, target: float | None = None) -> Job:
    """The peers see `most` rows at the most. A name that ends in ", by column" gets X in column order."""
    rows, part = min(data.rows, most), functools.cache(data.first)

    def run(name: str) -> Any:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
            return peers[name](*part(rows, "F" if name.endswith(", by column") else "C"))

    calls = {name: functools.partial(run, name) for name in peers}
    rtol = 1e-3 if rows == data.rows else 100 / math.sqrt(rows)  # other rows give other estimates
    return Job(name, lambda: ours(*data.whole), calls, target, rtol, rows / data.rows, data)


def columns(rng: np.random.Generator, rows: int, width: int) -> np.ndarray:
    """Standard normal columns in row order, in which neighbours have correlation 0.7."""
    table = rng.standard_normal((rows, width))
    mixing = np.linalg.cholesky(0.7 ** np.abs(np.subtract.outer(*[np.arange(width)] * 2))).T
    for start in range(0, rows, 8192):
        table[start : start + 8192] = table[start : start + 8192] @ mixing
    return table


def estimates(fit: Any, count: int | None = None) -> np.ndarray:
    return np.array(list(fit.params.values()))[:count]


def ours(family: str, count: int | None = None, **options: Any) -> Callable[..., np.ndarray]:
    return lambda X, y: estimates(th.regress_xy(X, y, family, **options), count)


def coefficients(model: Any) -> np.ndarray:
    """The intercept and slopes of a scikit-learn estimator, with classes relative to the first."""
    table = np.column_stack([np.ravel(model.intercept_), np.atleast_2d(model.coef_)])
    return (table if len(table) == 1 else table[1:] - table[0]).ravel()


def scikit_learn(name: str, **options: Any) -> Callable[..., np.ndarray]:
    from sklearn import linear_model

    return lambda X, y: coefficients(getattr(linear_model, name)(**options).fit(X, y))


def classifiers(*solvers: str, C: float = np.inf) -> dict[str, Any]:
    options = {"C": C, "tol": TOLERANCE, "max_iter": 1000}
    return {f"scikit-learn {one}": scikit_learn("LogisticRegression", solver=one, **options) for one in solvers}


def glum(family: str, **options: Any) -> Callable[..., np.ndarray]:
    from glum import GeneralizedLinearRegressor

    options = {"family": family, "alpha": 0, "gradient_tol": TOLERANCE, **options}
    return lambda X, y: coefficients(GeneralizedLinearRegressor(**options).fit(X, y))


def statsmodels(model: Any, *args: Any, kept: slice = slice(0, 9), **options: Any) -> Callable[..., np.ndarray]:
    return lambda X, y: model(y, np.column_stack([np.ones(len(X)), X]), *args).fit(**options).params[kept]


def binary(rng: np.random.Generator, rows: int, width: int) -> tuple[Any, ...]:
    slopes, X = rng.normal(size=width) / width**0.5, columns(rng, rows, width)
    return X, 1.0 * (rng.logistic(size=rows) < X @ slopes - 0.5)


def logistic(rows: int, width: int, most: int, target: float) -> Job:
    import statsmodels.api as sm

    peers = classifiers(*SOLVERS)
    if rows * width <= 4_000_000:  # on more, these are several times slower than the others
        peers["glum, by column"] = glum("binomial")
        peers["statsmodels"] = statsmodels(sm.Logit, kept=slice(None), disp=0, tol=TOLERANCE)
    return job(f"logistic, {rows:,} x {width}", Data(rows, binary, width), ours("bernoulli"), peers, most, target)


def softmax(rows: int) -> Job:
    def draw(rng: np.random.Generator, rows: int) -> tuple[Any, ...]:
        slopes, X = rng.normal(size=(20, 5)) / 20**0.5, columns(rng, rows, 20)
        return X, (X @ slopes + rng.gumbel(size=(rows, 5))).argmax(axis=1)

    name = f"softmax, {rows:,} x 20, 5 classes"
    return job(name, Data(rows, draw), ours("categorical"), classifiers(*SOLVERS), 100_000, 3)


def factors(rows: int) -> Job:
    import pandas as pd

    def draw(rng: np.random.Generator, rows: int) -> tuple[Any, ...]:
        a, b, X = rng.integers(200, size=rows), rng.integers(30, size=rows), columns(rng, rows, 3)
        y = rng.poisson(np.exp(0.3 * rng.normal(size=200)[a] + 0.3 * rng.normal(size=30)[b] + X @ [0.2, -0.1, 0.1]))
        frame = pd.DataFrame(X, columns=["u", "v", "w"]).assign(a=pd.Categorical(a), b=pd.Categorical(b))
        return frame, y, frame.assign(y=y), X

    def run(_: Any, y: Any, frame: Any, X: Any) -> np.ndarray:
        return estimates(th.regress("y ~ u + v + w + C(a) + C(b)", frame, "poisson"))

    peers = {"glum": lambda frame, y, *_: glum("poisson", drop_first=True)(frame, y)}
    name = f"Poisson by formula, {rows:,} rows, factors of 200 and 30 levels"
    return job(name, Data(rows, draw), run, peers, 500_000, 3)


def lasso(rows: int, order: str) -> Job:
    from skglm import SparseLogisticRegression

    def draw(rng: np.random.Generator, rows: int) -> tuple[Any, ...]:
        slopes = np.zeros(500)
        slopes[rng.choice(500, 20, replace=False)] = rng.choice([-0.5, 0.5], 20)
        X = columns(rng, rows, 500)
        y = 1.0 * (rng.logistic(size=rows) < X @ slopes)
        SparseLogisticRegression(alpha).fit(np.asfortranarray(X[:200]), y[:200])  # it compiles here, untimed
        return np.asarray(X, order=order), y

    alpha = 0.01  # about a tenth of what leaves no slope

    peers = {
        "skglm, by column": lambda X, y: coefficients(SparseLogisticRegression(alpha, tol=TOLERANCE).fit(X, y)),
        "glum, by column": glum("binomial", alpha=alpha, l1_ratio=1),
    }
    run = ours("bernoulli", prior=th.dist("laplace", loc=0, scale=1 / (rows * alpha)))
    name = f"L1 logistic, {rows:,} x 500, 20 true slopes, ours by {'row' if order == 'C' else 'column'}"
    return job(name, Data(rows, draw), run, peers, 20_000, 2)


def measured(rng: np.random.Generator, rows: int, width: int) -> tuple[Any, ...]:
    slopes, X = rng.normal(size=width), columns(rng, rows, width)
    return X, X @ slopes + rng.normal(size=rows)


def linear(rows: int) -> Job:
    peers = {"scikit-learn ridge": scikit_learn("Ridge", alpha=0, solver="cholesky")}
    if rows <= 100_000:
        peers |= {"scikit-learn": scikit_learn("LinearRegression"), "glum, by column": glum("normal")}
    return job(f"linear, {rows:,} x 20", Data(rows, measured, 20), ours("normal", 21), peers, 1_000_000, 3)


def drawn(rng: np.random.Generator, rows: int, name: str, link: str | None = None) -> tuple[Any, ...]:
    """Eight columns that move the main parameter of the family's example."""
    form, example = predictors(lookup(name), link, ()), BY_MEAN | EXAMPLES[name]
    slopes, X = rng.normal(size=8) / 16, columns(rng, rows, 8)
    scales = {**form.domains, **form.links}
    levels = {key: evaluate(scale.coordinate(symbol(key)), example) for key, scale in scales.items()}
    levels[form.names[0]] = levels[form.names[0]] + X @ slopes
    values = {key: evaluate(formula, levels) for key, formula in form.params.items()}
    trials = {"trials": example["trials"]} if "trials" in example else {}
    return X, Distribution(form.family, values | trials).rvs(rows, rng)


def families(rows: int) -> Iterator[Job]:
    """The coefficients of the main formula are compared."""
    import statsmodels.api as sm
    from statsmodels.miscmodels.tmodel import TLinearModel
    from statsmodels.othermod.betareg import BetaModel

    def on(change: Callable[[Any], Any], peer: Any) -> Any:
        return lambda X, y: peer(X, change(y))

    def negated(peer: Any) -> Any:
        return lambda X, y: -peer(X, y)

    quiet = {"disp": 0, "maxiter": 200}
    log, ridge = sm.families.links.Log(), scikit_learn("Ridge", alpha=0, solver="cholesky")
    newton = {"alpha": 0, "solver": "newton-cholesky", "tol": TOLERANCE}
    peers: dict[str, dict[str, Any]] = {
        "bernoulli": classifiers(*SOLVERS),
        "binomial": {
            "statsmodels": on(lambda y: np.transpose([y, 12 - y]), statsmodels(sm.GLM, sm.families.Binomial()))
        },
        "geometric": {"glum": negated(glum("negative.binomial(1)"))},
        "poisson": {"scikit-learn": scikit_learn("PoissonRegressor", **newton), "glum, by column": glum("poisson")},
        "negative_binomial": {"statsmodels": statsmodels(sm.NegativeBinomial, **quiet)},
        "zero_inflated_poisson": {"statsmodels": statsmodels(sm.ZeroInflatedPoisson, kept=slice(1, 10), **quiet)},
        "zero_inflated_negative_binomial": {
            "statsmodels": statsmodels(sm.ZeroInflatedNegativeBinomialP, kept=slice(1, 10), **quiet)
        },
        "normal": {"scikit-learn ridge": ridge},
        "laplace": {"statsmodels": statsmodels(sm.QuantReg)},
        "student_t": {"statsmodels": statsmodels(TLinearModel, method="bfgs", **quiet)},
        "exponential": {"scikit-learn": negated(scikit_learn("GammaRegressor", **newton))},
        "gamma": {"scikit-learn": scikit_learn("GammaRegressor", **newton), "glum, by column": glum("gamma")},
        "lognormal": {"scikit-learn ridge": on(np.log, ridge)},
        "inverse_gaussian": {
            "scikit-learn": scikit_learn("TweedieRegressor", power=3, **newton),
            "statsmodels": statsmodels(sm.GLM, sm.families.InverseGaussian(log)),
        },
        "beta": {"statsmodels": statsmodels(BetaModel, **quiet)},
    }
    for name, example in EXAMPLES.items():
        if name != "uniform":  # both of its parameters are ends of the support
            run = ours(name, 9, trials=example.get("trials"))
            yield job(f"{name}, {rows:,} x 8", Data(rows, drawn, name), run, peers.get(name, {}), 50_000)
    cloglog = sm.families.Binomial(sm.families.links.CLogLog())
    for link, peer in (("probit", statsmodels(sm.Probit, disp=0)), ("cloglog", statsmodels(sm.GLM, cloglog))):
        data, run = Data(rows, drawn, "bernoulli", link), ours("bernoulli", link=link)
        yield job(f"{link}, {rows:,} x 8", data, run, {"statsmodels": peer}, 50_000)


def options(rows: int) -> Iterator[Job]:
    def censored(X: Any, y: Any) -> Any:
        return ours("weibull", event=y < 2)(X, np.minimum(y, 2))

    def scattered(rng: np.random.Generator, rows: int) -> tuple[Any, ...]:
        from scipy.sparse import random_array

        slopes, X = rng.normal(size=5000), random_array((rows, 5000), density=0.004, format="csr", rng=rng)
        return X, 1.0 * (rng.logistic(size=rows) < X @ slopes)

    yes_or_no, size = Data(rows, binary, 8), f"{rows:,} x 8"
    ridge, peers = ours("bernoulli", prior=th.dist("normal", mu=0, sigma=1)), classifiers(*SOLVERS, C=1)
    yield job(f"censored weibull, {size}", Data(rows, drawn, "weibull"), censored, {}, rows)
    yield job(
        f"normal with a formula for sigma, {size}", Data(rows, measured, 8), ours("normal", modelled="sigma"), {}, rows
    )
    yield job(f"Firth logistic, {size}", yes_or_no, ours("bernoulli", method="firth"), {}, rows)
    yield job(f"L2 logistic, {size}", yes_or_no, ridge, peers, 50_000)
    peers = classifiers("lbfgs", "newton-cg", C=1)
    yield job(f"L2 logistic, sparse, {rows:,} x 5,000, 20 entries a row", Data(rows, scattered), ridge, peers, rows)


def inputs(rows: int) -> Iterator[Job]:
    import pandas as pd
    import polars as pl

    def framed(rng: np.random.Generator, rows: int, make: Any, labelled: bool) -> tuple[Any, ...]:
        X, y = binary(rng, rows, 8)
        sites = {"site": np.array([f"site {j:02}" for j in range(20)])[rng.integers(20, size=rows)]} if labelled else {}
        return X, y, make(dict(zip("abcdefgh", X.T, strict=True), y=y, **sites))

    def by_formula(X: Any, y: Any, frame: Any) -> Any:
        return estimates(th.regress("y ~ .", frame, "bernoulli"))

    def from_formula(X: Any, y: Any, frame: Any) -> Any:
        frame = frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()  # its formulas fail on Polars' text
        return glum("binomial", formula="y ~ a + b + c + d + e + f + g + h + site", drop_first=True)(frame, None)

    for library, make in (("pandas", pd.DataFrame), ("Polars", pl.DataFrame)):
        peers = {name: lambda X, y, _, peer=peer: peer(X, y) for name, peer in classifiers(*SOLVERS).items()}
        name = f"logistic by formula from {library}, {rows:,} x 8"
        yield job(name, Data(rows, framed, make, False), by_formula, peers, 50_000)
        data = Data(rows, framed, make, True)
        yield job(f"{name}, and 20 labels as text", data, by_formula, {"glum": from_formula}, 50_000)

    def estimator(X: Any, y: Any) -> Any:
        return coefficients(th.LikelihoodClassifier().fit(X, y))

    yield job(f"LikelihoodClassifier, {rows:,} x 8", Data(rows, binary, 8), estimator, classifiers(*SOLVERS), 50_000)


def questions(rows: int) -> Iterator[Job]:
    """Of a Poisson regression that each side has fitted already."""
    import statsmodels.api as sm

    def fits(rng: np.random.Generator, rows: int) -> tuple[Any, ...]:
        X, y = drawn(rng, rows, "poisson")
        ones = sm.add_constant(X)
        return (
            X,
            ones,
            np.arange(rows) // 10,
            th.regress_xy(X, y, "poisson"),
            sm.GLM(y, ones, sm.families.Poisson()).fit(),
        )

    data, sandwich = Data(rows, fits), sm.stats.sandwich_covariance

    def question(name: str, own: Any, peer: Any = None) -> Job:
        peers = {"statsmodels": lambda: peer(*data.whole[1:3], data.whole[4])} if peer else {}
        return Job(f"{name}, {rows:,} x 8", lambda: own(data.whole[0], *data.whole[2:4]), peers, rtol=1e-2)

    def deviance(ones: Any, _: Any, fit: Any) -> Any:
        return fit.family.resid_dev(fit.model.endog, fit.predict(ones))  # the attribute is cached

    yield question("predicted means", lambda X, _, fit: fit.predict(X), lambda X, _, fit: fit.predict(X))
    yield question(
        "predicted quantiles",
        lambda X, _, fit: fit.predict(X, q=0.9),
        lambda X, _, fit: fit.get_distribution(X).ppf(0.9),
    )
    yield question(
        "prediction intervals for a hundredth of the rows", lambda X, _, fit: fit.predict(X[::100], "interval")
    )
    yield question("deviance residuals", lambda X, _, fit: fit.residuals("deviance"), deviance)
    yield question("quantile residuals", lambda X, _, fit: fit.residuals("quantile"))
    yield question(
        "sandwich covariance",
        lambda X, _, fit: fit.robust_cov(),
        lambda X, _, fit: sandwich.cov_white_simple(fit, False),
    )
    yield question(
        "clustered covariance", lambda X, by, fit: fit.robust_cov(by), lambda X, by, fit: sandwich.cov_cluster(fit, by)
    )


def jobs(scale: float = 1.0) -> Iterator[Job]:
    yield logistic(int(1_000_000 * scale), 20, 1_000_000, 8)
    yield logistic(int(200_000 * scale), 200, 200_000, 2.5)
    yield logistic(max(int(500 * scale), 100), 5, 5000, 1)
    yield softmax(int(100_000 * scale))
    yield factors(int(500_000 * scale))
    for order in "CF":
        yield lasso(int(20_000 * scale), order)
    yield linear(int(1_000_000 * scale))
    for topic in (families, options, inputs, questions):
        yield from topic(int(50_000 * scale))
