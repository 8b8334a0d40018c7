"""Text to a formula. The text is read as arithmetic and is never run."""

import ast
import inspect
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from typing import Any

from thetahat.errors import DataError, unknown
from thetahat.symbolic import functions as f
from thetahat.symbolic import special
from thetahat.symbolic.expr import CONSTANT, Expr, Operand, equal, lift, symbol, where

LONGEST = 2000  # characters
DEEPEST = 60  # operations inside one another
MOST_OPERATORS = 200
LARGEST_EXPONENT = 1000  # of a numerical power; powers of powers multiply

FUNCTIONS: dict[str, Callable[..., Operand]] = {
    "abs": lambda a: abs(a),
    "atan": lambda a: f.atan(a),
    "beta": lambda a, b: f.exp(special.log_beta(a, b)),
    "binomial": lambda n, k: f.exp(special.log_choose(n, k)),
    "cos": lambda a: f.cos(a),
    "cosh": lambda a: (f.exp(a) + f.exp(-a)) / 2,
    "erf": lambda a: 2 * special.ndtr(a * f.sqrt(2)) - 1,
    "erfc": lambda a: 2 * special.ndtr(-a * f.sqrt(2)),
    "exp": lambda a: f.exp(a),
    "expit": lambda a: f.expit(a),
    "expm1": lambda a: f.expm1(a),
    "factorial": lambda a: special.gamma(a + 1),
    "gamma": special.gamma,
    "lgamma": lambda a: special.lgamma(a),
    "ln": lambda a: f.log(a),
    "log": lambda a: f.log(a),
    "log10": lambda a: f.log(a) / f.log(10),
    "log1p": lambda a: f.log1p(a),
    "loggamma": lambda a: special.lgamma(a),
    "max": f.maximum,
    "min": f.minimum,
    "ndtr": lambda a: special.ndtr(a),
    "sign": lambda a: f.sign(a),
    "sin": lambda a: f.sin(a),
    "sinh": lambda a: (f.expm1(a) - f.expm1(-a)) / 2,
    "sqrt": lambda a: f.sqrt(a),
    "tan": lambda a: f.sin(a) / f.cos(a),
    "tanh": lambda a: 2 * f.expit(2 * a) - 1,
}
_CONSTANTS = {"pi": f.pi, "e": f.exp(1), "inf": lift(math.inf)}
_BINARY = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_COMPARISONS: dict[type, Callable[..., Expr]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: equal,
}
_WORD = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|`(?P<quoted>[^`]*)`|(?P<name>[^\W\d]\w*)")


def _raised(base: Expr, exponent: Expr) -> Expr:
    """Whole powers are multiplied out in steps, so that a negative base works in compiled code too."""
    if exponent.op is CONSTANT and abs(exponent.value) > 64 and exponent.value % 1 == 0:
        many, rest = divmod(int(exponent.value), 32)
        return (base**32) ** many * base**rest if many > 0 else 1 / _raised(base, -exponent)
    return base**exponent


class _Reader:
    def __init__(self, text: str, names: Collection[str], functions: Mapping[str, Callable[..., Operand]]) -> None:
        self.text, self.names, self.functions = text, names, functions
        self.words: list[re.Match[str]] = []
        self.terms = 0

    def refuse(self, why: str) -> DataError:
        return DataError(f"Cannot read the formula {self.text!r}: {why}.")

    def hide(self, word: re.Match[str]) -> str:
        """Python's parser sees only placeholders, so a name may be a keyword (lambda) or any text in backticks."""
        self.words.append(word)
        return f" w{len(self.words) - 1} "

    def word(self, tree: ast.Name) -> str:
        match = self.words[int(tree.id[1:])]
        return match[match.lastgroup or 0]

    def leaf(self, tree: ast.Name) -> Expr:
        word = self.word(tree)
        if self.words[int(tree.id[1:])].lastgroup == "number":
            if math.isinf(float(word)):
                raise self.refuse("a number is too large; write inf for infinity")
            return lift(Fraction(word) if len(word) < 40 and 1e-30 < float(word) < 1e30 else float(word))
        if word in self.names:
            return symbol(word)
        if word in _CONSTANTS:
            return _CONSTANTS[word]
        raise unknown(f"name in {self.text!r}:", word, [*self.names, *_CONSTANTS])

    def call(self, name: str, args: list[ast.expr], depth: int, power: float) -> Expr:
        if name == "where":
            match args:
                case [ast.Compare(left, [op], [right]), a, b] if type(op) in _COMPARISONS:
                    u, v, yes, no = (self.read(part, depth, power) for part in (left, right, a, b))
                    return where(_COMPARISONS[type(op)](u, v), yes, no)
            raise self.refuse("write where(a < b, value if so, value if not)")
        if name not in self.functions:
            raise unknown(f"function in {self.text!r}:", name, [*self.functions, "where"])
        try:
            inspect.signature(self.functions[name]).bind(*args)
        except TypeError:
            raise self.refuse(f"{name} does not take {len(args)} arguments") from None
        return lift(self.functions[name](*(self.read(arg, depth, power) for arg in args)))

    def chain(self, tree: Any, depth: int, power: float) -> Expr:
        """a + b - c ..., which Python's parser nests to the left although the text is flat."""
        steps = []
        while isinstance(tree, ast.BinOp) and type(tree.op) in _BINARY:
            steps.append(tree)
            tree = tree.left
        if (terms := self.terms + len(steps)) > MOST_OPERATORS:
            raise self.refuse(f"it has more than {MOST_OPERATORS} of the operators + - * /")
        self.terms, result = terms, self.read(tree, depth, power)
        for step in reversed(steps):
            result = _BINARY[type(step.op)](result, self.read(step.right, depth, power))
        return result

    def read(self, tree: Any, depth: int = 0, power: float = 1) -> Expr:
        """`power` is the product of the numerical exponents that this part is raised to."""
        if (depth := depth + 1) > DEEPEST:
            raise self.refuse(f"it nests more than {DEEPEST} operations deep")
        match tree:
            case ast.Name():
                return self.leaf(tree)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
                return self.read(operand, depth, power) * (-1 if isinstance(op, ast.USub) else 1)
            case ast.BinOp(left, ast.Pow(), right):
                exponent = self.read(right, depth)
                power *= max(1, abs(exponent.value)) if exponent.op is CONSTANT else 1
                if power > LARGEST_EXPONENT:
                    raise self.refuse(f"an exponent is above the limit of {LARGEST_EXPONENT}")
                return _raised(self.read(left, depth, power), exponent)
            case ast.BinOp(_, op, _) if type(op) in _BINARY:
                return self.chain(tree, depth, power)
            case ast.Call(ast.Name() as function, args, []):
                return self.call(self.word(function), args, depth, power)
        raise self.refuse("only numbers, names, + - * / ** and functions such as exp(...) are allowed")


def parse(text: str, names: Collection[str], functions: Mapping[str, Callable[..., Operand]] | None = None) -> Expr:
    """The formula that `text` writes in the symbols `names`. `functions` adds to, or replaces, the usual ones."""
    if not isinstance(text, str):
        raise DataError(f"A formula must be text, not {type(text).__name__}.")
    if len(text) > LONGEST:
        raise DataError(f"The formula has {len(text):,} characters; the limit is {LONGEST:,}.")
    reader = _Reader(text, names, FUNCTIONS | dict(functions or {}))
    hidden = " ".join(_WORD.sub(reader.hide, text).replace("^", "**").replace("−", "-").split())
    if stray := re.search(r"[^w\d\s()+\-*/,<>=]", hidden):
        raise reader.refuse(f"{stray[0]!r} is not arithmetic")
    try:
        tree = ast.parse(hidden, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise reader.refuse("check its brackets and their nesting, and write every product with *") from None
    return reader.read(tree)
