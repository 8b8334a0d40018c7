"""The fit and compare commands."""

from dataclasses import replace
from typing import Any

import numpy as np

import thetahat as th
from thetahat.cli import values
from thetahat.cli.arguments import Observed
from thetahat.cli.output import Answer, as_text, table_record, worded
from thetahat.cli.questions import Asked, add, fit_answer
from thetahat.cli.source import Source
from thetahat.cli.wording import for_command
from thetahat.errors import DataError, ThetahatError
from thetahat.families.base import Family
from thetahat.inputs.columns import any_lazy, rows_of
from thetahat.inputs.keys import factorise, members_of
from thetahat.progress import progress
from thetahat.report.table import Table


def _data(source: Source, columns: list[str] | None, observed: Observed, model: dict[str, Any]) -> dict[str, Any]:
    """The data's arguments for a fit. Where they are labels, the `model` gets their categories."""
    family, beside = model["family"], source.beside(observed)
    is_binary = isinstance(family, Family) and family.binary and observed.lower is None
    if is_binary and (model["categories"] or source.holds_labels(columns)):
        family = family.name
    if not isinstance(family, str):
        model["categories"] = values.items(model["categories"]) or None
        return {"x": source.response(columns, observed, values.is_discrete(family)), **beside}
    x = source.vectors(columns, observed, family)
    model["categories"] = _categories(model["categories"], source, is_binary)
    return {"x": x, **beside}


def _about(source: Source, answer: Answer) -> Answer:
    answer.notes = source.sheet.notes
    add(answer, "columns", source.roles.get("column") or source.roles["columns"])
    answer.label = " to ".join(source.roles.get("column", ())) or None
    return answer


def _reasons(source: Source, table: Table) -> np.ndarray:
    return np.array([why and for_command(source.located(why)) for why in table["reason"]], dtype=object)


def _gof(fit: th.Fit, asked: Asked, answer: Answer) -> None:
    test = answer.gof = fit.gof(**asked.simulation)
    verdict = "speak against" if test.pvalue < 1 - asked.level else "do not speak against"
    said = f"{test}. At the {100 - 100 * asked.level:.6g}% level, the data {verdict} this family."
    add(answer, "gof", vars(test), said)


def _categories(given: list[str] | None, source: Source, is_binary: bool) -> list[Any] | None:
    """Those given, as numbers if that is what the column's labels are, or else those that the file declares."""
    if "column" not in source.roles:
        return values.items(given) or None
    name = source.roles["column"][0]
    if not given:  # every group must take the same one of two labels for the event
        both = sorted(source.sheet.distinct(name), key=str) if is_binary else []
        return source.sheet.levels(name) or (both if len(both) == 2 else None)
    if any(isinstance(label, int | float) for label in source.sheet.distinct(name)):
        return [values.count(text, "--categories") for text in values.items(given)]
    return values.items(given)


def fit(
    source: Source, columns: list[str] | None, observed: Observed, asked: Asked, by: Any, gof: bool, **model: Any
) -> Answer:
    keys = source.keys(by) if by else None
    data = _data(source, columns, observed, model)
    with source.locating():
        if keys is not None:
            return _about(source, _groups(source, data, keys, model, asked, gof))
        found = th.fit(**data, **model)
    found.account = source.named(found.account)
    answer = fit_answer(found, asked, asked.estimates(found))
    if gof:
        _gof(found, asked, answer)
    return _about(source, answer)


def _of_one_group(found: th.Fit, asked: Asked, gof: bool) -> dict[str, float]:
    row = {}
    if not asked.is_default:
        ends = asked.intervals(found)[0]
        row = {f"{name}_{end}": ends[end][j] for j, name in enumerate(found.names) for end in ("low", "high")}
    for label, one in asked.estimates(found).items():
        name = f"{label}_estimate" if label in found.names else label
        row |= {name: one.value, f"{name}_low": one.low, f"{name}_high": one.high}
    return row | ({"gof_pvalue": found.gof(**asked.simulation).pvalue} if gof else {})


