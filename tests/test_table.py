import datetime
import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

from thetahat.errors import DataError
from thetahat.report.table import Table
from thetahat.report.values import estimate, jsonable, number


class Ranking(Table):
    pass


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1 / 3, "0.333333"),
        (-0.0, "0"),
        (12345678.9, "12345679"),
        (999999.7, "999999.7"),
        (1.5e-9, "1.5e-09"),
        (2e20, "2e+20"),
        (np.int64(2**62), "4611686018427387904"),
        (math.inf, "inf"),
        (math.nan, ""),
        (None, ""),
    ],
)
def test_number(value, text):
    assert number(value) == text


def test_an_estimate_resolves_its_standard_error():
    assert estimate(1699999999.99531, 0.004) == "1699999999.9953"
    assert [estimate(1 / 3, se) for se in (None, math.nan, 0, math.inf)] == ["0.333333"] * 4
    rng = np.random.default_rng(0)
    for value, ratio in zip(
        rng.normal(size=300) * 10 ** rng.uniform(-20, 20, 300), rng.uniform(-14, 2, 300), strict=True
    ):
        se = abs(value) * 10**ratio
        assert abs(float(estimate(value, se)) - value) <= 0.06 * se


def test_jsonable_is_strict():
    value = {
        1: np.array([[1.5, np.nan], [np.inf, -np.inf]]),
        "scalars": (np.int8(3), np.bool_(True), np.float32(0.5), np.array(2.0), np.str_("a")),
        datetime.date(2024, 5, 1): [np.datetime64("2024-05-01T12:00", "ns"), np.datetime64("NaT", "s")],
    }
    assert json.loads(json.dumps(jsonable(value), allow_nan=False)) == {
        "1": [[1.5, None], ["inf", "-inf"]],
        "scalars": [3, True, 0.5, 2.0, "a"],
        "2024-05-01": ["2024-05-01T12:00:00", None],
    }


def test_text_is_aligned_and_missing_values_are_blank():
    columns = {"group": ["東京", "b"], "mu": np.array([1699999999.99531, np.nan]), "mu_se": [0.004, None], "n": [5, 10]}
    assert str(Table(columns, title="Fits", notes=["A note."])).split("\n") == [
        "Fits",
        "",
        "group               mu  mu_se   n",
        "-----  ---------------  -----  --",
        "東京   1699999999.9953  0.004   5",
        "b                              10",
        "",
        "A note.",
    ]


def test_large_likelihoods_keep_their_differences():
    assert Table({"aic": [12345678.11, 12345678.92]}).cells() == {"aic": ["12345678.11", "12345678.92"]}


def test_a_long_table_is_elided_in_the_middle():
    lines = str(Table({"n": np.arange(100_000)})).split("\n")
    assert len(lines) < 70 and lines[2].strip() == "0" and "99999" in lines and "  ..." in lines
    assert "100,000 rows" in lines[-1]


def test_labels_stay_text():
    label = "[bold]<script>\x1b[2J\n\u202e"
    table = Table({label: [label]}, title=label, notes=[label])
    assert str(table).count(r"[bold]<script>\x1b[2J\n\u202e") == 4
    assert "<script>" not in table._repr_html_() and table._repr_html_().count("&lt;script&gt;") == 4
    assert table.to_dicts() == [{label: label}]


@pytest.mark.parametrize(
    "keys",
    [[(1, "a"), (2, "b")], [1, "1"], [datetime.date(2024, 5, 1), None], [2**70, 1], [True, 2], [2**53 + 1, None]],
)
def test_keys_of_any_type_survive(keys):
    table = Table({"group": keys, "x": np.array([0.5, 1.5])})
    assert repr([row["group"] for row in table.to_dicts()]) == repr(keys)
    assert repr(table["group"].tolist()) == repr(keys)
    assert table.to_pandas()["group"][0] == keys[0]
    assert table.to_polars().shape == (2, 2)


def test_conversions_give_native_types():
    table = Table({"n": np.array([1, 2]), "x": [np.float64(0.5), None], "status": np.array(["a", "b"])})
    assert [type(value) for value in table.to_dicts()[0].values()] == [int, float, str]
    assert table.to_pandas()["x"].dtype == table["x"].dtype == np.float64
    assert [str(dtype) for dtype in table.to_polars().dtypes] == ["Int64", "Float64", "String"]
    assert (len(table), table.columns) == (2, ["n", "x", "status"])


def test_a_subclass_pickles():
    table = Ranking({"x": [1.5]}, title="T", notes=["n"])
    copy = pickle.loads(pickle.dumps(table))
    assert type(copy) is Ranking and str(copy) == str(table)


def test_mistakes_are_named():
    with pytest.raises(KeyError, match="Did you mean 'loglik'"):
        Table({"loglik": [1.0]})["loglike"]
    with pytest.raises(DataError, match="a has 1, b has 2"):
        Table({"a": [1], "b": [1, 2]})


def test_making_a_table_imports_nothing_heavy():
    code = "import sys; from thetahat.report.table import Table; Table({'x': [1]}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "polars", "rich"} & set(modules)
