"""th.maximize: any log-likelihood function, with numerical derivatives."""

import json
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import thetahat as th

Z = np.random.default_rng(0).normal(size=101)
U = np.random.default_rng(1).uniform(1, 3, 20)
POSITIVE = (0, None)


@pytest.mark.parametrize("bounds", [None, {"sigma": POSITIVE}])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e12, 1), (0, 1e-9), (0, 1e12), (1e6, 1e-3)])
def test_any_offset_and_scale_from_one_start(offset, scale, bounds):
    x = offset + scale * Z
    fit = th.maximize(
        lambda mu, sigma: -(((x - mu) / sigma) ** 2) / 2 - np.log(sigma), {"mu": 0, "sigma": 1}, bounds=bounds
    )
    mean, sd = (x - offset).mean(), (x - offset).std()
    assert (fit.status, fit.n) == ("interior", 101)
    assert abs(fit.params["mu"] - offset - mean) <= 1e-7 * sd + np.spacing(offset)
    assert fit.params["sigma"] == pytest.approx(sd, rel=1e-7)
    assert_allclose(list(fit.se.values()), [sd / math.sqrt(101), sd / math.sqrt(202)], rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_exact_derivatives(seed):
    rng = np.random.default_rng(seed)
    x = rng.gamma(10 ** rng.uniform(-1, 2), 10 ** rng.uniform(-6, 6), 10 * 3**seed)

    def loglik(shape, rate):
        return len(x) * (shape * math.log(rate) - math.lgamma(shape)) + (shape - 1) * np.log(x).sum() - rate * x.sum()

    fit = th.maximize(loglik, {"shape": 1, "rate": 1}, bounds={"shape": POSITIVE, "rate": POSITIVE}, n=len(x))
    exact = th.fit(x, "gamma")
    assert fit.params == pytest.approx(exact.params, rel=1e-6)
    assert_allclose(fit.cov, exact.cov, rtol=1e-4)
    assert (fit.loglik, fit.bic) == pytest.approx((exact.loglik, exact.bic))
    assert_allclose(fit.ci(method="profile")["shape"], exact.ci(method="profile")["shape"], rtol=1e-4)


def test_parameters_that_are_almost_collinear():
    x = 1e5 + np.random.default_rng(2).normal(size=101)
    y = 2 + 3 * x + Z
    fit = th.maximize(lambda a, b: -((y - a - b * x) ** 2) / 2, {"a": 0, "b": 0})
    assert fit.params["b"] == pytest.approx(np.polyfit(x - 1e5, y, 1)[0], abs=1e-6)
    assert fit.se["b"] == pytest.approx((101 * x.var()) ** -0.5, rel=1e-3)


def test_ten_parameters_in_a_dict():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(300, 10))
    y = rng.random(300) < special.expit(x[:, 0])
    fit = th.maximize(
        lambda b: special.log_expit((2 * y - 1) * (x @ list(b.values()))), {f"b{j}": 0 for j in range(10)}
    )
    p = special.expit(x @ list(fit.params.values()))
    assert_allclose(x.T @ (y - p), 0, atol=1e-6)
    assert_allclose(fit.cov, np.linalg.inv(x.T * p * (1 - p) @ x), atol=1e-8)


def test_ways_to_take_the_parameters():
    for function in (lambda a: -((a - 2) ** 2), lambda p: -((p["a"] - 2) ** 2), lambda **p: -((p["a"] - 2) ** 2)):
        assert th.maximize(function, {"a": 0}).params == pytest.approx({"a": 2})
    assert th.maximize(lambda b, a: -((a - 1) ** 2) - (b - 2) ** 2, {"a": 0, "b": 0}).params["b"] == pytest.approx(2)


def test_a_sum_without_n_has_no_bic():
    fit = th.maximize(lambda a: -((a - 2) ** 2), {"a": 0})
    assert math.isnan(fit.bic)
    assert "pass n=" in fit.summary()
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["n"] is None


@pytest.mark.parametrize(
    "prior", [th.dist("normal", mu=1, sigma=0.1), stats.norm(1, 0.1), stats.truncnorm(-90, 90, 1, 0.1)]
)
def test_fixed_and_prior(prior):
    fit = th.maximize(lambda mu, s: -(((Z - mu) / s) ** 2) / 2, {"mu": 0}, fixed={"s": 1}, prior=prior)
    assert (fit.params, fit.method) == (pytest.approx({"mu": (Z.sum() + 100) / 201}), "map")
    assert fit.se["mu"] == pytest.approx(201**-0.5)
    assert fit.loglik == pytest.approx(-((Z - fit.params["mu"]) ** 2).sum() / 2)


@pytest.mark.parametrize(
    ("function", "start", "bounds", "expected"),
    [
        (lambda p: 5 * np.log(p), {"p": 0.5}, {"p": (0, 1)}, {"p": 1}),
        (lambda p: 5 * np.log1p(-p), {"p": 0.5}, {"p": (0, 1)}, {"p": 0}),
        (lambda a: -a * a, {"a": 1}, {"a": POSITIVE}, {"a": 0}),
        (lambda a: -math.sqrt(a), {"a": 1}, {"a": POSITIVE}, {"a": 0}),
        (lambda a: -np.sqrt(a), {"a": 1}, None, {"a": 0}),
        (lambda b: -20 * np.log(b) if b >= U.max() else -np.inf, {"b": 10}, None, {"b": U.max()}),
        (lambda a, b: np.log(((a <= U) & (b >= U)) / (b - a)), {"a": -5, "b": 9}, None, {"a": U.min(), "b": U.max()}),
    ],
)
def test_edges_are_exact(function, start, bounds, expected):
    fit = th.maximize(function, start, bounds=bounds)
    assert (fit.params, fit.status) == (expected, "boundary")
    assert np.isnan(list(fit.se.values())).all()


