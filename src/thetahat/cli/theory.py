"""The commands that read no file: study, derive and families."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import thetahat as th
from thetahat.cli import values
from thetahat.cli.arguments import Known, Outputs, OwnDensity
from thetahat.cli.output import Answer, as_text, check, deliver, table_record, worded
from thetahat.cli.wording import for_command
from thetahat.errors import DataError, unknown
from thetahat.families import canonical
from thetahat.report import files
from thetahat.report.table import Table

_FIT = re.compile(r"(mle|map|moments|bias[_ -]corrected)\s*(?:\((.*)\))?", re.IGNORECASE)
_FORMS = {".txt": "text", ".md": "markdown", ".tex": "latex"}


def _estimator(text: str, known: Known, mine: Any) -> Any:
    """A statistic stays text. A fit may have settings, as in mle(low=0), map(p=beta(2, 2)) or mle(family=gamma)."""
    if not (fit := _FIT.fullmatch(text)):
        return text
    method = re.sub("[ -]", "_", fit[1].lower())
    given = values.named(values.split(fit[2]) if fit[2] else (), text)
    options: dict[str, Any] = {key: given.pop(key) for key in ("family", "target", "interval") if key in given}
    if "family" in options:
        options["family"] = mine if mine and options["family"] == mine.name else values.family(options["family"])
    own = [f"{name}={value}" if name else value for name, value in given.items()]
    priors = [one for one in own if one.endswith(")")] or (known.prior if method == "map" else None)
    if method == "map" and not priors:
        raise DataError("The estimator map needs a prior, as in 'map(p=beta(2, 2))', or from --prior.")
    shared = [] if "family" in options else known.fixed or []  # --fixed names parameters of the truth's family
    settings = values.known(Known([*shared, *(one for one in own if not one.endswith(")"))], priors))
    return th.estimator(method="mle" if method == "map" else method, **options, **settings)


def _limit(text: str) -> Any:
    return values.distribution(text, "--censor") if "(" in text else values.number(text, "--censor")


def study(
    truths: list[str],
    own: OwnDensity,
    sizes: list[str],
    estimators: list[str] | None,
    known: Known,
    grid: list[str] | None,
    censor: str | None,
    **options: Any,
) -> Answer:
    mine = values.own_family(own, truths[0].partition("(")[0].strip())
    texts = estimators or ["mle", *["map"] * bool(known.prior)]
    pairs = [(parts[0], parts[-1]) if len(parts := values.split(text, "=")) <= 2 else (text, text) for text in texts]
    if len(named := {name: _estimator(text, known, mine) for name, text in pairs}) < len(pairs):
        raise DataError("Two estimators have the same name. Name each, as in --estimator 'twice=2*mean(x)'.")
    if known.prior and not any(text.lower().startswith("map") for _, text in pairs):
        raise DataError("--prior belongs to the estimator map. Add --estimator map.")
    axes = {
        name: [values.number(text, f"--grid {name}") for text in values.split(listed)]
        for name, listed in values.named(grid, "--grid").items()
    }
    if "" in axes:
        raise DataError("--grid takes a parameter and its values, as in --grid shape=1,2,4.")
    limits = [_limit(text) for text in values.split(censor)] if censor else [None]
    found = th.study(
        [values.distribution(text, "The truth", mine) for text in truths],
        n=[values.count(text, "--n") for text in values.items(sizes)],
        estimators=named,
        grid=axes,
        censor=limits[0] if len(limits) == 1 else tuple(limits),
        **options,
    )
    others = {"comparisons": found.comparisons, "rates": found.rates, "failures": found.failures}
    more = {"target": found.target, "reps": found.reps, "level": found.level}
    blocks = [worded(found.brief()), *(table for table in (found.comparisons, found.rates) if len(table))]
    return Answer(blocks, lambda: table_record(found.exact, **more, **others), found.exact, found)


class Algebra(NamedTuple):
    """What to ask of a derivation."""

    assess: list[str]
    best_multiple: list[str]
    target: str | None
    time_limit: float | None


def derive(family: Any, options: dict[str, Any], asked: Algebra, form: str | None, outputs: Outputs) -> None:
    import sympy

    from thetahat.derivation.steps import Step

    if form not in (None, *_FORMS.values()):
        raise unknown("--format", form, _FORMS.values())
    check(outputs, suffixes=tuple(_FORMS))
    limit: dict[str, Any] = {} if asked.time_limit is None else {"time_limit": asked.time_limit}
    work = th.derive(family, **options, **limit)
    found: dict[str, dict[str, Any]] = {"assessments": {}, "best_multiples": {}}

    def about(text: str) -> tuple[str | None, str | None]:
        return None if text.lower() in ("mle", "map") else text, asked.target

    for text in asked.assess:
        one = work.assess(*about(text), **limit)
        found["assessments"][text] = {
            key: getattr(one, key) for key in ("bias", "variance", "mse", "exact", "conditions")
        }
        work.steps.append(one.step)
    for text in asked.best_multiple:
        c = found["best_multiples"][text] = work.best_multiple(*about(text), **limit)
        sentence = f"Of all multiples c of {text}, this one has the least mean squared error."
        work.steps.append(Step(f"The best multiple of {text}", sentence, f"c = {c}", f"c = {sympy.latex(c)}"))
    work.steps[:] = [replace(step, sentence=for_command(step.sentence)) for step in work.steps]
    forms = {"text": work.__str__, "markdown": work.markdown, "latex": work.latex}
    answer = Answer([forms[form or "text"]().rstrip()], lambda: work.to_dict() | found, result=work)
    if outputs.output is not None:
        answer.document = forms[_FORMS[files.check_suffix(outputs.output, _FORMS)]]().rstrip() + "\n"
    deliver(answer, outputs)


def families(names: list[str], outputs: Outputs) -> None:
    check(outputs)
    table = th.family_table()
    if names:
        rows = [list(table["family"]).index(canonical(name)) for name in names]
        table = Table({name: table[name][rows] for name in table.columns}, notes=table.notes)
        blocks = ["\n".join(f"{key:<12}{value or 'none'}" for key, value in row.items()) for row in table.to_dicts()]
        blocks += table.notes
    else:
        brief = Table({name: table[name] for name in ("family", "support", "parameters")})
        blocks = [
            as_text(brief),
            "'thetahat families NAME' adds the density, and the same distribution in SciPy and R.",
        ]
    deliver(Answer(blocks, lambda: table_record(table), table), outputs)
