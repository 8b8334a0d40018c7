"""A check that an array which belongs to the user, and was not copied, is still what was fitted."""

from __future__ import annotations

from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.kernels import threads
from thetahat.kernels.blas import one_thread, over_rows
from thetahat.likelihood.regression.matrix import BLOCK_CELLS

_PROBE = 0.5 + np.arange(1, BLOCK_CELLS // 16 + 1) ** 2 * 0.6180339887498949 % 1


class Fingerprint:
    """For each block of rows and each column, a sum with uneven weights. One reading also finds what is not finite."""

    def __init__(self, array: np.ndarray, intact: bool = True) -> None:
        self._array, self._intact = array, intact
        by_column = array.dtype == np.float64 and array.strides[0] == 8  # read in place, and best in long runs
        self._step = min(max((4 if by_column else 1) * BLOCK_CELLS // array.shape[1], 64), len(_PROBE))
        self._sums, self.suspects = self._read()  # every value outside the suspect blocks of rows is finite

    def __reduce__(self) -> tuple[Any, ...]:
        return Fingerprint, (self._array, self._matches())  # another machine may round the sums differently

    def _read(self) -> tuple[np.ndarray, list[slice]]:
        array, step = self._array, self._step
        sums = np.empty((-(-len(array) // step), array.shape[1]))
        suspects: list[slice] = []

        def read(first: int, last: int) -> None:
            with np.errstate(all="ignore"):
                for i in range(first, last):
                    block = array[i * step : (i + 1) * step]
                    sums[i] = over_rows(probe := _PROBE[None, : len(block)], block)
                    if not np.isfinite(sums[i]).all():  # a missing value would hide changes beside it
                        suspects.append(slice(i * step, (i + 1) * step))
                        sums[i] = over_rows(probe, np.nan_to_num(block, posinf=0, neginf=0))

        with one_thread():
            threads.share(read, len(sums), array.size // (2 * BLOCK_CELLS))
        return sums, sorted(suspects, key=lambda rows: rows.start)

    def _matches(self) -> bool:
        return self._intact and np.array_equal(self._read()[0], self._sums, equal_nan=True)

    def check(self) -> None:
        if not self._matches():
            raise DataError("X has been changed since the fit, which holds no copy of it. Fit again, or pass X.copy().")
