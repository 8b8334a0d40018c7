"""The result of a study."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.aliases import FilePath
from thetahat.report.table import Table
from thetahat.report.values import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_EXACT = {"exact_bias": "bias", "exact_variance": "variance", "exact_mse": "mse"}
_ALWAYS_SHOWN = ("estimator", "n", "bias", "variance", "mse")
_NOT_SHOWN = ("intervals", "interval", "cramer_rao", "target_value")


def _with_error(value: float, error: float) -> str:
    """Both to the second digit of the error."""
    if not 1e-14 * abs(value) < error < math.inf:
        return number(value, 4)
    place = math.floor(math.log10(error)) - 1
    if -8 <= place <= 0 and abs(value) < 1e7:
        return f"{value:.{-place}f} ± {error:.{-place}f}"
    digits = math.floor(math.log10(abs(value) or error)) - place
    return f"{value:.{min(max(digits, 0), 15)}e} ± {error:.1e}"


class Study(Table):
    """The table that `th.study` returns, with one row for each truth, sample size and estimator.

    Printing shows each Monte Carlo error after ±. The column that holds one has a name that ends in `_mcse`.

    Attributes
    ----------
    estimates : list of ndarray
        For each row, its first estimates (10,000 at most), without the failed ones.
    truths : ndarray
        For each row, the true value of the target. In a study of predictions, this and `estimates` have an axis for the
        points.
    comparisons : Table
        The paired difference in MSE of every two estimators, and which is `better` if that is clear.
    rates : Table
        For each estimator, the slope of log MSE against log n.
    failures : Table
        The count of failed replicates, by row and reason.
    points : Table
        In a study of predictions, the split of the error at each test point.
    target, reps, level
        As the study was run.
    keys : list of str
        The columns that tell the rows apart.

    Examples
    --------
    >>> import thetahat as th
    >>> study = th.study(th.dist("poisson", mu=3), n=9, estimators=["mean(x)", "var(x)"])
    >>> study.comparisons["better"].tolist()
    ['mean(x)']
    """

    estimates: list[np.ndarray]
    truths: np.ndarray
    comparisons: Table
    rates: Table
    failures: Table
    points: Table
    target: str
    reps: int
    level: float
    keys: list[str]
    find_exact: Callable[[], list[dict[str, float] | None]]

    @functools.cached_property
    def exact(self) -> Table:
        """The rows with exact_bias, exact_variance and exact_mse added: NaN where the algebra finds none.

        They are derived on first use, which printing is, within a few seconds for each estimator and truth.
        """
        found = self.find_exact()
        added = {name: [one[key] if one else math.nan for one in found] for name, key in _EXACT.items()}
        columns: dict[str, Any] = {}
        for name, values in self._columns.items():
            columns[name] = values
            if name.endswith("_mcse") and (beside := f"exact_{name.removesuffix('_mcse')}") in added:
                columns[beside] = added[beside]
        return Table(columns, title=self.title, notes=self.notes)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.exact[name] if name in _EXACT else super().__getitem__(name)

    def __getstate__(self) -> dict[str, Any]:
        """Plain values only: the estimators may be functions that cannot be stored."""
        return {name: value for name, value in vars(self).items() if name != "find_exact"} | {"exact": self.exact}

    def brief(self, exact: bool = True) -> Table:
        """The table as it is printed.

        Parameters
        ----------
        exact
            Whether to derive the exact values and show them too.

        Returns
        -------
        Table
            Of text: each value with its error, and no column that is empty.

        Examples
        --------
        >>> import thetahat as th
        >>> study = th.study(th.dist("poisson", mu=3), n=9, estimators=["mean(x)"])
        >>> study.brief(exact=False).columns
        ['estimator', 'n', 'bias', 'variance', 'mse', 'efficiency']
        """
        source, columns = self.exact if exact else self, dict[str, Any]()
        hidden = (*_NOT_SHOWN, "bias") if "bias_squared" in self else _NOT_SHOWN
        for name in source.columns:
            values = source[name]
            if name in self.keys:
                columns[name] = values
            elif name in hidden or name.endswith("_mcse"):
                continue
            elif values.dtype.kind == "i":
                columns |= {name: values} if values.any() else {}
            elif name in _ALWAYS_SHOWN or not np.isnan(values).all():
                errors = source[f"{name}_mcse"] if f"{name}_mcse" in source else np.zeros(len(values))
                texts = list(map(_with_error, values.tolist(), errors.tolist()))
                columns[name] = [text.rjust(max(map(len, texts))) for text in texts]
        return Table(columns, title=self.title, notes=self.notes)

    def plot(
        self, kind: str | None = None, ax: Axes | None = None, *, of: Mapping[str, object] | None = None
    ) -> Axes | Figure:
        """Draw the estimators' errors. This needs the `plot` extra.

        Parameters
        ----------
        kind
            "sampling", "bias_variance", "mse" or "coverage".
        ax
            Matplotlib's Axes to draw on.
        of
            The setting to draw, such as {"n": 20}.

        Returns
        -------
        Axes or Figure
            The Axes of the one panel if `kind` or `ax` is given, and otherwise a Figure of several.

        Examples
        --------
        >>> import thetahat as th
        >>> study = th.study(th.dist("poisson", mu=3), n=[5, 20], reps=200, estimators=["mean(x)"])
        >>> axes = study.plot("sampling", of={"n": 20})
        """
        from thetahat.simulation.views import plot

        return plot(self, kind, ax, of)

    def report(self, path: FilePath | None = None, *, title: str | None = None) -> str:
        """The study as one HTML page. This needs the `plot` extra.

        Parameters
        ----------
        path
            A file to which the page is also written.
        title
            In place of the default heading.

        Returns
        -------
        str
            The HTML, which has no scripts and fetches nothing.

        Examples
        --------
        >>> import thetahat as th
        >>> study = th.study(th.dist("poisson", mu=3), n=9, reps=200, estimators=["mean(x)"])
        >>> "The mean count" in study.report("study.html", title="The mean count")
        True
        """
        from thetahat.simulation.views import report

        return report(self, path, title)

    def __repr__(self) -> str:
        return repr(self.brief())

    def _repr_html_(self) -> str:
        return self.brief()._repr_html_()
