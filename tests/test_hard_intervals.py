"""Intervals where the plain recipes fail: many parameters, flat targets, edges in large samples, and corners."""

import math
import pickle
import re

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, optimize, special, stats

import thetahat as th

CUTOFF = stats.chi2.ppf(0.95, 1) / 2
TAILS = np.array([0.025, 0.975])


def ends(estimate):
    return estimate.low, estimate.high


def printed(fit, name):
    row = next(line for line in fit.summary().splitlines() if line.startswith(f"{name} "))
    return [float(word) for word in re.findall(r"-?\d[\d.]*(?:e-\d+)?", row[len(name) :])]


def grouped(groups, size, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    x = rng.normal(size=len(g))
    return rng, pd.DataFrame({"g": g, "x": x, "level": np.exp(0.5 * x + rng.normal(size=groups)[g])})


def test_a_weibull_shape_among_many_groups_is_its_marginal_likelihoods():
    rng, data = grouped(180, 4)
    data["y"] = data.level * rng.weibull(2, 720)
    logs = np.log(data.y.to_numpy()).reshape(180, 4)

    def log_density(log_shape):  # with each group's scale integrated out, which leaves 3 of its 4 observations
        scaled = math.exp(log_shape) * logs
        return 540 * log_shape + scaled.sum() - 4 * special.logsumexp(scaled, axis=1).sum()

    grid = np.linspace(0, 1.2, 4001)
    heights = np.array([log_density(value) for value in grid])
    cumulative = integrate.cumulative_trapezoid(np.exp(heights - heights.max()), initial=0)
    exact = np.exp(np.interp(TAILS, cumulative / cumulative[-1], grid))
    fit = th.regress("y ~ C(g)", data, "weibull")
    found = fit.ci(names=["shape"])
    assert found["shape"] == pytest.approx(exact, rel=2e-4) and found.method == {"shape": "modified profile"}
    for method, options in (("r*", {}), ("bootstrap", {"reps": 19})):
        assert fit.ci(method=method, names=["shape"], **options)["shape"] == pytest.approx(exact, rel=2e-4)
    assert printed(fit, "shape")[2:4] == pytest.approx(exact, rel=2e-4)


@pytest.mark.parametrize(("groups", "size"), [(8, 2), (100, 2), (180, 4)])
def test_many_groups_agree_with_least_squares_where_no_pivot_is_known(groups, size):
    rng, data = grouped(groups, size)
    data["y"] = np.log(data.level) + rng.normal(size=len(data))
    own = th.family("bell", "exp(-(x - m)^2 / (2 * s^2)) / (s * sqrt(2 * pi))", params={"m": "real", "s": "positive"})
    found = th.regress("y ~ C(g) + x", data, own).ci(names=["x", "s"])
    peer = sm.OLS.from_formula("y ~ C(g) + x", data).fit()
    assert found["x"] == pytest.approx(peer.conf_int().loc["x"], abs=0.02 * peer.bse["x"])
    assert found["s"] == pytest.approx(np.sqrt(peer.ssr / stats.chi2.isf(TAILS, peer.df_resid)), rel=5e-3)


@pytest.mark.parametrize("route", ["memory", "dask", "prior"])
def test_a_gamma_shape_among_many_groups_is_near_its_conditional_likelihoods(route):
    rng, data = grouped(60, 4)
    data["y"] = rng.gamma(5, rng.lognormal(size=60)[data.g])
    table = data.y.to_numpy().reshape(60, 4)
    shares = (table / table.sum(axis=1, keepdims=True)).T

    def loglik(shape):
        return stats.dirichlet.logpdf(shares, [shape] * 4).sum()

    best = optimize.minimize_scalar(lambda shape: -loglik(shape), bounds=(1, 20))
    exact = [optimize.brentq(lambda shape: loglik(shape) + best.fun + CUTOFF, best.x, far) for far in (1, 20)]
    options = {"prior": th.dist("normal", mu=0, sigma=100)} if route == "prior" else {}
    fit = th.regress("y ~ C(g)", dd.from_pandas(data, 2) if route == "dask" else data, "gamma", **options)
    assert fit.ci(names=["shape"])["shape"] == pytest.approx(exact, rel=0.015)


def test_extra_spread_is_found_where_many_groups_hide_it_at_the_maximum():
    rng, data = grouped(150, 2, seed=1)
    data["y"] = rng.poisson(rng.gamma(40, 1, 300) * 0.6)
    fit = th.regress("y ~ C(g)", data, "negative_binomial")
    low, high = fit.ci(names=["size"])["size"]
    assert fit.params["size"] == math.inf and low < 40 < high < math.inf


def test_a_hurried_summary_omits_what_it_cannot_correct(monkeypatch):
    monkeypatch.setattr("thetahat.fitting.summary._WORK", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 40))
    fit = th.regress_xy(X, rng.logistic(size=300) < X[:, :12].sum(axis=1) / 2, "bernoulli")
    assert "omitted" in fit.summary() and np.isfinite(list(fit.ci().values())).all()


