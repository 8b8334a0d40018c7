"""The regress command."""

import itertools
import keyword
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import thetahat as th
from thetahat.cli import values
from thetahat.cli.arguments import Observed
from thetahat.cli.output import Answer
from thetahat.cli.questions import Asked, add, fit_answer
from thetahat.cli.source import Source
from thetahat.errors import DataError, some, unknown
from thetahat.fitting.uncertainty import Estimate
from thetahat.inputs.formulas import Factor, offset_factor, parse_response, parse_terms
from thetahat.inputs.formulas.expressions import compared_with_text, is_condition, tree
from thetahat.io.cells import FLAGS
from thetahat.io.sheet import Sheet, match_name, name_key
from thetahat.report.table import Table

MOST_POINTS = 1000  # combinations of the values in --at
_BOUNDS = "Censored(`[low]`, `[high]`)"  # a response that the command has made
Columns = dict[str, bool]  # by the file's name, whether a formula takes it as labels


def spelled(formula: str, names: Sequence[str]) -> str:
    """The formula with each column as the file spells it, in backticks where it needs them."""
    typed = name_key(formula)
    present = [n for n in names if re.search(r"[^\W\d]", n) and all(word in typed for word in name_key(n).split())]
    loose = (r"[\s_]+".join(map(re.escape, name_key(n).split())) for n in sorted(present, key=len, reverse=True))
    exact = "|".join([*loose, *map(re.escape, present)]) or "(?!)"
    # Not a function, a keyword argument, or a part of a longer word.
    pattern = rf"""`([^`]*)`|(?<![\w.])({exact})(?![\w.]|\s*\(|\s*=[^=])|'[^']*'|"[^"]*\""""

    def written(match: re.Match[str]) -> str:
        if (text := match[1] or match[2]) is None:
            return match[0]
        name = names[match_name("column", text, list(names))]
        return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"

    return re.sub(pattern, written, formula, flags=re.IGNORECASE)


def _loosely(term: str) -> str:
    """The same for every way to type a term."""
    return name_key(term.replace("`", "")).replace(" ", "").replace("^", "**")


def _read_by(keys: Iterable[tuple[str, bool]], source: Source) -> Columns:
    columns: Columns = {}
    for text, is_computed in keys:
        tested = compared_with_text(tree(text)) if is_computed else ()
        for name, labelled in Factor(text, is_computed).sources:
            columns[source.sheet.find(name)] = columns.get(name, True) and (labelled or name in tested)
    return columns


def _frame(source: Source, columns: Columns) -> dict[str, np.ndarray]:
    return {name: source.labels(name) if labelled else source.column(name) for name, labelled in columns.items()}


def _has_limits(source: Source, name: str, family: Any) -> bool:
    """Whether the left of a formula is a column of numbers with cells such as <0.5."""
    return (
        family != "categorical" and source.has(name) and source.sheet.is_numeric(name) and source.sheet.has_limits(name)
    )


def _response(source: Source, name: str, labelled: bool) -> Any:
    """Digits that a file declares to be text are numbers to a family that takes only those."""
    if labelled:
        return source.labels(name)
    is_number = source.sheet.is_numeric(name) and source.sheet.levels(name) is None
    return source.sheet.numbers(name) if is_number else source.column(name)


def _default_family(source: Source, response: tuple[str, bool], observed: Observed) -> str:
    """For the responses that leave no doubt."""
    if replace(observed, weights=None) != Observed():
        raise DataError("Name a family with --family, such as weibull for lifetimes or binomial for trials.")
    if response[1]:
        return "bernoulli" if is_condition(tree(response[0])) else "normal"
    if source.sheet.kind(response[0]) == "labels":
        return "bernoulli" if len(source.sheet.distinct(response[0])) <= 2 else "categorical"
    y = source.sheet.numbers(response[0])
    return "bernoulli" if source.everywhere((y == 0) | (y == 1) | np.isnan(y)) else "normal"


