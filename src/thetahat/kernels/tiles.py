"""Products with a tile: a few rows of a matrix, turned on their side so that every loop runs along the rows.

The kernels of `linear` call these. A tile holds any column of ones and then the dense columns, `columns` in all.
`sparse` holds the pointers, places and values of the CSR columns that follow them.
Loops over a tile run to its end, which spares the code for a remainder; rows past the last have weight 0.
"""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import ndarray, uint64, zeros

from thetahat.kernels.runtime import OPTIONS, accumulate

TILE = 128  # rows
_PITCH = TILE + 8  # from column to column; a power of 2 would put them all in the same sets of the cache
_INT, _FOUR = ir.IntType(32), ir.VectorType(ir.DoubleType(), 4)
_SHUFFLES = {1: ((0, 4, 2, 6), (1, 5, 3, 7)), 2: ((0, 1, 4, 5), (2, 3, 6, 7))}  # of two lines that far apart
_loops = numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


@intrinsic
def _turn(typing: Any, tile: Any, to: Any, cells: Any, at: Any, down: Any) -> Any:
    """Transpose four rows by four columns in registers, which the compiler does not find for itself."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def line(array: int, step: Any, count: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, args[array]).data
            index = builder.add(args[array + 1], builder.mul(step, step.type(count)))
            return builder.bitcast(builder.gep(data, [index]), _FOUR.as_pointer())

        lines = [builder.load(line(2, args[4], i), align=8) for i in range(4)]
        for gap, masks in _SHUFFLES.items():
            for a in (0, 3 - gap):
                pair = lines[a], lines[a + gap]
                lines[a], lines[a + gap] = (builder.shuffle_vector(*pair, ir.VectorType(_INT, 4)(m)) for m in masks)
        for j in range(4):
            builder.store(lines[j], line(0, args[4].type(_PITCH), j), align=8)

    return types.none(tile, types.int64, cells, types.int64, types.int64), build


@intrinsic
def _prefetch(typing: Any, cells: Any, at: Any) -> Any:
    """Have memory send cells[at] while the processor works. It is only a hint, so `at` may be past the end."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(hint, [pointer, _INT(0), _INT(2), _INT(1)])  # data to be read, for the second cache

    return types.none(cells, types.int64), build


