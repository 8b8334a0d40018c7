"""The arithmetic inside a term, such as `log(x + 1)`, as a syntax tree that is only ever walked."""

from __future__ import annotations

import ast
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from thetahat.errors import DataError, unknown

ELEMENTWISE = (
    *("abs", "sqrt", "square", "cbrt", "power", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sign"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arctanh"),
    *("floor", "ceil", "minimum", "maximum", "clip", "where"),
)
LEARNING = ("center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc")
_FUNCTIONS = ("C", "I", "Q", "Censored", *LEARNING, *ELEMENTWISE)

# What to write for a function of R's, or of another library's. {0} and {1} are its arguments.
_ELSEWHERE = {
    name: advice
    for names, advice in {
        "factor as.factor as.character": "Write C({0}) to take a column as labels.",
        "ordered as.ordered": "Write C({0}, Poly) for the contrasts of an ordered factor.",
        "relevel": "Write C({0}, Treatment({1})) to choose the reference level.",
        "interaction": "Write {0}:{1}.",
        "as.numeric as.integer as.double": "Numbers are used as they are, and labels are compared: I({0} == 'yes').",
        "Surv": "For right-censored times put {0} alone on the left, and give {1} in event=.",
        "offset": "An offset is not a term here. Take it out of the formula, and give {0} in offset=.",
        "cbind": "For a binomial put {0} alone on the left, and give a column of successes plus failures in trials=.",
        "ns": "The natural cubic spline is cr({0}, df=...), whose df counts the intercept, so it is one more.",
        "s te lo rcs pspline": "The splines are cr({0}, df=5) and bs({0}, df=5), which have no penalty.",
        "mean sd std": "Write center({0}) or scale({0}), which predictions repeat.",
        "ifelse": "Write where(condition, value if so, value if not).",
        "ln": "The natural logarithm is log({0}).",
        "pmax max": "The greater of two values in each row is maximum({0}, {1}).",
        "pmin min": "The lesser of two values in each row is minimum({0}, {1}).",
        "asin": "Write arcsin({0}).",
        "acos": "Write arccos({0}).",
        "atan": "Write arctan({0}).",
        "asinh": "Write arcsinh({0}).",
        "atanh": "Write arctanh({0}).",
        "ceiling": "Write ceil({0}).",
        "c": "Write C({0}) for a factor, and [1, 2] for a list.",
    }.items()
    for name in names.split()
}
_SURV_OF_THREE = (
    "For times (start, stop, event) put stop alone on the left, give the event in event=, and truncate below at start. "
    "For an interval write Censored(lower, upper)."
)

