"""th.family: declaring a density, fitting it with no starting values, and every refusal."""

import functools
import json
import math
import pickle
import subprocess
import sys
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from scipy import optimize, special, stats

import thetahat as th
from thetahat.families.tails import log_tails
from thetahat.kernels.rows import evaluate, rows
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.terms import sufficient
from thetahat.symbolic import integration
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.logarithm import logarithm
from thetahat.symbolic.parse import parse

INF, POSITIVE = math.inf, (0, math.inf)
BUMP = "exp(-(x - m{0})**2 / (2*s{0}**2)) / (s{0}*sqrt(2*pi))"

# A density, its support, and its parameters: positive ones, then after a bar real ones, then those between 0 and 1.
DENSITIES = {
    "maxwell": ("sqrt(2/pi) * x**2 * exp(-x**2 / (2*a**2)) / a**3", POSITIVE, "a"),
    "normal": ("exp(-(x - m)**2 / (2*v)) / sqrt(2*pi*v)", None, "v | m"),
    "gamma": ("b**a * x**(a - 1) * exp(-b*x) / gamma(a)", POSITIVE, "a b"),
    "weibull": ("lambda * k * x**(k - 1) * exp(-lambda * x**k)", POSITIVE, "lambda k"),
    "lognormal": ("exp(-(log(x) - m)**2 / (2*s**2)) / (x*s*sqrt(2*pi))", POSITIVE, "s | m"),
    "gumbel": ("exp(-(x - m)/s - exp(-(x - m)/s)) / s", None, "s | m"),
    "logistic": ("exp(-(x - m)/s) / (s * (1 + exp(-(x - m)/s))**2)", None, "s | m"),
    "cauchy": ("s / (pi * (s**2 + (x - m)**2))", None, "s | m"),
    "laplace": ("exp(-abs(x - m)/s) / (2*s)", None, "s | m"),
    "student_t": ("(1 + ((x - m)/s)**2/v)**(-(v + 1)/2) / (beta(1/2, v/2) * sqrt(v) * s)", None, "v s | m"),
    "burr12": ("c*k/s * (x/s)**(c - 1) * (1 + (x/s)**c)**(-k - 1)", POSITIVE, "c k s"),
    "gev": ("(1 + k*(x - m)/s)**(-1/k - 1) * exp(-(1 + k*(x - m)/s)**(-1/k)) / s", None, "s | m k"),
    "weibull3": ("k/s * ((x - m)/s)**(k - 1) * exp(-((x - m)/s)**k)", ("m", INF), "k s | m"),
    "pareto": ("a * m**a / x**(a + 1)", ("m", INF), "m a"),
    "uniform": ("1 / (b - a)", ("a", "b"), "| a b"),
    "beta": ("x**(a - 1) * (1 - x)**(b - 1) / beta(a, b)", (0, 1), "a b"),
    "mixture": (f"w * {BUMP.format(1)} + (1 - w) * {BUMP.format(2)}", None, "s1 s2 | m1 m2 | w"),
    "triangle": ("where(x < c, 2*x/c, 2*(1 - x)/(1 - c))", (0, 1), "| | c"),
    "step": ("where(x < c, w/c, (1 - w)/(1 - c))", (0, 1), "| | c w"),
}


def declare(density, support, params, **options):
    groups = zip(params.split("|"), ("positive", "real", "unit"), strict=False)
    kinds = {name: kind for names, kind in groups for name in names.split()}
    return th.family("mine", density=density, support=support, params=kinds, **options)


@functools.cache
def own(name):
    return declare(*DENSITIES[name])


@pytest.fixture(autouse=True)
def _little_compiling():
    with compiling("patient"):
        yield


@pytest.fixture
def without_sympy(monkeypatch):
    """The time limit runs out at once."""
    integration.closed_form.cache_clear()
    monkeypatch.setattr(integration, "SECONDS", 1e-3)
    yield
    integration.closed_form.cache_clear()


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
@pytest.mark.parametrize(
    ("name", "source", "offset"),
    [
        *(
            (name, stats.t(3), offset)
            for name in ("normal", "logistic", "cauchy", "laplace", "student_t")
            for offset in (0, 1e6)
        ),
        *(
            (name, stats.weibull_min(2), offset)
            for name in ("gumbel", "gev", "weibull3", "uniform")
            for offset in (0, 1e6)
        ),
        *((name, stats.fisk(3), 0) for name in ("gamma", "weibull", "lognormal", "burr12", "pareto")),
        *((name, stats.norm, 1e3) for name in ("gamma", "lognormal")),
    ],
    ids=lambda value: value if isinstance(value, str | float) else "",
)
def test_a_density_needs_no_start_and_reaches_the_built_in_maximum(name, source, offset, scale):
    x = scale * (offset + source.rvs(size=201, random_state=1))
    mine, built_in = th.fit(x, own(name)), th.fit(x, name)
    assert mine.status == built_in.status
    assert mine.loglik == pytest.approx(built_in.loglik, abs=1e-5)


