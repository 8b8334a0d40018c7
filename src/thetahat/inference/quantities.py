"""Targets from what users ask for: a parameter, a quantile, a formula as text, or a Python function."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.aliases import Quantity
from thetahat.errors import DataError
from thetahat.families.base import trials
from thetahat.inference.features import FEATURES, FUNCTIONS, RANGES, Features, Scale, is_positive, working_scale
from thetahat.inference.targets import WORKING, Formula, Linear, Numeric, Target
from thetahat.kernels.rows import evaluate
from thetahat.likelihood.model import Conditional, Form, Model, NewRows
from thetahat.symbolic.expr import Expr, recip, substitute, symbol, transform, walk
from thetahat.symbolic.logarithm import Range, ranges_of
from thetahat.symbolic.parse import parse


def _numeric(model: Model, function: Callable[[np.ndarray], np.ndarray], outer: Expr = WORKING) -> Numeric:
    free = model.estimated
    return Numeric(function, free, np.array([np.fmin.reduce(model.lower), np.fmax.reduce(model.upper)]), outer)


@functools.lru_cache(maxsize=256)
def _linked(natural: Callable[[Expr], Expr]) -> Expr:
    return natural(WORKING)


def parameter(model: Model, j: int) -> Target:
    """The value that model.names[j] names."""
    target: Target
    if form := model.linear_form(j):
        target = Linear(form.weights, form.offset, _linked(form.natural))
    else:
        target = _numeric(model, lambda theta: model.natural(theta)[:, j])
    target.index = j
    return target


def parameters(model: Model) -> list[Target]:
    """Every free parameter."""
    return [parameter(model, j) for j, name in enumerate(model.names) if name not in model.fixed]


class _Scope:
    """Builds a formula in weighted sums of the coordinates, each named once, and then its target."""

    def __init__(self, model: Model, conditional: Conditional | None) -> None:
        self.model, self.conditional = model, conditional
        self.forms: dict[str, Form] = {}
        self.known: dict[str, float] = {}
        self.scales: dict[Expr, Scale] = {}
        self.opaque: dict[str, int] = {}  # the values that are no function of one sum

    def number(self, value: float) -> Expr:
        """A number as a symbol, so that formulas which differ only in it share their derivatives and kernels."""
        self.known[name := f"_k{len(self.known)}"] = value
        return symbol(name)

    def _sum(self, form: Form) -> Expr:
        for name, other in self.forms.items():
            if other.offset == form.offset and np.array_equal(other.weights, form.weights):
                return symbol(name)
        self.forms[name := f"_u{len(self.forms)}"] = form
        return symbol(name)

    def value(self, name: str) -> Expr:
        if name in self.model.fixed:
            return self.number(self.model.fixed[name])
        if form := self.model.linear_form(j := self.model.names.index(name)):
            return form.natural(self._sum(form))
        self.opaque[f"_v{j}"] = j
        return symbol(f"_v{j}")

    @functools.cached_property
    def features(self) -> Features:
        given = self.conditional or self.model.conditionals(None)[0]
        inner = {name: self._sum(form) for name, form in given.forms.items()}
        inner |= {name: self.number(value) for name, value in given.known.items()}
        if not given.forms:  # the formulas are in the model's own values
            inner = {name: self.value(name) for name in self.model.names}
        params = {name: substitute(formula, inner) for name, formula in given.params.items()}
        return Features(given.family, params | {"trials": inner.get("trials", trials)}, self.scales)

    def target(self, formula: Expr) -> Target:
        if "trials" in formula.symbols:
            raise DataError("That depends on the number of trials, which differs by row or was not given. Use p.")
        inner, outer = self.scales.get(formula) or working_scale(formula)
        forms = {name: form for name, form in self.forms.items() if name in formula.symbols}
        smooth = not self.opaque and not any(item.op.array and not item.op.partials for item in walk([formula]))
        if len(forms) == 1 and not self.opaque:
            ((name, form),) = forms.items()
            return Linear(form.weights, form.offset, substitute(formula, {**self.known, name: WORKING}), monotone=False)
        if not forms and not self.opaque:
            raise DataError("That quantity depends on no estimated parameter, so there is nothing to estimate.")
        if smooth:
            return Formula(inner, forms, self.known, outer)

        def function(theta: np.ndarray) -> np.ndarray:
            natural = self.model.natural(theta)
            values = {name: theta @ form.weights + form.offset for name, form in forms.items()}
            return evaluate(inner, {**self.known, **values, **{name: natural[:, j] for name, j in self.opaque.items()}})

        return _numeric(self.model, function, outer)


def _quantile(scope: _Scope, p: float) -> Target:
    target = scope.target(scope.features.quantile(scope.number(p)))
    target.key = ("quantile", p)
    return target


def _limits(formula: Expr, meanings: Mapping[str, Expr], calls: Mapping[Expr, str], parameters: set[str]) -> Range:
    """The range that the form of a user's formula allows."""
    known = {name: ranges_of(meaning, {})[meaning] for name, meaning in meanings.items()}
    known |= {name: RANGES[name] for name in meanings if name in RANGES and name not in parameters}
    places = {value: f"_call{i}" for i, value in enumerate(calls)}
    known |= {places[value]: RANGES[name] for value, name in calls.items() if name in RANGES}
    (outline,) = transform([formula], lambda item: symbol(places[item]) if item in places else item)
    return ranges_of(outline, known)[outline]


