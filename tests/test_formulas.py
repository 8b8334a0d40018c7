"""The notation of formulas: what it expands to, what it refuses, and the names that it takes."""

import json
import re

import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import thetahat as th
from thetahat.cli import main
from thetahat.inputs.formulas import Terms, parse_terms
from thetahat.inputs.frames import Frame


def table(rows=200):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.uniform(1, 9, rows) for name in "xzt"})
    frame["g"], frame["h"] = rng.choice(list("cab"), rows), rng.choice(list("uvws"), rows)
    frame["w"] = rng.integers(1, 30, rows)
    return frame.assign(y=2 * frame.x + rng.normal(size=rows))


FRAME = table()


def values(fit):
    return np.array(list(fit.params.values()))


def command(tmp_path, capsys, frame, *words):
    """The JSON of `thetahat regress` on the frame, or its complaint."""
    frame.to_csv(tmp_path / "d.csv", index=False)
    status = main(["regress", str(tmp_path / "d.csv"), *words, "--json"])
    printed = capsys.readouterr()
    return printed.err if status else json.loads(printed.out)


def assert_like_formulaic(text):
    expected = formulaic.model_matrix(text, FRAME)
    terms = Terms(parse_terms(text, tuple(FRAME)))
    matrix = terms.matrix(Frame(FRAME))
    assert terms.names == list(expected.columns), text
    found = matrix.dense if matrix.sparse is None else np.hstack([matrix.dense, matrix.sparse.toarray()])
    found = np.hstack([np.ones((len(FRAME), int(matrix.intercept))), found])
    assert_allclose(found, expected if matrix.order is None else expected.iloc[:, matrix.order], atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        *("(x + z + g)**2", "(x + g + h)^3 - x:g:h", "g/x", "g/h/x", "(g + h)/x", "x %in% g", "(x + z)*(x + z)"),
        *("x*z - 1", "-1 + g:h", "g + 0", "x + z - z", "g:h", "x:g:h", "(1 + x):g", "x + -1", "x - 0", "1", "(x)"),
        *("C(h, Sum)*x", "C(h, Helmert)", "C(h, Helmert(reverse=False, scale=True))", "C(h, Helmert(scale=True))"),
        *("C(h, Diff)", "C(h, Diff(backward=False))", "C(h, Poly)", "C(h, Poly([1, 2, 4, 9]))", "0 + C(h, Sum)"),
        *("C(g, contr.treatment(base='b'))", "C(g, Treatment(reference='c'))", "C(x > 4)", "I((x > 2) & (z < 5))"),
        *("0 + cr(x, df=5)", "0 + cc(x, df=4)", "cs(x, df=3, constraints='center')", "cr(x, 3, constraints='center')"),
        *("bs(x, df=6, include_intercept=True)", "bs(x, knots=[3, 5], degree=1)", "poly(x, 2, raw=True)"),
        *("bs(x, df=4, lower_bound=2, upper_bound=8, extrapolation='zero')", "standardize(x) + scale(z, 2, 3)"),
    ],
)
def test_algebra_and_codings_are_formulaics(text):
    assert_like_formulaic(text)


def test_random_sets_of_terms_are_coded_as_by_formulaic():
    rng = np.random.default_rng(0)
    for _ in range(40):
        factors = ["x", "g", "C(h, Sum)", "C(z > 5)", "poly(t, 2)"]
        terms = [":".join(rng.choice(factors, rng.integers(1, 4), replace=False)) for _ in range(rng.integers(1, 5))]
        assert_like_formulaic(" + ".join([rng.choice(["0", "1"]), *terms]))


@pytest.mark.parametrize(
    "term",
    [
        *("x**2", "x^2", "z*z", "1/x", "x/1", "x/z", "x/x", "2*x", "x*2", "x/100", "x**0.5", "x^-1", "2^x"),
        *("x**z", "log(x)**2", "x*z*x", "(x*z)^2", "(z - 1)^2", "(z + 1)^2", "(z - 5)^2", "(z - t)^2", "z - t"),
        *("z*(1 + z)", "z*(z + t)", "z/(1 + t)", "1/(x + z)", "z > 3", "z >= -3", "g == 'a'", "z % 2"),
        *("z // 2", "x*-z", "z + 2", "(z + t)/x", "log(x)/z", "z**2/2", "(z + t)/2"),
    ],
)
def test_arithmetic_between_terms_is_refused_with_what_to_write(term):
    with pytest.raises(th.DataError, match=r"write I\(") as error:
        th.regress(f"y ~ x + {term}", FRAME)
    assert f"write I({term})" in str(error.value)
    assert len(th.regress(f"y ~ 0 + I({term})", FRAME).params) == 2


