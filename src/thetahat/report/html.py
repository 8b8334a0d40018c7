"""A report as one HTML file that needs no script and no network."""

import base64
import functools
import html
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple
from xml.etree import ElementTree

from thetahat.aliases import FilePath
from thetahat.display import PLAIN_TEXT
from thetahat.errors import require
from thetahat.report.files import write_text
from thetahat.report.panel import Panel
from thetahat.report.plots import svg
from thetahat.report.table import Table
from thetahat.report.values import printable

_BARS = ("\N{HORIZONTAL BAR}", "\N{MACRON}", "\N{OVERLINE}")


class Section(NamedTuple):
    """Its parts appear in this order. `formulas` are LaTeX; all else is plain text."""

    heading: str
    text: Sequence[str] = ()
    formulas: Sequence[str] = ()
    tables: Sequence[Table] = ()
    panels: Sequence[Panel] = ()


class Conclusion(NamedTuple):
    """What was found, as sentences and any formulas, and the reasons to doubt it."""

    findings: Sequence[str]
    cautions: Sequence[str] = ()
    formulas: Sequence[str] = ()


def mathml(latex: str) -> str:
    """One formula. The converter's own serialiser would undo the escaping of text, so its tree is written here."""
    tree = require("latex2mathml.converter", "plot").convert_to_element(latex, display="block")
    for node in tree.iter():
        node.text = node.text and html.unescape(node.text)  # it spells symbols as character references
    for node in list(tree.iter()):
        if node.tag == "mo" and len(node.text or "") > 1 and str(node.text).isalpha():
            node.attrib |= {"lspace": "0.15em", "rspace": "0"}  # a function's name is not an infix operator
        elif node.tag == "mover" and node[-1].text in _BARS:
            # Browsers seldom stretch a bar, and a short one would seem to take the mean of only part of a formula.
            node.tag, node.attrib = "mrow", {"style": "border-top:1px solid;padding-top:1px"}
            node.remove(node[-1])
        elif node.tag == "mover" and node[-1].text == "^":
            node.set("accent", "true")
            node[-1].text = "\N{COMBINING CIRCUMFLEX ACCENT}"  # the form that fonts can widen
    return ElementTree.tostring(tree, encoding="unicode", short_empty_elements=False)


@functools.cache
def _template() -> Any:
    jinja = require("jinja2", "plot")
    environment = jinja.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "text": printable,
        "mathml": mathml,
        "picture": lambda panel: base64.b64encode(svg(panel)).decode(),
    }
    return environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))


def fragment(title: str, sections: Sequence[Section]) -> str:
    """Sections for a notebook, which has its own style."""
    body = _template().make_module({"title": title, "conclusion": Conclusion(()), "sections": ()}).parts(sections, "h4")
    return f"{PLAIN_TEXT}<h3>{html.escape(printable(title))}</h3>{body}</div>"


def page(title: str, conclusion: Conclusion, sections: Sequence[Section], path: FilePath | None) -> str:
    """The report's text, which is also written to any `path`."""
    text = _template().render(title=title, conclusion=conclusion, sections=sections)
    if path is not None:
        write_text(path, text)
    return text
