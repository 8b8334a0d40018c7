"""Formulas to and from SymPy. Importing this module imports SymPy."""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import sympy as sp

from thetahat.errors import DataError
from thetahat.symbolic import functions as f
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import CONSTANT, POLYNOMIAL, SYMBOL, Expr, equal, lift, symbol, where
from thetahat.symbolic.parse import FUNCTIONS

_LARGEST_EXACT = 10_000

_TO_SYMPY: dict[str, Callable[..., Any]] = {
    "abs": sp.Abs,
    "add": operator.add,
    "equal": sp.Eq,
    "euler_gamma": lambda: sp.EulerGamma,
    "expm1": lambda a: sp.exp(a) - 1,
    "i0e": lambda a: sp.besseli(0, a) * sp.exp(-a),
    "less": sp.Lt,
    "less_equal": sp.Le,
    "lgamma": sp.loggamma,
    "log1p": lambda a: sp.log(1 + a),
    "log_ndtr": lambda z: sp.log(sp.erfc(-z / sp.sqrt(2)) / 2),
    "mul": operator.mul,
    "ndtr": lambda z: sp.erfc(-z / sp.sqrt(2)) / 2,
    "ndtri": lambda q: sp.sqrt(2) * sp.erfinv(2 * q - 1),
    "neg": operator.neg,
    "pi": lambda: sp.pi,
    "pow": operator.pow,
    "recip": lambda a: 1 / a,
    "where": lambda test, a, b: sp.Piecewise((a, sp.Ne(test, 0) if isinstance(test, sp.Expr) else test), (b, True)),
    **{f"lgamma_{order + 1}": functools.partial(sp.polygamma, order) for order in range(5)},
    **{name: getattr(sp, name) for name in ("atan", "cos", "exp", "floor", "log", "sign", "sin", "sqrt")},
}


def number(value: float | Fraction) -> Any:
    """A number for SymPy: exact if it is short. SymPy would work out a power or factorial of a long one in full."""
    if not math.isfinite(value):
        return sp.Float(value)
    exact = value if isinstance(value, Fraction) else Fraction(repr(float(value)))
    if abs(exact) > _LARGEST_EXACT or exact.denominator > _LARGEST_EXACT**2:
        return sp.Float(float(value))
    return sp.Rational(exact.numerator, exact.denominator)


class Numerical(sp.Function):
    """A function with no printed form, such as a normalising integral. `formula` gives it in the symbols `names`."""

    is_real = True
    formula: Expr
    names: tuple[str, ...]

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def kind(label: str, formula: Expr, names: tuple[str, ...]) -> Any:
        return type(label, (Numerical,), {"formula": formula, "names": names})

    def fdiff(self, argindex: int = 1) -> Any:
        """The derivative of A by its second argument is called A_2."""
        label, _, by = type(self).__name__.partition("_")
        slope = derivative(self.formula, self.names[argindex - 1])
        return self.kind(f"{label}_{by}{argindex}", slope, self.names)(*self.args)


def to_sympy(
    formula: Expr, symbols: Mapping[str, Any] | None = None, functions: Mapping[str, Callable[..., Any]] | None = None
) -> Any:
    """The formula in its printed form.

    `symbols` gives SymPy's value for a name; the default is a real symbol. `functions` adds operations by name.
    """
    known = _TO_SYMPY | dict(functions or {})

    @functools.cache
    def convert(item: Expr) -> Any:
        if item.op is CONSTANT:
            return number(item.value)
        if item.op is SYMBOL:
            return (symbols or {}).get(item.value, sp.Symbol(item.value, real=True))
        if item.op.name not in known and item.op.textbook:
            return convert(lift(item.op.textbook(*item.args)))
        if item.op.name not in known and item.op is not POLYNOMIAL:
            names = tuple(sorted(item.symbols))
            return Numerical.kind("A", item, names)(*(convert(symbol(name)) for name in names))
        args = [convert(arg) for arg in item.args]
        if item.op is POLYNOMIAL:
            return sum(c * args[0] ** power for power, c in enumerate(item.value))
        return known[item.op.name](*args)

    return convert(formula)


def _piecewise(*pieces: Any) -> Expr:
    result = lift(float("nan"))
    for value, condition in reversed(pieces):
        result = where(from_sympy(condition), from_sympy(value), result)
    return result


_FROM_SYMPY: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    "Abs": abs,
    "Add": lambda *args: functools.reduce(operator.add, args),
    "And": lambda *args: functools.reduce(lambda a, b: where(a, b, 0), args),
    "BooleanTrue": lambda: 1,
    "Equality": equal,
    "EulerGamma": lambda: f.euler_gamma,
    "Exp1": lambda: f.exp(1),
    "GreaterThan": operator.ge,
    "LessThan": operator.le,
    "Max": lambda *args: functools.reduce(f.maximum, args),
    "Min": lambda *args: functools.reduce(f.minimum, args),
    "Mul": lambda *args: functools.reduce(operator.mul, args),
    "Pi": lambda: f.pi,
    "Pow": operator.pow,
    "StrictGreaterThan": operator.gt,
    "StrictLessThan": operator.lt,
    "floor": f.floor,
    "sech": lambda a: 1 / lift(FUNCTIONS["cosh"](a)),
}


def from_sympy(expression: Any) -> Expr:
    """A SymPy expression as a formula, with symbols matched by name."""
    if expression.is_Symbol:
        return symbol(expression.name)
    if expression.is_Number:
        return lift(Fraction(expression.p, expression.q) if expression.is_Rational else float(expression))
    kind = type(expression).__name__
    if kind == "Piecewise":
        return _piecewise(*expression.args)
    if kind not in _FROM_SYMPY:
        raise DataError(f"A formula cannot use {kind}. It can use: {', '.join(FUNCTIONS)}.")
    return lift(_FROM_SYMPY[kind](*map(from_sympy, expression.args)))
