"""The wording that several layers share."""

import pytest

from thetahat.errors import unknown
from thetahat.families import NAMES
from thetahat.families.links import LINKS

CHOICES = [*NAMES, "mle", "moments", "firth", "profile", "wald", "bootstrap", "aic", "aicc", "Water Year"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[("wiebull", "weibull"), ("Weibul", "weibull"), ("poison", "poisson")],
        *[("bernouilli", "bernoulli"), ("MLE", "mle"), ("moment", "moments"), ("boot", "bootstrap")],
        *[
            ("frith", "firth"),
            ("water_yr", "Water Year"),
            ("gama", "gamma"),
            ("weibulll", "weibull"),
            ("student-t", "student_t"),
        ],
    ],
)
def test_a_misspelling_is_corrected(typed, meant):
    assert f"Did you mean {meant!r}?" in str(unknown("name", typed, CHOICES))


@pytest.mark.parametrize(
    "typed",
    [
        *("lmoments", "l-moments", "reml", "map", "mme", "pmle", "wild", "bootstrap-t", "probit", "waic", "qaicc"),
        *("logit", "quasipoisson", "loggamma", "logitnormal", "lognormal3", "gumbel_l", "multinomial"),
        *("beta_prime", "inverse_weibull", "truncnorm", "skew_t", "weibull2", "logistic_regression", "hypergeometric"),
    ],
)
def test_another_method_is_never_offered(typed):
    assert "Choose from" in str(unknown("name", typed, CHOICES))


def test_another_link_is_never_offered():
    assert "Choose from" in str(unknown("link", "loglog", LINKS))
