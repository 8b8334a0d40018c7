"""th.estimator."""

from dataclasses import dataclass
from typing import Any

from thetahat.errors import DataError, fixed_by_name, unknown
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
    family: Any = None,
    *,
    fixed: Any = None,
    prior: Any = None,
    method: str = "mle",
    interval: str | None = "auto",
    target: str | None = None,
    formula: str | None = None,
) -> Estimator:
    """A fit for `th.study` to judge.

    family, fixed, prior: as in `th.fit` or `th.regress`. The family defaults to the truth's.
    method: "mle" (MAP, given a prior), "moments", "bias_corrected", or "firth" in a regression.
    interval: a method of `fit.ci`, whose coverage is then measured, or None for no intervals.
    target: what stands for the study's target in this family, such as "loc" where the truth has "mu".
    formula: in a regression, the formula to fit in place of the truth's.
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
