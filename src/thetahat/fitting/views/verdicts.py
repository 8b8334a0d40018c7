"""What a fit shows and how far to trust it, in plain words."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from thetahat.errors import ThetahatError, some
from thetahat.fitting.result import Fit
from thetahat.fitting.uncertainty import Estimate
from thetahat.fitting.views import regression, vectors
from thetahat.fitting.views.plot import FitPanels
from thetahat.fitting.views.samples import Sight
from thetahat.report.table import Table
from thetahat.report.values import rounded

Verdict = tuple[list[str], list[str]]  # findings and cautions
_FEW = 30  # exact values, below which a test of fit can see little
_MOST_TESTED, _REPS = 2000, 499  # observations up to which the fit is tested by simulation, and its replicates
_MOST_NAMED = 6
_KOLMOGOROV = 1.63  # its 1% point, which estimation makes cautious; Kaplan and Meier's curve is given more room
_SMALL_GAP = 0.02  # between distribution functions
_UNTESTED = "The fit was not tested, as no quick test suits this censoring or truncation. Judge it by the plots."


def spoken(value: float, low: float, high: float, *, level: float) -> str:
    """A value with its interval, to the digits that the interval's width leaves meaningful."""
    width = min((gap for gap in (value - low, high - value) if gap > 0), default=math.nan)
    if math.isnan(low) or math.isnan(high):
        return rounded(value, width)
    first, last = (rounded(end, max(width, abs(end - value) / 10)) for end in (low, high))
    return f"{rounded(value, width)} ({100 * level:g}% interval {first} to {last})"


def asked(label: str, one: Estimate) -> str:
    parts = list(zip(*(np.ravel(part).tolist() for part in (one.value, one.low, one.high)), strict=True))
    said = "; ".join(spoken(value, low, high, level=one.level) for value, low, high in parts[:_MOST_NAMED])
    return f"{label}: {said}{'; and more, in the table' * (len(parts) > _MOST_NAMED)}."


def _table_rows(table: Table) -> Iterator[tuple[str, float, float, float]]:
    """The name, estimate and interval of each parameter."""
    return (
        (row["parameter"], row["estimate"], row.get("low", math.nan), row.get("high", math.nan))
        for row in table.to_dicts()
    )


def parameters(table: Table, level: float) -> list[str]:
    said = [f"{name} = {spoken(value, low, high, level=level)}" for name, value, low, high in _table_rows(table)]
    more = f" The table has the other {len(said) - _MOST_NAMED:,}." * (len(said) > _MOST_NAMED)
    return [f"The fit has {'; '.join(said[:_MOST_NAMED])}.{more}"] if said else []


def censoring(fit: Fit) -> tuple[float, float]:
    """The observations that are censored, and those that inform: all but the ones open on the commoner side."""
    if not fit.model.has_sample or (sample := fit.model.sample.as_recorded()).upper is None:
        return 0.0, fit.n
    masks = sample.x != sample.upper, sample.x == -np.inf, sample.upper == np.inf
    censored, *open_ended = (float(mask.sum() if sample.weights is None else sample.weights @ mask) for mask in masks)
    return censored, fit.n - max(open_ended)


def _agreement(view: FitPanels, sight: Sight, what: str, test: Any = None) -> Verdict:
    """From a test of fit if there is one, and from the gap between the distribution functions."""
    (gap, statistic), is_plain, said = sight.gap(), sight.data.name == "Data", ""
    if test is not None:
        said = f" (Anderson–Darling p {'≤' if test.pvalue * (test.reps + 1) < 1.5 else '='} {test.pvalue:.2g})"
        if not test.pvalue < 1 - view.level:
            weak = " With so few values, that is weak evidence for the family." * (censoring(view.fit)[1] < _FEW)
            return [f"A test of fit finds no conflict with the data{said}.{weak}"], []
    elif math.isnan(statistic) or (sight.note and not is_plain):
        return [], [_UNTESTED]
    elif statistic <= _KOLMOGOROV * (1 if is_plain else 1.25):
        return [f"A rough check of {what} finds no large misfit, though it can miss one in the tails."], []
    found = f"{what} depart from it by more than chance{said}."
    if is_plain:
        found += f" The fitted share below a value is off by up to {100 * gap:.2g} percentage points."
    taken_as_exact = sight.is_rounded and not sight.step
    ties = ["Many values are equal. If they were rounded, that alone can explain the misfit."] * taken_as_exact
    if gap < _SMALL_GAP:
        caution = "The fit is not exact. Check the Q–Q plot before relying on its tails."
        return [f"The fit is close, but {found}"], [caution, *ties]
    verdict = f"The fit is {'poor' if test is None or test.pvalue < 0.01 else 'doubtful'}"
    caution = f"{verdict}, so the estimates and intervals may mislead. Try another model."
    return [f"{verdict}: {found}"], [caution, *ties]


