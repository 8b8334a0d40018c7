"""Fits of Dask collections. The reference is the same fit in memory, which other tests check against algebra."""

import pickle
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from dask.callbacks import Callback

import thetahat as th
from thetahat.integrations.dask import pilot

N = 12_000
RNG = np.random.default_rng(5)
CHUNKS = (0, 1, 2999, 0, 5000, 3997, 3, 0)


def _frame():
    x, z, life = RNG.normal(size=N), RNG.normal(size=N), RNG.weibull(1.7, N)
    frame = pd.DataFrame({"x": x, "z": z, "site": RNG.choice(list("bcd"), N), "w": RNG.integers(0, 4, N) * 1.0})
    frame["time"], frame["event"] = life * np.exp(0.3 * x) + 0.05, RNG.random(N) < 0.7
    frame["normal"] = 2 + x - z + RNG.normal(size=N) * np.exp(0.2 * z)
    frame["count"] = RNG.negative_binomial(4, 4 / (4 + np.exp(1 + 0.4 * x)))
    frame["yes"] = (RNG.logistic(size=N) < x - 0.5 * z) * 1
    frame["trials"] = RNG.integers(1, 9, N)
    frame["hits"] = RNG.binomial(frame.trials, RNG.beta(2, 3, N))
    frame["label"] = np.array(list("pqr"))[(np.c_[0 * x, x, z] + RNG.gumbel(size=(N, 3))).argmax(axis=1)]
    return frame.sort_values("time", ignore_index=True)


FRAME = _frame()


def spread(frame):
    """In uneven partitions, some of them empty."""
    ends = np.cumsum([0, *CHUNKS])
    return dd.from_map(lambda i: frame.iloc[ends[i] : ends[i + 1]], range(len(CHUNKS)), meta=frame.iloc[:0])


def chunked(values):
    values = np.asarray(values)
    return da.from_array(values, chunks=(CHUNKS, *[2] * (values.ndim - 1)))


class Passes(Callback):
    count = 0

    def _start(self, graph):
        self.count += 1


@pytest.fixture(autouse=True)
def small_pilot(monkeypatch):
    """So that the pilot holds a small share of these rows, as it does of large data."""
    monkeypatch.setattr(pilot, "ROWS", 2048)


def assert_same(found, expected):
    assert (found.status, found.n_missing, found.names) == (expected.status, expected.n_missing, expected.names)
    assert found.n == pytest.approx(expected.n, rel=1e-12)
    assert found.loglik == pytest.approx(expected.loglik, rel=1e-10)
    ours, theirs = found.estimates, expected.estimates
    finite = np.isfinite(theirs.values)
    np.testing.assert_array_equal(ours.values[~finite], theirs.values[~finite])
    room = 1e-6 * np.nan_to_num(theirs.se) + 1e-14 * np.abs(theirs.values)
    assert (np.abs(ours.values[finite] - theirs.values[finite]) <= room[finite]).all()
    np.testing.assert_allclose(ours.se, theirs.se, rtol=1e-5)


def same_fit(call, frame=FRAME):
    found = call(spread(frame))
    assert_same(found, call(frame))
    return found


def same_error(kind, call, frame):
    with pytest.raises(kind) as found:
        call(spread(frame))
    with pytest.raises(kind) as expected:
        call(frame)
    assert getattr(found.value, "row", None) == getattr(expected.value, "row", None)
    return str(found.value), str(expected.value)


def changed(column, rows, value):
    frame = FRAME.astype({column: object if isinstance(value, str) else float})
    frame.loc[rows, column] = value
    return frame


