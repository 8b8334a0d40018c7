"""The reports of a fit and of a comparison."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.aliases import FilePath
from thetahat.errors import DataError, ThetahatError, some
from thetahat.families.base import Family
from thetahat.fitting.compare import Comparison
from thetahat.fitting.result import Fit
from thetahat.fitting.summary import coefficients
from thetahat.fitting.uncertainty import Estimate
from thetahat.fitting.views import verdicts
from thetahat.fitting.views.parameters import has_quantile_formula, quick_bounds
from thetahat.fitting.views.plot import FitPanels, comparison_kinds, comparison_overview, criterion_name, gathering
from thetahat.fitting.views.samples import Law
from thetahat.inference.quantities import quantiles
from thetahat.report.html import Conclusion, Section, page
from thetahat.report.table import Table
from thetahat.report.values import rounded

_SHARES = (0.01, 0.1, 0.5, 0.9, 0.99)
_CLOSE, _RULED_OUT = 2, 10  # differences in an information criterion
_READING = "se is the standard error. From low to high is the interval: the values that the data leave plausible."


@dataclass(frozen=True)
class Extras:
    """What a caller has worked out already, for a report to show in place of its own or besides."""

    parameters: Table | None = None
    level: float = 0.95
    gof: Any = None  # the result of `fit.gof`
    tests: Sequence[Table] = ()
    notes: Sequence[str] = ()


_NO_EXTRAS = Extras()


def _asked(estimates: Any) -> tuple[list[str], list[Table]]:
    """The quantities that the user wants, as sentences and as a table."""
    if estimates is None:
        return [], []
    if not isinstance(estimates, Mapping) or not all(isinstance(one, Estimate) for one in estimates.values()):
        raise DataError('estimates maps each label to an Estimate, as in {"99th percentile": fit.quantile(0.99)}.')
    rows = [
        {"quantity": f"{label} ({i})" if np.ndim(one.value) else label, **row, "level": f"{100 * one.level:g}%"}
        for label, one in estimates.items()
        for i, row in enumerate(one.table().to_dicts(), 1)
    ]
    tables = [Table.from_rows(rows)] if rows else []
    return [verdicts.asked(label, one) for label, one in estimates.items()], tables


def _has_percentiles(view: FitPanels) -> bool:
    if not view.is_sample or view.family.binary or view.family.support.circular:
        return False
    return not np.ndim(view.fit.distribution.params.get("trials"))


def _unseen(view: FitPanels, values: np.ndarray) -> np.ndarray:
    """Which values are outside the range that the data place."""
    try:
        data = view.sight.data
    except DataError:  # they place none
        return np.ones(len(values), dtype=bool)
    return (values < data.left[0]) | (values > max(data.right[-1], view.sight.last))


def _percentiles(view: FitPanels) -> list[Section]:
    if not _has_percentiles(view):
        return []
    names, values = np.array([f"{100 * share:g}%" for share in _SHARES]), view.fit.distribution.ppf(np.array(_SHARES))
    columns, notes = {"percentile": names, "estimate": values}, []
    with contextlib.suppress(ThetahatError):  # the values stand without their intervals
        if has_quantile_formula(view.fit):
            found = quick_bounds(view.fit, quantiles(view.model, _SHARES, None), view.level)
            columns |= {name: getattr(found, name)[:, 0] for name in ("se", "low", "high")}
    if len(beyond := names[_unseen(view, values)]):
        notes.append(f"Beyond the data, and so resting on the family alone: {', '.join(beyond)}.")
    notes += ["These describe the whole population, before truncation."] * bool(view.model.sample.window)
    ends = f"The intervals are {100 * view.level:g}%."
    ends = ends if "low" in columns else "For an interval, ask for that quantile by itself."
    text = f"The value below which each share of the fitted distribution lies. {ends}"
    return [Section("Percentiles", [text], tables=[Table(columns, notes=notes)])]


def _in_short(view: FitPanels) -> list[str]:
    """The fitted distribution for a reader to whom its parameters mean nothing."""
    if not _has_percentiles(view):
        return []
    values, discrete = view.fit.distribution.ppf(np.array([0.05, 0.5, 0.95])), Law(view.fit.distribution).discrete
    gaps = np.diff(values)[[0, 0, 1]]
    low, middle, high = (
        f"{value:,.0f}" if discrete else rounded(value, gap) for value, gap in zip(values, gaps, strict=True)
    )
    guess = " That range goes beyond the data, where it rests on the family alone." * bool(_unseen(view, values).any())
    lead = "By this fit" + ", before truncation," * bool(view.model.sample.window)
    most = f"{'at least ' * discrete}9 values in 10"
    return [f"{lead} the median is {middle}, and {most} lie from {low} to {high}.{guess}"]


def _model(view: FitPanels) -> list[Section]:
    """The formula that was maximised, where the family has one."""
    if not isinstance(family := view.model.family, Family):
        return []
    from thetahat.report.latex import log_density

    what = "probability" if family.support.discrete else "density"
    text = f"The {family.name} family has this log-{what}. Other software may define its parameters differently."
    return [Section("The model", [text], [log_density(family.log_density)])]


def _opening(view: FitPanels) -> str:
    fit = view.fit
    if not np.isfinite(fit.n):
        return f"The {'posterior' if fit.model.priors else 'likelihood'} has a verified maximum."
    data = f"{fit.n:,.15g} observation{'s' * (fit.n != 1)}"
    if view.is_regression:
        return f"{view.model.setting.response} was modelled by {fit.family} regression, on {data}."
    return f"The {fit.family} distribution was fitted to {data}."


def _account(view: FitPanels, estimates: Any, extras: Extras) -> tuple[list[str], list[str], list[Table]]:
    """A fit's findings, cautions and tables. Whether to believe the numbers comes before them."""
    fit, (answers, asked) = view.fit, _asked(estimates)
    table = coefficients(fit) if view.table is None else view.table
    quality, doubts = verdicts.goodness(view, extras.gof)
    if view.is_regression:
        found, warnings = verdicts.effects(view, table)
        remarks = fit.model.remarks(fit.estimates.values[0], fit.estimates.on_edge[0])  # these go with the table
        if fit.classes:
            response, (first, second, *_) = view.model.setting.response, fit.classes
            coding = f"The outcome is {response} = {second}" if view.model.linking else "Each class is taken"
            quality = [f"{coding}, as against {first}.", *quality]
    else:
        found, warnings, remarks = [*_in_short(view), *verdicts.parameters(table, view.level)], [], []
    cautions = [*doubts, *(note for note in fit.notes if note not in remarks), *warnings, *verdicts.limits(view)]
    rows = fit.account.lines() if fit.account else []
    return [" ".join([_opening(view), *rows, *quality]), *answers, *found], [*cautions, *extras.notes], [*asked, table]