def goodness(view: FitPanels, test: Any = None) -> Verdict:
    """`test` is the result of `fit.gof`, if it has been run."""
    fit, model = view.fit, view.model
    if not view.has_data:
        return [], ["The fit holds no rows of data, so nothing here checks that the model suits them."]
    try:
        if view.is_regression and _has_pattern(view):
            pattern = "The fit is poor: its errors follow a pattern, so the formula misses something."
            return [pattern], ["The estimates and intervals may mislead. Try adding a curve or an interaction."]
        is_binary = view.is_sample and view.family.binary
        if view.is_labels or fit.classes or is_binary:  # labels have no shape to get wrong
            return [], []
        if view.is_vector:
            sights = [vectors.margin(fit, name) for name in vectors.columns(fit)[:20]]
            sights += [vectors.distances(fit)] if fit.family == "multivariate_normal" else []
            worst = max(sights, key=Sight.gap)
            return _agreement(view, worst, f"the values of {worst.label}")
        if view.is_regression:
            return _agreement(view, view.residuals.sight(), "the residuals")
        if test is None and max(fit.n, model.rows) <= _MOST_TESTED and not fit.family.startswith("scipy."):
            with contextlib.suppress(ThetahatError):
                test = fit.gof(reps=_REPS)
        return _agreement(view, view.sight, "the data", test)
    except ThetahatError as error:
        return [], [f"The fit could not be checked against the data. {error}"]


def _effect(model: Any, name: str, numbers: list[float], level: float) -> str:
    """One slope as a sentence. Its name may start with the class or the parameter that it belongs to."""
    j = model.names.index(name)
    a = next(a for a, span in enumerate(model.spans) if j < span.stop)
    kind, mask = model.ratios() or ("", [])
    if kind and mask[j] and max(map(abs, numbers)) < 700:
        change = f"multiplies the {kind.removesuffix(' ratio')} by {spoken(*np.exp(numbers), level=level)}"
    elif model.linking is None:
        change = f"changes the log-odds by {spoken(*numbers, level=level)}"
    else:
        link = model.linking.links[own := model.predictor_names[a]].name
        change = f"changes {f'the {link} of ' * (link != 'identity')}{own} by {spoken(*numbers, level=level)}"
    is_level = "[T." in name and name.count(":") == (a > 0 or model.linking is None)
    return f"{name}, against the reference level, {change}." if is_level else f"One unit more of {name} {change}."


def effects(view: FitPanels, table: Table) -> Verdict:
    """Of a regression's slopes: those whose sign is clear, the clearest first, and then the rest."""
    slopes, level = set(regression.slopes(view.fit)), view.level
    if not (rows := [row for row in _table_rows(table) if row[0] in slopes]):
        return parameters(table, level), []
    clear = sorted((row for row in rows if row[2] > 0 or row[3] < 0), key=lambda row: (row[3] - row[2]) / abs(row[1]))
    zeros = [row[0] for row in rows if row[1] == 0 and view.model.stepping == "sharp"]
    unclear = [row[0] for row in rows if row[2] <= 0 <= row[3] and (row[1] or not zeros)]
    findings, cautions = [_effect(view.model, name, numbers, level) for name, *numbers in clear[:_MOST_NAMED]], []
    if len(clear) > _MOST_NAMED:
        findings.append(f"Those are the clearest of {len(clear):,} terms that show an effect. The table has them all.")
    if unclear:
        findings.append(f"No clear effect shows for {some(unclear)}. That does not prove that there is none.")
    if zeros:
        findings.append(f"The prior sets {len(zeros):,} of the {len(rows):,} slopes to 0.")
        cautions.append("The intervals do not allow for the same data having chosen which terms to keep.")
    if rest := len(rows) - len(clear) - len(unclear) - len(zeros):
        findings.append(f"{rest:,} slopes have no interval, so nothing is said here of their effects.")
    if clear:
        held = "Each effect is with the other terms held the same. " * (len(rows) > 1)
        cautions.append(f"{held}An effect here is an association, and need not be a cause.")
    if clear and len(rows) >= 10:
        often = f"One term in {1 / (1 - level):,.0f}"
        cautions.append(f"{often} that has no effect will seem to have one, and this model has {len(rows):,}.")
    return findings, cautions


def _has_pattern(view: FitPanels) -> bool:
    """Whether the local means of a regression's errors stray from 0 by more than chance."""
    from scipy.special import chdtrc

    if view.fit.method != "mle":  # shrinkage leaves a trend on purpose
        return False
    if not view.fit.classes:
        _, means, sizes = view.residuals.means()
        return bool(chdtrc(len(means), sizes @ means**2) < 0.01)
    groups, least = regression.class_chances(view.fit).values(), 1.0
    for chance, share, size in groups:
        variance = size * chance * (1 - chance) + 1  # the 1 tempers groups in which hardly any case is expected
        least = min(least, chdtrc(len(size), np.sum((size * (share - chance)) ** 2 / variance)))
    return least * len(groups) < 0.01


def limits(view: FitPanels) -> list[str]:
    """What makes the evidence weak."""
    fit, size, (censored, count) = view.fit, view.model.degrees_of_freedom, censoring(view.fit)
    cautions = ["The estimates and intervals rest on the prior as well as the data."] * bool(fit.model.priors)
    if not view.has_data:
        return cautions
    what = "observations that are not open-ended" if censored else "observations"
    if fit.classes:
        sample = view.model.sample
        count, what = np.bincount(sample.x.astype(np.int64), sample.weights).min(), "cases of the rarest outcome"
    if count < max(10 * size, 20):
        what = "observation" if count == 1 and what == "observations" else what
        cautions.append(f"The evidence is thin: {count:,.10g} {what} for {size:,} parameter{'s' * (size != 1)}.")
    alike = " and come from one distribution, with no trend or subgroups" * (not view.is_regression)
    return [*cautions, f"All of this assumes that the rows are independent{alike}."]
