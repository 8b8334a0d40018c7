"""Exact expectations, by a change of variable that turns the density into a gamma or a beta kernel.

SymPy's own integration is slow and gives up on most of these. After the change, every term is a gamma or beta
function or a derivative of one, and the condition for it to be finite can be read off.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from thetahat.derivation.algebra import invert
from thetahat.derivation.notation import numeric, scalar

T, W = sp.Dummy("_t", positive=True), sp.Dummy("_w", positive=True)  # W stands for 1 + T
_LOG_T, _LOG_W, _ROOT = sp.Dummy("_log_t", real=True), sp.Dummy("_log_w", real=True), sp.Dummy("_root", real=True)
_PROBES = np.array([0.05, 0.7, 6.0])


def _factored(base: Any) -> tuple[Any, list[tuple[Any, Any]]]:
    """`base` as a constant and powers of factors in T and W."""
    if any(part.has(T, W) for part in base.atoms(sp.Add)):
        kept = {e: e for e in base.atoms(sp.Pow, sp.log) if e.args[0] == W and not (e.is_Pow and e.exp.is_Integer)}
        base = sp.factor(sp.powsimp(sp.expand(base.xreplace({**kept, W: 1 + T}), log=False))).xreplace({1 + T: W})
    constant, rest = base.as_independent(T, W, as_Add=False)
    return constant, [factor.as_base_exp() for factor in sp.Mul.make_args(rest)]


def normal_form(expression: Any) -> Any:
    """The expression with powers, logarithms and absolute values taken factor by factor, where all are positive."""
    if not expression.has(T, W) or expression.is_Symbol:
        return expression
    args = [normal_form(arg) for arg in expression.args]
    if isinstance(expression, sp.exp):
        terms = sp.Add.make_args(sp.expand(args[0], log=False))
        logs = {v: sp.Add(*(term.coeff(sp.log(v)) for term in terms)) for v in (T, W)}
        rest = sp.Add(*(term for term in terms if not any(term.coeff(sp.log(v)) for v in logs)))
        return sp.exp(rest) * T ** logs[T] * W ** logs[W]
    opens = expression.is_Pow and not (expression.exp.is_Integer and expression.exp > 0) and not args[1].has(T, W)
    if opens or isinstance(expression, sp.log | sp.Abs | sp.sign):
        constant, factors = _factored(args[0])
        if all(base.is_positive for base, _ in factors):
            if opens:
                return constant ** args[1] * sp.Mul(*(base ** (power * args[1]) for base, power in factors))
            if isinstance(expression, sp.log):
                return sp.log(constant) + sp.Add(*(power * sp.log(base) for base, power in factors))
            positive = sp.Mul(*(base**power for base, power in factors))
            return sp.Abs(constant) * positive if isinstance(expression, sp.Abs) else sp.sign(constant)
    return expression.func(*args)


def _terms(expression: Any) -> dict[tuple[Any, ...], Any] | None:
    """{(i, j, k, p, q): c} for a sum of c T^i W^j exp(-k T) log(T)^p log(W)^q, or None if it is not one."""
    logged = expression.xreplace({sp.log(T): _LOG_T, sp.log(W): _LOG_W})
    masks = {e: sp.Dummy() for e in logged.atoms(sp.Add) if not e.has(T, W, _LOG_T, _LOG_W)}  # spares expanding them
    back = {mask: e for e, mask in masks.items()}
    found: dict[tuple[Any, ...], Any] = {}
    for term in filter(None, sp.Add.make_args(sp.expand(logged.xreplace(masks), log=False))):
        constant, rest = term.as_independent(T, W, _LOG_T, _LOG_W, as_Add=False)
        powers = dict.fromkeys((T, W, sp.E, _LOG_T, _LOG_W), sp.S.Zero)
        for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(rest) if factor != 1):
            power = -power / T if base is sp.E else power
            if base not in powers or power.has(T, W, _LOG_T, _LOG_W):
                return None
            powers[base] += power
        key = tuple(sp.expand(power.xreplace(back)) for power in powers.values())
        if not all(power.is_Integer and power >= 0 for power in key[3:]):
            return None
        found[key] = found.get(key, 0) + constant.xreplace(back)
    return {key: c for key, c in found.items() if c != 0 and sp.expand(c) != 0}


def _gamma_ratio(a: Any, step: Any) -> Any:
    return sp.expand_func(sp.rf(a, step)) if step.is_Integer else sp.gamma(sp.expand(a + step)) / sp.gamma(a)


@dataclass(frozen=True)
class Law:
    """A variable that equals each of `branches` with the same probability. They are functions of T.

    T has density proportional to T^(a-1) exp(-rate T), or without a rate to T^(a-1) (1+T)^-(a+b).
    """

    branches: tuple[Any, ...]
    a: Any
    b: Any = None
    rate: Any = None

    def expect(self, rowwise: Any, x: sp.Symbol, needs: set[Any]) -> Any:
        """The expectation, or None. `needs` gains the quantities that must be positive for it to be finite."""
        forms = [normal_form(rowwise.xreplace({x: branch})) for branch in self.branches]
        mixed = sp.Add(*forms) / len(forms)
        terms = _terms(mixed if self.rate is None else mixed.xreplace({W: 1 + T}))
        if terms is None:
            return None if rowwise.has(sp.Abs, sp.sign) else self._gaussian(forms)
        if any(k != 0 if self.rate is None else q or j != 0 for _, j, k, _, q in terms):
            return None
        return sp.Add(*(c * self._moment(needs, *key) for key, c in terms.items()))

    def _moment(self, needs: set[Any], i: Any, j: Any, k: Any, p: int, q: int) -> Any:
        a, s = sp.Dummy(), sp.Dummy()  # powers of the logarithms come from derivatives by these exponents
        if self.rate is None:
            at = {a: self.a + i, s: sp.expand(self.a + self.b - j)}
            needs |= {self.a + i, sp.expand(self.b - i - j)}
            value = _gamma_ratio(self.a, i) * _gamma_ratio(self.b, -i - j) / _gamma_ratio(self.a + self.b, -j)
            log_kernel = sp.loggamma(a) + sp.loggamma(s - a) - sp.loggamma(s)
        else:
            at = {a: self.a + i}
            needs |= {self.a + i, self.rate + k}
            value = _gamma_ratio(self.a, i) * (self.rate + k) ** -i * (1 + k / self.rate) ** -self.a
            log_kernel = sp.loggamma(a) - a * sp.log(self.rate + k)
        factor = sp.S.One
        for by, direction in [(a, 1)] * p + [(s, -1)] * q:
            factor = direction * (sp.diff(factor, by) + factor * sp.diff(log_kernel, by))
        return value * factor.xreplace(at).replace(sp.polygamma, lambda m, z: sp.polygamma(m, sp.expand(z)))

    def _gaussian(self, forms: Sequence[Any]) -> Any:
        """Where plus or minus sqrt(T) is normal: the expectation of its powers times exponentials."""
        if self.rate is None or self.a != sp.S.Half or len(forms) != 2:
            return None
        root = sp.Dummy(positive=True)
        first, second = (sp.expand(form.xreplace({T: root**2}).xreplace({root: _ROOT})) for form in forms)
        if sp.expand(first.xreplace({_ROOT: -_ROOT}) - second) != 0:
            return None
        total, k = sp.S.Zero, sp.Dummy()
        for term in sp.Add.make_args(first):
            constant, rest = term.as_independent(_ROOT, as_Add=False)
            power = rest.as_powers_dict().get(_ROOT, sp.S.Zero)
            tilt = sp.expand(sp.expand_log(sp.log(sp.powsimp(rest / _ROOT**power)), force=True) / _ROOT)
            if tilt.has(_ROOT) or not (sp.S(power).is_Integer and power >= 0):
                return None
            total += constant * sp.diff(sp.exp(k**2 / (4 * self.rate)), k, power).xreplace({k: tilt})
        return total

    def extreme(self, n: Any, largest_t: bool) -> "Law | None":
        """The law at the largest or smallest T of n, where the distribution function of T is elementary."""
        if len(self.branches) != 1:
            return None
        if self.a == 1 and not largest_t:
            return replace(self, b=n * self.b) if self.rate is None else replace(self, rate=n * self.rate)
        if self.b == 1 and largest_t:
            return replace(self, a=n * self.a)
        quantile = self.at_odds(T)
        return None if quantile is None else Law((quantile,), *((n, sp.S.One) if largest_t else (sp.S.One, n)))

    def at_odds(self, odds: Any) -> Any:
        """The variable where T's distribution function F has F/(1 - F) = odds, if that can be inverted."""
        if self.a == 1:
            t = (1 + odds) ** (1 / self.b) - 1 if self.rate is None else sp.log(1 + odds) / self.rate
        elif self.b == 1:
            t = 1 / ((1 + 1 / odds) ** (1 / self.a) - 1)
        else:
            return None
        return self.branches[0].xreplace({T: t})


