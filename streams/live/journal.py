"""What a watch remembers of its feed: its open cascades, the place of every event that it kept, and where it was.

Events and the cursor are saved in one transaction, so a restart neither skips an event nor forgets a cascade.
"""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from detector.errors import TurfwatchError
from detector.flow.roots import place, with_root
from detector.records.events import Event, Kind, decode_event, encode_event
from storage.sqlite import Schema, column, connect

_TABLES = """
CREATE TABLE kept (
    id TEXT PRIMARY KEY, cascade TEXT, author TEXT,
    worded INTEGER, deleted INTEGER DEFAULT 0, scrubbed INTEGER DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX kept_by_author ON kept (author) WHERE worded;
CREATE INDEX erased_by_cascade ON kept (cascade) WHERE deleted AND worded;
CREATE INDEX unscrubbed ON kept (id) WHERE deleted AND worded AND NOT scrubbed;
CREATE TABLE events (seq INTEGER PRIMARY KEY, id TEXT, cascade TEXT, clock REAL, body BLOB, open INTEGER DEFAULT 1);
CREATE INDEX events_by_id ON events (id);
CREATE INDEX open_events ON events (cascade) WHERE open;
CREATE INDEX closed_events ON events (clock) WHERE NOT open;
CREATE TABLE cascades (id TEXT PRIMARY KEY, active REAL) WITHOUT ROWID;
CREATE INDEX cascades_by_active ON cascades (active);
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB);
"""
# The lock keeps out a second watch. A write-ahead log would keep erased text, so there is none.
_PRAGMAS = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = TRUNCATE; BEGIN EXCLUSIVE; COMMIT;"
SCHEMA = Schema("watch's journal", [_TABLES], pragmas=_PRAGMAS)


class Journal:
    """Changes show at once to this object, and last only from `commit`."""

    def __init__(self, path: Path | str) -> None:
        try:
            self._db = connect(path, SCHEMA, timeout=0)
        except TurfwatchError as error:
            if getattr(error.__cause__, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                raise
            cause = "another watch is using it; give this one its own --out"
            raise TurfwatchError(f"cannot open {path}: {cause}") from None
        self._db.isolation_level = "DEFERRED"

    def _one(self, query: str, *values: object) -> Any:
        row = self._db.execute(query, values).fetchone()
        return row and row[0]

    def open_cascade(self, id_: str) -> str | None:
        """The open cascade that holds this event."""
        return self._one("SELECT cascade FROM events WHERE id = ? AND open", id_)

    def past_cascade(self, id_: str) -> str | None:
        """The cascade, open or long closed, of an event that was kept and has not been deleted."""
        return self._one("SELECT cascade FROM kept WHERE id = ? AND NOT deleted", id_)

    def posts_by(self, author: str) -> list[str]:
        return column(self._db, "SELECT id FROM kept WHERE author = ? AND worded", (author,))

    def thread_of(self, id_: str) -> str | None:
        return self._one("SELECT cascade FROM kept WHERE id = ?", id_)

    def leaf(self, id_: str) -> Event | None:
        body = self._one("SELECT body FROM events WHERE id = ? ORDER BY seq", id_)
        return event if body and (event := decode_event(body)).kind in (Kind.REPLY, Kind.QUOTE) else None

    def heads(self, id_: str) -> bool:
        return bool(self._one("SELECT 1 FROM cascades WHERE id = ?", id_))

    def unscrubbed(self) -> list[str]:
        """The deleted events whose words may still be in a recording."""
        return column(self._db, "SELECT id FROM kept WHERE deleted AND worded AND NOT scrubbed")

    def mark_scrubbed(self, ids: list[str]) -> None:
        self._db.executemany("UPDATE kept SET scrubbed = 1 WHERE id = ?", zip(ids))

    def add(self, event: Event, clock: float) -> list[Event]:
        """Place an event, and give what is news of it. `clock` is the feed's time before the batch that brought it."""
        if event.kind is Kind.DELETE and not self.past_cascade(event.id):
            return []
        news = [copy for copy in map(with_root, place(event, self)) if self._is_news(copy)]
        if event.kind is Kind.DELETE:
            self._erase(event.id)
        for copy in news:
            self._keep(copy, clock)
        return news

    def _is_news(self, event: Event) -> bool:
        if event.kind is Kind.DELETE:
            return True
        held = self._one("SELECT 1 FROM events WHERE id = ? AND +cascade = ? AND open", event.id, event.cascade)
        return not held and not self._one("SELECT deleted FROM kept WHERE id = ?", event.id)

    def _keep(self, event: Event, clock: float) -> None:
        kept = (event.id, event.cascade, event.author, bool(event.text or event.links or event.media))
        self._db.execute("INSERT OR IGNORE INTO kept (id, cascade, author, worded) VALUES (?, ?, ?, ?)", kept)
        # Only a reply or a quote can be needed whole again, to head a cascade of its own.
        body = encode_event(event) if event.kind in (Kind.REPLY, Kind.QUOTE) else None
        row = (event.id, event.cascade, clock, body)
        self._db.execute("INSERT INTO events (id, cascade, clock, body) VALUES (?, ?, ?, ?)", row)
        self._db.execute(
            "INSERT INTO cascades VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET active = max(active, excluded.active)",
            (event.cascade, max(event.time, clock)),
        )

    def _erase(self, id_: str) -> None:
        self._db.execute("UPDATE kept SET deleted = 1 WHERE id = ?", (id_,))
        for seq, body in self._db.execute(
            "SELECT seq, body FROM events WHERE id = ? AND body NOTNULL", (id_,)
        ).fetchall():
            clean = encode_event(decode_event(body).without({id_}))
            self._db.execute("UPDATE events SET body = ? WHERE seq = ?", (clean, seq))

    def events(self) -> Iterator[tuple[float, Event]]:
        """Each event that is held whole, as 0.1.0 held all, with its clock, in the order that they came."""
        for clock, body in self._db.execute("SELECT clock, body FROM events WHERE body NOTNULL ORDER BY seq"):
            yield clock, decode_event(body)

    def expire(self, idle_since: float) -> None:
        """Drop the events of the cascades that have been idle.

        Their ids stay as long as the results do, so that a late deletion is still heard.
        """
        idle = "FROM cascades WHERE active < ?"
        self._db.execute(f"DELETE FROM events WHERE open AND cascade IN (SELECT id {idle})", (idle_since,))
        self._db.execute(f"DELETE {idle}", (idle_since,))
        self._db.execute("DELETE FROM events WHERE NOT open")  # The first release kept those for a week.

    def recall(self, name: str, default: Any = None) -> Any:
        value = self._one("SELECT value FROM notes WHERE name = ?", name)
        return default if value is None else msgspec.json.decode(value)

    def note(self, name: str, value: object) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, msgspec.json.encode(value)))

    def commit(self) -> None:
        self._db.commit()

    def rollback(self) -> None:
        self._db.rollback()

    def close(self) -> None:
        self._db.close()
