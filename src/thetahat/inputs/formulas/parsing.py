"""Wilkinson's notation: the text of a formula, expanded into terms.

Between terms the operators are not arithmetic: `x*x` is `x`, and `a - b` is `a` without `b`. Where text makes sense
only as arithmetic, it is refused with the I(...) to write.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from thetahat.errors import DataError, unknown
from thetahat.inputs.formulas.expressions import NUMBER, QUOTED, checked, sources, tree

MOST_TERMS = 10_000
_MOST_PRODUCTS = 100 * MOST_TERMS  # of pairs of terms, some of which are the same
_HIGHEST_POWER = 20
_LONGEST = 100_000  # characters
_TOO_LARGE = (
    f"A formula may expand to at most {MOST_TERMS:,} terms, with powers up to {_HIGHEST_POWER}. For more columns, use "
    f"th.regress_xy."
)
_TOKEN = re.compile(
    rf"(?P<quoted>{QUOTED})|(?P<number>{NUMBER})|(?P<name>[\w.]+)|(?P<symbol>\*\*|%in%|\S)",
    re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}

Key = tuple[str, bool]  # a factor's text, and whether it is computed
Term = tuple[Key, ...]  # the factors to multiply; the intercept has none


@dataclass(frozen=True)
class RightSide:
    terms: tuple[Term, ...]
    nestings: tuple[tuple[str, Term], ...] = ()  # the text of each a/b, and the factors on both its sides
    removed: tuple[str, ...] = ()  # the columns that are taken out of "."


class _Token(NamedTuple):
    kind: str  # "column", "computed", "number" or "symbol"
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class _Part:
    """A stretch of the formula, and the terms that it expands to."""

    terms: tuple[Term, ...]
    number: str | None = None  # if it is only that
    is_sum: bool = False  # whether it holds one
    has_dot: bool = False

    @property
    def factors(self) -> Term:
        return tuple(dict.fromkeys(key for term in self.terms for key in term))


def _unreadable(text: str, why: str) -> DataError:
    return DataError(f"Cannot read the formula {text[:200]!r}: {why}.")


def _tokens(text: str) -> list[_Token]:
    """A call, or anything in braces, is one token."""
    if len(text) > _LONGEST:
        raise DataError("The formula is too long. Write '.' for all the other columns.")
    tokens = []
    matches = _TOKEN.finditer(text)
    for match in matches:
        word, (start, end) = match[0], match.span()
        is_call = match.lastgroup == "name" and text.startswith(("(", "["), end)
        if is_call or word == "{":
            depth = int(word == "{")
            for inner in matches:
                depth += (inner[0] in _CLOSERS) - (inner[0] in _CLOSERS.values())
                if depth == 0:
                    break
            if depth:
                raise _unreadable(text, "a bracket is not closed")
            end = inner.end()
            tokens.append(_Token("computed", text[start:end] if is_call else text[start + 1 : end - 1], start, end))
        elif word in ("`", "'", '"'):
            raise _unreadable(text, f"a {word} is not closed")
        elif word.startswith("`") or (match.lastgroup == "name" and word != "."):
            tokens.append(_Token("column", word.strip("`"), start, end))
        else:
            kind = "number" if match.lastgroup == "number" else "symbol"
            tokens.append(_Token(kind, "-" if word == "−" else word, start, end))
    return tokens


def _sides(text: str) -> tuple[list[_Token], list[_Token]]:
    tokens = _tokens(text)
    tildes = [j for j, token in enumerate(tokens) if token[:2] == ("symbol", "~")]
    if len(tildes) > 1:
        raise DataError("A formula has one right-hand side. Give another parameter's in formulas={name: '~ x'}.")
    return (tokens[: tildes[0]], tokens[tildes[0] + 1 :]) if tildes else ([], tokens)


def _key(token: _Token) -> Key:
    return (checked(token.text), True) if token.kind == "computed" else (token.text, False)


def _distinct(terms: Iterable[Term]) -> tuple[Term, ...]:
    """In their first order. a:b is the same term as b:a."""
    found: dict[frozenset[Key], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
        if len(found) > MOST_TERMS:
            raise DataError(_TOO_LARGE)
    return tuple(found.values())


def _products(left: tuple[Term, ...], right: tuple[Term, ...]) -> tuple[Term, ...]:
    if len(left) * len(right) > _MOST_PRODUCTS:
        raise DataError(_TOO_LARGE)
    return _distinct(tuple(dict.fromkeys(a + b)) for a, b in itertools.product(left, right))


class _Parser:
    """Recursive descent, from the loosest operators to the tightest: + and -; *, / and %in%; :; ** and ^."""

    def __init__(self, text: str, columns: tuple[str, ...], taken: tuple[str, ...]) -> None:
        self.text, self.columns, self.taken = text, columns, taken
        self.tokens = _sides(text)[1]
        self.position = 0
        self.nestings: list[tuple[str, Term]] = []
        self.removed: list[str] = []

    def right_side(self) -> RightSide:
        terms = self._sum(outermost=True).terms if self.tokens else ((),)
        if self.position < len(self.tokens):
            raise _unreadable(self.text, "a bracket is not opened")
        return RightSide(tuple(sorted(terms, key=len)), tuple(self.nestings), tuple(self.removed))

    def _next_is(self, *symbols: str) -> bool:
        ahead = self.tokens[self.position : self.position + 1]
        return any(token.kind == "symbol" and token.text in symbols for token in ahead)

    def _take(self, *symbols: str) -> str | None:
        if not self._next_is(*symbols):
            return None
        self.position += 1
        return self.tokens[self.position - 1].text

    def _since(self, first: int) -> str:
        """The text from that token to the last one read."""
        return self.text[self.tokens[first].start : self.tokens[self.position - 1].end]

    def _skip_summand(self) -> None:
        depth, after_operator = 0, False
        while self.position < len(self.tokens):
            if depth == 0 and (self._next_is(")") or (self._next_is("+", "-") and not after_operator)):
                return
            depth += self._next_is("(") - self._next_is(")")
            after_operator = self._next_is("*", "/", "**", "^", "<", ">", "=")
            self.position += 1

    def _arithmetic(self, first: int, fault: str) -> DataError:
        """The refusal of the text from the token `first` to the end of the summand that is being read."""
        self._skip_summand()
        closing = [token.text for token in self.tokens[self.position : self.position + 2]]
        if first and self.tokens[first - 1].text == "(" and closing in ([")", "**"], [")", "^"]):  # as in (x - 5)^2
            first, self.position = first - 1, self.position + 1
            self._skip_summand()
        text = self._since(first)
        if text in (*self.columns, *self.taken):
            return DataError(f"Put the name of the column in backticks: `{text}`.")
        computed = re.sub(rf"({QUOTED})|:", lambda match: match[1] or "*", text)
        return DataError(f"In a formula {text} is not arithmetic: {fault}. To compute it, write I({computed}).")

    def _signs(self) -> int:
        """1 or -1 for a run of signs, or 0 if there is none."""
        sign = 0
        while symbol := self._take("+", "-"):
            sign = (sign or 1) * (-1 if symbol == "-" else 1)
        return sign

    def _sum(self, outermost: bool) -> _Part:
        terms: dict[frozenset[Key], Term] = {frozenset(): ()} if outermost else {}
        parts: list[_Part] = []
        has_dot = False
        previous = self.position  # where the summand before this one starts
        sign = self._signs() or 1
        while sign:
            first = self.position if parts else previous
            part = self._product()
            if part.number not in (None, "0", "1"):
                raise self._arithmetic(previous, "the only numbers among terms are 0 and 1, for the intercept")
            adds = (sign > 0) != (part.number == "0")
            if adds:
                for term in part.terms:
                    terms.setdefault(frozenset(term), term)
            elif part.number == "0" and not outermost:
                raise _unreadable(self.text, "the 0 that removes the intercept goes outside brackets")
            elif part.number and not outermost:
                raise self._arithmetic(previous, "it would remove the intercept, which is done outside brackets")
            else:
                dropped = [terms.pop(frozenset(term), None) is not None for term in part.terms]
                if has_dot and all(len(term) == 1 and not term[0][1] for term in part.terms):
                    self._leave_out(part)
                elif not any(dropped) and not part.number:
                    raise self._arithmetic(previous, "'-' removes a term, and there is no such term to remove")
            if len(terms) > MOST_TERMS:
                raise DataError(_TOO_LARGE)
            parts.append(part)
            has_dot |= part.has_dot
            self._check_end(first)
            previous, sign = first, self._signs()
        if len(parts) == 1 and not outermost:
            return parts[0]
        return _Part(tuple(terms.values()), is_sum=True, has_dot=has_dot)

    def _leave_out(self, part: _Part) -> None:
        """Columns that are subtracted from "." need only exist."""
        for name, _ in part.factors:
            if name not in self.columns and name not in self.taken:
                raise unknown("column", name, self.columns)
            self.removed.append(name)

    def _check_end(self, first: int) -> None:
        """That a summand is followed by another, or by nothing."""
        if self.position == len(self.tokens) or self._next_is("+", "-", ")"):
            return
        token = self.tokens[self.position]
        if self._next_is("|"):
            raise DataError(
                "A formula takes no '|'. There are no random effects: C(g) gives each group a fixed one. Give "
                "another parameter's terms in formulas={name: '~ x'}."
            )
        if self._next_is(*"<>=!%&"):
            raise self._arithmetic(first, f"{token.text!r} is no operator between terms")
        raise _unreadable(
            self.text,
            f"an operator is missing before {self.text[token.start : token.end]!r}. A name with a space or a symbol "
            f"goes in backticks",
        )

    def _product(self) -> _Part:
        first = self.position
        left = self._interaction()
        while symbol := self._take("*", "/", "%in%"):
            if symbol == "/" and self._next_is("/"):
                raise self._arithmetic(first, "'//' is no operator between terms")
            right = self._operand(first, self._interaction)
            both = self._joined(first, left, right)
            if symbol == "*":
                terms = left.terms + right.terms + _products(left.terms, right.terms)
            else:
                outer, inner = (left, right) if symbol == "/" else (right, left)
                if () in outer.terms + inner.terms:
                    raise self._arithmetic(first, "'/' nests one term in another")
                terms = outer.terms + _products((outer.factors,), inner.terms)
            if symbol == "/":
                self.nestings.append((self._since(first), left.factors + right.factors))
            left = replace(both, terms=_distinct(terms))
        return left

    def _interaction(self) -> _Part:
        first = self.position
        left = self._power()
        while self._take(":"):
            right = self._operand(first, self._power)
            left = replace(self._joined(first, left, right), terms=_products(left.terms, right.terms))
        return left

    def _operand(self, first: int, read: Callable[[], _Part]) -> _Part:
        """What follows an operator that is tighter than a sign."""
        if self._signs():
            read()
            raise self._arithmetic(first, "a term has no sign")
        return read()

    def _joined(self, first: int, left: _Part, right: _Part) -> _Part:
        """The part that two operands make, with its terms left to fill in."""
        if left.number or right.number:
            raise self._arithmetic(first, "a number cannot multiply or divide a term")
        has_dot = left.has_dot or right.has_dot
        is_expansion = has_dot or (left.is_sum and right.is_sum and () not in left.terms + right.terms)
        if not is_expansion and not set(left.factors).isdisjoint(right.factors):
            raise self._arithmetic(first, "a term crossed with itself is only that term")
        return _Part((), is_sum=left.is_sum or right.is_sum, has_dot=has_dot)

    def _power(self) -> _Part:
        first = self.position
        base = self._atom()
        if not self._take("**", "^"):
            return base
        exponent = self._operand(first, self._power).number or ""
        fault = "a power crosses the terms of a sum, as in (a + b)**2, and does not raise their values"
        if base.number or not exponent.isdecimal() or int(exponent) == 0:
            raise self._arithmetic(first, fault)
        if int(exponent) > _HIGHEST_POWER:
            raise DataError(_TOO_LARGE)
        terms = functools.reduce(_products, [base.terms] * int(exponent))
        if int(exponent) > 1 and len(terms) == len(base.terms) and not base.has_dot:
            raise self._arithmetic(first, fault)
        return replace(base, terms=terms)

    def _atom(self) -> _Part:
        if self._take("."):
            return _Part(tuple(((name, False),) for name in self.columns), is_sum=True, has_dot=True)
        if self._take("("):
            part = self._sum(outermost=False)
            if not self._take(")"):
                raise _unreadable(self.text, "a bracket is not closed")
            return part
        if self.position == len(self.tokens):
            raise _unreadable(self.text, "a term is missing at its end")
        token = self.tokens[self.position]
        if token.kind == "symbol":
            raise _unreadable(self.text, f"a term is missing before {token.text!r}. An awkward name goes in backticks")
        self.position += 1
        if token.kind == "number":
            return _Part(((),), number=token.text)
        factor, computed = key = _key(token)
        if computed and ("pi", False) in sources(tree(factor)) and "pi" not in (*self.columns, *self.taken):
            raise DataError(f"In {factor}, pi would be a column, and there is none. The number is np.pi.")
        return _Part(((key,),))


@functools.lru_cache(maxsize=64)
def parse_terms(text: str, columns: tuple[str, ...], taken: tuple[str, ...] = ()) -> RightSide:
    """The right of a formula, lowest order first. "." stands for those of the data's `columns` that are not `taken`."""
    try:
        return _Parser(text, tuple(name for name in columns if name not in taken), taken).right_side()
    except RecursionError:
        raise _unreadable(text, "its brackets are too deeply nested") from None


@functools.lru_cache(maxsize=64)
def parse_response(text: str) -> Key | None:
    """The left of a formula, if it has one."""
    tokens = _sides(text)[0]
    while len(tokens) > 2 and (tokens[0][:2], tokens[-1][:2]) == (("symbol", "("), ("symbol", ")")):
        if any(token[:2] == ("symbol", ")") for token in tokens[:-2]):
            break
        tokens = tokens[1:-1]
    if not tokens:
        return None
    if len(tokens) == 1 and tokens[0].kind in ("column", "computed"):
        return _key(tokens[0])
    left = text[tokens[0].start : tokens[-1].end]
    raise DataError(
        f"A formula needs one response on the left of '~'. If {left} is arithmetic, write I({left}); if it is the name "
        f"of a column, write `{left}`. Successes out of some attempts take trials=."
    )
