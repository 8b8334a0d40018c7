"""Integrals in closed form, within a time limit. SymPy is imported on first use."""

import functools

from thetahat.symbolic.expr import Expr

SECONDS = 4.0


@functools.lru_cache(maxsize=256)
def closed_form(formula: Expr, low: Expr, high: Expr, discrete: bool, positive: tuple[str, ...]) -> Expr | None:
    """The integral or sum of exp(formula) over x, if SymPy finds one in time. It is unchecked: SymPy can be wrong."""
    from thetahat.symbolic.limit import attempt

    try:
        return attempt(SECONDS, lambda: _integrate(formula, low, high, discrete, positive))
    except Exception:  # SymPy's integration fails with errors of every kind, or leaves what no formula can hold
        return None


def _integrate(formula: Expr, low: Expr, high: Expr, discrete: bool, positive: tuple[str, ...]) -> Expr:
    import sympy as sp

    from thetahat.symbolic.sympy_bridge import from_sympy, to_sympy

    names = {name: sp.Symbol(name, positive=True) for name in positive}
    x = sp.Symbol("x", real=True)
    density = sp.expand_power_exp(sp.exp(sp.expand_mul(to_sympy(formula, names), deep=False)))
    density = density.replace(
        sp.exp, lambda power: sp.exp(power).rewrite(sp.Pow) if power.has(sp.log) else sp.exp(power)
    )
    a, b = to_sympy(low, names), to_sympy(high, names)
    if discrete:
        return from_sympy(sp.summation(density, (x, a, b)))
    t = sp.Symbol("_t", positive=True)  # each side of 0 by itself, which resolves abs(x)
    sides = [(1, sp.Max(a, 0), sp.Max(b, 0)), (-1, sp.Max(-b, 0), sp.Max(-a, 0))]
    total = sum(sp.integrate(density.subs(x, sign * t), (t, *ends), conds="none") for sign, *ends in sides)
    return from_sympy(sp.simplify(total))
