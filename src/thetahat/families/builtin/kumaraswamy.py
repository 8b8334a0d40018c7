"""Kumaraswamy: proportions with survival function (1 - x^a)^b."""

from thetahat.families.base import POSITIVE, UNIT_INTERVAL, Family, Values, q, x
from thetahat.families.facts import Printed
from thetahat.families.summary import Summary
from thetahat.symbolic.expr import symbols, where
from thetahat.symbolic.functions import exp, log, log1mexp, log1p
from thetahat.symbolic.special import log_beta, log_gumbel_tail

a, b = symbols("a b")
remainder = log1mexp(a * log(x))
m1, m2 = (b * exp(log_beta(1 + r / a, b)) for r in (1, 2))


def start(s: Summary) -> Values:
    guess = s.fixed["a"] if "a" in s.fixed else 1 / s.mean_and_sd(log(x))[1]
    return {"a": guess, "b": -1 / s.mean_of(remainder, a=guess)}


family = Family(
    "kumaraswamy",
    {"a": POSITIVE, "b": POSITIVE},
    UNIT_INTERVAL,
    log_density=log(a * b) + (a - 1) * log(x) + (b - 1) * remainder,
    start=start,
    log_cdf=log_gumbel_tail(log(b) + where(a * log(x) < -37, a * log(x), log(-remainder))),
    log_sf=b * remainder,
    quantile=exp(log1mexp(log1p(-q) / b) / a),
    moments=[m1, m2 - m1**2],
    printed=Printed(density="a*b * x^(a - 1) * (1 - x^a)^(b - 1)", r="extraDistr::dkumar(x, a, b)"),
)
