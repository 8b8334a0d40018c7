"""Regression splines: `bs` is R's B-spline basis, and `cr` and `cc` are mgcv's natural and cyclic cubic ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.errors import unknown
from thetahat.inputs.columns import quoted
from thetahat.inputs.formulas.transforms import Basis, State, Weighted, check_size

_EXTRAPOLATIONS = ("raise", "extend", "clip", "zero", "na")


class BeyondBounds(ValueError):
    """A value, in the row `index`, for which a spline is not defined."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


def _quantiles(x: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """R's default quantiles of the rows repeated by their weights: a mean of the sorted values, one row wide."""
    if (weights == 1).all():
        return np.quantile(x, shares)
    order = np.argsort(x)
    x, edges = x[order], np.concatenate([[0], np.cumsum(weights[order])])
    width = min(weights.mean(), 1)  # fractions of rows would otherwise blur the quantiles together
    quantiles = []
    for start in shares * (edges[-1] - width):
        overlaps = np.diff(edges.clip(start, start + width))
        least = x[np.argmax(overlaps > 0)]
        quantiles.append(least + overlaps @ (x - least) / width)
    return np.array(quantiles)


class _Spline:
    """What the splines share: knots between two bounds, and a rule for the values beyond those."""

    df: int | None
    knots: Sequence[float] | None
    lower_bound: float | None
    upper_bound: float | None
    extrapolation: str

    def __post_init__(self) -> None:
        if self.df is not None and self.knots is not None:
            raise ValueError("give df or knots, not both.")
        if self.knots is not None:
            check_size("the number of knots", np.size(self.knots), 0)
        if self.extrapolation not in _EXTRAPOLATIONS:
            raise unknown("extrapolation", self.extrapolation, _EXTRAPOLATIONS)

    @property
    def learns_in_parts(self) -> bool:
        return self.df is None

    def condensed(self, x: np.ndarray, weights: np.ndarray) -> Weighted:
        return np.array([x.min(), x.max()]), np.ones(2)

    def _learned(self, x: np.ndarray, weights: np.ndarray | None, count: int) -> State:
        """The knots, bounds included. With df, `count` lie at quantiles: of the distinct values if no `weights`."""
        low = x.min() if self.lower_bound is None else self.lower_bound
        high = x.max() if self.upper_bound is None else self.upper_bound
        inside = (low <= x) & (x <= high)
        if not (low < high and inside.any()):
            raise ValueError("its values do not vary between the bounds.")
        if self.df is None:
            inner = np.sort(np.ravel([] if self.knots is None else self.knots).astype(float))
        else:
            shares = np.linspace(0, 1, count + 2)[1:-1]
            if weights is not None:
                inner = _quantiles(x[inside], weights[inside], shares)
            if weights is None or np.isin(inner, [low, high]).any():  # ties can put a quantile on a bound
                inner = np.quantile(np.unique(x[inside]), shares)
        if not ((low < inner) & (inner < high)).all():
            raise ValueError(f"the knots must lie between the bounds, {low:.15g} and {high:.15g}.")
        knots = [float(low), *inner.tolist(), float(high)]
        return {"knots": knots, "sums_to_one": bool(self.extrapolation != "zero" or inside.all())}

    def _table(self, x: np.ndarray, knots: np.ndarray) -> np.ndarray:
        """Every basis function at x, as (columns, rows), continued in its own way beyond the bounds."""
        raise NotImplementedError

    def _bounded_table(self, x: np.ndarray, state: State) -> np.ndarray:
        knots = np.array(state["knots"])
        low, high = knots[[0, -1]]
        beyond = (x < low) | (x > high)
        if self.extrapolation == "raise" and beyond.any():
            index = int(beyond.argmax())
            raise BeyondBounds(
                f"{quoted(x[index])} is beyond the spline's bounds, {low:.15g} and {high:.15g}. To go beyond them, fit "
                f"with cr(...), which continues as a straight line, or with extrapolation='extend' or 'clip'.",
                index,
            )
        table = self._table(x.clip(low, high) if self.extrapolation == "clip" else x, knots)
        if self.extrapolation in ("zero", "na"):
            table[:, beyond] = 0 if self.extrapolation == "zero" else np.nan
        return table


@dataclass(frozen=True)
class BSpline(_Spline):
    df: int | None = None
    knots: Sequence[float] | None = None
    degree: int = 3
    include_intercept: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None
    extrapolation: str = "raise"

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State:
        check_size("degree", self.degree, 0)
        without_knots = self.degree + self.include_intercept  # columns
        if self.df is not None:
            check_size("df", self.df, max(without_knots, 1))
        return self._learned(x, weights, (self.df or 0) - without_knots)

    def _table(self, x: np.ndarray, knots: np.ndarray) -> np.ndarray:
        from scipy import interpolate

        padded = np.pad(knots, self.degree, mode="edge")
        return interpolate.BSpline(padded, np.eye(len(knots) + self.degree - 1), self.degree)(x).T

    def apply(self, x: np.ndarray, state: State) -> Basis:
        table = self._bounded_table(x, state)
        return Basis(table, 0, state["sums_to_one"]) if self.include_intercept else Basis(table[1:], 1)


@dataclass(frozen=True)
class NaturalSpline(_Spline):
    """A coefficient is the spline's value at a knot, unless there are `constraints`: "center", or rows of a matrix."""

    df: int | None = None
    knots: Sequence[float] | None = None
    lower_bound: float | None = None
    upper_bound: float | None = None
    constraints: str | Sequence[Sequence[float]] | None = None
    extrapolation: str = "extend"

    _shared_knots = 0  # those with no coefficient of their own

    @property
    def learns_in_parts(self) -> bool:
        return self.df is None and self.constraints != "center"

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State:
        if self.df is None and self.knots is None:
            raise ValueError("give df, the number of columns, or knots.")
        if isinstance(self.constraints, str) and self.constraints != "center":
            raise unknown("constraints", self.constraints, ["center"])
        held = 0 if self.constraints is None else len(np.atleast_2d(self.constraints))
        without_knots = 2 - held - self._shared_knots  # columns
        if self.df is not None:
            check_size("df", self.df, max(without_knots, 1))
        state = self._learned(x, None, (self.df or 0) - without_knots)
        state["knots"] = sorted(set(state["knots"]))
        if self.constraints == "center":
            state["constraints"] = [(self._bounded_table(x, state) @ weights / weights.sum()).tolist()]
        elif self.constraints is not None:
            state["constraints"] = np.atleast_2d(self.constraints).tolist()
        return state

    def _table(self, x: np.ndarray, knots: np.ndarray) -> np.ndarray:
        from scipy.interpolate import CubicSpline

        spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        nearest = x.clip(knots[0], knots[-1])
        table = spline(nearest).T
        beyond = x != nearest
        table[:, beyond] += spline(nearest[beyond], 1).T * (x - nearest)[beyond]
        return table

    def apply(self, x: np.ndarray, state: State) -> Basis:
        table = self._bounded_table(x, state)
        if "constraints" not in state:
            return Basis(table, 1, state["sums_to_one"])
        constraints = np.array(state["constraints"])
        free = np.linalg.qr(constraints.T, mode="complete").Q[:, len(constraints) :]
        return Basis(free.T @ table, 1)


class CyclicSpline(NaturalSpline):
    """Its period is the distance between the bounds, which are one knot."""

    _shared_knots = 1

    def _table(self, x: np.ndarray, knots: np.ndarray) -> np.ndarray:
        from scipy.interpolate import CubicSpline

        values = np.eye(len(knots) - 1)
        return CubicSpline(knots, np.vstack([values, values[0]]), bc_type="periodic")(x).T