@pytest.mark.parametrize("left", ["y - x", "y + x", "y^2", "y*y", "1/y", "-y", "y - 1", "y/t", "log(t) - log(z)"])
def test_arithmetic_in_the_response_is_refused_with_what_to_write(left):
    with pytest.raises(th.DataError, match=re.escape(f"write I({left})")):
        th.regress(f"{left} ~ x", FRAME)


def test_terms_nest_in_a_flag():
    frame = FRAME.assign(late=FRAME.t > 5)
    assert list(th.regress("y ~ late/x", frame).params) == ["Intercept", "late", "late:x", "sigma"]


def test_a_label_in_the_response_need_not_be_in_every_partition():
    frame = FRAME.sort_values("g", ignore_index=True)
    fit = th.regress("I(g == 'c') ~ x", dd.from_pandas(frame, 4), "bernoulli")
    assert_allclose(values(fit), values(th.regress("I(g == 'c') ~ x", frame, "bernoulli")), rtol=1e-6)
    with pytest.raises(th.DataError, match="Unknown level"):
        th.regress("I(g == 'e') ~ x", dd.from_pandas(frame, 4), "bernoulli")


def test_a_caret_in_a_function_is_a_power_and_binds_like_one():
    fit = th.regress("I(y - x) ~ I(1 + 2*x^2) + log(-z^2 + 100)", FRAME)
    columns = np.column_stack([np.ones(200), 1 + 2 * FRAME.x**2, np.log(100 - FRAME.z**2)])
    assert_allclose(values(fit)[:3], np.linalg.lstsq(columns, FRAME.y - FRAME.x)[0])


@pytest.mark.parametrize(
    ("formula", "options", "same"),
    [
        ("y ~ . - g - h - w", {}, "y ~ x + z + t"),
        ("y ~ . - (g + h + w) - y", {"weights": "w"}, "y ~ x + z + t"),
        ("y ~ (. - g - h - w)^2 - x:z", {}, "y ~ x + z + t + x:t + z:t"),
        ("y ~ (. - g - h - w)*x", {}, "y ~ x*z + x*t"),
        ("y ~ . - g - h", {"offset": "log(t/w)"}, "y ~ x + z"),
        ("(y) ~ x", {}, "y ~ x"),
    ],
)
def test_the_dot(formula, options, same):
    assert_allclose(values(th.regress(formula, FRAME, **options)), values(th.regress(same, FRAME, **options)))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ z:z", r"I\(z\*z\)"),
        ("y ~ g*(x + x^2)", r"I\(x\^2\)"),
        ("y ~ g*(x - 1)", r"I\(x - 1\)"),
        ("y ~ . - gg", "Unknown column 'gg'"),
        ("y ~ (x + z - 1)", "outside brackets"),
        ("y ~ I(x > 2 & z)", "each comparison in brackets"),
        ("y ~ I(2 < x < 5)", "each comparison in brackets"),
        ("y ~ I(x > 2 and z < 5)", "write & and |"),
        ("y ~ (0 + x)", "outside brackets"),
        ("y ~ sin(2*pi*x)", "np.pi"),
        ("y ~ x z", "backticks"),
        ("y ~ x + (1 | g)", "random effects"),
        ("y ~ log(x", "not closed"),
        ("y ~ `x", "not closed"),
        ("y ~ x)", "not opened"),
        ("y ~ x +", "missing"),
        ("y ~ " + "(" * 999 + "x" + ")" * 999, "deeply nested"),
        ("y ~ factor(w)", r"Write C\(w\)"),
        ("y ~ relevel(factor(g), ref='b')", r"Treatment\('b'\)"),
        ("Surv(t, w) ~ x", "t alone on the left, and give w in event="),
        ("Surv(x, t, w) ~ z", "truncate"),
        ("w ~ x + offset(log(t))", r"give log\(t\) in offset="),
        ("cbind(w, t) ~ x", "trials="),
        ("y ~ ns(x, 3)", r"cr\(x"),
        ("y ~ I(x - mean(x))", r"center\(x\)"),
        ("y ~ bs(x, df=5, intercept=TRUE)", "include_intercept"),
        ("y ~ poly(x, z)", "options of poly"),
        ("y ~ C(g, Treatment('e'))", "reference level 'e'"),
    ],
)
def test_mistakes_get_a_pointer(formula, message):
    with pytest.raises(th.DataError, match=message):
        th.regress(formula, FRAME)


