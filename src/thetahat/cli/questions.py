"""What the commands ask of a fit: intervals, quantiles and other quantities."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thetahat.cli import values
from thetahat.cli.arguments import Questions
from thetahat.cli.output import Answer, worded
from thetahat.errors import DataError, unknown
from thetahat.fitting.result import Fit
from thetahat.fitting.summary import coefficients
from thetahat.fitting.uncertainty import Estimate, bounds
from thetahat.inference.bootstrap import failures
from thetahat.inference.intervals import METHODS, normal_point
from thetahat.inference.quantities import parameters
from thetahat.report.table import Table
from thetahat.report.values import printable

_FIELDS = {"estimate": "value", "se": "se", "low": "low", "high": "high", "interval": "method"}


class Asked:
    """The questions, checked. `quantities` holds a probability or a formula for each label."""

    def __init__(self, given: Questions) -> None:
        if given.interval not in METHODS:
            raise unknown("--interval", given.interval, METHODS)
        self.level = values.probability(given.level, "--level")
        self.simulation: dict[str, Any] = {"seed": given.seed} | ({} if given.reps is None else {"reps": given.reps})
        self.options: dict[str, Any] = {"level": self.level, "method": given.interval, **self.simulation}
        self.is_default = self.level == 0.95 and given.interval == "auto"
        self.quantities: dict[str, float | str] = {}
        for text in values.items(given.quantile):
            p = values.probability(text, "--quantile")
            self.quantities[f"quantile {p:.15g}"] = p
        for text in values.items(given.return_period):
            if not 1 < (period := values.number(text, "--return-period")) < 1e15:
                raise DataError(f"--return-period must be above 1 and below 1e15, not {text!r}.")
            self.quantities[f"return level {period:.15g}"] = 1 - 1 / period
        self.quantities |= {text: text for text in given.derived or ()}

    def estimates(self, fit: Fit, **at: Any) -> dict[str, Estimate]:
        def method(quantity: float | str) -> Callable[..., Estimate]:
            return fit.derived if isinstance(quantity, str) else fit.quantile

        return {label: method(one)(one, **self.options, **at) for label, one in self.quantities.items()}

    def note(self, methods: Sequence[str], failed: Any = None) -> str:
        how = f": {methods[0]}" if len(set(methods)) == 1 else ", by the method shown"
        return f"{100 * self.level:.10g}% intervals{how}{failures(failed or {})}."

    def intervals(self, fit: Fit, robust_se: Sequence[float] | None = None) -> tuple[dict[str, Any], list[str]]:
        """The columns and the note for a table of parameters."""
        if not fit.names:
            return {"low": [], "high": [], "interval": []}, []
        if robust_se is None:
            found, failed = bounds(fit, parameters(fit.model), **self.options)
            columns: dict[str, Any] = {"low": found.low[:, 0], "high": found.high[:, 0], "interval": found.method[:, 0]}
            return columns, [self.note(columns["interval"], failed)]
        centre, reach = np.array([fit.params[n] for n in fit.names]), normal_point(self.level) * np.array(robust_se)
        columns = {"se": robust_se, "low": centre - reach, "high": centre + reach, "interval": ["robust"] * len(reach)}
        return columns, [self.note(["wald, from robust standard errors"])]


def _shown(table: Table) -> Table:
    """Without a column of methods that its note has given already."""
    uniform = len(set(table["interval"])) <= 1
    columns = {name: table[name] for name in table.columns if name != "interval" or not uniform}
    return Table(columns, title=table.title, notes=table.notes, account=table.account)


def _stacked(*tables: Table) -> Table:
    """Parameters and then quantities, with their names in the first column."""
    rows = [dict(zip(["parameter", *t.columns[1:]], row.values(), strict=True)) for t in tables for row in t.to_dicts()]
    names = dict.fromkeys(["parameter", *(name for table in tables for name in table.columns[1:])])
    return Table({name: [row.get(name, math.nan) for row in rows] for name in names})


def fit_answer(fit: Fit, asked: Asked, estimates: dict[str, Estimate], robust_se: Any = None) -> Answer:
    """The parameters with their intervals, and under them the other estimates."""
    table = worded(coefficients(fit, asked.intervals(fit, robust_se)))
    columns = {name: [getattr(one, field) for one in estimates.values()] for name, field in _FIELDS.items()}
    lost = [f"{label}{failures(one.failed)}." for label, one in estimates.items() if one.failed]
    others = Table({"quantity": list(estimates), **columns}, notes=[asked.note(columns["interval"]), *lost])

    def record() -> dict[str, Any]:
        ends = zip(table["low"], table["high"], table["interval"], strict=True)
        return fit.to_dict() | {
            "level": asked.level,
            "intervals": {
                name: dict(zip(("low", "high", "method"), row, strict=True))
                for name, row in zip(fit.names, ends, strict=True)
            },
            "estimates": {label: one.to_dict() for label, one in estimates.items()},
            **({} if robust_se is None else {"robust_se": dict(zip(fit.names, robust_se, strict=True))}),
        }

    blocks = [_shown(table), *[_shown(others)] * bool(estimates)]
    whole = _stacked(table, others)
    return Answer(blocks, record, whole, fit, parameters=blocks[0], level=asked.level, estimates=estimates)


def add(answer: Answer, key: str, value: Any, *blocks: Any) -> None:
    """Add a finding to the JSON, and its lines or tables to the text."""
    earlier = answer.record
    answer.record = lambda: earlier() | {key: value}
    answer.blocks += [printable(block) if isinstance(block, str) else block for block in blocks]
