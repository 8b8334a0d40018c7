"""A logistic regression on Parquet files far larger than the memory that it uses.

    python benchmarks/out_of_core.py [--gigabytes 4] [--threads 2] [--command]

The files go in a temporary folder, which is removed. The fit runs in a process of its own, whose peak is reported.
"""

import argparse
import contextlib
import io
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

COLUMNS, ROWS_PER_FILE = 20, 250_000
TRUTH = np.append(-0.5, np.linspace(-0.5, 0.5, COLUMNS))
MOST_BYTES = 1e9


def write(folder: Path, gigabytes: float) -> int:
    import polars as pl

    rng, size = np.random.default_rng(0), 0
    while size < gigabytes * 1e9:
        X = rng.standard_normal((COLUMNS, ROWS_PER_FILE))
        y = (rng.logistic(size=ROWS_PER_FILE) < TRUTH[0] + TRUTH[1:] @ X).astype(np.int8)
        path = folder / f"{size:015}.parquet"
        pl.DataFrame({"y": y, **{f"x{j}": x for j, x in enumerate(X)}}).write_parquet(path, compression="snappy")
        size += path.stat().st_size
    return size


def measure(folder: Path, threads: int, command: bool) -> dict:
    import dask
    import dask.dataframe as dd
    from dask.callbacks import Callback

    import thetahat as th
    from thetahat.cli import main

    passes = []
    with dask.config.set(num_workers=threads):
        start = time.perf_counter()
        with Callback(start=lambda graph: passes.append(None)):
            if command:
                with contextlib.redirect_stdout(io.StringIO()) as out:
                    main(["regress", str(folder / "*.parquet"), "y ~ .", "--family", "bernoulli", "--json"])
                found = json.loads(out.getvalue())
            else:
                found = th.regress("y ~ .", dd.read_parquet(folder), "bernoulli").to_dict()
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        start = time.perf_counter()
        dd.read_parquet(folder).map_partitions(len).compute()
    peak *= 1 if sys.platform == "darwin" else 1024
    return found | {"passes": len(passes), "seconds": seconds, "peak": peak, "reading": time.perf_counter() - start}


def apart(function, *args):
    """In a new process, so that nothing else counts towards its peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=4.0, help="of Parquet")
    parser.add_argument("--threads", type=int, default=2, help="each holds one partition")
    parser.add_argument("--command", action="store_true", help="also run 'thetahat regress' on the files")
    args = parser.parse_args()
    within = True
    with tempfile.TemporaryDirectory(prefix="thetahat-") as folder:
        size = apart(write, Path(folder), args.gigabytes)
        for command in (False, True)[: 1 + args.command]:
            found = apart(measure, Path(folder), args.threads, command)
            errors = (np.array(list(found["params"].values())) - TRUTH) / list(found["se"].values())
            within &= found["peak"] <= MOST_BYTES
            print(
                f"{'command' if command else 'library'}: {size / 1e9:.2f} GB of Parquet, {found['n']:,} rows by "
                f"{COLUMNS}; peak memory {found['peak'] / 1e9:.2f} GB; {found['passes']} passes in "
                f"{found['seconds']:.1f} s (reading once takes {found['reading']:.1f} s); the worst estimate is "
                f"{np.abs(errors).max():.1f} standard errors from the truth"
            )
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
