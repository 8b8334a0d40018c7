"""Parameter values for every family of one number: an ordinary example, and the range that sweeps draw from."""

import math

import numpy as np

EXAMPLES = {
    "bernoulli": {"p": 0.3},
    "binomial": {"p": 0.3, "trials": 12},
    "geometric": {"p": 0.2},
    "poisson": {"mu": 4.5},
    "negative_binomial": {"mu": 6.0, "size": 1.8},
    "beta_binomial": {"a": 1.5, "b": 3.0, "trials": 12},
    "zero_inflated_poisson": {"mu": 4.0, "zero": 0.3},
    "zero_inflated_negative_binomial": {"mu": 9.0, "size": 3.0, "zero": 0.3},
    "normal": {"mu": 3.0, "sigma": 2.0},
    "laplace": {"loc": 3.0, "scale": 2.0},
    "logistic": {"loc": 3.0, "scale": 2.0},
    "cauchy": {"loc": 3.0, "scale": 2.0},
    "student_t": {"df": 3.5, "loc": 3.0, "scale": 2.0},
    "gumbel": {"loc": 3.0, "scale": 2.0},
    "gev": {"loc": 3.0, "scale": 2.0, "shape": 0.15},
    "generalized_normal": {"shape": 2.5, "loc": 3.0, "scale": 2.0},
    "skew_normal": {"shape": 2.5, "loc": 3.0, "scale": 2.0},
    "pearson3": {"skew": 0.7, "loc": 3.0, "scale": 2.0},
    "exponential": {"rate": 0.4},
    "gamma": {"shape": 2.5, "rate": 0.4},
    "weibull": {"shape": 1.7, "scale": 2.0},
    "lognormal": {"mu": 0.8, "sigma": 0.6},
    "loglogistic": {"shape": 4.5, "scale": 2.0},
    "inverse_gaussian": {"mu": 2.0, "shape": 5.0},
    "rayleigh": {"scale": 2.0},
    "chi_squared": {"df": 4.5},
    "half_normal": {"scale": 2.0},
    "inverse_gamma": {"shape": 5.5, "scale": 2.0},
    "lomax": {"shape": 2.5, "scale": 2.0},
    "burr12": {"c": 3.5, "k": 1.3, "scale": 2.0},
    "frechet": {"shape": 4.5, "scale": 2.0},
    "gompertz": {"shape": 0.8, "rate": 0.1},
    "generalized_gamma": {"mu": 0.8, "sigma": 0.6, "shape": 0.5},
    "nakagami": {"shape": 1.7, "scale": 2.0},
    "uniform": {"low": 1.0, "high": 4.0},
    "beta": {"a": 2.5, "b": 4.0},
    "kumaraswamy": {"a": 2.5, "b": 4.0},
    "pareto": {"scale": 2.0, "shape": 4.5},
    "gpd": {"loc": 0.0, "scale": 2.0, "shape": 0.15},
    "weibull3": {"shape": 2.5, "scale": 2.0, "loc": 1.0},
    "von_mises": {"mu": 0.7, "kappa": 2.0},
}

_LOG_SCALED = ("lognormal", "generalized_gamma")
_UNSCALED = ("chi_squared", "beta", "kumaraswamy", "von_mises", *list(EXAMPLES)[:8])
SHIFTABLE = (*list(EXAMPLES)[8:18], "uniform", "weibull3")
SCALABLE = tuple(name for name in EXAMPLES if name not in _UNSCALED)
_LOCATIONS = ("mu", "loc", "low", "high")


def moved(name, params, factor=1.0, shift=0.0):
    """The parameters of factor * X + shift."""
    out = dict(params)
    if name in _LOG_SCALED:
        return out | {"mu": params["mu"] + math.log(factor)}
    for key, value in params.items():
        if key in _LOCATIONS:
            out[key] = value * factor + shift
        elif key in ("scale", "sigma") or (name, key) == ("inverse_gaussian", "shape"):
            out[key] = value * factor
        elif key == "rate" or (name, key) == ("gompertz", "shape"):
            out[key] = value / factor
    return out


# A pair is drawn evenly, or evenly in its logarithm if both ends are positive. Other parameters keep their example.
RANGES = {
    "bernoulli": {"p": (0, 1)},
    "binomial": {"p": (0, 1)},
    "geometric": {"p": (1e-4, 0.99)},
    "poisson": {"mu": (0.05, 1e6)},
    "negative_binomial": {"mu": (0.3, 1e5), "size": (0.05, 1e3)},
    "beta_binomial": {"a": (0.1, 50), "b": (0.1, 50)},
    "zero_inflated_poisson": {"mu": (0.5, 1e3), "zero": (0, 0.9)},
    "zero_inflated_negative_binomial": {"mu": (1, 1e3), "size": (0.3, 100), "zero": (0, 0.8)},
    "student_t": {"df": (0.4, 200)},
    "gev": {"shape": (-0.6, 1.5)},
    "generalized_normal": {"shape": (0.5, 10)},
    "skew_normal": {"shape": (-10, 10)},
    "pearson3": {"skew": (-1.8, 1.8)},
    "gamma": {"shape": (0.03, 1e6)},
    "weibull": {"shape": (0.1, 200)},
    "lognormal": {"sigma": (1e-3, 10)},
    "loglogistic": {"shape": (0.2, 200)},
    "inverse_gaussian": {"shape": (0.01, 1e5)},
    "chi_squared": {"df": (0.1, 1e5)},
    "inverse_gamma": {"shape": (0.1, 1e5)},
    "lomax": {"shape": (0.2, 30)},
    "burr12": {"c": (0.3, 30), "k": (0.2, 10)},
    "frechet": {"shape": (0.2, 200)},
    "gompertz": {"rate": (1e-6, 10)},
    "generalized_gamma": {"sigma": (0.02, 3), "shape": (-2.5, 2.5)},
    "nakagami": {"shape": (0.1, 1e5)},
    "beta": {"a": (0.1, 1e4), "b": (0.3, 1e4)},
    "kumaraswamy": {"a": (0.1, 50), "b": (0.3, 200)},
    "pareto": {"shape": (0.2, 200)},
    "gpd": {"shape": (-0.6, 2)},
    "weibull3": {"shape": (1.1, 10)},
    "von_mises": {"mu": (-3, 3), "kappa": (0.05, 1e4)},
}


def random_parameters(name, rng):
    """Parameters from across the family's range, at a scale from 1e-9 to 1e12 where it has one."""
    params = dict(EXAMPLES[name])
    for key, (low, high) in RANGES.get(name, {}).items():
        params[key] = float(np.exp(rng.uniform(*np.log([low, high]))) if low > 0 else rng.uniform(low, high))
    return moved(name, params, 10 ** rng.uniform(-9, 12)) if name in SCALABLE else params
