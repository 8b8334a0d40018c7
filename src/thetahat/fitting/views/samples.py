"""Panels that set data of one number beside fitted distributions."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.quantiles import least_float
from thetahat.fitting.views.empirical import Empirical, empirical, of_values
from thetahat.likelihood.sample import Sample
from thetahat.report.panel import BLUE, GREY, INK, PALE, Axis, Mark, Panel, series, thinned

_MOST_BARS, _MOST_TRIALS, _CURVE = 60, 200, 300
_FAR = 6  # distances between the first and ninth deciles, past which a value would squash the rest of a picture


class Law:
    """A fitted distribution as the data could show it: within their window, and averaged over their trials."""

    def __init__(self, distribution: Any, sample: Sample | None = None) -> None:
        self.discrete = distribution.family.discrete
        self.distribution, self.shares = distribution, None
        if sample is not None and np.ndim(distribution.params.get("trials")):
            mixed = of_values(distribution.params["trials"], sample.weights)
            trials, self.shares = mixed.right, mixed.cdf - mixed.before
            if len(trials) > _MOST_TRIALS:
                self.shares = np.full(_MOST_TRIALS, 1 / _MOST_TRIALS)
                trials = mixed.quantile(self.shares.cumsum() - 0.5 / _MOST_TRIALS)
            self.distribution = replace(distribution, params={**distribution.params, "trials": trials})
        self.window, self.inside = (-math.inf, math.inf), 1.0
        if sample is not None and sample.window:
            low, high = float(np.min(sample.window[0])), float(np.max(sample.window[1]))
            self.window = np.ceil(low) - 1 if self.discrete else low, high
            self.inside = float(self._between(np.array([high]))[0])

    def _call(self, method: str, x: Any) -> np.ndarray:
        x, call = np.asarray(x, dtype=float), getattr(self.distribution, method)
        return call(x) if self.shares is None else call(x[..., None]) @ self.shares

    def _between(self, x: np.ndarray) -> np.ndarray:
        """The chance from the window's lower end to x, from whichever tail keeps the digits."""
        if self.window[0] == -math.inf:
            return self._call("cdf", x)
        method, sign = ("sf", -1) if self._call("cdf", self.window[0]) > 0.5 else ("cdf", 1)
        return sign * (self._call(method, x) - self._call(method, self.window[0]))

    def pdf(self, x: np.ndarray) -> np.ndarray:
        return np.where((x >= self.window[0]) & (x <= self.window[1]), self._call("pdf", x) / self.inside, 0)

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return (self._between(np.floor(x) if self.discrete else x) / self.inside).clip(0, 1)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        if self.shares is not None:
            grid = np.unique(np.linspace(0, np.max(self.distribution.params["trials"]), 1000).round())
            return grid[self.cdf(grid)[:-1].searchsorted(q)]
        if self.window[0] == -math.inf:
            return self.distribution.ppf(q * self.inside)
        if self.inside > 1e-6:
            return self.distribution.ppf((self._call("cdf", self.window[0]) + q * self.inside).clip(0, 1))
        return least_float(lambda x: self.cdf(x) >= q, q.shape)  # a window far in the tail leaves that sum no digits


def _round(size: float) -> float:
    return 10.0 ** math.floor(math.log10(size))


def without_far_band(axis: Axis, marks: list[Mark]) -> Axis:
    """A vertical axis on which a band, where it flares, does not flatten the points and lines."""
    if axis.scale != "linear" or marks[0].kind != "band":
        return axis
    rest, band = np.concatenate([mark.y for mark in marks[1:]]), np.array(marks[0].y)
    low, high = np.nanmin(rest), np.nanmax(rest)
    if not 0 < (size := high - low) < math.inf:
        return axis
    ends = np.clip([np.nanmin(band, initial=low), np.nanmax(band, initial=high)], low - 0.7 * size, high + 0.7 * size)
    return replace(axis, limits=(ends[0] - 0.05 * size, ends[1] + 0.05 * size))


