"""th.study against results that algebra gives, within its own Monte Carlo errors."""

import math
import pickle

import numpy as np
import pytest
from scipy import special, stats

import thetahat as th

UNIFORM = th.dist("uniform", low=0, high=3)
NORMAL = th.dist("normal", mu=1, sigma=2)


def rows(study):
    return {(row["estimator"], row["n"]): row for row in study.to_dicts()}


def agrees(row, **expected):
    for name, value in expected.items():
        assert abs(row[name] - value) <= 4 * row[f"{name}_mcse"], (name, row[name], value)


@pytest.fixture(scope="module")
def uniform():
    estimators = {
        "mle": th.estimator(fixed={"low": 0}),
        "unbiased": "(n+1)/n * max(x)",
        "moments": "2*mean(x)",
        "least": "(n+2)/(n+1) * max(x)",
    }
    return th.study(UNIFORM, target="high", n=[5, 20, 80], reps=100_000, seed=1, estimators=estimators)


@pytest.mark.parametrize("n", [5, 20, 80])
def test_the_uniform_estimators(uniform, n):
    found = rows(uniform)
    variance = 9 * n / ((n + 1) ** 2 * (n + 2))
    agrees(found["mle", n], bias=-3 / (n + 1), variance=variance, mse=18 / ((n + 1) * (n + 2)), coverage=0.95)
    agrees(found["unbiased", n], bias=0, variance=9 / (n * (n + 2)))
    agrees(found["moments", n], bias=0, variance=3 / n)
    agrees(found["least", n], mse=9 / (n + 1) ** 2)
    assert math.isnan(found["mle", n]["efficiency"])  # the support depends on the parameter


def test_bias_and_variance_add_up(uniform):
    assert uniform["mse"] == pytest.approx(uniform["variance"] + uniform["bias"] ** 2, rel=1e-14)


def test_pairs_resolve_what_the_separate_errors_cannot(uniform):
    pair = next(
        row
        for row in uniform.comparisons.to_dicts()
        if (row["n"], row["first"], row["second"]) == (20, "unbiased", "least")
    )
    agrees(pair, difference=9 / (20 * 22) - 9 / 21**2)
    assert pair["better"] == "least"
    assert pair["difference"] < rows(uniform)["least", 20]["mse_mcse"]


def test_no_multiple_of_the_maximum_beats_the_least():
    multiples = {c: f"{c} * max(x)" for c in (1.1, 1.14, 1.2, 1.25)} | {"least": "(n+2)/(n+1) * max(x)"}
    pairs = th.study(UNIFORM, "high", 5, reps=400_000, estimators=multiples).comparisons
    assert list(pairs["better"][pairs["second"] == "least"]) == ["least"] * 4


def test_rates(uniform):
    rates = {row["estimator"]: row for row in uniform.rates.to_dicts()}
    agrees(rates["moments"], slope=-1, last_slope=-1)
    agrees(rates["least"], last_slope=-2 * math.log(81 / 21) / math.log(4))


def test_exact_values_stand_beside_simulated_ones(monkeypatch):
    for limit in ("_SECONDS_EACH", "_SECONDS_IN_ALL"):  # so that a busy machine gets the same answer
        monkeypatch.setattr(f"thetahat.simulation.theory.{limit}", 300)
    study = th.study(UNIFORM, "high", [5, 9], reps=100, estimators={"twice": "2*mean(x)", "mine": np.max})
    assert "exact_mse" not in study.columns
    assert study["exact_mse"] == pytest.approx([3 / 5, np.nan, 3 / 9, np.nan], nan_ok=True)
    assert "exact_variance" in str(study)
    assert pickle.loads(pickle.dumps(study)).exact["exact_bias"][0] == 0


def test_variance_with_either_divisor():
    estimators = {
        "n": th.estimator(),
        "text": "var(x)",
        "n - 1": lambda x, axis: x.var(axis=axis, ddof=1),
        "corrected": th.estimator(method="bias_corrected"),
    }
    study = th.study(NORMAL, "sigma**2", 6, reps=50_000, estimators=estimators)
    found = rows(study)
    agrees(found["n", 6], bias=-4 / 6, variance=32 * 5 / 36, coverage=0.95)
    agrees(found["n - 1", 6], bias=0, variance=32 / 5, efficiency=5 / 6)
    assert found["n", 6]["cramer_rao"] == pytest.approx(32 / 6)
    assert study.estimates[0] == pytest.approx(study.estimates[1])
    assert study.estimates[2] == pytest.approx(study.estimates[3])
    assert list(study.comparisons["better"]) == [None, "n", "n", "text", "text", None]


