"""Continued fractions for the incomplete gamma and beta functions, with derivatives by the shapes. Compiled whole.

A jet holds a value and its derivatives by a, aa, b, ab and bb. Every helper is inlined, so the compiler drops the
entries that a caller does not read.
"""

from math import log, nan

import numpy as np

Jet = tuple[float, float, float, float, float, float]

LOWER_GAMMA, UPPER_GAMMA, BETA = 0, 1, 2
LARGEST_SHAPE = 1e4
_MOST_TERMS = 2000


def _times(p: Jet, q: Jet) -> Jet:
    return (
        p[0] * q[0],
        p[1] * q[0] + p[0] * q[1],
        p[2] * q[0] + 2 * p[1] * q[1] + p[0] * q[2],
        p[3] * q[0] + p[0] * q[3],
        p[4] * q[0] + p[1] * q[3] + p[3] * q[1] + p[0] * q[4],
        p[5] * q[0] + 2 * p[3] * q[3] + p[0] * q[5],
    )


def _minus(p: Jet, q: Jet) -> Jet:
    return p[0] - q[0], p[1] - q[1], p[2] - q[2], p[3] - q[3], p[4] - q[4], p[5] - q[5]


def _through(p: Jet, value: float, slope: float, bend: float) -> Jet:
    """The jet of a function of p, given the function's value and its first two derivatives."""
    return (
        value,
        slope * p[1],
        slope * p[2] + bend * p[1] * p[1],
        slope * p[3],
        slope * p[4] + bend * p[1] * p[3],
        slope * p[5] + bend * p[3] * p[3],
    )


def _inverse(p: Jet) -> Jet:
    r = 1 / p[0]
    return _through(p, r, -r * r, 2 * r * r * r)


def _denominator(kind: int, n: int, a: float, x: float) -> Jet:
    if kind == UPPER_GAMMA:
        return x - a + (2 * n + 1), -1.0, 0.0, 0.0, 0.0, 0.0
    return a + n, 1.0, 0.0, 0.0, 0.0, 0.0


def _numerator(kind: int, n: int, a: float, b: float, x: float) -> Jet:
    m = n >> 1
    if kind == UPPER_GAMMA:
        return n * (n - a), -1.0 * n, 0.0, 0.0, 0.0, 0.0
    if kind == LOWER_GAMMA:
        return ((a + m) * x, x, 0.0, 0.0, 0.0, 0.0) if n & 1 else (-m * x, 0.0, 0.0, 0.0, 0.0, 0.0)
    if n & 1:
        return (a + m) * (a + b + m) * x, (2 * (a + m) + b) * x, 2 * x, (a + m) * x, x, 0.0
    return m * (m - b) * x, 0.0, 0.0, -m * x, 0.0, 0.0


def _log_fraction(kind: int, entries: int, a: float, b: float, x: float) -> Jet:
    """log(d0 - n1/(d1 - n2/(d2 - ...))), summed as a series of differences (Steed's method)."""
    ratio = _inverse(_denominator(kind, 1, a, x))
    change = _times(_numerator(kind, 1, a, b, x), ratio)
    total = _minus(_denominator(kind, 0, a, x), change)
    for n in range(2, _MOST_TERMS):
        pull = _times(_numerator(kind, n, a, b, x), ratio)
        ratio = _inverse(_minus(_denominator(kind, n, a, x), pull))
        change = _times(change, _times(pull, ratio))
        total = _minus(total, change)
        size = abs(change[0])
        if entries > 1:  # at a whole shape the value's series ends early, and those of its derivatives do not
            size += a * (abs(change[1]) + a * abs(change[2]))
        if entries > 3:
            size += b * (abs(change[3]) + a * abs(change[4]) + b * abs(change[5]))
        if n & 1 and not size > 1e-16 * total[0]:  # even terms can be far smaller than the next
            break
    r = 1 / total[0]
    return _through(total, log(total[0]) if total[0] > 0 else nan, r, -r * r)


def kernel(
    first: int, last: int, out: np.ndarray, kinds: np.ndarray, a: np.ndarray, b: np.ndarray, x: np.ndarray
) -> None:
    """Fill as many entries of the jet as `out` has rows: 1, 3 for a gamma function, or 6 for the beta function."""
    for i in range(first, last):
        if not (0 < a[i] <= LARGEST_SHAPE and 0 < b[i] <= LARGEST_SHAPE and 0 <= x[i] < np.inf):
            continue
        if len(out) == 6:
            jet = _log_fraction(BETA, 6, a[i], b[i], x[i])
            out[0, i], out[1, i], out[2, i], out[3, i], out[4, i], out[5, i] = jet
        elif len(out) == 3:
            jet = _log_fraction(UPPER_GAMMA if kinds[i] == UPPER_GAMMA else LOWER_GAMMA, 3, a[i], b[i], x[i])
            out[0, i], out[1, i], out[2, i] = jet[0], jet[1], jet[2]
        else:
            out[0, i] = _log_fraction(int(kinds[i]), 1, a[i], b[i], x[i])[0]
