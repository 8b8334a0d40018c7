"""Derivations keep to a parameter's range, and claim no more than holds there."""

import numpy as np
import pytest
from scipy import stats

import thetahat as th
from thetahat.derivation.exact import exact_moments
from thetahat.derivation.notation import scalar
from thetahat.derivation.solving import Solver

NORMAL = "exp(-(x - t)^2 / 2) / sqrt(2*pi)"
LINE, COUNTS = {}, {"support": (0, "inf"), "discrete": True}


def declared(density, allowed="nonnegative", **options):
    return th.family("own", density, params={"t": allowed}, **options)


def said(work):
    return " ".join(str(work).split())


# The density, its options, the range of t, and the estimate.
CLIPPED = {
    "mean": (NORMAL, LINE, "nonnegative", lambda x: max(x.mean(), 0)),
    "both ends": (NORMAL, LINE, "probability", lambda x: np.clip(x.mean(), 0, 1)),
    "median": ("exp(-abs(x - t)) / 2", LINE, "nonnegative", lambda x: max(np.median(x), 0)),
    "variance": ("exp(-x^2/(2*(1+t))) / sqrt(2*pi*(1+t))", LINE, "nonnegative", lambda x: max(np.mean(x**2) - 1, 0)),
    "background": ("exp(-t-3) * (t+3)^x / gamma(x+1)", COUNTS, "nonnegative", lambda x: max(x.mean() - 3, 0)),
    "window": ("1", {"support": ("t", "t + 1")}, "nonnegative", lambda x: max(x.max() - 1, 0)),
}


@pytest.mark.parametrize("name", CLIPPED)
def test_a_derivation_keeps_to_the_range(name):
    density, options, allowed, estimate = CLIPPED[name]
    family = declared(density, allowed, **options)
    work = th.derive(family)
    assert "samples that reach the edge at t = 0" in said(work)
    samples = th.dist(family, t=0.1).rvs((12, 5), seed=0)
    expected = list(map(estimate, samples))
    assert min(expected) == 0 < max(expected)
    assert [scalar(work.mle["t"], {"x": x, "n": 5}) for x in samples] == pytest.approx(expected)
    assert [work.evaluate(x)["t"] for x in samples] == pytest.approx(expected)


def test_other_parameters_use_the_estimate_that_is_in_range():
    density = "exp(-(x - t)^2 / (2*s^2)) / (s*sqrt(2*pi))"
    work = th.derive(th.family("own", density, params={"t": "nonnegative", "s": "positive"}))
    assert scalar(work.mle["s"], {"x": [-3, -4], "n": 2}) == pytest.approx(12.5**0.5)
    assert scalar(th.derive("zero_inflated_poisson").mle["zero"], {"x": [1, 2], "n": 2, "mu": 1.5}) == 0


def test_an_open_end_is_a_limit_and_a_pole_is_no_end():
    work = th.derive(declared(NORMAL, (1, 3)))
    assert "excludes 1 and 3, so such a sample has no maximum" in said(work)
    assert exact_moments(th.dist(work.family, t=1.1), "t", [5]) == [None]  # th.fit refuses some samples
    inverse = th.derive(declared("exp(-(x - 1/t)^2 / 2) / sqrt(2*pi)", "positive")).mle["t"]
    assert scalar(inverse, {"x": [1, 3], "n": 2}) == 0.5
    assert np.isnan(scalar(inverse, {"x": [-1, -3], "n": 2}))


def test_a_square_root_stays_real():
    work = th.derive(declared("exp(-x^2/(2*(1+t^2))) / sqrt(2*pi*(1+t^2))"))
    assert [scalar(work.mle["t"], {"x": [x], "n": 1}) for x in (0.5, 3)] == pytest.approx([0, 8**0.5])


@pytest.mark.parametrize(
    ("allowed", "prior", "estimate"),
    [
        ("nonnegative", None, lambda mean: max(mean, 0)),
        ("probability", None, lambda mean: np.clip(mean, 0, 1)),
        ("nonnegative", th.dist("normal", mu=0.2, sigma=1), lambda mean: max((5 * mean + 0.2) / 6, 0)),
        ("real", th.dist("laplace", loc=0.25, scale=1), lambda mean: mean - np.clip(mean - 0.25, -0.2, 0.2)),
        ("real", th.dist("uniform", low=-0.25, high=0.5), lambda mean: np.clip(mean, -0.25, 0.5)),
    ],
)
def test_exact_moments_of_a_clipped_mean(allowed, prior, estimate):
    family, law = declared(NORMAL, allowed), stats.norm(0.1, 5**-0.5)
    errors = np.array([estimate(mean) for mean in law.ppf((np.arange(20_000) + 0.5) / 20_000)]) - 0.1
    expected = pytest.approx({"bias": errors.mean(), "variance": errors.var(), "mse": np.mean(errors**2)}, rel=1e-3)
    assert th.derive(family, prior=prior).assess().at(n=5, t=0.1) == expected
    assert exact_moments(th.dist(family, t=0.1), "t", [5], prior=prior, time_limit=600) == [expected]


def test_moments_that_fail_on_an_edge_say_so():
    found = th.derive(declared(*CLIPPED["background"][:1], **COUNTS)).assess()
    assert not found.exact
    assert np.isnan(found.at(n=5, t=0)["bias"])
    found = th.derive("bernoulli", prior=th.dist("uniform", low=0.2, high=0.6)).assess()
    assert np.isnan(found.at(n=50, p=0.9)["bias"])
    found = th.derive("poisson", prior="gamma").assess()
    assert np.isnan(found.at(n=5, mu=0.1, shape=0.5, rate=1)["bias"])
    assert found.at(n=5, mu=0.1, shape=2, rate=1)["bias"] == pytest.approx(1.5 / 6 - 0.1)


def test_the_numerical_check_catches_a_formula_that_leaves_the_range(monkeypatch):
    monkeypatch.setattr(Solver, "_in_range", lambda self, move: move)
    assert "withheld" in th.derive(declared(NORMAL)).message


def test_the_cramer_rao_bound_is_not_claimed_for_a_biased_estimate():
    text = said(th.derive("normal"))
    assert "Var(mu_hat) >=" in text
    assert "Var(sigma_hat) >=" not in text
    assert "Var(t_hat) >=" not in said(th.derive(declared(NORMAL)))


def test_a_level_likelihood_has_one_estimate():
    work = th.derive(declared("1", "real", support=("t", "t + 1")))
    x = [2.1, 2.9]
    assert scalar(work.mle["t"], {"x": x}) == work.evaluate(x)["t"] == th.fit(x, work.family).params["t"] == 1.9
    assert work.assess().at(n=4, t=0)["bias"] == pytest.approx(-1 / 5)