def test_the_exponential_rate():
    study = th.study(
        th.dist("exponential", rate=2),
        n=[8, 30],
        reps=40_000,
        estimators=[th.estimator(), th.estimator(method="moments")],
    )
    for row in study.to_dicts():
        n = row["n"]
        agrees(row, bias=2 / (n - 1), variance=4 * n**2 / ((n - 1) ** 2 * (n - 2)))
        assert row["cramer_rao"] == pytest.approx(4 / n)
    width = np.ptp(stats.gamma.ppf([0.025, 0.975], 8)) * 2 / 7
    agrees(rows(study)["mle", 8], coverage=0.95, width=width)


def test_a_prior_beats_the_mle_for_a_fair_coin_and_loses_for_a_loaded_one():
    estimators = [th.estimator(), th.estimator(prior=th.dist("beta", a=2, b=2))]
    study = th.study(th.dist("bernoulli", p=0.5), n=5, grid={"p": [0.5, 0.02]}, reps=20_000, estimators=estimators)
    for row in study.to_dicts():
        p = row["true_p"]
        agrees(row, mse=p * (1 - p) / 5 if row["estimator"] == "mle" else (5 * p * (1 - p) + (1 - 2 * p) ** 2) / 49)
    assert list(study.comparisons["better"]) == ["map", "mle"]
    assert not study["failed"].any()  # an estimate on the edge is an estimate


def test_monte_carlo_errors_are_the_spread_over_seeds():
    studies = [
        th.study(UNIFORM, "high", 4, reps=2000, seed=seed, estimators=["max(x)", "2*mean(x)"]) for seed in range(150)
    ]
    for tables, name in [
        (studies, "bias"),
        (studies, "variance"),
        (studies, "mse"),
        ([s.comparisons for s in studies], "difference"),
    ]:
        spread = np.std([table[name] for table in tables], axis=0)
        assert np.mean([table[f"{name}_mcse"] for table in tables], axis=0) == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize(
    ("truth", "family", "options", "censor"),
    [
        (th.dist("weibull", shape=2, scale=3), "weibull", {}, None),
        (th.dist("weibull", shape=2, scale=3), "weibull", {}, th.dist("exponential", rate=0.2)),
        (th.dist("gamma", shape=2, rate=3), "lognormal", {}, 1.0),
        (th.dist("gamma", shape=2, rate=3), "gamma", {"method": "moments"}, None),
    ],
)
def test_each_replicate_is_what_th_fit_gives(truth, family, options, censor):
    fits = []

    def single(x, event):
        fits.append(th.fit(th.Censored.right(x, event), family, **options).derived("quantile(0.9)"))
        return fits[-1].value

    estimators = {"batch": th.estimator(family, **options), "single": single}
    study = th.study(truth, "quantile(0.9)", 15, reps=40, censor=censor, estimators=estimators)
    true = truth.to_scipy().ppf(0.9)
    assert study.truths == pytest.approx([true, true])
    assert study.estimates[0] == pytest.approx(study.estimates[1], rel=1e-7)
    assert study["coverage"][0] == pytest.approx(np.mean([one.low <= true <= one.high for one in fits]))
    assert study["width"][0] == pytest.approx(np.mean([one.high - one.low for one in fits]), rel=1e-3)


def test_the_table_says_which_intervals_it_measured():
    estimators = {name: th.estimator(interval=name) for name in ("auto", "wald", None)}
    study = th.study(
        th.dist("weibull", shape=2, scale=1), "shape", 8, reps=5000, interval_reps=4000, estimators=estimators
    )
    assert list(study["interval"]) == ["r*", "wald", ""]
    assert list(study["intervals"]) == [4000, 4000, 0]
    agrees(rows(study)["auto", 8], coverage=0.95)
    assert study["coverage"][1] < 0.92
    assert study["cramer_rao"][0] == pytest.approx(6 / math.pi**2 * 4 / 8)


