"""From a scene's tally to rows of numbers, and from the rows to paired comparisons and rates."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.simulation.scenes import Scene
from thetahat.simulation.tally import Tally

Row = dict[str, Any]
CLEAR = 3.0  # Monte Carlo errors from which a difference counts as real
_HEAVY = 2.4  # the tail index at which the variance ceases to exist is 2; the margin is for the index's own error
_FEWEST_FOR_TAILS = 200


def _accuracy(tally: Tally, i: int) -> Row:
    """At each point."""
    errors = tally.errors
    bias, variance = errors.average[i], errors.variance[i]
    return {
        "bias": bias,
        "bias_mcse": errors.mean_error[i],
        "variance": variance,
        "variance_mcse": errors.variance_error[i],
        "mse": variance + bias * bias,
        "mse_mcse": errors.square_error[i],
    }


def _over_points(each: Row, errors: np.ndarray, size: int) -> Row:
    """Means over the points, where bias is the root of the mean square.

    The points' errors are correlated, so the spread of each mean is taken from the replicates that were kept.
    """
    gaps = errors[:, np.isfinite(errors).all(axis=0)] - each["bias"][:, None]
    pull, spread = 2 * (each["bias"][:, None] * gaps).mean(axis=0), (gaps**2).mean(axis=0)
    pull_error, spread_error, both_error = (
        part.std() / math.sqrt(size - 1) if len(part) > 1 else np.nan for part in (pull, spread, pull + spread)
    )
    square, variance = np.mean(each["bias"] ** 2), each["variance"].mean()
    return {
        "bias": np.sqrt(square),
        "bias_mcse": pull_error / 2 / np.sqrt(square),
        "bias_squared": square,
        "bias_squared_mcse": pull_error,
        "variance": variance,
        "variance_mcse": spread_error,
        "mse": square + variance,
        "mse_mcse": both_error,
    }


def _coverage(tally: Tally, i: int) -> Row:
    (share, width, unbounded), errors = tally.intervals.average[i], tally.intervals.mean_error[i]
    return {
        "coverage": share,
        "coverage_mcse": errors[0],
        "width": np.inf if unbounded > 0 else width,
        "width_mcse": np.nan if unbounded > 0 else errors[1],
        "interval": ", ".join(name for name, _ in tally.methods[i].most_common()),
        "intervals": int(tally.intervals.size[i, 0]),
    }


def row(scene: Scene, tally: Tally, i: int, kept: np.ndarray, bound: float) -> Row:
    """Of estimator i, whose first estimates are the (points, replicates) `kept`."""
    each = _accuracy(tally, i)
    if scene.noise is None:
        found = {name: values[0] for name, values in each.items()}
    else:
        found = _over_points(each, kept - scene.values[:, None], tally.errors.size[i, 0])
    below, above = tally.infinite[i]
    if below or above:
        found = {name: np.nan if name.endswith("_mcse") else np.inf for name in found}
        if scene.noise is None:
            found["bias"] = np.nan if below and above else -np.inf if below else np.inf
    if scene.noise is not None:
        found |= {"noise": scene.noise.mean(), "error": found["mse"] + scene.noise.mean()}
    efficiency = np.float64(bound) / found["mse"]
    found |= _coverage(tally, i) | {"cramer_rao": bound, "efficiency": efficiency}
    found["efficiency_mcse"] = efficiency * found["mse_mcse"] / found["mse"]
    return found | {"failed": tally.failed[i].total(), "infinite": int(below + above)}


def points(scene: Scene, tally: Tally, i: int) -> Iterator[Row]:
    """A row for each test point of a study of predictions."""
    assert scene.noise is not None
    each = _accuracy(tally, i)
    for p, (truth, noise) in enumerate(zip(scene.values, scene.noise, strict=True)):
        own = {name: np.nan if tally.infinite[i].any() else values[p] for name, values in each.items()}
        yield {"point": p, "target_value": truth, **own, "noise": noise, "error": own["mse"] + noise}


def comparisons(tally: Tally, names: Sequence[Any], rows: Sequence[Row]) -> Iterator[Row]:
    """For each pair, the first's MSE less the second's, over the replicates in which neither failed."""
    gaps = tally.differences
    for pair, (i, j) in enumerate(itertools.combinations(range(len(names)), 2)):
        difference, error = gaps.average[pair], gaps.mean_error[pair]
        if rows[i]["infinite"] or rows[j]["infinite"]:
            difference, error = rows[i]["mse"] - rows[j]["mse"], np.nan
        # Two ways to compute one estimate differ in their rounding, which may be consistent.
        real = abs(difference) > max(CLEAR * error, 1e-9 * rows[i]["mse"]) or np.isinf(difference)
        yield {
            "first": names[i],
            "second": names[j],
            "difference": difference,
            "difference_mcse": error,
            "replicates": int(gaps.size[pair]),
            "better": (names[i] if difference < 0 else names[j]) if real else None,
        }


def rate(rows: Sequence[Mapping[str, Any]]) -> Row:
    """The least-squares slope of log MSE on log n, and that between the two largest sizes."""
    n, mse, error = np.array(sorted((one["n"], one["mse"], one["mse_mcse"]) for one in rows), dtype=float).T
    found = {}
    for name, own in (("slope", slice(None)), ("last_slope", slice(-2, None))):
        centred = np.log(n[own]) - np.log(n[own]).mean()
        weights = centred / (centred @ centred)
        slope = weights @ np.log(mse[own])
        found[name] = slope if np.isfinite(slope) else np.nan
        found[f"{name}_mcse"] = np.linalg.norm(weights * error[own] / mse[own])
    return found


def heavy_tailed(estimates: np.ndarray) -> bool:
    """Whether Hill's index of the farthest estimates is so low that their variance may not exist."""
    finite = estimates[np.isfinite(estimates)]
    if len(finite) < _FEWEST_FOR_TAILS:
        return False
    far = np.sort(np.abs(finite - np.median(finite)))[-int(1.5 * math.sqrt(len(finite))) :]
    # A handful of distinct values is a lattice, such as that of a rare count, and not a tail.
    return bool(far[0] > 0 and np.count_nonzero(np.diff(far)) > 8 and np.log(far[1:] / far[0]).mean() > 1 / _HEAVY)
