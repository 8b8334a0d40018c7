"""th.fit: textbook results, priors, moments, outcomes and input."""

import json
import math
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import EXAMPLES
from scipy import optimize, stats

import thetahat as th
from thetahat.families import NAMES, lookup
from thetahat.kernels.tiers import compiling

RNG = np.random.default_rng(3)
X = RNG.gamma(3, 2, 40)


def close(value):
    return pytest.approx(value, rel=1e-12, abs=0)


@pytest.mark.parametrize("k", range(8))
def test_bernoulli(k):
    flips = [1] * k + [0] * (7 - k)
    fit = th.fit(flips, "bernoulli")
    assert fit.params == {"p": k / 7}
    assert fit.status == ("boundary" if k in (0, 7) else "interior")
    assert math.isnan(fit.se["p"]) if k in (0, 7) else fit.se["p"] == close(math.sqrt(k * (7 - k) / 7**3))
    for a, b in [(2, 2), (3.5, 1.5), (1, 1), (1, 4)]:
        smoothed = th.fit(flips, "bernoulli", prior={"p": th.dist("beta", a=a, b=b)})
        assert smoothed.params["p"] == close((k + a - 1) / (7 + a + b - 2))


def test_one_head_says_what_would_smooth_it():
    assert 'th.dist("beta", a=2, b=2)' in th.fit([1], "bernoulli").summary()


def test_normal_on_three_scores():
    scores = [75, 80, 95]
    fit = th.fit(scores, "normal")
    assert (fit.params["mu"], fit.params["sigma"] ** 2) == close((250 / 3, 650 / 9))
    assert fit.cov == pytest.approx(np.diag([650 / 27, 650 / 54]))
    assert (fit.aic, fit.bic) == close((4 - 2 * fit.loglik, 2 * math.log(3) - 2 * fit.loglik))
    narrow, wide = (math.exp(th.dist("normal", mu=m, sigma=s).loglik(scores)) for m, s in [(80, 5), (85, 10)])
    assert narrow == pytest.approx(3.42e-6, abs=5e-9)
    assert narrow < wide < math.exp(fit.loglik)


def test_exponential_and_uniform():
    assert th.fit(X, "exponential").params["rate"] == close(1 / X.mean())
    fit = th.fit(X, "uniform", fixed={"low": 0})
    assert (fit.params, fit.status) == ({"high": X.max()}, "boundary")
    assert math.isnan(fit.se["high"])
    assert th.fit(X, "uniform", fixed={"low": 0}, method="moments").params["high"] == close(2 * X.mean())


@pytest.mark.parametrize("size", [39, 40])
def test_laplace_is_the_median(size):
    fit, median = th.fit(X[:size], "laplace"), np.median(X[:size])
    scale = np.abs(X[:size] - median).mean()
    assert fit.params == close({"loc": median, "scale": scale})
    assert fit.se == pytest.approx(dict.fromkeys(fit.se, scale / math.sqrt(size)), rel=1e-3)


def test_conjugate_priors():
    counts, n, gamma = np.round(X), len(X), th.dist("gamma", shape=3, rate=2)
    assert th.fit(counts, "poisson", prior=gamma).params["mu"] == close((counts.sum() + 2) / (n + 2))
    assert th.fit(X, "exponential", prior=gamma).params["rate"] == close((n + 2) / (X.sum() + 2))
    fit = th.fit(X, "normal", fixed={"sigma": 2}, prior={"mu": th.dist("normal", mu=1, sigma=0.5)})
    assert (fit.params["mu"], fit.se["mu"]) == close(((X.sum() / 4 + 4) / (n / 4 + 4), (n / 4 + 4) ** -0.5))
    assert (fit.method, fit.loglik) == ("map", close(stats.norm(fit.params["mu"], 2).logpdf(X).sum()))
    for bound in (1, 100):
        prior = th.dist("pareto", scale=bound, shape=2)
        assert th.fit(X, "uniform", fixed={"low": 0}, prior=prior).params["high"] == max(bound, X.max())


@pytest.mark.parametrize("strength", [0.5, 0.05, 0.001])
def test_laplace_prior_is_soft_thresholding(strength):
    fit = th.fit(X, "normal", fixed={"sigma": 2}, prior=th.dist("laplace", loc=0, scale=strength))
    assert fit.params["mu"] == close(max(X.mean() - 4 / (len(X) * strength), 0))


@pytest.mark.parametrize("name", ["lognormal", "student_t", "weibull", "cauchy", "inverse_gamma", "gev", "half_normal"])
def test_any_prior_gives_the_posterior_mode(name):
    prior = th.dist(name, **EXAMPLES[name])
    fit = th.fit(X[:8], "gamma", prior={"shape": prior})

    def loss(p):
        return -stats.gamma(p[0], scale=1 / p[1]).logpdf(X[:8]).sum() - prior.to_scipy().logpdf(p[0])

    peer = optimize.minimize(loss, [2, 0.5], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-14})
    assert list(fit.params.values()) == pytest.approx(peer.x, rel=1e-6)


