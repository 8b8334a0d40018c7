"""Users' labels, tables, fixed values and priors, for the families with array parameters."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from thetahat.errors import NO_ROWS, DataError, fixed_by_name, some, unknown
from thetahat.families.from_scipy import thawed
from thetahat.families.vectors import (
    SUM_TOLERANCE,
    Dirichlet,
    MultivariateNormal,
    checked_covariance,
    in_order_twice,
    numbers_of,
)
from thetahat.inputs.account import Account, Missing, leaving_out
from thetahat.inputs.columns import VALUES, in_order, numeric, per_row, quoted
from thetahat.inputs.containers import as_array, as_series, column_keys, columns_of, named_row
from thetahat.inputs.labels import declared_levels, read_labels
from thetahat.inputs.pairing import Indexes, paired
from thetahat.kernels import threads
from thetahat.likelihood.components import Constraints, row_blocks
from thetahat.likelihood.priors import checked_prior

_MOST_ROUNDING = 0.05  # in the sum of a row of proportions, however many and however coarse they are
_TALLY_FROM = 100_000  # rows

Groups = Mapping[Any, np.ndarray]  # the components that each key of `fixed` or `prior` stands for


@dataclass(frozen=True)
class Rows:
    """Rows of numbers with their columns' names, or codes (-1 for missing) with the labels that they stand for."""

    x: np.ndarray
    names: list[Any]
    weights: np.ndarray | None
    numbers: np.ndarray | None = None  # of the rows as the user gave them, unless they are all here
    complete: bool = False  # whether x is known to hold nothing missing or infinite
    indexes: Indexes = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> "Rows":
        numbers = rows if self.numbers is None else self.numbers[rows]
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, x=self.x[rows], weights=weights, numbers=numbers)

    def refuse(self, mask: np.ndarray, describe: Callable[[int, int], str]) -> None:
        """Raise for the first row in `mask`. `describe` takes its index and its number for the user."""
        if mask.any():
            index = int(mask.argmax())
            row = index if self.numbers is None else int(self.numbers[index])
            raise DataError(describe(index, row), row=row)

    def _lacking(self) -> list[Missing | None]:
        found = [] if self.weights is None else [Missing.of("weights", np.isnan(self.weights))]
        if self.complete:
            return found
        if self.x.ndim == 1:
            return [Missing.of(VALUES, self.x < 0), *found]
        absent = np.isnan(self.x)
        gaps = dict(zip(self.names, absent.sum(axis=0).tolist(), strict=True))
        return [Missing(absent.any(axis=1), gaps) if absent.any() else None, *found]

    def account(self, also: Missing | None = None) -> Account:
        """Of the rows that count, and of the others. `also` is what other columns lack."""
        left_out = leaving_out(Missing.joined([*self._lacking(), also]), self.weights)
        used = left_out.get("used")
        count = len(self.x if used is None else used)
        n = count if self.weights is None else self.weights[slice(None) if used is None else used].sum()
        return Account(count, {"exact": float(n)}, self.weights is not None, indexes=self.indexes, **left_out)

    def usable(self) -> tuple["Rows", Account]:
        """The rows that count, which may be none, and the account of them all."""
        if (weights := self.weights) is not None:
            self.refuse(
                (weights < 0) | (weights == np.inf),
                lambda i, row: f"Weights must be finite and not negative, but row {row} has {quoted(weights[i])}.",
            )
        account = self.account()
        rows = self if account.used is None else self.take(account.used)
        if not self.complete and (x := rows.x).ndim == 2:
            rows.refuse(
                np.isinf(x).any(axis=1),
                lambda i, row: f"Row {row} is infinite in column {self.names[np.isinf(x[i]).argmax()]}. Remove it.",
            )
        return rows, account


def _rows(x: np.ndarray, names: list[Any], weights: Any, complete: bool, data: Any) -> Rows:
    if x.size == 0:
        raise DataError(NO_ROWS)
    indexes = paired({VALUES: data, "weights": weights})
    weights = None if weights is None else per_row(weights, "weights", len(x))
    return Rows(x, names, weights, complete=complete, indexes=indexes)