def test_groups_at_different_scales_are_one_batch():
    sizes = 10.0 ** np.linspace(-9, 12, 40)
    x = np.random.default_rng(2).gamma(3, size=(40, 25)) * sizes[:, None]
    table = th.fit_groups(x.ravel(), own("maxwell"), by=np.arange(40).repeat(25)).to_dicts()
    np.testing.assert_allclose([row["a"] for row in table], np.sqrt(np.mean(x * x, axis=1) / 3), rtol=1e-9)
    table = th.fit_groups(x.ravel(), own("weibull"), by=np.arange(40).repeat(25)).to_dicts()
    np.testing.assert_allclose(
        [row["k"] for row in table], [th.fit(row, "weibull").params["shape"] for row in x], rtol=1e-6
    )


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e12, 0), (1e-9, 1e4)])
def test_a_mixture_finds_both_bumps(scale, offset):
    rng = np.random.default_rng(3)
    left, right = scale * (offset + rng.normal(0, 1, 90)), scale * (offset + rng.normal(30, 0.5, 210))
    fit = th.fit(np.concatenate([left, right]), own("mixture"))
    apart = sum(stats.norm.logpdf(x, x.mean(), x.std()).sum() + len(x) * math.log(len(x) / 300) for x in (left, right))
    assert fit.loglik == pytest.approx(apart, abs=1e-6)


def test_the_highest_of_several_peaks():
    x = np.array([-40, -39, 0, 25, 25.1, 25.2, 60, 61, 100])
    grid = np.linspace(-50, 110, 32001)
    best = grid[stats.cauchy.logpdf(x[:, None], grid, 0.3).sum(axis=0).argmax()]
    assert th.fit(x, own("cauchy"), fixed={"s": 0.3}).params["m"] == pytest.approx(best, abs=0.005)
    many = np.concatenate([x + 1e-3 * i for i in range(6)])
    assert th.fit(many, own("cauchy"), fixed={"s": 0.3}).params["m"] == pytest.approx(best, abs=0.01)


def test_traits_are_detected():
    assert [(own(name).kink, own(name).peaks) for name in ("laplace", "cauchy", "normal")] == [
        ("m", None),
        (None, "m"),
        (None, None),
    ]
    with pytest.raises(th.NoMaximumError):
        th.fit(1 + np.random.default_rng(1).weibull(0.5, 50), own("weibull3"))


@pytest.mark.parametrize(
    ("density", "support", "params", "expected"),
    [
        ("1/t", (0, "t"), "t", 2.9),
        ("exp(t - x)", ("t", INF), "| t", 2.1),
        ("exp(x - t)", (-INF, "t"), "| t", 2.9),
        ("1/(2*t)", ("-t", "t"), "t", 2.9),
        ("1/(2*t)", (0, "2*t"), "t", 1.45),
        ("1/t", ("t", "2*t"), "t", 1.45),
        ("t", (0, "1/t"), "t", 1 / 2.9),
        ("1/t**2", (0, "t**2"), "t", math.sqrt(2.9)),
        ("2*x/t**2", (0, "t"), "t", 2.9),
        ("2*(x - t)", ("t", "t + 1"), "| t", 1.9),
        ("1", ("t", "t + 1"), "| t", 1.9),
    ],
)
def test_a_moving_support_gives_the_boundary_maximum(density, support, params, expected):
    x = [2.1, 2.5, 2.9, 2.4]
    fit = th.fit(x, declare(density, support, params))
    assert fit.status == "boundary" and fit.params["t"] == pytest.approx(expected, rel=1e-14)
    assert fit.distribution.loglik(x) == pytest.approx(fit.loglik) and math.isnan(fit.se["t"])


