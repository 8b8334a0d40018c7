"""An independent search for the peaks of a case. It shares the families' formulas with thetahat, and nothing else.

Many random starts climb by damped Newton steps on finite differences, in coordinates that have no bounds.
"""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import numpy as np
from awkward import TRIALS
from scipy.optimize import minimize
from scipy.special import expit

from thetahat.families.base import UP_TO_INFINITY
from thetahat.families.tails import log_between, log_tails
from thetahat.kernels.rows import evaluate
from thetahat.symbolic.expr import where

REACH = 14.0  # of a coordinate; an ascent that gets this far is on its way to a limit
_STEP = 1e-4
_DAMPINGS = np.array([1e-9, 1e-4, 1e-2, 0.3, 5, 200])


@functools.cache
def _without_quadrature(family):
    """Integrating a tail at extreme shapes takes too long, so the search does without those."""
    if family.built_in or family.tails_apply is None:
        return dataclasses.replace(family, tails_apply=None)
    log_cdf, log_sf = (where(family.tails_apply, tail, np.nan) for tail in (family.log_cdf, family.log_sf))
    return dataclasses.replace(family, log_cdf=log_cdf, log_sf=log_sf, tails_apply=None)


class Objective:
    """The log-posterior of a case, at many points."""

    def __init__(self, case):
        family = self.family = _without_quadrature(case.family)
        self.case, self.fixed = case, {**family.defaults, **case.fixed}
        self.weights = np.ones(len(case.lower)) if case.weights is None else case.weights
        self.mean_form = family.mean_form if case.covariates is not None else None
        self.domains = dict(self.mean_form.params if self.mean_form else family.params)
        self.modelled = []
        if case.covariates is not None:
            first = next(iter(self.domains))
            self.modelled = [first if self.mean_form else family.main or first, *case.modelled]
            self.design = np.column_stack([np.ones(len(case.lower)), case.covariates])
        self.places, self.k = {}, 0
        for name in self.domains:
            if name not in self.fixed:
                width = self.design.shape[1] if name in self.modelled else 1
                self.places[name] = slice(self.k, self.k + width)
                self.k += width
        self.reach = np.full(self.k, REACH)
        for name in self.modelled[:1]:
            self.reach[self.places[name]] *= 5

    def _constant(self, name, u):
        domain, (low, high) = self.domains[name], self.family.support.ends
        if not self.family.support.implicit:
            least, most = self.case.upper.min(), self.case.lower.max()
            gap = u * u if any(self.family.support.closed) else np.exp(u)
            if low.value == name:
                return least * np.exp(-gap) if domain.low == 0 else least - gap
            if high.value == name:
                return most + gap
        if domain is UP_TO_INFINITY:
            return 1 / np.sinh(u) ** 2
        if domain.high == 1:
            return np.sin(u) ** 2 if domain.closed[0] else expit(u)
        if domain.low == 0:
            return np.sinh(u) ** 2 if domain.closed[0] else np.exp(u)
        return np.sinh(u)

    def _varying(self, name, coefficients):
        domain, predictor = self.domains[name], coefficients @ self.design.T
        return expit(predictor) if domain.high == 1 else np.exp(predictor) if domain.low == 0 else predictor

    def named(self, u):
        """Values that broadcast against (points, rows), by the names that the fit has."""
        values = dict(self.fixed)
        for name, place in self.places.items():
            values[name] = (self._varying if name in self.modelled else self._constant)(name, u[:, place])
        return values

    def parameters(self, u):
        """The same for the family's own parameters."""
        values = self.named(u)
        if self.mean_form:
            values = {name: evaluate(formula, values) for name, formula in self.mean_form.original.items()}
        return {**values, "trials": TRIALS}

    def _log_probability(self, values, low, high):
        if np.all(high == np.inf):
            return evaluate(log_tails(self.family)[1], {**values, "x": low})
        if np.all(low == -np.inf):
            return evaluate(log_tails(self.family)[0], {**values, "x": high})
        return evaluate(log_between(self.family), {**values, "_lower": low, "_upper": high})

    def rows(self, u):
        """(points, rows) log-likelihoods."""
        case, values = self.case, self.parameters(u)
        table, low, high = np.empty((len(u), len(case.lower))), case.lower, case.upper
        if case.truncation:
            first, last = case.truncation
            first = np.ceil(first) - 1 if self.family.discrete else first
            low, high = np.maximum(low, first), np.minimum(high, last)
        kinds = np.where(case.exact, 0, 1 + (low == -np.inf) + 2 * (high == np.inf))
        for kind in np.unique(kinds):
            rows = kinds == kind
            own = {name: v[:, rows] if np.shape(v)[1:] == kinds.shape else v for name, v in values.items()}
            if kind:
                table[:, rows] = self._log_probability(own, low[rows], high[rows])
            else:
                table[:, rows] = evaluate(self.family.log_density, {**own, "x": low[rows]})
        if case.truncation:
            seen = self._log_probability(values, first, last)
            table -= np.where(seen > -1e6, seen, np.nan)  # further out the difference is rounding
        return table

    def __call__(self, u):
        total, named = self.rows(u) @ self.weights, self.named(u) if self.case.prior else {}
        for name, prior in self.case.prior.items():
            value = u[:, self.places[self.modelled[0]].start + 1] if name == "x0" else named[name][:, 0]
            total = total + prior.logpdf(value)
        return np.where(np.isfinite(total), total, -np.inf)

    def scatter(self, count, rng):
        """Random points, at several distances from the origin."""
        u = rng.normal(size=(count, self.k)) * rng.choice([0.3, 1, 2, 3.5], (count, 1))
        for place in self.places.values():
            u[:, place.start + 1 : place.stop] /= 2.5
        return u

    def is_degenerate(self, u):
        """Whether each point is in a spike, or is one at which a second formula has singled out some rows."""
        values = {
            name: np.reshape(value, (len(u), -1))[:, 0] for name, value in self.parameters(u).items() if np.ndim(value)
        }
        if self.family.kink and "shape" in values:  # the slope down to a cusp begins just above a shape of 1
            values["shape"] = values["shape"] / 1.05
        found = np.broadcast_to(evaluate(self.family.spike, {**self.fixed, **values}) != 0, len(u))
        for name in self.case.modelled:
            found = found | (np.ptp(u[:, self.places[name]] @ self.design.T, axis=1) > 8)
        return found | (self.rows(u).max(axis=1) > 7)


