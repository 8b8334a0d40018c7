"""A regression's family, options and responses, checked, and its model assembled from them."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.errors import DataError, NoMaximumError, fixed_by_name, unknown
from thetahat.families import lookup, vector_name
from thetahat.families.links import Predictors, predictors
from thetahat.inputs.account import Account, Missing
from thetahat.inputs.checks import announce, check, observations, screened, tidied
from thetahat.inputs.columns import (
    VALUES,
    Censored,
    Meaning,
    measured,
    not_numbers,
    per_row,
    refuse_unordered,
    spells_number,
)
from thetahat.inputs.labels import Labels, as_labels, binary, read_labels
from thetahat.inputs.pairing import Indexes, paired
from thetahat.likelihood.regression.answers import MOST_WITH_ERRORS
from thetahat.likelihood.regression.design import MOST_DENSE, Design, conditioned, constant
from thetahat.likelihood.regression.matrix import Matrix
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.likelihood.regression.passes import Passes
from thetahat.likelihood.regression.priors import prior_groups
from thetahat.likelihood.regression.responses import FamilyResponse, SoftmaxResponse, ordered
from thetahat.likelihood.regression.setting import Covariates, Setting
from thetahat.likelihood.sample import Sample

MOST_CLASSES = 100
MOST_PARAMETERS = 5_000_000
_BINARY_CODES = ({0, 1}, {1, 2}, {-1, 1})

Columns = Sequence[tuple[Matrix, Sequence[str]]]


def linking(family: Any, link: str | None, modelled: Collection[str]) -> Predictors | None:
    """The family in terms of predictors, or None for softmax."""
    if vector_name(family) == "categorical":
        if link not in (None, "logit") or modelled:
            raise DataError("A categorical regression has the softmax link and one formula.")
        return None
    family = lookup(family)
    if link in ("logit", "probit", "cloglog") and family.not_for_binary:
        raise DataError(f"The {family.name} distribution is for measurements. {family.not_for_binary}")
    form = predictors(family, link, tuple(modelled))
    family = form.family
    if form.names[0] in modelled:
        raise DataError(f"The main formula already models {form.names[0]}.")
    edges = [end for end in family.support.ends if not family.support.implicit]
    for name in form.links:
        if name in family.defaults or any(name in end.symbols for end in edges):
            raise DataError(
                f"{name} of {family.name} is an end of the possible values, so it cannot depend on covariates. "
                f"Choose another family or parameter."
            )
    return form


def _fixed(fixed: Any, form: Predictors | None, names: Sequence[str]) -> dict[str, float]:
    result = {}
    for name, value in {**(form.family.defaults if form else {}), **fixed_by_name(fixed)}.items():
        if name not in names:
            if form and name in form.links:
                raise DataError(f"{name} has a formula, so it cannot be fixed. Fix its coefficients instead.")
            raise unknown("parameter", name, names)
        domain = form.domains[name] if form and name in form.domains and name not in form.links else None
        result[name] = float(per_row(value, name, 1)[0])
        if not (domain.contains(result[name]) if domain else np.isfinite(result[name])):
            raise DataError(f"{name} must be {domain.description if domain else 'finite'}, not {value}.")
    return result


def _is_text(y: Any, name: str) -> bool:
    head = y[:100] if isinstance(y, list | tuple) else y  # a long list is slow to convert
    return not isinstance(y, Censored) and measured(head, name)[1] is Meaning.LABELS


def _labels_for_numbers(name: str, labels: Labels) -> DataError:
    words = [level for level in labels.levels if not spells_number(level)] or labels.levels
    if 2 * len(words) < len(labels.levels):
        return not_numbers(name, np.array([*labels.levels, None], dtype=object)[labels.codes])
    return DataError(f"{name} holds labels, such as {words[0]!r}. Use bernoulli or categorical, or numbers.")


def _spans(matrices: Sequence[Matrix]) -> list[slice]:
    ends = itertools.accumulate((matrix.width for matrix in matrices), initial=0)
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def slope_mask(matrices: Sequence[Matrix], count: int) -> np.ndarray:
    """Which of `count` parameters are slopes, given the matrix of each predictor that has a formula."""
    slopes = np.zeros(count, dtype=bool)
    for matrix, span in zip(matrices, _spans(matrices), strict=True):
        slopes[span.start + matrix.intercept : span.stop] = True
    return slopes


def designs_of(matrices: Sequence[Matrix], names: Sequence[str], free: np.ndarray, is_softmax: bool) -> list[Design]:
    """For each predictor that has a formula. `free` marks the parameters that are not fixed and have no prior."""
    spans = _spans(matrices)
    masks = [free[span] for span in spans]
    if is_softmax:
        masks = [np.logical_and.reduce(masks)] * len(masks)
    designs: list[Design] = []
    for a, (matrix, span, mask) in enumerate(zip(matrices, spans, masks, strict=True)):
        repeated = a and matrix is matrices[a - 1] and np.array_equal(mask, masks[a - 1])
        designs.append(designs[-1] if repeated else conditioned(matrix, names[span], mask, bool(mask[0])))
    return designs


class Outcome:
    """The responses, with their weights, trials and offset. `keep` then leaves out the rows that are missing."""

    def __init__(
        self, form: Predictors | None, name: str, y: Any, extras: Mapping[str, Any], indexes: Indexes | None = None
    ) -> None:
        """`indexes` are those of the covariates."""
        refuse_unordered(y, "covariates")
        self.form, self.name = form, name
        self._indexes, self._extras = paired({name: y, **extras}, indexes), extras
        self.labels: tuple[Any, ...] = ()
        if form is None or form.family.binary:
            if isinstance(y, Censored) or any(extras[key] is not None for key in ("event", "trials", "truncation")):
                raise DataError(
                    f"A {form.family.name if form else 'categorical'} response takes no event, truncation or trials. "
                    f"event= marks the lifetimes that are not censored, and trials= goes with binomial."
                )
            y = self._binary(y) if form else self._classes(y)
        elif isinstance(y, Labels) or _is_text(y, name):
            raise _labels_for_numbers(name, y if isinstance(y, Labels) else read_labels(y))
        if extras["event"] is not None:
            if isinstance(y, Censored):
                raise DataError("Give either Censored values or event=, not both.")
            y = Censored.right(y, extras["event"])
        self._y = y
        self.sample = observations(y, extras["weights"], extras["trials"], extras["truncation"])
        self.size = len(self.sample.x)
        self.offset = None if extras["offset"] is None else per_row(extras["offset"], "offset", self.size)
        if self.offset is not None and form is None:
            raise DataError("A categorical regression takes no offset.")
        self.rows: np.ndarray | None = None
        self.account = Account()

    def _coded(self, labels: Labels) -> np.ndarray:
        self.labels = tuple(labels.levels)
        return labels.numbered()

    def _classes(self, y: Any) -> np.ndarray:
        refusal = (
            f"{self.name} has more than {MOST_CLASSES} classes, which is the limit. If it is a measurement or a "
            f"count, choose a family for numbers, such as normal or poisson; otherwise merge rare classes."
        )
        return self._coded(as_labels(y, MOST_CLASSES, refusal).seen())

    def _binary(self, y: Any) -> np.ndarray:
        values, self.labels = binary(y, self.name)
        return values

    def screen(self, missing: Missing | None) -> tuple[Sample, Account]:
        """The rows that lack neither a covariate nor anything else, which may be none, and the account of them all."""
        if self.offset is not None:
            missing = Missing.joined([missing, Missing.of("offset", np.isnan(self.offset))])
        sample, account = screened(self.sample, missing, self._y)
        return sample, account.describing({**self._extras, VALUES: self.name}, self._indexes)

    def keep(self, missing: Missing | None) -> np.ndarray | None:
        """Leave out rows that lack a covariate or anything else, with one warning. Return the rest, if not all."""
        self.sample, self.account = self.screen(missing)
        announce(self.account)
        self.rows = self.account.used
        if self.offset is not None:
            self.offset = self.offset if self.rows is None else self.offset[self.rows]
            if np.isinf(self.offset).any():
                row = int((np.arange(self.size) if self.rows is None else self.rows)[np.isinf(self.offset).argmax()])
                raise DataError(f"The offset is infinite in row {row}. A row with no exposure can be removed.", row=row)
        if self.form is None and self.rows is not None:
            self.sample = replace(
                self.sample, x=self._coded(Labels(self.sample.x.astype(int), list(self.labels)).seen())
            )
        if len(self.labels) == 1:
            raise NoMaximumError(f"The likelihood has no maximum: every value of {self.name} is {self.labels[0]!r}.")
        return self.rows

    def _checked(self, fixed: Mapping[str, float]) -> Sample:
        family = self.form.family if self.form else lookup("poisson")  # class numbers are counts
        sample = tidied(family, self.sample)
        if family.not_for_binary and sample.upper is None and set(np.unique(sample.x)[:3]) in _BINARY_CODES:
            raise DataError(
                f"{self.name} has only two values, but the {family.name} distribution is for measurements. "
                f"{family.not_for_binary}"
            )
        check(family, sample, {name: value for name, value in fixed.items() if name in family.params}, self.rows)
        return sample

    def _check_method(self, method: str, has_priors: bool, k: int) -> None:
        form = self.form
        link = form.links[form.names[0]].name if form else "logit"
        if method not in ("mle", "firth"):
            raise unknown("method", method, ("mle", "firth"))
        if method == "firth" and (has_priors or not allows_firth(form, self.sample)):
            raise DataError(
                "Firth's method is for logistic, softmax and Poisson regression, with the default link and no prior "
                "or censoring. For another model, give a prior instead."
            )
        if (
            form
            and form.family.least_absolute
            and (has_priors or link != "identity" or len(form.links) > 1 or not self.sample.is_plain)
        ):
            raise DataError(
                "Laplace regression is least absolute error, which takes one formula, the identity link, and no "
                "prior or censoring. The logistic and student_t families resist outliers too, and take all of these."
            )
        if k > MOST_PARAMETERS:
            raise DataError(f"The model has {k:,} parameters, and the limit is {MOST_PARAMETERS:,}.")

    def model(
        self,
        columns: Columns,
        read: Callable[..., Covariates],
        fixed: Any,
        prior: Any,
        method: str,
    ) -> RegressionModel:
        """The model, from a matrix and its columns' names for each formula, in the order of the predictors."""
        form, count = self.form, len(self.form.links if self.form else self.labels[1:])
        self._check_method(method, bool(prior), sum(m.width for m, _ in columns) * (1 if form else count))
        every = ordered(form) if form else self.labels[1:]
        prefixes = [f"{name}:" if a or not form else "" for a, name in enumerate(every[:count])]
        each = list(columns) if form else [columns[0]] * count
        names = [prefix + name for prefix, (_, own) in zip(prefixes, each, strict=True) for name in own]
        names += every[count:]
        if len(set(names)) < len(names):
            raise DataError(
                f"Two parameters would be named {Counter(names).most_common(1)[0][0]!r}. Rename the column, or write "
                f"it as I(column)."
            )
        fixed = _fixed(fixed, form, names)
        matrices = [matrix for matrix, _ in each]
        slopes, free = slope_mask(matrices, len(names)), np.ones(len(names), dtype=bool)
        priors, groups = prior_groups(prior, names, slopes, fixed, classes=0 if form else len(self.labels))
        free[[names.index(name) for name in fixed]] = False
        for places, _ in groups:
            free[places] = False
        if (open_count := free.sum() if groups else len(names)) > (MOST_WITH_ERRORS if groups else MOST_DENSE):
            raise DataError(
                f"The model has {open_count:,} parameters with no prior, whose Hessian would take "
                f"{8e-9 * open_count**2:,.1f} GB. The limit is {MOST_DENSE:,}, or {MOST_WITH_ERRORS:,} beside others "
                f"that have one. Merge rare levels, or give every slope a prior, which needs no Hessian."
            )
        sample = self._checked(fixed)
        designs = designs_of(matrices, names if form else columns[0][1], free, is_softmax=form is None)
        designs += [constant(len(sample.x))] * (len(every) - len(designs))
        response = FamilyResponse(form, sample) if form else SoftmaxResponse(self.labels, sample)
        setting = Setting(
            title=form.family.name if form else "categorical",
            linking=form,
            names=tuple(names),
            fixed=fixed,
            priors=priors if groups else {},
            groups=groups,
            firth=method == "firth",
            response=self.name,
            labels=self.labels,
            read=read,
            given_rows=self.size,
            used_rows=self.rows,
        )
        return RegressionModel(setting, Passes(response, designs, self.offset))


def allows_firth(form: Predictors | None, sample: Sample) -> bool:
    return form is None or (form.family.canonical_link == form.links[form.names[0]].name and sample.is_plain)
