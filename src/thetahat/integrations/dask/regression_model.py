"""The model of a regression whose rows are spread over partitions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from thetahat.integrations.dask.partitions import Partition, Partitions
from thetahat.integrations.dask.pilot import sample_witnesses
from thetahat.integrations.dask.regression_rows import Recipe, Rows
from thetahat.integrations.dask.rowless import Remembering, Rowless, cannot
from thetahat.likelihood.regression.design import Design
from thetahat.likelihood.regression.firth import penalty_slopes, with_firth
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.likelihood.regression.passes import Passes


def bounding(pilot: RegressionModel) -> RegressionModel:
    """The pilot's coordinates and bounds, on the few rows that settle those."""
    return RegressionModel(pilot.setting, pilot.passes.take(np.unique(sample_witnesses(pilot.sample))))


def _on_rows(work: Callable[..., Any], recipe: Recipe, designs: Any, args: Any, part: Partition) -> Any:
    return work(Rows(recipe, part.values).passes(designs), *args)


def _firth_slopes(passes: Passes, theta: np.ndarray, root: np.ndarray) -> np.ndarray:
    jet = np.zeros(1 + passes.k + passes.k**2)
    penalty_slopes(passes, theta, 0, root, jet, exact=False)  # the exact curvature is no sum over rows
    return jet


class SpreadPasses:
    """What the solvers ask of `Passes`."""

    def __init__(self, few: Passes, total: Callable[..., Any]) -> None:
        self.k, self.response, self._total = few.k, few.response, total

    @classmethod
    def over(cls, few: Passes, recipe: Recipe, partitions: Partitions, among: Iterable[int]) -> SpreadPasses:
        designs: tuple[Design, ...] = few.designs

        def total(work: Callable[..., Any], *args: Any) -> Any:
            return partitions.total(functools.partial(_on_rows, work, recipe, designs, args), among)

        return cls(few, total)

    def __call__(self, theta: np.ndarray, which: np.ndarray, order: int = 2) -> np.ndarray:
        return self._total(Passes.__call__, theta.copy(), which.copy(), order).copy()

    def add_firth_slopes(self, _: Any, theta: np.ndarray, sample: int, root: np.ndarray, jet: np.ndarray) -> None:
        jet += self._total(_firth_slopes, theta.copy(), root)

    def keeping(self, wanted: np.ndarray) -> tuple[SpreadPasses, np.ndarray]:
        """Reading a partition costs more than its columns do, so an L1 ascent keeps them all."""
        return self, np.ones(self.k, dtype=bool)

    def gradient_from(self, *_: Any) -> np.ndarray:
        """Only the slopes of columns left out are looked at, and there are none."""
        return np.zeros(self.k)


class SpreadRegression(Rowless, RegressionModel):  # type: ignore[override]
    """The coordinates and bounds of a model from `bounding`, with the likelihood of all the rows."""

    def __init__(self, few: RegressionModel, n: float, source: str, jets: Remembering, passes: SpreadPasses) -> None:
        vars(self).update({name: value for name, value in vars(few).items() if name != "sample"})
        self._few, self._jets, self._spread = few, jets, passes
        self.n, self.source, self.likelihood = np.array([n]), source, jets
        self.objective = self._objective if few.is_penalised else self.likelihood
        # The wide search runs on the pilot. Nor do the few rows say anything of interpolation.
        self.many_peaks = self.has_candidates = self.is_interpolating = False
        self.prior_centres = None

    def _likelihood(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        return self._jets(theta, which)

    @property
    def passes(self) -> Any:
        return self._spread

    @property
    def is_least_squares(self) -> bool:
        return self._few.is_least_squares

    def _objective(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        if self.penalty:
            return super()._objective(theta, which)
        return with_firth(self.passes, theta, which, self._spread.add_firth_slopes)

    def fitted_rows(self) -> NoReturn:
        raise cannot("A prediction or a residual for each fitted row")
