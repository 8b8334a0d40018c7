"""Derivations of the built-in families: the textbook's results as identities, and the forms of output."""

import json
import math
import pickle
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.stats
import sympy as sp

import thetahat as th
from thetahat.derivation import solving
from thetahat.derivation.multivariate import value_of
from thetahat.derivation.notation import Largest, Mean, Median, Smallest, Total, scalar
from thetahat.families import NAMES, VECTOR_NAMES
from thetahat.symbolic.limit import TimeLimitError, within

n, x, p, a, b, mu, sigma, rate, shape, scale, trials = sp.symbols("n x p a b mu sigma rate shape scale trials")
mean, log = Mean(x), sp.log


def same(one, other):
    return sp.simplify((one - other).replace(Mean, lambda inner: Total(inner) / n)) == 0


def said(work):
    return " ".join(f"{step.title} {step.sentence}" for step in work.steps)


CLOSED = {
    "bernoulli": {"p": Total(x) / n},
    "binomial": {"p": mean / trials},
    "geometric": {"p": 1 / (1 + mean)},
    "poisson": {"mu": mean},
    "normal": {"mu": mean, "sigma": sp.sqrt(Mean((x - mean) ** 2))},
    "lognormal": {"mu": Mean(log(x)), "sigma": sp.sqrt(Mean((log(x) - Mean(log(x))) ** 2))},
    "exponential": {"rate": 1 / mean},
    "uniform": {"low": Smallest(x), "high": Largest(x)},
    "rayleigh": {"scale": sp.sqrt(Mean(x**2) / 2)},
    "pareto": {"scale": Smallest(x), "shape": 1 / (Mean(log(x)) - log(Smallest(x)))},
    "inverse_gaussian": {"mu": mean, "shape": mean**2 / Mean((x - mean) ** 2 / x)},
    "laplace": {"loc": Median(x), "scale": Mean(abs(x - Median(x)))},
}


@pytest.mark.parametrize("name", CLOSED)
def test_closed_forms_are_proved(name):
    work = th.derive(name)
    assert work.mle.keys() == CLOSED[name].keys()
    assert all(same(work.mle[key], formula) for key, formula in CLOSED[name].items())
    assert all(step.proved for step in work.steps)


@pytest.mark.parametrize("name", [name for name in NAMES + VECTOR_NAMES if name not in CLOSED])
def test_every_other_family_is_derived_and_checked(name):
    work = th.derive(name, time_limit=600)  # so that a busy machine passes too
    assert work.complete, work.message
    assert "Numerical check" in said(work)
    assert (None in work.mle.values()) == ("solved numerically" in said(work))


def test_last_equations():
    gamma, weibull = th.derive("gamma"), th.derive("weibull")
    assert gamma.mle == {"shape": None, "rate": shape / mean}
    assert same(gamma.equations["shape"], log(shape / mean) + Mean(log(x)) - sp.digamma(shape))
    assert same(weibull.equations["shape"], 1 / shape + Mean(log(x)) - Mean(x**shape * log(x)) / Mean(x**shape))
    assert "Checked numerically only" in " ".join(str(gamma).split())
    data = np.random.default_rng(1).gamma(2.0, size=50)
    expected, _, spread = scipy.stats.gamma.fit(data, floc=0)
    assert gamma.evaluate(data) == pytest.approx({"shape": expected, "rate": 1 / spread}, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bernoulli", n / (p * (1 - p))),
        ("poisson", n / mu),
        ("exponential", n / rate**2),
        ("normal", sp.diag(n / sigma**2, 2 * n / sigma**2)),
        ("laplace", sp.eye(2) * n / scale**2),
        ("cauchy", sp.eye(2) * n / (2 * scale**2)),
        ("logistic", sp.diag(3, 3 + sp.pi**2) * n / (9 * scale**2)),
        ("gamma", n * sp.Matrix([[sp.trigamma(shape), -1 / rate], [-1 / rate, shape / rate**2]])),
    ],
)
def test_information(name, expected):
    assert sp.simplify(th.derive(name).information - expected) == 0 * expected


def test_edges_are_named():
    flips, uniform = th.derive("bernoulli"), th.derive("uniform", fixed={"low": 0})
    assert "on the edge p = 0" in said(flips)
    assert "on the edge p = 1" in said(flips)
    assert (flips.evaluate([0, 0, 0]), flips.evaluate([1, 1])) == ({"p": 0}, {"p": 1})
    assert uniform.mle == {"high": Largest(x)}
    assert uniform.information is None
    assert "Setting the derivative to zero fails" in said(uniform)
    assert "bound does not apply" in said(uniform)


