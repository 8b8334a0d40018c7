"""th.load."""

import functools
import importlib
import os
from pathlib import Path
from typing import Any

import numpy as np

import thetahat
from thetahat.aliases import FilePath
from thetahat.errors import DataError
from thetahat.families.twins import is_scipy
from thetahat.fitting.result import Fit
from thetahat.io.storage.forms import Damaged, Form, expect, typed
from thetahat.io.storage.json_file import read_form
from thetahat.io.storage.migration import from_format_1, migrated
from thetahat.io.storage.pickles import Name, Record, read_pickle
from thetahat.io.storage.restore import restored
from thetahat.report.values import printable

_ESTIMATORS = ("LikelihoodClassifier", "LikelihoodDensity", "LikelihoodRegressor")
# What code that takes a form apart raises, when the form is not what it should be.
_SYMPTOMS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError, MemoryError, OSError)


@functools.cache
def _scikit_learn_estimators() -> dict[str, type]:
    from sklearn.utils import all_estimators

    return dict(all_estimators())


def _scipy_distribution(record: Record) -> Any:
    """One of SciPy's own families, if the record is of that."""
    from scipy import stats

    usual: Any = vars(stats).get(record.state.get("name")) if isinstance(record.state, dict) else None
    if not is_scipy(usual) or type(usual).__name__ != record.maker.name:
        return None
    return usual if (usual.a, usual.b) == (record.state.get("a"), record.state.get("b")) else None


class _Reviver:
    """Turns a pickle's records into objects. Unless `trusted`, only those that can be made from plain values."""

    def __init__(self, trusted: bool) -> None:
        self._trusted = trusted
        self._made: dict[Record, Any] = {}
        self.fits: list[Fit] = []

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Record):
            if value not in self._made:
                self._made[value] = self._object(value)
            return self._made[value]
        if isinstance(value, Name):
            is_number_type = value.module == "numpy" and value.name in np.sctypeDict
            return np.sctypeDict[value.name] if is_number_type else self._imported(value)
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            return np.fromiter(map(self, value.flat), object).reshape(value.shape)
        return type(value)(map(self, value)) if isinstance(value, list | tuple | set | frozenset) else value

    def _object(self, record: Record) -> Any:
        package, name = record.maker.module.partition(".")[0], record.maker.name
        if record.maker == Name("thetahat", "_restore"):
            return self._from_form(record.args[0])
        if package == "thetahat" and name in _ESTIMATORS:
            return self._estimator(getattr(thetahat, name), record)
        if package == "thetahat" and (form := migrated(record)):
            return self._from_form(form)
        if package == "scipy" and name in ("rv_continuous_frozen", "rv_discrete_frozen"):
            return self(typed(record.state["dist"], Record))(*self(record.state["args"]), **self(record.state["kwds"]))
        if package == "scipy" and (family := _scipy_distribution(record)):
            return family
        if package == "sklearn" and not self._trusted and name in _scikit_learn_estimators():
            return self._estimator(_scikit_learn_estimators()[name], record)
        return self._foreign(record)

    def _from_form(self, form: Form) -> Any:
        if not self._trusted:  # a fit of th.maximize opens without its function
            form = {key: value for key, value in form.items() if key != "function"}
        made = restored(self(form))
        self.fits += [made] if isinstance(made, Fit) else []
        return made

    def _estimator(self, kind: type, record: Record) -> Any:
        """scikit-learn's convention is that its attributes are all that an estimator has."""
        estimator: Any = object.__new__(kind)
        vars(estimator).update(self(typed(record.state, dict)))
        vars(estimator).pop("_sklearn_version", None)
        return estimator

    def _imported(self, name: Name) -> Any:
        if not self._trusted:
            raise DataError(
                f"This pickle holds {printable(name)}, which cannot be opened without running code. If you trust the "
                "file as you would a program, open it in Python with th.load(path, trusted=True)."
            )
        try:
            return functools.reduce(getattr, name.name.split("."), importlib.import_module(name.module))
        except (ImportError, AttributeError):
            raise DataError(f"This pickle needs {printable(name)}, which cannot be imported here.") from None

    def _foreign(self, record: Record) -> Any:
        """As Python's own unpickler would make it."""
        maker, args = self._imported(record.maker), self(record.args)
        made = self._made[record] = maker.__new__(maker, *args) if record.is_new else maker(*args)
        for item in self(record.items):
            made.append(item)
        for key, item in self(record.entries).items():
            made[key] = item
        if (state := self(record.state)) is None:
            return made
        if hasattr(made, "__setstate__"):
            made.__setstate__(state)
            return made
        attributes, slots = state if isinstance(state, tuple) else (state, None)
        for name, value in {**(attributes or {}), **(slots or {})}.items():
            object.__setattr__(made, name, value)
        return made


def _opened(content: bytes, trusted: bool) -> Any:
    expect(content.strip(), "some content, and it is empty")
    if content.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] in (b"{", b"[") or content[:2] in (b"\xff\xfe", b"\xfe\xff"):
        form = read_form(content)
        made = restored(from_format_1(form) if form["format"] == 1 else form)
        fits = [made] if isinstance(made, Fit) else []
    else:
        reviver = _Reviver(trusted)
        made, fits = reviver(read_pickle(content)), reviver.fits
    for fit in fits:  # a fault must show now, and not at the first question
        fit.to_dict()
    return made


def load(path: FilePath, *, trusted: bool = False) -> Any:
    """Open what this or any earlier release stored, without running code from the file.

    Parameters
    ----------
    path
        A file from `Fit.save`; the JSON of `Fit.to_dict` or --json; or a pickle, or joblib file, of fits, families,
        distributions or estimators, which may be in lists, dicts or scikit-learn's pipelines.
    trusted
        Run whatever else a pickle holds, as `pickle.load` would, such as the function of `th.maximize`.

    Returns
    -------
    Fit
        Or whatever a pickle holds.

    Raises
    ------
    DataError
        If the file is damaged, is of a later format, or could be opened only by running it.

    Examples
    --------
    >>> import thetahat as th
    >>> th.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}).save("line.json")
    >>> th.load("line.json").predict({"x": [6, 7]})
    array([5.8, 6.4])
    """
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"th.load takes the path of a file, not {type(path).__name__}.")
    shown = repr(os.fspath(path))
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise DataError(f"Cannot open {shown}: it is a folder or a device, not a file.")
        content = Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"Cannot open {shown}: {error.strerror or error}.") from None
    try:
        return _opened(content, trusted)
    except (*_SYMPTOMS, RecursionError) as error:
        if isinstance(error, DataError) and not isinstance(error, Damaged):
            raise DataError(f"Cannot open {shown}. {error}") from None
        cause = f"{type(error).__name__}: {error}" if not isinstance(error, Damaged) else str(error)
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else printable(cause[:200])
        raise DataError(f"Cannot open {shown}: it is damaged, or is not a file of thetahat's ({cause}).") from error
