"""Zero-inflated negative binomial: 0 with probability `zero`, else a negative binomial count."""

import math

from thetahat.families.builtin import negative_binomial
from thetahat.families.facts import Printed
from thetahat.families.inflation import zero_inflated

family = zero_inflated(
    negative_binomial.family,
    printed=Printed(
        density="where(x == 0, zero, 0) + (1 - zero) * binomial(x + size - 1, x) * (size/(size + mu))^size"
        " * (mu/(size + mu))^x",
        r="VGAM::dzinegbin(x, size=size, munb=mu, pstr0=zero)",
    ),
    special_cases={"zero_inflated_poisson": {"mu": "mu", "size": math.inf, "zero": "zero"}},
)
