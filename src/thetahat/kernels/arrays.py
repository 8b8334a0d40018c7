"""Run formulas on arrays with no compiler: the back end for small jobs and for functions Numba lacks."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.kernels.source import CALLS, TEMPLATES, Listing, indent, lower
from thetahat.symbolic.expr import Expr, Op


def _where(condition: Any, a: Any, b: Any) -> Any:
    if isinstance(condition, np.ndarray):
        return np.where(condition, a, b)
    chosen = a if condition else b
    return np.float64(chosen) if type(chosen) is float else chosen  # a Python float would raise on 1/0


NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("atan", "cos", "exp", "expm1", "floor", "log", "log1p", "sin", "sqrt")},
    "where": _where,
    "pow": np.power,
}


@functools.cache
def entry(*index: int) -> Op:
    """The operation that picks one result from an array operation that computes several at once."""
    return Op(f"entry{index}", array=operator.itemgetter(index))


class ArrayProgram:
    """Formulas as one function of arrays, in the order of `names`.

    `library` maps operation names to an array library's functions. It must cover the calls in TEMPLATES.
    """

    def __init__(
        self, formulas: Sequence[Expr], names: Sequence[str], library: Mapping[str, Callable[..., Any]] = NUMPY
    ) -> None:
        arguments = {name: f"a{i}" for i, name in enumerate(names)}
        listing = Listing(lower(formulas, frozenset(library)), arguments, frozenset())
        body = [*listing.once, f"return ({', '.join(listing.results)},)"]
        source = f"def run({', '.join(arguments.values())}):\n    {indent(body, 1)}"
        scope: dict[str, Any] = {name: call for name, call in library.items() if name in TEMPLATES}
        scope |= {f"f{i}": library.get(op.name, op.array) for i, op in enumerate(listing.calls)}
        scope |= {"inf": math.inf, "nan": math.nan}
        exec(source, scope)
        self.run: Callable[..., tuple[Any, ...]] = scope["run"]
        self.operations = source.count("(")
        self.instructions = self.operations + 20 * sum(map(source.count, CALLS))
        self.compilable = all(op.definition or op.name in library for op in listing.calls)

    def on_rows(self, table: np.ndarray, *shared: Any) -> np.ndarray:
        """A row of results for each row of arguments. `shared` are the last arguments, the same for all rows."""
        with np.errstate(all="ignore"):
            if len(table) == 1:  # scalars are quicker than arrays of one
                return np.array([self.run(*table[0], *shared)], dtype=float)
            columns = self.run(*table.T, *shared)
        out = np.empty((len(table), len(columns)))
        for j, column in enumerate(columns):
            out[:, j] = column
        return out

    def seconds(self, rows: float) -> float:
        """A rough cost of one run, for deciding when to compile."""
        return self.operations * (4e-7 + 1e-9 * rows)
