"""Distribution functions, their derivatives, quantiles and expectations, against mpmath and algebra."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from catalogue import EXAMPLES, random_parameters

import thetahat as th
from thetahat.families import lookup
from thetahat.families.base import UP_TO_INFINITY, Support, x
from thetahat.families.expectation import expectation
from thetahat.families.numerical import integrated_tails
from thetahat.families.tails import log_between, log_tails, positive_names
from thetahat.kernels.rows import evaluate, rows
from thetahat.kernels.tiers import compiling
from thetahat.symbolic.calculus import derivative, jet
from thetahat.symbolic.expr import substitute, symbol
from thetahat.symbolic.functions import log

GAUSS = np.transpose(np.polynomial.legendre.leggauss(20)).tolist()


@pytest.fixture(autouse=True)
def _many_digits_and_little_compiling():
    with mp.workdps(50), compiling("patient"):
        yield


def gauss(function, a, b):
    return (b - a) / 2 * mp.fsum(w * function(a + (b - a) * (mp.mpf(u) + 1) / 2) for u, w in GAUSS)


def outward(log_density, at, side):
    """The integral of a log-concave density from a point to -inf (side -1) or to inf, away from its peak."""
    step = side / (abs(mp.diff(log_density, at)) + mp.sqrt(abs(mp.diff(log_density, at, 2))))
    pieces = itertools.pairwise(at + step * u for u in (0, 3, 9, 24, 90))
    return abs(sum(gauss(lambda t: mp.exp(log_density(t)), a, b) for a, b in pieces))


def both(small, is_lower):
    return (mp.log(small), mp.log1p(-small))[:: 1 if is_lower else -1]


def gamma_logs(a, at):
    if a > 1000:
        return both(outward(lambda t: a * t - mp.exp(t) - mp.loggamma(a), mp.log(at), mp.sign(at - a)), at < a)
    return both(mp.gammainc(a, *((0, at) if at < a else (at, mp.inf)), regularized=True), at < a)


def beta_logs(a, b, odds):
    if odds > a / b:
        return beta_logs(b, a, 1 / odds)[::-1]
    if max(a, b) > 1000:
        scale = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
        return both(outward(lambda t: a * t - (a + b) * mp.log1p(mp.exp(t)) - scale, mp.log(odds), -1), True)
    p = odds / (1 + odds)
    return both(p**a * (1 - p) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, p, maxterms=10**6), True)


def symmetric(log_beyond, z):
    return both(mp.exp(log_beyond) / 2, z < 0)


def summed(log_mass, at):
    lower = mp.fsum(mp.exp(log_mass(k)) for k in range(int(at) + 1))
    return mp.log(lower), mp.log(1 - lower)


def skew_normal(at, shape, loc, scale):
    z = (at - loc) / scale
    return both(outward(lambda t: mp.log(2 * mp.npdf(t) * mp.ncdf(shape * t)), z, 1 if z > 0.5 else -1), z <= 0.5)


def von_mises(at, mu, kappa):
    lower = sum(
        gauss(lambda t: mp.exp(kappa * mp.cos(t - mu)), *ends)
        for ends in itertools.pairwise(mp.linspace(-mp.pi, at, 4))
    )
    return both(lower / (2 * mp.pi * mp.besseli(0, kappa)), True)


REFERENCE = {
    "gamma": lambda at, shape, rate: gamma_logs(shape, at * rate),
    "chi_squared": lambda at, df: gamma_logs(df / 2, at / 2),
    "inverse_gamma": lambda at, shape, scale: gamma_logs(shape, scale / at)[::-1],
    "nakagami": lambda at, shape, scale: gamma_logs(shape, shape * (at / scale) ** 2),
    "generalized_normal": lambda at, shape, loc, scale: symmetric(
        gamma_logs(1 / shape, abs((at - loc) / scale) ** shape)[1], at - loc
    ),
    "generalized_gamma": lambda at, mu, sigma, shape: gamma_logs(
        shape**-2, mp.exp(shape * (mp.log(at) - mu) / sigma) / shape**2
    )[:: 1 if shape > 0 else -1],
    "pearson3": lambda at, skew, loc, scale: gamma_logs(4 / skew**2, 4 / skew**2 + 2 / skew * (at - loc) / scale)[
        :: 1 if skew > 0 else -1
    ],
    "beta": lambda at, a, b: beta_logs(a, b, at / (1 - at)),
    "student_t": lambda at, df, loc, scale: symmetric(
        beta_logs(df / 2, 0.5, df * (scale / (at - loc)) ** 2)[0], at - loc
    ),
    "poisson": lambda at, mu: gamma_logs(at + 1, mu)[::-1],
    "binomial": lambda at, p, trials: beta_logs(trials - at, at + 1, (1 - p) / p),
    "negative_binomial": lambda at, mu, size: beta_logs(size, at + 1, size / mu),
    "beta_binomial": lambda at, a, b, trials: summed(
        lambda k: mp.log(mp.binomial(trials, k) * mp.beta(k + a, trials - k + b) / mp.beta(a, b)), at
    ),
    "skew_normal": skew_normal,
    "von_mises": von_mises,
    "half_normal": lambda at, scale: gamma_logs(0.5, (at / scale) ** 2 / 2),
    "inverse_gaussian": lambda at, mu, shape: (
        mp.log(
            mp.ncdf(mp.sqrt(shape / at) * (at / mu - 1))
            + mp.exp(2 * shape / mu) * mp.ncdf(-mp.sqrt(shape / at) * (at / mu + 1))
        ),
        mp.log(
            mp.ncdf(mp.sqrt(shape / at) * (1 - at / mu))
            - mp.exp(2 * shape / mu) * mp.ncdf(-mp.sqrt(shape / at) * (at / mu + 1))
        ),
    ),
}

# A family, its values, and points from the far lower tail to the far upper one.
POINTS = [
    ("gamma", (1e-3, 2), (1e-140, 0.3, 0.9, 5000)),
    ("gamma", (5e-5, 2), (1e-9, 3)),
    ("gamma", (9e-5, 2), (1e-140, 0.3, 0.999, 1.001)),
    ("gamma", (1e-9, 2), (1e-140, 0.3, 3)),
    ("gamma", (3, 2), (1e-140, 1, 2.6, 5000)),
    ("gamma", (700, 1e9), (1e-13, 6.9e-7, 7.1e-7, 1e-5)),
    ("gamma", (9000, 1), (8990, 9100)),
    ("gamma", (1e8, 1), (0.986e8, 1.0001e8, 1.014e8)),
    ("chi_squared", (4.5,), (0.01, 30)),
    ("inverse_gamma", (2.5, 3), (3e-4, 1, 1e30)),
    ("nakagami", (0.7, 3), (1e-140, 2, 300)),
    ("generalized_normal", (0.7, 1, 2), (-1e6, 1.001, 4)),
    ("generalized_normal", (400, 1, 2), (0.9, 2.99, 3.04)),
    ("generalized_gamma", (0.8, 0.6, -0.5), (1e-3, 2, 1e40)),
    ("generalized_gamma", (0.8, 0.6, 30), (1e-9, 2.3)),
    ("generalized_gamma", (0.8, 0.6, 0.06), (1, 30)),
    ("generalized_gamma", (0.8, 0.6, 1e-5), (1e-30, 3)),
    ("pearson3", (-0.7, 3, 2), (-7000, 3.5, 8.7)),
    ("pearson3", (0.1, 3, 2), (-36, 4)),
    ("pearson3", (1e-6, 3, 2), (-280, 4)),
    ("beta", (1e-3, 2e-3), (1e-100, 0.4, 1 - 1e-12)),
    ("beta", (3, 4), (1e-140, 0.3, 0.6, 1 - 1e-13)),
    ("beta", (900, 0.5), (1e-5, 0.999)),
    ("beta", (1e8, 3e8), (0.247, 0.25001)),
    ("beta", (2, 1e8), (1e-12, 1e-4)),
    ("student_t", (0.05, 3, 2), (-1e100, 3.00001, 5)),
    ("student_t", (4, 3, 2), (-1e30, 2.999, 3.0001, 9)),
    ("student_t", (590, 3, 2), (-1e9, 4)),
    ("student_t", (1e7, 3, 2), (-280, 4)),
    ("poisson", (4.5,), (0, 4, 2000)),
    ("poisson", (1e4,), (3, 9990, 10300)),
    ("poisson", (1e8,), (99_000_000, 100_005_000)),
    ("binomial", (0.3, 12), (0, 5, 11)),
    ("binomial", (4e-4, 2e4), (3, 1500)),
    ("negative_binomial", (6, 1e-3), (0, 7, 500_000)),
    ("negative_binomial", (6, 9e-5), (0, 7, 900)),
    ("negative_binomial", (1e-9, 1e-11), (0, 24, 300)),
    ("negative_binomial", (6, 2), (3, 30_000)),
    ("negative_binomial", (6, 290), (3, 40)),
    ("negative_binomial", (6, 1e7), (3, 1500)),
    ("beta_binomial", (0.5, 3, 60), (0, 25, 58)),
    ("skew_normal", (5, 3, 2), (-50, 5, 280)),
    ("skew_normal", (-0.4, 3, 2), (-30, 1, 3, 17, 19, 280)),
    ("skew_normal", (-1.2, 3, 2), (2.6, 7.9, 8.1)),
    ("von_mises", (0.7, 2), (-3.14, 1, 3)),
    ("half_normal", (2,), (1e-9, 0.019, 0.021, 280)),
    ("inverse_gaussian", (2, 5), (3e-4, 2, 15000)),
]


def in_coordinates(family, values):
    """Each parameter as a function of a coordinate that is 0 at `values`, and in which a step of 1 is moderate."""
    moves = {}
    for name, domain in family.params.items():
        if domain is UP_TO_INFINITY and values[name] > 1:
            moves[name] = lambda t, v=values[name]: 1 / (1 / v + t)
        else:
            unit = values[name] if domain.low == 0 else 1
            moves[name] = lambda t, v=values[name], unit=unit: v + unit * t
    return moves


def jets(family, values, at, tails=None):
    moves = {name: move(symbol(name)) for name, move in in_coordinates(family, values).items()}
    formulas = [e for tail in tails or log_tails(family) for e in jet(substitute(tail, moves), list(moves))]
    return rows(*formulas)({**values, **dict.fromkeys(moves, 0.0), "x": at}).reshape(2, -1, *np.shape(at))


def exact_jets(function, k, step=1e-18):
    """Values, gradients and Hessians at 0 of a function to pairs, by central differences in many digits."""
    cache = {}

    def at(*moves):
        point = tuple(sum(sign for j, sign in moves if j == i) for i in range(k))
        if point not in cache:
            cache[point] = np.array(function(*(mp.mpf(step) * t for t in point)))
        return cache[point]

    h = mp.mpf(step)
    gradient = [(at((i, 1)) - at((i, -1))) / (2 * h) for i in range(k)]
    hessian = [(at((i, 1), (j, 1)) - at((i, 1)) - at((j, 1)) + at()) / h**2 for i in range(k) for j in range(k)]
    return np.array([at(), *gradient, *hessian], dtype=float).T


@pytest.mark.parametrize(("name", "given", "points"), POINTS, ids=lambda value: str(value).replace(" ", ""))
def test_tails_and_their_derivatives_match_mpmath(name, given, points):
    family = lookup(name)
    values = dict(zip([*family.params, "trials"], map(float, given), strict=False))
    precise = {key: mp.mpf(value) for key, value in values.items()}
    moves, found, k = in_coordinates(family, precise), jets(family, values, np.array(points)), len(family.params)
    for i, at in enumerate(points):

        def tails(*t, at=at):
            moved = {key: move(step) for (key, move), step in zip(moves.items(), t, strict=True)}
            return REFERENCE[name](mp.mpf(at), **(precise | moved))

        with mp.workdps(64):
            expected = exact_jets(tails, k)
        # Rounding in the density acts like a small change in a parameter, and moves a tail by its slope.
        slope, bend = np.abs(expected[:, 1 : 1 + k]).max(axis=1), np.abs(expected[:, 1 + k :]).max(axis=1)
        error = np.abs(found[:, :, i] - expected)
        errors = [part.max(axis=1) for part in np.split(error, [1, 1 + k], axis=1)]
        sizes = [1e-10 * np.abs(expected[:, 0]), 1e-9 * slope, 1e-7 * (bend + slope) + 1e-11 * slope**2]
        rounding = [1e-12 * slope, 1e-12 * bend, 0 * bend]
        assert (np.array(errors) <= np.add(sizes, rounding) + 1e-40).all(), (at, np.divide(errors, sizes))


@pytest.mark.parametrize(
    ("name", "limit", "near", "plain", "others", "points"),
    [
        ("student_t", {"df": math.inf}, {"df": 1e12}, ("normal", 3, 2), {"loc": 3, "scale": 2}, [-60, 2, 3, 7]),
        ("negative_binomial", {"size": math.inf}, {"size": 1e13}, ("poisson", 6), {"mu": 6}, [0, 5, 60]),
        ("pearson3", {"skew": 0}, {"skew": 1e-13}, ("normal", 3, 2), {"loc": 3, "scale": 2}, [-60, 2, 3, 7]),
        (
            "generalized_gamma",
            {"shape": 0},
            {"shape": -1e-13},
            ("lognormal", 3, 2),
            {"mu": 3, "sigma": 2},
            [1e-9, 20, 1e4],
        ),
    ],
)
def test_a_limit_is_its_simpler_family_and_is_approached_smoothly(name, limit, near, plain, others, points):
    family, points = lookup(name), np.array(points, dtype=float)
    simple = th.dist(plain[0], **dict(zip(lookup(plain[0]).params, plain[1:], strict=True)))
    at_limit = jets(family, others | limit, points)
    np.testing.assert_allclose(at_limit[:, 0], [simple.logcdf(points), simple.logsf(points)], rtol=1e-11)
    np.testing.assert_allclose(at_limit, jets(family, others | near, points), rtol=1e-6, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("name", EXAMPLES)
def test_formulas_agree_with_the_integral_of_the_density(name):
    """Two routes that share nothing but the density, for values from across each family's range."""
    rng, family = np.random.default_rng(3), lookup(name)
    support = Support(symbol("loc")) if name == "gpd" else family.support  # only its upper end is implicit
    integrated = integrated_tails(family.log_density, support, positive_names(family.params))
    for values in [EXAMPLES[name], *(random_parameters(name, rng) for _ in range(4))]:
        d = th.dist(name, **values)
        at = d.ppf([1e-30, 1e-6, 0.2, 0.5, 0.9, 1 - 1e-6, 1 - 1e-14])
        low, high = d.support
        for end in filter(math.isfinite, (low, high)):  # the distance to the end must itself have digits
            at = at[np.abs(at - end) > 1e-4 * abs(end) + 1e-140 * abs(d.ppf(0.5))]
        found = rows(*integrated)({**values, "x": at})
        np.testing.assert_allclose(found, [d.logcdf(at), d.logsf(at)], rtol=2e-7, err_msg=str(d), equal_nan=False)


