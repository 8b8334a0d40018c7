"""A plot as plain values. Results describe their plots in these terms, and plots.py draws them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thetahat.errors import DataError

# Okabe and Ito's palette, whose colours differ under every common colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREEN = COLOURS[:3]
INK, GREY, PALE = "#222222", "#767676", "#CFD4DA"
DASHES = ("-", "--", "-.", ":")  # so that series differ in print as well


class Mark(NamedTuple):
    """One layer of a panel. What `x` and `y` hold depends on the kind.

    line, steps, points, rings, cloud: coordinates. histogram, outline: edges and heights. band: x, and (low, high).
    bars, ranges: (low, high), and y. vline, hline: one position. contour: (x, y) of a grid, and (heights, level).
    """

    kind: str
    x: Any = None
    y: Any = None
    label: str = ""
    colour: str = BLUE
    dash: str = "-"


@dataclass(frozen=True)
class Axis:
    """`scale` is "linear", "log", or a number: the axis is then linear within that of 0, and logarithmic beyond."""

    label: str = ""
    scale: str | float = "linear"
    limits: tuple[Any, Any] = (None, None)
    ticks: Mapping[float, str] = field(default_factory=dict)
    whole: bool = False  # whether only whole numbers are marked


@dataclass(frozen=True)
class Panel:
    """`note` says what the picture leaves out, and is drawn with it. `caption` says how to read it, in a report."""

    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    caption: str = ""
    note: str = ""
    legend: str = "best"


def series(index: int) -> dict[str, Any]:
    """The colour and dash of one of several series."""
    return {"colour": COLOURS[index % len(COLOURS)], "dash": DASHES[index % len(DASHES)]}


def named_rows(names: Sequence[str], room: float = 0) -> Axis:
    """An axis with a row for each name, from the top down at 0, 1, ..., below `room` empty rows for a legend."""
    return Axis(limits=(len(names) - 0.4, -0.6 - room), ticks=dict(enumerate(names)))


def thinned(size: int, most: int = 600) -> np.ndarray:
    """About `most` of the positions in a sorted array: all of those at its ends, and fewer towards the middle."""
    if size <= most:
        return np.arange(size)
    tail = np.concatenate([np.arange(most // 10), np.geomspace(most // 10, size // 2, most // 5)]).astype(np.int64)
    return np.unique(np.concatenate([tail, size - 1 - tail, np.linspace(0, size - 1, most // 3).astype(np.int64)]))


def chosen(kinds: Mapping[str, Callable[..., Panel]], kind: str | None, subject: str) -> Callable[..., Panel]:
    """What makes the panel of this kind, or of the first kind."""
    if kind is None or (isinstance(kind, str) and kind in kinds):
        return kinds[kind or next(iter(kinds))]
    raise DataError(f"There is no {kind!r} plot of {subject}. Choose from: {', '.join(kinds)}.")
