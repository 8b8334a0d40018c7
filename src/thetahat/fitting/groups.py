"""th.fit_groups: one fit for each group, solved as batches."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.aliases import Column, Fixed, FrameLike, Limits, Prior
from thetahat.errors import NOTHING_TO_FIT, DataError, ThetahatError, missing_notes
from thetahat.families import FamilyLike, vector_name
from thetahat.families.base import Family
from thetahat.fitting.fit import check_categories, check_method, fit, is_binary, single_number_family
from thetahat.fitting.result import Fit
from thetahat.inputs.account import Account, Missing
from thetahat.inputs.checks import announce, faults, fixed_values, observations, outcomes, screened, tidied
from thetahat.inputs.columns import VALUES, Censored, Observations, any_lazy, refuse_unordered, rows_of
from thetahat.inputs.keys import by_group, factorise, members_of
from thetahat.inputs.pairing import paired
from thetahat.likelihood.priors import checked_priors
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel
from thetahat.progress import progress
from thetahat.report.table import Table
from thetahat.solve.estimates import estimates
from thetahat.solve.failures import failure
from thetahat.solve.moments import by_moments, no_match
from thetahat.solve.search import find

_BATCH = 20_000  # groups solved together


class Results:
    """The columns of the table. A group has nothing to fit until it is shown otherwise."""

    def __init__(self, keys: np.ndarray) -> None:
        self.keys, self.n, self.loglik = keys, np.zeros(len(keys)), np.full(len(keys), np.nan)
        self.status, self.reason = np.empty((2, len(keys)), dtype=object)
        self.status[:], self.reason[:] = DataError.status, NOTHING_TO_FIT
        self.estimates: dict[str, np.ndarray] = {}

    def record(self, groups: Any, names: list[str], values: np.ndarray, errors: np.ndarray) -> None:
        for j, name in enumerate(names):
            label = f"param_{name}" if name in ("group", "n", "loglik", "status", "reason") else name
            for column, source in ((label, values), (f"{label}_se", errors)):
                if column not in self.estimates:
                    self.estimates[column] = np.full(len(self.keys), np.nan)
                self.estimates[column][groups] = source[..., j]
        self.reason[groups] = ""

    def merge(self, columns: dict[str, np.ndarray]) -> None:
        """Take in the columns of a table whose keys are these groups' numbers."""
        own = {"n": self.n, "loglik": self.loglik, "status": self.status, "reason": self.reason}
        for name in (name for name in columns if name != "group"):
            if name not in own and name not in self.estimates:
                self.estimates[name] = np.full(len(self.keys), np.nan)
            (own | self.estimates)[name][columns["group"]] = columns[name]

    def fail(self, group: int, error: ThetahatError) -> None:
        self.status[group], self.reason[group] = error.status, str(error)

    def table(self, title: str, account: Account) -> Table:
        n = self.n.astype(np.int64) if (self.n == np.floor(self.n)).all() else self.n
        columns = {"group": self.keys, "n": n, **self.estimates, "loglik": self.loglik, "status": self.status}
        notes = missing_notes(account.n_missing)
        return Table({**columns, "reason": self.reason}, title=f"{title} by group", notes=notes, account=account)


def _sorted(sample: Sample, codes: np.ndarray, count: int) -> tuple[Sample, np.ndarray]:
    """The rows as a batch of samples, and the group of each."""
    rows, offsets = by_group(codes, count)
    groups = np.flatnonzero(np.diff(offsets))
    return sample.take(rows, np.append(offsets[groups], len(codes))), groups


def _batches(sample: Sample, groups: np.ndarray) -> Iterator[tuple[Sample, np.ndarray]]:
    for first in range(0, len(groups), _BATCH):
        offsets = sample.offsets[first : first + _BATCH + 1]
        yield sample.take(slice(offsets[0], offsets[-1]), offsets - offsets[0]), groups[first : first + _BATCH]


def _solve(model: SampleModel, method: str, groups: np.ndarray, results: Results) -> None:
    solution = None if method == "moments" else find(model)
    found = by_moments(model) if solution is None else estimates(model, solution)
    free = model.estimated.tolist()
    results.record(groups, [model.names[j] for j in free], found.values[:, free], found.se[:, free])
    results.n[groups], results.loglik[groups], results.status[groups] = model.n, found.loglik, found.status
    for i in np.flatnonzero(np.isnan(found.loglik)):
        results.fail(groups[i], no_match(model) if solution is None else failure(model, solution, int(i)))


def _keyed(x: Any, by: Any, columns: dict[str, Any]) -> tuple[Sample, Account, np.ndarray, np.ndarray]:
    """The rows that count, the account of them all, the group of each that counts, and the keys."""
    sample = observations(x, **columns)
    codes, keys = factorise(by, len(sample.x))
    sample, account = screened(sample, Missing.of("by", codes < 0), x)
    announce(account)
    return sample, account, codes if account.used is None else codes[account.used], keys


