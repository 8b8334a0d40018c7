"""What the command fits is what the file means. Expected values come from algebra, SciPy or statsmodels."""

import datetime
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.formula.api as smf
import xlsxwriter
from scipy import optimize, stats

from thetahat.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command's JSON, or its message for a mistake."""
    monkeypatch.chdir(tmp_path)

    def run(line, text=None):
        if text is not None:
            Path("d.csv").write_text(text, "utf-8")
        status, (out, err) = main([*shlex.split(line), "--json"]), capsys.readouterr()
        assert status in (0, 2, 3), err
        return err if status else json.loads(out)

    return run


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 60)
    ended = rng.logistic(size=60) < x - 4
    mode = np.where(ended, rng.choice(["wear", "crack"], 60), "running")
    return pd.DataFrame({"x": x, "y": 2 * x + rng.normal(size=60), "t": rng.exponential(5, 60), "mode": mode})


ROWS = "2001 10.5\n2002 12.5\n2004 11.0\n2005 14.0\n"


@pytest.mark.parametrize("separator", [" ", "   ", ",", ";", "\t"])
@pytest.mark.parametrize(
    ("above", "table"),
    [
        ("", f"year level\n{ROWS}# 2003 999.0\n{ROWS}"),
        ("", f"year level\n{ROWS}#2003 999.0\n{ROWS}"),
        ("", f"year level\n#2003 999.0\n{ROWS}#2003 999.0"),
        ("", f"year level\n(AD) (m)\n{ROWS}"),
        ("", f"year level\nyr fathoms\n{ROWS}"),
        ("", f"#year level\n{ROWS}"),
        ("# a remark\n" * 20, f"year level\n{ROWS}"),
        ("# river gauge at the mill\n", f"year level\n{ROWS}"),
        ("# river gauge\n", f"year level\n{ROWS}"),
        ("River gauge\n", f"year level\n{ROWS}"),
        ("Annual report, 2020\n", f"year level\n{ROWS}"),
        ("Annual report,2020\n", f"year level\n{ROWS}"),
        ("Levels, Oxford\n", f"year level\n{ROWS}"),
        ("Station, Oxford\nRows, 4\n\n", f"year level\n{ROWS}"),
    ],
)
def test_comments_titles_and_units(run, above, table, separator):
    found = run("fit d.csv -c level -f normal --interval wald", above + table.replace(" ", separator))
    assert isinstance(found, dict), found
    assert found["params"]["mu"] == pytest.approx(12)


def test_the_first_label_is_not_taken_for_a_header(run):
    colours = "red\ngreen\ngreen\nblue\n"
    assert "--header-row 0" in run("fit d.csv -f categorical", colours)
    for options in ("--categories red,green,blue", "--header-row 0"):
        assert run(f"fit d.csv -f categorical {options}", colours)["n"] == 4
    for options in ("--categories red,green,blue", "--header-row 1", "-c colour"):
        assert run(f"fit d.csv -f categorical {options}", f"colour\n{colours}")["n"] == 4


def test_limits_are_censored_values(run):
    text = "id,lead,seen\na,<0.5,no\nb,0.8,yes\nc,1.9,yes\nd,≤ 0.6,no\ne,3.2,yes\nf,>6,yes\ng,1.1,yes\nh,,\n"
    exact = [0.8, 1.9, 3.2, 1.1]
    expected = stats.norm.fit(stats.CensoredData(np.log(exact), left=np.log([0.5, 0.6]), right=np.log([6])))
    for line in ("fit d.csv", "fit d.csv -c lead --detected seen", "regress d.csv 'lead ~ 1'"):
        found = run(f"{line} -f lognormal", text)
        assert (list(found["params"].values()), found["n"]) == (pytest.approx(expected, abs=1e-4), 7)
    german = text.replace(",", ";").replace(".", ",")
    best = run("compare d.csv -f lognormal", german)["best"]
    assert list(best["params"].values()) == pytest.approx(expected, abs=1e-4)
    assert "'<0,5' is censored on one side" in run("fit d.csv -c lead -f lognormal --event seen")
    assert "is a limit" in run("regress d.csv 'seen ~ lead'")
    assert "is a limit" in run("regress d.csv 'log(lead) ~ 1'")


def test_limits_of_counts_keep_their_strictness(run):
    def loss(mu):
        one = stats.poisson(mu)
        return -(one.logpmf([2, 3, 4]).sum() + one.logcdf([1, 2]).sum() + one.logsf([5, 4]).sum())

    found = run("fit d.csv -f poisson", "k\n2\n3\n4\n<2\n<=2\n>5\n>=5\n")
    assert found["loglik"] == pytest.approx(-optimize.minimize_scalar(loss, bounds=(1, 9)).fun)
    assert "--kind discrete" in run("compare d.csv")


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ("1.5 2.5 ND 3", "-c v -f normal"),
        ("1.5 2.5 <LOD 3", "-c v -f normal"),
        ("1.5 2.5 T 3", "-c v -f normal"),
        ("1.5 2.5 running 3", "-c v -f normal"),
        ("1.5 2.5 12+ 3", "-c v -f normal"),
        ("1.5 2.5 10-20 3", "-c v -f normal"),
        ("north south north east", "-c v -f normal"),
        ("1 2 <3 4", "-c x -f normal --weights v"),
        ("yes no maybe no", "-c x -f normal --event v"),
    ],
)
def test_no_advice_drops_a_limit_or_a_label(run, cells, options):
    message = run(f"fit d.csv {options}", "x,v\n" + "".join(f"{i},{cell}\n" for i, cell in enumerate(cells.split())))
    assert "column 'v'" in message and "--missing" not in message


