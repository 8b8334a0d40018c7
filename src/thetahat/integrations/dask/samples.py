"""th.fit and th.compare for a Dask column."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thetahat.errors import DataError, ThetahatError, missing_notes
from thetahat.families.base import Family
from thetahat.fitting.candidates import Contest, Entry, Outcomes, fit_each
from thetahat.fitting.compare import Comparison, ranked
from thetahat.fitting.fit import is_binary, single_number_family
from thetahat.fitting.result import Fit, solved
from thetahat.fitting.rounding import distinct_rows, has_grid
from thetahat.inputs.account import Account, Missing
from thetahat.inputs.checks import announce, check, fixed_values, observations, outcomes, screened, tidied
from thetahat.inputs.columns import VALUES, Deferred
from thetahat.inputs.labels import binary, coded
from thetahat.integrations.dask import pilot
from thetahat.integrations.dask.partitions import Partition, Partitions, Values, filled
from thetahat.integrations.dask.pilot import Drawn, Survey, Surveyed
from thetahat.integrations.dask.rowless import Remembering, cannot
from thetahat.integrations.dask.sample_model import SpreadSample
from thetahat.integrations.dask.scores import SpreadScores
from thetahat.integrations.dask.together import Ask, together
from thetahat.kernels.sums import Segments
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.model import Objective, total
from thetahat.likelihood.priors import checked_priors
from thetahat.likelihood.rowwise import sample_scores
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.scores import RowScores
from thetahat.likelihood.terms import (
    cancels,
    jet_sums,
    parts,
    reduced_rows,
    row_formula,
    sample_terms,
    statistics_rows,
    sufficient,
)
from thetahat.likelihood.univariate import SampleModel, is_straight

_MOST_TALLIED = 1024  # distinct rows that a partition sends in place of being read again
_MOST_DISTINCT = 100_000  # rows that a partition sends of rounded values
_STATISTICS = "statistics"

Reduced = dict[str, list[Segments]]  # by kind of row, a few weighted rows with the same likelihood as many
Question = tuple[Family, np.ndarray]  # for the jets at these points


def usable(values: Values, also: Missing | None = None) -> tuple[Sample, np.ndarray, Account]:
    """The rows that count, which may be none, their places, and the account of them all."""
    sample = observations(values["x"], values["weights"], values["trials"], values["truncation"])
    sample, account = screened(sample, also, values["x"])
    rows = np.arange(len(sample.x)) if account.used is None else account.used
    return sample, rows, replace(account, used=None).describing({VALUES: values["x"], **values})


def _reduced(family: Family, sample: Sample) -> Reduced | None:
    """Sufficient statistics and tallies, if they are all that the likelihood needs."""
    found: Reduced = {}
    for part in parts(family, sample):
        if part.kind == "exact" and not family.support.discrete:
            kind, data = _STATISTICS, statistics_rows(family, sample)
        else:
            kind, data = part.kind, reduced_rows(family, sample, part)
        if data is None or data.typical > _MOST_TALLIED:
            return None
        found.setdefault(kind, []).append(data)
    return found


def _survey(options: Sequence[tuple[Family, Mapping[str, float]]], quota: int, part: Partition) -> Surveyed:
    sample, rows, account = usable(part.values)
    if not len(rows):
        return Surveyed(account)
    witnesses, sums = pilot.sample_witnesses(sample), []
    for family, fixed in options:
        own = tidied(family, sample)
        witnesses += (faulty := pilot.first_faults(family, own, fixed))
        with compiling("patient"):
            sums.append(None if faulty or family.has_trials != (own.trials is not None) else _reduced(family, own))
    some, shares = pilot.picked(len(rows), quota, witnesses)
    drawn = Drawn.of(part, rows[some], shares)
    return Surveyed(account, float(sample.summary.n[0]), len(rows), drawn, sums)


def _one_sample(pieces: list[Segments]) -> Segments:
    columns = {name: np.concatenate([piece.columns[name] for piece in pieces]) for name in pieces[0].columns}
    weights = np.concatenate([np.ones(piece.typical) if piece.weights is None else piece.weights for piece in pieces])
    return Segments(columns, weights, np.array([0, len(weights)]))


def _from_sums(family: Family, found: list[Reduced]) -> Objective:
    terms: list[Objective] = []
    for kind in dict.fromkeys(kind for one in found for kind in one):
        reduction = sufficient(family) if kind == _STATISTICS else None
        kernel = reduction[1] if reduction else jet_sums(family, row_formula(family, kind))
        terms.append(functools.partial(kernel, _one_sample([piece for one in found for piece in one.get(kind, ())])))
    return total(terms)


def _jets(questions: list[Question], part: Partition) -> np.ndarray:
    sample, jets = usable(part.values)[0], []
    for family, theta in questions:
        terms = sample_terms(family, tidied(family, sample))[0]
        jets.append(total(terms)(theta, np.zeros(len(theta), dtype=np.int64)).ravel())
    return np.concatenate(jets)


def _scores(family: Family, theta: np.ndarray, values: Values) -> tuple[RowScores, np.ndarray]:
    sample, rows, _ = usable(values)
    return sample_scores(family, tidied(family, sample), theta), rows


@dataclass(frozen=True)
class _Option:
    family: Family
    fixed: Mapping[str, float]
    priors: Mapping[str, Any]

    def refuse_median(self) -> None:
        if self.family.kink and self.family.kink not in self.fixed and is_straight(self.family):
            raise cannot(f"The {self.family.name} estimate is a median, which")


class _Column:
    """A column, surveyed for some families."""

    def __init__(self, options: Sequence[_Option], **arguments: Any) -> None:
        self.partitions, self.options = Partitions(**arguments), list(options)
        pairs = [(option.family, option.fixed) for option in options]
        work = functools.partial(_survey, pairs, pilot.quota(self.partitions))
        self.survey = Survey(self.partitions, work)
        self.drawn = pilot.joined(self.survey.drawn)
        self.sample = usable(filled(self.partitions.template, self.drawn.columns))[0]

    def answer(self, questions: list[Question]) -> list[np.ndarray]:
        jets = self.partitions.total(functools.partial(_jets, questions), self.survey.parts)
        sizes = [len(theta) * (1 + theta.shape[1] + theta.shape[1] ** 2) for _, theta in questions]
        pieces = np.split(jets, np.cumsum(sizes)[:-1])
        return [piece.reshape(len(theta), -1).copy() for piece, (_, theta) in zip(pieces, questions, strict=True)]

    def _local(self, option: _Option, small: SampleModel) -> Objective | None:
        """The likelihood, if it needs no further pass."""
        if len(small.sample.x) == self.survey.rows:
            return small.likelihood
        family, found = option.family, [one.sums[self.options.index(option)] for one in self.survey.parts.values()]
        if None in found or (_STATISTICS in found[0] and family.widest[0] > -np.inf and cancels(small.sample.summary)):
            return None
        return _from_sums(family, found)

    def fit(self, option: _Option, ask: Ask | None = None) -> Fit:
        family, sample = option.family, tidied(option.family, self.sample)
        with self.drawn.numbering():
            check(family, sample, option.fixed)
        option.refuse_median()
        small = SampleModel(family, self.drawn.weighted(sample), option.fixed, option.priors)

        def remote(theta: np.ndarray, which: np.ndarray) -> np.ndarray:
            question = family, theta.copy()
            return ask(question) if ask else self.answer([question])[0]

        local = self._local(option, small)
        likelihood = Remembering(local or remote)
        model = SpreadSample(small, self.survey.n, self.survey.rows, likelihood, is_cheap=local is not None)
        model.source = self.partitions.token
        scorer = functools.partial(_scores, family)
        model.remote_scores = functools.partial(SpreadScores, self.partitions, list(self.survey.parts), scorer)
        try:
            return likelihood.keep_for_intervals(solved(model, self.survey.account))
        finally:
            ask = None  # a later question, such as a profile, gets a pass of its own
            model.forget_pilot()


def _single(family: Any) -> Family:
    if (single := single_number_family(family)) is None:
        raise cannot("A SciPy distribution")
    return single


def _few_labels(part: Partition) -> Surveyed:
    """The first row of each label, for as many labels as it takes to show that there are too many."""
    codes, firsts = np.unique(coded(part.values["x"], "The data")[0], return_index=True)
    return Surveyed(drawn=Drawn.of(part, firsts[codes >= 0][:3]))


def _numbered(labels: tuple[Any, ...], x: Any) -> np.ndarray:
    return outcomes(x, labels)[0]


def as_outcomes(x: Any, categories: Any) -> tuple[Any, tuple[Any, ...]]:
    """`outcomes` for a Dask column. Unless its labels are given, or it holds flags, a pass finds them."""
    if categories is not None:
        labels = binary([], "categories", categories)[1]
    elif isinstance(x, Deferred) or getattr(x, "dtype", None) == np.dtype(bool):
        labels = ()
    else:
        partitions = Partitions(x=x)
        drawn = pilot.joined(Survey(partitions, _few_labels).drawn)
        with drawn.numbering():
            labels = outcomes(drawn.columns[0], None)[1]
    return Deferred(functools.partial(_numbered, labels), (x,)) if labels else x, () if labels == (0, 1) else labels


def _binary_column(option: _Option, x: Any, categories: Any, columns: Values) -> _Column:
    """Numbers are nearly always 0 and 1, so they are surveyed as such before a pass is spent on labels."""
    if categories is None and getattr(getattr(x, "dtype", None), "kind", "O") in "biuf":
        column = _Column([option], x=x, **columns)
        if column.sample.x.min() >= 0 and column.sample.x.max() <= 1:
            return column
    x, labels = as_outcomes(x, categories)
    column = _Column([option], x=x, **columns)
    column.survey.account = replace(column.survey.account, labels=labels)
    return column


def fit(x: Any, family: Any, fixed: Any, prior: Any, method: str, categories: Any, **columns: Any) -> Fit:
    if method != "mle":
        raise cannot("The method of moments")
    family = _single(family)
    fixed = fixed_values(family, fixed)
    option = _Option(family, fixed, checked_priors(family, prior, fixed))
    option.refuse_median()
    column = _binary_column(option, x, categories, columns) if is_binary(family) else _Column([option], x=x, **columns)
    announce(column.survey.account)
    return column.fit(option)


def _outcome(column: _Column, option: _Option, ask: Ask) -> Fit | ThetahatError:
    try:
        return column.fit(option, ask)
    except ThetahatError as error:
        return error


def _distinct(part: Partition) -> Surveyed:
    """One of each distinct row, with the weight of all like it as its share. No row is drawn if they are too many."""
    sample, rows, account = usable(part.values)
    if not len(rows):
        return Surveyed(account)
    firsts, weights = distinct_rows(sample)
    drawn = Drawn.of(part, rows[firsts], weights) if len(firsts) <= _MOST_DISTINCT else None
    return Surveyed(account, float(weights.sum()), len(rows), drawn)


def _in_memory(entry: Entry, column: _Column) -> tuple[Outcomes, list[str]] | None:
    """The fits of rounded values, from one more pass that gathers the distinct rows, unless those are too many."""
    survey = Survey(column.partitions, _distinct)
    if not all(one.drawn for one in survey.parts.values()):
        return None
    drawn = pilot.joined(survey.drawn)
    sample = usable(filled(column.partitions.template, drawn.columns))[0]
    numbered = replace(survey.account, used=drawn.numbers)  # for errors
    found, notes = fit_each(entry, replace(sample, weights=drawn.shares), numbered)
    for one in found.values():
        if isinstance(one, Fit):
            one.account = survey.account
    return found, notes


def _by_passes(entry: Entry, column: _Column, options: Mapping[str, _Option], looks_rounded: bool) -> Outcomes:
    weighted = column.drawn.weighted(column.sample)
    contest = Contest.of(entry, weighted, may_be_rounded=looks_rounded)
    if contest.cells is not None:
        raise DataError(
            f"The values are rounded, which Dask data allow for in at most {_MOST_DISTINCT:,} distinct rows a "
            'partition. Use smaller partitions, or take them as exact: set kind to "continuous", with rounding=0.'
        )
    searches: list[Callable[[Ask], Any]] = [
        functools.partial(_outcome, column, options[name]) for name in contest.families
    ]
    return entry.admitted(dict(zip(contest.families, together(searches, column.answer), strict=True)))


def compare(x: Any, entry: Entry, criterion: str, gof: bool, **columns: Any) -> Comparison:
    if gof:
        raise cannot("A test of fit")
    options = {name: _Option(family := _single(one), family.defaults, {}) for name, one in entry.families.items()}
    column = _Column(list(options.values()), x=x, **columns)
    announce(account := column.survey.account)
    with column.drawn.numbering():
        entry.check(column.sample, None)
    looks_rounded = has_grid(column.sample) if entry.rounding is None else entry.rounding > 0
    with compiling("patient"):
        gathered = _in_memory(entry, column) if looks_rounded else None
        found, notes = gathered or (_by_passes(entry, column, options, looks_rounded), [])
    return ranked(found, criterion, missing_notes(account.n_missing) + notes, False, 0)
