"""th.fit_groups for a Dask column: the rows are shuffled by key, and each worker fits whole groups."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd

from thetahat.errors import NOTHING_TO_FIT, ROW, DataError, is_lazy
from thetahat.families import vector_name
from thetahat.fitting import groups
from thetahat.fitting.fit import is_binary, single_number_family
from thetahat.inputs.account import Account, Missing
from thetahat.inputs.checks import announce, fixed_values
from thetahat.inputs.columns import Censored
from thetahat.inputs.keys import factorise
from thetahat.inputs.labels import declared_levels
from thetahat.integrations.dask.partitions import Partition, Partitions
from thetahat.integrations.dask.rowless import cannot
from thetahat.integrations.dask.samples import as_outcomes, usable
from thetahat.likelihood.priors import checked_priors
from thetahat.report.table import Table

MOST_ROWS = 50_000_000  # in one group, which one worker holds


def _survey(part: Partition) -> tuple[np.ndarray, np.ndarray, Account, list[str]]:
    """The keys, the rows that count for each, the account of them all, and the columns that the rows need."""
    codes, keys = factorise(part.values["by"], len(part))
    sample, rows, account = usable(part.values, Missing.of("by", codes < 0))
    return keys, np.bincount(codes[rows], minlength=len(keys)), account, ["upper"] * (sample.upper is not None)


def _frame(places: Mapping[int, np.ndarray], names: list[str], part: Partition) -> pd.DataFrame:
    codes = factorise(part.values["by"], len(part))[0]
    sample, rows, _ = usable(part.values, Missing.of("by", codes < 0))
    low, high = sample.window or (None, None)
    upper = sample.x if sample.upper is None else sample.upper
    columns: dict[str, Any] = {"x": sample.x, "upper": upper, "weights": sample.weights, "trials": sample.trials}
    columns |= {"low": low, "high": high, "group": places[part.start][codes[rows]], "row": rows + part.start}
    return pd.DataFrame({name: columns[name] for name in names})


def _restated(message: str, rows: np.ndarray) -> str:
    """With any row's number in the whole data."""
    found = ROW.search(message)
    return str(DataError(message, int(found[2])).renumbered(rows.__getitem__)) if found else message


def _fit_share(frame: pd.DataFrame, family: Any, given: dict[str, Any], options: dict[str, Any]) -> list[Any]:
    if not len(frame):
        return []
    order = frame["row"].to_numpy().argsort(kind="stable")  # which merges the runs that the shuffle leaves
    own = given | {name: frame[name].to_numpy()[order] for name in frame.columns}
    x = Censored(own["x"], own["upper"]) if "upper" in own else own["x"]
    truncation = None if own["low"] is None and own["high"] is None else (own["low"], own["high"])
    columns = {"weights": own["weights"], "trials": own["trials"], "truncation": truncation}
    table = groups.fit_groups(x, family, by=own["group"], **columns, **options)
    reasons = [_restated(reason, own["row"]) for reason in table["reason"]]
    return [{name: np.asarray(table[name]) for name in table.columns} | {"reason": np.array(reasons, dtype=object)}]


def _known_levels(by: Any) -> list[Any] | None:
    """The categories of a column of keys, if Dask knows them without reading it."""
    from dask.dataframe.utils import UNKNOWN_CATEGORIES

    levels = declared_levels(by)
    return None if levels is None or UNKNOWN_CATEGORIES in levels else levels


def _key_columns(by: Any) -> list[Any]:
    if isinstance(by, list | tuple) and all(map(is_lazy, by)):
        return list(by)
    is_frame = hasattr(type(by), "columns") and getattr(by, "ndim", 1) == 2
    return [by[name] for name in by] if is_frame or isinstance(by, Mapping) else [by]


def _united(keys: list[np.ndarray], by: Any) -> tuple[list[np.ndarray], np.ndarray]:
    """The number of each partition's keys among them all, and all of them."""
    seen = [one for one in keys if len(one)]
    if not seen:
        raise DataError(NOTHING_TO_FIT)
    every = np.concatenate(seen, dtype=None if len({one.dtype for one in seen}) == 1 else object)
    orders = [_known_levels(column) for column in _key_columns(by)]
    parts = [every] if len(orders) == 1 else zip(*every, strict=True)
    columns = (pd.Categorical(part, order) if order else part for part, order in zip(parts, orders, strict=True))
    codes, distinct = factorise(dict(enumerate(columns)), len(every))
    return np.split(codes, np.cumsum([len(one) for one in keys])[:-1]), distinct


def fit_groups(x: Any, family: Any, by: Any, columns: dict[str, Any], options: dict[str, Any]) -> Table:
    import dask.dataframe as dd

    if name := vector_name(family):
        raise cannot(f"A {name} fit for each group")
    if single := single_number_family(family):  # refuse bad options before reading anything
        checked_priors(single, options["prior"], fixed_values(single, options["fixed"]))
    x, labels = as_outcomes(x, options["categories"]) if is_binary(family) else (x, ())
    options = {**options, "categories": None}
    partitions = Partitions(x=x, by=by, **columns)
    found = partitions.survey(_survey)
    keys_of, counts_of, accounts, needs = zip(*found.values(), strict=True)
    places, keys = _united(list(keys_of), by)
    counts = np.bincount(np.concatenate(places), np.concatenate(counts_of), len(keys))
    if not counts.any():
        raise DataError(NOTHING_TO_FIT)
    if counts.max() > MOST_ROWS:
        raise DataError(
            f"Group {keys[counts.argmax()]!r} has {counts.max():,.0f} rows, and the limit for one group is "
            f"{MOST_ROWS:,}. Select its rows and pass them to th.fit, which has no limit."
        )
    account = replace(sum(accounts, Account()), labels=labels)
    announce(account)
    template = partitions.template
    low, high = template["truncation"] or (None, None)
    extras = {"weights": template["weights"], "trials": template["trials"], "low": low, "high": high}
    given = {name: value for name, value in extras.items() if value is None or np.isscalar(value)}
    names = ["x", *["upper"] * any(needs), *(name for name in extras if name not in given)]
    meta = pd.DataFrame({name: np.empty(0) for name in names} | dict.fromkeys(("group", "row"), np.empty(0, np.int64)))
    by_start = dict(zip(partitions.starts[list(found)].tolist(), places, strict=True))
    tasks = partitions.tasks(functools.partial(_frame, by_start, list(meta.columns)), found)
    shares = dd.from_delayed(list(tasks), meta=meta, verify_meta=False).shuffle("group", ignore_index=True)
    work = dask.delayed(functools.partial(_fit_share, family=family, given=given, options=options))
    results = groups.Results(keys)
    for (table,) in filter(None, dask.delayed(list)([work(share) for share in shares.to_delayed()]).compute()):
        results.merge(table)
    return results.table(getattr(single or family, "name", family), account)
