"""The options that several commands share, in groups. A command that takes a group gets each field as an option."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from thetahat.io.options import Reading


def option(metavar: str | None, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False, **settings)


def group(panel: str) -> Callable[..., Any]:
    """`option`, for one heading of the help."""
    return functools.partial(option, rich_help_panel=panel)


_file, data, model, _own, ask, out = map(
    group, ("Reading the file", "Data", "Model", "A density of your own", "Questions", "Output")
)
Many = list[str] | None
File = Annotated[str, typer.Argument(metavar="FILE", help="CSV, TSV, Excel, Parquet, JSON Lines; - is standard input.")]
Family = Annotated[str | None, model("NAME", "One of 'thetahat families', or scipy.NAME.", "--family", "-f")]
Column = Annotated[Many, data("NAME", "Needed if there are several. Repeat for a vector family.", "--column", "-c")]
Seed = Annotated[int, ask("N", "For the random numbers; 0 by default.", min=0)]
Level = Annotated[str, ask("P", "Of the intervals; 0.95 by default.")]


@dataclass
class FileOptions:
    separator: Annotated[str | None, _file("CHAR", "Between fields, or 'tab' or 'space'.")] = None
    decimal: Annotated[str | None, _file("MARK", "The decimal mark: '.' or ','.")] = None
    encoding: Annotated[str | None, _file("NAME", "Such as cp1251.")] = None
    comment: Annotated[str | None, _file("MARK", "How a comment begins, such as '#', or 'none'.")] = None
    sheet: Annotated[str | None, _file("NAME", "A workbook's sheet, by name or number.")] = None
    header_row: Annotated[int | None, _file("N", "The row of names; 0 if there is none.", min=0)] = None
    last_row: Annotated[int | None, _file("N", "The last row of data.")] = None
    missing: Annotated[Many, _file("VALUE", "Another code for a missing value. Repeatable.")] = None
    ignore_marks: Annotated[str, _file("MARKS", "Marks after numbers that do not matter, such as '*'.")] = ""
    stream: Annotated[bool, _file(None, "Read in blocks, as for a large file or a quoted glob.", "--stream")] = False
    scheduler: Annotated[str | None, _file("ADDRESS", "Stream on the workers of this Dask scheduler.")] = None

    def reading(self, labels: Sequence[str] = ()) -> Reading:
        """These options for the reader, with any `labels` that are known to be values in the file."""
        shared = {name: value for name, value in vars(self).items() if name not in ("stream", "scheduler")}
        shared["missing"] = self.missing or ()
        return Reading(**shared, labels=labels)


@dataclass
class Observed:
    """How the values were observed."""

    event: Annotated[Many, data("COLUMN", "Yes or 1 if the life ended. Or COLUMN=LABEL. Repeatable.")] = None
    censored: Annotated[Many, data("COLUMN", "The opposite of --event.")] = None
    detected: Annotated[Many, data("COLUMN", "No or 0 if the value is a limit of detection.")] = None
    blank: Annotated[str | None, data("ANSWER", "What an empty cell in those three means: yes, no or missing.")] = None
    lower: Annotated[str | None, data("COLUMN", "With --upper: each value's bounds. Empty is an open end.")] = None
    upper: Annotated[str | None, data("COLUMN", "See --lower.")] = None
    truncate_low: Annotated[str | None, data("VALUE", "Nothing less could be seen: a number or a column.")] = None
    truncate_high: Annotated[str | None, data("VALUE", "Nothing greater could be seen.")] = None
    weights: Annotated[str | None, data("COLUMN", "How many times each row occurred.")] = None
    trials: Annotated[str | None, data("VALUE", "Attempts behind each count: a number or a column.")] = None


@dataclass
class Known:
    """What is known of the parameters beforehand."""

    fixed: Annotated[Many, model("NAME=VALUE", "A known parameter. Repeatable.")] = None
    prior: Annotated[Many, model("NAME=DIST", "Such as 'p=beta(2, 2)'. Repeatable.")] = None


@dataclass
class OwnDensity:
    density: Annotated[str | None, _own("FORMULA", "In x and the parameters, in place of --family.")] = None
    log_density: Annotated[str | None, _own("FORMULA", "The same, as a logarithm.")] = None
    param: Annotated[Many, _own("NAME=RANGE", "positive, real, unit or LOW,HIGH. One for each parameter.")] = None
    support: Annotated[str | None, _own("LOW,HIGH", "Such as 0,inf. An end may name a parameter.")] = None
    discrete: Annotated[bool, _own(None, "x is a whole number.", "--discrete")] = False
    normalize: Annotated[bool, _own(None, "Divide the density by its integral.", "--normalize")] = False


@dataclass
class Questions:
    quantile: Annotated[Many, ask("P,...", "Such as 0.99 or 99%; 0.1 is the B10 life.", "--quantile", "-q")] = None
    return_period: Annotated[Many, ask("T,...", "The level exceeded once in T observations, on average.")] = None
    derived: Annotated[Many, ask("FORMULA", "Such as mean, 'sf(1000)' or 'shape/rate'. Repeatable.")] = None
    level: Level = "0.95"
    interval: Annotated[str, ask("METHOD", "auto (the default), profile, r*, wald or bootstrap.")] = "auto"
    reps: Annotated[int | None, ask("N", "Replicates for the bootstrap and for --gof.", min=1)] = None
    seed: Seed = 0


@dataclass
class Outputs:
    json: Annotated[bool, out(None, "Print strict JSON.", "--json")] = False
    output: Annotated[str | None, out("FILE", "Write the table to .csv or .parquet.", "--output", "-o")] = None
    plot: Annotated[str | None, out("FILE", "Draw the result to .png, .svg or .pdf.")] = None
    plot_kind: Annotated[str | None, out("KIND", "One plot in place of the usual ones, such as qq.")] = None
    plot_of: Annotated[str | None, out("NAME", "The parameter or column that such a plot is of.")] = None
    report: Annotated[str | None, out("FILE", "Write a self-contained .html report.")] = None


@dataclass
class Saving:
    save: Annotated[str | None, out("FILE", "Keep the fit in a .json file, for 'thetahat predict' or Python.")] = None
    save_data: Annotated[bool, out(None, "Keep its rows in that file too.", "--save-data")] = False


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer should see it, with each parameter that is a dataclass replaced by its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if dataclasses.is_dataclass(p.annotation)}

    def fields(name: str) -> Sequence[inspect.Parameter]:
        return list(inspect.signature(groups[name]).parameters.values()) if name in groups else [own[name]]

    def run(**values: Any) -> None:
        for name, kind in groups.items():
            values[name] = kind(**{field.name: values.pop(field.name) for field in fields(name)})
        command(**values)

    flat = [field.replace(kind=field.KEYWORD_ONLY) for name in own for field in fields(name)]
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {field.name: field.annotation for field in flat}
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    return run
