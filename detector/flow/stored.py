"""Tables for more rows than a `Table` should hold: one that stays on disk, and one that does no work for each row."""

import math
from typing import Any, Generic, TypeVar

import msgspec

from detector.flow.table import released_rows
from detector.flow.tables import Tables

GENERATIONS = 4
MOST_UNWRITTEN = 1_000  # A row takes long to write into a large table, and a save has to write these.

V = TypeVar("V")


class Stored(Generic[V]):
    """Typed values on disk, each kept for `keep_seconds` after it was put. Set `now` as the time moves."""

    def __init__(self, tables: Tables, name: str, value_type: Any, keep_seconds: float) -> None:
        self.now = -math.inf
        self._rows, self._keep_seconds = tables.rows_for(self, name), keep_seconds
        self._value_type, self._batch = value_type, min(tables.cache_items, MOST_UNWRITTEN) + 1
        self._unwritten: dict[str, tuple[float, V] | None] = {}  # With the time that it was put.
        self._decode = msgspec.msgpack.Decoder(tuple[float, value_type]).decode

    def __len__(self) -> int:
        return len(self._unwritten)

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def get(self, key: str) -> V | None:
        if key in self._unwritten:
            row = self._unwritten[key]
        else:
            row = self._decode(raw) if (raw := self._rows.get(key)) else None
        return row[1] if row and not -math.inf < row[0] < self.now - self._keep_seconds else None

    def put(self, key: str, value: V) -> None:
        self._unwritten[key] = self.now, value
        if len(self._unwritten) > self._batch:
            self.save()

    def pop(self, key: str) -> V | None:
        if (value := self.get(key)) is not None:
            self._unwritten[key] = None
        return value

    def load(self) -> None:
        """Its rows are read as they are needed."""

    def save(self) -> None:
        for time, key in self._rows.between(-math.inf, self.now - self._keep_seconds, 2 * self._batch):
            # A row that was put before the time was known is kept from now.
            value = self.get(key) if time == -math.inf else None
            self._unwritten.setdefault(key, None if value is None else (self.now, value))
        rows, self._unwritten = self._unwritten, {}
        self._rows.remove([key for key, row in rows.items() if row is None])
        self._rows.write([(key, row[0], msgspec.msgpack.encode(row)) for key, row in rows.items() if row])

    def take_over(self, segment: bytes) -> None:
        for key, value in released_rows(segment, self._value_type):
            self.pop(key) if value is None else self.put(key, value)


class BulkTable:
    """For rows that come by the thousand, never change and are seldom read: it does no work for each row.

    Of two rows with one key, the first stands. It holds the last `limit` at least, in memory, and forgets a generation
    at a time.
    """

    def __init__(self, tables: Tables, name: str, limit: int) -> None:
        self._rows, self._generation_rows = tables.rows_for(self, name), limit / GENERATIONS
        self._generations: dict[float, dict[str, str]] = {0: {}}
        self._unwritten: dict[float, dict[str, str]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._generations.values()))

    def get(self, key: str) -> str | None:
        for generation in self._generations.values():
            if key in generation:
                return generation[key]
        return None

    def add(self, rows: dict[str, str]) -> None:
        number = max(self._generations)
        if len(self._generations[number]) >= self._generation_rows:
            self._generations[number := number + 1] = {}
            self._generations.pop(number - GENERATIONS - 1, None)
        newest = self._generations[number]
        if not newest.keys().isdisjoint(rows):
            rows = {key: value for key, value in rows.items() if key not in newest}
        if rows:
            newest.update(rows)
            self._unwritten.setdefault(number, {}).update(rows)

    def load(self) -> None:
        for number, key in self._rows.between(0, math.inf):
            self._generations.setdefault(number, {}).update(msgspec.msgpack.decode(self._rows.get(key) or b""))
        self._generations = {
            number: self._generations[number] for number in sorted(self._generations)[-GENERATIONS - 1 :]
        }

    def save(self) -> None:
        unwritten, self._unwritten = self._unwritten, {}
        self._rows.write(
            [(f"{n:.0f} {next(iter(rows))}", n, msgspec.msgpack.encode(rows)) for n, rows in unwritten.items()]
        )
        self._rows.remove([key for _, key in self._rows.between(0, min(self._generations))])

    def take_over(self, segment: bytes) -> None:
        for rows in msgspec.msgpack.decode(segment, type=list[dict[str, str]]):
            self.add(rows)
