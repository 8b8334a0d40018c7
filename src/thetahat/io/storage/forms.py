"""What all forms share: their version, and checked reading of their fields."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from thetahat import __version__
from thetahat.errors import DataError

FORMAT = 2  # format 1 is the summary that `Fit.to_dict` gives

Form = dict[str, Any]
Wanted = TypeVar("Wanted")


class Damaged(DataError):
    """A part of what is being opened is not as its format says."""


def new_form(kind: str, **fields: Any) -> Form:
    return {"format": FORMAT, "kind": kind, **fields}


def check_format(form: Mapping[str, Any]) -> None:
    if typed(form["format"], int) > FORMAT:
        raise DataError(
            f"This was saved in format {form['format']}, and thetahat {__version__} opens formats up to {FORMAT}. "
            "Upgrade thetahat."
        )
    expect(form["format"] >= 1, "a format from 1 up")


def expect(holds: object, what: str) -> None:
    if not holds:
        raise Damaged(f"expected {what}")


def typed(value: object, kind: type[Wanted]) -> Wanted:
    if not isinstance(value, kind):
        raise Damaged(f"expected {kind.__name__}, and found {type(value).__name__}")
    return value


def texts(values: object) -> tuple[str, ...]:
    listed = tuple(typed(values, list))
    expect(set(map(type, listed)) <= {str}, "a list of text")
    return listed


def numbers(values: Any, *shape: int | None) -> np.ndarray:
    """Contiguous floats of this shape, in which None is any length. JSON's null is NaN, and "inf" is infinite."""
    array = np.asarray(values, dtype=float)
    fits = array.ndim == len(shape) and all(size in (None, own) for size, own in zip(shape, array.shape, strict=True))
    if not fits:
        raise Damaged(f"expected numbers of shape {shape}, and found shape {array.shape}")
    return array if array.flags.carray else array.copy()


def optional_numbers(values: Any, *shape: int | None) -> np.ndarray | None:
    return None if values is None else numbers(values, *shape)


def positions(values: Any, count: int) -> np.ndarray:
    """A vector of whole numbers from 0 up to, but not including, `count`."""
    array = np.asarray(values)
    expect(array.ndim == 1 and (array.dtype.kind in "iu" or not array.size), "a list of whole numbers")
    expect(not array.size or (array.min() >= 0 and array.max() < count), f"positions below {count}")
    return array.astype(np.int64)


def numbers_by_name(values: object) -> dict[str, float]:
    return {typed(name, str): float(value) for name, value in typed(values, dict).items()}


def indexes_form(indexes: Mapping[str, Any]) -> Form:
    """Of pandas indexes, which tell whether a later column is in the order of the fitted rows."""

    def one(index: Any) -> Form:
        if hasattr(index, "step"):
            return {"range": [index.start, index.stop, index.step]}
        return {"labels": index.to_numpy() if index.dtype.kind in "iu" else index.tolist()}

    return {name: one(index) for name, index in indexes.items()}


def indexes_from(form: Form) -> dict[str, Any]:
    if not form:
        return {}
    import pandas as pd

    return {
        name: pd.RangeIndex(*one["range"]) if "range" in one else pd.Index(one["labels"]) for name, one in form.items()
    }