def test_bootstrap_intervals():
    estimators = th.estimator(interval="bootstrap")
    study = th.study(th.dist("exponential", rate=1), n=20, reps=60, interval_reps=40, estimators=estimators)
    assert (study["interval"][0], study["intervals"][0]) == ("parametric bootstrap", 40)
    agrees(study.to_dicts()[0], width=np.ptp(stats.gamma.ppf([0.025, 0.975], 20)) / 19)


@pytest.mark.filterwarnings("ignore:These estimates are so heavy")
def test_censoring_loses_information_and_can_leave_no_estimate():
    estimators = {"mle": th.estimator(), "seen": lambda x, event, axis: event.mean(axis=axis)}
    found = rows(th.study(th.dist("exponential", rate=1), n=[3, 200], censor=0.5, reps=4000, estimators=estimators))
    chance = math.exp(-1.5)
    assert abs(found["mle", 3]["failed"] - 4000 * chance) < 4 * math.sqrt(4000 * chance)
    assert found["mle", 200]["cramer_rao"] == pytest.approx(1 / 200 / -math.expm1(-0.5), rel=0.015)
    agrees(found["seen", 200], bias=-math.exp(-0.5))


def test_left_censoring():
    found = rows(th.study(NORMAL, "mu", 400, censor=(1, None), reps=1000, estimators=[th.estimator(), "mean(x)"]))
    agrees(found["mle", 400], bias=0, coverage=0.95, efficiency=1)
    agrees(found["mean(x)", 400], bias=2 / math.sqrt(2 * math.pi))


def test_a_wrong_family_keeps_its_bias():
    study = th.study(th.dist("exponential", rate=1), "mean", 2000, reps=300, estimators=th.estimator("lognormal"))
    agrees(study.to_dicts()[0], bias=math.exp(special.digamma(1) + special.polygamma(1, 1) / 2) - 1)


def test_data_that_the_fitted_family_refuses_are_failures():
    study = th.study(
        NORMAL, "mean", 3, reps=2000, estimators={"gamma": th.estimator("gamma", interval=None), "min": "min(x)"}
    )
    (failure,) = study.failures.to_dicts()
    assert (failure["reason"], failure["count"]) == ("bad_data", np.sum(study.estimates[1] <= 0))
    assert "must be positive" in failure["message"]


def test_another_family_can_name_its_own_target():
    study = th.study(
        NORMAL,
        "mu",
        7,
        reps=500,
        estimators={
            "fit": th.estimator("laplace", target="loc", interval=None),
            "text": "median(x)",
            "numpy": np.median,
        },
    )
    assert study.estimates[0] == pytest.approx(study.estimates[2])
    assert study.estimates[1] == pytest.approx(study.estimates[2])
    with pytest.raises(th.DataError, match="laplace fit has no mu"):
        th.study(NORMAL, "mu", 7, estimators=th.estimator("laplace"))


def test_a_family_of_ones_own():
    family = th.family("power", density="a * x**(a - 1)", support=(0, 1), params={"a": "positive"})
    (row,) = th.study(th.dist(family, a=3), n=10, reps=4000).to_dicts()
    agrees(row, bias=3 / 9, coverage=0.95)
    assert row["cramer_rao"] == pytest.approx(9 / 10)


def test_other_kinds_of_truth():
    agrees(th.study(stats.poisson(2), "mean", 10, reps=2000, estimators="mean(x)").to_dicts()[0], bias=0, variance=0.2)
    by_scipy = th.study(stats.norm(2, 3), "loc", 10, reps=6, estimators=[th.estimator(interval=None), np.mean])
    assert by_scipy.estimates[0] == pytest.approx(by_scipy.estimates[1], rel=1e-6)
    agrees(
        th.study(th.dist("binomial", p=0.3, trials=5), n=10, reps=4000).to_dicts()[0], variance=0.21 / 50, efficiency=1
    )
    agrees(
        th.study(th.dist("categorical", a=0.2, b=0.8), "a", 10, reps=400, interval_reps=5).to_dicts()[0], variance=0.016
    )
    pairs = th.dist("multivariate_normal", mu=[0, 1], covariance=[[1, 0.9], [0.9, 1]])
    agrees(th.study(pairs, "covariance[0,1]", 4, reps=600, interval_reps=0).to_dicts()[0], bias=-0.9 / 4)