def _in_batches(
    x: Any, family: Family, by: Any, columns: dict[str, Any], options: dict[str, Any]
) -> tuple[Results, Account]:
    fixed, method = fixed_values(family, options["fixed"]), options["method"]
    priors = checked_priors(family, options["prior"], fixed)
    x, labels = outcomes(x, options["categories"]) if is_binary(family) else (x, ())
    sample, account, codes, keys = _keyed(x, by, columns)
    sample, account, results = tidied(family, sample), replace(account, labels=labels), Results(keys)
    names = [name for name in family.params if name not in fixed]
    results.record([], names, np.empty((0, len(names))), np.empty((0, len(names))))
    bad = np.zeros(len(keys), dtype=bool)
    for fault in faults(family, sample, fixed):
        at_fault = np.flatnonzero(fault.mask)
        for group, first in zip(*np.unique(codes[at_fault], return_index=True), strict=True):
            if not bad[group]:
                bad[group] = True
                results.fail(group, fault.error(at_fault[first], account.used))
    if bad.any():
        results.n = np.bincount(codes, sample.weights, len(keys)).astype(float)
        if not (good := np.flatnonzero(~bad[codes])).size:
            return results, account
        sample, codes = sample.take(good), codes[good]
    with progress("Fitting groups", len(keys)) as advance:
        for batch, groups in _batches(*_sorted(sample, codes, len(keys))):
            _solve(SampleModel(family, batch, fixed, priors), method, groups, results)
            advance(len(groups))
    return results, account


def _column_fits(
    sample: Sample, account: Account, family: Any, options: dict[str, Any], members: list[np.ndarray]
) -> Iterator[Fit | ThetahatError]:
    x = sample.x if sample.upper is None else Censored(sample.x, sample.upper)
    columns = {"x": x, "weights": sample.weights, "trials": sample.trials, "truncation": sample.window}
    for rows in members:
        numbers = rows if account.used is None else account.used[rows]
        try:
            yield fit(family=family, **rows_of(columns, rows), **options) if len(rows) else DataError(NOTHING_TO_FIT)
        except ThetahatError as error:
            yield error.renumbered(numbers.__getitem__) if isinstance(error, DataError) else error


def _one_by_one(
    x: Any, family: Any, by: Any, columns: dict[str, Any], options: dict[str, Any]
) -> tuple[Results, Account]:
    """For the families that have no batch form."""
    if name := vector_name(family):
        from thetahat.fitting.vectors import VectorProblem

        problem = VectorProblem(x, name, **columns, **options)
        codes, keys = factorise(by, len(problem.rows.x))
        account = problem.rows.account(Missing.of("by", codes < 0))
        announce(account)
        fit_each = problem.fit_each
    else:
        sample, account, codes, keys = _keyed(x, by, columns)
        fit_each = functools.partial(_column_fits, sample, account, family, options)
    results, members = Results(keys), members_of(codes, len(keys))
    with progress("Fitting groups", len(keys)) as advance:
        for group, one in enumerate(fit_each(members)):
            results.n[group] = len(members[group])
            if isinstance(one, ThetahatError):
                results.fail(group, one)
            else:
                free = one.model.estimated
                results.record(group, one.names, one.estimates.values[0, free], one.estimates.se[0, free])
                results.n[group], results.loglik[group], results.status[group] = one.n, one.loglik, one.status
            advance(1)
    return results, account


def fit_groups(
    x: Observations,
    family: FamilyLike,
    by: Column | FrameLike,
    *,
    weights: Column | None = None,
    fixed: Fixed | None = None,
    truncation: Limits | None = None,
    trials: Column | None = None,
    prior: Prior | None = None,
    method: str = "mle",
    categories: Column | None = None,
) -> Table:
    """Fit a distribution to each group. A group that cannot be fitted spoils no other.

    Parameters
    ----------
    x
        The values of all the groups, as in `th.fit`.
    family
        A name, the result of `th.family`, or a SciPy distribution.
    by
        A key for each row, or a frame of key columns. Rows with a missing key are left out.
    weights
        How often each row occurred.
    fixed
        The values of parameters that are known, by name.
    truncation
        (low, high), the limits within which a value could be observed; each a number, a column or None.
    trials
        The number of attempts behind each count, for the binomial families.
    prior
        A `th.dist` for each of some parameters, by name.
    method
        "mle", or "moments" to match the sample's moments.
    categories
        Every possible label, in order, for categorical; or the two of bernoulli, with the event last.

    Returns
    -------
    Table
        With the columns group, n, each parameter and its `_se`, loglik, status and reason. A group that cannot be
        fitted has the status and the message of its error.

    Examples
    --------
    >>> import thetahat as th
    >>> table = th.fit_groups([1, 3, 4, 8], "poisson", by=["a", "a", "b", "b"])
    >>> table["mu"]
    array([2., 6.])
    """
    check_method(method)
    columns = {"weights": weights, "trials": trials, "truncation": truncation}
    refuse_unordered(x, "by")
    if categories is not None:
        check_categories(family)
    options = {"fixed": fixed, "prior": prior, "method": method, "categories": categories}
    if any_lazy(x, by, *columns.values()):
        from thetahat.integrations.dask import groups

        return groups.fit_groups(x, family, by, columns, options)
    given = {VALUES: x, "by": by, **columns}
    paired(given)
    if single := single_number_family(family):
        results, account = _in_batches(x, single, by, columns, options)
    else:
        results, account = _one_by_one(x, family, by, columns, options)
    title = str(getattr(single or family, "name", family))
    return results.table(title, replace(account.describing(given), used=None))
