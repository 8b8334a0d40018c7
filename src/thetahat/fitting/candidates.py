"""The families that `compare` ranks, and the data that each is fitted to, so that all describe the same events."""

import contextlib
import itertools
import math
import numbers
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import DataError, ThetahatError, unknown
from thetahat.families import NAMES, lookup
from thetahat.families.base import Family
from thetahat.families.from_scipy import ScipyFamily
from thetahat.families.twins import is_scipy
from thetahat.fitting.fit import fit_sample
from thetahat.fitting.records import always_ends_at_record, fit_beyond_records, moving_ends, unless_on_a_cusp
from thetahat.fitting.result import Fit
from thetahat.fitting.rounding import grid_of_step, grid_that_matters, in_cells
from thetahat.inputs.account import Account
from thetahat.inputs.checks import check, faults, tidied
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.sample import Sample
from thetahat.progress import progress

_KINDS = ("discrete", "continuous")
_LARGE, _large_comparisons = 5000, itertools.count()

Outcomes = dict[str, Fit | ThetahatError]


def _outline(family: Any) -> Family:
    return family if isinstance(family, Family) else ScipyFamily(family).outline


def _is_circular(family: Any) -> bool:
    return family.support.circular if isinstance(family, Family) else ScipyFamily(family).is_circular


def _by_name(families: Any) -> dict[str, Any]:
    """Each family once."""
    named: dict[str, Any] = {}
    for given in families if isinstance(families, Iterable) and not isinstance(families, str) else [families]:
        family = given if is_scipy(given) else lookup(given)
        name = family.name
        while name in named and named[name] is not family:
            name += "'"
        named[name] = family
    return named


class Entry(NamedTuple):
    """What the user asked to have ranked. Unless they `are_named`, the families are kept only if they suit the data."""

    families: dict[str, Any]
    are_named: bool
    kind: str | None
    rounding: float | None

    @classmethod
    def checked(cls, families: Any, kind: str | None, rounding: Any) -> "Entry":
        if kind not in (None, *_KINDS):
            raise unknown("kind", kind, _KINDS)
        is_step = isinstance(rounding, numbers.Real) and rounding is not True and 0 <= float(rounding) < math.inf
        if rounding is not None and not is_step:
            raise DataError(f"rounding is a step, such as 0.1, or 0 for exact values, not {rounding!r}.")
        if families is None:
            usual = (family for family in map(lookup, NAMES) if not family.presumes_unit)
            named = {family.name: family for family in usual if not always_ends_at_record(family)}
        elif not (named := _by_name(families)):
            raise DataError("There is nothing to compare: the list of families is empty.")
        if kind:
            named = {name: one for name, one in named.items() if _outline(one).discrete == (kind == "discrete")}
        if not named:
            raise DataError(f"There is nothing to compare: none of the families named is {kind}.")
        return cls(named, families is not None, kind, None if rounding is None else float(rounding))

    def check(self, sample: Sample, rows: np.ndarray | None) -> None:
        """Data that no family of the kind allows are an error, and not an empty table."""
        if self.are_named:
            return
        if sample.trials is not None and self.kind != "continuous":
            widest = lookup("binomial")
        else:
            widest = lookup("poisson" if self.kind == "discrete" else "normal")
        check(widest, tidied(widest, sample), {}, rows)
        if self.kind is None and sample.window and sample.trials is None and sample.x.min() == 1 and sample.is_whole:
            try:  # a limit of 0 below counts that start at 1 may be meant to exclude 0
                check(lookup("poisson"), sample, {}, rows)
            except DataError as error:
                raise DataError(f'{error} If the values are not counts, set kind to "continuous".') from None

    def admitted(self, outcomes: Outcomes) -> Outcomes:
        """The outcomes, with an error in place of each fit that is ranked only if its family is named."""
        if self.are_named:
            return outcomes
        return {name: unless_on_a_cusp(one) if isinstance(one, Fit) else one for name, one in outcomes.items()}


def _allows(family: Family, sample: Sample) -> bool:
    try:
        return not any(fault.mask.any() for fault in faults(family, tidied(family, sample), family.defaults))
    except DataError:  # a fault of the sample as a whole
        return False


