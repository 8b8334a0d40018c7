"""th.estimator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from thetahat.aliases import Fixed, Prior
from thetahat.errors import DataError, fixed_by_name, unknown
from thetahat.families import FamilyLike
from thetahat.inference import intervals

METHODS = ("mle", "moments", "bias_corrected", "firth")


@dataclass(frozen=True)
class Estimator:
    """A way to fit, which `th.study` applies to every replicate."""

    family: Any = None
    fixed: Any = None
    prior: Any = None
    method: str = "mle"
    interval: str | None = "auto"
    target: str | None = None
    formula: str | None = None


def estimator(
    family: FamilyLike | None = None,
    *,
    fixed: Fixed | None = None,
    prior: Prior | None = None,
    method: str = "mle",
    interval: str | None = "auto",
    target: str | None = None,
    formula: str | None = None,
) -> Estimator:
    """A way to fit, for `th.study` to judge.

    Parameters
    ----------
    family
        By default the truth's.
    fixed
        The values of parameters that are taken as known, by name.
    prior
        As in `th.fit` or `th.regress`.
    method
        "mle" (MAP, given a prior), "moments", "bias_corrected", or "firth" in a regression.
    interval
        A method of `Fit.ci`, whose coverage is then measured, or None for no intervals.
    target
        What stands for the study's target in this family, such as "loc" where the truth has "mu".
    formula
        In a regression, the formula to fit in place of the truth's.

    Returns
    -------
    Estimator
        One of the `estimators` of a study.

    Examples
    --------
    >>> import thetahat as th
    >>> plain, corrected = th.estimator(interval=None), th.estimator(method="bias_corrected", interval=None)
    >>> study = th.study(th.dist("exponential", rate=1), n=6, estimators=[plain, corrected])
    >>> abs(study["bias"]).round(1)  # exactly, 1/5 and 0
    array([0.2, 0. ])
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if interval is not None and interval not in intervals.METHODS:
        raise unknown("interval", interval, intervals.METHODS)
    fixed_by_name(fixed)
    if not all(text is None or isinstance(text, str) for text in (target, formula)):
        raise DataError("An estimator's target and formula are text.")
    if method == "moments" and interval in ("profile", "r*"):
        raise DataError(f"A {interval} interval needs a maximum of the likelihood. With moments use 'auto'.")
    return Estimator(family, fixed, prior, method, interval, target, formula)