class Regression:
    """A model and its columns, from the formulas as typed. `covariates` are the columns on their right."""

    def __init__(self, source: Source, formulas: list[str], observed: Observed, offset: str | None, **model: Any):
        self.source, names = source, source.sheet.names
        if not formulas:
            raise DataError("Give a formula after the file, such as 'y ~ x + z', in quotes.")
        main, seconds = spelled(formulas[0], names), {}
        for text in formulas[1:] if "~" in main else ():
            name, tilde, right = (part.strip() for part in text.partition("~"))
            if not (name and tilde) or name in seconds:
                raise DataError(f"Each further formula models one more parameter, as in 'scale ~ x'; got {text!r}.")
            seconds[name] = "~ " + spelled(right, names)
        sides = re.fullmatch(r"((?:`[^`]*`|[^`~])*)~(.*)", main, re.DOTALL)
        if not sides or bool(sides[1].strip()) == (observed.lower is not None):
            example = "'y ~ x'" if observed.lower is None else "'~ x', since --lower and --upper are the response"
            raise DataError(f"The formula should be like {example}, in quotes, but it is {formulas[0]!r}.")
        self.formulas = [main, *(f"{name} {right}" for name, right in seconds.items())]
        if offset is not None:
            offset = source.sheet.find(offset) if source.has(offset) else spelled(offset, names)
        self.exposures = [] if offset is None else [name for name, _ in offset_factor(offset, names).sources]
        exposures = {name: source.numbers("offset", name) for name in self.exposures}
        beside = {**source.beside(observed), "offset": offset}
        name = sides[1].strip("` ")
        if observed.lower is None and not (observed.detected or _has_limits(source, name, model["family"])):
            response = parse_response(main)
            assert response is not None
            left = _read_by([response], source)
            source.roles["column"], beside["event"] = list(left), source.event(observed)
            model["family"] = model["family"] or _default_family(source, response, observed)
            has_classes = model["family"] == "categorical" and not response[1]
            self.data = {name: _response(source, name, labelled or has_classes) for name, labelled in left.items()}
        else:
            y = source.response([name] if name else None, observed, values.is_discrete(model["family"]))
            main, self.data = f"{_BOUNDS} ~ {sides[2]}", {"[low]": y.lower, "[high]": y.upper}
            model["family"] = model["family"] or "normal"
        used = (*source.taken, *source.sheet.index)  # the columns that a dot leaves out
        rights = [parse_terms(text, tuple(names), used) for text in (main, *seconds.values())]
        self.covariates = _read_by((key for right in rights for term in right.terms for key in term), source)
        removed = (name for right in rights for name in right.removed)
        unread: dict[str, Any] = dict.fromkeys(removed, 0)  # in ". - id", id need only exist
        self.data = unread | exposures | _frame(source, self.covariates) | self.data
        self.arguments = {"formula": main, "formulas": seconds, **beside, **model}
        self.trials = observed.trials

    def fit(self, **changes: Any) -> th.Fit:
        with self.source.locating():
            fit = th.regress(data=self.data, **self.arguments | changes)
        fit.account = self.source.named(fit.account, _BOUNDS)
        if trials := self.source.roles.get("trials"):  # so that a saved fit finds them in new rows
            fit.model.setting.read.extras["trials"] = trials[0]  # type: ignore[attr-defined]
        return fit

    def coefficients(self, text: str, names: list[str]) -> list[str]:
        """Those of a term or, if there is no such term, of every term with that column in it."""
        terms = {name: re.sub(r"\[.*?\](?=:|$)", "", name) for name in names}
        wanted = _loosely(spelled(text, self.source.sheet.names))
        plain = {name: _loosely(term) for name, term in terms.items()}
        found = [name for name, term in plain.items() if sorted(term.split(":")) == sorted(wanted.split(":"))]
        within = re.compile(rf"(?<![\w.]){re.escape(wanted)}(?![\w.(])")
        if not (found := found or [name for name, term in plain.items() if wanted and within.search(term)]):
            raise unknown("term in --test", text, terms.values())
        return found

    def test(self, text: str, fit: th.Fit) -> dict[str, Any]:
        """Holding coefficients at 0, in place of dropping their terms, keeps the rows the same."""
        if fit.method != "mle":
            raise DataError("--test compares maximum likelihoods, so it takes no --prior and no --method firth.")
        shared = getattr(getattr(fit.model, "linking", None), "domains", {})
        names = [name for name in fit.names if name not in shared or name in self.covariates]
        held = dict.fromkeys((name for term in values.split(text, "+") for name in self.coefficients(term, names)), 0.0)
        found = th.lr_test(self.fit(fixed=(self.arguments["fixed"] or {}) | held), fit)
        return {"test": text, "statistic": found.statistic, "df": found.df, "pvalue": found.pvalue, "zero": list(held)}

    def _value(self, name: str, text: str) -> Any:
        if self.data[name].dtype == object or name in self.source.sheet.categorical:
            levels = {str(level): level for level in self.source.sheet.distinct(name)}
            return list(levels.values())[match_name(f"level of {name},", text, list(levels))]
        return FLAGS[text.lower()] if text.lower() in FLAGS else values.number(text, f"--at {name}")

    def points(self, given: list[str]) -> list[tuple[str, dict[str, Any]]]:
        """Every combination of the values in --at: its description, and the arguments that give it to a fit."""
        lists: dict[str, list[str]] = {}
        current = ""
        for part in values.items(given):
            name, equals, text = (piece.strip() for piece in part.rpartition("="))
            if not (equals or lists):
                raise DataError(f"--at takes NAME=VALUE, such as year=2030 or year=1950,2030; got {part!r}.")
            current = self.source.sheet.find(name) if equals else current
            lists.setdefault(current, []).append(text)
        trials = self.source.roles.get("trials", [])
        needed = dict.fromkeys([*self.covariates, *self.exposures, *trials])
        if strangers := [name for name in lists if name not in needed]:
            raise DataError(f"--at names {strangers[0]!r}, which is not a covariate of the model.")
        if lacking := [name for name in needed if name not in lists]:
            listed = " ".join(f"--at '{name}=VALUE'" for name in lacking[:10])
            raise DataError(f"In a regression, a mean or a quantile depends on the covariates. Give them: {listed}.")
        if np.prod([float(len(texts)) for texts in lists.values()]) > MOST_POINTS:
            raise DataError(f"--at gives over {MOST_POINTS:,} combinations, which is the limit. Use --predict.")
        points = []
        for texts in itertools.product(*lists.values()):
            pairs = dict(zip(lists, texts, strict=True))
            at = {name: self._value(name, pairs[name]) for name in (*self.covariates, *self.exposures)}
            extras = {"trials": values.number(pairs[trials[0]], f"--at {trials[0]}")} if trials else {}
            place = ", ".join(f"{name} = {text}" for name, text in pairs.items())
            points.append((place and f" at {place}", {"at": at or {"": 0}, **extras}))
        return points

    def predictions(self, fit: th.Fit, new: Source[Sheet], asked: Asked) -> Table:
        exposures = {name: new.numbers("offset", name) for name in self.exposures}
        trials = new.numbers("trials", self.trials, constant=True)
        return predictions(fit, new, asked, _frame(new, self.covariates), exposures, trials=trials)


