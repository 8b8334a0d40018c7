"""The command on streamed files. The reference is the same command on the file read whole."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

from thetahat.cli import main, streaming
from thetahat.integrations.dask import pilot
from thetahat.io import blocks

N = 4000


def _table():
    rng = np.random.default_rng(2)
    x = rng.normal(size=N).round(3)
    frame = pd.DataFrame({"Life Hours": (50 * rng.weibull(2, N) * np.exp(0.3 * x) + 1).round(2), "x": x})
    frame["site"], frame["batch"] = rng.choice(["north", "south, east"], N), rng.choice([2, 10, 33], N)
    frame["failed"] = np.where(rng.logistic(size=N) < x + 1, "yes", "no")
    frame["status"], frame["ok"] = rng.choice(["F", "S", "X"], N), rng.integers(0, 2, N)
    frame.loc[3500:3520, "site"], frame.loc[[5, 3000], "x"] = "late", np.nan
    frame.loc[3000:, "failed"] = frame.failed[3000:].str.upper()
    return frame


TABLE = _table()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(pilot, "ROWS", 1024)
    TABLE.to_csv("all.csv", index=False)
    TABLE.to_parquet("all.parquet")
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(text):
        code = main([*shlex.split(text), "--json"])
        out, err = capsys.readouterr()
        return json.loads(out) if code == 0 else err

    return run


def assert_alike(found, expected):
    """All but the wording, the intervals and the p-values, which a streamed file gives uncorrected."""
    if isinstance(expected, dict):
        assert isinstance(found, dict), found
        assert found.keys() == expected.keys()
        for key in expected.keys() - {"intervals", "low", "high", "method", "pvalue", "notes", "reason"}:
            assert_alike(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    else:
        assert found == (pytest.approx(expected, rel=1e-5, abs=1e-12) if isinstance(expected, float) else expected)


COMMANDS = [
    "fit {} -c life_hours -f weibull --event failed --quantile 0.1",
    "fit {} -c life_hours -f weibull --event status=f",
    "fit {} -c life_hours -f weibull --event status=f --event status=x --event failed",
    "fit {} -c x -f normal --last-row 2900",
    "fit {} -c life_hours -f gamma --by site,batch",
    "fit {} -c batch -f categorical --categories 2,10,33,5",
    "compare {} -c x --families normal,logistic,gamma --missing 0.5",
    "regress {} 'failed ~ x + site + C(batch)' --test site --at site=late,x=1,batch=2",
    "regress {} 'ok ~ x + failed'",
    "regress {} 'ok ~ x' --cluster site",
    "regress {} 'life_hours ~ x' -f lognormal --detected failed",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_streamed_file_gives_the_same_answer(run, command):
    expected = run(command.format("all.csv"))
    assert isinstance(expected, dict), expected
    assert_alike(run(command.format("all.csv --stream")), expected)


def test_parquet_globs_and_large_files(run, monkeypatch):
    command = COMMANDS[7]
    expected = run(command.format("all.csv"))
    TABLE[:100].to_csv("part1.csv", index=False)
    TABLE[100:3000].to_csv("part2.csv", index=False, lineterminator="\r\n")
    TABLE[3000:].to_parquet("part3.parquet")
    assert_alike(run(command.format("'part*'")), expected)
    monkeypatch.setattr(streaming, "STREAMED_FROM", 100_000)
    found = run(command.format("all.parquet"))
    assert_alike(found, expected)
    assert found["intervals"]["x"]["method"] == "wald"
    assert "never overwritten" in run("fit 'part*' -c x -f normal --output part1.csv")
    assert "No file matches" in run("fit 'none*.csv' -c x -f normal")


def test_layouts_are_those_of_the_whole_file(run, folder):
    (folder / "titled.csv").write_text("Our data\n\n" + TABLE.to_csv(index=False, sep=";", decimal=","))
    (folder / "bare.txt").write_text("".join("\n" if i % 3 == 1 else f"{i * 0.37 % 9:.6f}\n" for i in range(30_000)))
    for command in ("fit titled.csv -c x -f normal", "fit bare.txt -f normal"):
        assert_alike(run(f"{command} --stream"), run(command))


def _with_line(number, text):
    lines = TABLE.to_csv(index=False).splitlines()
    lines[number - 1 : number] = [text]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("number", "line"),
    [
        (2500, "#3,0.1,north,2,yes,F,1"),
        (2500, '# "checked", twice'),
        (3, ">3,0.1,north,2,yes,F,1"),
        (2500, "<3,0.1,north,2,yes,F,1"),
        (N + 2, f"{TABLE['Life Hours'].sum():.2f},,Total,,,,"),
        (N + 2, "\nSource: rig 2"),
    ],
)
def test_comments_limits_and_footers_are_those_of_the_whole_file(run, folder, number, line):
    (folder / "odd.csv").write_text(_with_line(number, line))
    expected = run("fit odd.csv -c life_hours -f weibull --event failed")
    assert isinstance(expected, dict), expected
    assert_alike(run("fit odd.csv -c life_hours -f weibull --event failed --stream"), expected)


def test_an_empty_event_cell_and_ordered_categories(run):
    TABLE.assign(status=TABLE.status.mask(TABLE.index == 3210)).to_csv("gap.csv", index=False)
    command = "fit gap.csv -c life_hours -f weibull --event status=F"
    assert "Row 3212, column 'status' is empty" in run(f"{command} --stream")
    assert_alike(run(f"{command} --blank no --stream"), run(f"{command} --blank no"))
    TABLE.assign(status=pd.Categorical(TABLE.status, ["X", "F", "S"], ordered=True)).to_parquet("ordered.parquet")
    found = run("regress ordered.parquet 'x ~ status' --stream")
    assert list(found["params"])[1:3] == ["status[T.F]", "status[T.S]"]


@pytest.mark.parametrize(
    ("number", "line", "message"),
    [
        (2500, "-3,0.1,north,2,yes,F,1", "row 2500 of 'Life Hours' is -3"),
        (2500, "soon,0.1,north,2,yes,F,1", "Row 2500, column 'Life Hours': 'soon' is not a number"),
        (2500, '"1,234.5",0.1,north,2,yes,F,1', "plain numbers"),
        (2500, "3,0.1,north", "Row 2500 has 3 fields"),
        (2500, "3,0.1,north,2,yes,F,1,7", "Row 2500 has 8 fields"),
        (2500, '3,0.1,"north,2,yes,F,1', "unpaired quotation"),
        (N + 2, "9,0,Total,,,,", f"Row {N + 2} is labelled 'Total'"),
        (N + 2, f"{TABLE['Life Hours'].sum():.2f},0,,,,,", "the sum of the values above it"),
    ],
)
def test_what_could_be_misread_is_refused(run, folder, number, line, message):
    (folder / "bad.csv").write_text(_with_line(number, line))
    assert message in run("fit bad.csv -c life_hours -f weibull --stream")


def test_other_refusals(run):
    TABLE.rename(columns={"ok": "fine"}).to_csv("all2.csv", index=False)
    assert "unlike those at the start" in run("fit 'all*.csv' -c x -f normal")
    assert "--last-row" in run("fit 'all*.csv' -c x -f normal --last-row 50")
    for question in ("--gof", "--interval bootstrap", "--by site --quantile 0.5"):
        assert "streamed file" in run(f"fit all.csv -c x -f normal --stream {question}")
