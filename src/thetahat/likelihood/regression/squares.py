"""Linear regression on many rows as the same likelihood on a few, from one pass over the data."""

import numpy as np

from thetahat.families import lookup
from thetahat.families.links import predictors
from thetahat.likelihood.model import Objective, unpack
from thetahat.likelihood.regression.design import Design, constant
from thetahat.likelihood.regression.matrix import Matrix
from thetahat.likelihood.regression.passes import Passes
from thetahat.likelihood.regression.responses import FamilyResponse
from thetahat.likelihood.sample import Sample


def compressed(passes: Passes, theta: np.ndarray, size: float) -> Objective | None:
    """The likelihood, from a few weighted normal rows with the same sums of squares and products.

    The sums are taken about `theta`. If that is near the maximum they do not cancel, as those about 0 would.
    """
    width, first = passes.k - 1, np.zeros(1, dtype=np.int64)
    value, (gradient,), (hessian,) = unpack(passes(theta[None], first), passes.k)
    try:
        upper = np.linalg.cholesky(-hessian[:-1, :-1]).T
    except np.linalg.LinAlgError:
        return None
    explained = np.linalg.solve(upper.T, gradient[:-1])
    total = -hessian[-1, -1] / 2  # the sum of the squared residuals, in units of sigma
    if not explained @ explained < total / 2:
        return None
    unit = np.exp(theta[-1]) * np.sqrt(passes.k / size)
    y = unit * np.append(upper @ theta[:-1] + explained, np.sqrt(total - explained @ explained))
    design = Design(Matrix(False, unit * np.vstack([upper, np.zeros(width)])), np.zeros(width), np.ones(width))
    sample = Sample(y, np.array([0, passes.k]), weights=np.full(passes.k, size / passes.k))
    few = Passes(FamilyResponse(predictors(lookup("normal"), None, ()), sample), [design, constant(passes.k)])
    rest = value - few(theta[None], first)[:, 0]  # a lognormal's sum of -log(y)

    def likelihood(point: np.ndarray, which: np.ndarray) -> np.ndarray:
        jets = few(point, which)
        jets[:, 0] += rest
        return jets

    return likelihood
