"""Intervals against pivots, brute-force profiles and simulation."""

import json
import math
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import thetahat as th
from thetahat.inference import quantities
from thetahat.inference.bootstrap import maximum
from thetahat.inference.intervals import intervals
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel

CUTOFF = stats.chi2.ppf(0.95, 1) / 2
TAILS = np.array([0.025, 0.975])
LIVES = stats.weibull_min.rvs(2, scale=3, size=15, random_state=1)
COVERAGE = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "coverage_table.py"))


def best(function, start):
    options = {"xatol": 1e-10, "fatol": 1e-12}
    return -optimize.minimize(lambda p: -function(*p), start, method="Nelder-Mead", options=options).fun


def ends(estimate):
    return estimate.low, estimate.high


def test_normal_intervals_are_students_and_chi_squared():
    fit, n, s = th.fit(LIVES, "normal"), len(LIVES), LIVES.std(ddof=1)
    found = fit.ci()
    assert found.method == {"mu": "exact", "sigma": "exact"}
    assert found["mu"] == pytest.approx(stats.t.interval(0.95, n - 1, LIVES.mean(), s / math.sqrt(n)))
    variances = (n - 1) * s**2 / stats.chi2.isf(TAILS, n - 1)
    assert ends(fit.derived("sigma**2")) == pytest.approx(variances)
    factors = stats.nct.ppf(TAILS, n - 1, stats.norm.ppf(0.99) * math.sqrt(n)) / math.sqrt(n)
    assert ends(fit.quantile(0.99)) == pytest.approx(LIVES.mean() + factors * s)
    known = th.fit(LIVES, "normal", fixed={"sigma": 2}).ci()
    assert known == {"mu": pytest.approx(stats.norm.interval(0.95, LIVES.mean(), 2 / math.sqrt(n)))}


def test_exponential_uniform_and_pareto_pivots():
    n, rates = len(LIVES), stats.gamma.ppf(TAILS, len(LIVES)) / LIVES.sum()
    assert th.fit(LIVES, "exponential").ci()["rate"] == pytest.approx(rates)
    assert ends(th.fit(LIVES, "exponential").derived("mean")) == pytest.approx(1 / rates[::-1])
    bound = th.fit(LIVES, "uniform", fixed={"low": 0}).ci()["high"]
    assert bound == (LIVES.max(), pytest.approx(LIVES.max() / 0.05 ** (1 / n)))
    pareto, total = th.fit(LIVES, "pareto").ci(), np.log(LIVES / LIVES.min()).sum()
    assert pareto["shape"] == pytest.approx(stats.chi2.ppf(TAILS, 2 * n - 2) / 2 / total)
    gap = stats.f.ppf(0.95, 2, 2 * n - 2) * total / (n * (n - 1))
    assert pareto["scale"] == (pytest.approx(LIVES.min() * math.exp(-gap)), LIVES.min())


def test_an_own_family_with_a_moving_end_is_not_calibrated_by_chi_squared():
    ramp = th.family("ramp", density="2*x/a**2", support=(0, "a"), params={"a": "positive"})
    expected = LIVES.max() / 0.05 ** (1 / (2 * len(LIVES)))  # (max/a)**(2n) is uniform
    assert th.fit(LIVES, ramp).ci()["a"] == pytest.approx((LIVES.max(), expected))


def test_no_successes_gives_the_rule_of_three():
    fit = th.fit([0] * 30, "bernoulli")
    assert fit.ci()["p"] == (0, pytest.approx(1 - 0.05 ** (1 / 30)))
    assert fit.ci(method="profile")["p"] == (0, pytest.approx(-math.expm1(-CUTOFF / 30)))
    assert fit.ci(method="wald").method == {"p": "profile"}