def test_flat_prior_gives_the_mle_and_its_ends_bind():
    mle = th.fit(X, "gamma").params
    assert th.fit(X, "gamma", prior={"shape": th.dist("uniform", low=0, high=99)}).params == pytest.approx(
        mle, rel=1e-9
    )
    capped = th.fit(X, "gamma", prior={"shape": th.dist("uniform", low=0, high=1.1)})
    assert (capped.status, capped.params) == ("boundary", {"shape": 1.1, "rate": close(1.1 / X.mean())})


def test_a_prior_rescues_one_observation():
    fit = th.fit([4.0], "normal", prior={"sigma": th.dist("gamma", shape=5, rate=2)})
    assert fit.params == close({"mu": 4, "sigma": 1.5})


def test_moments():
    fit = th.fit(X, "gamma", method="moments")
    assert fit.params == pytest.approx({"shape": X.mean() ** 2 / X.var(), "rate": X.mean() / X.var()}, rel=1e-11)
    assert th.fit(X, "exponential", method="moments").se["rate"] == pytest.approx(X.std() / X.mean() ** 2 / 40**0.5)
    assert th.fit([1, 1, 1, 9], "uniform", fixed={"low": 0}, method="moments").loglik == -math.inf
    with pytest.raises(th.NoMaximumError, match="moments"):
        th.fit([3, 4, 3, 4], "negative_binomial", method="moments")
    with pytest.raises(th.DataError, match="moments"):
        th.fit(X, "cauchy", method="moments")


@pytest.mark.parametrize("name", ["weibull", "gev", "student_t", "beta", "pearson3", "negative_binomial", "gompertz"])
def test_moments_match_the_sample(name):
    x = th.dist(name, **EXAMPLES[name]).rvs(500, seed=1)
    fit = th.fit(x, name, method="moments")
    kinds = "mvk" if name == "student_t" else "mvs"[: len(fit.params)]
    sample = {"m": x.mean(), "v": x.var(), "s": stats.skew(x), "k": stats.kurtosis(x)}
    assert fit.distribution.to_scipy().stats(kinds) == pytest.approx([sample[kind] for kind in kinds], rel=1e-7)


def test_gev_never_ends_below_the_truth():
    truth = th.dist("gev", loc=2400, scale=800, shape=0.2)
    assert all(th.fit(x, "gev").loglik >= truth.loglik(x) for x in truth.rvs((200, 50), seed=1))


@pytest.mark.parametrize("seed", range(10))
def test_cauchy_finds_the_highest_peak(seed):
    x = np.random.default_rng(seed).uniform(-40, 40, 12 + 10 * seed)
    grid = np.linspace(-40, 40, 16001)
    heights = stats.cauchy.logpdf(x[:, None], grid, 0.3).sum(axis=0)
    assert th.fit(x, "cauchy", fixed={"scale": 0.3}).loglik >= heights.max() - 1e-9


@pytest.mark.parametrize("repeats", [1, 40, 10_000])
@pytest.mark.parametrize(("family", "fixed"), [("cauchy", None), ("student_t", {"df": 1})])
def test_no_point_of_an_arc_of_maxima_is_returned(family, fixed, repeats):
    for pair in np.random.default_rng(3).normal(size=(12, 2)):
        with compiling("always"), pytest.raises((th.NoMaximumError, th.ConvergenceError), match="aximum"):
            th.fit(pair.repeat(repeats), family, fixed=fixed)


def test_a_held_scale_may_dwarf_the_data():
    fit = th.fit([1.0, 2.0, 3.0], "student_t", fixed={"scale": 1e7})
    assert (fit.params["df"], fit.se["loc"]) == (np.inf, pytest.approx(1e7 / 3**0.5))


def test_t_finds_the_peak_on_a_cluster():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(0, 0.01, 48), rng.normal(10, 1, 52)])
    assert th.fit(x, "student_t").loglik >= stats.t.logpdf(x, 0.15, 0, 0.01).sum()


def test_limits_are_exact():
    fit = th.fit(np.linspace(0, 1, 50), "student_t")
    assert (fit.status, fit.params["df"]) == ("boundary", math.inf)
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["se"]["df"] is None
    assert th.fit([0, 0, 0], "poisson").params == {"mu": 0}


CONTINUOUS = [name for name in NAMES[8:] if len(lookup(name).params) > 1]


@pytest.mark.parametrize("x", [[0.3], [0.1] * 7], ids=["one value", "equal values"])
@pytest.mark.parametrize("name", CONTINUOUS)
def test_no_spread_has_no_maximum(name, x):
    with pytest.raises(th.NoMaximumError, match=r"one observation|values equal"):
        th.fit(x, name)


