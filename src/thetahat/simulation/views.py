"""A study's plots and report."""

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from thetahat.aliases import FilePath
from thetahat.errors import DataError, some, unknown
from thetahat.report import plots
from thetahat.report.html import Conclusion, Section, page
from thetahat.report.panel import COLOURS, GREY, INK, PALE, RED, Axis, Mark, Panel, chosen, named_rows, series
from thetahat.simulation.result import Study
from thetahat.simulation.summary import CLEAR, Row, heavy_tailed

_MOST_SERIES, _MOST_BARS, _MOST_SETTINGS = len(COLOURS), 25, 6


class StudyPanels:
    """`of` picks one setting by the values of its columns. By default it is the first truth at its smallest size."""

    def __init__(self, study: Study, of: Any = None) -> None:
        self.study, self.keys = study, study.keys[1:]
        self.rows = [row | {"place": i} for i, row in enumerate(study.to_dicts())]
        if not isinstance(of := {} if of is None else of, Mapping):
            raise DataError(f"of picks a setting by its columns, such as {{'n': {self.rows[0]['n']}}}, not {of!r}.")
        pool = self.rows
        for key, value in of.items():
            if key not in self.keys:
                raise unknown("setting", key, self.keys)
            if not (pool := [row for row in pool if row[key] == value]):
                raise unknown(f"value of {key}", value, study[key])
        self.first = min(self.like(pool[0], "n", among=pool), key=lambda row: row["n"])
        self.scene = self.like(self.first)
        self.of_predictions = "noise" in study

    def like(self, row: Row, *but: str, among: list[Row] | None = None) -> list[Row]:
        """The rows with the same setting, apart from some of its columns."""
        return [
            other for other in among or self.rows if all(other[key] == row[key] for key in self.keys if key not in but)
        ]

    def setting(self, row: Row, *but: str) -> str:
        return ", ".join(f"{key.replace('true_', 'true ')} = {row[key]}" for key in self.keys if key not in but)

    def _note(self, *parts: str, most: int = _MOST_SERIES, but: tuple[str, ...] = ()) -> str:
        where = self.setting(self.first, *but)
        more = f"The first {most} of {len(self.scene)} estimators." * (len(self.scene) > most)
        return " ".join(filter(None, [where and f"At {where}.", more, *parts]))

    def sampling(self) -> Panel:
        rows, truth = self.scene[:_MOST_SERIES], self.study.truths[self.first["place"]]
        samples = [self.study.estimates[row["place"]] for row in rows]
        if self.of_predictions:
            samples, truth = [(sample - truth).ravel() for sample in samples], 0.0
        if not (finite := [kept for sample in samples if len(kept := sample[np.isfinite(sample)])]):
            raise DataError(f"There is no finite estimate to draw at {self.setting(self.first)}.")
        least, low, high, most = np.transpose([np.quantile(kept, [0.002, 0.1, 0.9, 0.998]) for kept in finite])
        least, most = np.maximum(least, 2 * low - high), np.minimum(most, 2 * high - low)
        low, high = min(least.min(), truth), max(most.max(), truth)
        step = (high - low or abs(truth) or 1) / np.clip(math.sqrt(len(finite[0])), 10, 50)
        edges = truth + step * np.arange(math.floor((low - truth) / step) - 1, (high - truth) / step + 2)
        marks, hidden = [], 0.0
        lattice = all(len(np.unique(kept)) < min(len(kept) / 10, 200) for kept in finite)
        for i, (row, sample) in enumerate(zip(rows, samples, strict=True)):
            shares = np.histogram(sample, edges)[0] / max(len(sample), 1)
            hidden = max(hidden, 1 - shares.sum() if len(sample) else 0)
            if lattice:  # counts give only a few possible estimates, which bars of one width would distort
                digits = 14 - math.ceil(math.log10(abs(edges).max()))
                values, counts = np.unique(sample[np.isfinite(sample)].round(digits), return_counts=True)
                marks += [
                    Mark("line", values, counts / max(len(sample), 1), str(row["estimator"]), **series(i)),
                    Mark("points", values, counts / max(len(sample), 1), **series(i)),
                ]
            else:
                marks.append(Mark("outline", edges, shares / step, str(row["estimator"]), **series(i)))
        marks.append(Mark("vline", truth, label="Truth", colour=INK))
        label = "Error of a prediction" if self.of_predictions else f"Estimate of {self.study.target}"
        across = Axis(label, limits=(edges[0], edges[-1]))
        up = Axis("Probability" if lattice else "Density", limits=(0, None))
        note = self._note(f"Up to {100 * hidden:.2g}% lie beyond the axis." * bool(hidden > 0.005))
        caption = "Where each estimator lands over many samples. Off centre is bias, and width is variance."
        return Panel("Sampling distributions", across, up, marks, caption, note)

    def split(self) -> Panel:
        rows = self.scene[:_MOST_BARS]
        parts = {"Variance": [row["variance"] for row in rows], "Bias²": [row["bias"] * row["bias"] for row in rows]}
        parts |= {"Noise": [row["noise"] for row in rows]} if self.of_predictions else {}
        known = np.isfinite([row["mse"] for row in rows])
        ends, places = np.cumsum([np.zeros(len(rows)), *parts.values()], axis=0)[:, known], np.flatnonzero(known)
        colours = (COLOURS[5], RED, PALE)
        marks = [Mark("bars", ends[i : i + 2], places, name, colours[i]) for i, name in enumerate(parts)]
        reach = 2 * np.array([row["mse_mcse"] for row in rows])[known]
        marks.append(Mark("ranges", (ends[-1] - reach, ends[-1] + reach), places, colour=INK))
        names = [
            f"{row['estimator']}{'' if fine else ' (no finite MSE)'}" for row, fine in zip(rows, known, strict=True)
        ]
        across, up = Axis("Mean squared error", limits=(0, None)), named_rows(names, room=0.35 * len(names))
        caption = "Mean squared error is variance plus squared bias. The dark line is two Monte Carlo errors each way."
        return Panel("Bias² and variance", across, up, marks, caption, self._note(most=_MOST_BARS))

    @property
    def _varied(self) -> list[str]:
        """The columns of numbers along which the setting has neighbours, n first."""
        return [key for key in self.keys[::-1] if key != "truth" and len(self.like(self.first, key)) > len(self.scene)]

    def _curves(self, column: str) -> tuple[Axis, list[Mark], str]:
        """A column against n or, in a study of one size, against the true value that varies."""
        key = (self._varied or ["n"])[0]
        rows, marks = sorted(self.like(self.first, key), key=lambda row: row[key]), []
        for i, name in enumerate(row["estimator"] for row in self.scene[:_MOST_SERIES]):
            x, y, error = np.transpose(
                [[row[key], row[column], row[f"{column}_mcse"]] for row in rows if row["estimator"] == name]
            )
            if np.isfinite(y).any():
                band = Mark("band", x, (np.maximum(y - 2 * error, y / 2), y + 2 * error), colour=series(i)["colour"])
                marks += [band, Mark("line", x, y, str(name), **series(i)), Mark("points", x, y, **series(i))]
        if not marks:
            raise DataError(f"No estimator in this study has a finite {column}.")
        if key != "n":
            return Axis(key.replace("true_", "True ")), marks, key
        sizes = {row["n"]: f"{row['n']:,}" for row in rows}
        return Axis("Sample size, n", "log", ticks=sizes if len(sizes) <= 7 else {}), marks, key

    def mse(self) -> Panel:
        across, marks, key = self._curves("mse")
        positive = all((mark.y > 0).any() for mark in marks if mark.kind == "line")
        caption = (
            "Lower is better. Against n, a steeper line gains more from more data. Bands are two Monte Carlo errors."
        )
        up = Axis("Mean squared error", "log" if positive and key == "n" else "linear")
        return Panel(
            f"MSE against {key.replace('true_', 'the true ')}", across, up, marks, caption, self._note(but=(key,))
        )

    def coverage(self) -> Panel:
        across, marks, key = self._curves("coverage")
        least = np.nanmin([self.study.level, *np.concatenate([mark.y for mark in marks if mark.kind == "line"])])
        marks.append(Mark("hline", y=self.study.level, label="Promised", colour=GREY))
        caption = "How often each estimator's interval held the truth. Bands are two Monte Carlo errors."
        up = Axis("Share that hold the truth", limits=(least - 0.04, 1.005))
        return Panel("Coverage of the intervals", across, up, marks, caption, self._note(but=(key,)))

    @functools.cached_property
    def kinds(self) -> dict[str, Callable[[], Panel]]:
        return {"sampling": self.sampling, "bias_variance": self.split, "mse": self.mse, "coverage": self.coverage}

    def overview(self) -> list[Panel]:
        panels = []
        for make in list(self.kinds.values())[: 4 if self._varied else 2]:
            with contextlib.suppress(DataError):  # nothing finite to draw, which the table shows
                panels.append(make())
        return panels


