"""Formulas as matrices. formulaic parses them, names the columns and says which levels each term drops."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.inputs.factors import Factor
from thetahat.inputs.frames import Frame
from thetahat.likelihood.regression.matrix import Matrix

MOST_TERMS = 10_000
MOST_COLUMNS = 1_000_000
_MOST_CELLS = 2_000_000_000  # stored numbers in the matrix of a formula: 16 GB
_MOST_CROSSED = 8  # factors of labels in one term
_LONGEST = 100_000  # characters
_DISGUISES = {"0": "_named_zero_", "1": "_named_one_", ".": "_named_dot_"}  # formulaic would take these for syntax

Key = tuple[str, bool]  # a factor's text, and whether it is computed
Piece = tuple[tuple[Key, bool], ...]  # factors to multiply, each with whether it drops its reference level
Entry = tuple[Any, Any]  # in a piece: a column's number, or one a row; and its value, or one a row


def _undisguised(text: str) -> str:
    for name, disguise in _DISGUISES.items():
        text = name if text == disguise else text.replace(disguise, f"`{name}`")
    return text


def _count(node: Any, columns: int) -> float:
    """A bound on the terms that a syntax tree expands to, so that an explosive one is refused before it does."""
    if not hasattr(node, "operator"):
        return 1
    symbol, counts = node.operator.symbol, [_count(arg, columns) for arg in node.args]
    if symbol in ("**", "^"):
        power = str(node.args[1])
        return max(counts[0], 2) ** min(int(power), 20) / 100 + counts[0] if power.isdigit() else counts[0]
    product = math.prod(counts) if symbol in (":", "*", "/", "in") else 0
    return min(columns if symbol == "." else product + (symbol != ":") * sum(counts), 1e12)


@functools.lru_cache(maxsize=64)
def parse(text: str, columns: tuple[str, ...]) -> tuple[Key | None, tuple[tuple[Key, ...], ...]]:
    """The response, if there is one, and the terms. The intercept is the empty term, and `.` stands for `columns`."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    context = {"__formulaic_variables_available__": [_DISGUISES.get(name, name) for name in columns]}
    for name, disguise in _DISGUISES.items():
        text = text.replace(f"`{name}`", f"`{disguise}`")
    too_large = f"A formula may expand to at most {MOST_TERMS:,} terms. For more columns, use th.regress_xy."
    try:
        if (
            len(text) > _LONGEST
            or _count(DefaultFormulaParser().get_ast(text, context=dict(context)), len(columns)) > 2 * MOST_TERMS
        ):
            raise DataError(too_large)
        formula: Any = Formula(text, _context=context)
    except RecursionError:
        raise DataError("The formula is too long or too deeply nested. Write '.' for all the other columns.") from None
    except (FormulaicError, SyntaxError, IndexError, KeyError, TypeError, AttributeError) as error:
        raise DataError(f"Cannot read the formula {text[:200]!r}: {str(error).splitlines()[0]}") from None
    left, right = (formula.lhs, formula.rhs) if hasattr(formula, "lhs") else (None, formula)
    if isinstance(left, tuple) or not all(hasattr(term, "factors") for term in right):
        raise DataError("A formula has one right-hand side. Give another parameter's in formulas={name: '~ x'}.")
    if len(right) > MOST_TERMS:
        raise DataError(too_large)

    def keys(term: Any) -> tuple[Key, ...]:
        kinds = [(_undisguised(str(factor.expr)), factor.eval_method.value) for factor in term.factors]
        if any(kind == "literal" and expr != "1" for expr, kind in kinds):
            raise DataError(f"The term {term} holds a number. Put arithmetic inside I(...).")
        return tuple((expr, kind == "python") for expr, kind in kinds if kind != "literal")

    responses = [] if left is None else [key for term in left for key in keys(term)]
    if left is not None and len(responses) != 1:
        raise DataError("A formula needs one response on the left of '~'. Successes out of some attempts take trials=.")
    return responses[0] if responses else None, tuple(map(keys, right))


