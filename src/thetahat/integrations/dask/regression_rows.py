"""One partition of a regression: the witnesses that it gives the pilot, and its rows in the pilot's coordinates."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thetahat.families.links import Predictors
from thetahat.fitting.outcomes import Outcome
from thetahat.fitting.regress import formula_response
from thetahat.inputs.checks import tidied
from thetahat.inputs.covariates import read_matrix
from thetahat.inputs.formulas import Coded, Factor, Key, Terms
from thetahat.inputs.formulas.factors import usable
from thetahat.inputs.formulas.transforms import Weighted
from thetahat.inputs.frames import Frame
from thetahat.inputs.labels import Labels
from thetahat.integrations.dask import pilot
from thetahat.integrations.dask.partitions import Partition, Values
from thetahat.integrations.dask.pilot import Claims, Drawn, Surveyed
from thetahat.likelihood.regression.design import Design, constant
from thetahat.likelihood.regression.matrix import Matrix
from thetahat.likelihood.regression.passes import Passes
from thetahat.likelihood.regression.responses import FamilyResponse, SoftmaxResponse


class _Outcome(Outcome):
    """Codes labels as the whole data do, once those are `known`, whichever of them this partition has."""

    def __init__(self, known: tuple[Any, ...], *args: Any) -> None:
        self.known, self.is_coded = known, False
        super().__init__(*args)

    def _binary(self, y: Any) -> np.ndarray:
        if self.known not in ((), (0, 1)):
            return self._classes(y)
        values = super()._binary(y)
        self.is_coded = self.labels != (0, 1)
        return values

    def _coded(self, labels: Labels) -> np.ndarray:
        self.is_coded = True
        if not self.known:
            return super()._coded(labels)
        places = {label: j for j, label in enumerate(self.known)}
        return np.array([*(places.get(label, np.nan) for label in labels.levels), np.nan])[labels.codes]


@dataclass(frozen=True)
class Recipe:
    """How to read a partition. `response` and `terms` are those of formulas; without them the covariates are X."""

    form: Predictors | None
    response: Key | None = None
    terms: Sequence[Terms] = ()
    intercept: bool = True
    labels: tuple[Any, ...] = ()


class Rows:
    """The rows of a partition that count."""

    def __init__(self, recipe: Recipe, values: Values) -> None:
        self.recipe, missing = recipe, None
        if recipe.response:
            self.frame = Frame(values["data"])
            response = Factor(*recipe.response, learned=True)  # the pilot checks that its labels exist
            y, extras = formula_response(response, self.frame, values["given"])
            missing = self.frame.lacking(source for one in recipe.terms for source in one.sources)
        else:
            y, extras = values["y"], values["given"]
            self.matrix, missing, *_ = read_matrix(values["X"], recipe.intercept)
        self.outcome = _Outcome(recipe.labels, recipe.form, recipe.response[0] if recipe.response else "y", y, extras)
        (self.sample, account), self.offset = self.outcome.screen(missing), self.outcome.offset
        self.account = account.describing(values["given"])
        self.rows = np.arange(self.outcome.size) if account.used is None else account.used
        if account.used is not None:
            self.offset = None if self.offset is None else self.offset[self.rows]
            if recipe.response:
                self.frame.rows = self.rows
            else:
                self.matrix = self.matrix.take(self.rows)
        if recipe.form:
            self.sample = tidied(recipe.form.family, self.sample)

    def matrices(self) -> list[Matrix]:
        """For each formula."""
        if self.recipe.response:
            return [one.matrix(self.frame) for one in self.recipe.terms]
        return [self.matrix] * (len(self.recipe.form.links) if self.recipe.form else 1)

    def passes(self, designs: Sequence[Design]) -> Passes:
        """In the coordinates of these designs, one for each predictor."""
        form = self.recipe.form
        own = [design.on(matrix) for design, matrix in zip(designs, self.matrices(), strict=False)]
        if form is None:
            return Passes(SoftmaxResponse(self.recipe.labels, self.sample), own * len(designs))
        own += [constant(len(self.rows))] * (len(designs) - len(own))
        return Passes(FamilyResponse(form, self.sample), own, self.offset)

    def kinds(self) -> tuple[np.ndarray, Sequence[Any]]:
        """Codes and names of the kinds of response that can be separated from one another."""
        x, upper, trials = self.sample.x, self.sample.upper, self.sample.trials
        if self.outcome.is_coded:
            return x.astype(np.int64), [("label", label) for label in self.outcome.labels]
        kinds = np.zeros(len(x), dtype=np.int64)
        if self.recipe.form and self.recipe.form.family.support.discrete:
            kinds += (x == 0) + 2 * (x == (1 if trials is None else trials))
        return kinds if upper is None else np.where(x == upper, kinds, 4 + (upper == np.inf)), range(6)

    def covariates(self) -> Iterator[tuple[Hashable, Labels | np.ndarray]]:
        """What the matrices are made from, as labels or as (rows, columns) numbers."""
        if not self.recipe.response:
            yield "X", self.matrix.block(slice(0, len(self.rows))).dense
            return
        for key in dict.fromkeys(key for one in self.recipe.terms for key in one.factors):
            factor = Factor(*key, learned=True)  # so that a level which only other partitions have is no error
            for source in factor.sources if factor.computed else ():
                if isinstance(labels := self.frame.get(*source), Labels):
                    yield source, labels
            if factor.learners:
                continue
            if isinstance(value := factor.evaluate(self.frame), Labels | Coded):
                yield key, value.labels if isinstance(value, Coded) else value
            elif isinstance(value, np.ndarray) and value.ndim:
                yield key, np.asarray(value, dtype=float).reshape(len(self.rows), -1)


def _firsts(codes: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each code, and the first row that has it."""
    import pandas as pd

    distinct = pd.Series(codes).drop_duplicates()
    return zip(distinct.tolist(), distinct.index.tolist(), strict=True)


