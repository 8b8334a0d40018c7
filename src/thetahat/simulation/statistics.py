"""Estimators that are not fits: statistics written as text, and the user's own functions."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.kernels.arrays import NUMPY, ArrayProgram
from thetahat.simulation.outcomes import Method, Outcome
from thetahat.simulation.scenes import Batch, Scene
from thetahat.symbolic.statistic import REDUCTIONS, parse_statistic


def _median(values: np.ndarray) -> np.ndarray:
    """By NumPy's vectorised sort, which is several times quicker than the selection in np.median."""
    ordered, n = np.array(values, order="C"), values.shape[-1]
    ordered.sort()
    middle = ordered[:, (n - 1) // 2] / 2 + ordered[:, n // 2] / 2
    return np.where(np.isnan(ordered[:, -1]), np.nan, middle)[:, None]


@functools.lru_cache(maxsize=256)
def _program(text: str, has_trials: bool) -> ArrayProgram:
    formula = parse_statistic(text, ["trials"] * has_trials)
    return ArrayProgram([formula], ["x", "n", "trials"], {**NUMPY, REDUCTIONS["median"].name: _median})


class Statistic(Method):
    def __init__(self, name: str, text: str, scene: Scene) -> None:
        self.text, self.has_trials = text, np.isscalar(scene.trials)
        _program(text, self.has_trials)
        if isinstance(scene.family, str) or scene.noise is not None:
            raise DataError(f"{name!r} is text, which makes one number from a sample of numbers. Use a function here.")

    def __call__(self, batch: Batch, intervals: int, rng: np.random.Generator) -> Outcome:
        count, n = batch.x.shape
        trials = np.float64(batch.trials if self.has_trials else 1)
        (values,) = _program(self.text, self.has_trials).run(np.asarray(batch.x, dtype=float), np.float64(n), trials)
        return Outcome(np.broadcast_to(values, (count, 1)).T, np.empty((2, 1, 0)))


class Function(Method):
    """It is given a copy of each sample, or of many if it takes `axis`, and `event` and `rng` if it takes those."""

    def __init__(self, name: str, function: Callable[..., Any], scene: Scene) -> None:
        self.name, self.function, self.points = name, function, len(scene.values)
        self.whole = scene.discrete and not scene.censoring
        wanted: Mapping[str, Any] = {}
        with contextlib.suppress(TypeError, ValueError):  # some built-in functions have no signature
            wanted = inspect.signature(function).parameters
        self.takes = wanted.keys() & {"axis", "event", "rng"}
        self.piece = 1 << 30 if "axis" in self.takes else 256

    def _copies(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | None]:
        """The samples, and their masks of exact values if those are wanted, for the function to alter as it likes."""
        x = np.array(batch.x, np.int64 if self.whole else None, order="C")
        if "event" not in self.takes:
            return x, None
        return x, np.ones(x.shape, dtype=bool) if batch.side is None else batch.side == 0

    def _numbers(self, result: Any, count: int) -> np.ndarray:
        """(points, count). None and masked values are failures, like NaN."""
        with contextlib.suppress(TypeError, ValueError):
            if result is None and count == 1:
                return np.full((self.points, 1), np.nan)
            array = np.ma.asarray(result)
            if array.dtype.kind in "biufO" and (count == 1 or array.shape[:1] == (count,)):
                return np.ma.filled(array.astype(float), np.nan).reshape(count, self.points).T
        wanted = "one number" if self.points == 1 else f"{self.points} predictions"
        got = f"an array of shape {result.shape}" if isinstance(result, np.ndarray) else repr(result)[:80]
        raise DataError(f"{self.name!r} must return {wanted} for each sample, but from {count} it returned {got}.")

    def __call__(self, batch: Batch, intervals: int, rng: np.random.Generator) -> Outcome:
        count, are_vectors = len(batch.x), batch.x.ndim > 2
        function = functools.partial(self.function, rng=rng) if "rng" in self.takes else self.function

        def call(x: np.ndarray, event: np.ndarray | None) -> Any:
            return function(x) if event is None else function(x, event=event)

        if "axis" in self.takes:
            function = functools.partial(function, axis=1 if are_vectors else -1)
            try:
                result = call(*self._copies(batch))
            except Exception:  # one at a time, below, only the replicates at fault fail
                function = functools.partial(function, axis=0 if are_vectors else -1)
            else:
                return Outcome(self._numbers(result, count), np.empty((2, self.points, 0)))
        outcome, (samples, events) = Outcome.blank(self.points, count), self._copies(batch)
        for i, x in enumerate(samples):
            try:
                result = call(x, None if events is None else events[i])
            except Exception as error:
                outcome.fail(type(error).__name__, error)
            else:
                if isinstance(result, float) and self.points == 1:
                    outcome.values[0, i] = result
                else:
                    outcome.values[:, i : i + 1] = self._numbers(result, 1)
        return outcome