def plot(study: Study, kind: str | None, ax: Any, of: Any) -> Any:
    view = StudyPanels(study, of)
    with np.errstate(all="ignore"):
        if kind is None and ax is None:
            return plots.overview(view.overview(), study.title)
        return plots.draw(chosen(view.kinds, kind, "a study")(), ax)


def _verdict(view: StudyPanels, rows: list[Row], pairs: list[Row]) -> str:
    """Which estimator is the most accurate at one setting, by the paired comparisons."""
    at = f"At {view.setting(rows[0])},"
    if not (ranked := sorted((row for row in rows if math.isfinite(row["mse"])), key=lambda row: row["mse"])):
        return f"{at} no estimator has a finite mean squared error."
    (name, *others), sizes = [row["estimator"] for row in ranked], [f"{row['mse'] ** 0.5:.3g}" for row in ranked]
    size = f"typical error (root mean square) is {sizes[0]}"
    if not others:
        return f"{at} for {name} the {size}." + " No other has a finite one." * (len(rows) > 1)
    beaten = {pair[side] for pair in pairs if pair["better"] == name for side in ("first", "second")}
    if tied := [other for other in others if other not in beaten]:
        return f"{at} the simulation cannot tell {name} from {some(tied)} as the most accurate. Its {size}."
    return f"{at} {name} is the most accurate: its {size}, against {sizes[1]} for {others[0]}."