def at_probes(branch: Any, point: dict[str, Any]) -> np.ndarray:
    return numeric(branch, {**point, T.name: _PROBES, W.name: 1 + _PROBES})


def changes_for(log_density: Any, x: sp.Symbol, low: Any, high: Any) -> Iterator[tuple[Any, Any]]:
    """Equations (function of x, function of T) that might turn the density into a kernel."""
    for term in sp.Add.make_args(log_density):
        if term.has(x) and not any(isinstance(f, sp.log) and f.has(x) for f in sp.Mul.make_args(term)):
            yield from changes_to(term, x, low, high)
    if low.is_finite and high.is_finite:
        yield x, (low + high * T) / (1 + T)
    for base in sorted({f.args[0] for f in log_density.atoms(sp.log) if f.has(x)}, key=sp.default_sort_key):
        yield from ((base, value) for value in (1 + T, 1 / (1 + T), T))
    if low.is_finite and low != 0:
        yield x, low * (1 + T)


def changes_to(rowwise: Any, x: sp.Symbol, low: Any, high: Any) -> Iterator[tuple[Any, Any]]:
    """The changes of variable in which `rowwise` is linear in T."""
    starts = [rowwise.xreplace({x: end}) for end in (low, high) if end.is_finite]
    for start in dict.fromkeys([*(s for s in starts if not s.has(sp.zoo, sp.oo, -sp.oo, sp.nan)), sp.S.Zero]):
        yield from ((rowwise, start + direction * T) for direction in (-1, 1))


