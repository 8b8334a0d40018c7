"""Derivatives of expression graphs. No other module differentiates a formula."""

from collections.abc import Sequence

from thetahat.symbolic.expr import ONE, POLYNOMIAL, SYMBOL, ZERO, Expr, lift, polynomial, walk, where


def differentiate(formulas: Sequence[Expr], name: str) -> list[Expr]:
    """The derivative of each formula by the symbol `name`."""
    slope: dict[Expr, Expr] = {}
    for item in walk(formulas):
        if name not in item.symbols:
            slope[item] = ZERO
        elif item.op is SYMBOL:
            slope[item] = ONE
        elif item.op is where:
            slope[item] = where(item.args[0], slope[item.args[1]], slope[item.args[2]])
        elif item.op is POLYNOMIAL:
            (u,) = item.args
            slope[item] = polynomial(u, [power * c for power, c in enumerate(item.value)][1:]) * slope[u]
        elif item.op.partials is None:  # comparisons and steps
            slope[item] = ZERO
        else:
            partials = item.op.partials(*item.args)
            slope[item] = sum((lift(p) * slope[arg] for p, arg in zip(partials, item.args, strict=True)), ZERO)
    return [slope[formula] for formula in formulas]


def derivative(formula: Expr, name: str) -> Expr:
    return differentiate([formula], name)[0]


def jet(formula: Expr, names: Sequence[str]) -> list[Expr]:
    """The value, the gradient and the Hessian row by row: 1 + k + k*k expressions."""
    gradient = [derivative(formula, name) for name in names]
    lower = [differentiate(gradient[: i + 1], name) for i, name in enumerate(names)]
    indices = range(len(names))
    return [formula, *gradient, *(lower[max(i, j)][min(i, j)] for i in indices for j in indices)]
