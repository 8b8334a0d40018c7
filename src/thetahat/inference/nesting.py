"""Whether one model is a special case of another on the same data, and how it is restricted."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families import lookup
from thetahat.families.base import Family
from thetahat.families.facts import Restriction
from thetahat.families.links import Predictors
from thetahat.likelihood.model import Model
from thetahat.likelihood.regression.answers import RegressionAnswers
from thetahat.likelihood.sample import Sample

_INF = math.inf


def _routes(small: Family, large: Family) -> Iterator[Restriction]:
    """The restrictions along each chain of special cases from one built-in family to another."""
    if small.name in large.special_cases:
        yield large.special_cases[small.name]
    for middle, outer in large.special_cases.items():
        for inner in _routes(small, lookup(middle)):
            known = {name: inner.get(one) if isinstance(one, str) else one for name, one in outer.items()}
            yield {name: one for name, one in known.items() if one is not None}


def _is_same_sample(one: Sample, other: Sample) -> bool:
    """Whether the two are stored alike, as they nearly always are if they hold the same data."""

    def columns(sample: Sample) -> tuple[Any, ...]:
        return sample.x, sample.upper, sample.weights, sample.trials, *(sample.window or (None, None))

    return all(a is b or np.array_equal(a, b) for a, b in zip(columns(one), columns(other), strict=True))


def _same_data(small: Model, large: Model) -> bool:
    def table(model: Any) -> list[np.ndarray] | None:
        if not model.has_sample:
            return None if model.source or model.kind == "function" else [model.x, model.shares]
        sample = model.sample
        columns = (sample.x, sample.x if sample.upper is None else sample.upper, *(sample.window or (-_INF, _INF)))
        counts = (1 if column is None else column for column in (sample.weights, sample.trials))
        return list(np.broadcast_arrays(*columns, *counts))

    if small.has_sample and large.has_sample and _is_same_sample(small.sample, large.sample):
        return True
    first, second = table(small), table(large)
    if first is None or second is None:  # a function keeps its data to itself, and Dask data have their source
        return first is second
    if [one.shape for one in first] != [one.shape for one in second]:
        return False
    if all(map(np.array_equal, first, second)):
        return True
    unordered = small.has_sample and not small.kind == large.kind == "regression"
    return unordered and np.array_equal(np.array(first)[:, np.lexsort(first)], np.array(second)[:, np.lexsort(second)])


def in_smaller(small: Model, large: Model, rule: Restriction, name: str) -> float | str | None:
    """What a parameter of the larger family is in the smaller fit: a number, a free parameter's name, or neither."""
    own = name if small.title == large.title else rule.get(name)
    return small.fixed.get(own, own) if isinstance(own, str) else own


def formulas_on_edges(small: Model, large: Model, rule: Restriction) -> list[str]:
    """The parameters that have a formula in the larger regression, and that the smaller fit holds on an edge."""
    if not isinstance(large, RegressionAnswers) or large.linking is None:
        return []
    values = {name: in_smaller(small, large, rule, name) for name in large.predictor_names[1 : large.modelled]}
    return [name for name, own in values.items() if not isinstance(own, str) and not _inside(large.family, name, own)]


def counterparts(small: Model, large: RegressionAnswers, rule: Restriction) -> dict[int, tuple[int, int]]:
    """For a predictor of the larger regression: the smaller one's formula that it must reproduce, and the sign."""
    if not isinstance(small, RegressionAnswers):
        return {}
    if small.linking is None:
        return {a: (a, 1) for a in range(len(large.spans))}
    inverted = small.family.main_is_rate and not large.family.main_is_rate
    found, modelled = {0: (0, -1 if inverted else 1)}, small.predictor_names[: small.modelled]
    for a, name in enumerate(large.predictor_names[1:], start=1):
        if (own := in_smaller(small, large, rule, name)) in modelled:
            found[a] = modelled.index(own), 1
    return found


