"""The peaks of a lasso that has a free spread, and columns enough to fit every row.

Its posterior is unbounded as the spread shrinks to 0, so no ascent can start from the data's end. With the spread held
it is concave, so the spread is walked down from the first peak, as far as the fit stays sparse.
"""

import numpy as np

from thetahat.errors import NoMaximumError
from thetahat.likelihood.model import ONLY_SAMPLE
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.solve.ascent import climb
from thetahat.solve.newton import Solution
from thetahat.solve.rivals import Rivals

_STRIDE, _MOST_STRIDES = 0.35, 30  # in the logarithm of the spread
_DENSE, _SPARSE = 0.75, 0.33  # coefficients in play, for each row
_MOST_IN_PLAY = 400


def _between(model: RegressionModel, theta: np.ndarray, j: int, ends: tuple[float, float]) -> Solution:
    lower, upper = model.lower.copy(), model.upper.copy()
    lower[0, j], upper[0, j] = np.clip(sorted(ends), lower[0, j], upper[0, j])
    return climb(model, theta, ONLY_SAMPLE, lower, upper)


def along_path(model: RegressionModel, first: Solution) -> Rivals:
    """The `first` peak and any others. Raises if a sparse fit on the way to the spike is higher than them all."""
    assert model.linking
    j = next(j for j in model.domains if model.names[j] not in model.fixed)
    is_spread = model.names[j] == "sigma" or model.linking.family.unit_powers.get(model.names[j], 0) > 0
    stride = -_STRIDE if is_spread else _STRIDE  # a shape or a size narrows the distribution as it grows
    peaks, last, was_rising, highest_sparse = Rivals.of(model, first, 1), first, False, -np.inf
    for place in first.theta[0, j] + stride * np.arange(1, _MOST_STRIDES):
        held = _between(model, last.theta, j, (place, place))
        if not held.found[0]:
            break
        is_rising = held.value[0] > last.value[0]
        if was_rising and not is_rising:
            top = _between(model, last.theta, j, (place - 2 * stride, place))
            peaks = peaks.joined(Rivals.of(model, climb(model, top.theta, ONLY_SAMPLE), 1))
        in_play = np.count_nonzero(~model.on_corner(held.theta))
        if in_play > min(_DENSE * model.rows, _MOST_IN_PLAY):
            break
        if in_play <= _SPARSE * model.rows:
            highest_sparse = max(highest_sparse, held.value[0])
        last, was_rising = held, is_rising
    if highest_sparse > peaks.best().value[0] + 1e-6:
        raise NoMaximumError(
            f"The {model.title} posterior has no maximum: the columns can fit the response exactly, so it keeps rising "
            f"as {model.names[j]} {'falls' if is_spread else 'grows'}. Fix {model.names[j]}, or give it a prior."
        )
    return peaks