@pytest.mark.parametrize("name", EXAMPLES)
def test_quantiles_invert_the_distribution_function(name):
    rng = np.random.default_rng(4)
    few = np.array([1e-100, 1e-9, 0.01, 0.3, 0.5, 0.97, 1 - 1e-9])
    for values, q in [(EXAMPLES[name], rng.random(5000)), *((random_parameters(name, rng), few) for _ in range(4))]:
        d = th.dist(name, **values)
        at = d.ppf(q)
        step = np.where(d.family.support.discrete, 0.5, 1e-14 * (np.abs(at) + abs(values.get("loc", 0))) + 1e-307)
        slack = 1e-9 * np.minimum(q, 1 - q) + 4e-16 * q
        assert (d.cdf(at - step) <= q + slack).all() and (d.cdf(at + step) >= q - slack).all(), (d, at)


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "beta_binomial", "zero_inflated_poisson"])
def test_the_quantile_at_a_step_is_that_count(name):
    d, counts = th.dist(name, **EXAMPLES[name]), np.arange(12.0)
    np.testing.assert_array_equal(d.ppf(d.cdf(counts)), counts)


@pytest.mark.parametrize("name", ["gamma", "student_t", "skew_normal", "von_mises", "beta_binomial", "pearson3"])
def test_values_may_differ_from_row_to_row(name):
    rng = np.random.default_rng(5)
    singles = [th.dist(name, **random_parameters(name, rng)) for _ in range(12)]
    together = th.Distribution(
        singles[0].family, {key: np.array([d.params[key] for d in singles]) for key in EXAMPLES[name]}
    )
    q = rng.random((3, 12))
    at = together.ppf(q)
    np.testing.assert_allclose(at.T, [d.ppf(p) for d, p in zip(singles, q.T, strict=True)], rtol=1e-9)
    np.testing.assert_allclose(
        together.logsf(at).T, [d.logsf(p) for d, p in zip(singles, at.T, strict=True)], rtol=1e-9
    )


