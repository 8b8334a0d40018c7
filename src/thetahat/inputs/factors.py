"""The values of a formula's factors, such as `log(x)` and `C(site)`.

formulaic would run such text as Python. Here it is walked as a syntax tree, and only the listed functions are called.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import DataError, ThetahatError, some, unknown
from thetahat.inputs.columns import Censored
from thetahat.inputs.frames import Frame, Labels, as_labels

_ELEMENTWISE = (
    *("abs", "sqrt", "square", "cbrt", "power", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sign"),
    *("sin", "cos", "tan", "arctan", "tanh", "arcsinh", "floor", "ceil", "minimum", "maximum", "clip", "where"),
)
_ARITY = {"clip": 3, "where": 3}
_STATEFUL = ("center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc")
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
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
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`([^`]*)`""")
_LONGEST = 1000  # characters in a factor
_MOST_BASIS = 100  # columns of a polynomial, a spline, or contrasts other than Treatment


@dataclass(frozen=True)
class Coded:
    """What `C` gives: labels, and how to code them."""

    labels: Labels
    contrasts: Any = None
    levels: list[Any] | None = None


class Transform(NamedTuple):
    """A call that learns from the data, such as scale(x). `key` is that of its state."""

    name: str
    key: str
    argument: str
    has_options: bool


@functools.lru_cache(maxsize=1024)
def _tree(text: str) -> ast.expr:
    """The syntax tree, in which a name in backticks is Q("name")."""
    if len(text) > _LONGEST:
        raise DataError(f"A term of a formula may have at most {_LONGEST} characters. Compute it as a column.")
    try:
        return ast.parse(_QUOTED.sub(lambda m: m[0] if m[1] is None else f"Q({m[1]!r})", text), mode="eval").body
    except SyntaxError as error:
        raise DataError(f"Cannot read {text!r} in the formula: {error.msg}.") from None


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _column(node: ast.AST) -> str | None:
    """The name of the column that a node is."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name
    return None


def _sources(node: ast.AST, labelled: bool = False) -> list[tuple[str, bool]]:
    if (name := _column(node)) is not None:
        return [(name, labelled)]
    if isinstance(node, ast.Call) and _dotted(node.func) == "C":
        return _sources(node.args[0], True) if node.args else []
    children = [*node.args, *node.keywords] if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return [] if isinstance(node, ast.Attribute) else [source for child in children for source in _sources(child)]


def _contrasts(node: ast.expr) -> Any:
    """formulaic's contrasts, from such text as Sum, Treatment("b") or contr.treatment(base="b")."""
    from formulaic.transforms import TRANSFORMS

    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = _dotted(call.func)
    if name.removeprefix("contr.").capitalize() not in _CONTRASTS:
        raise unknown("contrasts", ast.unparse(call.func), _CONTRASTS)
    make = getattr(TRANSFORMS["contr"], name[6:]) if name.startswith("contr.") else TRANSFORMS[name.capitalize()]
    return make(*map(ast.literal_eval, call.args), **{str(k.arg): ast.literal_eval(k.value) for k in call.keywords})


