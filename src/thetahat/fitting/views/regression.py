"""Panels that check a regression against its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.families import lookup
from thetahat.families.distribution import Distribution, log_density
from thetahat.fitting.predict import quantile_residuals
from thetahat.fitting.result import Fit
from thetahat.fitting.views.empirical import of_values
from thetahat.fitting.views.samples import Law, Sight
from thetahat.inference.intervals import normal_point
from thetahat.report.panel import GREY, RED, Axis, Mark, Panel, series

_MOST_POINTS, _MOST_RESIDUALS, _MOST_CLASSES = 1500, 30_000, 6
_SAMPLED = "The extreme rows, and a sample of the rest."


def slopes(fit: Fit) -> list[str]:
    """The free coefficients other than intercepts."""
    model: Any = fit.model
    pairs = list(zip(model.designs, model.spans, strict=True))[: model.modelled]
    names = (name for design, span in pairs for name in model.names[span][int(design.matrix.intercept) :])
    return [name for name in names if name not in model.fixed]


def _binned(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, count: int) -> tuple[np.ndarray, ...]:
    """The means of x and of y, and the weight, in about `count` groups of like x."""
    step = max(len(x) // 20_000, 1)
    weights = np.ones(len(x)) if weights is None else weights
    edges = np.quantile(x[::step], np.arange(1, count) / count, weights=weights[::step], method="inverted_cdf")
    group = np.unique(edges).searchsorted(x)
    total, across, up = (np.bincount(group, weights * column) for column in (1, x, y))
    return across[total > 0] / total[total > 0], up[total > 0] / total[total > 0], total[total > 0]


def _subsample(size: int, weights: np.ndarray, extremes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The rows at which any of the `extremes` is least, and a draw of the rest that is weighted to stand for them."""
    kept = np.unique([np.argpartition(one, size // 50)[: size // 50] for one in extremes])
    rest = weights.copy()
    rest[kept] = 0
    drawn = np.random.default_rng(0).choice(len(rest), size, p=rest / rest.sum())
    return np.append(kept, drawn), np.append(weights[kept], np.full(size, rest.sum() / size))


class Residuals:
    """Quantile residuals, which are standard normal for any family that is right. They are worth `n` observations."""

    def __init__(self, fit: Fit) -> None:
        model: Any = fit.model
        sample, theta, family = model.sample, fit.estimates.theta[0], model.require_family("residuals").family
        values, predictor = model.parameters(theta), model.predictors(theta)[0]
        weights = np.ones(model.rows) if sample.weights is None else sample.weights
        spread = family.support.discrete or sample.upper is not None
        notes = ["Each count or censored value is placed at random within its range."] * spread
        if model.rows > _MOST_RESIDUALS:
            unlikely = np.nan_to_num(log_density(family, values, sample.x), neginf=np.inf)
            rows, self.weights = _subsample(_MOST_RESIDUALS, weights, [unlikely, sample.x, -sample.x])
            self.n = 1 / (1 / _MOST_RESIDUALS + 1 / fit.n)
            notes.append(_SAMPLED)
        else:  # a row that stands for many observations needs as many places in its range
            draws = int(np.clip(_MOST_RESIDUALS // model.rows, 1, 500)) if spread and weights.max() > 1 else 1
            rows, self.weights = np.tile(np.arange(model.rows), draws), np.tile(weights / draws, draws)
            self.n = min(fit.n, len(rows)) if spread else fit.n
        own = {name: value[rows] for name, value in values.items()}
        self.values = quantile_residuals(sample.take(rows), family, own, 0).clip(-38, 38)
        self.predictor, self.label = predictor[rows], f"Linear predictor of {model.linking.names[0]}"
        self.note = " ".join(notes)

    def sight(self) -> Sight:
        normal = Law(Distribution(lookup("normal"), {"mu": 0.0, "sigma": 1.0}))
        data = of_values(self.values, self.weights * self.n / self.weights.sum())
        return Sight(data, {"normal": normal}, "residual", self.n, note=self.note)

    def qq(self, level: float) -> Panel:
        return replace(self.sight().qq(level), title="Q–Q plot of the quantile residuals")

    def means(self) -> tuple[np.ndarray, ...]:
        weights = self.weights * self.n / self.weights.sum()
        return _binned(self.predictor, self.values, weights, int(np.clip(self.n // 30, 3, 15)))

    def scatter(self) -> Panel:
        x, y, note = self.predictor, self.values, self.note
        if len(x) > _MOST_POINTS:
            kept = _subsample(_MOST_POINTS, self.weights, [x, -x, y, -y])[0]
            x, y, note = x[kept], y[kept], note if _SAMPLED in note else f"{note} {_SAMPLED}".strip()
        across, up, _ = self.means()
        marks = [
            Mark("cloud", x, y, colour=GREY),
            Mark("hline", y=0, colour=GREY),
            Mark("line", across, up, "Local mean", RED),
        ]
        caption = "A good fit gives a level, even cloud. A curve suggests a missing term, and a fan a changing spread."
        return Panel("Residuals", Axis(self.label), Axis("Quantile residual"), marks, caption, note)


def class_chances(fit: Fit) -> dict[Any, tuple[np.ndarray, ...]]:
    """For the commonest classes: groups of rows with like predictions, their mean chance, share seen and weight."""
    model: Any = fit.model
    sample, chances = model.sample, fit.predict(what="probabilities")
    common = np.argsort(-np.bincount(sample.x.astype(np.int64), sample.weights, chances.shape[1]))[:_MOST_CLASSES]
    count = int(np.clip(fit.n // 20, 2, 10))
    shown = [1] if len(fit.classes) == 2 else sorted(common)
    return {fit.classes[c]: _binned(chances[:, c], sample.x == c, sample.weights, count) for c in shown}


def calibration(fit: Fit, level: float) -> Panel:
    groups, marks = class_chances(fit), [Mark("line", [0, 1], [0, 1], colour=GREY, dash=":")]
    for i, (label, (chance, share, size)) in enumerate(groups.items()):
        if len(groups) == 1:
            reach = normal_point(level) * np.sqrt(chance * (1 - chance) / size)
            marks.append(Mark("band", chance, (chance - reach, chance + reach), f"{100 * level:g}% pointwise band"))
        marks += [Mark("line", chance, share, str(label), **series(i)), Mark("points", chance, share, **series(i))]
    top = min(1.15 * max(max(chance.max(), share.max()) for chance, share, _ in groups.values()), 1)
    limits = -0.02 * top, 1.02 * top
    note = f"The {len(groups)} commonest of {len(fit.classes)} classes." * (len(fit.classes) > _MOST_CLASSES)
    caption = "Rows are grouped by their predicted chance. In a good fit each group's share lies near the diagonal."
    across, up = Axis("Predicted chance", limits=limits), Axis("Share observed", limits=limits)
    return Panel("Calibration", across, up, marks, caption, note)