@pytest.mark.parametrize("name", EXAMPLES)
def test_tails_at_and_beyond_the_ends(name):
    d = th.dist(name, **EXAMPLES[name])
    low, high = d.support
    np.testing.assert_array_equal(d.cdf([-np.inf, low - 1, high, high + 1, np.inf, np.nan]), [0, 0, 1, 1, 1, np.nan])
    extremes = np.array([-1e300, -1e100, -1e-300, 1e-300, 1e100, 1e300])
    np.testing.assert_allclose(d.cdf(extremes) + d.sf(extremes), 1, rtol=1e-12)
    assert d.cdf([]).shape == d.ppf([]).shape == (0,)


@pytest.mark.parametrize(("name", "given"), [("von_mises", (0.7, 2)), ("student_t", (1e5, 3, 2)), ("gamma", (1e6, 2))])
def test_many_integrated_tails_are_read_from_a_table_without_loss(name, given):
    family = lookup(name)
    values = dict(zip(family.params, map(float, given), strict=True))
    at = th.dist(name, **values).ppf([1e-12, 1e-5, 0.02, 0.3, 0.55, 0.9, 1 - 1e-4])
    direct, tabled = jets(family, values, at), jets(family, values, np.tile(at, 400))[..., : len(at)]
    np.testing.assert_allclose(tabled[:, 0], direct[:, 0], rtol=1e-11)
    assert (np.abs(tabled - direct) <= 1e-9 * np.abs(direct).max(axis=1, keepdims=True)).all()


