"""What a fit shows and how far to trust it, in plain words."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from thetahat.errors import ThetahatError
from thetahat.fitting.result import Fit
from thetahat.fitting.uncertainty import Estimate
from thetahat.fitting.views import regression, vectors
from thetahat.fitting.views.plot import FitPanels
from thetahat.fitting.views.samples import Sight
from thetahat.report.table import Table
from thetahat.report.values import rounded

Verdict = tuple[list[str], list[str]]  # findings and cautions
FEW = 30  # exact values, below which a test of fit can see little
_MOST_TESTED, _REPS = 5000, 499  # observations up to which the fit is tested by simulation, and its replicates
_MOST_NAMED = 6
_SMALL_GAP = 0.02  # between distribution functions


def spoken(value: float, low: float, high: float, level: float = 0.95) -> str:
    """A value with its interval, to the digits that the interval's width leaves meaningful."""
    width = min((gap for gap in (value - low, high - value) if gap > 0), default=math.nan)
    text = rounded(value, width)
    return (
        text
        if np.isnan([low, high]).any()
        else f"{text} ({100 * level:g}% interval {rounded(low, width)} to {rounded(high, width)})"
    )


def asked(label: str, one: Estimate) -> str:
    parts = list(zip(*(np.ravel(part).tolist() for part in (one.value, one.low, one.high)), strict=True))
    said = "; ".join(spoken(*part, one.level) for part in parts[:_MOST_NAMED])
    return f"{label}: {said}{'; and more, in the table' * (len(parts) > _MOST_NAMED)}."


def table_rows(table: Table) -> Iterator[tuple[str, float, float, float]]:
    """The name, estimate and interval of each parameter."""
    return (
        (row["parameter"], row["estimate"], row.get("low", math.nan), row.get("high", math.nan))
        for row in table.to_dicts()
    )


def parameters(table: Table) -> list[str]:
    said = [f"{name} is {spoken(*rest)}" for name, *rest in table_rows(table)]
    more = f" The table has the other {len(said) - _MOST_NAMED:,}." * (len(said) > _MOST_NAMED)
    return [f"The estimate of {'; '.join(said[:_MOST_NAMED])}.{more}"] if said else []


def informative(fit: Fit) -> float:
    """The observations that are not censored on an open side."""
    model: Any = fit.model
    if getattr(sample := getattr(model, "sample", None), "upper", None) is None:
        return fit.n
    closed = np.isfinite(sample.x) & np.isfinite(sample.upper)
    return float(closed.sum() if sample.weights is None else sample.weights @ closed)


def _gap_is_real(sight: Sight, gap: float) -> bool:
    """By Kolmogorov's 1% point, which estimation makes cautious. Censoring costs data, and is given double the room."""
    size = np.median(sight.data.size) if sight.data.size is not None else sight.n ** (2 / 3)
    return bool(gap > 1.63 / math.sqrt(size) * (1 if sight.data.name == "Data" else 2))


def _agreement(sight: Sight, what: str, pvalue: float | None, count: float) -> Verdict:
    """From a test of fit if there is one, and from the gap between the distribution functions."""
    gap = sight.gap()
    size = f"the fitted and observed shares below any value differ by at most {100 * gap:.2g} percentage points"
    test = "" if pvalue is None else f" (Anderson–Darling p {'≤' if pvalue * (_REPS + 1) < 1.5 else '='} {pvalue:.2g})"
    if _gap_is_real(sight, gap) if pvalue is None else pvalue < 0.05:
        if gap < _SMALL_GAP:
            found = f"The fit is close, but {what} depart from it by more than chance{test}: {size}."
            return [found], ["The fit is not exact. Check the ends of the Q–Q plot before relying on its tails."]
        verb = "is poor" if pvalue is None or pvalue < 0.01 else "is doubtful"
        found = (
            f"The fit {verb}: {what} depart from it by more than chance{test}, and {size.replace('at most', 'up to')}."
        )
        return [found], [f"The fit {verb}, so the estimates and intervals may mislead. Try another model."]
    if pvalue is None:
        return [f"No large misfit shows in {what}: {size}. This is a rough check, which can miss a fault."], []
    weak = " With so few values, that is weak evidence for the family." * (count < FEW)
    return [f"A test of fit finds no conflict with the data{test}.{weak}"], []


def goodness(view: FitPanels) -> Verdict:
    fit, model = view.fit, view.model
    if view.is_labels or fit.family == "bernoulli":  # these fit any data, as far as a distribution can show
        return [], []
    try:
        if view.is_vector:
            sights = [vectors.margin(fit, name) for name in vectors.columns(fit)[:20]]
            sights += [vectors.distances(fit)] if fit.family == "multivariate_normal" else []
            worst = max(sights, key=Sight.gap)
            return _agreement(worst, f"the values of {worst.label}", None, fit.n)
        if view.is_regression:
            return _agreement(view.residuals.sight(), "the residuals", None, fit.n) if model.linking else ([], [])
        if not view.is_sample:
            return [], ["The likelihood is your own function, so nothing here checks that it suits the data."]
        quick = max(fit.n, model.rows) <= _MOST_TESTED and not fit.family.startswith("scipy.")
        try:
            pvalue = fit.gof(reps=_REPS).pvalue if quick else None
        except ThetahatError:
            pvalue = None
        return _agreement(view.sight, "the data", pvalue, informative(fit))
    except ThetahatError as error:
        return [], [f"The fit could not be checked against the data. {error}"]


