"""Panels of a fit's parameters: intervals, profiles, joint regions, and priors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError, unknown
from thetahat.families.base import Family
from thetahat.fitting.result import Fit
from thetahat.fitting.summary import quick_work
from thetahat.fitting.uncertainty import bounds, places
from thetahat.inference.intervals import Bounds
from thetahat.inference.quantities import parameter
from thetahat.likelihood.regression.priors import single_priors
from thetahat.report.panel import BLUE, GREEN, GREY, INK, RED, Axis, Mark, Panel, named_rows
from thetahat.report.table import Table
from thetahat.report.values import rounded

MOST_ROWS = 25  # of a plot with one row a name
_LARGE = 20_000  # rows, from which a likelihood is so near a parabola that a few points give its shape


def quick_bounds(fit: Fit, targets: Sequence[Any], level: float, profiled: bool = True) -> Bounds:
    """Intervals within the work that printing a fit allows."""
    return bounds(fit, targets, level, work=quick_work(fit) * profiled)[0]


def has_quantile_formula(fit: Fit) -> bool:
    """Without one, profiling a quantile solves for it at every step, which is too slow to do unasked."""
    return isinstance(fit.model.family, Family) and fit.model.family.quantile is not None


def _height(fit: Fit) -> str:
    return "log-posterior" if fit.model.priors else "log-likelihood"


def _scale(values: np.ndarray) -> str:
    return "log" if values.min() > 0 and values.max() > 30 * values.min() else "linear"


def _ends(fit: Fit, own: np.ndarray, level: float, table: Table | None) -> np.ndarray:
    """The (2, parameters) ends of the intervals, with NaN where there is none."""
    if table is not None:
        rows = {name: row for row, name in enumerate(table["parameter"])}
        ends = np.array([table["low"], table["high"]], dtype=float)[:, [rows[fit.model.names[j]] for j in own]]
    else:
        try:
            found = quick_bounds(fit, [parameter(fit.model, j) for j in own], level)
        except DataError:
            return np.full((2, len(own)), np.nan)
        ends = np.array([found.low[:, 0], found.high[:, 0]])
    return np.where((ends[0] == -np.inf) & (ends[1] == np.inf), np.nan, ends)


def coefficients(fit: Fit, of: Any = None, level: float = 0.95, table: Table | None = None) -> Panel:
    """Estimates with their intervals, from any `table`. Of too many, those farthest from 0 in standard errors."""
    own = np.array(places(fit, [of] if isinstance(of, str) else fit.names if of is None else list(of)), dtype=np.int64)
    if not len(own):
        raise DataError("There is no free parameter to draw.")
    values, note = fit.estimates.values[0], ""
    if len(own) > MOST_ROWS:
        by_error = np.isfinite(fit.estimates.se[0, own]).all() and fit.family != "categorical"
        size = np.abs(values[own]) / (fit.estimates.se[0, own] if by_error else 1)
        count = int(np.clip(np.count_nonzero(size), 1, MOST_ROWS))
        note = f"The {count} {'clearest' if by_error else 'largest'} of {len(own):,}."
        note += " The rest are 0." * (count < MOST_ROWS)
        own = np.sort(own[np.argsort(-size, kind="stable")[:count]])
    low, high = _ends(fit, own, level, table)
    values, rows = values[own], np.arange(len(own))
    known = np.concatenate([values, low, high, [0]])
    known = known[np.isfinite(known)]
    margin = 0.06 * (np.ptp(known) or 1)
    limits = known.min() - margin, known.max() + margin
    clear = (low > 0) | (high < 0) | np.isnan(low)
    marks = [
        Mark("vline", 0, colour=GREY),
        Mark("ranges", (low.clip(*limits), high.clip(*limits)), rows),
        Mark("points", values[clear], rows[clear]),
        Mark("rings", values[~clear], rows[~clear]),
    ]
    if np.isnan(low).any():
        note += " Those with no line have no interval."
    elif not clear.all():
        note += " A ring marks an interval that includes 0."
    caption = "Each line spans the values that the data leave plausible. Sizes depend on the units of the covariates."
    across = Axis(f"Estimate, with its {100 * level:g}% interval", limits=limits)
    return Panel("Estimates", across, named_rows([fit.model.names[j] for j in own]), marks, caption, note.strip())


def _first(fit: Fit, of: Any, count: int = 1) -> list[Any]:
    if of is None and len(fit.names) < count:
        raise DataError(f"This plot needs {('a free parameter', 'two free parameters')[count - 1]}.")
    return fit.names[:count] if of is None else list(of) if isinstance(of, list | tuple) else [of]


def _curve(fit: Fit, quantity: Any, level: float, points: int = 61) -> tuple[np.ndarray, np.ndarray, float, float]:
    large = fit.model.rows > _LARGE
    values, drop, estimate, cutoff = fit.profile(quantity, level, points=7 if large else points)
    if len(values) < 2:
        raise DataError(f"The likelihood has no profile in {quantity}.")
    if large and fit.status == "interior":  # the signed root is all but straight
        dense = np.union1d(np.linspace(values[0], values[-1], points), [estimate])
        values, drop = dense, np.interp(dense, values, np.sign(values - estimate) * np.sqrt(drop)) ** 2
    return values, drop, estimate, cutoff


def profile(fit: Fit, of: Any = None, level: float = 0.95) -> Panel:
    quantity = _first(fit, of)[0]
    values, drop, estimate, cutoff = _curve(fit, quantity, level)
    name, top = quantity if isinstance(quantity, str) else "quantity", drop.argmin()
    # Outwards from the peak on each side, to where the curve first falls through the cutoff.
    ends = [
        np.interp(math.sqrt(cutoff), np.sqrt(np.maximum.accumulate(drop[top::side])), values[top::side])
        for side in (-1, 1)
    ]
    inside = np.union1d(values[(values > ends[0]) & (values < ends[1])], ends)
    floor = -2.4 * cutoff
    band = np.full(len(inside), floor), -np.interp(inside, values, drop)
    marks = [
        Mark("band", inside, band, f"{100 * level:g}% profile interval"),
        Mark("hline", y=-cutoff, colour=GREY, dash=":"),
        Mark("line", values, -drop),
        Mark("points", [estimate], [0], f"Estimate, {rounded(estimate, (ends[1] - ends[0]) / 10)}", INK),
    ]
    open_sides = [side for side, end in (("lower", drop[0]), ("upper", drop[-1])) if end < cutoff]
    note = f"The interval reaches the {' and '.join(open_sides)} end of the curve." if open_sides else ""
    caption = f"How well each value of {name} can explain the data. Those above the dotted line are plausible."
    caption += " The interval in the table may come from a more accurate method."
    up = Axis(f"Fall in {_height(fit)}", limits=(floor, 0.65 * cutoff))
    return Panel(f"Profile of {name}", Axis(name, _scale(values)), up, marks, caption, note)


def contour(fit: Fit, of: Any = None, level: float = 0.95) -> Panel:
    from scipy.interpolate import RectBivariateSpline

    names, large = _first(fit, of, 2), fit.model.rows > _LARGE
    # Other parameters are fitted afresh at each point, and a function without a formula is slow.
    is_quick = fit.model.kind == "sample" and isinstance(fit.model.family, Family) and fit.model.rows <= 2000
    points = 21 if not is_quick else 41 if len(fit.names) > 2 else 71
    x, y, drop, estimate, cutoff = fit.region(*names, level=level, points=5 if large else points)
    if min(len(x), len(y)) < 2:
        raise DataError(f"The likelihood has no joint region of {names[0]} and {names[1]}.")
    if large and np.isfinite(drop).all() and min(len(x), len(y)) > 3:
        surface = RectBivariateSpline(y, x, drop)
        x, y = (np.linspace(axis[0], axis[-1], 61) for axis in (x, y))
        drop = surface(y, x)
    drop = drop.clip(0, 10 * cutoff)
    marks = [
        Mark("contour", (x, y), (drop, cutoff), f"{100 * level:g}% region"),
        *[Mark("contour", (x, y), (drop, math.log(2)), "50% region", dash="--")] * (level > 0.5),
        Mark("points", estimate[:1], estimate[1:], "Estimate", INK),
    ]
    caption = "The pairs of values that the data leave plausible. A slanted region means that the two trade off."
    inside = drop < cutoff
    across, up = _around(names[0], x, inside.any(axis=0), 0.06), _around(names[1], y, inside.any(axis=1), 0.35)
    return Panel(f"Contours of the {_height(fit)}", across, up, marks, caption)


def _around(name: str, grid: np.ndarray, inside: Any, room: float) -> Axis:
    """An axis over the part of a grid that holds the region, with a share of `room` above it."""
    ends = grid[(np.flatnonzero(inside)[[0, -1]] + [-1, 1]).clip(0, len(grid) - 1)] if inside.any() else grid[[0, -1]]
    scale, margins = _scale(ends), np.array([-0.06, room])
    limits = ends * (ends[1] / ends[0]) ** margins if scale == "log" else ends + np.ptp(ends) * margins
    return Axis(name, scale, tuple(limits))


def own_priors(fit: Fit) -> dict[str, Any]:
    """The parameters that have a prior of their own, with it."""
    model: Any = fit.model
    if model.kind in ("regression", "labels", "vectors"):
        groups = single_priors(model.setting.groups) if model.kind == "regression" else model.single_priors()
        names = np.array(model.names, dtype=object)
        return {name: prior for places, prior in groups for name in names[places] if name not in model.fixed}
    return dict(model.priors)


def prior(fit: Fit, of: Any = None, level: float = 0.95) -> Panel:
    """The posterior's profile, and its two factors: this parameter's prior, and what is left."""
    if not (priors := own_priors(fit)):
        raise DataError("No single parameter of this fit has a prior of its own to draw.")
    if (name := next(iter(priors)) if of is None else of) not in priors:
        raise unknown("parameter with a prior", name, priors)
    # The far curve reaches a likelihood that disagrees with the prior; the near one has the detail.
    near, far = _curve(fit, name, 0.999), _curve(fit, name, 1 - 1e-15, 121)
    x, first = np.unique(np.append(near[0], far[0]), return_index=True)
    posterior, belief = -np.append(near[1], far[1])[first], priors[name].logpdf(x)
    likelihood = np.where(np.isfinite(belief), posterior - belief, np.nan)
    likelihood -= np.nanmax(likelihood)
    shown = np.flatnonzero((posterior > -6) | (likelihood > -3))
    low, high = x[max(shown[0] - 1, 0)], x[min(shown[-1] + 1, len(x) - 1)]
    bulk, room = priors[name].ppf(np.array([0.01, 0.99])), 2 * (high - low)
    low, high = min(low, max(bulk[0], low - room)), max(high, min(bulk[1], high + room))
    grid = np.linspace(low, high, 300)
    belief = priors[name].logpdf(grid)
    typical = priors[name].logpdf(priors[name].ppf(np.linspace(0.02, 0.98, 49)))
    peak = np.append(belief[np.isfinite(belief)], typical).max()
    marks = [
        Mark("line", grid, np.exp(belief - peak), "Prior", GREEN, ":"),
        Mark("line", x, np.exp(likelihood), "Likelihood", RED, "--"),
        Mark("band", x, (0 * x, np.exp(posterior))),
        Mark("line", x, np.exp(posterior), "Posterior", BLUE),
    ]
    caption = "The posterior is the prior times the likelihood. The nearer it is to the prior, the less the data said."
    note = "Other parameters are at their best for each value." * (len(fit.names) > 1)
    up = Axis("Height, relative to the peak", limits=(0, 1.35))
    return Panel(f"Prior and posterior of {name}", Axis(name, limits=(low, high)), up, marks, caption, note)
