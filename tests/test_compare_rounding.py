"""th.compare ranks probabilities of the same events, and weighs each model once."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy import optimize, stats

import thetahat as th

NORMAL = np.random.default_rng(3).normal(size=1000)
COUNTS = np.random.default_rng(1).negative_binomial(4, 0.4, 400).astype(float)


def step(table):
    return float(table.notes[-1].split()[-1].rstrip(".")) if table.notes else 0


def best_normal(low, high, window=(-np.inf, np.inf)):
    def loss(p):
        law = stats.norm(p[0], np.exp(p[1]))
        return -np.log((law.cdf(high) - law.cdf(low)) / np.diff(law.cdf(window))).sum()

    with np.errstate(divide="ignore"):
        return -optimize.minimize(loss, [low.mean(), np.log(low.std())], method="Nelder-Mead", tol=1e-9).fun


def test_rounded_values_are_ranked_as_rounded():
    x = np.round(36.8 + 0.1 * NORMAL, 1)
    table = th.compare(x, ["laplace", "normal"])
    assert table["family"][0] == "normal"
    assert table.best.loglik == pytest.approx(best_normal(x - 0.05, x + 0.05), abs=1e-6)
    assert (table.best.n, table.best.notes) == (1000, list(table.notes))
    assert pickle.loads(pickle.dumps(table)).best.notes == table.best.notes
    with pytest.raises(th.DataError, match="merged"):
        table.best.robust_se(np.arange(1000) % 5)
    assert th.compare(x, ["normal"], rounding=0).best.loglik == pytest.approx(th.fit(x, "normal").loglik)


def test_whole_numbers_need_not_be_counts():
    truth = stats.norm(25, 1.5)
    best = th.compare(np.round(truth.rvs(300, random_state=0))).best
    assert best.distribution.ppf(0.99) == pytest.approx(truth.ppf(0.99), rel=0.03)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.round(NORMAL, 1).astype(np.float32), 0.1),
        (np.round(NORMAL * 4) / 4, 0.25),
        (np.round(NORMAL) * 10 + 500, 10),
        (np.floor(NORMAL) + 0.5, 1),
        ((np.round(NORMAL * 3 + 70) - 32) * 5 / 9, 5 / 9),
        (np.round(NORMAL, 1) * 1e-9, 1e-10),
        (np.round(NORMAL, 1) + 1e6, 0.1),
        (np.cumsum(np.full(1000, 0.1)) - np.arange(1000) * 0.1 + np.round(NORMAL, 1), 0.1),
        (np.append(np.round(NORMAL, 1), 0.1234), 0.1),
        (np.round(NORMAL, 3), 0),
        (NORMAL, 0),
        (NORMAL[:20].repeat(5), 0),
    ],
)
def test_the_step_is_read_from_the_values(x, expected):
    assert step(th.compare(x, ["normal"])) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("unit", [1, 10])
def test_a_rounded_exponential_and_a_geometric_describe_the_same_events(unit):
    """Above a cell's edge an exponential's cells are geometric, whatever the censoring."""
    x = unit * np.random.default_rng(0).geometric(0.2, 300)
    data = th.Censored(np.minimum(x, 8 * unit), np.where(x > 8 * unit, np.inf, x))
    table = th.compare(data, ["exponential", "geometric"], truncation=(unit, None))
    events, steps = np.sum(x <= 8 * unit), np.minimum(x // unit, 8).sum()
    expected = stats.bernoulli(events / steps).logpmf([0, 1]) @ [steps - events, events]
    assert table["loglik"] == pytest.approx([expected, expected])


def test_a_limit_of_truncation_that_is_recorded_includes_its_cell():
    x = np.round(NORMAL, 1)
    x = x[x >= -0.5]
    for limit, edge in ((-0.5, -0.55), (-0.52, -0.52)):
        fit = th.compare(x, ["normal"], truncation=(limit, None)).best
        assert fit.loglik == pytest.approx(best_normal(np.maximum(x - 0.05, edge), x + 0.05, (edge, np.inf)), abs=1e-6)


def test_truncation_is_checked_against_the_values_as_recorded():
    assert "outside its truncation" in th.compare([1, 2, 2, 3, 3, 4], ["normal"], truncation=(1.2, None))["reason"][0]
    with pytest.raises(th.DataError, match=r"0 excludes no count.*continuous"):
        th.compare(COUNTS[COUNTS > 0], truncation=(0, None))


def test_weights_and_dask_agree_with_rows():
    families = ["poisson", "negative_binomial", "gamma", "laplace", "beta"]
    values, counts = np.unique(COUNTS, return_counts=True)
    expected = th.compare(COUNTS, families)
    assert expected.fits["poisson"].loglik == pytest.approx(stats.poisson.logpmf(COUNTS, COUNTS.mean()).sum())
    for table in (th.compare(values, families, weights=counts), th.compare(da.from_array(COUNTS, 90), families)):
        assert table["bic"] == pytest.approx(expected["bic"], nan_ok=True)
        assert table.notes == expected.notes
    assert "row 0 is" in expected["reason"][-1]


def test_a_rounded_zero_does_not_rule_out_positive_families():
    x = np.round(np.random.default_rng(0).gamma(0.6, size=2000), 1)
    fit = th.compare(x, ["gamma", "exponential", stats.lognorm]).best
    assert fit.params["shape"] == pytest.approx(0.6, abs=3 * fit.se["shape"])


def test_the_test_of_fit_allows_for_rounding():
    table = th.compare(np.round(NORMAL[:400]), ["normal", "laplace"], gof=True)
    assert table["gof_pvalue"][0] > 0.05 > table["gof_pvalue"][1]


def test_reports_show_rounded_values_as_values():
    page = th.compare(COUNTS, ["negative_binomial", "gamma", "normal"]).report()
    assert "Turnbull" not in page
    page = th.compare(np.round(np.tile(NORMAL, 3)), ["normal", "student_t", "poisson"]).report()
    assert "no large misfit" in page and "Turnbull" not in page


def test_one_distribution_has_one_weight():
    x = np.random.default_rng(0).pareto(3, 500)
    table = th.compare(x, ["lomax", "gpd", "weibull"])
    assert list(table.distinct) == ["lomax", "weibull"]
    odds = np.exp((table.fits["weibull"].aic - table.fits["lomax"].aic) / 2)
    assert table["weight"] == pytest.approx([odds / (1 + odds), 0, 1 / (1 + odds)])
    table = th.compare(np.linspace(0, 1, 30) ** 1.1, ["student_t", "normal", stats.norm])
    assert (table["family"][0], list(table["weight"])) == ("normal", [1, 0, 0])


def test_an_end_at_the_record_is_ranked_only_when_asked_for():
    x = np.random.default_rng(0).uniform(1, 2, 40)
    assert {"uniform", "pareto"}.isdisjoint(th.compare(x)["family"])
    assert th.compare(x, ["uniform", "normal"]).best.family == "uniform"
    rows = {row["family"]: row for row in th.compare(COUNTS * (np.arange(400) % 2)).to_dicts()}
    assert "just the least value" in rows["weibull3"]["reason"]
    assert rows["zero_inflated_negative_binomial"]["weight"] > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounding": -1}, "rounding is a step"),
        ({"rounding": 0}, "cannot be ranked against counts"),
        ({"families": ["gamma"], "kind": "discrete"}, "none of the families"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(th.DataError, match=message):
        th.compare(COUNTS, **options)


@pytest.mark.parametrize("container", [np.asarray, da.from_array])
def test_a_cusp_is_ranked_only_if_named(container):
    x = np.random.default_rng(7).standard_cauchy(60)
    named = th.compare(x, ["generalized_normal", "cauchy"]).best
    assert named.params["shape"] < 1
    assert named.params["loc"] in x
    table = th.compare(container(x))
    assert table.best.family == "cauchy"
    assert "generalized_normal" not in table.fits


def test_a_cusp_gains_nothing_from_a_cell():
    x = np.round(stats.gennorm(0.6, scale=2).rvs(2000, random_state=0))
    assert th.compare(x).best.params["shape"] == pytest.approx(0.6, abs=0.05)
