"""Saves state as its changes, and now and then whole, so that what has been dropped leaves the table."""

import time
from collections.abc import Callable, Iterable, Iterator

from streams.kafka.jobs import Save

MAX_STALE_SECONDS = 600
ERASE_ITEMS_PER_SECOND = 2_000  # Bounds the work that a run of deletes can cause.

Segments = Callable[[], Iterable[bytes]]


class Rewriter:
    """The table holds at most about twice the live state, and each item is written a bounded number of times for it."""

    def __init__(self) -> None:
        self.items = 0  # In the table, live or not. The owner adds those it restores or saves as changes.
        self.erased = False  # The table holds words that have been deleted.
        self._segments = 0
        self._stale_since: float | None = None

    def restoring(self, segments: Iterable[bytes]) -> Iterator[bytes]:
        for segment in segments:
            self._segments += 1
            self._stale_since = time.monotonic()
            yield segment

    def save(self, changes: list[bytes], live_items: int, whole: Segments) -> Save:
        now = time.monotonic()
        if changes and self._stale_since is None:
            self._stale_since = now
        if self._stale_since is None:
            return Save()
        patience = min(MAX_STALE_SECONDS, live_items / ERASE_ITEMS_PER_SECOND) if self.erased else MAX_STALE_SECONDS
        if self.items <= 2 * live_items and now - self._stale_since < patience:
            self._segments += len(changes)
            return Save(changes)
        dropped, self._segments = self._segments, 0
        self.items, self.erased, self._stale_since = live_items, False, None
        return Save(self._counted(whole()), dropped)

    def _counted(self, segments: Iterable[bytes]) -> Iterator[bytes]:
        for segment in segments:
            self._segments += 1
            yield segment
