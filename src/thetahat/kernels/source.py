"""Python source for expression graphs. Only generated names and numbers reach it, never a user's text."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from thetahat.symbolic.expr import CONSTANT, POLYNOMIAL, SYMBOL, Expr, lift, transform, walk

# What every back end provides. Any other operation is replaced by its definition, or called as an array function.
TEMPLATES = {
    "add": "({} + {})",
    "neg": "(-{})",
    "mul": "({} * {})",
    "recip": "(1.0 / {})",
    "less": "({} < {})",
    "less_equal": "({} <= {})",
    "equal": "({} == {})",
    **{name: name + "({})" for name in ("abs", "atan", "cos", "exp", "floor", "log", "sin", "sqrt")},
    "where": "where({}, {}, {})",
}
_LONGEST_INLINE = 160  # characters; keeps nesting far below the limit of Python's parser


def _multiplied_out(u: Expr, terms: Sequence[float]) -> Expr:
    """Horner's rule, run as two interleaved chains when long, to halve its latency."""
    if len(terms) > 7:
        return _horner(u * u, terms[::2]) + u * _horner(u * u, terms[1::2])
    return _horner(u, terms)


def _horner(u: Expr, terms: Sequence[float]) -> Expr:
    total = lift(terms[-1])
    for term in reversed(terms[:-1]):
        total = total * u + term
    return total


def lower(formulas: Sequence[Expr], native: frozenset[str] = frozenset()) -> list[Expr]:
    """The formulas in the operations of TEMPLATES and `native`, plus those that have no definition."""
    done: dict[Expr, Expr] = {}

    def expand(e: Expr) -> Expr:
        if e not in done:
            if e.op is POLYNOMIAL:
                done[e] = _multiplied_out(e.args[0], e.value)
            elif e.op.definition is None or e.op.name in native:
                done[e] = e
            else:
                done[e] = transform([lift(e.op.definition(*e.args))], expand)[0]
        return done[e]

    return transform(formulas, expand)


class Listing:
    """Assignments that compute lowered formulas, given the code for each symbol.

    `once` holds those that depend on none of the `varying` symbols, `each` the rest, and `results` the code for each
    formula. An operation outside TEMPLATES is called as f0, f1, ..., in the order of `calls`.
    """

    def __init__(self, formulas: Sequence[Expr], names: Mapping[str, str], varying: frozenset[str]) -> None:
        order = walk(formulas)
        uses = Counter(arg for item in order for arg in item.args) + Counter(formulas)
        uses.update(arg for item in order if item.symbols & varying for arg in item.args if not arg.symbols & varying)
        self.calls = list(dict.fromkeys(e.op for e in order if e.args and e.op.name not in TEMPLATES))
        self.once: list[str] = []
        self.each: list[str] = []
        code: dict[Expr, str] = {}
        for index, item in enumerate(order):
            args = [code[arg] for arg in item.args]
            if item.op is SYMBOL:
                code[item] = names[item.value]
            elif item.op is CONSTANT:
                number = float(item.value)
                code[item] = repr(number) if math.isfinite(number) else f"{number}".replace("-inf", "(-inf)")
            else:
                template = TEMPLATES.get(item.op.name)
                code[item] = template.format(*args) if template else f"f{self.calls.index(item.op)}({', '.join(args)})"
                if uses[item] > 1 or len(code[item]) > _LONGEST_INLINE:
                    (self.each if item.symbols & varying else self.once).append(f"v{index} = {code[item]}")
                    code[item] = f"v{index}"
        self.results = [code[formula] for formula in formulas]


def indent(lines: Sequence[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(lines)
