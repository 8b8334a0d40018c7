"""Expected values of formulas under a family, by quadrature or summation."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from thetahat.families.axis import Extras, ends_of
from thetahat.families.base import Family, Values
from thetahat.families.quadrature import integrals
from thetahat.symbolic.expr import ONE, Expr, symbol
from thetahat.symbolic.functions import log, maximum, sqrt

_REACH = 110.0  # e-folds; a sixth power of x is still a float there
_DIVERGENT = 250.0  # a log-mean this far above the formulas' usual sizes was stopped only by overflow


@functools.lru_cache(maxsize=256)
def _plan(formulas: tuple[Expr, ...]) -> tuple[Extras, Expr, Extras]:
    """What gives each formula's size; the log of a smooth envelope of them all; and their shares of the envelope."""
    scaled = [ONE, *(formula / symbol(f"_size{j}") for j, formula in enumerate(formulas))]
    largest = functools.reduce(maximum, map(abs, scaled))
    envelope = largest * sqrt(sum((term / largest) ** 2 for term in scaled))
    roots, shares = tuple(sqrt(sqrt(abs(f))) for f in formulas), tuple(term / envelope for term in scaled)
    return (lambda _: roots), log(envelope), (lambda _: shares)


def expectation(family: Family, values: Values, formulas: Sequence[Expr]) -> np.ndarray:
    """The mean of each formula in x and `values`: one entry a formula, then the broadcast shape of the values.

    If the formulas' means do not all exist, those that diverge come out as inf or NaN.
    """
    shape = np.broadcast_shapes(*map(np.shape, values.values()))
    flat = {name: np.broadcast_to(np.asarray(value, dtype=float), shape).ravel() for name, value in values.items()}
    low, high = ends_of(family.support.ends, flat, math.prod(shape))
    roots, log_envelope, shares = _plan(tuple(formulas))
    discrete = family.support.discrete
    with np.errstate(all="ignore"):
        # The formulas can put their weight far from the density's, so the mesh is made for the product.
        plain = integrals(family.log_density, flat, low, high, discrete, roots, _REACH)
        sizes = np.where(plain[1:] > 0, plain[1:] ** 4, 1.0)
        flat |= {f"_size{j}": size for j, size in enumerate(sizes)}
        mass, one, *means = integrals(family.log_density + log_envelope, flat, low, high, discrete, shares, _REACH)
        out = np.where(
            mass < _DIVERGENT, sizes * means / one, np.inf * np.where(np.abs(means) > 0.5, np.sign(means), np.nan)
        )
    if len(formulas) > 1 and (mass >= _DIVERGENT).any():
        return np.concatenate([expectation(family, values, [formula]) for formula in formulas])
    return out.reshape(len(formulas), *shape)
