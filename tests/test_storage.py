"""Fits are saved, pickled and opened again, and what release 0.2.0 stored still opens."""

import datetime
import decimal
import functools
import itertools
import json
import pickle
import pickletools
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from stored_cases import CASES, FRAME, GAPS, LIVES, LONG, NOISE, X, answers

import thetahat as th

RELEASED = zipfile.ZipFile(Path(__file__).parent / "stored" / "0.2.0.zip")
EXPECTED = json.loads(RELEASED.read("expected.json"))
FITS = [name for name in CASES if f"{name}.json" in RELEASED.namelist()]


@pytest.fixture
def opened(tmp_path):
    def load(content, **options):
        (tmp_path / "file").write_bytes(content)
        return th.load(tmp_path / "file", **options)

    return load


@functools.cache
def made(name):
    with warnings.catch_warnings(action="ignore", category=th.MissingDataWarning):
        return CASES[name].make(th)


def assert_same(found, expected, rtol=1e-8):
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        tolerance = 1e-5 if key == "profile" else rtol  # the search for an end stops within that
        assert_allclose(found[key], np.array(value, dtype=float), rtol=tolerance, atol=1e-12, err_msg=key)


def reopened(fit, tmp_path, data):
    fit.save(tmp_path / "fit.json", data=data)
    return th.load(tmp_path / "fit.json")


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_of_release_0_2_0_gives_the_answers_that_it_gave(name, opened):
    old = opened(RELEASED.read(f"{name}.pkl"))
    assert_same(answers(old, CASES[name]), EXPECTED[name])
    assert_same(answers(pickle.loads(pickle.dumps(old)), CASES[name]), EXPECTED[name])


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_names_no_internal_module(name, opened):
    stored = pickle.dumps(made(name), protocol=2)
    names = [argument for operation, argument, _ in pickletools.genops(stored) if operation.name == "GLOBAL"]
    assert not [name for name in names if name.startswith("thetahat.")]
    expected = answers(made(name), CASES[name])
    assert_same(answers(pickle.loads(stored), CASES[name]), expected)
    assert_same(answers(opened(pickle.dumps(made(name), protocol=5)), CASES[name]), expected)


@pytest.mark.parametrize("name", [name for name in FITS if CASES[name].has_rows])
def test_with_its_rows_a_saved_fit_does_everything(name, tmp_path):
    fit = made(name)
    whole = reopened(fit, tmp_path, data=True)
    assert_same(answers(whole, CASES[name]), answers(fit, CASES[name]))
    assert whole.to_dict() == fit.to_dict()
    assert whole.summary() == fit.summary()


def ends(intervals):
    return np.concatenate([np.ravel(pair) for pair in intervals.values()])


@pytest.mark.parametrize("name", FITS)
def test_without_rows_a_saved_fit_predicts_and_keeps_its_intervals(name, tmp_path):
    fit, case = made(name), CASES[name]._replace(has_rows=False)
    small = reopened(reopened(fit, tmp_path, data=False), tmp_path, data=False)
    assert_same(answers(small, case), answers(fit, case))
    assert small.to_dict() == fit.to_dict()
    assert small.summary().splitlines()[0] == fit.summary().splitlines()[0]
    if name == "wide":
        return
    assert "No intervals" not in small.summary()
    assert_allclose(ends(small.ci()), ends(fit.ci()), rtol=1e-6)
    assert small.ci().method == fit.ci().method
    if fit.status == "interior" and name != "lasso":
        assert_allclose(ends(small.ci(0.8, "wald")), ends(fit.ci(0.8, "wald")), rtol=1e-7)
    if case.new is not None and fit.family != "categorical":
        assert_allclose(small.predict(case.new, "interval"), fit.predict(case.new, "interval"), rtol=1e-7)


@pytest.mark.parametrize("name", FITS)
def test_json_of_format_1(name, opened):
    old = json.loads(RELEASED.read(f"{name}.json"))
    fit = opened(RELEASED.read(f"{name}.json"))
    again = pickle.loads(pickle.dumps(fit)).to_dict()
    for key in ("family", "method", "status", "params", "n", "n_missing", "fixed", "prior", "loglik"):
        assert again[key] == old[key]
    assert_allclose(*(np.array([one["aic"], one["bic"]], float) for one in (again, old)))
    assert_allclose(*(ends(one["se"]).astype(float) for one in (again, old)))
    assert "No intervals" not in fit.summary()


@pytest.mark.parametrize("name", [name for name in RELEASED.namelist() if name.endswith(".joblib")])
def test_joblib_files_of_release_0_2_0(name, opened):
    case = name.removesuffix(".joblib")
    assert_same(answers(opened(RELEASED.read(name)), CASES[case]), EXPECTED[case])


