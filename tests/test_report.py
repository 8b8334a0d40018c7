"""Reports say what the data show, keep labels as text, and work offline on a phone."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy import stats

import thetahat as th
from thetahat.report.html import mathml
from thetahat.report.values import rounded

LABEL = "<b>$x$ & {{ 7 * 7 }}</b>"
LONG = "a_very_long_name_" * 12


def rng(seed=1):
    return np.random.default_rng(seed)


def soup(text):
    return BeautifulSoup(text, "html.parser")


def opening(result, **options):
    return " ".join(box.get_text(" ") for box in soup(result.report(**options)).select(".box"))


def frame(n=400):
    r = rng()
    x, z, noise = r.normal(size=(3, n))
    return pd.DataFrame(
        {"x": x, "z": z, "line": 2 * x + noise, "curve": x**2 + noise, "g": r.choice(["0", LABEL, LONG], n)}
    )


@pytest.fixture(scope="module")
def pages():
    x, uniform = rng().exponential(size=60), th.dist("uniform", low=0, high=1)
    fit = th.fit(x, "exponential")
    return {
        "fit": fit.report(
            title=LABEL, label=LABEL, estimates={LABEL: fit.quantile(0.99), LONG: fit.quantile([0.1, 0.2])}
        ),
        "comparison": th.compare(x, ["exponential", "normal", "beta"]).report(label=LABEL),
        "regression": th.regress("line ~ x + g", frame(), "normal").report(),
        "study": th.study(
            uniform, "high", [5, 20], estimators={LABEL: "max(x)", LONG: "2*mean(x)"}, reps=2000
        ).report(),
        "derivation": th.derive("categorical", categories=[LABEL, LONG]).report(title=LABEL),
        "long formulas": th.derive("normal").report(title=LABEL),
    }


def test_pages_open_with_the_conclusion_and_hold_all_they_need(pages):
    for text in pages.values():
        page = soup(text)
        assert page.h2.text == "Conclusion"
        assert page.math and not page.script
        assert all(tag.get("src", tag.get("href")).startswith("data:") for tag in page.select("[src], [href]"))


def test_labels_stay_text(pages):
    for text in pages.values():
        assert LABEL in soup(text).body.text and not soup(text).b
    picture = base64.b64decode(soup(pages["study"]).img["src"].partition(",")[2]).decode()
    assert html.escape(LABEL) in picture


def test_text_in_a_formula_is_not_markup():
    formula = soup(mathml(r"\text{<b>bold</b>} < \mu"))
    assert not formula.b and formula.text == "<b>bold</b><μ"


def test_asked_estimates_are_in_the_conclusion():
    x = rng().exponential(100, 50)
    fit = th.fit(x, "exponential")
    said = re.search(
        r"Median: (\S+) \(90% interval (\S+) to (\S+)\)", opening(fit, estimates={"Median": fit.quantile(0.5, 0.9)})
    )
    expected = np.log(2) * x.sum() / np.array([50, *stats.gamma.ppf([0.95, 0.05], 50)])
    assert list(map(float, said.groups())) == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("n", [300, 50_000])
def test_says_whether_the_fit_is_poor(n):
    assert "The fit is poor" in opening(th.fit(rng().lognormal(size=n), "normal"))
    assert "The fit is" not in opening(th.fit(rng().normal(size=n), "normal"))


def test_heavy_censoring_is_not_taken_for_a_poor_fit():
    x, limit = rng().exponential(size=50_000), rng(2).exponential(0.2, 50_000)
    text = opening(th.fit(th.Censored.right(np.minimum(x, limit), event=x <= limit), "exponential"))
    assert f"{np.sum(x > limit):,} right-censored" in text and "no large misfit" in text
    assert "not tested" in opening(th.fit(th.Censored(np.floor(x), np.floor(x) + 1), "exponential"))


def test_says_when_the_evidence_is_weak():
    text = opening(th.fit([75, 80, 95], "normal"))
    assert "thin: 3 observations for 2 parameters" in text and "weak evidence" in text


def test_regression_names_effects_and_patterns():
    good, bad = (opening(th.regress(f"{y} ~ x + z", frame(), "normal")) for y in ("line", "curve"))
    slope = np.linalg.lstsq(np.c_[np.ones(400), frame()[["x", "z"]]], frame().line)[0][1]
    assert float(re.search(r"One unit more of x changes mu by (\S+)", good)[1]) == pytest.approx(slope, abs=0.006)
    assert "No clear effect shows for z" in good and "pattern" not in good
    assert "pattern" in bad


def test_odds_ratio_is_that_of_the_table():
    data = pd.DataFrame({"y": [1, 0, 1, 0], "g": list("aabb"), "w": [100, 200, 300, 100]})
    assert "multiplies the odds by 6.0 " in opening(th.regress("y ~ g", data, "bernoulli", weights="w"))


def test_comparison_tells_a_clear_win_from_a_tie():
    x = rng().normal(100, 1, 100)
    assert "cannot tell it from" in opening(th.compare(x, ["normal", "lognormal"]))
    assert "normal ranks first by AIC, well ahead of exponential" in opening(th.compare(x, ["exponential", "normal"]))


def test_study_names_the_winner_only_if_clear():
    def said(**estimators):
        return opening(th.study(th.dist("uniform", low=0, high=1), "high", 9, estimators=estimators, reps=20_000))

    text = said(mle="max(x)", unbiased="(n+1)/n * max(x)")
    assert "unbiased is the most accurate" in text and "mle runs low by 0.1." in text  # the bias is -1/(n+1)
    assert "cannot tell" in said(one="max(x)", same="1 * max(x)")


def test_writes_whole_files_or_none(tmp_path):
    fit = th.fit(list("aab"), "categorical")
    text = fit.report(path := tmp_path / "fit.html")
    with pytest.raises(th.DataError, match="Estimate"):
        fit.report(path, estimates={"median": 3.0})
    with pytest.raises(th.DataError, match="folder does not exist"):
        fit.report(tmp_path / "none" / "fit.html")
    assert list(tmp_path.iterdir()) == [path] and path.read_text(encoding="utf-8") == text


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (4387.17, 550, "4,390"),
        (0.032312, 0.0086, "0.0323"),
        (1e12 + 0.25, 0.1, "1,000,000,000,000.25"),
        (np.inf, 1, "inf"),
    ],
)
def test_numbers_keep_the_digits_that_matter(value, spread, text):
    assert rounded(value, spread) == text


def test_every_result_displays_in_a_notebook():
    x = [1.0, 2.0, 6.0]
    fit, labels = th.fit(x, "exponential"), th.fit([LABEL, "b"], "categorical")
    shown = [
        (fit, "0.333333"),
        (fit.ci(), "rate"),
        (th.fit(rng().normal(size=(9, 2)), "multivariate_normal").ci(), "covariance[0, 1]"),
        (fit.derived("mean"), "3"),
        (fit.gof(reps=19), "Anderson"),
        (th.lr_test(th.fit(x, "exponential", fixed={"rate": 1}), fit), f"{2 * (6 - 3 * np.log(3)):.6g}"),
        (fit.distribution, "0.333333"),
        (th.fit(x, stats.expon, fixed={"loc": 0}).distribution, "scale"),
        (labels, LABEL),
        (labels.ci(), LABEL),
        (labels.distribution, LABEL),
        (th.compare(x, ["exponential"]), "exponential"),
        (th.study(fit.distribution, "rate", 9, estimators={LABEL: "1/mean(x)"}, reps=50), LABEL),
        (th.derive("exponential"), "Likelihood"),
    ]
    for result, expected in shown:
        page = soup(result._repr_html_())
        assert expected in page.text and not page.b and (page.table or page.math)


def test_a_derivation_falls_back_on_markdown_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "latex2mathml.converter", None)
    work = th.derive("exponential")
    assert work._repr_html_() is None and "$$" in work._repr_markdown_()
    with pytest.raises(ImportError, match=r"\[plot\]"):
        work.report()


MEASURE = """<pre></pre><script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page, contentWindow: view}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    requests: view.performance.getEntriesByType("resource").length,
    pictures: [...page.images].every(image => image.naturalWidth > 0),
    formulas: [...page.querySelectorAll("math")].every(m => m instanceof view.MathMLElement && m.clientHeight > 0),
  })))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_fits_a_phone_and_fetches_nothing(pages, tmp_path):
    # Without its content policy, a page would show any request that the policy merely blocks.
    unguarded = [re.sub(r"<meta http-equiv.*?>", "", text) for text in pages.values()]
    frames = "".join(f'<iframe width="340" height="600" srcdoc="{html.escape(text)}"></iframe>' for text in unguarded)
    (path := tmp_path / "phone.html").write_text(f'<meta charset="utf-8">{frames}{MEASURE}', encoding="utf-8")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    command = [shutil.which("chromium"), "--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    dom = subprocess.run([*command, "--dump-dom", path.as_uri()], capture_output=True, check=True, timeout=120).stdout
    expected = {"overflow": 0, "requests": 0, "pictures": True, "formulas": True}
    assert dict(zip(pages, json.loads(soup(dom).pre.text), strict=True)) == dict.fromkeys(pages, expected)
