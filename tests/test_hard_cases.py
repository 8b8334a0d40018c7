"""Small synthetic inputs of the kinds that break other tools, solved at 80 digits. Each case says why it exists."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import thetahat as th

FOLDER = Path(__file__).parent / "hard_cases"
CASES = [json.loads(line) for line in (FOLDER / "cases.jsonl").read_text().splitlines()]


def run(case):
    frame = pd.read_csv(FOLDER / "data" / case["data"], engine="pyarrow")
    if case["kind"] == "regress":
        return th.regress(case["formula"], frame, case["family"], link=case.get("link"))
    x = frame[case["column"]] if "column" in case else th.Censored(frame[case["lower"]], frame[case["upper"]])
    truncation = [frame.get(end) for end in case["truncation"]] if "truncation" in case else None
    return th.fit(
        x, case["family"], weights=frame.get(case.get("weights")), fixed=case.get("fixed"), truncation=truncation
    )


@pytest.mark.parametrize("case", [c for c in CASES if "error" not in c["expect"]], ids=lambda case: case["id"])
def test_finds_the_maximum(case):
    fit, expect = run(case), case["expect"]
    errors = expect.get("se", {})
    assert fit.status == expect["status"]
    assert fit.loglik == pytest.approx(expect["loglik"], rel=1e-8, abs=1e-6)
    for name, value in expect["params"].items():
        slack = 1e-5 * errors[name] + 1e-15 * abs(value) if name in errors else 1e-6 * abs(value)
        assert abs(fit.params[name] - value) <= slack
    for name, error in errors.items():
        assert fit.se[name] == pytest.approx(error, rel=1e-4, abs=0)
    for name, (low, high) in expect.get("profile_ci", {}).items():
        assert fit.ci(method="profile")[name] == pytest.approx((low, high), abs=1e-4 * (high - low))


@pytest.mark.parametrize("case", [c for c in CASES if "error" in c["expect"]], ids=lambda case: case["id"])
def test_says_why_there_is_none(case):
    with pytest.raises({"no_maximum": th.NoMaximumError, "data": th.DataError}[case["expect"]["error"]]) as caught:
        run(case)
    assert all(re.search(pattern, str(caught.value), re.IGNORECASE) for pattern in case["expect"]["mentions"])
