"""What a regression knows apart from its rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from thetahat.families.distribution import Distribution
from thetahat.families.links import Predictors
from thetahat.likelihood.regression.matrix import Matrix
from thetahat.likelihood.regression.priors import Groups


class Covariates(NamedTuple):
    """Rows to predict for: a matrix for each predictor that has a formula, and any offset and trials."""

    matrices: Sequence[Matrix]
    offset: np.ndarray | None
    trials: np.ndarray | None
    present: np.ndarray | None = None  # which of the user's rows these are, if some had a missing value
    indexes: Mapping[str, Any] | None = None  # the pandas indexes of new rows

    def matrix(self, predictor: int) -> Matrix:
        """Predictors may share one matrix, as the classes of a softmax do."""
        return self.matrices[predictor if len(self.matrices) > 1 else 0]


@dataclass(frozen=True, eq=False)
class Setting:
    """All of a regression but its rows."""

    title: str
    linking: Predictors | None  # None for softmax
    names: tuple[str, ...]
    fixed: Mapping[str, float]
    priors: Mapping[str, Distribution]
    groups: Groups
    firth: bool
    response: str  # its name
    labels: tuple[Any, ...]  # what the responses 0, 1, ... stand for, if they were labels
    read: Callable[..., Covariates]  # (new data, offset, trials)
    given_rows: int
    used_rows: np.ndarray | None  # their numbers among those given, unless all were used
