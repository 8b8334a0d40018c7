"""The values of a formula's factors, such as `log(x)` and `C(site)`, on a frame."""

from __future__ import annotations

import ast
import contextlib
import datetime
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import DataError, ThetahatError, some, unknown
from thetahat.inputs.columns import Censored, Meaning, measured
from thetahat.inputs.containers import categories_of
from thetahat.inputs.formulas import expressions, splines, transforms
from thetahat.inputs.formulas.contrasts import Contrasts, Treatment, read_contrasts
from thetahat.inputs.formulas.expressions import ELEMENTWISE, LEARNING, column_name, function_name, tree
from thetahat.inputs.formulas.transforms import MOST_BASIS, Basis, State, Transform, Weighted
from thetahat.inputs.frames import Frame
from thetahat.inputs.labels import Labels, as_labels, refuse_measurements

_YEARS = range(1000, 3000)
_ARITY = {"clip": 3, "where": 3}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_TRANSFORMS: dict[str, Callable[..., Transform]] = {
    "center": transforms.center,
    "scale": transforms.Scale,
    "standardize": transforms.standardize,
    "poly": transforms.Polynomial,
    "bs": splines.BSpline,
    "cr": splines.NaturalSpline,
    "cs": splines.NaturalSpline,
    "cc": splines.CyclicSpline,
}


@dataclass(frozen=True)
class Coded:
    """What `C` gives: labels, and the order of their levels if it was given."""

    labels: Labels
    levels: list[Any] | None = None


Value = np.ndarray | float | str | Labels | Coded | Censored | Basis


class Learner(NamedTuple):
    """A call that learns from the data, such as scale(x). Its text is the key of its state."""

    text: str
    transform: Transform
    argument: str

    @classmethod
    def of(cls, call: ast.Call) -> Learner:
        text = ast.unparse(call)
        with _computing(text):
            transform = expressions.with_options(_TRANSFORMS[function_name(call)], call, skip=1)
        return cls(text, transform, ast.unparse(call.args[0]))

    def learn(self, x: np.ndarray, weights: np.ndarray | None) -> State:
        with _computing(self.text):
            if x.ndim != 1 and not (x.ndim == 2 and isinstance(self.transform, transforms.Scale)):
                raise ValueError("it takes one column.")
            x, weights = usable(x, weights)
            if not len(weights):
                raise ValueError(f"{self.argument} is undefined or infinite in every row.")
            return self.transform.learn(x, weights)


def usable(x: np.ndarray, weights: np.ndarray | None) -> Weighted:
    """The rows that a transform learns from. The others are left out or refused later, by their number."""
    weights = np.ones(x.shape[-1]) if weights is None else weights
    kept = np.isfinite(np.atleast_2d(x)).all(axis=0) & np.isfinite(weights) & (weights > 0)
    return (x, weights) if kept.all() else (x[..., kept], weights[kept])


