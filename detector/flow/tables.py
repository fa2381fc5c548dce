"""The keyed tables that a driver supplies to an operator. All of an operator's state lies in them.

`storage.tables` keeps them on disk. Those here lie in memory, for a caller that keeps nothing.

An operator may write rows at any time. They match its input only after its `save`, so only then may a driver commit.
"""

import sys
from collections.abc import Iterable
from heapq import nsmallest
from typing import Protocol

CACHE_ITEMS = 100_000

Row = tuple[str, float | None, bytes]  # A key, the time by which `between` finds the row, and a value.


class Rows(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def write(self, rows: Iterable[Row]) -> None: ...

    def remove(self, keys: Iterable[str]) -> None: ...

    def between(self, start: float, end: float, limit: int = sys.maxsize) -> list[tuple[float, str]]:
        """The times and keys of the first rows with start <= time < end, in that order."""
        ...


class Part(Protocol):
    """Some of an operator's state, such as a `Table`, that keeps itself in rows."""

    def __len__(self) -> int:
        """How many things it holds in memory."""
        ...

    def load(self) -> None: ...

    def save(self) -> None: ...

    def take_over(self, segment: bytes) -> None:
        """Add what 0.2.0 saved of it."""


class Tables:
    """One operator's tables, by name. The operator may keep about `cache_items` of what they hold in memory."""

    def __init__(self, cache_items: int = CACHE_ITEMS) -> None:
        self.cache_items = cache_items
        self.parts: dict[str, Part] = {}
        self._in_memory: dict[str, _MemoryRows] = {}

    def rows(self, name: str) -> Rows:
        return self._in_memory.setdefault(name, _MemoryRows())

    def rows_for(self, part: Part, name: str) -> Rows:
        """The part is then loaded and saved with the others. Its name is part of the stored form."""
        self.parts[name] = part
        return self.rows(name)

    def save(self) -> None:
        for part in self.parts.values():
            part.save()


class _MemoryRows:
    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}

    def get(self, key: str) -> bytes | None:
        return row[2] if (row := self._rows.get(key)) else None

    def write(self, rows: Iterable[Row]) -> None:
        self._rows.update((row[0], row) for row in rows)

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._rows.pop(key, None)

    def between(self, start: float, end: float, limit: int = sys.maxsize) -> list[tuple[float, str]]:
        timed = ((time, key) for key, time, _ in self._rows.values() if time is not None and start <= time < end)
        return nsmallest(limit, list(timed))
