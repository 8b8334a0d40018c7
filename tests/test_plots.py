"""What is drawn is checked against SciPy, algebra and the data, by reading it back from the Axes."""

import io
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import thetahat as th
from thetahat.fitting.views.empirical import empirical
from thetahat.likelihood.sample import Sample

matplotlib.use("Agg")
import matplotlib.pyplot as plt

NILE = pd.read_csv(Path(__file__).parents[1] / "examples" / "nile.csv")["volume"].to_numpy(float)
OPEN = (-np.inf, np.inf)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def rng(seed=1):
    return np.random.default_rng(seed)


def curves(ax):
    return [line.get_xydata().T for line in ax.lines if line.get_linestyle() != "None"]


def points(ax):
    return [line.get_xydata().T for line in ax.lines if line.get_linestyle() == "None"]


def band(ax):
    return ax.collections[0].get_paths()[0].vertices.T


def bars(ax):
    return np.array([(bar.get_x(), bar.get_width(), bar.get_height()) for bar in ax.patches]).T


def sample(x, upper=None, **more):
    return Sample(
        np.asarray(x, float), np.array([0, len(x)]), None if upper is None else np.asarray(upper, float), **more
    )


def inspected(n):
    """Weibull lives, each seen only at two visits."""
    r = rng()
    x, first = 10 * r.weibull(2, n), r.uniform(0, 10, n)
    ends = np.array([np.full(n, -np.inf), first, first + r.uniform(1, 8, n), np.full(n, np.inf)])
    cell = (x > ends).sum(axis=0)
    return ends[cell - 1, np.arange(n)], ends[cell, np.arange(n)]


def frame(n=300):
    r = rng()
    x, group = r.normal(size=n), r.choice(list("abc"), n)
    labels = np.array(["_low", "$mid$", "high"])[np.digitize(x + r.logistic(size=n), [-0.7, 0.7])]
    return pd.DataFrame({"x": x, "g": group, "y": 1 + x + r.normal(size=n), "label": labels})


def test_density_is_the_fit_over_a_histogram():
    ax = th.fit(NILE, "normal").plot("density")
    ((x, y),), (left, width, height) = curves(ax), bars(ax)
    assert y == pytest.approx(stats.norm.pdf(x, NILE.mean(), NILE.std()))
    assert height == pytest.approx(
        np.histogram(NILE, np.linspace(left[0], NILE.max(), len(width) + 1), density=True)[0]
    )


def test_weights_draw_as_repeated_rows():
    counts, times = np.arange(5), np.array([109, 65, 22, 3, 1])
    for ax in (
        th.fit(counts, "poisson", weights=times).plot("density"),
        th.fit(counts.repeat(times), "poisson").plot("density"),
    ):
        assert bars(ax)[2] == pytest.approx(times / 200)
        assert points(ax)[0][1] == pytest.approx(stats.poisson.pmf(counts, 0.61))


def test_varying_trials_are_averaged():
    trials = rng().integers(3, 12, 200)
    k = rng(2).binomial(trials, 0.4)
    x, y = points(th.fit(k, "binomial", trials=trials).plot("density"))[0]
    assert y == pytest.approx(stats.binom.pmf(x[:, None], trials, k.sum() / trials.sum()).mean(axis=1))


def test_truncated_fit_is_conditional_on_its_window():
    x = stats.truncnorm.rvs(0.2, 2.5, size=300, random_state=1)
    fit = th.fit(x, "normal", truncation=(0.2, 2.5))
    mu, sigma = fit.params.values()
    truth = stats.truncnorm((0.2 - mu) / sigma, (2.5 - mu) / sigma, mu, sigma)
    for kind, expected in (("density", truth.pdf), ("cdf", truth.cdf), ("survival", truth.sf)):
        grid, y = curves(fit.plot(kind))[-1]
        assert y == pytest.approx(expected(grid), abs=1e-12)
    assert points(fit.plot("qq"))[0][0] == pytest.approx(truth.ppf((np.arange(300) + 0.5) / 300))


def test_qq_band_is_that_of_the_order_statistics():
    x = rng().exponential(size=30)
    ax, rank = th.fit(x, "exponential").plot("qq", level=0.9), np.arange(1, 31)
    assert points(ax)[0][1] == pytest.approx(np.sort(x))
    expected = stats.expon.ppf(stats.beta.ppf([[0.05], [0.95]], rank, 31 - rank), scale=x.mean())
    assert np.unique(band(ax)[1]) == pytest.approx(np.sort(expected.ravel()))


