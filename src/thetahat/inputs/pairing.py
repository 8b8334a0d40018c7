"""Columns that go together are paired by position. Their pandas indexes must not say otherwise."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.inputs.containers import index_of, is_sparse

Indexes = Mapping[str, Any]  # the distinct pandas indexes of some columns, each by the first column that has it


class Indexed:
    """Base of what is made from several columns, and remembers their indexes."""

    indexes: Indexes = MappingProxyType({})


def _is_same(first: Any, second: Any) -> bool:
    return first.equals(second) or (first.dtype != second.dtype and first.to_list() == second.to_list())


def _only_counts(index: Any) -> bool:
    """Whether the labels are 0, 1, 2, ..., which pandas gives to rows that have none."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _conflict(first: Any, second: Any, subsets: bool) -> bool:
    """Whether two different indexes of one length have labels by which the rows could be paired instead."""
    if first.nlevels != second.nlevels:
        return False
    shared = second.isin(first)
    if subsets or _only_counts(first) or _only_counts(second):
        return bool(shared.all() and first.isin(second).all())
    return bool(shared.any())


def _found(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Indexed):
        return list(value.indexes.items())
    if isinstance(value, tuple | list):  # a pair of limits, or several columns of keys
        has_columns = len(value) == 2 or (value and index_of(value[0]) is not None)
        return [found for part in value for found in _found(name, part)] if has_columns else []
    if isinstance(value, Mapping) and not is_sparse(value):
        return [found for key, column in value.items() for found in _found(f"{name}[{key!r}]", column)]
    index = index_of(value)
    return [] if index is None else [(name, index)]


def paired(columns: Mapping[str, Any], earlier: Indexes | None = None, subsets: bool = False) -> Indexes:
    """The indexes of these columns and of `earlier` ones. Refuse any that would pair the rows differently.

    With `subsets`, indexes that share only some of their labels are let through.
    """
    indexes = dict(earlier or {})
    for given, value in columns.items():
        if value is None or type(value) is np.ndarray:
            continue
        for name, index in _found(given, value):
            others = {other: known for other, known in indexes.items() if len(known) == len(index)}
            if any(_is_same(known, index) for known in others.values()):
                continue
            for other, known in others.items():
                if _conflict(known, index, subsets):
                    raise DataError(
                        f"The indexes of {other} and {name} have the same labels in different places, so their rows "
                        f"could be paired in two ways. To pair them by label, take both from one frame, or use "
                        f".reindex(other.index). To pair them by position, use .to_numpy()."
                    )
            indexes[name] = index
    return indexes