def _biases(view: StudyPanels) -> str:
    said = [
        f"{row['estimator']} runs {'high' if row['bias'] > 0 else 'low'} by {abs(row['bias']):.2g}"
        for row in view.scene
        if abs(row["bias"]) > CLEAR * row["bias_mcse"] and abs(row["bias"]) > 1e-3 * math.sqrt(row["mse"])
    ]
    found = f"on average {some(said)}" if said else "no bias stands out from the noise of the simulation"
    return f"At {view.setting(view.first)}, {found}."


def _cautions(view: StudyPanels) -> list[str]:
    study, affected = view.study, defaultdict(list)
    for row, estimates in zip(view.rows, study.estimates, strict=True):
        heavy, shortfall = estimates.ndim == 1 and heavy_tailed(estimates), study.level - row["coverage"]
        faults = {
            "Some replicates failed, and the figures describe only the rest": row["failed"],
            "Some estimates are infinite": row["infinite"],
            "The variance may not exist, so the MSE cannot be relied on": heavy,
            "Intervals hold the truth less often than promised": shortfall > CLEAR * row["coverage_mcse"],
            "The MSE is uncertain by more than a tenth, and needs more replicates": row["mse_mcse"] > 0.1 * row["mse"],
        }
        for text in filter(faults.get, faults):
            affected[text].append(f"{row['estimator']} ({view.setting(row)})")
    cautions = [f"{text}: {some(rows)}." for text, rows in affected.items()]
    return [*cautions, "These results hold for the true values and sizes simulated, and may differ at others."]


def _conclusion(view: StudyPanels) -> Conclusion:
    count, pairs = len(view.scene), view.study.comparisons.to_dicts()
    settings = [view.rows[i : i + count] for i in range(0, len(view.rows), count)]
    shown = settings if len(settings) <= _MOST_SETTINGS else [settings[0], settings[-1]]
    findings = [f"{view.study.title}{' at each setting' * (len(settings) > 1)}."]
    findings += [_verdict(view, rows, view.like(rows[0], among=pairs) if pairs else []) for rows in shown]
    findings += [f"The table has the {len(settings) - 2:,} settings between."] * (len(shown) < len(settings))
    return Conclusion(findings if view.of_predictions else [*findings, _biases(view)], _cautions(view))


def report(study: Study, path: FilePath | None, title: str | None) -> str:
    view = StudyPanels(study)
    with np.errstate(all="ignore"):
        panels = view.overview()
    split = r"\mathrm{MSE} = \mathrm{E}\left[(\hat\theta - \theta)^2\right] = \mathrm{variance} + \mathrm{bias}^2"
    text = "Bias is the average error, and variance the scatter from one sample to the next. MSE counts both."
    more = {
        "Paired comparisons": study.comparisons,
        "Rates": study.rates,
        "Failures": study.failures,
        "Test points": study.points,
    }
    sections = [
        Section("Plots", panels=panels),
        Section("Results", [text], [split], [study.brief()]),
        *(Section(heading, tables=[table]) for heading, table in more.items() if len(table)),
    ]
    return page(title or f"Estimators of {study.target}", _conclusion(view), sections, path)
