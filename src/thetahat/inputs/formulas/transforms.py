"""Functions that learn from the fitted rows and repeat themselves on new ones: scaling and orthogonal polynomials.

A row of weight w counts as w rows. What is learned is plain numbers and lists, so that it can be stored as JSON.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

MOST_BASIS = 100  # columns of a polynomial, a spline, or contrasts other than Treatment
_PEEK = 1000  # rows in which distinct values are first counted

State = dict[str, Any]
Weighted = tuple[np.ndarray, np.ndarray]  # values, and how many rows each stands for


class Basis(NamedTuple):
    """Several columns, as a (columns, rows) table. If they sum to 1, the first gives way to an intercept."""

    table: np.ndarray
    first_suffix: int = 0
    spans_intercept: bool = False


class Transform(Protocol):
    """Its fields are the options in the formula. One that the options or data defeat raises ValueError."""

    @property
    def learns_in_parts(self) -> bool:
        """Whether `condensed` serves."""

    def condensed(self, x: np.ndarray, weights: np.ndarray) -> Weighted:
        """A few values that teach the same as these, also when joined with those of other rows."""

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State: ...

    def apply(self, x: np.ndarray, state: State) -> np.ndarray | Basis: ...


def check_size(name: str, value: object, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}.")
    if value > MOST_BASIS:
        raise ValueError(f"it asks for more than {MOST_BASIS} columns, which is the limit.")


def _has_distinct(x: np.ndarray, count: int) -> bool:
    return len(np.unique(x[:_PEEK])) >= count or len(np.unique(x)) >= count


def _recurrence(x: np.ndarray, weights: np.ndarray, count: int) -> tuple[list[float], list[float]]:
    """The coefficients of the first `count` orthonormal polynomials q, by Stieltjes's procedure:

    norms[k + 1] q[k + 1] = (x - centers[k]) q[k] - norms[k] q[k - 1], and q[0] = 1 / norms[0].
    """
    centers: list[float] = []
    norms: list[float] = []
    before, raw = np.zeros(len(x)), np.ones(len(x))
    shifted = x - x[0]  # so that a large offset costs no digits
    for _ in range(count):
        norms.append(float(np.sqrt(weights @ raw**2)))
        current = raw / norms[-1]
        center = weights @ (shifted * current**2)
        centers.append(float(center + x[0]))
        before, raw = current, (shifted - center) * current - norms[-1] * before
    return centers, norms


def _gauss_rule(x: np.ndarray, weights: np.ndarray, count: int) -> Weighted:
    """At most `count` values with the same moments as these, up to order 2 count - 1 (Golub and Welsch)."""
    if not _has_distinct(x, count + 1):
        distinct, places = np.unique(x, return_inverse=True)
        return distinct, np.bincount(places, weights)
    centers, norms = _recurrence(x - x[0], weights, count)
    nodes, vectors = np.linalg.eigh(np.diag(centers) + np.diag(norms[1:], -1))
    return nodes + x[0], weights.sum() * vectors[0] ** 2


@dataclass(frozen=True)
class Scale:
    """As R's. `center` and `scale` are each True, False, or the number to use."""

    center: bool | float = True
    scale: bool | float = True
    ddof: float = 1

    learns_in_parts = True

    def condensed(self, x: np.ndarray, weights: np.ndarray) -> Weighted:
        return _gauss_rule(x, weights, 2)

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State:
        total = weights.sum()
        center = (
            x[..., 0] + (x - x[..., :1]) @ weights / total if self.center is True else np.asarray(self.center, float)
        )
        if self.scale is not True:
            return {"center": center.tolist(), "scale": 1.0 if self.scale is False else self.scale}
        if total <= self.ddof * (1 + 1e-9):
            raise ValueError(
                f"the rows, counted by weight, number only {total:.6g}. standardize(...) takes any number."
            )
        scale = np.sqrt((x - center[..., None]) ** 2 @ weights / (total - self.ddof))
        if not scale.all():
            raise ValueError("its values do not vary.")
        return {"center": center.tolist(), "scale": scale.tolist()}

    def apply(self, x: np.ndarray, state: State) -> np.ndarray:
        return (x - np.asarray(state["center"])[..., None]) / np.asarray(state["scale"])[..., None]


def center() -> Scale:
    return Scale(scale=False)


def standardize(center: bool | float = True, rescale: bool | float = True, ddof: float = 0) -> Scale:
    return Scale(center, rescale, ddof)


@dataclass(frozen=True)
class Polynomial:
    """R's `poly`: orthonormal on the fitted rows, or plain powers if `raw`."""

    degree: int = 1
    raw: bool = False

    learns_in_parts = True

    def __post_init__(self) -> None:
        check_size("degree", self.degree, 1)

    def condensed(self, x: np.ndarray, weights: np.ndarray) -> Weighted:
        return _gauss_rule(x, weights, self.degree + 1)

    def learn(self, x: np.ndarray, weights: np.ndarray) -> State:
        if self.raw:
            return {}
        if not _has_distinct(x, self.degree + 1):
            raise ValueError(f"the degree must be less than the number of distinct values, {len(np.unique(x))}.")
        centers, norms = _recurrence(x, weights, self.degree + 1)
        return {"centers": centers[:-1], "norms": norms}

    def apply(self, x: np.ndarray, state: State) -> Basis:
        if self.raw:
            return Basis(x ** np.arange(1, self.degree + 1)[:, None])
        norms = state["norms"]
        columns = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
        for k, center in enumerate(state["centers"]):
            columns.append(((x - center) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
        return Basis(np.array(columns[2:]), first_suffix=1)