def test_r_star_is_near_the_exact_answer_where_there_is_one():
    for family in ("normal", "exponential"):
        fit = th.fit(LIVES[:8], family)
        for name, exact in fit.ci().items():
            width = exact[1] - exact[0]
            assert fit.ci(method="r*")[name] == pytest.approx(exact, abs=0.025 * width)
    p = np.array(th.fit([3], "binomial", trials=20).ci()["p"])
    r = np.sqrt(2 * (stats.binom.logpmf(3, 20, 0.15) - stats.binom.logpmf(3, 20, p)))
    q = np.abs(np.log(p / (1 - p) * 17 / 3)) * math.sqrt(3 * 17 / 20)  # Wald's statistic in the canonical parameter
    assert r + np.log(q / r) / r == pytest.approx(stats.norm.ppf(0.975), abs=2e-3)


def test_profile_of_a_censored_quantile_matches_brute_force():
    seen = LIVES < 3
    fit = th.fit(th.Censored.right(np.minimum(LIVES, 3), seen), "weibull")
    for life in ends(fit.quantile(0.1, method="profile")):

        def loglik(log_shape, life=life):
            law = stats.weibull_min(math.exp(log_shape), scale=life / (-math.log(0.9)) ** math.exp(-log_shape))
            return law.logpdf(LIVES[seen]).sum() + (~seen).sum() * law.logsf(3)

        assert fit.loglik - best(loglik, [0.5]) == pytest.approx(CUTOFF, abs=1e-6)


def test_profile_of_a_quantile_with_no_formula_matches_brute_force():
    fit = th.fit(LIVES, "gamma")
    for value in ends(fit.quantile(0.9, method="profile")):

        def loglik(log_shape, value=value):
            shape = math.exp(log_shape)
            return stats.gamma.logpdf(LIVES, shape, scale=value / stats.gamma.ppf(0.9, shape)).sum()

        assert fit.loglik - best(loglik, [1.0]) == pytest.approx(CUTOFF, abs=1e-6)


def test_a_profile_across_corners():
    fit = th.fit(LIVES, "laplace")
    for loc in fit.ci(method="profile")["loc"]:
        top = stats.laplace.logpdf(LIVES, loc, np.abs(LIVES - loc).mean()).sum()
        assert fit.loglik - top == pytest.approx(CUTOFF, abs=1e-6)


def test_ends_that_do_not_exist_are_the_edge():
    fit = th.fit(stats.norm.ppf((np.arange(20) + 0.5) / 20), "student_t")
    low, high = fit.ci()["df"]
    assert high == math.inf
    x = fit.model.sample.x
    assert fit.loglik - best(lambda m, s: stats.t.logpdf(x, low, m, s).sum(), [0.1, 1]) == pytest.approx(
        CUTOFF, abs=1e-6
    )
    upper = fit.quantile(0.9)
    assert upper.low < upper.value - 0.2 < upper.value + 0.2 < upper.high < math.inf
    assert th.fit([1, 2, 3, 2, 0, 4, 2], "zero_inflated_poisson").ci()["zero"][0] == 0
    skewed = 10 - stats.gamma.rvs(12, size=30, random_state=4) / 3
    assert th.fit(skewed, "weibull3").ci(method="profile")["loc"][0] == -math.inf


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-9), (-3e12, 1e9)])
@pytest.mark.parametrize("family", ["gumbel", "gev", "laplace"])
def test_intervals_follow_the_units(family, offset, unit):
    x = stats.gumbel_r.rvs(size=40, random_state=2)
    plain, moved = th.fit(x, family), th.fit(offset + unit * x, family)
    assert (np.array(moved.ci()["loc"]) - offset) / unit == pytest.approx(plain.ci()["loc"], abs=1e-4)
    assert np.array(moved.ci()["scale"]) / unit == pytest.approx(plain.ci()["scale"], rel=1e-4)
    assert (np.array(ends(moved.quantile(0.99))) - offset) / unit == pytest.approx(ends(plain.quantile(0.99)), rel=1e-3)


