"""One pass over the rows: the log-likelihood and its derivatives by the coordinates, block by block.

Nothing here needs the whole of the data. The jets of two sets of rows in the same coordinates add.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from thetahat.kernels import threads
from thetahat.kernels.blas import one_thread
from thetahat.kernels.linear import WIDEST_TILE
from thetahat.likelihood.model import unpack
from thetahat.likelihood.regression.design import Design
from thetahat.likelihood.regression.matrix import BLOCK_CELLS, Block
from thetahat.likelihood.regression.responses import Response, RowJets
from thetahat.likelihood.sample import Sample
from thetahat.likelihood.scores import RowScores, score_slices


def _joined(slices: Sequence[slice]) -> slice:
    return slice(slices[0].start, slices[-1].stop)


class Passes:
    """A response, and a design for each of its predictors. Neighbours may share one, as the classes of a softmax do.

    The coordinates are those of each predictor in turn. `offset` is added to the first predictor.
    """

    def __init__(self, response: Response, designs: Sequence[Design], offset: np.ndarray | None = None) -> None:
        self.response, self.designs, self.offset = response, tuple(designs), offset
        ends = list(itertools.accumulate((len(design.scale) for design in designs), initial=0))
        self.spans, self.k = [slice(*pair) for pair in itertools.pairwise(ends)], ends[-1]
        self._runs: list[tuple[Design, slice, slice]] = []  # a design, its predictors, and their coordinates
        for design, run in itertools.groupby(range(len(designs)), key=self.designs.__getitem__):
            own = list(run)
            self._runs.append((design, slice(own[0], own[-1] + 1), slice(ends[own[0]], ends[own[-1] + 1])))
        self._pairs: list[tuple[int, int, list[tuple[int, int]]]] = []  # two runs, and some pairs of their predictors
        for left, right in itertools.combinations_with_replacement(range(len(self._runs)), 2):
            first, second = (range(len(designs))[self._runs[run][1]] for run in (left, right))
            pairs = [(a, b) for b in second for a in first if a <= b]
            self._pairs += [(left, right, pairs[i : i + 10]) for i in range(0, len(pairs), 10)]
        self._implied = [
            (d, span)
            for d, span in zip(designs, self.spans, strict=True)
            if not d.is_explicit and d.matrix.width > d.matrix.intercept
        ]
        width = sum(len(d.scale) if d.is_explicit else d.matrix.dense_width for d, _, _ in self._runs)
        varying, entries = self._runs[0][1].stop, sum(d.matrix.row_entries for d, _, _ in self._runs)
        alone = all(d.matrix.width == d.matrix.intercept for d in designs[varying:])
        self.fused = response.fused(varying) if alone and width <= WIDEST_TILE else None  # one loop gives the jets
        size, self._row_cells = response.size, width + 4 * (entries + len(designs))
        # Blocks are a small share of the data, but worth adding a Hessian for. A sparse product has a high overhead.
        share, least, most = (4, 200_000, 2_000_000) if 4 * entries > width else (40, 1 << 16, 1 << 19)
        cells = min(max(size * self._row_cells // share, least), most)
        count = -(-size // max(cells // self._row_cells, min(self.k, 512, size // 32), 16))
        self.slices = [slice(size * i // count, size * (i + 1) // count) for i in range(count)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Passes, (self.response, self.designs, self.offset)

    def on(self, sample: Sample) -> Passes:
        """The same covariates with other responses."""
        return Passes(self.response.on(sample), self.designs, self.offset)

    def scores(self, theta: np.ndarray) -> RowScores:
        """For a batch of one, at (k,) coordinates."""
        weights = self.response.sample.weights

        def blocks() -> Iterator[tuple[slice, np.ndarray]]:
            for block, (_, slopes, _) in self.by_block(theta):
                for rows in score_slices(block, self.k):
                    own = slopes[:, 0, rows.start - block.start : rows.stop - block.start, None]
                    own = own if weights is None else own / weights[rows, None]
                    yield rows, np.hstack([d.table(rows) * slope for d, slope in zip(self.designs, own, strict=True)])

        return RowScores(self.response.size, self.k, blocks, weights)

    def take(self, rows: np.ndarray) -> Passes:
        """A copy of these rows of a batch of one."""
        taken = {design: design.on(design.matrix.gathered(rows)) for design, _, _ in self._runs}
        response = self.response.on(self.response.sample.take(rows))
        return Passes(response, [taken[d] for d in self.designs], None if self.offset is None else self.offset[rows])

    def keeping(self, wanted: np.ndarray) -> tuple[Passes, np.ndarray]:
        """The passes with only some columns, among them those of the `wanted` coordinates, and the mask of all kept."""
        designs, kept = list(self.designs), np.ones(self.k, dtype=bool)
        for design, own, span in self._runs:
            columns = np.logical_or.reduce(wanted[span].reshape(-1, len(design.scale)))
            columns[0] = True
            if not columns.all():
                designs[own] = [design.keeping(columns)] * (own.stop - own.start)
                kept[span] = np.tile(columns, own.stop - own.start)
        return Passes(self.response, designs, self.offset), kept

    def _stored(self, theta: np.ndarray) -> list[np.ndarray]:
        """For each run, its predictors' coefficients as (predictors * m, columns)."""
        if len(self._runs) == len(self.designs):
            return [design.stored(theta[:, span]) for design, _, span in self._runs]
        return [
            design.stored(theta[:, span].reshape(len(theta), -1, len(design.scale)).swapaxes(0, 1)).reshape(
                -1, len(design.scale)
            )
            for design, _, span in self._runs
        ]

    def _linear(self, blocks: list[Block], stored: list[np.ndarray], count: int) -> list[np.ndarray]:
        products = list(map(Block.times, blocks, stored))
        if len(products) == len(self.designs):
            return products
        return [product[first : first + count] for product in products for first in range(0, len(product), count)]

    def _visit(
        self, stored: list[np.ndarray], which: np.ndarray, rows: slice, order: int
    ) -> tuple[list[Block], RowJets]:
        blocks = [design.block(rows) for design, _, _ in self._runs]
        predictors = self._linear(blocks, stored, len(which))
        if self.offset is not None:
            predictors[0] = predictors[0] + self.offset[rows]
        return blocks, self.response.jets(predictors, self.response.at(which, rows), order)

    def _add_slopes(self, gradient: np.ndarray, blocks: list[Block], slopes: np.ndarray) -> None:
        for block, (_, own, span) in zip(blocks, self._runs, strict=True):
            if own.stop == own.start + 1:
                gradient[:, span] += block.transposed(slopes[own.start])
                continue
            sums = block.transposed(slopes[own].reshape(-1, slopes.shape[2]))
            gradient[:, span] += (
                sums.reshape(-1, len(gradient), sums.shape[1]).swapaxes(0, 1).reshape(len(gradient), -1)
            )

    def _unstore(self, sums: np.ndarray) -> None:
        for design, span in self._implied:
            sums[..., span] = design.unstored(sums[..., span])

    def _in_one_loop(self, stored: np.ndarray, which: np.ndarray, order: int, slices: Sequence[slice]) -> np.ndarray:
        assert self.fused
        design, data = self.designs[0], self.response.columns
        jets = np.zeros((len(which), 1 + self.k + (order > 1) * self.k**2))
        if design.uncut:
            self.fused.add(jets, stored, which, _joined(slices), design.uncut.layout, data, self.offset)
        else:
            for rows in slices:
                self.fused.add(jets, stored, which, rows, design.block(rows).layout, data, self.offset, rows.start)
        return jets

    def _sum(self, stored: list[np.ndarray], which: np.ndarray, order: int, slices: Sequence[slice]) -> np.ndarray:
        k = self.k
        jets = np.zeros((len(which), 1 + k + (k * k if order > 1 else 0)))
        for rows in slices:
            blocks, (values, slopes, curvature) = self._visit(stored, which, rows, order)
            jets[:, 0] += values.sum(axis=1)
            self._add_slopes(jets[:, 1 : 1 + k], blocks, slopes)
            if order > 1:
                hessian = jets[:, 1 + k :].reshape(-1, k, k)
                for left, right, pairs in self._pairs:
                    weights = [curvature(a, b) for a, b in pairs]
                    products = blocks[left].gram(blocks[right], np.concatenate(weights) if pairs[1:] else weights[0])
                    for j, (a, b) in enumerate(pairs):
                        hessian[:, self.spans[a], self.spans[b]] += products[j * len(jets) : (j + 1) * len(jets)]
            del blocks, values, slopes, curvature  # before the next are made
        return jets

    def _shared(self, work: Callable[[Sequence[slice]], np.ndarray], cells: int) -> np.ndarray:
        """The sum of `work` over groups of blocks. The groups depend on the data alone, and so does the rounding."""
        if len(self.slices) < 4:
            return work(self.slices)
        worth = self.response.size * self._row_cells // max(64 * cells, 2 * BLOCK_CELLS)
        count = min(len(self.slices) // 2, 16, max(worth, 2)) & ~1
        ends = [len(self.slices) * i // count for i in range(count + 1)]

        def piece(first: int, last: int) -> list[np.ndarray]:
            with np.errstate(all="ignore"):
                return [work(self.slices[ends[i] : ends[i + 1]]) for i in range(first, last)]

        with one_thread():
            return functools.reduce(np.ndarray.__iadd__, itertools.chain(*threads.share(piece, count)))

    def __call__(self, theta: np.ndarray, which: np.ndarray, order: int = 2) -> np.ndarray:
        """The objective. With `order` 1 the jets end after the gradient."""
        k, step = self.k, max(BLOCK_CELLS // (self.response.size * self._row_cells), 1)
        if len(theta) > step:
            starts = range(0, len(theta), step)
            return np.concatenate([self(theta[i : i + step], which[i : i + step], order) for i in starts])
        if self.fused and self.fused.earned(len(theta) * self.response.size, self._row_cells):
            stored = theta.copy()
            for design, span in self._implied:
                stored[:, span] = design.stored(theta[:, span])
            work = functools.partial(self._in_one_loop, stored, which, order)
        else:
            work = functools.partial(self._sum, self._stored(theta), which, order)
        jets = self._shared(work, k**order)
        self._unstore(jets[:, 1 : 1 + k])
        if order > 1 and (self._implied or len(self.spans) > 1):
            hessian = unpack(jets, k)[2]
            for span in self.spans[1:]:
                hessian[:, span, : span.start] = hessian[:, : span.start, span].swapaxes(1, 2)
            self._unstore(hessian)
            self._unstore(hessian.swapaxes(1, 2))
        return jets

    def _longest(self, slices: Sequence[slice]) -> Sequence[slice]:
        """For work that reads the matrix once: these blocks as one, if that copies nothing."""
        return [_joined(slices)] if all(design.uncut for design, _, _ in self._runs) else slices

    def gradient_from(self, narrow: Passes, theta: np.ndarray, sample: int) -> np.ndarray:
        """The gradient at a point whose other coordinates are 0 but for `theta`, those of `narrow` from `keeping`."""
        slopes, stored = np.empty((len(self.designs), 1, self.response.size)), narrow._stored(theta[None])
        for rows in narrow._longest(narrow.slices):
            slopes[:, :, rows] = narrow._visit(stored, np.array([sample]), rows, 1)[1][1]

        def products(slices: Sequence[slice]) -> np.ndarray:
            out = np.zeros((1, self.k))
            for rows in self._longest(slices):
                self._add_slopes(out, [design.block(rows) for design, _, _ in self._runs], slopes[:, :, rows])
            return out

        self._unstore(gradient := self._shared(products, self.k))
        return gradient[0]

    def by_block(self, theta: np.ndarray, sample: int = 0) -> Iterator[tuple[slice, RowJets]]:
        """Each block's rows and their derivatives by the predictors, at (k,) coordinates."""
        stored, which = self._stored(theta[None]), np.array([sample])
        return ((rows, self._visit(stored, which, rows, 2)[1]) for rows in self.slices)

    def curvature(self, theta: np.ndarray, sample: int) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
        """What multiplies a vector by the Hessian at (k,) coordinates without forming it, and a rough diagonal."""
        held = {rows.start: jets[2] for rows, jets in self.by_block(theta, sample)}
        count = range(len(self.designs))

        def product(stored: list[np.ndarray], slices: Sequence[slice]) -> np.ndarray:
            out = np.zeros((1, self.k))
            for rows in slices:
                blocks, second = [design.block(rows) for design, _, _ in self._runs], held[rows.start]
                moves = self._linear(blocks, stored, 1)
                changes = [sum(second(min(a, b), max(a, b)) * moves[b] for b in count) for a in count]
                self._add_slopes(out, blocks, np.array(changes))
            return out

        def times(vector: np.ndarray) -> np.ndarray:
            out = self._shared(functools.partial(product, self._stored(vector[None])), self.k)
            self._unstore(out)
            return out[0]

        def squares(slices: Sequence[slice]) -> np.ndarray:
            parts = ([d.squares(rows, held[rows.start](a, a)) for a, d in enumerate(self.designs)] for rows in slices)
            return np.asarray(sum(map(np.concatenate, parts)))

        return times, self._shared(squares, self.k)
