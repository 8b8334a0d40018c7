"""Expected Fisher information, the Cramér-Rao bound, and the expectation behind Cox and Snell's bias."""

import functools
from collections.abc import Sequence

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import Family, Values, x
from thetahat.families.expectation import expectation
from thetahat.families.quantiles import quantile
from thetahat.inference.targets import Target
from thetahat.kernels.rows import evaluate, rows
from thetahat.kernels.tiers import compiling
from thetahat.likelihood.model import Model, unpack
from thetahat.likelihood.numerical import NumericalModel
from thetahat.likelihood.rowwise import Linking, RowLaw
from thetahat.symbolic.calculus import jet
from thetahat.symbolic.expr import Expr, substitute, symbol
from thetahat.symbolic.special import ndtr

_SCORES = np.linspace(-7.8, 7.8, 41)  # normal scores, in which the trapezoid rule converges very fast
_MOST_COUNTS = 200
_ROWS_AT_ONCE = 2048
_SIMULATED_ROWS = 2_000_000  # in all replicates together, where the information has no formula
_MOST_BY_DIFFERENCES = 1000  # replicates, where each is a model of its own with numerical derivatives


def _on_nodes(formulas: Sequence[Expr], values: Values, nodes: np.ndarray) -> np.ndarray:
    return rows(x, *formulas)({**values, "x": nodes})[1:]  # x gives every result the shape of the nodes


def _by_rule(family: Family, values: Values, formulas: Sequence[Expr]) -> tuple[np.ndarray, np.ndarray]:
    """Means by a fixed rule, for (rows, 1) values, and the rows for which it has converged."""
    size = len(values["_row"])
    if family.support.discrete:
        top = np.nan_to_num(np.max(quantile(family, values, 1 - 1e-14)), nan=np.inf)
        if not top - family.widest[0] <= _MOST_COUNTS:
            return np.empty((len(formulas), size)), np.zeros(size, dtype=bool)
        nodes = np.arange(family.widest[0], top + 1) + values["_row"]
        weights = np.exp(evaluate(family.log_density, {**values, "x": nodes}))
        terms = np.where(weights > 0, _on_nodes(formulas, values, nodes) * weights, 0)
        return terms.sum(axis=2), np.ones(size, dtype=bool)
    nodes = quantile(family, values, evaluate(ndtr(symbol("z")), {"z": _SCORES})) + values["_row"]
    weights = np.exp(-(_SCORES**2) / 2)
    terms = _on_nodes(formulas, values, nodes) * (weights / weights.sum())
    means, sizes = terms.sum(axis=2), np.abs(terms).sum(axis=2)
    coarse, tails = 2 * terms[:, :, ::2].sum(axis=2), np.abs(terms[:, :, [0, -1]]).sum(axis=2)
    return means, ((np.abs(coarse - means) <= 1e-4 * sizes) & (tails <= 1e-7 * sizes)).all(axis=0)


@functools.lru_cache(maxsize=256)
def _moments(family: Family, linking: Linking, third: bool) -> tuple[Expr, ...]:
    """By the predictors, which are named _0, _1, ...: the score s; then s s'; then s times (Hessian + s s')."""
    names = [f"_{a}" for a in range(len(linking.names))]
    linked = substitute(linking.linked(family.log_density), dict(zip(linking.names, map(symbol, names), strict=True)))
    terms = jet(linked, names)
    score, hessian = terms[1 : 1 + len(names)], terms[1 + len(names) :]
    squares = [score[min(a, b)] * score[max(a, b)] for a in range(len(names)) for b in range(len(names))]
    cubes = [s * (bend + square) for s in score for bend, square in zip(hessian, squares, strict=True)]
    return *score, *squares, *cubes * third


def _expected(law: RowLaw, third: bool) -> np.ndarray:
    """(rows, formulas) means of `_moments`."""
    family, formulas = law.family, _moments(law.family, law.linking, third)
    distinct, parts = list(dict.fromkeys(formulas)), []
    for first in range(0, law.weights.size, _ROWS_AT_ONCE):
        given = {name: column[first : first + _ROWS_AT_ONCE] for name, column in law.values.items()}
        values = {name: evaluate(law.linking.linked(symbol(name)), given) for name in family.params}
        values |= {f"_{a}": given[name] for a, name in enumerate(law.linking.names)} | {
            "_row": 0 * given[law.linking.names[0]]
        }
        values |= {"trials": given["trials"]} if "trials" in given else {}
        means, good = _by_rule(family, {name: column[:, None] for name, column in values.items()}, distinct)
        if not good.all():
            means[:, ~good] = expectation(family, {name: column[~good] for name, column in values.items()}, distinct)
        parts.append(means[[distinct.index(formula) for formula in formulas]].T)
    return np.concatenate(parts)