def _from_text(scope: _Scope, text: str, own_names: Sequence[str]) -> Target:
    names = list(scope.model.names)
    if scope.conditional:  # at given covariates, `mean` or `p` is the quantity, and not a coefficient of that name
        plain = getattr(scope.model, "domains", ())
        names = [name for j, name in enumerate(names) if j in plain or name not in (*own_names, *FEATURES)]
    if text in names and text not in scope.model.fixed:
        return parameter(scope.model, scope.model.names.index(text))
    if text == "median" and text not in (*names, *own_names) and not scope.features.family.support.circular:
        return _quantile(scope, 0.5)
    calls: dict[Expr, str] = {}

    def call(name: str, at: Expr) -> Expr:
        value = getattr(scope.features, name)(at)
        calls[value] = name
        return value

    functions = {name: functools.partial(call, name) for name in FUNCTIONS}
    formula = parse(text, dict.fromkeys([*names, *own_names, *FEATURES]), functions)

    def meaning(name: str) -> Expr:
        if name in names:
            return scope.value(name)
        return scope.features.params[name] if name in own_names else getattr(scope.features, name)()

    used = [name for name in dict.fromkeys([*names, *own_names, *FEATURES]) if name in formula.symbols]
    meanings = {name: meaning(name) for name in used}
    if scale := scope.scales.get(formula):  # a function's argument may itself name a parameter
        scope.scales[substitute(formula, meanings)] = substitute(scale[0], meanings), scale[1]
    formula_in_sums = substitute(formula, meanings)
    target = scope.target(formula_in_sums)
    target.limits = _limits(formula, meanings, calls, {*names, *own_names})
    target.may_turn = formula_in_sums not in scope.scales  # those are moments, quantiles and tails
    if not isinstance(target, Linear) and not calls:
        divisors = [substitute(item.args[0], meanings) for item in walk([formula]) if item.op is recip]
        varying = [one for one in divisors if one.symbols - scope.known.keys() and not is_positive(one)]
        target.denominators = [scope.target(one) for one in varying]
    return target


def _from_function(model: Model, function: Callable[..., Any]) -> Target:
    """The function takes parameters by name if its own arguments are named so, and otherwise one dict of them all."""
    wanted: Mapping[str, inspect.Parameter] = {}
    with contextlib.suppress(TypeError, ValueError):
        wanted = inspect.signature(function).parameters
    takes_any = any(one.kind is one.VAR_KEYWORD for one in wanted.values())

    def one(values: np.ndarray) -> float:
        params = {**model.fixed, **model.pack(values)}
        named = params if takes_any else {name: params[name] for name in wanted if name in params}
        missing = [name for name, one in wanted.items() if name not in params and one.default is one.empty]
        if missing and not takes_any and (named or len(missing) > 1):
            raise DataError(f"The function's argument {missing[0]!r} is none of: {', '.join(map(str, params))}.")
        try:
            result = function(**named) if named else function(params)
        except (ArithmeticError, ValueError):  # such as the logarithm of a negative number, far out on a profile
            return np.nan
        if np.ndim(result) or not np.issubdtype(np.asarray(result).dtype, np.number):
            raise DataError(f"The function must return one number, not {result!r}.")
        return np.nan if isinstance(result, complex) else float(result)

    target = _numeric(model, lambda theta: np.array([one(values) for values in model.natural(theta)]))
    target.may_turn = True
    return target


def _check_rows(model: Model, at: NewRows | None) -> None:
    if at is not None and model.kind != "regression":
        raise DataError("Only a regression has covariates to give in `at`.")


def derived(model: Model, quantity: Quantity, at: NewRows | None = None) -> list[Target]:
    """A formula or a function of the parameters: one target, or one for each row of the covariates `at`."""
    if not isinstance(quantity, str):
        if not callable(quantity):
            raise DataError(
                f"Give the quantity as text, such as {model.names[0]!r}, or as a function, not {quantity!r}."
            )
        if at is not None:
            raise DataError("With `at`, give the quantity as text, such as 'mean' or 'sf(10)'.")
        return [_from_function(model, quantity)]
    _check_rows(model, at)
    if at is None:
        return [_from_text(_Scope(model, None), quantity, ())]
    return [_from_text(_Scope(model, given), quantity, list(given.params)) for given in model.conditionals(at)]


def quantiles(model: Model, probabilities: Sequence[float], at: NewRows | None = None) -> list[Target]:
    """A target for each row of the covariates `at` and, within it, each probability."""
    _check_rows(model, at)
    targets = []
    for given in model.conditionals(at):
        for p in probabilities:
            if not 0 < p < 1:
                raise DataError(f"The probability of a quantile must be between 0 and 1, not {p}.")
            targets.append(_quantile(_Scope(model, given), p))
    return targets
