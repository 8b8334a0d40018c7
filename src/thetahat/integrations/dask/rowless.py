"""What a model says when asked for rows that are spread over partitions."""

from typing import Any, NoReturn

import numpy as np

from thetahat.errors import DataError
from thetahat.fitting.result import Fit
from thetahat.likelihood.model import Model, Objective

_WAY_FORWARD = "If the rows fit in memory, call .compute() on them first; if not, fit a sample of them for this."


def cannot(what: str) -> DataError:
    return DataError(f"{what} needs the rows themselves, and a fit of Dask data gathers only sums. {_WAY_FORWARD}")


def unpickled(*_: Any) -> NoReturn:
    raise DataError("This needs another pass over the data, and a pickled fit of Dask data keeps none. Fit again.")


class Remembering:
    """An objective that can keep its jets at one point. Pickled, it keeps nothing else."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._kept: tuple[np.ndarray, np.ndarray] = np.empty(0), np.empty(0)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "objective": unpickled}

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

    @property
    def rows(self) -> int:
        return 1 << 40  # a pass is dear whatever its size, so intervals are Wald unless that would mislead

    @property
    def sample(self) -> Any:  # type: ignore[override]
        raise cannot("This")

    @property
    def has_data(self) -> bool:
        return getattr(self.likelihood, "objective", None) is not unpickled

    def require_rows(self, what: str) -> None:
        raise cannot(what)

    def scores(self, *_: Any) -> NoReturn:
        raise cannot("A robust standard error")

    def observed(self, *_: Any) -> NoReturn:
        raise cannot("A test of fit")

    def simulations(self, *_: Any) -> NoReturn:
        raise cannot("A bootstrap, a bias correction or the expected information")

    def resamples(self, *_: Any) -> NoReturn:
        raise cannot("A bootstrap")

    def tangent(self, *_: Any) -> None:
        return None

    def row_law(self, *_: Any) -> None:
        return None
