"""A softmax's prior treats every class alike."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression

import thetahat as th

NORMAL, LAPLACE = th.dist("normal", mu=0, sigma=0.3), th.dist("laplace", loc=0, scale=0.3)
OTHERS = [
    (th.dist("normal", mu=1, sigma=0.3), stats.norm(1, 0.3)),
    (th.dist("student_t", df=4, loc=0, scale=0.4), stats.t(4, 0, 0.4)),
    (th.dist("gumbel", loc=0, scale=0.4), stats.gumbel_r(0, 0.4)),
    (th.dist("uniform", low=-0.4, high=0.4), stats.uniform(-0.4, 0.8)),
    (th.dist("exponential", rate=3), stats.expon(0, 1 / 3)),
    (th.dist("half_normal", scale=0.5), stats.halfnorm(0, 0.5)),
    (th.dist("gamma", shape=3, rate=5), stats.gamma(3, 0, 0.2)),
]


def data(classes, rows=90, width=4):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(rows, width))
    y = (X[:, :3] @ rng.normal(size=(3, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return X * np.resize([1, 3, 0.5], width) + 1, y


def table(mapping, classes):
    return np.reshape(list(mapping.values()), (classes - 1, -1))


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize(("prior", "options"), [(NORMAL, {"C": 0.09}), (LAPLACE, {"C": 0.3, "l1_ratio": 1})])
def test_the_fit_is_scikit_learns(classes, prior, options):
    X, y = data(classes)
    peer = LogisticRegression(solver="saga", tol=1e-12, max_iter=50_000, random_state=0, **options).fit(X, y)
    own = np.column_stack([peer.intercept_, peer.coef_])
    fit = th.regress_xy(X, y, "categorical", prior=prior)
    assert_allclose(table(fit.params, classes), own if classes == 2 else own[1:] - own[0], atol=1e-6)
    assert (np.isnan(table(fit.se, classes)) == (table(fit.params, classes) == 0)).all()
    assert_allclose(th.LikelihoodClassifier(prior=prior).fit(X, y).predict_proba(X), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize("prior", [NORMAL, LAPLACE, *dict(OTHERS)], ids=str)
def test_renaming_a_class_changes_no_prediction(classes, prior):
    X, y = data(classes)
    one, other = (th.regress_xy(X, (y + turn) % classes, "categorical", prior=prior) for turn in (0, 1))
    assert_allclose(np.roll(one.predict(X), 1, axis=1), other.predict(X), atol=1e-7)
    assert one.loglik == pytest.approx(np.log(one.predict(X)[np.arange(len(y)), y]).sum())


@pytest.mark.parametrize(("prior", "peer"), OTHERS, ids=[str(prior) for prior, _ in OTHERS])
def test_the_fit_is_the_mode_of_the_posterior_of_every_classs_slopes(prior, peer):
    X, y = data(3, width=3)

    def loss(point):
        own = point.reshape(3, 4)
        logs = special.log_softmax(own[:, 0] + X @ own[:, 1:].T, axis=1)
        return -logs[np.arange(len(y)), y].sum() - peer.logpdf(own[:, 1:]).sum()

    bounds = [(None, None), *[np.add(peer.support(), [1e-9, -1e-9])] * 3] * 3
    found = optimize.minimize(loss, np.full(12, peer.median()), bounds=bounds, method="SLSQP", tol=1e-12)
    own = found.x.reshape(3, 4)
    fit = th.regress_xy(X, y, "categorical", prior=prior)
    assert_allclose(table(fit.params, 3), own[1:] - own[0], atol=1e-4)
    assert fit.model.objective(fit.estimates.theta, np.array([0]))[0, 0] == pytest.approx(-found.fun, abs=1e-6)


@pytest.mark.parametrize("prior", [NORMAL, LAPLACE, OTHERS[1][0], OTHERS[5][0]], ids=str)
def test_swapping_two_classes_mirrors_their_interval(prior):
    X, y = data(4)
    one, other = (th.regress_xy(X, labels, "categorical", prior=prior) for labels in (y, np.array([1, 0, 2, 3])[y]))
    assert_allclose(table(one.se, 4)[0], table(other.se, 4)[0], rtol=1e-5)
    method = "profile" if one.model.has_profile else "wald"
    low, high = one.ci(method=method)["1:x1"]
    assert other.ci(method=method)["1:x1"] == pytest.approx((-high, -low), abs=1e-5)


def test_standard_errors_are_the_curvature_of_the_posterior():
    X, y = data(3)
    fit = pickle.loads(pickle.dumps(th.regress_xy(X, y, "categorical", prior=NORMAL)))
    rows, chances = np.column_stack([np.ones(len(X)), X]), fit.predict(X)[:, 1:]
    information = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x)) for p, x in zip(chances, rows, strict=True))
    contrasts = 0.09 * (np.eye(2) + 1)  # the covariance of two differences from one more normal variable
    precision = np.kron(np.linalg.inv(contrasts), np.diag([0, 1, 1, 1, 1]))
    assert_allclose(fit.cov, np.linalg.inv(information + precision), atol=1e-8)


def test_a_prior_given_by_name_is_for_the_reported_difference():
    X, y = data(3)
    sure = th.dist("normal", mu=2, sigma=1e-5)
    named = th.regress_xy(X, y, "categorical", prior={"1:x0": sure, "every slope": LAPLACE})
    fixed = th.regress_xy(X, y, "categorical", prior=LAPLACE, fixed={"1:x0": 2})
    assert_allclose(named.predict(X), fixed.predict(X), atol=1e-6)


@pytest.mark.parametrize("prior", [NORMAL, LAPLACE, OTHERS[3][0]], ids=str)
def test_dask_agrees_with_memory(prior):
    X, y = data(4, rows=400)
    lazy = th.regress_xy(da.from_array(X, (150, -1)), da.from_array(y, 150), "categorical", prior=prior)
    assert lazy.params == pytest.approx(th.regress_xy(X, y, "categorical", prior=prior).params, abs=1e-6)
