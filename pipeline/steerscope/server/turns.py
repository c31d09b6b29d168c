"""Shares the decode thread's time between parties whose pieces of work differ in size."""

import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager


class Turns:
    """Start-time fair queuing. A party that was idle earns no credit, and keeps any debt."""

    def __init__(self) -> None:
        self._now = 0.0
        self._next_start: dict[Hashable, float] = {}

    @contextmanager
    def next(self, weights: Mapping[Hashable, int]) -> Iterator[Hashable]:
        """Yields whose turn it is among the busy parties, and charges it the time that the block takes."""
        party = min(weights, key=self._start)
        self._now, began = self._start(party), time.perf_counter()
        yield party
        self._next_start[party] = self._now + (time.perf_counter() - began) / weights[party]

    def _start(self, party: Hashable) -> float:
        return max(self._now, self._next_start.get(party, 0.0))
