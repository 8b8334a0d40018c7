"""The whole command, from the start of its process, beside the mere import of the usual tools.

A target below 1 is a limit: 1/1.5 says that the command may take 1.5 times as long as that import.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import Job

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
SMALL = {
    "fit": "fit nile.csv --column volume --family gev",
    "fit, censored, with a quantile": "fit bearings.csv --event failed --family weibull --quantile 0.1",
    "fit by group": "fit bearings.csv --event failed --family weibull --by supplier",
    "regress, Firth": "regress trial.csv 'recovered ~ dose + age + marker' --method firth",
    "regress, flood trend": "regress nile.csv 'volume ~ year' -f gev --test year --return-period 100 --at year=1970",
    "derive": "derive gamma",
    "families": "families",
}
STUDY = "study 'uniform(0, 1)' --target high --fixed low=0 --n 5,20 -e mle -e '2*mean(x)' -e '(n+1)/n*max(x)'"
BY_HAND = (
    "import sys, pandas, scipy.stats; "
    "c, _, scale = scipy.stats.weibull_min.fit(pandas.read_csv(sys.argv[1], usecols=['x']).x, floc=0); print(c, scale)"
)


def python(*arguments, empty_cache=False):
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | ({"THETAHAT_CACHE": cache} if empty_cache else {})
        run = subprocess.run([sys.executable, *arguments], cwd=EXAMPLES, env=env, capture_output=True, check=True)
    return run.stdout.decode()


def beside_import(name, line, limit, empty_cache=False):
    return Job(
        f"thetahat {name}" + ", empty cache" * empty_cache,
        lambda: python("-m", "thetahat", *shlex.split(line), empty_cache=empty_cache),
        {"import scipy.stats, pandas": lambda: python("-c", "import scipy.stats, pandas")},
        target=limit and round(1 / limit, 2),
        rtol=None,
    )


def large_fit(path, empty_cache):
    text = python("-m", "thetahat", "fit", path, "-c", "x", "-f", "weibull", empty_cache=empty_cache)
    return [float(line.split()[1]) for line in text.splitlines() if line.startswith(("shape", "scale"))]


def jobs(scale: float = 1.0):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        if scale == 1:
            for name, line in SMALL.items():
                yield beside_import(name, line, 1.5)
                yield beside_import(name, line, 5, empty_cache=True)
            pl.DataFrame({"x": rng.gamma(3, 2, 300)}).write_csv(small := Path(folder, "small.csv"))
            line = f"compare {shlex.quote(str(small))} --quantile 0.99"
            yield beside_import("compare, 300 rows", line, 1.5)
            yield beside_import("compare, 300 rows", line, 10, empty_cache=True)
            yield beside_import("study", STUDY, None)
            yield beside_import("study", STUDY, None, empty_cache=True)
        n, path = int(5_000_000 * scale), str(Path(folder, "large.csv"))
        columns = {"id": np.arange(n), "x": 3 * rng.weibull(1.7, n), "site": rng.choice(["north", "south"], n)}
        pl.DataFrame(columns).write_csv(path)
        for empty_cache in (False, True):
            yield Job(
                f"thetahat fit, Weibull from a CSV of {n:,} rows" + ", empty cache" * empty_cache,
                lambda empty_cache=empty_cache: large_fit(path, empty_cache),
                {"pandas and SciPy": lambda: list(map(float, python("-c", BY_HAND, path).split()))},
            )