def _copy(sources: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> bool:
    """Copy arrays of one shape, and say whether all is finite. Each block is checked while it is in the cache."""
    blocks = list(itertools.product(zip(sources, targets, strict=True), row_blocks(targets[0])))

    def work(first: int, last: int) -> bool:
        finite = True
        for (source, target), block in blocks[first:last]:
            target[block] = source[block]
            finite = finite and bool(np.isfinite(target[block]).all())
        return finite

    return all(threads.share(work, len(blocks), len(targets) * targets[0].size >> 18))


def table_rows(data: Any, weights: Any) -> Rows:
    """An array, a list of rows, a dict of columns, or a pandas, Polars or Arrow frame, as a new array."""
    if (keys := column_keys(data)) is not None:
        names = list(map(str, keys))
        if len(set(names)) < len(names):
            raise DataError("Two columns have the same name. Rename one.")
        given = dict(zip(names, columns_of(data, keys), strict=True))
        columns = [numeric(values, f"Column {name}") for name, values in given.items()]
        if len({len(one) for one in columns}) > 1:
            raise DataError("The columns differ in length.")
        table = np.empty((len(columns), len(columns[0]) if columns else 0))
        complete = table.size > 0 and _copy(columns, list(table))
        return _rows(table.T, names, weights, complete, data)
    array = as_array(data, "The data")
    if array.ndim != 2 and array.size:
        raise DataError(f"The data must be a table with one row an observation, but their shape is {array.shape}.")
    if array.dtype.kind not in "biuf":
        return table_rows(dict(enumerate(array.T)), weights)
    table = np.empty_like(array, dtype=float)
    return _rows(
        table, list(map(str, range(array.shape[-1]))), weights, table.size > 0 and _copy([array], [table]), array
    )


def label_rows(data: Any, weights: Any, categories: Any) -> Rows:
    """Labels as codes. The categories are those given, or else those of the column's type, or else those seen."""
    labels = read_labels(data, categories)
    return _rows(labels.codes, labels.levels, weights, labels.codes.min(initial=0) == 0, data)


def _counted(data: Any) -> tuple[Any, np.ndarray] | None:
    """Labels and how often each occurs, by the column's own library. A label may be listed more than once."""
    if type(data) is np.ndarray and data.ndim == 1 and data.dtype.kind == "i":
        if data.min() < 0 or data.max() > len(data):
            return None
        counts = np.bincount(data)
        return np.flatnonzero(counts), counts[counts > 0]
    if (series := as_series(data)) is None:
        return None
    import narwhals

    labels = series.alias("label")
    table = narwhals.concat(threads.share(lambda first, last: labels[first:last].value_counts(), len(labels)))
    return table["label"].to_native(), table["count"].to_numpy()


def tallied(data: Any, categories: Any) -> tuple[Rows, Account] | None:
    """A long column as a weighted row for each label, and the account of its rows.

    None if there is no quick way to count it, or it has a fault, which `label_rows` then traces to its row.
    """
    with contextlib.suppress(TypeError, NotImplementedError, DataError):
        if len(data) >= _TALLY_FROM and (counted := _counted(data)):
            rows = label_rows(*counted, declared_levels(data) if categories is None else categories)
            n_missing = int(counted[1][rows.x < 0].sum())
            n, gaps = len(data) - n_missing, {VALUES: n_missing} if n_missing else {}
            return rows.usable()[0], Account(n, {"exact": float(n)}, n_missing=n_missing, gaps=gaps)
    return None


def proportions(rows: Rows) -> tuple[np.ndarray, float]:
    """The rows scaled to sum to 1, and the most by which one missed. Only what rounding explains is forgiven."""
    x = rows.x
    if x.shape[1] < 2:
        raise DataError("dirichlet needs two or more columns. For one proportion, use beta.")
    if x.min() <= 0:
        rows.refuse(
            x.min(axis=1) <= 0,
            lambda i, row: (
                f"Values for dirichlet must be positive, but row {row} is {quoted(x[i].min())} in column "
                f"{rows.names[x[i].argmin()]}. Merge that column with another, or leave the row out."
            ),
        )
    sums = x @ np.ones(x.shape[1])
    most = float(max(sums.max() - 1, 1 - sums.min()))
    if most > SUM_TOLERANCE:
        largest = x.max(axis=1)
        decimals = next((d for d in (2, 3, 4) if (np.abs(largest.round(d) - largest) < 1e-7).all()), 5)
        rows.refuse(
            np.abs(sums - 1) > min(x.shape[1] * 0.501 * 10.0**-decimals, _MOST_ROUNDING),
            lambda i, row: (
                f"Each row for dirichlet must sum to 1, but row {row} sums to {sums[i]:.15g}. If the rows are amounts "
                "or percentages, divide each by its sum."
            ),
        )
    return x if most < 1e-15 else x / sums[:, None], most


def vector_groups(name: str, columns: Sequence[str]) -> dict[str, np.ndarray]:
    """The whole vector, and each component by position and by its column's name."""
    keys = [*enumerate(range(len(columns))), *enumerate(columns)]
    return {name: np.arange(len(columns)), **{f"{name}[{key}]": np.array([j]) for j, key in keys}}


def multinormal_groups(columns: Sequence[str], asked: Sequence[Any]) -> Groups:
    """mu, the covariance, its diagonal as "variance", and those single entries of it that are `asked` for."""
    size = len(columns)
    place = np.empty((size, size), dtype=int)
    upper = np.triu_indices(size)
    place[upper] = place.T[upper] = size + np.arange(len(upper[0]))
    groups = {**vector_groups("mu", columns), "covariance": place[upper], "variance": place.diagonal()}
    position = {**{str(j): j for j in range(size)}, **{name: j for j, name in enumerate(columns)}}
    for key in map(str, asked):
        for name, i in position.items():
            if key.startswith(start := f"covariance[{name},") and key.endswith("]"):
                rest = key[len(start) : -1]
                if (j := position.get(rest, position.get(rest.strip()))) is not None:
                    groups[key] = place[i, j : j + 1]
    return groups


def _components(family: str, key: Any, groups: Groups) -> np.ndarray:
    if key not in groups:
        raise unknown("category" if family == "categorical" else f"{family} parameter", key, groups)
    return groups[key]


def _fixed(family: str, fixed: Any, groups: Groups, columns: Sequence[str]) -> dict[int, float]:
    held: dict[int, float] = {}
    for key, value in fixed_by_name(fixed).items():
        if key == "covariance":
            value = in_order_twice(value, columns)
        elif row := named_row(value):
            value = [one for (one,) in in_order(row, columns, "the data").values()]
        indices, values = _components(family, key, groups), numbers_of(value, f"fixed {key}")
        if family == "multivariate_normal" and key == "covariance":
            size = len(groups["mu"])
            values = checked_covariance(value, size)[np.triu_indices(size)]
        if values.shape not in ((), indices.shape):
            raise DataError(f"fixed {key} needs {len(indices)} value(s), but its shape is {values.shape}.")
        for j, one in zip(indices.tolist(), np.broadcast_to(values, indices.shape).tolist(), strict=True):
            if held.setdefault(j, one) != one:
                raise DataError(f"fixed {key} contradicts another fixed value.")
    return held


def constraints(
    family: str,
    fixed: Any,
    prior: Any,
    groups: Groups,
    whole: tuple[str, np.ndarray] | None,
    columns: Sequence[str] = (),
) -> Constraints:
    """`fixed` and `prior` by component. A lone prior is for `whole`, a key and its components."""
    held = {} if fixed is None else _fixed(family, fixed, groups, columns)
    if prior is None or isinstance(prior, Mapping):
        given = [(str(key), _components(family, key, groups), one) for key, one in (prior or {}).items()]
    elif whole is None:
        raise DataError("Say which parameter the prior is for: prior={name: ...}, from mu, covariance.")
    else:
        given = [(*whole, prior)]
    priors = {}
    for key, indices, stated in given:
        one, free = thawed(stated), indices[[j not in held for j in indices.tolist()]]
        if not len(free):
            raise DataError(f"{key} is fixed, so it cannot have a prior too.")
        if isinstance(one, MultivariateNormal) or (isinstance(one, Dirichlet) and family == "categorical"):
            if (size := len(next(iter(one.params.values())))) != len(indices):
                raise DataError(f"The prior of {key} is for {size} values, but there are {len(indices)}.")
            if list(one.columns) != list(columns) and sorted(one.columns) == sorted(columns):
                raise DataError(f"The prior of {key} must list its values in this order: {some(columns)}.")
            free = indices
        else:
            one = checked_prior(key, one)
        priors[key] = free, one
    return Constraints(held, priors)
