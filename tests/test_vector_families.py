"""The categorical, multivariate normal and Dirichlet families."""

import gc
import json
import math
import pickle
import weakref

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

import thetahat as th

MVN = "multivariate_normal"
ROLLS = ["red"] * 2 + ["green"] * 5 + ["blue"] * 3
COLOURS = ["red", "green", "blue", "black"]
SIGMA = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
TRUTHS = {
    "categorical": {"red": 0.2, "green": 0.5, "blue": 0.3},
    MVN: {"mu": [1, -2, 3], "covariance": SIGMA},
    "dirichlet": {"alpha": [0.7, 2, 5]},
}
X = th.dist(MVN, **TRUTHS[MVN]).rvs(40, seed=1)
SHARES = th.dist("dirichlet", **TRUTHS["dirichlet"]).rvs(60, seed=2)


def flat(fit, field="params"):
    return np.concatenate([np.ravel(value) for value in getattr(fit, field).values()])


def peer_maximum(function, start):
    options = {"xatol": 1e-9, "fatol": 1e-13, "maxiter": 20_000, "maxfev": 20_000}
    return optimize.minimize(lambda v: -function(v), start, method="Nelder-Mead", options=options).x


def peer_covariance(function, point, step=1e-4):
    moves = step * np.eye(len(point))
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    second = [[sum(s * t * function(point + s * a + t * b) for s, t in corners) for a in moves] for b in moves]
    return np.linalg.inv(-np.array(second) / (4 * step**2))


@pytest.mark.parametrize("family", TRUTHS)
class TestEveryFamily:
    def test_never_below_the_truth(self, family):
        truth = th.dist(family, **TRUTHS[family])
        for seed in range(25):
            x = truth.rvs(5 + 7 * seed, seed=seed)
            fit = th.fit(x, family)
            assert fit.loglik >= truth.loglik(x)
            assert fit.loglik == pytest.approx(fit.distribution.loglik(x), rel=1e-10)

    @pytest.mark.parametrize("method", ["mle", "moments"])
    def test_weights_are_repeats_and_order_is_nothing(self, family, method):
        rng = np.random.default_rng(3)
        x, weights = th.dist(family, **TRUTHS[family]).rvs(30, seed=4), rng.integers(0, 4, 30)
        weighted = th.fit(x, family, weights=weights, method=method)
        repeated = th.fit(rng.permutation(x.repeat(weights, axis=0)), family, method=method)
        assert weighted.n == repeated.n == weights.sum()
        assert weighted.loglik == pytest.approx(repeated.loglik, rel=1e-12)
        for field in ("params", "se"):
            assert_allclose(flat(weighted, field), flat(repeated, field), rtol=1e-6)

    @pytest.mark.parametrize("method", ["mle", "moments"])
    def test_large_samples_find_the_truth(self, family, method):
        truth = th.dist(family, **TRUTHS[family])
        fit = th.fit(truth.rvs(20_000, seed=5), family, method=method)
        for name, value in truth.params.items():
            assert np.all(np.abs(fit.params[name] - value) < 4 * fit.se[name])

    def test_result_is_whole(self, family):
        fit = th.fit(th.dist(family, **TRUTHS[family]).rvs(50, seed=6), family)
        assert fit.aic == pytest.approx(2 * {"categorical": 2, MVN: 9, "dirichlet": 3}[family] - 2 * fit.loglik)
        assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["params"].keys() == fit.params.keys()
        assert all(name in fit.summary() for name in fit.names)
        assert_array_equal(pickle.loads(pickle.dumps(fit)).cov, fit.cov)
        assert_allclose(np.sqrt(fit.cov.diagonal()), fit.estimates.se[0])

    @pytest.mark.parametrize("method", ["auto", "wald", "bootstrap"])
    def test_intervals_have_the_width_of_the_errors(self, family, method):
        fit = th.fit(th.dist(family, **TRUTHS[family]).rvs(2000, seed=7), family)
        for name, (low, high) in fit.ci(method=method, **({"reps": 499} if method == "bootstrap" else {})).items():
            assert_allclose(high - low, 3.92 * fit.se[name], rtol=0.3 if method == "bootstrap" else 0.01)

    def test_missing_rows_are_counted(self, family):
        x = th.dist(family, **TRUTHS[family]).rvs(20, seed=8).tolist()
        gap = None if family == "categorical" else [0.5, None, 0.5]
        with pytest.warns(th.MissingDataWarning, match="2 rows"):
            fit = th.fit([gap, *x, x[0]], family, weights=[1] * 21 + [math.nan])
        assert (fit.n, fit.n_missing) == (20, 2)
        assert_allclose(flat(fit), flat(th.fit(x, family)))

    def test_groups(self, family):
        x, by = th.dist(family, **TRUTHS[family]).rvs(90, seed=9), np.arange(90) % 3
        rows = th.fit_groups(x, family, by=by, weights=np.where(np.arange(90) == 4, -1, 1)).to_dicts()
        assert [row["status"] for row in rows] == ["interior", "bad_data", "interior"]
        assert "row 4" in rows[1]["reason"]
        assert rows[2]["loglik"] == pytest.approx(th.fit(x[2::3], family).loglik)

    @pytest.mark.parametrize("options", [{"trials": 2}, {"fixed": {"nope": 1}}, {"prior": 3}, {"weights": [1, 2]}])
    def test_bad_options(self, family, options):
        with pytest.raises(th.DataError):
            th.fit(th.dist(family, **TRUTHS[family]).rvs(9, seed=1), family, **options)

    def test_nothing_to_fit(self, family):
        with pytest.raises(th.DataError, match="nothing to fit"):
            th.fit([], family)


