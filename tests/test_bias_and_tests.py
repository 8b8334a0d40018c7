"""Bias correction, information, tests of fit and likelihood ratio tests."""

import math

import numpy as np
import pytest
from scipy import special, stats

import thetahat as th
from thetahat.inference import quantities
from thetahat.inference.bias import bias_corrected
from thetahat.inference.bootstrap import maximum
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel

LIVES = stats.weibull_min.rvs(2, scale=3, size=15, random_state=1)
COUNTS = stats.nbinom.rvs(4, 0.6, size=60, random_state=1)


def test_exact_corrections():
    n, normal = len(LIVES), th.fit([75, 80, 95], "normal")
    assert normal.bias_corrected("sigma**2") == pytest.approx(325 / 3)
    assert normal.bias_corrected() == pytest.approx({"mu": 250 / 3, "sigma": math.sqrt(325 / 3) / math.gamma(1.5)})
    assert set(normal.bias_corrected().method.values()) == {"exact"}
    uniform = th.fit(LIVES, "uniform", fixed={"low": 0})
    assert uniform.bias_corrected() == {"high": pytest.approx((n + 1) / n * LIVES.max())}
    assert th.fit(LIVES, "uniform").bias_corrected("high - low") == pytest.approx(np.ptp(LIVES) * (n + 1) / (n - 1))
    assert th.fit(LIVES, "exponential").bias_corrected()["rate"] == pytest.approx((n - 1) / LIVES.sum())
    assert th.fit(LIVES, "exponential").bias_corrected("mean") == pytest.approx(LIVES.mean())
    table = np.column_stack([LIVES, LIVES**2])
    assert th.fit(table, "multivariate_normal").bias_corrected()["covariance"] == pytest.approx(np.cov(table.T))


def test_cox_snell_matches_its_closed_forms():
    n, fit = len(LIVES), th.fit(LIVES, "gamma")
    a = fit.params["shape"]
    first, second = special.polygamma([1, 2], a)
    bias = (a * first - a * a * second - 2) / (2 * n * (a * first - 1) ** 2)
    assert fit.bias_corrected()["shape"] == pytest.approx(a - bias, rel=1e-7)
    assert fit.bias_corrected("shape / rate") == pytest.approx(LIVES.mean(), rel=1e-7)
    weibull, factor = th.fit(LIVES, "weibull"), 18 * (math.pi**2 - 2 * special.zeta(3)) / math.pi**4
    assert weibull.bias_corrected("shape") == pytest.approx(weibull.params["shape"] * (1 - factor / n), rel=1e-7)
    assert weibull.bias_corrected("shape").method == "cox_snell"


def test_cox_snell_in_logistic_regression():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(50, 2))
    fit = th.regress_xy(x, rng.random(50) < special.expit(x[:, 0]), "bernoulli")
    design, beta = np.column_stack([np.ones(50), x]), np.array(list(fit.params.values()))
    p = special.expit(design @ beta)
    inverse = np.linalg.inv(design.T @ (design * (p * (1 - p))[:, None]))
    leverage = p * (1 - p) * np.einsum("ij,jk,ik->i", design, inverse, design)
    assert list(fit.bias_corrected().values()) == pytest.approx(beta - inverse @ design.T @ (leverage * (p - 0.5)))


@pytest.mark.parametrize("truth", [th.dist("weibull", shape=2, scale=1), th.dist("gamma", shape=2, rate=1)], ids=repr)
def test_most_of_the_bias_of_a_shape_is_removed(truth):
    model = SampleModel(truth.family, Sample.of_table(truth.rvs((10_000, 15), seed=1)))
    found = maximum(model)
    corrected = bias_corrected(model, found, quantities.derived(model, "shape")).value
    assert abs(corrected.mean() - 2) < 0.2 * (found.values[:, 0].mean() - 2)


def test_the_bootstrap_corrects_what_has_no_formula_and_stays_in_range():
    stop = np.sort(LIVES)[9]
    fit = th.fit(th.Censored.right(np.minimum(LIVES, stop), stop >= LIVES), "exponential")
    corrected = fit.bias_corrected("rate", reps=19_999)
    assert corrected.method == "bootstrap"
    assert corrected == pytest.approx(fit.params["rate"] * (1 - 1 / 9), rel=0.01)  # ten failures: a bias of rate/9
    assert 0 < th.fit([1, 1.3], "gamma").bias_corrected()["shape"] < th.fit([1, 1.3], "gamma").params["shape"]
    with pytest.raises(th.DataError, match="exact data"):
        fit.bias_corrected(method="cox_snell")