def test_a_level_likelihood_says_so_and_data_that_fit_no_support_are_refused():
    window = declare("1", ("t", "t + 1"), "| t")
    assert "from 1.9 to 2.1 is equally likely" in " ".join(str(th.fit([2.1, 2.9], window).summary()).split())
    with pytest.raises(th.DataError, match="cannot hold"):
        th.fit([0, 2], window)
    with pytest.raises(th.DataError, match="row 1"):
        th.fit([1, -2], declare("1/t", (0, "t"), "t"))


@pytest.mark.parametrize(
    "form",
    [
        {"log_density": "a*log(b) + (a - 1)*log(x) - b*x - log(gamma(a))"},
        {"density": lambda x, a, b: b**a * x ** (a - 1) * np.exp(-b * x) / special.gamma(a)},
        {"density": lambda t, b, a: b**a * t ** (a - 1) * sp.exp(-b * t) / sp.gamma(a)},
        {"density": lambda x, a, b: np.where(x > 0, np.power(b * x, a) * math.e ** (-b * x) / x, 0) / sp.gamma(a)},
        {
            "log_density": lambda x, **p: (
                special.xlogy(p["a"], x * p["b"]) - np.log(x) - np.float64(1) * p["b"] * x - special.gammaln(p["a"])
            )
        },
        {"density": sp.sympify("b**a * x**(a - 1) * exp(-b*x) / gamma(a)")},
    ],
)
def test_every_way_to_write_a_density(form):
    family = th.family("mine", support=POSITIVE, params={"a": "positive", "b": (0, None)}, **form)
    x = np.array([0.5, 400, 500])
    np.testing.assert_allclose(th.dist(family, a=900, b=2).logpdf(x), stats.gamma.logpdf(x, 900, scale=0.5), rtol=1e-11)


@pytest.mark.parametrize("name", ["maxwell", "normal", "gamma", "lognormal", "beta", "pareto"])
def test_sufficient_statistics_survive_the_logarithm(name):
    assert sufficient(own(name)) is not None


