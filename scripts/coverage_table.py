"""How often 95% intervals miss the truth, below and above it, and how often 5% tests reject it.

It prints the Markdown tables of docs/intervals.md.

python scripts/coverage_table.py [--share 0.1] [--match TEXT]
"""

import argparse
import math
import re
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
    reps: int = 10_000


@dataclass
class NullTest:
    """`fits` draws data under the smaller of two models, and fits both."""

    label: str
    fits: Callable[[np.random.Generator], tuple[th.Fit, th.Fit]]
    reps: int = 1000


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


def censored(sample: Sample, limit: float | None) -> Sample:
    if limit is None:
        return sample
    return Sample(np.minimum(sample.x, limit), sample.offsets, np.where(sample.x > limit, np.inf, sample.x))


def samples(truth: Any, n: int, fixed: Any = None, limit: float | None = None) -> Callable[..., Iterator[Model]]:
    """Samples of n from a distribution, right-censored at `limit`."""

    def models(rng: np.random.Generator, reps: int) -> Iterator[Model]:
        yield SampleModel(truth.family, censored(Sample.of_table(truth.rvs((reps, n), seed=rng)), limit), fixed)

    return models


def logistic(n: int, slope: float) -> Callable[..., Iterator[Model]]:
    """Responses to one design of standard normal covariates, with intercept 0."""

    def models(rng: np.random.Generator, reps: int) -> Iterator[Model]:
        x = rng.standard_normal(n)
        outcomes = rng.random((reps, n)) < 1 / (1 + np.exp(-slope * x))
        model: Any = th.regress_xy(x, np.arange(n) % 2, "bernoulli").model
        yield model.on(Sample.of_table(outcomes))

    return models


# Responses, given the main predictor.
RESPONSES: dict[str, Callable[[np.random.Generator, np.ndarray], np.ndarray]] = {
    "normal": lambda rng, eta: rng.normal(eta),
    "laplace": lambda rng, eta: rng.laplace(eta),
    "cauchy": lambda rng, eta: eta + rng.standard_cauchy(eta.shape),
    "student_t": lambda rng, eta: eta + rng.standard_t(3, eta.shape),
    "gamma": lambda rng, eta: rng.gamma(5, np.exp(eta) / 5),
    "weibull": lambda rng, eta: np.exp(eta) * rng.weibull(2, eta.shape),
    "bernoulli": lambda rng, eta: 1.0 * (rng.logistic(size=eta.shape) < eta),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(5, 4 * np.exp(eta))),  # size 5, and 20 times the mean
}
SLOPE = 0.5  # of x. The intercept and all else are 0.


