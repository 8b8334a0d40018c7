"""The optional facts that a family declares about itself, beyond its formulas."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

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


class Pivot(NamedTuple):
    """n * per_row * (value / estimate)**power follows a gamma law whose shape is n * per_row, less what is `lost`."""

    power: float
    per_row: float
    lost: float | None  # for each other parameter that is estimated; None if the law needs them all fixed


@dataclass(frozen=True)
class Exact:
    """What is known at every sample size about the estimates from plain data with no prior.

    The functions work on a batch of fits. `theta` holds their (batch, k) coordinates and `values` their parameters.
    `spare` is n less the number of other parameters that are estimated.
    """

    # By parameter, from the fixed values. A pivot gives its interval, its test, and unbiased estimates of its powers.
    pivots: Mapping[str, Callable[[Mapping[str, float]], Pivot]] = field(default_factory=dict)
    # For parameters that bound the data: (theta, j, gap, others) to how far coordinate j's interval reaches from the
    # estimate. `gap` is -log(1 - level) / spare, and `others` counts the other parameters that are estimated.
    end_reach: Callable[[np.ndarray, int, np.ndarray, int], np.ndarray] | None = None
    # (theta, spare) to the moves that free those coordinates of bias, and so every linear function of them.
    end_shift: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    # By parameter: (values, spare) to the factor that frees its estimate of bias.
    unbiasing: Mapping[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = field(default_factory=dict)
