"""The rows of a weighted Gram matrix that belong to sparse columns. This module only runs compiled."""

from numpy import ndarray, uint64


def kernel(
    pointers: ndarray, columns: ndarray, data: ndarray, dense: ndarray, ones: int, weights: ndarray, out: ndarray
) -> None:
    """Add to out[j] the products of CSR column j with any column of ones, the rows of `dense`, and the CSR columns."""
    first = ones + len(dense)
    for row in range(len(weights)):
        i = uint64(row)
        for entry in range(pointers[i], pointers[row + 1]):
            j, value = uint64(columns[uint64(entry)]), weights[i] * data[uint64(entry)]
            if ones:
                out[j, 0] += value
            for k in range(len(dense)):
                out[j, uint64(ones + k)] += value * dense[uint64(k), i]
            for other in range(pointers[i], pointers[row + 1]):
                out[j, uint64(first + columns[uint64(other)])] += value * data[uint64(other)]
