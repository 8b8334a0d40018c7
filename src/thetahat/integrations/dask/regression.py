"""th.regress and th.regress_xy for Dask data.

The pilot is assembled and solved as in memory, which settles levels, coordinates and errors. Columns that are
collinear in all the rows are so in the pilot too, and likewise for separation. The converse needs a pass, which either
confirms the fault or adds the rows that refute it.
"""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.errors import ConvergenceError, DataError, NoMaximumError, ThetahatError, is_lazy, unknown
from thetahat.families.links import Predictors
from thetahat.fitting.outcomes import Columns, Outcome
from thetahat.fitting.regress import formula_terms, from_formula, from_matrix, named_columns
from thetahat.fitting.result import Fit
from thetahat.fitting.separated import separation_error
from thetahat.inputs.checks import announce
from thetahat.inputs.formulas import Factor, Terms
from thetahat.inputs.frames import Frame
from thetahat.integrations.dask import pilot, regression_rows
from thetahat.integrations.dask.partitions import Partition, Partitions, Values, filled
from thetahat.integrations.dask.pilot import Claims, Drawn, Survey, Surveyed
from thetahat.integrations.dask.regression_model import SpreadPasses, SpreadRegression, bounding
from thetahat.integrations.dask.regression_rows import Recipe, Rows
from thetahat.integrations.dask.rowless import Remembering, cannot
from thetahat.integrations.dask.scores import SpreadScores
from thetahat.likelihood.regression.answers import MOST_WITH_ERRORS
from thetahat.likelihood.regression.design import Design, conditioned
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.likelihood.scores import RowScores
from thetahat.solve.estimates import Estimates
from thetahat.solve.failures import failure
from thetahat.solve.regression import Separated, finished, from_rough, maximum, polished
from thetahat.solve.search import Peaks, find, judged
from thetahat.solve.separation import shortfalls

_MOST_ROUNDS = 60  # of adding rows to the pilot
_DEPENDENT = 1e-9  # an eigenvalue of the columns' correlations that may be 0
_ROUNDING = 1e-8  # of a predictor, in columns scaled to about 1

Assemble = Callable[[Values], tuple[Recipe, Outcome, Columns, Any]]


def _spanning(recipe: Recipe, nulls: Sequence[tuple[Design, np.ndarray]], part: Partition) -> Surveyed:
    """For each combination of columns that is 0 in the pilot, a row in which it is not."""
    rows = Rows(recipe, part.values)
    found: dict[Hashable, int] = {}
    for a, ((design, vectors), matrix) in enumerate(
        zip(nulls, rows.matrices() if len(rows.rows) else (), strict=False)
    ):
        own = design.on(matrix)
        for first in range(0, len(vectors), 16):
            sizes = np.abs(own.times(vectors[first : first + 16]))
            found |= {(a, first + j): rows.rows[sizes[j].argmax()] for j in np.flatnonzero(sizes.max(axis=1) > 1e-11)}
    return Surveyed(claims=Claims.of(part, found))


def _refuting(recipe: Recipe, few: RegressionModel, evidence: Any, count: int, part: Partition) -> Surveyed:
    """The rows that do worst in a direction that separates the pilot, and how many rows it moves."""
    rows = Rows(recipe, part.values)
    if not len(rows.rows):
        return Surveyed()
    wrong, moved = shortfalls(RegressionModel(few.setting, rows.passes(few.designs)), *evidence)
    worst = np.argsort(-wrong)[: min(count, np.count_nonzero(wrong > _ROUNDING))]
    return Surveyed(rows=len(wrong), drawn=Drawn.of(part, rows.rows[worst]), sums=int(moved.sum()))


def _scores(
    recipe: Recipe, designs: Sequence[Design], theta: np.ndarray, values: Values
) -> tuple[RowScores, np.ndarray]:
    rows = Rows(recipe, values)
    return rows.passes(designs).scores(theta), rows.rows