def test_text_functions_and_features_agree():
    fit = th.fit(LIVES, "gamma")
    mean = fit.derived("mean")
    assert mean.value == pytest.approx(LIVES.mean())
    assert mean.se == pytest.approx(LIVES.mean() / math.sqrt(len(LIVES) * fit.params["shape"]))
    for same in ("shape / rate", lambda shape, rate: shape / rate, lambda p: p["shape"] / p["rate"]):
        assert ends(fit.derived(same)) == pytest.approx(ends(mean), rel=1e-4)
    median = fit.derived("median", method="profile")
    assert fit.derived(f"cdf({median.low!r})", method="profile").high == pytest.approx(0.5, abs=1e-6)
    several = fit.quantile([0.1, 0.5], method="profile")
    assert several.low[1] == pytest.approx(median.low)
    json.dumps(several.to_dict(), allow_nan=False)


def test_functions_that_turn_or_blow_up_inside_the_interval():
    fit = th.fit(LIVES - LIVES.mean() + 0.1, "normal")
    low, high = fit.ci()["mu"]
    assert low < 0 < high
    assert ends(fit.derived("mu**2")) == pytest.approx((0, high**2), abs=1e-12)
    assert ends(fit.derived("1 / mu")) == ends(fit.derived("sigma / mu")) == (-math.inf, math.inf)


def test_the_quantile_of_a_count_has_whole_ends():
    fit = th.fit(stats.poisson.rvs(6, size=12, random_state=1), "poisson")
    found = fit.quantile(0.9)
    assert (found.value, *ends(found)) == tuple(stats.poisson.ppf(0.9, [fit.params["mu"], *fit.ci()["mu"]]))


def test_wald_is_the_default_only_where_it_makes_no_difference():
    fit = th.fit(stats.weibull_min.rvs(2, size=100_000, random_state=1), "weibull")
    assert set(fit.ci().method.values()) == {"wald"}
    for name, careful in fit.ci(method="r*").items():
        assert fit.ci()[name] == pytest.approx(careful, abs=0.02 * fit.se[name])
    assert th.fit([0, 1], "bernoulli", weights=[1e6, 3]).ci().method == {"p": "r*"}


def test_map_profiles_the_posterior_and_moments_use_their_own_errors():
    prior = stats.beta(2, 2)
    fit = th.fit([1, 1, 1, 0], "bernoulli", prior=th.dist("beta", a=2, b=2))
    low, high, mode = *fit.ci()["p"], fit.params["p"]
    posterior = stats.binom.logpmf(3, 4, [low, high, mode]) + prior.logpdf([low, high, mode])
    assert posterior[2] - posterior[:2] == pytest.approx([CUTOFF, CUTOFF])
    moments = th.fit(LIVES, "gamma", method="moments")
    shape, se = moments.params["shape"], moments.se["shape"]
    assert moments.ci()["shape"] == pytest.approx(shape * np.exp(stats.norm.ppf(TAILS) * se / shape))
    with pytest.raises(th.DataError, match="by moments"):
        moments.ci(method="profile")


def test_bootstraps_repeat_and_approach_the_exact_interval():
    fit = th.fit(LIVES, "exponential")
    drawn = fit.ci(method="bootstrap", reps=19_999, seed=3)
    assert drawn == fit.ci(method="bootstrap", reps=19_999, seed=3) != fit.ci(method="bootstrap", reps=19_999, seed=4)
    assert drawn["rate"] == pytest.approx(fit.ci()["rate"], rel=0.03)
    ours = th.fit(LIVES, "normal").ci(method="bootstrap", resample=True, reps=199_999)["mu"]
    theirs = stats.bootstrap([LIVES], np.mean, n_resamples=199_999, rng=1).confidence_interval
    assert ours == pytest.approx(tuple(theirs), rel=0.015)


def test_failed_replicates_are_counted():
    fit = th.fit(th.Censored.right([1, 2, 3, 3, 3, 3], [1, 1, 0, 0, 0, 0]), "exponential")
    expected = 1999 * math.exp(-18 * fit.params["rate"])  # all six outlive the test
    failed = fit.ci(method="bootstrap").failed
    assert abs(failed["no_maximum"] - expected) < 4 * math.sqrt(expected)
    assert "no_maximum" in repr(fit.derived("mean", method="bootstrap"))


def replicates(fit, count=400):
    batches = list(fit.model.simulations(fit.estimates.theta[0], 0, np.random.default_rng(1), count))
    return [np.concatenate([getattr(one.sample, end) for one in batches]).reshape(count, -1) for end in ("x", "upper")]