def test_expected_information_and_the_cramer_rao_bound():
    n, cauchy = len(LIVES), th.fit(LIVES, "cauchy")
    assert cauchy.information() == pytest.approx(np.eye(2) * n / 2 / cauchy.params["scale"] ** 2, abs=1e-7)
    normal = th.fit(LIVES, "normal")
    assert normal.cramer_rao("sigma**2") == pytest.approx(2 * LIVES.var() ** 2 / n)
    assert th.fit(COUNTS, "poisson").cramer_rao() == {"mu": pytest.approx(COUNTS.mean() / len(COUNTS))}
    censored = th.fit(th.Censored.right(np.minimum(LIVES, 3), LIVES < 3), "exponential")
    rate = censored.params["rate"]
    assert censored.information()[0, 0] == pytest.approx(n * -math.expm1(-3 * rate) / rate**2, rel=0.005)
    with pytest.raises(th.DataError, match="does not apply"):
        th.fit(LIVES, "uniform").cramer_rao()


@pytest.mark.parametrize("name", ["ad", "ks", "cvm"])
def test_goodness_of_fit_matches_scipy(name):
    x = stats.gamma.rvs(8, size=40, random_state=2)
    fit = th.fit(x, "normal")
    ours, known = fit.gof(name, reps=4999, seed=1), {"loc": fit.params["mu"], "scale": fit.params["sigma"]}
    assert ours == fit.gof(name, reps=4999, seed=1)
    direct = stats.goodness_of_fit(stats.norm, x, known_params=known, statistic=name, n_mc_samples=1)
    assert ours.statistic == pytest.approx(direct.statistic)
    assert ours.pvalue == pytest.approx(stats.goodness_of_fit(stats.norm, x, statistic=name, rng=1).pvalue, abs=0.04)
    weights = np.arange(40) % 3 + 1
    weighted = th.fit(x, "normal", weights=weights).gof(name, reps=19)
    assert weighted.statistic == pytest.approx(th.fit(x.repeat(weights), "normal").gof(name, reps=19).statistic)


def test_statistics_for_counts_match_their_definitions():
    fit, n = th.fit(COUNTS, "poisson"), len(COUNTS)
    cells = np.arange(-1, 40)
    cdf, empirical = stats.poisson.cdf(cells, COUNTS.mean()), (COUNTS[:, None] <= cells).mean(axis=0)
    assert fit.gof("ks", reps=19).statistic == pytest.approx(np.abs(empirical - cdf).max())
    u = (np.arange(2_000_000) + 0.5) / 2_000_000
    squares = (np.interp(u, cdf, empirical) - u) ** 2
    assert fit.gof("cvm", reps=19).statistic == pytest.approx(n * squares.mean(), rel=1e-5)
    assert fit.gof("ad", reps=19).statistic == pytest.approx(n * np.mean(squares / u / (1 - u)), rel=1e-3)


def censored_lives(rng):
    lives, limits = rng.weibull(1.5, 30), rng.uniform(0.2, 2.5, 30)
    return th.fit(th.Censored.right(np.minimum(lives, limits), lives < limits), "weibull")


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: th.fit(rng.weibull(1.5, 20), "weibull"),
        lambda rng: th.fit(rng.random(10), "uniform"),
        lambda rng: th.fit(rng.poisson(4, 40), "poisson"),
        censored_lives,
    ],
    ids=["weibull", "uniform", "poisson", "censored"],
)
def test_p_values_are_uniform_under_the_true_family(draw):
    rng = np.random.default_rng(1)
    pvalues = np.array([draw(rng).gof(reps=99, seed=rng).pvalue for _ in range(400)])
    assert stats.kstest(pvalues - 0.01 * rng.random(400), "uniform").pvalue > 0.01


def test_a_scipy_distribution_is_refitted_to_each_replicate():
    found = th.fit(LIVES, stats.gumbel_r).gof(reps=19)
    assert found.statistic == pytest.approx(th.fit(LIVES, "gumbel").gof(reps=19).statistic, rel=1e-5)
    assert (found.reps, found.failed) == (19, {})


def test_a_wrong_family_is_rejected():
    rng = np.random.default_rng(1)
    lives = rng.lognormal(0, 1, 400)
    assert th.fit(th.Censored.right(np.minimum(lives, 3), lives < 3), "weibull").gof().pvalue < 0.01
    assert th.fit(rng.negative_binomial(2, 0.3, 100), "poisson").gof().pvalue < 0.01


