"""A regression's predictions and residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.errors import DataError, unknown
from thetahat.families import NAMES, lookup
from thetahat.families.base import Family, Values, x
from thetahat.families.distribution import Distribution, log_density
from thetahat.families.quantiles import least_float
from thetahat.families.tails import log_tails
from thetahat.fitting.fitted_distribution import FittedDistribution
from thetahat.inference.features import mean_direction
from thetahat.inference.intervals import normal_point
from thetahat.inference.peak import Peak
from thetahat.inference.predictive import predictive_normal
from thetahat.inputs.account import Account
from thetahat.kernels.rows import evaluate, rows
from thetahat.likelihood.regression.model import RegressionModel
from thetahat.likelihood.regression.setting import Covariates
from thetahat.likelihood.sample import Sample
from thetahat.symbolic.expr import substitute, symbol

if TYPE_CHECKING:
    from thetahat.fitting.result import Fit

KINDS = ("mean", "variance", "probabilities", "class", "quantile", "interval", "parameters", "distribution", "link")
RESIDUALS = ("response", "pearson", "deviance", "quantile")
_NODES = 64  # points that stand for the uncertainty of a row's predictors
# Where the mean is the main parameter, and the likelihood of one value is highest with the mean at that value.


def _regression(fit: Fit, what: str) -> RegressionModel:
    if not fit.kept.has_correlations:
        fit.model.require_rows(f"Working out {what}")
    if not isinstance(fit.model, RegressionModel):
        raise DataError(f"Only a regression has {what}. For this fit, use fit.distribution.")
    return fit.model


def _moment(family: Family, values: Values, order: int) -> np.ndarray:
    """The mean (order 0) or the variance (order 1) of each row."""
    if family.support.circular:
        return np.array(values[mean_direction(family, order)])
    if order < len(family.moments):
        return evaluate(family.moments[order], values) + np.zeros(np.shape(next(iter(values.values()))))
    from thetahat.families.expectation import expectation

    if order == 0:
        return expectation(family, values, [x])[0]
    return expectation(family, {**values, "_mean": _moment(family, values, 0)}, [(x - symbol("_mean")) ** 2])[0]


def _mixed_quantile(family: Family, values: Values, tail: float, side: int) -> np.ndarray:
    """For (rows, nodes) values, the point that leaves this lower (side 0) or upper tail, averaged over the nodes."""
    size, log_tail = len(next(iter(values.values()))), log_tails(family)[side]
    low, high = np.full(size, -np.inf), np.full(size, np.inf)
    if discrete := family.support.discrete:  # the answer is among the nodes' own, which are few and often all equal
        own = Distribution(family, values).ppf(1 - tail if side else tail)
        low, high = np.fmax(np.fmin.reduce(own, 1), low), np.fmin(np.fmax.reduce(own, 1), high)

    def reached(value: np.ndarray) -> np.ndarray:
        value = np.floor(value) if discrete else value
        if len(rest := np.flatnonzero((value >= low) & (value < high))):
            at = {name: table[rest] for name, table in values.items()} | {"x": value[rest, None]}
            share = np.nanmean(np.exp(evaluate(log_tail, at)), axis=1)
            holds = share <= tail if side else share >= tail
            high[rest[holds]], low[rest[~holds]] = value[rest[holds]], value[rest[~holds]] + discrete
        return value >= high

    return least_float(reached, (size,)) + 0.0  # not -0.0


def _interval(fit: Fit, model: RegressionModel, at: Covariates, level: float) -> np.ndarray:
    """(rows, 2): where a new response falls, allowing for the uncertainty of the estimates.

    That is exact for linear regression. Otherwise it is a quantile of the distribution averaged over the normal
    approximation to the predictors.
    """
    from scipy.special import ndtri, stdtrit
    from scipy.stats.qmc import Sobol

    normal_point(level)
    model.require_hessian()
    linking, tail = model.require_family("interval"), (1 - level) / 2
    is_linear = model.is_least_squares and "sigma" not in model.fixed and not model.priors
    peak = Peak(model, fit.estimates)
    theta, cov = (peak.theta[0], peak.cov[0]) if is_linear else predictive_normal(model, fit.estimates)
    centre = model.predictors(theta, at)
    count, result = len(centre), np.empty((centre.shape[1], 2))
    nodes = ndtri(Sobol(count, scramble=False).random(_NODES) + 0.5 / _NODES)
    nodes = np.linalg.solve(np.linalg.cholesky(np.cov(nodes.T, ddof=0).reshape(count, count)), nodes.T)
    for block in at.matrices[0].slices(max(count * len(cov), _NODES)):
        weights = model.weights_of(at, block)
        spread = weights @ cov @ weights.mT
        if is_linear:
            spare = fit.n - model.degrees_of_freedom + 1
            variance = (fit.params["sigma"] ** 2 + spread[:, 0, 0]) * fit.n / spare
            ends = centre[0, block, None] + np.outer(np.sqrt(variance), stdtrit(spare, [tail, 1 - tail]))
            result[block] = Distribution(linking.family, model.linked(np.array([ends, 0 * ends]), None)).ppf(0.5)
            continue
        sizes, axes = np.linalg.eigh(spread)
        points = centre[:, block, None] + ((axes * np.sqrt(sizes.clip(0))[:, None]) @ nodes).swapaxes(0, 1)
        values = model.linked(points, None if at.trials is None else at.trials[block, None])
        for side in (0, 1):
            result[block, side] = _mixed_quantile(linking.family, values, tail, side)
    return result


def _predicted(fit: Fit, model: RegressionModel, at: Covariates, what: str, q: Any, level: float) -> Any:
    theta = fit.estimates.theta[0]
    if what == "link":
        table = model.predictors(theta, at)[: model.modelled]
        return table[0] if len(table) == 1 else table.T
    values = model.parameters(theta, at)
    if what == "parameters":
        return {name: np.array(value) for name, value in values.items()}
    if what in ("probabilities", "class") or (what == "mean" and model.linking is None):
        if not model.setting.labels:
            raise DataError(f"Only bernoulli and categorical responses have classes. For {model.title}, use 'mean'.")
        table = np.transpose([1 - values["p"], values["p"]] if model.linking else list(values.values()))
        return np.array(model.setting.labels, dtype=object)[table.argmax(axis=1)] if what == "class" else table
    family = model.require_family(what).family
    if family.has_trials and at.trials is None:
        raise DataError("The new rows need their trials. Pass trials=1 for the probability of success.")
    if what == "interval":
        return _interval(fit, model, at, level)
    if what == "quantile":
        if q is None:
            raise DataError("Say which quantile, such as q=0.9.")
        shaped = {name: value.reshape(-1, *[1] * np.ndim(q)) for name, value in values.items()}
        return Distribution(family, shaped).ppf(q)
    return Distribution(family, values) if what == "distribution" else _moment(family, values, what == "variance")


def _spread_out(values: Any, present: np.ndarray) -> Any:
    """With NaN, or None for a label, in the rows that had a missing value."""
    if isinstance(values, Distribution):
        return Distribution(values.family, _spread_out(values.params, present))
    if isinstance(values, dict):
        return {name: _spread_out(value, present) for name, value in values.items()}
    full = np.full((len(present), *values.shape[1:]), None if values.dtype == object else np.nan)
    if present.any():  # otherwise the values are those of a stand-in
        full[present] = values
    return full


def used_rows(fit: Fit) -> np.ndarray:
    account = fit.account
    if account is None or (account.used is None and account.rows < account.given):
        raise DataError("This fit does not know which rows it used, since it only counted them.")
    fit.model.require_rows("A list of the rows used")
    mask = np.zeros(account.given, dtype=bool)
    mask[slice(None) if account.used is None else account.used] = True
    return mask


def predict(fit: Fit, new: Any, what: str, q: Any, level: float, offset: Any, trials: Any, aligned: bool) -> Any:
    model = _regression(fit, "predictions")
    if what not in KINDS:
        raise unknown("kind of prediction", what, KINDS)
    if q is not None and what not in ("mean", "quantile"):
        raise DataError(f"q is for quantiles, not for {what!r}.")
    if new is None and (offset is not None or trials is not None):
        raise DataError("offset and trials describe new rows. Pass those too.")
    at = model.fitted_rows() if new is None else model.setting.read(new, offset, trials)
    if aligned and new is None and not (used := used_rows(fit)).all():
        at = at._replace(present=used)
    with np.errstate(all="ignore"):
        found = _predicted(fit, model, at, what if q is None else "quantile", q, level)
    found = found if at.present is None else _spread_out(found, at.present)
    if isinstance(found, Distribution):
        account = fit.account or Account()
        indexes = at.indexes if new is not None else account.indexes if aligned else account.used_indexes
        return FittedDistribution(found.family, found.params, indexes or {}, model.setting.labels)
    same_type = what == "class" and len(set(map(type, model.setting.labels))) == 1 and at.present is None
    return np.array(found.tolist()) if same_type else found


def quantile_residuals(sample: Sample, family: Family, values: Values, seed: Any) -> np.ndarray:
    """Normal scores of the distribution function. A count or a censored value is spread over what it stands for."""
    from scipy.special import ndtri_exp

    tails = rows(*log_tails(family))
    if sample.window:
        raise DataError("Quantile residuals are not available for truncated responses.")
    high = sample.x if sample.upper is None else sample.upper
    low = np.where((sample.x == high) & family.support.discrete, sample.x - 1, sample.x)
    share = np.random.default_rng(seed).random(len(low))
    log_cdf, log_sf = np.logaddexp(
        tails({**values, "x": low}) + np.log1p(-share), tails({**values, "x": high}) + np.log(share)
    )
    return np.where(log_cdf < log_sf, ndtri_exp(log_cdf), -ndtri_exp(log_sf))


def residuals(fit: Fit, kind: str, seed: Any, aligned: bool) -> np.ndarray:
    found = _residuals(fit, kind, seed)
    return _spread_out(found, used_rows(fit)) if aligned else found


def _residuals(fit: Fit, kind: str, seed: Any) -> np.ndarray:
    model = _regression(fit, "residuals")
    if kind not in RESIDUALS:
        raise unknown("kind of residual", kind, RESIDUALS)
    values, y = model.parameters(fit.estimates.theta[0]), model.sample.x
    if model.linking is None and kind == "response":
        return (y[:, None] == np.arange(len(values))) - np.transpose(list(values.values()))
    family = model.require_family(f"{kind} residuals").family
    with np.errstate(all="ignore"):
        if kind == "quantile":
            return quantile_residuals(model.sample, family, values, seed)
        if not model.sample.is_plain:
            raise DataError(f"A censored or truncated response has no {kind} residual. Use kind='quantile'.")
        gap = y - _moment(family, values, 0)
        if family.support.circular:  # the shorter way round
            gap = (gap + np.pi) % (2 * np.pi) - np.pi
        if kind != "deviance":
            return gap if kind == "response" else gap / np.sqrt(_moment(family, values, 1))
        assert model.linking
        if not family.has_deviance:
            others = [name for name in NAMES if lookup(name).has_deviance]
            raise DataError(f"Deviance residuals are for {', '.join(others)}. Use kind='quantile'.")
        exact = {**values, model.linking.names[0]: y / np.maximum(values.get("trials", 1), 1)}
        best = substitute(family.log_density, family.mean_form.original if family.mean_form else {})
        fall = evaluate(best, {**exact, "x": y}) - log_density(family, values, y)
        return np.sign(gap) * np.sqrt(2 * fall.clip(0))
