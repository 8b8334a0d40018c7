"""The model of a sample from one of SciPy's distributions."""

import functools
import itertools
import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import Domain
from thetahat.families.from_scipy import ScipyDistribution, ScipyFamily
from thetahat.inputs.columns import quoted
from thetahat.likelihood.differences import within
from thetahat.likelihood.model import Form
from thetahat.likelihood.numerical import NumericalModel, parameter_box
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.scipy_inference import ScipyInference
from thetahat.likelihood.terms import Part, parts
from thetahat.symbolic.expr import lift

_AT_ONCE = 1 << 14  # values in one call of SciPy, which repays its overhead and stays in the cache
_MOST_SHAPES, _CLIMBED = 100, 4  # combinations of shapes that are tried as starts, and how many of them are climbed
_COARSE_ROWS = 2000
_RUNS = 48  # in a sketch
_OWN_SUM = 500  # rows
_STRETCH = np.linspace(-1, 1, 161)

_Rows = tuple[str, np.ndarray, np.ndarray]  # a kind, a table of (columns, rows), and the rows' signed weights


def _trials(domain: Domain) -> np.ndarray:
    """Values of a shape that between them give most of its forms."""
    if math.isfinite(domain.high - domain.low):
        return domain.low + (domain.high - domain.low) * np.array([0.45, 0.2, 0.8, 0.65, 0.04, 0.96])
    away = np.array([1.3, 3, 0.6, 8, 0.2, 30])
    if math.isfinite(domain.low) or math.isfinite(domain.high):
        return domain.low + away if math.isfinite(domain.low) else domain.high - away
    return np.array([0.1, -0.15, 0.6, -0.7, 2.2, -2, 5, -5])


def _sorted(part: Part, weights: np.ndarray) -> _Rows:
    """A part's rows in order, with equal ones merged if they are many."""
    kept = slice(None) if part.mask is None else part.mask
    table = np.array([column[kept] for column in part.columns.values()])
    order = np.lexsort(table[::-1]) if len(table) > 1 else table[0].argsort()
    table, weights = table.take(order, axis=1), part.sign * weights[kept][order]
    firsts = np.flatnonzero(np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0)))
    if 2 * len(firsts) > len(order):
        return part.kind, table, weights
    return part.kind, table[:, firsts], np.add.reduceat(weights, firsts)


