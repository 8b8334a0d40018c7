"""th.family."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from thetahat.aliases import SympyExpression
from thetahat.errors import DataError, unknown
from thetahat.families.base import NONNEGATIVE, POSITIVE, PROBABILITY, REAL, UNIT, Domain, Family, Support
from thetahat.families.numerical import log_integral, standard_form
from thetahat.families.own.examine import Probe, may_have_many_peaks
from thetahat.families.own.start import STATISTICS, Start, Unit
from thetahat.families.tails import positive_names
from thetahat.kernels.rows import evaluate
from thetahat.kernels.tiers import compiling
from thetahat.symbolic.expr import Expr, equal, lift, where
from thetahat.symbolic.integration import closed_form
from thetahat.symbolic.logarithm import Range, logarithm, ranges_of, with_safe_logs
from thetahat.symbolic.parse import parse
from thetahat.symbolic.tracing import as_formula, trace

Formula: TypeAlias = str | Callable[..., Any] | SympyExpression

MOST_PARAMETERS = 12
_KINDS = {"positive": POSITIVE, "real": REAL, "unit": UNIT, "nonnegative": NONNEGATIVE, "probability": PROBABILITY}
_RESERVED = {
    "x": "the observation",
    "n": "the size of a sample",
    "trials": "the number of attempts in the binomial families",
    **dict.fromkeys(("pi", "e", "inf"), "a constant"),
    **dict.fromkeys(("group", "loglik", "status"), "a column of the tables of results"),
}
_CDF_DOWN_TO = -9.0  # log-probability; further out a user's cdf may have lost digits, and the density is integrated


@dataclass(frozen=True)
class _Recipe:
    """A checked declaration. It is all that a pickle holds."""

    name: str
    params: tuple[tuple[str, str | Range], ...]
    log_density: Expr
    ends: tuple[Expr, Expr]
    closed: tuple[bool, bool]
    discrete: bool
    integrate: bool  # whether the density is still to be divided by its numerical integral
    tails: tuple[Expr, Expr] | None
    start: tuple[tuple[str, Expr], ...]
    units: tuple[tuple[str, Unit], ...]
    traits: tuple[tuple[str, Any], ...]


@dataclass(frozen=True, eq=False, repr=False)
class _OwnFamily(Family):
    recipe: _Recipe | None = None


@functools.lru_cache(maxsize=256)
def _domain(kind: str | Range) -> Domain:
    if isinstance(kind, str):
        return _KINDS[kind]
    low, high = kind
    for usual in (POSITIVE, REAL, UNIT):
        if kind == (usual.low, usual.high):
            return usual
    if math.isfinite(low) and math.isfinite(high):
        base, origin, unit, words = UNIT, low, high - low, f"between {low:g} and {high:g}"
    elif math.isfinite(low):
        base, origin, unit, words = POSITIVE, low, 1, f"above {low:g}"
    else:
        base, origin, unit, words = POSITIVE, high, -1, f"below {high:g}"
    natural, coordinate = (lambda t: origin + unit * base.natural(t)), (lambda v: base.coordinate((v - origin) / unit))
    return Domain(words, low, high, natural=natural, coordinate=coordinate, unitless=True)


@functools.lru_cache(maxsize=256)
def _built(recipe: _Recipe) -> Family:
    params = {name: _domain(kind) for name, kind in recipe.params}
    support, log_density = Support(*recipe.ends, recipe.closed, recipe.discrete), recipe.log_density
    if recipe.integrate:
        log_density -= log_integral(log_density, support, positive_names(params))
    fields = dict(recipe.traits)
    if recipe.tails:
        log_cdf, log_sf = fields["log_cdf"], fields["log_sf"] = recipe.tails
        fields["tails_apply"] = where(log_cdf > _CDF_DOWN_TO, log_sf > _CDF_DOWN_TO, 0)
    fields["many_peaks"] = may_have_many_peaks(recipe.log_density, params)
    fields["unit_powers"] = {name: unit.power for name, unit in recipe.units}
    start = Start(log_density, support, params, dict(recipe.units), dict(recipe.start))
    return _OwnFamily(recipe.name, params, support, log_density, start, recipe=recipe, **fields)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def checked_ranges(params: Any) -> dict[str, str | Range]:
    if not isinstance(params, Mapping):
        raise DataError(f'params must give each parameter a range, such as {{"a": "positive"}}, not {params!r}.')
    if len(params) > MOST_PARAMETERS:
        raise DataError(f"A family can have {MOST_PARAMETERS} parameters at most, not {len(params)}.")
    kinds: dict[str, str | Range] = {}
    for name, kind in params.items():
        if not (isinstance(name, str) and name.isidentifier() and name[0] != "_"):
            raise DataError(f"{name!r} cannot name a parameter. Use letters, digits and _, and start with a letter.")
        if name in _RESERVED or (name.endswith("_se") and name[:-3] in params):
            meaning = _RESERVED.get(name, f"the standard error of {name[:-3]}")
            raise DataError(f"A parameter cannot be named {name!r}, which stands for {meaning}. Choose another name.")
        if _is_pair(kind):
            low, high = (limit if end is None else end for end, limit in zip(kind, (-math.inf, math.inf), strict=True))
            if not (isinstance(low, numbers.Real) and isinstance(high, numbers.Real) and low < high):
                raise DataError(f"The range of {name} must be two numbers (low, high) with low < high, not {kind!r}.")
            kinds[name] = float(low), float(high)
        elif isinstance(kind, str) and kind in _KINDS:
            kinds[name] = kind
        else:
            raise unknown(f"range of {name}:", kind, [*_KINDS, "(low, high)"])
    return kinds


def _formula(given: Any, names: list[str], what: str) -> Expr:
    """Text, a number, a SymPy expression or, if x is among the names, a function."""
    if isinstance(given, str):
        return parse(given, names)
    if callable(given) and "x" in names and not hasattr(given, "free_symbols"):
        formula = trace(given, names[1:])
    elif isinstance(given, numbers.Real) or hasattr(given, "free_symbols"):
        formula = as_formula(given)
    else:
        raise DataError(f"{what} must be text or a {'function' if 'x' in names else 'number'}, not {given!r}.")
    if strangers := sorted(formula.symbols - set(names)):
        raise unknown(f"name in {what}:", strangers[0], names)
    return formula


def _support(support: Any, names: list[str], discrete: bool) -> Support:
    if support is None:
        support = (0 if discrete else None), None
    if not _is_pair(support):
        raise DataError(f"support must be a pair (low, high) of numbers or text, not {support!r}.")
    ends = []
    for given, default in zip(support, (-math.inf, math.inf), strict=True):
        end = _formula(default if given is None else given, names, "An end of the support")
        if discrete and end.symbols:
            raise DataError("The support of a discrete family cannot depend on a parameter. Give its ends as numbers.")
        if not end.symbols and (math.isinf(value := float(evaluate(end, {}))) or discrete):
            if math.isfinite(value) and not value.is_integer():
                raise DataError(f"The support of a discrete family must end on whole numbers, not {value:g}.")
            end = lift(value)
        ends.append(end)
    return Support(ends[0], ends[1], discrete=discrete)


def _starts(start: Any, params: Mapping[str, Domain]) -> tuple[dict[str, Expr], dict[str, float]]:
    """Starting values as formulas in the data's statistics, and those of them that are plain numbers."""
    if not isinstance(start, Mapping):
        raise DataError(f"start must be a dict of starting values by parameter name, not {start!r}.")
    formulas = {name: _formula(value, list(STATISTICS), f"The start of {name}") for name, value in start.items()}
    plain = {name: float(evaluate(formula, {})) for name, formula in formulas.items() if not formula.symbols}
    for name in formulas:
        if name not in params:
            raise unknown("parameter in start:", name, params)
        if name in plain and not params[name].contains(plain[name]):
            raise DataError(f"The start of {name} must be {params[name].description}, not {plain[name]:g}.")
    return formulas, plain


