"""Statistics that are held at a bound, such as Max(0, mean(x))."""

from typing import Any, NamedTuple

import sympy as sp

from thetahat.derivation.notation import outermost
from thetahat.derivation.problem import Problem


class Unclipped(NamedTuple):
    """A statistic as it is where no bound holds it, which is where each of the `gaps` is positive."""

    statistic: Any
    gaps: list[Any]


def unclipped(statistic: Any) -> Unclipped | None:
    """None if a choice is between two functions of the data."""
    gaps: list[Any] = []

    def opened(choice: Any) -> Any:
        if isinstance(choice, sp.Piecewise):
            value, condition = choice.args[0]
            gaps.extend(relation.gts - relation.lts for relation in sp.And.make_args(condition))
            return value
        varying = [arg for arg in choice.args if outermost(arg)]
        if len(varying) != 1:
            return choice
        side = 1 if isinstance(choice, sp.Max) else -1
        gaps.extend(side * (varying[0] - bound) for bound in choice.args if bound != varying[0])
        return varying[0]

    def is_choice(part: Any) -> bool:
        is_proviso = isinstance(part, sp.Piecewise) and len(part.args) == 1
        return (is_proviso or isinstance(part, sp.Max | sp.Min)) and bool(outermost(part))

    smooth = statistic.replace(is_choice, opened)
    return None if any(map(is_choice, sp.preorder_traversal(smooth))) else Unclipped(smooth, list(dict.fromkeys(gaps)))


def exceeds(gap: Any, relation: Any = sp.Gt) -> Any:
    """That a gap is positive, as an inequality with any constant on the right."""
    constant, rest = gap.as_coeff_Add()
    if rest.could_extract_minus_sign():
        return relation(constant, -rest, evaluate=False).reversed
    return relation(rest, -constant, evaluate=False)


def _soft_threshold(form: Any, total: sp.Symbol, problem: Problem) -> tuple[Any, Any, Any] | None:
    """(above, below, corner) if the form is Max(above, Min(below, corner)), with `below` the greater."""
    if not isinstance(form, sp.Max) or len(form.args) != 2:
        return None
    above, rest = sorted(form.args, key=lambda arg: isinstance(arg, sp.Min))
    if not isinstance(rest, sp.Min) or len(rest.args) != 2 or not above.has(total):
        return None
    corner, below = sorted(rest.args, key=lambda arg: arg.has(total))
    return (above, below, corner) if problem.sign(sp.expand(below - above)) == 1 else None


def clipped_normal_moments(form: Any, total: sp.Symbol, mean: Any, sd: Any, problem: Problem) -> tuple[Any, Any] | None:
    """The mean and the mean square of `form`, a linear function of a normal `total` that is held within bounds."""
    if parts := _soft_threshold(form, total, problem):  # at most one of the two sides is off the corner
        above, below, corner = parts
        sides = sp.Max(above, corner, evaluate=False), sp.Min(below, corner, evaluate=False)
        upper, lower = (clipped_normal_moments(side, total, mean, sd, problem) for side in sides)
        return upper and lower and (upper[0] + lower[0] - corner, upper[1] + lower[1] - corner**2)
    inner, bounds = form, {}
    while isinstance(inner, sp.Max | sp.Min) and len(inner.args) == 2 and type(inner) not in bounds:
        bound, rest = sorted(inner.args, key=lambda arg: arg.has(total))
        bounds[type(inner)], inner = bound, rest
    slope = sp.diff(inner, total)
    if (
        inner.has(sp.Max, sp.Min)
        or sp.Tuple(slope, *bounds.values()).has(total)
        or not (side := problem.sign(slope * sd))
    ):
        return None
    centre, spread = sp.factor(inner.xreplace({total: mean})), sp.factor(side * slope * sd)
    first, second = centre, centre**2 + spread**2
    for kind, bound in bounds.items():  # trade the part of each moment beyond the bound for the bound's own
        inward = 1 if kind is sp.Max else -1
        z = inward * (centre - bound) / spread
        beyond, height = sp.erfc(z / sp.sqrt(2)) / 2, inward * spread * sp.exp(-(z**2) / 2) / sp.sqrt(2 * sp.pi)
        first += (bound - centre) * beyond + height
        second += (bound**2 - centre**2 - spread**2) * beyond + (centre + bound) * height
    return first, second
