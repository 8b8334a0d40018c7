"""Bias, variance and MSE as formulas, against the textbook and against enumeration."""

import functools
import itertools
import math

import numpy as np
import pytest
import sympy as sp

import thetahat as th
from thetahat.derivation.exact import exact_moments
from thetahat.symbolic.statistic import parse_statistic

n, high, low, sigma, rate, p, a, b, mu, shape, scale = sp.symbols("n high low sigma rate p a b mu shape scale")


@functools.cache
def work(name):
    return th.derive("uniform", fixed={"low": 0}) if name == "from_zero" else th.derive(name)


root_ratio = sp.sqrt(2) / sp.sqrt(n) * sp.gamma(n / 2) / sp.gamma((n - 1) / 2)
EXACT = [
    ("from_zero", "max(x)", "high", -high / (n + 1), n * high**2 / ((n + 1) ** 2 * (n + 2))),
    ("from_zero", "(n+1)/n * max(x)", "high", 0, high**2 / (n * (n + 2))),
    ("from_zero", "2 * mean(x)", "high", 0, high**2 / (3 * n)),
    ("from_zero", "(n+1) * min(x)", "high", 0, n * high**2 / (n + 2)),
    ("from_zero", "max(log(x))", "log(high)", -1 / n, 1 / n**2),
    ("uniform", "(min(x) + max(x))/2", "(low + high)/2", 0, (high - low) ** 2 / (2 * (n + 1) * (n + 2))),
    ("normal", "var(x)", "sigma**2", -(sigma**2) / n, 2 * (n - 1) * sigma**4 / n**2),
    ("normal", "sum((x - mean(x))**2)/(n-1)", "sigma**2", 0, 2 * sigma**4 / (n - 1)),
    ("normal", None, "sigma", sigma * (root_ratio - 1), sigma**2 * ((n - 1) / n - root_ratio**2)),
    ("normal", "mean(x)**2", "mu**2", sigma**2 / n, 4 * mu**2 * sigma**2 / n + 2 * sigma**4 / n**2),
    ("exponential", "1/mean(x)", "rate", rate / (n - 1), n**2 * rate**2 / ((n - 1) ** 2 * (n - 2))),
    ("exponential", "n * min(x)", "1/rate", 0, 1 / rate**2),
    ("pareto", None, "shape", 2 * shape / (n - 2), n**2 * shape**2 / ((n - 2) ** 2 * (n - 3))),
    ("poisson", "mean(x)", "mu", 0, mu / n),
    ("gamma", "mean(log(x))", "0", sp.digamma(shape) - sp.log(rate), sp.trigamma(shape) / n),
]


@pytest.mark.parametrize(("name", "statistic", "target", "bias", "variance"), EXACT)
def test_exact(name, statistic, target, bias, variance):
    found = work(name).assess(statistic, target=target)
    assert found.exact
    assert found.confirmed
    assert sp.simplify(found.bias - bias) == 0
    assert sp.simplify(found.variance - variance) == 0
    assert sp.simplify(found.mse - found.variance - found.bias**2) == 0


def test_best_multiples():
    assert work("from_zero").assess("max(x)", target="high").mse == 2 * high**2 / ((n + 1) * (n + 2))
    assert work("from_zero").best_multiple("max(x)", target="high") == (n + 2) / (n + 1)
    assert work("normal").best_multiple("sum((x - mean(x))**2)", target="sigma**2") == 1 / (n + 1)
    assert sp.simplify(work("exponential").best_multiple("1/mean(x)") - (n - 2) / n) == 0


def test_the_beta_prior_estimate():
    found = th.derive("bernoulli", prior="beta").assess()
    assert sp.simplify(found.bias - ((n * p + a - 1) / (n + a + b - 2) - p)) == 0
    assert sp.simplify(found.variance - n * p * (1 - p) / (n + a + b - 2) ** 2) == 0


