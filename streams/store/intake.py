"""Takes events and records into the store, and deleted posts' words out of it. Call it inside a transaction.

A deleted post's id is remembered, since a record that quotes it may still be on its way, or be delivered again.
"""

import time
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import Any

import msgspec

from detector.records.base import SCHEMA, encode
from detector.records.events import Event, Kind, decode_event
from detector.records.snapshots import Deletion, Snapshot
from storage.sqlite import as_json, column
from streams.erasure import in_place_of
from streams.kinds import BY_NAME, BY_TYPE
from streams.results import decoder
from streams.store import events, records

EVENTS = "events"


def decode(stream: str, raw: bytes) -> Any:
    """For what another program may have written. Raises `ValueError`, with the reason, if no page could show it."""
    if stream == EVENTS:
        return decode_event(raw)
    try:
        record = decoder(BY_NAME[stream].type)(raw)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if record.schema != SCHEMA:
        raise ValueError(f"it has schema {record.schema} and this turfwatch reads schema {SCHEMA}")
    if isinstance(record, Snapshot):
        below = enumerate(record.nodes[1:], 1)
        if not record.nodes or not all(node.above is not None and 0 <= node.above < at for at, node in below):
            raise ValueError("its nodes are not a tree")
    return record


def take(db: Connection, batch: Sequence[Any]) -> dict[int, int]:
    """Gives each record's seq, by its `id()`. Anything that is neither an event nor published is passed over."""
    erase(db, deleted_by(batch))
    # On Kafka, an event that names only its parent comes again once its root has been found.
    if placed := [
        one for one in batch if isinstance(one, Event) and (one.root or one.kind in (Kind.POST, Kind.DELETE))
    ]:
        events.put(db, placed)
        db.execute(
            "UPDATE cases SET posts = events + 1 FROM json_each(?) "
            "CROSS JOIN cascade_sizes ON cascade_sizes.cascade = value WHERE cases.cascade = value",
            (as_json({event.cascade for event in placed}),),
        )
    return {id(one): records.put(db, without_deleted(db, one)) for one in batch if type(one) in BY_TYPE}


def deleted_by(batch: Iterable[Any]) -> list[str]:
    return [
        one.event if isinstance(one, Deletion) else one.id
        for one in batch
        if isinstance(one, Deletion) or (isinstance(one, Event) and one.kind is Kind.DELETE)
    ]


def erase(db: Connection, deleted: Sequence[str]) -> None:
    """It reads only what holds these posts' words, so it costs the same in a store of any size."""
    remember = "INSERT OR IGNORE INTO erased (event, received) SELECT value, ? FROM json_each(?) RETURNING event"
    if not deleted or not (news := set(column(db, remember, (int(time.time()), as_json(deleted))))):
        return
    cascades = events.erase(db, news)
    subjects = column(db, "SELECT subject FROM json_each(?) CROSS JOIN quoted ON event = value", (as_json(news),))
    for seq in column(db, "SELECT seq FROM json_each(?) CROSS JOIN records ON subject = value", (as_json(subjects),)):
        _erase_from(db, seq)
    # A group is searched by the words of all that it pushed, and a cascade by its reposts' if its root never came.
    searched = column(
        db,
        "UPDATE cases SET words = '' WHERE id IN (SELECT value FROM json_each(?1) "
        "UNION SELECT case_id FROM json_each(?2) CROSS JOIN acts ON cascade = value) RETURNING id",
        (as_json(subjects), as_json(cascades | news)),
    )
    records.mark_stale(db, searched)


def _erase_from(db: Connection, seq: int) -> None:
    stream, body = db.execute("SELECT stream, body FROM records WHERE seq = ?", (seq,)).fetchone()
    if (clean := without_deleted(db, record := records.unpacked(stream, body))) != record:
        line = in_place_of(records.line_of(body), encode(clean))
        db.execute("UPDATE records SET body = ? WHERE seq = ?", (records.packed(line), seq))
        db.execute("INSERT OR IGNORE INTO unscrubbed VALUES (?)", (seq,))


def without_deleted(db: Connection, record: Any) -> Any:
    quoted = records.quotes(record) if events.any_deleted(db) else []
    if not quoted or not (deleted := events.deleted_among(db, quoted)):
        return record
    if isinstance(record, Snapshot):
        erase(db, [record.id])  # Which takes the model's reasoning about this snapshot.
    return record.without(deleted)