def test_r_star_is_finite_where_the_profile_is():
    rng = np.random.default_rng(8)
    x, z = rng.normal(size=(2, 120))
    y = rng.poisson(np.exp(0.4 + 0.3 * x)) * (rng.logistic(size=120) > z - 1.5)
    fit = th.regress("y ~ x", {"x": x, "z": z, "y": y}, "zero_inflated_poisson", formulas={"zero": "~ x + z"})
    plain, default = (fit.ci(method=method, names=["zero:x"])["zero:x"] for method in ("profile", "auto"))
    assert default[1] == plain[1] < math.inf and default[0] == pytest.approx(plain[0], rel=0.1)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("family", "name"), [("bernoulli", "p"), ("poisson", "mu")])
def test_no_events_in_many_rows(family, name, lazy):
    n = 300_000
    fit = th.fit(da.zeros(n, chunks=100_000) if lazy else np.zeros(n), family)
    assert printed(fit, name) == pytest.approx([0, 0, -math.log(0.05) / n], rel=1e-4)
    if lazy:
        assert "no longer has" in pickle.loads(pickle.dumps(fit)).summary()


def test_a_few_events_in_many_rows():
    counts = np.zeros(300_000)
    counts[:3] = 1

    def mid_p(mean):
        return stats.poisson.sf(3, mean) + stats.poisson.pmf(3, mean) / 2

    expected = [optimize.brentq(lambda mean, tail=tail: mid_p(mean) - tail, 0.1, 20) / 300_000 for tail in TAILS]
    assert printed(th.fit(counts, "poisson"), "mu")[2:] == pytest.approx(expected, rel=0.08)


def test_a_tail_beyond_the_fitted_end_matches_brute_force():
    x = stats.genpareto.rvs(-0.3, size=40, random_state=2)
    fit = th.fit(x, "gpd")
    beyond = 1.05 * fit.distribution.support[1]
    scale, shape = np.meshgrid(fit.params["scale"] * np.linspace(0.5, 1.2, 250), np.linspace(-0.6, 0.3, 250))
    inside = stats.genpareto.logpdf(x[:, None, None], shape, scale=scale).sum(axis=0) > fit.loglik - CUTOFF
    for text, function in (("sf", stats.genpareto.sf), ("pdf", stats.genpareto.pdf)):
        found = fit.derived(f"{text}({beyond})", method="profile")
        greatest = function(beyond, shape, scale=scale)[inside].max()
        assert (found.value, *ends(found)) == (0, 0, pytest.approx(greatest, rel=0.02))
    chance = fit.derived(f"sf({beyond})").high
    assert ends(fit.derived(f"1 / sf({beyond})")) == pytest.approx((1 / chance, math.inf), rel=0.01)
    assert ends(fit.derived(f"cdf({beyond})")) == pytest.approx((1 - chance, 1), rel=1e-3)


def test_a_tail_that_may_be_zero_has_an_interval_from_zero():
    fit = th.fit(x := stats.genpareto.rvs(-0.3, size=40, random_state=2), "gpd")
    found = fit.derived(f"sf({(x.max() + fit.distribution.support[1]) / 2})")
    assert 0 == found.low < found.value < found.high


