"""What became of the user's rows: which were fitted, as what, and which were left out and why."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from thetahat.inputs.containers import own_name
from thetahat.inputs.pairing import Indexes
from thetahat.likelihood.sample import Sample

Span = tuple[float, float]  # the least and the greatest of a limit that may differ by row
KINDS = ("exact", "right_censored", "left_censored", "interval_censored")
_MOST_NAMED = 8  # columns with missing values


def _counted(mask: np.ndarray, weights: np.ndarray | None) -> float:
    return float(np.count_nonzero(mask) if weights is None else weights @ mask)


def _kinds(sample: Sample) -> dict[str, float]:
    weights = sample.weights
    if sample.upper is None:
        return {"exact": float(len(sample.x) if weights is None else weights.sum())}
    exact, right, left = sample.x == sample.upper, sample.upper == np.inf, sample.x == -np.inf
    masks = exact, right, left, ~(exact | right | left)
    return {kind: _counted(mask, weights) for kind, mask in zip(KINDS, masks, strict=True)}


def _span(limit: float | np.ndarray) -> Span:
    if isinstance(limit, np.ndarray):
        return float(limit.min(initial=math.inf)), float(limit.max(initial=-math.inf))
    return limit, limit


def _widest(first: Span | None, second: Span | None) -> Span | None:
    return (min(first[0], second[0]), max(first[1], second[1])) if first and second else first or second


def _limit(side: str, span: Span) -> str:
    least, most = span
    if least == most:
        return f"{side} {least:.15g}"
    if math.isinf(most - least):
        return f"{side} a limit in some rows only, since a missing limit is none"
    return f"{side} a limit for each row ({least:.6g} to {most:.6g})"


def _count(value: float, noun: str = "") -> str:
    return f"{value:,.10g} {noun}{'' if value == 1 or not noun else 's'}".strip()


@dataclass(frozen=True, eq=False)
class Missing:
    """The rows that lack a value in some columns, and how many values each column lacks. For no rows, use None."""

    mask: np.ndarray
    gaps: Mapping[str, int]

    @classmethod
    def of(cls, name: str, mask: np.ndarray) -> Missing | None:
        count = int(np.count_nonzero(mask))
        return cls(mask, {name: count}) if count else None

    @classmethod
    def joined(cls, parts: Iterable[Missing | None]) -> Missing | None:
        if not (found := [part for part in parts if part]):
            return None
        gaps = {name: count for part in found for name, count in part.gaps.items() if count}
        return cls(np.logical_or.reduce([part.mask for part in found]), gaps)


def leaving_out(missing: Missing | None, weights: np.ndarray | None) -> dict[str, Any]:
    """The fields of an `Account` about rows that are missing or have a weight of 0. Empty if there are none."""
    unused = missing.mask if missing else None
    if weights is not None and np.count_nonzero(weights) < len(weights):
        unused = weights == 0 if unused is None else unused | (weights == 0)
    if unused is None:
        return {}
    used = np.flatnonzero(~unused)
    n_missing, gaps = (int(np.count_nonzero(missing.mask)), missing.gaps) if missing else (0, {})
    return {"used": used, "n_missing": n_missing, "gaps": gaps, "weightless": len(unused) - len(used) - n_missing}


@dataclass(frozen=True, eq=False)
class Account:
    """The rows of a fit. Accounts add, as those of the partitions of Dask data do."""

    rows: int = 0  # that were fitted
    kinds: Mapping[str, float] = field(default_factory=dict)  # observations of each of KINDS, with weights counted
    weighted: bool = False
    low: Span | None = None  # the limits of truncation
    high: Span | None = None
    n_missing: int = 0  # rows left out for a missing value
    gaps: Mapping[str, int] = field(default_factory=dict)  # missing values by column; a row may have several
    weightless: int = 0  # rows left out for a weight of 0
    labels: tuple[Any, ...] = ()  # what 0 and 1 stand for, in a bernoulli sample of labels
    used: np.ndarray | None = None  # the numbers of the fitted rows, if some were left out and all are in memory
    indexes: Indexes = field(default_factory=dict)

    @classmethod
    def of(cls, sample: Sample, **others: Any) -> Account:
        """For the rows that are fitted."""
        low, high = map(_span, sample.window) if sample.window else (None, None)
        low = low if low and low[1] > -math.inf else None
        high = high if high and high[0] < math.inf else None
        return cls(len(sample.x), _kinds(sample), sample.weights is not None, low, high, **others)

    def __add__(self, other: Account) -> Account:
        return Account(
            rows=self.rows + other.rows,
            kinds={kind: self.kinds.get(kind, 0) + other.kinds.get(kind, 0) for kind in KINDS},
            weighted=self.weighted or other.weighted,
            low=_widest(self.low, other.low),
            high=_widest(self.high, other.high),
            n_missing=self.n_missing + other.n_missing,
            gaps=dict(Counter(self.gaps) + Counter(other.gaps)),
            weightless=self.weightless + other.weightless,
        )

    @property
    def given(self) -> int:
        """How many rows the user gave."""
        return self.rows + self.n_missing + self.weightless

    @property
    def used_indexes(self) -> Indexes:
        """Those of the rows that were fitted."""
        return self.indexes if self.used is None else {name: index[self.used] for name, index in self.indexes.items()}

    @property
    def is_truncated(self) -> bool:
        return bool(self.low or self.high)

    def describing(self, columns: Mapping[str, Any], indexes: Indexes | None = None) -> Account:
        """With the user's names in place of parts such as "weights". `columns` holds each part's column or its name."""
        if not self.gaps and not indexes:
            return self
        names = {part: given if isinstance(given, str) else own_name(given) for part, given in columns.items()}
        gaps = {names.get(part) or part: count for part, count in self.gaps.items()}
        return replace(self, gaps=gaps, indexes=indexes or self.indexes)

    def _fitted(self) -> str:
        counts = [f"{_count(self.kinds[kind])} {kind.replace('_', '-')}" for kind in KINDS if self.kinds.get(kind)]
        if not self.weighted:
            return f"Rows: {', '.join(counts)}."
        total = _count(sum(self.kinds.values()), "observation")
        return f"Rows: {self.rows:,}, with weights read as frequencies, for {total}: {', '.join(counts)}."

    def _missing(self) -> str:
        columns = [f"{count:,} in {name}" for name, count in self.gaps.items()]
        if len(columns) > _MOST_NAMED:
            columns[_MOST_NAMED:] = [f"and some in {_count(len(columns) - _MOST_NAMED, 'other column')}"]
        where = f" Missing: {', '.join(columns)}." if columns else ""
        return f"Rows left out for missing values: {self.n_missing}.{where}"

    def lines(self) -> list[str]:
        """The sentences with which a summary or a report opens."""
        lines = [self._fitted()] if self.rows else []
        if self.is_truncated:
            limits = [_limit(side, span) for side, span in (("below", self.low), ("above", self.high)) if span]
            lines.append(f"Truncated {' and '.join(limits)}. The estimates describe the population before truncation.")
        if self.n_missing:
            lines.append(self._missing())
        if self.weightless:
            lines.append(f"Rows left out for a weight of 0: {self.weightless}.")
        if self.labels:
            lines.append(f"The event is {self.labels[1]!r}, as against {self.labels[0]!r}.")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """The same as plain values. A limit that differs by row is given as its least and its greatest."""
        limits = {"low": self.low, "high": self.high}
        truncation = {side: span[0] if span and span[0] == span[1] else span for side, span in limits.items()}
        counts = {kind: float(self.kinds.get(kind, 0)) for kind in KINDS}
        return {
            "rows_given": self.given,
            "rows_fitted": self.rows,
            **{kind: int(count) if count.is_integer() else count for kind, count in counts.items()},
            "weights": "frequency" if self.weighted else None,
            "truncation": truncation if self.is_truncated else None,
            "rows_missing": self.n_missing,
            "missing_by_column": dict(self.gaps),
            "rows_of_weight_0": self.weightless,
            **({"event": self.labels[1]} if self.labels else {}),
        }
