"""Regression estimates against peers and algebra, their existence, and their conditioning."""

import math
import os
import subprocess
import sys

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import thetahat as th
from thetahat.kernels.tiers import compiling


def values(mapping):
    return np.array(list(mapping.values()))


def data(rows=200, width=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1)) + 2
    return rng, X, (X - 2) @ np.resize([0.5, -0.4, 0.2], width) * (3 / width) ** 0.5


def gain(loglik, estimate):
    """How much a general optimiser can add to an independent log-likelihood."""
    with np.errstate(all="ignore"):
        return -optimize.minimize(lambda t: -loglik(t), estimate, method="Nelder-Mead").fun - loglik(estimate)


@pytest.mark.parametrize("rows", [200, 40_000])
def test_linear_regression_minimises_squared_error(rows):
    rng, X, eta = data(rows)
    y = 1e3 * eta + rng.normal(size=rows)
    fit, peer = th.regress_xy(X, y, "normal"), sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(values(fit.params), [*peer.params, math.sqrt(peer.ssr / rows)], rtol=1e-10)
    assert_allclose(values(fit.se)[:-1], peer.bse * math.sqrt(1 - 4 / rows), rtol=1e-6)
    assert fit.loglik == pytest.approx(peer.llf, rel=1e-11)


@pytest.mark.parametrize(("rows", "width"), [(200, 3), (40_000, 3), (2000, 60)])
def test_logistic_regression_minimises_binary_cross_entropy(rows, width):
    from sklearn.metrics import log_loss

    rng, X, eta = data(rows, width)
    y = rng.logistic(size=rows) < eta
    fit, peer = th.regress_xy(X, y, "bernoulli"), sm.Logit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert_allclose(values(fit.params), peer.params, rtol=1e-8)
    assert_allclose(values(fit.se), peer.bse, rtol=1e-6)
    assert log_loss(y, fit.predict(X)) == pytest.approx(-fit.loglik / rows)