@pytest.mark.parametrize("name", ["sample", "one call", "linear", "dask", "estimator pipeline"])
def test_pickle_itself_points_to_load(name):
    with pytest.raises(th.DataError, match=r"th\.load"):
        pickle.loads(RELEASED.read(f"{name}.pkl"))


def test_an_old_softmax_keeps_its_prior_on_the_contrasts(opened, tmp_path):
    old = reopened(opened(RELEASED.read("softmax prior.pkl")), tmp_path, data=True)
    by_name = {name: th.dist("normal", mu=0, sigma=0.3) for name in old.names if "Intercept" not in name}
    same = th.regress("kind ~ x + z", FRAME, "categorical", prior=by_name)
    assert old.params == pytest.approx(same.params) != made("softmax prior").params
    assert_allclose(ends(old.ci(method="profile")), ends(same.ci(method="profile")), rtol=1e-5)


def test_a_function_is_run_only_on_trust(opened):
    content = RELEASED.read("maximize.pkl")
    with pytest.raises(th.DataError, match="trusted=True"):
        opened(content).ci(method="profile")
    expected = ends(made("maximize").ci(method="profile"))
    assert_allclose(ends(opened(content, trusted=True).ci(method="profile")), expected, rtol=1e-5)


def test_containers_and_searches(opened):
    from sklearn.model_selection import GridSearchCV

    stored = opened(pickle.dumps({"fits": [made("sample")] * 2, "when": datetime.date(2030, 1, 1)}, protocol=0))
    assert stored["fits"][0] is stored["fits"][1] and stored["fits"][0].params == made("sample").params
    search = GridSearchCV(th.LikelihoodRegressor(), {"fit_intercept": [True, False]}, cv=2).fit(X, LIVES)
    with pytest.raises(th.DataError, match="trusted=True"):
        opened(pickle.dumps(search))
    assert_allclose(opened(pickle.dumps(search), trusted=True).predict(X), search.predict(X))
    density = th.LikelihoodDensity(stats.logistic, prior={"loc": stats.norm(0, 2)}).fit(X[:, :1])
    again = opened(pickle.dumps(density))
    assert again.family is stats.logistic and again.prior["loc"].std() == 2


@pytest.mark.parametrize("name", [name for name in FITS if "edge" not in name and "splin" not in name])
def test_no_row_leaks(name, tmp_path):
    if (fit := made(name)).status == "interior" and name != "corner":
        fit.save(tmp_path / "fit.json")
        text = (tmp_path / "fit.json").read_text()
        assert not [value for value in (*LIVES, *NOISE, *X.ravel(), *FRAME["y"]) if f"{abs(value)}"[:11] in text]
    else:
        assert fit.status == "boundary" or fit.family == "laplace"  # whose estimate may be an observation


NEEDS_ROWS = {
    "profile": lambda fit: fit.ci(method="profile"),
    "bootstrap": lambda fit: fit.ci(method="bootstrap", reps=99),
    "gof": lambda fit: fit.gof(reps=99),
    "robust": lambda fit: fit.robust_se(),
    "residuals": lambda fit: fit.residuals(),
    "fitted": lambda fit: fit.predict(),
    "bias": lambda fit: fit.bias_corrected(),
    "curve": lambda fit: fit.profile(fit.names[0]),
    "used": lambda fit: fit.used,
    "save": lambda fit: fit.save("never.json", data=True),
}


@pytest.mark.parametrize("question", NEEDS_ROWS)
@pytest.mark.parametrize("name", ["truncated", "scipy", "survival", "softmax"])
def test_what_needs_the_rows_is_refused(name, question, tmp_path):
    with pytest.raises(th.DataError, match=r"rows|Only a regression"):
        NEEDS_ROWS[question](reopened(CASES[name].make(th), tmp_path, data=False))


def test_intervals_that_were_found_are_kept(tmp_path):
    fit = th.fit(LIVES, "weibull")
    drawn, profiled = fit.ci(method="bootstrap", reps=99), fit.ci(0.8, "profile", names="shape")
    small = reopened(fit, tmp_path, data=False)
    assert small.ci(method="bootstrap", reps=99) == drawn and small.ci(0.8, "profile", names="shape") == profiled
    assert small.ci(0.9).method == {"shape": "wald", "scale": "wald"}
    assert small.quantile(0.9).low == pytest.approx(fit.quantile(0.9, method="wald").low)
    with pytest.raises(th.DataError, match="needs the rows"):
        small.ci(method="bootstrap", reps=99, seed=1)
    with pytest.raises(th.DataError, match="needs the rows"):
        th.lr_test(reopened(th.fit(NOISE**2, "exponential"), tmp_path, data=False), small)


