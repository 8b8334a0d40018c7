"""Python source for expression graphs. Only generated names and numbers reach it, never a user's text."""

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
CALLS = ("exp", "log", "sin", "cos")  # each is dozens of instructions
BLOCK = 256  # rows that a compiled loop takes at a time
PREAMBLE = """\
from numpy import uint64
from thetahat.kernels.runtime import abs, accumulate, atan, cos, exp, floor, inf, log, nan, scratch, sin, sqrt, where
"""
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
                done[e] = transform([lift(e.op.definition(*e.args))], expand, done=done)[0]
        return done[e]

    return transform(formulas, expand, done=done)


def _stages(order: Sequence[Expr], varying: frozenset[str]) -> tuple[dict[Expr, int], int]:
    """The loop in which each node is computed, and the last loop. Loop 0 runs once, before the rows.

    One of CALLS is a long chain of dependent instructions. A processor overlaps rows only if the loop's body is short,
    so each level of nested calls gets its own loop, and other work waits for the loop that first needs it.
    """
    depth: dict[Expr, int] = {}
    for item in order:
        is_call = item.op.name in CALLS and bool(item.symbols & varying)
        depth[item] = max((depth[arg] for arg in item.args), default=0) + is_call
    last = max(depth.values()) + 1
    stage = dict.fromkeys(order, last)
    for item in reversed(order):
        if not item.symbols & varying:
            stage[item] = 0
        elif item.op.name in CALLS:
            stage[item] = depth[item]
        for arg in item.args:
            stage[arg] = min(stage[arg], stage[item])
    return stage, last


class Listing:
    """Assignments that compute lowered formulas, given the code for each symbol.

    `once` holds those that depend on none of the `varying` symbols. `loops` holds the rest, as bodies of loops over j
    that pass values on through `slots` rows of `buffer`. `results` is the code for each formula in the last loop.
    An operation outside TEMPLATES is called as f0, f1, ..., in the order of `calls`. Variables begin with `label`.
    """

    def __init__(
        self, formulas: Sequence[Expr], names: Mapping[str, str], varying: frozenset[str], label: str = "v"
    ) -> None:
        order = walk(formulas)
        stage, last = _stages(order, varying)
        readers = [(arg, stage[item]) for item in order for arg in item.args] + [(f, last) for f in formulas]
        uses, passed_on = Counter(arg for arg, _ in readers), {arg for arg, loop in readers if loop != stage[arg]}
        self.calls = list(dict.fromkeys(e.op for e in order if e.args and e.op.name not in TEMPLATES))
        bodies: list[list[str]] = [[] for _ in range(last + 1)]
        self.slots = 0
        code: dict[Expr, str] = {}
        later: dict[Expr, str] = {}

        def read(item: Expr, loop: int) -> str:
            return code[item] if loop == stage[item] else later.get(item, code[item])

        for index, item in enumerate(order):
            if item.op is SYMBOL:
                code[item] = names[item.value]
            elif item.op is CONSTANT:
                code[item] = repr(float(item.value))
            else:
                args, body = [read(arg, stage[item]) for arg in item.args], bodies[stage[item]]
                template = TEMPLATES.get(item.op.name)
                code[item] = template.format(*args) if template else f"f{self.calls.index(item.op)}({', '.join(args)})"
                if uses[item] > 1 or item in passed_on or len(code[item]) > _LONGEST_INLINE:
                    body.append(f"{label}{index} = {code[item]}")
                    code[item] = f"{label}{index}"
                if item in passed_on and stage[item]:
                    slot, is_test = f"buffer[{self.slots * BLOCK} + j]", item.op.name in ("less", "less_equal", "equal")
                    body.append(f"{slot} = {f'where({code[item]}, 1.0, 0.0)' if is_test else code[item]}")
                    later[item] = f"({slot} != 0.0)" if is_test else slot
                    self.slots += 1
        self.once, *self.loops = bodies
        self.results = [read(formula, last) for formula in formulas]

    def over_block(self, finish: Sequence[str]) -> list[str]:
        """The loops over `size` rows from row `start`, with `finish` at the end of the last."""
        lines = []
        for body in [*self.loops[:-1], [*self.loops[-1], *finish]]:
            lines += ["for j in range(size):", *(f"    {line}" for line in ["i = uint64(start + j)", *body])]
        return lines


def indent(lines: Sequence[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(lines)