def projected(large: RegressionAnswers, a: int, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (m, k) moves of free coordinates that best change predictor `a` by (m, rows) values, and what they leave."""
    design, span, free = large.designs[a], large.spans[a], (large.lower[0] < large.upper[0])[large.spans[a]]
    inverse = np.linalg.pinv(design.gram() * np.outer(free, free), hermitian=True)
    moves, rest = np.zeros((len(wanted), len(large.names))), wanted
    for _ in range(2):  # the second round removes what rounding left
        moves[:, span] += (step := design.transposed(rest) @ inverse * free)
        rest = rest - design.times(step)
    return moves, rest


def at_zero(model: Model) -> np.ndarray:
    """(k,) coordinates that are 0 unless they are fixed."""
    return np.where(model.lower[0] == model.upper[0], model.lower[0], 0)


def _main_link(linking: Predictors) -> str:
    """The link of the main parameter. One that is itself the logarithm of a scale, as a lognormal's is, adds a log."""
    name, link = next(iter(linking.links.items()))
    if linking.family.widest == (0, _INF) and linking.domains[name].low == -_INF:
        return "log" if link.name == "identity" else f"{link.name} of log"
    return link.name


def _check_terms(small: Model, large: Model, rule: Restriction) -> None:
    """Raise unless the larger regression's terms can give every predictor that the smaller one's can."""
    if not isinstance(large, RegressionAnswers):
        raise DataError("A regression is no special case of a fit with no covariates. Give the smaller fit first.")
    wanted = {a: np.full(large.rows, 0.7) for a in range(large.modelled)}
    if isinstance(small, RegressionAnswers):
        sources, free = counterparts(small, large, rule), small.lower[0] < small.upper[0]
        if unmatched := set(range(small.modelled)) - {b for b, _ in sources.values()}:
            name = small.predictor_names[unmatched.pop()]
            raise DataError(f"The fits are not nested: only the smaller one has a formula for {name}.")
        predictors = small.predictors(at_zero(small) + free * np.random.default_rng(0).standard_normal(len(free)))
        wanted |= {a: sign * predictors[b] for a, (b, sign) in sources.items()}
        if small.linking and large.linking and np.ptp(wanted[0]) > 0:
            inner, outer = _main_link(small.linking), _main_link(large.linking)
            is_share = [one.domains[one.names[0]].high == 1 for one in (small.linking, large.linking)]
            # Where a probability gives way to a mean, its log-odds are the logarithm of that mean or its negative.
            links_agree = (inner, outer) == ("logit", "log") if is_share == [True, False] else inner == outer
            if not links_agree:
                raise DataError(f"The fits are not nested: their links differ ({inner} and {outer}).")
            for name, value in rule.items():  # the larger regression may have other parameters than its family
                if name not in large.predictor_names and not isinstance(value, str) and math.isfinite(value):
                    raise DataError(f"The fits are not nested: the larger regression cannot hold {name} constant.")
    base = large.predictors(at_zero(large))
    for a, values in wanted.items():
        if np.abs(projected(large, a, (values - base[a])[None])[1]).max() > 1e-6 * (np.ptp(values) + 1):
            raise DataError(
                "The fits are not nested: the smaller one has a term, offset or fixed value that the larger one cannot "
                "reproduce. Compare them by AIC."
            )


def _inside(family: Any, name: str, value: Any) -> bool:
    domain = family.params.get(name) if family else None
    return value is None or domain is None or domain.low < value < domain.high


def restrictions(small: Model, large: Model) -> tuple[Restriction, dict[str, float]]:
    """What the larger model's parameters are in the smaller one, and those free ones that it holds at a number."""
    if small.source != large.source:
        for model in (small, large):
            if not model.has_data:
                model.require_rows("A likelihood ratio test")
        raise DataError(
            "Fits of Dask data can be checked for nesting only if both have the same Dask columns, formulas and link. "
            "Make the smaller one by fixing parameters, as in fixed={'x': 0}."
        )
    if small.n[0] != large.n[0] or not _same_data(small, large):
        sizes = f" ({small.n[0]:g} and {large.n[0]:g} observations)" * bool(small.n[0] != large.n[0])
        raise DataError(
            f"The fits are to different data{sizes}, so their likelihoods cannot be compared. Fit both to the same "
            "rows, with the same weights, censoring and truncation; a missing value can drop a row from one alone."
        )
    families = small.family, large.family
    rule: Restriction | None = {name: name for name in large.names if name in small.names}
    if families[0] is not families[1] and not (small.title == large.title and small.title.startswith("scipy")):
        built_in = all(isinstance(family, Family) and family.built_in for family in families)
        rule = next(_routes(*families), None) if built_in else None
    if rule is None or (small.title != large.title and families[0] is None):
        raise DataError(
            f"{small.title} is not known to be a special case of {large.title}. Fit the larger family with some "
            "parameters fixed, or compare the two by AIC."
        )
    held = {name: small.fixed.get(one) if isinstance(one, str) else one for name, one in rule.items()}
    regression = not large.source and "regression" in (small.kind, large.kind)
    if regression:
        _check_terms(small, large, rule)
    for name, value in large.fixed.items():
        coefficient = regression and large.names.index(name) not in getattr(large, "domains", ())
        if held.get(name) != value and not coefficient:
            raise DataError(
                f"The fits are not nested: the larger one fixes {name} at {value:g} and the smaller does not."
            )
    return rule, {name: value for name, value in held.items() if value is not None and name not in large.fixed}


def on_boundary(large: Model, held: Mapping[str, float]) -> list[str]:
    """The held parameters that are at an end of their range."""
    if family := large.family:
        return [name for name, value in held.items() if not _inside(family, name, value)]
    with np.errstate(invalid="ignore"):  # an intercept mixes the infinite ends of the slopes, and has none
        ends = large.natural(np.array([large.lower[0], large.upper[0]]))
    return [name for name, value in held.items() if value in ends[:, large.names.index(name)]]
