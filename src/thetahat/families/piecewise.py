"""Smooth functions that are costly to evaluate, as polynomials on equal cells. Each cell's error is checked."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

# From (n,) points to the (functions, n) values there, and the error allowed in each.
Sampler = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Piecewise:
    """Polynomials of `terms` terms from low to high. A cell is trusted if the next two terms are within the error."""

    def __init__(self, sample: Sampler, low: float, high: float, cells: int, terms: int) -> None:
        nodes, width = chebyshev.chebpts2(terms + 2), (high - low) / cells
        points = low + width * (np.arange(cells)[:, None] + (nodes + 1) / 2)
        values, allowed = (found.reshape(-1, *points.shape) for found in sample(points.ravel()))
        first = values[:, :, :1]  # taken out, so that the series is not rounded to the size of the values
        series = (values - first) @ np.linalg.inv(chebyshev.chebvander(nodes, terms + 1)).T
        sound = (np.abs(series[:, :, terms:]).sum(axis=2) <= allowed.min(axis=2)).all(axis=0)
        # In powers of the place in the cell, from 0 to 1.
        to_powers = np.linalg.solve(np.vander((nodes[:terms] + 1) / 2), chebyshev.chebvander(nodes[:terms], terms - 1))
        powers = series[:, :, :terms] @ to_powers.T
        powers[:, :, -1:] += first
        self._powers = np.full((terms, cells + 2, len(values)), np.nan)  # with a cell of NaN at each end
        self._powers[:, 1:-1] = np.where(sound[:, None], powers.T, np.nan)
        self._low, self._width = low - width, width

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(functions, n) values, which are NaN outside the trusted cells."""
        place = (points - self._low) * (1 / self._width)
        cell = place.astype(np.intp)
        place -= cell
        total = self._powers[0].take(cell, axis=0, mode="clip")
        place = place[:, None].repeat(total.shape[1], axis=1)
        for powers in self._powers[1:]:
            total *= place
            total += powers.take(cell, axis=0, mode="clip")
        return total.T