def test_likelihood_ratio_across_families():
    small, large = th.fit(LIVES, "exponential"), th.fit(LIVES, "weibull")
    found = th.lr_test(small, large)
    assert (found.statistic, found.df) == (pytest.approx(2 * (large.loglik - small.loglik)), 1)
    assert (found.method, found.null) == ("r*", {1: 1})
    assert th.lr_test(th.fit(LIVES, "weibull", fixed={"shape": 1}), large).pvalue == pytest.approx(found.pvalue)
    many = stats.expon.rvs(size=200, random_state=1)
    assert th.lr_test(th.fit(many, "exponential"), th.fit(many, "generalized_gamma")).null == {2: 1}


def test_likelihood_ratio_on_a_boundary():
    poisson, spread = th.fit(COUNTS, "poisson"), th.fit(COUNTS, "negative_binomial")
    for small in (poisson, th.fit(COUNTS, "negative_binomial", fixed={"size": math.inf})):
        found = th.lr_test(small, spread)
        assert found.pvalue == pytest.approx(stats.chi2.sf(found.statistic, 1) / 2)
    even = np.linspace(0, 1, 20)
    assert th.lr_test(th.fit(even, "normal"), th.fit(even, "student_t")).pvalue == 1
    # Given the mean, the scores for extra zeros and for extra spread have this correlation under the Poisson.
    mu = COUNTS.mean()
    correlation = mu**2 / 2 / math.sqrt(mu**2 / 2 * (math.expm1(mu) - mu))
    both = th.lr_test(poisson, th.fit(COUNTS, "zero_inflated_negative_binomial")).null
    assert both == pytest.approx({0: 0.5 - (top := math.acos(correlation) / math.tau), 1: 0.5, 2: top})
    bound = th.lr_test(
        th.fit(LIVES, "uniform", fixed={"low": 0, "high": 7}), th.fit(LIVES, "uniform", fixed={"low": 0})
    )
    assert bound.pvalue == pytest.approx((LIVES.max() / 7) ** len(LIVES))


def test_likelihood_ratio_of_regression_terms():
    rng = np.random.default_rng(2)
    frame = {"y": COUNTS, "x": rng.normal(size=60), "z": rng.normal(size=60), "g": rng.choice(list("abc"), 60)}
    large = th.regress("y ~ x + g", frame, "poisson")
    assert th.lr_test(th.regress("y ~ x", frame, "poisson"), large).null == {2: 1}
    assert th.lr_test(th.fit(COUNTS, "poisson"), large).null == {3: 1}
    assert th.lr_test(large, th.regress("y ~ x + g", frame, "negative_binomial")).null == {0: 0.5, 1: 0.5}
    for small in (th.regress("y ~ z", frame, "poisson"), th.regress("y ~ x", frame, "poisson", offset=frame["z"] / 9)):
        with pytest.raises(th.DataError, match="not nested"):
            th.lr_test(small, large)


def test_likelihood_ratio_refuses_what_it_cannot_test():
    large = th.fit(LIVES, "weibull")
    for small, message in [
        (th.fit(LIVES[1:], "exponential"), "different data"),
        (th.fit(LIVES + 1e-9, "exponential"), "different data"),
        (th.fit(LIVES, "half_normal"), "special case"),
        (th.fit(LIVES, "gamma"), "more free parameters"),
        (th.fit(LIVES, "exponential", prior=th.dist("gamma", shape=2, rate=1)), "maximum likelihood"),
    ]:
        with pytest.raises(th.DataError, match=message):
            th.lr_test(small, large)
    with pytest.raises(th.DataError, match="not nested"):
        th.lr_test(th.fit(LIVES, "exponential", fixed={"rate": 1}), th.fit(LIVES, "gamma", fixed={"shape": 3}))


def test_information_of_a_u_shaped_beta():
    from scipy.special import polygamma

    fit = th.fit(th.dist("beta", a=0.4, b=0.3).rvs(50, seed=1), "beta")
    shapes = np.array(list(fit.params.values()))
    assert fit.information() == pytest.approx(
        50 * (np.diag(polygamma(1, shapes)) - polygamma(1, shapes.sum())), rel=5e-3
    )


def test_only_a_logit_geometric_regression_lies_within_the_negative_binomial():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    data = {"x": x, "y": rng.negative_binomial(1, 1 / (1 + np.exp(1 + x / 3)))}
    large = th.regress("y ~ x", data, "negative_binomial")
    held = th.regress("y ~ x", data, "negative_binomial", fixed={"size": 1})
    nested = th.lr_test(th.regress("y ~ x", data, "geometric"), large)
    assert nested.statistic == pytest.approx(2 * (large.loglik - held.loglik), abs=1e-8)
    for link in ("probit", "log"):
        with pytest.raises(th.DataError, match="not nested"):
            th.lr_test(th.regress("y ~ x", data, "geometric", link=link), large)
