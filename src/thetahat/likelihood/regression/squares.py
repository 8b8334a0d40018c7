"""Linear regression on many rows as the same likelihood on a few, from one pass over the data."""

import numpy as np

from thetahat.likelihood.model import unpack
from thetahat.likelihood.regression.design import Design, constant
from thetahat.likelihood.regression.matrix import Matrix
from thetahat.likelihood.regression.passes import Passes
from thetahat.likelihood.sample import Sample


def compressed(passes: Passes, theta: np.ndarray, size: float) -> Passes | None:
    """Weighted rows with the same sums of squares and products, and so the same jets at every point.

    The sums are taken about `theta`. If that is near the maximum they do not cancel, as those about 0 would.
    """
    width = passes.k - 1
    _, (gradient,), (hessian,) = unpack(passes(theta[None], np.zeros(1, dtype=np.int64)), passes.k)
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
    return Passes(passes.response.on(sample), [design, constant(passes.k)])