@pytest.mark.parametrize(
    ("x", "family", "options", "message"),
    [
        ([], "normal", {}, "nothing to fit"),
        ([None, math.nan], "normal", {}, "nothing to fit"),
        ([1, math.inf, 2], "normal", {}, "Row 1 is infinite"),
        ([1, 2, -3], "weibull", {}, "positive, but row 2 is -3"),
        ([1, 2.5], "poisson", {}, "whole numbers, but row 1 is 2.5"),
        ([0.5, 1], "beta", {}, "strictly between 0 and 1"),
        ([0, 1, 2], "bernoulli", {}, "from 0 to 1"),
        ([1, 5], "uniform", {"fixed": {"high": 4}}, "at most 4"),
        ([1, "2", 3], "normal", {}, "row 1 is '2'"),
        ([1j, 2], "normal", {}, "must hold numbers"),
        (np.ones((3, 2)), "normal", {}, r"shape \(3, 2\)"),
        (np.arange(3).astype("datetime64[D]"), "normal", {}, "dates"),
        ([1, 2], "normal", {"weights": [1]}, "lengths differ"),
        ([1, 2], "normal", {"weights": [1, -1]}, "row 1 has -1"),
        ([1, 2], "binomial", {}, "needs trials"),
        ([1, 5], "binomial", {"trials": 4}, "5 successes in only 4"),
        ([1, 2], "normal", {"truncation": (1.5, None)}, "Row 0 is 1, outside"),
        ([1, 2], "poisson", {"truncation": (0, None)}, r"truncation=\(1, None\)"),
        ([1, 2], "wiebull", {}, "Did you mean 'weibull'"),
        ([1, 2], "normal", {"fixed": {"sigm": 1}}, "Did you mean 'sigma'"),
        ([1, 2], "normal", {"fixed": {"sigma": 0}}, "must be positive"),
        ([1, 2], "normal", {"prior": th.dist("normal", mu=0, sigma=1)}, "which parameter"),
        ([1, 9], "uniform", {"fixed": {"low": 0}, "prior": th.dist("uniform", low=0, high=5)}, "Widen the prior"),
        ([1e200, 3e200, 4e200], "logistic", {}, "Change the unit"),
        ([1e-200, 3e-200, 4e-200], "normal", {}, "Change the unit"),
    ],
)
def test_bad_input_names_the_cause(x, family, options, message):
    with pytest.raises(th.DataError, match=message):
        th.fit(x, family, **options)


WITH_GAP = [1, 2, None, 6]


@pytest.mark.parametrize(
    "x",
    [
        WITH_GAP,
        pd.Series(WITH_GAP, dtype="Int64"),
        pl.Series(WITH_GAP),
        pa.array(WITH_GAP),
        pl.DataFrame({"a": WITH_GAP}),
        np.ma.masked_equal([1, 2, 9, 6], 9),
    ],
    ids=lambda x: type(x).__module__,
)
def test_missing_values_are_left_out_with_one_warning(x):
    with pytest.warns(th.MissingDataWarning) as caught:
        fit = th.fit(x, "normal")
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert (fit.n, fit.n_missing, fit.params["mu"]) == (3, 1, 3)


@pytest.mark.parametrize("name", ["weibull", "gamma", "gev", "student_t", "laplace"])
def test_extra_memory_is_within_two_copies(name):
    x = np.random.default_rng(0).weibull(2, 1_000_000)
    with compiling("always"):
        th.fit(x, name)
    tracemalloc.start()
    th.fit(x, name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 2.02 * x.nbytes


def test_a_ridge_or_a_plateau_is_not_a_maximum():
    for rate in ("a * b", "(a + b)", "(a**2 + b)"):  # the data fix the rate, which leaves a curve of (a, b)
        family = th.family(
            "two", density=f"{rate} * exp(-{rate} * x)", support=(0, math.inf), params=dict.fromkeys("ab", "positive")
        )
        for x in np.random.default_rng(0).exponential(size=(10, 30)):
            with pytest.raises(th.NoMaximumError):
                th.fit(x, family)
    for seed in range(10):  # skewed further to the left than any Weibull, which is Burr's limit on that side
        x = 200 - np.random.default_rng(seed).gamma(2, 5, 1500)
        for name in ("burr12", "weibull3"):
            with pytest.raises(th.NoMaximumError):
                th.fit(x, name)


def test_weibull3_follows_its_curved_valley():
    x = stats.weibull_min.ppf(np.linspace(0.005, 0.995, 200), 40)
    assert th.fit(x, "weibull3").loglik >= stats.weibull_min.logpdf(x, *stats.weibull_min.fit(x)).sum() - 1e-9


def test_a_distribution_gives_the_likelihood_of_censored_data():
    law, peer = th.dist("gamma", shape=2, rate=3), stats.gamma(2, scale=1 / 3)
    expected = peer.logpdf(1) + peer.logsf(2) + peer.logcdf(0.5) + math.log(peer.cdf(4) - peer.cdf(3))
    assert law.loglik(th.Censored([1, 2, None, 3], [1, None, 0.5, 4])) == pytest.approx(expected, rel=1e-12)


def test_the_density_at_an_open_end_is_its_finite_limit():
    assert th.dist("gamma", shape=1, rate=2).pdf(0) == pytest.approx(2)
    assert th.dist("beta", a=3, b=1).pdf([0, 1]) == pytest.approx([0, 3])
