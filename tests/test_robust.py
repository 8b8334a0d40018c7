"""Sandwich covariances against algebra and statsmodels. tests/test_every_model.py holds the kinds of model equal."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

import thetahat as th

N = 240
rng = np.random.default_rng(3)
FRAME = pd.DataFrame({"firm": rng.integers(0, 15, N), "year": rng.choice(list("abcdefghij"), N)})
FRAME["x"] = rng.normal(size=N) + FRAME.firm % 3
FRAME["y"] = FRAME.x + rng.normal(size=15)[FRAME.firm] + (FRAME.year < "d") + rng.standard_t(5, N)
WAYS = ["firm", "year"]


def test_two_columns_of_clusters_match_statsmodels():
    theirs = cov_cluster_2groups(
        smf.ols("y ~ x", FRAME).fit(), FRAME.firm.to_numpy(), pd.factorize(FRAME.year)[0], use_correction=True
    )[0]
    expected = theirs * (N - 2) / (N - 1)  # their factor for least squares
    fit = th.regress("y ~ x", FRAME)
    for clusters in (FRAME[WAYS], [FRAME.firm, FRAME.year], FRAME[WAYS].to_numpy(), list(FRAME[WAYS].to_numpy().T)):
        assert_allclose(fit.robust_cov(clusters)[:2, :2], expected, rtol=1e-8)


def test_three_columns_count_each_pair_of_rows_that_shares_a_key():
    keys = pd.DataFrame(np.random.default_rng(0).integers(0, 10**4, (4000, 3)))
    y = np.random.default_rng(1).normal(size=4000)
    shared = np.logical_or.reduce([keys[j].to_numpy() == keys[j].to_numpy()[:, None] for j in keys])
    expected = (y - y.mean()) @ shared @ (y - y.mean()) / 4000**2
    assert th.fit(y, "normal").robust_cov(keys)[0, 0] == pytest.approx(expected, rel=2e-3)  # G / (G - 1) is near 1


def test_a_column_nested_in_another_adds_nothing():
    fit, region = th.regress("y ~ x", FRAME), FRAME.firm // 3
    assert_allclose(fit.robust_cov([FRAME.firm, region]), fit.robust_cov(region))


def test_a_negative_multiway_variance_is_nan():
    fit = th.fit([1, -1, -1, 1], "normal", fixed={"sigma": 1})
    assert np.isnan(fit.robust_se(pd.DataFrame({"row": [0, 0, 1, 1], "column": [0, 1, 0, 1]}))["mu"])


@pytest.mark.parametrize(
    ("clusters", "message"),
    [
        (WAYS, "pass the column itself"),
        ([FRAME.firm, FRAME.year[::-1]], "different places"),
        (FRAME[WAYS].assign(year="a"), "at least two"),
        (FRAME[WAYS].assign(year=FRAME.year.mask(FRAME.firm == 2)), "no cluster"),
    ],
)
def test_clusters_that_cannot_be_used(clusters, message):
    with pytest.raises(th.DataError, match=message):
        th.regress("y ~ x", FRAME).robust_se(clusters)


def test_clusters_span_dask_partitions_and_skip_rows_left_out():
    data = FRAME.assign(x=FRAME.x.mask(FRAME.index < 70), w=np.arange(N) % 3)  # the first partition has no row left
    lazy = dd.from_pandas(data, npartitions=4)
    with pytest.warns(th.MissingDataWarning):
        here, there = (th.regress("y ~ x", one, "logistic", weights="w") for one in (data, lazy))
    assert_allclose(there.robust_cov(lazy[WAYS]), here.robust_cov(data[WAYS]), rtol=1e-5)
    assert_allclose(there.robust_cov([lazy.firm, lazy.year]), here.robust_cov(data[WAYS]), rtol=1e-5)
    for unmatched in (data.firm, dd.from_pandas(data.firm, npartitions=3), lazy.firm.map_partitions(lambda s: s[::-1])):
        with pytest.raises(th.DataError, match="Dask"):
            there.robust_cov(unmatched)


def test_a_multivariate_normal_has_the_variances_of_its_moments():
    table = FRAME[["x", "y"]].to_numpy() * [1e-4, 1e5]
    gaps = table - table.mean(axis=0)
    moments = np.column_stack([gaps, gaps[:, [0, 0, 1]] * gaps[:, [0, 1, 1]]])
    assert_allclose(th.fit(table, "multivariate_normal").robust_cov(), np.cov(moments.T, ddof=0) / N, rtol=1e-8)


def test_a_dirichlet_has_the_sandwich_of_its_logs():
    shares = special.softmax(np.random.default_rng(0).normal(size=(80, 3)), axis=1)
    fit = th.fit(shares, "dirichlet")
    alpha = fit.params["alpha"]
    bread = np.linalg.inv(np.diag(special.polygamma(1, alpha)) - special.polygamma(1, alpha.sum()))
    assert_allclose(fit.robust_cov(), bread @ np.cov(np.log(shares).T, ddof=0) @ bread / 80, rtol=1e-6)


def test_labels_cannot_have_the_wrong_variance():
    fit = th.fit(FRAME.year, "categorical", categories=list("abcdefghijk"))
    assert_allclose(fit.robust_cov(), fit.cov, atol=1e-15)


def test_a_function_in_odd_units_and_with_an_estimate_on_a_bound():
    y = FRAME.y.to_numpy() * 1e-6 + 5
    fit = th.maximize(
        lambda mu, sigma: stats.norm.logpdf(y, mu, sigma), {"mu": 5, "sigma": 1e-4}, bounds={"sigma": (1e-5, None)}
    )
    assert fit.robust_se()["mu"] == pytest.approx(y.std() / np.sqrt(N), rel=1e-5)
    assert np.isnan(fit.robust_se()["sigma"])


@pytest.mark.parametrize(("sums", "n"), [(np.sum, None), (np.sum, N), (lambda rows: rows.reshape(8, -1).sum(1), N)])
def test_a_function_that_returns_sums_has_no_robust_errors(sums, n):
    with pytest.raises(th.DataError, match="one value for each observation"):
        th.maximize(lambda mu: sums(stats.norm.logpdf(FRAME.y, mu)), {"mu": 0}, n=n).robust_se()


def test_a_scipy_family_with_a_free_end_equals_its_twin():
    x = 2 + np.random.default_rng(0).weibull(3, 150) ** 1.2
    theirs, ours = th.fit(x, stats.weibull_min).robust_se(), th.fit(x, "weibull3").robust_se()
    assert_allclose(
        [theirs[key] for key in ("c", "loc", "scale")], [ours[key] for key in ("shape", "loc", "scale")], 1e-4
    )


def test_a_compared_fit_of_distinct_cells_keeps_its_rows_in_order():
    x, firm = FRAME.y.round(6)[:60].to_numpy(), FRAME.firm[:60].to_numpy()
    best = th.compare(x, ["normal"], rounding=1e-6).best
    assert best.robust_se(firm) == pytest.approx(th.fit(x, "normal").robust_se(firm), rel=1e-4)


def test_a_smooth_peak_of_a_family_with_corners_has_robust_errors():
    y = np.random.default_rng(0).normal(size=100)
    fit = th.fit(y, "generalized_normal", fixed={"shape": 2})
    assert fit.robust_se()["loc"] == pytest.approx(y.std() / 10)
    with pytest.raises(th.DataError, match="on a corner"):
        th.fit(y, "generalized_normal", fixed={"shape": 0.8}).robust_se()
