"""Maximum likelihood and MAP estimation that returns a verified maximum or says why there is none."""

import importlib
from typing import TYPE_CHECKING, Any

from thetahat.errors import ConvergenceError, DataError, MissingDataWarning, NoMaximumError, ThetahatError

__version__ = "0.2.0"

if TYPE_CHECKING:
    from thetahat.derivation.derive import derive as derive
    from thetahat.derivation.result import Derivation as Derivation
    from thetahat.families.distribution import Distribution as Distribution
    from thetahat.families.own.declare import family as family
    from thetahat.fitting.catalogue import family_table as family_table
    from thetahat.fitting.compare import compare as compare
    from thetahat.fitting.fit import dist as dist
    from thetahat.fitting.fit import fit as fit
    from thetahat.fitting.groups import fit_groups as fit_groups
    from thetahat.fitting.lr_test import lr_test as lr_test
    from thetahat.fitting.numerical import maximize as maximize
    from thetahat.fitting.regress import regress as regress
    from thetahat.fitting.regress import regress_xy as regress_xy
    from thetahat.fitting.result import Fit as Fit
    from thetahat.inputs.columns import Censored as Censored
    from thetahat.integrations.loss import loss as loss
    from thetahat.integrations.sklearn import LikelihoodClassifier as LikelihoodClassifier
    from thetahat.integrations.sklearn import LikelihoodDensity as LikelihoodDensity
    from thetahat.integrations.sklearn import LikelihoodRegressor as LikelihoodRegressor
    from thetahat.integrations.sklearn import PriorWarning as PriorWarning
    from thetahat.io.storage.loading import load as load
    from thetahat.report.table import Table as Table
    from thetahat.simulation.designs import design as design
    from thetahat.simulation.estimator import estimator as estimator
    from thetahat.simulation.result import Study as Study
    from thetahat.simulation.study import HeavyTailWarning as HeavyTailWarning
    from thetahat.simulation.study import study as study

# Each name is imported on first use, so that a program pays only for the features it calls.
_HOMES = {
    "Censored": "inputs.columns",
    "Derivation": "derivation.result",
    "Distribution": "families.distribution",
    "Fit": "fitting.result",
    "HeavyTailWarning": "simulation.study",
    "Study": "simulation.result",
    "Table": "report.table",
    "compare": "fitting.compare",
    "derive": "derivation.derive",
    "design": "simulation.designs",
    "dist": "fitting.fit",
    "estimator": "simulation.estimator",
    "family": "families.own.declare",
    "family_table": "fitting.catalogue",
    "fit": "fitting.fit",
    "fit_groups": "fitting.groups",
    "load": "io.storage.loading",
    "loss": "integrations.loss",
    "lr_test": "fitting.lr_test",
    "maximize": "fitting.numerical",
    "regress": "fitting.regress",
    "regress_xy": "fitting.regress",
    "study": "simulation.study",
}

__all__ = ["ConvergenceError", "DataError", "MissingDataWarning", "NoMaximumError", "ThetahatError"]
__all__ += _HOMES
# These need an extra, so `from thetahat import *` leaves them out.
_HOMES |= dict.fromkeys(
    ("LikelihoodClassifier", "LikelihoodDensity", "LikelihoodRegressor", "PriorWarning"), "integrations.sklearn"
)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'thetahat' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"thetahat.{_HOMES[name]}"), name)
    return globals()[name]


def _restore(form: dict[str, Any]) -> Any:
    """What every pickle of a fit, a family or a distribution calls. Its name and home must never change."""
    from thetahat.io.storage.restore import restored

    return restored(form)


def __dir__() -> list[str]:
    return sorted(__all__)
