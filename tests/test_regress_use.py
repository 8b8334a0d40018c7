"""Formulas, frames, predictions, robust errors, memory and limits of a regression."""

import pickle
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import thetahat as th
from thetahat.kernels.tiers import compiling


def values(mapping):
    return np.array(list(mapping.values()))


def table(rows=150):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.uniform(1, 3, rows), "k": rng.integers(3, size=rows)})
    frame["g"], frame["firm"] = rng.choice(list("cabd"), rows), rng.integers(12, size=rows)
    frame["y"] = frame.x + (frame.g == "b") + frame.z * rng.normal(size=rows)
    return frame.assign(count=rng.poisson(np.exp(frame.x / 2) * frame.z), sick=np.where(frame.y > 0, "yes", "no"))


@pytest.mark.parametrize("rows", [150, 20_000])
@pytest.mark.parametrize(
    "terms",
    [
        "g * x + np.log(z)",
        "0 + g + x:C(k) + I(z**2)",
        "g:C(k) + z",
        "C(g, Treatment('c')) + C(k, contr.sum) + center(x) + {x * z}",
        "bs(x, df=4) + poly(z, 2):g + C(k, levels=[2, 0, 1])",
    ],
)
def test_names_and_columns_are_formulaics(terms, rows):
    frame = table(rows)
    matrix, fit = formulaic.model_matrix(terms, frame), th.regress(f"y ~ {terms}", frame)
    expected = np.linalg.lstsq(matrix, frame.y)[0]
    assert list(fit.params) == [*matrix.columns, "sigma"]
    assert_allclose(values(fit.params)[:-1], expected, rtol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(frame[7:9]), matrix[7:9] @ expected)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas, dict])
def test_frames_labels_times_and_missing_rows(convert):
    frame = table().assign(when=lambda f: pd.to_datetime((1.7e9 + 1e4 * f.z).round(), unit="s", utc=True))
    frame["seconds"] = (1.7e9 + 1e4 * frame.z).round()
    frame.loc[0, "x"], frame.loc[1, "g"], frame.loc[2, "sick"], frame.loc[3, "y"] = np.nan, None, None, np.nan
    with pytest.warns(th.MissingDataWarning, match="3 rows") as warned:
        fit = th.regress("sick ~ g + x + when", convert(frame), "bernoulli")
    same = th.regress("I(sick == 'yes') ~ g + x + seconds", frame[3:], "bernoulli")
    assert (len(warned), fit.n_missing, fit.n, fit.classes) == (1, 3, 147, ("no", "yes"))
    assert_allclose(values(fit.params), values(same.params))
    assert np.isnan(fit.predict(convert(frame[:4]))).tolist() == [True, True, False, False]
    assert "sick = 'yes'" in fit.summary()
    assert "odds ratio" in fit.summary().replace("_", " ")


def test_names_and_values_are_never_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    frame = table()[["y", "x", "z", "g", "k"]].replace({"g": {"a": code}})
    fit = th.regress("y ~ .", frame.rename(columns={"x": code, "z": "log(`k`) + 1", "k": "1"}))
    assert_allclose(values(fit.params), values(th.regress("y ~ x + z + g + k", frame).params))
    for term in (
        code,
        f"I({code})",
        "I(x.__class__)",
        "np.save('a', x)",
        "log(x, z)",
        f"C(g, {code})",
        "{[c for c in x]}",
    ):
        with pytest.raises(th.DataError):
            th.regress(f"y ~ {term}", frame)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("y ~ xx", "normal", {}, "Unknown column 'xx'"),
        ("y ~ x +* (", "normal", {}, "Cannot read"),
        ("~ x", "normal", {}, "response"),
        ("y ~ log(x)", "normal", {}, r"log\(x\) is undefined in row 1"),
        ("y ~ x", "poisson", {}, "row"),
        ("g ~ x", "normal", {}, "labels"),
        ("g ~ x", "bernoulli", {}, "categorical"),
        ("y ~ x", "categorical", {}, "more than 100 classes"),
        ("y ~ x", "uniform", {}, "end of the possible values"),
        ("y ~ x", "normal", {"link": "logit"}, "probabilities"),
        ("y ~ x", "normal", {"method": "firth"}, "Firth"),
        ("y ~ x", "normal", {"weights": "x"}, "negative"),
        ("y ~ " + "*".join(f"I(x + {j})" for j in range(40)), "normal", {}, "at most 10,000 terms"),
        ("y ~ (x + z + k + firm)**40", "normal", {}, "at most 10,000 terms"),
    ],
)
def test_bad_input(formula, family, options, message):
    with pytest.raises(th.DataError, match=message):
        th.regress(formula, table(), family, **options)


def test_limits_of_size():
    ids = np.arange(300_000)
    frame = {"y": np.sin(ids), "id": ids, "a": ids % 6000, "b": ids % 4999}
    for formula, message in [
        ("C(id)", "100,000 levels"),
        ("C(a)", "limit is 5,000"),
        ("C(a):C(b)", "1,000,000 columns"),
    ]:
        with pytest.raises(th.DataError, match=message):
            th.regress(f"y ~ {formula}", frame)
    with pytest.raises(th.DataError, match="more columns"):
        th.regress_xy(scipy.sparse.eye_array(10, 30), ids[:10])


def test_an_unseen_level_is_an_error():
    fit = th.regress("y ~ g + C(k)", table())
    for new in ({"g": ["a", "e"], "k": [0, 0]}, {"g": ["a", "a"], "k": [0, 7]}):
        with pytest.raises(th.DataError, match="Row 1 has the unseen level"):
            fit.predict(new)


