"""Means and central moments that merge block by block, without cancelling at any offset or overflowing in any unit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    """Arrays of one shape. `sums[k]` is the sum of ((value - mean) / unit) ** (k + 2), for k from 0 to 2."""

    size: np.ndarray
    mean: np.ndarray
    unit: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Moments:
        """Of the finite values along the last axis."""
        total, size, finite = values.sum(axis=-1), np.full(values.shape[:-1], values.shape[-1]), None
        if not np.isfinite(total).all():
            finite = np.isfinite(values)
            total, size = np.where(finite, values, 0).sum(axis=-1), finite.sum(axis=-1)
        mean = total / np.maximum(size, 1)
        gaps = values - mean[..., None]
        if finite is not None:
            gaps[~finite] = 0
        unit = np.maximum(np.maximum(gaps.max(axis=-1), -gaps.min(axis=-1)), np.finfo(float).tiny)
        gaps *= 1 / unit[..., None]
        squares = gaps * gaps
        # einsum, because how BLAS rounds a dot product depends on its threads.
        sums = [np.einsum("...i,...i", *pair) for pair in ((gaps, gaps), (squares, gaps), (squares, squares))]
        return cls(size, mean, unit, np.array(sums))

    @classmethod
    def merged(cls, parts: Sequence[Moments]) -> Moments:
        """Of all the parts' values together."""
        sizes, means, units, sums = (np.stack(field, axis=-1) for field in zip(*parts, strict=True))
        size = sizes.sum(axis=-1)
        origin = np.take_along_axis(means, sizes.argmax(axis=-1, keepdims=True), axis=-1)
        mean = origin[..., 0] + ((means - origin) * (sizes / np.maximum(size, 1)[..., None])).sum(axis=-1)
        gaps = (means - mean[..., None]) * (sizes > 0)
        unit = np.maximum(units, np.abs(gaps)).max(axis=-1, keepdims=True)
        second, third, fourth = (own * (units / unit) ** (k + 2) for k, own in enumerate(sums))
        shift = gaps / unit
        moved = sizes * shift * shift
        about_mean = [
            second + moved,
            third + shift * (3 * second + moved),
            fourth + shift * (4 * third + shift * (6 * second + moved)),
        ]
        return cls(size, mean, unit[..., 0], np.sum(about_mean, axis=-1))

    @property
    def average(self) -> np.ndarray:
        return np.where(self.size > 0, self.mean, np.nan)

    @property
    def variance(self) -> np.ndarray:
        """With the divisor `size`, so that it and the squared mean add up to the mean square."""
        return self.sums[0] / self.size * self.unit * self.unit

    def _error(self, spread: np.ndarray) -> np.ndarray:
        return np.where(self.size > 1, np.sqrt(np.maximum(spread, 0) / (self.size - 1)), np.nan)

    @property
    def mean_error(self) -> np.ndarray:
        return self._error(self.sums[0] / self.size) * self.unit

    @property
    def variance_error(self) -> np.ndarray:
        second, _, fourth = self.sums / self.size
        return self._error(fourth - second * second) * self.unit * self.unit

    @property
    def square_error(self) -> np.ndarray:
        """The standard error of the mean square."""
        (second, third, fourth), whole = self.sums / self.size, np.maximum(self.unit, np.abs(self.mean))
        unit, mean = self.unit / whole, self.mean / whole
        spread = unit * unit * (fourth - second * second) + 4 * mean * (unit * third + mean * second)
        return self._error(spread) * self.unit * whole
