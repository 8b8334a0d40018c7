"""A fit's predictions, residuals and robust errors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from thetahat.aliases import Column, MatrixLike, Seed

if TYPE_CHECKING:
    from thetahat.fitting.result import Fit


def predict(
    self: Fit,
    new: MatrixLike | None = None,
    what: str = "mean",
    *,
    q: ArrayLike | None = None,
    level: float = 0.95,
    offset: Column | None = None,
    trials: Column | None = None,
    aligned: bool = False,
) -> Any:
    """A regression's predictions.

    Parameters
    ----------
    new
        Covariates, in the form that was fitted; by default the fitted rows. A row with a missing one gets NaN.
    what
        "mean" (the event's probability for bernoulli, and each class's for categorical), "variance", "probabilities",
        "class", "quantile", "interval" (for a new response), "parameters", "distribution" or "link".
    q
        The probability of a quantile, or a list of them.
    level
        The chance that an interval holds the new response.
    offset, trials
        Of the new rows, if `new` does not hold them.
    aligned
        Without `new`, give NaN for each row that the fit left out, so that the result lines up with its data.

    Returns
    -------
    ndarray
        With an entry for each row. "parameters" gives a dict of such arrays, and "distribution" a `Distribution`.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> fit.predict({"x": [6, 7]})
    array([5.8, 6.4])
    >>> fit.predict({"x": [6]}, "interval").round(2)
    array([[1.68, 9.92]])
    """
    from thetahat.fitting.predict import predict

    return predict(self, new, what, q, level, offset, trials, aligned)


def residuals(self: Fit, kind: str = "response", seed: Seed = 0, *, aligned: bool = False) -> np.ndarray:
    """A regression's residuals.

    Parameters
    ----------
    kind
        "response", "pearson", "deviance", or "quantile", which are standard normal if the model is right.
    seed
        For the quantile residuals of counts and censored values, which are randomised.
    aligned
        Give NaN for each row that the fit left out, so that the result lines up with its data.

    Returns
    -------
    ndarray
        With an entry for each fitted row.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> fit.residuals()
    array([-0.8,  0.6,  1. , -0.6, -0.2])
    """
    from thetahat.fitting.predict import residuals

    return residuals(self, kind, seed, aligned)


def robust_cov(self: Fit, clusters: Column | None = None) -> np.ndarray:
    """The sandwich estimate of `cov`, which holds even if the family's variance is wrong.

    Parameters
    ----------
    clusters
        A key for each row, which groups rows that may be correlated. With a frame of several columns, rows may be
        correlated if they share any one key.

    Returns
    -------
    ndarray
        In the order of `names`: HC0 or, for G clusters, its analogue times G / (G - 1). A variance that several
        columns of clusters leave negative is NaN.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([0, 0, 1, 7], "poisson")
    >>> fit.cov, fit.robust_cov()
    (array([[0.5]]), array([[2.125]]))
    """
    from thetahat.fitting.robust import sandwich

    free = self.model.estimated
    return sandwich(self, clusters)[np.ix_(free, free)]


def robust_se(self: Fit, clusters: Column | None = None) -> dict[str, float]:
    """Standard errors from `robust_cov`.

    Parameters
    ----------
    clusters
        A key for each row, which groups rows that may be correlated. With a frame of several columns, rows may be
        correlated if they share any one key.

    Returns
    -------
    dict
        By the name of each free parameter.

    Examples
    --------
    >>> import thetahat as th
    >>> round(th.fit([0, 0, 1, 7], "poisson").robust_se()["mu"], 3)
    1.458
    """
    return dict(zip(self.names, np.sqrt(self.robust_cov(clusters).diagonal()).tolist(), strict=True))
