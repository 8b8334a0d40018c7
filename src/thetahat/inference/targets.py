"""What an interval is for: a smooth function of the solver's coordinates.

A target is searched on a working scale with no ends, such as the log of a lifetime, and `report` gives its value.
"""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from thetahat.kernels.rows import evaluate, rows
from thetahat.likelihood.differences import Stencil
from thetahat.likelihood.model import Form
from thetahat.symbolic.calculus import derivative, jet
from thetahat.symbolic.expr import Expr, substitute, symbol

WORKING = symbol("_working")
_GRID, _ZOOMS = np.linspace(0, 1, 17), 10

Jet = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # values, gradients, and Hessians unless they are all zero


@functools.lru_cache(maxsize=1024)
def _slopes(outer: Expr) -> tuple[Expr, Expr]:
    first = derivative(outer, WORKING.value)
    return first, derivative(first, WORKING.value)


class Target:
    """`outer` is the reported value as a formula in WORKING. `key` tells exact methods which quantity this is."""

    outer: Expr = WORKING
    key: object = None
    axis: int | None = None  # the coordinate that the working value equals
    index: int | None = None  # the parameter that the reported value equals
    denominators: Sequence["Target"] = ()  # where one of these may be 0, the target is unbounded
    monotone = True  # whether `outer` is known to be
    limits = (-np.inf, np.inf)  # of the reported value
    may_turn = False  # whether the working value may rise both ways from some point, as a square does

    def jet(self, theta: np.ndarray, scale: np.ndarray) -> Jet:
        """The working value at (m, k) coordinates. `scale` is a moderate move in each of them."""
        raise NotImplementedError

    def working(self, theta: np.ndarray) -> np.ndarray:
        return self.jet(theta, theta)[0]

    def report(self, working: np.ndarray) -> np.ndarray:
        return (
            working
            if self.outer is WORKING
            else evaluate(self.outer, {WORKING.value: working}) + np.zeros_like(working)
        )

    def report_slopes(self, working: np.ndarray) -> np.ndarray:
        """The first and second derivatives of `report`."""
        return rows(*_slopes(self.outer))({WORKING.value: working}).reshape(2, -1)

    def image(self, ends: np.ndarray) -> np.ndarray:
        """The least and greatest reported value over (2, m) intervals of the working value."""
        if self.monotone:
            found = np.sort(self.report(ends), axis=0)
        else:
            found = np.array([-self._greatest(ends, -1), self._greatest(ends, 1)]) + 0.0  # not -0
        return found if self.limits == Target.limits else found.clip(*self.limits)

    def _greatest(self, ends: np.ndarray, sign: int) -> np.ndarray:
        """The greatest value of sign * report. A grid is made finer around its best point, while that is no end."""
        greatest, left = np.fmax(*sign * self.report(ends)), np.arange(ends.shape[1])
        reach = 30 * (1 + np.abs(np.where(np.isfinite(ends), ends, 0)).max(axis=0))
        low, high = np.clip(ends, -reach, reach)
        for zoom in range(_ZOOMS):
            grid = low + (high - low) * _GRID[:, None]
            values = np.fmax(sign * self.report(grid), -np.inf)
            best, place, before = values.max(axis=0), values.argmax(axis=0), greatest[left]
            inner = np.flatnonzero(best > before) if zoom == 0 else np.arange(len(left))
            greatest[left] = np.fmax(before, best)
            low, high = (grid[np.clip(place + move, 0, len(_GRID) - 1)[inner], inner] for move in (-1, 1))
            if zoom == 0:
                variation = np.nanmedian(np.abs(np.diff(values[:, inner], axis=0)), axis=0)
            if zoom == _ZOOMS // 2:
                halfway = best
            if not len(left := left[inner]):
                return greatest
        # A peak or a step has stopped rising by halfway. A pole has not, unless the grid happened to all but hit it.
        at_pole = (best - halfway > 1e-3 * (np.abs(best) + variation)) | ((best > 1e12 * variation) & (variation > 0))
        greatest[left[at_pole]] = np.inf
        greatest[left[np.abs(best) < 1e-7 * variation]] = 0  # as of a square, which a grid only nears
        return greatest


