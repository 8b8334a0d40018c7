"""A formula's terms as the columns of a matrix of full rank."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.inputs.formulas.contrasts import Treatment
from thetahat.inputs.formulas.factors import Factor
from thetahat.inputs.formulas.parsing import Key, RightSide, Term
from thetahat.inputs.frames import Frame
from thetahat.likelihood.regression.matrix import Matrix

MOST_COLUMNS = 1_000_000
_MOST_CELLS = 2_000_000_000  # stored numbers in the matrix of a formula: 16 GB
_MOST_CROSSED = 8  # factors of labels in one term

Piece = tuple[tuple[Key, bool], ...]  # factors to multiply, each with whether it is reduced by one column
Entry = tuple[Any, Any]  # in a piece: a column's number, or one a row; and its value, or one a row


@functools.lru_cache(maxsize=64)
def _pieces(terms: tuple[Term, ...], spanning: frozenset[Key]) -> tuple[Piece, ...]:
    """The full-rank coding, as patsy and formulaic make it.

    A `spanning` factor's columns sum to 1, so it is the intercept plus its reduced form. Each term is multiplied out on
    that rule, and keeps the products that no earlier term has.
    """
    spanned: set[frozenset[Key]] = set()
    pieces: list[Piece] = []
    for term in terms:
        if len(spanning.intersection(term)) > _MOST_CROSSED:
            raise DataError(f"A term may cross at most {_MOST_CROSSED} factors.")
        choices = [(key, None) if key in spanning else (key,) for key in term]
        products = [tuple(key for key in chosen if key) for chosen in itertools.product(*choices)]
        new = [product for product in products if frozenset(product) not in spanned]
        spanned.update(map(frozenset, new))
        pieces += _merged([tuple((key, key in spanning) for key in product) for product in new])
    return tuple(pieces)


def _merged(pieces: list[Piece]) -> list[Piece]:
    """A piece, and that piece times a reduced factor, are together the piece times the whole factor."""
    merged: list[Piece] = []
    for piece in sorted(pieces, key=len):
        for smaller in merged:
            extra = set(piece) - set(smaller)
            if len(piece) == len(smaller) + 1 and [reduced for _, reduced in extra] == [True]:
                whole = tuple((key, reduced and (key, reduced) not in extra) for key, reduced in piece)
                merged = _merged([*(other for other in merged if other != smaller), whole])
                break
        else:
            merged.append(piece)
    return merged


def _factor_entries(factor: Factor, reduced: bool, values: np.ndarray) -> list[Entry]:
    if factor.levels is None:
        return list(enumerate(values[reduced:]))
    contrasts = factor.contrasts
    if not reduced:
        return [(values, 1.0)]
    if not isinstance(contrasts, Treatment):
        return list(enumerate(contrasts.matrix(len(factor.levels)).T[:, values]))
    base = contrasts.place(factor.levels)
    return [(np.maximum(values - (values >= base), 0), values != base)]


class Terms:
    """The right-hand side of a formula. Its first frame settles the levels, the transforms and the `names`."""

    def __init__(self, side: RightSide) -> None:
        if not side.terms:
            raise DataError("The formula has no terms. For a constant alone, write '~ 1'.")
        self._terms, self._nestings = side.terms, side.nestings
        self.factors = {key: Factor(*key) for term in side.terms for key in term}
        self._widths: dict[Piece, list[int]] = {}  # of each factor, in each piece that has columns
        self.names: list[str] = []

    def state(self) -> dict[str, Any]:
        """All that is needed to code new rows, as lists, dicts, numbers and text, and the levels as they were given."""
        places = {key: j for j, key in enumerate(self.factors)}
        return {
            "factors": [dataclasses.asdict(factor) for factor in self.factors.values()],
            "terms": [[places[key] for key in term] for term in self._terms],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Terms:
        factors = [Factor(**fields) for fields in state["factors"]]
        keys = [(factor.text, factor.computed) for factor in factors]
        terms = cls(RightSide(tuple(tuple(keys[j] for j in term) for term in state["terms"])))
        terms.factors = dict(zip(keys, factors, strict=True))
        terms._lay_out()
        return terms

    @property
    def has_intercept(self) -> bool:
        return () in self._widths

    @property
    def sources(self) -> list[tuple[str, bool]]:
        return list(dict.fromkeys(source for factor in self.factors.values() for source in factor.sources))

    def _check_nestings(self, values: dict[Key, np.ndarray]) -> None:
        """Only the data tell site/dose, a slope for each site, from weight/height, a ratio."""

        def marks_groups(key: Key) -> bool:
            return self.factors[key].levels is not None or bool(np.isin(values[key], (0, 1)).all())

        for text, keys in self._nestings:
            if all(key in values for key in keys) and not any(map(marks_groups, keys)):
                raise DataError(
                    f"In a formula {text} is not arithmetic: '/' nests terms in a factor, and these are all numbers. "
                    f"To divide, write I({text}). To nest in numbered groups write C(a)/b, and in a number a + a:b."
                )

    def _lay_out(self) -> None:
        spanning = [key for key, factor in self.factors.items() if factor.levels is not None or factor.spans_intercept]
        for piece in _pieces(self._terms, frozenset(spanning)):
            lists = [self.factors[key].column_names(reduced) for key, reduced in piece]
            if len(self.names) + math.prod(map(len, lists)) > MOST_COLUMNS:
                term = ":".join(key[0] for key, _ in piece)
                raise DataError(
                    f"With {term} the formula has over {MOST_COLUMNS:,} columns, which is the limit. Merge levels."
                )
            if all(lists):
                self._widths[piece] = list(map(len, lists))
                self.names += functools.reduce(
                    lambda old, new: [f"{a}:{b}" for b in new for a in old], lists or [["Intercept"]]
                )
        if not self.names:
            raise DataError("The formula has no columns. For a constant alone, write '~ 1'.")

    def _entries(self, piece: Piece, values: dict[Key, np.ndarray]) -> Iterator[Entry]:
        """Those of a product, in which the first factor's columns vary fastest."""
        *others, (key, reduced) = piece
        own = _factor_entries(self.factors[key], reduced, values[key])
        if not others:
            yield from own
            return
        stride = math.prod(len(self.factors[k].column_names(r)) for k, r in others)
        for place, value in own:
            yield from ((first + stride * place, part * value) for first, part in self._entries(tuple(others), values))

    def matrix(self, frame: Frame, weights: np.ndarray | None = None) -> Matrix:
        """Of the frame's complete rows, of frequencies `weights`. A factor's levels are one sparse entry a row."""
        values = {key: factor.read(frame, weights) for key, factor in self.factors.items()}
        if not self.names:
            self._check_nestings(values)
            self._lay_out()
        size, intercept = frame.size if frame.rows is None else len(frame.rows), self.has_intercept
        dense: list[Any] = []
        scattered: list[Entry] = []
        orders: tuple[list[int], list[int]] = [0] * intercept, []
        for piece, widths in self._widths.items():
            first, width = len(orders[0]) + len(orders[1]), math.prod(widths)
            for place, value in self._entries(piece, values) if piece else ():
                if sparse := width > 1 and np.ndim(place) > 0:
                    scattered.append((place + len(orders[1]), value))
                else:
                    dense.append(value)
                if (len(dense) + len(scattered)) * size > _MOST_CELLS:
                    raise DataError(
                        f"The formula's matrix would hold over {_MOST_CELLS:,} numbers, which is the limit."
                    )
            if piece:
                orders[sparse].extend(range(first, first + width))
        table = np.empty((len(dense), size))
        for row, value in zip(table, dense, strict=True):
            row[:] = value
        if not scattered:
            return Matrix(intercept, table.T)
        return Matrix(intercept, table.T, _compressed(scattered, size, len(orders[1])), np.array(orders[0] + orders[1]))


def _compressed(entries: list[Entry], size: int, width: int) -> Any:
    from scipy.sparse import csr_array

    columns, data = np.empty((size, len(entries)), dtype=np.int64), np.empty((size, len(entries)))
    for j, entry in enumerate(entries):
        columns[:, j], data[:, j] = entry
    pointers = np.arange(0, data.size + 1, len(entries))
    return csr_array((data.ravel(), columns.ravel(), pointers), shape=(size, width))