def test_format_1_does_not_pretend_to_know_correlations(opened):
    fit, whole = opened(RELEASED.read("sample.json")), made("sample")
    assert_allclose(ends(fit.ci()), ends(whole.ci(method="wald")))
    assert fit.distribution.ppf(0.9) == pytest.approx(whole.distribution.ppf(0.9))
    assert np.isnan(fit.cov[0, 1])
    for question in (lambda: fit.derived("shape / rate"), lambda: fit.quantile(0.9), fit.predict):
        with pytest.raises(th.DataError, match="format 1"):
            question()


@pytest.mark.parametrize("data", [False, True])
@pytest.mark.parametrize("formula", ["y ~ t", "y ~ year + I(year**2) + I(year**3)"])
@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_far_and_nearly_dependent_columns_keep_their_digits(formula, family, data, tmp_path):
    rng = np.random.default_rng(0)
    rows = {"t": 1.7e9 + rng.random(200) * 100, "year": 2000 + rng.random(200) * 20, "y": rng.standard_t(3, 200)}
    fit, new = th.regress(formula, rows, family), {name: column[:3] for name, column in rows.items()}
    found, expected = (one.quantile(0.9, method="wald", at=new) for one in (reopened(fit, tmp_path, data), fit))
    assert_allclose([found.value, found.se], [expected.value, expected.se], rtol=1e-5)


def test_labels_of_every_type(tmp_path, opened):
    columns = {
        "bins": pd.cut(LIVES, [0, 5, 10, np.inf]),
        "month": pd.PeriodIndex(np.resize(["2020-01", "2020-02", "2020-03"], 40), freq="M"),
        "week": pd.PeriodIndex(np.resize(["2020-01-01", "2020-02-01"], 40), freq="W-WED"),
        "quarter": pd.PeriodIndex(np.resize(["2020Q1", "2020Q3"], 40), freq="Q-MAR"),
        "wait": pd.to_timedelta(np.resize([1, 2], 40), "h"),
    }
    for name, column in columns.items():
        frame = pd.DataFrame({name: column, "y": NOISE})
        fit = th.regress(f"y ~ C({name})", frame)
        assert_allclose(reopened(fit, tmp_path, data=False).predict(frame), fit.predict())
        assert_allclose(opened(pickle.dumps(fit)).predict(frame), fit.predict())
    fit = th.fit([(1, "a"), decimal.Decimal("1.50"), b"x", 2.5, np.inf, "$type"], "categorical")
    assert reopened(fit, tmp_path, data=False).params == fit.params
    with pytest.raises(th.DataError, match="JSON cannot hold"):
        th.fit([range(1), range(2)], "categorical").save(tmp_path / "fit.json")
    assert th.load(tmp_path / "fit.json").params == fit.params  # the earlier file is untouched


def test_notes_and_the_pairing_of_rows_survive(tmp_path):
    twin = th.fit([-5, -5.1, -4.9, 5, 5.1, 4.8], "cauchy", fixed={"scale": 0.5})
    rounded = th.compare(np.round(LIVES), ["weibull", "gamma"]).best
    assert "second peak" in twin.notes[0] and "rounded" in rounded.notes[0]
    for fit, data in itertools.product((twin, rounded), (False, True)):
        assert reopened(fit, tmp_path, data).notes == fit.notes
    fit = made("linear")
    whole = reopened(fit, tmp_path, data=True)
    assert whole.robust_se(GAPS["k"]) == pytest.approx(fit.robust_se(GAPS["k"]))
    assert_allclose(whole.residuals(aligned=True), fit.residuals(aligned=True))
    with pytest.raises(th.DataError, match="paired in two ways"):
        whole.robust_se(GAPS["k"][::-1])


def test_a_changed_matrix_is_not_stored_as_the_rows(tmp_path):
    matrix = LONG.copy()
    fit = th.regress_xy(matrix, np.resize(NOISE, len(matrix)))
    matrix[0] = 9
    with pytest.raises(th.DataError, match="changed"):
        fit.save(tmp_path / "fit.json", data=True)
    copy = pickle.loads(pickle.dumps(fit))
    assert_allclose(copy.predict(X), fit.predict(X))
    with pytest.raises(th.DataError, match="needs the rows"):
        copy.residuals()


def test_a_fitted_distribution_keeps_its_labels_and_rows(tmp_path):
    fit = th.fit([1, 2, 2, 2], "bernoulli")
    for distribution in (pickle.loads(pickle.dumps(fit.distribution)), reopened(fit, tmp_path, False).distribution):
        assert distribution.pdf(2) == 0.75
    by_row = pickle.loads(pickle.dumps(made("offset").predict(FRAME, "distribution")))
    with pytest.raises(th.DataError, match="paired in two ways"):
        by_row.logpdf(FRAME["count"][::-1])


def test_another_process_gets_no_stand_in_for_the_rows(tmp_path):
    for fit in (reopened(made("offset"), tmp_path, data=False), made("dask regression"), made("dask")):
        with pytest.raises(th.DataError, match="rows"):
            pickle.dumps(fit.model)
