"""Chi-squared with df degrees of freedom, which need not be whole."""

from thetahat.families.base import POSITIVE, POSITIVE_LINE, Family, x
from thetahat.families.builtin import gamma as parent
from thetahat.families.facts import Printed
from thetahat.families.incomplete import gamma_tails
from thetahat.symbolic.expr import substitute, symbol
from thetahat.symbolic.functions import log

df = symbol("df")
family = Family(
    "chi_squared",
    {"df": POSITIVE},
    POSITIVE_LINE,
    log_density=substitute(parent.family.log_density, {"shape": df / 2, "rate": 0.5}),
    start=lambda s: {"df": s.mean},
    **gamma_tails(df / 2, log(x / df)).fields,
    sampler=lambda rng, size, df: rng.chisquare(df, size),
    moments=[df, 2 * df],
    scipy=lambda stats, df: stats.chi2(df),
    printed=Printed(density="x^(df/2 - 1) * exp(-x/2) / (2^(df/2) * gamma(df/2))", scipy="chi2(df)", r="dchisq(x, df)"),
    presumes_unit=True,
)