@pytest.mark.parametrize(
    "options", ["--event mode=wear --event mode=crack", "--event mode=wear,Crack", "--event worn --event cracked"]
)
def test_events_add_up(run, frame, options):
    frame = frame.assign(worn=frame["mode"] == "wear", cracked=frame["mode"] == "crack")
    found = run(f"fit d.csv -c t -f exponential {options}", frame.to_csv(index=False))
    assert found["params"]["rate"] == pytest.approx((frame["mode"] != "running").sum() / frame.t.sum())


@pytest.mark.parametrize(("codes", "option"), [(["wear", "crack"], "mode=wear,crack"), (["yes", "yes"], "mode")])
def test_an_empty_event_cell_needs_a_meaning(run, frame, codes, option):
    ended = frame["mode"] != "running"
    text = frame.assign(mode=frame["mode"].map(dict(zip(["wear", "crack"], codes, strict=True)))).to_csv(index=False)
    line = f"fit d.csv -c t -f exponential --event {option}"
    assert f"Row {ended.argmin() + 2}, column 'mode' is empty" in run(line, text)
    assert run(f"{line} --blank no")["params"]["rate"] == pytest.approx(ended.sum() / frame.t.sum())
    assert run(f"{line} --blank missing")["params"]["rate"] == pytest.approx(1 / frame.t[ended].mean())


@pytest.mark.parametrize("writer", ["pandas", "polars", "arrow"])
def test_parquet_keeps_its_types(run, frame, writer):
    data = frame[["y", "x"]].assign(
        out=pd.Categorical(np.where(frame["mode"] == "running", "well", "severe"), ["well", "severe"], ordered=True),
        code=np.resize(["01234", "10001", "NA"], 60),
    )
    data = data.sort_values("y", ascending=False)
    if writer == "pandas":
        data.to_parquet("d.parquet", row_group_size=7)
    elif writer == "polars":
        pl.from_pandas(data).cast({"out": pl.Enum(["well", "severe"])}).write_parquet("d.parquet")
    else:
        pq.write_table(pa.Table.from_pandas(data, preserve_index=False).replace_schema_metadata(), "d.parquet")
    expected = smf.logit("severe ~ x", data.assign(severe=data.out.cat.codes)).fit(disp=0).params.to_dict()
    assert run("regress d.parquet 'out ~ x'")["params"] == pytest.approx(expected)
    found = run("regress d.parquet 'y ~ .' --at x=1,out=well,code=01234 --predict d.parquet")["params"]
    del found["sigma"]
    assert found == pytest.approx(smf.ols("y ~ x + out + code", data).fit().params.to_dict())
    assert list(run("fit d.parquet -c out -f categorical")["params"]) == ["well", "severe"]


@pytest.mark.parametrize("option", ["", "--stream"])
def test_categories_of_numbers_stay_categories(run, frame, option):
    data = frame.assign(dose=pd.Categorical(np.resize([10, 2, 3], 60)))
    data.to_parquet("d.parquet")
    found = run(f"regress d.parquet 'y ~ dose' --at dose=10 {option}")["params"]
    del found["sigma"]
    assert found == pytest.approx(smf.ols("y ~ dose", data).fit().params.to_dict())


@pytest.mark.parametrize("option", ["", "--stream", "--derived mean"])
def test_groups_follow_the_order_of_their_categories(run, frame, option):
    data = frame.assign(load=pd.Categorical(np.resize(["high", "low"], 60), ["low", "high"]), late=frame.x > 5)
    data.to_parquet("d.parquet")
    for by in (["load"], ["load", "late"]):
        rows = run(f"fit d.parquet -c y -f normal --by {','.join(by)} {option}")["rows"]
        expected = data.groupby(by).y.mean().to_list()
        assert [row["mean" if "mean" in option else "mu"] for row in rows] == pytest.approx(expected)