def predictions(
    fit: th.Fit, new: Source[Sheet], asked: Asked, covariates: dict[str, Any], exposures: dict[str, Any], **extras: Any
) -> Table:
    """For each row of another file: its covariates, and what the model expects of its response."""
    rows = exposures | covariates or {"": np.zeros(len(new.sheet))}
    with new.locating():
        if fit.classes:
            chances = fit.predict(rows, "probabilities", **extras)
            found = {f"p({label})": column for label, column in zip(fit.classes, chances.T, strict=True)}
        else:
            low, high = fit.predict(rows, "interval", level=asked.level, **extras).T
            found = {"mean": fit.predict(rows, **extras), "low": low, "high": high}
            for label, p in asked.quantities.items():
                if not isinstance(p, str):
                    found[label] = fit.predict(rows, q=p, **extras)
    given = {name: np.asarray(column) for name, column in covariates.items()}
    columns = {f"{name}_given" if name in (*found, "row") else name: column for name, column in given.items()}
    notes = [f"A new value has a {100 * asked.level:.10g}% chance to lie from low to high."] * ("low" in found)
    if fit.account and fit.account.is_truncated:
        notes.append("These describe the whole population, before truncation.")
    return Table({"row": new.sheet.rows(), **columns, **found}, title="Predictions", notes=notes)


def _open_intervals(error: th.NoMaximumError) -> th.NoMaximumError:
    """With what the data do say of the coefficients that have no estimate."""
    ends = [(name, low, high) for name, (low, high) in error.intervals.items() if np.isinf(low) != np.isinf(high)]
    shown = ", ".join(f"{name} > {low:.4g}" if high > 1e300 else f"{name} < {high:.4g}" for name, low, high in ends[:5])
    return th.NoMaximumError(f"{error} The 95% profile intervals are one-sided: {shown}.") if ends else error


def regress(
    model: Regression,
    asked: Asked,
    tests: list[str],
    at: list[str],
    new: Source[Sheet] | None,
    robust: bool,
    cluster: str | None,
) -> Answer:
    source = model.source
    if at and not asked.quantities:
        asked.quantities["mean"] = "mean"
    only_quantiles = not any(isinstance(one, str) for one in asked.quantities.values())
    needs_at = any(not isinstance(one, str) for one in asked.quantities.values()) and not new
    points = model.points(at) if at or needs_at or (asked.quantities and not model.covariates) else []
    clusters = None if cluster is None else source.sheet.categories(cluster)
    try:
        fit = model.fit()
    except th.NoMaximumError as error:
        raise _open_intervals(error) from None
    estimates: dict[str, Estimate] = {}
    for place, arguments in points:
        estimates |= {label + place: one for label, one in asked.estimates(fit, **arguments).items()}
    if not (points or only_quantiles):
        formulas = (one for one in asked.quantities.values() if isinstance(one, str))
        estimates = {one: fit.derived(one, **asked.options) for one in formulas}
    errors = list(fit.robust_se(clusters).values()) if robust or cluster else None
    answer = fit_answer(fit, asked, estimates, errors)
    answer.notes = source.sheet.notes + (new.sheet.notes if new else [])
    if errors and (estimates or tests or new):
        answer.notes.append("Only the coefficients' errors are robust. The other results assume the family.")
    add(answer, "formulas", model.formulas)
    if tests:
        rows = [model.test(text, fit) for text in tests]
        title = "Likelihood ratio tests. A small p-value says that the coefficients are not all zero."
        answer.tests = [Table.from_rows([row | {"zero": some(row["zero"])} for row in rows], title=title)]
        add(answer, "tests", rows, *answer.tests)
    if new:
        table = answer.table = model.predictions(fit, new, asked)
        add(answer, "predictions", table, table)
    return answer
