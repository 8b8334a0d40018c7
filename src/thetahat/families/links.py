"""Links, and a family's parameters as formulas in unbounded predictors. Regression and the losses share them."""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from thetahat.errors import DataError, unknown
from thetahat.families.base import UNIT, Domain, Family
from thetahat.symbolic.expr import Expr, lift, substitute, symbol
from thetahat.symbolic.functions import exp, expit, expm1, log, log1p
from thetahat.symbolic.special import ndtr, ndtri


@dataclass(frozen=True)
class Link:
    """`natural` takes a predictor to a parameter between `low` and `high`, and `coordinate` takes it back."""

    name: str
    natural: Callable[[Expr], Expr]
    coordinate: Callable[[Expr], Expr]
    low: float = -math.inf
    high: float = math.inf


LINKS = {
    link.name: link
    for link in (
        Link("identity", lift, lift),
        Link("log", exp, log, 0),
        Link("logit", expit, UNIT.coordinate, 0, 1),
        Link("probit", ndtr, ndtri, 0, 1),
        Link("cloglog", lambda t: -expm1(-exp(t)), lambda p: log(-log1p(-p)), 0, 1),
        Link("inverse", lambda t: 1 / t, lambda value: 1 / value),
    )
}


def default_link(domain: Domain) -> Link:
    """Logit from 0 to 1, log from 0 upwards, and otherwise the identity."""
    return LINKS["identity" if domain.low != 0 else "logit" if domain.high == 1 else "log"]


@dataclass(frozen=True, eq=False)
class Predictors:
    """A family in terms of one predictor a parameter. A predictor's symbol carries its parameter's name.

    A modelled parameter is `links[name].natural` of its predictor. Any other is its domain's `natural` of it.
    """

    family: Family
    domains: Mapping[str, Domain]  # the main parameter first; these are the mean form's, if the family has one
    links: Mapping[str, Link]  # of the modelled parameters
    natural: Mapping[str, Expr]  # each of `domains`, in its predictor
    params: Mapping[str, Expr]  # each of the family's own parameters, in the predictors

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.domains)

    def linked(self, formula: Expr) -> Expr:
        """A formula in the family's own parameters as one in the predictors."""
        return substitute(formula, self.params)

    def __reduce__(self) -> tuple[object, ...]:
        return predictors, (self.family, self.links[self.names[0]].name, tuple(self.links))


def predictors(family: Family, link: str | None = None, modelled: Collection[str] | None = None) -> Predictors:
    """`link` is the main parameter's. `modelled` names the others that get a link too; None means all of them."""
    if link is not None and (not isinstance(link, str) or link not in LINKS):
        raise unknown("link", link, LINKS)
    domains = dict(family.mean_form.params if family.mean_form else family.params)
    main = next(iter(domains)) if family.mean_form or family.main is None else family.main
    for name in modelled or ():
        if name not in domains:
            raise unknown(f"{family.name} parameter", name, domains)
    others = frozenset(domains.keys() - family.defaults.keys() if modelled is None else modelled)
    return _predictors(family, main, link or default_link(domains[main]).name, others - {main})


@functools.lru_cache(maxsize=256)
def _predictors(family: Family, main: str, link: str, others: frozenset[str]) -> Predictors:
    form = family.mean_form
    given = form.params if form else family.params
    domains = {main: given[main], **given}
    if LINKS[link].high == 1 and domains[main].high != 1:
        raise DataError(f"The {link} link is for probabilities, but {main} of {family.name} is not one.")
    links = {main: LINKS[link], **{name: default_link(domains[name]) for name in domains if name in others}}
    natural = {name: links.get(name, domain).natural(symbol(name)) for name, domain in domains.items()}
    params = {name: substitute(form.original[name], natural) if form else natural[name] for name in family.params}
    return Predictors(family, domains, links, natural, params)
