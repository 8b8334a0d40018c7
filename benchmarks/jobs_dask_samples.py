"""Samples in Dask frames on the local scheduler, beside collecting the rows and fitting them in memory."""

import numpy as np
import pandas as pd
from harness import Job

import thetahat as th

CALLS = {
    "fit, gamma": lambda frame: list(th.fit(frame.x, "gamma").params.values()),
    "fit, Weibull": lambda frame: list(th.fit(frame.x, "weibull").params.values()),
    "compare, 4 families": lambda frame: th.compare(frame.x, ["weibull", "gamma", "lognormal", "loglogistic"])["aic"],
    "fit_groups, 100 groups": lambda frame: th.fit_groups(frame.x, "weibull", by=frame.key)["shape"],
}


def jobs(scale: float = 1.0):
    import dask.dataframe as dd

    size, rng = int(1_000_000 * scale), np.random.default_rng(0)
    frame = dd.from_pandas(pd.DataFrame({"x": 3 * rng.weibull(1.7, size), "key": rng.integers(100, size=size)}), 8)
    for name, call in CALLS.items():
        collected = {"the same after .compute()": lambda call=call: call(frame.compute())}
        yield Job(f"Dask {name}, n = {size:,} in 8 partitions", lambda call=call: call(frame), collected)