def test_evaluate():
    work = th.derive("normal")
    assert work.evaluate([75, 80, 95]) == pytest.approx({"mu": 250 / 3, "sigma": math.sqrt(650 / 9)}, rel=1e-14)
    assert work.evaluate(1e9 + np.array([75, 80, 95]))["sigma"] == pytest.approx(math.sqrt(650 / 9), rel=1e-7)
    assert scalar(work.mle["sigma"] ** 2 * n / (n - 1), {"x": [75, 80, 95], "n": 3}) == pytest.approx(325 / 3)
    assert th.derive("binomial").evaluate([1, 4], trials=[5, 15]) == pytest.approx({"p": 0.25})
    assert th.derive("binomial", fixed={"trials": 10}).evaluate([1, 4]) == pytest.approx({"p": 0.25})
    with pytest.raises(th.NoMaximumError):
        work.evaluate([1, 1])
    with pytest.raises(th.DataError, match="row 1"):
        th.derive("exponential").evaluate([1, -1])


def test_categorical():
    count, alpha, total, classes = sp.symbols("N_k alpha_k A K")
    general = th.derive("categorical", prior="dirichlet")
    assert general.mle == {"p_k": count / n}
    assert same(general.map["p_k"], (count + alpha - 1) / (n + total - classes))
    assert "lambda = n" in str(general)
    labels, rolls = ["red", "green", "blue"], ["red", "red", "green"]
    assert th.derive("categorical", categories=labels).evaluate(rolls)["blue"] == 0
    smooth = th.derive("categorical", categories=labels, prior=th.dist("dirichlet", alpha=[2, 2, 2]))
    assert smooth.map["blue"] == (sp.Symbol("N_blue") + 1) / (n + 3)
    assert smooth.evaluate(rolls) == pytest.approx({"red": 3 / 6, "green": 2 / 6, "blue": 1 / 6})
    assert "add-one smoothing" in said(smooth)


def test_multivariate_normal():
    work, data = th.derive("multivariate_normal"), np.random.default_rng(2).normal(size=(9, 3))
    X, ones = sp.MatrixSymbol("X", n, sp.Symbol("d")), sp.MatrixSymbol("ones", n, 1)
    centred = X - ones * (X.T * ones / n).T
    assert work.mle["mu"] == X.T * ones / n
    assert (work.mle["covariance"] - centred.T * centred / n).doit().expand().doit().is_ZeroMatrix
    np.testing.assert_allclose(value_of(work.mle["covariance"], data, {}), np.cov(data.T, bias=True))
    np.testing.assert_allclose(work.evaluate(data)["mu"], data.mean(axis=0))
    about_zero = th.derive("multivariate_normal", fixed={"mu": [0, 0, 0]}).mle
    np.testing.assert_allclose(value_of(about_zero["covariance"], data, {"mu": np.zeros(3)}), data.T @ data / 9)


def test_priors():
    beta = th.derive("bernoulli", prior="beta")
    assert same(beta.map["p"], (Total(x) + a - 1) / (n + a + b - 2))
    assert sp.limit(beta.map["p"].subs(Total(x), n * p), n, sp.oo) == p
    assert "tends to the MLE" in said(beta)
    smooth = th.derive("bernoulli", prior=th.dist("beta", a=2, b=2))
    assert "add-one smoothing" in said(smooth)
    assert smooth.evaluate([0, 0, 0]) == pytest.approx({"p": 0.2})
    for flat in ("flat", th.dist("beta", a=1, b=1), th.dist("uniform", low=0, high=1)):
        assert same(th.derive("bernoulli", prior=flat).map["p"], mean)
    ridge = th.derive("normal", fixed={"sigma": None}, prior=th.dist("normal", mu=0, sigma=2))
    assert (ridge.penalty, "L2" in said(ridge)) == (mu**2 / 8, True)
    assert same(ridge.map["mu"], Total(x) / (n + sigma**2 / 4))
    lasso = th.derive("normal", fixed={"sigma": 1}, prior=th.dist("laplace", loc=0, scale=0.5))
    assert (lasso.penalty, "L1" in said(lasso)) == (2 * abs(mu), True)
    for data, expected in (([3, 5], 3), ([-3, -5], -3), ([0.5, 1], 0)):
        assert scalar(lasso.map["mu"], {"x": data, "n": 2}) == expected
    bounded = th.derive("uniform", fixed={"low": 0}, prior=th.dist("pareto", scale=2, shape=3))
    assert bounded.map["high"] == sp.Max(2, Largest(x))


def test_losses():
    y, loc, y_k, p_k, w = sp.symbols("y loc y_k p_k w")
    for name, loss, kind in (
        ("bernoulli", -y * log(p) - (1 - y) * log(1 - p), "cross-entropy"),
        ("categorical", -y_k * log(p_k), "cross-entropy"),
        ("normal", (y - mu) ** 2 / (2 * sigma**2), "squared error"),
        ("laplace", abs(y - loc) / scale, "absolute error"),
    ):
        work = th.derive(name, conditional=True)
        assert same(work.loss, loss)
        assert kind in said(work)
    assert th.derive("bernoulli", conditional=True, prior=th.dist("laplace", loc=0, scale=0.1)).penalty == 10 * abs(w)
    assert all(th.derive(name, conditional=True).complete for name in NAMES)


