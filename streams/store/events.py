"""Every event once, in time order, and the index that finds them."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from msgspec.structs import replace

from detector.records.events import Event, Kind, decode_event, encode_event
from storage.sqlite import as_json, column
from streams.store import terms

PLACES_A_SECOND = 2**24  # An event's place is its second times this, plus how many that second had before it.
_REMOVED_AT_ONCE = 5_000

_Key = tuple[str, bool]  # An id, and whether this is the event's deletion.


class _Stored(NamedTuple):
    place: int
    cascade: str
    heads: bool
    body: bytes


def put(db: Connection, batch: Sequence[Event], former: bool = False) -> None:
    """A reply that heads a cascade of its own comes twice. The copy that names its thread is the one that is kept."""
    deleted = deleted_among(db, (id_ for event in batch for id_ in (event.id, event.root, event.parent) if id_))
    fresh: dict[_Key, Event] = {}
    heads: set[_Key] = set()
    for event in batch:
        key, is_head = (event.id, event.kind is Kind.DELETE), event.cascade == event.id
        if is_head:
            heads.add(key)
        if not is_head or key not in fresh:
            fresh[key] = event.without(deleted) if deleted else event
    rows = db.execute(
        "SELECT events.id, deletion, place, cascade, heads, body FROM json_each(?) CROSS JOIN events "
        "ON events.id = value",
        (as_json({id_ for id_, _ in fresh}),),
    )
    replaced = []
    for id_, deletion, *values in rows.fetchall():
        old, new = _Stored(*values), fresh.get(key := (id_, deletion))
        if new and (former or new.cascade == id_ != old.cascade or encode_event(new) == old.body):
            del fresh[key]
            if key in heads and not old.heads:
                db.execute("UPDATE events SET heads = 1 WHERE place = ?", (old.place,))
        elif new:
            replaced.append(old.place)
            heads.update([key] * old.heads)
    _remove(db, replaced)
    _add(db, fresh, heads, former)
    db.executemany("INSERT OR IGNORE INTO restricted VALUES (?)", {(e.author,) for e in batch if e.restricted})


def _add(db: Connection, batch: dict[_Key, Event], heads: set[_Key], former: bool) -> None:
    (newest,) = db.execute("SELECT coalesce(max(place), 0) FROM events").fetchone()
    placed, second, place = [], -1, 0
    for key, event in sorted(
        batch.items(), key=lambda item: item[1].time
    ):  # The index is far quicker to fill in order.
        if int(event.time) != second:
            second = int(event.time)
            place = second * PLACES_A_SECOND
            if place <= newest:
                taken = "SELECT coalesce(max(place), ?1) FROM events WHERE place >= ?1 AND place < ?1 + ?2"
                (place,) = db.execute(taken, (place, PLACES_A_SECOND)).fetchone()
        place += 1
        placed.append((place, key, event))
    now = int(time.time())
    db.executemany(
        "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (at, *key, event.cascade, event.author, _reported(event), key in heads, former, now, encode_event(event))
            for at, key, event in placed
        ],
    )
    _index(db, [(at, event) for at, _, event in placed])


def _reported(event: Event) -> int | None:
    """A repost carries the original's count. A reply or quote carries its own."""
    return event.reposts if event.kind is Kind.REPOST or event.id == event.cascade else None


def _index(db: Connection, events: Iterable[tuple[int, Event]]) -> None:
    db.executemany("INSERT INTO terms (rowid, hashes) VALUES (?, ?)", [(at, terms.terms_of(e)) for at, e in events])


def _unindex(db: Connection, events: Iterable[tuple[int, Event]]) -> None:
    rows = [(at, terms.terms_of(event)) for at, event in events]
    db.executemany("INSERT INTO terms (terms, rowid, hashes) VALUES ('delete', ?, ?)", rows)


