"""th.compare: fit several families to the same data and rank them."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from thetahat.errors import DataError, NoMaximumError, ThetahatError, missing_notes, unknown
from thetahat.fitting.candidates import Entry, Outcomes, fit_each
from thetahat.fitting.result import Fit
from thetahat.inputs.checks import read_sample
from thetahat.inputs.columns import any_lazy
from thetahat.progress import progress
from thetahat.report.table import Table

_CRITERIA = ("aic", "aicc", "bic")
_LEVEL = 1e-6  # the difference between two log-likelihoods that the solver's tolerance can explain


class Comparison(Table):
    """Families, best first. `fits` holds the `Fit` of each that has one, in the same order."""

    fits: dict[str, Fit]
    criterion: str

    @property
    def best(self) -> Fit:
        if not self.fits:
            raise NoMaximumError(f"No family could be fitted. {self['reason'][0]}")
        return next(iter(self.fits.values()))

    @property
    def distinct(self) -> dict[str, Fit]:
        """`fits`, without those that repeat another's distribution."""
        return {name: one for (name, one), reason in zip(self.fits.items(), self["reason"], strict=False) if not reason}

    def plot(self, kind: str | None = None, ax: Any = None, *, of: Any = None, label: str | None = None) -> Any:
        """The best fits over the data, as in `Fit.plot`. `of` is how many, 3 by default, or a list of families.

        kind: "density", "cdf", "survival", "qq", "return_level" or "ranking".
        """
        from thetahat.fitting.views.plot import plot_comparison

        return plot_comparison(self, kind, ax, of, label)

    def report(
        self, path: Any = None, *, title: str | None = None, estimates: Any = None, label: str | None = None
    ) -> str:
        """A self-contained HTML page, as from `Fit.report`. Any `estimates` are taken to be of the best fit."""
        from thetahat.fitting.views.report import comparison_report

        return comparison_report(self, path, title, estimates, label)


def _is_same_fit(one: Fit, other: Fit) -> bool:
    """Whether two families arrived at one distribution, as a t with infinite df and a normal do."""
    if abs(one.loglik - other.loglik) > _LEVEL + 1e-11 * abs(one.loglik):
        return False
    with contextlib.suppress(DataError):  # with each row's own trials, Dask data have no single distribution
        points = np.array([one.distribution.ppf(share) for share in (0.02, 0.5, 0.98)])
        return np.allclose(one.distribution.logpdf(points), other.distribution.logpdf(points), rtol=0, atol=1e-4)
    return True


def _in_order(fits: dict[str, Fit], criterion: str) -> tuple[dict[str, Fit], dict[str, str]]:
    """The fits, best first, and for each that repeats a better one's distribution, the name of that one."""
    originals: list[str] = []
    repeats: dict[str, str] = {}
    for name in sorted(fits, key=lambda name: len(fits[name].params)):
        if original := next((other for other in originals if _is_same_fit(fits[other], fits[name])), None):
            repeats[name] = original
        else:
            originals.append(name)

    def score(name: str) -> tuple[float, bool]:
        """Rounding must not put a repeat ahead of its original."""
        return max(getattr(fits[one], criterion) for one in (name, repeats.get(name, name))), name in repeats

    return {name: fits[name] for name in sorted(fits, key=score)}, repeats


def ranked(outcomes: Outcomes, criterion: str, notes: list[str], gof: bool, seed: int) -> Comparison:
    fits, repeats = _in_order({name: one for name, one in outcomes.items() if isinstance(one, Fit)}, criterion)
    names = [*fits, *(name for name in outcomes if name not in fits)]

    def numbers(values: Iterable[float]) -> np.ndarray:
        return np.array([*values, *[np.nan] * (len(names) - len(fits))])

    scores = {key: numbers(getattr(one, key) for one in fits.values()) for key in ("loglik", *_CRITERIA)}
    with np.errstate(invalid="ignore"):
        odds = np.exp((scores[criterion][0] - scores[criterion]) / 2)
        odds[[name in repeats for name in names]] = 0
        weight = odds / np.nansum(odds)
    columns: dict[str, Any] = {"family": names, **scores, "weight": weight}
    if gof:
        with progress("Testing each fit", len(fits)) as advance:
            columns["gof_pvalue"] = numbers(_pvalue(one, seed, notes, advance) for one in fits.values())
    reasons = {name: str(one) for name, one in outcomes.items() if name not in fits}
    reasons |= {name: f"The same fitted distribution as {original}." for name, original in repeats.items()}
    columns["status"] = [outcomes[name].status for name in names]
    columns["reason"] = [reasons.get(name, "") for name in names]
    table = Comparison(columns, title=f"Families ranked by {criterion.upper().replace('CC', 'Cc')}", notes=notes)
    table.fits, table.criterion = fits, criterion
    table.account = next((one.account for one in fits.values()), None)
    return table


def _pvalue(one: Fit, seed: int, notes: list[str], advance: Any) -> float:
    try:
        return one.gof(seed=seed).pvalue
    except ThetahatError as error:
        notes.append(f"No goodness of fit for {one.family}: {error}")
        return np.nan
    finally:
        advance(1)


def compare(
    x: Any,
    families: Any = None,
    *,
    criterion: str = "aic",
    kind: str | None = None,
    rounding: float | None = None,
    weights: Any = None,
    truncation: Any = None,
    trials: Any = None,
    gof: bool = False,
    seed: int = 0,
) -> Comparison:
    """Fit each family and rank them by "aic", "aicc" or "bic", with the weight of evidence for each.

    families: by default every built-in one whose support holds the data, unless its fitted end is just the record.
    kind: "discrete" or "continuous", to rank only those families.
    rounding: the step to which the values were rounded, or 0 if they are exact. By default it is read from the values.
        A rounded value stands for the interval around it, so count and continuous families can be ranked together.
    gof: add the p-value of each fit's Anderson-Darling test, simulated from `seed`.

    A family that cannot be fitted stays in the table, with its status and reason. One that arrives at the same
    distribution as another has no weight of its own.
    """
    if (criterion := str(criterion).lower()) not in _CRITERIA:
        raise unknown("criterion", criterion, _CRITERIA)
    entry = Entry.checked(families, kind, rounding)
    if any_lazy(x, weights, trials, truncation):
        from thetahat.integrations.dask import samples

        return samples.compare(x, entry, criterion, gof, weights=weights, trials=trials, truncation=truncation)
    sample, account = read_sample(x, weights, trials, truncation)
    outcomes, notes = fit_each(entry, sample, account)
    return ranked(outcomes, criterion, missing_notes(account.n_missing) + notes, gof, seed)
