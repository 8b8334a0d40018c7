"""A family, its known values and its priors in SymPy's terms, with the algebra that depends on their ranges."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import sympy as sp

from thetahat.derivation.notation import Mean, Reduction, Total, masked, outermost, split
from thetahat.errors import DataError, fixed_by_name, unknown
from thetahat.families import lookup
from thetahat.families.base import Domain, Family
from thetahat.families.distribution import Distribution
from thetahat.likelihood.priors import checked_priors
from thetahat.symbolic.expr import CONSTANT
from thetahat.symbolic.sympy_bridge import number, to_sympy

LARGEST = 150  # operations in an expression that is still worth factoring or showing


def _symbol(name: str, low: float, high: float) -> sp.Symbol:
    return sp.Symbol(name, **{"positive" if low >= 0 else "negative" if high <= 0 else "real": True})


def symmetric(size: int, entry: Callable[[int, int], Any]) -> Any:
    """The matrix with `entry(j, k)`, for j >= k, on both sides of its diagonal."""
    once = functools.cache(entry)
    return sp.ImmutableMatrix(size, size, lambda j, k: once(max(j, k), min(j, k)))


def textbook_form(expression: Any, x: sp.Symbol) -> Any:
    """Powers as powers, logarithms of products as sums, and a special case at one value of x as a Kronecker delta."""

    def power(argument: Any) -> Any:
        logs = {t: [f for f in sp.Mul.make_args(t) if isinstance(f, sp.log)] for t in sp.Add.make_args(argument)}
        powers = {t: found[0].args[0] ** (t / found[0]) for t, found in logs.items() if len(found) == 1}
        return sp.exp(argument - sp.Add(*powers)) * sp.Mul(*powers.values())

    def cases(*pieces: Any) -> Any:
        (special, condition), (usual, _) = pieces[0], pieces[-1]
        if len(pieces) == 2 and isinstance(condition, sp.Eq) and condition.lhs == x and condition.rhs.is_number:
            change = special.subs(x, condition.rhs) - usual.subs(x, condition.rhs)
            if not change.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
                return usual + sp.KroneckerDelta(x, condition.rhs) * change
        return sp.Piecewise(*pieces)

    return sp.expand_log(expression.replace(sp.exp, power)).replace(sp.Piecewise, cases)


@dataclass(frozen=True)
class Prior:
    """A prior on one parameter. Without a family it is flat. `values` holds numbers, or symbols."""

    family: Family | None
    values: Mapping[str, Any]
    given: Distribution | None = None

    def log_density(self, at: sp.Symbol) -> Any:
        if self.family is None:
            return sp.S.Zero
        return textbook_form(to_sympy(self.family.log_density, {**self.values, "x": at}), at)

    def ends(self) -> list[Any]:
        return [to_sympy(end, self.values) for end in self.family.support.ends] if self.family else [-sp.oo, sp.oo]

    def __str__(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in self.values.items())
        return str(self.given) if self.given else f"{self.family.name}({values})" if self.family else "flat"


def symbolic_prior(prior: Any, taken: dict[str, Domain], avoid: Collection[str]) -> Prior:
    """A prior from a distribution, "flat", or a family, whose parameters stay symbols and are added to `taken`."""
    if isinstance(prior, Distribution):
        return Prior(prior.family, {name: number(value) for name, value in prior.params.items()}, prior)
    if isinstance(prior, str) and prior == "flat":
        return Prior(None, {})
    family, values = lookup(prior), {}
    if family.support.discrete:
        raise DataError(f"A prior must be continuous, which {family.name} is not.")
    for own, domain in family.params.items():
        name = own
        while name in taken or name in avoid:
            name += "_0"
        taken[name], values[own] = domain, _symbol(name, domain.low, domain.high)
    return Prior(family, values)


class Problem:
    """What is estimated. A fixed value of None, or a prior given as a family, stays a symbol."""

    def __init__(self, family: Family, fixed: Any = None, prior: Any = None) -> None:
        given = {**family.defaults, **fixed_by_name(fixed)}
        self.family = family
        self.trials: Any = given.pop("trials", None) if family.has_trials else None
        if self.trials is not None and not (
            isinstance(self.trials, Real) and float(self.trials).is_integer() and float(self.trials) > 0
        ):
            raise DataError(f"trials must be a whole number, 1 or more, not {self.trials!r}.")
        for name in given:
            if name not in family.params:
                raise unknown(f"{family.name} parameter", name, family.params)
        self.fixed = family.checked({name: value for name, value in given.items() if value is not None})
        self.domains = {name: domain for name, domain in family.params.items() if name not in self.fixed}
        self.symbols = {name: _symbol(name, d.low, d.high) for name, d in self.domains.items()}
        low, high = family.support.ends
        if high.value in self.symbols and self.fixed.get(low.value, low.value if low.op is CONSTANT else -1) >= 0:
            self.symbols[high.value] = _symbol(high.value, 0, math.inf)  # an upper end is above the lower one
        self.free = [symbol for name, symbol in self.symbols.items() if name not in given]
        self.symbols |= {name: number(value) for name, value in self.fixed.items()}
        if family.has_trials:
            self.symbols["trials"] = sp.Integer(self.trials) if self.trials else sp.Symbol("trials", positive=True)
        self.n = sp.Symbol("n", positive=True, integer=True)
        self.low, self.high = (to_sympy(end, self.symbols) for end in family.support.ends)
        above_zero = "nonnegative" if family.support.discrete else "positive"
        self.x = sp.Symbol("x", **{above_zero if self.low.is_nonnegative else "real": True})
        self.priors = self._priors(prior, given)
        self.sign, self.tidy = functools.cache(self._sign), functools.cache(self._tidy)  # the same parts recur

    def _priors(self, prior: Any, known: Mapping[str, Any]) -> dict[sp.Symbol, Prior]:
        if prior is None:
            return {}
        if not isinstance(prior, Mapping):
            if len(self.free) != 1:
                names = ", ".join(symbol.name for symbol in self.free)
                raise DataError(f"Say which parameter the prior is for: prior={{name: ...}}, from {names}.")
            prior = {self.free[0].name: prior}
        free = [symbol.name for symbol in self.free]
        definite = {name: one for name, one in prior.items() if name not in free or not isinstance(one, str | Family)}
        checked_priors(self.family, definite, known)
        avoid = {*self.symbols, "n", "x"}
        return {self.symbols[name]: symbolic_prior(one, self.domains, avoid) for name, one in prior.items()}

    @functools.cached_property
    def log_density(self) -> Any:
        return textbook_form(to_sympy(self.family.log_density, {**self.symbols, "x": self.x}), self.x)

    @functools.cached_property
    def moving(self) -> list[sp.Symbol]:
        """The free parameters on which the support depends."""
        return [symbol for symbol in self.free if self.low.has(symbol) or self.high.has(symbol)]

    @functools.cached_property
    def corners(self) -> list[sp.Symbol]:
        """The free parameters in which the log-density has a corner."""
        return [symbol for symbol in self.free if any(part.has(symbol) for part in self.log_density.atoms(sp.Abs))]

    def slope(self, rowwise: Any, *by: sp.Symbol) -> Any:
        """A derivative, away from any corner."""
        slope = sp.diff(rowwise, *by).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
        return slope.replace(lambda e: isinstance(e, sp.Derivative) and e.has(sp.sign), lambda _: sp.S.Zero)

    def hessian(self, params: Sequence[sp.Symbol]) -> Any:
        """Of one observation's log-density."""
        return symmetric(len(params), lambda j, k: self.slope(self.log_density, params[k], params[j]))

    def summed(self, rowwise: Any, params: Collection[sp.Symbol]) -> Any:
        """The sum over the sample, with `params` outside the sums wherever they can be taken out."""
        terms = split(rowwise, self.x, params)
        return sp.Add(*(c * (self.n if s == 1 else Total.of(s, self.x)) for s, c in terms.items()))

    def pulled(self, expression: Any, param: sp.Symbol) -> Any:
        """The expression with `param` taken out of its sums where it can be."""
        sums = [r for r in outermost(expression) if isinstance(r, Total) and r.has(param)]
        return expression.xreplace({r: self.summed(r.opened(self.x), [param]) for r in sums})

    @functools.cached_property
    def _interior(self) -> list[dict[Any, Any]]:
        """Substitutions, to be made in turn, after which every bounded quantity is a function of positive symbols."""

        def between(low: Any, high: Any) -> Any:
            u = sp.Dummy(positive=True)
            if low.is_infinite or high.is_infinite:
                return high - u if low.is_infinite else low + u
            return (low + high * u) / (1 + u)

        turns = []
        if not (self.low.is_infinite and self.high.is_infinite) and not (self.low + self.high).has(sp.Piecewise):
            turns.append({self.x: between(self.low, self.high)})
            if self.high.is_Symbol and not self.low.has(self.high, -sp.oo):
                turns.append({self.high: between(self.low, sp.oo)})
            elif self.low.is_Symbol and not self.high.has(self.low, sp.oo):
                turns.append({self.low: between(sp.S.Zero if self.low.is_positive else -sp.oo, self.high)})
        ranges = {n: d for n, d in self.domains.items() if {d.low, d.high} - {0, math.inf, -math.inf}}
        bounded = {_symbol(n, d.low, d.high): between(number(d.low), number(d.high)) for n, d in ranges.items()}
        return [*turns, bounded]

    def _sign(self, expression: Any) -> int | None:
        """The sign that can be proved, for parameters inside their ranges and data inside the support."""
        if isinstance(expression, Reduction):
            inner = expression.opened(self.x)
            return self._proved(inner, weak=True)  # it is 0 only for degenerate samples, which are edge cases
        return self._proved(expression)

    def _proved(self, expression: Any, weak: bool = False) -> int | None:
        def decide(e: Any) -> Any:
            for turn in self._interior:
                e = e.xreplace(turn)
            for form in (lambda: e, lambda: sp.factor(e) if sp.count_ops(e) < LARGEST else e):
                value = form()
                if value.is_zero or (value.is_nonnegative if weak else value.is_positive) or value.is_negative:
                    return sp.S(0 if value.is_zero else -1 if value.is_negative else 1)
            return sp.nan

        found = masked(decide, expression, self.sign)
        return None if found is sp.nan else int(found)

    def _tidy(self, expression: Any, slack: int = 0) -> Any:
        """The shortest of a few equal forms, with each factor written to be positive where it can be.

        The factored form is taken even if it is `slack` operations longer.
        """

        def shortest(e: Any) -> Any:
            if sp.count_ops(e) > LARGEST:
                return e
            factored = sp.powsimp(sp.factor(e))
            other = min(e, sp.factor_terms(sp.expand_mul(e)), key=sp.count_ops)
            return factored if sp.count_ops(factored) <= sp.count_ops(other) + slack else other

        def upright(factor: Any) -> list[Any]:
            base, power = factor.as_base_exp()
            flip = base.is_Add and power.is_Integer and self.sign(base) == -1
            return [(-1) ** power, (-base) ** power] if flip else [factor]

        short = masked(shortest, expression, self.sign)
        return sp.Mul(*(part for f in sp.Mul.make_args(short) for part in upright(f))) if short.is_Mul else short

    def simplest(self, expression: Any, slack: int = 0) -> Any:
        """`tidy`, after trying also to open gamma functions and products, so that their terms can cancel."""
        forms = [self.tidy(expression), sp.factor(expression)]
        if sp.count_ops(forms[1]) < LARGEST:
            opened = sp.factor(sp.expand(sp.expand_func(forms[1])))
            forms += [opened, sp.powsimp(opened)]
        return self.tidy(min(forms, key=sp.count_ops), slack)

    def with_means(self, expression: Any) -> Any:
        """The expression with means in place of sums, if that is shorter."""
        means = {}
        for r in outermost(expression):
            inner = type(r)(self.with_means(r.args[0]))
            means[r] = self.n * Mean(*inner.args) if isinstance(r, Total) else inner
        kept = {r: type(r)(self.with_means(r.args[0])) for r in means}
        forms = [self.tidy(expression.xreplace(change)) for change in (means, kept)] if means else [expression]
        return min(forms, key=lambda form: (form.count(self.n) > 0, sp.count_ops(form)))

    def assumed(self, expression: Any) -> Any:
        """An expression in plain symbols as one in this problem's."""
        symbols = [self.n, *(_symbol(name, d.low, d.high) for name, d in self.domains.items()), *self.symbols.values()]
        return expression.xreplace({sp.Symbol(s.name): s for s in symbols if s.is_Symbol})

    def with_sums(self, expression: Any) -> Any:
        return expression.replace(Mean, lambda inner: Total(inner) / self.n)
