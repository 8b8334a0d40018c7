"""Densities that are not built in, against answers worked by hand."""

import math
import pickle

import numpy as np
import pytest
import sympy as sp

import thetahat as th
from thetahat.derivation.notation import scalar

inf = math.inf
n, t = sp.symbols("n t")
HALF_LINE, T = (0, inf), {"t": "positive"}

# density, support, parameters, the estimates, and the information (None where the support moves or it is not compared)
DENSITIES = {
    "maxwell": ("sqrt(2/pi) * x**2 * exp(-x**2/(2*t**2)) / t**3", HALF_LINE, T,
                lambda x: [np.sqrt(np.mean(x**2) / 3)], 6 * n / t**2),
    "power": ("t * x**(t-1)", (0, 1), T, lambda x: [-1 / np.log(x).mean()], n / t**2),
    "erlang": ("t**2 * x * exp(-t*x)", HALF_LINE, T, lambda x: [2 / x.mean()], 2 * n / t**2),
    "levy": ("sqrt(t/(2*pi)) * exp(-t/(2*x)) / x**1.5", HALF_LINE, T, lambda x: [1 / np.mean(1 / x)], n / (2 * t**2)),
    "lomax1": ("t / (1+x)**(t+1)", HALF_LINE, T, lambda x: [1 / np.log1p(x).mean()], n / t**2),
    "lindley": (
        "t**2/(1+t) * (1+x) * exp(-t*x)", HALF_LINE, T,
        lambda x: [(1 - x.mean() + np.sqrt((x.mean() - 1) ** 2 + 8 * x.mean())) / (2 * x.mean())],
        n * (2 / t**2 - 1 / (1 + t) ** 2),
    ),
    "curved": (
        "exp(-(x-t)**2/(2*t**2)) / (t*sqrt(2*pi))", (-inf, inf), T,
        lambda x: [(np.sqrt(x.mean() ** 2 + 4 * np.mean(x**2)) - x.mean()) / 2], 3 * n / t**2,
    ),
    "peaked": ("exp(-2*abs(x - t))", (-inf, inf), {"t": "real"}, lambda x: [np.median(x)], 4 * n),
    "topp_leone": ("2*t*(1-x) * (x*(2-x))**(t-1)", (0, 1), T, lambda x: [-1 / np.log(x * (2 - x)).mean()], n / t**2),
    "ramp": ("2*x / t**2", (0, "t"), T, lambda x: [x.max()], None),
    "shifted": ("r * exp(-r*(x-t))", ("t", inf), {"t": "real", "r": "positive"},
                lambda x: [x.min(), 1 / (x.mean() - x.min())], None),
    "symmetric": ("1/(2*t)", ("-t", "t"), T, lambda x: [np.abs(x).max()], None),
    "doubled": ("1/t", ("t", "2*t"), T, lambda x: [x.max() / 2], None),
    "inverse_square": ("t / x**2", ("t", inf), T, lambda x: [x.min()], None),
    "bounded_power": (
        "k * x**(k-1) / t**k", (0, "t"), {"t": "positive", "k": "positive"},
        lambda x: [x.max(), 1 / np.log(x.max() / x).mean()], None,
    ),
}  # fmt: skip


def declared(name):
    density, support, params, *_ = DENSITIES[name]
    return th.family(name, density=density, support=support, params=params)


@pytest.mark.parametrize("name", DENSITIES)
def test_own_density(name):
    family, (*_, params, estimates, information) = declared(name), DENSITIES[name]
    work = th.derive(family)
    assert work.complete, work.message
    for seed in range(3):
        data = th.dist(family, **dict.fromkeys(params, 0.7 + seed)).rvs(21, seed=seed)
        formulas = [scalar(work.mle[key], {"x": data, "n": 21}) for key in params]
        assert formulas == pytest.approx(estimates(data), rel=1e-10)
        assert list(work.evaluate(data).values()) == pytest.approx(estimates(data), rel=1e-8)
    assert work.information is None if information is None else sp.simplify(work.information - information) == 0
    assert ("Setting the derivative to zero fails" in " ".join(s.sentence for s in work.steps)) == (information is None)


def test_exact_moments_of_own_densities():
    ramp, power = th.derive(declared("ramp")), th.derive(declared("power"))
    assert sp.simplify(ramp.assess().bias + t / (2 * n + 1)) == 0
    assert sp.simplify(ramp.best_multiple("max(x)") - (2 * n + 2) / (2 * n + 1)) == 0
    assert sp.simplify(power.assess().bias - t / (n - 1)) == 0
    rate = sp.Symbol("r")
    shifted = th.derive(declared("shifted"))
    assert sp.simplify(shifted.assess(target="t").mse - 2 / (n * rate) ** 2) == 0
    assert sp.simplify(shifted.assess(target="r").bias - 2 * rate / (n - 2)) == 0


def test_a_density_that_vanishes_at_its_moving_end_is_solved_by_its_score():
    work = th.derive(th.family("wedge", density="2*(t-x)/t**2", support=(0, "t"), params=T))
    data = np.array([0.2, 0.5, 1.0])
    estimate = work.evaluate(data)["t"]
    assert work.mle == {"t": None}
    assert np.sum(1 / (estimate - data)) == pytest.approx(6 / estimate)


def test_a_numerical_normaliser_stays_a_function():
    work = th.derive(th.family("tilted", loss="x**4 - t*x", params={"t": "real"}))
    assert work.complete, work.message
    assert work.mle == {"t": None}
    assert str(work.equations["t"]) == "-A_1(t) + mean(x)"
    assert pickle.loads(pickle.dumps(work)).information == n * sp.Function("A_11")(t)


def test_the_noise_that_a_cubed_error_assumes():
    params = {"loc": "real", "scale": "positive"}
    cubed = th.family(
        "cubed", log_density="-abs((x - loc)/scale)**3", params=params, support=(-inf, inf), normalize=True
    )
    assert th.dist(cubed, loc=0, scale=1).pdf(0) == pytest.approx(1 / (2 * math.gamma(4 / 3)))
    assert "absolute error to the power 3" in str(th.derive(cubed, conditional=True)).lower()
    work, data = th.derive(cubed, fixed={"loc": 0}), np.array([-1.0, 0.5, 2.0])
    assert scalar(work.mle["scale"], {"x": data, "n": 3}) == pytest.approx(np.mean(3 * np.abs(data) ** 3) ** (1 / 3))