@pytest.mark.parametrize("seed", range(5))
def test_kaplan_meier_agrees_with_scipy_on_either_side(seed):
    x, limit = rng(seed).integers(1, 30, (2, 60)).astype(float)
    seen, event = np.minimum(x, limit), x <= limit
    expected = stats.ecdf(stats.CensoredData.right_censored(seen, ~event)).cdf
    right = empirical(sample(seen, np.where(event, seen, np.inf)), OPEN)
    assert right.cdf == pytest.approx(expected.evaluate(right.right))
    left = empirical(sample(np.where(event, -seen, -np.inf), -seen), OPEN)
    assert left.before == pytest.approx(1 - expected.evaluate(-left.right))


def test_late_entry_counts_only_those_at_risk():
    found = empirical(sample([2, 3, 5, 6], window=(np.array([0, 0, 2.5, 4]), np.inf)), OPEN)
    assert 1 - found.cdf == pytest.approx([1 / 2, 1 / 4, 1 / 8, 0])


def test_turnbull_is_isotonic_regression_for_current_status():
    visit = np.sort(rng().uniform(0, 3, 80))
    failed = rng(2).exponential(size=80) <= visit
    found = empirical(sample(np.where(failed, -np.inf, visit), np.where(failed, visit, np.inf)), OPEN)
    assert found.at(visit) == pytest.approx(optimize.isotonic_regression(1.0 * failed).x, abs=0.005)


def test_turnbull_on_a_grid_finds_the_truth():
    found = empirical(sample(*inspected(100_000)), (0, np.inf))
    assert found.cdf == pytest.approx(stats.weibull_min.cdf(found.right, 2, scale=10), abs=0.025)


def test_profile_marks_the_likelihood_interval():
    x = rng().exponential(size=15)
    ax, ratio = th.fit(x, "exponential").plot("profile"), lambda rate: rate * x.mean()
    rate, fall = curves(ax)[-1]
    assert fall == pytest.approx(15 * (np.log(ratio(rate)) + 1 - ratio(rate)), abs=1e-8)
    ends = ratio(np.array([band(ax)[0].min(), band(ax)[0].max()]))
    assert 30 * (ends - 1 - np.log(ends)) == pytest.approx([stats.chi2.ppf(0.95, 1)] * 2, rel=1e-3)


@pytest.mark.parametrize("n", [25, 50_000])
def test_contour_is_the_likelihood_region(n):
    x = rng().normal(size=n)
    mu, sigma = th.fit(x, "normal").plot("contour").collections[1].get_paths()[0].vertices.T
    fall = n * (np.log(sigma / x.std()) + (x.var() + (mu - x.mean()) ** 2) / (2 * sigma**2) - 0.5)
    assert 2 * fall == pytest.approx(stats.chi2.ppf(0.95, 2), rel=0.01)


def test_prior_likelihood_and_posterior_are_the_beta_curves():
    ax = th.fit([1] * 7 + [0], "bernoulli", prior=th.dist("beta", a=4, b=6)).plot("prior")
    for (p, height), (a, b) in zip(curves(ax), [(4, 6), (8, 2), (11, 7)], strict=True):
        assert height == pytest.approx(stats.beta.pdf(p, a, b) / stats.beta.pdf((a - 1) / (a + b - 2), a, b), abs=0.005)


def test_return_levels_are_quantiles():
    fit = th.fit(NILE, "gumbel")
    ax = fit.plot("return_level")
    period, level = curves(ax)[0]
    assert level == pytest.approx(stats.gumbel_r.isf(1 / period, **fit.params))
    assert points(ax)[0][:, -1] == pytest.approx([101, NILE.max()])


def test_a_million_rows_are_thinned_but_keep_their_tails():
    x = np.sort(rng().normal(size=1_000_000))
    figure = th.fit(x, "normal").plot()
    seen = points(figure.axes[2])[0][1]
    assert (seen[:50] == x[:50]).all() and (seen[-50:] == x[-50:]).all()
    assert max(len(line.get_xdata()) for ax in figure.axes for line in ax.lines) < 4000


def test_many_residuals_keep_the_outlier():
    x, y = rng().normal(size=(2, 100_000))
    y[777] = 9
    fit = th.regress_xy(x[:, None], y, "normal")
    for kind in ("residuals", "qq"):
        assert points(fit.plot(kind))[0][1].max() == pytest.approx(9, abs=0.1)


def test_far_values_that_are_left_off_are_counted():
    x = 1000 + rng().standard_cauchy(2000)
    ax = th.fit(x, "cauchy").plot("density")
    left, width, height = bars(ax)
    off = np.mean((x < left[0]) | (x > left[-1] + width[-1]))
    assert off > 0 and width @ height == pytest.approx(1 - off)
    assert ax.texts[0].get_text().startswith(f"{100 * off:.2g}%")


def test_coefficients_are_the_least_squares_slopes_with_their_intervals():
    data = frame()
    ax, line = th.regress("y ~ x", data, "normal").plot("coefficients"), stats.linregress(data.x, data.y)
    reach = stats.t.ppf(0.975, 298) * line.stderr
    assert ax.collections[0].get_segments()[0][:, 0] == pytest.approx([line.slope - reach, line.slope + reach])