def _derivatives(objective, u):
    count, k = u.shape
    axes, pairs = np.eye(k), list(itertools.combinations(range(k), 2))
    moves = np.array([*axes, *(axes[i] + axes[j] for i, j in pairs)])
    points = u + _STEP * np.concatenate([np.zeros((1, k)), moves, -moves])[:, None]
    values = objective(points.reshape(-1, k)).reshape(-1, count)
    ahead, behind = np.split(values[1:], 2)
    bends = (ahead + behind - 2 * values[0]) / _STEP**2
    hessian = axes * bends[:k].T[:, None]
    for row, (i, j) in enumerate(pairs, k):
        hessian[:, i, j] = hessian[:, j, i] = (bends[row] - bends[i] - bends[j]) / 2
    gradient = (ahead - behind)[:k].T / (2 * _STEP)
    usable = (np.abs(values) < 1e100).all(axis=0)
    return np.where(usable[:, None], gradient, 0), np.where(usable[:, None, None], hessian, 0)


def _climb(objective, u, iterations):
    value, going = objective(u), np.arange(len(u))
    for _ in range(iterations):
        gradient, hessian = _derivatives(objective, u[going])
        sizes, vectors = np.linalg.eigh(hessian)
        along = np.einsum("pij,pi->pj", vectors, gradient)
        damped = np.abs(sizes) + 1e-12 + _DAMPINGS[:, None, None] * np.linalg.norm(gradient, axis=1)[:, None]
        steps = np.einsum("pij,dpj->dpi", vectors, along / damped)
        steps /= np.maximum(np.abs(steps).max(axis=2, keepdims=True) / 2, 1)
        trials = u[going] + np.concatenate([steps, 2 * steps[:1]])
        heights = objective(trials.reshape(-1, objective.k)).reshape(len(trials), -1)
        best, each = heights.argmax(axis=0), np.arange(len(going))
        rises = heights[best, each] > value[going] + 1e-9
        going = going[rises]
        u[going], value[going] = trials[best, each][rises], heights[best, each][rises]
        going = going[(np.abs(u[going]) < objective.reach).all(axis=1)]
        going = going[np.unique(u[going].round(1), axis=0, return_index=True)[1]]  # ascents that have met are one
        if not len(going):
            break
    return value


