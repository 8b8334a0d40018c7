"""MAP regression: the mapping to scikit-learn's penalties, limits of the prior, and more columns than rows."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

import thetahat as th


def values(mapping):
    return np.array(list(mapping.values()))


def normal(sigma):
    return th.dist("normal", mu=0, sigma=sigma)


def laplace(scale):
    return th.dist("laplace", loc=0, scale=scale)


def data(rows, width):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(rows, width)) + 0.7 * rng.normal(size=(rows, 1)) + 1
    y = X[:, :3] @ [1, -1, 0.5] + rng.logistic(size=rows)
    return X, y, y > 0.5


@pytest.mark.parametrize(("rows", "width"), [(100, 8), (40, 300), (40, 3000), (20_000, 4)])
def test_normal_prior_is_ridge(rows, width):
    X, y, _ = data(rows, width)
    fit, peer = th.regress_xy(X, y, prior=normal(0.3), fixed={"sigma": 2}), Ridge(alpha=2**2 / 0.3**2).fit(X, y)
    assert_allclose(values(fit.params), [peer.intercept_, *peer.coef_], atol=1e-8)
    assert fit.method == "map"
    assert fit.loglik == pytest.approx(th.dist("normal", mu=0, sigma=2).loglik(y - peer.predict(X)))
    assert np.isnan(fit.cov[0, 0]) == (width == 3000)


@pytest.mark.parametrize(("rows", "width"), [(100, 8), (60, 300), (60, 3000)])
def test_laplace_prior_is_the_lasso_with_exact_zeros(rows, width):
    X, y, _ = data(rows, width)
    fit = th.regress_xy(X, y, prior=laplace(0.3), fixed={"sigma": 2})
    peer = Lasso(alpha=2**2 / (rows * 0.3), tol=1e-13, max_iter=100_000).fit(X, y)
    assert_allclose(values(fit.params), [peer.intercept_, *peer.coef_], atol=1e-8)
    assert ((values(fit.params)[1:] == 0) == (peer.coef_ == 0)).all()
    assert (fit.status, (peer.coef_ == 0).any()) == ("interior", True)


@pytest.mark.parametrize(("prior", "options"), [(normal(0.5), {"C": 0.25}), (laplace(0.2), {"C": 0.2, "l1_ratio": 1})])
def test_logistic_priors_are_scikit_learns_c(prior, options):
    X, _, y = data(150, 8)
    peer = LogisticRegression(solver="saga", tol=1e-12, max_iter=20_000, random_state=0, **options).fit(X, y)
    assert_allclose(
        values(th.regress_xy(X, y, "bernoulli", prior=prior).params), [*peer.intercept_, *peer.coef_[0]], atol=1e-6
    )


@pytest.mark.parametrize("prior", [normal(2), laplace(2)])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_wide_sparse_fit_meets_the_optimality_conditions(prior, classes):
    rng = np.random.default_rng(0)
    X, y = scipy.sparse.random_array((150, 20_000), density=0.002, rng=rng).tocsr(), rng.integers(classes, size=150)
    fit = th.regress_xy(X, y, "bernoulli" if classes == 2 else "categorical", prior=prior)
    slopes = values(fit.params).reshape(classes - 1, -1)[:, 1:]
    score = (X.T @ (np.eye(classes)[y] - fit.predict(X, "probabilities"))).T
    if classes == 2:
        score = score[1:]
    else:  # every class's own slopes
        slopes = np.vstack([np.zeros(X.shape[1]), slopes])
        slopes -= (np.mean if prior.family.name == "normal" else np.median)(slopes, axis=0)
    if prior.family.name == "normal":
        assert_allclose(score, slopes / 4, atol=1e-8)
    else:
        assert_allclose(score[slopes != 0], np.sign(slopes[slopes != 0]) / 2, atol=1e-8)
        assert np.abs(score).max() == pytest.approx(0.5)


def test_lasso_with_unknown_sigma_is_the_lasso_at_its_own_sigma():
    X, y, _ = data(200, 10)
    fit = th.regress_xy(X, y, prior=laplace(0.1))
    peer = Lasso(alpha=fit.params["sigma"] ** 2 / (200 * 0.1), tol=1e-13).fit(X, y)
    assert_allclose(values(fit.params)[1:], [*peer.coef_, np.std(y - peer.predict(X))], atol=1e-8)
    assert (np.isnan(values(fit.se)) == (values(fit.params) == 0)).all()


@pytest.mark.parametrize("prior", [normal, laplace])
def test_map_tends_to_the_mle_as_the_prior_flattens_or_the_data_grow(prior):
    X, _, y = data(100, 3)
    mle = values(th.regress_xy(X, y, "bernoulli").params)

    def distance(scale, copies):
        fit = th.regress_xy(X, y, "bernoulli", prior=prior(scale), weights=copies)
        return np.abs(values(fit.params) - mle).max()

    for gaps in ([distance(10.0**j, 1) for j in range(0, 7, 2)], [distance(1, 10**j) for j in range(0, 7, 2)]):
        assert gaps == sorted(gaps, reverse=True)
        assert gaps[-1] < 1e-5 < 0.01 < gaps[0]


def test_priors_by_name():
    X, y, _ = data(50, 3)
    priors = {"Intercept": th.dist("normal", mu=2, sigma=0.5), "x1": th.dist("normal", mu=1, sigma=0.1)}
    fit, ones = th.regress_xy(X, y, prior=priors, fixed={"sigma": 1}), np.column_stack([np.ones(50), X])
    cov = np.linalg.inv(ones.T @ ones + np.diag([4, 0, 100, 0]))
    assert_allclose(values(fit.params), cov @ (ones.T @ y + [8, 0, 100, 0]))
    assert_allclose(fit.cov, cov)
    bounded = th.regress_xy(X, y, prior={"x1": th.dist("half_normal", scale=5)})
    assert (bounded.status, bounded.params["x1"]) == ("boundary", 0)
    assert bounded.params["x0"] == pytest.approx(th.regress_xy(X[:, ::2], y).params["x0"])
    with pytest.raises(th.DataError, match="Unknown coefficient 'x7'"):
        th.regress_xy(X, y, prior={"x7": normal(1)})


def test_a_prior_that_the_data_rule_out_is_named():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 1)), 1 + rng.pareto(3, 50)
    with pytest.raises(th.DataError, match="Widen the prior"):
        th.regress_xy(X, y, "pareto", prior={"scale": th.dist("uniform", low=2, high=3)})
