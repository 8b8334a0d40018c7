"""Single values as people read them, and as strict JSON holds them."""

import datetime
import decimal
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

# Control characters, line separators, and the marks that reorder text on a terminal.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """`value` as one line of text, with whatever a terminal would act on spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], str(value))


def number(value: float | None, digits: int = 6) -> str:
    """`value` to `digits` significant digits, but with its whole integer part. None and NaN are blank."""
    if value is None or value != value:
        return ""
    if isinstance(value, int | np.integer):
        return str(int(value))
    if 1 <= abs(value) < 1e15:
        digits = max(digits, len(f"{abs(value):.0f}"))
    return f"{value + 0.0:.{digits}g}"  # adding zero drops the sign of -0.0


def estimate(value: float | None, se: float | None) -> str:
    """`value` to six significant digits, or as many more as reach the second digit of its standard error."""
    if value is None or se is None or not (0 < se < math.inf and 0 < abs(value) < math.inf):
        return number(value)
    needed = math.floor(math.log10(abs(value))) - math.floor(math.log10(se)) + 2
    return number(value, min(max(needed, 6), 17))


def plain(value: Any) -> Any:
    """The Python scalar for a NumPy scalar; any other value as it is."""
    if isinstance(value, np.datetime64 | np.timedelta64) and np.datetime_data(value.dtype)[0] == "ns":
        value = value.astype(f"{value.dtype.kind}8[us]")  # at finer units, item() gives a bare integer
    return value.item() if isinstance(value, np.generic) else value


def jsonable(obj: Any) -> Any:
    """`obj` in the types of strict JSON: NaN becomes null, infinities "inf" and "-inf", and keys strings."""
    obj = plain(obj)
    if obj is None or isinstance(obj, bool | int | str):
        return obj
    if isinstance(obj, float | decimal.Decimal | np.floating):
        value = float(obj)
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(obj, Mapping):
        return {str(jsonable(key)): jsonable(value) for key, value in obj.items()}
    if isinstance(obj, np.ndarray) and obj.ndim == 0:
        return jsonable(obj[()])
    if isinstance(obj, list | tuple | np.ndarray):
        return [jsonable(item) for item in obj]
    if isinstance(obj, datetime.date | datetime.time):
        return obj.isoformat() if obj == obj else None  # pandas' NaT is a date that differs from itself
    return str(obj)


def rounded(value: float, spread: float) -> str:
    """`value` for a sentence: to the second digit of `spread`, with its thousands set apart."""
    if not (0 < spread < math.inf and 0 < abs(value) < math.inf):
        return number(value, 4)
    place = math.floor(math.log10(spread)) - 1
    digits = min(max(math.floor(math.log10(abs(value))) - place + 1, 2), 17)
    if 1e-4 <= abs(value) < 1e15:
        return f"{float(f'{value:.{digits}g}'):,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return f"{value:.{digits}g}"
