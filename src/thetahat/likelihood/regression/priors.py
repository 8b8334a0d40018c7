"""Priors on coefficients. Each acts on one coordinate, except a softmax's prior on every class."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError, unknown
from thetahat.families.base import REAL, Domain, Family
from thetahat.families.distribution import Distribution
from thetahat.kernels.arrays import ArrayProgram
from thetahat.likelihood.priors import checked_prior, log_prior
from thetahat.likelihood.regression.class_prior import ClassPrior
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.expr import Expr, symbol

EVERY_SLOPE = "every slope"
_U = symbol("u")

# Coordinates that share a prior. Those of a `ClassPrior` are a table, and any others a vector.
Groups = Sequence[tuple[np.ndarray, Distribution]]


def prior_groups(
    prior: Any, names: Sequence[str], slopes: np.ndarray, fixed: Mapping[str, float], classes: int = 0
) -> tuple[dict[str, Distribution], Groups]:
    """The priors as users see them, and by coordinate. A lone distribution is for every slope that is not fixed.

    In a softmax of three `classes` or more it is for every class's own slopes, the first's too. But to fix a contrast
    or give it a prior by name is to single out the first class, so the rest of that column is taken as contrasts too.
    """
    if prior is None:
        return {}, []
    given = prior if isinstance(prior, Mapping) else {EVERY_SLOPE: prior}
    named = {name: checked_prior(name, one) for name, one in given.items()}
    places = {name: j for j, name in enumerate(names)} if fixed or isinstance(prior, Mapping) else {}
    rest, groups = slopes.copy(), []
    rest[[places[name] for name in [*fixed, *named] if name in places]] = False
    for name, one in named.items():
        if name in fixed:
            raise DataError(f"{name} is fixed, so it cannot have a prior too.")
        if name not in places and name != EVERY_SLOPE:
            raise unknown("coefficient", name, names)
        if name in places:
            groups.append((np.array([places[name]]), one))
            continue
        if classes > 2:
            table = np.arange(len(names)).reshape(classes - 1, -1)
            whole_columns = table[:, rest[table].all(axis=0)]
            groups.append((whole_columns, one))
            rest[whole_columns] = False
        groups.append((np.flatnonzero(rest), one))
    return named, [group for group in groups if group[0].size]


def single_priors(groups: Groups) -> Groups:
    """The groups whose prior is that of each coefficient as reported."""
    return [(places, prior) for places, prior in groups if places.ndim == 1]


@functools.lru_cache(maxsize=256)
def _program(family: Family, params: tuple[tuple[str, float], ...], value: Expr) -> ArrayProgram:
    return ArrayProgram(jet(log_prior(Distribution(family, dict(params)), value), ["u"]), ["u"])


class Penalty:
    """The sum of the log-priors. Coordinate j is `scale[j]` times a coefficient, or is that of `domains[j]`.

    The Laplace priors make up the sharp part, -sum(l1 * |theta - corner|). All the rest is the smooth part,
    but for `classes`, a softmax's prior on every class.
    """

    def __init__(self, groups: Groups, scale: np.ndarray, domains: Mapping[int, Domain]) -> None:
        self.l1, self.corner, self._scale, self._constant = np.zeros(len(scale)), np.zeros(len(scale)), scale, 0.0
        self._smooth: list[tuple[np.ndarray, ArrayProgram]] = []
        self._groups, self._domains = groups, domains
        self.classes: ClassPrior | None = None
        for places, prior in groups:
            if places.ndim == 2:
                program = _program(prior.family, tuple(prior.params.items()), _U)
                self.classes = ClassPrior(places, prior, program, scale[places[0]])
                continue
            value = domains.get(int(places[0]), REAL).natural(_U)
            if prior.family.built_in == "laplace" and value is _U:
                self.l1[places] = 1 / (prior.params["scale"] * scale[places])
                self.corner[places] = prior.params["loc"] * scale[places]
                self._constant -= len(places) * np.log(2 * prior.params["scale"])
            else:
                self._smooth.append((places, _program(prior.family, tuple(prior.params.items()), value)))

    @property
    def has_corners(self) -> bool:
        return bool(self.l1.any() or (self.classes and self.classes.has_corners))

    def on_corner(self, theta: np.ndarray) -> np.ndarray:
        """Which coordinates the corner of a prior holds."""
        held = (self.l1 > 0) & (theta == self.corner)
        if self.classes:
            held[..., self.classes.places] = self.classes.held(theta)
        return held

    def by_own_slopes(self, own_places: np.ndarray) -> Penalty:
        """The same penalty in the coordinates of `OwnPasses`, where every prior acts on one coordinate."""
        assert self.classes
        groups = [*single_priors(self._groups), (own_places.ravel(), self.classes.prior)]
        return Penalty(groups, np.append(self._scale, self.classes.scale), self._domains)

    def smooth(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At (m, k) coordinates: the values, the gradients and the diagonals of the Hessians."""
        values, slopes, bends = np.full(len(theta), self._constant), np.zeros(theta.shape), np.zeros(theta.shape)
        with np.errstate(all="ignore"):
            for places, program in self._smooth:
                scale = self._scale[places]
                value, slope, bend = program.run(theta[:, places] / scale)
                values += np.broadcast_to(value, (len(theta), len(places))).sum(axis=1)
                slopes[:, places], bends[:, places] = slope / scale, bend / scale / scale
        return values, slopes, bends

    def curvature(self, theta: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
        """What multiplies a vector by the Hessian at (k,) coordinates, and its diagonal."""
        diagonal = self.smooth(theta[None])[2][0]
        if self.classes is None:
            return diagonal.__mul__, diagonal
        places, shared = self.classes.places, self.classes.jets(theta[None])
        diagonal[places] = shared.diagonal()[0]

        def times(vector: np.ndarray) -> np.ndarray:
            product = diagonal * vector
            product[places] = shared.times(vector[None, places])[0]
            return product

        return times, diagonal

    def add(self, jets: np.ndarray, theta: np.ndarray, kept: Any = slice(None), sharp_slope: bool = True) -> np.ndarray:
        """Add the penalty at full coordinates to jets that are by the `kept` ones, with or without Hessians."""
        values, slopes, bends = self.smooth(theta)
        gap = theta - self.corner
        slopes = (slopes - self.l1 * np.sign(gap) if sharp_slope else slopes)[:, kept]
        k = slopes.shape[1]
        jets[:, 0] += values - np.abs(gap) @ self.l1
        jets[:, 1 : 1 + k] += slopes
        if jets.shape[1] > 1 + k:
            jets[:, 1 + k :: k + 1] += bends[:, kept]
        if self.classes:  # never with coordinates left out: such an ascent goes `by_own_slopes`
            places, shared = self.classes.places, self.classes.jets(theta)
            jets[:, 0] += shared.value
            jets[:, 1 + places] += shared.gradient
            if jets.shape[1] > 1 + k:
                jets[:, 1 + k + k * places[:, None] + places] += shared.hessians()
        return jets