def test_densities_integrate_to_one():
    assert th.dist("categorical", p={1: 0.25, "two": 0.75}).pdf([1, "two", 3]).sum() == 1
    normal = th.dist(MVN, mu=[1, -2], covariance=SIGMA[:2, :2])
    assert integrate.cubature(normal.pdf, [-15, -15], [15, 15]).estimate == pytest.approx(1)
    shares = th.dist("dirichlet", alpha=[2, 3, 4])

    def on_square(uv):
        u, v = uv.T
        return shares.pdf(np.column_stack([u, (1 - u) * v, (1 - u) * (1 - v)])) * (1 - u)

    assert integrate.cubature(on_square, [0, 0], [1, 1]).estimate == pytest.approx(1)


def test_densities_match_scipy():
    normal, shares = (th.dist(family, **TRUTHS[family]) for family in (MVN, "dirichlet"))
    assert_allclose(normal.logpdf(X), stats.multivariate_normal([1, -2, 3], SIGMA).logpdf(X), rtol=1e-13)
    assert_allclose(normal.logpdf(X), normal.to_scipy().logpdf(X), rtol=1e-13)
    assert_allclose(shares.logpdf(SHARES), shares.to_scipy().logpdf(SHARES.T), atol=1e-13)
    assert_array_equal(shares.logpdf([[0.5, 0.6, -0.1], [0.2, 0.2, 0.2]]), -np.inf)
    assert th.dist("categorical", a=0.2, b=0.8).to_scipy().pmf([0, 1]) == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("family", "values"),
    [
        ("categorical", {"a": 0.5, "b": 0.6}),
        ("categorical", {"p": [0.5, 0.5]}),
        ("dirichlet", {"alpha": [1, 0]}),
        (MVN, {"mu": [0, 0], "covariance": [[1, 2], [2, 1]]}),
        (MVN, {"mu": [0, 0], "covariance": [[1, 0.5], [0, 1]]}),
        (MVN, {"mu": [0, 0]}),
    ],
)
def test_impossible_values(family, values):
    with pytest.raises(th.DataError):
        th.dist(family, **values)


