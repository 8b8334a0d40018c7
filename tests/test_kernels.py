"""Our elementary functions, the special functions, the disk cache and the threads."""

import math
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest

import thetahat as th
from thetahat.families.base import x
from thetahat.kernels.blas import over_rows
from thetahat.kernels.rows import evaluate
from thetahat.kernels.tiers import compiling
from thetahat.symbolic import functions, special
from thetahat.symbolic.calculus import derivative

RNG = np.random.default_rng(0)
EVERY_SIZE = np.exp(RNG.uniform(-744, 709.7, 3000))
SIGNED_SMALL = np.exp(RNG.uniform(-50, 0, 2000)) * RNG.choice([-1, 1], 2000)
ANGLES = np.concatenate(
    [SIGNED_SMALL, RNG.uniform(-7, 7, 3000), RNG.uniform(-1e7, 1e7, 500), np.arange(200) * np.pi / 2]
)
POINTS = {
    "exp": np.concatenate([RNG.uniform(-746, 709.78, 3000), RNG.uniform(-746, -707, 500), RNG.normal(size=2000)]),
    "log": np.concatenate([EVERY_SIZE, 1 + SIGNED_SMALL, RNG.uniform(0.5, 2, 2000), [5e-324, 2.0**-1022, 1.7e308]]),
    "log1p": np.concatenate([EVERY_SIZE, SIGNED_SMALL, RNG.uniform(-1, 2, 2000)]),
    "sin": ANGLES,
    "cos": ANGLES,
    "expm1": np.concatenate([SIGNED_SMALL, RNG.uniform(-3, 3, 3000), RNG.uniform(-50, 709, 500)]),
}


