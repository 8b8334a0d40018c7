"""What a model says when asked for rows that are spread over partitions."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np

from thetahat.errors import DataError
from thetahat.fitting.result import Fit
from thetahat.likelihood.model import Model, Objective
from thetahat.likelihood.scores import RemoteScores

_WAY_FORWARD = "If the rows fit in memory, call .compute() on them first; if not, fit a sample of them for this."


def cannot(what: str) -> DataError:
    return DataError(f"{what} needs the rows themselves, and a fit of Dask data gathers only sums. {_WAY_FORWARD}")


class Remembering:
    """An objective that can keep its jets at one point."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._kept: tuple[np.ndarray, np.ndarray] = np.empty(0), np.empty(0)

    def __call__(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        return self._kept[1].copy() if np.array_equal(theta, self._kept[0]) else self.objective(theta, which)

    def keep_for_intervals(self, fit: Fit) -> Fit:
        """Wald intervals look at the slopes where a parameter has no variance, and printing must make no pass."""
        if not np.isfinite(list(fit.se.values())).all():
            with np.errstate(all="ignore"):
                self._kept = fit.estimates.theta, self.objective(fit.estimates.theta, np.zeros(1, dtype=np.int64))
        return fit


class Rowless(Model):
    """Comes first among a model's bases."""

    remote_scores: Callable[[np.ndarray], RemoteScores] | None = None  # at (k,) coordinates, if the rows can be read

    def cannot(self, what: str) -> DataError:
        return cannot(what)

    def __reduce__(self) -> NoReturn:
        raise self.cannot("Work in another process")

    def __copy__(self) -> Self:
        vars(other := object.__new__(type(self))).update(vars(self))
        return other

    @property
    def rows(self) -> int:
        return 1 << 40  # a pass is dear whatever its size, so intervals are Wald unless that would mislead

    @property
    def sample(self) -> Any:  # type: ignore[override]
        raise self.cannot("This")

    def require_rows(self, what: str) -> None:
        raise self.cannot(what)

    def scores(self, theta: np.ndarray) -> RemoteScores:
        if self.remote_scores is None:
            raise self.cannot("A robust standard error")
        return self.remote_scores(theta)

    def observed(self, *_: Any) -> NoReturn:
        raise self.cannot("A test of fit")

    def simulations(self, *_: Any) -> NoReturn:
        raise self.cannot("A bootstrap, a bias correction or the expected information")

    def resamples(self, *_: Any) -> NoReturn:
        raise self.cannot("A bootstrap")

    def tangent(self, *_: Any) -> None:
        return None

    def row_law(self, *_: Any) -> None:
        return None
