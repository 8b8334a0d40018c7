"""A fit's intervals as users receive them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.aliases import Column, MatrixLike, Quantity
from thetahat.errors import DataError, OptionError, unknown
from thetahat.inference import quantities
from thetahat.inference.bootstrap import bootstrap_intervals, failures
from thetahat.inference.intervals import METHODS, intervals
from thetahat.inference.local import Bounds, normal_point
from thetahat.inference.plan import WORK
from thetahat.inference.targets import Target
from thetahat.likelihood.model import NewRows
from thetahat.report.table import Table
from thetahat.report.values import estimate, number

if TYPE_CHECKING:
    from thetahat.fitting.result import Fit


class Intervals(dict[Any, tuple[Any, Any]]):
    """The result of `Fit.ci`: a dict of (low, high) by name.

    Attributes
    ----------
    level : float
        As it was asked for.
    method : dict
        The method that each interval really has.
    failed : dict
        The counts of a bootstrap's failed replicates, by status.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    >>> fit.ci().method
    {'mu': 'exact', 'sigma': 'exact'}
    """

    level: float
    method: dict[Any, str]
    failed: Mapping[str, int]

    def _repr_html_(self) -> str:
        rows = [
            (f"{name}{list(index) or ''}", np.asarray(low)[index], np.asarray(high)[index])
            for name, (low, high) in self.items()
            for index in np.ndindex(np.shape(low))
        ]
        columns = {name: [row[i] for row in rows] for i, name in enumerate(("parameter", "low", "high"))}
        methods = ", ".join(dict.fromkeys(self.method.values()))
        return Table(
            columns, title=f"{100 * self.level:.10g}% intervals ({methods}{failures(self.failed)})"
        )._repr_html_()


@dataclass(frozen=True, repr=False)
class Estimate:
    """A quantity with its uncertainty, from `Fit.quantile` or `Fit.derived`. `float(estimate)` is its value.

    Attributes
    ----------
    value, se, low, high : float or ndarray
        The estimate, its standard error and the ends of its interval; arrays if several were asked for.
    method : str or ndarray
        The method that each interval really has.
    level : float
        As it was asked for.
    failed : dict
        The counts of a bootstrap's failed replicates, by status.
    before_truncation : bool
        Whether the data were truncated, and this is of the whole population.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    >>> fit.quantile([0.1, 0.9]).value.round(2)
    array([2.44, 7.56])
    """

    value: Any
    se: Any
    low: Any
    high: Any
    method: Any
    level: float = 0.95
    failed: Mapping[str, int] = field(default_factory=dict)
    before_truncation: bool = False  # whether the data were truncated, and this is of the whole population

    def __float__(self) -> float:
        return float(self.value)

    @property
    def _population(self) -> str:
        return ", before truncation" if self.before_truncation else ""

    def __repr__(self) -> str:
        lines = [
            f"{estimate(value, se)} (se {number(se) or 'none'}), {100 * self.level:.10g}% interval "
            f"{estimate(low, se)} to {estimate(high, se)} ({method}{failures(self.failed)}){self._population}"
            for value, se, low, high, method in zip(
                *(np.ravel(part)[:20] for part in (self.value, self.se, self.low, self.high, self.method)), strict=True
            )
        ]
        return "\n".join(lines + ["..."] * (np.size(self.value) > 20))

    def table(self) -> Table:
        """The estimate as a table.

        Returns
        -------
        Table
            With one row for each value.

        Examples
        --------
        >>> import thetahat as th
        >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
        >>> fit.quantile([0.1, 0.9]).table().columns
        ['estimate', 'se', 'low', 'high', 'interval']
        """
        parts = {"estimate": self.value, "se": self.se, "low": self.low, "high": self.high, "interval": self.method}
        title = f"With {100 * self.level:.10g}% intervals{failures(self.failed)}{self._population}"
        return Table({name: np.ravel(part) for name, part in parts.items()}, title=title)

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def to_dict(self) -> dict[str, Any]:
        """The attributes by name.

        Returns
        -------
        dict
            Plain values that are strict JSON.

        Examples
        --------
        >>> import thetahat as th
        >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
        >>> fit.quantile(0.9).to_dict()["method"]
        'exact'
        """
        from thetahat.report.values import jsonable

        return jsonable(vars(self))


def places(fit: Fit, names: Sequence[str]) -> list[int]:
    """Where these free parameters are among the model's."""
    free = {name: j for j, name in enumerate(fit.model.names) if name not in fit.model.fixed}
    for name in names:
        if name not in free:
            raise unknown("free parameter", name, free)
    return [free[name] for name in names]


def new_rows(at: MatrixLike | None, offset: Column | None = None, trials: Column | None = None) -> NewRows | None:
    if at is not None:
        return NewRows(at, offset, trials)
    if offset is not None or trials is not None:
        raise OptionError("offset and trials describe a regression's covariates in `at`. Pass those too.")
    return None


def require_maximum(fit: Fit, what: str) -> None:
    if fit.method == "moments":
        raise DataError(f"{what} needs a maximum of the likelihood, and this fit is by moments. Fit with method='mle'.")