def compiled(formula, values):
    with compiling("always"):
        return evaluate(formula, {"x": np.tile(values, 64 // len(values) + 1)})[: len(values)]


@pytest.mark.parametrize("name", POINTS)
def test_within_two_ulp_of_mpmath(name):
    ours = compiled(getattr(functions, name)(x), POINTS[name])
    with mpmath.workdps(40):
        exact = [getattr(mpmath, name)(point) for point in POINTS[name].tolist()]
        assert max(abs(a - b) / math.ulp(float(b)) for a, b in zip(ours.tolist(), exact, strict=True)) <= 2


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_waves_are_bounded_everywhere_and_undefined_at_infinity(name):
    wave = getattr(functions, name)(x)
    assert (np.abs(compiled(wave, EVERY_SIZE)) <= 1).all()
    assert np.isnan(compiled(wave, np.array([np.nan, np.inf, -np.inf]))).all()


@pytest.mark.parametrize("name", ["exp", "log", "log1p", "expm1"])
def test_overflow_infinities_and_nan(name):
    edges = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, -1.0, -2.0, 709.79, 1e308, -1e308, -746.0, 5e-324, -5e-324])
    with np.errstate(all="ignore"):
        reference = getattr(np, name)(edges)
    np.testing.assert_allclose(compiled(getattr(functions, name)(x), edges), reference, rtol=3e-16)


def stirling_rest(s):
    return mpmath.loggamma(1 / s) - (1 / s - 0.5) * mpmath.log(1 / s) + 1 / s - mpmath.log(2 * mpmath.pi) / 2


SPECIAL = {
    "lgamma": (special.lgamma(x), mpmath.loggamma, np.geomspace(1e-8, 1e12, 60)),
    "stirling_rest": (special.stirling_rest(x), stirling_rest, np.geomspace(1e-9, 1e3, 40)),
    "log_ndtr": (special.log_ndtr(x), lambda z: mpmath.log(mpmath.ncdf(z)), np.linspace(-50, 12, 63)),
    "log1p_over": (special.log1p_over(x, 2), lambda s: mpmath.log1p(2 * s) / s, SIGNED_SMALL[:80] / 3),
    "expm1_over": (special.expm1_over(x, 2), lambda s: mpmath.expm1(2 * s) / s, SIGNED_SMALL[:80] * 3),
    "softplus": (functions.softplus(x), lambda t: mpmath.log1p(mpmath.exp(t)), np.linspace(-800, 800, 41)),
}


@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_and_their_derivatives(name, order):
    formula, exact, points = SPECIAL[name]
    for _ in range(order):
        formula = derivative(formula, "x")
    with mpmath.workdps(80):
        reference = [float(mpmath.diff(exact, mpmath.mpf(point), order)) for point in points]
    assert evaluate(formula, {"x": points}) == pytest.approx(reference, rel=1e-13 * 30**order, abs=2e-14)


SCRIPT = """
import numpy as np
from thetahat.families.base import x
from thetahat.kernels.rows import evaluate
from thetahat.symbolic.functions import exp
print(float(evaluate(exp(x), {"x": np.ones(100)}).sum()))
"""


def launch(cache):
    settings = os.environ | {"THETAHAT_CACHE": str(cache), "THETAHAT_COMPILE": "always"}
    return subprocess.Popen([sys.executable, "-W", "error", "-c", SCRIPT], env=settings, stdout=subprocess.PIPE)


def assert_right(process):
    assert float(process.communicate(timeout=300)[0]) == pytest.approx(100 * math.e, rel=1e-15)


def test_cache_survives_a_race_is_reused_and_mends_damage(tmp_path):
    for process in [launch(tmp_path), launch(tmp_path)]:
        assert_right(process)
    (code,) = tmp_path.rglob("*.nbc")
    stamp, sound = code.stat().st_mtime_ns, code.read_bytes()
    assert_right(launch(tmp_path))
    assert code.stat().st_mtime_ns == stamp
    damaged = sound[:500] + bytes(1000) + sound[1500:]
    code.write_bytes(damaged)
    assert_right(launch(tmp_path))
    assert code.read_bytes() != damaged


def test_works_with_nowhere_to_write(tmp_path):
    (tmp_path / "file").touch()
    assert_right(launch(tmp_path / "file" / "cache"))  # unlike a permission bit, this stops root too


def large_fit(seed):
    with compiling("always"):
        return th.fit(np.random.default_rng(seed).weibull(2, 300_000), "weibull").params


def test_thread_count_changes_nothing(monkeypatch):
    results = []
    for count in ("1", "2", "5"):
        monkeypatch.setenv("THETAHAT_THREADS", count)
        results.append(large_fit(0))
    assert results[0] == results[1] == results[2]


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(large_fit, range(8))) == [large_fit(seed) for seed in range(8)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this platform")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_after_a_fork(monkeypatch):
    monkeypatch.setenv("THETAHAT_THREADS", "2")
    before = large_fit(3)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(large_fit, [3]).get(timeout=120) == before


VECTORISED = """
import re
from thetahat.families import lookup
from thetahat.kernels import cache
from thetahat.likelihood.terms import jet_sums, row_formula
for name, kind in [("gev", "exact"), ("negative_binomial", "exact"), ("lognormal", "above"), ("von_mises", "exact")]:
    sums = jet_sums(lookup(name), row_formula(lookup(name), kind))
    kernel = cache.load(sums.source(), "i i i f3! f2 i1 i1 i f1 f1")
    code = kernel.inspect_llvm(kernel.signatures[0])
    print(sums.source().count("for j in range(size)"), len(re.findall(r"^vector.body\\w*:", code, re.MULTILINE)))
"""


@pytest.mark.skipif(not np._core._multiarray_umath.__cpu_features__.get("AVX2"), reason="needs an x86 processor")
def test_every_row_loop_vectorises_with_avx2_alone(tmp_path):
    """These formulas use exp, log, sin, cos, log-gamma and its derivatives, and the normal tail."""
    settings = os.environ | {
        "THETAHAT_CACHE": str(tmp_path),
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
    }
    done = subprocess.run([sys.executable, "-c", VECTORISED], env=settings, capture_output=True, text=True, check=True)
    counts = [tuple(map(int, line.split())) for line in done.stdout.splitlines()]
    assert len(counts) == 4
    assert all(0 < written <= vectorised for written, vectorised in counts), counts


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("count", "width"), [(0, 9), (1, 1), (1, 500), (1, 501), (7, 9)])
def test_a_product_over_rows_counts_every_row_once(count, width, order):
    rng = np.random.default_rng(width)
    size = 40_000 // width + 7
    values, table = rng.integers(-9, 9, (count, size)), np.asarray(rng.integers(-9, 9, (size + 1, width)), order=order)
    np.testing.assert_array_equal(over_rows(1.0 * values, (1.0 * table)[1:]), values @ table[1:])