@dataclass(eq=False)
class Factor:
    """A column's name, or an expression if `computed`. It learns from its first frame, and codes later ones alike."""

    text: str
    computed: bool
    states: dict[str, dict[str, Any]] = field(default_factory=dict)  # of the transforms, such as a spline's knots
    levels: list[Any] | None = None
    contrasts: Any = None
    suffixes: list[Any] | None = None  # for a factor of several columns of numbers
    learned: bool = False

    @property
    def sources(self) -> list[tuple[str, bool]]:
        """The columns that it reads, and whether as labels."""
        return _sources(_tree(self.text)) if self.computed else [(self.text, self.levels is not None)]

    @property
    def transforms(self) -> list[Transform]:
        return [
            Transform(name, ast.dump(node), ast.unparse(node.args[0]), bool(node.args[1:] or node.keywords))
            for node in (ast.walk(_tree(self.text)) if self.computed else ())
            if isinstance(node, ast.Call) and (name := _dotted(node.func)) in _STATEFUL and node.args
        ]

    def evaluate(self, frame: Frame) -> Any:
        """Numbers, `Labels`, `Coded`, `Censored`, or what a transform gives."""
        if not self.computed:
            return frame.get(self.text, self.levels is not None)
        try:
            with np.errstate(all="ignore"):
                return self._value(_tree(self.text), frame)
        except ThetahatError:
            raise
        except (TypeError, ValueError, ArithmeticError, LookupError, AttributeError, RecursionError) as error:
            raise DataError(f"Cannot compute {self.text!r}: {error}") from None

    def _number(self, node: ast.expr, frame: Frame) -> Any:
        value = self._value(node, frame)
        if isinstance(value, Labels | Coded | str):
            raise DataError(f"In {self.text!r}, {ast.unparse(node)} holds labels where numbers are needed.")
        return np.asarray(value, dtype=float)

    def _value(self, node: ast.expr, frame: Frame) -> Any:
        if (name := _column(node)) is not None:
            return frame.get(name)
        match node:
            case ast.Constant(int(value) | float(value) | str(value)):
                return value
            case ast.Attribute(ast.Name("np"), "pi"):
                return np.pi
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._number(operand, frame))
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as test], [ast.Constant(wanted)]) if isinstance(
                labels := self._value(left, frame), Labels
            ):
                if not self.learned and wanted not in labels.levels:
                    raise unknown(f"level of {ast.unparse(left)},", wanted, labels.levels)
                holds = [float((level == wanted) == isinstance(test, ast.Eq)) for level in labels.levels]
                return np.array([*holds, np.nan])[labels.codes]
            case ast.BinOp(left, binary, right) | ast.Compare(left, [binary], [right]) if type(binary) in _OPERATORS:
                return _OPERATORS[type(binary)](self._number(left, frame), self._number(right, frame))
            case ast.Call():
                return self._call(node, frame)
        raise DataError(f"A formula cannot use {ast.unparse(node)!r}. Compute it as a column of the data.")

    def _call(self, node: ast.Call, frame: Frame) -> Any:
        name, args, keywords = _dotted(node.func), node.args, {str(k.arg): k.value for k in node.keywords}
        plain = name.removeprefix("np.")
        if plain in _ELEMENTWISE:
            function = getattr(np, plain)
            if len(args) != (count := _ARITY.get(plain) or function.nin) or keywords:  # one more would be written to
                raise DataError(f"{name} takes {count} plain argument(s), in {self.text!r}.")
            return function(*(self._number(arg, frame) for arg in args))
        if name == "I" and len(args) == 1:
            return self._value(args[0], frame)
        if name == "Censored":
            return Censored(*(self._number(arg, frame) for arg in args))
        if name == "C" and 1 <= len(args) <= 2 and keywords.keys() <= {"contrasts", "levels"}:
            source, coding = _column(args[0]), args[1] if len(args) == 2 else keywords.get("contrasts")
            labels = self._value(args[0], frame) if source is None else frame.get(source, True)
            if not isinstance(labels, Labels):
                labels = as_labels(labels, frame.MOST_LEVELS, f"{self.text} has over {frame.MOST_LEVELS:,} levels.")
            levels = list(ast.literal_eval(keywords["levels"])) if "levels" in keywords else None
            return Coded(labels, None if coding is None else _contrasts(coding), levels)
        if name in _STATEFUL and args and not any(key.startswith("_") for key in keywords):
            from formulaic.transforms import TRANSFORMS

            rest, options = list(map(ast.literal_eval, args[1:])), {k: ast.literal_eval(v) for k, v in keywords.items()}
            sizes = [*rest, options.get("df"), options.get("degree")] if name not in _STATEFUL[:3] else []
            if any(isinstance(size, int | float) and size > _MOST_BASIS for size in sizes):
                raise DataError(f"{self.text!r} asks for more than {_MOST_BASIS} columns, which is the limit.")
            state = self.states.setdefault(ast.dump(node), {})
            return TRANSFORMS[name](self._number(args[0], frame), *rest, _state=state, **options)
        raise unknown("function", ast.unparse(node.func), ("C", "I", "Q", "Censored", *_STATEFUL, *_ELEMENTWISE))

    def read(self, frame: Frame) -> np.ndarray:
        """For the frame's complete rows: the numbers of the levels, or a (columns, rows) table of finite numbers."""
        value = self.evaluate(frame)
        if isinstance(value, Labels | Coded):
            result = self._codes(value if isinstance(value, Coded) else Coded(value), frame)
        else:
            result = self._table(value, frame)
        self.learned = True
        return result

    def _codes(self, coded: Coded, frame: Frame) -> np.ndarray:
        from formulaic.transforms.contrasts import TreatmentContrasts

        labels = coded.labels
        if self.levels is None:
            if self.learned:
                raise DataError(f"{self.text!r} held numbers when the model was fitted, but here it holds labels.")
            self.levels, self.contrasts = coded.levels or labels.seen().levels, coded.contrasts or TreatmentContrasts()
            if not isinstance(self.contrasts, TreatmentContrasts) and len(self.levels) > _MOST_BASIS:
                raise DataError(f"These contrasts take at most {_MOST_BASIS} levels, in {self.text!r}. Use Treatment.")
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

    def _table(self, value: Any, frame: Frame) -> np.ndarray:
        names = getattr(getattr(value, "__formulaic_metadata__", None), "column_names", None)
        value = getattr(value, "__wrapped__", value)
        if isinstance(value, dict):
            names, value = list(value), np.transpose(list(value.values()))
        if not isinstance(value, np.ndarray) or not value.ndim:
            raise DataError(f"{self.text!r} is not a column of numbers, so it cannot be a term.")
        table = np.asarray(value.T, dtype=float).reshape(-1, len(value))
        self.suffixes = None if value.ndim == 1 else list(names or range(len(table)))
        if not np.isfinite(table).all():
            index = int(np.isfinite(table).all(axis=0).argmin())
            what = "infinite" if np.isinf(table[:, index]).any() else "undefined"
            raise DataError(
                f"{self.text} is {what} in row {frame.number(index)}. Remove the row or change the term.",
                frame.number(index),
            )
        return table