def laws(
    log_density: Any, x: sp.Symbol, ends: tuple[Any, Any], changes: Iterable[tuple[Any, Any]], points: Sequence[Any]
) -> Iterator[Law]:
    """The law of x under each change that gives a kernel, and accounts for all the probability at each of `points`."""

    def inside(branch: Any) -> bool:
        probed = ((at_probes(branch, point), scalar(ends[0], point), scalar(ends[1], point)) for point in points)
        return all(((low < values) & (values < high)).all() for values, low, high in probed)

    for expression, value in changes:
        branches = tuple(filter(inside, invert(expression, x, value)))
        kernels = [_kernel(log_density, x, branch) for branch in branches]
        if not kernels or None in kernels or len({kernel[:3] for kernel in kernels if kernel}) != 1:
            continue
        a, b, rate, _ = kernels[0]  # type: ignore[misc]
        log_mass = sp.loggamma(a) + (sp.loggamma(b) - sp.loggamma(a + b) if rate is None else -a * sp.log(rate))
        shares = [np.exp(scalar(log_mass + kernel[3], point)) for kernel in kernels if kernel for point in points]
        if np.allclose(shares, 1 / len(branches), rtol=1e-9):
            yield Law(branches, a, b, rate)


def _kernel(log_density: Any, x: sp.Symbol, branch: Any) -> tuple[Any, Any, Any, Any] | None:
    """a, b, rate and the constant of the log-density of T."""
    stretch = sp.log(sp.Abs(sp.diff(branch, T), evaluate=False), evaluate=False)
    terms = _terms(normal_form(log_density.xreplace({x: branch})) + normal_form(stretch))
    keys = (0, 0, 0, 1, 0), (0, 0, 0, 0, 1), (1, 0, 0, 0, 0), (0, 0, 0, 0, 0)
    if terms is None or terms.keys() - set(keys):
        return None
    log_t, log_w, linear = (sp.expand(sp.cancel(terms.get(key, 0))) for key in keys[:3])
    if (log_w == 0) == (linear == 0):
        return None
    constant = terms.get(keys[3], 0)
    return (log_t + 1, -log_w - log_t - 1, None, constant) if linear == 0 else (log_t + 1, None, -linear, constant)
