"""Seeded problems whose data do not come from the family that is fitted to them."""

import functools
import math
from dataclasses import dataclass, field

import numpy as np
from catalogue import EXAMPLES, SCALABLE
from scipy.special import expit

import thetahat as th
from thetahat.families import lookup

OWN = {
    "own_cauchy": {"density": "1 / (pi * s * (1 + ((x - m) / s)^2))", "params": {"m": "real", "s": "positive"}},
    "own_weibull": {
        "density": "k / s * (x / s)^(k - 1) * exp(-(x / s)^k)",
        "params": {"s": "positive", "k": "positive"},
        "support": (0, None),
        "cdf": "1 - exp(-(x / s)^k)",
    },
    "own_outliers": {
        "density": "(0.9 * exp(-(x - m)^2 / (2 * s^2)) + 0.02 * exp(-(x - m)^2 / (50 * s^2))) / (s * sqrt(2 * pi))",
        "params": {"m": "real", "s": "positive"},
        "cdf": "0.9 * ndtr((x - m) / s) + 0.1 * ndtr((x - m) / (5 * s))",
    },
    "own_two_means": {
        "density": "(w * exp(-(x - a)^2 / (2*s^2)) + (1 - w) * exp(-(x - b)^2 / (2*s^2))) / (s * sqrt(2 * pi))",
        "params": {"a": "real", "b": "real", "s": "positive", "w": "unit"},
        "cdf": "w * ndtr((x - a) / s) + (1 - w) * ndtr((x - b) / s)",
    },
    "own_two_rates": {
        "density": "w * a * exp(-a * x) + (1 - w) * b * exp(-b * x)",
        "params": {"a": "positive", "b": "positive", "w": "unit"},
        "support": (0, None),
        "cdf": "1 - w * exp(-a * x) - (1 - w) * exp(-b * x)",
    },
}
SHAPES = ("contaminated", "bimodal", "rounded", "tied", "periodic", "skewed")
TRIALS = 12
# Their tails often need quadrature, which is slow, so fewer of their cases are censored or truncated.
INTEGRATED = ("student_t", "pearson3", "generalized_normal", "own_outliers", "own_two_means", "own_two_rates")
INTEGRATED += ("negative_binomial", "zero_inflated_negative_binomial", "generalized_gamma")


@functools.cache
def family_named(name):
    return th.family(name, **OWN[name]) if name in OWN else lookup(name)


@dataclass
class Case:
    """A row is exact where `lower` equals `upper`. With `covariates` it is a regression."""

    label: str
    name: str
    lower: np.ndarray
    upper: np.ndarray
    covariates: np.ndarray | None = None
    modelled: tuple = ()
    weights: np.ndarray | None = None
    truncation: tuple | None = None
    fixed: dict = field(default_factory=dict)
    prior: dict = field(default_factory=dict)
    unit: float = 1.0  # what the values are multiplied by before thetahat sees them

    @property
    def family(self):
        return family_named(self.name)

    @property
    def exact(self):
        return self.lower == self.upper

    @property
    def has_corners(self):
        families = [self.family, *(prior.family for prior in self.prior.values())]
        return self.family.moving_support or any(family.kink for family in families)

    def fit(self):
        lower, upper = self.unit * self.lower, self.unit * self.upper
        y = lower if self.exact.all() else th.Censored(lower, upper)
        options = {
            "weights": self.weights,
            "truncation": self.truncation and tuple(self.unit * end for end in self.truncation),
            "trials": TRIALS if self.family.has_trials else None,
            "fixed": self.fixed or None,
            "prior": self.prior or None,
        }
        if self.covariates is None:
            return th.fit(y, self.family, **options)
        return th.regress_xy(self.covariates, y, self.family, modelled=self.modelled, **options)


def _noise(shape, size, rng):
    """Values on the whole line, of about unit size."""
    z = rng.normal(size=size)
    if shape == "contaminated":
        outlying = rng.random(size) < rng.uniform(0.05, 0.3)
        return np.where(outlying, rng.normal(rng.uniform(-8, 8), rng.uniform(0.1, 4), size), z / 2)
    if shape == "bimodal":
        second = rng.random(size) < rng.uniform(0.25, 0.6)
        return np.where(second, rng.uniform(2, 6) + z * rng.uniform(0.05, 1), z * rng.uniform(0.05, 1)) - 1
    if shape == "rounded":
        return np.round(3 * z) / 3
    if shape == "tied":
        return np.where(rng.random(size) < 0.25, z[0], z)
    if shape == "periodic":
        return 2 * np.sin(2 * np.pi * np.arange(size) / rng.integers(3, 9)) + z * rng.uniform(0.05, 0.5)
    return rng.choice([-1, 1]) * (np.exp(z * rng.uniform(0.4, 1)) - 1)


def _into_support(family, z, rng):
    low, high = family.widest
    if family.has_trials:
        return rng.binomial(TRIALS, expit(z)).astype(float)
    if family.discrete:
        return 1.0 * (rng.logistic(size=len(z)) < z) if high == 1 else 1.0 * rng.poisson(np.exp(1 + z.clip(-9, 9) / 2))
    if family.support.circular:
        return (z + np.pi) % (2 * np.pi) - np.pi
    if high == 1:
        return expit(z.clip(-20, 20) / 2)
    if low == 0 or family.name in ("gpd", "weibull3"):
        return np.exp(z.clip(-20, 20) * rng.uniform(0.15, 0.7))
    return z


