"""SciPy's families that are built-in ones under other names: as priors, in regressions, and as newer classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import thetahat as th
from thetahat.families.from_scipy import ScipyFamily, thawed
from thetahat.families.twins import TWINS

rng = np.random.default_rng(0)
X = rng.normal(size=60)
DATA = {"x": X, "y": np.exp(0.3 * X) * rng.gamma(4, size=60)}


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_has_scipys_density(name):
    generator, twin = getattr(stats, name), TWINS[name]
    usual = {"n": 7, "p": 0.3, "loc": 0.4, "scale": 1.7, "b": 2.2, "d": 1.9}
    values = {key: twin.held.get(key, usual.get(key, 0.6)) for key in ScipyFamily(generator).params}
    theirs = th.dist(generator, **values)
    ours, points = thawed(theirs), theirs.ppf([0.1, 0.5, 0.9])
    assert ours.family.built_in == twin.name
    assert_allclose(ours.logpdf(points), theirs.logpdf(points), rtol=1e-10)
    # A name that both have must mean the same, since `fixed` goes by name. A modelled mean cannot be fixed.
    shared = values.keys() & th.dist(twin.name, **ours.params).params.keys() - ({"mu"} if name == "invgauss" else set())
    assert all(ours.params[key] == values[key] for key in shared)


def test_a_shifted_family_takes_covariates_once_its_shift_is_held():
    with pytest.raises(th.DataError, match=r"free loc.*'gamma'"):
        th.regress("y ~ x", DATA, stats.gamma)
    with pytest.raises(th.DataError, match="free loc"):
        th.regress("y ~ x", DATA, stats.gamma, fixed={"loc": -1})
    assert th.regress("y ~ x", DATA, stats.gamma, fixed={"loc": 0}).params == th.regress("y ~ x", DATA, "gamma").params


def test_a_family_that_only_looks_like_a_twin_is_refused():
    class Skewed(type(stats.norm)):
        pass

    for family in (stats.gumbel_l, stats.geom, Skewed(name="norm"), type(stats.norm)(a=0, name="norm")):
        with pytest.raises(th.DataError, match="equals no built-in family"):
            th.regress("y ~ x", DATA, family)


def test_newer_classes_are_families_and_their_instances_are_priors():
    y = DATA["y"]
    assert th.fit(y, stats.Normal).params == pytest.approx({"mu": y.mean(), "sigma": y.std()})
    assert th.fit(y, stats.Uniform).params == {"low": y.min(), "high": y.max()}
    for prior, precision in ((stats.Normal(mu=0, sigma=0.5), 4), (stats.Normal(), 1)):
        fit = th.fit(y, stats.Normal, fixed={"sigma": 1}, prior=prior)
        assert fit.params["mu"] == pytest.approx(y.sum() / (len(y) + precision))
    with pytest.raises(th.DataError, match="make_distribution"):
        th.fit(y, stats.make_distribution(stats.gamma))
    with pytest.raises(th.DataError, match="one number"):
        th.fit(y, "normal", prior={"mu": stats.Normal(mu=[0, 1], sigma=1)})


def test_a_prior_without_a_formula_is_refused_with_the_reason():
    with pytest.raises(th.DataError, match="equals no built-in distribution"):
        th.regress("y ~ x", DATA, prior=stats.hypsecant())


def test_a_loss_takes_a_scipy_prior():
    ours, theirs = (th.loss("poisson", prior=one) for one in (th.dist("normal", mu=0, sigma=2), stats.norm(0, 2)))
    arguments = np.array([1.0, 2]), np.zeros(2)
    assert theirs(*arguments, coefficients=np.ones(3)) == ours(*arguments, coefficients=np.ones(3))
