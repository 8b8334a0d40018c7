"""The estimate is the highest regular peak, on data that the model did not generate."""

import dask.array as da
import numpy as np
import pytest
from awkward import OWN
from catalogue import EXAMPLES
from scipy import optimize, special, stats
from sweep import awkward_trial, sweep

import thetahat as th
from thetahat.kernels.tiers import compiling


def best(loglik, *starts):
    options = {"maxiter": 9000, "maxfev": 9000, "xatol": 1e-8, "fatol": 1e-9}
    ends = (optimize.minimize(lambda p: -loglik(p), start, method="Nelder-Mead", options=options) for start in starts)
    return max(-end.fun for end in ends)


@pytest.mark.parametrize("name", [*EXAMPLES, *OWN])
def test_a_slice_of_the_sweep(name):
    with compiling("patient"):
        assert not sweep(name, range(3), awkward_trial)[1]


def sparse_problem(rows, columns):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, columns))
    return X, X[:, :3] @ [10, 8, 6] + rng.normal(size=rows)


@pytest.mark.parametrize(("rows", "columns", "scale"), [(100, 20, 0.2), (3000, 5, 0.006), (150, 160, 0.075)])
def test_lasso_with_sigma_free(rows, columns, scale):
    X, y = sparse_problem(rows, columns)
    A = np.c_[np.ones(rows), X]

    def posterior(c):
        return stats.norm.logpdf(y - A @ c, 0, np.std(y - A @ c)).sum() - np.abs(c[1:]).sum() / scale

    fit = th.regress_xy(X, y, prior=th.dist("laplace", loc=0, scale=scale))
    on_true_columns = np.r_[np.linalg.lstsq(A[:, :4], y)[0], np.zeros(columns - 3)]
    assert posterior(np.array(list(fit.params.values())[:-1])) >= posterior(on_true_columns)


def test_a_lasso_that_rises_all_the_way_to_an_exact_fit_is_refused():
    with pytest.raises(th.NoMaximumError, match="Fix sigma"):
        th.regress_xy(*sparse_problem(60, 80), prior=th.dist("laplace", loc=0, scale=1 / 6))


