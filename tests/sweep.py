"""Fit random samples and check each outcome against a search that shares none of the solver's logic."""

import collections
import warnings
import zlib

import awkward
import judge
import numpy as np
from catalogue import SCALABLE, SHIFTABLE, random_parameters
from scipy.optimize import minimize

import thetahat as th
from thetahat.families import lookup
from thetahat.families.distribution import log_density
from thetahat.kernels.rows import evaluate
from thetahat.likelihood.space import space_of


def independent_search(family, x, truth):
    """Nelder-Mead from the truth, on the log-density alone: the log-likelihood and parameters where it ends."""
    space = space_of(family)
    origin = space.coordinates(np.array([truth[name] for name in space.names], dtype=float))
    free = np.array([name not in family.defaults for name in space.names])
    spread = truth.get("scale", truth.get("sigma"))
    located = [spread and name in ("loc", "mu") for name in space.names]
    steps = np.where(space.unitless > 0, 1.0, np.where(located, spread or 0, np.abs(origin) / 3 + (origin == 0)))[free]

    def values(u):
        theta = origin.copy()
        theta[free] += u * steps
        return {**truth, **space.by_name(space.natural(theta))}

    def loss(u):
        at = values(u)
        total = log_density(family, at, x).sum()
        return (
            -total if np.isfinite(total) and all(d.contains(at[name]) for name, d in family.params.items()) else 1e300
        )

    simplex = np.vstack([np.zeros(free.sum()), 0.05 * np.eye(free.sum())])
    options = {"initial_simplex": simplex, "xatol": 1e-4, "fatol": 1e-8, "maxfev": 400 * free.sum()}
    with np.errstate(all="ignore"):
        end = minimize(loss, simplex[0], method="Nelder-Mead", options=options)
    # A peak is regular if it is near the truth and the likelihood falls away from it along every coordinate.
    around = [loss(end.x + move) for move in 1e-3 * np.vstack([np.eye(free.sum()), -np.eye(free.sum())])]
    regular = end.success and np.abs(end.x).max() < 8 and all(end.fun + 1e-9 < value < 1e300 for value in around)
    return -end.fun, values(end.x), regular


def trial(name, seed):
    """One random sample's status, or a sentence that starts with "fault"."""
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    family, truth = lookup(name), random_parameters(name, rng)
    x = th.dist(name, **truth).rvs(int(np.exp(rng.uniform(np.log(5), np.log(5001)))), seed=rng).astype(float)
    best, where, regular = independent_search(family, x, truth)
    label = f"{name} seed {seed}, n = {len(x)}"
    try:
        with warnings.catch_warnings(action="error"):
            fit = th.fit(x, name, trials=truth.get("trials"))
    except th.ConvergenceError:
        return "not_converged"
    except th.NoMaximumError:
        if regular and not beaten_at_a_limit(name, x):
            return f"fault: {label} has a maximum at {where}, but was refused"
        return "no_maximum"
    slack = 1e-6 + 1e-9 * abs(fit.loglik)
    if abs(fit.distribution.loglik(x) - fit.loglik) > slack:
        return f"fault: {label} reports loglik {fit.loglik}, but its estimate has {fit.distribution.loglik(x)}"
    if best > fit.loglik + slack and (regular or not evaluate(family.spike, where)):
        return f"fault: {label} stops at {fit.params}, {best - fit.loglik:.3g} below {where}"
    return fit.status


def beaten_at_a_limit(name, x):
    """Whether the judge finds a point, on the way to a limit, that is higher than every peak."""
    if name in SCALABLE:
        x = x - np.median(x) * (name in SHIFTABLE)
        x = x / np.median(np.abs(x))
    top = judge.search(awkward.Case("", name, x, x), thorough=True)
    return top.highest > top.peak + 1e-7


def awkward_trial(name, seed):
    """The same for a case from `awkward`, judged by `judge`."""
    case = awkward.make(name, seed)
    top = judge.search(case)
    try:
        with warnings.catch_warnings(action="error"):
            fit = case.fit()
    except th.ThetahatError as error:
        if top.is_a_peak and (top := judge.search(case, thorough=True)).is_a_peak:
            return f"fault: {case.label} has a maximum at {top.at_peak}, but was refused: {error}"
        return error.status
    weights = 1 if case.weights is None else case.weights
    height = fit.loglik + np.sum(weights * case.exact) * np.log(case.unit)
    height += sum(prior.logpdf(fit.params[key]) for key, prior in case.prior.items())
    if top.peak > height + 1e-4:
        return f"fault: {case.label} stops at {fit.params}, {top.peak - height:.3g} below {top.at_peak}"
    # A higher point that is not a regular peak is on its way to a limit or a spike, unless it may be on a corner.
    may_be_peak = case.has_corners and not top.is_towards_limit
    if top.highest > height + 1e-3 and may_be_peak:
        top = judge.search(case, thorough=True)
    if top.highest > height + 1e-3:
        if may_be_peak and not top.is_towards_limit:
            return f"fault: {case.label} stops at {fit.params}, {top.highest - height:.3g} below {top.at_highest}"
        return "below_a_limit"
    return fit.status


def sweep(name, seeds, run=trial):
    """Counts of outcomes, and the faults."""
    outcomes = [run(name, seed) for seed in seeds]
    faults = [outcome for outcome in outcomes if outcome.startswith("fault")]
    return collections.Counter(outcome for outcome in outcomes if outcome not in faults), faults
