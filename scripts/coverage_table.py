"""How often 95% intervals miss the truth, below and above it, as the Markdown table of docs/intervals.md.

python scripts/coverage_table.py [--reps 10000] [--match TEXT]
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import thetahat as th
from thetahat.inference import quantities
from thetahat.inference.bootstrap import maximum
from thetahat.inference.intervals import intervals
from thetahat.inference.targets import Target
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.model import Model
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel

METHODS = ("auto", "profile", "wald")


@dataclass
class Row:
    """`target` is a parameter, a formula, or the probability of a quantile. The default must cover 95% +- `slack`."""

    label: str
    models: Callable[[np.random.Generator, int], Iterator[Model]]
    target: str | float
    truth: float
    slack: float = 1.0
    most_on_a_side: float = 3.5


@dataclass
class Tally:
    """Percentages of the samples that have an estimate; `failed` counts the others."""

    too_high: float = 0.0
    too_low: float = 0.0
    failed: int = 0
    methods: Counter[str] = field(default_factory=Counter)

    @property
    def coverage(self) -> float:
        return 100 - self.too_high - self.too_low


def samples(truth: Any, n: int, fixed: Any = None, limit: float | None = None) -> Callable[..., Iterator[Model]]:
    """Samples of n from a distribution, right-censored at `limit`."""

    def models(rng: np.random.Generator, reps: int) -> Iterator[Model]:
        sample = Sample.of_table(truth.rvs((reps, n), seed=rng))
        if limit is not None:
            sample = Sample(np.minimum(sample.x, limit), sample.offsets, np.where(sample.x > limit, np.inf, sample.x))
        yield SampleModel(truth.family, sample, fixed)

    return models


def logistic(n: int, slope: float) -> Callable[..., Iterator[Model]]:
    """Responses to one design of standard normal covariates, with intercept 0."""

    def models(rng: np.random.Generator, reps: int) -> Iterator[Model]:
        x = rng.standard_normal(n)
        outcomes = rng.random((reps, n)) < 1 / (1 + np.exp(-slope * x))
        model: Any = th.regress_xy(x, np.arange(n) % 2, "bernoulli").model
        yield model.on(Sample.of_table(outcomes))

    return models


def rows() -> Iterator[Row]:
    weibull = th.dist("weibull", shape=2, scale=1)
    four = [th.dist("normal", mu=0, sigma=1), th.dist("gamma", shape=2, rate=1), weibull]
    for truth in [*four, th.dist("lognormal", mu=0, sigma=1)]:
        for name, value in truth.params.items():
            yield Row(f"{truth.family.name} {name}, n = 10", samples(truth, 10), name, value)
        yield Row(f"{truth.family.name} 99th percentile, n = 15", samples(truth, 15), 0.99, truth.ppf(0.99))
    yield Row("uniform high, n = 5", samples(th.dist("uniform", low=0, high=1), 5, {"low": 0}), "high", 1, 1, 6)
    life = samples(weibull, 40, limit=weibull.ppf(0.2))
    yield Row("weibull B10 life, 8 failures expected in 40", life, 0.1, weibull.ppf(0.1), 2, 7)
    gev = th.dist("gev", loc=0, scale=1, shape=0.1)
    yield Row("gev 100-year level, n = 50", samples(gev, 50), 0.99, gev.ppf(0.99), 2, 7)
    yield Row("logistic slope, n = 40", logistic(40, 1.0), "x0", 1.0, 2, 7)


def _targets(model: Model, target: str | float) -> list[Target]:
    return quantities.derived(model, target) if isinstance(target, str) else quantities.quantiles(model, [target])


def measure(row: Row, reps: int, methods: tuple[str, ...] = METHODS, seed: int = 1) -> dict[str, Tally]:
    """Each method's record on the same samples."""
    ends: dict[str, list[Any]] = {method: [] for method in methods}
    with compiling("always"):
        for model in row.models(np.random.default_rng([seed, *row.label.encode()]), reps):
            found, targets = maximum(model), _targets(model, row.target)
            for method in methods:
                ends[method].append(intervals(model, found, targets, method=method)[2:])
    tallies = {}
    for method, batches in ends.items():
        low, high, used = map(np.hstack, zip(*batches, strict=True))
        kept = used != ""
        missed = 100 * np.mean(low[kept] > row.truth), 100 * np.mean(high[kept] < row.truth)
        tallies[method] = Tally(*missed, int((~kept).sum()), Counter(used[kept]))
    return tallies


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=10_000)
    parser.add_argument("--match", default="")
    args, short = parser.parse_args(), []
    print("| Quantity | Default method | Default | Plain profile | Wald | No estimate |\n|---|---|---|---|---|---|")
    for row in (row for row in rows() if args.match in row.label):
        tallies = measure(row, args.reps)
        cells = [f"{t.coverage:.1f} ({t.too_high:.1f}, {t.too_low:.1f})" for t in tallies.values()]
        cells[-1] = cells[-1] if "wald" in tallies["wald"].methods else "no standard error"
        default = tallies["auto"]
        named = max(default.methods, key=default.methods.__getitem__).replace("*", r"\*")
        print(f"| {' | '.join([row.label, named, *cells, str(default.failed)])} |", flush=True)
        if abs(default.coverage - 95) > row.slack or max(default.too_high, default.too_low) > row.most_on_a_side:
            short.append(row.label)
    if short:
        print(f"\nOutside the limits: {'; '.join(short)}")
    return bool(short)


if __name__ == "__main__":
    raise SystemExit(main())
