"""How a study runs: repeatably, in bounded memory, anywhere, and safe from its users' functions."""

import _thread
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import thetahat as th
from thetahat.inference.blocks import mapped
from thetahat.simulation import tally
from thetahat.simulation.moments import Moments

NORMAL = th.dist("normal", mu=1, sigma=2)


def bits(study):
    return repr([study.to_dicts(), study.comparisons.to_dicts(), [one.tobytes() for one in study.estimates]])


def weibull(**options):
    estimators = {"mle": th.estimator(), "text": "1.28 / std(log(x))"}
    truth = th.dist("weibull", shape=2, scale=1)
    return th.study(
        truth, "shape", 200, **{"reps": 6000, "seed": 3, "interval_reps": 50, "estimators": estimators, **options}
    )


def logistic(**options):
    truth = th.design("y ~ x", {"x": np.linspace(-1, 1, 300)}, "bernoulli", params={"Intercept": 0, "x": 1})
    return th.study(truth, at={"x": [0.0, 1.0]}, reps=3000, interval_reps=20, **options)


def bootstraps(**options):
    rng = np.random.default_rng(0)
    lives, x = rng.weibull(2, 3000), rng.normal(size=3000)
    censored = th.fit(th.Censored.right(np.minimum(lives, 1.2), lives < 1.2), "weibull")
    counts = th.regress("y ~ x", {"x": x, "y": rng.poisson(np.exp(x / 2))}, "poisson")
    labels = th.fit(rng.choice(["a", "b", "c"], 50), "categorical")
    options |= {"reps": 199, "seed": 5}
    return repr(
        [
            censored.ci(method="bootstrap", **options),
            vars(censored.derived(lambda shape, scale: shape * scale, method="bootstrap", resample=True, **options)),
            censored.bias_corrected(**options),
            censored.gof(**options).pvalue,
            counts.ci(method="bootstrap", **options),
            labels.ci(method="bootstrap", **options),
        ]
    )


@pytest.mark.parametrize("run", [weibull, logistic])
def test_threads_and_chunks_change_no_bit(run, monkeypatch):
    expected = bits(run())
    for count in ("1", "3"):
        monkeypatch.setenv("THETAHAT_THREADS", count)
        assert bits(run()) == expected
    for together in (1, 3):
        monkeypatch.setattr(tally, "_BLOCKS_A_TASK", together)
        with ThreadPoolExecutor(3) as pool:
            assert bits(run(executor=pool)) == expected
    assert bits(run(seed=4)) != expected


def test_fresh_processes_change_no_bit():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for run in (weibull, logistic):
            assert bits(run(executor=pool)) == bits(run())
        assert bootstraps(executor=pool) == bootstraps()


def test_a_dask_client_changes_no_bit():
    distributed = pytest.importorskip("distributed")
    options = {"estimators": {"mle": th.estimator(), "mine": lambda x, axis: 1 / x.std(axis=axis)}}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert bits(weibull(executor=client, **options)) == bits(weibull(**options))
        fit = th.fit(np.random.default_rng(0).weibull(2, 2000), "weibull")
        assert fit.ci(method="bootstrap", reps=499, executor=client) == fit.ci(method="bootstrap", reps=499)


def test_the_bootstrap_gives_its_blocks_to_the_executor():
    class Counting(ThreadPoolExecutor):
        tasks = 0

        def submit(self, *args):
            self.tasks += 1
            return super().submit(*args)

    fit = th.fit(np.random.default_rng(0).exponential(size=2000), "exponential")
    with Counting(2) as pool:
        ends = fit.ci(method="bootstrap", executor=pool)["rate"]
        with pytest.raises(th.DataError, match="executor is an option"):
            fit.ci(executor=pool)
    assert pool.tasks > 10
    assert ends == pytest.approx(fit.ci()["rate"], abs=0.3 * fit.se["rate"])


def test_a_row_does_not_depend_on_the_other_rows():
    def noisy(x, rng):
        return x.mean() + rng.normal()

    alone = th.study(NORMAL, "mu", 7, reps=300, estimators={"noisy": noisy})
    among = th.study(
        NORMAL, "mu", [3, 7], reps=300, grid={"sigma": [1, 2]}, estimators={"first": noisy, "noisy": noisy}
    )
    assert np.array_equal(alone.estimates[0], among.estimates[-1])


def test_functions_cannot_alter_what_others_see():
    def spoil(x):
        x[:] = 0
        return 0

    def spoil_all(x, axis):
        x[:] = 0
        return x.sum(axis=axis)

    study = th.study(
        NORMAL, "mu", 5, reps=50, estimators={"before": "mean(x)", "one": spoil, "all": spoil_all, "after": "mean(x)"}
    )
    assert np.array_equal(study.estimates[0], study.estimates[3])
    assert not study["failed"].any()