def test_study_stacks_variance_and_squared_bias():
    study = th.study(th.dist("uniform", low=0, high=1), "high", [5, 20], estimators={"max": "max(x)"}, reps=20_000)
    ax = study.plot("bias_variance", of={"n": 20})
    assert bars(ax)[1] == pytest.approx([20 / (21**2 * 22), 1 / 21**2], rel=0.06)
    assert bars(ax)[0, 1] == bars(ax)[1, 0]
    assert curves(study.plot("mse"))[0] == pytest.approx(np.array([[5, 20], [2 / 42, 2 / 462]]), rel=0.06)
    assert len(study.plot().axes) == 3
    with pytest.raises(th.DataError, match="value of n"):
        study.plot("sampling", of={"n": 7})


def test_comparison_overlays_the_best():
    table = th.compare(NILE, ["exponential", "normal", "gamma", "lognormal"])
    assert [text.get_text() for text in table.plot("density").get_legend().get_texts()] == [
        "Data",
        *table["family"][:3],
    ]
    assert len(curves(table.plot("density", of=["exponential"]))) == 1
    with pytest.raises(th.DataError, match="weibull"):
        table.plot(of=["weibull"])


RESULTS = {
    "interval censored": lambda: th.fit(th.Censored(*inspected(100)), "weibull"),
    "heavy and on an edge": lambda: th.fit(1 + rng().pareto(0.7, 200), "pareto"),
    "huge offset": lambda: th.fit(1e12 + rng().normal(size=50), "normal"),
    "infinite df": lambda: th.fit(rng().uniform(size=60), "student_t"),
    "all zero": lambda: th.fit([0] * 12, "bernoulli"),
    "one value": lambda: th.fit([2.0], "exponential"),
    "moments": lambda: th.fit(rng().gamma(2, size=50), "gamma", method="moments"),
    "normal vectors": lambda: th.fit(rng().normal(size=(50, 2)), "multivariate_normal"),
    "dirichlet": lambda: th.fit(rng().dirichlet([2, 5], 50), "dirichlet"),
    "scipy": lambda: th.fit(rng().rayleigh(size=50), stats.maxwell, fixed={"loc": 0}),
    "own": lambda: th.fit(
        rng().rayleigh(size=50),
        th.family("own", density="x * exp(-x**2 / (2*v)) / v", support=(0, np.inf), params={"v": "positive"}),
    ),
    "function": lambda: th.maximize(lambda a: -((a - 1) ** 2), start={"a": 0.0}),
    "softmax": lambda: th.regress("label ~ x + g", frame(), "categorical"),
    "lasso": lambda: th.regress_xy(
        X := rng().normal(size=(200, 40)),
        X[:, 0] + rng(2).normal(size=200),
        "normal",
        prior=th.dist("laplace", loc=0, scale=0.03),
    ),
}


@pytest.mark.parametrize("name", RESULTS)
def test_every_kind_of_fit_has_an_overview(name):
    figure = RESULTS[name]().plot()
    figure.canvas.draw()
    assert figure.axes
    for ax in figure.axes:
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()
        assert any(ax.viewLim.count_contains(line.get_xydata()) for line in ax.lines)


def test_labels_stay_text():
    labels = ["_hidden", r"$\nonsense{$", "$5 or $6"]
    data = frame().replace({"label": dict(zip(["_low", "$mid$", "high"], labels, strict=True))})
    for ax in (
        th.regress("label ~ x", data, "categorical").plot("calibration"),
        th.fit(data.label, "categorical").plot("density"),
    ):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(text := io.StringIO(), format="svg")
        assert all(f">{label}<" in text.getvalue() for label in labels)


def test_draws_on_the_given_axes_and_changes_no_setting():
    _, ax = plt.subplots()
    before = dict(matplotlib.rcParams)
    assert th.fit(NILE, "normal").plot(ax=ax) is ax
    assert len(plt.get_fignums()) == 1 and dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "residuals"}, "no 'residuals' plot of a normal fit.*density"),
        ({"kind": "prior"}, "prior"),
        ({"kind": "contour", "of": ["mu", "sgima"]}, "Did you mean 'sigma'"),
        ({"kind": "qq", "level": 95}, "between 0 and 1"),
        ({"of": "mu"}, "needs a kind"),
        ({"ax": [1, 2]}, "one Matplotlib Axes"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(options, message):
    with pytest.raises(th.DataError, match=message):
        th.fit(NILE, "normal").plot(**options)
    assert not plt.get_fignums()


def test_a_missing_extra_gives_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        th.fit(NILE, "normal").plot("density")