@pytest.mark.parametrize(("rows", "classes"), [(300, 3), (20_000, 3), (1500, 15)])
def test_softmax_regression_minimises_cross_entropy(rows, classes):
    from sklearn.metrics import log_loss

    rng, X, eta = data(rows)
    y = (np.outer(eta, np.linspace(0, 1, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    fit, peer = th.regress_xy(X, y, "categorical"), sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert list(fit.params)[:2] == ["1:Intercept", "1:x0"]
    assert_allclose(values(fit.params), peer.params.T.ravel(), atol=1e-8)
    assert_allclose(values(fit.se), peer.bse.T.ravel(), rtol=1e-6)
    assert log_loss(y, fit.predict(X)) == pytest.approx(-fit.loglik / rows)


@pytest.mark.parametrize(
    ("family", "link", "peer"),
    [
        ("bernoulli", "probit", lambda: sm.families.Binomial(sm.families.links.Probit())),
        ("bernoulli", "cloglog", lambda: sm.families.Binomial(sm.families.links.CLogLog())),
        ("poisson", "identity", lambda: sm.families.Poisson(sm.families.links.Identity())),
        ("gamma", "inverse", sm.families.Gamma),
        ("normal", "log", lambda: sm.families.Gaussian(sm.families.links.Log())),
    ],
)
@pytest.mark.filterwarnings("ignore:.*link function does not respect")
def test_links(family, link, peer):
    rng, X, eta = data()
    y = {"bernoulli": 1.0 * (rng.normal(size=200) < eta), "poisson": rng.poisson(9 + 2 * eta)}.get(family)
    y = rng.gamma(20, 1 / (20 * (5 + eta))) if y is None else y
    expected = sm.GLM(y, sm.add_constant(X), peer()).fit(tol=1e-14, tol_criterion="params").params
    assert_allclose(values(th.regress_xy(X, y, family, link=link).params)[:4], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "draw", "density"),
    [
        ("cauchy", lambda r, e: 50 * e + r.standard_cauchy(len(e)), lambda y, e, s: stats.cauchy.logpdf(y, e, s)),
        ("gumbel", lambda r, e: 1e4 * e + r.gumbel(size=len(e)), lambda y, e, s: stats.gumbel_r.logpdf(y, e, s)),
        ("exponential", lambda r, e: r.exponential(np.exp(4 * e)), lambda y, e: e - y * np.exp(e)),
        (
            "geometric",
            lambda r, e: r.geometric(special.expit(e)) - 1,
            lambda y, e: stats.geom.logpmf(y + 1, special.expit(e)),
        ),
        (
            "gpd",
            lambda r, e: np.exp(e) * r.pareto(4, len(e)),
            lambda y, e, c: stats.genpareto.logpdf(y, c, 0, np.exp(e)),
        ),
        (
            "loglogistic",
            lambda r, e: np.exp(9 * e + r.logistic(size=len(e))),
            lambda y, e, c: stats.fisk.logpdf(y, c, 0, np.exp(e)),
        ),
    ],
)
def test_other_families_reach_the_top_of_scipys_density(family, draw, density):
    rng, X, eta = data()
    y = draw(rng, eta)
    fit = th.regress_xy(X, y, family)

    def loglik(t):
        return density(y, t[0] + X @ t[1:4], *t[4:]).sum()

    assert fit.loglik == pytest.approx(loglik(values(fit.params)), rel=1e-10)
    assert gain(loglik, values(fit.params)) < 1e-7


def test_a_users_own_density():
    rng, X, eta = data()
    y = stats.maxwell.rvs(scale=np.exp(eta), random_state=rng)
    density = "sqrt(2/pi) * x**2 * exp(-x**2 / (2*a**2)) / a**3"
    fit = th.regress_xy(X, y, th.family("maxwell", density=density, support=(0, math.inf), params={"a": "positive"}))
    squares = th.regress_xy(X, y**2 / 3, "gamma", fixed={"shape": 1.5})
    assert_allclose(values(fit.params), values(squares.params) / 2, rtol=1e-8)
    assert_allclose(fit.predict(X[:3]), np.sqrt(8 / np.pi * squares.predict(X[:3])), rtol=1e-7)


def test_censoring_of_every_kind_with_a_formula_for_sigma():
    rng, X, eta = data(width=1)
    y = eta + np.exp(0.2 * X[:, 0]) * rng.normal(size=200)
    low, high = np.where(y > 1, 1, np.where(y < -1, -np.inf, y)), np.where(y > 1, np.inf, np.maximum(y, -1))
    low[:20], high[:20] = np.floor(y[:20]), np.ceil(y[:20])
    frame = {"low": low, "high": high, "x": X[:, 0]}
    fit = th.regress("Censored(low, high) ~ x", frame, "normal", formulas={"sigma": "~ x"})

    def loglik(t):
        law = stats.norm(t[0] + t[1] * X[:, 0], np.exp(t[2] + t[3] * X[:, 0]))
        return np.log(np.where(low == high, law.pdf(low), law.cdf(high) - law.cdf(low))).sum()

    assert fit.loglik == pytest.approx(loglik(values(fit.params)), rel=1e-10)
    assert gain(loglik, values(fit.params)) < 1e-7
    same = th.regress_xy(X, th.Censored(low, high), "normal", modelled=["sigma"])
    assert_allclose(values(same.params), values(fit.params))


def test_weights_are_frequencies_and_a_fixed_slope_is_an_offset():
    rng, X, eta = data()
    y, weights = rng.poisson(np.exp(eta)), rng.integers(0, 4, 200)
    fit = th.regress_xy(X, y, "poisson", weights=weights, fixed={"x2": 0.25})
    rows = np.arange(200).repeat(weights)
    same = th.regress_xy(X[rows, :2], y[rows], "poisson", offset=0.25 * X[rows, 2])
    assert (fit.n, list(fit.params)) == (same.n, list(same.params))
    assert_allclose([values(fit.params), values(fit.se)], [values(same.params), values(same.se)], rtol=1e-6)


@pytest.mark.parametrize("rows", [51, 3000])
def test_laplace_regression_is_least_absolute_error(rows):
    from sklearn.linear_model import QuantileRegressor

    rng, X, eta = data(rows)
    y = eta + rng.standard_t(2, rows)
    fit, peer = th.regress_xy(X, y, "laplace"), QuantileRegressor(alpha=0).fit(X, y)
    error = np.abs(y - peer.predict(X)).mean()
    assert_allclose(values(fit.params), [peer.intercept_, *peer.coef_, error], rtol=1e-8)
    ones = sm.add_constant(X)
    assert_allclose(values(fit.se), error * np.sqrt([*np.linalg.inv(ones.T @ ones).diagonal(), 1 / rows]))


@pytest.mark.parametrize("rows", [200, 30_000])
@pytest.mark.parametrize(
    "store", [np.asfortranarray, np.float32, scipy.sparse.csr_array, scipy.sparse.csc_matrix, pd.DataFrame]
)
def test_every_storage_gives_one_answer(store, rows):
    rng, X, eta = data(rows)
    X, y = X.astype(np.float32).astype(float), rng.poisson(np.exp(eta))
    fit, peer = th.regress_xy(store(X), y, "poisson"), sm.Poisson(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert_allclose([values(fit.params), values(fit.se)], [peer.params, peer.bse], rtol=1e-6)
    assert_allclose(fit.predict(store(X[:5])), peer.predict()[:5])


@pytest.mark.parametrize("rows", [100, 30_000])
@pytest.mark.parametrize("family", ["bernoulli", "normal"])
def test_units_and_origins_change_nothing(family, rows):
    rng, X, eta = data(rows)
    X, y = np.round(X * 1024) / 1024, 1.0 * (rng.logistic(size=rows) < eta)
    scale = np.array([2.0**30, 2.0**-20, 1024])
    plain, moved = (th.regress_xy(one, y, family) for one in (X, X * scale + [0, 0, 1.7e12]))
    assert_allclose(values(moved.params)[1:4] * scale, values(plain.params)[1:4], rtol=1e-9)
    assert_allclose(values(moved.se)[1:4] * scale, values(plain.se)[1:4], rtol=1e-6)


@pytest.mark.parametrize(("low", "degree", "digits"), [(1947, 2, 10), (-9, 10, 6)])
def test_nearly_dependent_columns_keep_their_digits(low, degree, digits):
    rng = np.random.default_rng(1)
    X = np.vander(rng.uniform(low, low + 6, 60), degree + 1, increasing=True)
    y = rng.normal(size=60)
    with mpmath.workdps(80):
        design = mpmath.matrix(X.tolist())
        exact = mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(y.tolist()))
    assert_allclose(values(th.regress_xy(X[:, 1:], y).params)[:-1], [float(v) for v in exact], rtol=10.0**-digits)


@pytest.mark.parametrize("rows", [60, 30_000])
@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + b + total", "'total' is a linear combination of 'a', 'b'"),
        ("y ~ a + fahrenheit", "'fahrenheit' is a linear combination of 'a'"),
        ("y ~ a + same", "'same' is constant"),
        ("y ~ C(town) + C(region)", r"C\(region\)\[T.1\]' is a linear combination of 'C\(town\)"),
    ],
)
def test_collinear_columns_are_named(formula, message, rows):
    a, b, y = np.random.default_rng(0).normal(size=(3, rows))
    town = np.arange(rows) % 9
    frame = {"a": a, "b": b, "y": y, "total": a + b, "fahrenheit": 1.8 * a + 32, "same": 0.1 + 0 * a}
    with pytest.raises(th.DataError, match=message):
        th.regress(formula, frame | {"town": town, "region": town // 3})


@pytest.mark.parametrize("rows", [60, 70_000])
@pytest.mark.parametrize("family", ["bernoulli", "categorical", "poisson", "weibull"])
def test_a_group_that_runs_to_infinity_is_named(family, rows):
    rng, X, eta = data(rows, 1)
    group = np.where(np.arange(rows) < 5, "rare", np.resize(["a", "b"], rows))
    y = {"bernoulli": rng.integers(0, 2, rows), "categorical": rng.integers(0, 3, rows)}.get(family)
    y = rng.negative_binomial(2, 0.3, rows) if y is None else y
    y[:5] = 0
    options = {"event": group != "rare"} if family == "weibull" else {}
    frame = {"x": X[:, 0], "site": group, "y": rng.weibull(2, rows) * np.exp(eta) if options else y}
    with pytest.raises(th.NoMaximumError, match=r"site\[T.rare\].*separat.*prior"):
        th.regress("y ~ x + site", frame, family, **options)
    fit = th.regress("y ~ x + site", frame, family, prior=th.dist("normal", mu=0, sigma=2), **options)
    assert np.isfinite(values(fit.se)).all()


def test_separation_is_found_exactly_when_a_linear_programme_says_so():
    outcomes = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(16, 3)).round(seed % 2)
        y = rng.logistic(size=16) < 2 * X.sum(axis=1)
        signed = sm.add_constant(X) * (2 * y[:, None] - 1)
        separated = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(16), bounds=(-1, 1)).fun < -1e-7
        outcomes.append(separated)
        if separated:
            with pytest.raises(th.NoMaximumError, match=r"separat.*firth"):
                th.regress_xy(X * [1e6, 1, 1e-4], y, "bernoulli")
        else:
            assert th.regress_xy(X * [1e6, 1, 1e-4], y, "bernoulli").status == "interior"
    assert 5 < sum(outcomes) < 35


