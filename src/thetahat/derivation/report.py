"""A derivation as a report, and in a notebook."""

from typing import Any

from thetahat.aliases import FilePath
from thetahat.derivation.render import full_sentence
from thetahat.derivation.result import Derivation
from thetahat.derivation.steps import latex_name, listed, mark
from thetahat.report.html import Conclusion, Section, fragment, page


def _sections(work: Derivation) -> list[Section]:
    return [
        Section(f"{number}. {step.title}", [full_sentence(step)], step.latex.splitlines())
        for number, step in enumerate(work.steps, 1)
    ]


def _conclusion(work: Derivation) -> Conclusion:
    findings, formulas = [], []
    results: Any = (
        ("maximum likelihood", work.mle, work.equations, "MLE"),
        ("MAP", work.map, work.map_equations, "MAP"),
    )
    for method, estimates, equations, tag in results:
        solved = {name: formula for name, formula in estimates.items() if formula is not None}
        suffix = rf"_{{\mathrm{{{tag}}}}}" * bool(work.map)
        if solved:
            findings.append(f"The {method} estimate of {listed(map(str, solved))} has a formula, given below.")
            formulas += [
                rf"\widehat{{{latex_name(str(name))}}}{suffix} = {mark(one).latex}" for name, one in solved.items()
            ]
        if rest := [str(name) for name in estimates if name not in solved]:
            findings.append(
                f"No closed form was found for the {method} estimate of {listed(rest)}, so it is computed numerically."
            )
            formulas += [f"{mark(equations[name]).latex} = 0" for name in rest if name in equations]
    if work.loss is not None:
        findings.append("Maximising the likelihood is the same as minimising the sum over the rows of this loss.")
        formulas.append(rf"\mathrm{{loss}} = {mark(work.loss).latex}")
    cautions = [f"The derivation is incomplete. {work.message}"] * (not work.complete)
    if unproved := [str(number) for number, step in enumerate(work.steps, 1) if not step.proved]:
        cautions.append(f"Checked numerically, and not proved: step{'s' * (len(unproved) > 1)} {listed(unproved)}.")
    return Conclusion(findings or ["No estimate was derived."], cautions, formulas)


def report(work: Derivation, path: FilePath | None, title: str | None) -> str:
    return page(title or work.title, _conclusion(work), _sections(work), path)


def notebook(work: Derivation) -> str | None:
    """None without the plot extra, and then a notebook shows the Markdown."""
    try:
        return fragment(work.title, _sections(work))
    except ImportError:
        return None