@pytest.mark.parametrize(
    "text",
    [
        "x**2 * exp(-x**2) * a**x / gamma(a*300)",
        "exp(-x) / (1 + exp(-x))**2",
        "1 / cosh(x)",
        "exp(-x*x) + a * exp(-(x - 3)**2)",
        "exp(-abs(x)) - exp(-(1 + a)*abs(x))",
        "1 + erf(x)",
        "(x - 1) * (x - 1 + a/1000)**3 * sqrt(a * x**2)",
        "-x * (2 - x) / (-a)**2 * (x - 2) * x",
    ],
)
def test_the_logarithm_holds_where_the_density_overflows(text):
    formula = logarithm(parse(text, ["x", "a"]), {"a": POSITIVE})
    exact = sp.lambdify(["x", "a"], sp.sympify(text), "mpmath")
    for x in (-900, -30, 0.5, 2.5, 900):
        with mp.workdps(500):
            value = exact(mp.mpf(x), mp.mpf(7)) if "erf" not in text else mp.erfc(-x)
            expected = float(mp.log(value)) if value > 0 else math.nan
        assert evaluate(formula, {"x": x, "a": 7}) == pytest.approx(expected, rel=1e-11, abs=1e-15, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "values", "twin"),
    [
        ("maxwell", {"a": 1e-9}, stats.maxwell(scale=1e-9)),
        ("gumbel", {"m": 1e12, "s": 1e6}, stats.gumbel_r(1e12, 1e6)),
        ("student_t", {"v": 0.2, "m": 3, "s": 1e9}, stats.t(0.2, 3, 1e9)),
        ("beta", {"a": 0.1, "b": 2}, stats.beta(0.1, 2)),
        ("weibull3", {"k": 0.9, "s": 2e3, "m": 0.01}, stats.weibull_min(0.9, 0.01, 2e3)),
        ("gev", {"m": 1, "s": 2, "k": 0.3}, stats.genextreme(-0.3, 1, 2)),
        ("triangle", {"c": 0.3}, stats.triang(0.3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_distribution_function_quantiles_and_draws(name, values, twin):
    d, q = th.dist(own(name), **values), np.array([1e-9, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6])
    x = twin.ppf(q)
    np.testing.assert_allclose([d.cdf(x), d.sf(x)], [twin.cdf(x), twin.sf(x)], rtol=1e-8)
    np.testing.assert_allclose(d.ppf(q), x, rtol=1e-7, atol=1e-12 * (x[4] - x[2]) * (name == "student_t"))
    assert stats.kstest(d.rvs(20_000, seed=1), twin.cdf).pvalue > 0.01


def test_narrow_bumps_far_apart():
    d = th.dist(own("mixture"), w=0.3, m1=-1e5, s1=0.01, m2=2e6, s2=3)
    x = np.array([-1e5 - 0.02, -1e5, 0, 2e6 - 1, 2e6 + 30])
    np.testing.assert_allclose(d.sf(x), 0.3 * stats.norm.sf(x, -1e5, 0.01) + 0.7 * stats.norm.sf(x, 2e6, 3), rtol=1e-7)
    draws = d.rvs(20_000, seed=1)
    assert np.mean(np.abs(draws + 1e5) < 0.06) == pytest.approx(0.3, abs=0.01)
    assert np.all((np.abs(draws + 1e5) < 0.06) | (np.abs(draws - 2e6) < 18))


@pytest.mark.parametrize(
    ("name", "values", "cdf"),
    [
        ("triangle", {"c": 0.3}, "where(x < c, x*x/c, 1 - (1 - x)**2/(1 - c))"),
        ("step", {"c": 0.3, "w": 0.6}, "where(x < c, w*x/c, 1 - (1 - w)*(1 - x)/(1 - c))"),
        ("laplace", {"m": 0.4, "s": 2}, "where(x < m, exp((x - m)/s)/2, 1 - exp((m - x)/s)/2)"),
        ("weibull3", {"k": 0.6, "s": 2, "m": -1}, "1 - exp(-((x - m)/s)**k)"),
        ("pareto", {"m": 0.05, "a": 1.5}, "1 - (m/x)**a"),
        ("uniform", {"a": -1, "b": 2}, "(x - a)/(b - a)"),
    ],
)
def test_derivatives_follow_moving_ends_corners_and_jumps(name, values, cdf):
    at = {**values, "x": np.array([0.1, 0.5, 0.9])}
    found, expected = (rows(*jet(f, list(values)))(at) for f in (log_tails(own(name))[0], parse(f"log({cdf})", at)))
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("cdf", [None, "1 - exp(-lambda * x**k)"])
def test_censoring_truncation_and_a_prior(cdf):
    family, rng = declare(*DENSITIES["weibull"], cdf=cdf), np.random.default_rng(4)
    x = 1 + 3 * rng.weibull(1.7, 150)
    data = th.Censored(np.where(x > 5, 5, np.floor(4 * x) / 4), np.where(x > 5, INF, np.ceil(4 * x) / 4))
    options = {"truncation": (1, None), "weights": rng.integers(1, 4, 150)}
    prior = th.dist("gamma", shape=30, rate=10)
    mine, built_in = (
        th.fit(data, family, prior={"k": prior}, **options),
        th.fit(data, "weibull", prior={"shape": prior}, **options),
    )
    assert mine.params["k"] == pytest.approx(built_in.params["shape"], rel=1e-7)
    assert mine.se["k"] == pytest.approx(built_in.se["shape"], rel=1e-6)
    assert th.dist(family, k=2, **{"lambda": 1}).logsf(100) == pytest.approx(-1e4)


def test_an_own_family_as_a_prior():
    x = np.array([0.5, 1.2, 0.1])
    fit = th.fit(x, "exponential", prior=th.dist(own("gamma"), a=3, b=2))
    assert fit.params["rate"] == pytest.approx((3 + 3 - 1) / (x.sum() + 2))
    fit = th.fit([1, 1, 1], "bernoulli", prior=th.dist(th.family("hump", density="6*x*(1 - x)", support=(0, 1))))
    assert fit.params["p"] == pytest.approx(4 / 5)


@pytest.mark.parametrize(
    ("density", "low", "params", "twin", "value"),
    [
        ("t**x * exp(-t) / factorial(x)", 0, "t", stats.poisson, 3000),
        ("-t**x / (x * log(1 - t))", 1, "| | t", stats.logser, 0.9),
        ("t * beta(x, t + 1)", 1, "t", stats.yulesimon, 1.5),
        ("tanh(t/2) * exp(-t*abs(x))", -INF, "t", stats.dlaplace, 0.05),
    ],
)
def test_mass_functions(density, low, params, twin, value):
    family = declare(density, (low, INF), params, discrete=True)
    d, q = th.dist(family, t=value), np.array([0.001, 0.3, 0.7, 0.9999])
    np.testing.assert_array_equal(d.ppf(q), twin.ppf(q, value))
    np.testing.assert_allclose(d.sf(d.ppf(q)), twin.sf(d.ppf(q), value), rtol=1e-8)
    x, cap = d.rvs(4000, seed=1), d.ppf(0.9)
    fit = th.fit(th.Censored.right(np.minimum(x, cap), event=x <= cap), family)

    def loss(t):
        return -twin.logpmf(x[x <= cap], t).sum() - np.sum(x > cap) * twin.logsf(cap, t)

    expected = optimize.minimize_scalar(loss, bounds=(0.9 * value, 1.1 * value), options={"xatol": 1e-9}).x
    assert fit.params["t"] == pytest.approx(expected, rel=1e-5) and abs(expected - value) < 4 * fit.se["t"]


def test_a_loss_is_normalised_in_closed_form(monkeypatch):
    monkeypatch.setattr(integration, "SECONDS", 120)
    family = th.family("cubic", loss="abs(x - mu)**3 / s", params={"mu": "real", "s": "positive"})
    assert "lgamma" in repr(family.log_density) and "integral" not in repr(family.log_density)
    x = np.array([-1, 2.5, 7])
    np.testing.assert_allclose(th.dist(family, mu=2, s=8).logpdf(x), stats.gennorm.logpdf(x, 3, 2, 2), rtol=1e-13)


def test_numerical_normalisation(without_sympy):
    x = stats.gennorm.rvs(3, 5, 2, 300, random_state=1)
    cubic = th.family("cubic", loss="abs(x - mu)**3", params={"mu": "real"})
    np.testing.assert_allclose(th.dist(cubic, mu=5).logpdf(x), stats.gennorm.logpdf(x, 3, 5), rtol=1e-12)
    free = th.family("power", loss="abs((x - m)/s)**k", params={"k": "positive", "m": "real", "s": "positive"})
    mine, built_in = th.fit(x, free), th.fit(x, "generalized_normal")
    np.testing.assert_allclose(list(mine.params.values()), list(built_in.params.values()), rtol=1e-7)
    np.testing.assert_allclose(mine.cov, built_in.cov, rtol=1e-5)
    zeta = th.family("zeta", "x**-s", params={"s": (1, INF)}, support=(1, INF), discrete=True, normalize=True)
    for s in (1.05, 3):
        assert th.dist(zeta, s=s).pdf(1) == pytest.approx(1 / special.zeta(s), rel=1e-10)


def test_a_given_start_is_used():
    wave = "(2 + cos(k*x)) / (2 + sin(k)/k)"
    x = th.dist(declare(wave, (0, 1), "k"), k=150).rvs(2000, seed=1)
    assert th.fit(x, declare(wave, (0, 1), "k", start={"k": "149 / max"})).params["k"] == pytest.approx(150, abs=0.3)


def test_families_and_fits_load_in_a_fresh_process(without_sympy):
    numerical = th.family("tilted", loss=lambda x, a: x**4 - a * x, params={"a": (-50, 50)})
    x = np.array([0.3, 0.9, 1.2, 0.5, 0.8])
    fits = [th.fit(th.Censored.right(x, event=x < 1), family) for family in (numerical, own("maxwell"), own("uniform"))]
    script = (
        "import pickle, sys; fits, data = pickle.load(sys.stdin.buffer); import thetahat as th;"
        "print([[f.loglik, float(f.distribution.cdf(0.7)), th.fit(data, f.distribution.family).loglik] for f in fits])"
    )
    payload = pickle.dumps((fits, th.Censored.right(x, event=x < 1)))
    done = subprocess.run(
        [sys.executable, "-c", script], input=payload, capture_output=True, cwd=Path(th.__file__).parents[1]
    )
    expected = [[fit.loglik, fit.distribution.cdf(0.7), fit.loglik] for fit in fits]
    np.testing.assert_allclose(json.loads(done.stdout or done.stderr), expected, rtol=1e-9)
    assert pickle.loads(pickle.dumps(numerical)) is numerical


A = {"a": "positive"}


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"density": "2*a*exp(-a*x)"}, r"integrates to 2 at a = 1\.3"),
        ({"density": "exp(-a*x)"}, r"integrates to 0\.7692308 at a = 1\.3"),
        ({"density": "a*exp(-a*x)", "support": None}, "integrates to inf"),
        ({"density": "a/(1 + x)"}, "integrates to inf"),
        ({"density": "a/(1 + x)", "normalize": True}, "cannot be normalised"),
        ({"loss": "a/x"}, "cannot be normalised"),
        ({"density": "a**x/factorial(x)", "discrete": True}, r"sums to 3\.669297"),
        ({"density": "(1 + a*x)/2", "support": (-1, 1)}, "is negative"),
        ({"density": "-a*exp(-a*x)"}, "is negative"),
        ({"density": "0*x + 0*a + 0", "support": (0, "a")}, "zero or undefined"),
        ({"log_density": "(a - 1)*log(x) - x - lgamma(a)", "support": None}, "undefined at x = -.*support="),
        ({"density": "a*exp(-a*x)", "cdf": "exp(-a*x)"}, "cdf of mine is .* but its density gives"),
        ({"density": "exp(-x)"}, "a is in neither"),
        ({"density": "rate*exp(-a*x)"}, "Unknown name.*'rate'"),
        ({"density": "a", "loss": "a"}, "exactly one"),
        ({}, "exactly one"),
        ({"density": [1, 2]}, "must be text or a function"),
        ({"density": lambda x, a: a * math.exp(-a * x)}, "called once, on symbols"),
        ({"density": lambda x, a: a if x < 1 else 0}, "numpy.where"),
        ({"density": lambda x, b: b}, r"arguments \(x, a\)"),
        ({"density": lambda x, a: special.jv(a, x)}, "cannot use jv"),
        ({"density": lambda x, a: a * sp.Symbol("y")}, "Unknown name.*'y'"),
        *(
            ({"density": "1", "params": {name: "real"}}, "cannot be named")
            for name in ("x", "n", "pi", "trials", "loglik")
        ),
        *(({"density": "1", "params": {name: "real"}}, "cannot name") for name in ("a b", "_q", "2a", "", 3)),
        ({"density": "1", "params": {"a": "real", "a_se": "real"}}, "standard error of a"),
        ({"density": "1", "params": {"a": "postive"}}, "Did you mean 'positive'"),
        ({"density": "1", "params": {"a": (2, 1)}}, "low < high"),
        ({"density": "1", "params": ["a"]}, "params must"),
        ({"density": "1", "params": {f"a{i}": "real" for i in range(13)}}, "12 parameters at most"),
        ({"density": "1/a", "support": ("a", 0)}, "is empty"),
        ({"density": "1/a", "support": (0, "x")}, "Unknown name.*'x'"),
        ({"density": "1/a", "support": 3}, "must be a pair"),
        ({"density": "1/a", "support": (1, "a"), "discrete": True}, "cannot depend"),
        ({"density": "a", "support": (0.5, 3), "discrete": True}, "whole numbers"),
        ({"density": "1/a", "support": ("b", "a + b"), "params": A | {"b": "real"}}, "a and b together"),
        ({"density": "a*exp(-a*x)", "start": {"a": -1}}, "must be positive"),
        ({"density": "a*exp(-a*x)", "start": {"b": 1}}, "Unknown parameter in start"),
        ({"density": "a*exp(-a*x)", "name": "two\nlines"}, "one line"),
    ],
)
def test_refusals(declaration, message):
    with pytest.raises(th.DataError, match=message):
        th.family(**{"name": "mine", "params": A, "support": POSITIVE, **declaration})


@pytest.mark.parametrize("size", [30, 31])
def test_a_corner_in_a_function_of_x(size):
    params = {"t": "real", "b": "positive"}
    family = th.family("log_laplace", "exp(-abs((log(x) - t) / b)) / (2*b*x)", support=(0, math.inf), params=params)
    logs = np.random.default_rng(size).laplace(2, 0.5, size)
    spread = np.abs(logs - np.median(logs)).mean()
    fit = th.fit(np.exp(logs), family)
    assert fit.loglik == pytest.approx(-size * (1 + math.log(2 * spread)) - logs.sum(), abs=1e-9)
    assert fit.se["t"] == pytest.approx(spread / math.sqrt(size), rel=0.05)