def _inverse(information: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Of the free block, with zeros elsewhere, and NaN where that block is not positive definite."""
    block, inverse = information[:, free[:, None], free], np.zeros(information.shape)
    scale = block.diagonal(0, 1, 2) ** -0.5
    scale = scale[:, None] * scale[:, :, None]
    sound = np.isfinite(block := block * scale).all(axis=(1, 2), keepdims=True)
    sound &= np.linalg.eigvalsh(np.where(sound, block, 0))[:, :1, None] > 1e-13
    inverse[:, free[:, None], free] = np.where(
        sound, np.linalg.inv(np.where(sound, block, np.eye(len(free)))) * scale, np.nan
    )
    return inverse


def _used(law: RowLaw, free: np.ndarray) -> np.ndarray:
    """Which predictors the free coordinates move. The others' moments may not exist."""
    return np.asarray(law.design[:, :, free].any(axis=(0, 2)))


def _from_law(law: RowLaw, means: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The information. It is NaN unless the score has mean 0, which fails where a parameter bounds the data."""
    p = len(law.linking.names)
    score, squares = (
        means[:, :p].reshape(*law.weights.shape, p),
        means[:, p : p + p * p].reshape(*law.weights.shape, p, p),
    )
    used = _used(law, free)
    regular = ~((score**2 > 1e-10 * squares.diagonal(0, 2, 3)) & used).any(axis=(1, 2))
    pulled = np.where(used & used[:, None], squares, 0) * law.weights[:, :, None, None] @ law.design
    information = law.design.reshape(-1, law.design.shape[2]).T @ pulled.reshape(len(pulled), -1, pulled.shape[3])
    return np.where(regular[:, None, None], information, np.nan)


def _by_simulation(model: Model, theta: np.ndarray, simulated_rows: int) -> np.ndarray:
    """The mean curvature over simulated samples or, where corners hide it, the mean square of the score."""
    count, k = max(int(simulated_rows // model.n[0]), 2 if model.smooth else 200), len(theta)
    count = min(count, _MOST_BY_DIFFERENCES) if isinstance(model, NumericalModel) else count
    total = np.zeros((k, k))
    with compiling("always"):
        for other in model.simulations(theta, 0, np.random.default_rng(0), count):
            _, score, hessian = unpack(other.likelihood(np.tile(theta, (len(other.n), 1)), np.arange(len(other.n))), k)
            total += -hessian.sum(axis=0) if model.smooth else score.T @ score
    return total / count


def information(model: Model, theta: np.ndarray, simulated_rows: int = _SIMULATED_ROWS) -> np.ndarray:
    """(k, k): the expected information about the coordinates, at (k,) `theta`, in data like the first sample's.

    It is a sum or an integral for exact data, and a seeded simulation for censored or truncated data.
    """
    first, free = np.zeros(1, dtype=np.int64), model.estimated
    on_edge = ((model.lower[0] == theta) | (model.upper[0] == theta))[free].any()
    with np.errstate(all="ignore"):
        if law := model.row_law(theta[None], first):
            found = _from_law(law, _expected(law, third=False), free)[0]
            # A strong pole at an end holds mass that floats cannot resolve, which defeats the integral.
            if (
                np.isnan(found).all()
                and np.isfinite(law.family.widest).any()
                and not (law.family.moving_support or on_edge)
            ):
                found = _by_simulation(model, theta, simulated_rows)
        elif on_edge:
            found = np.full((len(theta),) * 2, np.nan)
        elif model.curvature_is_expected:
            found = -unpack(model.likelihood(np.array([theta]), first), len(theta))[2][0]
        else:
            found = _by_simulation(model, theta, simulated_rows)
    if not np.isfinite(found[np.ix_(free, free)]).all():
        raise DataError(
            f"Fisher information, and so the Cramér-Rao bound, does not apply to this {model.title} model: a "
            "parameter is on an edge or bounds the data, or the score has no finite variance."
        )
    return found


def cramer_rao(model: Model, theta: np.ndarray, targets: Sequence[Target]) -> np.ndarray:
    """The least variance of an unbiased estimator of each target, if the truth is at the (k,) coordinates."""
    with np.errstate(all="ignore"):
        (inverse,), bounds = _inverse(information(model, theta)[None], model.estimated), []
        spread = np.sqrt(inverse.diagonal())
        for target in targets:
            working, (gradient,), _ = target.jet(theta[None], np.where(spread > 0, spread, 1)[None])
            bounds.append(target.report_slopes(working)[0, 0] ** 2 * (gradient @ inverse @ gradient))
    return np.where(np.isnan(bounds), np.inf, bounds)


def first_order_bias(model: Model, theta: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Cox and Snell's (m, k) bias of the coordinates, and the inverse information; NaN where they do not exist.

    By Bartlett's identities the bias is -i^-1 E[s tr(i^-1 (H + s s'))] / 2, which needs no third derivative.
    """
    if not model.smooth or (law := model.row_law(theta, which)) is None:
        return None
    p, free, means = len(law.linking.names), model.estimated, _expected(law, third=True)
    inverse = _inverse(_from_law(law, means, free), free)
    used = _used(law, free)
    cubes = np.where(
        used & used[:, None] & used[:, None, None], means[:, p + p * p :].reshape(*law.weights.shape, p, p, p), 0
    )
    spread = law.design @ inverse[:, None] @ law.design.mT
    pull = np.einsum("mra,rak->mk", np.einsum("mrabc,mrbc,mr->mra", cubes, spread, law.weights), law.design)
    return (inverse @ pull[:, :, None])[:, :, 0] / -2, inverse