def test_the_skew_normal_at_a_huge_shape_is_nearly_the_half_normal():
    d = th.dist("skew_normal", shape=1e9, loc=0, scale=1)
    assert d.cdf(0) == pytest.approx(math.atan(1e-9) / math.pi, rel=1e-13)
    np.testing.assert_allclose(d.cdf([1e-7, 0.3]), [math.erf(at / math.sqrt(2)) for at in (1e-7, 0.3)], rtol=1e-13)


def test_the_compiled_fractions_equal_the_interpreted_ones():
    for name in ("gamma", "beta"):
        at = th.dist(name, **EXAMPLES[name]).ppf([1e-20, 0.3, 0.8, 1 - 1e-9])
        with compiling("never"):
            plain = jets(lookup(name), EXAMPLES[name], at)
        compiled = jets(lookup(name), EXAMPLES[name], np.tile(at, 2000))  # this many rows earn the compiler
        np.testing.assert_allclose(compiled, np.tile(plain, 2000), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    ("name", "given", "points"), [p for p in POINTS if p[0] in ("gamma", "student_t")][2::3], ids=str
)
@pytest.mark.parametrize("width", [1e-14, 1e-9, 1e-5, 1e-3, 0.5])
def test_narrow_intervals_keep_their_digits(name, given, points, width):
    family = lookup(name)
    values = dict(zip(family.params, given, strict=True))
    for at in points:
        ends = at, at + width * abs(at)
        (a, b), (c, d) = (REFERENCE[name](mp.mpf(end), *map(mp.mpf, given)) for end in ends)
        expected = mp.log(mp.exp(c) - mp.exp(a) if c < b else mp.exp(b) - mp.exp(d))
        found = evaluate(log_between(family), {**values, "_lower": ends[0], "_upper": ends[1]})
        assert found == pytest.approx(float(expected), rel=1e-10, abs=1e-9)