def covariates(rng: np.random.Generator, n: int, others: int = 0, group: int = 4) -> dict[str, np.ndarray]:
    """Standard normal x, z0, z1, ..., and groups g of equal size."""
    normal = {name: rng.standard_normal(n) for name in ["x", *(f"z{i}" for i in range(others))]}
    return {**normal, "g": np.arange(n) // group}


def regressions(
    family: str, n: int, terms: str = "x", others: int = 0, slope: float = SLOPE, limit: float | None = None
) -> Callable[..., Iterator[Model]]:
    """Responses to one design, right-censored at `limit`."""
    formula = " + ".join([f"y ~ {terms}", *(f"z{i}" for i in range(others))])

    def models(rng: np.random.Generator, reps: int) -> Iterator[Model]:
        data = covariates(rng, n, others)
        table = RESPONSES[family](rng, np.tile(slope * data["x"], (reps, 1)))
        model: Any = th.regress(formula, {**data, "y": table[0]}, family).model
        for part in np.array_split(table, -(-reps * len(model.names) ** 2 // 100_000)):
            yield model.on(censored(Sample.of_table(part), limit))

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
    yield from _count_rows()
    yield from _tail_rows()
    yield from _regression_rows()


def _count_rows() -> Iterator[Row]:
    yield Row("poisson mu = 0.8, n = 10", samples(th.dist("poisson", mu=0.8), 10), "mu", 0.8, 2, 4.5)
    yield Row("bernoulli p = 0.05, n = 100", samples(th.dist("bernoulli", p=0.05), 100), "p", 0.05, 2, 4.5)
    spread = samples(th.dist("negative_binomial", mu=4, size=3), 20)
    yield Row("negative binomial mu, n = 20", spread, "mu", 4, 1.5, 4, 2000)
    yield Row("negative binomial size, n = 20", spread, "size", 3, 2.5, 5, 2000)
    inflated = samples(th.dist("zero_inflated_poisson", mu=2, zero=0.2), 40)
    yield Row("zero-inflated poisson zero, n = 40", inflated, "zero", 0.2, 2, 4.5, 2000)
    yield Row("poisson slope, n = 20", regressions("poisson", 20), "x", SLOPE, 1.5, 4, 4000)
    yield Row("negative binomial slope, n = 20", regressions("negative_binomial", 20), "x", SLOPE, 1.5, 4, 2000)


def _tail_rows() -> Iterator[Row]:
    for truth, n, reps in [
        (th.dist("weibull", shape=2, scale=1), 15, 4000),
        (th.dist("gpd", scale=1, shape=-0.1), 40, 1000),
        (th.dist("gev", loc=0, scale=1, shape=-0.2), 50, 1000),
    ]:
        tail, models = f"sf({truth.ppf(0.995):.17g})", samples(truth, n, truth.family.defaults)
        yield Row(f"{truth.family.name} tail probability of 0.005, n = {n}", models, tail, 0.005, 2.5, 5, reps)


def _regression_rows() -> Iterator[Row]:
    yield Row("laplace loc, n = 10", samples(th.dist("laplace", loc=0, scale=1), 10), "loc", 0, 1.5, 4, 1000)
    yield Row("laplace intercept, n = 20", regressions("laplace", 20), "Intercept", 0, 2, 4.5, 500)
    yield Row("laplace scale, 6 coefficients, n = 30", regressions("laplace", 30, others=4), "scale", 1, 2, 4.5, 500)
    yield Row("student t slope, df = 3, n = 25", regressions("student_t", 25), "x", SLOPE, 2, 4.5, 1000)
    yield Row("cauchy slope, n = 25", regressions("cauchy", 25), "x", SLOPE, 2, 4.5, 1000)
    many = regressions("bernoulli", 200, others=28, slope=1.5)
    yield Row("logistic slope, 30 coefficients, n = 200", many, "x", 1.5, 2, 4.5, 500)
    for family, name, value in [("gamma", "shape", 5), ("weibull", "shape", 2), ("negative_binomial", "size", 5)]:
        models = regressions(family, 720, "C(g) + x")
        yield Row(f"{family.replace('_', ' ')} {name}, 180 groups of 4", models, name, value, 2, 4.5, 200)
    yield Row("gamma slope, 180 groups of 4", regressions("gamma", 720, "C(g) + x"), "x", SLOPE, 2, 4.5, 500)
    lives = regressions("weibull", 160, "C(g) + x", limit=2.0)
    yield Row("weibull shape, 40 groups of 4, a tenth censored", lives, "shape", 2, 2, 4.5, 500)


def idle_terms(family: str, n: int, terms: str = "z0 + z1 + z2") -> Callable[..., tuple[th.Fit, th.Fit]]:
    def fits(rng: np.random.Generator) -> tuple[th.Fit, th.Fit]:
        data = covariates(rng, n, 3)
        data["y"] = RESPONSES[family](rng, SLOPE * data["x"])
        return th.regress("y ~ x", data, family), th.regress(f"y ~ x + {terms}", data, family)

    return fits


def special_case(truth: Any, larger: str, n: int) -> Callable[..., tuple[th.Fit, th.Fit]]:
    def fits(rng: np.random.Generator) -> tuple[th.Fit, th.Fit]:
        x = truth.rvs(n, seed=rng)
        return th.fit(x, truth.family), th.fit(x, larger)

    return fits


def null_tests() -> Iterator[NullTest]:
    for family, n in [("normal", 20), ("gamma", 15), ("weibull", 15), ("bernoulli", 40), ("laplace", 20)]:
        yield NullTest(f"{family}, 3 terms, n = {n}", idle_terms(family, n))
    yield NullTest("negative binomial, 3 terms, n = 20", idle_terms("negative_binomial", 20), 500)
    yield NullTest("student t, 3 terms, n = 25", idle_terms("student_t", 25), 300)
    yield NullTest("gamma, 30 groups of 4", idle_terms("gamma", 120, "C(g)"), 500)
    yield NullTest("exponential in weibull, n = 8", special_case(th.dist("exponential", rate=1), "weibull", 8), 4000)
    counts = special_case(th.dist("poisson", mu=3), "negative_binomial", 30)
    yield NullTest("poisson in negative binomial, n = 30", counts, 2000)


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


def sizes(test: NullTest, reps: int, seed: int = 1) -> tuple[float, float, Counter[str]]:
    """The percentages of true nulls that the default and the large-sample law reject, and the methods used."""
    from scipy.special import chdtrc

    rng, rejected, methods = np.random.default_rng([seed, *test.label.encode()]), [], Counter[str]()
    for _ in range(reps):
        try:
            found = th.lr_test(*test.fits(rng))
        except (th.NoMaximumError, th.ConvergenceError):
            continue
        plain = sum(weight * chdtrc(df, found.statistic) for df, weight in found.null.items() if df)
        rejected.append((found.pvalue < 0.05, plain < 0.05))
        methods[found.method] += 1
    default, uncorrected = 100 * np.mean(rejected, axis=0)
    return default, uncorrected, methods


def standard_error(reps: int) -> float:
    """Of a simulated percentage near 5."""
    return 100 * math.sqrt(0.05 * 0.95 / reps)


def is_within_limits(row: Row, tally: Tally, reps: int) -> bool:
    error = standard_error(reps - tally.failed)
    balanced = max(tally.too_high, tally.too_low) <= max(row.most_on_a_side, 2.5 + 2.5 * error)
    return balanced and abs(tally.coverage - 95) <= max(row.slack, 3 * error)


def _line(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |".replace("*", r"\*"), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="a multiple of each row's number of samples")
    parser.add_argument("--match", default="", help="a regular expression for the rows to run")
    args, short = parser.parse_args(), []
    _line("Quantity", "Samples", "No estimate", "Default method", "Default", "Plain profile", "Wald")
    print("|---" * 7 + "|")
    for row in (row for row in rows() if re.search(args.match, row.label)):
        tallies = measure(row, reps := round(row.reps * args.share))
        cells = [f"{t.coverage:.1f} ({t.too_high:.1f}, {t.too_low:.1f})" for t in tallies.values()]
        cells[-1] = cells[-1] if "wald" in tallies["wald"].methods else "no standard error"
        default = tallies["auto"]
        _line(row.label, f"{reps:,}", default.failed, default.methods.most_common(1)[0][0], *cells)
        if not is_within_limits(row, default, reps):
            short.append(row.label)
    print()
    _line("Test", "Samples", "No estimate", "Default method", "Default", "Uncorrected")
    print("|---" * 6 + "|")
    for test in (test for test in null_tests() if re.search(args.match, test.label)):
        size, plain, methods = sizes(test, reps := round(test.reps * args.share))
        usual = methods.most_common(1)[0][0]
        _line(test.label, f"{reps:,}", reps - methods.total(), usual, f"{size:.1f}", f"{plain:.1f}")
        if size > 5 + 3 * standard_error(methods.total()):
            short.append(test.label)
    if short:
        print(f"\nOutside the limits: {'; '.join(short)}")
    return bool(short)


if __name__ == "__main__":
    raise SystemExit(main())