@pytest.mark.parametrize("vectorised", [False, True])
def test_only_the_replicates_at_fault_fail(vectorised):
    def fussy(x, axis=-1):
        mean = x.mean(axis=axis)
        if np.any(mean < 0):
            raise ValueError("below zero")
        return np.where(mean > 2, np.nan, mean)

    estimators = {"mean": "mean(x)", "fussy": fussy if vectorised else lambda x: fussy(x)}
    study = th.study(NORMAL, "mu", 5, reps=500, estimators=estimators)
    means = study.estimates[0]
    kept = means[(means >= 0) & (means <= 2)]
    counts = dict(zip(study.failures["reason"], study.failures["count"], strict=True))
    assert counts == {"ValueError": np.sum(means < 0), "undefined": np.sum(means > 2)}
    assert study["failed"][1] == 500 - len(kept)
    assert (study["bias"][1], study["variance"][1]) == pytest.approx((kept.mean() - 1, kept.var()))
    assert study.comparisons["replicates"][0] == len(kept)
    assert "below zero" in " ".join(study.notes)


def test_an_estimator_that_always_fails_has_no_figures():
    study = th.study(NORMAL, "mu", [1, 2], reps=20, estimators={"fit": th.estimator(), "none": lambda x: None})
    assert list(study["failed"]) == [20, 20, 0, 20]
    assert np.isnan(study["mse"][[0, 1, 3]]).all()
    assert np.isnan(study.rates["slope"]).all()


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e-120), (1e130, 1e120)])
def test_merged_moments_equal_exact_ones(offset, unit):
    values = offset + unit * np.random.default_rng(0).exponential(size=300)
    parts = [Moments.of(part) for part in (np.array([np.nan]), *np.split(values, [1, 8, 200]))]
    merged = Moments.merged([Moments.merged(parts[:3]), *parts[3:]])
    exact = np.array([Fraction(value) / Fraction(unit) for value in values])
    gaps = (exact - exact.mean()) ** 2

    def error(terms):
        return float(((terms - terms.mean()) ** 2).mean() / 299) ** 0.5

    assert merged.average / unit == pytest.approx(float(exact.mean()), rel=1e-15)
    assert merged.variance / unit**2 == pytest.approx(float(gaps.mean()), rel=1e-7)
    assert merged.variance_error / unit**2 == pytest.approx(error(gaps), rel=1e-6)
    assert merged.square_error / unit**2 == pytest.approx(error(exact**2), rel=1e-6)


def test_a_large_bias_leaves_the_variance_alone():
    study = th.study(NORMAL, "mu", 4, reps=200_000, estimators=["mean(x)", "mean(x) + 1e10"])
    for name in ("variance", "variance_mcse"):
        assert study[name][1] == pytest.approx(study[name][0], rel=1e-6)


@pytest.mark.parametrize(("n", "reps"), [(5, 4_000_000), (500_000, 40)])
def test_memory_is_bounded(n, reps, monkeypatch):
    monkeypatch.setenv("THETAHAT_THREADS", "2")
    th.study(NORMAL, "mu", 5, reps=10, estimators="mean(x)")
    tracemalloc.start()
    try:
        study = th.study(NORMAL, "mu", n, reps=reps, estimators=["mean(x)", "min(x)"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 25e6  # the samples take 160 MB
    assert len(study.estimates[0]) == min(reps, tally.KEPT)


@pytest.mark.parametrize("estimator", ["mean(x)", th.estimator(), np.median, lambda x: x[0]])
def test_ctrl_c_stops_an_endless_study(estimator, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    th.study(NORMAL, "mu", 5, reps=100, estimators=estimator)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        th.study(NORMAL, "mu", 5, reps=10**15, estimators=estimator)
    timer.join()


def test_an_error_stops_the_blocks_that_are_left(monkeypatch):
    monkeypatch.setenv("THETAHAT_THREADS", "2")
    started = []

    def work(block):
        started.append(block)
        return 1 / (block - 3)

    with pytest.raises(ZeroDivisionError):
        list(mapped(work, range(10**12), threaded=True))
    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError):
        list(mapped(work, range(10**12), pool))
    assert max(started) < 300


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_long_study_shows_progress_on_a_terminal():
    ours, theirs = os.openpty()
    code = """import time, thetahat as th
th.study(th.dist("poisson", mu=1), n=2, reps=700, estimators=lambda x: time.sleep(0.003))"""
    environment = {**os.environ, "TERM": "xterm", "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        try:
            while piece := os.read(ours, 4096):
                shown += piece
        except OSError:  # how Linux ends a terminal
            pass
    os.close(ours)
    assert b"Simulating" in shown
