"""One harness, run over every family of one number."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy
from catalogue import EXAMPLES, SCALABLE, SHIFTABLE, moved
from scipy import integrate, stats
from sweep import sweep

import thetahat as th
from thetahat.families import NAMES, lookup
from thetahat.kernels.rows import rows
from thetahat.kernels.sums import Segments
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.space import space_of
from thetahat.likelihood.terms import jet_sums
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.sympy_bridge import to_sympy

every_family = pytest.mark.parametrize("name", NAMES)


def example(name):
    return th.dist(name, **EXAMPLES[name])


def sample(name, size=400):
    return example(name).rvs(size, seed=5).astype(float)


def fitted(x, name, **options):
    return th.fit(x, name, trials=EXAMPLES[name].get("trials"), **options)


def expected(law, function):
    if law.family.support.discrete:
        counts = np.arange(2000)
        return np.sum(function(counts) * law.pdf(counts))
    cuts = [law.support[0], *np.quantile(law.rvs(200, seed=1), [0.1, 0.9]), law.support[1]]
    cuts = sorted([*cuts, law.params[law.family.kink]] if law.family.kink else cuts)
    return integrate.tanhsinh(lambda x: function(x) * law.pdf(x), cuts[:-1], cuts[1:], minlevel=4).integral.sum()


def test_the_catalogue_is_complete():
    assert tuple(EXAMPLES) == NAMES


@every_family
def test_density_integrates_to_one(name):
    assert expected(example(name), np.ones_like) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("name", [name for name in NAMES if len(lookup(name).moments) > 1])
def test_declared_moments_are_those_of_the_density(name):
    law = example(name)
    declared = rows(*law.family.moments)(law.params)
    mean = expected(law, lambda x: x)
    central = [expected(law, lambda x, k=k: (x - mean) ** k) for k in range(2, 2 + np.isfinite(declared[1:]).sum())]
    actual = [mean, central[0], *(m / central[0] ** (k / 2) - 3 * (k == 4) for k, m in enumerate(central[1:], 3))]
    assert declared[: len(actual)] == pytest.approx(actual, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("name", [name for name in NAMES if lookup(name).scipy])
def test_agrees_with_scipy(name):
    law, x = example(name), sample(name, 30)
    peer = law.family.scipy(stats, **law.params)
    assert law.logpdf(x) == pytest.approx((peer.logpmf if law.family.support.discrete else peer.logpdf)(x), rel=1e-11)


@every_family
def test_sampler_follows_the_distribution_function(name):
    law, x = example(name), sample(name, 2000)
    spread = np.random.default_rng(0).random(len(x)) * law.pdf(x) if law.family.support.discrete else 0
    assert stats.kstest(law.cdf(x) - spread, "uniform").pvalue > 1e-3


NEAR_LIMITS = [
    ("gev", {"shape": 1e-9}),
    ("gpd", {"shape": -1e-7}),
    ("pearson3", {"skew": 1e-6}),
    ("generalized_gamma", {"shape": 1e-6}),
    ("gompertz", {"shape": 1e-9}),
    ("student_t", {"df": 1e9}),
    ("negative_binomial", {"size": 1e9}),
    ("negative_binomial", {"mu": 1e10, "size": 3.0}),
    ("poisson", {"mu": 1e10}),
    ("gamma", {"shape": 1e6}),
    ("von_mises", {"kappa": 1e8}),
    ("von_mises", {"kappa": 20.5}),
    ("beta_binomial", {"a": 1e7, "b": 2e7}),
]


@pytest.mark.parametrize(("name", "change"), [(name, {}) for name in NAMES] + NEAR_LIMITS, ids=str)
def test_value_and_derivatives_agree_with_mpmath(name, change):
    law = th.dist(name, **EXAMPLES[name] | change)
    family, space = law.family, space_of(law.family)
    theta = space.coordinates(np.array([law.params[key] for key in space.names]))
    formula = space.linked(family.log_density)
    arguments = [sympy.Symbol(key, real=True) for key in ("x", "trials", *space.names)]
    exact = sympy.lambdify(arguments, to_sympy(formula), "mpmath")
    unit = np.eye(len(theta), dtype=int)
    orders = [0 * unit[0], *unit, *(a + b for a in unit for b in unit)]
    for x in law.rvs(3, seed=2).astype(float):
        data = {"x": x, "trials": law.params.get("trials", 0.0)}
        ours = rows(*jet(formula, space.names))(data | space.by_name(theta))
        with mpmath.workdps(60):
            at_x = lambda *point: exact(*map(mpmath.mpf, data.values()), *point)  # noqa: B023, E731
            reference = [float(mpmath.diff(at_x, theta.tolist(), order.tolist())) for order in orders]
        assert ours == pytest.approx(reference, rel=1e-9, abs=1e-9)


@every_family
def test_compiled_and_plain_evaluation_agree(name):
    family, x = lookup(name), sample(name, 103)
    space = space_of(family)
    theta = space.coordinates(np.array([[EXAMPLES[name][key] for key in space.names]] * 2, dtype=float))
    data = Segments({"x": x, "trials": np.full(103, 12.0)}, np.linspace(1, 2, 103), np.array([0, 40, 103]))
    results = []
    for mode in ("always", "never"):
        with compiling(mode):
            results.append(jet_sums(family, family.log_density)(data, theta, np.array([1, 0])))
    assert results[0] == pytest.approx(results[1], rel=1e-11, abs=1e-11)


def assert_same(fit, params, se):
    for key, value in fit.params.items():
        assert value == pytest.approx(params[key], rel=1e-12, abs=1e-7 * np.nan_to_num(fit.se[key])), key
    assert fit.se == pytest.approx(se, rel=1e-5, abs=0, nan_ok=True)


@every_family
def test_order_and_weights_act_as_repetition(name):
    x, rng = sample(name), np.random.default_rng(1)
    counts = rng.integers(0, 4, len(x))
    repeated, weighted = fitted(rng.permutation(x.repeat(counts)), name), fitted(x, name, weights=counts)
    assert_same(weighted, repeated.params, repeated.se)
    assert (weighted.n, weighted.loglik) == (repeated.n, pytest.approx(repeated.loglik, rel=1e-12))


@pytest.mark.parametrize("factor", [2.0**-300, 1e-9, 1e12, 2.0**300])
@pytest.mark.parametrize("name", SCALABLE)
def test_estimate_moves_with_the_scale(name, factor):
    x = sample(name)
    plain, scaled = fitted(x, name), fitted(x * factor, name)
    assert_same(
        scaled,
        moved(name, plain.params, factor),
        plain.se if "sigma" in plain.se and name != "normal" else moved(name, plain.se, factor),
    )
    assert scaled.loglik == pytest.approx(plain.loglik - len(x) * np.log(factor), rel=1e-11)


@pytest.mark.parametrize("name", SHIFTABLE)
def test_estimate_moves_with_the_offset(name):
    x = sample(name) + 1e9
    near, far = fitted(x - 1e9, name), fitted(x, name)
    for key, value in moved(name, near.params, shift=1e9).items():
        assert abs(far.params[key] - value) <= 1e-5 * np.nan_to_num(near.se[key]) + 2 * np.spacing(value)
    assert far.loglik == pytest.approx(near.loglik, abs=1e-6)


@every_family
def test_fit_is_never_below_the_truth_and_pickles(name):
    x = sample(name)
    fit = pickle.loads(pickle.dumps(fitted(x, name)))
    assert fit.loglik >= example(name).loglik(x)
    assert fit.loglik == pytest.approx(fit.distribution.loglik(x), rel=1e-12)


@pytest.mark.parametrize("name", [name for name in NAMES if len(lookup(name).params) > 1])
def test_fixing_a_parameter_at_its_estimate_changes_no_other(name):
    x = sample(name)
    full = fitted(x, name)
    for key, value in full.params.items():
        rest = {other: estimate for other, estimate in full.params.items() if other != key}
        assert fitted(x, name, fixed={key: value}).params == pytest.approx(rest, rel=1e-7)


@every_family
def test_random_samples_across_the_range(name):
    counts, faults = sweep(name, range(12))
    assert not faults
    assert counts["not_converged"] == 0
