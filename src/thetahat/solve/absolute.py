"""Least absolute error, by a linear programme: the maximum of a Laplace regression."""

import numpy as np

from thetahat.likelihood.regression.design import Design
from thetahat.likelihood.regression.starts import least_squares, resistant


def least_absolute(design: Design, target: np.ndarray, weights: np.ndarray, held: np.ndarray) -> np.ndarray | None:
    """The coordinates that minimise sum(weights * |target - predictor|), with those not NaN in `held` at that value.

    The dual has a variable in [-weight, weight] for each row, which is at an end unless the row is fitted exactly. So
    only the rows near a rough fit enter the programme, and the others are checked to have stayed on their side.
    """
    from scipy.optimize import linprog
    from scipy.sparse import csr_array, vstack

    size, free = len(target), np.isnan(held)
    theta = resistant(design, target[None], weights, least_squares(design, target[None], weights))[0]
    theta = np.where(free, theta, held)
    residual = target - design.times(theta[None])[0]
    unit = np.median(np.abs(residual)) or np.abs(residual).max()
    if unit == 0 or not free.any():
        return theta
    nearest, count = np.argsort(np.abs(residual)), int(4 * np.sqrt(size * len(theta))) + 200
    inside = np.zeros(size, dtype=bool)
    while True:
        inside[nearest[:count]] = True
        rows, settled = np.flatnonzero(inside), np.where(inside, 0, weights * np.sign(residual))
        table = vstack([csr_array(design.table(part)[:, free]) for part in np.array_split(rows, len(rows) // 2048 + 1)])
        balance = -design.transposed(settled[None])[0, free] / weights.mean()
        box = np.outer(weights[rows] / weights.mean(), [-1, 1])
        tolerances = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
        found = linprog(-residual[rows] / unit, A_eq=table.T, b_eq=balance, bounds=box, options=tolerances)
        if found.status == 0:
            best = theta.copy()
            best[free] -= unit * found.eqlin.marginals
            crossed = ~inside & (weights > 0) & (np.sign(target - design.times(best[None])[0]) != np.sign(residual))
            if not crossed.any():
                return best
            inside |= crossed & (crossed.sum() < count)
        elif inside.all():
            return None
        count *= 2