def _remove(db: Connection, places: Sequence[int]) -> None:
    gone = db.execute(
        "DELETE FROM events WHERE place IN (SELECT value FROM json_each(?)) RETURNING place, body", (as_json(places),)
    )
    _unindex(db, [(place, decode_event(body)) for place, body in sorted(gone)])


def remove(db: Connection, where: str, values: Any = ()) -> None:
    places = column(db, f"SELECT place FROM events WHERE {where}", values)
    for start in range(0, len(places), _REMOVED_AT_ONCE):
        _remove(db, places[start : start + _REMOVED_AT_ONCE])
    if places:
        kept = "coalesce((SELECT events FROM cascade_sizes WHERE cascade = cases.cascade), 0)"
        db.execute(f"UPDATE cases SET posts = {kept} + 1 WHERE posts > {kept} + 1")


def erase(db: Connection, deleted: Collection[str]) -> set[str]:
    """Take the words out of these events, and out of the reposts that copy them. Gives their cascades."""
    places = column(db, "SELECT place FROM json_each(?) CROSS JOIN events ON events.id = value", (as_json(deleted),))
    for id_ in deleted:
        places += column(db, "SELECT rowid FROM terms WHERE terms MATCH ?", (terms.copy_of(id_),))
    rows = db.execute(
        "SELECT place, body FROM events WHERE place IN (SELECT value FROM json_each(?))", (as_json(places),)
    )
    read = ((place, decode_event(body)) for place, body in rows)
    changed = [(place, event, clean) for place, event in read if (clean := event.without(deleted)) != event]
    _unindex(db, [(place, event) for place, event, _ in changed])
    db.executemany("UPDATE events SET body = ? WHERE place = ?", [(encode_event(e), at) for at, _, e in changed])
    _index(db, [(place, clean) for place, _, clean in changed])
    return {event.cascade for _, event, _ in changed}


def selected(db: Connection, where: str = "NOT former", values: Any = ()) -> Iterator[Event]:
    """As the flow took them, oldest first: a reply or a quote that heads a cascade comes twice."""
    for body, heads in db.execute(f"SELECT body, heads FROM events WHERE {where} ORDER BY place", values):
        yield (event := decode_event(body))
        if heads and event.cascade != event.id:
            yield replace(event, root=event.id)


def get(db: Connection, id_: str) -> Event | None:
    row = db.execute("SELECT body FROM events WHERE id = ? AND deletion = 0", (id_,)).fetchone()
    return decode_event(row[0]) if row else None


def below(db: Connection, cascade: str) -> Iterator[Event]:
    """A cascade's events besides its root, oldest first."""
    rows = db.execute(
        "SELECT body FROM events WHERE cascade = ? AND id != cascade AND NOT deletion ORDER BY place", (cascade,)
    )
    return (decode_event(body) for (body,) in rows)


def size(db: Connection, cascade: str) -> int:
    """In posts. The root counts whether or not it was seen, as it does in a snapshot."""
    return 1 + sum(column(db, "SELECT events FROM cascade_sizes WHERE cascade = ?", (cascade,)))


def reported_reposts(db: Connection, cascade: str) -> int:
    return sum(column(db, "SELECT reposts FROM cascade_sizes WHERE cascade = ?", (cascade,)))


def is_deleted(db: Connection, id_: str) -> bool:
    return bool(db.execute("SELECT 1 FROM erased WHERE event = ?", (id_,)).fetchone())


def any_deleted(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM erased").fetchone())


def deleted_among(db: Connection, ids: Iterable[str]) -> set[str]:
    if not any_deleted(db):
        return set()
    return set(column(db, "SELECT event FROM json_each(?) CROSS JOIN erased ON event = value", (as_json(set(ids)),)))


def restricted(db: Connection, accounts: Iterable[str | None]) -> list[str]:
    """Those who asked not to be shown to people who are not signed in."""
    query = "SELECT DISTINCT account FROM json_each(?) CROSS JOIN restricted ON account = value"
    return column(db, query, (as_json(list(accounts)),))