class _Regression:
    def __init__(self, partitions: Partitions, recipe: Recipe, width: int, **options: Any) -> None:
        self.partitions, self.recipe, self.options = partitions, recipe, options
        self.quota, form, fixed = pilot.quota(partitions, width), recipe.form, options["fixed"]
        known = {}
        if form:
            given = fixed.items() if isinstance(fixed, Mapping) else ()
            own = {name: value for name, value in given if name in form.family.params and name not in form.links}
            known = form.family.checked({**form.family.defaults, **own})
        self.survey = Survey(partitions, functools.partial(regression_rows.survey, recipe, known, self.quota))
        self.drawn = pilot.joined(self.survey.drawn)
        announce(self.survey.account)

    @property
    def is_whole(self) -> bool:
        return len(self.drawn.numbers) == self.survey.rows

    def _enlarge(self, found: Survey) -> bool:
        before = len(self.drawn.numbers)
        self.drawn = pilot.joined([self.drawn, *found.drawn])
        return len(self.drawn.numbers) > before

    def _pilot_model(self, assemble: Assemble) -> RegressionModel:
        lacking = np.inf
        while True:
            try:
                with self.drawn.numbering():
                    recipe, outcome, columns, read = assemble(filled(self.partitions.template, self.drawn.columns))
                    self.recipe = replace(recipe, labels=outcome.labels)
                    outcome.sample = self.drawn.weighted(outcome.sample)
                    return outcome.model(columns, read, **self.options)
            except DataError as error:
                if self.is_whole or "collinear" not in str(error):
                    raise
                nulls = [_null_space(matrix) for matrix, _ in columns]
                before, lacking = lacking, sum(len(vectors) for _, vectors in nulls)
                work = functools.partial(_spanning, self.recipe, nulls)
                if not (0 < lacking < before and self._enlarge(Survey(self.partitions, work))):
                    raise DataError(re.sub(r"the \d+ rows", f"the {self.survey.rows} rows", str(error))) from None

    def _pilot(self, assemble: Assemble) -> tuple[RegressionModel, Estimates | ThetahatError]:
        """A pilot that is not separated, with its maximum or the reason why it has none."""
        for _ in range(_MOST_ROUNDS):
            model = self._pilot_model(assemble)
            if not model.has_hessian:
                raise DataError(
                    f"A regression on Dask data takes at most {MOST_WITH_ERRORS:,} parameters with a prior."
                )
            try:
                return model, maximum(model)
            except Separated as evidence:
                if self.is_whole:
                    raise separation_error(model, evidence) from None
                count = min(4 * len(model.names) + 100, self.quota)
                direction = evidence.theta, evidence.found.direction
                work = functools.partial(_refuting, self.recipe, bounding(model), direction, count)
                found = Survey(self.partitions, work)
                if not self._enlarge(found):
                    counts = sum(one.sums for one in found.parts.values()), self.survey.rows
                    raise separation_error(model, evidence, counts) from None
            except (NoMaximumError, ConvergenceError) as error:
                if self.is_whole:
                    raise
                return model, error
        raise ConvergenceError("No maximum could be verified: the rows are separated, or very nearly. Give a prior.")

    def fit(self, assemble: Assemble, design: Any) -> Fit:
        """`design` says how the matrices are made from the columns."""
        small, found = self._pilot(assemble)
        few = bounding(small)
        passes = SpreadPasses.over(few.passes, self.recipe, self.partitions, self.survey.parts)
        links = [link.name for link in few.linking.links.values()] if few.linking else []
        source, jets = repr((self.partitions.token, design, links)), Remembering(passes)
        model = SpreadRegression(few, self.survey.n, source, jets, passes)
        scorer = functools.partial(_scores, self.recipe, few.passes.designs)
        model.remote_scores = functools.partial(SpreadScores, self.partitions, list(self.survey.parts), scorer)
        if not (self.is_whole and isinstance(found, Estimates)):
            with np.errstate(all="ignore"):
                solution, second = _from_pilot(model, found) if isinstance(found, Estimates) else (None, None)
                if solution is None or not solution.found[0]:
                    vars(searching := copy.copy(model)).update(starts=small.starts)
                    solution, second = find(searching), None
                if solution.outcome[0]:
                    raise failure(model, solution) if isinstance(found, Estimates) else found
                found = finished(model, solution, second)
        return jets.keep_for_intervals(Fit(model, found, self.survey.account, self.options["method"]))