@pytest.mark.parametrize("centre", [0, 0.02, 0.1])
def test_a_square_starts_at_zero(centre):
    x = np.random.default_rng(0).normal(size=30)
    fit = th.fit(x - x.mean() + centre, "normal")
    farthest = fit.ci()["mu"][1]
    assert ends(fit.derived("mu**2")) == (0, pytest.approx(farthest**2))
    assert ends(fit.derived("abs(mu)")) == (0, pytest.approx(farthest))
    assert ends(fit.derived(lambda mu: mu**2)) == pytest.approx((0, farthest**2), rel=2e-3, abs=1e-12)
    ratio, square = (fit.derived(text, method="profile") for text in ("mu / sigma", "(mu / sigma)**2"))
    assert ends(square) == (0, pytest.approx(ratio.high**2, rel=1e-4))
    assert fit.derived("(mu / sigma)**2", method="wald").low >= 0


def test_a_square_reaches_the_far_side_of_its_turn():
    fit = th.fit(stats.gamma.rvs(1.5, size=12, random_state=1), "gamma")
    mean = fit.derived("mean", method="profile")
    centre = mean.value + 0.1 * mean.se
    found = fit.derived(f"(mean - {centre})**2", method="profile")
    assert ends(found) == pytest.approx((0, (mean.high - centre) ** 2), rel=1e-3, abs=1e-12)


def test_a_step_is_no_pole():
    assert ends(th.fit([3, 5, 4, 2, 6, 4, 3, 5, 4, 4, 5, 4], "poisson").derived("(median - 4)**2")) == (0, 1)


def test_a_mean_that_may_not_exist_has_no_upper_end():
    fit = th.fit(stats.lomax.ppf((np.arange(20) + 0.5) / 20, 1.5), "lomax")
    assert fit.ci(method="profile")["shape"][0] < 1 < fit.params["shape"]
    assert fit.derived("mean").high == math.inf


def test_an_edge_keeps_the_correction_of_the_other_parameters():
    x = np.linspace(0, 1, 10)
    fit = th.fit(x, "student_t")
    assert fit.params["df"] == math.inf
    assert fit.ci()["loc"] == pytest.approx(stats.t.interval(0.95, 9, 0.5, stats.sem(x)), abs=0.003)


def test_a_laplace_intercept_is_profiled_like_a_slope():
    rng = np.random.default_rng(7)
    x = rng.normal(3, 1, 20)
    y = x + rng.laplace(size=20)
    fit = th.regress("y ~ x", {"x": x, "y": y}, "laplace")
    for intercept in fit.ci(method="profile")["Intercept"]:
        least = min(np.abs(y - intercept - slope * x).mean() for slope in (y - intercept) / x)
        assert 20 * math.log(least / fit.params["scale"]) == pytest.approx(CUTOFF, abs=1e-6)
    assert ends(fit.derived("mean", at={"x": 0})) == pytest.approx(fit.ci()["Intercept"])


def test_lognormal_predictions_and_medians_are_exact():
    x, noise = np.random.default_rng(0).normal(size=(2, 10))
    peer = sm.OLS(x + noise, sm.add_constant(x)).fit().get_prediction([1, 1.5])
    fit = th.regress("y ~ x", {"x": x, "y": np.exp(x + noise)}, "lognormal")
    assert fit.predict({"x": [1.5]}, "interval") == pytest.approx(np.exp(peer.conf_int(obs=True)))
    assert ends(fit.derived("median", at={"x": 1.5})) == pytest.approx(np.exp(peer.conf_int()[0]))


def test_a_gamma_prediction_interval_allows_for_a_small_sample():
    rng, truth, held = np.random.default_rng(0), stats.gamma(3, scale=math.exp(0.5) / 3), []
    for x in rng.normal(size=(60, 10)):
        fit = th.regress("y ~ x", {"x": x, "y": np.exp(x) * rng.gamma(3, 1 / 3, 10)}, "gamma")
        held.append(np.diff(truth.cdf(fit.predict({"x": [0.5]}, "interval"))))
    assert np.mean(held) == pytest.approx(0.95, abs=0.02)


def test_a_function_whose_data_changed_is_refused():
    x = np.random.default_rng(0).normal(10, 1, 30)
    fit = th.maximize(lambda mu: stats.norm.logpdf(x, mu), start={"mu": 9})
    assert fit.ci()["mu"] == pytest.approx(stats.norm.interval(0.95, x.mean(), 30**-0.5))
    x += 0.01
    for question in (fit.ci, lambda: fit.derived("2 * mu"), lambda: fit.profile("mu")):
        with pytest.raises(th.DataError, match="changed since the fit"):
            question()
    assert "changed since the fit" in fit.summary()


