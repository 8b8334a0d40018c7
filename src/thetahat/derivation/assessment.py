"""Bias, variance and mean squared error as formulas in n."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from thetahat.derivation import render
from thetahat.derivation.clipping import exceeds, unclipped
from thetahat.derivation.expectation import Expectations, conditions
from thetahat.derivation.information import close_to_mean
from thetahat.derivation.notation import Largest, Median, Smallest, Total, collapsed, numeric, plain, scalar
from thetahat.derivation.problem import Problem
from thetahat.derivation.ranges import ends_of
from thetahat.derivation.sampling import Sampling
from thetahat.derivation.steps import Step, listed, step, words
from thetahat.errors import DataError
from thetahat.families.distribution import distribution
from thetahat.symbolic.parse import parse
from thetahat.symbolic.statistic import parse_statistic
from thetahat.symbolic.sympy_bridge import to_sympy

_SIZE, _REPLICATES = 11, 3000


@dataclass(frozen=True)
class Assessment:
    """The result of `Derivation.assess`.

    Attributes
    ----------
    bias, variance, mse : SymPy expression
        In n and the true parameters.
    exact : bool
        If it is false, each formula is the leading term in 1/n.
    conditions : tuple
        What the formulas need in order to hold, such as n > 2.
    confirmed : bool
        Whether a simulation bore out exact formulas.

    Examples
    --------
    >>> import thetahat as th
    >>> th.derive("poisson").assess().variance
    mu/n
    """

    bias: Any
    variance: Any
    mse: Any
    exact: bool
    conditions: tuple[Any, ...]
    confirmed: bool
    step: Step

    def at(self, **values: float) -> dict[str, float]:
        """The formulas as numbers.

        Parameters
        ----------
        **values
            n and the parameters, by name.

        Returns
        -------
        dict
            The bias, variance and mse; NaN where a condition fails.

        Examples
        --------
        >>> import thetahat as th
        >>> th.derive("poisson").assess().at(n=4, mu=2)
        {'bias': 0.0, 'variance': 0.5, 'mse': 0.5}
        """
        formulas = {"bias": self.bias, "variance": self.variance, "mse": self.mse}
        needed = {s.name for s in sp.Tuple(*formulas.values(), *self.conditions).free_symbols}
        if missing := sorted(needed - values.keys()):
            raise DataError(f"These formulas need a value for {listed(missing)}.")
        if not all(scalar(condition, values) for condition in self.conditions):
            return dict.fromkeys(formulas, math.nan)
        precise = {sp.Symbol(name): sp.Float(values[name], 60) for name in needed}  # at large n, terms nearly cancel
        numbers = {name: formula.xreplace(precise).evalf(60) for name, formula in formulas.items()}
        return {name: float(value) if value.is_real else math.nan for name, value in numbers.items()}

    def __repr__(self) -> str:
        return render.paragraph(self.step)

    def _repr_markdown_(self) -> str:
        return render.markdown_paragraph(self.step)


def statistic_of(problem: Problem, text: str) -> Any:
    """A text statistic, which may use the known parameters by name."""
    x, n = problem.x, problem.n
    known = {name: value for name, value in problem.symbols.items() if value not in problem.free}

    def variance(rowwise: Any) -> Any:
        return Total.of((rowwise - Total.of(rowwise, x) / n) ** 2, x) / n

    reductions = {
        "sample_mean": lambda rowwise: Total.of(rowwise, x) / n,
        "sample_var": variance,
        "sample_std": lambda rowwise: sp.sqrt(variance(rowwise)),
        **{f"sample_{k.label}": lambda rowwise, k=k: k.of(rowwise, x) for k in (Total, Largest, Smallest, Median)},
    }
    return to_sympy(parse_statistic(text, known), {**known, "x": x, "n": n}, reductions)


def target_of(problem: Problem, text: str | None) -> Any:
    """A parameter, or a formula in the parameters. None stands for the only free one."""
    if text is None and len(problem.free) == 1:
        return problem.free[0]
    if not isinstance(text, str):
        raise DataError(f"Say what is estimated with target=, as text in {listed(problem.free)}.")
    return to_sympy(parse(text, problem.symbols), problem.symbols)


def _simplest(problem: Problem, moment: Any) -> Any:
    if moment.has(sp.erfc):  # factoring would only scatter the normal tail and density over more terms
        return moment
    return problem.simplest(moment, slack=3)  # a moment reads best in factors


def _confirmed(expect: Expectations, statistic: Any, mean: Any, variance: Any, needs: list[Any]) -> bool:
    """Whether a simulation agrees, at any of a few parameter values; at some, heavy tails defeat it."""
    problem = expect.problem
    scalable = [name for name, d in problem.domains.items() if d.low == 0 and d.high == math.inf]
    for factor, point in itertools.product((1, 0.1, 5), expect.points):
        values = {**point, **{name: factor * point[name] for name in scalable}, "n": _SIZE}
        if all(scalar(need, values) for need in needs):
            truth = distribution(problem.family, {name: values[name] for name in problem.symbols})
            draws = np.asarray(numeric(statistic, {**values, "x": truth.rvs((_REPLICATES, _SIZE), seed=5)}))
            centre, spread = scalar(mean, values), scalar(variance, values)
            with np.errstate(all="ignore"):
                if close_to_mean(draws, centre) and close_to_mean((draws - centre) ** 2, spread):
                    return True
    return False


def _needs(expect: Expectations, name: str) -> list[Any]:
    if (needs := conditions(expect.problem, expect.needs)) is None:
        raise DataError(f"{name} has no finite variance under {expect.problem.family.name}, so its MSE is infinite.")
    return needs


def _assessment(
    name: str, target: Any, how: str, formulas: list[Any], needs: list[Any], confirmed: bool | None
) -> Assessment:
    exact = confirmed is not None
    where = f", for {listed(needs)}" if needs else ""
    doubt = "; a simulation could not confirm them" if confirmed is False else ""
    lines = [(words(w), "=" if exact else "~", f) for w, f in zip(("bias", "variance", "MSE"), formulas, strict=True)]
    kind = "exact" if exact else "the leading order in 1/n"
    shown = step(
        f"Moments of {name} as an estimator of {target}", f"These are {kind}, from {how}{where}{doubt}.", *lines
    )
    bias, variance, mse = map(plain, formulas)
    return Assessment(bias, variance, mse, exact, tuple(map(plain, needs)), bool(confirmed), shown)


def exactly(
    sampling: Sampling, statistic: Any, target: Any, name: str, possible: Sequence[Any] = ()
) -> Assessment | None:
    problem = sampling.problem
    if (found := sampling.exact(statistic)) is None:
        return None
    method, mean, square = found
    needs = [*_needs(sampling.expect, name), *possible]
    bias, variance = _simplest(problem, mean - target), _simplest(problem, square - mean**2)
    mse = min(_simplest(problem, square - 2 * target * mean + target**2), variance + bias**2, key=sp.count_ops)
    confirmed = _confirmed(sampling.expect, statistic, bias + target, variance, needs)
    return _assessment(name, target, method, [bias, variance, mse], needs, confirmed)


def _leading(sampling: Sampling, statistic: Any, provisos: list[Any]) -> tuple[Any, Any, Any] | None:
    """`Sampling.leading`, where no bound holds the statistic in the limit. `provisos` gains what that takes."""
    if (smooth := unclipped(statistic)) is None:
        return None
    for gap in smooth.gaps:
        if (limits := sampling.leading(gap)) is None:
            return None
        provisos.append(exceeds(sampling.problem.tidy(limits[0])))
    return sampling.leading(smooth.statistic)


def possible_modes(problem: Problem, mode: Any, param: sp.Symbol) -> list[Any]:
    """What a prior's symbols must meet for a MAP formula to stay in range when every count is on one end."""
    if not problem.family.discrete:
        return []
    provisos = []
    for place in (end for end in (problem.low, problem.high) if end.is_finite):
        value = collapsed(mode, place, problem.n)
        for end in (end for end in ends_of(problem, param) if math.isfinite(end.value)):
            top, bottom = sp.factor(end.inward * (value - end.exact)).as_numer_denom()
            top = -top if bottom.could_extract_minus_sign() else top
            if top.free_symbols and not top.has(problem.n, sp.Max, sp.Min) and problem.sign(top) is None:
                provisos.append(exceeds(top, sp.Ge))
    return provisos


