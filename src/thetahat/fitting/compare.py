"""th.compare: fit several families to the same data and rank them."""

import contextlib
import itertools
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from thetahat.errors import DataError, MissingDataWarning, NoMaximumError, ThetahatError, missing_notes, unknown
from thetahat.families import NAMES, lookup
from thetahat.families.base import Family
from thetahat.families.from_scipy import ScipyFamily, is_scipy
from thetahat.fitting.fit import fit, fit_sample
from thetahat.fitting.result import Fit
from thetahat.inputs.checks import check, faults, read_sample
from thetahat.inputs.columns import any_lazy
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.sample import Sample
from thetahat.progress import progress
from thetahat.report.table import Table

_CRITERIA = ("aic", "aicc", "bic")
_ONLY_BY_NAME = ("chi_squared", "von_mises")  # they presume a unit of measurement
_LARGE, _large_comparisons = 5000, itertools.count()


class Comparison(Table):
    """Families, best first. `fits` holds the `Fit` of each that has one, in the same order."""

    fits: dict[str, Fit]
    criterion: str

    @property
    def best(self) -> Fit:
        if not self.fits:
            raise NoMaximumError(f"No family could be fitted. {self['reason'][0]}")
        return next(iter(self.fits.values()))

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


def _kind(sample: Sample) -> tuple[str, list[str]]:
    """Whether to treat the data as counts, and a note where that is a judgement."""
    ends = sample.x if sample.upper is None else np.concatenate([sample.x, sample.upper])
    ends = ends[np.isfinite(ends)]
    if sample.trials is not None:
        return "discrete", []
    if not len(ends) or ends.min() < 0 or (np.floor(ends) != ends).any():
        return "continuous", []
    # Censored whole numbers are mostly times. Large ones with a spread unlike a Poisson's are mostly measurements.
    summary = sample.summary
    if sample.upper is None and (summary.min[0] < 30 or 0.6 < summary.sd[0] ** 2 / summary.mean[0] < 5):
        return "discrete", ['These whole numbers were taken as counts. For measurements, set kind to "continuous".']
    return "continuous", ['These whole numbers were taken as measurements. For counts, set kind to "discrete".']


def _suits(family: Family, sample: Sample, kind: str) -> bool:
    if family.support.discrete != (kind == "discrete") or family.has_trials != (sample.trials is not None):
        return False
    return not any(fault.mask.any() for fault in faults(family, sample, family.defaults))


def candidates(sample: Sample, rows: np.ndarray | None, kind: str | None) -> tuple[list[Any], list[str]]:
    kind, notes = (kind, []) if kind else _kind(sample)
    widest = "normal" if kind == "continuous" else "poisson" if sample.trials is None else "binomial"
    check(lookup(widest), sample, {}, rows)  # data that no family of the kind allows are an error, not an empty table
    return [name for name in NAMES if name not in _ONLY_BY_NAME and _suits(lookup(name), sample, kind)], notes


def named_families(families: Any) -> dict[str, Any]:
    """The families by name, each once, refusing a mix that cannot be ranked."""
    named: dict[str, Any] = {}
    discrete = {}
    for given in families if isinstance(families, Iterable) and not isinstance(families, str) else [families]:
        family = given if is_scipy(given) else lookup(given)
        name = family.name
        while name in named and named[name] is not family:
            name += "'"
        named[name], discrete[name] = family, (ScipyFamily(family) if is_scipy(family) else family).discrete
    if not named:
        raise DataError("There is nothing to compare: the list of families is empty.")
    if len(set(discrete.values())) > 1:
        masses, densities = (", ".join(n for n in named if discrete[n] == flag) for flag in (True, False))
        raise DataError(
            f"Probabilities of counts ({masses}) cannot be ranked against densities ({densities}). Compare one kind."
        )
    return named


def ranked(
    outcomes: dict[str, Fit | ThetahatError], criterion: str, notes: list[str], gof: bool, seed: int
) -> Comparison:
    fits = {name: one for name, one in outcomes.items() if isinstance(one, Fit)}
    fits = dict(sorted(fits.items(), key=lambda item: getattr(item[1], criterion)))
    names = [*fits, *(name for name in outcomes if name not in fits)]

    def numbers(values: Iterable[float]) -> np.ndarray:
        return np.array([*values, *[np.nan] * (len(names) - len(fits))])

    scores = {key: numbers(getattr(one, key) for one in fits.values()) for key in ("loglik", *_CRITERIA)}
    with np.errstate(invalid="ignore"):
        odds = np.exp((scores[criterion][0] - scores[criterion]) / 2)
        weight = odds / np.nansum(odds)
    columns: dict[str, Any] = {"family": names, **scores, "weight": weight}
    if gof:
        with progress("Testing each fit", len(fits)) as advance:
            columns["gof_pvalue"] = numbers(_pvalue(one, seed, notes, advance) for one in fits.values())
    columns["status"] = [outcomes[name].status for name in names]
    columns["reason"] = ["" if name in fits else str(outcomes[name]) for name in names]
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
    weights: Any = None,
    truncation: Any = None,
    trials: Any = None,
    gof: bool = False,
    seed: int = 0,
) -> Comparison:
    """Fit each family and rank them by "aic", "aicc" or "bic", with the weight of evidence for each.

    Without `families`, every built-in one whose support holds the data is tried, of one `kind`: "discrete" or
    "continuous". `gof` adds the p-value of each fit's Anderson-Darling test, simulated from `seed`. A family that
    cannot be fitted stays in the table, with its status and reason.
    """
    if (criterion := str(criterion).lower()) not in _CRITERIA:
        raise unknown("criterion", criterion, _CRITERIA)
    if kind not in (None, "discrete", "continuous"):
        raise unknown("kind", kind, ("discrete", "continuous"))
    if any_lazy(x, weights, trials, truncation):
        from thetahat.integrations.dask import samples

        return samples.compare(x, families, criterion, kind, gof, weights=weights, trials=trials, truncation=truncation)
    sample, account = read_sample(x, weights, trials, truncation)
    notes = missing_notes(account.n_missing)
    outcomes: dict[str, Fit | ThetahatError] = {}
    # Dozens of kernels are each used briefly, so they repay compiling only in a program that compares large data often.
    often = len(sample.x) >= _LARGE and next(_large_comparisons) > 0
    with contextlib.nullcontext() if often else compiling("patient"):
        if families is None:
            families, remarks = candidates(sample, account.used, kind)
            notes += remarks
        named = named_families(families)
        with progress("Fitting families", len(named)) as advance:
            for name, family in named.items():
                try:
                    if isinstance(family, Family):
                        outcomes[name] = fit_sample(family, sample, family.defaults, {}, "mle", account)
                    else:
                        with warnings.catch_warnings(action="ignore", category=MissingDataWarning):
                            outcomes[name] = fit(x, family, weights=weights, truncation=truncation, trials=trials)
                except ThetahatError as error:
                    outcomes[name] = error
                advance(1)
    return ranked(outcomes, criterion, notes, gof, seed)