@pytest.mark.parametrize("option", ["", "--stream"])
@pytest.mark.parametrize(("ended", "going"), [("no", "yes"), ("01", "02"), ("F", "S")])
def test_a_column_that_is_tested_for_a_label_holds_labels(run, frame, ended, going, option):
    frame["s"] = np.where(frame["mode"] == "running", going, ended)
    frame["flag"] = (frame.s == ended).astype(int)
    found = run(f"regress d.csv \"I(s == '{ended}') ~ x\" {option}", frame.to_csv(index=False))
    assert found["params"] == pytest.approx(smf.logit("flag ~ x", frame).fit(disp=0).params.to_dict())
    found = run(f"regress d.csv \"y ~ I(s == '{ended}')\" --at s={ended} {option}")
    assert [one["value"] for one in found["estimates"].values()] == pytest.approx([frame.y[frame.s == ended].mean()])


def test_two_labels_are_a_bernoulli_sample(run):
    text = "g,state\na,ill\na,well\na,well\nb,ill\nb,ill\nb,well\n a,well\n"
    assert run("fit d.csv -c state -f bernoulli", text)["params"]["p"] == pytest.approx(4 / 7)
    rows = run("fit d.csv -c state -f bernoulli --categories well,ill --by g --derived mean")["rows"]
    assert [row["mean"] for row in rows] == pytest.approx([1 / 4, 2 / 3])


@pytest.mark.parametrize("line", ["fit d.csv -c t", "fit d.csv -c t --by g", "compare d.csv -c t", "regress d.csv t~1"])
@pytest.mark.parametrize(("last", "gaps"), [("6", {"t": 1, "alive": 1}), (">6", {"t or alive": 2})])
def test_missing_values_are_counted_by_the_files_names(run, line, last, gaps):
    text = f"t,alive,n,g\n1,no,1,a\n,no,1,a\n3,,1,a\n4,yes,,a\n5,no,2,a\n{last},yes,1,a\n"
    found = run(f"{line} -f exponential --censored alive --weights n", text)["observations"]
    assert (found["rows_missing"], found["missing_by_column"]) == (3, gaps | {"n": 1})


def test_a_named_index_is_used_only_when_asked_for(run, frame):
    frame[["x", "y"]].set_index("x").to_parquet("d.parquet")
    assert run("fit d.parquet -f normal")["columns"] == ["y"]
    assert "x" in run("regress d.parquet 'y ~ x'")["params"]


@pytest.mark.parametrize("form", ["[h]:mm:ss", "mm:ss", "parquet"])
def test_durations_are_seconds(run, frame, form):
    seconds = (frame.x * (60 if form == "mm:ss" else 36_000)).round()
    with xlsxwriter.Workbook("d.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["y", "wait"])
        sheet.write_column(1, 0, frame.y)
        for row, wait in enumerate(seconds, 1):
            sheet.write_datetime(row, 1, datetime.timedelta(seconds=wait), book.add_format({"num_format": form}))
    frame.assign(wait=pd.to_timedelta(seconds, "s")).to_parquet("d.parquet")
    found = run(f"regress d.{'parquet' if form == 'parquet' else 'xlsx'} 'y ~ wait'")
    assert found["params"]["wait"] == pytest.approx(np.polyfit(seconds, frame.y, 1)[0])
    assert "seconds" in str(found["notes"])
    assert "times or durations" in run("regress d.csv 'y ~ wait'", "y,wait\n1,1:30:00\n2,2:45:10\n4,1:30:00\n")


@pytest.mark.parametrize("stored", [0, ""])
def test_a_formula_needs_its_result(run, stored):
    with xlsxwriter.Workbook("d.xlsx") as book:
        book.add_worksheet("about")
        sheet = book.add_worksheet("data")
        sheet.write_row(0, 0, ["y", "twice", "less"])
        for i in range(1, 9):
            sheet.write_row(i, 0, [i, 2 * i])
            sheet.write_formula(i, 2, f"=A{i + 1}-1", None, i - 1)
            if i > 4:
                sheet.write_formula(i, 1, f"=A{i + 1}*2", None, stored)
    assert "Row 6, column 'twice' holds a formula" in run("fit d.xlsx -c twice -f normal")
    assert run("fit d.xlsx -c less -f normal")["params"]["mu"] == pytest.approx(3.5)
    assert run("fit d.xlsx -c twice -f normal --last-row 5")["params"]["mu"] == pytest.approx(5)


@pytest.mark.parametrize("text", ["trials=3", "th.fit", "Dask data", "method='x'", "row 1", "needs trials"])
def test_a_message_quotes_the_users_text_as_typed(run, text):
    assert f"{text!r} is not" in run("fit d.csv -c v -f normal", f"v\n1.5\n2.5\n{text}\n4.5\n")
    assert repr(text) in run(f"fit d.csv -c v -f {shlex.quote(text)}")
    assert f"row 3 of {text!r}" in run("fit d.csv -f gamma", f"{text}\n1.5\n-2\n3\n")
    separated = f"y,g\n1,{text}\n1,{text}\n0,A\n1,A\n0,A\n"
    assert text in run("regress d.csv 'y ~ g'", separated)


def test_a_number_is_quoted_as_typed_too(run):
    assert "'-12.50%'" in run("fit d.csv -f gamma", "x\n3%\n-12.50%\n7%\n")
