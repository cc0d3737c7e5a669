"""Times a stream so that the result does not depend on what other streams do."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

Costs = dict[str, float]
"""The seconds that each piece of shared work took, by its name."""


class Stopwatch:
    """Measures a stream's time as if it ran alone.

    Waiting is left out. Each cache entry that the stream uses is counted once, at the time that it
    took to compute, whichever stream computed it.
    """

    def __init__(self) -> None:
        self._origin = time.perf_counter()
        self._used: Costs = {}
        self._done_here: set[str] = set()

    @property
    def seconds(self) -> float:
        return self._elapsed() + sum(self._used.values())

    @property
    def reused_seconds(self) -> float:
        """The part of `seconds` that other streams spent."""
        return sum(cost for name, cost in self._used.items() if name not in self._done_here)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the time of the block out."""
        before = self._elapsed()
        try:
            yield
        finally:
            self._origin = time.perf_counter() - before

    @contextmanager
    def measuring(self, name: str) -> Iterator[Costs]:
        """Time the computation of the cache entry `name`.

        When the block ends, the yielded dict holds its cost and the costs of the entries it used.
        """
        outer, self._used, before = self._used, {}, self._elapsed()
        try:
            yield self._used
            self._used[name] = self._elapsed() - before
            self._done_here.add(name)
        finally:
            self._used = outer

    def charge(self, costs: Mapping[str, float]) -> None:
        """Count the costs of cache entries, unless they have been counted already."""
        for name, cost in costs.items():
            self._used.setdefault(name, cost)

    def _elapsed(self) -> float:
        return time.perf_counter() - self._origin
