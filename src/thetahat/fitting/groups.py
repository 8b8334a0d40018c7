"""th.fit_groups: one fit for each group, solved as batches."""

import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from thetahat.errors import NOTHING_TO_FIT, DataError, MissingDataWarning, ThetahatError, missing_notes
from thetahat.families import vector_name
from thetahat.families.base import Family
from thetahat.fitting.fit import check_method, fit, single_number_family
from thetahat.fitting.result import Fit
from thetahat.inputs.checks import faults, fixed_values, observations, on_circle, warn_missing, without_missing
from thetahat.inputs.columns import Censored, any_lazy, floats, is_scipy_censored, per_row, rows_of
from thetahat.inputs.keys import by_group, factorise, members_of
from thetahat.likelihood.priors import checked_priors
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.univariate import SampleModel
from thetahat.progress import progress
from thetahat.report.table import Table
from thetahat.solve.estimates import estimates, failure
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

    def table(self, title: str, n_missing: int) -> Table:
        n = self.n.astype(np.int64) if (self.n == np.floor(self.n)).all() else self.n
        columns = {"group": self.keys, "n": n, **self.estimates, "loglik": self.loglik, "status": self.status}
        notes = missing_notes(n_missing)
        return Table({**columns, "reason": self.reason}, title=f"{title} by group", notes=notes)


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


def _in_batches(x: Any, family: Family, by: Any, method: str, fixed: Any, prior: Any, **columns: Any) -> Table:
    fixed = fixed_values(family, fixed)
    priors = checked_priors(family, prior, fixed)
    sample = observations(x, **columns)
    codes, keys = factorise(by, len(sample.x))
    sample, rows, n_missing = without_missing(sample, codes < 0 if codes.min() < 0 else None)
    sample, codes, results = on_circle(family, sample), codes if rows is None else codes[rows], Results(keys)
    names = [name for name in family.params if name not in fixed]
    results.record([], names, np.empty((0, len(names))), np.empty((0, len(names))))
    bad = np.zeros(len(keys), dtype=bool)
    for fault in faults(family, sample, fixed):
        at_fault = np.flatnonzero(fault.mask)
        for group, first in zip(*np.unique(codes[at_fault], return_index=True), strict=True):
            if not bad[group]:
                bad[group] = True
                results.fail(group, fault.error(at_fault[first], rows))
    if bad.any():
        results.n = np.bincount(codes, sample.weights, len(keys)).astype(float)
        if not (good := np.flatnonzero(~bad[codes])).size:
            return results.table(family.name, n_missing)
        sample, codes = sample.take(good), codes[good]
    with progress("Fitting groups", len(keys)) as advance:
        for batch, groups in _batches(*_sorted(sample, codes, len(keys))):
            _solve(SampleModel(family, batch, fixed, priors), method, groups, results)
            advance(len(groups))
    return results.table(family.name, n_missing)


def _column_fits(
    x: Any, family: Any, columns: dict[str, Any], options: dict[str, Any], members: list[np.ndarray]
) -> Iterator[Fit | ThetahatError]:
    named = [("weights", columns["weights"]), ("trials", columns["trials"])]
    named += [("truncation", end) for end in columns["truncation"] or (None, None)]
    given = [c if c is None or np.ndim(c) == 0 else per_row(c, name, len(x)) for name, c in named]
    for rows in members:
        weights, trials, *limits = (rows_of(value, rows) for value in given)
        truncation = None if all(end is None for end in limits) else limits
        try:
            yield fit(rows_of(x, rows), family, weights=weights, trials=trials, truncation=truncation, **options)
        except ThetahatError as error:
            yield error.renumbered(rows.__getitem__) if isinstance(error, DataError) else error


def _one_by_one(x: Any, family: Any, by: Any, columns: dict[str, Any], options: dict[str, Any]) -> Table:
    """For the families that have no batch form."""
    if name := vector_name(family):
        from thetahat.fitting.vectors import VectorProblem

        problem = VectorProblem(x, name, **columns, **options)
        size, fit_each = len(problem.rows.x), problem.fit_each
    else:
        x = x if isinstance(x, Censored) else floats(x, "The data")
        size, fit_each = len(x), functools.partial(_column_fits, x, family, columns, options)
    codes, keys = factorise(by, size)
    results, n_missing = Results(keys), int((codes < 0).sum())
    members = members_of(codes, len(keys))
    with progress("Fitting groups", len(keys)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", MissingDataWarning)
        for group, one in enumerate(fit_each(members)):
            results.n[group] = len(members[group])
            if isinstance(one, ThetahatError):
                results.fail(group, one)
            else:
                free = one.model.estimated
                results.record(group, one.names, one.estimates.values[0, free], one.estimates.se[0, free])
                results.n[group], results.loglik[group], results.status[group] = one.n, one.loglik, one.status
                n_missing += one.n_missing
            advance(1)
    if n_missing:
        warn_missing(n_missing)
    return results.table(getattr(family, "name", family), n_missing)


def fit_groups(
    x: Any,
    family: Any,
    by: Any,
    *,
    weights: Any = None,
    fixed: Any = None,
    truncation: Any = None,
    trials: Any = None,
    prior: Any = None,
    method: str = "mle",
    categories: Any = None,
) -> Table:
    """Fit a distribution to each group. `by` holds a key for each row, or is a frame of key columns.

    The other arguments are those of `fit`. The table has the columns group, n, each parameter and its `_se`, loglik,
    status and reason. A group that cannot be fitted has the status and the message of its error.
    """
    check_method(method)
    columns = {"weights": weights, "trials": trials, "truncation": truncation}
    if is_scipy_censored(x):
        raise DataError("CensoredData forgets the order of its rows, so it cannot be grouped. Use th.Censored.")
    options = {"fixed": fixed, "prior": prior, "method": method, "categories": categories}
    if any_lazy(x, by, *columns.values()):
        from thetahat.integrations.dask import groups

        return groups.fit_groups(x, family, by, columns, options)
    if categories is None and (single := single_number_family(family)):
        return _in_batches(x, single, by, method, fixed, prior, **columns)
    return _one_by_one(x, family, by, columns, options)
