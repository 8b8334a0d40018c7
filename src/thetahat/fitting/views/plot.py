"""Which panels a fit or a comparison has, and which of them make its overview."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.errors import DataError, ThetahatError, unknown
from thetahat.families.base import Family
from thetahat.families.from_scipy import ScipyFamily
from thetahat.fitting.compare import Comparison
from thetahat.fitting.result import Fit
from thetahat.fitting.views import parameters, regression, vectors
from thetahat.fitting.views.samples import Law, Sight, without_far_band
from thetahat.inference.intervals import normal_point
from thetahat.inference.quantities import quantiles
from thetahat.kernels.tiers import compiling
from thetahat.report import plots
from thetahat.report.panel import INK, Axis, Mark, Panel, chosen, named_rows, series
from thetahat.report.table import Table

Kinds = dict[str, Callable[[Any], Panel]]  # each takes `of`
_MOST_PANELS = 6
_PROFILE_WORK = 300_000  # rows times parameters, up to which an overview has profiles


@contextlib.contextmanager
def gathering() -> Iterator[None]:
    """Curves run to the ends of their ranges, and each of their kernels is used only briefly."""
    with np.errstate(all="ignore"), compiling("patient"):
        yield


def _return_levels(sight: Sight, fit: Fit | None, level: float) -> Panel:
    if sight.note or sight.law.shares is not None:
        raise DataError("Return levels need data that are not truncated, and the same trials in every row.")
    seen, share, _ = sight.points()
    share = (share * sight.n + 0.5) / (sight.n + 1)  # by custom, the largest of n has the period n + 1
    up, shift = sight.tails_axis("Return level" if sight.label == "value" else sight.label)
    periods, marks = 1 + np.geomspace(0.1, max(200.0, 5 * sight.n), 100), []
    if fit is not None:
        knots = periods[::11]
        profiled, targets = parameters.has_quantile_formula(fit), quantiles(fit.model, (1 - 1 / knots).tolist(), None)
        found = parameters.quick_bounds(fit, targets, level, profiled)
        label = f"{100 * level:g}% {'Wald ' * ('wald' in found.method)}interval"
        marks.append(Mark("band", knots, (found.low[:, 0] - shift, found.high[:, 0] - shift), label))
    for i, (name, law) in enumerate(sight.laws.items()):
        marks.append(Mark("line", periods, law.ppf(1 - 1 / periods) - shift, name, **series(i)))
    shown = 1 / (1 - share) >= periods[0]
    marks.append(Mark("points", 1 / (1 - share[shown]), seen[shown] - shift, sight.data.name, INK))
    caption = "The level exceeded once, on average, in so many observations. Past the last point it is extrapolation."
    across = Axis("Return period, in observations", "log")
    return Panel("Return levels", across, without_far_band(up, marks), marks, caption)


def _sample_kinds(sight: Callable[[Any], Sight], level: float, censored: bool = False) -> Kinds:
    kinds: Kinds = {
        "density": lambda of: sight(of).density(),
        "cdf": lambda of: sight(of).cdf(),
        "survival": lambda of: sight(of).cdf(upper=True),
        "qq": lambda of: sight(of).qq(level),
    }
    return {"cdf": kinds["cdf"], **kinds} if censored else kinds


class FitPanels:
    """The panels of one fit. What several of them need is computed once.

    `table` holds the parameters' intervals at `level`, where a caller has its own, such as robust ones.
    """

    def __init__(self, fit: Fit, level: float, label: str | None, table: Table | None = None) -> None:
        normal_point(level)
        self.fit, self.level, self.label, self.table = fit, level, label or "value", table
        self.model: Any = fit.model
        self.is_regression = self.model.kind == "regression"
        self.is_sample = self.model.has_sample and not self.is_regression
        self.is_vector = self.model.kind == "vectors" and not self.model.source
        self.is_labels = self.model.kind == "labels"
        # A user's own function has no rows to draw, nor has a fit that gathered only sums.
        self.has_data = self.model.has_sample or self.is_vector or self.is_labels

    @property
    def title(self) -> str:
        if self.is_regression:
            return f"Regression of {self.model.setting.response} ({self.fit.family})"
        return f"Fit of {self.fit.family}" + f" to {self.label}" * (self.label != "value")

    @property
    def family(self) -> Family:
        """What the family of a plain sample declares."""
        family = self.model.family
        return family.outline if isinstance(family, ScipyFamily) else family

    @functools.cached_property
    def sight(self) -> Sight:
        fitted = self.model.distribution(self.fit.estimates.values[0])  # of the sample's numbers, not of any labels
        return Sight.of(self.model.sample, {self.fit.family: fitted}, self.label)

    @functools.cached_property
    def residuals(self) -> regression.Residuals:
        return regression.Residuals(self.fit)

    @functools.cached_property
    def kinds(self) -> Kinds:
        """The first is the one drawn on an `ax` that comes with no kind."""
        fit, level = self.fit, self.level
        estimates = functools.partial(parameters.coefficients, fit, level=level, table=self.table)
        kinds: Kinds = {}
        if self.is_sample:
            censored = self.model.sample.as_recorded().upper is not None
            kinds = _sample_kinds(lambda _: self.sight, level, censored=censored)
            kinds["return_level"] = lambda _: _return_levels(self.sight, fit, level)
        elif self.is_vector:
            kinds = _sample_kinds(lambda of: vectors.margin(fit, of), level)
            if fit.family == "multivariate_normal":
                kinds["qq"] = lambda of: (vectors.distances(fit) if of is None else vectors.margin(fit, of)).qq(level)
        elif self.is_labels:
            kinds["density"] = lambda of: vectors.shares(fit, of, level, self.table)
        elif self.is_regression:
            kinds["coefficients"] = lambda of: estimates(of or regression.slopes(fit) or None)
            if fit.classes and self.has_data:
                kinds["calibration"] = lambda _: regression.calibration(fit, level)
            if self.model.linking and self.has_data:
                kinds |= {"residuals": lambda _: self.residuals.scatter(), "qq": lambda _: self.residuals.qq(level)}
        for make in (parameters.profile, parameters.contour, parameters.prior):
            kinds[make.__name__] = functools.partial(make, fit, level=level)
        kinds.setdefault("coefficients", estimates)
        return kinds

    def _wanted(self) -> list[tuple[str, Any]]:
        fit, model = self.fit, self.model
        quick = model.rows * len(fit.names) <= _PROFILE_WORK and fit.method != "moments" and model.has_profile
        priors = [("prior", name) for name in list(parameters.own_priors(fit))[:3] if quick]
        if self.is_regression:
            checks = (["calibration"] if fit.classes else ["residuals", "qq"]) * self.has_data
            return [(kind, None) for kind in ("coefficients", *checks)] + priors[:1]
        if self.is_vector:
            first = [("qq", None)] * (fit.family == "multivariate_normal")
            return first + [("density", name) for name in vectors.columns(fit)[:_MOST_PANELS]]
        if self.is_labels:
            return [("density", None)]
        data = []
        if self.is_sample:
            data = ["density", "cdf", "qq"] if model.sample.as_recorded().upper is None else ["cdf", "qq"]
            data = data[: 1 if self.family.binary or fit.n < 2 else None]
            data += ["return_level"] * (self.family.for_extremes and not model.sample.window)
        curves = [("profile", name) for name in fit.names[:_MOST_PANELS] if quick and ("prior", name) not in priors]
        if len(curves) > (room := _MOST_PANELS - len(data) - len(priors)):  # the shapes come last and matter most
            curves = curves[len(curves) - room :] if self.is_sample else curves
        joint = [("contour", None)] * (quick and len(fit.names) == 2)
        return [(kind, None) for kind in data] + priors + curves + joint or [("coefficients", None)]

    def overview(self) -> tuple[list[Panel], list[str]]:
        """The panels that apply, and why any that should have been among them is not."""
        panels, reasons = [], []
        for kind, of in self._wanted()[:_MOST_PANELS]:
            try:
                panels.append(self.kinds[kind](of))
            except ThetahatError as error:
                reasons.append(f"No {kind} plot: {error}")
        return panels, reasons


def plot_fit(
    fit: Fit, kind: str | None, ax: Any, of: Any, level: float, label: str | None, table: Table | None = None
) -> Any:
    view = FitPanels(fit, level, label, table)
    with gathering():
        if kind is not None or ax is not None:
            if kind is not None and kind not in view.kinds:
                fit.model.require_rows(f"The {kind} plot")
            subject = f"a {fit.family} {'regression' if view.is_regression else 'fit'}"
            return plots.draw(chosen(view.kinds, kind, subject)(of), ax)
        if of is not None:
            raise DataError('of needs a kind of plot, as in fit.plot("profile", of=...).')
        panels, reasons = view.overview()
        if not panels:
            raise DataError(" ".join(reasons))
        return plots.overview(panels, view.title + f", n = {fit.n:,}" * math.isfinite(fit.n))


def criterion_name(comparison: Comparison) -> str:
    return comparison.title.split()[-1]


def _ranking(comparison: Comparison) -> Panel:
    fits, criterion = comparison.distinct, criterion_name(comparison)
    names = list(fits)[:12]
    scores = np.array([getattr(fits[name], comparison.criterion) for name in names])
    behind, rows = np.nan_to_num(scores - scores[0], posinf=np.nan), np.arange(len(names))
    marks = [Mark("ranges", (0 * behind, behind), rows), Mark("points", behind, rows)]
    marks.append(Mark("vline", 2, colour=INK, dash=":"))
    across = Axis(f"{criterion} above the best", 10.0 if np.nanmax(behind, initial=0) > 100 else "linear")
    caption = "Lower is better. Within 2 of the best there is little to choose; beyond 10 a family is ruled out."
    note = f"The best {len(names)} of {len(fits)}. " * (len(fits) > len(names))
    note += "Those up to the dotted line are about as good."
    return Panel("Ranking", across, named_rows(names), marks, caption, note)


def comparison_kinds(comparison: Comparison, of: Any, label: str | None) -> Kinds:
    """`of` is how many of the best families to draw, or their names."""
    model: Any = comparison.best.model
    of = 3 if of is None else of
    of = list(comparison.distinct)[: max(of, 0)] if isinstance(of, int) else of
    names = [of] if isinstance(of, str) else list(of)
    if not names:
        raise DataError("of must be a number of families, 1 or more, or a list of their names.")
    for name in set(names) - set(comparison.fits):
        raise unknown("fitted family", name, comparison.fits)

    @functools.cache
    def sight(_: Any) -> Sight:
        # Counts and rounded values are the same data, but each kind of fit words its truncation in its own way.
        fits = {name: comparison.fits[name] for name in names}
        first = fits[names[0]]
        seen = Sight.of(first.model.sample, {names[0]: first.distribution}, label or "value")
        return replace(seen, laws={name: Law(fit.distribution, fit.model.sample) for name, fit in fits.items()})

    return _sample_kinds(sight, 0.95, censored=model.sample.as_recorded().upper is not None) | {
        "return_level": lambda _: _return_levels(sight(_), None, 0.95),
        "ranking": lambda _: _ranking(comparison),
    }


def comparison_overview(kinds: Kinds) -> list[Panel]:
    return [kinds[kind](None) for kind in ("ranking", "density", "cdf", "qq")]


def plot_comparison(comparison: Comparison, kind: str | None, ax: Any, of: Any, label: str | None) -> Any:
    kinds = comparison_kinds(comparison, of, label)
    with gathering():
        if kind is None and ax is None:
            return plots.overview(comparison_overview(kinds), comparison.title)
        return plots.draw(chosen(kinds, kind, "a comparison")(None), ax)
