"""The one-call kernel gives the general search's answer, or leaves the sample to it."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import EXAMPLES

import thetahat as th
from thetahat.families import lookup
from thetahat.fitting.direct import fit_directly
from thetahat.inputs.checks import fixed_values
from thetahat.kernels.tiers import compiling

SUITED = [name for name in EXAMPLES if not (lookup(name).kink or lookup(name).has_trials)]
FIXED = [
    ("uniform", {"low": -3}),
    ("gamma", {"shape": 2}),
    ("pareto", {"scale": 1e-3}),
    ("student_t", {"df": math.inf}),
    ("gpd", {"loc": -0.5}),
]


def direct(x, name, fixed=None):
    with compiling("always"):
        return fit_directly(
            x if isinstance(x, th.Censored) else np.asarray(x), lookup(name), fixed_values(lookup(name), fixed)
        )


def general(x, name, fixed=None):
    with compiling("never"):
        return th.fit(x, name, fixed=fixed)


CASES = [(name, None, False) for name in SUITED] + [(*case, False) for case in FIXED]
CASES += [(name, None, True) for name in ("weibull", "lognormal", "exponential", "gumbel")]


@pytest.mark.parametrize(("name", "fixed", "censored"), CASES)
def test_agrees_with_the_general_search(name, fixed, censored):
    answered = 0
    for seed, size in enumerate([5, 12, 40, 41, 150, 300, 900]):
        x = th.dist(name, **EXAMPLES[name]).rvs(size, seed=seed)
        x = th.Censored.right(x, np.arange(size) % 3 > 0) if censored else x
        if ours := direct(x, name, fixed):
            answered += 1
            other = general(x, name, fixed)
            assert (ours.status, ours.n, ours.method, ours.family) == (other.status, size, "mle", name)
            assert ours.loglik == pytest.approx(other.loglik, rel=1e-12, abs=1e-10)
            assert ours.params == pytest.approx(other.params, rel=1e-7)
            assert ours.se == pytest.approx(other.se, rel=1e-4, nan_ok=True)
            np.testing.assert_allclose(ours.cov, other.cov, rtol=1e-4, atol=1e-9)
            assert (ours.estimates.on_edge == other.estimates.on_edge).all()
    assert answered >= 3


def test_edges_and_closed_forms_are_exact():
    x = np.array([3.7, 1.1, 9.3, 5.0])
    assert direct(x, "uniform").params == {"low": 1.1, "high": 9.3}
    assert direct(x, "pareto").params["scale"] == 1.1
    assert direct([1, 2, 5], "exponential").params == {"rate": 3 / 8}
    assert direct([0, 0, 0], "bernoulli").params == {"p": 0}
    assert direct([2, 3, 2, 3], "negative_binomial").params["size"] == math.inf


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("normal", [1, 2, math.nan, 4]),
        ("normal", [1, 2, math.inf]),
        ("normal", [1, math.inf, -math.inf]),
        ("normal", [2, 2, 2]),
        ("normal", [1e152, 3e152]),
        ("exponential", [3, -1, 4]),
        ("weibull", [3, 0, 4]),
        ("poisson", [1, 2.5, 4]),
        ("bernoulli", [0, 0, 0, 2]),
        ("gamma", [1000.0, 1000.1, 1000.3]),
        ("von_mises", [0.1, 6.0, 0.3]),
        ("cauchy", [-9, 0, 1, 10]),
    ],
)
def test_leaves_faulty_and_delicate_samples_alone(name, x):
    assert direct(x, name) is None
    assert direct(np.tile(x, 5), name) is None


@pytest.mark.parametrize("last", [(2, 3), (3, 2), (None, 2), (None, None), (-1, None)])
def test_leaves_other_censoring_alone(last):
    assert direct(th.Censored([1, 4, 6, 2], [1, 4, None, 2]), "weibull")
    assert direct(th.Censored([1, 4, 6, last[0]], [1, 4, None, last[1]]), "weibull") is None


@pytest.mark.parametrize("kind", [list, pd.Series, pl.Series, np.float32, lambda x: np.repeat(x, 2)[::2]])
def test_every_kind_of_column(kind):
    with compiling("always"):
        assert th.fit(kind(np.array([75.0, 80, 95])), "normal").params["mu"] == 250 / 3


@pytest.mark.parametrize("name", ["normal", "weibull", "pareto"])
def test_later_questions_see_the_data_as_fitted(name):
    x = th.dist(name, **EXAMPLES[name]).rvs(50, seed=1)
    ours, other = direct(x, name), general(x, name)
    x[:] = 1
    for fit in (pickle.loads(pickle.dumps(ours)), ours):
        np.testing.assert_allclose([*fit.ci().values()], [*other.ci().values()], rtol=1e-7)
        assert fit.aic == pytest.approx(other.aic)
        assert fit.distribution.params == fit.params


@pytest.mark.parametrize("size", [4096, 5001])
def test_median_of_a_long_sample(size):
    x = np.random.default_rng(size).laplace(size=size)
    assert th.fit(x, "laplace").params["loc"] == pytest.approx(np.median(x), rel=1e-15)
