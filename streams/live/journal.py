"""What a watch remembers: its recent events, the id of every event that it kept, and where it was.

Events and the cursor are saved in one transaction, so a restart neither skips an event nor forgets a cascade.
"""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from detector.errors import TurfwatchError
from detector.events import Event, Kind, decode_event, encode_event
from streams.erasure import erased

VERSION = 1

_TABLES = f"""
BEGIN;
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
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Journal:
    """Changes show at once to this object, and last only from `commit`."""

    def __init__(self, path: Path | str) -> None:
        self._db = sqlite3.connect(path, timeout=0)
        try:
            # The lock keeps out a second watch. A write-ahead log would keep erased text, so there is none.
            self._db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = TRUNCATE; PRAGMA secure_delete = ON;"
                "BEGIN EXCLUSIVE; COMMIT;"
            )
        except sqlite3.DatabaseError as error:
            self._db.close()
            cause = "another watch is using it; give this one its own --out" if "locked" in str(error) else error
            raise TurfwatchError(f"cannot open {path}: {cause}") from None
        version = self._one("PRAGMA user_version")
        if version == 0:
            self._db.executescript(_TABLES)
        elif version != VERSION:
            self._db.close()
            raise TurfwatchError(f"{path} has format {version}, and this version of turfwatch knows {VERSION}")

    def _one(self, query: str, *values: object) -> Any:
        row = self._db.execute(query, values).fetchone()
        return row and row[0]

    def _all(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self._db.execute(query, values)]

    def open_cascade(self, id_: str) -> str | None:
        """The open cascade that holds this event."""
        return self._one("SELECT cascade FROM events WHERE id = ? AND open", id_)

    def past_cascade(self, id_: str) -> str | None:
        """The cascade, open or long closed, of an event that was kept and has not been deleted."""
        return self._one("SELECT cascade FROM kept WHERE id = ? AND NOT deleted", id_)

    def posts_by(self, author: str) -> list[str]:
        return self._all("SELECT id FROM kept WHERE author = ? AND worded", author)

    def erased_in(self, cascade: str) -> list[str]:
        """The deleted events of a cascade that had words."""
        return self._all("SELECT id FROM kept WHERE cascade = ? AND deleted AND worded", cascade)

    def unscrubbed(self) -> list[str]:
        """The deleted events whose words may still be in other files."""
        return self._all("SELECT id FROM kept WHERE deleted AND worded AND NOT scrubbed")

    def mark_scrubbed(self, ids: list[str]) -> None:
        self._db.executemany("UPDATE kept SET scrubbed = 1 WHERE id = ?", zip(ids))

    def add(self, event: Event, clock: float) -> bool:
        """Say whether the event is news. `clock` is the feed's time before the batch that brought it."""
        if event.kind is Kind.DELETE:
            if not self.past_cascade(event.id):
                return False
            self._erase(event.id)
        elif self.open_cascade(event.id) or self._one("SELECT deleted FROM kept WHERE id = ?", event.id):
            return False
        else:
            kept = (event.id, event.cascade, event.author, bool(event.text or event.links))
            self._db.execute("REPLACE INTO kept (id, cascade, author, worded) VALUES (?, ?, ?, ?)", kept)
        row = (event.id, event.cascade, clock, encode_event(event))
        self._db.execute("INSERT INTO events (id, cascade, clock, body) VALUES (?, ?, ?, ?)", row)
        self._db.execute(
            "INSERT INTO cascades VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET active = max(active, excluded.active)",
            (event.cascade, max(event.time, clock)),
        )
        return True

    def _erase(self, id_: str) -> None:
        self._db.execute("UPDATE kept SET deleted = 1 WHERE id = ?", (id_,))
        for seq, body in self._db.execute("SELECT seq, body FROM events WHERE id = ?", (id_,)).fetchall():
            clean = encode_event(erased(decode_event(body), {id_}))
            self._db.execute("UPDATE events SET body = ? WHERE seq = ?", (clean, seq))

    def events(self) -> Iterator[tuple[float, Event]]:
        """Each event that is still held, with its clock, in the order that they came."""
        for clock, body in self._db.execute("SELECT clock, body FROM events ORDER BY seq"):
            yield clock, decode_event(body)

    def expire(self, idle_since: float, keep_since: float) -> None:
        """Close the cascades that have been idle, and drop old events of closed ones.

        Their ids stay as long as the results do, so that a late deletion is still heard.
        """
        idle = "FROM cascades WHERE active < ?"
        self._db.execute(f"UPDATE events SET open = 0 WHERE open AND cascade IN (SELECT id {idle})", (idle_since,))
        self._db.execute(f"DELETE {idle}", (idle_since,))
        self._db.execute("DELETE FROM events WHERE NOT open AND clock < ?", (keep_since,))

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
