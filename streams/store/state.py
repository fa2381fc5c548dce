"""Each step's saved state, and the items that wait for it.

A queued item holds no post's words: they are filled in from the store when it is read, so a deletion reaches it too.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from sqlite3 import Connection
from typing import Any

import msgspec
import zstandard
from msgspec.structs import replace

from detector.claims.records import Correction
from detector.flow.operator import Operator
from detector.flow.topology import Step
from detector.records.events import Event, Kind
from storage.sqlite import column
from streams.kinds import BY_TYPE
from streams.store import events, records

LOG = "log"  # The kind, in a queue, of the records that a step reads at its own pace.


def restore(db: Connection, operators: Mapping[Step, Operator]) -> None:
    """What 0.2.0 saved for an operator moves into its tables."""
    for step, operator in operators.items():
        released = column(db, "SELECT body FROM segments WHERE step = ? ORDER BY seq", (step.name,))
        operator.restore(map(zstandard.decompress, released))
        if released:
            operator.save()
            db.execute("DELETE FROM segments WHERE step = ?", (step.name,))


@contextmanager
def past_the_end(db: Connection) -> Iterator[None]:
    """What operators write meanwhile follows the end of the input, and `take_back` undoes it."""
    for row, event in (("new", "INSERT"), ("old", "DELETE")):
        this = f"name = {row}.name AND key = {row}.key"
        db.execute(
            f"CREATE TEMP TRIGGER keep_{row} BEFORE {event} ON main.keyed "
            f"WHEN NOT EXISTS (SELECT 1 FROM before_the_end WHERE {this}) BEGIN INSERT INTO before_the_end "
            f"SELECT {row}.name, {row}.key, time, value FROM (SELECT 1) LEFT JOIN keyed ON {this}; END"
        )
    yield
    for row in ("new", "old"):
        db.execute(f"DROP TRIGGER keep_{row}")


def take_back(db: Connection) -> None:
    db.execute("DELETE FROM keyed WHERE (name, key) IN (SELECT name, key FROM before_the_end)")
    db.execute("INSERT INTO keyed (name, key, time, value) SELECT * FROM before_the_end WHERE value NOTNULL")
    db.execute("DELETE FROM before_the_end")


def spool(db: Connection, steps: Iterable[Step]) -> None:
    """From now on this connection's queue is a temporary one, which starts with each step's whole log."""
    db.execute("CREATE TEMP TABLE queue (seq INTEGER PRIMARY KEY, step, kind, record, body)")
    db.execute("CREATE INDEX temp.spooled ON queue (step, kind)")
    db.executemany(
        "INSERT INTO queue SELECT NULL, ?, ?, seq, NULL FROM records WHERE stream = ? ORDER BY offset",
        [(step.name, LOG, BY_TYPE[step.log].name) for step in steps if step.log],
    )


def enqueue(db: Connection, step: Step, item: Any, seqs: Mapping[int, int]) -> None:
    """`seqs` has the stored records by their `id()`."""
    kind = LOG if type(item) is step.log else step.kind_of(item)
    bare = item.without({item.id}) if isinstance(item, Event) else item
    body = None if id(item) in seqs else msgspec.msgpack.encode(bare)
    db.execute("INSERT INTO queue VALUES (NULL, ?, ?, ?, ?)", (step.name, kind, seqs.get(id(item)), body))


def queued(db: Connection, step: Step, kind: str, limit: int = -1) -> list[tuple[int, Any]]:
    """The oldest items of one kind, with their numbers."""
    query = "SELECT seq, record, body FROM queue WHERE step = ? AND kind = ? ORDER BY seq LIMIT ?"
    decode = msgspec.msgpack.Decoder(step.log if kind == LOG else step.items[kind]).decode
    return [
        (seq, with_words(db, decode(body)) if body else records.numbered(db, record))
        for seq, record, body in db.execute(query, (step.name, kind, limit)).fetchall()
    ]


def with_words(db: Connection, item: Any) -> Any:
    stored = isinstance(item, Event) and item.kind is not Kind.DELETE and events.get(db, item.id)
    return replace(stored, root=item.root, parent=item.parent) if stored else item


def backlog(db: Connection, step: Step) -> int:
    return column(db, "SELECT count(*) FROM queue WHERE step = ? AND kind = ?", (step.name, LOG))[0]


def corrections(db: Connection, after: int) -> dict[int, Correction]:
    """By their numbers. One that is undone comes again under a higher number."""
    rows = db.execute("SELECT seq, body FROM corrections WHERE seq > ? ORDER BY seq", (after,))
    return {seq: msgspec.json.decode(body, type=Correction) for seq, body in rows}