def bounds(
    fit: Fit,
    targets: Sequence[Target],
    level: float = 0.95,
    method: str = "auto",
    reps: int = 1999,
    seed: Any = 0,
    resample: bool = False,
    work: float = WORK,
    executor: Any = None,
) -> tuple[Bounds, Mapping[str, int]]:
    """Intervals for the targets by any method, and the counts of failed replicates."""
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if (resample or executor is not None) and method != "bootstrap":
        raise DataError(f"{'resample' if resample else 'executor'} is an option of method='bootstrap'.")
    asked = f"bootstrap(reps={reps}, seed={seed}, resample={resample})" if method == "bootstrap" else method
    own = [target.index for target in targets]
    if fit.model.source and (kept := _kept_bounds(fit, own, level, asked)):
        return kept
    if None in own and not fit.kept.has_correlations:
        fit.model.require_rows("An interval for a function of the parameters")
    found, failed = _new_bounds(fit, targets, level, method, reps, seed, resample, work, executor)
    if None not in own and work >= WORK:
        ends = zip(found.low[:, 0].tolist(), found.high[:, 0].tolist(), found.method[:, 0], strict=True)
        fit.kept.add(float(level), asked, dict(zip(own, ends, strict=True)), failed)  # type: ignore[arg-type]
    return found, failed


def _kept_bounds(fit: Fit, own: list[Any], level: float, asked: str) -> tuple[Bounds, Mapping[str, int]] | None:
    """Those that were found before for the parameters at these positions, by a fit that now has no rows at hand."""
    normal_point(level)
    if (kept := fit.kept.holding(level, asked, own)) is None:
        return None
    low, high, methods = zip(*(kept.ends[j] for j in own), strict=True)
    fields = fit.estimates.values[0, own], fit.estimates.se[0, own], low, high, np.array(methods, dtype=object)
    return Bounds(*(np.array(field)[:, None] for field in fields)), kept.failed


def _new_bounds(
    fit: Fit,
    targets: Sequence[Target],
    level: float,
    method: str,
    reps: int,
    seed: Any,
    resample: bool,
    work: float,
    executor: Any,
) -> tuple[Bounds, Mapping[str, int]]:
    if method == "bootstrap":
        from thetahat.fitting.refits import refit

        return bootstrap_intervals(
            fit.model,
            fit.estimates,
            targets,
            level,
            reps,
            seed,
            resample,
            refit(fit),
            fit.method != "moments",
            executor,
        )
    if method in ("profile", "r*"):
        require_maximum(fit, "A profile")
    return intervals(fit.model, fit.estimates, targets, level, "delta" if fit.method == "moments" else method, work), {}


def parameter_intervals(fit: Fit, level: float, method: str, names: Any, **options: Any) -> Intervals:
    model, result = fit.model, Intervals()
    wanted = fit.names if names is None else [names] if isinstance(names, str) else list(names)
    result.level, result.method, result.failed = level, {}, {}
    if not wanted:
        return result
    own = places(fit, wanted)
    found, result.failed = bounds(fit, [quantities.parameter(model, j) for j in own], level, method, **options)
    ends = np.array([found.low[:, 0], found.high[:, 0]])
    result.method = dict(zip(wanted, found.method[:, 0], strict=True))
    if names is None:  # in the shapes of `params`
        table = fit.estimates.values.repeat(2, axis=0)
        table[:, own] = ends
        low, high = map(model.pack, table)
        result.update((name, (low[name], high[name])) for name in low)
    else:
        result.update(zip(wanted, zip(*ends.tolist(), strict=True), strict=True))
    return result


def estimated(
    fit: Fit, targets: Sequence[Target], shape: tuple[int, ...], level: float, method: str, **options: Any
) -> Estimate:
    """The targets' estimates in this shape, less any axis of length 1; as plain values if there is only one."""
    found, failed = bounds(fit, targets, level, method, **options)
    if np.isnan(found.value).any():
        raise DataError(f"That quantity is undefined at the estimates, {fit!r}.")
    value, se, low, high, how = (part.item() if not shape else part.reshape(shape) for part in found)
    return Estimate(value, se, low, high, how, level, failed, bool(fit.account and fit.account.is_truncated))


def quantile(fit: Fit, p: Any, at: NewRows | None, level: float, method: str, **options: Any) -> Estimate:
    try:
        probabilities = np.asarray(p, dtype=float)
    except (TypeError, ValueError):
        raise DataError(f"p must be a probability or a list of them, not {p!r}.") from None
    if not (targets := quantities.quantiles(fit.model, probabilities.ravel().tolist(), at)):
        raise DataError("There is no quantile to estimate: p or `at` is empty.")
    rows = len(targets) // probabilities.size
    return estimated(fit, targets, (rows,) * (rows > 1) + probabilities.shape, level, method, **options)


def derived(fit: Fit, quantity: Quantity, at: NewRows | None, level: float, method: str, **options: Any) -> Estimate:
    if not (targets := quantities.derived(fit.model, quantity, at)):
        raise DataError("There is nothing to estimate: `at` has no rows.")
    return estimated(fit, targets, (len(targets),) * (len(targets) > 1), level, method, **options)
