"""A fit as text, a plot, a page or a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from thetahat.aliases import FilePath, Quantity

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from thetahat.fitting.result import Fit
    from thetahat.fitting.uncertainty import Estimate


def summary(self: Fit) -> str:
    """The estimates and their uncertainty, which is what `print(fit)` shows.

    Returns
    -------
    str
        A table with standard errors and 95% intervals, and notes.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    >>> print(fit.summary())
    normal by maximum likelihood, n = 8 (interior)
    Rows: 8 exact.
    <BLANKLINE>
    parameter  estimate        se      low     high
    ---------  --------  --------  -------  -------
    mu                5  0.707107  3.21251  6.78749
    sigma             2       0.5  1.41365  4.35159
    <BLANKLINE>
    Log-likelihood -16.8967, AIC 37.79, BIC 37.95.
    95% intervals: exact.
    """
    from thetahat.fitting.summary import summary

    return summary(self)


def plot(
    self: Fit,
    kind: str | None = None,
    ax: Axes | None = None,
    *,
    of: Quantity | Sequence[str] | int | None = None,
    level: float = 0.95,
    label: str | None = None,
) -> Axes | Figure:
    """Draw the fit. This needs the `plot` extra.

    Parameters
    ----------
    kind
        "density", "cdf", "survival", "qq", "return_level", "profile", "contour", "prior", "coefficients" or, for a
        regression, "residuals" or "calibration".
    ax
        Matplotlib's Axes to draw on.
    of
        The parameter, quantity, pair or column to draw.
    level
        Of the bands and intervals.
    label
        What the data are called.

    Returns
    -------
    Axes or Figure
        The Axes of the one panel if `kind` or `ax` is given, and otherwise a Figure of several.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    >>> fit.plot("cdf", label="Days").get_xlabel()
    'Days'
    """
    from thetahat.fitting.views.plot import plot_fit

    return plot_fit(self, kind, ax, of, level, label)


def report(
    self: Fit,
    path: FilePath | None = None,
    *,
    title: str | None = None,
    estimates: Mapping[str, Estimate] | None = None,
    label: str | None = None,
) -> str:
    """The fit as one HTML page, with a verdict, tables and plots. This needs the `plot` extra.

    Parameters
    ----------
    path
        A file to which the page is also written.
    title
        In place of the default heading.
    estimates
        More quantities to show, by label.
    label
        What the data are called.

    Returns
    -------
    str
        The HTML, which has no scripts and fetches nothing.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([2, 4, 4, 4, 5, 5, 7, 9], "normal")
    >>> "Longest stay" in fit.report("days.html", estimates={"Longest stay": fit.quantile(0.99)})
    True
    """
    from thetahat.fitting.views.report import fit_report

    return fit_report(self, path, title, estimates, label)


def save(self: Fit, path: FilePath, data: bool = False) -> None:
    """Write the fit to one JSON file, whole or not at all, which `th.load` opens in this and any later release.

    Parameters
    ----------
    path
        The file.
    data
        Keep the rows too. Without them a fit predicts, and has Wald intervals and those that it had found.

    Examples
    --------
    >>> import thetahat as th
    >>> th.fit([0, 0, 1, 7], "poisson").save("claims.json")
    >>> th.load("claims.json").params
    {'mu': 2.0}
    """
    from thetahat.io.storage.json_file import save

    save(self, path, data)
