"""An estimator's data, checked as both thetahat and scikit-learn require."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import _check_sample_weight, validate_data

from thetahat.errors import DataError, refuse_lazy
from thetahat.inputs.containers import as_array, holds_times, is_masked
from thetahat.inputs.pairing import paired


def readable(data: Any, what: str) -> Any:
    """scikit-learn would drop a mask, and read some dates as ticks of their own unit."""
    refuse_lazy(data, f"An estimator's {what}")
    if holds_times(data):
        raise DataError(f"{what} holds dates or durations. Convert them to numbers in a unit of your choice.")
    return as_array(data, what) if is_masked(data) else data


def validated(estimator: Any, *arrays: Any, weights: Any = None, **options: Any) -> Any:
    """X, or X and y. Cross-validation may permute y before it takes subsets, so only whole indexes are compared."""
    given = {name: readable(array, name) for name, array in zip("Xy", arrays, strict=False)}
    paired({**given, "sample_weight": weights}, subsets=True)
    return validate_data(estimator, *given.values(), **options)


def checked_weights(given: Any, X: Any) -> np.ndarray | None:
    given = readable(given, "sample_weight")
    return None if given is None else _check_sample_weight(given, X, dtype=np.float64, ensure_non_negative=True)
