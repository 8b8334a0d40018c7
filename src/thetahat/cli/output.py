"""Printing a result, and writing its files."""

import io
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from thetahat.cli import values
from thetahat.cli.arguments import Outputs, Saving
from thetahat.cli.wording import for_command
from thetahat.errors import DataError, require
from thetahat.fitting.result import FORMAT, Fit
from thetahat.report import files
from thetahat.report.table import MAX_PRINTED_ROWS, Table
from thetahat.report.values import jsonable, printable

_PICTURES = (".png", ".svg", ".pdf")


@dataclass
class Answer:
    """What a command found: as text, as JSON, as one table, and as the library's result, to plot and report."""

    blocks: list[Any]
    record: Callable[[], dict[str, Any]]
    table: Table | None = None
    result: Any = None
    notes: list[str] = field(default_factory=list)  # about the file
    label: str | None = None  # of the data, in a plot
    parameters: Table | None = None  # of a fit, with intervals at `level`
    level: float = 0.95
    estimates: dict[str, Any] = field(default_factory=dict)
    gof: Any = None
    tests: list[Table] = field(default_factory=list)
    document: str | None = None  # for --output, where there is no table


def check(
    outputs: Outputs,
    inputs: Iterable[str | None] = (),
    suffixes: Sequence[str] = files.TABLE_SUFFIXES,
    saving: Saving | None = None,
) -> None:
    """Refuse, before the work starts, what could not be written after it."""
    wanted = [(outputs.output, suffixes), (outputs.plot, _PICTURES), (outputs.report, (".html", ".htm"))]
    if saving and saving.save_data and saving.save is None:
        raise DataError("--save-data goes with a file to keep the fit in, as in --save fit.json.")
    wanted.append((saving.save if saving else None, (".json",)))
    files.check_outputs((path for path, _ in wanted), filter(None, inputs))
    for path, allowed in wanted:
        if path is not None:
            files.check_suffix(path, allowed)
    if (outputs.plot_kind and not outputs.plot) or (outputs.plot_of and not outputs.plot_kind):
        raise DataError("--plot-of needs a --plot-kind, and that needs a file to draw to, as in --plot fit.png.")
    if outputs.plot is not None or outputs.report is not None:
        require("matplotlib", "plot").use("agg")  # no window, whatever the user's settings


def worded(table: Table, **columns: Any) -> Table:
    """The table with its notes as the command words them, and with these columns replaced or added."""
    own = {name: table[name] for name in table.columns}
    return Table(
        own | columns, title=table.title, notes=[for_command(note) for note in table.notes], account=table.account
    )


def as_text(table: Table, without: Sequence[str] = ()) -> str:
    """For a terminal, where a column of reasons would be too wide: they go underneath."""
    notes = list(table.notes)
    if "reason" in table:
        failed = [f"{key}: {why}" for key, why in zip(table[table.columns[0]], table["reason"], strict=True) if why]
        more = len(failed) - MAX_PRINTED_ROWS
        notes += failed[:MAX_PRINTED_ROWS] + [f"And {more:,} more."] * (more > 0)
    shown = {name: table[name] for name in table.columns if name not in ("reason", *without)}
    text = str(Table(shown, title=table.title, notes=notes, account=table.account))
    return text.replace("to_pandas() has", "--output and --json have")


def table_record(table: Table, **more: Any) -> dict[str, Any]:
    account = {"observations": table.account.to_dict()} if table.account else {}
    return {"format": FORMAT, **account, **more, "rows": table.to_dicts(), "notes": list(table.notes)}


def _subject(text: str | None) -> Any:
    """What a plot is of: a name or several, a number of families, or a study's setting such as n=20."""
    if not text or text.isdecimal():
        return int(text) if text else None
    if "=" in text:
        settings = values.named(values.split(text), "--plot-of")
        return {name: values.number(value, "--plot-of") for name, value in settings.items()}
    return names if len(names := values.split(text)) > 1 else text


def _picture(answer: Answer, kind: str | None, of: Any) -> Any:
    """For a fit, with the intervals that were printed."""
    if isinstance(answer.result, Fit):
        from thetahat.fitting.views.plot import plot_fit

        return plot_fit(answer.result, kind, None, of, answer.level, answer.label, answer.parameters)
    return answer.result.plot(kind, of=of, **({"label": answer.label} if answer.label else {}))


def _report(answer: Answer) -> str:
    """For a fit or a comparison, with the intervals and tests that were printed and the notes about the file."""
    if answer.parameters is None:
        return answer.result.report()
    from thetahat.fitting.views import report

    write = report.comparison_report if isinstance(answer.result, Table) else report.fit_report
    extras = report.Extras(answer.parameters, answer.level, answer.gof, answer.tests, answer.notes)
    return write(answer.result, None, None, answer.estimates, answer.label, extras)


def deliver(answer: Answer, outputs: Outputs, saving: Saving | None = None) -> None:
    """Everything is rendered before anything is written, so that a mistake leaves no file behind."""
    contents = {}
    if outputs.plot is not None:
        drawn = _picture(answer, outputs.plot_kind, _subject(outputs.plot_of))
        drawn.figure.savefig(picture := io.BytesIO(), format=files.check_suffix(outputs.plot, _PICTURES)[1:], dpi=150)
        contents[outputs.plot] = picture.getvalue()
    if outputs.report is not None:
        contents[outputs.report] = _report(answer).encode()
    if saving and saving.save is not None:
        from thetahat.io.storage.json_file import json_text

        fit = answer.result if isinstance(answer.result, Fit) else answer.result.best
        contents[saving.save] = json_text(fit, saving.save_data).encode()
    if outputs.output is not None and answer.document is not None:
        contents[outputs.output] = answer.document.encode()
    if outputs.json:
        record = answer.record()
        record["notes"] = [*map(for_command, record.get("notes", ())), *answer.notes]
        record = {key: value.to_dicts() if isinstance(value, Table) else value for key, value in record.items()}
        text = json.dumps(jsonable(record), indent=2, allow_nan=False)
    else:
        blocks = (as_text(block) if isinstance(block, Table) else str(block) for block in answer.blocks)
        text = "\n\n".join(filter(None, [*blocks, "\n".join(map(printable, answer.notes))]))
    if outputs.output is not None and answer.table is not None:
        files.write_table(outputs.output, answer.table)
    for path, content in contents.items():
        with files.atomic(path) as file:
            file.write(content)
    print(text)
