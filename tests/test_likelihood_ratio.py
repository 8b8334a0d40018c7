"""The likelihood ratio test in small samples, and where no chi-squared law applies."""

import runpy
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import thetahat as th

COVERAGE = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "coverage_table.py"))
FRAME = pd.DataFrame(np.random.default_rng(4).normal(size=(14, 4)), columns=["a", "b", "c", "noise"])
FRAME = FRAME.assign(y=FRAME.a + FRAME.b / 2 + FRAME.noise, positive=lambda frame: np.exp(frame.y))


@pytest.mark.parametrize("terms", ["a + c", "a", "1"])
def test_linear_models_get_the_f_test(terms):
    small, large = (sm.OLS.from_formula(f"y ~ {right}", FRAME).fit() for right in (terms, "a + b + c"))
    for response, family in (("y", "normal"), ("positive", "lognormal")):
        found = th.lr_test(*(th.regress(f"{response} ~ {right}", FRAME, family) for right in (terms, "a + b + c")))
        assert (found.pvalue, found.method) == (pytest.approx(large.compare_f_test(small)[1]), "F")


def test_other_routes_to_a_linear_model():
    mean = th.lr_test(th.fit(FRAME.y, "normal", fixed={"mu": 1}), th.fit(FRAME.y, "normal"))
    assert mean.pvalue == pytest.approx(stats.ttest_1samp(FRAME.y, 1).pvalue)
    slope, lazy = stats.linregress(FRAME.a, FRAME.y).pvalue, dd.from_pandas(FRAME, 2)
    assert th.lr_test(th.fit(FRAME.y, "normal"), th.regress("y ~ a", FRAME)).pvalue == pytest.approx(slope)
    spread = th.lr_test(th.regress("y ~ a", lazy, fixed={"a": 0}), th.regress("y ~ a", lazy))
    assert spread.pvalue == pytest.approx(slope)


@pytest.mark.parametrize(
    ("family", "name"),
    [
        *(("lognormal", name) for name in ("a", "sigma")),
        *(("gamma", name) for name in ("Intercept", "a", "shape")),
        *(("laplace", name) for name in ("a", "scale")),
        ("weibull", "a"),
        ("exponential", "a"),
    ],
)
def test_a_test_agrees_with_the_default_interval(family, name):
    large = th.regress("positive ~ a + b", FRAME, family)
    for end in large.ci()[name]:
        small = th.regress("positive ~ a + b", FRAME, family, fixed={name: end})
        assert th.lr_test(small, large).pvalue == pytest.approx(0.05, abs=5e-4)


def test_no_events_are_tested_by_their_chance():
    found = th.lr_test(th.fit([0] * 20, "bernoulli", fixed={"p": 0.1}), th.fit([0] * 20, "bernoulli"))
    assert found.pvalue == pytest.approx(0.9**20)


def test_a_corrected_test_ignores_how_a_factor_is_coded():
    def pvalue(labels):
        frame = FRAME.assign(g=np.resize(labels, 14))
        return th.lr_test(*(th.regress(f"positive ~ {terms}", frame, "gamma") for terms in ("a", "a + g"))).pvalue

    assert pvalue(["p", "q", "r"]) == pytest.approx(pvalue(["z", "q", "b"]), rel=1e-5)