def test_a_narrow_interval_across_a_corner():
    found = evaluate(log_between(lookup("laplace")), {"loc": 0, "scale": 1, "_lower": -2e-5, "_upper": 2e-5})
    assert found == pytest.approx(math.log(-math.expm1(-2e-5)), abs=1e-10)


@pytest.mark.parametrize("name", EXAMPLES)
def test_expectations_satisfy_bartletts_identities_and_give_the_moments(name):
    family, values = lookup(name), EXAMPLES[name]
    free = [p for p in family.params if all(p not in end.symbols for end in family.support.ends) and p != family.kink]
    scores = [derivative(family.log_density, p) for p in free]
    sums = [derivative(s, p) + s * t for (s, _), (t, p) in itertools.product(zip(scores, free, strict=True), repeat=2)]
    np.testing.assert_allclose(expectation(family, values, scores + sums), 0, atol=1e-8)
    if len(family.moments) > 1:
        mean, variance = family.moments[:2]
        expected = [evaluate(moment, values) for moment in (mean, variance)]
        np.testing.assert_allclose(expectation(family, values, [x, (x - mean) ** 2]), expected, rtol=1e-8)


def test_expectations_by_row_in_heavy_tails_and_at_poles():
    shape = np.array([[0.1, 1], [30, 1e7]])
    found = expectation(lookup("gamma"), {"shape": shape, "rate": 1e9}, [log(x), x])
    expected = np.vectorize(lambda a: float(mp.digamma(a)))(shape) - math.log(1e9), shape / 1e9
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    mean, second, fourth = expectation(lookup("pareto"), {"scale": 1, "shape": 1.1}, [x, x * x, x**4])
    assert mean == pytest.approx(11, rel=1e-9) and second == fourth == np.inf
    assert not np.isfinite(expectation(lookup("cauchy"), {"loc": 0, "scale": 1}, [x])[0])


