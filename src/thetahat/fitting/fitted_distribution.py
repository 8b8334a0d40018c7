"""A distribution that remembers the rows and the labels that it describes, and reads its arguments by them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thetahat.aliases import Column, Numbers
from thetahat.errors import DataError
from thetahat.families.distribution import Distribution
from thetahat.inputs.account import Account
from thetahat.inputs.columns import Censored, Observations, is_scipy_censored, numbers_in, only_column, refuse_unordered
from thetahat.inputs.containers import as_objects, column_keys
from thetahat.inputs.pairing import Indexes, paired


@dataclass(frozen=True, eq=False, repr=False)
class FittedDistribution(Distribution):
    """Its parameters may differ by row. `indexes` are those of the rows, and `labels` what 0 and 1 stand for."""

    indexes: Indexes = field(default_factory=dict)
    labels: tuple[Any, ...] = ()

    @property
    def _shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*map(np.shape, self.params.values()))

    def _by_row(self, values: Any, what: str) -> Any:
        """Values that go with the rows. Beside those, a frame of one column is that column."""
        if not self._shape:
            return values
        refuse_unordered(values, "a distribution for each row")
        paired({what: values}, self.indexes)
        return only_column(values, what) if column_keys(values) else values

    def _check_length(self, array: np.ndarray, what: str) -> None:
        if self._shape and array.ndim and len({1, array.shape[-1], self._shape[-1]}) > 2:
            raise DataError(
                f"There is a distribution for each of {self._shape[-1]} rows, but {what} has {array.shape[-1]} values. "
                f"Give one value, or one for each row; aligned=True keeps the rows that a fit left out."
            )

    def _outcomes(self, x: Any) -> Any:
        """The labels of a bernoulli response as 0 and 1. Anything else is taken for 0 and 1 already."""
        given, is_missing = as_objects(x, "x")
        seen = set(given[~is_missing].tolist())
        if not seen <= set(self.labels) or any(isinstance(value, bool | np.bool_) for value in seen):
            return x
        other, event = self.labels
        if seen <= {0, 1} and any(value != (value == event) for value in seen):
            raise DataError(
                f"The event is {event!r}, as against {other!r}, so a 0 or a 1 could be a label or an outcome. Give "
                f"True for the event and False for the other, as in x == {event!r}."
            )
        outcomes = np.full(given.shape, np.nan)
        outcomes[~is_missing] = given[~is_missing] == event
        return outcomes

    def _points(self, x: Any) -> np.ndarray:
        x = self._by_row(x, "x")
        points = super()._points(self._outcomes(x) if self.labels not in ((), (0, 1)) else x)
        self._check_length(points, "x")
        return points

    def loglik(self, x: Observations) -> float:
        x = self._by_row(x, "x")
        is_unknown = np.isnan(sum(self.params.values()))
        if isinstance(x, Censored):
            self._check_length(x.lower, "x")
            x = Censored(np.where(is_unknown, np.nan, x.lower), np.where(is_unknown, np.nan, x.upper))
        elif not is_scipy_censored(x):
            is_upright = self._shape and np.shape(x) == (*self._shape, 1)  # it would be crossed with the rows
            x = np.where(is_unknown, np.nan, self._points(np.ravel(x) if is_upright else x))
        return Distribution(self.family, self.params).loglik(x)

    def ppf(self, q: Column) -> Numbers:
        q = numbers_in(self._by_row(q, "q"), "q")
        self._check_length(q, "q")
        return super().ppf(q)


def of_sample(distribution: Any, account: Account | None) -> Any:
    """The distribution that was fitted to a sample, which may have two labels, or trials that differ by row."""
    if account is None or not isinstance(distribution, Distribution):
        return distribution
    if not (account.labels or np.ndim(distribution.params.get("trials", 1))):
        return distribution
    return FittedDistribution(distribution.family, distribution.params, account.used_indexes, account.labels)
