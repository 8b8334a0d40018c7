"""The scores of rows that are spread over partitions. Each partition sends only sums of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from thetahat.inputs.keys import cluster_keys, intersection
from thetahat.integrations.dask.partitions import Partition, Partitions, Values
from thetahat.likelihood.scores import RowScores

# From the coordinates and a partition's values: the scores of its rows that count, and their places unless all do.
Scorer = Callable[[np.ndarray, Values], tuple[RowScores, np.ndarray | None]]


def _products(scorer: Scorer, theta: np.ndarray, part: Partition) -> np.ndarray:
    return scorer(theta, part.values)[0].products()


def _by_cluster(scorer: Scorer, theta: np.ndarray, part: Partition) -> list[tuple[np.ndarray, list[np.ndarray]]]:
    """A list of one, so that the sum over partitions lists them all."""
    scores, used = scorer(theta, part.values)
    ways = cluster_keys(part.values["clusters"], len(part), used)
    codes = intersection([codes for codes, _ in ways])
    firsts = np.unique(codes, return_index=True)[1]
    totals = np.vstack(list(scores.cluster_totals(codes)))
    return [(totals, [keys[own[firsts]] for own, keys in ways])]


@dataclass(frozen=True)
class SpreadScores:
    """`among` lists the partitions that have rows that count."""

    partitions: Partitions
    among: Collection[int]
    scorer: Scorer
    theta: np.ndarray

    def products(self) -> np.ndarray:
        return self.partitions.total(functools.partial(_products, self.scorer, self.theta), self.among).copy()

    def gathered(self, clusters: object) -> tuple[RowScores, list[np.ndarray]]:
        beside = self.partitions.beside(clusters=clusters)
        found = beside.total(functools.partial(_by_cluster, self.scorer, self.theta), self.among)
        totals, keys = zip(*found, strict=True)
        return RowScores.of(np.vstack(totals)), [np.concatenate(column) for column in zip(*keys, strict=True)]