@functools.lru_cache(maxsize=64)
def _pieces(terms: tuple[tuple[Key, ...], ...], labelled: frozenset[Key]) -> tuple[Piece, ...]:
    """The full-rank coding. formulaic works it out on two stand-in rows, under names of ours."""
    if any(len(labelled.intersection(term)) > _MOST_CROSSED for term in terms):
        raise DataError(f"A term may cross at most {_MOST_CROSSED} factors.")
    crossed = {frozenset(term) - labelled for term in terms if not labelled.isdisjoint(term)}
    coded = [term for term in terms if frozenset(term) - labelled in crossed]
    found: dict[tuple[Key, ...], list[Piece]] = {}
    if coded:
        import pandas as pd
        from formulaic import Formula

        alias = {key: f"f{j}" for j, key in enumerate(dict.fromkeys(key for term in coded for key in term))}
        frame = pd.DataFrame(
            {name: pd.Categorical([0, 1]) if key in labelled else [0.0, 1] for key, name in alias.items()}
        )
        stand_in = Formula([":".join(alias[key] for key in term) or "1" for term in coded], _ordering="none")
        back = {name: key for key, name in alias.items()}
        for term, part in zip(coded, stand_in.get_model_matrix(frame).model_spec.structure, strict=True):  # type: ignore[union-attr, arg-type]
            found[term] = [tuple((back[f.factor.expr], f.reduced) for f in one.factors) for one in part.scoped_terms]
    return tuple(piece for term in terms for piece in found.get(term, [tuple((key, False) for key in term)]))


def _factor_names(factor: Factor, reduced: bool) -> list[str]:
    if factor.levels is None:
        return [factor.text] if factor.suffixes is None else [f"{factor.text}[{one}]" for one in factor.suffixes]
    if reduced and len(factor.levels) == 1:
        return []
    try:
        fields = factor.contrasts.get_coding_column_names(factor.levels, reduced_rank=reduced)
    except ValueError as error:
        raise DataError(f"Cannot code {factor.text}: {str(error)[:300]}") from None
    pattern = factor.contrasts.get_factor_format(factor.levels, reduced_rank=reduced)
    return [pattern.format(name=factor.text, field=field) for field in fields]


def _factor_entries(factor: Factor, reduced: bool, values: np.ndarray) -> list[Entry]:
    if factor.levels is None:
        return list(enumerate(values))
    if type(factor.contrasts).__name__ != "TreatmentContrasts":
        coding = np.asarray(factor.contrasts.get_coding_matrix(factor.levels, reduced_rank=reduced))
        return list(enumerate(coding.T[:, values]))
    if not reduced:
        return [(values, 1.0)]
    base = factor.levels.index(factor.contrasts.get_drop_field(factor.levels, reduced_rank=False))
    return [(np.maximum(values - (values >= base), 0), values != base)]


class Terms:
    """The right-hand side of a formula. Its first frame settles the levels, the transforms and the `names`."""

    def __init__(self, terms: Sequence[tuple[Key, ...]]) -> None:
        if not terms:
            raise DataError("The formula has no terms. For a constant alone, write '~ 1'.")
        self._terms = tuple(terms)
        self.factors = {key: Factor(*key) for term in terms for key in term}
        self._widths: dict[Piece, list[int]] = {}  # of each factor, in each piece that has columns
        self.names: list[str] = []

    @property
    def sources(self) -> list[tuple[str, bool]]:
        return list(dict.fromkeys(source for factor in self.factors.values() for source in factor.sources))

    def _learn(self) -> None:
        labelled = frozenset(key for key, factor in self.factors.items() if factor.levels is not None)
        for piece in _pieces(self._terms, labelled):
            lists = [_factor_names(self.factors[key], reduced) for key, reduced in piece]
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
        stride = math.prod(len(_factor_names(self.factors[k], r)) for k, r in others)
        for place, value in own:
            yield from ((first + stride * place, part * value) for first, part in self._entries(tuple(others), values))

    def matrix(self, frame: Frame) -> Matrix:
        """Of the frame's complete rows. A factor's levels become one sparse entry a row."""
        values = {key: factor.read(frame) for key, factor in self.factors.items()}
        if not self.names:
            self._learn()
        size, intercept = frame.size if frame.rows is None else len(frame.rows), () in self._widths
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
