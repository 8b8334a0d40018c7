"""Steps as terminal text, Markdown and a LaTeX document."""

import re
import textwrap
from collections.abc import Sequence

from thetahat.derivation.steps import Step, latex_text

_NUMERICAL = "Checked numerically only."
_PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath,amssymb,graphicx}
\usepackage[margin=2.5cm]{geometry}
\setlength{\parindent}{0pt}
\newsavebox{\formulabox}
\newcommand{\formula}[1]{\sbox{\formulabox}{$\displaystyle #1$}%
  \[\ifdim\wd\formulabox>\linewidth\resizebox{\linewidth}{!}{\usebox{\formulabox}}\else\usebox{\formulabox}\fi\]}
\begin{document}"""


def full_sentence(step: Step) -> str:
    return step.sentence if step.proved else f"{step.sentence} {_NUMERICAL}"


def paragraph(step: Step) -> str:
    sentence = textwrap.fill(full_sentence(step), 100, initial_indent="   ", subsequent_indent="   ")
    return f"{step.title}\n{sentence}\n{textwrap.indent(step.formula, ' ' * 7)}".rstrip()


def text(title: str, steps: Sequence[Step]) -> str:
    return "\n\n".join([title, *(f"{number}. {paragraph(step)}" for number, step in enumerate(steps, 1))])


def _markdown_text(words: str) -> str:
    """Entities, not backslashes: a notebook would read an escaped bracket as the start of a formula."""
    return re.sub(r"[\\`*_\[\]<>&$#|~@]|:(?=//)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", words)


def markdown_paragraph(step: Step, number: str = "") -> str:
    formulas = (f"$$\n{line}\n$$" for line in step.latex.splitlines())
    return "\n\n".join([f"### {number}{_markdown_text(step.title)}", _markdown_text(full_sentence(step)), *formulas])


def markdown(title: str, steps: Sequence[Step]) -> str:
    paragraphs = (markdown_paragraph(step, f"{number}. ") for number, step in enumerate(steps, 1))
    return "\n\n".join([f"## {_markdown_text(title)}", *paragraphs]) + "\n"


def latex(title: str, steps: Sequence[Step]) -> str:
    lines = [_PREAMBLE, rf"\section*{{{latex_text(title)}}}"]
    for number, step in enumerate(steps, 1):
        lines += ["", rf"\subsection*{{{number}. {latex_text(step.title)}}}", latex_text(full_sentence(step))]
        lines += [rf"\formula{{{line}}}" for line in step.latex.splitlines()]
    return "\n".join([*lines, r"\end{document}", ""])
