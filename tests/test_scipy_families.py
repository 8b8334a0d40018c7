"""SciPy's distributions as families and as priors."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import thetahat as th

RNG = np.random.default_rng(1)
LIVES = 7 * RNG.weibull(1.8, 150)
WEIGHTS = RNG.integers(0, 4, 150)
COUNTS = RNG.poisson(4, 150)
KINDS = np.arange(150) % 4  # exact, right, left, interval
MIXED = th.Censored(
    np.choose(KINDS, [LIVES, 0.7 * LIVES, -np.inf, np.floor(LIVES)]),
    np.choose(KINDS, [LIVES, np.inf, 1.3 * LIVES, np.floor(LIVES) + 1]),
)


def assert_same(fit, exact):
    assert_allclose(list(fit.params.values()), list(exact.params.values()), rtol=1e-7)
    assert_allclose(fit.cov, exact.cov, rtol=1e-5, atol=1e-8)
    assert (fit.loglik, fit.n, fit.status) == (pytest.approx(exact.loglik, rel=1e-9), exact.n, exact.status)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (LIVES, {}),
        (LIVES, {"weights": WEIGHTS}),
        (MIXED, {"weights": WEIGHTS}),
        (stats.CensoredData.right_censored(np.minimum(LIVES, 9), LIVES > 9), {}),
        (LIVES[(LIVES > 2) & (LIVES < 12)], {"truncation": (2, 12)}),
        (th.Censored.right(LIVES, KINDS > 0), {"truncation": (LIVES * KINDS / 8, None)}),
        (LIVES, {"prior": {"scale": th.dist("gamma", shape=50, rate=10)}}),
        (7 * RNG.weibull(1.8, 20_000), {}),
    ],
)
def test_agrees_with_the_built_in_weibull(x, options):
    assert_same(th.fit(x, stats.weibull_min, fixed={"loc": 0}, **options), th.fit(x, "weibull", **options))


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (COUNTS, {"weights": WEIGHTS}),
        (COUNTS + 10**6, {}),
        (COUNTS[COUNTS > 1], {"truncation": (2, None)}),
        (th.Censored.right(np.minimum(COUNTS, 5), COUNTS <= 5), {}),
    ],
)
def test_agrees_with_the_built_in_poisson(x, options):
    fit, exact = th.fit(x, stats.poisson, **options), th.fit(x, "poisson", **options)
    assert (fit.params, fit.se) == (pytest.approx(exact.params, rel=1e-7), pytest.approx(exact.se, rel=1e-4))


def test_a_free_location_has_its_error_and_its_interval():
    x = 100 + LIVES
    fit, exact = th.fit(x, stats.weibull_min), th.fit(x, "weibull3")
    assert list(fit.params) == ["c", "loc", "scale"]
    for ours, theirs in (("c", "shape"), ("loc", "loc"), ("scale", "scale")):
        assert (fit.params[ours], fit.se[ours]) == pytest.approx((exact.params[theirs], exact.se[theirs]), rel=1e-5)
    assert_allclose(fit.ci(method="profile")["scale"], exact.ci(method="profile")["scale"], rtol=1e-4)


def test_ends_of_the_support_as_coordinates_keep_the_covariance():
    x = stats.beta(3, 4, 10, 5).rvs(400, random_state=1)
    fit = th.fit(x, stats.beta)
    plain = th.maximize(lambda a, b, loc, scale: stats.beta.logpdf(x, a, b, loc, scale), fit.params)
    assert_same(fit, plain)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-9), (0, 1e12), (1e9, 1)])
@pytest.mark.parametrize("family", [stats.gumbel_r, stats.gamma, stats.genextreme])
def test_shifting_and_scaling(family, offset, scale):
    plain, moved = th.fit(LIVES, family), th.fit(offset + scale * LIVES, family)
    assert (moved.params["loc"] - offset) / scale == pytest.approx(plain.params["loc"], abs=1e-5)
    assert moved.se["scale"] / scale == pytest.approx(plain.se["scale"], rel=1e-4)
    assert moved.loglik + 150 * math.log(scale) == pytest.approx(plain.loglik, abs=1e-4)


@pytest.mark.parametrize(
    "truth",
    [
        stats.genextreme(-0.2, 2400, 800),
        stats.t(3, 5, 2),
        stats.johnsonsu(1, 1.5),
        stats.skewnorm(2),
        stats.lognorm(0.6, 3),
        stats.genpareto(0.2, 1, 2),
        stats.nbinom(3, 0.1),
        stats.zipf(2.5),
    ],
)
def test_never_below_the_truth(truth):
    for seed in range(3):
        x = truth.rvs(200, random_state=seed)
        fit = th.fit(x, truth.dist)
        assert fit.loglik >= (truth.logpmf if hasattr(truth.dist, "pmf") else truth.logpdf)(x).sum()
        assert fit.loglik == pytest.approx(fit.distribution.loglik(x))


@pytest.mark.parametrize("digits", [1, 3, 15])
def test_a_sketch_only_guides_and_ties_do_not_matter(digits):
    x = (2400 + 800 * np.random.default_rng(5).gumbel(size=3000)).round(digits - 3)
    assert_same(th.fit(x, stats.gumbel_r), th.fit(x, "gumbel"))


def test_many_distinct_intervals():
    lives = 7 * np.random.default_rng(6).weibull(1.8, 5000)
    x = th.Censored(0.8 * lives, 1.1 * lives)
    assert_same(th.fit(x, stats.weibull_min, fixed={"loc": 0}), th.fit(x, "weibull"))


def test_an_observation_on_an_end():
    fit = th.fit(LIVES, stats.expon)
    assert (fit.params["loc"], fit.status) == (LIVES.min(), "boundary")
    assert fit.params["scale"] == pytest.approx(LIVES.mean() - LIVES.min())
    for seed in range(4):
        x = np.random.default_rng(seed).uniform(0.1, 0.7, 30)
        fit = th.fit(x, stats.uniform)
        assert fit.params == pytest.approx({"loc": x.min(), "scale": np.ptp(x)}, rel=1e-14)
        assert fit.distribution.to_scipy().logpdf(x).sum() == pytest.approx(fit.loglik)
    assert th.fit(LIVES, stats.uniform, fixed={"loc": 0}).params == {"scale": LIVES.max()}
    assert th.fit([0, 0, 0], stats.bernoulli).params == {"p": 0}


def test_no_maximum():
    with pytest.raises(th.NoMaximumError, match="unbounded"):
        th.fit(np.random.default_rng(2).gamma(0.5, size=100), stats.gamma)
    with pytest.raises(th.NoMaximumError, match="all values equal 2"):
        th.fit([2, 2, 2], stats.norm)
    with pytest.raises(th.NoMaximumError, match="df grows"):
        th.fit(np.linspace(0, 1, 50), stats.t)
    with pytest.raises(th.NoMaximumError):
        th.fit(th.Censored.right(LIVES, 0), stats.expon, fixed={"loc": 0})


def test_whole_number_shapes_must_be_fixed():
    with pytest.raises(th.DataError, match=r"fixed=\{'n'"):
        th.fit(COUNTS, stats.binom)
    assert th.fit(COUNTS, stats.binom, fixed={"n": 20}).params == pytest.approx({"p": COUNTS.mean() / 20})


@pytest.mark.filterwarnings("ignore::thetahat.MissingDataWarning")
@pytest.mark.parametrize(
    ("x", "family", "options", "words"),
    [
        ([1, math.nan, -2, 3], stats.gamma, {"fixed": {"loc": 0}}, "Row 2 is -2"),
        ([1, 2, -1], stats.poisson, {}, "Row 2 is -1"),
        ([1, 2.5], stats.poisson, {}, "whole numbers"),
        ([1, 2], stats.poisson, {"fixed": {"loc": 1}}, "Unknown"),
        ([1, 2], stats.gamma, {"fixed": {"a": -1}}, "a must be"),
        ([1, math.inf], stats.norm, {}, "infinite"),
        ([1, 2], stats.norm, {"method": "moments"}, "moments"),
    ],
)
def test_bad_input(x, family, options, words):
    with pytest.raises(th.DataError, match=words):
        th.fit(x, family, **options)


def test_the_result_is_whole():
    fit = th.fit(LIVES, stats.gumbel_r)
    frozen, fitted = stats.gumbel_r(*stats.gumbel_r.fit(LIVES)), fit.distribution
    for method, at in (("logpdf", 3), ("cdf", 3), ("sf", 3), ("ppf", 0.9)):
        assert getattr(fitted, method)(at) == pytest.approx(getattr(frozen, method)(at))
    assert_allclose(fitted.rvs(3, seed=1), th.dist(stats.gumbel_r, **fit.params).rvs(3, seed=1))
    assert "scipy.stats.gumbel_r" in fit.summary()
    assert_allclose(pickle.loads(pickle.dumps(fit)).ci()["scale"], fit.ci()["scale"], rtol=1e-6)


def test_a_users_subclass():
    class Power(stats.rv_continuous):
        def _pdf(self, x, k):
            return k * x ** (k - 1)

    x = RNG.random(80) ** 0.25
    fit = th.fit(x, Power(a=0, b=1, name="power"), fixed={"loc": 0, "scale": 1})
    assert fit.params == pytest.approx({"k": -1 / np.log(x).mean()})


@pytest.mark.parametrize(
    "frozen",
    [
        *(family(1, 2) for family in (stats.norm, stats.laplace, stats.logistic, stats.cauchy, stats.uniform)),
        *(family(3, scale=2) for family in (stats.t, stats.gamma, stats.invgamma, stats.lognorm, stats.weibull_min)),
        stats.expon(scale=2),
        stats.halfnorm(scale=2),
        stats.beta(2, 3),
    ],
)
def test_frozen_priors_become_the_equal_built_in(frozen):
    prior = th.fit(COUNTS, "poisson", prior=frozen).model.priors["mu"]
    points = frozen.ppf([0.1, 0.5, 0.9])
    assert_allclose(prior.logpdf(points), frozen.logpdf(points), rtol=1e-12)


def test_a_frozen_prior_without_a_formula():
    prior = stats.gamma(3, loc=1)
    with pytest.raises(th.DataError, match=r"th\.dist"):
        th.fit(COUNTS, "poisson", prior=prior)
    mu = th.fit(COUNTS, stats.poisson, prior=prior).params["mu"]
    assert COUNTS.sum() / mu - 150 + 2 / (mu - 1) - 1 == pytest.approx(0, abs=1e-6)


def test_a_peak_between_every_two_observations():
    truth = th.dist(stats.dgamma, a=1.1023326088288166, loc=10, scale=3)
    x = truth.rvs(300, seed=1)
    assert th.fit(x, stats.dgamma).loglik > truth.loglik(x)
