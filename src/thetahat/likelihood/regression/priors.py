"""Priors on coefficients. Each acts on one coordinate, so its Hessian is a diagonal."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError, unknown
from thetahat.families.base import REAL, Domain, Family
from thetahat.families.distribution import Distribution
from thetahat.kernels.arrays import ArrayProgram
from thetahat.likelihood.priors import log_prior
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.expr import Expr, symbol

EVERY_SLOPE = "every slope"
_U = symbol("u")

Groups = Sequence[tuple[np.ndarray, Distribution]]  # coordinates that share a prior


def prior_groups(
    prior: Any, names: Sequence[str], slopes: np.ndarray, fixed: Mapping[str, float]
) -> tuple[dict[str, Distribution], Groups]:
    """The priors as users see them, and by coordinate. A lone distribution is for every slope that is not fixed."""
    if prior is None:
        return {}, []
    named = dict(prior) if isinstance(prior, Mapping) else {EVERY_SLOPE: prior}
    places = {name: j for j, name in enumerate(names)} if fixed or isinstance(prior, Mapping) else {}
    rest, groups = slopes.copy(), []
    rest[[places[name] for name in [*fixed, *named] if name in places]] = False
    for name, one in named.items():
        if not isinstance(one, Distribution) or one.family.support.discrete:
            raise DataError(f"The prior of {name} must be a continuous th.dist(...) of one number, not {one!r}.")
        if name in fixed:
            raise DataError(f"{name} is fixed, so it cannot have a prior too.")
        if name not in places and name != EVERY_SLOPE:
            raise unknown("coefficient", name, names)
        groups.append((np.array([places[name]]) if name in places else np.flatnonzero(rest), one))
    return named, [group for group in groups if len(group[0])]


@functools.lru_cache(maxsize=256)
def _program(family: Family, params: tuple[tuple[str, float], ...], value: Expr) -> ArrayProgram:
    return ArrayProgram(jet(log_prior(Distribution(family, dict(params)), value), ["u"]), ["u"])


class Penalty:
    """The sum of the log-priors. Coordinate j is `scale[j]` times a coefficient, or is that of `domains[j]`.

    The Laplace priors make up the sharp part, -sum(l1 * |theta - corner|). All the rest is the smooth part.
    """

    def __init__(self, groups: Groups, scale: np.ndarray, domains: Mapping[int, Domain]) -> None:
        self.l1, self.corner, self._scale, self._constant = np.zeros(len(scale)), np.zeros(len(scale)), scale, 0.0
        self._smooth: list[tuple[np.ndarray, ArrayProgram]] = []
        for places, prior in groups:
            value = domains.get(int(places[0]), REAL).natural(_U)
            if prior.family.built_in == "laplace" and value is _U:
                self.l1[places] = 1 / (prior.params["scale"] * scale[places])
                self.corner[places] = prior.params["loc"] * scale[places]
                self._constant -= len(places) * np.log(2 * prior.params["scale"])
            else:
                self._smooth.append((places, _program(prior.family, tuple(prior.params.items()), value)))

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
        return jets
