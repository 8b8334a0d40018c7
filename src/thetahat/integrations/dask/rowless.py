"""What a model says when asked for rows that are spread over partitions."""

from typing import Any, NoReturn

from thetahat.errors import DataError
from thetahat.likelihood.model import Model

_WAY_FORWARD = "If the rows fit in memory, call .compute() on them first; if not, fit a sample of them for this."


class NeedsRows(DataError, AttributeError):
    """Also an AttributeError, so that code which looks for a model's rows finds that it has none."""


def cannot(what: str) -> NeedsRows:
    return NeedsRows(f"{what} needs the rows themselves, and a fit of Dask data gathers only sums. {_WAY_FORWARD}")


def unpickled(*_: Any) -> NoReturn:
    raise DataError("This needs another pass over the data, and a pickled fit of Dask data keeps none. Fit again.")


class Rowless(Model):
    """Comes first among a model's bases."""

    @property
    def rows(self) -> int:
        return 1 << 40  # a pass is dear whatever its size, so intervals are Wald unless a profile is asked for

    @property
    def sample(self) -> Any:
        raise cannot("This")

    def require_rows(self, what: str) -> None:
        raise cannot(what)

    def scores(self, *_: Any) -> NoReturn:
        raise cannot("A robust standard error")

    def observed(self, *_: Any) -> NoReturn:
        raise cannot("A test of fit")

    def simulations(self, *_: Any) -> NoReturn:
        raise cannot("A bootstrap or other simulation")

    def resamples(self, *_: Any) -> NoReturn:
        raise cannot("A bootstrap")

    def tangent(self, *_: Any) -> None:
        return None

    def row_law(self, *_: Any) -> None:
        return None