def test_simulation_keeps_the_censoring_scheme():
    low, high = replicates(th.fit(th.Censored.right(np.minimum(LIVES, 3), LIVES < 3), "weibull"))
    assert (low[high == np.inf] == 3).all() and (high[high < np.inf] < 3).all()
    stop = np.sort(LIVES)[5]
    low, high = replicates(th.fit(th.Censored.right(np.minimum(LIVES, stop), stop >= LIVES), "weibull"))
    assert ((low == high).sum(axis=1) == 6).all()
    low, high = replicates(th.fit(th.Censored([0, 1, 2, 4], [1, 2, 4, np.inf]), "weibull", weights=[3, 5, 6, 2]))
    assert low.shape[1] == 16
    assert set(zip(low.clip(0).flat, high.flat, strict=True)) == {(0, 1), (1, 2), (2, 4), (4, np.inf)}


def test_simulation_keeps_a_truncation_deep_in_the_tail():
    fit = th.fit(40 + LIVES, "exponential", truncation=(40, None))
    (batch,) = fit.model.simulations(fit.estimates.theta[0], 0, np.random.default_rng(1), 200)
    assert stats.kstest(batch.sample.x, stats.expon(40, 1 / fit.params["rate"]).cdf).pvalue > 0.01


def test_a_batch_gives_what_single_fits_do():
    table = stats.gamma.rvs(2, size=(4, 12), random_state=1)
    table[2] = 1.0
    model = SampleModel(th.dist("weibull", shape=1, scale=1).family, Sample.of_table(table))
    found = intervals(model, maximum(model), quantities.quantiles(model, [0.9]))
    assert found.method[0].tolist() == ["r*", "r*", "", "r*"] and np.isnan(found.low[0, 2])
    for i in (0, 1, 3):
        assert (found.low[0, i], found.high[0, i]) == pytest.approx(ends(th.fit(table[i], "weibull").quantile(0.9)))


@pytest.mark.parametrize("row", list(COVERAGE["rows"]()), ids=lambda row: row.label)
def test_default_intervals_cover(row):
    reps = 4000 if row.reps == 10_000 else row.reps // 8
    assert COVERAGE["is_within_limits"](row, COVERAGE["measure"](row, reps, ("auto",))["auto"], reps)


def test_regression_intervals():
    import statsmodels.api as sm

    rng = np.random.default_rng(5)
    x = rng.normal(100, 1, 30)
    y, events = x + rng.normal(size=30), rng.random(30) < 1 / (1 + np.exp(100 - x))
    linear, peer = th.regress("y ~ x", {"x": x, "y": y}, "normal"), sm.OLS(y, sm.add_constant(x)).fit()
    assert np.array([linear.ci()[name] for name in ("Intercept", "x")]) == pytest.approx(peer.conf_int())
    means = linear.derived("mean", at={"x": [99, 102]})
    assert np.transpose(ends(means)) == pytest.approx(peer.get_prediction([[1, 99], [1, 102]]).conf_int())
    logistic = th.regress("y ~ x", {"x": x, "y": events}, "bernoulli")
    for centre in ends(logistic.derived("-Intercept / `x`", method="profile")):
        assert logistic.loglik - sm.Logit(events, x - centre).fit(disp=0).llf == pytest.approx(CUTOFF, abs=1e-6)
    with pytest.raises(th.DataError, match="covariates"):
        logistic.derived("mean")


def test_separation_carries_a_one_sided_interval():
    x, y = np.array([-3, -2, -1, 1, 2, 3.0]), np.array([0, 0, 0, 1, 1, 1])
    with pytest.raises(th.NoMaximumError) as caught:
        th.regress("y ~ x", {"x": x, "y": y}, "bernoulli")
    low, high = caught.value.intervals["x"]
    assert high == math.inf
    assert np.logaddexp(0, -low * np.abs(x)).sum() == pytest.approx(CUTOFF, abs=1e-5)