def effects(view: FitPanels, table: Table) -> Verdict:
    """Of a regression's slopes: those whose sign is clear, the clearest first, and then the rest."""
    fit, slopes = view.fit, set(regression.slopes(view.fit))
    if not (rows := [row for row in table_rows(table) if row[0] in slopes]):
        return parameters(table), []
    kind, mask = view.model.ratios() or ("", np.zeros(len(view.model.names), dtype=bool))
    has_ratio = dict(zip(view.model.names, mask, strict=True))
    clear = sorted((row for row in rows if row[2] > 0 or row[3] < 0), key=lambda row: -abs(row[1]) / (row[3] - row[2]))
    unclear = [row[0] for row in rows if row[2] <= 0 <= row[3]]
    findings, cautions = [], []
    for name, *numbers in clear[:_MOST_NAMED]:
        if has_ratio[name] and max(map(abs, numbers)) < 700:
            change = f"multiplies the {kind.removesuffix(' ratio')} by {spoken(*np.exp(numbers))}"
        else:
            linking = view.model.linking
            own = (
                name.partition(":")[0]
                if linking and name.partition(":")[0] in list(linking.links)[1:]
                else linking.names[0]
                if linking
                else ""
            )
            link = linking.links[own].name if linking else "identity"
            change = f"changes {f'the {link} of ' * (link != 'identity')}{own or 'the log-odds'} by {spoken(*numbers)}"
        unit = (
            "against the reference level"
            if "[T." in name and name.count(":") < 1 + (fit.family == "categorical")
            else "for each unit more"
        )
        findings.append(f"{name}, {unit}, {change}.")
    if clear:
        more = f", of which these are the {_MOST_NAMED} clearest" * (len(clear) > _MOST_NAMED)
        findings.insert(
            0,
            f"With the other terms held the same, the data show an effect for {len(clear):,} of {len(rows):,} terms{more}.",
        )
        cautions.append("These are associations. They show causes only if the covariates were assigned at random.")
    if unclear:
        names = ", ".join(unclear[:_MOST_NAMED]) + f" and {len(unclear) - _MOST_NAMED:,} more" * (
            len(unclear) > _MOST_NAMED
        )
        findings.append(
            f"The direction is not clear for {names}: the interval includes no effect, which does not show that there is none."
        )
    if len(rows) > len(clear) + len(unclear):
        kept = sum(row[1] != 0 for row in rows)
        findings.append(
            f"{kept:,} of the {len(rows):,} slopes are not 0. {len(rows) - len(clear) - len(unclear):,} have no interval."
        )
    if clear and len(rows) >= 10:
        cautions.append(
            f"Of {len(rows):,} terms with no effect at all, about {len(rows) / 20:.2g} would seem to have one by chance."
        )
    return findings, cautions


def _trend(view: FitPanels) -> list[str]:
    """Whether the residuals' local means stray from 0 by more than chance."""
    from scipy.special import chdtrc

    if view.model.linking is None:
        groups = regression.class_chances(view.fit).values()
        scores = [np.nansum(size * (share - p) ** 2 / (p * (1 - p))) for p, share, size in groups]
        pvalue = len(scores) * min(chdtrc(len(group[0]), score) for group, score in zip(groups, scores, strict=True))
    else:
        _, means, sizes = view.residuals.means()
        pvalue = chdtrc(len(means), sizes @ means**2)
    return [
        "The residuals follow a pattern, so the formula misses something, such as a curve or an interaction."
    ] * bool(pvalue < 0.01)


def limits(view: FitPanels) -> list[str]:
    """What makes the evidence weak."""
    fit, count, size = view.fit, informative(view.fit), view.model.degrees_of_freedom
    cautions, what = (
        _trend(view) if view.is_regression else [],
        "observations" if count == fit.n else "uncensored observations",
    )
    if fit.classes:
        sample = view.model.sample
        count, what = np.bincount(sample.x.astype(np.int64), sample.weights).min(), "cases of the rarest outcome"
    if hasattr(view.model, "x") or hasattr(view.model, "sample"):
        if count < max(10 * size, 20):
            cautions.append(f"The evidence is thin: {count:,.10g} {what} for {size:,} parameter{'s' * (size != 1)}.")
        cautions.append(
            "All of this assumes that the rows are independent"
            + ("." if view.is_regression else " and come from one distribution, with no trend or subgroups.")
        )
    if fit.model.priors:
        cautions.insert(0, "The estimates and intervals rest on the prior as well as the data.")
    return cautions
