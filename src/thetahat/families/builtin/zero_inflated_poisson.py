"""Zero-inflated Poisson: 0 with probability `zero`, else a Poisson count with mean mu."""

from thetahat.families.builtin import poisson
from thetahat.families.facts import Printed
from thetahat.families.inflation import zero_inflated

family = zero_inflated(
    poisson.family,
    printed=Printed(
        density="where(x == 0, zero, 0) + (1 - zero) * mu^x * exp(-mu) / factorial(x)",
        r="VGAM::dzipois(x, lambda=mu, pstr0=zero)",
    ),
)
