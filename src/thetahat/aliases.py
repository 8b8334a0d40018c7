"""The types of what users pass to the public calls. Other libraries are described here, not imported."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike


class FrameLike(Protocol):
    """Columns by name: a pandas, Polars, Arrow or Dask frame, or a dict."""

    def __getitem__(self, name: str, /) -> Any: ...


class SparseMatrix(Protocol):
    """One of SciPy's."""

    def tocsr(self) -> Any: ...


class Array(Protocol):
    """A NumPy, PyTorch or JAX array."""

    @property
    def shape(self) -> Any: ...


class DistributionLike(Protocol):
    """The result of `th.dist`, or a frozen SciPy distribution."""

    def rvs(self) -> Any: ...


class ScipyGenerator(Protocol):
    """A SciPy distribution that is not frozen, such as `scipy.stats.rice`."""

    def freeze(self) -> Any: ...


class ScipyCensored(Protocol):
    """`scipy.stats.CensoredData`."""

    def num_censored(self) -> int: ...


class SympyExpression(Protocol):
    """A formula in SymPy's symbols."""

    @property
    def free_symbols(self) -> Any: ...


class Executor(Protocol):
    """A `concurrent.futures` executor, or a Dask client."""

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Any: ...


# A list, an array, or a pandas, Polars, Arrow or Dask column; or one value, where that can stand for every row.
Column: TypeAlias = ArrayLike | Iterable[object]
MatrixLike: TypeAlias = ArrayLike | FrameLike | SparseMatrix
Limits: TypeAlias = tuple[Column | None, Column | None]  # low and high; None leaves a side open
Fixed: TypeAlias = Mapping[Any, ArrayLike]  # by a parameter's name or, for categorical, by label
Prior: TypeAlias = DistributionLike | Mapping[Any, DistributionLike]
Quantity: TypeAlias = str | Callable[..., Any]  # a formula in the parameters, or a function of them
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None
Size: TypeAlias = int | tuple[int, ...] | None
FilePath: TypeAlias = str | os.PathLike[str]
Numbers: TypeAlias = float | np.ndarray  # a number for a number, and an array for an array
