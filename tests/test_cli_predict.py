"""--save, and the predict command."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from stored_cases import FRAME

import thetahat as th
from thetahat.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("all.csv", index=False)
    FRAME[3:5].to_csv("new.csv", index=False)

    def command(line, fails=False):
        status, printed = main(shlex.split(line)), capsys.readouterr()
        assert bool(status) == fails, printed.err
        return printed.err if fails else json.loads(printed.out) if "--json" in line else printed.out

    return command


@pytest.mark.parametrize(
    "model",
    [
        "'life ~ g + scale(x) + C(k)' --family weibull --event flag",
        "'count ~ flag + answer' --family poisson --offset 'log(exposure)'",
        "'won ~ odd name' --family binomial --trials tries",
        "'won ~ x' --family binomial --trials 12",
        "'kind ~ x'",
        "'y ~ 1' 'sigma ~ z'",
    ],
)
def test_a_saved_regression_predicts_as_the_fresh_one_does(model, run):
    fresh = run(f"regress all.csv {model} --predict new.csv --save fit.json --json")["predictions"]
    later = run("predict fit.json new.csv --json")["rows"]
    assert later == [pytest.approx(row) for row in fresh]


def test_fits_from_python(run):
    frame = FRAME.assign(code=np.resize(["01", "2", "x"], len(FRAME)))
    frame[3:5].to_csv("new.csv", index=False)
    fits = [
        th.regress("y ~ code + flag + C(k) + day", frame),
        th.regress("y ~ C(flag) + zoned + I(code == '2')", frame),
        th.regress("y ~ C(date) + C(day)", frame),
        th.regress_xy(frame[["z", "x"]], frame["y"]),
    ]
    for fit in fits:
        fit.save("fit.json")
        run("predict fit.json new.csv --quantile 0.9 --output out.csv")
        table = pd.read_csv("out.csv")
        assert_allclose(table[["mean", "quantile 0.9"]].T, [fit.predict()[3:5], fit.predict(q=0.9)[3:5]])


def test_samples_and_comparisons_are_saved(run):
    printed = run("fit nile.csv -c volume -f gev --level 0.9 --save fit.json --json")
    assert th.load("fit.json").ci(0.9)["loc"] == tuple(printed["intervals"]["loc"][end] for end in ("low", "high"))
    Path("printed.json").write_text(json.dumps(printed))
    assert th.load("printed.json").ci(0.9) == th.load("fit.json").ci(0.9)
    run("compare bearings.csv -c hours --event failed -f weibull,exponential --save fit.json --save-data")
    assert th.load("fit.json").ci(method="profile").method["shape"] == "profile"
    assert "no regression" in run("predict fit.json new.csv", fails=True)


def test_refusals(run):
    assert "--by" in run("fit bearings.csv -c hours -f weibull --by supplier --save fit.json", fails=True)
    assert "--save fit.json" in run("fit nile.csv -c volume -f gev --save-data", fails=True)
    assert ".json" in run("fit nile.csv -c volume -f gev --save fit.csv", fails=True)
    assert "damaged" in run("predict new.csv new.csv", fails=True)
    assert not list(Path().glob("fit.*"))
    run("regress all.csv 'y ~ x + g' --save fit.json")
    assert "'x'" in run("predict fit.json nile.csv", fails=True)
    Path("odd.csv").write_text("x,g\n1,a\n2,zebra\n")
    assert "Row 3 has the unseen level 'zebra'" in run("predict fit.json odd.csv", fails=True)
