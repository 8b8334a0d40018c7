"""th.compare: fit several families to the same data and rank them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.aliases import Column, FilePath, Limits
from thetahat.errors import DataError, NoMaximumError, ThetahatError, missing_notes, unknown
from thetahat.families import FamilyLike
from thetahat.fitting.candidates import Entry, Outcomes, fit_each
from thetahat.fitting.result import Fit
from thetahat.inputs.checks import read_sample
from thetahat.inputs.columns import Observations, any_lazy
from thetahat.progress import progress
from thetahat.report.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from thetahat.fitting.uncertainty import Estimate

_CRITERIA = ("aic", "aicc", "bic")
_LEVEL = 1e-6  # the difference between two log-likelihoods that the solver's tolerance can explain


class Comparison(Table):
    """The table of families that `th.compare` returns, best first.

    Attributes
    ----------
    fits : dict
        The `Fit` of each family that has one, in the same order.
    criterion : str
        The column by which they are ranked.

    Examples
    --------
    >>> import thetahat as th
    >>> ranking = th.compare([0, 0, 1, 0, 7, 2, 0, 12], ["poisson", "geometric"])
    >>> list(ranking.fits)
    ['geometric', 'poisson']
    """

    fits: dict[str, Fit]
    criterion: str

    @property
    def best(self) -> Fit:
        """The first of `fits`. It is a `NoMaximumError` if no family could be fitted."""
        if not self.fits:
            raise NoMaximumError(f"No family could be fitted. {self['reason'][0]}")
        return next(iter(self.fits.values()))

    @property
    def distinct(self) -> dict[str, Fit]:
        """`fits`, without those that repeat another's distribution."""
        return {name: one for (name, one), reason in zip(self.fits.items(), self["reason"], strict=False) if not reason}

    def plot(
        self,
        kind: str | None = None,
        ax: Axes | None = None,
        *,
        of: int | str | Sequence[str] | None = None,
        label: str | None = None,
    ) -> Axes | Figure:
        """Draw the best fits over the data. This needs the `plot` extra.

        Parameters
        ----------
        kind
            "density", "cdf", "survival", "qq", "return_level" or "ranking".
        ax
            Matplotlib's Axes to draw on.
        of
            How many of the best families to draw, 3 by default, or their names.
        label
            What the data are called.

        Returns
        -------
        Axes or Figure
            The Axes of the one panel if `kind` or `ax` is given, and otherwise a Figure of several.

        Examples
        --------
        >>> import thetahat as th
        >>> ranking = th.compare([0, 0, 1, 0, 7, 2, 0, 12], ["poisson", "geometric"])
        >>> ranking.plot("ranking").get_xlabel()
        'AIC above the best'
        """
        from thetahat.fitting.views.plot import plot_comparison

        return plot_comparison(self, kind, ax, of, label)

    def report(
        self,
        path: FilePath | None = None,
        *,
        title: str | None = None,
        estimates: Mapping[str, Estimate] | None = None,
        label: str | None = None,
    ) -> str:
        """The ranking and the best fit as one HTML page. This needs the `plot` extra.

        Parameters
        ----------
        path
            A file to which the page is also written.
        title
            In place of the default heading.
        estimates
            Quantities of the best fit to show, by label.
        label
            What the data are called.

        Returns
        -------
        str
            The HTML, which has no scripts and fetches nothing.

        Examples
        --------
        >>> import thetahat as th
        >>> ranking = th.compare([0, 0, 1, 0, 7, 2, 0, 12], ["poisson", "geometric"])
        >>> "Claims a year" in ranking.report("claims.html", title="Claims a year")
        True
        """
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
    x: Observations,
    families: FamilyLike | Iterable[FamilyLike] | None = None,
    *,
    criterion: str = "aic",
    kind: str | None = None,
    rounding: float | None = None,
    weights: Column | None = None,
    truncation: Limits | None = None,
    trials: Column | None = None,
    gof: bool = False,
    seed: int = 0,
) -> Comparison:
    """Fit several families to the same data and rank them, with the weight of evidence for each.

    Parameters
    ----------
    x
        A column of values, or `Censored` ones.
    families
        By default every built-in one whose support holds the data, unless its fitted end is just the record.
    criterion
        "aic", "aicc" or "bic".
    kind
        "discrete" or "continuous", to rank only those families.
    rounding
        The step to which the values were rounded, or 0 if they are exact. By default it is read from the values. A
        rounded value stands for the interval around it, so count and continuous families can be ranked together.
    weights
        How often each row occurred.
    truncation
        (low, high), as in `th.fit`.
    trials
        The number of attempts behind each count, for the binomial families.
    gof
        Add the p-value of each fit's Anderson-Darling test.
    seed
        Of the simulation behind those p-values.

    Returns
    -------
    Comparison
        A table, best first, with `best` and `fits`. A family that cannot be fitted stays in it, with its status and
        reason. One that arrives at the same distribution as another has no weight of its own.

    Examples
    --------
    >>> import thetahat as th
    >>> ranking = th.compare([0, 0, 1, 0, 7, 2, 0, 12], ["poisson", "geometric"])
    >>> ranking.best
    <Fit geometric(p=0.266667), n=8, interior>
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
