"""What a benchmark job is. Each module `jobs_*.py` beside this one has a function `jobs(scale)` that yields them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Job:
    """One task, done by us and by each peer. Every callable does the whole task and returns its answer as numbers.

    A peer counts only if its answer equals ours to `rtol`, relative to the largest entry (None: answers are random).
    `share` is the part of the task that the peers do, where a loop is too slow to run whole; their answer is then
    compared with the start of ours. `data` holds the input arrays, to time one read of them.
    """

    name: str
    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    target: float | None = None  # how many times faster than the fastest peer, at scale 1
    rtol: float | None = 1e-3
    share: float = 1.0
    data: tuple[Any, ...] = ()
