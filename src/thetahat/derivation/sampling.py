"""The mean and the mean square of a statistic: exactly from its sampling distribution, or to leading order in 1/n."""

import itertools
from typing import Any

import numpy as np
import sympy as sp
from sympy.utilities.iterables import multiset_partitions

from thetahat.derivation.clipping import clipped_normal_moments
from thetahat.derivation.expectation import Expectations
from thetahat.derivation.laws import Law, T, W, at_probes, changes_to, normal_form
from thetahat.derivation.notation import Largest, Median, Smallest, Total, masked, outermost
from thetahat.symbolic.sympy_bridge import Numerical, to_sympy

_HIGHEST_DEGREE = 4  # of a polynomial in sums; its square has 4,140 partitions


class Sampling:
    """Sampling distributions for n observations. Each route gives E[statistic] and E[statistic**2], or None."""

    def __init__(self, expect: Expectations) -> None:
        self.expect, self.problem, self.x, self.n = expect, expect.problem, expect.problem.x, expect.problem.n

    def exact(self, statistic: Any) -> tuple[str, Any, Any] | None:
        """How the two moments were found, and the moments."""
        flat = self.flattened(statistic)
        if flat.has(sp.Piecewise) and any(outermost(part) for part in flat.atoms(sp.Piecewise)):
            return None
        for method, route, form in (
            ("the moments of one observation", self._polynomial, flat),
            ("the distribution of the sample's extremes", self._extremes, flat),
            ("the distribution of the sum", self._one_sum, flat),
            ("the chi-squared distribution of the sum of squares", self._sum_of_squares, statistic),
        ):
            self.expect.needs.clear()
            if (moments := route(form)) and None not in moments:
                return method, *moments
        return None

    def flattened(self, statistic: Any) -> Any:
        """The statistic with inner reductions taken out of sums, and monotone functions out of extremes."""
        change = {}
        for r in outermost(statistic):
            inner = self.flattened(r.opened(self.x))
            if isinstance(r, Total):
                change[r] = self.problem.summed(inner, outermost(inner))
            elif slope := self.problem.sign(masked(lambda e: self.problem.slope(e, self.x), inner)):
                kind = {Largest: Smallest, Smallest: Largest}.get(type(r), Median) if slope < 0 else type(r)
                change[r] = inner.xreplace({self.x: kind.of(self.x, self.x)})
        return statistic.xreplace(change)

    def _simple_sums(self, statistic: Any) -> dict[Any, Any] | None:
        sums = outermost(statistic)
        simple = all(isinstance(r, Total) and not outermost(r.args[0]) for r in sums)
        return {r: sp.Dummy(real=True) for r in sums} if simple else None

    def _polynomial(self, statistic: Any) -> tuple[Any, Any] | None:
        if (masks := self._simple_sums(statistic)) is None:
            return None
        if not masks:
            return statistic, statistic**2
        form = statistic.xreplace(masks)
        if not form.is_polynomial(*masks.values()):
            return None
        if (polynomial := sp.Poly(form, *masks.values())).total_degree() > _HIGHEST_DEGREE:
            return None
        rowwise = [r.opened(self.x) for r in masks]

        def mean(p: Any) -> Any:
            terms = [(c, self._product_of_sums(rowwise, powers)) for powers, c in p.terms()]
            return None if any(value is None for _, value in terms) else sp.Add(*(c * value for c, value in terms))

        return mean(polynomial), mean(polynomial**2)

    def _product_of_sums(self, rowwise: list[Any], powers: tuple[int, ...]) -> Any:
        """Sums multiply out into terms that group their factors by row, and different rows are independent."""
        factors = [g for g, power in zip(rowwise, powers, strict=True) for _ in range(power)]
        total = sp.S.Zero if factors else sp.S.One
        for blocks in multiset_partitions(len(factors)) if factors else ():
            means = [self.expect(sp.Mul(*(factors[j] for j in block))) for block in blocks]
            if None in means:
                return None
            total += sp.Mul(*(self.n - j for j in range(len(blocks))), *means)
        return total

    def _under(self, law: Law, form: Any, variable: sp.Symbol) -> tuple[Any, Any]:
        return law.expect(form, variable, self.expect.needs), law.expect(form**2, variable, self.expect.needs)

    def _extremes(self, statistic: Any) -> tuple[Any, Any] | None:
        x, n, problem = self.x, self.n, self.problem
        least, most, found = Smallest.of(x, x), Largest.of(x, x), set(outermost(statistic))
        if not found <= {least, most} or (len(found) == 2 and problem.log_density.has(x)):
            return None
        powers = [statistic, statistic**2]
        if len(found) == 2:  # below a uniform sample's maximum, the other n - 1 values are uniform
            below, share = Law((T / (1 + T),), sp.S.One, n - 1), sp.Dummy(positive=True)
            change = {least: problem.low + (x - problem.low) * share, most: x}
            powers = [below.expect(power.xreplace(change), share, self.expect.needs) for power in powers]
        for law in self.expect.each_law() if None not in powers else ():
            rises = {bool(np.diff(at_probes(law.branches[0], point))[0] > 0) for point in self.expect.points}
            if len(rises) == 1 and (extreme := law.extreme(n, rises.pop() == (most in found))):
                means = [extreme.expect(p.xreplace({least: x, most: x}), x, self.expect.needs) for p in powers]
                if None not in means:
                    return means[0], means[1]
        return None

    def _law_of(self, rowwise: Any) -> tuple[str, Any, Any, Law] | None:
        """("gamma", start, scale, law) if rowwise is start + scale T; "normal" if it is start +- scale sqrt(T)."""
        problem = self.problem
        own = self.expect.laws(changes_to(rowwise, self.x, problem.low, problem.high))
        for law in (law for law in itertools.chain(self.expect.each_law(), own) if law.rate is not None):
            forms = [sp.expand(normal_form(rowwise.xreplace({self.x: b})).xreplace({W: 1 + T})) for b in law.branches]
            start, rest = forms[0].as_independent(T, as_Add=True)
            if len(set(forms)) == 1 and not (scale := sp.expand(rest / T)).has(T):
                return "gamma", start, scale, law
            mirrored = law.a == sp.S.Half and len(forms) == 2 and sp.expand(forms[1] - start + rest) == 0
            if mirrored and not (scale := sp.expand(rest / sp.sqrt(T))).has(T):
                return "normal", start, scale, law
        return None

    def _one_sum(self, statistic: Any) -> tuple[Any, Any] | None:
        sums = [r for r in outermost(statistic) if isinstance(r, Total)]
        if len(sums) != 1 or outermost(sums[0].args[0]) or not (known := self._law_of(sums[0].opened(self.x))):
            return None
        (kind, start, scale, law), n, total = known, self.n, sp.Dummy(real=True)
        form = statistic.xreplace({sums[0]: total})
        if others := outermost(form):
            # Exponential variables exceed their least by n - 1 more of the same, which are independent of it.
            if len(others) > 1 or kind != "gamma" or law.a != 1 or len(law.branches) != 1:
                return None
            rises = np.diff(at_probes(law.branches[0], self.expect.points[0]))[0] > 0
            first = (Smallest if rises else Largest).of(self.x, self.x)
            at_first = sums[0].opened(self.x).xreplace({self.x: first})
            form = masked(sp.factor, form.xreplace({total: total + n * at_first}))
            return None if outermost(form) else self._under(Law((scale * T,), n - 1, rate=law.rate), form, total)
        if kind == "normal" and isinstance(form, sp.Max | sp.Min):
            return clipped_normal_moments(form, total, n * start, scale * sp.sqrt(n / (2 * law.rate)), self.problem)
        if kind == "gamma":
            return self._under(Law((n * start + scale * T,), n * law.a, rate=law.rate), form, total)
        branches = tuple(n * start + side * scale * sp.sqrt(n * T) for side in (1, -1))
        return self._under(Law(branches, law.a, rate=law.rate), form, total)

    def _sum_of_squares(self, statistic: Any) -> tuple[Any, Any] | None:
        """A function of the squared deviations of normal values from their mean."""
        outer = outermost(statistic)
        inner = outermost(outer[0].args[0]) if len(outer) == 1 else []
        if len(inner) != 1 or not isinstance(outer[0], Total) or not isinstance(inner[0], Total):
            return None
        rowwise, total = inner[0].opened(self.x), sp.Dummy(positive=True)
        if masked(sp.expand, outer[0].opened(self.x) - (rowwise - inner[0] / self.n) ** 2) != 0:
            return None
        if not (known := self._law_of(rowwise)) or known[0] != "normal":
            return None
        law = Law((known[2] ** 2 * T,), (self.n - 1) / 2, rate=known[3].rate)
        return self._under(law, statistic.xreplace({outer[0]: total}), total)

    def leading(self, statistic: Any) -> tuple[Any, Any, Any] | None:
        """The delta method: the statistic's limit, and the coefficients of 1/n in its mean and its variance."""
        self.expect.needs.clear()
        flat, inverse = self.flattened(statistic), sp.Dummy(positive=True)
        if outermost(flat) == [median := Median.of(self.x, self.x)]:
            unknowns, limits = [sp.Dummy(real=True)], self._median()
            form = flat.xreplace({median: unknowns[0]})
        elif masks := self._simple_sums(flat):
            unknowns, limits = list(masks.values()), self._means([r.opened(self.x) for r in masks])
            form = flat.xreplace({r: self.n * mask for r, mask in masks.items()})
        else:
            return None
        if limits is None:
            return None
        centre, drift, covariance = limits
        form = sp.factor(form.xreplace({self.n: 1 / inverse}), deep=True)

        def at_limit(*by: Any) -> Any:
            slope = self.problem.slope(form, *by) if by else form
            value = slope.xreplace({inverse: 0}).xreplace(dict(zip(unknowns, centre, strict=True)))
            return value.replace(lambda e: e.is_Pow, lambda e: sp.factor(e.base) ** e.exp)

        pairs = [(u, v, covariance[j][k]) for j, u in enumerate(unknowns) for k, v in enumerate(unknowns)]
        shift = at_limit(inverse) + drift * at_limit(unknowns[0]) + sum(at_limit(u, v) * c for u, v, c in pairs) / 2
        found = at_limit(), shift, sum(at_limit(u) * at_limit(v) * c for u, v, c in pairs)
        return None if sp.Tuple(*found).has(sp.nan, sp.zoo, sp.oo, sp.Piecewise) or found[2] == 0 else found

    def _means(self, rowwise: list[Any]) -> tuple[list[Any], Any, list[list[Any]]] | None:
        means, products = [self.expect(g) for g in rowwise], [[self.expect(g * h) for g in rowwise] for h in rowwise]
        if any(None in row for row in (means, *products)):
            return None
        return means, 0, (sp.Matrix(products) - sp.Matrix(means) * sp.Matrix(means).T).applyfunc(sp.factor).tolist()

    def _median(self) -> tuple[list[Any], Any, list[list[Any]]] | None:
        problem, middles = self.problem, []
        if problem.family.quantile is not None and not problem.family.support.discrete:
            middles.append(to_sympy(problem.family.quantile, {**problem.symbols, "_q": sp.S.Half}))
        for law in self.expect.each_law():
            middles.append(sp.expand(sum(law.branches) / 2) if len(law.branches) == 2 else law.at_odds(sp.S.One))
        for middle in middles:
            if middle is not None and not middle.has(T, Numerical):
                density = sp.simplify(sp.exp(problem.log_density.subs(self.x, middle)))
                tilt = problem.slope(problem.log_density, self.x).subs(self.x, middle)
                return [middle], -tilt / (8 * density**2), [[1 / (4 * density**2)]]
        return None

    def of_maximum_likelihood(self, target: Any, information: Any) -> tuple[Any, Any, Any] | None:
        """`leading` for a function of a regular estimate with no closed form, by Cox and Snell's formula."""
        self.expect.needs.clear()
        problem = self.problem
        free, indices = problem.free, range(len(problem.free))
        inverse = (information.adjugate(method="berkowitz") / information.det(method="berkowitz")).applyfunc(sp.factor)
        slopes, shift = sp.Matrix([target.diff(param) for param in free]), sp.S.Zero
        for r, t, u in itertools.product(indices, repeat=3):
            if (third := self.expect(problem.slope(problem.log_density, free[r], free[t], free[u]))) is None:
                return None
            shift -= (inverse * slopes)[r] * inverse[t, u] * (information[r, t].diff(free[u]) + third / 2)
        curvature = (sp.hessian(target, free) * inverse).trace() / 2
        return target, shift + curvature, (slopes.T * inverse * slopes)[0]
