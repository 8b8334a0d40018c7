"""th.fit_groups and th.compare."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import thetahat as th

RNG = np.random.default_rng(8)
KEYS = RNG.choice(5, 300, p=[0.1, 0.1, 0.2, 0.25, 0.35])
X = RNG.weibull(2, 300) * (1 + KEYS)
FAILED, WEIGHTS = RNG.random(300) < 0.7, RNG.integers(1, 4, 300)
CALLS = {
    "plain": lambda rows: (X[rows], "gev", {}),
    "corner": lambda rows: (X[rows], "laplace", {}),
    "edge": lambda rows: (X[rows], "pareto", {}),
    "weights": lambda rows: (X[rows], "gamma", {"weights": WEIGHTS[rows]}),
    "censored": lambda rows: (th.Censored.right(X[rows], FAILED[rows]), "weibull", {"truncation": (X[rows] / 3, None)}),
    "fixed": lambda rows: (X[rows], "weibull", {"fixed": {"shape": 2}}),
    "prior": lambda rows: (X[rows], "gamma", {"prior": {"shape": th.dist("exponential", rate=1)}}),
    "moments": lambda rows: (X[rows], "gamma", {"method": "moments"}),
    "trials": lambda rows: (WEIGHTS[rows], "binomial", {"trials": WEIGHTS[rows] + KEYS[rows]}),
    "scipy": lambda rows: (X[rows], stats.gumbel_r, {"weights": WEIGHTS[rows]}),
    "labels": lambda rows: (np.array(list("abc"))[WEIGHTS[rows] - 1], "categorical", {}),
}


@pytest.mark.parametrize("call", CALLS)
def test_each_group_is_its_own_fit(call):
    x, family, options = CALLS[call](slice(None))
    table = th.fit_groups(x, family, by=KEYS, **options).to_dicts()
    assert [row["group"] for row in table] == list(range(5))
    for row in table:
        x, family, options = CALLS[call](row["group"] == KEYS)
        alone = th.fit(x, family, **options)
        assert (row["n"], row["status"], row["loglik"]) == (alone.n, alone.status, pytest.approx(alone.loglik))
        assert {name: row[name] for name in alone.params} == pytest.approx(alone.params, rel=1e-9)
        assert {name: row[f"{name}_se"] for name in alone.se} == pytest.approx(alone.se, rel=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    "pair",
    [
        ("b", "a"),
        (1, "1"),
        ((1, "x"), (1, "y")),
        (2.5, -1.0),
        (True, False),
        (datetime.date(2020, 1, 2), datetime.date(2020, 1, 1)),
        (2**62, 2**62 + 1),
    ],
    ids=str,
)
def test_keys_of_any_type(pair):
    table = th.fit_groups([1, 10, 3, 30], "exponential", by=[*pair, *pair])
    assert {row["group"]: row["rate"] for row in table.to_dicts()} == {pair[0]: 0.5, pair[1]: 0.05}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_several_key_columns(frame):
    table = th.fit_groups([1, 2, 4], "exponential", by=frame({"a": [1, 1, 2], "b": ["y", "x", "x"]}))
    assert list(zip(table["group"], table["rate"], strict=True)) == [((1, "x"), 0.5), ((1, "y"), 1), ((2, "x"), 0.25)]


def test_a_bad_group_spoils_no_other():
    x = [1, 2, 4, 5, 5, 1, -2, None, 7, np.inf, 3]
    keys = ["good"] * 3 + ["equal"] * 2 + ["negative"] * 2 + ["empty", None, "infinite", "infinite"]
    with pytest.warns(th.MissingDataWarning, match="2 rows"):
        rows = {row["group"]: row for row in th.fit_groups(x, "gamma", by=keys).to_dicts()}
    assert {key: row["status"] for key, row in rows.items()} == {
        "good": "interior",
        "equal": "no_maximum",
        "negative": "bad_data",
        "empty": "bad_data",
        "infinite": "bad_data",
    }
    assert rows["good"]["shape"] == pytest.approx(stats.gamma.fit([1, 2, 4], floc=0)[0])
    assert "row 6 is -2" in rows["negative"]["reason"]


def test_more_groups_than_one_batch():
    x = RNG.exponential(size=(70_000, 2))
    table = th.fit_groups(x.T.ravel(), "exponential", by=np.tile(np.arange(70_000) * 7, 2))
    assert table["rate"] == pytest.approx(1 / x.mean(axis=1), rel=1e-13)


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic"])
def test_ranking_and_weights(criterion):
    x = np.random.default_rng(1).lognormal(0, 1.2, 3000)
    table = th.compare(x, criterion=criterion)
    scores = table[criterion][: len(table.fits)]
    assert table.best.family == table["family"][0] == "lognormal"
    assert table["loglik"][0] == pytest.approx(stats.lognorm.logpdf(x, *stats.lognorm.fit(x, floc=0)).sum())
    assert (np.diff(scores) >= 0).all()
    assert table["weight"][:2] / table["weight"][0] == pytest.approx(np.exp((scores[0] - scores[:2]) / 2))
    assert np.nansum(table["weight"]) == pytest.approx(1)


def test_candidates_suit_the_support():
    def names(x, **options):
        return set(th.compare(x, **options)["family"])

    assert names(X - 1).isdisjoint({"gamma", "beta", "poisson"})
    assert {"beta", "gamma", "normal"} <= names(X / 20)
    assert {"poisson", "normal"} <= names(WEIGHTS) and "normal" not in names(WEIGHTS, kind="discrete")
    assert "normal" in names(WEIGHTS, kind="continuous") and "poisson" not in names(WEIGHTS, kind="continuous")
    assert "gamma" in names(np.round(100 + 100 * X))
    assert names(WEIGHTS, trials=5) == {"binomial", "beta_binomial"}


def test_failures_stay_in_the_table():
    table = th.compare(X, ["beta", "lomax", "weibull", stats.gumbel_r]).to_dicts()
    assert {row["family"]: row["status"] for row in table[2:]} == {"beta": "bad_data", "lomax": "no_maximum"}
    assert "exponential" in table[3]["reason"]


def test_a_null_in_an_arrow_dictionary_column_is_missing():
    def encoded(values):
        return pa.chunked_array([pa.array(values).dictionary_encode()])

    with pytest.warns(th.MissingDataWarning):
        table = th.fit_groups([1.0, 2, 100, 3], "exponential", by=encoded(["b", "a", None, "b"]))
        fit = th.fit(encoded([1.0, None, 5.0]), "exponential")
    assert table["rate"].tolist() == [0.5, 0.5]
    assert (fit.params["rate"], fit.n_missing) == (1 / 3, 1)
    assert th.fit(encoded([7, 3, 7, 7]), "categorical").params == {7: 0.75, 3: 0.25}


def test_masked_keys_are_missing():
    with pytest.warns(th.MissingDataWarning):
        table = th.fit_groups([1.0, 2, 100, 3], "exponential", by=np.ma.masked_equal([2, 1, 0, 2], 0))
    assert table["rate"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("count", [1, 1 << 16, (1 << 16) + 1])
def test_any_number_of_shuffled_groups_keeps_each_row_in_its_own(count):
    rng = np.random.default_rng(count)
    keys, x = rng.permutation(np.arange(count).repeat(2)), rng.exponential(size=2 * count)
    np.testing.assert_allclose(th.fit_groups(x, "exponential", by=keys)["rate"], 2 / np.bincount(keys, x))
