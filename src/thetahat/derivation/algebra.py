"""Solving one equation for one unknown, by the few methods that are quick and sure, before SymPy's general one."""

from typing import Any

import sympy as sp

from thetahat.derivation.problem import LARGEST
from thetahat.symbolic.limit import attempt

_SOLVE_SECONDS = 1.0


def invert(expression: Any, unknown: sp.Symbol, value: Any) -> list[Any]:
    """Candidates for the real solutions of expression = value, if `unknown` appears once in it."""
    if expression == unknown:
        return [value]
    if expression.count(unknown) != 1:
        return []
    if expression.is_Add or expression.is_Mul:
        constant, rest = expression.as_independent(unknown, as_Add=expression.is_Add)
        return invert(rest, unknown, value - constant if expression.is_Add else value / constant)
    inner = next(arg for arg in expression.args if arg.has(unknown))
    if expression.is_Pow and inner is expression.base:
        root = value ** (1 / expression.exp)
        values = [root, -root] if expression.exp.is_even else [root]
    elif expression.is_Pow:
        values = [sp.log(value) / sp.log(expression.base)]
    elif isinstance(expression, sp.exp | sp.log):
        values = [sp.exp(value) if isinstance(expression, sp.log) else sp.log(value)]
    else:
        values = [value, -value] if isinstance(expression, sp.Abs) else []
    return [root for each in values for root in invert(inner, unknown, each)]


def _factor_roots(factor: Any, unknown: sp.Symbol) -> list[Any] | None:
    if factor.count(unknown) == 1 and (direct := invert(factor, unknown, sp.S.Zero)):
        return direct
    generators = [g for g in sp.Poly(factor).gens if g.has(unknown)]
    if len(generators) == 1 and (polynomial := sp.Poly(factor, generators[0])).degree() <= 2:
        *leading, b, c = polynomial.all_coeffs()
        root = sp.sqrt(sp.factor_terms(b**2 - 4 * leading[0] * c)) if leading else 0
        values = [(s * root - b) / (2 * leading[0]) for s in (1, -1)] if leading else [-c / b]
        return [each for value in values for each in invert(generators[0], unknown, value)] or None
    sine, cosine = sp.sin(unknown), sp.cos(unknown)
    if set(generators) == {sine, cosine} and sp.expand(factor - factor.coeff(sine) * sine).coeff(cosine, 0) == 0:
        a, b = factor.coeff(sine), factor.coeff(cosine)
        return [sp.atan2(-b, a), sp.atan2(b, -a)]
    if any(isinstance(g, sp.Function) and not isinstance(g, sp.exp | sp.log) for g in generators):
        return None
    if len(generators) > 1 and unknown in generators:
        return None  # such as u + log(u), which no elementary function inverts
    if generators == [unknown] and len({power % 2 for (power,) in sp.Poly(factor, unknown).monoms()}) > 1:
        return None  # the formula for a cubic or a quartic explains nothing
    return attempt(_SOLVE_SECONDS, lambda: sp.solve(factor, unknown, check=False, simplify=False)) or None


def roots(equation: Any, unknown: sp.Symbol) -> list[Any]:
    """Candidates that include every real solution of equation = 0, or none if it cannot be solved."""
    if sp.count_ops(equation) > LARGEST or equation.has(sp.Piecewise, sp.Derivative):
        return []
    if any(f.has(unknown) for f in equation.atoms(sp.polygamma, sp.besseli, sp.sign, sp.erf, sp.erfc)):
        return []
    found: list[Any] = []
    for factor in sp.Mul.make_args(sp.factor(sp.together(equation).as_numer_denom()[0])):
        base = factor.as_base_exp()[0]
        if base.has(unknown) and not base.is_positive:
            if (more := _factor_roots(base, unknown)) is None:
                return []
            found += more
    return [root for root in found if not root.has(sp.I, sp.LambertW, sp.zoo, sp.nan)]
