"""The expression graph in which every formula is written.

Nodes are interned, so equal subexpressions are one object and common work is shared without a search. A formula
keeps the shape it was written in, which is what keeps a stable formula stable.
"""

from __future__ import annotations

import math
import numbers
import os
import threading
import weakref
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

OPS: dict[str, Op] = {}
_NODES: weakref.WeakValueDictionary[tuple[Any, ...], Expr] = weakref.WeakValueDictionary()
_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)
_EXACT_BITS = 256  # a longer fraction becomes a float, so that folding constants takes bounded time


@dataclass(eq=False)
class Op:
    """An operation. The callables take and return expressions, except `array`, which works on NumPy arrays."""

    name: str
    partials: Callable[..., Sequence[Operand]] | None = None  # by each argument
    definition: Callable[..., Operand] | None = None  # in simpler operations, for a back end that lacks this one
    textbook: Callable[..., Operand] | None = None  # the same function as it is usually printed
    array: Callable[..., Any] | None = None
    rewrite: Callable[..., Operand | None] | None = None  # a simpler equal expression, if there is one

    def __call__(self, *args: Operand) -> Expr:
        nodes = tuple(map(lift, args))
        simpler = self.rewrite(*nodes) if self.rewrite else None
        return node(self, nodes) if simpler is None else lift(simpler)

    def __reduce__(self) -> tuple[Any, ...]:
        return _registered, (self.name,)


def define(name: str, **rules: Any) -> Op:
    """Make an operation and register it by name, which is how it is pickled."""
    OPS[name] = Op(name, **rules)
    return OPS[name]


def _registered(name: str) -> Op:
    import thetahat.symbolic.special  # noqa: F401  (defines the operations)

    return OPS[name]