def _sketch(kind: str, table: np.ndarray, weights: np.ndarray, discrete: bool) -> _Rows:
    """Fewer rows with nearly the same log-likelihood under any smooth density.

    Two points stand for each run of neighbours, with its mean and variance. Runs shrink to single values at the ends.
    Intervals and counts are thinned instead.
    """
    size = len(weights)
    if discrete or len(table) > 1:
        firsts = np.unique([*range(0, size, 1 + size // _COARSE_ROWS), min(1, size - 1), size - 1])
        return kind, table[:, (firsts + np.append(firsts[1:], size)) // 2], np.add.reduceat(weights, firsts)
    if size < 3 * _RUNS:
        return kind, table, weights
    firsts = np.unique(np.round(size / (1 + size ** np.linspace(1, -1, _RUNS))).astype(int).clip(1, size - 1))
    x, firsts = table[0], np.append(0, firsts)
    lengths, mass = np.diff(firsts, append=size), np.add.reduceat(weights, firsts)
    least, most, rise = x[firsts], x[firsts + lengths - 1], x - x[firsts].repeat(lengths)
    mean, square = (np.add.reduceat(weights * power, firsts) / mass for power in (rise, rise * rise))
    points = least + (mean + np.array([[-1], [1]]) * np.sqrt(np.abs(square - mean * mean)))
    return kind, np.clip(points, least, most).reshape(1, -1), np.tile(mass / 2, 2)


class ScipyModel(ScipyInference, NumericalModel):
    """The coordinates are SciPy's parameters, except that a finite end of the support stands in for loc, and a second
    one for scale. The data then bound single coordinates, and a maximum with an observation on an end can be verified.
    """

    advice = "Fix a parameter (often loc, or a shape that has run off), give it a prior, or try another family."

    def __init__(
        self, family: ScipyFamily, sample: Sample, fixed: Mapping[str, float], priors: Mapping[str, Any]
    ) -> None:
        self.family, self.sample, self.fixed, self.priors = family, sample, fixed, priors
        self.title, self.names = family.name, tuple(family.params)
        self._count = len(family.shapes)
        self._has_own_sum = not family.discrete and family.generator.logpdf.__qualname__ == "rv_continuous.logpdf"
        weights = np.ones(len(sample.x)) if sample.weights is None else sample.weights
        self._parts = [_sorted(part, weights) for part in parts(family.outline, sample)]
        self._sketch = [_sketch(*rows, family.discrete) for rows in self._parts]
        points = sample.points(-math.inf, math.inf)
        self._quartiles = np.quantile(points, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
        self._spread = float(np.ptp(self._quartiles) or np.ptp(points) or abs(points[0]) or 1)
        # The highest that the lower end can be, and the lowest that the upper end can be.
        self._extremes = (sample.x if sample.upper is None else sample.upper).min(), sample.x.max()
        self._range = points.min(), points.max()
        box = parameter_box(family.params, fixed, priors)
        self._limits = box.copy()
        self._same_ends: np.ndarray | None = None  # the standard support, if no shape moves it
        self._shapes = self._shape_trials()
        if ((ends := self._support(self._shapes)) == ends[:, :1]).all():
            self._same_ends = ends[:, :1]
        self._ends = self._finite_ends()
        for j, end in zip((-2, -1), self._ends, strict=False):
            box[:, j] = (self._extremes[1], np.inf) if end else (-np.inf, self._extremes[0])
        super().__init__(box, weights.sum(), np.where(np.arange(len(self.names)) < self._count, 1, self._spread))

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            ScipyModel,
            (self.family, self.sample, self.fixed, self.priors),
            {"lower": self.lower, "upper": self.upper},
        )

    def _scipy(self, method: str, *args: Any) -> Any:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # of trial values far from any that the user will see
            try:
                return getattr(self.family.generator, method)(*args)
            except (ArithmeticError, RuntimeError):  # how SciPy's special functions refuse extreme shapes
                if method == "support" or not type(self.family.generator).__module__.startswith("scipy."):
                    raise
                return np.nan if method == "nnlf" else np.full(np.broadcast(*args).shape, np.nan)

    def _support(self, values: np.ndarray) -> np.ndarray:
        """(2, m) ends at loc 0 and scale 1, which may be NaN for shapes that SciPy does not allow."""
        if self._same_ends is not None:
            return self._same_ends.repeat(len(values), axis=1)
        return np.array(
            [np.broadcast_to(end, len(values)) for end in self._scipy("support", *values.T[: self._count])], dtype=float
        )

    def _shape_trials(self) -> np.ndarray:
        options = []
        for j, name in enumerate(self.family.shapes):
            more = [self.priors[name].ppf(0.5)] if name in self.priors else []
            if self.family.discrete and math.isinf(self._limits[1, j]):  # nothing else can take up the size of counts
                more += [abs(self._quartiles[1]) + 0.5, self._spread**2, 1 / (abs(self._quartiles[1]) + self._spread)]
            options.append(np.unique(np.clip([*_trials(self.family.params[name]), *more], *self._limits[:, j])))
        rng = np.random.default_rng(0)
        if math.prod(map(len, options)) > 20 * _MOST_SHAPES:
            table = np.column_stack([rng.choice(values, 20 * _MOST_SHAPES) for values in options])
        else:
            table = rng.permutation(np.array(list(itertools.product(*options))))
        table = table[~np.isnan(self._support(table)).any(axis=0)][:_MOST_SHAPES]
        if not len(table):
            raise DataError(f"SciPy allows no {self.title} with these fixed values and priors.")
        return table

    def _finite_ends(self) -> list[int]:
        """The ends, 0 for lower and 1 for upper, that take the places of loc and then scale."""
        if self.family.discrete or {"loc", "scale"} & {*self.fixed, *self.priors}:
            return []
        finite = np.isfinite(self._support(self._shapes)).all(axis=1) & np.isfinite(self._extremes)
        return np.flatnonzero(finite).tolist()

    def natural(self, theta: np.ndarray) -> np.ndarray:
        if not self._ends:
            return theta
        values, ends = theta.copy(), self._support(theta)
        if len(self._ends) == 2:
            values[:, -1] = (theta[:, -1] - theta[:, -2]) / (ends[1] - ends[0])
        values[:, -2] -= ends[self._ends[0]] * values[:, -1]
        return values

    def _coordinates(self, values: np.ndarray) -> np.ndarray:
        theta, ends = values.copy(), self._support(values)
        for j, end in zip((-2, -1), self._ends, strict=False):
            theta[:, j] = values[:, -2] + ends[end] * values[:, -1]
        return theta

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        """`natural` is linear in the last two coordinates. It has the shapes only through the ends of the support."""
        jacobian = super().jacobian(theta).copy()
        for j in range(len(self.names)) if self._ends else ():
            move = np.zeros(theta.shape)
            move[:, j] = 1e-6 * (np.abs(theta[:, j]) + 1e-3) if j < self._count else self._spread
            base = theta.copy()
            base[:, self._count : self._count + len(self._ends)] -= theta[:, [-2]]  # an offset would cost digits
            change = (self.natural(base + move) - self.natural(base - move)) / (2 * move[:, [j]])
            jacobian[:, -2:, j] = np.nan_to_num(change[:, -2:])
        return jacobian

    def estimates(self, theta: np.ndarray) -> np.ndarray:
        """Ends on an observation move outwards until rounding in loc and scale leaves it inside."""
        theta = theta.copy()
        for widen in 2.0 ** np.arange(12) if self._ends else ():
            values = self.natural(theta)
            loc, scale = values.T[-2:]
            gaps = (np.array(self._extremes)[:, None] - loc) / scale - self._support(theta)
            for j, end in zip((-2, -1), self._ends, strict=False):
                outward = 1 if end else -1
                theta[:, j] += (
                    (gaps[end] * outward > 0) * outward * widen * np.spacing(np.abs(loc) + np.abs(theta[:, j]))
                )
        return self.natural(theta)

    def _standardised(self, table: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The table at loc 0 and scale 1, as (columns, m, rows); the (shapes, m, 1) shapes; and (m, 1) log scales."""
        values = self.natural(theta)
        shapes, scale = values.T[: self._count, :, None], values[:, -1:]
        if self.family.discrete:
            return table[:, None], shapes, np.zeros((len(theta), 1))
        z = (table[:, None] - theta[:, -2:-1]) / scale
        if self._ends:  # measured from an end, so that an observation on it is exactly on it
            ends = self._support(theta)[:, :, None]
            z += ends[self._ends[0]]
            z = np.where(table[:, None] == theta[:, -1:], ends[1], z) if len(self._ends) == 2 else z
        return z, shapes, np.log(scale)

    def _rows(self, kind: str, table: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """(m, rows) log-likelihoods of rows of one kind."""
        z, shapes, log_scale = self._standardised(table, theta)
        if kind == "exact":
            return self._scipy("logpmf" if self.family.discrete else "logpdf", z[0], *shapes) - log_scale
        if kind != "between":
            return self._scipy("logsf" if kind == "above" else "logcdf", z[0], *shapes) + 0 * log_scale
        cdf, sf = self._scipy("logcdf", z, *shapes), self._scipy("logsf", z, *shapes)
        big, small = np.where(cdf[0] < sf[1], cdf[::-1], sf)  # from the tail that keeps its digits
        return big + np.log(-np.expm1(small - big)) + 0 * log_scale

    def loglik(self, theta: np.ndarray) -> np.ndarray:
        return self._sum(self._parts, theta)

    def row_logliks(self, theta: np.ndarray) -> np.ndarray:
        total = np.zeros(len(self.sample.x))
        for part in parts(self.family.outline, self.sample):
            own = slice(None) if part.mask is None else part.mask
            table = np.array([column[own] for column in part.columns.values()])
            total[own] += part.sign * self._rows(part.kind, table, theta[None])[0]
        return total

    def rough(self, theta: np.ndarray) -> np.ndarray:
        return self._sum(self._sketch, theta) + self.log_prior(theta)

    def _sum(self, kinds: list[_Rows], theta: np.ndarray) -> np.ndarray:
        total = np.zeros(len(theta))
        for kind, table, weights in kinds:
            # SciPy's own sum takes no weights and one set of shapes, but skips most of the overhead of `logpdf`.
            plain = kind == "exact" and len(weights) >= _OWN_SUM and self._has_own_sum and (weights == 1).all()
            count = max(1, _AT_ONCE // len(weights))
            for first in range(0, len(theta), count):
                some = slice(first, first + count)
                if plain:
                    z, shapes, log_scale = self._standardised(table, theta[some])
                    sums = [self._scipy("nnlf", (*shapes[:, i, 0], 0, 1), row) for i, row in enumerate(z[0])]
                    total[some] -= sums + len(weights) * log_scale[:, 0]
                else:
                    total[some] += (self._rows(kind, table, theta[some]) * weights).sum(axis=-1)
        return total

    def _standard_quartiles(self, low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
        """For each trial of the shapes, roughly, from the density on a grid. SciPy's own quantiles can take seconds."""
        far, low, high = np.exp(20 * np.sinh(2 * _STRETCH) / np.sinh(2)), low[:, None], high[:, None]
        grids = [np.pi * _STRETCH, low + (high - low) * far / (1 + far), low + far, high - far[::-1]]
        cases = [self.family.is_circular, np.isfinite(high - low), np.isfinite(low), np.isfinite(high)]
        z = np.select(cases, grids, np.sinh(9 * _STRETCH) / 8)
        mass = np.exp(self._scipy("logpdf", (z[:, 1:] + z[:, :-1]) / 2, *self._shapes.T[:, :, None])) * np.diff(z)
        cdfs = np.cumulative_sum(np.nan_to_num(mass, posinf=0), axis=1, include_initial=True)
        return [np.interp(np.array([0.25, 0.5, 0.75]) * cdf[-1], cdf, grid) for cdf, grid in zip(cdfs, z, strict=True)]

    def _placed(self, shapes: np.ndarray, quartiles: np.ndarray, low: float, high: float) -> list[list[float]]:
        """Values with these shapes: matched to the data's quartiles, then widened until every observation is inside."""
        (least, most), scale = self._range, self.fixed.get("scale", self._spread / (quartiles[2] - quartiles[0]))
        loc, middle = self.fixed.get("loc"), self._quartiles[1]
        if loc is not None:
            needed = [(x - loc) / end for x, end in ((least, low), (most, high)) if end and math.isfinite(end)]
            scales = [scale, (middle - loc) / quartiles[1], *(one * by for one in needed for by in (0.95, 1.05))]
            return [[*shapes, loc, self.fixed.get("scale", one)] for one in scales]
        pad = 2 * self._spread / (len(self.sample.x) + 2)
        scale = self.fixed.get("scale", max(scale, (most - least + 2.5 * pad) / (high - low)))
        pad = min(pad, ((high - low) * scale - (most - least)) / 2)
        loc = min(max(middle - scale * quartiles[1], most + pad - high * scale), least - pad - low * scale)
        needed = [(middle - least + pad) / (quartiles[1] - low), (most + pad - middle) / (high - quartiles[1])]
        wide = self.fixed.get("scale", max(scale, *needed))
        return [[*shapes, loc, scale], [*shapes, middle - wide * quartiles[1], wide]]

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        values, owner = self._shapes, np.arange(len(self._shapes))
        if not self.family.discrete:
            ends = self._support(self._shapes)
            placed = list(map(self._placed, self._shapes, self._standard_quartiles(*ends), *ends))
            values, owner = np.concatenate(placed), owner.repeat(list(map(len, placed)))
            for name in {"loc", "scale"} & self.priors.keys():
                other = np.where(np.array(self.names) == name, self.priors[name].ppf(0.5), values)
                values, owner = np.concatenate([values, other]), np.tile(owner, 2)
        theta = self._coordinates(np.clip(values, *self._limits))
        heights = within(self.differences.box, self.rough, theta)
        order = np.argsort(-heights)
        order = order[np.isfinite(heights[order])]
        if not len(order):
            raise self._impossible(theta)
        if len(self._shapes) > 1:  # the best placing of each shape
            order = order[np.sort(np.unique(owner[order], return_index=True)[1])]
        return np.concatenate([theta[order[:_CLIMBED]], self._in_gaps(theta[order[:_CLIMBED]])])

    def _in_gaps(self, starts: np.ndarray) -> np.ndarray:
        """More starts if the density is 0 at loc, as dgamma's is, which puts a peak between every two observations."""
        if self.family.discrete or self._ends or "loc" in self.fixed:
            return starts[:0]
        around = self._scipy("logpdf", np.array([[-1e-3], [0], [1e-3]]), *starts.T[: self._count])
        if not len(split := np.flatnonzero((np.isfinite(around).T == [True, False, True]).all(axis=1))):
            return starts[:0]
        self._sketch = self._parts  # which would have other gaps
        x = np.unique(self.sample.points(-math.inf, math.inf))
        middles = x[1:] / 2 + x[:-1] / 2
        places = middles[np.argsort(np.abs(middles - self._quartiles[1]))[:_MOST_SHAPES]]
        trials = np.tile(starts[split[0]], (len(places), 1))
        trials[:, -2] = places
        return trials[np.argsort(-self.differences.values(trials))[: 2 * _CLIMBED]]

    def _impossible(self, theta: np.ndarray) -> DataError:
        """The error for data that no trial value allows, which names a value that none does if there is one."""
        for kind, table, _ in self._parts:
            allowed = np.logical_or.reduce([self._rows(kind, table, point[None])[0] > -np.inf for point in theta[:50]])
            if kind == "exact" and not allowed.all():
                value = table[0, allowed.argmin()]
                return DataError(
                    f"That is outside the support of {self.title}{' with these fixed values' * bool(self.fixed)}.",
                    row=int((self.sample.x == value).argmax()),
                )
        return DataError(f"The data are impossible under every {self.title} that was tried. Check the fixed values.")

    def starts(self) -> np.ndarray:
        return self._starts[:, None]

    def candidates(self, base: np.ndarray, samples: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Every other one has loc among the data, unless loc is an end of the support."""
        table = super().candidates(base, samples, count, rng)
        if not (self.family.discrete or self._ends):
            points = self._sketch[0][1][0]
            table[::2, 0, -2] = np.quantile(points, (np.arange(0, count, 2) + 1) / count)
        return table

    def is_spike(self, theta: np.ndarray) -> np.ndarray:
        """An end of the support has closed in on an observation, or the density at one has grown out of all measure."""
        if self.family.discrete or self._parts[0][0] != "exact":
            return np.zeros(len(theta), dtype=bool)
        values, rows = self.natural(theta), self._rows("exact", self._parts[0][1], theta)
        # SciPy's densities are infinite only at an end or at 0, which is approached from either side.
        poles = np.vstack([self._support(values), np.zeros((2, len(theta)))])
        gaps = np.abs((values[:, -2] + values[:, -1] * poles)[:, :, None] - self._parts[0][1][0]).min(axis=2)
        near = gaps < 1e-5 * self._spread + 64 * np.spacing(np.abs(self._range).max())
        inward = np.array([[1], [-1], [1], [-1]]) * np.maximum(self._spread / values[:, -1], 1e-3 * np.abs(poles))
        close, further = (self._scipy("logpdf", poles + d * inward, *values.T[: self._count]) for d in (1e-12, 1e-8))
        return (near & (close > further + 0.01)).any(axis=0) | (rows.max(axis=1) + math.log(self._spread) > 15)

    def coarse(self) -> "ScipyModel | None":
        x = self.sample.x
        if sum(len(weights) for _, _, weights in self._parts) < 4 * _COARSE_ROWS:
            return None
        picked = np.random.default_rng(0).choice(len(x), min(_COARSE_ROWS, len(x)), replace=False)
        picked[:2] = x.argmax(), (x if self.sample.upper is None else self.sample.upper).argmin()  # the same bounds
        return ScipyModel(self.family, self.sample.take(picked), self.fixed, self.priors)

    def linear_form(self, j: int) -> Form | None:
        if j < self._count or not self._ends:
            return super().linear_form(j)
        if self._same_ends is None:
            return None
        return Form(self.natural(np.eye(len(self.names)))[:, j], 0.0, lift)

    def is_open_end(self, theta: np.ndarray) -> bool:
        return any(
            not closed and abs(value - end) < 1e-12 and name not in self.fixed
            for name, value in zip(self.family.shapes, theta, strict=False)
            for domain in [self.family.params[name]]
            for end, closed in zip((domain.low, domain.high), domain.closed, strict=True)
        )

    def no_maximum(self, sample: int) -> tuple[str, str]:
        x = self.sample.x
        return f"all values equal {quoted(x[0])}" if self.sample.is_plain and (x == x[0]).all() else "", self.advice

    def distribution(self, values: np.ndarray) -> ScipyDistribution:
        return ScipyDistribution(self.family, dict(zip(self.names, values.tolist(), strict=True)))