def test_one_overlapping_pair_is_enough_for_a_maximum():
    x = np.array([-3, -2, -1, 1e-5, -1e-5, 1, 2, 3])
    y = np.array([0, 0, 0, 0, 1, 1, 1, 1])
    slope = optimize.brentq(lambda b: x @ (y - special.expit(b * x)), 1, 40, xtol=1e-13)
    assert th.regress_xy(x, y, "bernoulli").params["x0"] == pytest.approx(slope, rel=1e-7)


def test_separation_leaves_a_one_sided_interval():
    x, y = np.repeat([0, 1], [20, 6]), np.repeat([0, 1, 1], [12, 8, 6])
    with pytest.raises(th.NoMaximumError) as caught:
        th.regress_xy(x, y, "bernoulli")
    low, high = caught.value.intervals["x0"]
    profile = -optimize.minimize_scalar(lambda a: -special.log_expit((2 * y - 1) * (a + low * x)).sum()).fun
    assert high == math.inf
    assert 2 * (12 * math.log(0.6) + 8 * math.log(0.4) - profile) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-5)


@pytest.mark.parametrize("family", ["bernoulli", "categorical"])
def test_firth_adds_a_half_to_each_cell_of_a_saturated_table(family):
    counts = np.array([[7, 3, 2], [0, 5, 4]])[:, : 2 + (family == "categorical")]
    x, y = np.indices(counts.shape).reshape(2, -1)
    logits = np.log((counts[:, 1:] + 0.5) / (counts[:, :1] + 0.5))
    fit = th.regress_xy(x, y, family, weights=counts.ravel(), method="firth")
    assert_allclose(values(fit.params), np.column_stack([logits[0], logits[1] - logits[0]]).ravel(), rtol=1e-6)


