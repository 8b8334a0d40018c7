"""th.family_table: the built-in families as a reader looks them up."""

from thetahat.families import NAMES, lookup
from thetahat.families.base import Domain, Support
from thetahat.families.vectors import Categorical, Dirichlet, MultivariateNormal
from thetahat.report.table import Table
from thetahat.symbolic.expr import SYMBOL

NOTATION = "z is (x - loc)/scale, or x/scale where there is no loc. For counts, the density is the probability of x."


def _between(low: str, name: str, high: str, closed: tuple[bool, bool]) -> str:
    left, right = ("<=" if end else "<" for end in closed)
    if high == "inf" and not closed[1]:
        return f"{name} real" if low == "-inf" else f"{name} {left.replace('<', '>')} {low}"
    return f"{low} {left} {name} {right} {high}"


def _range(name: str, domain: Domain, fixed: float | None) -> str:
    text = _between(f"{domain.low:g}", name, f"{domain.high:g}", domain.closed)
    return text if fixed is None else f"{text} (fixed, {fixed:g} by default)"


def _support(support: Support) -> str:
    if support.text or support.circular:
        return support.text or "-pi <= x <= pi"
    low, high = (end.value if end.op is SYMBOL else f"{float(end.value):g}" for end in support.ends)
    if support.discrete:
        return "0, 1" if high == "1" else "0, 1, 2, ..." + ("" if high == "inf" else f", {high}")
    return _between(low, "x", high, support.closed)


def family_table() -> Table:
    """Each built-in family's support, parameters and density, and the same distribution in SciPy and in R.

    Returns
    -------
    Table
        With the columns family, support, parameters, density, scipy and r.

    Examples
    --------
    >>> import thetahat as th
    >>> table = th.family_table()
    >>> dict(zip(table["family"], table["scipy"]))["gamma"]
    'gamma(shape, scale=1/rate)'
    """
    rows: list[tuple[str, ...]] = []
    for family in map(lookup, NAMES):
        ranges = ", ".join(_range(name, domain, family.defaults.get(name)) for name, domain in family.params.items())
        rows.append((family.name, _support(family.support), ranges, *family.printed))
    for vector in (Categorical, MultivariateNormal, Dirichlet):
        rows.append((vector.name, vector.printed_support, vector.printed_params, *vector.printed))
    names = ("family", "support", "parameters", "density", "scipy", "r")
    return Table(dict(zip(names, zip(*rows, strict=True), strict=True)), notes=[NOTATION])