class Linear(Target):
    """A function of one weighted sum of the coordinates: a parameter, a coefficient, or a formula in just one."""

    def __init__(self, weights: np.ndarray, offset: float, outer: Expr, monotone: bool = True) -> None:
        self.weights, self.offset, self.outer, self.monotone = weights, offset, outer, monotone
        used = weights.nonzero()[0]
        if len(used) == 1:  # search on the coordinate itself, whose bounds then apply
            self.axis = int(used[0])
            if weights[self.axis] != 1 or offset:
                self.outer = substitute(outer, {WORKING.value: WORKING * float(weights[self.axis]) + offset})
                self.weights, self.offset = 1.0 * (weights != 0), 0.0

    def jet(self, theta: np.ndarray, scale: np.ndarray) -> Jet:
        return theta @ self.weights + self.offset, self.weights[None].repeat(len(theta), axis=0), None


@functools.lru_cache(maxsize=256)
def _jet(formula: Expr, names: tuple[str, ...]) -> tuple[Expr, ...]:
    return tuple(jet(formula, names))


class Formula(Target):
    """A formula in several weighted sums of the coordinates, and in `known` numbers."""

    def __init__(self, inner: Expr, sums: Mapping[str, Form], known: Mapping[str, float], outer: Expr) -> None:
        self.inner, self.names, self.known, self.outer = inner, tuple(sums), known, outer
        self.weights = np.array([form.weights for form in sums.values()])
        self.offsets = np.array([form.offset for form in sums.values()])

    def jet(self, theta: np.ndarray, scale: np.ndarray) -> Jet:
        sums, u = theta @ self.weights.T + self.offsets, len(self.names)
        values = {**self.known, **dict(zip(self.names, sums.T, strict=True))}
        jets = rows(*_jet(self.inner, self.names))(values).reshape(-1, len(theta)).T
        hessians = self.weights.T @ jets[:, 1 + u :].reshape(-1, u, u) @ self.weights
        return jets[:, 0], jets[:, 1 : 1 + u] @ self.weights, hessians


class Numeric(Target):
    """Any function of (m, k) coordinates, with derivatives by differences in the coordinates `moved`."""

    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], moved: np.ndarray, box: np.ndarray, outer: Expr = WORKING
    ) -> None:
        self.function, self.moved, self.box, self.outer = function, moved, box, outer
        self._stencil = Stencil(moved, box.shape[1])

    def working(self, theta: np.ndarray) -> np.ndarray:
        return self.function(theta)

    def jet(self, theta: np.ndarray, scale: np.ndarray) -> Jet:
        step = np.maximum(1e-3 * scale, 64 * np.spacing(np.abs(theta)))
        step = (theta + step) - theta
        centre = theta.copy()
        centre[:, self.moved] = np.clip(theta, self.box[0] + 1.001 * step, self.box[1] - 1.001 * step)[:, self.moved]
        points = np.concatenate([theta[None], self._stencil.points(centre, step)])
        values = self.function(np.concatenate(points)).reshape(-1, len(theta))
        return values[0], *self._stencil.derivatives(values[1:], step)


def stacked(targets: Sequence[Target]) -> Callable[[np.ndarray, np.ndarray, np.ndarray], Jet]:
    """(theta, scale, which) to jets, where row i is for targets[which[i]]."""
    if len(targets) == 1:
        return lambda theta, scale, which: targets[0].jet(theta, scale)
    linear = [target for target in targets if isinstance(target, Linear)]
    if len(linear) == len(targets):
        weights, offsets = np.array([t.weights for t in linear]), np.array([t.offset for t in linear])

        def sums(theta: np.ndarray, scale: np.ndarray, which: np.ndarray) -> Jet:
            gradient = weights.take(which, axis=0)
            return np.vecdot(theta, gradient) + offsets.take(which), gradient, None

        return sums

    def each(theta: np.ndarray, scale: np.ndarray, which: np.ndarray) -> Jet:
        value, gradient, hessian = np.empty(len(theta)), np.empty(theta.shape), np.zeros((*theta.shape, theta.shape[1]))
        for t in np.unique(which):
            own = which == t
            value[own], gradient[own], bend = targets[t].jet(theta[own], scale[own])
            hessian[own] = 0 if bend is None else bend
        return value, gradient, hessian

    return each
