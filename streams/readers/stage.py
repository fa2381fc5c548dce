"""Events in a DuckDB table that spills to disk, with the few columns that ordering and repairs ask about."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import duckdb
import msgspec

from detector.errors import TurfwatchError
from detector.records.base import encode
from detector.records.events import MAX_EVENT_BYTES, BadEvent, Event

MEMORY_MB = 128
MAX_MEMORY_MB = 2048
# DuckDB holds rows by the thousand, so long events would break its memory limit. They wait in a file of their own.
_INLINE_BYTES = 2048
MAX_BYTES = MAX_EVENT_BYTES - 256  # With room for the longer spelling of times on the wire, and for a repair.

_STUB_FIELDS = ("id", "kind", "time", "root", "parent", "followers")

Cursor = duckdb.DuckDBPyConnection
STORED = "payload, place, size"  # The columns from which `Staging.event` makes an event.
_decode = msgspec.json.Decoder(Event).decode

# `root` is null where it is the event's own id, and `kept` marks the events of an earlier run.
_COPIES = """
CREATE TABLE copies (id VARCHAR, kind VARCHAR, time DOUBLE, root VARCHAR, parent VARCHAR, own_root BOOLEAN,
                     kept BOOLEAN, payload VARCHAR, place BIGINT, size INTEGER);
CREATE TABLE versions (first VARCHAR, id VARCHAR, rank INTEGER)
"""
_LOAD = """
INSERT INTO copies
SELECT e.id, e.kind, e.time, CASE WHEN e.kind <> 'post' THEN nullif(e.root, e.id) END,
       CASE WHEN e.kind <> 'post' THEN e.parent END, coalesce(e.root = e.id, false), $kept,
       json::VARCHAR, e.place, e.size
FROM (
    SELECT json, json_transform(json, '{"id": "VARCHAR", "kind": "VARCHAR", "time": "DOUBLE", "root": "VARCHAR",
                                        "parent": "VARCHAR", "place": "BIGINT", "size": "INTEGER"}') AS e
    FROM read_ndjson_objects($file, maximum_object_size = 1048576)
)
"""
_LOAD_VERSIONS = "INSERT INTO versions SELECT DISTINCT json->>0, json->>1, json->>2 FROM read_ndjson_objects($file)"


def connect(folder: Path, memory_mb: int) -> Cursor:
    config: dict[str, Any] = {
        "threads": 1,
        "memory_limit": f"{memory_mb}MB",
        "temp_directory": str(folder / "spill"),  # Tables and sorts past the limit go here.
        "preserve_insertion_order": False,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    return duckdb.connect(config=config)


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = str(error).partition("\n")[0]
        raise TurfwatchError(f"cannot order the events on disk (set TMPDIR to a disk with room): {cause}") from None


class Staging:
    """What is added reaches the table `copies` at the next `load`."""

    def __init__(self) -> None:
        self._temporary = TemporaryDirectory(prefix="turfwatch-")
        self._folder = Path(self._temporary.name)
        self._staged = {kept: self._open(f"staged-{kept}.jsonl") for kept in (False, True)}
        self._long = self._open("long")
        self._long_reader = (self._folder / "long").open("rb", buffering=0)
        self._versions = self._open("versions.jsonl")
        self._db = connect(self._folder, MEMORY_MB)
        self._db.execute(_COPIES)
        self._memory_mb = MEMORY_MB
        self._loaded = False

    def _open(self, name: str) -> IO[bytes]:
        return (self._folder / name).open("w+b", buffering=2**18)

    def add(self, event: Event, kept: bool = False) -> None:
        line = encode(event)
        if len(line) > _INLINE_BYTES:
            if len(line) > MAX_BYTES and not self._loaded:
                raise BadEvent(f"the event is over the limit of {MAX_EVENT_BYTES} bytes")
            keys = {name: value for name in _STUB_FIELDS if (value := getattr(event, name)) is not None}
            stub = encode(keys | {"digest": zlib.crc32(line), "place": self._long.tell(), "size": len(line)})
            self._long.write(line)
            line = stub
        self._staged[kept].write(line + b"\n")

    def add_versions(self, ids: Sequence[str]) -> None:
        """The names of one post, the one to keep first: the ids of its versions, or its id and its address."""
        self._versions.writelines(encode((ids[0], id_, rank)) + b"\n" for rank, id_ in enumerate(ids))

    def load(self) -> None:
        self._loaded = True
        self._long.flush()
        for kept, file in self._staged.items():
            self._drain(file, _LOAD, kept=kept)
        self._drain(self._versions, _LOAD_VERSIONS)

    def _drain(self, file: IO[bytes], query: str, **parameters: object) -> None:
        if file.tell():
            file.flush()
            self.run(query, {"file": file.name} | parameters)
            file.seek(0)
            file.truncate()

    def make_table(self, name: str, types: dict[str, str], rows: Iterable[Sequence[object]]) -> None:
        """From rows that Python has worked out."""
        self.run(f"CREATE TABLE {name} ({', '.join(f'{column} {type_}' for column, type_ in types.items())})")
        with self._open(f"{name}.jsonl") as file:
            file.writelines(encode(dict(zip(types, row, strict=True))) + b"\n" for row in rows)
            self._drain(file, f"INSERT INTO {name} FROM read_ndjson($file, columns = {types})")

    @_on_disk()
    def run(self, query: str, parameters: object = None, cursor: Cursor | None = None) -> Cursor:
        """Spilling itself takes memory, more so with very long ids. A step that runs out gets twice as much."""
        cursor = cursor or self._db
        while True:
            try:
                return cursor.execute(query, parameters)
            except duckdb.OutOfMemoryException:
                if self._memory_mb >= MAX_MEMORY_MB:
                    raise
                self._memory_mb *= 2
                cursor.execute(f"SET memory_limit = '{self._memory_mb}MB'")

    @_on_disk()
    def number(self, query: str) -> int:
        return self.run(query).fetchall()[0][0]

    def rows(self, query: str) -> Iterator[Any]:
        with _on_disk(), self._db.cursor() as cursor:
            self.run(query, cursor=cursor)
            while rows := cursor.fetchmany(2048):
                yield from rows

    def event(self, payload: str, place: int | None, size: int) -> Event:
        if place is None:
            return _decode(payload)
        self._long_reader.seek(place)
        return _decode(self._long_reader.read(size))

    def replace_copies(self, table: str) -> None:
        """Drop the copies whose `rowid` a table lists as `copy`, and load what was added in their place."""
        self.run(f"DELETE FROM copies WHERE rowid IN (SELECT copy FROM {table})")
        self.run(f"DROP TABLE {table}")
        self.load()

    def close(self) -> None:
        self._db.close()
        for file in (*self._staged.values(), self._long, self._long_reader, self._versions):
            file.close()
        self._temporary.cleanup()