def assess(
    problem: Problem, statistic: Any, target: Any, name: str, information: Any = None, possible: Sequence[Any] = ()
) -> Assessment:
    """Exactly if that can be done, and else to leading order.

    Fisher's `information` is given if the statistic is the MLE; one with no closed form is None. `possible` holds
    what it takes for the statistic to be the estimate that it is named as.
    """
    sampling = Sampling(Expectations(problem))
    if statistic is not None and (exact := exactly(sampling, statistic, target, name, possible)):
        return exact
    how, found = "Cox and Snell's formula", None
    provisos = list(possible)
    if information is not None and not problem.corners:
        total = problem.assumed(information if information.is_Matrix else sp.Matrix([information]))
        found = sampling.of_maximum_likelihood(target, total / problem.n)
        ends = (
            end for param in problem.free for end in ends_of(problem, param) if end.closed and math.isfinite(end.value)
        )
        provisos += [exceeds(end.inward * (end.param - end.exact)) for end in ends] if found else []
    if not found and statistic is not None:
        how, found = "the delta method", _leading(sampling, statistic, provisos)
    if not found:
        raise DataError(
            f"No formula was found for the moments of {name} under {problem.family.name}, even to leading order. "
            "th.study estimates them by simulation."
        )
    limit, shift, spread = found
    offset, variance = _simplest(problem, limit - target), _simplest(problem, spread / problem.n)
    consistent = offset == 0 or all(abs(scalar(offset, point)) < 1e-12 for point in sampling.expect.points)
    formulas = (
        [_simplest(problem, shift / problem.n), variance, variance] if consistent else [offset, variance, offset**2]
    )
    return _assessment(name, target, how, formulas, [*_needs(sampling.expect, name), *provisos], None)


def best_multiple(problem: Problem, statistic: Any, target: Any, name: str) -> Any:
    """E[(c T - target)**2] is a parabola in c, lowest at target E[T] / E[T**2]."""
    sampling = Sampling(Expectations(problem))
    if statistic is None or (found := sampling.exact(statistic)) is None:
        raise DataError(f"The best multiple needs the exact moments of {name}, and no formula was found for them.")
    _needs(sampling.expect, name)
    if found[2] == 0:
        raise DataError(f"{name} is always 0, so no multiple of it is better than another.")
    return plain(_simplest(problem, target * found[1] / found[2]))