@pytest.mark.parametrize("test", list(COVERAGE["null_tests"]()), ids=lambda test: test.label)
def test_true_nulls_are_seldom_rejected(test):
    size, _, methods = COVERAGE["sizes"](test, test.reps // 8)
    assert size <= 5 + 3 * COVERAGE["standard_error"](methods.total())


def test_a_place_that_exists_only_under_the_alternative_is_simulated():
    density = "((1 - share) * exp(-x^2 / 2) + share * exp(-(x - place)^2 / 2)) / sqrt(2 * pi)"
    mixed = th.family("mixed", density, params={"share": "probability", "place": "real"})
    x = np.append(stats.norm.ppf((np.arange(38) + 0.5) / 38), [3.5, 4])
    small, large = th.fit(x, mixed, fixed={"share": 0, "place": 1}), th.fit(x, mixed)
    found = th.lr_test(small, large, reps=99)
    assert (found.method, found.null) == ("simulation", {})
    assert small.distribution.cdf([-1, 0, 2]) == pytest.approx(stats.norm.cdf([-1, 0, 2]))  # as the replicates need
    assert found.pvalue <= 0.05 and found == th.lr_test(small, large, reps=99)


def test_a_formula_for_a_parameter_on_an_edge_is_simulated():
    rng = np.random.default_rng(0)
    z = rng.normal(size=100)
    data = {"z": z, "y": rng.poisson(2, 100) * (rng.logistic(size=100) > 2 * z - 1)}
    large = th.regress("y ~ 1", data, "zero_inflated_poisson", formulas={"zero": "~ z"})
    plain, held = th.regress("y ~ 1", data, "poisson"), th.regress("y ~ 1", data, large.family, fixed={"zero": 0})
    for small in (plain, held):
        found = th.lr_test(small, large, reps=39)
        assert (found.method, found.reps, found.pvalue) == ("simulation", 39, 1 / 40)


def test_a_function_cannot_be_simulated():
    t = np.linspace(0, 10, 50)
    y = np.sin(2 * t) + np.random.default_rng(0).normal(size=50)

    def loglik(height, rate):
        return stats.norm.logpdf(y, height * np.sin(rate * t))

    start = {"height": 1, "rate": 2}
    with pytest.raises(th.DataError, match="rate has no effect"):
        th.lr_test(th.maximize(loglik, start, fixed={"height": 0, "rate": 1}), th.maximize(loglik, start))
    assert th.lr_test(th.maximize(loglik, start, fixed={"rate": 2}), th.maximize(loglik, start)).null == {1: 1}


@pytest.mark.parametrize("family", ["weibull", "gamma", "exponential", "frechet"])
def test_lifetime_regressions_are_nested_in_the_generalised_gamma(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = rng.weibull(1.5, 300) * np.exp(0.3 * X[:, 0])
    test = th.lr_test(th.regress_xy(X, y, family), th.regress_xy(X, y, "generalized_gamma"))
    assert test.df == (2 if family == "exponential" else 1)
    assert (test.pvalue > 0.05) == (family == "weibull")


def test_a_special_case_of_a_family_need_not_be_one_of_its_regression():
    x, y = np.random.default_rng(0).chisquare(3, (2, 50))
    data = {"x": x, "y": y}
    with pytest.raises(th.DataError, match="cannot hold rate"):
        th.lr_test(th.regress("y ~ x", data, "chi_squared"), th.regress("y ~ x", data, "gamma"))
    assert th.lr_test(th.regress("y ~ 1", data, "chi_squared"), th.regress("y ~ 1", data, "gamma")).df == 1


def test_overdispersion_among_many_groups_is_tested_as_if_given_their_totals():
    rng = np.random.default_rng(1)
    counts = rng.negative_binomial(25, 25 / (25 + np.exp(rng.normal(2.5, 0.3, (60, 1)))), (60, 4))
    totals = counts.sum(axis=1)
    best = max(
        stats.dirichlet_multinomial.logpmf(counts, [size] * 4, totals).sum() for size in np.geomspace(5, 500, 99)
    )
    root = np.sqrt(2 * (best - stats.multinomial.logpmf(counts, totals, [0.25] * 4).sum()))
    data = {"y": counts.ravel(), "g": np.repeat(np.arange(60), 4)}
    test = th.lr_test(*(th.regress("y ~ C(g)", data, family) for family in ("poisson", "negative_binomial")))
    assert test.statistic < root**2 / 2
    assert stats.norm.isf(test.pvalue) == pytest.approx(root, rel=0.05)


@pytest.mark.parametrize(("rows", "columns"), [(25, 3), (60, 12)])
def test_a_constant_hazard_is_seldom_rejected(rows, columns):
    rng, tests = np.random.default_rng(0), []
    for _ in range(60):
        X, y = rng.normal(size=(rows, columns)), rng.exponential(size=rows)
        tests.append(th.lr_test(th.regress_xy(X, y, "exponential"), th.regress_xy(X, y, "gompertz")))
    assert np.mean([test.statistic > stats.chi2.ppf(0.9, 1) for test in tests]) > 0.15
    assert np.mean([test.pvalue < 0.05 for test in tests]) < 0.13


def test_terms_that_absorb_the_overdispersion_are_seldom_rejected():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(300):
        X, y = rng.normal(size=(40, 12)), rng.negative_binomial(8, 0.7, 40)
        pvalues.append(th.lr_test(*(th.regress_xy(X[:, :p], y, "negative_binomial") for p in (6, 12))).pvalue)
    assert np.mean(np.array(pvalues) < 0.05) == pytest.approx(0.05, abs=0.03)


def test_a_formula_for_a_parameter_that_the_smaller_fit_holds_is_corrected_too():
    def test(formula):
        small = th.regress("y ~ a + c", FRAME, fixed={"sigma": 1})
        return th.lr_test(small, th.regress("y ~ a + c", FRAME, formulas={"sigma": formula}))

    exact = th.lr_test(th.regress("y ~ a + c", FRAME, fixed={"sigma": 1}), th.regress("y ~ a + c", FRAME))
    assert test("~ 1").pvalue == pytest.approx(exact.pvalue, abs=0.03)  # uncorrected, it is off by 0.44
    assert test("~ b").method == "Skovgaard"