GAMMA = th.dist("gamma", shape=30, rate=10)
FITS = {
    **{name: lambda d, f=name: th.fit(d.time, f) for name in ("gamma", "weibull", "gev", "uniform", "pareto", "gpd")},
    **{name: lambda d, f=name: th.fit(d.normal, f) for name in ("normal", "cauchy", "student_t")},
    **{name: lambda d, f=name: th.fit(d["count"], f) for name in ("negative_binomial", "zero_inflated_poisson")},
    "offset": lambda d: th.fit(d.normal + 1e9, "normal"),
    "close together": lambda d: th.fit(d.time + 1e4, "lognormal"),
    "limit": lambda d: th.fit(d.yes, "negative_binomial"),
    "edge": lambda d: th.fit(d.yes * 0, "bernoulli"),
    "weights": lambda d: th.fit(d.time, "weibull", weights=d.w),
    "trials": lambda d: th.fit(d.hits, "beta_binomial", trials=d.trials),
    "fixed": lambda d: th.fit(d.normal, "laplace", fixed={"loc": 2}),
    "prior": lambda d: th.fit(d.time, "weibull", prior={"shape": GAMMA}),
    "right": lambda d: th.fit(th.Censored.right(d.time, d.event), "weibull", truncation=(d.time / 3, None)),
    "left": lambda d: th.fit(th.Censored.left(d.normal, d.event), "normal"),
    "interval": lambda d: th.fit(th.Censored(d.time // 1, d.time // 1 + 1), "weibull"),
    "censored edge": lambda d: th.fit(th.Censored.right(d.time, d.time < 2), "pareto"),
    "truncated counts": lambda d: th.fit(d["count"] + 1, "poisson", truncation=(1, None)),
    "categorical": lambda d: th.fit(d.label, "categorical", weights=d.w),
    "categories": lambda d: th.fit(d.label, "categorical", categories=list("rqps")),
    "multivariate": lambda d: th.fit(d[["x", "normal", "time"]], "multivariate_normal", weights=d.w),
}


def assert_prints_alike(copy, found):
    """A pickled fit can make no pass, so it lacks only the profile intervals."""
    if "profile" in str(found):
        assert str(copy).splitlines()[0] == str(found).splitlines()[0]
        assert "95% intervals" in str(copy) and "No intervals" not in str(copy)
    else:
        assert str(copy) == str(found)


@pytest.mark.parametrize("case", FITS)
def test_fit_equals_the_fit_in_memory(case):
    found = same_fit(FITS[case])
    assert_prints_alike(pickle.loads(pickle.dumps(found)), found)


def test_arrays_with_other_chunks_and_a_column_in_memory():
    x, w, event = FRAME.time.to_numpy(), FRAME.w.to_numpy(), FRAME.event.to_numpy()
    found = th.fit(th.Censored.right(chunked(x), da.from_array(event, chunks=700)), "weibull", weights=w)
    assert_same(found, th.fit(th.Censored.right(x, event), "weibull", weights=w))
    lazy = chunked(x)
    assert_same(th.fit(lazy[lazy > 1], "gamma"), th.fit(x[x > 1], "gamma"))


@pytest.mark.parametrize(
    ("case", "most"),
    [
        *((name, 1) for name in ("normal", "gamma", "uniform", "pareto", "negative_binomial", "offset", "trials")),
        *((name, 1) for name in ("interval", "truncated counts", "categorical", "multivariate")),
        *((name, 5) for name in ("weibull", "gev", "cauchy", "right")),
    ],
)
def test_passes_are_few_and_printing_takes_none(case, most):
    with Passes() as passes:
        str(FITS[case](spread(FRAME)))
    assert 1 <= passes.count <= most


def test_missing_values_are_counted_with_one_warning():
    frame = changed("time", [0, 7, 9000, N - 3, N - 2, N - 1], np.nan)
    frame.loc[[7, 8], "w"] = np.nan
    for call in (
        lambda d: th.fit(d.time, "weibull", weights=d.w),
        lambda d: th.regress("normal ~ time", d, weights="w"),
    ):
        with pytest.warns(th.MissingDataWarning, match="^7 rows") as caught:
            found = call(spread(frame))
        assert len(caught) == 1
        with pytest.warns(th.MissingDataWarning):
            assert_same(found, call(frame))


@pytest.mark.parametrize(
    ("column", "value", "call"),
    [
        ("time", -1.0, lambda d: th.fit(d.time, "weibull")),
        ("time", np.inf, lambda d: th.compare(d.time)),
        ("time", "late", lambda d: th.fit(d.time, "weibull")),
        ("count", 2.5, lambda d: th.fit(d["count"], "poisson")),
        ("w", -1.0, lambda d: th.fit(d.time, "gamma", weights=d.w)),
        ("event", 2.0, lambda d: th.fit(th.Censored.right(d.time, d.event), "weibull")),
        ("x", np.inf, lambda d: th.regress("normal ~ x", d)),
        ("x", np.inf, lambda d: th.regress_xy(d[["z", "x"]], d.normal)),
        ("time", -1.0, lambda d: th.regress("normal ~ log(time)", d)),
        ("count", -1.0, lambda d: th.regress("count ~ x", d, "poisson")),
        ("yes", 0.5, lambda d: th.regress("yes ~ x", d, "bernoulli")),
    ],
)
def test_a_bad_value_is_named_by_its_row_in_the_whole(column, value, call):
    with dask.config.set({"dataframe.convert-string": False}):
        found, _ = same_error(th.DataError, call, changed(column, [8123, 9001], value))
    assert "ow 8123" in found


def test_no_maximum_and_nothing_to_fit():
    found, _ = same_error(th.NoMaximumError, lambda d: th.fit(d.x * 0 + 3, "normal"), FRAME)
    assert f"all {N} values equal 3" in found
    found, _ = same_error(th.NoMaximumError, lambda d: th.fit(th.Censored.right(d.time, 0), "exponential"), FRAME)
    assert "every observation is right-censored" in found
    assert "nothing to fit" in same_error(th.DataError, lambda d: th.fit(d.x * np.nan, "normal"), FRAME)[0]
    assert "nothing to fit" in same_error(th.DataError, lambda d: th.fit(d.x[d.x > 99], "normal"), FRAME)[0]


def test_compare_ranks_alike_and_families_share_passes():
    families = ["normal", "gamma", "weibull", "gev", "loglogistic", "gumbel", "beta"]
    with Passes() as passes:
        found = th.compare(spread(FRAME).time, families)
    expected = th.compare(FRAME.time, families)
    assert list(found["family"]) == list(expected["family"])
    assert list(found["status"]) == list(expected["status"])
    np.testing.assert_allclose(found["aic"], expected["aic"], rtol=1e-10)
    assert passes.count <= 5
    found, expected = th.compare(spread(FRAME)["count"]), th.compare(FRAME["count"])
    assert (list(found["family"]), found.notes) == (list(expected["family"]), expected.notes)


def test_groups_equal_those_in_memory():
    frame = changed("time", [17, 9000], np.nan)
    frame["key"] = np.arange(N) % 40 + 100 * (np.arange(N) == N - 1)
    frame.loc[5000, "time"] = -2
    for call in (
        lambda d: th.fit_groups(d.time, "gamma", by=d.key, weights=d.w + 1),
        lambda d: th.fit_groups(th.Censored.right(d.time, d.event), "weibull", by=d[["site", "yes"]], trials=None),
    ):
        with pytest.warns(th.MissingDataWarning, match="^2 rows") as caught:
            found = call(spread(frame)).to_pandas()
        assert len(caught) == 1
        with pytest.warns(th.MissingDataWarning):
            expected = call(frame).to_pandas()
        pd.testing.assert_frame_equal(found.drop(columns="reason"), expected.drop(columns="reason"), rtol=1e-7)
        assert found.reason.str.contains("row 5000 ").sum() == 1


def _rare():
    """A level, a class and a nonzero value that are each in a few rows of one partition."""
    frame = FRAME.assign(spike=0.0, cell=np.arange(N) % 2 * 1.0, answer=np.where(FRAME.yes, "yes", "no"))
    frame.loc[9101:9108, "site"], frame.loc[4001:4009, "label"], frame.loc[5003:5012, "spike"] = "a", "o", 1.0
    frame["almost"] = frame.x + frame.z + np.isin(np.arange(N), [4444, 7777])
    return frame


RARE = _rare()
NORMAL, LAPLACE = th.dist("normal", mu=0, sigma=0.05), th.dist("laplace", loc=0, scale=0.005)
REGRESSIONS = {
    "linear": lambda d: th.regress("normal ~ x + I(z + 1e8) + site + spike", d),
    "logistic": lambda d: th.regress("yes ~ x + z", d, "bernoulli"),
    "rare": lambda d: th.regress("answer ~ x + site + spike", d, "bernoulli"),
    "crossed": lambda d: th.regress("normal ~ site * C(cell) + I(site == 'a'):x", d, weights="trials"),
    "almost collinear": lambda d: th.regress("normal ~ x + z + almost", d),
    "scaled": lambda d: th.regress("count ~ scale(time) + center(x):standardize(z)", d, "poisson"),
    "offset": lambda d: th.regress("count ~ x", d, "negative_binomial", offset=d.z / 9, weights="w"),
    "trials": lambda d: th.regress("hits ~ x", d, "binomial", trials="trials", link="probit"),
    "softmax": lambda d: th.regress("label ~ x + z", d, "categorical"),
    "spread": lambda d: th.regress("normal ~ x + z", d, formulas={"sigma": "~ z"}),
    "censored": lambda d: th.regress("time ~ x", d, "weibull", event="event", truncation=(0.01, None)),
    "edge": lambda d: th.regress("time ~ x", d, "pareto"),
    "fixed": lambda d: th.regress("yes ~ x + z", d, "bernoulli", fixed={"z": -0.4}),
    "ridge": lambda d: th.regress("yes ~ x + z + site", d, "bernoulli", prior=NORMAL),
    "lasso": lambda d: th.regress("yes ~ x + z + time + site", d, "bernoulli", prior=LAPLACE),
    "firth": lambda d: th.regress("I((x > 9) | (spike > 0) | (yes > 0)) ~ x + spike", d, "bernoulli", method="firth"),
    "matrix": lambda d: th.regress_xy(d[["x", "z"]], d.normal, modelled=["sigma"], weights=d.w),
    "censored matrix": lambda d: th.regress_xy(d[["x"]], th.Censored.right(d.time, d.event), "lognormal"),
}


@pytest.mark.parametrize("case", REGRESSIONS)
def test_regression_equals_the_one_in_memory(case):
    found, expected = (REGRESSIONS[case](data) for data in (spread(RARE), RARE))
    assert_same(found, expected)
    copy = pickle.loads(pickle.dumps(found))
    assert_prints_alike(copy, found)
    new = RARE[["x", "z"] if case == "matrix" else ["x"] if "matrix" in case else RARE.columns].iloc[9100:9104]
    extra = {"offset": 0} if case == "offset" else {}
    np.testing.assert_allclose(copy.predict(new, "link", **extra), expected.predict(new, "link", **extra), atol=1e-6)


def test_data_sorted_by_class_and_arrays():
    frame = RARE.sort_values("answer", ignore_index=True)
    same_fit(lambda d: th.regress("answer ~ x", d, "bernoulli"), frame)
    same_fit(lambda d: th.regress("I(yes + 1) ~ x", d, "bernoulli"), frame)
    X, y = frame[["x", "z", "time"]].to_numpy(), frame.yes.to_numpy()
    assert_same(th.regress_xy(chunked(X), y, "bernoulli"), th.regress_xy(X, y, "bernoulli"))


@pytest.mark.parametrize(("case", "most"), [("linear", 2), ("logistic", 5), ("censored", 6)])
def test_regressions_take_few_passes(case, most):
    with Passes() as passes:
        str(REGRESSIONS[case](spread(RARE)))
    assert passes.count <= most


def test_separation_and_collinearity_are_judged_on_all_the_rows():
    frame = RARE.assign(cut=(RARE.x + RARE.z > 0.3) * 1, quasi=np.where(RARE.site == "a", 0, RARE.yes))
    found, expected = same_error(th.NoMaximumError, lambda d: th.regress("cut ~ x + z", d, "bernoulli"), frame)
    assert found == expected
    found, expected = same_error(
        th.NoMaximumError, lambda d: th.regress("quasi ~ C(site == 'a')", d, "bernoulli"), frame
    )
    assert found == expected
    found, expected = same_error(th.DataError, lambda d: th.regress("normal ~ x + z + I(x - z)", d), frame)
    assert found == expected
    frame.loc[[4444, 7777, 7778], "cut"] = 1 - frame.cut[[4444, 7777, 7778]]  # which the first pilot lacks
    same_fit(lambda d: th.regress("cut ~ x + z", d, "bernoulli"), frame)


def test_a_profile_takes_passes_until_the_fit_is_pickled():
    found, expected = th.fit(spread(FRAME).time, "weibull"), th.fit(FRAME.time, "weibull")
    assert set(found.ci().method.values()) == {"wald"}
    np.testing.assert_allclose(found.ci(method="profile")["shape"], expected.ci(method="profile")["shape"], rtol=1e-7)
    assert found.quantile(0.9).se == pytest.approx(expected.quantile(0.9).se, rel=1e-6)
    assert len(pickle.dumps(found)) < 10_000
    copy = pickle.loads(pickle.dumps(found))
    assert copy.ci(method="profile") == found.ci(method="profile")
    with pytest.raises(th.DataError, match="pickled"):
        copy.ci(0.9, method="profile")


def test_what_needs_the_rows_says_so_and_reads_nothing():
    lazy, array = spread(FRAME), chunked(FRAME.time)
    fit, line = th.fit(lazy.time, "weibull"), th.regress("normal ~ x", lazy)
    formula, matrix = th.regress("normal ~ x", FRAME), th.regress_xy(FRAME[["x"]], FRAME.normal)
    calls = [
        lambda: th.fit(lazy.x, "laplace"),
        lambda: th.fit(lazy.x, "normal", method="moments"),
        lambda: th.fit(lazy.x, scipy.stats.norm),
        lambda: th.fit(lazy[["time", "w"]], "dirichlet"),
        lambda: th.fit(lazy.time, "gamma", weights=FRAME.w),
        lambda: th.fit(FRAME.time, "gamma", weights=lazy.w),
        lambda: th.fit(dask.delayed([1.0, 2.0]), "normal"),
        lambda: th.fit_groups(FRAME.time, "gamma", by=lazy.site),
        lambda: th.fit_groups(lazy.label, "categorical", by=lazy.site),
        lambda: th.compare(lazy.x, gof=True),
        lambda: th.regress("normal ~ x", lazy, "laplace"),
        lambda: th.regress("normal ~ bs(x, df=4)", lazy),
        lambda: th.regress("normal ~ x", FRAME, weights=lazy.w),
        lambda: th.design("y ~ x", lazy, params={"Intercept": 0, "x": 1, "sigma": 1}),
        lambda: th.design(array[:, None], params={"Intercept": 0, "x0": 1, "sigma": 1}),
        lambda: th.lr_test(th.regress("normal ~ 1", FRAME), line),
        lambda: th.loss("normal")(array, array),
        lambda: th.LikelihoodRegressor().fit(array[:, None], array),
        lambda: th.LikelihoodDensity().fit(FRAME[["x"]]).score(lazy[["x"]]),
        lambda: fit.ci(method="bootstrap"),
        lambda: fit.plot("qq"),
        lambda: fit.distribution.loglik(array),
        lambda: fit.distribution.cdf(lazy.time),
        lambda: formula.predict(lazy),
        lambda: formula.predict({"x": lazy.x}),
        lambda: formula.quantile(0.5, at={"x": array}),
        lambda: formula.robust_se(lazy.site),
        lambda: matrix.predict(array[:, None]),
        lambda: matrix.predict(array),
        *(fit.gof, line.predict, line.residuals, line.gof),
    ]
    for place, call in enumerate(calls):
        with Passes() as passes, pytest.raises(th.DataError, match="Dask"), warnings.catch_warnings(action="ignore"):
            call()
        assert passes.count == 0, place


def test_columns_that_cannot_be_matched_and_data_that_change_are_refused():
    with pytest.raises(th.DataError, match="not divided alike"):
        th.fit(spread(FRAME).time, "gamma", weights=dd.from_pandas(FRAME.w, npartitions=len(CHUNKS)))
    sizes = iter(range(N, 0, -1))
    shrinking = dd.from_map(lambda _: FRAME.iloc[: next(sizes)], [0], meta=FRAME.iloc[:0])
    with pytest.raises(th.DataError, match="changed during the fit"):
        th.fit(shrinking.time, "weibull")
    with pytest.raises(th.DataError, match="changed during the fit"):
        th.compare(shrinking.time, ["weibull", "gev"])
