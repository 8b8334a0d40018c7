"""Model formulas, from text to a matrix. No part of a formula is ever run as Python.

`parsing` expands the operators between terms, and `expressions` reads the arithmetic inside a term. `factors` computes
that on a frame, with `transforms`, `splines` and `contrasts`. `terms` multiplies the factors into columns.
"""

from thetahat.inputs.formulas.factors import Coded, Factor, offset_column, offset_factor
from thetahat.inputs.formulas.parsing import Key, RightSide, parse_response, parse_terms
from thetahat.inputs.formulas.terms import Terms

__all__ = [
    "Coded",
    "Factor",
    "Key",
    "RightSide",
    "Terms",
    "offset_column",
    "offset_factor",
    "parse_response",
    "parse_terms",
]
