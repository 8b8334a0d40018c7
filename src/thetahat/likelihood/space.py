"""The coordinates in which the solver moves a family's parameters."""

import functools
import math
from typing import Any

import numpy as np

from thetahat.families.base import Family
from thetahat.kernels.arrays import ArrayProgram
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import Expr, substitute, symbol


def _apply(program: ArrayProgram, table: np.ndarray) -> np.ndarray:
    """Run a program on the columns of the last axis."""
    return program.on_rows(table.reshape(math.prod(table.shape[:-1]), table.shape[-1])).reshape(table.shape)


class Space:
    """Each parameter has its own coordinate, whose symbol carries the parameter's name."""

    def __init__(self, family: Family) -> None:
        self.names = tuple(family.params)
        domains = list(family.params.values())
        self._links = {name: domain.natural(symbol(name)) for name, domain in family.params.items()}
        self._natural = ArrayProgram(list(self._links.values()), self.names)
        self._slopes = ArrayProgram([derivative(link, name) for name, link in self._links.items()], self.names)
        self._coordinates = ArrayProgram([d.coordinate(symbol(n)) for n, d in family.params.items()], self.names)
        self.unitless = np.array([float(domain.unitless) for domain in domains])
        self.ranges = np.array([[d.low for d in domains], [d.high for d in domains]], dtype=float)
        self.range_coordinates = self.coordinates(self.ranges)

    def linked(self, formula: Expr) -> Expr:
        """A formula in the parameters as one in the coordinates."""
        return substitute(formula, self._links)

    def natural(self, theta: np.ndarray) -> np.ndarray:
        return _apply(self._natural, theta)

    def slopes(self, theta: np.ndarray) -> np.ndarray:
        """The derivative of each parameter by its coordinate."""
        return _apply(self._slopes, theta)

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        return _apply(self._coordinates, values)

    def by_name(self, table: np.ndarray) -> dict[str, Any]:
        return dict(zip(self.names, np.moveaxis(table, -1, 0), strict=True))


space_of = functools.lru_cache(maxsize=256)(Space)
