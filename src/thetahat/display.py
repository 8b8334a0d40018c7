"""Notebook display for the small results that lie below the report layer."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np

# The classes keep a notebook from typesetting dollar signs in labels as mathematics.
PLAIN_TEXT = '<div class="tex2jax_ignore mathjax_ignore">'
_MOST_ROWS = 60


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=6, separator=", ", threshold=36)
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def fields_html(title: str, fields: Mapping[Any, Any]) -> str:
    """A table with a row for each name and its value."""
    pairs = list(fields.items())[:_MOST_ROWS] + [("...", "...")] * (len(fields) > _MOST_ROWS)
    rows = "".join(
        f'<tr><th>{html.escape(str(name))}</th><td style="white-space:pre">{html.escape(_text(value))}</td></tr>'
        for name, value in pairs
    )
    return f"{PLAIN_TEXT}<table><caption>{html.escape(title)}</caption>{rows}</table></div>"
