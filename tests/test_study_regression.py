"""Studies of regressions, against the closed forms of least squares and ridge, and against single fits."""

import numpy as np
import pytest
from test_study import agrees

import thetahat as th

rng = np.random.default_rng(0)
X = rng.normal(size=(25, 4)) @ rng.normal(size=(4, 4)) + 3
BETA = np.array([1.0, -0.5, 0.0, 0.8])
PARAMS = {**{f"x{j}": value for j, value in enumerate(BETA)}, "sigma": 2.0}
GRID = {"x": np.linspace(-1, 1, 20)}


def ridge(penalty, sigma=2.0):
    return th.estimator(
        fixed={"sigma": sigma}, prior=th.dist("normal", mu=0, sigma=sigma / penalty**0.5), interval=None
    )


def smoother(matrix, penalty):
    return np.linalg.solve(matrix.T @ matrix + penalty * np.eye(matrix.shape[1]), matrix.T)


def test_ridge_coefficients():
    estimators = {0: th.estimator(), 3: ridge(3), 40: ridge(40)}
    study = th.study(th.design(X, params=PARAMS, intercept=False), "x1", reps=10_000, estimators=estimators)
    for row in study.to_dicts():
        weights = smoother(X, row["estimator"])[1]
        agrees(row, bias=weights @ X @ BETA - BETA[1], variance=4 * weights @ weights)
        assert row["cramer_rao"] == pytest.approx(4 * np.linalg.inv(X.T @ X)[1, 1])
    agrees(study.to_dicts()[0], coverage=0.95)


@pytest.mark.parametrize("rows", [25, 3])  # with 3 the columns outnumber the rows
def test_ridge_predictions(rows):
    new, old = np.random.default_rng(1).normal(size=(7, 4)), X[:rows]
    estimators = {3: ridge(3), 40: ridge(40), "mine": lambda y, axis: y @ (new @ smoother(old, 40)).T}
    study = th.study(th.design(old, params=PARAMS, intercept=False), at=new, reps=6000, estimators=estimators)
    for row in study.to_dicts()[:2]:
        weights = new @ smoother(old, row["estimator"])
        bias, variance = weights @ old @ BETA - new @ BETA, 4 * (weights**2).sum(axis=1)
        agrees(row, bias_squared=np.mean(bias**2), variance=variance.mean(), mse=np.mean(bias**2 + variance))
        assert row["error"] == pytest.approx(row["bias_squared"] + row["variance"] + 4)
        for point in study.points.to_dicts():
            if point["estimator"] == row["estimator"]:
                agrees(point, bias=bias[point["point"]], variance=variance[point["point"]])
    assert study.estimates[1] == pytest.approx(study.estimates[2], abs=1e-7)
    squares = ((study.estimates[0] - study.truths[0]) ** 2).mean(axis=1)
    assert study["mse_mcse"][0] == pytest.approx(squares.std(ddof=1) / 6000**0.5)


def test_polynomial_degrees_trade_bias_for_variance():
    truth = th.design("y ~ sin(3 * x)", GRID, params={"Intercept": 0, "sin(3 * x)": 2, "sigma": 0.5})
    estimators = {degree: th.estimator(formula=f"y ~ poly(x, {degree})", interval=None) for degree in (1, 3, 9)}
    study, curve = th.study(truth, at=GRID, reps=3000, estimators=estimators), 2 * np.sin(3 * GRID["x"])
    for row in study.to_dicts()[:2]:
        fitted = np.polynomial.Polynomial.fit(GRID["x"], curve, row["estimator"])(GRID["x"])
        agrees(row, bias_squared=np.mean((fitted - curve) ** 2))
    for row in study.to_dicts():
        agrees(row, variance=0.25 * (row["estimator"] + 1) / 20)
    assert list(study.comparisons["better"]) == [3, 9, 3]


def test_sizes_repeat_the_design_and_a_grid_varies_the_truth():
    truth = th.design("~ x", {"x": [-1.0, 1.0]}, params={"Intercept": 5, "x": 1, "sigma": 1})
    study = th.study(truth, "x", [4, 40], grid={"sigma": [1, 3]}, reps=2000, interval_reps=0)
    for row in study.to_dicts():
        agrees(row, bias=0, variance=row["true_sigma"] ** 2 / row["n"], efficiency=1)


@pytest.mark.parametrize(
    ("family", "params", "options", "censor"),
    [
        ("bernoulli", {"x": 5}, {}, None),
        ("bernoulli", {"x": 5}, {"method": "firth"}, None),
        ("poisson", {"x": 1}, {"prior": th.dist("laplace", loc=0, scale=0.3)}, None),
        ("weibull", {"x": 1, "shape": 2}, {}, 1.2),
    ],
)
def test_each_replicate_is_what_th_regress_gives(family, params, options, censor):
    ends = []

    def single(y, event):
        fit = th.regress("y ~ x", {**GRID, "y": y}, family, event=event if censor else None, **options)
        ends.append(fit.ci(method="wald", names="x")["x"] if "prior" not in options else (0, 0))
        return fit.params["x"]

    truth = th.design("y ~ x", GRID, family, params={"Intercept": 0, **params})
    batch = th.estimator(interval=None if "prior" in options else "wald", **options)
    study = th.study(truth, "x", reps=60, censor=censor, estimators={"batch": batch, "single": single})
    assert study.estimates[0] == pytest.approx(study.estimates[1], rel=1e-6, abs=1e-8)
    assert set(study.failures["reason"]) == (
        {"no_maximum", "NoMaximumError"} if family == "bernoulli" and not options else set()
    )
    if "prior" not in options:
        assert study["width"][0] == pytest.approx(np.diff(ends).mean(), rel=1e-5)


def test_noise_follows_the_family():
    truth = th.design("~ x", GRID, "binomial", trials=5, params={"Intercept": 0, "x": 1})
    points = th.study(truth, at={"x": [0.0, 1.0]}, reps=50).points
    chance = 1 / (1 + np.exp([0, -1]))
    assert points["target_value"] == pytest.approx(5 * chance)
    assert points["noise"] == pytest.approx(5 * chance * (1 - chance))


def test_softmax():
    params = {"b:Intercept": 0, "b:x": 1, "c:Intercept": 0.5, "c:x": -1}
    truth = th.design("~ x", GRID, "categorical", classes=["a", "b", "c"], params=params)
    agrees(th.study(truth, "c:x", 2000, reps=200, interval_reps=0).to_dicts()[0], bias=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"Intercept": 0, "sigma": 1}}, "needs a true value for x"),
        ({"params": {"Intercept": 0, "x": 1, "sigma": -1}}, "must be positive"),
        ({"params": {"intercept": 0, "x": 1, "sigma": 1}}, "Did you mean 'Intercept'"),
        ({"params": [0, 1, 1]}, "params is a dict"),
        ({"data": {"x": [1, np.nan, 2]}}, "Row 1 of the design"),
        ({"data": None}, "formula and its data"),
        ({"family": "categorical"}, "needs classes"),
        ({"family": "poisson", "link": "identity", "params": {"Intercept": 0, "x": 1}}, "make mu -1 in row 0"),
    ],
)
def test_bad_designs(options, message):
    with pytest.raises(th.DataError, match=message):
        th.design("y ~ x", **{"data": GRID, "params": {"Intercept": 0, "x": 1, "sigma": 1}, **options})