def test_several_truths_and_a_threshold():
    study = th.study(
        [th.dist("gpd", loc=5, scale=1, shape=0.1), th.dist("exponential", rate=1)],
        "median",
        200,
        reps=300,
        interval_reps=0,
    )
    assert study.keys == ["estimator", "truth", "n"]
    assert study.truths == pytest.approx([5 + (2**0.1 - 1) / 0.1, math.log(2)])
    assert (np.abs(study["bias"]) < 0.03).all()


def test_the_error_of_an_angle_goes_round_the_circle():
    truth = th.dist("von_mises", mu=0, kappa=4)
    study = th.study(truth, "mu", 30, grid={"mu": [0, math.pi]}, reps=500)
    agrees(study.to_dicts()[1], bias=0, mse=study["mse"][0], coverage=0.95)


def test_infinite_estimates_are_counted_and_not_dropped():
    study = th.study(th.dist("student_t", df=10, loc=0, scale=1), "df", 40, reps=200, interval_reps=0)
    (row,) = study.to_dicts()
    assert row["infinite"] == np.isinf(study.estimates[0]).sum() > 20
    assert (row["bias"], row["variance"], row["mse"], row["failed"]) == (math.inf, math.inf, math.inf, 0)
    assert "infinite" in str(study)


def test_heavy_tails_draw_a_warning():
    with pytest.warns(th.HeavyTailWarning, match=r"errors: mean\(x\) at n = 9\.$"):
        th.study(th.dist("cauchy", loc=0, scale=1), "loc", 9, estimators=["mean(x)", "median(x)"])
    with pytest.warns(th.HeavyTailWarning, match=r"errors: 1/mean\(x\) at n = 2\.$"):  # its variance exists from n = 3
        th.study(th.dist("exponential", rate=1), n=[2, 5], estimators="1/mean(x)")


def test_names_stay_text():
    study = th.study(NORMAL, "mu", 5, reps=10, estimators={"<b>\x1b[31m": np.mean})
    assert "<b>" not in study._repr_html_()
    assert "\x1b" not in str(study)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": "normal"}, "The truth is"),
        ({"target": None}, "Say what is estimated"),
        ({"target": "sigm"}, "Did you mean 'sigma'"),
        ({"target": "1/(mu - 1)"}, "not finite"),
        ({"n": None}, "sample size"),
        ({"n": []}, "n is empty"),
        ({"n": [5, 2.5]}, "n must be a whole number"),
        ({"n": 10**9}, "the limit is"),
        ({"n": range(1, 10**9)}, "limit"),
        ({"reps": 1}, "reps must be"),
        ({"seed": -1}, "seed must be"),
        ({"level": 95}, "level must be"),
        ({"grid": {"sigma": [1, -1]}}, "must be positive"),
        ({"grid": [1]}, "grid is a dict"),
        ({"censor": "high"}, "censor is the limit"),
        ({"censor": (2, 1)}, "low limit below"),
        ({"at": {"x": [1]}}, "Only a regression"),
        ({"executor": 4}, "executor must be"),
        ({"estimators": {}}, "from 1 to"),
        ({"estimators": {"a": 3}}, "must be a th.estimator"),
        ({"estimators": "x + 1"}, "one number a row"),
        ({"estimators": "__import__('os')"}, "Cannot read"),
        ({"estimators": [lambda x: 1, lambda x: 2]}, "same name"),
        ({"estimators": lambda x: x}, "must return one number"),
        ({"estimators": lambda x, axis: x.mean()}, "must return one number"),
        ({"estimators": lambda x: "1"}, "must return one number"),
        ({"estimators": th.estimator(method="firth")}, "for regression"),
        ({"estimators": th.estimator(fixed={"mu": 1})}, "nothing to estimate"),
        ({"estimators": th.estimator(stats.norm, fixed={"mu": 1})}, "Unknown"),
        ({"estimators": th.estimator(method="moments"), "censor": 1}, "no censoring"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(th.DataError, match=message):
        th.study(**{"truth": NORMAL, "target": "mu", "n": 5, "reps": 20, **options})


def test_bad_estimators():
    with pytest.raises(th.DataError, match="Did you mean 'moments'"):
        th.estimator(method="moment")
    with pytest.raises(th.DataError, match="Unknown interval"):
        th.estimator(interval="best")
