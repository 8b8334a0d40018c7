"""The sample in SymPy: sums and extremes that print as a text statistic is written, and their numerical values."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import scipy.special
import sympy as sp

from thetahat.kernels.rows import evaluate
from thetahat.symbolic.statistic import REDUCTIONS
from thetahat.symbolic.sympy_bridge import Numerical

# The observation inside a reduction. Outside one it is another symbol of the same name, which carries assumptions,
# so that SymPy takes a reduction for a constant.
BOUND = sp.Symbol("x")
_SIGNS = {1: "positive", 0: "real", -1: "negative"}


class Reduction(sp.Function):
    """One number from the values that an expression in x takes over the sample."""

    nargs = 1
    is_real = True
    label: str
    template: str

    @classmethod
    def of(cls, rowwise: Any, x: sp.Symbol) -> Any:
        return cls(rowwise.xreplace({x: BOUND}))

    def opened(self, x: sp.Symbol) -> Any:
        """The expression that is reduced, in `x`."""
        return self.args[0].xreplace({BOUND: x, **{inner: inner for inner in self.args[0].atoms(Reduction)}})

    def _sympystr(self, printer: Any) -> str:
        return f"{self.label}({printer._print(self.args[0])})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        inner = self.opened(sp.Symbol("x_i"))
        text = printer._print(inner)
        if isinstance(self, Mean) and inner.is_Symbol:
            text = r"\bar{x}"
        else:
            text = self.template % (rf"\left({text}\right)" if inner.is_Add else text)
        return rf"\left({text}\right)^{{{exp}}}" if exp else text


class Total(Reduction):
    label, template = "sum", r"\left[\sum_{i} %s\right]"


class Mean(Reduction):
    label, template = "mean", r"\overline{%s}"


class Largest(Reduction):
    label, template = "max", r"\max_{i}\left\{%s\right\}"


class Smallest(Reduction):
    label, template = "min", r"\min_{i}\left\{%s\right\}"


class Median(Reduction):
    label, template = "median", r"\operatorname{median}_{i}\left\{%s\right\}"


def masked(change: Callable[[Any], Any], expression: Any, sign: Callable[[Any], int | None] = lambda _: None) -> Any:
    """`change(expression)`, with each reduction treated as a symbol, of the sign that `sign` gives it."""
    masks = {r: sp.Dummy(**{_SIGNS[sign(r) or 0]: True}) for r in outermost(expression)}
    return change(expression.xreplace(masks)).xreplace({mask: r for r, mask in masks.items()})


def outermost(expression: Any) -> list[Reduction]:
    """The reductions that are not inside another, in a fixed order."""
    found, walk = set(), sp.preorder_traversal(expression)
    for item in walk:
        if isinstance(item, Reduction):
            found.add(item)
            walk.skip()
    return sorted(found, key=sp.default_sort_key)


def collapsed(expression: Any, value: Any, n: sp.Symbol) -> Any:
    """The expression for a sample whose n values all equal `value`."""

    def of_one(r: Reduction) -> Any:
        return r.args[0].subs(BOUND, value) * (n if isinstance(r, Total) else 1)

    return expression.replace(lambda e: isinstance(e, Reduction), of_one)


def split(rowwise: Any, x: sp.Symbol, params: Collection[sp.Symbol]) -> dict[Any, Any]:
    """`rowwise` as {function of x: coefficient}, with `params` in the coefficients wherever they can be taken out."""
    terms: dict[Any, Any] = defaultdict(lambda: sp.S.Zero)
    for term in sp.Add.make_args(rowwise):
        coefficient, rest = term.as_independent(x, as_Add=False)
        parts = [(1, rest)]
        if rest.is_Add:
            parts = [(c, s) for s, c in split(rest, x, params).items()]
        elif rest.has(*params):
            opened = masked(lambda e: sp.expand(sp.expand_power_base(e), trig=True), rest)
            pieces = [piece.as_independent(x, as_Add=False) for piece in sp.Add.make_args(opened)]
            parts = parts if any(s.has(*params) for _, s in pieces) else pieces
        for factor, statistic in parts:
            terms[statistic] += coefficient * factor
    return {statistic: coefficient for statistic, coefficient in terms.items() if coefficient != 0 and statistic != 0}


def plain(expression: Any) -> Any:
    """The expression in symbols with no assumptions, which is what `subs({"n": 5})` matches."""
    expression = expression.replace(
        lambda e: isinstance(e, Numerical), lambda e: sp.Function(type(e).__name__)(*e.args)
    )
    return expression.xreplace({s: sp.Symbol(s.name) for s in expression.atoms(sp.Symbol)})


def _fold(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *args: functools.reduce(combine, args)


def _piecewise(first: Any, *others: Any) -> Any:
    return np.where(first[0], first[1], _piecewise(*others) if others else np.nan)


_NUMERIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("atan", "atan2", "cos", "cosh", "exp", "floor", "log", "sign", "sin")},
    **{name: getattr(np, name) for name in ("acos", "asin", "sinh", "tan", "tanh")},
    **{name: getattr(scipy.special, name) for name in ("erf", "erfc", "erfinv", "gamma", "polygamma")},
    "Abs": np.abs,
    "Add": _fold(operator.add),
    "And": _fold(np.logical_and),
    "BooleanTrue": lambda: True,
    "DiracDelta": lambda u, *_: 0.0 * u,
    "Equality": np.equal,
    "ExprCondPair": lambda value, condition: (condition, value),
    "GreaterThan": np.greater_equal,
    "Heaviside": np.heaviside,
    "KroneckerDelta": lambda a, b: np.equal(a, b) * 1.0,
    "LessThan": np.less_equal,
    "Max": _fold(np.maximum),
    "Min": _fold(np.minimum),
    "Mul": _fold(operator.mul),
    "Or": _fold(np.logical_or),
    "Piecewise": _piecewise,
    "Pow": np.power,
    "StrictGreaterThan": np.greater,
    "StrictLessThan": np.less,
    "Unequality": np.not_equal,
    "besseli": scipy.special.iv,
    "factorial": lambda a: scipy.special.gamma(a + 1),
    "harmonic": lambda a, m=1: (
        scipy.special.digamma(a + 1) + np.euler_gamma
        if m == 1
        else scipy.special.zeta(m) - scipy.special.zeta(m, a + 1)
    ),
    "loggamma": scipy.special.gammaln,
    "zeta": scipy.special.zeta,
}


def numeric(expression: Any, values: Mapping[str, Any]) -> Any:
    """The value, given each symbol's by name, or NaN. Reductions run over the last axis of `x`, and keep it."""

    @functools.cache
    def value(item: Any) -> Any:
        if item.is_Symbol:
            return np.asarray(values[item.name], dtype=float)
        if isinstance(item, Reduction):
            return REDUCTIONS[item.label].array(value(item.args[0]))  # type: ignore[misc]
        if isinstance(item, Numerical):
            return evaluate(item.formula, dict(zip(item.names, map(value, item.args), strict=True)))
        if (function := _NUMERIC.get(type(item).__name__)) is not None:
            return function(*map(value, item.args))
        return np.float64(item) if item.is_Atom and item.is_extended_real else np.float64("nan")

    with np.errstate(all="ignore"):
        return value(sp.S(expression))


def scalar(expression: Any, values: Mapping[str, Any]) -> float:
    """`numeric`, where that is one number."""
    return float(np.ravel(numeric(expression, values))[0])