def test_a_result_that_the_fit_contradicts_is_withheld(monkeypatch):
    monkeypatch.setattr(solving.Solution, "values", lambda self: {move.param: 2 * move.value for move in self.moves})
    work = th.derive("exponential")
    assert (work.mle, work.complete) == ({}, False)
    assert "disagrees" in work.message


def test_pickle_and_plain_data():
    work = th.derive("bernoulli", prior=th.dist("beta", a=2, b=2))
    copy = pickle.loads(pickle.dumps(work))
    assert (copy.map, copy.steps, copy.evaluate([1])) == (work.map, work.steps, work.evaluate([1]))
    data = json.loads(json.dumps(work.to_dict(), allow_nan=False))
    assert data["map"] == {"p": "(sum(x) + 1)/(n + 2)"}
    assert data["steps"][0].keys() == {"title", "sentence", "formula", "latex", "proved"}
    assert work._repr_markdown_() == work.markdown()


LABELS = ["<b>$x$ & 50%</b>", r"}\input{missing}#^~_", "\x1b[31m猫 é\nθ"]


def test_labels_stay_text():
    family = th.family(LABELS[0], density="rate * exp(-rate*x)", support=(0, math.inf), params={"rate": "positive"})
    work = th.derive(family)
    assert LABELS[0] in str(work)
    assert "<b>" not in work.markdown()
    assert "$x$" not in work.markdown() + work.latex()


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    params = {"λ_a_b": "positive", "猫": "positive"}
    odd = th.family(LABELS[1], density="λ_a_b / 猫 * (1 + x/猫)**(-λ_a_b - 1)", support=(0, math.inf), params=params)
    works = [th.derive(family) for family in (odd, "weibull", "uniform", "zero_inflated_poisson", *VECTOR_NAMES)]
    works += [
        th.derive("normal", fixed={"sigma": None}, prior="laplace"),
        th.derive("categorical", categories=LABELS, prior="dirichlet"),
        th.derive("categorical", conditional=True, prior="normal"),
        th.derive("bernoulli", conditional=True),
    ]
    parts = [work.latex().removesuffix("\\end{document}\n").split(r"\begin{document}") for work in works]
    body = "".join(part[1] for part in parts)
    (tmp_path / "all.tex").write_text(f"{parts[0][0]}\\begin{{document}}{body}\\end{{document}}\n", encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-800:]


def forever(*_):
    while True:
        try:
            sp.expand((x + a + b + 1) ** 400)
        except Exception:  # as much of SymPy does
            continue


def test_the_time_limit_keeps_the_steps_so_far_in_any_thread(monkeypatch):
    th.derive("exponential")
    monkeypatch.setattr(solving, "roots", forever)
    found = []
    thread = threading.Thread(target=lambda: found.append(th.derive("exponential", time_limit=1)), daemon=True)
    thread.start()
    thread.join(60)
    assert [step.title for step in found[0].steps] == [
        "Likelihood",
        "Log-likelihood",
        "Sufficient statistics",
        "Stopped",
    ]
    assert "time limit of 1 seconds" in found[0].message
    assert not [other for other in threading.enumerate() if other.name == "thetahat-time-limit"]


def test_an_outer_limit_passes_through_an_inner_one():
    with pytest.raises(TimeLimitError, match=r"0\.1 seconds"):
        within(0.1, lambda: within(60, forever))
    assert within(60, lambda: 3) == 3


def test_a_script_with_no_main_guard_survives_a_tiny_limit(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import thetahat as th\nth.derive('gev', time_limit=1e-3)\nprint(th.derive('poisson').mle)\n")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.stdout == "{'mu': mean(x)}\n", done.stderr


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("normal", {"fixed": {"sd": 1}}, "Unknown"),
        ("normal", {"fixed": {"sigma": -1}}, "positive"),
        ("normal", {"prior": th.dist("normal", mu=0, sigma=1)}, "which parameter"),
        ("poisson", {"fixed": {"mu": 1}}, "nothing to derive"),
        ("poisson", {"prior": "poisson"}, "continuous"),
        ("poisson", {"time_limit": 0}, "time_limit"),
        ("poisson", {"categories": [1, 2]}, "Only the categorical"),
        ("normal", {"conditional": True, "fixed": {"mu": 0}}, "cannot be fixed"),
        ("categorical", {"categories": "abc", "prior": th.dist("dirichlet", alpha=[2, 2])}, "3 categories"),
    ],
)
def test_bad_input(family, options, message):
    with pytest.raises(th.DataError, match=message):
        th.derive(family, **options)
