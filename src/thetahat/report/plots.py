"""Panels drawn with Matplotlib. No setting of Matplotlib's is changed, and no label is read as mathematics."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError, require
from thetahat.report.panel import DASHES, GREY, Axis, Mark, Panel
from thetahat.report.values import printable

_WIDTH, _HEIGHT = 4.6, 3.5  # inches
_TEXT = {"parse_math": False, "usetex": False}
_MANY_POINTS = 300
_MARKERS = dict(zip(DASHES, "ox+1", strict=True))  # thin, so that one series does not hide another


def _short(text: str, most: int) -> str:
    """One line, cut in the middle, as long names tend to differ at their ends."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _draw_mark(ax: Any, mark: Mark) -> Any:
    """Draw one layer, and return what stands for it in a legend."""
    kind, x, y, _, colour, dash = mark
    stroke = {"color": colour, "linestyle": dash}
    match kind:
        case "line":
            return ax.plot(x, y, linewidth=1.8, zorder=4, **stroke)[0]
        case "steps":
            return ax.plot(x, y, drawstyle="steps-post", linewidth=1.3, zorder=3, **stroke)[0]
        case "points" | "rings":
            size, face = 2.5 if np.size(x) > _MANY_POINTS else 4 if np.size(x) > 30 else 5.5, {"rings": "white"}
            return ax.plot(x, y, _MARKERS[dash], color=colour, ms=size, mfc=face.get(kind, colour), zorder=5)[0]
        case "cloud":
            return ax.plot(x, y, "o", color=colour, markersize=3.5, alpha=0.5, markeredgewidth=0)[0]
        case "histogram":
            return ax.bar(x[:-1], y, np.diff(x), align="edge", color=colour, edgecolor="white", linewidth=0.5)
        case "outline":
            return ax.stairs(y, x, linewidth=1.6, zorder=3, **stroke)
        case "band":
            return ax.fill_between(x, *y, color=colour, alpha=0.17, linewidth=0)
        case "bars":
            return ax.barh(y, np.subtract(x[1], x[0]), 0.65, x[0], color=colour)
        case "ranges":
            return ax.hlines(y, *x, linewidth=2, **stroke)
        case "vline":
            return ax.axvline(x, linewidth=1, **stroke)
        case "hline":
            return ax.axhline(y, linewidth=1, **stroke)
    heights, level = y
    ax.contourf(*x, heights, [-1, level], colors=[colour], alpha=0.12)
    ax.contour(*x, heights, [level], colors=[colour], linestyles=[dash], linewidths=1.5)
    return ax.plot([], [], **stroke)[0]


def _set_axis(ax: Any, side: str, axis: Axis) -> None:
    from matplotlib import ticker

    own = getattr(ax, f"{side}axis")
    own.set_label_text(_short(axis.label, 52), **_TEXT)
    if axis.ticks:
        own.set_ticks(list(axis.ticks), [_short(text, 32) for text in axis.ticks.values()], **_TEXT)
        own.set_minor_locator(ticker.NullLocator())
    if axis.limits != (None, None):
        getattr(ax, f"set_{side}lim")(*axis.limits)
    low, high = sorted(own.get_view_interval())
    if axis.ticks:
        return
    if axis.scale == "linear":
        own.set_major_locator(
            ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=axis.whole, min_n_ticks=1 + (not axis.whole))
        )
        own.get_major_formatter().set_powerlimits((-5, 6))
        own.get_major_formatter().set_useOffset(bool(high - low < 1e-5 * abs(low)))
    elif axis.scale != "log":
        own.get_major_locator().set_params(numticks=7)
    elif high < 2000 * low:  # too short for powers of ten alone
        own.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        own.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        own.set_minor_formatter(ticker.NullFormatter())


def draw(panel: Panel, ax: Any = None) -> Any:
    """Draw on these Axes, or on new ones, and return them."""
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").figure(figsize=(6, 4.2), layout="constrained").add_subplot()
    elif not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise DataError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    for set_scale, axis in ((ax.set_xscale, panel.x), (ax.set_yscale, panel.y)):
        set_scale(axis.scale) if isinstance(axis.scale, str) else set_scale("symlog", linthresh=axis.scale)
    drawn = [(_draw_mark(ax, mark), mark.label) for mark in panel.marks]
    _set_axis(ax, "x", panel.x)
    _set_axis(ax, "y", panel.y)
    ax.set_title(_short(panel.title, 44), fontsize="medium", fontweight="bold", **_TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
    if panel.note:
        place = {"xycoords": ax.xaxis.label, "xytext": (0, -4), "textcoords": "offset points", "va": "top"}
        note = textwrap.fill(printable(panel.note), 56 - 16 * bool(panel.y.ticks))
        ax.annotate(note, (0.5, 0), ha="center", fontsize="small", color=GREY, **place, **_TEXT)
    if shown := [pair for pair in drawn if pair[1]]:
        # The labels go in afterwards, as a legend may drop one that starts with an underscore.
        legend = ax.legend(
            [handle for handle, _ in shown], ["-"] * len(shown), loc=panel.legend, fontsize="small", edgecolor="none"
        )
        for text, (_, label) in zip(legend.get_texts(), shown, strict=True):
            text.set(text=_short(label, 38), **_TEXT)
    return ax


def _height(panel: Panel) -> float:
    return max(_HEIGHT, 1.2 + 0.2 * len(panel.y.ticks))


def overview(panels: Sequence[Panel], title: str) -> Any:
    """A Figure of these panels."""
    columns = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3
    rows = math.ceil(len(panels) / columns)
    size = (max(_WIDTH * columns, 6), max(map(_height, panels)) * rows + 0.4)
    figure = require("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    figure.suptitle(_short(title, int(9 * size[0])), **_TEXT)
    for place, panel in enumerate(panels, 1):
        draw(panel, figure.add_subplot(rows, columns, place))
    return figure


def svg(panel: Panel) -> bytes:
    """The panel as a picture for a page, the same whatever the user's style, with its text left to the browser."""
    style, figures = require("matplotlib.style", "plot"), require("matplotlib.figure", "plot")
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "thetahat"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has fonts of its own
        figure, file = figures.Figure((_WIDTH, _height(panel)), layout="constrained"), io.BytesIO()
        draw(panel, figure.add_subplot())
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()
