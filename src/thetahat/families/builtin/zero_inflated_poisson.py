"""Zero-inflated Poisson: 0 with probability `zero`, else a Poisson count with mean mu."""

from thetahat.families.builtin import poisson
from thetahat.families.inflation import zero_inflated

family = zero_inflated(poisson.family)
