"""The table that comparisons, grouped fits and studies return."""

import datetime
import html
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from thetahat.display import PLAIN_TEXT
from thetahat.errors import DataError, unknown
from thetahat.report.values import estimate, number, plain, printable

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

MAX_PRINTED_ROWS = 60
ELLIPSIS = "..."
# These are read by their differences, so they keep their decimals however large they are.
_LIKELIHOOD_SCALE = {"loglik", "aic", "aicc", "bic"}
_POLARS_SCALARS = (str, bytes, int, float, datetime.date, datetime.time, datetime.timedelta)


class Described(Protocol):
    """An account of the data that a table comes from."""

    def lines(self) -> list[str]: ...

    def to_dict(self) -> dict[str, Any]: ...


class Table:
    """Named columns of equal length, which print well in a terminal and a notebook.

    `table[name]` is a column as an array, `name in table` asks for one, and `len(table)` counts the rows.

    Parameters
    ----------
    columns
        The values by name.
    title, notes
        Printed above the table, and below it.
    account
        Of the data behind the table, printed under the title.

    Examples
    --------
    >>> import thetahat as th
    >>> table = th.Table({"site": ["north", "south"], "count": [3, 12]})
    >>> table["count"]
    array([ 3, 12])
    """

    account: Described | None = None

    def __init__(
        self,
        columns: Mapping[str, Sequence[Any] | np.ndarray],
        *,
        title: str = "",
        notes: Sequence[str] = (),
        account: Described | None = None,
    ) -> None:
        self._columns = dict(columns)
        self.title = title
        self.notes = tuple(notes)
        self.account = account
        if len({len(values) for values in self._columns.values()}) > 1:
            lengths = ", ".join(f"{name} has {len(values)}" for name, values in self._columns.items())
            raise DataError(f"The columns of a table must have equal lengths, but {lengths}.")

    @classmethod
    def from_rows(
        cls,
        rows: Sequence[Mapping[str, Any]],
        columns: Sequence[str] = (),
        *,
        title: str = "",
        notes: Sequence[str] = (),
        account: Described | None = None,
    ) -> Self:
        """Make a table from its rows.

        Parameters
        ----------
        rows
            One dict for each.
        columns
            The names of the columns, in case there are no rows.
        title, notes, account
            As in `Table`.

        Returns
        -------
        Table
            With the columns of the first row.

        Examples
        --------
        >>> import thetahat as th
        >>> th.Table.from_rows([{"site": "north", "count": 3}]).columns
        ['site', 'count']
        """
        by_name = {name: [row[name] for row in rows] for name in (rows[0] if rows else columns)}
        return cls(by_name, title=title, notes=notes, account=account)

    @property
    def columns(self) -> list[str]:
        """The names of the columns, in order."""
        return list(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            raise KeyError(str(unknown("column", name, self._columns)))
        return _array(self._columns[name])

    def to_dicts(self) -> list[dict[str, Any]]:
        """The table by rows.

        Returns
        -------
        list of dict
            One for each row, of Python values.

        Examples
        --------
        >>> import thetahat as th
        >>> th.Table({"count": [3, 12]}).to_dicts()
        [{'count': 3}, {'count': 12}]
        """
        columns = [_list(values) for values in self._columns.values()]
        return [dict(zip(self._columns, row, strict=True)) for row in zip(*columns, strict=True)]

    def to_pandas(self) -> "pd.DataFrame":
        """Convert to pandas.

        Returns
        -------
        pandas.DataFrame
            With every row and column, and without the title and notes.

        Examples
        --------
        >>> import thetahat as th
        >>> th.Table({"count": [3, 12]}).to_pandas().shape
        (2, 1)
        """
        import pandas as pd

        return pd.DataFrame({name: self[name] for name in self._columns}).infer_objects()

    def to_polars(self) -> "pl.DataFrame":
        """Convert to Polars.

        Returns
        -------
        polars.DataFrame
            A column that mixes types, which Polars cannot hold, becomes text.

        Examples
        --------
        >>> import thetahat as th
        >>> th.Table({"key": [1, "a"]}).to_polars()["key"].to_list()
        ['1', 'a']
        """
        import polars as pl

        return pl.DataFrame({name: _for_polars(self[name]) for name in self._columns})

    def cells(self, max_rows: int = MAX_PRINTED_ROWS) -> dict[str, list[str]]:
        """The table as it is printed.

        Parameters
        ----------
        max_rows
            Past this many, one row of dots stands for the middle.

        Returns
        -------
        dict
            Each column as a list of texts.

        Examples
        --------
        >>> import thetahat as th
        >>> th.Table({"count": [1, 2, 3, 4]}).cells(max_rows=2)
        {'count': ['1', '...', '4']}
        """
        size, half = len(self), max_rows // 2
        rows = range(size) if size <= max_rows else [*range(half), *range(size - half, size)]
        cells = {name: [self._cell(name, row) for row in rows] for name in self._columns}
        if size > max_rows:
            for column in cells.values():
                column.insert(half, ELLIPSIS)
        return cells

    def _cell(self, name: str, row: int) -> str:
        value = plain(self._columns[name][row])
        if not isinstance(value, float):
            return "" if value is None else printable(value)
        if name in _LIKELIHOOD_SCALE:
            return f"{value:.2f}" if abs(value) < 1e15 else number(value)
        if name == "group":  # a key is a name: rounding could make two of them look alike
            return number(value, 15)
        error_columns = [f"{name}_se", f"{name}_mcse"]
        if name in ("estimate", "value", "low", "high"):
            error_columns.append("se")
        return estimate(value, next((self._columns[se][row] for se in error_columns if se in self), None))

    def _is_numeric(self, name: str) -> bool:
        values = (plain(value) for value in self._columns[name][:MAX_PRINTED_ROWS])
        return all(value is None or type(value) in (int, float) for value in values)

    def _opening(self) -> list[str]:
        return [printable(line) for line in self.account.lines()] if self.account else []

    def _footer(self) -> list[str]:
        """The notes, but for any that the opening has covered."""
        opening = self._opening()
        notes = [note for note in self.notes if not any(line.startswith(note) for line in opening)]
        count = [f"{len(self):,} rows; to_pandas() has them all."] if len(self) > MAX_PRINTED_ROWS else []
        return [printable(note) for note in (*count, *notes)]

    def __repr__(self) -> str:
        from rich.cells import cell_len

        columns = []
        for name, cells in self.cells().items():
            texts = [printable(name), *cells]
            width = max(map(cell_len, texts))
            texts.insert(1, "-" * width)
            justify = str.rjust if self._is_numeric(name) else str.ljust
            columns.append([justify(text, width + len(text) - cell_len(text)) for text in texts])
        body = "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
        heading = "\n".join(filter(None, [printable(self.title), *self._opening()]))
        return "\n\n".join(part for part in (heading, body, "\n".join(self._footer())) if part)

    def _repr_html_(self) -> str:
        sides = ["right" if self._is_numeric(name) else "left" for name in self._columns]

        def row(tag: str, texts: Sequence[str]) -> str:
            pairs = zip(sides, map(html.escape, texts), strict=True)
            cells = "".join(f'<{tag} style="text-align:{side}">{text}</{tag}>' for side, text in pairs)
            return f"<tr>{cells}</tr>"

        heading = "<br>".join(map(html.escape, filter(None, [printable(self.title), *self._opening()])))
        caption = f"<caption>{heading}</caption>" if heading else ""
        head = row("th", [printable(name) for name in self._columns])
        body = "".join(row("td", texts) for texts in zip(*self.cells().values(), strict=True))
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._footer())
        return f"{PLAIN_TEXT}<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>{notes}</div>"


def _list(values: Sequence[Any] | np.ndarray) -> list[Any]:
    if isinstance(values, np.ndarray) and values.dtype.kind not in "OMm":
        return values.tolist()
    return [plain(value) for value in values]


def _array(values: Sequence[Any] | np.ndarray) -> np.ndarray:
    """One entry for each value. Left to itself, NumPy would unpack tuples and turn [1, "a"] into text."""
    if isinstance(values, np.ndarray):
        return values
    items = _list(values)
    kinds = set(map(type, items))
    if float in kinds and kinds <= {float, int, type(None)}:
        return np.array(items, dtype=float)
    if kinds == {bool} or (kinds == {int} and max(map(abs, items)) < 2**63):
        return np.array(items)
    return np.fromiter(items, dtype=object, count=len(items))


def _for_polars(values: np.ndarray) -> np.ndarray | list[Any]:
    if values.dtype.kind not in "OMm":
        return values
    items = [item if item == item else None for item in _list(values)]
    kinds = set(map(type, items)) - {type(None)}
    if kinds == {int, float}:
        return np.array(items, dtype=float)
    if len(kinds) > 1 or not all(issubclass(kind, _POLARS_SCALARS) for kind in kinds):
        return [None if item is None else str(item) for item in items]
    return items
