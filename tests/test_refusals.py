"""A refusal is true, and gives the real cause."""

import mpmath
import numpy as np
import pytest

import thetahat as th


@pytest.fixture
def logistic():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    return X, 1.0 * (rng.logistic(size=200) < X.sum(axis=1))


@pytest.mark.parametrize(("far", "columns"), [(99_999_999, [0]), (99_999_999, [0, 1]), (1e12, [1]), (9.97e36, [0])])
def test_a_far_covariate_is_not_separation(logistic, far, columns):
    X, y = logistic
    rest = th.regress_xy(X[1:], y[1:], "bernoulli")
    X[0, columns], y[0] = far, 1
    assert th.regress_xy(X, y, "bernoulli").params == pytest.approx(rest.params, rel=1e-5)


def test_separation_is_still_found_beside_a_far_covariate(logistic):
    X, _ = logistic
    X[0, 0] = 1e8
    with pytest.raises(th.NoMaximumError, match="separat"):
        th.regress_xy(X, X[:, 0] > 0, "bernoulli")


def test_a_covariate_too_far_to_fit_is_named(logistic):
    X, y = logistic
    X[0, 1], y[0] = 1e30, 0
    with pytest.raises(th.ConvergenceError, match=r"'x1' holds 1e\+30"):
        th.regress_xy(X, y, "bernoulli")


@pytest.mark.parametrize("family", ["gompertz", "inverse_gaussian", "weibull3"])
def test_units_of_time_do_not_matter(family):
    rng = np.random.default_rng(3)
    x = rng.normal(size=200)
    life = np.log1p(rng.exponential(size=200) * 0.5 * np.exp(-0.4 * x)) / 0.5
    life = life if family == "gompertz" else np.exp(0.3 * x) * rng.weibull(2.5, 200)
    slopes = [th.regress("t ~ x", {"t": life * unit, "x": x}, family).params["x"] for unit in (1, 365, 1e4, 1e-5)]
    assert slopes == pytest.approx([slopes[0]] * 4, rel=1e-5)


@pytest.mark.parametrize("family", ["poisson", "geometric"])
def test_presence_and_absence(family):
    seen = th.Censored([0, 0], [0, None])
    assert th.fit(seen, family, weights=[40, 60]).distribution.pdf(0) == pytest.approx(0.4)
    flat = th.regress_xy(np.ones((2, 1)), seen, family, weights=[40, 60], intercept=False)
    assert flat.loglik == pytest.approx(40 * np.log(0.4) + 60 * np.log(0.6))


@pytest.mark.parametrize("call", ["fit", "regress"])
def test_a_limit_is_a_boundary(call):
    y = [0, 0, 0, 0, 2, 2, 2, 2]
    fit = th.fit(y, "negative_binomial") if call == "fit" else th.regress("y ~ 1", {"y": y}, "negative_binomial")
    assert (fit.status, fit.params["size"]) == ("boundary", np.inf)


@pytest.mark.parametrize("family", ["zero_inflated_poisson", "zero_inflated_negative_binomial"])
def test_truncation_can_cancel_a_parameter(family):
    counts = np.random.default_rng(0).negative_binomial(3, 0.5, 300)
    with pytest.raises(th.NoMaximumError, match="zero drops out"):
        th.fit(counts[counts > 0], family, truncation=(1, None))


def test_a_parameter_that_drops_out_at_a_limit_is_named():
    with pytest.raises(th.NoMaximumError, match=r"kappa = .*mu drops out"):
        th.fit(np.arange(-1, 3) * np.pi / 2, "von_mises")


def test_a_link_that_reaches_its_end_is_named():
    rng = np.random.default_rng(0)
    u = rng.uniform(0, 1, 30)
    with pytest.raises(th.NoMaximumError, match="inverse link it keeps rising until mu reaches inf"):
        th.regress("y ~ u", {"u": u, "y": rng.wald(np.exp(6 * u), 2)}, "inverse_gaussian", link="inverse")
    with pytest.raises(th.NoMaximumError, match="log link it keeps rising until mu reaches 0"):
        th.regress("y ~ g", {"g": u > 0.5, "y": rng.normal(np.where(u > 0.5, 2, -2))}, link="log")


def test_heavy_tails_are_the_reason_for_a_generalized_normal_regression():
    rng = np.random.default_rng(1)
    with pytest.raises(th.NoMaximumError, match=r"cusp.*student_t"):
        th.regress_xy(rng.normal(size=40), rng.standard_cauchy(40), "generalized_normal")


def test_a_truncated_beta_says_which_shape_falls():
    with pytest.raises(th.NoMaximumError, match="b falls"):
        th.fit(np.random.default_rng(0).uniform(0.3, 0.6, 18), "beta", truncation=(0.3, 0.6))


@pytest.mark.parametrize("b", [1e-6, 1e-9])
def test_beta_tails_keep_their_digits_at_a_tiny_shape(b):
    with mpmath.workdps(40):
        right = [float(mpmath.betainc(0.5, b, 0, x, regularized=True)) for x in (0.3, 0.7, 0.99)]
    assert th.dist("beta", a=0.5, b=b).cdf([0.3, 0.7, 0.99]) == pytest.approx(right, rel=1e-10, abs=0)


def test_an_own_mixture_can_end_on_a_weight_of_one():
    density = "((1 - share) * exp(-x^2 / 2) + share * exp(-(x - place)^2 / 2)) / sqrt(2 * pi)"
    family = th.family("shifted", density, params={"share": "probability", "place": "real"})
    x = np.random.default_rng(2).normal(size=50)
    assert th.fit(x, family).params == pytest.approx({"share": 1, "place": x.mean()})


@pytest.mark.parametrize("family", ["weibull", "loglogistic"])
def test_a_far_covariate_in_a_censored_row(family):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(300, 2))
    life, ended = np.exp(-X.sum(axis=1) / 2) * rng.weibull(1.5, 300), np.arange(300) % 4 > 0
    rest = th.regress_xy(X[1:], th.Censored.right(life[1:], ended[1:]), family)
    X[0, 0] = -1e6
    assert th.regress_xy(X, th.Censored.right(life, ended), family).params == pytest.approx(rest.params, rel=1e-5)


def test_a_far_covariate_under_the_cloglog_link(logistic):
    X, y = logistic
    rest = th.regress_xy(X[2:], y[2:], "bernoulli", link="cloglog")
    X[0, 0], X[1, 1], y[:2] = 1e7, -99999, (1, 0)
    assert th.regress_xy(X, y, "bernoulli", link="cloglog").params == pytest.approx(rest.params, rel=1e-5)
