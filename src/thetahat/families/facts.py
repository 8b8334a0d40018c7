"""The optional facts that a family declares about itself, beyond its formulas."""

from collections.abc import Mapping
from typing import NamedTuple

# What each parameter of a larger family is in a special case of it: a number, or the name of the smaller family's
# parameter. One that is left out is some function of the smaller family's parameters.
Restriction = Mapping[str, float | str]


class Printed(NamedTuple):
    """How the table of families shows one. Tests check each density and each SciPy call against the family itself.

    In a density, z is (x - loc)/scale, or x/scale where there is no loc.
    """

    density: str = ""
    scipy: str = ""  # the same distribution in scipy.stats, if it has one
    r: str = ""