def test_an_exact_fit_and_a_risk_of_one_have_no_maximum():
    x = np.arange(12.0)
    for family in ("normal", "laplace"):
        with pytest.raises(th.NoMaximumError):
            th.regress_xy(x, 0.3 * x + 1, family)
    with pytest.raises(th.NoMaximumError, match="p reaches 1"):
        th.regress_xy(x, [0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1, 1], "bernoulli", link="log")


@pytest.mark.parametrize("mode", ["always", "never"])
@pytest.mark.parametrize("scattered", [0, 4])
@pytest.mark.parametrize("order", ["C", "F"])
def test_gram_matrices_in_both_tiers(mode, scattered, order):
    from thetahat.likelihood.regression.matrix import Block

    rng = np.random.default_rng(0)
    sparse = scipy.sparse.random_array((1500, scattered), density=0.3, rng=rng).tocsr() if scattered else None
    block = Block(True, np.asarray(rng.normal(size=(2000, 9)), order=order)[:1500, 1:8], sparse)
    weights, table = rng.normal(size=(2, 1500)), block.toarray()
    with compiling(mode):
        assert_allclose(block.gram(block, weights), (table.T * weights[:, None]) @ table, atol=1e-10)


@pytest.mark.parametrize(
    ("family", "options", "store"),
    [
        ("poisson", {"intercept": False}, np.ascontiguousarray),
        ("poisson", {}, np.asfortranarray),
        ("poisson", {}, lambda X: X[::-1].astype(np.float32)[::-1]),
        ("poisson", {}, lambda X: X + 1e6),
        ("poisson", {}, lambda X: scipy.sparse.csr_array(X * (X > 1))),
        ("normal", {"weights": 1 + np.arange(10_003) % 3}, lambda X: X[:, :3]),
        ("normal", {"modelled": "sigma"}, np.ascontiguousarray),
        ("categorical", {"offset": None}, np.ascontiguousarray),
    ],
)
def test_one_compiled_loop_gives_the_jets_of_separate_products(family, options, store):
    rng = np.random.default_rng(2)
    X, offset = rng.normal(1, 2, size=(10_003, 7)), rng.normal(size=10_003) / 5
    y = rng.poisson(np.exp(X[:, 0] / 5 + offset)).clip(0, 2)
    with compiling("never"):
        fit = th.regress_xy(store(X), y, family, **{"offset": offset, **options})
        theta, which = fit.estimates.theta + np.array([[0.05], [-0.02]]), np.zeros(2, dtype=int)
        expected = fit.model.likelihood(theta, which)
    with compiling("always"):
        assert fit.model.passes.fused
        assert_allclose(fit.model.likelihood(theta, which), expected, rtol=1e-10, atol=1e-8)
        assert_allclose(fit.model.slope(theta, which), expected[:, : 1 + theta.shape[1]], rtol=1e-10, atol=1e-8)


