"""A look-up table whose newest rows lie in memory, and the rest in the driver's tables."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw

from detector.flow.stored import Stored
from detector.flow.table import Table
from detector.flow.tables import Tables

V = TypeVar("V")

_encode = msgspec.msgpack.Encoder().encode


class Spilling(Generic[V]):
    """It holds about the last `limit` rows. A short stream never touches the disk, and a long one fills no memory."""

    def __init__(self, tables: Tables, name: str, value_type: Any, limit: int, in_memory: int) -> None:
        self._recent: Table[Raw] = Table(tables, name, Raw)  # Packed, a row takes a third of the memory.
        self._in_memory = min(in_memory, limit)
        self._on_disk = limit - self._in_memory
        # How many rows have left memory. That count is the disk's clock.
        self._spilled: Table[int] = Table(tables, f"{name} spilled", int)
        self._older: Stored[Raw] = Stored(tables, f"{name} older", Raw, self._on_disk)
        self._decode = msgspec.msgpack.Decoder(value_type).decode

    @property
    def has_forgotten(self) -> bool:
        return (self._spilled.get("") or 0) > self._on_disk

    def get(self, key: str) -> V | None:
        if (packed := self._recent.get(key)) is None and self._spilled.rows:
            self._older.now = self._spilled.rows[""]
            packed = self._older.get(key)
        return None if packed is None else self._decode(packed)

    def put(self, key: str, value: V) -> None:
        self._recent.put(key, Raw(_encode(value)))

    def overwrite(self, key: str, value: V) -> None:
        """Unlike `put`, it leaves no earlier value on disk."""
        self._older.pop(key)
        self.put(key, value)

    def drop_oldest(self, expired: Callable[[V], bool]) -> None:
        """From memory, for as long as they have expired."""
        rows = self._recent.rows
        while rows and expired(self._decode(rows[key := next(iter(rows))])):
            self._recent.pop(key)

    def spill(self) -> None:
        while len(self._recent.rows) > self._in_memory:
            key, packed = next(iter(self._recent.rows.items()))
            self._older.now = spilled = (self._spilled.get("") or 0) + 1
            self._spilled.put("", spilled)
            self._recent.pop(key)
            if self._on_disk:
                self._older.put(key, packed)
