"""The commands."""

import json as json_text

import typer

import thetahat as th

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def fit(file: str, family: str = typer.Option(), column: str | None = None, json: bool = False) -> None:
    """Fit a distribution to a column."""
    from thetahat.cli.reading import read
    from thetahat.kernels.tiers import compiling

    sheet = read(file)
    with compiling("patient"):
        found = th.fit(sheet.numbers(column or sheet.default_column()), family)
        print(json_text.dumps(found.to_dict(), indent=2) if json else "\n".join([found.summary(), *sheet.notes]))


@app.command()
def families() -> None:
    """List the built-in families."""
    print(th.family_table())
