"""Each family that SciPy also has, on a small and a large sample. Answers are compared by log-likelihood."""

import sys
from pathlib import Path

import numpy as np
from harness import Job
from scipy import stats

import thetahat as th

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from catalogue import EXAMPLES

AT_ZERO, STANDARD = {"floc": 0}, {"floc": 0, "fscale": 1}
SCIPY = {
    "normal": (stats.norm, {}),
    "laplace": (stats.laplace, {}),
    "logistic": (stats.logistic, {}),
    "cauchy": (stats.cauchy, {}),
    "student_t": (stats.t, {}),
    "gumbel": (stats.gumbel_r, {}),
    "gev": (stats.genextreme, {}),
    "generalized_normal": (stats.gennorm, {}),
    "skew_normal": (stats.skewnorm, {}),
    "pearson3": (stats.pearson3, {}),
    "exponential": (stats.expon, AT_ZERO),
    "gamma": (stats.gamma, AT_ZERO),
    "weibull": (stats.weibull_min, AT_ZERO),
    "lognormal": (stats.lognorm, AT_ZERO),
    "loglogistic": (stats.fisk, AT_ZERO),
    "inverse_gaussian": (stats.invgauss, AT_ZERO),
    "rayleigh": (stats.rayleigh, AT_ZERO),
    "chi_squared": (stats.chi2, STANDARD),
    "half_normal": (stats.halfnorm, AT_ZERO),
    "inverse_gamma": (stats.invgamma, AT_ZERO),
    "lomax": (stats.lomax, AT_ZERO),
    "burr12": (stats.burr12, AT_ZERO),
    "frechet": (stats.invweibull, AT_ZERO),
    "gompertz": (stats.gompertz, AT_ZERO),
    "generalized_gamma": (stats.gengamma, AT_ZERO),
    "nakagami": (stats.nakagami, AT_ZERO),
    "uniform": (stats.uniform, {}),
    "beta": (stats.beta, STANDARD),
    "pareto": (stats.pareto, AT_ZERO),
    "gpd": (stats.genpareto, AT_ZERO),
    "weibull3": (stats.weibull_min, {}),
    "von_mises": (stats.vonmises, {"fscale": 1}),
}
# SciPy fits counts by a global search within bounds.
COUNTS = {
    "bernoulli": (stats.bernoulli, {}),
    "binomial": (stats.binom, {"n": (12, 12)}),
    "geometric": (stats.geom, {"loc": (-1, -1)}),
    "poisson": (stats.poisson, {"mu": (0, 50)}),
    "beta_binomial": (stats.betabinom, {"n": (12, 12), "a": (0, 50), "b": (0, 50)}),
}
# SciPy reads these data once: it has a formula, or for gamma and beta a root in the sufficient statistics.
BY_FORMULA = {
    "gamma",
    "beta",
    "normal",
    "laplace",
    "exponential",
    "lognormal",
    "inverse_gaussian",
    "rayleigh",
    "half_normal",
    "uniform",
    "pareto",
}


class Loglik:
    """SciPy's log-likelihood at its estimate, computed only when the answers are compared."""

    def __init__(self, law, x, params):
        self.compute = lambda: -law.nnlf(params, x)

    def __array__(self, dtype=None, copy=None):
        return np.array(self.compute())


def family_job(name, size):
    x = th.dist(name, **EXAMPLES[name]).rvs(size, seed=size).astype(float)
    trials = EXAMPLES[name].get("trials")
    peers = {}
    if name in SCIPY:
        law, fixed = SCIPY[name]
        peers["SciPy"] = lambda: Loglik(law, x, law.fit(x, **fixed))
    elif name in COUNTS and size <= 100_000:  # beyond that it takes minutes
        peers["SciPy"] = lambda: -stats.fit(COUNTS[name][0], x, COUNTS[name][1]).nllf()
    target = (1 if size > 1000 else None) if name in BY_FORMULA else 10
    return Job(
        f"{name}, n = {size:,}",
        lambda: th.fit(x, name, trials=trials).loglik,
        peers,
        target if peers else None,
        1e-5,
        data=(x,),
    )


def jobs(scale=1.0):
    for size in [int(100_000 * scale)] + [int(100 * scale)] * (scale >= 1):  # ten values often have no maximum
        for name in EXAMPLES:
            yield family_job(name, size)
