"""The intervals that a fit has found for its parameters, which outlast its rows when it is saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class Found(NamedTuple):
    ends: dict[int, tuple[float, float, str]]  # low, high and method, by the parameter's position
    failed: Mapping[str, int]


@dataclass
class Kept:
    """By the level, and by the method as it was asked for."""

    intervals: dict[tuple[float, str], Found] = field(default_factory=dict)
    has_correlations: bool = True  # false if only standard errors were stored

    def add(
        self, level: float, asked: str, ends: dict[int, tuple[float, float, str]], failed: Mapping[str, int]
    ) -> None:
        earlier = self.intervals.get((level, asked))
        self.intervals[level, asked] = Found({**earlier.ends, **ends} if earlier else ends, failed)

    def holding(self, level: float, asked: str, places: Sequence[int | None]) -> Found | None:
        found = self.intervals.get((level, asked))
        return found if found and all(j in found.ends for j in places) else None

    def listed(self) -> list[dict[str, Any]]:
        return [
            {"level": level, "asked": asked, "ends": [[j, *row] for j, row in ends.items()], "failed": dict(failed)}
            for (level, asked), (ends, failed) in self.intervals.items()
        ]

    @classmethod
    def from_listed(cls, listed: list[dict[str, Any]], has_correlations: bool) -> "Kept":
        kept = cls(has_correlations=has_correlations)
        for one in listed:
            ends = {j: (float(np.float64(low)), float(np.float64(high)), str(how)) for j, low, high, how in one["ends"]}
            kept.add(float(one["level"]), one["asked"], ends, dict(one["failed"]))
        return kept