def test_a_polynomial_against_every_sample():
    found = work("binomial").assess("var(x) + (sum(x)/(n+1))**2")
    for size in (1, 2, 5):
        samples = np.array(list(itertools.product(range(3), repeat=size)))
        weights = np.array([0.49, 0.42, 0.09])[samples].prod(axis=1)
        errors = samples.var(axis=1) + (samples.sum(axis=1) / (size + 1)) ** 2 - 0.3
        numbers = found.at(n=size, p=0.3, trials=2)
        assert (numbers["bias"], numbers["mse"]) == pytest.approx((weights @ errors, weights @ errors**2))


@pytest.mark.parametrize(
    ("name", "statistic", "target", "bias", "variance"),
    [
        ("geometric", None, "p", p * (1 - p) / n, p**2 * (1 - p) / n),
        ("normal", "median(x)", "mu", 0, sp.pi * sigma**2 / (2 * n)),
        (
            "exponential",
            "median(x)/log(2)",
            "1/rate",
            1 / (2 * n * rate * sp.log(2)),
            1 / (n * (rate * sp.log(2)) ** 2),
        ),
        ("poisson", "sqrt(mean(x))", "sqrt(mu)", -1 / (8 * n * sp.sqrt(mu)), 1 / (4 * n)),
        ("poisson", "2*sqrt(mean(x))", "sqrt(mu)", sp.sqrt(mu), 1 / n),
        ("inverse_gaussian", None, "shape", 3 * shape / n, 2 * shape**2 / n),
        (
            "weibull",
            None,
            "shape",
            18 * shape * (sp.pi**2 - 2 * sp.zeta(3)) / (sp.pi**4 * n),
            6 * shape**2 / (sp.pi**2 * n),
        ),
    ],
)
def test_leading_order_is_labelled(name, statistic, target, bias, variance):
    found = work(name).assess(statistic, target=target)
    assert not found.exact
    assert "leading order in 1/n" in str(found)
    assert sp.simplify(found.bias - bias) == 0
    assert sp.simplify(found.variance - variance) == 0


def test_moments_that_do_not_exist():
    found = work("exponential").assess("1/mean(x)")
    assert found.conditions == (n > 2,)
    assert math.isnan(found.at(n=2, rate=1)["variance"])
    with pytest.raises(th.DataError, match="no finite variance"):
        work("cauchy").assess("mean(x)", target="loc")


@pytest.mark.parametrize(
    ("statistic", "target", "message"),
    [
        ("x", "mu", "one number a row"),
        ("mean(x) - mu", "mu", "Unknown name"),
        ("mean(x)", None, "target="),
        ("mean(x)", "theta", "Unknown name"),
        ("x.mean()", "mu", "not arithmetic"),
        ("max(x)", "mu", r"th\.study"),
    ],
)
def test_bad_questions(statistic, target, message):
    with pytest.raises(th.DataError, match=message):
        work("normal").assess(statistic, target=target)


def test_a_reduction_of_a_constant():
    assert parse_statistic("sum(2) + var(max(x))") is parse_statistic("2 * n")


def test_numbers_for_a_study():
    def moments(*args, **options):
        return exact_moments(*args, time_limit=60, **options)

    uniform = th.dist("uniform", low=0, high=2)
    (of_max,) = moments(uniform, "high", [5], "max(x)")
    assert of_max == pytest.approx({"bias": -2 / 6, "variance": 20 / 252, "mse": 8 / 42})
    assert moments(uniform, "high", [5], fixed={"low": 0}) == [pytest.approx(of_max)]
    (smooth,) = moments(th.dist("bernoulli", p=0.3), "p", [8], prior=th.dist("beta", a=2, b=2))
    assert smooth["bias"] == pytest.approx(0.04)
    assert moments(th.dist("bernoulli", p=0.3), "p", [8], prior=th.dist("beta", a=0.5, b=2)) == [None]
    small, large = moments(th.dist("exponential", rate=2), "rate", [2, 10**9])
    assert (small, large["bias"]) == (None, pytest.approx(2e-9))
    assert moments(th.dist("gamma", shape=2, rate=1), "shape", [5]) == [None]
    assert moments(th.dist("normal", mu=0, sigma=1), "mu", [5], "median(x)") == [None]
    assert moments(th.dist("student_t", df=2, loc=0, scale=1), "loc", [5], "mean(x)") == [None]