QUOTED = r"""`[^`]*`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
NUMBER = r"(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])"
_WORD = re.compile(rf"{QUOTED}|(?P<number>{NUMBER})|[\w.]+|[\^−]", re.DOTALL)
_SPELLINGS = {"^": "**", "−": "-", "True": "True", "False": "False", "None": "None", "TRUE": "True", "FALSE": "False"}
_LONGEST = 1000  # characters

Result = TypeVar("Result")


@functools.lru_cache(maxsize=1024)
def tree(text: str) -> ast.expr:
    """A name in the tree is as typed, with its dots or backticks, and `^` has become a power."""
    if len(text) > _LONGEST:
        raise DataError(f"A term of a formula may have at most {_LONGEST} characters. Compute it as a column.")
    names: dict[str, str] = {}

    def hidden(word: re.Match[str]) -> str:
        """Python's parser would refuse a name that is a keyword, and would respell one such as µg."""
        if word["number"] or word[0][0] in "'\"":
            return word[0]
        if word[0] in _SPELLINGS:
            return _SPELLINGS[word[0]]
        placeholder = f"n{len(names)}"
        names[placeholder] = word[0]
        return f" {placeholder} "

    try:
        root = ast.parse(" ".join(_WORD.sub(hidden, text).strip().splitlines()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise DataError(
            f"Cannot read {text!r} in the formula. Check its brackets, write & and | for 'and' and 'or', and put an "
            f"awkward name in backticks."
        ) from None
    for node in ast.walk(root):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.Attribute):
            node.attr = names.get(node.attr, node.attr)
        elif isinstance(node, ast.keyword) and node.arg:
            node.arg = names.get(node.arg, node.arg)
    return root


def checked(text: str) -> str:
    """The expression in its standard spelling, which names its coefficients, once its functions are known to exist."""
    root = tree(text)
    try:
        for node in _computed(root):
            if isinstance(node, ast.Call):
                _check_function(node)
            elif isinstance(node, ast.Compare):
                _check_comparison(node, text)
        return ast.unparse(root)
    except RecursionError:
        raise DataError(f"The term {text[:50]!r}... is too deeply nested. Compute it as a column.") from None


def _computed(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that have a value in each row, which leaves out functions' names and options."""
    yield node
    if not isinstance(node, ast.Call):
        children = list(ast.iter_child_nodes(node))
    elif function_name(node) in ("C", *LEARNING):
        children = [*node.args[:1]]
    else:
        children = [*node.args]
    for child in children:
        yield from _computed(child)


def _check_function(call: ast.Call) -> None:
    name = function_name(call)
    if name in _FUNCTIONS:
        return
    if name not in _ELSEWHERE:
        raise unknown("function", ast.unparse(call.func), _FUNCTIONS)
    arguments = [ast.unparse(one) for one in (*call.args, *(keyword.value for keyword in call.keywords))]
    advice = _SURV_OF_THREE if name == "Surv" and len(arguments) > 2 else _ELSEWHERE[name]
    raise DataError(f"A formula has no function {name!r}. {advice.format(*arguments, '...', '...')}")


def _check_comparison(comparison: ast.Compare, text: str) -> None:
    """Python reads `x > 1 & flag` as x > (1 & flag), and R as (x > 1) & flag."""
    for side in (comparison.left, *comparison.comparators):
        is_logic = isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr)
        in_brackets = comparison.col_offset != side.col_offset and comparison.end_col_offset != side.end_col_offset
        if (is_logic and not in_brackets) or len(comparison.ops) > 1:
            raise DataError(f"In {text!r}, put each comparison in brackets, as in (x > 1) & (x < 5).")


def function_name(call: ast.Call) -> str:
    name = call.func.id if isinstance(call.func, ast.Name) else ""
    plain = name.removeprefix("np.")
    return plain if plain in ELEMENTWISE else name


def column_name(node: ast.AST) -> str | None:
    """The name of the column that a node is, if it is one."""
    match node:
        case ast.Name(name) if name != "np.pi":
            return name.strip("`")
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name
    return None


def sources(root: ast.expr) -> list[tuple[str, bool]]:
    """The columns that an expression reads, and whether as labels."""
    labelled = [call.args[0] for call in calls(root, ("C",))]
    return [(name, node in labelled) for node in _computed(root) if (name := column_name(node)) is not None]


def compared_with_text(root: ast.expr) -> set[str]:
    """The columns that an expression takes as labels by testing them, as in I(cured == 'no')."""
    names = set()
    for node in _computed(root):
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [ast.Constant(str())]) if name := column_name(left):
                names.add(name)
    return names


def is_condition(root: ast.expr) -> bool:
    """Whether an expression is true or false in each row."""
    match root:
        case ast.Call(ast.Name("I"), [inner]):
            return is_condition(inner)
        case ast.Compare() | ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(op=ast.Invert()):
            return True
    return False


def calls(root: ast.expr, names: tuple[str, ...]) -> list[ast.Call]:
    """Those of the named functions that have an argument, outermost first."""
    return [
        node for node in _computed(root) if isinstance(node, ast.Call) and function_name(node) in names and node.args
    ]


def with_options(make: Callable[..., Result], call: ast.Call, skip: int = 0) -> Result:
    """`make` given the call's arguments after the first `skip`, which must be written out as constants."""
    signature = inspect.signature(make)
    try:
        values = [ast.literal_eval(one) for one in call.args[skip:]]
        named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        signature.bind(*values, **named)
    except (ValueError, TypeError):
        options = ", ".join(signature.parameters) or "none"
        raise DataError(
            f"Cannot read the options of {ast.unparse(call)}. Each is a number, quoted text, True, False or a list "
            f"in square brackets, and those of {function_name(call)} are: {options}."
        ) from None
    return make(*values, **named)
