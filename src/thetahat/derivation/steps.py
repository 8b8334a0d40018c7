"""A step of a derivation as plain data, and the printing of formulas into it. Names from users stay text."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter, greek_letters_set
from sympy.printing.str import StrPrinter

from thetahat.report.values import printable


@dataclass(frozen=True)
class Step:
    """`formula` is plain text and `latex` the same in mathematical mode; both have one equation a line.

    `proved` is false where the claim was checked numerically only.
    """

    title: str
    sentence: str
    formula: str = ""
    latex: str = ""
    proved: bool = True


@dataclass(frozen=True)
class Mark:
    """Notation that is not an expression, as text and as LaTeX."""

    text: str
    latex: str


_RELATIONS = {"<=": r"\le", ">=": r"\ge", "->": r"\to", "=>": r"\Rightarrow", "~": r"\approx", ",": r",\quad"}
_TEXT_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "<": r"\textless{}", ">": r"\textgreater{}"}
_TEXT_ESCAPES |= {"|": r"\textbar{}", "é": r"\'e", "–": "--", **{c: "\\" + c for c in "#$%&_{}"}}


def _greek(character: str) -> str | None:
    letter = unicodedata.name(character, "").removeprefix("GREEK SMALL LETTER ").lower().replace("lamda", "lambda")
    return "\\" + letter if letter in greek_letters_set - {"omicron"} else None


def latex_text(text: str) -> str:
    """Any text, for a LaTeX paragraph. A character that plain pdfLaTeX may lack is given by its code point."""

    def one(c: str) -> str:
        if c in _TEXT_ESCAPES or (c.isascii() and c.isprintable()):
            return _TEXT_ESCAPES.get(c, c)
        return f"${_greek(c)}$" if _greek(c) else f"(U+{ord(c):04X})"

    return "".join(map(one, text))


def latex_name(name: str) -> str:
    """A name, for mathematical mode. What follows its first underscore is a subscript."""
    head, _, tail = name.partition("_")
    if head and tail:
        return f"{_word(head)}_{{{_word(tail)}}}"
    return _word(name)


def _word(word: str) -> str:
    if word in greek_letters_set - {"omicron"}:
        return "\\" + word
    if len(word) == 1 and word.isascii() and word.isalnum():
        return word
    known = {"_": r"\_", " ": r"\ ", "-": r"\text{-}", ".": "."}
    safe = re.sub(r"[^A-Za-z0-9]", lambda m: known.get(m[0]) or f"{{{_greek(m[0]) or f'(U{ord(m[0]):04X})'}}}", word)
    return rf"\mathrm{{{safe}}}"


class _Latex(LatexPrinter):
    def _print_Symbol(self, symbol: Any, style: str = "") -> str:
        return latex_name(symbol.name)

    def _print_MatrixSymbol(self, symbol: Any) -> str:
        return latex_name(symbol.name)


class _Text(StrPrinter):
    def _print_MatrixBase(self, matrix: Any) -> str:
        return self._print(matrix.tolist())

    def _print_KroneckerDelta(self, delta: Any) -> str:
        return f"[{self._print(delta.args[1])} == {self._print(delta.args[0])}]"

    def _print_polygamma(self, f: Any) -> str:
        names = {0: "digamma", 1: "trigamma"}
        return f"{names[f.args[0]]}({self._print(f.args[1])})" if f.args[0] in names else self._print_Function(f)


def mark(piece: Any) -> Mark:
    """An expression, or a relation such as "=" or "<=", as notation."""
    if isinstance(piece, Mark):
        return piece
    if isinstance(piece, str):
        return Mark(piece, _RELATIONS.get(piece, piece))
    piece = sp.S(piece)
    latex = _Latex({"mul_symbol": r"\,"}).doprint(piece)
    return Mark(printable(_Text({"full_prec": False}).doprint(piece)), latex.replace("\n", " "))


def words(text: str) -> Mark:
    return Mark(text, rf"\text{{ {latex_text(text)} }}")


def around(text: str, latex: str, *pieces: Any) -> Mark:
    """Notation with a %s for each of some expressions."""
    marks = [mark(piece) for piece in pieces]
    return Mark(text % tuple(m.text for m in marks), latex % tuple(m.latex for m in marks))


def hat(symbol: Any) -> Mark:
    return around("%s_hat", r"\widehat{%s}", symbol)


def variance_of(symbol: Any) -> Mark:
    """Of its estimate."""
    return around("Var(%s)", r"\operatorname{Var}\left(%s\right)", hat(symbol))


def partial(of: Any, by: Any) -> Mark:
    return around("d %s / d %s", r"\frac{\partial %s}{\partial %s}", of, by)


ELL = Mark("l", r"\ell")


def step(title: str, sentence: str, *lines: Any, proved: bool = True) -> Step:
    """A step from lines, each a sequence of expressions, relations and marks."""
    marked = [[mark(piece) for piece in line] for line in lines]
    text = "\n".join(" ".join(m.text for m in line).replace(" , ", ",  ") for line in marked)
    return Step(
        printable(title),
        printable(sentence),
        text,
        "\n".join(" ".join(m.latex for m in line) for line in marked),
        proved,
    )


def listed(items: Any) -> str:
    """Names as "a, b and c"."""
    *others, last = (item if isinstance(item, str) else mark(item).text for item in items)
    return f"{', '.join(others)} and {last}" if others else last