def _suits(family: Family, sample: Sample) -> bool:
    """Whether the rows are in the support. A doubt about the truncation is worth a reason in the table.

    Values in two neighbouring cells give one proportion, which cannot determine both a centre and a spread.
    """
    if sample.step and not family.discrete and len(family.params) - len(family.defaults) > 1:
        assert sample.upper is not None
        if sample.upper.max() - sample.x.min() < 2.5 * sample.step:
            return False
    return _allows(family, Sample(sample.x, sample.offsets, sample.upper, None, sample.trials))


def _limits_are_whole(sample: Sample) -> bool:
    """Whether nothing in the censoring speaks against counts."""
    return sample.upper is None or sample.is_whole


class Contest(NamedTuple):
    """The families to fit and, if rounding matters, the sample in which each value stands for its cell."""

    families: dict[str, Any]
    sample: Sample
    cells: Sample | None

    @classmethod
    def of(cls, entry: Entry, sample: Sample, may_be_rounded: bool = True) -> "Contest":
        families = entry.families
        if not (entry.are_named or entry.kind or sample.trials is not None or _limits_are_whole(sample)):
            families = {name: family for name, family in families.items() if not family.discrete}
        outlines = [_outline(family) for family in families.values()]
        has_continuous = sample.trials is None and not all(one.discrete for one in outlines)
        beside_counts = has_continuous and any(one.discrete and _allows(one, sample) for one in outlines)
        if beside_counts and entry.rounding is not None and (entry.rounding < 1 or entry.rounding % 1):
            raise DataError(
                f"With rounding={entry.rounding:g}, continuous families cannot be ranked against counts, whose step is "
                'whole. To rank only the continuous ones, set kind to "continuous".'
            )
        if sample.trials is not None or not may_be_rounded:
            grid = None
        elif entry.rounding is not None:
            grid = grid_of_step(sample, entry.rounding)
        elif has_continuous and not any(map(_is_circular, families.values())):  # a cell could straddle the cut
            grid = grid_that_matters(sample, beside_counts)
        else:
            grid = None
        if grid and not _allows(lookup("normal"), sample):  # a row outside its truncation may have a cell inside
            grid = None
        contest = cls(families, sample, grid and in_cells(sample, grid, beside_counts or not has_continuous))
        if entry.are_named:
            return contest
        suited = {name: one for name, one in families.items() if _suits(one, contest.data_for(one))}
        return contest._replace(families=suited)

    def data_for(self, family: Family) -> Sample:
        """A count is its own cell. The sample as given also words the error for values that no cell can hold."""
        if self.cells is None or (family.discrete and (self.cells.step <= 1 or not _allows(family, self.sample))):
            return self.sample
        if family.discrete and self.cells.window:  # a cell excludes its lower edge, and a count's limit includes it
            low, high = self.cells.window
            return replace(self.cells, window=(np.floor(low) + 1, high))
        return self.cells if _allows(family, self.cells) else self.sample


def _fit(family: Any, data: Sample, account: Account) -> Fit:
    if isinstance(family, Family):
        return fit_sample(family, data, family.defaults, {}, "mle", account)
    from thetahat.fitting.numerical import fit_scipy

    return fit_scipy(family, data, None, None, "mle", account)


def fit_each(entry: Entry, sample: Sample, account: Account) -> tuple[Outcomes, list[str]]:
    """Each family's fit or error, and notes on them."""
    entry.check(sample, account.used)
    contest = Contest.of(entry, sample)
    outcomes: Outcomes = {}
    # Dozens of kernels are each used briefly, so they repay compiling only in a program that compares large data often.
    often = len((contest.cells or sample).x) >= _LARGE and next(_large_comparisons) > 0
    tier = contextlib.nullcontext() if often else compiling("patient")
    with tier, progress("Fitting families", len(contest.families)) as advance:
        for name, family in contest.families.items():
            data = contest.data_for(_outline(family))
            try:
                if data.step and not entry.are_named and any(moving_ends(family)):
                    outcomes[name] = fit_beyond_records(family, data, account)
                else:
                    outcomes[name] = _fit(family, data, account)
            except ThetahatError as error:
                outcomes[name] = error
            advance(1)
    return entry.admitted(outcomes), (contest.cells or sample).notes
