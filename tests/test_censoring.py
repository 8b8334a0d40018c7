"""Censored and truncated fits of every family, against likelihoods written with SciPy."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from catalogue import EXAMPLES
from scipy import optimize, stats

import thetahat as th
from thetahat.families import lookup
from thetahat.kernels.tiers import compiling


@pytest.fixture(autouse=True)
def _little_compiling():
    with compiling("patient"):
        yield


def inflated(base, zero):
    return SimpleNamespace(
        logpmf=lambda x: np.log(zero * (x == 0) + (1 - zero) * base.pmf(x)),
        cdf=lambda x: zero * (x >= 0) + (1 - zero) * base.cdf(x),
        sf=lambda x: zero * (x < 0) + (1 - zero) * base.sf(x),
    )


def kumaraswamy(a, b):
    power = stats.beta(1, b)
    return SimpleNamespace(
        logpdf=lambda x: power.logpdf(x**a) + np.log(a * x ** (a - 1)),
        cdf=lambda x: power.cdf(np.clip(x, 0, 1) ** a),
        sf=lambda x: power.sf(np.clip(x, 0, 1) ** a),
    )


def von_mises(mu, kappa):
    whole = stats.vonmises(kappa, mu)

    def cdf(x):
        return whole.cdf(np.clip(x, -np.pi, np.pi)) - whole.cdf(-np.pi)

    return SimpleNamespace(logpdf=whole.logpdf, cdf=cdf, sf=lambda x: 1 - cdf(x))


NOT_IN_SCIPY = {
    "kumaraswamy": kumaraswamy,
    "von_mises": von_mises,
    "zero_inflated_poisson": lambda mu, zero: inflated(stats.poisson(mu), zero),
    "zero_inflated_negative_binomial": lambda mu, size, zero: inflated(stats.nbinom(size, size / (size + mu)), zero),
}


def independent(name, values, low, high, weights=1, window=None):
    """The log-likelihood of rows in (low, high], each exact where low == high."""
    d = NOT_IN_SCIPY[name](**values) if name in NOT_IN_SCIPY else lookup(name).scipy(stats, **values)
    discrete, exact = lookup(name).support.discrete, low == high

    def between(a, b):
        below = d.cdf(a)
        return np.log(np.where(below < 0.5, d.cdf(b) - below, d.sf(a) - d.sf(b)))

    with np.errstate(all="ignore"):
        first, last = (window[0] - discrete, window[1]) if window else (-np.inf, np.inf)
        each = np.empty(len(low))
        each[exact] = (d.logpmf if discrete else d.logpdf)(low[exact])
        each[~exact] = between(np.maximum(low, first)[~exact], np.minimum(high, last)[~exact])
        return float(np.sum(weights * (each - (between(first, last) if window else 0))))


def censor(x, cuts, kind, rng):
    """Rows as (low, high]. `cuts` are rising quantiles."""
    kinds = rng.choice(["right", "left", "interval", "exact"], len(x)) if kind == "mixed" else np.full(len(x), kind)
    top, bottom, cell = rng.choice(cuts[-3:], len(x)), rng.choice(cuts[:3], len(x)), np.searchsorted(cuts, x)
    edges = np.array([-np.inf, *cuts, np.inf])
    cases = [(kinds == "right") & (x > top), (kinds == "left") & (x <= bottom), kinds == "interval"]
    return np.select(cases, [top, -np.inf, edges[cell]], x), np.select(cases, [np.inf, bottom, edges[cell + 1]], x)


def assert_is_the_maximum(fit, objective, check_curvature=True):
    """No step along a parameter climbs, and away from edges the slope is 0 and the curvature gives the errors."""
    best, names = np.array(list(fit.params.values())), list(fit.params)
    errors = np.array([fit.se[name] for name in names], dtype=float)

    def at(step):
        return objective(dict(zip(names, best + step, strict=True)))

    top, steps = at(0), np.diag(np.where(np.isfinite(errors), 2e-3 * errors, 1e-4))
    ups, downs = (np.array([at(sign * step) for step in steps]) for sign in (1, -1))
    assert not (np.concatenate([ups, downs]) > top + 1e-9).any()
    if fit.status == "interior" and check_curvature:
        np.testing.assert_allclose(ups - downs, 0, atol=2e-6)
        curvature = np.diag(np.linalg.inv(fit.cov)) * np.diag(steps) ** 2
        np.testing.assert_allclose(2 * top - ups - downs, curvature, rtol=2e-3)


@pytest.mark.parametrize("kind", ["right", "left", "interval", "truncated", "everything"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_every_family_against_scipy(name, kind):
    rng, values, family = np.random.default_rng(7), EXAMPLES[name], lookup(name)
    truth = th.dist(name, **values)
    x, cuts = truth.rvs(600, seed=rng).astype(float), np.unique(truth.ppf([0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9]))
    options = {"trials": values["trials"]} if "trials" in values else {}
    weights, window, prior = 1, None, lambda params: 0
    if name == "bernoulli":
        cuts = cuts[:1]
    if kind in ("truncated", "everything"):  # a third of the rows could not have been small, and a third not large
        first, last = (
            np.where(rng.random(len(x)) < 1 / 3, truth.ppf(p), default)
            for p, default in ((0.15, -np.inf), (0.93, np.inf))
        )
        seen = (x >= first) & (x <= last)
        if family.support.discrete:
            first = np.where(first > 0, first, -np.inf)
        x, window = x[seen], (first[seen], last[seen])
        options["truncation"] = window
    low, high = censor(x, cuts, {"truncated": "exact", "everything": "mixed"}.get(kind, kind), rng)
    if kind == "everything":
        weights = options["weights"] = rng.uniform(0.5, 2, len(x))
        *others, pulled = (p for p in family.params if p not in family.defaults)
        options["fixed"] = {p: values[p] for p in others[:1]}
        options["prior"] = {pulled: th.dist("normal", mu=1.05 * values[pulled], sigma=0.1)}
        prior = lambda params: stats.norm.logpdf(params[pulled], 1.05 * values[pulled], 0.1)  # noqa: E731
    fit = th.fit(th.Censored(low, high), name, **options)

    def likelihood(params):
        return independent(name, values | params, low, high, weights, window)

    assert fit.loglik == pytest.approx(likelihood(fit.params), rel=1e-9)
    assert fit.loglik + prior(fit.params) >= likelihood({}) + prior(values)
    assert_is_the_maximum(fit, lambda params: likelihood(params) + prior(params), name != "laplace")


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    "name", ["normal", "gamma", "weibull", "lognormal", "loglogistic", "gumbel", "inverse_gaussian", "beta", "frechet"]
)
def test_nearly_every_row_censored(name, side):
    truth = th.dist(name, **EXAMPLES[name])
    x, limit = truth.rvs(20_000, seed=2), truth.ppf(0.002 if side == "right" else 0.998)
    hidden = x > limit if side == "right" else x < limit
    low, high = (np.where(hidden, end, x) for end in ((limit, np.inf) if side == "right" else (-np.inf, limit)))
    fit = th.fit(th.Censored(low, high), name)
    assert fit.loglik >= independent(name, EXAMPLES[name], low, high)
    assert_is_the_maximum(fit, lambda params: independent(name, params, low, high), check_curvature=False)


@pytest.mark.parametrize("name", [name for name in EXAMPLES if not lookup(name).support.discrete])
def test_very_narrow_intervals_give_the_exact_fit(name):
    x = th.dist(name, **EXAMPLES[name]).rvs(301, seed=5)
    top = x + 1e-8 * np.abs(x)
    exact, narrow = th.fit(x, name), th.fit(th.Censored(x, top), name)
    assert narrow.params == pytest.approx(exact.params, rel=1e-5)
    assert narrow.loglik == pytest.approx(exact.loglik + np.log(top - x).sum(), abs=1e-3)


def test_truncation_deep_in_a_tail():
    """Beyond 140 standard deviations log P is near -1e4, and the excess is all but exponential."""
    x = stats.truncnorm(140, np.inf).rvs(500, random_state=1)
    expected = optimize.brentq(lambda mu: stats.truncnorm(140 - mu, np.inf, mu).mean() - x.mean(), -50, 50)
    fit = th.fit(x, "normal", fixed={"sigma": 1}, truncation=(140, None))
    assert fit.params["mu"] == pytest.approx(expected, abs=1e-3 * fit.se["mu"])
    # With shape 2 the gamma's tail is (1 + r t) exp(-r t).
    y = 1e4 + np.random.default_rng(1).exponential(size=500)
    rate = optimize.brentq(lambda r: 2 / r - (y.mean() - 1e4) - 1e4 / (1 + 1e4 * r), 0.5, 2, xtol=1e-14)
    assert th.fit(y, "gamma", fixed={"shape": 2}, truncation=(1e4, None)).params["rate"] == pytest.approx(
        rate, rel=1e-8
    )


@pytest.mark.parametrize(
    ("name", "limit", "plain", "x"),
    [
        ("student_t", "df", "normal", np.linspace(0, 10, 60)),
        ("negative_binomial", "size", "poisson", np.tile([4.0, 5, 6, 7, 8], 12)),
    ],
)
def test_a_censored_maximum_at_a_limit(name, limit, plain, x):
    data = th.Censored.right(np.minimum(x, 7), event=x <= 7)
    fit, simple = th.fit(data, name), th.fit(data, plain)
    assert fit.status == "boundary" and fit.params[limit] == math.inf
    assert fit.loglik == pytest.approx(simple.loglik, rel=1e-11)


@pytest.mark.parametrize(
    ("name", "low", "high", "options", "expected"),
    [
        ("poisson", [0, 0, -np.inf, -np.inf], [0, 0, 0, 3], {}, {"mu": 0}),
        ("binomial", [0, -np.inf], [0, 3], {"trials": 9}, {"p": 0}),
        ("binomial", [9, 4, 8], [9, np.inf, np.inf], {"trials": 9}, {"p": 1}),
        ("geometric", [0, -np.inf], [0, 3], {}, {"p": 1}),
        ("uniform", [1, 2, 3], [1, 2, np.inf], {"fixed": {"low": 0}}, {"high": 4.5}),
    ],
)
def test_censored_maxima_on_or_set_by_an_edge(name, low, high, options, expected):
    assert th.fit(th.Censored(low, high), name, **options).params == pytest.approx(expected)


@pytest.mark.parametrize("name", ["weibull", "gamma", "lognormal", "normal", "poisson", "skew_normal"])
def test_all_censored_has_no_maximum(name):
    with pytest.raises(th.NoMaximumError, match="right-censored"):
        th.fit(th.Censored.right([1, 2, 3, 4], event=[False] * 4), name)