def _from_pilot(model: RegressionModel, rough: Estimates) -> Peaks:
    """The ascents on all the rows from the pilot's highest peak, and from any second one."""
    starts = rough.theta if rough.second_peak is None else np.vstack([rough.theta, rough.second_peak[:, :-1]])
    return judged(polished(functools.partial(from_rough, model), model, starts))


def _null_space(matrix: Any) -> tuple[Design, np.ndarray]:
    """A design without rows, and the combinations of its columns that are about 0 in every row of the matrix."""
    design = conditioned(matrix, (), np.zeros(matrix.width, dtype=bool), True)
    gram = design.gram()
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    sizes, vectors = np.linalg.eigh(gram / norms / norms[:, None])
    nulls = vectors.T[sizes < _DEPENDENT] / norms
    return design.on(matrix.gathered(np.arange(1))), nulls / np.abs(nulls).max(axis=1, keepdims=True)


def _check_family(form: Predictors | None) -> None:
    if form and form.family.least_absolute:
        raise cannot("Laplace regression fits a median, which")


def _set_transforms(terms: Sequence[Terms], survey: Survey) -> None:
    """Teach each transform from all the rows, as the partitions have condensed them."""
    for factor in (factor for one in terms for factor in one.factors.values()):
        for learner in factor.learners:
            if found := [one.sums[learner.text] for one in survey.parts.values() if learner.text in one.sums]:
                factor.states[learner.text] = learner.learn(*map(np.concatenate, zip(*found, strict=True)))


def _check_transforms(response: Factor, terms: Sequence[Terms]) -> None:
    for factor in (response, *(factor for one in terms for factor in one.factors.values())):
        for learner in factor.learners:
            if factor is response or not learner.transform.learns_in_parts or Factor(learner.argument, True).learners:
                raise DataError(
                    f"{factor.text} learns from all the rows at once. With Dask data a spline takes knots=[...] in "
                    f"place of df, and no constraints='center'; and center, scale, poly and the splines cannot be in "
                    f"the response or inside one another."
                )


def regress(formula: str, formulas: Any, form: Predictors | None, data: Any, given: Values, **options: Any) -> Fit:
    _check_family(form)
    if not (isinstance(data, Mapping) or (is_lazy(data) and hasattr(data, "columns"))):
        raise DataError("With Dask columns, the data must be a Dask DataFrame or a dict of Dask columns.")
    keys = {str(key): key for key in (data if isinstance(data, Mapping) else data.columns)}

    def parsed() -> tuple[Any, list[Terms]]:
        return formula_terms(formula, formulas, form, list(keys), given)

    response, terms = parsed()
    _check_transforms(Factor(*response), terms)
    sources = [*Factor(*response).sources, *(source for one in terms for source in one.sources)]
    names = list(dict.fromkeys([*(name for name, _ in sources), *named_columns(given, list(keys))]))
    for name in names:
        if name not in keys:
            raise unknown("column", name, keys)
    used = [keys[name] for name in names]  # only these are read
    data = {key: data[key] for key in used} if isinstance(data, Mapping) else data[used]
    problem = _Regression(Partitions(data=data, given=given), Recipe(form, response, terms), len(used), **options)

    def assemble(values: Values) -> tuple[Recipe, Outcome, Columns, Any]:
        fresh = parsed()[1]
        _set_transforms(fresh, problem.survey)
        assembled = from_formula(form, response, fresh, Frame(values["data"]), values["given"])
        return Recipe(form, response, fresh), *assembled

    return problem.fit(assemble, (formula, formulas))


def regress_xy(
    X: Any, y: Any, form: Predictors | None, intercept: bool, names: Any, given: Values, **options: Any
) -> Fit:
    _check_family(form)
    recipe = Recipe(form, intercept=intercept)
    width = X.shape[1] if len(getattr(X, "shape", ())) == 2 else 1

    def assemble(values: Values) -> tuple[Recipe, Outcome, Columns, Any]:
        return recipe, *from_matrix(form, values["X"], values["y"], intercept, names, values["given"])[:3]

    return _Regression(Partitions(X=X, y=y, given=given), recipe, max(width, 1), **options).fit(assemble, intercept)
