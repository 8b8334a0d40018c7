"""Statistics written as text, such as "(n+1)/n * max(x)", as formulas with reductions over the sample."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.symbolic.expr import SYMBOL, Expr, Op, Operand, define, symbol, walk
from thetahat.symbolic.functions import maximum, minimum
from thetahat.symbolic.parse import parse


def varies_by_row(formula: Expr) -> bool:
    """Whether `x` appears outside every reduction, so that the formula has one value a row."""
    varying: set[Expr] = set()
    for item in walk([formula]):
        if (item.op is SYMBOL and item.value == "x") or (item.op not in LABELS and not varying.isdisjoint(item.args)):
            varying.add(item)
    return formula in varying


def _reduction(name: str, of_constant: Callable[[Expr], Operand] = lambda a: a) -> Op:
    def array(values: np.ndarray) -> Any:
        return getattr(np, name)(values, axis=-1, keepdims=True)

    return define(f"sample_{name}", array=array, rewrite=lambda a: None if varies_by_row(a) else of_constant(a))


# Each `array` reduces the last axis and keeps it. var and std have the divisor n.
REDUCTIONS = {
    "sum": _reduction("sum", lambda a: symbol("n") * a),
    **{name: _reduction(name, lambda a: 0) for name in ("var", "std")},
    **{name: _reduction(name) for name in ("mean", "min", "max", "median")},
}
LABELS = {op: name for name, op in REDUCTIONS.items()}


def _reduce(op: Op, rowwise: Expr) -> Expr:
    return op(rowwise)


_FUNCTIONS: dict[str, Callable[..., Operand]] = {
    **{name: functools.partial(_reduce, op) for name, op in REDUCTIONS.items()},
    "min": lambda a, b=None: REDUCTIONS["min"](a) if b is None else minimum(a, b),
    "max": lambda a, b=None: REDUCTIONS["max"](a) if b is None else maximum(a, b),
}


def parse_statistic(text: str, names: Collection[str] = ()) -> Expr:
    """The formula of a statistic in the sample `x`, its size `n`, and the known quantities `names`."""
    if not isinstance(text, str):
        raise DataError(f"A statistic is text, such as '(n+1)/n * max(x)', not {text!r}.")
    formula = parse(text, ["x", "n", *names], _FUNCTIONS)
    if varies_by_row(formula):
        raise DataError(
            f"The statistic {text!r} gives one number a row, not one for the sample. Put every x inside one of: "
            f"{', '.join(REDUCTIONS)}."
        )
    return formula