def test_a_corner():
    fit = th.maximize(lambda m, b: -abs(Z - m) / b - np.log(2 * b), {"m": 3, "b": 1})
    assert fit.params == pytest.approx({"m": np.median(Z), "b": np.abs(Z - np.median(Z)).mean()}, rel=1e-9)
    assert math.isnan(fit.se["m"])


def test_a_start_on_a_saddle():
    fit = th.maximize(lambda a, b: -((a * a - 1) ** 2) - b * b, {"a": 0, "b": 1})
    assert (abs(fit.params["a"]), fit.params["b"]) == pytest.approx((1, 0), abs=1e-8)


@pytest.mark.parametrize(
    ("function", "start", "bounds", "words"),
    [
        (lambda a: a, {"a": 1}, None, "a grows"),
        (lambda a: np.log(a), {"a": 1}, None, "a grows"),
        (lambda a: -np.log(a), {"a": 1}, None, "a falls"),
        (lambda a: -np.log(a), {"a": 1}, {"a": POSITIVE}, "a falls"),
        (lambda a: a * a, {"a": 0}, None, "keeps rising"),
        (lambda a: a**3, {"a": -1}, None, "a grows"),
        (lambda a: -np.exp(-a), {"a": 0}, None, "a grows"),
        (lambda a: -1 / a, {"a": 1}, {"a": POSITIVE}, "a grows"),
        (lambda a, b: special.log_expit((a + b * Z) * np.sign(Z - 0.3)), {"a": 0, "b": 0}, None, "b grows"),
        (lambda m, s: -(((1 - m) / s) ** 2) - np.log(s), {"m": 0, "s": 1}, {"s": POSITIVE}, "s falls"),
        (lambda a: 1.0, {"a": 0}, None, "flat"),
        (lambda a, b: -((Z - a) ** 2), {"a": 1, "b": 2}, None, "flat"),
        (lambda a, b: -((Z - a - b) ** 2), {"a": 1, "b": 2}, None, "flat"),
        (lambda a, b: -((Z + 3 - a * b) ** 2), {"a": 1, "b": 2}, None, "flat"),
    ],
)
def test_no_maximum(function, start, bounds, words):
    with pytest.raises(th.NoMaximumError, match=words):
        th.maximize(function, start, bounds=bounds)


@pytest.mark.parametrize(
    ("function", "start"),
    [
        (lambda a, b: -10 * abs(a - b) - (a + b - 6) ** 2 / 100, {"a": 0, "b": 0}),
        (lambda a, b: -20 * np.log(b) if a + b >= 3 and a <= 1 else -np.inf, {"a": -5, "b": 10}),
    ],
)
def test_a_slanting_corner_or_edge_is_not_taken_for_a_maximum(function, start):
    with pytest.raises(th.ConvergenceError):
        th.maximize(function, start)


def test_noise_in_the_function():
    rng = np.random.default_rng(4)
    fit = th.maximize(lambda a: -((a - 1) ** 2) + 1e-9 * rng.normal(), {"a": 0})
    assert (fit.params["a"], fit.se["a"]) == pytest.approx((1, 0.5**0.5), rel=1e-4)


def test_the_function_is_called_only_within_its_bounds():
    seen = []
    th.maximize(lambda a: seen.append(a) or -((a - 5) ** 2), {"a": 1}, bounds={"a": (0.5, 2)})
    assert (min(seen) >= 0.5, max(seen)) == (True, 2)


def test_an_exception_in_the_function_comes_through():
    def fragile(a):
        return -((a - 5) ** 2) if a < 3 else {}["oops"]

    with pytest.raises(KeyError, match="oops") as caught:
        th.maximize(fragile, {"a": 0})
    assert "called the function at a=" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("function", "start", "options", "words"),
    [
        (lambda a: np.log(a), {"a": -1}, {}, "nan at the start"),
        (lambda a: None, {"a": 1}, {}, "must return a number"),
        (lambda a, b: a, {"a": 1}, {}, "do not match"),
        (lambda a: a, [1], {}, "must be a dict"),
        (lambda a: a, {"a": math.nan}, {}, "finite number"),
        (lambda a: a, {"a": 3}, {"bounds": {"a": (0, 1)}}, "from 0 to 1"),
        (lambda a: a, {"a": 1}, {"bounds": {"b": (0, 1)}}, "Unknown parameter"),
        (lambda a: a, {"a": 1}, {"bounds": {"a": 0}}, "pair"),
        (lambda a: a, {"a": 1}, {"n": 0}, "positive"),
        (lambda **a: 0, {f"a{j}": 0 for j in range(101)}, {}, "1 to 100"),
    ],
)
def test_bad_input(function, start, options, words):
    with pytest.raises(th.DataError, match=words):
        th.maximize(function, start, **options)