NAMES = ["yield", "class", "None", "µg", "ﬁ²", "a b", "it's", 'a"b', "a\\b", "f(x", "a~b", "x^2", "1", ".", "e", "n0"]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_works_in_backticks(name):
    renamed = FRAME.rename(columns={"x": name})
    formula = "y ~ {0} + exp({0} / 9) + scale({0}^3):g + {{{0}^2}}"
    fit, same = th.regress(formula.format(f"`{name}`"), renamed), th.regress(formula.format("x"), FRAME)
    assert_allclose(fit.predict(renamed), same.predict(FRAME))
    assert th.regress(f"log(`{name}`) ~ y", renamed).loglik == th.regress("log(x) ~ y", FRAME).loglik


@pytest.mark.parametrize("name", ["yield", "µg", "Sepal.Length"])
def test_a_plain_word_needs_no_backticks(name):
    fit = th.regress(f"y ~ log({name})", FRAME.rename(columns={"x": name}))
    assert fit.params[f"log({name})"] == th.regress("y ~ log(x)", FRAME).params["log(x)"]


def test_a_name_that_looks_like_arithmetic_gets_a_pointer():
    with pytest.raises(th.DataError, match="backticks: `z-score`"):
        th.regress("y ~ z-score", FRAME.rename(columns={"x": "z-score"}))


@pytest.mark.parametrize("convert", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 3)])
@pytest.mark.parametrize("offset", ["log(t * z)", "log(t) + log(`z`)", "~ log((t*z)^2) / 2"])
def test_an_offset_may_be_arithmetic(convert, offset):
    frame = FRAME.assign(t=FRAME.t.mask(FRAME.index == 3))
    with pytest.warns(th.MissingDataWarning):
        fit = th.regress("w ~ 1", convert(frame), "poisson", offset=offset)
    rate = frame.w.drop(3).sum() / (frame.t * frame.z).sum()
    assert fit.params["Intercept"] == pytest.approx(np.log(rate))
    assert_allclose(fit.predict({"t": [2, 5], "z": 3}), [6 * rate, 15 * rate])
    assert_allclose(fit.predict({"years": [2.0]}, offset="log(years)"), 2 * rate)
    with pytest.raises(th.DataError, match="new rows need one too"):
        fit.predict({"t": [2]})


@pytest.mark.parametrize(
    ("offset", "message"),
    [
        ("log(t - 100)", "undefined in row 0"),
        ("log(0 * t)", "infinite in row 0"),
        ("tt", "Unknown column 'tt'"),
        ("log(tt)", "Unknown column 'tt'"),
        ("scale(t)", "known beforehand"),
        ("g", "must be numbers"),
    ],
)
def test_a_bad_offset(offset, message):
    with pytest.raises(th.DataError, match=message):
        th.regress("w ~ x", FRAME, "poisson", offset=offset)


def test_a_design_takes_an_offset_formula():
    def study(offset):
        design = th.design("w ~ x", FRAME, "poisson", params={"Intercept": 0, "x": 0.1}, offset=offset)
        return list(th.study(design, "Intercept", reps=20, seed=0)["bias"])

    assert_allclose(study("log(t)"), study(np.log(FRAME.t)))