@pytest.mark.parametrize(("mu", "size"), [(7e5, 0.04), (3e8, 0.5), (2e9, 1.0)])
def test_counts_whose_tail_falls_off_only_beyond_ten_million(mu, size):
    law, counts = th.dist("negative_binomial", mu=mu, size=size), np.floor(mu / size * np.array([0.01, 0.5, 9]))
    # So far out, the distribution is a gamma to within a share 1/count, once the count is shifted.
    expected = [mp.gammainc(size, (k + (1 + size) / 2) * mp.log1p(size / mu), regularized=True) for k in counts]
    np.testing.assert_allclose(law.sf(counts), np.array(expected, dtype=float), rtol=1e-9)
    np.testing.assert_array_equal(law.ppf(law.cdf(counts[:2])), counts[:2])


def test_an_own_family_of_huge_counts_is_summed_to_its_end():
    own = th.family("waiting", "p * (1 - p)**x", params={"p": "unit"}, discrete=True)
    assert th.dist(own, p=1e-9).sf(2e9 - 1) == pytest.approx(math.exp(2e9 * math.log1p(-1e-9)), rel=1e-11)


def test_rare_successes_in_very_many_trials_keep_their_digits():
    trials, p = 10**11, mp.mpf(3e-11)
    expected = [math.comb(trials, k) * p**k * mp.exp((trials - k) * mp.log1p(-p)) for k in range(4)]
    law = th.dist("binomial", p=float(p), trials=trials)
    np.testing.assert_allclose(law.pdf(range(4)), np.array(expected, dtype=float), rtol=1e-12)
    assert law.cdf(3) == pytest.approx(float(sum(expected)), rel=1e-11)


@pytest.mark.parametrize(("mu", "size"), [(1e9, 1e-5), (1e18, 0.7)])
def test_counts_too_large_to_tell_apart_have_the_tail_of_a_gamma(mu, size):
    points = [0.01, 0.5, 9]
    expected = [float(mp.gammainc(size, point, regularized=True)) for point in points]
    found = th.dist("negative_binomial", mu=mu, size=size).sf(mu / size * np.array(points))
    np.testing.assert_allclose(found, expected, rtol=1e-9)
