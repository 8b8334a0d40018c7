"""Every public call, class and method explains itself in `help()`, and its example gives what it shows."""

import doctest
import functools
import inspect
import re

import matplotlib
import matplotlib.pyplot as plt
import pytest

import thetahat as th
from thetahat.derivation.assessment import Assessment
from thetahat.families.from_scipy import ScipyDistribution
from thetahat.families.vectors import Categorical, Dirichlet, MultivariateNormal, VectorDistribution
from thetahat.fitting.assessment import CorrectedParams, CorrectedValue
from thetahat.fitting.compare import Comparison
from thetahat.fitting.fitted_distribution import FittedDistribution
from thetahat.fitting.lr_test import LikelihoodRatio
from thetahat.fitting.uncertainty import Estimate, Intervals
from thetahat.inference.curves import Profile, Region
from thetahat.inference.goodness import GoodnessOfFit
from thetahat.integrations.loss import Loss

NEED_AN_EXTRA = ["LikelihoodClassifier", "LikelihoodDensity", "LikelihoodRegressor", "PriorWarning"]
RESULTS = [Assessment, Comparison, LikelihoodRatio, Loss, ScipyDistribution, VectorDistribution]
RESULTS += [CorrectedParams, CorrectedValue, Estimate, GoodnessOfFit, Intervals, Profile, Region]
SAME_METHODS = [
    Categorical,
    Dirichlet,
    FittedDistribution,
    MultivariateNormal,
]  # as a base class, which has the example
# The package's other modules use these, and the manual does not offer them.
INTERNAL = {"DataError.renumbered", "Derivation.stop", "Derivation.withhold", "Fit.deferred"}
NAMES_ARE_THE_USERS = {"dist", "Assessment.at"}  # which take a family's parameters as keywords


def members(cls):
    """Those that a class defines itself, without the ones that scikit-learn adds."""
    for name in vars(cls):
        is_public = not name.startswith("_") or name == "__call__"
        if is_public and not name.endswith("_request") and f"{cls.__name__}.{name}" not in INTERNAL:
            yield f"{cls.__name__}.{name}", getattr(cls, name)


TOP = {name: getattr(th, name) for name in [*th.__all__, *NEED_AN_EXTRA]} | {cls.__name__: cls for cls in RESULTS}
MEMBERS = dict(pair for cls in [*filter(inspect.isclass, TOP.values()), *SAME_METHODS] for pair in members(cls))
PROPERTIES = {name: one for name, one in MEMBERS.items() if isinstance(one, property | functools.cached_property)}
METHODS = {name: one for name, one in MEMBERS.items() if inspect.isfunction(one) or inspect.ismethod(one)}
PUBLIC = TOP | METHODS


def section(text, heading):
    """The lines under a numpydoc heading."""
    found = re.search(rf"^{heading}\n-{{{len(heading)}}}\n(.*?)(?=^\w+\n---|\Z)", text, re.DOTALL | re.MULTILINE)
    return found[1].splitlines() if found else []


def documented(text, heading):
    entries = [line.split(" : ")[0] for line in section(text, heading) if line and not line.startswith(" ")]
    return [name.lstrip("*") for entry in entries for name in entry.split(", ")]


def arguments(public):
    """Of a call, or of a class that users make. A class that is only ever returned lists its attributes instead."""
    if inspect.isclass(public):
        if not section(inspect.getdoc(public), "Parameters"):
            return []
        public = public.__init__
    return [one for one in inspect.signature(public).parameters.values() if one.name != "self"]


@pytest.mark.parametrize("name", PUBLIC)
def test_help_gives_every_argument_the_result_and_an_example(name):
    public, text = PUBLIC[name], inspect.getdoc(PUBLIC[name]) or ""
    assert documented(text, "Parameters") == [one.name for one in arguments(public)]
    assert any(line.startswith(">>> ") for line in section(text, "Examples"))
    if not inspect.isclass(public):
        assert section(text, "Returns") or inspect.signature(public).return_annotation in (None, "None")
    elif not issubclass(public, Exception):
        assert section(text, "Parameters") or section(text, "Attributes")


@pytest.mark.parametrize("name", PUBLIC)
def test_a_signature_says_what_is_accepted(name):
    for one in arguments(PUBLIC[name]):
        assert str(one.annotation).removeprefix("typing.") not in ("Any", str(one.empty)), one
        assert one.kind is not one.VAR_KEYWORD or name in NAMES_ARE_THE_USERS


def test_every_property_is_described():
    assert [name for name, one in PROPERTIES.items() if not one.__doc__] == []


# An inherited docstring is run once.
@pytest.mark.parametrize("name", {inspect.getdoc(one): name for name, one in reversed(PUBLIC.items())}.values())
def test_the_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    differences = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=differences.append)
    plt.close("all")
    assert result.attempted and not result.failed, "".join(differences)
