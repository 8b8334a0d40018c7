"""The predict command: a saved regression's predictions for the rows of a file."""

import datetime
from typing import Any

import numpy as np

import thetahat as th
from thetahat.cli.output import Answer, table_record
from thetahat.cli.questions import Asked
from thetahat.cli.regression import predictions
from thetahat.cli.source import Source
from thetahat.errors import DataError
from thetahat.inputs.columns import Meaning
from thetahat.inputs.covariates import FormulaReader
from thetahat.inputs.formulas import offset_factor
from thetahat.io.sheet import Sheet
from thetahat.likelihood.regression.model import RegressionModel


def _times(new: Source[Sheet], name: str, meaning: Meaning) -> Any:
    import pandas as pd

    cells = pd.Series(new.sheet.labels(name))
    try:
        if meaning is Meaning.DURATIONS:
            return pd.to_timedelta(cells)
        return pd.to_datetime(cells, format="ISO8601", utc=meaning is Meaning.MOMENTS and not _lacks_zone(cells))
    except ValueError:
        example = "1 days 12:00:00" if meaning is Meaning.DURATIONS else "2030-12-31 or 2030-12-31T23:00"
        raise DataError(f"Column {name!r} held {meaning} in the fit. Write each as {example}.") from None


def _lacks_zone(cells: Any) -> bool:
    return not cells.dropna().str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)$").all()


def _time_in(levels: list[Any] | None) -> Meaning | None:
    first = levels[0] if levels else None
    if isinstance(first, datetime.datetime):
        return Meaning.MOMENTS if first.tzinfo else Meaning.DATES
    return Meaning.DURATIONS if isinstance(first, datetime.timedelta) else None


def _covariates(read: FormulaReader, new: Source[Sheet]) -> dict[str, Any]:
    """Each column is read as what it was in the fit, whatever its few cells here look like."""
    columns: dict[str, Any] = {}
    for factor in (factor for terms in read.terms for factor in terms.factors.values()):
        kinds = set(map(type, factor.levels or ()))
        for name, is_labelled in factor.sources:
            meaning = _time_in(factor.levels) or read.meanings.get(name)
            if meaning and meaning.is_time:
                columns[name] = _times(new, name, meaning)
            elif kinds - {bool, int, float} or (meaning is Meaning.LABELS and not is_labelled):
                as_written = {str(level): level for level in factor.levels or ()}
                columns[name] = np.fromiter((as_written.get(cell, cell) for cell in new.sheet.labels(name)), object)
            elif is_labelled and kinds != {bool}:
                columns[name] = new.labels(name)
            else:
                columns[name] = new.column(name)
    return columns


def _exposures(new: Source[Sheet], offset: object) -> dict[str, np.ndarray]:
    """The columns that an offset, if it was given as text, is worked out from."""
    if not isinstance(offset, str):
        return {}
    names = [offset] if new.has(offset) else [name for name, _ in offset_factor(offset, new.sheet.names).sources]
    return {name: new.numbers("offset", name) for name in names}


def predict(path: str, new: Source[Sheet], asked: Asked, offset: str | None, trials: str | None) -> Answer:
    fit = th.load(path)
    if not isinstance(fit, th.Fit) or not isinstance(fit.model, RegressionModel):
        raise DataError(f"{path!r} holds no regression to predict from. Write one with 'thetahat regress ... --save'.")
    read: Any = fit.model.setting.read
    if isinstance(read, FormulaReader):
        covariates = _covariates(read, new)
    else:
        covariates = {name: new.sheet.numbers(name) for name in read.headings or read.names}
    if trials is None and isinstance(fitted_trials := read.extras.get("trials"), str) and new.has(fitted_trials):
        trials = fitted_trials
    extras = {"offset": new.numbers("offset", offset, constant=True), "trials": new.numbers("trials", trials, True)}
    exposures = _exposures(new, read.extras.get("offset")) if offset is None else {}
    table = predictions(fit, new, asked, covariates, exposures, **extras)
    return Answer([table], lambda: table_record(table, level=asked.level), table, notes=new.sheet.notes)