def _groups(source: Source, data: Any, keys: Any, model: dict[str, Any], asked: Asked, gof: bool) -> Answer:
    needs_fits = bool(asked.quantities or gof or not asked.is_default)  # each group's whole fit
    if any_lazy(keys) and needs_fits:
        raise DataError("On a streamed file, --by gives estimates and standard errors, and takes no other questions.")
    table = th.fit_groups(**data, **model, by=keys)
    reasons, fitted, names = _reasons(source, table), np.flatnonzero(~np.isnan(table["loglik"])), table["group"]
    if isinstance(keys, dict):
        names = np.array([", ".join(map(str, key)) for key in names], dtype=object)
    if not len(fitted):
        kind = next((k for k in ThetahatError.__subclasses__() if k.status == table["status"][0]), DataError)
        raise kind(f"No group could be fitted. {names[0]}: {reasons[0]}")
    more: dict[str, np.ndarray] = {}
    if needs_fits:
        members = members_of(factorise(keys, len(source.sheet))[0], len(table))
        errors = []
        with progress("Intervals of each group", len(fitted)) as advance:
            for group in fitted:
                try:
                    row = _of_one_group(th.fit(**rows_of(data, members[group]), **model), asked, gof)
                except ThetahatError as error:
                    row, reasons[group] = {}, for_command(source.located(str(error), members[group]))
                    errors.append(error)
                for name, value in row.items():
                    more.setdefault(name, np.full(len(table), np.nan))[group] = value
                advance(1)
        if len(errors) == len(fitted):
            raise DataError(reasons[fitted[0]])
    own = {name: table[name] for name in table.columns}
    ending = {name: own.pop(name) for name in ("loglik", "status")} | {"reason": reasons}
    del own["reason"]
    notes = [f"Columns that end in _low and _high hold {100 * asked.level:.10g}% intervals."]
    notes = [*table.notes, *notes * any(name.endswith("_low") for name in more)]
    table = Table(
        own | {"group": names} | more | ending, title=table.title, notes=notes, account=source.named(table.account)
    )
    name = getattr(model["family"], "name", model["family"])
    return Answer([table], lambda: table_record(table, family=name, by=source.roles["by"]), table)


def compare(source: Source, columns: list[str] | None, observed: Observed, asked: Asked, **options: Any) -> Answer:
    counts = {"discrete": True, "continuous": False}.get(options["kind"])
    if options["families"]:
        counts = any(map(values.is_discrete, options["families"]))
    with source.locating():
        beside = source.beside(observed)
        ranking = th.compare(
            source.response(columns, observed, counts), **beside, **options, seed=asked.simulation["seed"]
        )
    reasons = _reasons(source, ranking)
    if not ranking.fits:
        raise th.NoMaximumError(f"No family could be fitted. {reasons[0]}")
    ranking.account = ranking.best.account = source.named(ranking.best.account)
    best = fit_answer(ranking.best, asked, asked.estimates(ranking.best))
    # Families that fit about equally well can differ far out in a tail, so each one's quantile is shown.
    fits = [ranking.fits.get(name) for name in ranking["family"]]
    quantiles = {
        label: [np.nan if one is None else float(one.distribution.ppf(p)) for one in fits]
        for label, p in asked.quantities.items()
        if not isinstance(p, str)
    }
    table = worded(ranking, reason=reasons, **quantiles)
    unused = [name for name in ("aic", "aicc", "bic") if name != ranking.criterion]
    shown = as_text(worded(table, weight=["" if np.isnan(w) else f"{w:.3f}" for w in table["weight"]]), without=unused)

    def record() -> dict[str, Any]:
        return table_record(table, criterion=ranking.criterion, best=best.record())

    blocks = [shown, "The best of them:", *best.blocks]
    return _about(source, replace(best, blocks=blocks, record=record, table=table, result=ranking))