def test_predictions_residuals_and_robust_errors_match_statsmodels():
    import statsmodels.api as sm

    frame = table().assign(exposure=lambda f: np.log(f.z))
    fit = th.regress("count ~ g + x", frame, "poisson", offset="exposure")
    model = smf.glm("count ~ g + x", frame, offset=frame.exposure, family=sm.families.Poisson())
    peer = model.fit(tol=1e-13)
    assert_allclose(fit.predict(frame), peer.fittedvalues)
    assert_allclose(fit.predict(frame, q=[0.1, 0.9]).T, stats.poisson.ppf([[0.1], [0.9]], peer.fittedvalues))
    for kind in ("response", "pearson", "deviance"):
        assert_allclose(fit.residuals(kind), getattr(peer, f"resid_{kind}"), rtol=1e-6)
    share = stats.norm.cdf(fit.residuals("quantile"))
    law = stats.poisson(peer.fittedvalues)
    assert ((law.cdf(frame["count"] - 1) < share) & (share < law.cdf(frame["count"]))).all()
    assert_allclose(values(fit.robust_se()), model.fit(cov_type="HC0").bse, rtol=1e-5)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": frame.firm, "use_correction": False})
    assert_allclose(values(fit.robust_se(frame.firm)), clustered.bse * np.sqrt(12 / 11), rtol=1e-5)
    with pytest.raises(th.DataError, match="offset"):
        fit.predict(frame[["g", "x"]])


def test_prediction_intervals_allow_for_the_estimates_error():
    frame = table(20)
    peer = smf.ols("y ~ x", frame).fit()
    exact = peer.get_prediction(frame).conf_int(obs=True, alpha=0.1)
    assert_allclose(th.regress("y ~ x", frame).predict(frame, "interval", level=0.9), exact)
    known = th.regress("y ~ x", frame, fixed={"sigma": 2}).predict(frame, "interval")
    spread = 2 * np.sqrt(1 + peer.get_influence().hat_matrix_diag)
    assert_allclose(known[:, 1] - peer.fittedvalues, stats.norm.ppf(0.975) * spread, rtol=2e-3)


def test_prediction_intervals_of_counts_are_those_of_the_mixture():
    y = np.array([31, 45, 38, 29])
    found = th.regress("y ~ 1", {"y": y}, "poisson").predict({"y": [0]}, "interval", level=0.9)[0]
    means = y.mean() * np.exp(stats.norm.ppf((np.arange(2000) + 0.5) / 2000) / np.sqrt(y.sum()))
    cdf = stats.poisson.cdf(np.arange(100)[:, None], means).mean(axis=1)
    assert (
        found.tolist() == cdf.searchsorted([0.05, 0.95]).tolist() != stats.poisson.ppf([0.05, 0.95], y.mean()).tolist()
    )


def test_classes_and_trials():
    frame = table()
    fit = th.regress("g ~ 1", frame, "categorical")
    assert_allclose(fit.predict(frame[:1])[0], frame.g.value_counts(normalize=True).sort_index())
    assert fit.predict(frame[:1], "class").tolist() == [frame.g.mode()[0]]
    fit = th.regress("k ~ 1", frame, "binomial", trials=2)
    assert_allclose([fit.predict(frame[:1]), 2 * fit.predict(frame[:1], trials=1)], frame.k.mean())


def test_a_batch_of_responses_is_fitted_like_each_alone():
    from thetahat.solve.estimates import estimates
    from thetahat.solve.search import find

    frame = table()
    fit = th.regress("z ~ g + x", frame, "gamma")
    (batch,) = fit.model.simulations(fit.estimates.theta[0], 0, np.random.default_rng(0), 3)
    for y, found in zip(batch.sample.x.reshape(3, -1), estimates(batch, find(batch)).values, strict=True):
        assert_allclose(found, values(th.regress("z ~ g + x", frame.assign(z=y), "gamma").params), rtol=1e-7)


@pytest.mark.parametrize(
    ("order", "missing", "shape"),
    [("C", False, (10_000, 300)), ("F", False, (100_000, 30)), ("C", True, (100_000, 30))],
)
@pytest.mark.filterwarnings("ignore::thetahat.MissingDataWarning")
def test_x_is_neither_copied_nor_changed_and_a_later_change_is_caught(order, missing, shape):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=shape), order=order)
    y = 1.0 * (rng.logistic(size=len(X)) < X[:, 0])
    X[5, 1] = np.nan if missing else 0
    X.flags.writeable = False
    with compiling("always"):  # so that nothing is imported or compiled below
        th.regress_xy(X, y, "bernoulli")
    tracemalloc.start()
    fit = th.regress_xy(X, y, "bernoulli")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert (fit.n_missing, len(fit.residuals())) == (missing, len(X) - missing)
    before, X.flags.writeable = fit.predict(X[:3]), True
    X[7, 1] += 1e-3
    for question in (fit.residuals, fit.robust_se, lambda: fit.ci(method="profile", names="x0")):
        with pytest.raises(th.DataError, match="changed since the fit"):
            question()
    assert_allclose(fit.predict(X[:3]), before)


def test_a_null_in_an_arrow_dictionary_column_of_x_is_missing():
    import pyarrow as pa

    X = pa.table({"a": pa.array([1.0, None, 2, 4, 5]).dictionary_encode()})
    with pytest.warns(th.MissingDataWarning):
        fit = th.regress_xy(X, [1, 50, 3, 2, 6], "normal")
    assert list(fit.params.values())[:2] == pytest.approx(np.polyfit([1, 2, 4, 5], [1, 3, 2, 6], 1)[::-1])
