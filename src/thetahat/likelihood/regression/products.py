"""Weighted Gram matrices of a narrow block, where BLAS is slow. This module only runs compiled."""

from numpy import empty, ndarray, uint64

from thetahat.kernels.runtime import accumulate

TILE = 256  # rows that are turned on their side together, and stay in the nearest caches


def _corner(left: ndarray, right: ndarray, a: int, b: int, size: int, out: ndarray) -> None:
    """Add the products of three rows of `left` and three of `right`, whose nine sums stay in registers."""
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
    for row in range(size):
        i = uint64(row)
        u0, u1, u2, v0, v1, v2 = left[0, i], left[1, i], left[2, i], right[b, i], right[b + 1, i], right[b + 2, i]
        s00, s01, s02 = accumulate(s00, u0 * v0), accumulate(s01, u0 * v1), accumulate(s02, u0 * v2)
        s10, s11, s12 = accumulate(s10, u1 * v0), accumulate(s11, u1 * v1), accumulate(s12, u1 * v2)
        s20, s21, s22 = accumulate(s20, u2 * v0), accumulate(s21, u2 * v1), accumulate(s22, u2 * v2)
    for j, total in enumerate((s00, s01, s02, s10, s11, s12, s20, s21, s22)):
        out[a + j // 3, b + j % 3] += total


def kernel(cells: ndarray, down: int, across: int, width: int, ones: int, weights: ndarray, out: ndarray) -> None:
    """Add to the upper triangle of out[m] the Gram matrix with weights[m]. Its size is a multiple of 3.

    The columns are one of ones, if `ones`, and then `width` more. Entry (i, j) of those is cells[i*down + j*across].
    """
    padded, count = out.shape[1], weights.shape[1]
    tile, weighted = empty((padded, TILE + 8)), empty((3, TILE + 8))
    tile[:] = 1.0
    for start in range(0, count, TILE):
        size = min(TILE, count - start)
        if down == 1:
            for j in range(width):
                for i in range(size):
                    tile[uint64(ones + j), uint64(i)] = cells[uint64(start + i + j * across)]
        else:
            for i in range(size):
                for j in range(width):
                    tile[uint64(ones + j), uint64(i)] = cells[uint64((start + i) * down + j * across)]
        for m in range(len(weights)):
            for a in range(0, padded, 3):
                for j in range(3):
                    for i in range(size):
                        weighted[j, uint64(i)] = tile[uint64(a + j), uint64(i)] * weights[m, uint64(start + i)]
                for b in range(a, padded, 3):
                    _corner(weighted, tile, a, b, size, out[m])
