"""The scikit-learn estimators, against scikit-learn's own checks and its models."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import thetahat as th
from thetahat import LikelihoodClassifier, LikelihoodDensity, LikelihoodRegressor
from thetahat.kernels.tiers import compiling

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)) * [1, 3, 0.5]
ETA = 0.3 + X @ [0.5, -0.2, 0]
Y, COUNTS = ETA + RNG.normal(size=200), RNG.poisson(np.exp(ETA))
LABELS = np.array(["a", "b", "c"])[np.digitize(ETA + RNG.logistic(size=200), [-0.5, 1])]
TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}


@pytest.fixture(autouse=True)
def patient():
    with compiling("patient"):
        yield


@pytest.mark.filterwarnings("ignore::thetahat.PriorWarning", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [LikelihoodRegressor(), LikelihoodClassifier(), LikelihoodDensity()], ids=repr)
def test_check_estimator(estimator):
    results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) >= 40


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_default_is_the_unpenalised_estimate(intercept, form):
    weights = np.arange(200) % 3
    pairs = [
        (LikelihoodRegressor(), linear_model.LinearRegression(), Y),
        (LikelihoodRegressor("poisson"), linear_model.PoissonRegressor(alpha=0, **TIGHT), COUNTS),
        (LikelihoodClassifier(), linear_model.LogisticRegression(C=np.inf, **TIGHT), LABELS == "a"),
    ]
    for ours, theirs, y in pairs:
        ours.set_params(fit_intercept=intercept).fit(form(X), y, weights)
        theirs.set_params(fit_intercept=intercept).fit(X, y, weights)
        assert ours.prior_ is None
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
        np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
        np.testing.assert_allclose(ours.predict(form(X)), theirs.predict(X), atol=1e-6)


def test_softmax_has_the_first_class_as_reference():
    ours, theirs = (
        LikelihoodClassifier().fit(X, LABELS),
        linear_model.LogisticRegression(C=np.inf, **TIGHT).fit(X, LABELS),
    )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    np.testing.assert_allclose(ours.coef_, theirs.coef_ - theirs.coef_[0], atol=1e-6)
    assert (ours.predict(X) == theirs.predict(X)).all()


def test_separation_takes_the_weak_prior_aloud_or_is_an_error():
    y = X[:, 0] > 0
    with pytest.warns(th.PriorWarning, match="separat"):
        ours = LikelihoodClassifier().fit(X, y)
    ridge = linear_model.LogisticRegression(C=2.5**2, **TIGHT).fit(X / X.std(axis=0), y)
    np.testing.assert_allclose(ours.coef_ * X.std(axis=0), ridge.coef_, atol=1e-6)
    np.testing.assert_allclose(LikelihoodClassifier(prior="weak").fit(X, y).coef_, ours.coef_)
    with pytest.raises(th.NoMaximumError):
        LikelihoodClassifier(prior=None).fit(X, y)
    assert LikelihoodClassifier(method="firth").fit(X, y).prior_ is None


def test_the_weak_prior_does_not_depend_on_units():
    wide, y, units = RNG.normal(size=(8, 12)), RNG.normal(size=8), np.geomspace(1e-5, 1e5, 12)
    plain, scaled = (LikelihoodRegressor(prior="weak").fit(*data) for data in ((wide, y), (wide * units, 1e4 * y)))
    np.testing.assert_allclose(scaled.coef_ * units / 1e4, plain.coef_, atol=1e-6)
    np.testing.assert_allclose(wide @ plain.coef_ + plain.intercept_, plain.predict(wide), atol=1e-9)


def test_a_fault_in_the_data_is_not_hidden_by_the_prior():
    with pytest.raises(th.DataError, match="poisson must be"):
        LikelihoodRegressor("poisson").fit(X, Y)
    with pytest.raises(th.DataError, match="Did you mean 'weak'"):
        LikelihoodRegressor(prior="week").fit(X, Y)
    with pytest.raises(th.DataError, match=r"Column 1: .*positive"):
        LikelihoodDensity("gamma").fit(np.column_stack([COUNTS + 1, Y]))


def test_grid_search_in_a_pipeline():
    priors = [th.dist("laplace", loc=0, scale=scale) for scale in (1e-4, 1)]
    pipeline = make_pipeline(StandardScaler(), LikelihoodClassifier())
    grid = {"likelihoodclassifier__prior": priors}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, error_score="raise").fit(X, LABELS == "a")
    assert search.best_index_ == 1
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))
    grid = {"family": ["normal", "poisson"]}
    assert GridSearchCV(LikelihoodRegressor(), grid, cv=3).fit(X, COUNTS).best_params_ == {"family": "poisson"}
    grid = {"family": ["normal", "lognormal", "exponential"]}
    assert GridSearchCV(LikelihoodDensity(), grid, cv=3).fit(np.exp(X)).best_params_ == {"family": "lognormal"}


def test_predicted_distribution():
    model = LikelihoodRegressor().fit(X, Y)
    expected = scipy.stats.norm(model.predict(X), np.std(Y - model.predict(X))).ppf(0.9)
    np.testing.assert_allclose(model.predict_distribution(X).ppf(0.9), expected, rtol=1e-8)


def test_densities():
    apart = scipy.stats.norm(X.mean(axis=0), X.std(axis=0)).logpdf(X).sum(axis=1)
    np.testing.assert_allclose(LikelihoodDensity().fit(X).score_samples(X), apart)
    joint = LikelihoodDensity("multivariate_normal").fit(X)
    expected = scipy.stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0)).logpdf(X)
    assert joint.score(X) == pytest.approx(expected.mean())
    np.testing.assert_allclose(joint.sample(20_000, random_state=1).std(axis=0), X.std(axis=0), rtol=0.03)
    chosen = LikelihoodDensity(["normal", "lognormal"]).fit(np.column_stack([X[:, 0], np.exp(X[:, 1])]))
    assert [one.family for one in chosen.fits_] == ["normal", "lognormal"]
    assert chosen.sample(5, random_state=0).shape == (5, 2)


def test_without_the_extra():
    code = (
        "import sys; sys.modules['sklearn'] = None\n"
        "import thetahat\n"
        "assert 'LikelihoodRegressor' not in thetahat.__all__\n"
        "thetahat.LikelihoodRegressor"
    )
    assert (
        'pip install ".[sklearn]"' in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()
    )