@dataclass(eq=False)
class Sight:
    """Data, and the distributions fitted to them by name, the best first."""

    data: Empirical
    laws: Mapping[str, Law]
    label: str
    n: float
    last: float = -math.inf  # the largest value at which anything is known, such as a row that is still running
    note: str = ""
    step: float = 0.0  # to which the fits take the values to be rounded

    @classmethod
    def of(cls, sample: Sample, distributions: Mapping[str, Any], label: str) -> "Sight":
        laws = {name: Law(one, sample) for name, one in distributions.items()}
        first = next(iter(distributions.values()))
        family = first.family
        if getattr(family, "is_circular", False) and sample.is_plain:  # SciPy cuts the circle opposite the mean
            low = first.params["loc"] - math.pi
            sample = replace(sample, x=(sample.x - low) % math.tau + low)
        data = empirical(sample.as_recorded(), getattr(family, "outline", family).widest)
        if not len(data.cdf):
            raise DataError(
                "Every value is censored on an open side, so the data have no shape to draw. Try 'profile'."
            )
        note = "The data are truncated, and the fit is drawn likewise." if sample.window else ""
        if sample.window and len(data.cdf) > 1 and data.cdf[-2] == 1:
            note = "At one point no row is at risk, so the data's own curve ends early and is no guide."
        return cls(data, laws, label, float(sample.summary.n[0]), float(sample.x.max()), note, sample.step)

    @property
    def law(self) -> Law:
        return next(iter(self.laws.values()))

    @property
    def is_rounded(self) -> bool:
        """Whether values of a continuous family repeat, as they do when recorded coarsely."""
        if self.step:
            return self.data.name == "Data" and len(self.data.cdf) > 1
        return not self.law.discrete and self.data.name == "Data" and 1 < len(self.data.cdf) < self.n / 3

    @functools.cached_property
    def _bulk(self) -> tuple[float, float, float]:
        """The middle of the data, the width of most of them, and their least value."""
        low, middle, high = self.data.quantile([0.1, 0.5, 0.9])
        left = self.data.left[0]
        least = self.data.right[0] if 0 <= left < 1e-300 else left  # an interval from 0 has no place on a log axis
        spread = high - low or self.data.right[-1] - self.data.left[0] or abs(middle) or 1
        return middle, spread, least

    @functools.cached_property
    def logarithmic(self) -> bool:
        """Whether the values are positive and so skewed that a plain axis would show one spike."""
        middle, _, least = self._bulk
        top = self.data.quantile([0.99])[0]
        return bool(not self.law.discrete and least > 0 and top > 15 * middle)

    @functools.cached_property
    def span(self) -> tuple[float, float]:
        """The values shown across a picture. Far outliers are left to the Q-Q plot."""
        (middle, spread, least), top = self._bulk, max(self.data.right[-1], self.last)
        if self.logarithmic:
            return least, top
        low, high = self.data.left[0], top
        low, high = (
            end if abs(end - middle) < _FAR * spread else middle + side * 3 * spread
            for end, side in ((low, -1), (high, 1))
        )
        if self.law.discrete:
            return math.floor(low), math.ceil(high) + (low == high)
        return (low, high) if low < high else (low - spread / 2, high + spread / 2)

    @functools.cached_property
    def _grid(self) -> np.ndarray:
        low, high = self.span
        if self.logarithmic:
            return np.geomspace(low / 1.5, high * 1.5, _CURVE)
        if self.law.discrete:
            return np.unique(np.linspace(low - 1, high + 1, _CURVE).round())
        # A few values say little of the range, so the fit may widen it.
        beyond = np.array([-1, 1]) * (self.law.ppf(np.array([0.02, 0.98])) - self.span) / (high - low)
        below, above = beyond.clip(0.06, 2 / math.sqrt(max(self.n, 1)) + 0.06)
        return np.linspace(low - below * (high - low), high + above * (high - low), _CURVE)

    def _across(self) -> Axis:
        low, high = self._grid[[0, -1]]
        return Axis(self.label, "log" if self.logarithmic else "linear", (low, high), whole=self.law.discrete)

    def _notes(self) -> str:
        low, high = self.data.at(np.array([np.nextafter(self.span[0], -np.inf), self.span[1]]))
        hidden = 0 if self.logarithmic else low - self.data.start + self.data.cdf[-1] - high
        return f"{self.note} {f'{100 * hidden:.2g}% of the data lie beyond the axis.' * bool(hidden > 1e-12)}".strip()

    def _edges(self) -> np.ndarray:
        low, high = self.span
        events = self.n * (self.data.cdf[-1] - self.data.start)
        count = int(np.clip(2.5 * min(events, len(self.data.cdf) * 30) ** (1 / 3), 4, _MOST_BARS))
        if self.logarithmic:
            return np.geomspace(low, high, count + 1)
        if self.law.discrete and not self.step:
            step = 1 if high - low < min(_MOST_BARS, 3 * count) else math.ceil((high - low + 1) / count)
            return low - 0.5 + step * np.arange((high - low) // step + 2)
        if self.is_rounded and (high - low) / (unit := self.step or np.diff(self.data.right).min()) < 20 * count:
            # Each bar gets whole units, or some would hold more of the possible values than others.
            width = max(round((high - low) / count / unit), 1) * unit
            return low - unit / 2 + width * np.arange((high - low + unit / 2) // width + 2)
        return np.linspace(low, high, count + 1)

    def density(self) -> Panel:
        edges, discrete = self._edges(), self.law.discrete
        running = self.data.at(edges)
        running[0] = self.data.at(np.nextafter(edges[:1], -np.inf))[0]
        heights = np.diff(running) / np.diff(np.log10(edges) if self.logarithmic else edges)
        marks, top = [Mark("histogram", edges, heights, self.data.name, PALE)], heights.max()
        for i, (name, law) in enumerate(self.laws.items()):
            x = (edges[1:] + edges[:-1]) / 2 if discrete else self._grid
            y = np.diff(law.cdf(edges)) / np.diff(edges) if discrete else law.pdf(x.round() if law.discrete else x)
            y = y * x * math.log(10) if self.logarithmic else y
            marks += [Mark("line", x, y, name, **series(i)), *[Mark("points", x, y, **series(i))] * discrete]
            top = max(top, min(np.nanmax(y), 2.5 * heights.max()))  # a pole must not flatten the rest
        unit = "Probability" if discrete else "Probability per tenfold range" if self.logarithmic else "Density"
        across = replace(self._across(), limits=(edges[0] - 0.3, edges[-1] + 0.3)) if discrete else self._across()
        caption = "The bars are the data. A good fit follows their outline, apart from the scatter of a finite sample."
        title = "Probabilities" if discrete else "Density"
        return Panel(title, across, Axis(unit, limits=(0, 1.1 * top)), marks, caption, self._notes())

    def cdf(self, upper: bool = False) -> Panel:
        data, grid, kept = self.data, self._grid, thinned(len(self.data.cdf), 1500)
        x = np.column_stack([data.left[kept], data.right[kept]]).ravel()
        y = np.column_stack([data.before[kept], data.cdf[kept]]).ravel()
        first, last = x[0] if data.start else min(grid[0], x[0]), max(self.last if y[-1] < 1 else grid[-1], x[-1])
        curves = [Mark("line", np.r_[first, x, last], np.r_[y[0], y, y[-1]], data.name, GREY)]
        for i, (name, law) in enumerate(self.laws.items()):
            curves.append(Mark("steps" if law.discrete else "line", grid, law.cdf(grid), name, **series(i)))
        marks = [mark._replace(y=1 - mark.y) for mark in curves] if upper else curves
        title, side = ("Survival function", "above") if upper else ("Distribution function", "at or below")
        caption = f"The share of values {side} each point: grey for the data alone, and coloured as fitted."
        slants = " On a slant, the data fix only its two ends." * bool((data.left < data.right).any())
        reach = min(1.1 * max(np.nanmax(mark.y) for mark in curves), 1)  # heavy censoring leaves little of the curve
        ends = np.array([-0.02, 1.02]) * reach
        up = Axis(f"Share {side}", limits=tuple(1 - ends[::-1] if upper else ends))
        corner = "upper" if upper else "lower"
        return Panel(title, self._across(), up, marks, caption, f"{self._notes()}{slants}".strip(), f"{corner} right")

    def points(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some of the values, with every extreme one; the share below each; and their places in `data`."""
        data, kept = self.data, thinned(len(self.data.cdf))
        # A step is read at its middle. Of a mass within an interval, only what lies below its end is known.
        share = np.where(data.left[kept] < data.right[kept], data.cdf[kept], (data.before[kept] + data.cdf[kept]) / 2)
        usable = (share > 0) & (share < 1 - 1e-12)
        if not usable.any():
            raise DataError("The data place too few values to compare with the fitted quantiles. Try 'cdf'.")
        return data.right[kept][usable], share[usable], kept[usable]

    def tails_axis(self, label: str) -> tuple[Axis, float]:
        """An axis with room for the farthest values, and what to subtract from those drawn on it."""
        middle, spread, _ = self._bulk
        if self.logarithmic or max(self.data.right[-1] - middle, middle - self.data.left[0]) < _FAR * spread:
            return Axis(label, "log" if self.logarithmic else "linear", whole=self.law.discrete), 0.0
        shift = round(middle / _round(spread)) * _round(spread) if abs(middle) > 2 * spread else 0.0
        return Axis(f"{label} {'−+'[bool(shift < 0)]} {abs(shift):.15g}" if shift else label, _round(3 * spread)), shift

    def qq(self, level: float = 0.95) -> Panel:
        from scipy.special import betaincinv

        seen, share, kept = self.points()
        up, shift = self.tails_axis(f"Observed {self.label}")
        expected = {name: law.ppf(share) - shift for name, law in self.laws.items()}
        best, marks, note = next(iter(expected.values())), [], self.note
        if self.data.size is None:
            note = f"{note} Turnbull's estimate has no simple band.".strip()
        elif len(expected) == 1:  # for exact values these are the beta laws of the order statistics
            shapes = share * self.data.size[kept] + 0.5, (1 - share) * self.data.size[kept] + 0.5
            band = [self.law.ppf(betaincinv(*shapes, tail)) - shift for tail in (0.5 - level / 2, 0.5 + level / 2)]
            marks.append(Mark("band", best, band, f"{100 * level:g}% pointwise band"))
        if len(expected) == 1:
            marks += [Mark("line", best, best, colour=BLUE), Mark("points", best, seen - shift, self.data.name, INK)]
        else:
            marks.append(Mark("line", seen - shift, seen - shift, colour=GREY))
            marks += [
                Mark("points", x, seen - shift, name, **series(i)) for i, (name, x) in enumerate(expected.items())
            ]
        caption = (
            "Each value against where the fit expects it. A good fit keeps near the line. A stray point is usual, but "
            "a run of them that bends away shows a poor fit, which matters most at the ends."
        )
        return Panel(
            "Q–Q plot", self.tails_axis(f"Fitted {self.label}")[0], without_far_band(up, marks), marks, caption, note
        )

    def gap(self) -> tuple[float, float]:
        """The largest distance between the data's distribution function and the fit's; and Kolmogorov's statistic."""
        data, kept = self.data, thinned(len(self.data.cdf), 3000)
        after = np.abs(self.law.cdf(data.right[kept] + self.step / 2) - data.cdf[kept])
        before = np.abs(self.law.cdf(np.nextafter(data.left[kept] - self.step / 2, -np.inf)) - data.before[kept])
        gaps = np.fmax(after, before)
        return np.nanmax(gaps), math.nan if data.size is None else np.nanmax(gaps * np.sqrt(data.size[kept]))
