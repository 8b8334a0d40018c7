"""A family's formula as LaTeX."""

import re

import sympy as sp
from sympy.printing.latex import greek_letters_set

from thetahat.symbolic.expr import Expr
from thetahat.symbolic.sympy_bridge import to_sympy


def log_density(formula: Expr) -> str:
    """The equation that defines a log-density."""
    printed = to_sympy(formula)
    names = {
        s: rf"\mathrm{{{re.sub(r'[^A-Za-z0-9]', '.', s.name)}}}"
        for s in printed.free_symbols
        if len(s.name) > 1 and s.name not in greek_letters_set
    }
    return r"\log\,f(x) = " + sp.latex(printed, symbol_names=names, mul_symbol=r"\,")