@pytest.mark.parametrize("stream", [(), ("--stream",)])
def test_the_command_reads_formulas_alike(tmp_path, capsys, stream):
    frame = FRAME.rename(columns={"x": "µg", "t": "yield"})
    formula = "w ~ . - g - h - y + I(µg^2) + cr(z, knots=[4]) - z"
    options = "-f", "poisson", "--offset", "log(yield / 12)", *stream
    fit = th.regress(formula, frame, "poisson", offset="log(`yield` / 12)")
    found = command(tmp_path, capsys, frame, formula, *options, "--at", "µg=2,z=3,yield=6")
    assert found["params"] == pytest.approx(fit.params, rel=1e-6)
    assert f"{fit.predict({'µg': [2], 'z': 3, 'yield': 6})[0]:.9f}"[:6] in json.dumps(found)
    for formula, advice in [
        ("y ~ z + z^2", "I(z^2)"),
        ("y - z ~ w", "I(y - z)"),
        ("y ~ z/w", "I(z/w)"),
        ("y ~ . - gg", "Unknown column 'gg'"),
        ("Surv(z, w) ~ g", "--event"),
        ("w ~ offset(log(z))", "log(z) in --offset"),
    ]:
        assert advice in command(tmp_path, capsys, frame, formula, *stream)


@pytest.mark.parametrize("name", ["mean", "p", "median", "sd"])
def test_a_covariate_does_not_hijack_a_quantity(name):
    frame = FRAME.assign(y=FRAME.x + FRAME.z > 10)
    fit = th.regress(f"y ~ {name}", frame.rename(columns={"x": name}), "bernoulli")
    p = 1 / (1 + np.exp(-values(fit) @ [1, 6]))
    for quantity, expected in {"mean": p, "p": p, "p / (1 - p)": p / (1 - p), "sd": np.sqrt(p * (1 - p))}.items():
        assert fit.derived(quantity, at={name: 6}, method="wald").value == pytest.approx(expected)
    assert fit.derived(f"exp({name})", method="wald").value == pytest.approx(np.exp(fit.params[name]))


@pytest.mark.parametrize("codes", [(0, 1), (False, True), (1, 2), (-1, 1), ("no", "yes")])
def test_the_logistic_distribution_is_not_logistic_regression(tmp_path, capsys, codes):
    frame = FRAME.assign(y=np.where(FRAME.x + FRAME.z > 10, *codes))
    for data in (frame, dd.from_pandas(frame, 3)):
        with pytest.raises(th.DataError, match="bernoulli"):
            th.regress("y ~ x", data, "logistic")
    with pytest.raises(th.DataError, match="bernoulli"):
        th.regress_xy(frame[["x"]], frame.y == codes[0], "logistic")
    assert "bernoulli" in command(tmp_path, capsys, frame, "y ~ x", "-f", "logistic")


@pytest.mark.parametrize("options", [{"link": "logit"}, {"trials": 30}])
def test_the_options_of_logistic_regression_point_to_it(options):
    with pytest.raises(th.DataError, match="bernoulli, or binomial"):
        th.regress("w ~ x", FRAME, "logistic", **options)


def test_the_command_tests_and_predicts_with_arithmetic(tmp_path, capsys):
    FRAME[:3].to_csv(tmp_path / "new.csv", index=False)
    options = "-f", "poisson", "--offset", "log(t * z)", "--test", "I(x^2)", "--predict", str(tmp_path / "new.csv")
    found = command(tmp_path, capsys, FRAME, "w ~ x + I(x^2)", *options)
    full, line = (
        th.regress(text, FRAME, "poisson", offset=np.log(FRAME.t * FRAME.z)) for text in ("w ~ poly(x, 2)", "w ~ x")
    )
    assert found["tests"][0]["statistic"] == pytest.approx(2 * (full.loglik - line.loglik))
    assert_allclose([row["mean"] for row in found["predictions"]], full.predict()[:3])


def test_binomial_without_trials_points_to_bernoulli(tmp_path, capsys):
    frame = FRAME.assign(y=1 * (FRAME.x + FRAME.z > 10))
    for data in (frame, dd.from_pandas(frame, 3)):
        with pytest.raises(th.DataError, match=r"needs trials.*bernoulli"):
            th.regress("y ~ x", data, "binomial")
    assert re.search("--trials.*bernoulli", command(tmp_path, capsys, frame, "y ~ x", "-f", "binomial"))
