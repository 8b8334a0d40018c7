"""`to_scipy` gives the same distribution, whether or not SciPy has one that is."""

import math
import pickle

import numpy as np
import pytest
from scipy import integrate, stats

import thetahat as th

SHARES = np.array([0.01, 0.5, 0.9])


def test_scipys_own_is_used_where_it_is_the_same():
    assert th.dist("weibull", shape=2, scale=3).to_scipy().dist.name == "weibull_min"
    assert th.dist("negative_binomial", mu=2, size=math.inf).to_scipy().dist.name == "poisson"


@pytest.mark.parametrize("shape", [0.005, -0.005, 1e-9])
def test_near_the_lognormal_limit(shape):
    frozen = th.dist("generalized_gamma", mu=1.7, sigma=0.7, shape=shape).to_scipy()
    gammas = stats.gamma.ppf(SHARES if shape > 0 else 1 - SHARES, shape**-2, scale=shape**2)
    assert frozen.ppf(SHARES) == pytest.approx(np.exp(1.7 + 0.7 * np.log(gammas) / shape), rel=1e-6)
    assert frozen.mean() == pytest.approx(math.exp(1.7 + 0.7**2 / 2), rel=0.01)
    assert stats.kstest(pickle.loads(pickle.dumps(frozen)).rvs(500, random_state=1), frozen.cdf).pvalue > 0.01


def test_angles_keep_the_cut_at_pi():
    frozen = th.dist("von_mises", mu=3, kappa=2).to_scipy()
    assert frozen.cdf(1.0) == pytest.approx(integrate.quad(stats.vonmises(2, 3).pdf, -math.pi, 1)[0])


def test_a_family_that_scipy_lacks():
    frozen = th.dist("zero_inflated_poisson", mu=3, zero=0.2).to_scipy()
    assert frozen.pmf([0, 2]) == pytest.approx(0.8 * stats.poisson.pmf([0, 2], 3) + [0.2, 0])
    assert (frozen.mean(), frozen.median()) == pytest.approx((2.4, 2))


@pytest.mark.parametrize(
    ("family", "truth"),
    [
        ("negative_binomial", {"mu": 4, "size": 2}),
        ("gompertz", {"shape": 1, "rate": 0.2}),
        ("generalized_gamma", {"mu": 1, "sigma": 0.5, "shape": 0.1}),
        ("binomial", {"p": 0.4, "trials": 9}),
        ("beta_binomial", {"a": 2, "b": 3, "trials": 9}),
        ("von_mises", {"mu": 1, "kappa": 5}),
    ],
)
def test_parameters_that_vary_by_row(family, truth):
    data = {"x": np.linspace(0, 1, 80), "y": th.dist(family, **truth).rvs(80, seed=1)}
    fitted, new = ({"trials": np.full(80, 9)}, {"trials": [3, 9, 12]}) if "trials" in truth else ({}, {})
    ours = th.regress("y ~ x", data, family, **fitted).predict({"x": [0.1, np.nan, 0.9]}, "distribution", **new)
    assert ours.to_scipy().cdf(2)[[0, 2]] == pytest.approx(ours.cdf(2)[[0, 2]])
