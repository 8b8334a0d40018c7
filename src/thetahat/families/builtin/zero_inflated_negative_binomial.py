"""Zero-inflated negative binomial: 0 with probability `zero`, else a negative binomial count."""

from thetahat.families.builtin import negative_binomial
from thetahat.families.inflation import zero_inflated

family = zero_inflated(negative_binomial.family)
