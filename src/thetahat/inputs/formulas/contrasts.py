"""How a factor's k levels become k - 1 columns beside an intercept."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from thetahat.errors import unknown
from thetahat.inputs.formulas.expressions import function_name, with_options
from thetahat.inputs.formulas.transforms import Polynomial

Levels = Sequence[Hashable]


@dataclass(frozen=True)
class Treatment:
    """Each level against a reference, by default the first. It has no matrix, because its columns are kept sparse."""

    reference: Hashable = None
    base: Hashable = None  # the same, as R's contr.treatment calls it

    def place(self, levels: Levels) -> int:
        """Of the reference."""
        reference = self.base if self.reference is None else self.reference
        if reference is None:
            return 0
        if reference not in levels:
            raise unknown("reference level", reference, map(repr, levels))
        return levels.index(reference)

    def suffixes(self, levels: Levels) -> list[str]:
        place = self.place(levels)
        return [f"T.{level}" for j, level in enumerate(levels) if j != place]


@dataclass(frozen=True)
class Sum:
    """Each level but the last against the mean of all."""

    def suffixes(self, levels: Levels) -> list[str]:
        return [f"S.{level}" for level in levels[:-1]]

    def matrix(self, count: int) -> np.ndarray:
        return np.vstack([np.eye(count - 1), -np.ones(count - 1)])


@dataclass(frozen=True)
class Helmert:
    """Each level against the mean of those before it or, if not `reverse`, after it."""

    reverse: bool = True
    scale: bool = False

    def suffixes(self, levels: Levels) -> list[str]:
        return [f"H.{level}" for level in (levels[1:] if self.reverse else levels[:-1])]

    def matrix(self, count: int) -> np.ndarray:
        level, column = np.ogrid[:count, 1:count]
        matrix = 1.0 * column * (level == column) - (level < column)
        if self.scale:
            matrix /= column + 1
        return matrix if self.reverse else matrix[::-1, ::-1]


@dataclass(frozen=True)
class Diff:
    """Each level against the one before it or, if not `backward`, after it."""

    backward: bool = True

    def suffixes(self, levels: Levels) -> list[str]:
        return [f"D.{level}" for level in (levels[1:] if self.backward else levels[:-1])]

    def matrix(self, count: int) -> np.ndarray:
        level, column = np.ogrid[:count, 1:count]
        matrix = column / count - (level < column)
        return matrix if self.backward else -matrix


@dataclass(frozen=True)
class Poly:
    """Orthogonal polynomials in the levels' `scores`, by default evenly spaced."""

    scores: Sequence[float] | None = None

    def suffixes(self, levels: Levels) -> list[str]:
        if self.scores is not None and not len(self.scores) == len(set(self.scores)) == len(levels):
            raise ValueError(f"it needs {len(levels)} different scores, one for each level.")
        return [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, len(levels)))][: len(levels) - 1]

    def matrix(self, count: int) -> np.ndarray:
        scores = np.array(self.scores or range(count), dtype=float)
        polynomial = Polynomial(count - 1)
        return polynomial.apply(scores, polynomial.learn(scores, np.ones(count))).table.T


Contrasts = Treatment | Sum | Helmert | Diff | Poly
_KINDS: dict[str, Callable[..., Contrasts]] = {kind.__name__: kind for kind in (Treatment, Sum, Helmert, Diff, Poly)}


def read_contrasts(node: ast.expr) -> Contrasts:
    """From such text as Sum, Treatment("b") or contr.treatment(base="b")."""
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = function_name(call).removeprefix("contr.").capitalize()
    if name not in _KINDS:
        raise unknown("contrasts", ast.unparse(call.func), _KINDS)
    return with_options(_KINDS[name], call)
