"""Negative binomial: counts with mean mu and variance mu + mu^2/size. At size = inf it is the Poisson."""

import math

import numpy as np

from thetahat.families.base import COUNTS, POSITIVE, UP_TO_INFINITY, Family, Values, x
from thetahat.families.facts import Printed
from thetahat.families.incomplete import count_tails
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import equal, symbols, where
from thetahat.symbolic.functions import log, log1p, stable
from thetahat.symbolic.special import gamma_peak, lgamma, log1p_over, stirling_rest

mu, size = symbols("mu size")
inverse = 1 / size
gap = (x - mu) / (1 + mu * inverse)
growth = (1 + x * inverse) / (1 + mu * inverse)  # equal to 1 + gap/size, but exact where that nears 0
positive = (
    x * where(gap < x / 2, log1p(-gap / x), log(mu * growth / x))
    + where(growth < 0.5, log(growth) / inverse, log1p_over(inverse, gap))
    + gamma_peak(x)
    - log(x)
    - log1p(x * inverse) / 2
    + stirling_rest(inverse / (1 + x * inverse))
    - stirling_rest(inverse)
)


def start(s: Summary) -> list[Values]:
    excess = np.maximum(s.sd**2 - s.mean, s.mean / 10)
    return [{"mu": s.mean, "size": s.mean**2 / excess}, {"mu": s.mean, "size": math.inf}]


def draw(rng: np.random.Generator, shape: tuple[int, ...], /, mu: np.ndarray, size: np.ndarray) -> np.ndarray:
    finite = np.minimum(size, 1e300)
    return rng.poisson(mu * (rng.standard_gamma(finite, shape) / finite))


family = Family(
    "negative_binomial",
    {"mu": POSITIVE, "size": UP_TO_INFINITY},
    COUNTS,
    log_density=stable(
        lgamma(x + size) - lgamma(size) - lgamma(x + 1) + size * log(size) + x * log(mu) - (x + size) * log(size + mu),
        where(equal(x, 0), -log1p_over(inverse, mu), positive),
    ),
    start=start,
    **count_tails(size, x, log(size / mu)).fields,
    sampler=draw,
    moments=[mu, mu + mu**2 / size],
    scipy=lambda stats, mu, size: (
        stats.poisson(mu) if np.all(size == math.inf) else stats.nbinom(size, size / (size + mu))
    ),
    concave_links=("log",),
    printed=Printed(
        density="binomial(x + size - 1, x) * (size/(size + mu))^size * (mu/(size + mu))^x",
        scipy="nbinom(size, size/(size + mu))",
        r="dnbinom(x, size=size, mu=mu)",
    ),
    special_cases={"poisson": {"mu": "mu", "size": math.inf}, "geometric": {"size": 1}},
    has_deviance=True,
)
