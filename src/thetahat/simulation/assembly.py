"""Gather the tallies of a study's scenes into its tables and notes."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.report.table import Table
from thetahat.report.values import number
from thetahat.simulation import summary, theory
from thetahat.simulation.fits import Fitted
from thetahat.simulation.result import Study
from thetahat.simulation.summary import Row
from thetahat.simulation.tally import Plan, Tally

_MOST_NOTES = 6  # of one kind
_PAIR_COLUMNS = ("n", "first", "second", "difference", "difference_mcse", "replicates", "better")
_RATE_COLUMNS = ("estimator", "slope", "slope_mcse", "last_slope", "last_slope_mcse")


def _where(key: Mapping[str, Any]) -> str:
    others = ", ".join(f"{name} = {value}" for name, value in key.items() if name != "estimator")
    return f"{key['estimator']} at {others}"


def _some(notes: Sequence[str]) -> list[str]:
    more = [f"The same goes for {len(notes) - _MOST_NOTES} more rows."] if len(notes) > _MOST_NOTES else []
    return [*notes[:_MOST_NOTES], *more]


class Assembly:
    """`add` takes the scenes of one truth after another. `label` holds the columns that tell the truths apart."""

    def __init__(self, names: Sequence[Any]) -> None:
        self.names = names
        self.keys: list[str] = []
        self.rows: list[Row] = []
        self.tables: dict[str, list[Row]] = defaultdict(list)
        self.notes: dict[str, list[str]] = defaultdict(list)
        self.estimates: list[np.ndarray] = []
        self.truths: list[Any] = []
        self.methods: Counter[str] = Counter()
        self.plans: list[Sequence[Plan]] = []
        self.heavy: list[str] = []

    def _remark(self, key: Row, row: Row, tally: Tally, i: int, kept: np.ndarray) -> None:
        failed, messages = tally.failed[i], tally.messages[i]
        for reason, count in failed.most_common():
            self.tables["failures"].append({**key, "reason": reason, "count": count, "message": messages.get(reason)})
        if failed:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in failed.most_common())
            example = next((f" For example: {message}" for message in messages.values()), "")
            self.notes["failed"].append(f"{_where(key)} failed in {reasons}; its row describes the rest.{example}")
        if row["infinite"]:
            median = f" The median estimate is {number(np.median(kept), 4)}." if len(kept) == 1 and kept.size else ""
            self.notes["infinite"].append(f"{_where(key)}: {row['infinite']:,} estimates are infinite.{median}")
        elif kept.size and summary.heavy_tailed(kept[kept.var(axis=1).argmax()]):
            self.heavy.append(_where(key))

    def _add_scene(self, label: Row, plan: Plan, tally: Tally, bounds: Sequence[float]) -> list[Row]:
        scene, rows, single = plan.scene, [], plan.scene.noise is None
        for i, (name, kept) in enumerate(zip(self.names, np.concatenate(tally.kept, axis=2), strict=True)):
            key, kept = {"estimator": name, **label, "n": scene.n}, kept[:, ~np.isnan(kept).any(axis=0)]
            row = summary.row(scene, tally, i, kept, bounds[i])
            rows.append(key | row | ({"target_value": scene.values[0]} if single else {}))
            self._remark(key, row, tally, i, kept)
            self.estimates.append(kept[0] if single else kept.T)
            self.truths.append(scene.values[0] if single else scene.values)
            self.methods += tally.methods[i]
            self.tables["points"] += [] if single else [key | point for point in summary.points(scene, tally, i)]
        pairs = summary.comparisons(tally, self.names, rows)
        self.tables["comparisons"] += [{**label, "n": scene.n, **pair} for pair in pairs]
        return rows

    def add(self, label: Row, plans: Sequence[Plan], tallies: Iterator[Tally]) -> None:
        rows: list[Row] = []
        for plan, tally, bounds in zip(plans, tallies, theory.bounds(plans), strict=True):
            with np.errstate(all="ignore"):
                rows += self._add_scene(label, plan, tally, bounds)
        for i, name in enumerate(self.names if len(plans) > 1 else ()):
            with np.errstate(all="ignore"):
                self.tables["rates"].append({"estimator": name, **label, **summary.rate(rows[i :: len(self.names)])})
        self.rows += rows
        self.plans.append(plans)
        self.keys = ["estimator", *label, "n"]

    @property
    def warning(self) -> str:
        listed = "; ".join(self.heavy[:_MOST_NOTES]) + ("; ..." if len(self.heavy) > _MOST_NOTES else "")
        return listed and (
            f"These estimates are so heavy-tailed that their variance may not exist, and then more replicates would "
            f"not settle the variance, the MSE or their errors: {listed}."
        )

    def _notes(self, level: float) -> list[str]:
        notes = ["mcse, printed after ±, is the Monte Carlo standard error."]
        if self.methods:
            methods = ", ".join(name for name, _ in self.methods.most_common())
            most = max(row["intervals"] for row in self.rows)
            first = f"{'up to ' * any(0 < row['intervals'] < most for row in self.rows)}{most:,} replicates"
            notes.append(f"Coverage and width are of {100 * level:g}% intervals ({methods}), on {first}.")
        if not all(np.isnan(row["cramer_rao"]) for row in self.rows):
            notes.append("Efficiency is the Cramér-Rao bound over the MSE. A biased estimator can exceed 1.")
        for name, method in zip(self.names, self.plans[0][0].methods, strict=True):
            if isinstance(method, Fitted) and method.borrows_names:
                notes.append(f"{name} fits another family, whose own {method.target} is compared with the truth's.")
        if self.tables["points"]:
            notes.append("Each value is a mean over the test points. error = bias_squared + variance + noise.")
        return [*notes, *_some(self.notes["failed"]), *_some(self.notes["infinite"]), *filter(None, [self.warning])]

    def study(self, title: str, level: float) -> Study:
        plan, tables = self.plans[0][0], self.tables
        result = Study.from_rows(self.rows, title=title, notes=self._notes(level))
        result.estimates, result.truths = self.estimates, np.array(self.truths)
        result.find_exact = functools.partial(theory.exact, self.plans)
        result.target, result.reps, result.level, result.keys = plan.scene.target, plan.reps, level, self.keys
        result.comparisons = Table.from_rows(
            tables["comparisons"],
            _PAIR_COLUMNS,
            title="The first estimator's MSE less the second's, on the same samples",
            notes=[f"One is better if the difference exceeds {summary.CLEAR:g} Monte Carlo errors."],
        )
        result.rates = Table.from_rows(
            tables["rates"],
            _RATE_COLUMNS,
            title="The slope of log MSE against log n",
            notes=["-1 is an MSE like 1/n, and -2 one like 1/n². last_slope is between the two largest sizes."],
        )
        result.failures = Table.from_rows(
            tables["failures"], [*self.keys, "reason", "count", "message"], title="Failures"
        )
        result.points = Table.from_rows(tables["points"], [*self.keys, "point"], title="The error at each test point")
        return result
