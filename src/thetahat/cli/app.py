"""The commands and their help. Each imports its own machinery when it runs, so that the others cost nothing."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thetahat import __version__
from thetahat.cli.arguments import (
    Column,
    Family,
    File,
    FileOptions,
    Known,
    Level,
    Many,
    Observed,
    Outputs,
    OwnDensity,
    Questions,
    Saving,
    Seed,
    ask,
    data,
    model,
    option,
    out,
    with_groups,
)
from thetahat.errors import DataError

if TYPE_CHECKING:
    from thetahat.cli.source import Source

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["--help", "-h"]},
)


def command(*examples: str) -> Callable[[Callable[..., None]], Any]:
    epilog = "\n\n".join(["Examples:", *(f"thetahat {example}" for example in examples)])
    return lambda function: app.command(epilog=epilog)(with_groups(function))


def _version(wanted: bool) -> None:
    if wanted:
        print(f"thetahat {__version__}")
        raise typer.Exit


@app.callback(epilog="Each command has examples, as in: thetahat fit --help")
def thetahat(
    context: typer.Context,
    version: Annotated[bool, option(None, "Print the version.", "--version", callback=_version, is_eager=True)] = False,
) -> None:
    """Maximum likelihood and MAP estimates that are verified maxima, or the reason why there is none."""
    from thetahat.kernels.tiers import compiling

    context.with_resource(compiling("patient"))  # a process this short seldom earns back the wait for compiled code


@command(
    "fit bearings.csv --column hours --event failed --family weibull --quantile 0.1",
    "fit nile.csv --column volume --family gev --return-period 100 --plot nile.png",
    "fit bearings.csv --column hours --event failed --family weibull --by supplier --output fits.csv",
    "fit trial.csv --column recovered --family bernoulli --prior 'p=beta(2, 2)' --json",
    "fit nile.csv --column volume --density 'x * exp(-x/a) / a^2' --param a=positive --support 0,inf",
)
def fit(
    file: File,
    *,
    column: Column = None,
    observed: Observed,
    by: Annotated[Many, data("COLUMN", "Fit each group of rows. Repeatable.")] = None,
    family: Family = None,
    known: Known,
    method: Annotated[str, model("NAME", "mle (the default) or moments.")] = "mle",
    categories: Annotated[
        Many, model("A,B,...", "Every label for categorical, or bernoulli's two with the event last.")
    ] = None,
    questions: Questions,
    gof: Annotated[bool, ask(None, "Test the goodness of fit.", "--gof")] = False,
    outputs: Outputs,
    saving: Saving,
    own: OwnDensity,
    reading: FileOptions,
) -> None:
    """Fit a distribution to a column, with intervals."""
    from thetahat.cli import fitting, output, streaming, values
    from thetahat.cli.questions import Asked

    output.check(outputs, streaming.paths_of(file), saving=saving)
    if by and saving.save:
        raise DataError("--save keeps one fit, so it does not go with --by. --output writes the table.")
    if by and (outputs.plot or outputs.report):
        raise DataError("--plot and --report show one fit, so they do not go with --by. --output writes the table.")
    chosen = values.chosen_family(family, own, " with --family, or let 'thetahat compare' choose one")
    options = {"family": chosen, "method": method, "categories": categories, **values.known(known)}
    asked = Asked(questions)

    def job(source: "Source") -> None:
        output.deliver(fitting.fit(source, column, observed, asked, by, gof, **options), outputs, saving)

    streaming.with_file(file, reading, job, labels=values.items(categories))


@command(
    "compare nile.csv --column volume --quantile 0.99",
    "compare bearings.csv --column hours --event failed --families weibull,lognormal,gamma --report life.html",
)
def compare(
    file: File,
    *,
    column: Column = None,
    observed: Observed,
    families: Annotated[Many, model("A,B,...", "By default, all that suit.", "--families", "--family", "-f")] = None,
    kind: Annotated[str | None, model("KIND", "Rank only discrete, or only continuous, families.")] = None,
    rounding: Annotated[float | None, model("STEP", "Of the values, or 0 if exact. By default, detected.")] = None,
    criterion: Annotated[str, model("NAME", "aic (the default), aicc or bic.")] = "aic",
    questions: Questions,
    gof: Annotated[bool, ask(None, "Test each family's goodness of fit.", "--gof")] = False,
    outputs: Outputs,
    saving: Saving,
    own: OwnDensity,
    reading: FileOptions,
) -> None:
    """Rank the distributions that suit a column, and answer questions with the best."""
    from thetahat.cli import fitting, output, streaming, values
    from thetahat.cli.questions import Asked

    output.check(outputs, streaming.paths_of(file), saving=saving)
    named = [values.family(name) for name in values.items(families)]
    if (mine := values.own_family(own)) is not None:
        if not named:
            raise DataError("Name the rivals of your density, as in --families weibull,gamma.")
        named.append(mine)
    options = {"families": named or None, "kind": kind, "rounding": rounding, "criterion": criterion, "gof": gof}
    asked = Asked(questions)

    def job(source: "Source") -> None:
        output.deliver(fitting.compare(source, column, observed, asked, **options), outputs, saving)

    streaming.with_file(file, reading, job)


@command(
    "regress trial.csv 'recovered ~ dose + age + marker' --method firth",
    "regress nile.csv 'volume ~ year' --family gev --test year --return-period 100 --at year=1970",
    "regress nile.csv 'volume ~ year' 'sigma ~ year' --at year=1880,1960",
    "regress bearings.csv 'hours ~ supplier' --family weibull --event failed --predict new.csv --output lives.csv",
)
def regress(
    file: File,
    formulas: Annotated[
        Many, typer.Argument(metavar="FORMULA...", help="'y ~ x + z', then any for other parameters: 'scale ~ x'.")
    ] = None,
    *,
    formula: Annotated[Many, option("TEXT", "A formula, as an option.", hidden=True)] = None,
    observed: Observed,
    offset: Annotated[str | None, data("COLUMN", "Added to the predictor, such as 'log(exposure)'.")] = None,
    family: Family = None,
    link: Annotated[str | None, model("NAME", "identity, log, logit, probit, cloglog or inverse.")] = None,
    known: Known,
    method: Annotated[str, model("NAME", "mle (the default), or firth, which copes with separation.")] = "mle",
    test: Annotated[Many, ask("TERMS", "Test a term, or 'a + b' jointly, by likelihood ratio. Repeatable.")] = None,
    at: Annotated[Many, ask("NAME=VALUE,...", "The covariates for a mean, --quantile or --derived.")] = None,
    predict: Annotated[str | None, ask("FILE", "Predict each row of this file; --output then writes those.")] = None,
    robust: Annotated[bool, ask(None, "Sandwich standard errors.", "--robust")] = False,
    cluster: Annotated[str | None, ask("COLUMN", "Sandwich standard errors for rows in clusters.")] = None,
    questions: Questions,
    outputs: Outputs,
    saving: Saving,
    own: OwnDensity,
    reading: FileOptions,
) -> None:
    """Fit a family whose parameters depend on other columns. The default is normal, or logistic for yes and no."""
    from thetahat.cli import output, regression, streaming, values
    from thetahat.cli.questions import Asked
    from thetahat.cli.source import Source
    from thetahat.io.reading import read

    output.check(outputs, [*streaming.paths_of(file), predict], saving=saving)
    if family and family.startswith("scipy."):
        raise DataError("A regression needs a family's formula, so it takes none of SciPy's. Give it as a --density.")
    chosen = values.own_family(own, family) or (family and values.family(family))
    options = {"family": chosen, "link": link, "method": method, **values.known(known)}
    if (robust or cluster) and questions.interval not in ("auto", "wald"):
        raise DataError(f"Robust standard errors give Wald intervals, so they take no --interval {questions.interval}.")
    asked = Asked(questions)

    def job(source: Source) -> None:
        found = regression.Regression(source, [*(formulas or ()), *(formula or ())], observed, offset, **options)
        alike = dataclasses.replace(reading, sheet=None, header_row=None, last_row=None)  # those describe one file
        new = None if predict is None else Source(read(predict, alike.reading()))
        output.deliver(regression.regress(found, asked, test or [], at or [], new, robust, cluster), outputs, saving)

    streaming.with_file(file, reading, job)


@command("predict lives.json new.csv", "predict lives.json new.csv --quantile 0.1 --output lives.csv")
def predict(
    fit: Annotated[str, typer.Argument(metavar="FIT", help="A regression that --save, or Python, has stored.")],
    file: File,
    *,
    offset: Annotated[str | None, data("COLUMN", "Or a number. By default, as in the fit.")] = None,
    trials: Annotated[str | None, data("COLUMN", "Or a number. By default, as in the fit.")] = None,
    quantile: Annotated[Many, ask("P,...", "Such as 0.99 or 99%; 0.1 is the B10 life.", "--quantile", "-q")] = None,
    return_period: Annotated[Many, ask("T,...", "The level exceeded once in T observations, on average.")] = None,
    level: Level = "0.95",
    json: Annotated[bool, out(None, "Print strict JSON.", "--json")] = False,
    output: Annotated[str | None, out("FILE", "Write the table to .csv or .parquet.", "--output", "-o")] = None,
    reading: FileOptions,
) -> None:
    """Predict each row of a file from a saved regression."""
    from thetahat.cli import output as writing
    from thetahat.cli.predict import predict
    from thetahat.cli.questions import Asked
    from thetahat.cli.source import Source
    from thetahat.io.reading import read

    outputs, asked = Outputs(json, output), Asked(Questions(quantile, return_period, level=level))
    writing.check(outputs, [fit, file])
    if reading.stream or reading.scheduler:
        raise DataError("predict reads its file whole, so it takes no --stream or --scheduler.")
    writing.deliver(predict(fit, Source(read(file, reading.reading())), asked, offset, trials), outputs)


@command(
    "study 'uniform(0, 1)' --target high --fixed low=0 --n 5,20 -e mle -e '2*mean(x)' -e 'unbiased=(n+1)/n*max(x)'",
    "study 'bernoulli(0.5)' --n 5,50 -e mle -e 'smoothed=map(p=beta(2, 2))'",
    "study 'weibull(2, 100)' --target 'quantile(0.1)' --n 20 --censor 120 -e mle -e 'mle(family=lognormal)'",
)
def study(
    truth: Annotated[list[str], typer.Argument(metavar="TRUTH...", help="A family with values: 'gamma(2, rate=1)'.")],
    *,
    n: Annotated[list[str], data("N,...", "The sample sizes.", "--n", "-n")],
    grid: Annotated[Many, data("NAME=A,B,...", "Other true values of a parameter. Repeatable.")] = None,
    censor: Annotated[str | None, data("LIMIT", "A number or a distribution above which values are censored.")] = None,
    estimator: Annotated[
        Many,
        model(
            "TEXT",
            "mle, map, moments, bias_corrected or a statistic such as '2*mean(x)', after any NAME=. Repeatable.",
            "--estimator",
            "-e",
        ),
    ] = None,
    known: Known,
    target: Annotated[str | None, ask("FORMULA", "A parameter, or such as mean or 'quantile(0.9)'.")] = None,
    reps: Annotated[int, ask("N", "Samples at each size; 10,000 by default.")] = 10_000,
    seed: Seed = 0,
    level: Level = "0.95",
    outputs: Outputs,
    own: OwnDensity,
) -> None:
    """Judge estimators by simulation: bias, variance, mean squared error and coverage."""
    from thetahat.cli import output, theory, values

    output.check(outputs)
    options = {"target": target, "reps": reps, "seed": seed, "level": values.probability(level, "--level")}
    output.deliver(theory.study(truth, own, n, estimator, known, grid, censor, **options), outputs)


@command(
    "derive exponential",
    "derive uniform --fixed low=0 --assess mle --assess '2*mean(x)' --best-multiple 'max(x)'",
    "derive bernoulli --prior p=beta --format latex --output coin.tex",
    "derive poisson --conditional",
)
def derive(
    name: Annotated[str | None, typer.Argument(metavar="FAMILY", help="One of 'thetahat families'.")] = None,
    *,
    family: Annotated[str | None, option("NAME", "The family, as an option.", "--family", "-f", hidden=True)] = None,
    known: Known,
    categories: Annotated[Many, model("A,B,...", "The labels, for categorical.")] = None,
    conditional: Annotated[bool, model(None, "Derive the loss of a regression instead.", "--conditional")] = False,
    link: Annotated[str | None, model("NAME", "That regression's link.")] = None,
    assess: Annotated[Many, ask("STATISTIC", "The bias, variance and MSE of mle or of a statistic.")] = None,
    best_multiple: Annotated[Many, ask("STATISTIC", "The multiple of it with the least MSE.")] = None,
    target: Annotated[str | None, ask("FORMULA", "What those estimate, if there is a choice.")] = None,
    time_limit: Annotated[float | None, ask("SECONDS", "For each piece of algebra.")] = None,
    form: Annotated[str | None, out("NAME", "text (the default), markdown or latex.", "--format")] = None,
    json: Annotated[bool, out(None, "Print strict JSON.", "--json")] = False,
    output: Annotated[str | None, out("FILE", "Also write it to .txt, .md or .tex.", "--output", "-o")] = None,
    report: Annotated[str | None, out("FILE", "Write a self-contained .html report.")] = None,
    own: OwnDensity,
) -> None:
    """Work out an estimator from the family's formula, step by step. --fixed NAME and --prior FAMILY stay symbols."""
    from thetahat.cli import theory, values

    chosen = values.chosen_family(name or family, own, ", as in 'thetahat derive gamma'")
    options = {"conditional": conditional, "link": link, "categories": values.items(categories) or None}
    options |= values.known(known, symbolic=True)
    questions = theory.Algebra(assess or [], best_multiple or [], target, time_limit)
    theory.derive(chosen, options, questions, form, Outputs(json, output, report=report))


@command("families", "families gev gpd", "families --output families.csv")
def families(
    names: Annotated[Many, typer.Argument(metavar="NAME...", help="Show these in full.")] = None,
    json: Annotated[bool, out(None, "Print strict JSON.", "--json")] = False,
    output: Annotated[str | None, out("FILE", "Write the table to .csv or .parquet.", "--output", "-o")] = None,
) -> None:
    """List the built-in families, or show some with their density and their form in SciPy and R."""
    from thetahat.cli import theory

    theory.families(names or [], Outputs(json, output))
