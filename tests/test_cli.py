"""The command, as its users run it. Expected values come from algebra, SciPy, statsmodels or the library."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as smf

import thetahat as th
from thetahat.cli import main
from thetahat.cli.regression import spelled
from thetahat.kernels.tiers import compiling

ROOT = Path(__file__).parents[1]
NILE, BEARINGS, TRIAL = (pd.read_csv(ROOT / "examples" / f"{name}.csv") for name in ("nile", "bearings", "trial"))
TRIAL["y"] = (TRIAL.recovered == "yes") * 1
MESSY = """My data

Site,Peak Flow,Water Year,w,lo,hi,status
a,5.5,2001,1,1,2,F
a,,2002,2,2,,S
b,-1,2003,1,,3,F
b,7,2004,-2,4,4,S
a,8,2005,1,5,7,F
b,9,2006,1,3,2,F
a,3,2007,1,1,4,F
b,4.5,2008,1,2,2.5,S
"""
COMMAND = [sys.executable, "-m", "thetahat"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "messy.csv").write_text(MESSY)
    (tmp_path / "one.csv").write_text("x\n1\n2\n\n4\n5\n\n")
    (tmp_path / "days.csv").write_text("day,k,n\n2020-01-01,1,4\n2020-01-01,2,5\n2020-01-02,4,6\n")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def text(capsys):
    def run(line):
        status, printed = main(shlex.split(line)), capsys.readouterr()
        assert (status, printed.err) == (0, "")
        return printed.out

    return run


@pytest.fixture
def record(text):
    return lambda line: json.loads(text(f"{line} --json"), parse_constant=pytest.fail)


def test_json_holds_the_fit_and_its_intervals(record):
    with compiling("never"):  # the tiers round differently
        found, fit = record("fit nile.csv --column VOLUME --family normal"), th.fit(NILE.volume, "normal")
    assert found.items() >= fit.to_dict().items()
    assert found["params"] == pytest.approx({"mu": NILE.volume.mean(), "sigma": NILE.volume.std(ddof=0)})
    ends = scipy.stats.ttest_1samp(NILE.volume, 0).confidence_interval(0.9)
    mu = record("fit nile.csv -c volume -f normal --level 90%")["intervals"]["mu"]
    assert (mu["low"], mu["high"]) == pytest.approx(tuple(ends))


def test_a_blank_line_in_one_column_is_missing_and_notes_are_shown(record, text):
    found = record("fit one.csv -f poisson")
    assert (found["n"], found["n_missing"], found["params"]["mu"]) == (4, 1, pytest.approx(3))
    Path("shares.csv").write_text("Survey\n\nid,share\na,10%\nb,30%\nc,35%\n")
    for printed in (text("fit shares.csv -f normal"), str(record("fit shares.csv -f normal")["notes"])):
        assert "starts at row 3" in printed and "read as fractions" in printed


def test_b10_life_however_the_censoring_is_written(record):
    life = scipy.stats.CensoredData.right_censored(BEARINGS.hours, BEARINGS.failed == "no")
    expected = scipy.stats.weibull_min(*scipy.stats.weibull_min.fit(life, 2, floc=0, scale=4000)).ppf(0.1)
    failed = BEARINGS.failed == "yes"
    other = BEARINGS.assign(alive=~failed, state=np.where(failed, "F", "S"), top=BEARINGS.hours.where(failed))
    other.to_csv("other.csv", index=False)
    ways = ["--event failed", "--censored alive", "--event state=f"]
    for way in [*(f"-c hours {way}" for way in ways), "--lower hours --upper top"]:
        assert record(f"fit other.csv {way} -f weibull -q 10%")["estimates"]["quantile 0.1"]["value"] == pytest.approx(
            expected, rel=1e-4
        )
    found = record("regress other.csv '~ 1' --lower hours --upper top -f weibull -q 0.1")
    assert found["estimates"]["quantile 0.1"]["value"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-c x -f poisson --weights w", {"mu": 16 / 7}),
        ("-c x -f binomial --trials 10", {"p": 8 / 40}),
        ("-c x -f binomial --trials n --prior 'beta(2, b=3)'", {"p": 9 / 23}),
        ("-c x -f exponential --truncate-low 0.5", {"rate": 1 / 1.5}),
        ("-c x -f normal --fixed mu=0", {"sigma": 5.5**0.5}),
        ("-c x -f uniform --fixed low=0 --method moments", {"high": 4}),
        ("-c x --density 'x * exp(-x/a)' --param a=positive --support 0,inf --normalize", {"a": 1}),
        ("-c x -f scipy.expon --fixed loc=0", {"scale": 2}),
        ("-c x -f categorical --categories 1,2,3,4", {"1": 0.5, "2": 0.25, "3": 0, "4": 0.25}),
        ("-c g -f categorical --prior 'dirichlet(2, 2)'", {"no": 1 / 3, "yes": 2 / 3}),
    ],
)
def test_options_of_a_fit(record, options, expected):
    Path("d.csv").write_text("x,w,n,g\n1,1,5,yes\n1,3,5,YES\n2,0,4,no\n4,3,6,Yes\n")
    assert record(f"fit d.csv {options}")["params"] == pytest.approx(expected, rel=1e-5)


def test_limits_of_detection(record):
    seen = TRIAL.y == 1
    expected = scipy.stats.norm.fit(scipy.stats.CensoredData.left_censored(TRIAL.age, ~seen))
    for line in ("fit trial.csv -c age -f normal", "regress trial.csv 'Age ~ 1'"):
        assert list(record(f"{line} --detected recovered")["params"].values()) == pytest.approx(expected, rel=1e-4)


def test_vectors_and_goodness_of_fit(record):
    found = record("fit trial.csv -c dose,age -f multivariate_normal")
    np.testing.assert_allclose(found["params"]["covariance"], TRIAL[["dose", "age"]].cov(ddof=0))
    test = record("fit nile.csv -c volume -f exponential --gof --reps 99")["gof"]
    assert (test["pvalue"], test["reps"]) == (0.01, 99)


def test_groups_with_quantiles_and_their_file(text):
    text("fit bearings.csv --event failed -f exponential --by supplier -q 0.5 -o fits.parquet")
    found, groups = pd.read_parquet("fits.parquet"), BEARINGS.assign(k=BEARINGS.failed == "yes").groupby("supplier")
    rates = groups.k.sum() / groups.hours.sum()
    assert list(found.group) == list(rates.index)
    np.testing.assert_allclose(found[["rate", "quantile 0.5"]].T, [rates, np.log(2) / rates])
    assert (found["quantile 0.5_low"] < found["quantile 0.5"]).all()


def test_labels_that_look_alike_are_pointed_out(text):
    Path("k.csv").write_text("x,g\n1,north\n2,North\n3,south\n")
    assert "'North' and 'north' are different labels" in text("fit k.csv -f poisson --by g")


def test_group_keys_keep_their_meaning(record):
    Path("k.csv").write_text("x,size,code,version\n1,10,007,1.1\n2,9,7,1.10\n3,10,007,1.1\n4,,7,1.10\n")
    for by, keys in {"size": [9, 10], "code": ["007", "7"], "version": ["1.1", "1.10"]}.items():
        assert [row["group"] for row in record(f"fit k.csv -c x -f poisson --by {by}")["rows"]] == keys
    rows = record("fit k.csv -c x -f poisson --by size --by code -q 0.5")["rows"]
    assert [(row["group"], row["mu"], row["quantile 0.5"]) for row in rows] == [("9, 7", 2, 2), ("10, 007", 2, 2)]


@pytest.mark.parametrize(
    "line",
    [
        "fit messy.csv -f gamma --by site",
        "fit messy.csv -f scipy.expon --fixed loc=0 --by site",
        "compare messy.csv -f gamma,normal",
    ],
)
def test_reasons_in_a_table_have_the_rows_of_the_file(text, record, line):
    line += " -c peak_flow"
    assert "ow 6 of 'Peak Flow' is -1" in text(line)
    assert "ow 6 of 'Peak Flow' is -1" in record(line)["rows"][1]["reason"]


def test_compare_gives_the_quantile_of_the_best(record):
    found = record("compare nile.csv -c volume -f normal,gamma,weibull -q 0.99")
    expected = scipy.stats.gamma(*scipy.stats.gamma.fit(NILE.volume, floc=0)).ppf(0.99)
    assert [row["family"] for row in found["rows"]] == ["gamma", "normal", "weibull"]
    assert found["best"]["estimates"]["quantile 0.99"]["value"] == pytest.approx(expected)
    assert found["rows"][0]["quantile 0.99"] == pytest.approx(expected)


def test_flood_level_with_a_test_for_trend(record):
    found = record("regress nile.csv 'volume ~ center(Year)' -f gev --test year --return-period 100 --at year=1970")
    a, b, scale, shape = found["params"].values()
    level = scipy.stats.genextreme(-shape, a + b * (1970 - NILE.year.mean()), scale).ppf(0.99)
    assert found["estimates"]["return level 100 at year = 1970"]["value"] == pytest.approx(level)
    gain = found["loglik"] - th.fit(NILE.volume, "gev").loglik
    assert found["tests"][0]["statistic"] == pytest.approx(2 * gain)
    flat, trend = (th.regress(f"volume ~ {terms}", NILE, "gev") for terms in ("1", "center(year)"))
    assert found["tests"][0]["pvalue"] == pytest.approx(th.lr_test(flat, trend).pvalue)


def test_terms_are_tested_on_the_same_rows(record):
    data = TRIAL.assign(age=TRIAL.age.where(TRIAL.index % 7 > 0))
    data.to_csv("gaps.csv", index=False)
    found = record("regress gaps.csv 'recovered ~ C(dose) + age' --test age --test dose --test 'age + C(dose)'")
    large = smf.logit("y ~ C(dose) + age", data).fit(disp=0)
    assert found["params"] == pytest.approx(large.params.to_dict(), rel=1e-6)
    for test, rest in zip(found["tests"], ("C(dose)", "age", "1"), strict=True):
        small = smf.logit(f"y ~ {rest}", data.dropna()).fit(disp=0)
        assert (test["statistic"], test["df"]) == pytest.approx(
            (2 * (large.llf - small.llf), large.df_model - small.df_model)
        )


def test_robust_errors_and_predictions(record):
    Path("new.csv").write_text("note,YEAR\nx,1900\ny,\nz,2000\n")
    found = record("regress nile.csv 'volume ~ .' --robust --predict new.csv -o new.parquet")
    model = smf.ols("volume ~ year", NILE)
    assert found["robust_se"]["year"] == pytest.approx(model.fit(cov_type="HC0").bse["year"])
    expected = model.fit().get_prediction(pd.DataFrame({"year": [1900, 2000]})).summary_frame()
    written = pd.read_parquet("new.parquet").set_index("row")
    np.testing.assert_allclose(written.loc[[2, 4], ["mean", "low", "high"]], expected.iloc[:, [0, 4, 5]])
    assert found["predictions"][1]["mean"] is None


def test_links_offsets_second_formulas_and_remedies_for_separation(record):
    found = record("regress trial.csv 'recovered ~ dose' --link probit --at dose=15")
    expected = smf.probit("y ~ dose", TRIAL).fit(disp=0).predict(pd.DataFrame({"dose": [15]}))[0]
    assert found["estimates"]["mean at dose = 15"]["value"] == pytest.approx(expected)
    found = record("regress trial.csv 'age ~ 1' -f poisson --offset marker --at marker=0")
    assert found["estimates"]["mean at marker = 0"]["value"] == pytest.approx(
        TRIAL.age.sum() / np.exp(TRIAL.marker).sum()
    )
    found = record("regress trial.csv 'dose ~ 1' -f poisson --offset 'log(Age)' --at age=10")
    assert found["estimates"]["mean at age = 10"]["value"] == pytest.approx(10 * TRIAL.dose.sum() / TRIAL.age.sum())
    found = record("regress bearings.csv 'hours ~ supplier' 'sigma ~ Supplier' --derived sd --at supplier=SOUTH")
    (one,) = found["estimates"].values()
    assert one["value"] == pytest.approx(BEARINGS.hours[BEARINGS.supplier == "south"].std(ddof=0))
    (a, b), (c, d) = pd.crosstab(TRIAL.marker, TRIAL.y).to_numpy() + 0.5  # what Firth's method adds to a 2 by 2 table
    found = record("regress trial.csv 'recovered ~ marker' --method firth")
    assert found["params"]["marker"] == pytest.approx(np.log(a * d / (b * c)))
    assert record("regress trial.csv 'recovered ~ marker' --prior 'laplace(0, 1e-3)'")["params"]["marker"] == 0


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("peak  flow ~ log(FLOW) + water_year", "`Peak Flow` ~ log(Flow) + `Water Year`"),
        ("flow ~ scale(scale) + C(c) + bs(df, df=4)", "Flow ~ scale(Scale) + C(C) + bs(DF, df=4)"),
        (
            "rain (mm) ~ `water year` + I(c == 'flow') + log(yield) - 1",
            "`Rain (mm)` ~ `Water Year` + I(C == 'flow') + log(`yield`) - 1",
        ),
    ],
)
def test_names_in_a_formula(typed, expected):
    assert (
        spelled(typed, ["Flow", "Peak Flow", "Water Year", "Scale", "C", "DF", "Rain (mm)", "yield", "1"]) == expected
    )


def test_study(record):
    line = "study 'uniform(0, high=2)' --target high --n 5 -e 'mle(low=0)' -e 'twice=2*mean(x)' -e '(n+1)/n*max(x)'"
    rows = record(line)["rows"]
    assert [row["estimator"] for row in rows] == ["mle(low=0)", "twice", "(n+1)/n*max(x)"]
    for row, mse in zip(rows, (8 / 42, 4 / 15, 4 / 35), strict=True):
        assert abs(row["mse"] - mse) < 4 * row["mse_mcse"]
    rows = record("study 'bernoulli(0.5)' --n 4 --prior 'beta(2, 2)' --grid p=0.5,0.9")["rows"]
    assert [(row["estimator"], row["true_p"]) for row in rows] == [
        ("mle", 0.5),
        ("map", 0.5),
        ("mle", 0.9),
        ("map", 0.9),
    ]
    assert abs(rows[1]["mse"] - 1 / 36) < 4 * rows[1]["mse_mcse"]


def test_derive(record, text):
    found = record("derive uniform --fixed low=0 --assess mle --best-multiple 'max(x)' -o work.tex")
    assert found["mle"] == {"high": "max(x)"} and found["assessments"]["mle"]["bias"] == "-high/(n + 1)"
    assert found["best_multiples"] == {"max(x)": "(n + 2)/(n + 1)"}
    assert r"c = \frac{n + 2}{n + 1}" in Path("work.tex").read_text()
    assert text("derive exponential --format markdown").startswith("## Maximum likelihood for exponential")


def test_families(record, text):
    assert record("families")["rows"] == th.family_table().to_dicts()
    assert "genextreme(-shape" in text("families GEV") and "weibull3" in text("families")


@pytest.mark.parametrize(
    "line",
    [
        "fit bearings.csv --event failed -f weibull -q 0.1",
        "compare nile.csv -c volume -f normal,gamma -q 0.99 --plot-kind qq --plot-of 2",
        "regress trial.csv 'recovered ~ dose' --at dose=10",
        "study 'exponential(1)' --n 5,10 -e '1/mean(x)' --reps 200 --plot-kind sampling --plot-of n=5",
    ],
)
def test_plot_report_and_table(text, line):
    text(f"{line} --plot p.png --report r.html -o t.csv")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG") and "<table" in Path("r.html").read_text("utf-8")
    assert len(pd.read_csv("t.csv")) >= 2


def test_the_prior_that_a_note_suggests_can_be_typed(text, record):
    Path("heads.csv").write_text("x\nyes\n")
    for line, name in (("-f bernoulli", "p"), ("-f categorical --categories yes,no", "yes")):
        option = re.search(r"--prior '.*?'", text(f"fit heads.csv {line}"))[0]
        assert record(f"fit heads.csv {line} {option}")["params"][name] == pytest.approx(2 / 3)


def test_labels_stay_text(text):
    Path("odd.csv").write_text("g,x\n=1+1,1\n=1+1,2\n[red]\x1b[2J,3\n[red]\x1b[2J,-4\n")
    printed = text("fit odd.csv -f poisson --by g -o out.csv")
    assert "[red]\\x1b[2J" in printed and "\x1b" not in printed and "'=1+1" in Path("out.csv").read_text()


MISTAKES = [
    ("fit messy.csv -c peak_flow -f gamma", 2, r"row 6 of 'Peak Flow' is -1.*--event"),
    ("fit messy.csv -c peak_flow -f normal --weights w", 2, r"row 7 of 'w' has -2"),
    ("fit messy.csv --lower lo --upper hi -f normal", 2, r"Row 9 of 'lo' and 'hi'"),
    ("fit messy.csv --lower lo -f normal", 2, r"go together"),
    ("fit messy.csv -c w -f normal --event status", 2, r"Row 5, column 'status'.*--event 'status=CODE'"),
    ("fit messy.csv -c w -f normal --event status=x", 2, r"Choose from: F, S"),
    ("fit bearings.csv -f gamma --event failed --censored failed", 2, r"not both"),
    ("fit messy.csv -c 'peek flow' -f normal", 2, r"Did you mean 'Peak Flow'"),
    ("fit messy.csv -f normal", 2, r"Choose a column with --column"),
    ("fit messy.csv -c lo -f normal --by water_year", 3, r"No group could be fitted"),
    ("fit messy.csv -c lo -f normal --by site --derived nu", 2, r"Unknown name"),
    ("fit messy.csv -c lo -f normal --by site --plot p.png", 2, r"--by"),
    ("fit one.csv -f wiebull", 2, r"Did you mean 'weibull'"),
    ("fit one.csv", 2, r"--family.*thetahat compare"),
    ("fit one.csv --famly normal", 2, r"--family"),
    ("fit absent.csv -f normal", 2, r"No such file"),
    ("fit one.csv -f binomial", 2, r"needs --trials"),
    ("fit one.csv -f poisson --truncate-low 0", 2, r"--truncate-low 1"),
    ("fit one.csv -f normal --prior 'normal(0, 1)'", 2, r"--prior 'NAME=...'"),
    ("fit one.csv -f normal --prior 'mu=normal(1, 2, 3)'", 2, r"takes mu, sigma"),
    ("fit one.csv -f normal --fixed mu", 2, r"NAME=VALUE"),
    ("fit one.csv -f normal -q 99", 2, r"between 0 and 1"),
    ("fit one.csv -f normal --return-period 1", 2, r"above 1"),
    ("fit one.csv -f normal -o one.csv", 2, r"never overwritten"),
    ("fit absent.csv -f normal -o a.xls", 2, r"\.csv or \.parquet"),
    ("fit one.csv -f normal -o a.csv --plot a.png --plot-kind pie", 2, r"'pie'"),
    ("fit one.csv --density 'exp(-x/a)' --param a=positive --support 0,inf", 2, r"--normalize"),
    ("fit one.csv --density 'open(x)' --param a=positive", 2, r"Unknown function"),
    ("compare one.csv -f gamma,poisson --rounding 0", 2, r"cannot be ranked.*--kind continuous"),
    ("regress trial.csv 'recovered ~ marker'", 3, r"'marker'.*--method firth.*--prior 'normal\(0, 2.5\)'.*marker > "),
    ("regress trial.csv 'recovered ~ dose' --method firth --test dose", 2, r"--test"),
    ("regress trial.csv 'recovered ~ dose' --test age", 2, r"Unknown term"),
    ("regress trial.csv 'age ~ dose' -q 0.5", 2, r"--at 'dose=VALUE'"),
    ("regress trial.csv 'age ~ dose' --derived mean", 2, r"--at"),
    ("regress trial.csv 'age ~ dose' --at marker=1", 2, r"not a covariate"),
    ("regress trial.csv 'age ~ dose' --predict nile.csv -o nile.csv", 2, r"never overwritten"),
    ("regress trial.csv 'age ~ open(dose)'", 2, r"Unknown function 'open'"),
    ("regress messy.csv 'water year ~ 1' -f poisson --offset 'log(w)'", 2, r"row 7 of 'w'"),
    ("regress days.csv 'k ~ day'", 2, r"holds dates"),
    ("compare days.csv -c k --trials n -q 0.5", 2, r"trials"),
    ("regress trial.csv age ~ dose", 2, r"'y ~ x'"),
    ("regress messy.csv 'w ~ log(peak flow)'", 2, r"undefined in row 6\."),
    ("regress messy.csv 'w ~ water_yr'", 2, r"Did you mean 'Water Year'"),
    ("regress bearings.csv 'hours ~ supplier' --event failed", 2, r"--family"),
    ("study 'normal(0, 1)' --n 5", 2, r"--target"),
    ("study 'poisson(1)' --n 5 -e map", 2, r"needs a prior"),
    ("study 'poisson(1)' --n 2.5", 2, r"whole number"),
    ("derive", 2, r"Name a family"),
    ("comapre", 2, r"Did you mean 'compare'"),
]


@pytest.mark.parametrize(("line", "status", "message"), MISTAKES, ids=[line for line, _, _ in MISTAKES])
def test_a_mistake_gets_one_line_and_writes_nothing(capsys, line, status, message):
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    assert main(shlex.split(line)) == status
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.count("\n") == 1 and re.search(message, printed.err)
    assert not re.search(r"\bth\.|\bfit\.\w|=True|=\{", printed.err)
    assert {path: path.stat().st_mtime_ns for path in Path().iterdir()} == before


PAGE = (ROOT / "docs" / "command.md").read_text("utf-8")


@pytest.mark.parametrize("line", re.findall(r"(?m)^thetahat (.*)", PAGE))
def test_the_examples_of_the_manual_run(text, line):
    assert len(text(line).splitlines()) > 5


@pytest.mark.parametrize("name", ["", "fit", "compare", "regress", "study", "derive", "families"])
def test_help_has_examples(text, name):
    assert "xamples" in text(name and f"{name} --help")


def test_standard_input_and_a_light_start():
    heavy = "{'numba', 'pandas', 'sympy', 'scipy.stats', 'matplotlib'} & set(sys.modules)"
    code = f"import sys; from thetahat.cli import main; main(); sys.exit(' '.join({heavy}) or 0)"
    env = {name: value for name, value in os.environ.items() if name != "THETAHAT_COMPILE"}
    arguments = [sys.executable, "-c", code, "fit", "-", "-f", "gamma", "--json"]
    run = subprocess.run(arguments, input=b"75 80 95", capture_output=True, env=env)
    assert (run.returncode, run.stderr, json.loads(run.stdout)["n"]) == (0, b"", 3)


@pytest.mark.skipif(os.name == "nt", reason="POSIX pipes and signals")
def test_a_closed_pipe_and_an_interrupt_are_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*COMMAND, "fit", "one.csv", "-f", "normal"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (1, b"")
    os.mkfifo("slow")
    with (
        subprocess.Popen(
            [*COMMAND, "fit", "slow", "-f", "normal"],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job would ignore it
        ) as process,
        open("slow", "w") as pipe,  # returns once the command is reading
    ):
        process.send_signal(signal.SIGINT)
        pipe.close()  # Python sees a signal that comes just before a read only when that read returns
        assert (process.wait(60), process.stderr.read()) == (130, b"")


def test_a_report_shows_what_was_printed(text):
    printed = text("regress nile.csv 'volume ~ year' --robust --level 0.8 --test year --report r.html")
    page = Path("r.html").read_text("utf-8")
    assert all(f">{cell}<" in page for cell in re.search(r"^year .*", printed, re.MULTILINE)[0].split())
    assert "80% interval" in page and "Likelihood ratio tests" in page and "95%" not in page
    printed = text("fit nile.csv -c volume -f gev --level 0.8 --gof --reps 199 --seed 4 --report r.html")
    page, pvalue = Path("r.html").read_text("utf-8"), float(re.search(r"p = ([\d.]+)", printed)[1])
    assert f"p = {pvalue:.2g})" in page and "The intervals are 80%" in page and "95%" not in page
    assert "the data speak against" in printed and "The fit is doubtful" in page


@pytest.mark.parametrize("option", ["--plot p.png --plot-kind coefficients", "--report r.html"])
def test_a_plot_shows_the_intervals_that_were_printed(record, monkeypatch, option):
    from thetahat.report import plots

    panels, draw = [], plots.draw
    monkeypatch.setattr(plots, "draw", lambda panel, *args, **more: panels.append(panel) or draw(panel, *args, **more))
    found = record(f"regress nile.csv 'volume ~ year' --robust --level 0.8 {option}")["intervals"]["year"]
    assert np.ravel(panels[0].marks[1].x).tolist() == [found["low"], found["high"]]