def fit_report(
    fit: Fit, path: FilePath | None, title: str | None, estimates: Any, label: str | None, extras: Extras = _NO_EXTRAS
) -> str:
    view = FitPanels(fit, extras.level, label, extras.parameters)
    with gathering():
        findings, cautions, tables = _account(view, estimates, extras)
        panels, reasons = view.overview()
        sections = [
            Section("Estimates", [_READING], tables=tables),
            *[Section("Tests", tables=extras.tests)] * bool(extras.tests),
            *_percentiles(view),
            Section("Plots", reasons, panels=panels),
            *_model(view),
        ]
    return page(title or view.title, Conclusion(findings, cautions), sections, path)


def _contest(comparison: Comparison, criterion: str) -> tuple[str, list[str]]:
    """How clear the win is, and the families that are about as good."""
    names = list(fits := comparison.distinct)
    scores = np.array([getattr(fit, comparison.criterion) for fit in fits.values()])
    if len(names) == 1 < len(comparison.fits):
        return f"Every family fitted arrives at the same distribution, {names[0]}.", []
    if len(names) == 1:
        return f"Only {names[0]} was fitted, so nothing is ranked.", []
    if not np.isfinite(scores[0]):
        return f"There are too few observations to rank the families by {criterion}.", []
    lead = f"Of {len(comparison.fits)} families fitted, {names[0]} ranks first by {criterion}"
    if close := names[1 : np.count_nonzero(scores - scores[0] <= _CLOSE + 1e-6)]:
        return f"{lead}, but the data cannot tell it from {some(close)}.", close
    strength = "well ahead of" if scores[1] - scores[0] > _RULED_OUT else "with moderate evidence over"
    return f"{lead}, {strength} {names[1]}, which is {scores[1] - scores[0]:,.1f} points behind.", []


def _rivals(comparison: Comparison, names: list[str]) -> list[Section]:
    """How much the choice among the leading families matters."""
    values = np.array([comparison.fits[name].distribution.ppf(np.array(_SHARES)) for name in names], dtype=float)
    columns: dict[str, Any] = {f"{100 * share:g}%": column for share, column in zip(_SHARES, values.T, strict=True)}
    text = "Where these differ, the answer depends on the choice of family, which no single interval allows for."
    return [Section("Percentiles of the leading families", [text], tables=[Table({"family": names, **columns})])]


def comparison_report(
    comparison: Comparison,
    path: FilePath | None,
    title: str | None,
    estimates: Any,
    label: str | None,
    extras: Extras = _NO_EXTRAS,
) -> str:
    view, criterion = FitPanels(comparison.best, extras.level, label, extras.parameters), criterion_name(comparison)
    contest, close = _contest(comparison, criterion)
    failed = [f"{name}: {why}" for name, why in zip(comparison["family"], comparison["reason"], strict=True) if why]
    columns = {name: comparison[name] for name in comparison.columns if name != "reason"}
    reading = f"A lower {criterion} is better. The weight is each family's share of the evidence."
    with gathering():
        findings, cautions, tables = _account(view, estimates, extras)
        try:
            panels, reasons = comparison_overview(comparison_kinds(comparison, None, label)), []
        except DataError as error:
            panels, reasons = [], [str(error)]
        leaders = list(comparison.distinct)[: np.clip(len(close) + 1, 3, 9)]
        sections = [
            Section("Plots", reasons, panels=panels),
            Section("Ranking", [reading], tables=[Table(columns, notes=[*comparison.notes, *failed])]),
            *(_rivals(comparison, leaders) if len(leaders) > 1 and _has_percentiles(view) else []),
            Section("The best fit", [_READING], tables=tables),
            *_model(view),
        ]
    cautions += ["Families that fit about equally well can differ in their tails."] * bool(close)
    cautions += ["The intervals take the family as known, though the same data chose it."]
    title = title or "Choice of a distribution" + f" for {label}" * bool(label)
    return page(title, Conclusion([contest, *findings], cautions), sections, path)