class TestCategorical:
    def test_textbook(self):
        fit, p = th.fit(ROLLS, "categorical"), np.array([0.3, 0.5, 0.2])
        assert fit.params == {"blue": 3 / 10, "green": 5 / 10, "red": 2 / 10}
        assert (fit.status, fit.model.multiplier) == ("interior", 10)
        assert_allclose(fit.cov, (np.diag(p) - np.outer(p, p)) / 10)

    def test_an_unseen_category_and_its_smoothing(self):
        fit = th.fit(ROLLS, "categorical", categories=COLOURS)
        assert (list(fit.params), fit.params["black"], fit.status) == (COLOURS, 0, "boundary")
        assert math.isnan(fit.se["black"])
        assert 'th.dist("dirichlet", alpha=[2] * 4)' in " ".join(fit.notes)
        smooth = th.fit(ROLLS, "categorical", categories=COLOURS, prior=th.dist("dirichlet", alpha=[2] * 4))
        assert list(smooth.params.values()) == [3 / 14, 6 / 14, 4 / 14, 1 / 14]
        assert (smooth.status, smooth.method) == ("interior", "map")
        assert smooth.loglik == pytest.approx(smooth.distribution.loglik(ROLLS))

    @pytest.mark.parametrize("prior", [th.dist("dirichlet", alpha=[0.5] * 4), th.dist("beta", a=0.5, b=1)])
    def test_an_infinite_prior_at_an_unseen_category(self, prior):
        with pytest.raises(th.NoMaximumError, match="'black'"):
            th.fit(ROLLS, "categorical", categories=COLOURS, prior=prior)

    def test_a_sparse_prior_with_every_category_seen(self):
        fit = th.fit(ROLLS, "categorical", prior=stats.dirichlet([0.5] * 3))
        assert list(fit.params.values()) == [2.5 / 8.5, 4.5 / 8.5, 1.5 / 8.5]

    @pytest.mark.parametrize(
        ("data", "labels"),
        [
            ([True, False, True, None], [False, True]),
            ([10, 2, 10, math.nan], [2, 10]),
            ([1, "1", "1", None], [1, "1"]),
            ([(0, 1), (1, 0), (1, 0), None], [(0, 1), (1, 0)]),
            (np.array([0.5, 1.5, 1.5, np.nan]), [0.5, 1.5]),
            (np.ma.array([3, 4, 4, 5], mask=[0, 0, 0, 1]), [3, 4]),
            (pd.Series([2**60, 2**60 + 1, 2**60 + 1, None], dtype="Int64"), [2**60, 2**60 + 1]),
            (pl.Series([2**60, 2**60 + 1, 2**60 + 1, None]), [2**60, 2**60 + 1]),
            (pd.Categorical(["z", "a", "a", None], ["z", "a", "m"]), ["z", "a", "m"]),
            (pl.Series(["z", "a", "a", None], dtype=pl.Enum(["z", "a", "m"])), ["z", "a", "m"]),
            (pl.Series(["z", "a", "z", None], dtype=pl.Categorical), ["a", "z"]),
            (pa.array(["z", "a", "z", None]).dictionary_encode(), ["a", "z"]),
            (pa.chunked_array([["z", "a"], ["z", None]]), ["a", "z"]),
        ],
    )
    def test_labels_keep_their_type(self, data, labels):
        with pytest.warns(th.MissingDataWarning):
            fit = th.fit(data, "categorical")
        assert [(type(label), label) for label in fit.params] == [(type(label), label) for label in labels]
        assert list(fit.params.values())[:2] == [1 / 3, 2 / 3]
        assert set(fit.distribution.rvs(50, seed=1).tolist()) == set(labels[:2])

    def test_a_label_outside_the_categories(self):
        with pytest.raises(th.DataError, match="Row 7 is 'blue'"):
            th.fit(ROLLS, "categorical", categories=["red", "green"])

    def test_fixed(self):
        fit = th.fit(ROLLS, "categorical", fixed={"green": 0.25})
        assert fit.params == pytest.approx({"blue": 0.75 * 3 / 5, "red": 0.75 * 2 / 5})
        assert fit.se["red"] == pytest.approx(0.75 * math.sqrt(0.4 * 0.6 / 5))
        for fixed in ({"green": 0}, {"green": 1}, {"green": 0.7, "red": 0.7}):
            with pytest.raises(th.DataError):
                th.fit(ROLLS, "categorical", fixed=fixed)

    def test_a_beta_prior_on_one_probability_is_conjugate(self):
        fit, red = th.fit(ROLLS, "categorical", prior={"red": th.dist("beta", a=4, b=2)}), 5 / 14
        assert fit.params == pytest.approx({"blue": (1 - red) * 3 / 8, "green": (1 - red) * 5 / 8, "red": red}, 1e-13)
        assert fit.se["red"] == pytest.approx(math.sqrt(red * (1 - red) / 14))

    def test_any_prior_on_every_probability(self):
        def posterior(v):
            p = special.softmax([0, *v])
            return np.log(p) @ [3, 5, 2] + stats.norm(0.2, 0.1).logpdf(p).sum()

        fit = th.fit(ROLLS, "categorical", prior=th.dist("normal", mu=0.2, sigma=0.1))
        assert_allclose(flat(fit), special.softmax([0, *peer_maximum(posterior, [0.1, 0.1])]), atol=1e-7)

    def test_a_bounded_prior(self):
        fit = th.fit(ROLLS, "categorical", prior=th.dist("uniform", low=0.1, high=0.4))
        assert (fit.params, fit.status) == (pytest.approx({"blue": 0.36, "green": 0.4, "red": 0.24}), "boundary")

    def test_profile_intervals_are_the_binomial_ones(self):
        intervals = th.fit(ROLLS, "categorical", categories=COLOURS).ci(method="profile")
        for label in COLOURS:
            alone = th.fit([roll == label for roll in ROLLS], "bernoulli").ci(method="profile")["p"]
            assert_allclose(intervals[label], alone, atol=1e-5)

    def test_many_categories(self):
        fit = th.fit(np.arange(100_000) // 2, "categorical")
        assert fit.se[7] == pytest.approx(math.sqrt(2e-5 * (1 - 2e-5) / 100_000))


class TestMultivariateNormal:
    def test_textbook(self):
        fit = th.fit(X, MVN)
        assert_allclose(fit.params["mu"], X.mean(axis=0), rtol=1e-14)
        assert_allclose(fit.params["covariance"], np.cov(X.T, ddof=0), rtol=1e-13)
        assert (fit.se["mu"].shape, fit.se["covariance"].shape) == ((3,), (3, 3))

    @pytest.mark.parametrize(
        ("options", "log_prior"),
        [
            ({}, lambda v: 0),
            ({"fixed": {"mu[1]": -1.5}}, lambda v: 0),
            ({"fixed": {"mu": [1, -1.5]}}, lambda v: 0),
            ({"fixed": {"covariance[1,0]": 0.1}}, lambda v: 0),
            ({"prior": {"mu": th.dist(MVN, mu=[0, -1], covariance=SIGMA[:2, :2] / 9)}}, None),
            ({"prior": {"mu[0]": th.dist("cauchy", loc=0, scale=0.2)}}, lambda v: stats.cauchy.logpdf(v[0], 0, 0.2)),
            (
                {"prior": {"variance": stats.gamma(9, scale=0.1)}},
                lambda v: stats.gamma.logpdf(v[2::2], 9, 0, 0.1).sum(),
            ),
        ],
    )
    def test_the_posterior_is_level_and_cov_is_its_curvature(self, options, log_prior):
        fit = th.fit(X[:, :2], MVN, **options)
        log_prior = log_prior or (lambda v: stats.multivariate_normal.logpdf(v[:2], [0, -1], SIGMA[:2, :2] / 9))
        values, free = fit.estimates.values[0], fit.model.estimated

        def posterior(moved):
            v = values.copy()
            v[free] = moved
            return stats.multivariate_normal.logpdf(X[:, :2], v[:2], [v[2:4], v[3:]]).sum() + log_prior(v)

        assert_allclose(optimize.approx_fprime(values[free], posterior, 1e-7), 0, atol=1e-4)
        assert_allclose(fit.cov, peer_covariance(posterior, values[free]), atol=1e-6)
        assert_allclose(np.sqrt(fit.cov.diagonal()), fit.estimates.se[0, free])
        assert fit.loglik == pytest.approx(posterior(values[free]) - log_prior(values))

    def test_the_conjugate_mean(self):
        spread, centre = np.diag([0.1, 0.2, 0.3]), np.array([0.0, 1, 2])
        fit = th.fit(X, MVN, fixed={"covariance": SIGMA}, prior=th.dist(MVN, mu=centre, covariance=spread))
        posterior = np.linalg.inv(np.linalg.inv(spread) + 40 * np.linalg.inv(SIGMA))
        pull = np.linalg.solve(spread, centre) + np.linalg.solve(SIGMA, X.sum(axis=0))
        assert list(fit.params) == ["mu"]
        assert_allclose(fit.params["mu"], posterior @ pull, rtol=1e-13)
        assert_allclose(fit.cov, posterior, rtol=1e-12)

    def test_a_laplace_prior_gives_exact_zeros(self):
        fit = th.fit(X - [1, 0, 0], MVN, fixed={"covariance": np.eye(3)}, prior=th.dist("laplace", loc=0, scale=0.05))
        mean = X.mean(axis=0) - [1, 0, 0]
        assert_allclose(fit.params["mu"], np.sign(mean) * np.maximum(np.abs(mean) - 0.5, 0), rtol=1e-9)
        assert fit.params["mu"][0] == 0

    @pytest.mark.parametrize(("shift", "scale"), [(2.0**40, 1), (0, 1e-100), (0, 1e100), (0, [1e-9, 1, 1e12])])
    def test_shifting_and_scaling(self, shift, scale):
        x, scale = np.round(X * 1024) / 1024, np.broadcast_to(scale, 3)
        plain, moved = th.fit(x, MVN), th.fit(x * scale + shift, MVN)
        assert_allclose(moved.params["mu"], plain.params["mu"] * scale + shift, rtol=1e-15 if shift else 1e-13)
        assert_allclose(moved.params["covariance"], plain.params["covariance"] * np.outer(scale, scale), rtol=1e-7)
        assert_allclose(moved.se["covariance"], plain.se["covariance"] * np.outer(scale, scale), rtol=1e-7)
        assert moved.loglik == pytest.approx(plain.loglik - 40 * np.log(scale).sum(), rel=1e-7)

    @pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
    def test_frames_name_their_columns(self, frame):
        columns = dict(zip("abc", X.T.copy(), strict=True))
        fit = th.fit(frame(columns), MVN, fixed={"mu[b]": -2})
        assert fit.names[:4] == ["mu[a]", "mu[c]", "covariance[a,a]", "covariance[a,b]"]
        with pytest.raises(th.DataError, match="Column total is collinear with a, c,"):
            th.fit(frame({**columns, "total": 1e9 + X[:, 0] + 3 * X[:, 2]}), MVN)
        with pytest.raises(th.DataError, match="Column word must hold numbers"):
            th.fit(frame({**columns, "word": ["x"] * 40}), MVN)

    def test_nearly_collinear_columns_keep_their_likelihood(self):
        close = np.column_stack([X[:, 0], X[:, 0] + 2.0**-18 * X[:, 1]])
        assert th.fit(close, MVN).loglik == pytest.approx(th.fit(X[:, :2], MVN).loglik + 40 * 18 * math.log(2), 1e-9)

    def test_singular_data(self):
        with pytest.raises(th.NoMaximumError, match="at least 4 rows, and there are 3"):
            th.fit(X[:3], MVN)
        with pytest.raises(th.NoMaximumError, match=r"column 3 equal 0\.1"):
            th.fit(np.column_stack([X, [0.1] * 40]), MVN)
        with pytest.raises(th.DataError, match="Row 1 is infinite in column 0"):
            th.fit([[0, 1], [math.inf, 2], [1, 5], [3, 3]], MVN)
        assert_allclose(th.fit(X[:3], MVN, fixed={"mu": 0}).params["covariance"], X[:3].T @ X[:3] / 3)
        assert_allclose(th.fit(X[:1], MVN, fixed={"covariance": SIGMA}).params["mu"], X[0])

    def test_hundreds_of_dimensions(self):
        x = np.random.default_rng(1).normal(size=(400, 300))
        fit = th.fit(x, MVN)
        assert_allclose(fit.se["covariance"].diagonal(), x.var(axis=0) * math.sqrt(2 / 400))
        shrunk = th.fit(x, MVN, prior={"mu": th.dist("normal", mu=0, sigma=0.01)})
        assert np.linalg.norm(shrunk.params["mu"]) < np.linalg.norm(fit.params["mu"]) / 2
        for beyond in (lambda: fit.cov, fit.ci, lambda: th.fit(x[:, :7], MVN, fixed={"covariance[0,1]": 0})):
            with pytest.raises(th.DataError, match="limited to"):
                beyond()


class TestDirichlet:
    @pytest.mark.parametrize("alpha", [[0.7, 2, 5], [0.01, 0.02, 0.005], [1e10, 3e10, 2e9], [1e7, 0.1, 3]])
    def test_against_mpmath(self, alpha):
        x = th.dist("dirichlet", alpha=alpha).rvs(40, seed=1)
        fit = th.fit(x, "dirichlet")
        with mpmath.workdps(50):
            a = [mpmath.mpf(value) for value in fit.params["alpha"]]
            logs = [sum(mpmath.log(mpmath.mpf(row[k]) / mpmath.fsum(row)) for row in x) for k in range(3)]
            score = mpmath.matrix([40 * (mpmath.psi(0, sum(a)) - mpmath.psi(0, a[k])) + logs[k] for k in range(3)])
            cov = (40 * (mpmath.diag([mpmath.psi(1, v) for v in a]) - mpmath.psi(1, sum(a)) * mpmath.ones(3))) ** -1
            constant = 40 * (mpmath.loggamma(sum(a)) - sum(map(mpmath.loggamma, a)))
            assert (score.T * cov * score)[0] < 1e-10
            assert_allclose(fit.se["alpha"], [float(mpmath.sqrt(cov[k, k])) for k in range(3)], rtol=1e-4)
            assert fit.loglik == pytest.approx(float(constant + mpmath.fdot([v - 1 for v in a], logs)), rel=1e-10)

    @pytest.mark.parametrize("method", ["mle", "moments"])
    def test_two_columns_are_a_beta(self, method):
        p = SHARES[:, 2]
        fit, beta = th.fit(np.column_stack([p, 1 - p]), "dirichlet", method=method), th.fit(p, "beta", method=method)
        assert_allclose(flat(fit), flat(beta), rtol=1e-7)
        assert_allclose(fit.cov, beta.cov, rtol=1e-5)

    def test_columns_may_come_in_any_order(self):
        assert_allclose(flat(th.fit(SHARES[:, ::-1], "dirichlet")), flat(th.fit(SHARES, "dirichlet"))[::-1], rtol=1e-9)

    def test_priors_and_fixed_values(self):
        def posterior(v):
            return stats.dirichlet.logpdf(SHARES.T, [1, *v]).sum() + stats.gamma.logpdf(v, 20, scale=0.1).sum()

        fit = th.fit(SHARES, "dirichlet", fixed={"alpha[0]": 1}, prior=th.dist("gamma", shape=20, rate=10))
        assert_allclose(fit.params["alpha"], [1, *peer_maximum(posterior, [2, 4])], rtol=1e-6)
        assert_allclose(fit.cov, peer_covariance(posterior, fit.params["alpha"][1:]), rtol=1e-4)
        capped = th.fit(SHARES, "dirichlet", prior={"alpha[2]": th.dist("uniform", low=0, high=3)})
        assert (capped.params["alpha"][2], capped.status) == (3, "boundary")

    def test_rounded_rows_are_rescaled_and_others_refused(self):
        rounded = th.dist("dirichlet", alpha=[9, 9, 9]).rvs(50, seed=1).round(2)
        fit = th.fit(rounded, "dirichlet")
        assert_allclose(flat(fit), flat(th.fit(rounded / rounded.sum(axis=1, keepdims=True), "dirichlet")))
        assert "rescaled" in fit.summary()
        assert th.fit(SHARES.astype(np.float32), "dirichlet").loglik == pytest.approx(
            th.fit(SHARES, "dirichlet").loglik
        )
        for wrong, words in (
            (100 * rounded, "divide"),
            (0.99 * SHARES, "sums to 0.99"),
            ([[0.5, 0.5], [0, 1]], "row 1"),
        ):
            with pytest.raises(th.DataError, match=words):
                th.fit(wrong, "dirichlet")

    @pytest.mark.parametrize("count", [1, 7])
    def test_equal_rows(self, count):
        with pytest.raises(th.NoMaximumError, match="row"):
            th.fit([[0.1, 0.2, 0.7]] * count, "dirichlet")

    def test_many_columns(self):
        alpha = np.random.default_rng(1).uniform(0.2, 5, 200)
        fit = th.fit(th.dist("dirichlet", alpha=alpha).rvs(300, seed=1), "dirichlet")
        assert 0.8 < np.std((fit.params["alpha"] - alpha) / fit.se["alpha"]) < 1.2


LONG_COLUMNS = {
    "pandas": pd.Series,
    "objects": lambda words: pd.Series(words, dtype=object),
    "pandas categorical": lambda words: pd.Series(pd.Categorical(words, ["b", "a", "c", "unseen"])),
    "polars": pl.Series,
    "polars enum": lambda words: pl.Series(words, dtype=pl.Enum(["b", "a", "c", "unseen"])),
    "arrow": lambda words: pa.chunked_array([words[:7], words[7:]]),
    "arrow array": pa.array,
    "arrow dictionary": lambda words: pa.chunked_array([pa.array(words).dictionary_encode()]),
}


@pytest.mark.parametrize("kind", LONG_COLUMNS)
def test_a_long_column_is_counted_as_a_short_one_is(kind):
    words = ["b", None, "a", "b", "c", "b"]
    with pytest.warns(th.MissingDataWarning):
        short, long = (th.fit(LONG_COLUMNS[kind](words * times), "categorical") for times in (1, 20_000))
    assert list(long.params) == list(short.params)
    assert {"unseen": 0, **long.params} == {"unseen": 0, "a": 0.2, "b": 0.6, "c": 0.2}
    assert (long.n, long.n_missing) == (100_000, 20_000)
    with pytest.raises(th.DataError, match="Row 4 is 'c'"):
        th.fit(LONG_COLUMNS[kind](words * 20_000), "categorical", categories=["a", "b"])


@pytest.mark.parametrize("labels", [(0, 7), (-1, 7), (3, 10**12)])
def test_a_long_array_of_integers(labels):
    assert th.fit(np.repeat(labels, [30_000, 90_000]), "categorical").params == {labels[0]: 0.25, labels[1]: 0.75}


@pytest.mark.parametrize("order", "CF")
def test_a_table_of_many_blocks(order, monkeypatch):
    rng = np.random.default_rng(8)
    x, weights = np.array(rng.dirichlet([3, 1, 5], 100_003), order=order), rng.random(100_003)
    fit = th.fit(x[:, :2], "multivariate_normal", weights=weights)
    np.testing.assert_allclose(fit.params["covariance"], np.cov(x[:, :2].T, aweights=weights, ddof=0), rtol=1e-12)
    alpha = th.fit(x, "dirichlet").params["alpha"]
    np.testing.assert_allclose(special.psi(alpha) - special.psi(alpha.sum()), np.log(x).mean(axis=0), rtol=1e-11)
    monkeypatch.setenv("THETAHAT_THREADS", "1")
    np.testing.assert_array_equal(th.fit(x, "dirichlet").params["alpha"], alpha)
    x[-1, 1] = np.inf
    with pytest.raises(th.DataError, match="Row 100002 is infinite"):
        th.fit(x, "multivariate_normal")


@pytest.mark.parametrize("family", [MVN, "dirichlet"])
def test_a_fit_frees_its_rows_without_the_collector(family):
    gc.disable()
    try:
        rows = weakref.ref(th.fit(X if family == MVN else SHARES, family).model.x)
        assert rows() is None
    finally:
        gc.enable()
