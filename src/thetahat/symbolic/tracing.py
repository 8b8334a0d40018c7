"""A Python function to a formula, by a call on symbols that take operators, NumPy's ufuncs and SymPy's functions."""

import inspect
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

from thetahat.errors import DataError
from thetahat.symbolic import functions as f
from thetahat.symbolic import special
from thetahat.symbolic.expr import Expr, equal, lift, symbol, where
from thetahat.symbolic.parse import FUNCTIONS

_ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    "absolute": abs,
    "add": operator.add,
    "arctan": f.atan,
    "arctan2": lambda y, x: where(x < 0, where(y < 0, -f.pi, f.pi), 0) + f.atan(y / x),
    "betaln": special.log_beta,
    "binom": FUNCTIONS["binomial"],
    "bitwise_and": lambda a, b: where(a, b, 0),
    "bitwise_or": lambda a, b: where(a, 1, b),
    "cbrt": lambda a: f.sign(a) * abs(a) ** (lift(1) / 3),
    "clip": lambda a, low, high: f.minimum(f.maximum(a, low), high),
    "divide": operator.truediv,
    "equal": equal,
    "fabs": abs,
    "gammaln": special.lgamma,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "hypot": lambda a, b: f.sqrt(a * a + b * b),
    "less": operator.lt,
    "less_equal": operator.le,
    "log2": lambda a: f.log(a) / f.log(2),
    "log_ndtr": special.log_ndtr,
    "logaddexp": lambda a, b: f.log(f.exp(a) + f.exp(b)),
    "maximum": f.maximum,
    "minimum": f.minimum,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": lift,
    "power": operator.pow,
    "reciprocal": lambda a: 1 / a,
    "square": lambda a: a * a,
    "subtract": operator.sub,
    "where": where,
    "xlog1py": lambda a, b: a * f.log1p(b),
    "xlogy": lambda a, b: a * f.log(b),
}


def as_formula(value: Any) -> Expr:
    """A number, a SymPy expression, or what a traced function computed, as a formula."""
    if isinstance(value, Traced):
        return value.formula
    if hasattr(value, "free_symbols"):
        from thetahat.symbolic.sympy_bridge import from_sympy

        return from_sympy(value)
    if not isinstance(value, numbers.Real):
        raise DataError(f"A formula is made of single numbers and symbols, not {type(value).__name__} values.")
    return lift(value)  # type: ignore[arg-type]


def _apply(name: str, *args: Any) -> "Traced":
    if name not in _ARRAY_FUNCTIONS:
        raise DataError(f"A formula cannot use {name}. It can use: {', '.join(FUNCTIONS)}, where.")
    return Traced(lift(_ARRAY_FUNCTIONS[name](*map(as_formula, args))))


def _method(name: str, reflected: bool = False) -> Callable[..., "Traced"]:
    return lambda *args: _apply(name, *(args[::-1] if reflected else args))


class Traced:
    """A formula that passes for a NumPy array."""

    def __init__(self, formula: Expr) -> None:
        self.formula = formula

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", True)
    __pow__, __rpow__ = _method("power"), _method("power", True)
    __neg__, __pos__, __abs__ = _method("negative"), _method("positive"), _method("absolute")
    __lt__, __le__, __gt__, __ge__ = map(_method, ("less", "less_equal", "greater", "greater_equal"))
    __and__, __or__ = _method("bitwise_and"), _method("bitwise_or")
    __eq__ = _method("equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __ne__(self, other: object) -> "Traced":  # type: ignore[override]
        return _apply("where", self == other, 0, 1)

    def __bool__(self) -> bool:
        raise TypeError("`if` cannot test a symbol; use numpy.where(condition, a, b)")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any) -> "Traced":
        plain = (arg.item() if getattr(arg, "shape", None) == () else arg for arg in args)
        return _apply(ufunc.__name__ if method == "__call__" else method, *plain)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> "Traced":
        return _apply(function.__name__, *args)

    def _sympy_(self) -> Any:
        from thetahat.symbolic.sympy_bridge import to_sympy

        return to_sympy(self.formula)


def trace(function: Callable[..., Any], names: Sequence[str]) -> Expr:
    """The formula that function(x, name=...) computes."""
    first, others = Traced(symbol("x")), {name: Traced(symbol(name)) for name in names}
    try:
        inspect.signature(function).bind(first, **others)
    except TypeError as error:
        raise DataError(f"The function must take the arguments ({', '.join(['x', *names])}): {error}.") from None
    try:
        return as_formula(function(first, **others))
    except (TypeError, AttributeError) as error:
        raise DataError(
            f"The function is called once, on symbols, and failed there: {error}. Write it with operators and with "
            f"the functions of either NumPy or SymPy, not those of math or scipy.stats. For any other log-likelihood "
            f"use th.maximize."
        ) from error