def _log_constant(probe: Probe, known: Mapping[str, Range]) -> Expr | None:
    """The log of the density's integral, unless it has to be computed anew at each value of the parameters."""
    positive = positive_names(probe.params)
    form = standard_form(probe.log_density, probe.support, positive)
    total = closed_form(form.inner, form.low, form.high, probe.support.discrete, tuple(positive))
    if total is not None and probe.agrees(found := form.log_factor + logarithm(total, known)):
        return found
    if form.inner.symbols <= {"x"}:
        return form.log_factor + float(evaluate(log_integral(form.inner, form.support), {}))
    return None


def family(
    name: str,
    density: Formula | None = None,
    *,
    log_density: Formula | None = None,
    loss: Formula | None = None,
    params: Mapping[str, str | Sequence[float | None]] | None = None,
    support: Sequence[float | str | None] | None = None,
    discrete: bool = False,
    normalize: bool = False,
    start: Mapping[str, float | str] | None = None,
    cdf: Formula | None = None,
) -> Family:
    """A family of your own, which can be used wherever a built-in family's name can.

    Parameters
    ----------
    name
        What results call it.
    density, log_density, loss
        Exactly one of these: text in x and the parameters, a function of symbols, or a SymPy expression. A loss stands
        for the density exp(-loss), normalised.
    params
        The range of each parameter by name: "positive", "real", "unit" or (low, high), without their ends; or
        "nonnegative" or "probability", with them.
    support
        (low, high); each is a number, None, or text in the parameters. The default is every real number, or every
        count.
    discrete
        Whether x is a whole number, and the density its probability.
    normalize
        Divide the density by its integral. Otherwise a density that does not integrate to 1 is refused.
    start
        Values to start from, by name: numbers, or text in mean, sd, median, min and max. Rarely needed.
    cdf
        The distribution function, if you know it. It is checked, and makes censored fits faster.

    Returns
    -------
    Family
        To pass to `th.fit`, `th.regress`, `th.dist` and the rest.

    Examples
    --------
    >>> import thetahat as th
    >>> power = th.family("power", "a * x**(a - 1)", params={"a": "positive"}, support=(0, 1))
    >>> th.fit([0.5, 0.25, 0.5], power)
    <Fit power(a=1.08202), n=3, interior>
    """
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 100):
        raise DataError(f"A family's name must be one line of up to 100 characters, not {name!r}.")
    forms = {"density": density, "log_density": log_density, "loss": loss}
    if len(given := [key for key, form in forms.items() if form is not None]) != 1:
        raise DataError(f"Give exactly one of density, log_density and loss; got {' and '.join(given) or 'none'}.")
    kinds = checked_ranges({} if params is None else params)
    domains, names = {key: _domain(kind) for key, kind in kinds.items()}, ["x", *kinds]
    formula, line = _formula(forms[given[0]], names, given[0]), _support(support, names[1:], bool(discrete))
    low, high = line.ends
    if unused := [key for key in kinds if key not in formula.symbols | low.symbols | high.symbols]:
        raise DataError(f"The parameter {unused[0]} is in neither the {given[0]} nor the support. Remove it.")
    starts, plain = _starts({} if start is None else start, domains)
    known: dict[str, Range] = {key: (domain.low, domain.high) for key, domain in domains.items()}
    known["x"] = ranges_of(low, known)[low][0], ranges_of(high, known)[high][1]
    logged = logarithm(formula, known) if density is not None else with_safe_logs(formula, known)
    logged, normalize = (-logged, True) if loss is not None else (logged, bool(normalize))

    with np.errstate(all="ignore"), compiling("never"):
        probe = Probe(name, logged, line, domains, plain)
        probe.check_sign(formula if density is not None else None)
        probe.check_total(normalize)
        constant = _log_constant(probe, known) if normalize else lift(0)
        logged -= constant if constant is not None else 0
        tails = None
        if cdf is not None:
            probe.check_cdf(below := _formula(cdf, names, "cdf"))
            tails = logarithm(below, known), logarithm(1 - below, known)
        units = probe.units(logged - probe.log_total if constant is None else logged)
        if probe.has_gaps:
            logged = where(equal(logged, logged), logged, -math.inf)
        shape = line.ends, probe.closed(), line.discrete, constant is None, tails
        lists: list[Any] = [tuple(table.items()) for table in (starts, units, probe.traits())]
    return _built(_Recipe(name, tuple(kinds.items()), logged, *shape, *lists))
