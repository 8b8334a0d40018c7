"""The range that a formula's form allows, by interval arithmetic. No interval for it should go beyond that."""

import math
from collections.abc import Mapping

from thetahat.symbolic.expr import CONSTANT, Expr, walk

Range = tuple[float, float]
ANY, NONNEGATIVE, SHARE = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)
_OF_FUNCTIONS = {"exp": NONNEGATIVE, "sqrt": NONNEGATIVE, "abs": NONNEGATIVE, "expit": SHARE, "ndtr": SHARE}


def _of_operation(item: Expr, parts: list[Range]) -> Range:
    name, args = item.op.name, item.args
    if name == "add":
        return sum(low for low, _ in parts), sum(high for _, high in parts)
    if name == "neg":
        return -parts[0][1], -parts[0][0]
    if name == "mul" and args[0] is not args[1]:
        products = [a * b if a and b else 0.0 for a in parts[0] for b in parts[1]]
        return min(products), max(products)
    is_square = name == "mul" or (name == "pow" and args[1].op is CONSTANT and args[1].value % 2 == 0)
    if is_square or (name in ("pow", "recip") and parts[0][0] >= 0):
        return NONNEGATIVE
    return _OF_FUNCTIONS.get(name, ANY)


def limits(formula: Expr, known: Mapping[Expr, Range]) -> Range:
    """`known` holds the ranges of any parts, such as probabilities, whose form does not show them."""
    ranges: dict[Expr, Range] = {}
    for item in walk([formula]):
        if item.op is CONSTANT:
            ranges[item] = float(item.value), float(item.value)
        else:
            ranges[item] = known.get(item) or _of_operation(item, [ranges[arg] for arg in item.args])
    return ranges[formula]
