"""Scaling, polynomials and splines in a formula.

The expected values are from R 4.2.2 (lm, splines::bs and ns, and mgcv's unpenalised gam), on `ROWS` repeated by weight.
"""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import thetahat as th
from thetahat.inputs.formulas import Terms, parse_terms
from thetahat.inputs.frames import Frame

i = np.arange(1, 25)
ROWS = pd.DataFrame({"x": i * 7 % 19 + i / 8, "w": 1 + i * 5 % 4, "g": np.resize(list("abc"), 24)})
ROWS["y"] = np.sin(ROWS.x / 3) + np.cos(i) / 4
REPEATED = ROWS.loc[ROWS.index.repeat(ROWS.w)].reset_index(drop=True)
NEW = {"x": [-2, 4.5, 11, 25]}  # the first and the last are beyond the data


def values(fit):
    return np.array(list(fit.params.values()))


def both_ways(formula):
    return th.regress(formula, ROWS, weights="w"), th.regress(formula, REPEATED)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("scale(x)", [-0.015810966508, -0.65425111766]),
        ("scale(x, center=FALSE)", [1.1447550327, -1.3408157983]),
        ("poly(x, 3)", [-0.015810966508, -5.0253981905, 1.5989083764, 2.9459303098]),
        ("bs(x, df=4, degree=1)", [0.71178684576, 0.37522383418, -1.1655041534, -1.8202201511, -0.76114129423]),
        ("bs(x, knots=[12, 5], degree=2)", [0.71151598962, 0.57547639864, -0.4724672257, -2.3824239063, -0.5843666975]),
    ],
)
def test_coefficients_are_rs(term, expected):
    for fit in both_ways(f"y ~ {term}"):
        assert_allclose(values(fit)[:-1], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("poly(x, 3)", [-2.0918430257, 0.96386583903, -0.45619066127, 8.4577840228]),
        ("bs(x, df=6, extrapolation='extend')", [-2.4706585391, 1.010485139, -0.5110469146, -3.2862047058]),
        (
            "bs(x, df=7, include_intercept=True, extrapolation='extend')",
            [-2.4706585391, 1.010485139, -0.5110469146, -3.2862047058],
        ),
        ("cr(x, df=5)", [0.15983604566, 0.94498389492, -0.55873145432, 1.9748376068]),
        ("0 + cs(x, df=5)", [0.15983604566, 0.94498389492, -0.55873145432, 1.9748376068]),
        ("cr(x, df=4, constraints='center')", [0.15983604566, 0.94498389492, -0.55873145432, 1.9748376068]),
        ("cr(x, knots=[5, 12])", [-0.17165067911, 1.0232231556, -0.6069827833, 1.4509958067]),
        ("cc(x, df=5)", [-1.0878748624, 0.99327906026, -0.5118457716, 0.30703175712]),
    ],
)
def test_predictions_are_rs(term, expected):
    for fit in both_ways(f"y ~ {term}"):
        assert_allclose(fit.predict(NEW), expected, rtol=1e-8)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "formula",
    [
        "scale(y) ~ center(x) + standardize(x^2)",
        "y ~ bs(x, df=5)",
        "y ~ cc(x, df=3, constraints='center') + g",
        "y ~ scale(poly(x, 2))",
    ],
)
def test_weights_are_repeated_rows(formula, seed):
    weights = np.random.default_rng(seed).integers(0, 6, len(ROWS))
    repeated = th.regress(formula, ROWS.loc[ROWS.index.repeat(weights)])
    assert_allclose(values(th.regress(formula, ROWS, weights=weights)), values(repeated), atol=1e-9)


@pytest.mark.parametrize(
    ("beside", "alone"),
    [
        ("cr(x, df=3) * g", "0 + cr(x, df=3):g"),
        ("g + cc(x, df=3):g", "0 + cc(x, df=3):g"),
        ("0 + g + cr(x, df=4)", "g + cr(x, df=3, constraints='center')"),
        ("0 + cr(x, df=4) + cr(w, df=3)", "cr(x, df=3, constraints='center') + cr(w, df=2, constraints='center')"),
    ],
)
def test_splines_beside_factors_and_each_other(beside, alone):
    assert th.regress(f"y ~ {beside}", ROWS).loglik == pytest.approx(th.regress(f"y ~ {alone}", ROWS).loglik)


def test_ties_at_a_bound_leave_a_spline_its_columns():
    frame = ROWS.assign(x=np.maximum(i - 12, 0))
    knots = np.quantile(np.unique(frame.x), [1 / 3, 2 / 3]).tolist()
    assert_allclose(
        values(th.regress("y ~ bs(x, df=5)", frame)), values(th.regress(f"y ~ bs(x, knots={knots})", frame))
    )


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 6)", "bs(x, df=6)", "cr(x, df=5)", "cc(x, df=5)"])
@pytest.mark.parametrize(("unit", "origin"), [(1, 2.0**31), (1e-30, 0), (1e30, 0)])
def test_units_do_not_matter(term, unit, origin):
    moved = th.regress(f"y ~ {term}", ROWS.assign(x=ROWS.x * unit + origin))
    assert_allclose(values(moved), values(th.regress(f"y ~ {term}", ROWS)), atol=1e-5)


@pytest.mark.parametrize(
    "terms", ["scale(x, ddof=0):g", "poly(x, 4) + center(x > 9)", "bs(x, knots=[6, 12]) + g", "cc(x, knots=[4, 9, 14])"]
)
def test_dask_data_learn_from_all_the_rows(terms):
    rng = np.random.default_rng(0)
    size = 40_000  # more than the pilot holds
    frame = pd.DataFrame({"x": np.sort(rng.gamma(3, 3, size)), "g": rng.choice(list("ab"), size)})
    frame = frame.assign(y=np.sin(frame.x / 3) + rng.normal(size=size), w=rng.integers(0, 4, size))
    fit = th.regress(f"y ~ {terms}", dd.from_pandas(frame, 5), weights="w")
    assert_allclose(values(fit), values(th.regress(f"y ~ {terms}", frame, weights="w")), rtol=1e-6)


def test_the_state_is_plain_data_that_codes_new_rows():
    text = "scale(x):C(g, Sum) + poly(x, 2) + bs(x, df=4) + cr(log(x), df=3):g + cc(x, 3, constraints='center') + C(w)"
    terms = Terms(parse_terms(text, tuple(ROWS)))
    terms.matrix(Frame(ROWS))
    restored = Terms.from_state(json.loads(json.dumps(terms.state(), allow_nan=False)))
    before, after = (one.matrix(Frame(ROWS[3:5])) for one in (terms, restored))
    assert restored.names == terms.names
    assert np.array_equal(after.dense, before.dense)
    assert np.array_equal(after.sparse.toarray(), before.sparse.toarray())


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("poly(w, 4)", "less than the number of distinct values, 4"),
        ("poly(x, 2.5)", "whole number"),
        ("bs(x, df=101)", "more than 100 columns"),
        ("bs(x, df=2)", "at least 3"),
        ("bs(x, knots=[99])", "between the bounds"),
        ("bs(x, df=4, knots=[5])", "not both"),
        ("bs(x, df=4, upper_bound=15)", "row 4: 16.625 is beyond"),
        ("cr(x)", "give df"),
        ("scale(0 * x + 0.1)", "do not vary"),
        ("scale(log(x - 3))", "undefined in row 2"),
        ("cr(g, df=3)", "labels"),
    ],
)
def test_a_transform_says_what_is_wrong(term, message):
    with pytest.raises(th.DataError, match=message):
        th.regress(f"y ~ {term}", ROWS)
