"""The text of options as the values that the library takes. None of it is run as code."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import thetahat as th
from thetahat.cli.arguments import Known, OwnDensity
from thetahat.errors import DataError, unknown
from thetahat.families import lookup, vector_name

_CALL = re.compile(r"\s*([^()=]+?)\s*\((.*)\)\s*", re.DOTALL)


def split(text: str, mark: str = ",") -> list[str]:
    """The parts between the marks that stand outside brackets."""
    parts, depth, start = [], 0, 0
    for index, letter in enumerate(text):
        depth += (letter in "([") - (letter in ")]")
        if letter == mark and depth <= 0:
            parts.append(text[start:index].strip())
            start = index + 1
    return [*parts, text[start:].strip()]


def items(texts: Iterable[str] | None) -> list[str]:
    """The values of an option that may be repeated, or given a list with commas."""
    return [part for text in texts or () for part in split(text)]


def number(text: str, option: str) -> float:
    """Such as 1e-3, inf or 99%."""
    try:
        value = float(Decimal(text.strip()[:-1]) / 100 if text.strip().endswith("%") else text)
    except (ValueError, ArithmeticError):
        value = math.nan
    if math.isnan(value):
        raise DataError(f"{option} needs a number, not {text!r}.")
    return value


def count(text: str, option: str) -> float:
    """`number`, as an int if it is whole."""
    return int(value) if (value := number(text, option)).is_integer() else value


def probability(text: str, option: str) -> float:
    if not 0 < (value := number(text, option)) < 1:
        raise DataError(f"{option} must be between 0 and 1, such as 0.95, or a percentage such as 95%; got {text!r}.")
    return value


def _numbers(text: str, option: str, depth: int = 2) -> Any:
    """A number, or a vector or matrix in square brackets. [2] * 3 is [2, 2, 2]."""
    if repeated := re.fullmatch(r"\[([^][,]+)\]\s*\*\s*([0-9]{1,6})", text):
        return [number(repeated[1], option)] * int(repeated[2])
    if depth and text.startswith("[") and text.endswith("]"):
        return [_numbers(part, option, depth - 1) for part in split(text[1:-1])]
    return number(text, option)


def named(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    """NAME=VALUE pairs. A value with no name is under ""."""
    pairs: dict[str, str] = {}
    for text in texts or ():
        *names, value = split(text, "=")
        if (name := "=".join(names)) in pairs:
            raise DataError(f"{option} is given twice for {name or 'the same thing'}. Give it once, as NAME=VALUE.")
        pairs[name] = value
    return pairs


def distribution(text: str, option: str, own: Any = None) -> Any:
    """Such as "normal(0, 2.5)" or "gamma(shape=2, rate=1)". Values without names follow the parameters' order."""
    if not (call := _CALL.fullmatch(text)):
        raise DataError(f"{option} needs a family with values, such as 'normal(0, 2.5)', not {text!r}.")
    kind = own if own and own.name == call[1] else family(call[1])
    parts = split(call[2]) if call[2].strip() else []
    order = {"dirichlet": ["alpha"], "multivariate_normal": ["mu", "covariance"]}.get(kind, [])
    if hasattr(kind, "params"):
        order = [*kind.params, *["trials"] * kind.has_trials]
    if kind == "dirichlet" and len(parts) > 1:
        parts = [f"[{','.join(parts)}]"]
    if any("=" not in part for part in parts[len(order) :]):
        names = f"takes {', '.join(order)}" if order else "needs a name for each value"
        raise DataError(f"{option}: {getattr(kind, 'name', kind)} {names}; got {', '.join(parts)}.")
    pairs = named((part if "=" in part else f"{order[j]}={part}" for j, part in enumerate(parts)), option)
    return th.dist(kind, **{name: _numbers(value, option) for name, value in pairs.items()})


def known(given: Known, symbolic: bool = False) -> dict[str, Any]:
    """`fixed` and `prior`. If `symbolic`, a name alone is a known parameter, or a prior, that has no numbers."""
    fixed: dict[str, Any] = {}
    for name, value in named((t if "=" in t else f"{t}=" for t in items(given.fixed)), "--fixed").items():
        if not (value or symbolic):
            raise DataError(f"--fixed takes NAME=VALUE, such as shape=2, not {name!r}.")
        fixed[name] = _numbers(value, f"--fixed {name}") if value else None
    prior = {
        name: text if symbolic and "(" not in text else distribution(text, "--prior")
        for name, text in named(given.prior, "--prior").items()
    }
    if "" in prior and len(prior) > 1:
        raise DataError("With several priors, name the parameter of each: --prior 'NAME=normal(0, 1)'.")
    return {"fixed": fixed or None, "prior": prior.get("", prior or None)}


def family(name: str) -> Any:
    """A built-in family, the name of a vector family, or SciPy's distribution for scipy.NAME."""
    if not name.startswith("scipy."):
        return vector_name(name) or lookup(name)
    import scipy.stats

    from thetahat.families.twins import is_scipy

    choices = {key: value for key, value in vars(scipy.stats).items() if is_scipy(value)}
    if (key := name.rpartition(".")[2]) not in choices:
        raise unknown("SciPy distribution", key, choices)
    return choices[key]


def is_discrete(family: Any) -> bool:
    """Whether a family, as `chosen_family` gives it, is one of counts."""
    from thetahat.families.from_scipy import ScipyFamily
    from thetahat.families.twins import is_scipy

    return bool(getattr(ScipyFamily(family) if is_scipy(family) else family, "discrete", False))


def _pair(text: str, option: str) -> list[str]:
    if len(ends := split(text)) != 2:
        raise DataError(f"{option} needs two ends, LOW,HIGH, such as 0,inf; got {text!r}.")
    return ends


def own_family(own: OwnDensity, name: str | None = None) -> Any:
    """The family that --density describes, or None."""
    if own.density is None and own.log_density is None:
        if own != OwnDensity():
            raise DataError("--param, --support, --discrete and --normalize describe a --density, and there is none.")
        return None
    if own.density is not None and own.log_density is not None:
        raise DataError("Give --density or --log-density, not both.")
    params = named(own.param, "--param")
    if not params or "" in params:
        raise DataError("Give each parameter of the density its range, as in --param a=positive --param b=real.")
    ranges = {
        key: [number(end, f"--param {key}") for end in _pair(text, f"--param {key}")] if "," in text else text
        for key, text in params.items()
    }
    support = None if own.support is None else _pair(own.support, "--support")
    return th.family(
        name or "own",
        own.density,
        log_density=own.log_density,
        params=ranges,
        support=support,
        discrete=own.discrete,
        normalize=own.normalize,
    )


def chosen_family(name: str | None, own: OwnDensity, advice: str = "") -> Any:
    """The user's density, for which `name` is only a title, or else the family of that name."""
    if (found := own_family(own, name)) is not None:
        return found
    if name is None:
        raise DataError(f"Name a family{advice}. 'thetahat families' lists them, and --density gives your own.")
    return family(name)
