"""An operator's keyed tables in the store. A row refers to its events by id, so that their words are kept once.

A long row is compressed.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from sqlite3 import Connection
from typing import Any

import msgspec
from msgspec.msgpack import Ext
from msgspec.structs import replace

from detector.flow.tables import Row, Rows
from detector.records.events import Event, Kind
from storage.tables import SCHEMA, DiskTables
from streams.store import events, records

_HAS_EVENTS = msgspec.msgpack.encode("author")
_REFERS = b"\xc1"  # Begins a row that holds references. No MessagePack value begins so.
_OUTLINE = ("id", "kind", "author", "time", "root", "parent")  # All that is left of an event once it has expired.


class StoreTables(DiskTables):
    """An event must be stored before an operator is given it."""

    def rows(self, name: str) -> Any:
        return _ReferringRows(self._db, super().rows(name))


class _ReferringRows:
    def __init__(self, db: Connection, rows: Rows) -> None:
        self._db, self._rows = db, rows
        self._decode = msgspec.msgpack.Decoder(ext_hook=self._event).decode

    def get(self, key: str) -> bytes | None:
        value = (stored := self._rows.get(key)) and records.line_of(stored)
        return msgspec.msgpack.encode(self._decode(value[1:])) if value and value.startswith(_REFERS) else value

    def write(self, rows: Iterable[Row]) -> None:
        self._rows.write((key, time, records.packed(self._referring(value))) for key, time, value in rows)

    def remove(self, keys: Iterable[str]) -> None:
        self._rows.remove(keys)

    def between(self, start: float, end: float, limit: int = sys.maxsize) -> list[tuple[float, str]]:
        return self._rows.between(start, end, limit)

    def _referring(self, value: bytes) -> bytes:
        if _HAS_EVENTS not in value or not isinstance(fields := msgspec.msgpack.decode(value), list):
            return value
        return _REFERS + msgspec.msgpack.encode(self._with_references(fields))

    def _with_references(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._with_references, value))
        if not (isinstance(value, dict) and value.keys() >= set(_OUTLINE[:4])) or value["kind"] == Kind.DELETE:
            return value
        outline = list(map(value.get, _OUTLINE))
        # A scan's store loses a post's words before the operator hears of its deletion.
        if events.deleted_among(self._db, filter(None, (value["id"], *outline[4:]))):
            return value
        text = value.get("text")
        # Of a repost's copy of a text, an operator may keep only the names.
        kept = not text or (value["kind"] == Kind.REPOST and text.startswith("RT @"))
        return Ext(0, msgspec.msgpack.encode([*outline, kept, text if kept else None]))

    def _event(self, _: int, reference: memoryview) -> Event:
        id_, kind, author, time, root, parent, kept, text = msgspec.msgpack.decode(reference)
        event = events.get(self._db, id_) or Event(id_, Kind(kind), author, time)
        return replace(event, root=root, parent=parent, text=text if kept else event.text)


@contextmanager
def written_last(db: Connection) -> Iterator[None]:
    """Meanwhile the rows lie in a temporary file, since they hold the words of posts that are yet to be deleted."""
    if not events.any_deleted(db):
        yield
        return
    db.executescript(SCHEMA.replace("CREATE TABLE", "CREATE TEMP TABLE") + "INSERT INTO keyed SELECT * FROM main.keyed")
    yield
    db.executescript("DELETE FROM main.keyed; INSERT INTO main.keyed SELECT * FROM temp.keyed; DROP TABLE temp.keyed")