def _claims(rows: Rows) -> tuple[dict[Hashable, int], list[Any]]:
    """A row of each kind for each level, and for 0 and not 0 in each column; and any that holds no finite number."""
    kinds, names = rows.kinds()
    found: dict[Hashable, int] = {("y", names[kind]): row for kind, row in _firsts(kinds)}
    members = {names[kind]: np.flatnonzero(kinds == kind) for kind, _ in _firsts(kinds)}
    faulty = []
    for key, values in rows.covariates():
        if isinstance(values, Labels):
            pairs = _firsts(values.codes.astype(np.int64) * len(names) + kinds)
            levels = [*values.levels, None]
            found |= {(key, levels[pair // len(names)], names[pair % len(names)]): row for pair, row in pairs}
            continue
        if not (finite := np.isfinite(values)).all():
            faulty.append(finite.all(axis=1).argmin())
        for j in np.flatnonzero(~values.all(axis=0)).tolist():
            for name, own in members.items():
                zero = values[own, j] == 0
                found |= {(key, j, name, bool(zero[i])): own[i] for i in (zero.argmin(), zero.argmax())}
    return found, faulty


def _condensed(rows: Rows) -> tuple[dict[str, Weighted], list[Any]]:
    """What each transform needs to know of these rows, and the rows of the extremes of what it takes."""
    found, witnesses = {}, []
    factors = (factor for terms in rows.recipe.terms for factor in terms.factors.values())
    for learner in (learner for factor in factors for learner in factor.learners):
        x = Factor(learner.argument, True, learned=True).evaluate(rows.frame)
        if isinstance(x, np.ndarray) and x.ndim:
            x = x.astype(float, copy=False)
            witnesses += pilot.extremes(x)
            values, weights = usable(x, rows.sample.weights)
            if len(values):
                found[learner.text] = learner.transform.condensed(values, weights)
    return found, witnesses


def survey(recipe: Recipe, fixed: Mapping[str, float], quota: int, part: Partition) -> Surveyed:
    rows = Rows(recipe, part.values)
    if not len(rows.rows):
        return Surveyed(rows.account)
    claims, witnesses = _claims(rows)
    condensed, ends = _condensed(rows)
    witnesses += ends + pilot.sample_witnesses(rows.sample)
    for column in (rows.offset, rows.sample.weights):
        witnesses += [] if column is None else pilot.extremes(column)
    if recipe.form and (faulty := pilot.first_faults(recipe.form.family, rows.sample, fixed)):
        witnesses += faulty + [row for _, row in _firsts(rows.sample.x)][:3]  # two whole numbers may be labels
    some, shares = pilot.picked(len(rows.rows), quota, witnesses)
    drawn = Drawn.of(part, rows.rows[some], shares)
    claimed = Claims.of(part, {key: rows.rows[row] for key, row in claims.items()})
    return Surveyed(rows.account, float(rows.sample.summary.n[0]), len(rows.rows), drawn, condensed, claimed)