def test_an_own_family_is_not_taken_for_the_built_in_one_of_its_name():
    rng, X, eta = data(20_000)
    y = eta + rng.logistic(size=len(X))
    density = "-(x - mu)/sigma - log(sigma) - 2*log(1 + exp(-(x - mu)/sigma))"
    own = th.family("normal", log_density=density, params={"mu": "real", "sigma": "positive"})
    assert_allclose(values(th.regress_xy(X, y, own).params), values(th.regress_xy(X, y, "logistic").params), rtol=1e-8)


@pytest.mark.parametrize("family", ["normal", "lognormal"])
def test_least_squares_in_one_pass(family):
    rng, X, eta = data(12_000)
    logs, weights = eta + rng.normal(size=len(X)), rng.integers(1, 4, len(X))
    change = np.exp if family == "lognormal" else np.asarray
    fit, peer = th.regress_xy(X, change(logs), family, weights=weights), sm.WLS(logs, sm.add_constant(X), weights).fit()
    sigma = math.sqrt(peer.ssr / weights.sum())
    assert_allclose(values(fit.params), [*peer.params, sigma], rtol=1e-10)
    rows = stats.norm.logpdf(peer.resid, scale=sigma) - logs * (family == "lognormal")
    assert fit.loglik == pytest.approx(weights @ rows, rel=1e-12)
    with pytest.raises(th.NoMaximumError):
        th.regress_xy(X, change(eta), family)


VECTORISED = """
import re
from numba import float64, int64, types
from thetahat.kernels import tiles
array, buffer, sparse = float64[::1], types.CPointer(float64), types.Tuple([int64[::1], int64[::1], float64[::1]])
for loops, rest in [
    (tiles.add_times, (sparse, int64, int64, array, buffer, int64)),
    (tiles._add_sums, (buffer, int64, array)),
    (tiles._add_gram, (buffer, int64, array, int64)),
]:
    loops.compile(signature := (array, int64, *rest))
    print(len(re.findall(r"vfmadd\\d+pd.*ymm", loops.inspect_asm(signature))))
"""


@pytest.mark.skipif(not np._core._multiarray_umath.__cpu_features__.get("AVX2"), reason="needs an x86 processor")
def test_the_products_with_a_tile_vectorise_with_avx2_alone():
    settings = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    done = subprocess.run([sys.executable, "-c", VECTORISED], env=settings, capture_output=True, text=True, check=True)
    assert [int(count) > 0 for count in done.stdout.split()] == [True] * 3