def test_other_kinds_of_model_agree_with_the_built_in_family():
    built_in = th.fit(LIVES, "weibull")
    through_scipy = th.fit(LIVES, stats.weibull_min, fixed={"loc": 0})
    own = th.maximize(lambda c, scale: stats.weibull_min.logpdf(LIVES, c, scale=scale), start={"c": 1.0, "scale": 1.0})
    for fit in (through_scipy, own):
        assert fit.ci()["c"] == pytest.approx(built_in.ci(method="profile")["shape"], rel=1e-5)
    assert ends(through_scipy.quantile(0.9)) == pytest.approx(ends(built_in.quantile(0.9, method="profile")), rel=1e-5)
    assert th.fit(list("aabacbaa"), "categorical").ci()["b"] == pytest.approx(
        th.fit([2], "binomial", trials=8).ci()["p"]
    )
    low, high = th.fit(np.column_stack([LIVES, LIVES**2]), "multivariate_normal").ci()["mu"]
    assert (low[0], high[0]) == pytest.approx(th.fit(LIVES, "normal").ci()["mu"])


def test_curve_and_region_match_algebra():
    fit, n = th.fit(LIVES, "normal"), len(LIVES)
    curve = fit.profile("mu")
    assert curve.drop == pytest.approx(n / 2 * np.log1p((curve.values - LIVES.mean()) ** 2 / LIVES.var()), abs=1e-8)
    assert min(curve.drop[0], curve.drop[-1]) > curve.cutoff == pytest.approx(CUTOFF)
    region = fit.region()
    direct = fit.loglik - stats.norm.logpdf(LIVES[:, None, None], region.x, region.y[:, None]).sum(axis=0)
    assert region.drop == pytest.approx(direct, abs=1e-8)
    assert region.cutoff == pytest.approx(stats.chi2.ppf(0.95, 2) / 2)
    x = np.arange(n) + 50.0
    region = th.regress("y ~ x", {"x": x, "y": LIVES}, "normal").region("Intercept", "x", points=7)
    squares = ((LIVES[:, None, None] - region.x - region.y[:, None] * x[:, None, None]) ** 2).sum(axis=0)
    assert region.drop == pytest.approx(n / 2 * np.log(squares / squares.min()), abs=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.ci(95), "between 0 and 1"),
        (lambda fit: fit.ci(method="profil"), "Did you mean 'profile'"),
        (lambda fit: fit.ci(names="rate"), "free parameter"),
        (lambda fit: fit.ci(method="bootstrap", reps=3), "19 or more"),
        (lambda fit: fit.quantile(1), "between 0 and 1"),
        (lambda fit: fit.quantile(0.5, at={"x": 1}), "Only a regression"),
        (lambda fit: fit.derived("shap * 2"), "Did you mean 'shape'"),
        (lambda fit: fit.derived("__import__('os')"), "not arithmetic"),
        (lambda fit: fit.derived("log(-shape)"), "undefined"),
        (lambda fit: fit.derived(lambda shape, rate: shape), "'rate'"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises(th.DataError, match=message):
        call(th.fit(LIVES, "weibull"))


def test_the_summary_shows_default_intervals_and_survives_their_failure(monkeypatch):
    fit = th.fit(LIVES, "weibull")
    row = next(line for line in fit.summary().splitlines() if line.startswith("shape"))
    assert [float(cell) for cell in row.split()[3:]] == pytest.approx(fit.ci()["shape"], rel=1e-5)
    assert "95% intervals: r*" in fit.summary()

    def broken(*args):
        raise th.ConvergenceError("broken")

    monkeypatch.setattr(fit.model, "objective", broken)
    assert "No intervals: broken" in fit.summary()


def test_a_first_summary_needs_no_compiler(tmp_path):
    program = (
        "import sys, thetahat as th; from thetahat.kernels.tiers import compiling\n"
        f"with compiling('patient'): print(th.fit({LIVES.tolist()}, 'weibull'))\n"
        "assert 'numba' not in sys.modules"
    )
    environment = {**os.environ, "THETAHAT_CACHE": str(tmp_path), "THETAHAT_COMPILE": "auto"}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert "r*" in result.stdout and result.returncode == 0, result.stderr
