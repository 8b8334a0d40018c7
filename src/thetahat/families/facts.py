"""The optional facts that a family declares about itself, beyond its formulas."""

from typing import NamedTuple


class Printed(NamedTuple):
    """How the table of families shows one. Tests check each density and each SciPy call against the family itself.

    In a density, z is (x - loc)/scale, or x/scale where there is no loc.
    """

    density: str = ""
    scipy: str = ""  # the same distribution in scipy.stats, if it has one
    r: str = ""