def _by_simplex(objective, u):
    """Differences stall on a corner, or in a narrow valley towards a limit. A simplex gets on, if it is restarted."""
    value = objective(u[None])[0]
    for _ in range(6):
        end = minimize(lambda at: min(-objective(at[None])[0], 1e300), u, method="Nelder-Mead")
        u, value, gain = end.x, -end.fun, -end.fun - value
        if gain < 1e-5:
            break
    return u, value


def _is_regular(objective, u, value):
    """Whether each point has no slope and a curvature that a far longer step confirms, so that it is not rounding."""
    gradient, hessian = _derivatives(objective, u)
    sizes, vectors = np.linalg.eigh(hessian)
    decrement = (np.einsum("pij,pi->pj", vectors, gradient) ** 2 / np.abs(sizes)).sum(axis=1)
    move = vectors[:, :, -1] * np.sqrt(2e-5 / np.abs(sizes[:, -1:]))  # the flattest way, to where it falls by 1e-5
    falls = np.array([value - objective(u + sign * np.nan_to_num(move)) for sign in (-1, 1)])
    confirmed = (falls.min(axis=0) > 0) & (np.abs(falls.mean(axis=0) - 1e-5) < 5e-6)
    return (sizes[:, -1] < -2e-3) & (decrement < 1e-6) & confirmed


class Top(NamedTuple):
    """The highest regular peak, and the highest point that is not degenerate, which may lie towards a limit."""

    peak: float
    at_peak: list
    highest: float
    at_highest: list

    @property
    def is_a_peak(self):
        return self.peak > -np.inf and self.peak > self.highest - 1e-6

    @property
    def is_towards_limit(self):
        """Whether the highest point has some value that is out of all proportion to data of about unit size."""
        values = [value for _, values in self.at_highest for value in values]
        constants = [values[0] for _, values in self.at_highest if len(values) == 1]
        return max(map(abs, values)) > 15 or min(map(abs, constants), default=1) < 1e-3


def towards_limits(objective, peak):
    """The highest sound point on the profiles that lead away from a peak, one for each constant and direction."""
    best = -np.inf, peak
    constants = [place.start for name, place in objective.places.items() if name not in objective.modelled[:1]]
    for j, sign in itertools.product(constants, (-1, 1)):
        u, others = peak.copy(), np.arange(objective.k) != j

        def loss(rest, u=u, others=others):
            u[others] = rest
            return min(-objective(u[None])[0], 1e300)

        for _ in range(20):
            u[j] += sign
            for _ in range(2 * others.any()):
                loss(minimize(loss, u[others], method="Nelder-Mead", options={"maxfev": 150 * objective.k}).x)
            value = objective(u[None])[0]
            if value > best[0] and not objective.is_degenerate(u[None])[0]:
                best = value, u.copy()
            if not value > objective(peak[None])[0] - 8:
                break
    return best


def search(case, thorough=False):
    starts, iterations = (200, 150) if thorough else (24, 40)
    objective, rng = Objective(case), np.random.default_rng(starts)
    with np.errstate(all="ignore"):
        u = objective.scatter(16 * starts, rng)
        heights = objective(u)
        order = np.argsort(-heights)[: np.isfinite(heights).sum()]
        u = u[np.unique(np.concatenate([order[: starts // 2], order[:: len(order) // (starts // 2) + 1]]))]
        if not len(u):
            return Top(-np.inf, [], -np.inf, [])
        value = _climb(objective, u, iterations)
        for i in np.argsort(-value)[: 4 * thorough]:
            u[i], value[i] = _by_simplex(objective, u[i])
        regular = _is_regular(objective, u, value)
        if case.family.kink and case.family.spike.symbols:  # a cusp can pass for a peak
            regular &= ~objective.is_degenerate(u)
        peaks, sound = (
            np.where(regular, value, -np.inf),
            np.where(regular | ~objective.is_degenerate(u), value, -np.inf),
        )
        if thorough and sound.max() < peaks.max() + 1e-4:
            height, place = towards_limits(objective, u[peaks.argmax()])
            sound, u = np.append(sound, height + 3e-6), np.vstack([u, place])  # a peak must beat a limit, not tie

        def shown(i):
            named = objective.named(u[[i]])
            return [
                (name, (u[i, place] if name in objective.modelled else named[name][0]).round(4).tolist())
                for name, place in objective.places.items()
            ]

        return Top(peaks.max(), shown(peaks.argmax()), sound.max(), shown(sound.argmax()))