def _censored(case, rng):
    x, kind = case.lower, rng.choice(["right", "left", "interval"])
    step = 1 if case.family.discrete else np.std(x) / 3
    limit = np.quantile(x, rng.uniform(0.5, 0.95, len(x)), method="lower")
    if kind == "right":
        case.lower, case.upper = np.minimum(x, limit), np.where(x > limit, np.inf, x)
    elif kind == "left":
        limit = np.quantile(x, rng.uniform(0.1, 0.4), method="lower")
        case.lower, case.upper = np.where(x < limit, -np.inf, x), np.maximum(x, limit)
    else:
        coarse = rng.random(len(x)) < 0.5
        case.lower, case.upper = x - step * coarse, x + step * coarse
    return f"{kind}-censored"


def _truncated(case, rng):
    seen = np.concatenate([case.lower, case.upper])
    seen = seen[np.isfinite(seen)]
    gap = 1 if case.family.discrete else np.std(seen) * rng.uniform(0.01, 0.5)
    low = max(seen.min() - gap, (seen.min() + case.family.widest[0]) / 2)
    high = min(seen.max() + gap, (seen.max() + case.family.widest[1]) / 2)
    case.truncation = [(low, math.inf), (-math.inf, high), (low, high)][rng.integers(3)]
    return "truncated"


def _prior(domain, rng):
    """Near the data or far from them, and with light or heavy tails."""
    distance = rng.choice([0.5, 3, 10]) * rng.choice([-1, 1])
    if domain.high == 1:
        return th.dist("beta", a=float(rng.choice([1.5, 3, 30])), b=float(rng.choice([1.5, 3, 30])))
    if domain.low == 0:
        if rng.random() < 0.5:
            return th.dist("lognormal", mu=distance / 3, sigma=rng.uniform(0.1, 1))
        return th.dist("gamma", shape=5, rate=5 * math.exp(distance / 3))
    centre, width = distance / (8 if domain.unitless else 1), rng.uniform(0.1, 1)
    kind = rng.choice(["normal", "normal", "laplace", "cauchy"])
    return th.dist("normal", mu=centre, sigma=width) if kind == "normal" else th.dist(kind, loc=centre, scale=width)


def _constants(case):
    """The parameters that are the same in every row, and their ranges."""
    family = case.family
    if case.covariates is None:
        return {name: domain for name, domain in family.params.items() if name not in family.defaults}
    domains = family.mean_form.params if family.mean_form else family.params
    main = next(iter(domains)) if family.mean_form else family.main or next(iter(domains))
    return {name: d for name, d in domains.items() if name not in (main, *case.modelled, *family.defaults)}


def _with_covariates(z, rng):
    X = rng.normal(size=(len(z), rng.integers(1, 3)))
    if rng.random() < 0.25:
        X[:, -1] = np.arange(len(z)) % 3 == 0
    z = z / 2 + X @ rng.uniform(-1, 1, X.shape[1])
    if rng.random() < 0.5:  # a cluster of leverage points that the trend does not reach
        count = max(len(z) // 8, 1)
        X[:count, 0], z[:count] = rng.normal(rng.uniform(4, 8), 0.3, count), rng.normal(rng.uniform(-3, 3), 0.3, count)
    return X, z


def make(name, seed):
    """The case with this number, for a built-in family or one of `OWN`."""
    rng, family = np.random.default_rng([seed, *name.encode()]), family_named(name)
    is_regression = name != "uniform" and len(OWN.get(name, {}).get("params", ())) < 3 and rng.random() < 0.4
    size = int(np.exp(rng.uniform(np.log(20 if is_regression else 8), np.log(150))))
    shape = rng.choice(SHAPES)
    z, covariates = _noise(shape, size, rng), None
    if is_regression:
        covariates, z = _with_covariates(z, rng)
    x = _into_support(family, z, rng)
    case, words = Case("", name, x, x, covariates), [shape, "regression" if is_regression else "sample"]
    takes_options = not (is_regression and name == "laplace")
    takes_limits = takes_options and name not in ("bernoulli", "von_mises") and np.ptp(x) > 0
    takes_limits &= not is_regression or not (family.log_cdf is family.log_sf is None)  # an integral for each row
    others = [key for key in _constants(case) if not any(key in end.symbols for end in family.support.ends)]
    if is_regression and takes_options and others and rng.random() < 0.25:
        case.modelled = (others[-1],)
        words.append(f"formula for {others[-1]}")
    often = 0.3 if name in INTEGRATED else 1
    if takes_limits and rng.random() < 0.2 * often:
        words.append(_censored(case, rng))
    if takes_limits and rng.random() < 0.15 * often:
        words.append(_truncated(case, rng))
    if rng.random() < 0.2:
        case.weights = rng.integers(1, 5, size).astype(float)
        words.append("weights")
    constants = _constants(case)
    if takes_options and rng.random() < 0.25:
        if is_regression and (not constants or rng.random() < 0.6):
            case.prior = {"x0": _prior(lookup("normal").params["mu"], rng)}
        else:
            key = str(rng.choice(list(constants)))
            case.prior = {key: _prior(constants[key], rng)}
        words.append(f"prior {case.prior}")
    elif others and len(family.params) > 1 and not case.modelled and name in EXAMPLES and rng.random() < 0.12:
        key = str(rng.choice(others))
        case.fixed = {key: EXAMPLES[name].get(key, 4.0) / (6 if key == "scale" else 1)}
        words.append(f"fixed {case.fixed}")
    elif name in SCALABLE or name in OWN:
        case.unit = 10 ** rng.uniform(-6, 8)
    case.label = f"{name} seed {seed} (n = {size}, {', '.join(words)})"
    return case
