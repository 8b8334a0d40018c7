"""A form as strict JSON. A value that JSON lacks, such as a date among a factor's levels, is {"$type", "value"}."""

import datetime
import decimal
import hashlib
import json
import math
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from thetahat import __version__
from thetahat.aliases import FilePath
from thetahat.errors import DataError
from thetahat.fitting.result import Fit
from thetahat.io.storage.describe import fit_form, has_rows
from thetahat.io.storage.forms import Damaged, Form, check_format, typed
from thetahat.report.files import write_text
from thetahat.report.values import plain

_TYPE = "$type"
_BULKY = ("rows", "cov", "cov_root", "cov_of_means", "scatter")  # fields that are worth turning to text only once


def _pandas(name: str) -> Callable[[Any], Any]:
    def make(parts: list[Any]) -> Any:
        import pandas as pd

        return getattr(pd, name)(*parts)

    return make


# By the name of a type: its value in JSON's own types, and the way back.
_TYPES: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (str, float),
    "tuple": (list, tuple),
    "bytes": (bytes.hex, bytes.fromhex),
    "Decimal": (str, lambda text: decimal.Decimal(typed(text, str))),
    "UUID": (str, uuid.UUID),
    "date": (datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time.isoformat, datetime.time.fromisoformat),
    "datetime": (datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "timedelta": (lambda span: [span.days, span.seconds, span.microseconds], lambda parts: datetime.timedelta(*parts)),
    "Timestamp": (lambda moment: [moment.isoformat()], _pandas("Timestamp")),
    "Timedelta": (lambda span: [span.isoformat()], _pandas("Timedelta")),
    "Period": (lambda period: [str(period), period.freqstr], _pandas("Period")),
    "Interval": (lambda interval: [interval.left, interval.right, interval.closed], _pandas("Interval")),
}


def _listed(array: np.ndarray) -> list[Any]:
    """In an array, NaN is null and an infinity is text."""
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return array.tolist()
    objects = array.astype(object)
    objects[np.isnan(array)], objects[array == np.inf], objects[array == -np.inf] = None, "inf", "-inf"
    return objects.tolist()


def _encoded(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _listed(value)
    value = plain(value)
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, list):
        return [_encoded(item) for item in value]
    if isinstance(value, dict):
        return {key: _encoded(item) for key, item in value.items()}
    if (name := type(value).__name__) not in _TYPES:
        raise DataError(
            f"JSON cannot hold {repr(value)[:100]}, of the class {name}, which is part of this fit. Pickle the fit "
            "instead or, if that is a label, fit with text in its place."
        )
    return {_TYPE: name, "value": _encoded(_TYPES[name][0](value))}


def _decoded(fields: dict[str, Any]) -> Any:
    return _TYPES[fields[_TYPE]][1](fields["value"]) if fields.keys() == {_TYPE, "value"} else fields


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True, allow_nan=False)


def _checksum(compact_fields: dict[str, str]) -> str:
    """That of the whole as compact JSON, so it does not depend on spaces or on the order of keys."""
    text = ",".join(f"{json.dumps(key)}:{value}" for key, value in sorted(compact_fields.items()))
    return hashlib.sha256(f"{{{text}}}".encode()).hexdigest()


def json_text(fit: Fit, data: bool) -> str:
    """One field a line."""
    if data and not has_rows(fit):
        fit.model.require_rows("Saving with data=True")
        raise DataError("X has been changed since the fit, which holds no copy of it. Fit again, or pass X.copy().")
    if data and fit.model.kind == "function":
        raise DataError("A function cannot be saved, so a fit of th.maximize has no data to keep. Leave out data=True.")
    fields = _encoded(fit_form(fit, with_rows=data, keep_answers=not data)) | {"thetahat": __version__}
    compact = {key: _compact(value) for key, value in fields.items()}
    shown = {key: compact[key] if key in _BULKY else json.dumps(value) for key, value in fields.items()}
    shown["checksum"] = json.dumps(_checksum(compact))
    lines = (f" {json.dumps(key)}: {text}" for key, text in shown.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def save(fit: Fit, path: FilePath, data: bool) -> None:
    if not isinstance(data, bool | np.bool_):
        raise DataError("data is True, to keep the rows that were fitted, or False.")
    write_text(path, json_text(fit, bool(data)))


def read_form(content: bytes) -> Form:
    fields = typed(json.loads(content), dict)
    if "format" not in fields:
        raise DataError("This JSON is not a saved fit, since it has no format. Write one with fit.save or --save.")
    check_format(fields)
    stated = fields.pop("checksum", None)
    if stated and stated != _checksum({key: _compact(value) for key, value in fields.items()}):
        raise Damaged("its checksum shows that it has changed since it was saved")
    if b"$" not in content:
        return fields
    form = json.loads(content, object_hook=_decoded)
    form.pop("checksum", None)
    return form