class Expr:
    """A node: an operation on arguments. `value` is a constant's number, a symbol's name or a polynomial's terms."""

    __slots__ = ("__weakref__", "args", "op", "symbols", "value")
    op: Op
    args: tuple[Expr, ...]
    value: Any
    symbols: frozenset[str]

    def __add__(self, other: Operand) -> Expr:
        return add(self, other)

    def __radd__(self, other: Operand) -> Expr:
        return add(other, self)

    def __sub__(self, other: Operand) -> Expr:
        return add(self, neg(other))

    def __rsub__(self, other: Operand) -> Expr:
        return add(other, neg(self))

    def __mul__(self, other: Operand) -> Expr:
        return mul(self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return mul(other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return mul(self, recip(other))

    def __rtruediv__(self, other: Operand) -> Expr:
        return mul(other, recip(self))

    def __pow__(self, other: Operand) -> Expr:
        return OPS["pow"](self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return OPS["pow"](other, self)

    def __neg__(self) -> Expr:
        return neg(self)

    def __abs__(self) -> Expr:
        return OPS["abs"](self)

    def __lt__(self, other: Operand) -> Expr:
        return less(self, other)

    def __le__(self, other: Operand) -> Expr:
        return less_equal(self, other)

    def __gt__(self, other: Operand) -> Expr:
        return less(other, self)

    def __ge__(self, other: Operand) -> Expr:
        return less_equal(other, self)

    def __bool__(self) -> bool:
        raise TypeError("A formula has no truth value. Use where(condition, a, b) in place of `if`.")

    def __reduce__(self) -> tuple[Any, ...]:
        return node, (self.op, self.args, self.value)

    def __repr__(self) -> str:
        return f"{self.op.name}({', '.join(map(repr, self.args))})" if self.args else str(self.value)


Operand = Expr | float | Fraction


def node(op: Op, args: tuple[Expr, ...] = (), value: Any = None) -> Expr:
    """The one node with these parts."""
    key = (op, *map(id, args), value)
    with _LOCK:
        found = _NODES.get(key)
        if found is None:
            found = _NODES[key] = Expr()
            found.op, found.args, found.value = op, args, value
            found.symbols = frozenset([value]) if op is SYMBOL else frozenset().union(*(a.symbols for a in args))
    return found


CONSTANT, SYMBOL = define("constant"), define("symbol")


def lift(value: Operand) -> Expr:
    """A number as a constant node. Integers and fractions stay exact."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, numbers.Rational):
        exact = Fraction(int(value.numerator), int(value.denominator))
        if exact.numerator.bit_length() + exact.denominator.bit_length() <= _EXACT_BITS:
            return node(CONSTANT, value=exact)
        value = float(exact) if abs(exact) < 2**1023 else (math.inf if exact > 0 else -math.inf)
    number = float(value)
    if (2 * number).is_integer() and abs(number) < 2**53:
        return node(CONSTANT, value=Fraction(number))
    return node(CONSTANT, value=math.nan if math.isnan(number) else number)


def symbol(name: str) -> Expr:
    return node(SYMBOL, value=name)


def symbols(names: str) -> tuple[Expr, ...]:
    return tuple(map(symbol, names.split()))


ZERO, ONE = lift(0), lift(1)


def _add(a: Expr, b: Expr) -> Operand | None:
    if a.op is CONSTANT and b.op is CONSTANT:
        return a.value + b.value
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    if (b.op is neg and b.args[0] is a) or (a.op is neg and a.args[0] is b):
        return ZERO
    return -(a.args[0] + b.args[0]) if a.op is neg and b.op is neg else None


def _neg(a: Expr) -> Operand | None:
    return -a.value if a.op is CONSTANT else a.args[0] if a.op is neg else None


def _mul(a: Expr, b: Expr) -> Operand | None:
    if b.op is CONSTANT:
        return a.value * b.value if a.op is CONSTANT else b * a
    if a.op is neg or b.op is neg:
        return -(-a * b) if a.op is neg else -(a * -b)
    if a.op is CONSTANT:
        if a is ZERO or a is ONE:
            return ZERO if a is ZERO else b
        if a.value < 0:
            return -(-a * b)
        if b.op is mul and b.args[0].op is CONSTANT:
            return (a * b.args[0]) * b.args[1]
    return ONE if (b.op is recip and b.args[0] is a) or (a.op is recip and a.args[0] is b) else None


def _recip(a: Expr) -> Operand | None:
    if a.op is CONSTANT:
        return math.inf if a is ZERO else 1 / a.value
    if a.op is recip:
        return a.args[0]
    if a.op is neg:
        return -recip(a.args[0])
    if a.op is mul and (a.args[0].op is CONSTANT or a.args[1].op is recip):
        return recip(a.args[0]) * recip(a.args[1])
    return OPS["exp"](-a.args[0]) if a.op.name == "exp" else None


def _where(condition: Expr, a: Expr, b: Expr) -> Operand | None:
    if condition.op is CONSTANT:
        return a if condition.value else b
    return a if a is b else None


def _comparison(name: str, holds: Callable[[Any, Any], bool]) -> Op:
    return define(name, rewrite=lambda a, b: int(holds(a.value, b.value)) if a.op is b.op is CONSTANT else None)


add = define("add", partials=lambda a, b: (1, 1), rewrite=_add)
neg: Op = define("neg", partials=lambda a: (-1,), rewrite=_neg)
mul = define("mul", partials=lambda a, b: (b, a), rewrite=_mul)
recip: Op = define("recip", partials=lambda a: (-(recip(a) * recip(a)),), rewrite=_recip)
where = define("where", rewrite=_where)
less = _comparison("less", lambda a, b: a < b)
less_equal = _comparison("less_equal", lambda a, b: a <= b)
equal = _comparison("equal", lambda a, b: a == b)
POLYNOMIAL = define("polynomial")


def polynomial(u: Expr, coefficients: Iterable[float | Fraction]) -> Expr:
    """c0 + c1*u + c2*u**2 + ..., as one node so that its derivatives are polynomials too."""
    terms = tuple(map(float, coefficients))
    return node(POLYNOMIAL, (u,), terms) if len(terms) > 1 else lift(sum(terms))


def walk(roots: Iterable[Expr], skip: Container[Expr] = ()) -> list[Expr]:
    """Every node under `roots` once, arguments before their users."""
    order: dict[Expr, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        item, ready = stack.pop()
        if ready:
            order[item] = None
        elif item not in order and item not in skip:
            stack.append((item, True))
            stack.extend((arg, False) for arg in reversed(item.args))
    return list(order)


def transform(
    roots: Sequence[Expr],
    change: Callable[[Expr], Operand],
    leaves_only: bool = False,
    done: dict[Expr, Expr] | None = None,
) -> list[Expr]:
    """Rebuild `roots` from the leaves up, passing each rebuilt node (or only each leaf) through `change`.

    Calls that share `done` rebuild each node once.
    """
    new = {} if done is None else done
    for item in walk(roots, new):
        args = tuple(new[arg] for arg in item.args)
        if args == item.args:
            rebuilt = item
        else:
            rebuilt = polynomial(args[0], item.value) if item.op is POLYNOMIAL else item.op(*args)
        new[item] = rebuilt if leaves_only and args else lift(change(rebuilt))
    return [new[root] for root in roots]


def substitute(formula: Expr, values: Mapping[str, Operand]) -> Expr:
    """Replace symbols by name, all at once."""
    return transform([formula], lambda e: values.get(e.value, e) if e.op is SYMBOL else e, leaves_only=True)[0]


def textbook(formula: Expr) -> Expr:
    """The formula with each stable function replaced by its usual printed form."""
    return transform([formula], lambda e: textbook(lift(e.op.textbook(*e.args))) if e.op.textbook else e)[0]