@pytest.mark.parametrize("call", ["fit", "regress", "groups", "dask"])
def test_a_prior_far_from_the_data(call):
    x, prior = np.random.default_rng(0).normal(20, 0.5, 30), th.dist("normal", mu=0, sigma=1)
    grid = np.linspace(-40, 40, 800_001)
    posterior = -len(x) / 2 * np.log(x.var() + (x.mean() - grid) ** 2) - grid**2 / 2
    if call == "regress":
        found = th.regress("x ~ 1", {"x": x}, prior={"Intercept": prior}).params["Intercept"]
    elif call == "groups":
        found = th.fit_groups(np.r_[x, x - 20], "normal", by=np.arange(60) // 30, prior={"mu": prior})["mu"][0]
    else:
        found = th.fit(da.from_array(x, chunks=10) if call == "dask" else x, "normal", prior={"mu": prior}).params["mu"]
    assert found == pytest.approx(grid[posterior.argmax()], abs=1e-3)


def test_the_summary_names_a_second_peak():
    x = np.array([-5.2, -5, -4.9, 5, 5.1, 5.4])
    grid = np.linspace(-8, 8, 160_001)
    heights = stats.cauchy.logpdf(x, grid[:, None], 0.3).sum(axis=1)
    lower, higher = sorted((grid < 0, grid > 0), key=lambda side: heights[side].max())
    fit = th.fit(x, "cauchy", fixed={"scale": 0.3})
    assert fit.loglik == pytest.approx(heights[higher].max())
    drop, place = heights[higher].max() - heights[lower].max(), grid[lower][heights[lower].argmax()]
    assert f"second peak, lower by {drop:.3g} in log-likelihood, at loc = {place:.4g}" in fit.notes[0]
    assert "second peak" in fit.summary()
    assert not th.fit(np.random.default_rng(0).standard_cauchy(25), "cauchy").notes


@pytest.mark.parametrize(("family", "fixed", "df"), [("cauchy", None, 1), ("student_t", {"df": 2}, 2)])
def test_heavy_tailed_regression_with_leverage_points(family, fixed, df):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = np.r_[rng.normal(size=44), rng.normal(8, 0.3, 6)]
        y = np.r_[x[:44], np.full(6, -3.0)] + 0.3 * rng.normal(size=50)

        def loglik(p, x=x, y=y):
            return stats.t.logpdf(y, df, p[0] + p[1] * x, np.exp(p[2])).sum()

        top = best(loglik, [0, 1, -1], [0, -0.2, 0])
        assert th.regress("y ~ x", {"x": x, "y": y}, family, fixed=fixed).loglik > top - 1e-5, seed


@pytest.mark.parametrize(("rows", "columns"), [(300, 12), (20_000, 3)])
def test_leverage_points_in_larger_regressions(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X.sum(axis=1) + 0.2 * rng.normal(size=rows)
    X[::8, 0], y[::8] = X[::8, 0] / 4 + 9, -4
    assert th.regress_xy(X, y, "cauchy").params["x0"] == pytest.approx(1, abs=0.1)


def test_a_regression_on_nothing_is_the_fit():
    for seed in range(60):
        x = 3 * np.random.default_rng(seed).standard_cauchy(9)
        alone = th.fit(x, "cauchy", fixed={"scale": 0.3})
        assert th.regress("x ~ 1", {"x": x}, "cauchy", fixed={"scale": 0.3}).loglik == pytest.approx(alone.loglik), seed


@pytest.mark.parametrize("period", [3, 7, 17])
def test_the_order_of_rows_does_not_matter(period):
    rng, rows = np.random.default_rng(0), np.arange(2150 * period + 2000)
    x = rng.normal(np.where(rows % period >= 0.66 * period, 30, 100), 3)
    assert th.fit(x, "student_t").loglik == pytest.approx(th.fit(rng.permutation(x), "student_t").loglik)


def test_no_arbitrary_cusp():
    fitted = 0
    for seed in range(10):
        x = np.random.default_rng(seed).pareto(1.3, 25) + 1
        try:
            fit = th.fit(x, "generalized_normal")
        except th.NoMaximumError:
            continue
        moved = stats.gennorm.logpdf(x, fit.params["shape"], x[:, None], fit.params["scale"]).sum(axis=1)
        assert moved.max() <= fit.loglik + 1e-6, seed
        fitted += 1
    assert fitted


def bump(x, f, m, s, tau):
    signal = stats.norm.pdf(x, m, s) / (special.ndtr((160 - m) / s) - special.ndtr((100 - m) / s))
    return np.log(f * signal + (1 - f) * np.exp((100 - x) / tau) / (tau * -np.expm1(-60 / tau)))


BUMP = (
    "f * exp(-(x-m)^2 / (2*s^2)) / (s*sqrt(2*pi)) / (ndtr((160-m)/s) - ndtr((100-m)/s))"
    " + (1-f) * exp((100-x)/tau) / (tau * (1 - exp(-60/tau)))"
)


def bump_sample(mass, seed):
    rng = np.random.default_rng(seed)
    background = 100 + rng.exponential(30, 9000)
    return np.r_[rng.normal(mass, 1, 150), background[background < 160][:3000]]


@pytest.mark.parametrize("mass", [110, 140])
@pytest.mark.parametrize("way", ["start", "no start", "maximize"])
def test_a_peak_on_a_background(way, mass):
    start = {"f": 0.1, "m": mass - 1, "s": 2, "tau": 20}
    ranges = {"f": "probability", "m": (100, 160), "s": "positive", "tau": "positive"}
    family = th.family("bump", BUMP, support=(100, 160), params=ranges, start=start if way == "start" else None)
    for seed in range(5):
        x = bump_sample(mass, seed)
        if way == "maximize":
            bounds = {"f": (0, 1), "s": (0, None), "tau": (0, None)}
            fit = th.maximize(lambda p, x=x: bump(x, **p), start=start, bounds=bounds)
        else:
            fit = th.fit(x, family)
        assert fit.loglik >= bump(x, 150 / 3150, mass, 1, 30).sum() and abs(fit.params["m"] - mass) < 1, seed


def test_a_density_far_from_zero_can_be_declared():
    ranges = {"f": "probability", "m": "real", "s": "positive", "tau": "positive"}
    known = th.dist(th.family("bump", BUMP, support=(100, 160), params=ranges), f=0.1, m=120, s=2, tau=30)
    assert known.logpdf(119.0) == pytest.approx(bump(119.0, 0.1, 120, 2, 30))


def test_maximize_gives_one_answer_compiled_or_not():
    x, answers = bump_sample(110, 0), []
    for mode in ("never", "always"):
        with compiling(mode):
            start, bounds = {"f": 0.1, "m": 109, "s": 2, "tau": 20}, {"f": (0, 1), "s": (0, None), "tau": (0, None)}
            answers.append(th.maximize(lambda p: bump(x, **p), start=start, bounds=bounds).params)
    assert answers[0] == answers[1]


def test_maximize_looks_beyond_a_valley_and_survives_where_the_function_fails():
    x = np.array([-4.0, 3.9, 4.0, 4.2])

    def loglik(loc):
        if abs(loc) > 5:
            raise ValueError("out of the range that this was written for")
        return stats.cauchy.logpdf(x, loc, 0.5)

    assert th.maximize(loglik, {"loc": -3.9}).loglik == pytest.approx(th.fit(x, "cauchy", fixed={"scale": 0.5}).loglik)


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("student_t", 11),  # three clusters
        ("burr12", 318),  # ties at the bottom
        ("skew_normal", 188),
        ("gev", 247),  # a prior on a small sample
        ("weibull", 192),  # a far prior on a slope
        ("kumaraswamy", 135),  # the same with a second formula
        ("zero_inflated_negative_binomial", 169),  # zeros at one end of a covariate
        ("gompertz", 338),  # a formula for a shape near 0
        ("rayleigh", 255),  # a truncated regression
        ("pareto", 416),  # an end that crosses a limit of truncation
        ("von_mises", 77),
        ("poisson", 346),  # a Laplace prior far from 0
    ],
)
def test_rare_cases_of_the_sweep(name, seed):
    with compiling("patient"):
        assert awkward_trial(name, seed) == "interior"