def test_the_mean_of_angles_is_a_direction():
    angles = np.linspace(-0.4, 0.4, 7) + 3.1
    fit = th.fit(angles, "von_mises")
    assert (fit.derived("mean").value, fit.derived("median").value) == pytest.approx((3.1, 3.1))
    with pytest.raises(th.DataError, match="kappa"):
        fit.derived("sd")
    line = th.regress("y ~ 1", {"y": angles}, "von_mises")
    assert np.cos(line.predict() - 3.1) == pytest.approx(1)
    assert line.residuals() == pytest.approx(angles - 3.1, abs=1e-7)


def test_an_interval_spans_a_second_peak_that_the_data_allow():
    x, grid = np.array([-10, -10.2, -9.9, 10, 10.1, 9.0]), np.linspace(-15, 15, 30_001)
    loglik = stats.cauchy.logpdf(x[:, None], grid).sum(axis=0)
    allowed = grid[loglik > loglik.max() - CUTOFF]
    fit = th.fit(x, "cauchy", fixed={"scale": 1})
    np.testing.assert_allclose(fit.ci(method="profile")["loc"], allowed[[0, -1]], atol=2e-3)
    assert fit.ci()["loc"][1] == pytest.approx(allowed[-1], abs=2e-3)
    assert fit.derived("sf(0)").high == pytest.approx(stats.cauchy.sf(0, allowed[-1]), abs=1e-4)
    assert fit.ci(0.5)["loc"][1] < 0  # at this level the second peak is too low


def test_a_slope_loses_its_degrees_of_freedom_where_r_star_meets_an_edge():
    x, z, noise = np.random.default_rng(5).normal(size=(3, 20))
    data = {"x": x, "z": z, "y": 0.4 * x + noise}
    fit = th.regress("y ~ z + x", data, "student_t")
    assert 30 < fit.params["df"] < 100  # and infinite at both ends
    linear = sm.OLS(data["y"], sm.add_constant(np.c_[z, x])).fit()
    np.testing.assert_allclose(fit.ci(names="x")["x"], linear.conf_int()[2], atol=2e-3)


@pytest.mark.parametrize("name", ["mu", "loc", "Intercept"])
def test_replicates_of_a_direction_near_the_cut_stay_together(name):
    angles = np.random.default_rng(0).vonmises(3.13, 2, 30)
    if name == "Intercept":
        fit = th.regress("y ~ 1", {"y": angles}, "von_mises")
    else:
        fit = th.fit(angles, "von_mises" if name == "mu" else stats.vonmises)
    mean = np.exp(1j * angles).mean()
    se = (30 * abs(mean) * fit.params["kappa"]) ** -0.5
    low, high = fit.ci(method="bootstrap", reps=199 if name == "loc" else 1999, names=name)[name]
    np.testing.assert_allclose([fit.params[name] - low, high - fit.params[name]], 1.96 * se, rtol=0.4)
    assert fit.bias_corrected(method="bootstrap", reps=39)[name] == pytest.approx(fit.params[name], abs=se)


def test_a_shape_near_its_edge_is_covered_though_not_orthogonal_to_many_coefficients():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(30):
        X, y = rng.normal(size=(60, 12)), stats.gompertz(20, scale=20).rvs(60, random_state=rng)
        low, high = th.regress_xy(X, y, "gompertz").ci(names="shape")["shape"]
        covered += low < 0.05 < high
    assert covered >= 26


@pytest.mark.parametrize("prior", [th.dist("normal", mu=0, sigma=500), th.dist("laplace", loc=0, scale=500)])
def test_a_vague_prior_leaves_a_prediction_interval_nearly_exact(prior):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 4)), rng.normal(size=20)
    exact = sm.OLS(y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(X)).conf_int(obs=True)
    found = th.regress_xy(X, y, prior=prior).predict(X, "interval")
    np.testing.assert_allclose(np.diff(found), np.diff(exact), rtol=0.04)


def test_a_vague_prior_leaves_the_interval_of_a_shape_among_many_coefficients():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 20)), stats.gompertz(2, scale=2).rvs(120, random_state=rng)
    plain, vague = (th.regress_xy(X, y, "gompertz", prior=p) for p in (None, th.dist("normal", mu=0, sigma=100)))
    np.testing.assert_allclose(vague.ci(names="shape")["shape"], plain.ci(names="shape")["shape"], atol=0.08)
