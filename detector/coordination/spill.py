"""A look-up table whose newest rows lie in memory, and the rest in the driver's tables."""

from typing import Any, Generic, TypeVar

from detector.flow.stored import Stored
from detector.flow.table import Table
from detector.flow.tables import Tables

V = TypeVar("V")


class Spilling(Generic[V]):
    """It holds about the last `limit` rows. A short stream never touches the disk, and a long one fills no memory."""

    def __init__(self, tables: Tables, name: str, value_type: Any, limit: int, in_memory: int) -> None:
        self.recent: Table[V] = Table(tables, name, value_type)
        self._in_memory = min(in_memory, limit)
        self._on_disk = limit - self._in_memory
        # How many rows have left memory. That count is the disk's clock.
        self._spilled: Table[int] = Table(tables, f"{name} spilled", int)
        self._older: Stored[V] = Stored(tables, f"{name} older", value_type, self._on_disk)

    @property
    def has_forgotten(self) -> bool:
        return (self._spilled.get("") or 0) > self._on_disk

    def get(self, key: str) -> V | None:
        if (value := self.recent.get(key)) is None and self._spilled.rows:
            self._older.now = self._spilled.rows[""]
            return self._older.get(key)
        return value

    def overwrite(self, key: str, value: V) -> None:
        """Unlike `recent.put`, it leaves no earlier value on disk."""
        self._older.pop(key)
        self.recent.put(key, value)

    def spill(self) -> None:
        while len(self.recent.rows) > self._in_memory:
            key, value = next(iter(self.recent.rows.items()))
            self._older.now = spilled = (self._spilled.get("") or 0) + 1
            self._spilled.put("", spilled)
            self.recent.pop(key)
            if self._on_disk:
                self._older.put(key, value)