def new_tile(columns: int, ones: int) -> ndarray:
    """It starts on a line of the cache. After its columns come two that stay 0, and three to work in."""
    memory = zeros((columns + 5) * _PITCH + 8)
    tile = memory[-memory.ctypes.data % 64 // 8 :]
    tile[: ones * TILE] = 1.0
    return tile


@_loops
def fill(tile: ndarray, cells: ndarray, down: int, across: int, ones: int, columns: int, start: int, size: int) -> None:
    """Take `size` rows from row `start`. Entry (i, j) of the dense columns is cells[i * down + j * across]."""
    width = columns - ones
    turned = size & ~3 if across == 1 and width >= 4 else 0
    for i in range(0, turned, 4):
        for column in range(0, width, 4):
            j, ahead = min(column, width - 4), (start + TILE + i) * down + 4 * column
            _turn(tile, (ones + j) * _PITCH + i, cells, (start + i) * down + j, down)
            _prefetch(cells, ahead)
            _prefetch(cells, ahead + 8)
    for j in range(width if turned < size else 0):
        to, at = (ones + j) * _PITCH + turned, (start + turned) * down + j * across
        for i in range(size - turned):
            tile[uint64(to + i)] = cells[uint64(at + i * down)]
        for i in range(0, TILE, 8):
            _prefetch(cells, at + (TILE + i) * down)


@_loops
def _three(tile: ndarray, j: int, i: int) -> tuple[float, float, float]:
    return tile[uint64(j * _PITCH + i)], tile[uint64((j + 1) * _PITCH + i)], tile[uint64((j + 2) * _PITCH + i)]


@_loops
def add_times(tile: ndarray, columns: int, sparse: Any, start: int, size: int, by: ndarray, out: Any, at: int) -> None:
    """Add to out[at:] the rows times a vector."""
    pointers, places, values = sparse
    for j in range(columns):
        factor = by[j]
        for i in range(TILE):
            out[at + i] += factor * tile[uint64(j * _PITCH + i)]
    for i in range(size if len(values) else 0):
        entry, last = pointers[uint64(start + i)], pointers[uint64(start + i + 1)]
        while entry < last:
            out[at + i] += values[uint64(entry)] * by[uint64(columns + places[uint64(entry)])]
            entry += 1


@_loops
def _add_sums(tile: ndarray, columns: int, weights: Any, at: int, out: ndarray) -> None:
    for j in range(columns):
        total = 0.0
        for i in range(TILE):
            total = accumulate(total, weights[at + i] * tile[uint64(j * _PITCH + i)])
        out[j] += total


@_loops
def _add_gram(tile: ndarray, columns: int, weights: Any, at: int, out: ndarray, k: int) -> None:
    """Add to the lower triangle, three columns by three at a time, so that the nine sums stay in registers."""
    spare = columns + 2
    for a in range(0, columns, 3):
        for j in range(3):
            for i in range(TILE):
                tile[uint64((spare + j) * _PITCH + i)] = tile[uint64((a + j) * _PITCH + i)] * weights[at + i]
        for b in range(0, a + 1, 3):
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for i in range(TILE):
                (u0, u1, u2), (v0, v1, v2) = _three(tile, spare, i), _three(tile, b, i)
                s00, s01, s02 = accumulate(s00, u0 * v0), accumulate(s01, u0 * v1), accumulate(s02, u0 * v2)
                s10, s11, s12 = accumulate(s10, u1 * v0), accumulate(s11, u1 * v1), accumulate(s12, u1 * v2)
                s20, s21, s22 = accumulate(s20, u2 * v0), accumulate(s21, u2 * v1), accumulate(s22, u2 * v2)
            for j, total in enumerate((s00, s01, s02, s10, s11, s12, s20, s21, s22)):
                if b + j % 3 <= a + j // 3 < columns:
                    out[uint64((a + j // 3) * k + b + j % 3)] += total


@_loops
def add_products(
    tile: ndarray,
    columns: int,
    sparse: Any,
    start: int,
    size: int,
    weights: Any,
    at: int,
    degree: int,
    out: Any,
    k: int,
) -> None:
    """Add to `out` the sum of weights[at:] times 1, each row, or each row's outer product: of degree 0, 1 or 2.

    Entry (a, b) of the last is out[a * k + b], and only those with a >= b are right.
    """
    pointers, places, values = sparse
    for i in range(size, TILE):
        weights[at + i] = 0.0
    if degree == 0:
        total = 0.0
        for i in range(TILE):
            total = accumulate(total, weights[at + i])
        out[0] += total
        return
    if degree == 1:
        _add_sums(tile, columns, weights, at, out)
    else:
        _add_gram(tile, columns, weights, at, out, k)
    for i in range(size if len(values) else 0):
        first, last = uint64(pointers[uint64(start + i)]), uint64(pointers[uint64(start + i + 1)])
        for entry in range(first, last):
            place, value = places[entry], weights[at + i] * values[entry]
            if degree == 1:
                out[uint64(columns + place)] += value
            else:
                row = (columns + place) * k
                for j in range(columns):
                    out[uint64(row + j)] += value * tile[uint64(j * _PITCH + i)]
                for other in range(first, last):
                    if places[other] <= place:
                        out[uint64(row + columns + places[other])] += value * values[other]


@_loops
def mirror(out: ndarray, size: int, k: int) -> None:
    """Copy the lower triangle of a square of this size to the upper."""
    for a in range(size):
        for b in range(a):
            out[uint64(b * k + a)] = out[uint64(a * k + b)]
