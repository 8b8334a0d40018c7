"""Continued fractions for the incomplete gamma and beta functions, with derivatives by the shapes. Compiled whole.

A jet holds a value and its derivatives by a, aa, b, ab and bb. Every helper is inlined, so the compiler drops the
entries that a caller does not read. Fractions advance together, a term at a time, in a loop that vectorises.
"""

from math import inf, nan

import numpy as np
from numpy import empty

Jet = tuple[float, float, float, float, float, float]

LOWER_GAMMA, UPPER_GAMMA, BETA = 0, 1, 2
LARGEST_SHAPE = 1e4
_MOST_TERMS = 2000
_TOGETHER = 64
_KIND, _A, _B, _X, _GOING, _RATIO, _CHANGE, _TOTAL = 0, 1, 2, 3, 4, 5, 11, 17  # rows of `work`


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


def _denominator(upper: bool, n: int, a: float, x: float) -> Jet:
    return x - a + (2 * n + 1) if upper else a + n, -1.0 if upper else 1.0, 0.0, 0.0, 0.0, 0.0


def _numerator(beta: bool, upper: bool, n: int, a: float, b: float, x: float) -> Jet:
    m = n >> 1
    if beta and n & 1:
        return (a + m) * (a + b + m) * x, (2 * (a + m) + b) * x, 2 * x, (a + m) * x, x, 0.0
    if beta:
        return m * (m - b) * x, 0.0, 0.0, -m * x, 0.0, 0.0
    lower = ((a + m) * x, x) if n & 1 else (-m * x, 0.0)
    return n * (n - a) if upper else lower[0], -1.0 * n if upper else lower[1], 0.0, 0.0, 0.0, 0.0


def _read(work: np.ndarray, row: int, j: int) -> Jet:
    return work[row, j], work[row + 1, j], work[row + 2, j], work[row + 3, j], work[row + 4, j], work[row + 5, j]


def _write(work: np.ndarray, row: int, j: int, jet: Jet, entries: int) -> None:
    work[row, j] = jet[0]
    if entries > 1:
        work[row + 1, j], work[row + 2, j] = jet[1], jet[2]
    if entries > 3:
        work[row + 3, j], work[row + 4, j], work[row + 5, j] = jet[3], jet[4], jet[5]


def _add_term(beta: bool, entries: int, n: int, work: np.ndarray, j: int) -> None:
    """Take fraction j, d0 - n1/(d1 - n2/(d2 - ...)), on to term n, as a series of differences (Steed's method)."""
    upper, a, b, x = not beta and work[_KIND, j] == UPPER_GAMMA, work[_A, j], work[_B, j], work[_X, j]
    pull = _times(_numerator(beta, upper, n, a, b, x), _read(work, _RATIO, j))
    ratio = _inverse(_minus(_denominator(upper, n, a, x), pull))
    change = _times(_read(work, _CHANGE, j), _times(pull, ratio))
    total = _minus(_read(work, _TOTAL, j), change)
    _write(work, _RATIO, j, ratio, entries)
    _write(work, _CHANGE, j, change, entries)
    _write(work, _TOTAL, j, total, entries)
    size = abs(change[0])
    if entries > 1:  # at a whole shape the value's series ends early, and those of its derivatives do not
        size += a * (abs(change[1]) + a * abs(change[2]))
    if entries > 3:
        size += b * (abs(change[3]) + a * abs(change[4]) + b * abs(change[5]))
    work[_GOING, j] = size > 1e-16 * total[0]


def _fill(beta: bool, entries: int, out: np.ndarray, given: np.ndarray) -> None:
    work = empty((_TOTAL + 6, _TOGETHER))
    for start in range(0, given.shape[1], _TOGETHER):
        size = min(_TOGETHER, given.shape[1] - start)
        for j in range(size):
            kind, a, b, x = given[_KIND, start + j], given[_A, start + j], given[_B, start + j], given[_X, start + j]
            x = x if 0 < a <= LARGEST_SHAPE and 0 < b <= LARGEST_SHAPE and 0 <= x < inf else nan
            work[_KIND, j], work[_A, j], work[_B, j], work[_X, j], work[_GOING, j] = kind, a, b, x, x == x
            upper = kind == UPPER_GAMMA
            ratio = _inverse(_denominator(upper, 1, a, x))
            change = _times(_numerator(beta, upper, 1, a, b, x), ratio)
            _write(work, _RATIO, j, ratio, entries)
            _write(work, _CHANGE, j, change, entries)
            _write(work, _TOTAL, j, _minus(_denominator(upper, 0, a, x), change), entries)
        for pair in range(1, _MOST_TERMS // 2):  # an even term can be far smaller than the next
            going = 0
            for j in range(size):
                if work[_GOING, j]:
                    _add_term(beta, entries, 2 * pair, work, j)
                    _add_term(beta, entries, 2 * pair + 1, work, j)
                    going += 1
            if not going:
                break
        for j in range(size):
            total = _read(work, _TOTAL, j)
            r = 1 / total[0]
            _write(out, 0, start + j, _through(total, total[0], r, -r * r), entries)


def kernel(out: np.ndarray, given: np.ndarray) -> None:
    """For each column (kind, a, b, x): the fraction, then the derivatives of its log. All are beta functions or none.

    `out` has 1 row, 3 for a gamma function, or 6 for the beta function.
    """
    if len(out) == 6:
        _fill(True, 6, out, given)
    elif len(out) == 3:
        _fill(False, 3, out, given)
    elif given[_KIND, 0] == BETA:
        _fill(True, 1, out, given)
    else:
        _fill(False, 1, out, given)
