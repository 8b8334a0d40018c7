"""Fits on a cluster of two worker processes, which these tests start on the loopback address."""

import json
import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import thetahat as th
from thetahat.cli import main
from thetahat.kernels.tiers import compiling

N = 80_000
FORMULA = "y ~ x + site"


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(11)
    x, site = rng.normal(size=N), rng.choice(list("abc"), N)
    columns = {"x": x, "site": site, "y": (rng.logistic(size=N) < x) * 1, "life": 1e-3 + rng.weibull(1.5, N)}
    return pd.DataFrame(columns).sort_values(["site", "y"], ignore_index=True)


@pytest.fixture(scope="module")
def files(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for i in range(8):
        frame[i * N // 8 : (i + 1) * N // 8].to_parquet(folder / f"{i}.parquet")
    return folder


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture(scope="module")
def client(cache, tmp_path_factory):
    """Its workers share an empty kernel cache, and compile only what a test asks them to."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    options |= {"env": {"THETAHAT_CACHE": str(cache), "THETAHAT_COMPILE": "patient"}, "memory_limit": 0}
    options["local_directory"] = str(tmp_path_factory.mktemp("workers"))
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster, timeout=300) as client:
        yield client


def assert_same(found, expected):
    assert found.n == expected.n
    assert found.params == pytest.approx(expected.params, rel=1e-9, abs=1e-11)
    assert found.se == pytest.approx(expected.se, rel=1e-6)


def test_workers_with_a_cold_cache_do_not_collide(client, cache, files, frame):
    def fit_here(size):  # nested, so that it travels by value
        with compiling("always"):
            return th.fit(np.linspace(1, 2, size), "weibull").params

    assert not list(cache.iterdir())
    first, second = client.run(fit_here, 500).values()  # both compile the same kernels at once
    assert first == second == pytest.approx(fit_here(500), rel=1e-10)
    assert_same(th.fit(dd.read_parquet(files).life, "weibull"), th.fit(frame.life, "weibull"))
    entries = list(cache.iterdir())
    assert entries
    assert all((entry / "checksum").exists() for entry in entries)


def test_estimates_and_errors_equal_those_in_memory(client, files, frame):
    lazy = dd.read_parquet(files)
    assert_same(th.regress(FORMULA, lazy, "bernoulli"), th.regress(FORMULA, frame, "bernoulli"))
    found, expected = (th.compare(data.life, ["weibull", "exponential"]) for data in (lazy, frame))
    np.testing.assert_allclose(found["loglik"], expected["loglik"], rtol=1e-11)
    found, expected = (th.fit_groups(data.life, "weibull", by=data.site).to_pandas() for data in (lazy, frame))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


def test_a_worker_killed_mid_fit_changes_nothing(client, frame, tmp_path):
    def die_on_third_reading(part, folder):
        """The worker that reads the first partition for the third time kills itself, in the middle of a pass."""
        if len(part) and part.index[0] == 0:
            readings = len(os.listdir(folder))
            (folder / f"{readings} {os.getpid()}").touch()
            if readings == 2:
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return part

    lazy, workers = dd.from_pandas(frame, npartitions=8), set(client.run(os.getpid).values())
    found = th.regress(FORMULA, lazy.map_partitions(die_on_third_reading, tmp_path, meta=lazy._meta), "bernoulli")
    readers = [int(name.split()[1]) for name in sorted(os.listdir(tmp_path))]
    assert readers[2] in workers
    assert len(readers) > 3
    assert readers[2] not in readers[3:]
    assert_same(found, th.regress(FORMULA, frame, "bernoulli"))


def test_the_command_takes_a_scheduler(client, files, frame, capsys):
    def tasks_run():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    before = tasks_run()
    assert main(["regress", str(files / "*.parquet"), FORMULA, "--scheduler", client.scheduler.address, "--json"]) == 0
    expected = th.regress(FORMULA, frame, "bernoulli")
    assert json.loads(capsys.readouterr().out)["params"] == pytest.approx(expected.params, rel=1e-9, abs=1e-11)
    assert tasks_run() > before
