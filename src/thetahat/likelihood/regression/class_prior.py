"""A softmax's prior on every class's own slopes, so that no class is special for being the first.

The likelihood sees only the *contrasts*, each class's slopes less the first class's, and those are the coordinates.
The first class's own slopes, the *shifts*, matter to the prior alone, which sets each to its most probable value.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from thetahat.families.distribution import Distribution
from thetahat.kernels.arrays import ArrayProgram
from thetahat.likelihood.model import unpack
from thetahat.likelihood.priors import typical
from thetahat.likelihood.regression.passes import Passes

_MOST_STARTS = 9  # of the search for a shift
_MOST_STEPS = 200
_STIFFNESS = 1e-6  # given to a shift that the prior does not curve, as a share of the first class's information


class ClassJets(NamedTuple):
    """The log-prior and its derivatives. Arrays are (m, classes after the first, columns), but for the (m,) value.

    Among one column's contrasts the Hessian is diag(curvature) - outer(lever, pull) - outer(pull, lever).
    """

    value: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray
    lever: np.ndarray  # how far the shift falls as each contrast grows
    pull: np.ndarray

    def hessians(self) -> np.ndarray:
        """(m, classes, classes, columns)."""
        cross = self.lever[:, :, None] * self.pull[:, None]
        diagonal = np.eye(self.lever.shape[1])[:, :, None] * self.curvature[:, None]
        return diagonal - cross - cross.swapaxes(1, 2)

    def diagonal(self) -> np.ndarray:
        return self.curvature - 2 * self.lever * self.pull

    def times(self, moves: np.ndarray) -> np.ndarray:
        """The Hessian times changes of the contrasts."""
        along_lever = (self.lever * moves).sum(axis=1, keepdims=True)
        along_pull = (self.pull * moves).sum(axis=1, keepdims=True)
        return self.curvature * moves - self.lever * along_pull - self.pull * along_lever


class ClassPrior:
    """The prior of the contrasts at `places`, (classes after the first, columns). `program` gives its jet.

    The coordinates of column j are `scale[j]` times its coefficients.
    """

    def __init__(self, places: np.ndarray, prior: Distribution, program: ArrayProgram, scale: np.ndarray) -> None:
        self.places, self.prior, self.scale, self._program = places, prior, scale, program
        self._centre = typical(prior)
        self._is_laplace = prior.family.built_in == "laplace"
        self.has_corners = self._is_laplace or bool(np.isfinite(prior.support).any())
        self.is_straight = self._is_laplace or not self._jet(np.array([self._centre]))[2].any()

    def _jet(self, values: np.ndarray) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return [np.broadcast_to(part, values.shape) for part in self._program.run(values)]

    def _contrasts(self, theta: np.ndarray) -> np.ndarray:
        """(m, classes, columns) coefficients, with the first class's zeros."""
        others = theta[:, self.places] / self.scale
        return np.concatenate([np.zeros_like(others[:, :1]), others], axis=1)

    def _own(self, contrasts: np.ndarray) -> np.ndarray:
        """Each class's own coefficients, with the best shifts. NaN if no shift brings all into the prior's support."""
        if self.prior.family.built_in == "normal":
            return contrasts - contrasts.mean(axis=1, keepdims=True) + self._centre
        ordered, classes = np.sort(contrasts, axis=1), contrasts.shape[1]
        if self._is_laplace:
            return contrasts - ordered[:, classes // 2, None] + self._centre
        # A heavy-tailed prior can have a peak for each class that a shift brings to its centre.
        ranks = np.linspace(0, classes - 1, min(classes, _MOST_STARTS)).round().astype(int)
        starts = self._centre - ordered[:, ranks, None].swapaxes(0, 1)
        low, high = self.prior.support
        least, greatest = low - ordered[:, :1], high - ordered[:, -1:]
        shift = self._best_shift(contrasts, starts, least, greatest)
        rounding = 8 * np.spacing(np.abs(shift))
        return np.where(least <= greatest + rounding, (contrasts + shift).clip(low, high), np.nan)

    def _best_shift(
        self, contrasts: np.ndarray, starts: np.ndarray, least: np.ndarray, greatest: np.ndarray
    ) -> np.ndarray:
        """The highest peak that Newton's steps reach from (starts, m, 1, columns) shifts, within bounds."""

        def totals(shift: np.ndarray) -> np.ndarray:
            own = (contrasts + shift).clip(*self.prior.support)
            return np.array([part.sum(axis=-2, keepdims=True) for part in self._jet(own)])

        spread = float(np.ptp(self.prior.ppf(np.array([0.25, 0.75]))))
        margin = np.minimum(spread, (greatest - least) / 2) / 2  # the density may vanish on a bound
        shift = starts.clip(least + margin, greatest - margin)
        reach = np.broadcast_to(spread + np.ptp(contrasts, axis=1, keepdims=True), shift.shape)
        value, slope, curvature = totals(shift)
        for _ in range(_MOST_STEPS):
            newton = np.where(curvature < 0, -slope / curvature, np.sign(slope) * reach)
            trial = (shift + newton.clip(-reach, reach)).clip(least, greatest)
            length = np.abs(trial - shift)
            if not (length > 1e-14 * (spread + np.abs(shift))).any():
                break
            tried = totals(trial)
            better = tried[0] >= value - 1e-14 * (1 + np.abs(value))
            shift, reach = np.where(better, trial, shift), np.where(better, reach, length / 2)
            value, slope, curvature = np.where(better, tried, (value, slope, curvature))
        return np.take_along_axis(shift, np.nan_to_num(value, nan=-np.inf).argmax(axis=0)[None], axis=0)[0]

    def jets(self, theta: np.ndarray) -> ClassJets:
        """At (m, k) coordinates."""
        with np.errstate(all="ignore"):
            own = self._own(self._contrasts(theta))
            value, slope, curvature = self._jet(own)
            total = curvature.sum(axis=1, keepdims=True)
            lever = np.where(total < 0, curvature / total, 0)
            if self.has_corners:  # a class on a corner or a bound stays there, and the shift follows it
                held = np.isin(own, [self._centre] if self._is_laplace else self.prior.support)
                lever = np.where(held.any(axis=1, keepdims=True), held / held.sum(axis=1, keepdims=True), lever)
            gradient = slope - lever * slope.sum(axis=1, keepdims=True)
            pull = curvature - lever * total / 2
        value = np.where(np.isnan(own), -np.inf, value).sum(axis=(1, 2))
        squares = self.scale**2
        return ClassJets(
            value, gradient[:, 1:] / self.scale, curvature[:, 1:] / squares, lever[:, 1:], pull[:, 1:] / squares
        )

    def held(self, theta: np.ndarray) -> np.ndarray:
        """Which contrasts are between two classes that are both on the prior's corner or on its bounds."""
        sizes, width = np.abs(theta[..., self.places]), np.ptp(self.prior.support) * self.scale
        return ((sizes == 0) | (sizes >= (1 - 1e-12) * width)) & self.has_corners

    def own_coordinates(self, theta: np.ndarray) -> np.ndarray:
        """(k,) coordinates to those of `OwnPasses`. Contrasts that the prior rules out become 0."""
        with np.errstate(all="ignore"):
            own = np.nan_to_num(self._own(self._contrasts(theta[None]))[0], nan=self._centre) * self.scale
        result = np.append(theta, own[0])
        result[self.places] = own[1:]
        return result


class OwnPasses:
    """`Passes` by every class's own slopes, where a prior's corners and bounds each concern one coordinate.

    The coordinates are those of `passes`, with own slopes at `places`, and then the shifts. If the prior `is_straight`,
    nothing curves along a shift, so the Hessian alone is given a slight stiffness there, which moves no maximum.
    """

    def __init__(self, passes: Passes, places: np.ndarray, is_straight: bool) -> None:
        self._passes, self._places, self._is_straight = passes, places, is_straight
        self.k = passes.k + places.shape[1]
        self.own_places = np.vstack([np.arange(passes.k, self.k), places])

    def contrasts(self, own: np.ndarray) -> np.ndarray:
        """These coordinates to those of `passes`, along the last axis."""
        theta = own[..., : self._passes.k].copy()
        theta[..., self._places] -= own[..., None, self._passes.k :]
        return theta

    def _pulled(self, slopes: np.ndarray) -> np.ndarray:
        """Derivatives by the contrasts to derivatives by these coordinates, along the last axis."""
        return np.concatenate([slopes, -slopes[..., self._places].sum(axis=-2)], axis=-1)

    def __call__(self, own: np.ndarray, which: np.ndarray) -> np.ndarray:
        value, gradient, hessian = unpack(self._passes(self.contrasts(own), which), self._passes.k)
        hessian = self._pulled(self._pulled(hessian).swapaxes(1, 2))
        if self._is_straight:
            shifts = self.own_places[0]
            stiffness = _STIFFNESS * hessian[:, None, None, shifts, shifts]
            hessian[:, self.own_places[:, None], self.own_places] += stiffness
        return np.column_stack([value, self._pulled(gradient), hessian.reshape(len(own), -1)])

    def keeping(self, wanted: np.ndarray) -> tuple[OwnPasses, np.ndarray]:
        """As `Passes.keeping`, which keeps a column for all classes or for none."""
        contrasts = wanted[: self._passes.k].copy()
        contrasts[self._places] |= wanted[self._passes.k :]
        narrow, kept = self._passes.keeping(contrasts)
        columns = kept[self._places[0]]
        places = (np.cumsum(kept) - 1)[self._places[:, columns]]
        return OwnPasses(narrow, places, self._is_straight), np.append(kept, columns)

    def gradient_from(self, narrow: OwnPasses, own: np.ndarray, sample: int) -> np.ndarray:
        return self._pulled(self._passes.gradient_from(narrow._passes, narrow.contrasts(own), sample))
