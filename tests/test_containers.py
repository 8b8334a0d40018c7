"""The same data in every container and file format, through every public call, give the same answer."""

import json
import shlex

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import thetahat as th
from thetahat.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.MissingDataWarning")
SIZE = 90


def random_columns(seed):
    """As lists, with None in a few rows of most columns."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, SIZE)).round(6)
    columns = {
        "x": x,
        "z": z,
        "time": (np.exp(0.4 * x) * rng.weibull(2, SIZE) + 0.1).round(6),
        "ended": rng.random(SIZE) < 0.7,
        "visits": rng.poisson(np.exp(1 + 0.3 * x)),
        "w": rng.integers(0, 4, SIZE),
        "site": rng.choice(["north", "east", "west"], SIZE),
        "cured": np.where(rng.logistic(size=SIZE) < x, "well", "ill"),
    }
    lists = {name: values.tolist() for name, values in columns.items()}
    for name in lists.keys() - {"z"}:
        for row in np.random.default_rng([seed, *name.encode()]).choice(SIZE, 3):
            lists[name][row] = None
    return lists | {"whole": columns["visits"].tolist()}


def as_numpy(values):
    return np.array(values, dtype=object if any(isinstance(one, str) for one in values) else float)


def as_masked(values):
    """What lies under the mask is a real value of the column, so that it would pass unnoticed."""
    filler = next(one for one in values if one is not None)
    return np.ma.array([filler if one is None else one for one in values], mask=[one is None for one in values])


def shuffled_index(frame):
    return frame.set_axis(np.random.default_rng(0).permutation(len(frame)))


CONTAINERS = {
    "numpy": lambda lists: {name: as_numpy(values) for name, values in lists.items()},
    "masked": lambda lists: {name: as_masked(values) for name, values in lists.items()},
    "pandas": lambda lists: shuffled_index(pd.DataFrame(lists)),
    "nullable": lambda lists: pd.DataFrame({name: pd.array(values) for name, values in lists.items()}),
    "categories": lambda lists: pd.DataFrame(lists).astype({"site": "category", "cured": "category"}),
    "arrow-backed": lambda lists: pa.table(lists).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "arrow dictionaries": lambda lists: pa.table(
        lists | {name: pa.array(lists[name]).dictionary_encode() for name in ("site", "cured")}
    ),
    "dask": lambda lists: dd.from_pandas(pd.DataFrame(lists).astype({"ended": float}), npartitions=3),
}


def table(data, *names):
    if isinstance(data, dict):
        return {name: data[name] for name in names}
    return data.select(names) if isinstance(data, pa.Table | pa.RecordBatch) else data[list(names)]


def lives(data):
    return th.Censored.right(data["time"], data["ended"])


# Each call, and the command that asks the same.
FITS = {
    "fit": (lambda d: th.fit(d["time"], "gamma"), "fit --column time --family gamma"),
    "counts": (
        lambda d: th.fit(d["visits"], "poisson", weights=d["w"]),
        "fit --column visits --family poisson --weights w",
    ),
    "censored": (lambda d: th.fit(lives(d), "weibull", truncation=(0.05, None)), None),
    "flags": (lambda d: th.fit(d["ended"], "bernoulli"), None),
    "two labels": (lambda d: th.fit(d["cured"], "bernoulli"), "fit --column cured --family bernoulli"),
    "labels": (lambda d: th.fit(d["site"], "categorical"), "fit --column site --family categorical"),
    "vectors": (
        lambda d: th.fit(table(d, "x", "z"), "multivariate_normal"),
        "fit --column x,z --family multivariate_normal",
    ),
    "compare": (
        lambda d: th.compare(d["time"], ["gamma", "lognormal"]),
        "compare --column time --family gamma --family lognormal",
    ),
    "groups": (
        lambda d: th.fit_groups(d["time"], "lognormal", d["site"], weights=d["w"]),
        "fit --column time --family lognormal --by site --weights w",
    ),
    "groups of labels": (lambda d: th.fit_groups(d["cured"], "bernoulli", table(d, "site", "ended")), None),
    "regress": (
        lambda d: th.regress("cured ~ x + site", d, "bernoulli", weights="w"),
        "regress 'cured ~ x + site' --family bernoulli --weights w",
    ),
    "lifetimes": (lambda d: th.regress("time ~ x", d, "weibull", event="ended"), None),
    "matrix": (lambda d: th.regress_xy(table(d, "x", "z"), d["visits"], "poisson", offset=d["z"]), None),
}
IN_MEMORY = {
    "predict": lambda d: th.regress("time ~ x + site", d).predict(d),
    "predict by matrix": lambda d: th.regress_xy(table(d, "x", "z"), d["time"]).predict(table(d, "z", "x")),
    "residuals": lambda d: th.regress("time ~ x + site", d).residuals(aligned=True),
    "clusters": lambda d: th.regress("time ~ x", d).robust_se(clusters=d["whole"]),
    "clusters of a sample": lambda d: th.fit(d["time"], "gamma").robust_se(clusters=d["whole"]),
    "density": lambda d: th.dist("poisson", mu=3).logpdf(d["visits"]),
    "tail": lambda d: th.dist("normal", mu=0, sigma=1).sf(d["x"]),
    "loglik": lambda d: th.dist("weibull", shape=2, scale=1).loglik(lives(d)),
    "density of labels": lambda d: th.fit(d["site"], "categorical").distribution.logpdf(d["site"]),
    "density of vectors": lambda d: th.fit(table(d, "x", "z"), "multivariate_normal").distribution.logpdf(
        table(d, "z", "x")
    ),
    "loss": lambda d: th.loss("poisson")(d["whole"], d["z"]),
    "design": lambda d: th.design("y ~ z", d, params={"Intercept": 0, "z": 1, "sigma": 1}).truth[1],
    "estimator": lambda d: th.LikelihoodRegressor("poisson").fit(np.c_[as_numpy(LISTS["z"])], d["whole"]).coef_,
}
LISTS = random_columns(2027)


def essentials(answer):
    """What must agree, as plain values. Columns may go by other names."""
    if isinstance(answer, th.Fit):
        answer = answer.to_dict()
    elif isinstance(answer, th.Table):
        answer = {"rows": answer.to_dicts(), "observations": answer.account.to_dict()}
    if not isinstance(answer, dict) or "observations" not in answer:
        return answer
    rows = answer["observations"]
    rows["missing_by_column"] = sorted(rows["missing_by_column"].values())
    return {key: answer[key] for key in ("observations", "params", "se", "loglik", "n", "rows") if key in answer}


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, str | None):
        assert found == expected
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    ("container", "call"),
    [(one, call) for one in CONTAINERS for call in [*FITS, *(() if one == "dask" else IN_MEMORY)]],
)
def test_every_container_gives_one_answer(container, call):
    ask = FITS[call][0] if call in FITS else IN_MEMORY[call]
    assert_same(essentials(ask(CONTAINERS[container](LISTS))), essentials(ask(LISTS)))


def write_workbook(frame, path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(number, 0, row)


FORMATS = {"csv": pl.DataFrame.write_csv, "parquet": pl.DataFrame.write_parquet, "xlsx": write_workbook}
COMMANDS = {call: line for call, (_, line) in FITS.items() if line} | {
    "censored": "fit --column time --event ended --family weibull --truncate-low 0.05",
    "lifetimes": "regress 'time ~ x' --family weibull --event ended",
}


@pytest.mark.parametrize("call", COMMANDS)
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_file_format_gives_that_answer(suffix, call, tmp_path, capsys):
    lists = LISTS | {"ended": [bool(flag) for flag in LISTS["ended"]]}  # the command takes no blank event
    FORMATS[suffix](pl.DataFrame(lists), path := tmp_path / f"data.{suffix}")
    command, *options = shlex.split(COMMANDS[call])
    status = main([command, str(path), *options, "--json"])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    assert_same(essentials(json.loads(printed.out)), essentials(FITS[call][0](lists)))
