"""The pilot: a bounded sample of the rows, on which the driver runs the checks and the starts of a fit in memory.

Beside rows from all over each partition, it holds witnesses: the extremes, each label, and the first row to break each
rule. So its bounds, levels and errors are those of the whole data. Its weights add up to about the data's.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from thetahat.errors import NOTHING_TO_FIT, DataError
from thetahat.families.base import Family
from thetahat.inputs.account import Account
from thetahat.inputs.checks import faults
from thetahat.inputs.containers import index_of, is_sparse
from thetahat.integrations.dask.partitions import Partition, Partitions, taken
from thetahat.likelihood.regression.design import spread_rows
from thetahat.likelihood.sample import Sample

ROWS = 32_768
_CELLS = 1 << 22  # for wide data, rows times columns
_LEAST = 16  # rows from a partition


def quota(partitions: Partitions, width: int = 1) -> int:
    """The rows that each partition gives."""
    return max(max(min(ROWS, _CELLS // width), 4 * width) // len(partitions), _LEAST)


def picked(size: int, count: int, witnesses: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Sorted rows, and how many of the `size` each stands for."""
    spread = spread_rows(size, count)
    spread = spread[np.linspace(0, len(spread) - 1, min(count, len(spread))).round().astype(int)]
    chosen = np.hstack([0, *witnesses]).astype(np.int64)
    rows = np.union1d(spread, chosen)
    typical = ~np.isin(rows, chosen)
    return rows, 1 + typical * ((size - len(rows)) / max(typical.sum(), 1))


def extremes(values: np.ndarray) -> list[Any]:
    """The rows of the least and the greatest value, and of the least and the greatest finite one."""
    rows = [values.argmin(), values.argmax()]
    if not np.isfinite(values[rows]).all():
        finite = np.isfinite(values)
        rows += [np.where(finite, values, np.inf).argmin(), np.where(finite, values, -np.inf).argmax()]
    return rows


def sample_witnesses(sample: Sample) -> list[Any]:
    """The rows that settle the bounds of a support, and what kind of sample this is."""
    rows = [row for column in (sample.x, sample.upper, sample.trials) if column is not None for row in extremes(column)]
    for ends in (sample.x, sample.upper):
        rows += [] if ends is None else [(np.floor(ends) != ends).argmax()]
    return (
        rows
        if sample.upper is None
        else [*rows, (sample.x == sample.upper).argmax(), (sample.x < sample.upper).argmax()]
    )


def first_faults(family: Family, sample: Sample, fixed: Mapping[str, float]) -> list[Any]:
    """The first row to break each rule."""
    rows = []
    with contextlib.suppress(DataError):  # a rule about the sample as a whole, which the pilot is judged by
        for fault in faults(family, sample, fixed):
            rows += [fault.mask.argmax()] if fault.mask.any() else []
    return rows


@dataclass(frozen=True)
class Drawn:
    """Rows of each column, their numbers, and how many rows each stands for."""

    columns: tuple[Any, ...]
    numbers: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, part: Partition, rows: np.ndarray, shares: np.ndarray | None = None) -> Drawn:
        return cls(taken(part.columns, rows), rows, np.ones(len(rows)) if shares is None else shares)

    def take(self, rows: np.ndarray) -> Drawn:
        return Drawn(taken(self.columns, rows), self.numbers[rows], self.shares[rows])

    def weighted(self, sample: Sample) -> Sample:
        """A sample of these rows, standing for all."""
        if (self.shares == 1).all():
            return sample
        return replace(sample, weights=self.shares * (1 if sample.weights is None else sample.weights))

    @contextlib.contextmanager
    def numbering(self) -> Iterator[None]:
        """Around work on these rows, so that an error gives the row's number in the whole data."""
        try:
            yield
        except DataError as error:
            raise error.renumbered(self.numbers.__getitem__) from None


def _stacked(parts: tuple[Any, ...]) -> Any:
    if is_sparse(parts[0]):
        from scipy import sparse

        return sparse.vstack(parts, format="csr")
    if index_of(parts[0]) is None:
        return np.ma.concatenate(parts) if any(map(np.ma.isMaskedArray, parts)) else np.concatenate(parts)
    from dask.dataframe.dispatch import concat  # unlike pandas, it unites categories as .compute() would

    return concat([part.reset_index(drop=True) for part in parts], ignore_index=True)


def joined(parts: list[Drawn]) -> Drawn:
    """In the order of the data, and each row once."""
    if not (parts := [part for part in parts if len(part.numbers)]):
        raise DataError(NOTHING_TO_FIT)
    columns = tuple(map(_stacked, zip(*(part.columns for part in parts), strict=True)))
    numbers, shares = (np.concatenate([getattr(part, name) for part in parts]) for name in ("numbers", "shares"))
    return Drawn(columns, numbers, shares).take(np.unique(numbers, return_index=True)[1])


@dataclass(frozen=True)
class Claims:
    """Witnesses of which one in all the data is enough, such as for a level: row i of `drawn` shows keys[i]."""

    keys: list[Hashable]
    drawn: Drawn

    @classmethod
    def of(cls, part: Partition, rows: Mapping[Hashable, Any]) -> Claims:
        return cls(list(rows), Drawn.of(part, np.array(list(rows.values()), dtype=np.int64)))


@dataclass(frozen=True)
class Surveyed:
    """Of one partition, whose rows are numbered from 0. `rows` is how many count, and `n` is their weight."""

    account: Account = field(default_factory=Account)
    n: float = 0.0
    rows: int = 0
    drawn: Drawn | None = None
    sums: Any = None
    claims: Claims | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "account", Account() + self.account)  # a sum holds nothing as long as the rows


def _first_claims(found: list[Any]) -> list[Any]:
    seen: set[Hashable] = set()
    for i, one in enumerate(found):
        if isinstance(one, Surveyed) and one.claims:
            keys = one.claims.keys
            new = np.flatnonzero([key not in seen for key in keys])
            found[i] = replace(one, claims=Claims([keys[j] for j in new], one.claims.drawn.take(new)))
            seen.update(keys)
    return found


class Survey:
    """A pass that draws rows. `parts` holds the partitions in which some row counts."""

    def __init__(self, partitions: Partitions, work: Callable[[Partition], Surveyed]) -> None:
        found: dict[int, Surveyed] = partitions.survey(work, _first_claims)
        self.parts = {index: one for index, one in found.items() if one.rows}
        self.account = sum((one.account for one in found.values()), Account())
        self.n, self.rows = sum(one.n for one in found.values()), sum(one.rows for one in found.values())
        self.drawn = [
            replace(drawn, numbers=drawn.numbers + partitions.starts[index])
            for index, one in found.items()
            for drawn in (one.drawn, one.claims and one.claims.drawn)
            if drawn and len(drawn.numbers)
        ]
