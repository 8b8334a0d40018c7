"""The reports of a fit and of a comparison."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError, ThetahatError
from thetahat.families.base import Family
from thetahat.fitting.compare import Comparison
from thetahat.fitting.result import Fit
from thetahat.fitting.summary import coefficients
from thetahat.fitting.uncertainty import Estimate
from thetahat.fitting.views import verdicts
from thetahat.fitting.views.parameters import quick_bounds
from thetahat.fitting.views.plot import FitPanels, comparison_kinds, comparison_overview, gathering
from thetahat.inference.quantities import quantiles
from thetahat.report.files import PathLike
from thetahat.report.html import Conclusion, Section, page
from thetahat.report.table import Table

_SHARES = (0.01, 0.1, 0.5, 0.9, 0.99)
_CLOSE, _RULED_OUT = 2, 10  # differences in an information criterion
_READING = "se is the standard error. From low to high is the interval: the values that the data leave plausible."


def _asked(estimates: Mapping[str, Estimate]) -> Table:
    rows = []
    for label, one in estimates.items():
        if not isinstance(one, Estimate):
            raise DataError(f"estimates[{label!r}] must come from fit.quantile or fit.derived, not {one!r}.")
        for i, row in enumerate(one.table().to_dicts(), 1):
            rows.append(
                {"quantity": f"{label} ({i})" if np.ndim(one.value) else label, **row, "level": f"{100 * one.level:g}%"}
            )
    return Table({name: [row[name] for row in rows] for name in rows[0]})


def _percentiles(view: FitPanels) -> list[Section]:
    if not view.is_sample or view.fit.family == "bernoulli":
        return []
    try:
        found = quick_bounds(view.fit, quantiles(view.model, _SHARES, None), 0.95)
        seen = (
            view.sight.span[0] if view.sight.logarithmic else view.sight.data.left[0],
            max(view.sight.data.right[-1], view.sight.last),
        )
    except ThetahatError:
        return []
    columns = {"percentile": [f"{100 * share:g}%" for share in _SHARES], "estimate": found.value[:, 0]}
    columns |= {name: getattr(found, name)[:, 0] for name in ("se", "low", "high")}
    beyond = [
        name
        for name, value in zip(columns["percentile"], found.value[:, 0], strict=True)
        if not seen[0] <= value <= seen[1]
    ]
    notes = [f"Beyond the data, and so resting on the family alone: {', '.join(beyond)}."] * bool(beyond)
    notes += ["These describe the whole population, before truncation."] * bool(view.model.sample.window)
    text = "The value below which each share of the fitted distribution lies, with its 95% interval."
    return [Section("Percentiles", [text], tables=[Table(columns, notes=notes)])]


def _model(view: FitPanels) -> list[Section]:
    """The formula that was maximised, where the family has one."""
    family = getattr(getattr(view.model, "linking", view.model), "family", None)
    if not isinstance(family, Family):
        return []
    from thetahat.report.latex import log_density

    what = "probability" if family.support.discrete else "density"
    text = f"The {family.name} family has this log-{what}. Other software may define its parameters differently."
    return [Section("The model", [text], [log_density(family.log_density)])]


def _opening(view: FitPanels) -> str:
    fit = view.fit
    if not (view.is_sample or view.is_regression or view.is_vector or view.is_labels):
        return f"The {'posterior' if fit.model.priors else 'likelihood'} has a verified maximum."
    censored = fit.n - verdicts.informative(fit)
    data = f"{fit.n:,.15g} observation{'s' * (fit.n != 1)}" + f", {censored:,.10g} of them censored" * bool(censored)
    if view.is_regression:
        return f"{view.model.setting.response} was modelled by {fit.family} regression, on {data}."
    return f"The {fit.family} distribution was fitted to {data}."


def fit_report(
    fit: Fit, path: PathLike | None, title: str | None, estimates: Mapping[str, Estimate] | None, label: str | None
) -> str:
    view = FitPanels(fit, label=label)
    if not isinstance(estimates, Mapping | None):
        raise DataError('estimates is a dict by label, such as {"99th percentile": fit.quantile(0.99)}.')
    asked = [_asked(estimates)] if estimates else []
    with gathering():
        table, (panels, reasons) = coefficients(fit), view.overview()
        quality, doubts = verdicts.goodness(view)
        found, warnings = verdicts.effects(view, table) if view.is_regression else (verdicts.parameters(table), [])
        # Whether to believe the numbers comes before them.
        findings = [
            " ".join([_opening(view), *quality]),
            *(verdicts.asked(*pair) for pair in (estimates or {}).items()),
            *found,
        ]
        remarks = fit.model.remarks(fit.estimates.values[0], fit.estimates.on_edge[0]) if view.is_regression else []
        findings += [note for note in remarks if note.startswith(("The event", "Each class"))]
        cautions = [*doubts, *(note for note in fit.notes if note not in remarks), *warnings, *verdicts.limits(view)]
        sections = [
            Section("Estimates", [_READING], tables=[*asked, table]),
            *_percentiles(view),
            Section("Plots", reasons, panels=panels),
            *_model(view),
        ]
    subject = (
        f"Regression of {view.model.setting.response}"
        if view.is_regression
        else f"Fit of {fit.family}" + f" to {label}" * bool(label)
    )
    return page(title or subject, Conclusion(findings, cautions), sections, path)


def _contest(comparison: Comparison) -> tuple[str, list[str]]:
    """How clear the win is, and the families that are about as good."""
    names, criterion = list(comparison.fits), comparison.title.split()[-1]
    if len(names) == 1:
        return f"Only {names[0]} could be fitted, so nothing is ranked." if len(
            comparison
        ) > 1 else f"Only {names[0]} was tried.", []
    behind = comparison[comparison.criterion][: len(names)] - comparison[comparison.criterion][0]
    if not np.isfinite(comparison[comparison.criterion][0]):
        return f"There are too few observations to rank the families by {criterion}.", []
    close = [name for name, gap in zip(names[1:], behind[1:], strict=True) if gap < _CLOSE]
    lead = f"Of {len(names)} families fitted, {names[0]} ranks first by {criterion}"
    if close:
        listed = ", ".join(close[:8]) + f" and {len(close) - 8} more" * (len(close) > 8)
        return f"{lead}, but the data cannot tell it from {listed}.", close
    strength = "well ahead of" if behind[1] > _RULED_OUT else "with moderate evidence over"
    return f"{lead}, {strength} {names[1]}, which is {behind[1]:,.1f} points behind.", []


def _rivals(comparison: Comparison, names: list[str]) -> list[Section]:
    """How much the choice among the leading families matters."""
    if len(names) < 2 or any(np.ndim(comparison.best.distribution.params.get("trials")) for _ in names):
        return []
    values = np.array([comparison.fits[name].distribution.ppf(np.array(_SHARES)) for name in names], dtype=float)
    columns: dict[str, Any] = {f"{100 * share:g}%": column for share, column in zip(_SHARES, values.T, strict=True)}
    text = "Where these differ, the answer depends on the choice of family, which no single interval allows for."
    return [Section("Percentiles of the leading families", [text], tables=[Table({"family": names, **columns})])]


def comparison_report(
    comparison: Comparison,
    path: PathLike | None,
    title: str | None,
    estimates: Mapping[str, Estimate] | None,
    label: str | None,
) -> str:
    view, (contest, close) = FitPanels(comparison.best, label=label), _contest(comparison)
    asked = [_asked(estimates)] if estimates else []
    with gathering():
        (quality, doubts), table = verdicts.goodness(view), coefficients(view.fit)
        findings = [contest, " ".join([_opening(view), *quality])]
        findings += [*(verdicts.asked(*pair) for pair in (estimates or {}).items()), *verdicts.parameters(table)]
        cautions = [
            "The best of a poor set is still poor. " + doubt for doubt in doubts[:1] if "mislead" in doubt
        ] or doubts
        cautions += ["Families that fit about equally well can differ in their tails. See their percentiles."] * bool(
            close
        )
        cautions += ["The intervals take the family as known, though the same data chose it."]
        cautions += [*view.fit.notes, *verdicts.limits(view)]
        try:
            panels, reasons = comparison_overview(comparison_kinds(comparison, None, label)), []
        except DataError as error:
            panels, reasons = [], [str(error)]
        failed = [f"{name}: {why}" for name, why in zip(comparison["family"], comparison["reason"], strict=True) if why]
        ranking = Table(
            {name: comparison[name] for name in comparison.columns if name != "reason"},
            notes=[*comparison.notes, *failed],
        )
        reading = (
            f"A lower {comparison.title.split()[-1]} is better. The weight is each family's share of the evidence."
        )
        sections = [
            Section("Plots", reasons, panels=panels),
            Section("Ranking", [reading], tables=[ranking]),
            *_rivals(comparison, list(comparison.fits)[: min(max(len(close) + 1, 3), 9)]),
            Section("The best fit", [_READING], tables=[*asked, table]),
            *_model(view),
        ]
    return page(
        title or "Choice of a distribution" + f" for {label}" * bool(label),
        Conclusion(findings, cautions),
        sections,
        path,
    )