@contextlib.contextmanager
def _computing(text: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except ThetahatError:
        raise
    except (TypeError, ValueError, ArithmeticError, RecursionError) as error:
        raise DataError(f"Cannot compute {text}: {error}") from None


@dataclass(eq=False)
class Factor:
    """A column's name, or an expression if `computed`. It learns from its first frame, and codes later ones alike.

    Its fields are plain data, and are all that it needs for that.
    """

    text: str
    computed: bool
    states: dict[str, State] = field(default_factory=dict)  # of the transforms, such as a spline's knots
    levels: list[Any] | None = None
    suffixes: list[int] | None = None  # for a factor of several columns of numbers
    spans_intercept: bool = False  # whether those columns sum to 1
    learned: bool = False

    @property
    def sources(self) -> list[tuple[str, bool]]:
        """The columns that it reads, and whether as labels."""
        return expressions.sources(tree(self.text)) if self.computed else [(self.text, self.levels is not None)]

    @property
    def learners(self) -> list[Learner]:
        return list(map(Learner.of, expressions.calls(tree(self.text), LEARNING))) if self.computed else []

    @property
    def contrasts(self) -> Contrasts:
        for call in expressions.calls(tree(self.text), ("C",))[:1] if self.computed else ():
            for node in (*call.args[1:], *(one.value for one in call.keywords if one.arg == "contrasts")):
                return read_contrasts(node)
        return Treatment()

    def evaluate(self, frame: Frame, weights: np.ndarray | None = None) -> Value:
        """In the rows that the frame shows, whose frequencies are `weights`."""
        if not self.computed:
            return frame.get(self.text, self.levels is not None)
        with _computing(self.text):
            return _Evaluation(self, frame, weights).value(tree(self.text))

    def column(self, role: str, frame: Frame, weights: np.ndarray | None = None) -> Any:
        """In the `role` of response or offset: a value for every row, which is missing where a source is."""
        value = self.evaluate(frame, weights)
        if isinstance(value, Coded):
            return value.labels
        if isinstance(value, Labels | Censored):
            return value
        if not self.computed:
            return frame.raw(self.text)
        if isinstance(value, Basis | str) or np.ndim(value) > 1:
            raise DataError(f"The {role} {self.text} is not one column of numbers.")
        missing = frame.missing(self.sources)
        if (undefined := np.isnan(value) & ~missing).any():
            row = int(undefined.argmax())
            raise DataError(f"The {role} {self.text} is undefined in row {row}. Remove the row or change it.", row)
        return np.where(missing, np.nan, value) if missing.any() else np.broadcast_to(value, frame.size)

    def read(self, frame: Frame, weights: np.ndarray | None = None) -> np.ndarray:
        """As a covariate, in the complete rows: the codes of the levels, or a finite (columns, rows) table."""
        value = self.evaluate(frame, weights)
        if isinstance(value, Labels | Coded):
            result = self._codes(value if isinstance(value, Coded) else Coded(value), frame)
        else:
            result = self._table(value, frame)
        self.learned = True
        return result

    def _codes(self, coded: Coded, frame: Frame) -> np.ndarray:
        labels = coded.labels
        if self.levels is None:
            if self.learned:
                raise DataError(f"{self.text!r} held numbers when the model was fitted, but here it holds labels.")
            self.levels = coded.levels or labels.seen().levels
            if not self.computed and categories_of(frame.raw(self.text)) is None:
                refuse_measurements(self.text, self.levels)
            if not isinstance(self.contrasts, Treatment) and len(self.levels) > MOST_BASIS:
                raise DataError(f"These contrasts take at most {MOST_BASIS} levels, in {self.text!r}. Use Treatment.")
        places = {level: j for j, level in enumerate(self.levels)}
        codes = np.array([*(places.get(level, -1) for level in labels.levels), -1], dtype=np.int32)[labels.codes]
        if codes.min() < 0:
            index = int(codes.argmin())
            known = some([*map(repr, self.levels)], 10)
            raise DataError(
                f"Row {frame.number(index)} has the unseen level {[*labels.levels, np.nan][labels.codes[index]]!r} of "
                f"{self.text}, for which there is no coefficient. The levels are: {known}.",
                row=frame.number(index),
            )
        return codes

    def _table(self, value: Value, frame: Frame) -> np.ndarray:
        if isinstance(value, np.ndarray) and value.ndim == 2:  # arithmetic on a basis
            value = Basis(value)
        if isinstance(value, Basis):
            table = value.table
            self.suffixes = list(range(value.first_suffix, value.first_suffix + len(table)))
            self.spans_intercept = value.spans_intercept
        elif isinstance(value, np.ndarray) and value.ndim == 1:
            table = np.asarray(value, dtype=float)[None]
        else:
            raise DataError(f"{self.text!r} is not a column of numbers, so it cannot be a term.")
        if not np.isfinite(table).all():
            index = int(np.isfinite(table).all(axis=0).argmin())
            what = "infinite" if np.isinf(table[:, index]).any() else "undefined"
            raise DataError(
                f"{self.text} is {what} in row {frame.number(index)}. Remove the row or change the term.",
                frame.number(index),
            )
        return table

    def column_names(self, reduced: bool) -> list[str]:
        """Of its columns; if `reduced`, of those that are left beside an intercept."""
        if self.levels is None and self.suffixes is None:
            return [self.text]
        suffixes: list[Any] = (self.suffixes or [])[reduced:]
        if self.levels is not None:
            with _computing(self.text):
                contrasted = self.contrasts.suffixes(self.levels)
            suffixes = contrasted if reduced else self.levels
        return [f"{self.text}[{suffix}]" for suffix in suffixes]


def offset_column(text: str, frame: Frame) -> Any:
    """The offset in every row of the frame."""
    values = offset_factor(text, frame.names).column("offset", frame)
    if isinstance(values, Labels | Censored):
        raise DataError(f"The offset must be numbers, and {text} is not.")
    return values


def offset_factor(text: str, columns: Collection[str]) -> Factor:
    """An offset given as text: one of the columns, or else arithmetic on them, such as log(exposure)."""
    if text in columns:
        return Factor(text, False)
    if not re.search(r"[-+*/^(`~]", text):
        raise unknown("column", text, columns)
    factor = Factor(expressions.checked(text.strip().removeprefix("~")), True)
    if learners := factor.learners:
        raise DataError(f"An offset is known beforehand, so it cannot use {learners[0].text}. Compute it as a column.")
    return factor


@dataclass(frozen=True)
class _Evaluation:
    """A walk over a factor's syntax tree, which calls only the listed functions."""

    factor: Factor
    frame: Frame
    weights: np.ndarray | None

    def number(self, node: ast.expr) -> np.ndarray:
        value = self.value(node)
        if isinstance(value, Labels | Coded | str):
            raise DataError(f"In {self.factor.text!r}, {ast.unparse(node)} holds labels where numbers are needed.")
        return np.asarray(value.table if isinstance(value, Basis) else value, dtype=float)

    def value(self, node: ast.expr) -> Value:
        if (name := column_name(node)) is not None:
            return self.frame.get(name)
        match node:
            case ast.Constant(int(value) | float(value) | str(value)):
                return value
            case ast.Name("np.pi"):
                return np.pi
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.number(operand))
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as test], [ast.Constant(wanted)]) if isinstance(
                labels := self._compared(left, wanted), Labels
            ):
                if not self.factor.learned and wanted not in labels.levels:
                    raise unknown(f"level of {ast.unparse(left)},", wanted, labels.levels)
                holds = [float((level == wanted) == isinstance(test, ast.Eq)) for level in labels.levels]
                return np.array([*holds, np.nan])[labels.codes]
            case ast.BinOp(left, binary, right) | ast.Compare(left, [binary], [right]) if type(binary) in _OPERATORS:
                return _OPERATORS[type(binary)](self._operand(left, right, binary), self._operand(right, left, binary))
            case ast.Call():
                return self._call(node)
        raise DataError(f"A formula cannot use {ast.unparse(node)!r}. Compute it as a column of the data.")

    def _compared(self, node: ast.expr, wanted: object) -> Value:
        """One side of a test for equality. As floats, whole numbers past 2**53 would merge."""
        is_huge = isinstance(wanted, int) and abs(wanted) >= 2**53
        return self.frame.get(name, True) if is_huge and (name := column_name(node)) else self.value(node)

    def _operand(self, node: ast.expr, other: ast.expr, operator: ast.AST) -> np.ndarray:
        """Beside a column of dates, quoted text is a date, and a year is not."""
        if not isinstance(node, ast.Constant) or (name := column_name(other)) is None:
            return self.number(node)
        self.frame.get(name)
        if (meaning := self.frame.meanings[name]) not in (Meaning.DATES, Meaning.MOMENTS):
            return self.number(node)
        zone = "T00:00Z" if meaning is Meaning.MOMENTS else ""
        if isinstance(node.value, str):
            with contextlib.suppress(ValueError):
                seconds, given = measured([datetime.datetime.fromisoformat(node.value)], name)
                if given is meaning:
                    return seconds[0]
        elif not (isinstance(operator, ast.cmpop | ast.Sub) and node.value in _YEARS):
            return self.number(node)
        raise DataError(
            f"In {self.factor.text!r}, {name} holds {meaning}, which count in seconds, and {node.value!r} is not one. "
            f"Write it like '2020-01-01{zone}'."
        )

    def _call(self, call: ast.Call) -> Value:
        name, args = function_name(call), call.args
        if name in ELEMENTWISE:
            function = getattr(np, name)
            count = _ARITY.get(name) or function.nin
            if len(args) != count or call.keywords:  # NumPy would write to one more
                raise DataError(f"{name} takes {count} plain argument(s), in {self.factor.text!r}.")
            return function(*map(self.number, args))
        if name == "I" and len(args) == 1 and not call.keywords:
            return self.value(args[0])
        if name == "Censored" and not call.keywords:
            return Censored(*map(self.number, args))
        if name == "C" and 1 <= len(args) <= 2 and {one.arg for one in call.keywords} <= {"contrasts", "levels"}:
            return self._coded(call)
        if name in LEARNING and args:
            return self._transformed(call)
        raise DataError(f"{name} does not take the arguments in {ast.unparse(call)}.")

    def _coded(self, call: ast.Call) -> Coded:
        source, most = column_name(call.args[0]), self.frame.MOST_LEVELS
        labels = self.value(call.args[0]) if source is None else self.frame.get(source, True)
        if not isinstance(labels, Labels):
            labels = as_labels(labels, most, f"{self.factor.text} has over {most:,} levels.")
        for keyword in call.keywords:
            if keyword.arg == "levels":
                if not isinstance(keyword.value, ast.List | ast.Tuple):
                    raise ValueError("write the levels as a list, such as ['low', 'high'].")
                return Coded(labels, list(ast.literal_eval(keyword.value)))
        return Coded(labels)

    def _transformed(self, call: ast.Call) -> np.ndarray | Basis:
        learner, x = Learner.of(call), self.number(call.args[0])
        states = self.factor.states
        if learner.text not in states and not self.factor.learned:
            states[learner.text] = learner.learn(x, self.weights)
        try:
            return learner.transform.apply(x, states[learner.text])
        except splines.BeyondBounds as error:
            row = self.frame.number(error.index)
            raise DataError(f"{learner.text} is undefined in row {row}: {error}", row) from None
