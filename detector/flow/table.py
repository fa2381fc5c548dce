"""Keyed state that an operator holds in memory, with a copy in the driver's tables.

The copy is cut into pages, which follow each other in the order that their rows were put. A row that is put again
leaves its page for a new one at the end. A save writes the new pages and those that lost a row. So its cost follows
what has changed, and no earlier value of a row outlasts it, with whatever deleted words that held.
"""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

import msgspec

from detector.flow.operator import Operator
from detector.flow.tables import Row, Tables

PAGE_ROWS, PAGE_BYTES = 64, 8_192  # At most, but for one long row.
UNLIMITED = 1 << 62  # For a table that its owner bounds in another way.

V = TypeVar("V")

_encode = msgspec.msgpack.Encoder().encode


class _Page(msgspec.Struct, gc=False, eq=False):
    number: int
    keys: list[str]  # Some may have left it since it was written.


class Table(Generic[V]):
    """Past `limit` rows it forgets the one that was put longest ago. A value changed in place must be put again."""

    def __init__(self, tables: Tables, name: str, value_type: Any, limit: int = UNLIMITED) -> None:
        self.rows: OrderedDict[str, V] = OrderedDict()
        self.get = self.rows.get
        self._limit, self._pages = limit, tables.rows_for(self, name)
        self._page_of: dict[str, _Page] = {}  # The rows that have no page yet are the last of `rows`.
        self._outdated: set[_Page] = set()
        self._last_page = 0
        self._value_type = value_type

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, key: object) -> bool:
        return key in self.rows

    def put(self, key: str, value: V) -> None:
        rows = self.rows
        if key in rows:
            rows.move_to_end(key)
            if key in self._page_of:
                self._outdated.add(self._page_of.pop(key))
        elif len(rows) >= self._limit:
            self.pop(next(iter(rows)))
        rows[key] = value

    def pop(self, key: str) -> V | None:
        if key in self._page_of:
            self._outdated.add(self._page_of.pop(key))
        return self.rows.pop(key, None)

    def load(self) -> None:
        decode = msgspec.msgpack.Decoder(dict[str, self._value_type]).decode  # type: ignore[name-defined]
        for number, key in self._pages.between(0, math.inf):
            rows, self._last_page = decode(self._pages.get(key) or b""), int(number)
            self.rows.update(rows)
            self._page_of.update(dict.fromkeys(rows, _Page(self._last_page, list(rows))))

    def save(self) -> None:
        outdated, self._outdated = self._outdated, set()
        for page in outdated:
            page.keys = [key for key in page.keys if self._page_of.get(key) is page]
        self._pages.remove([str(page.number) for page in outdated if not page.keys])
        self._pages.write((str(page.number), page.number, self._packed(page.keys)) for page in outdated if page.keys)
        new = list(islice(reversed(self.rows), len(self.rows) - len(self._page_of)))[::-1]
        self._pages.write(row for at in range(0, len(new), PAGE_ROWS) for row in self._paged(new[at : at + PAGE_ROWS]))

    def take_over(self, segment: bytes) -> None:
        for key, value in released_rows(segment, self._value_type):
            self.pop(key) if value is None else self.put(key, value)

    def _paged(self, keys: list[str]) -> Iterator[Row]:
        packed, half = self._packed(keys), len(keys) // 2
        if len(packed) > PAGE_BYTES and half:
            yield from self._paged(keys[:half])
            yield from self._paged(keys[half:])
        else:
            self._last_page += 1
            self._page_of.update(dict.fromkeys(keys, _Page(self._last_page, keys)))
            yield str(self._last_page), self._last_page, packed

    def _packed(self, keys: list[str]) -> bytes:
        return _encode(dict(zip(keys, map(self.get, keys), strict=True)))


def released_rows(segment: bytes, value_type: Any) -> Iterator[tuple[str, Any]]:
    """The rows that a table of 0.2.0 had put, with None for those that it had popped."""
    decode = msgspec.msgpack.Decoder(value_type).decode
    for key, packed in msgspec.msgpack.decode(segment, type=dict[str, msgspec.Raw]).items():
        yield key, None if bytes(packed) == _encode(None) else decode(bytes(packed))


class TableOperator(Operator):
    """An operator whose whole state is the parts that it makes in `tables`."""

    def __init__(self, tables: Tables | None) -> None:
        self.tables = tables or Tables()

    @property
    def held(self) -> int:
        return sum(map(len, self.tables.parts.values()))

    def save(self) -> None:
        self.tables.save()

    def restore(self, released: Iterable[bytes] = ()) -> None:
        for part in self.tables.parts.values():
            part.load()
        for segment in released:
            name, _, rest = segment.partition(b":")
            self.tables.parts[name.decode()].take_over(rest)
