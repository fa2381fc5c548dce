"""How one partition's tables lie in its changelog, so that no crash and no stale worker can leave them half written.

Each row has a sequence number, and takes a new one when it is written again. A segment packs the rows of one range of
numbers, and lists the earlier rows that died meanwhile. A save adds a range. A range that holds dead rows is written
again without them, a few at each save, and small neighbours are joined. So no save rewrites the whole state.

A head names the input offset and the last segment of each owner, and is written after them: a save happens at once or
not at all. Every owner writes under keys of its own, so one that was frozen and wakes overwrites nothing of its
successor's. The tables on disk are committed after the head, and so are never ahead of the changelog.
"""

import secrets
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec
import zstandard

from detector.errors import TurfwatchError
from storage import tables
from storage.sqlite import Schema, connect
from streams.kafka.changelog import PRAGMAS, Changelog
from streams.kafka.jobs import VERSION

LAYOUT = 2
PART_BYTES = 400 << 10  # Of one record.
ROWS_BYTES = 512 << 10  # Of a new segment, before it is compressed.
JOINED_BYTES = 128 << 10
REWRITE_BYTES = 400 << 10  # In one save.
REWRITE_BYTES_PER_SECOND = 10_000  # Sets the rest between two rounds of rewriting, up to:
MAX_REST_SECONDS = 300
CHECKPOINT_SECONDS = 60

# `dead` has the rows that are gone from the tables and still lie in a segment, with where their death is listed.
_TABLES = """
CREATE TABLE dead (seq INTEGER PRIMARY KEY, listed INTEGER);
CREATE INDEX dead_by_listing ON dead (listed);
CREATE TRIGGER dying AFTER DELETE ON keyed BEGIN INSERT INTO dead (seq) VALUES (old.seq); END;
CREATE TABLE last_segment (owner TEXT NOT NULL, serial INTEGER NOT NULL);
INSERT INTO last_segment VALUES ('', 0);
INSERT INTO sqlite_sequence VALUES ('keyed', 0);
"""
_SCHEMA = Schema(
    "state", [tables.SCHEMA + _TABLES], int.from_bytes(b"tfks"), PRAGMAS + "PRAGMA recursive_triggers = ON"
)
_ROWS = "SELECT seq, name, key, time, value FROM keyed WHERE seq > ? AND seq <= ? ORDER BY seq"

_Row = tuple[int, str, str, float | None, bytes]
_unpack = msgspec.msgpack.Decoder(tuple[list[int], list[_Row]]).decode


class _Segment(NamedTuple):
    """The rows with start < seq <= end. It replaces any with a lower serial in that range."""

    start: int
    end: int
    owner: str
    serial: int
    parts: dict[str, int]  # Their keys in order, and their sizes.

    @property
    def size(self) -> int:
        return sum(self.parts.values())


class _Versions(msgspec.Struct):
    layout: int
    version: int


class _Head(_Versions, omit_defaults=True):
    generation: int  # Of the consumer group: a later owner has a higher one.
    offset: int
    side_offset: int = 0
    topic_ids: tuple[str, str] = ("", "")  # Of the topics in which those offsets lie, where the broker says.
    owners: dict[str, int] = {}  # The serial of each one's last segment.
    end: int = 0
    segments: list[tuple[str, int]] = []  # Layout 1 named an operator's own segments, with their numbers of parts.

    def released_keys(self) -> list[list[str]]:
        return [[f"{name}.{part}" for part in range(parts)] for name, parts in self.segments]


class Journal:
    """The caller writes what `save` gives, then `head`, then calls `commit`, and last removes the `garbage`."""

    def __init__(self, changelog: Changelog, cache_items: int) -> None:
        self._log = changelog
        self._owner = f"{changelog.partition}/{secrets.token_hex(6)}"
        self.head_key = f"{self._owner}/head"
        _, self._head, self._segments = self._newest()
        self.version, self.topic_ids = self._head.version, self._head.topic_ids
        self.offsets = self._head.offset, self._head.side_offset
        self.size = sum(segment.size for segment in self._segments)
        self._owners = dict(self._head.owners)
        self._serial = max(self._owners.values(), default=0)
        self._round: deque[list[_Segment]] = deque()
        self._rest_until = self._checkpointed = time.monotonic()
        self._rewritten = 0
        self._db = connect(changelog.folder / "tables.sqlite", _SCHEMA)
        self.tables = tables.DiskTables(self._db, cache_items=cache_items)
        self._garbage: list[str] = []
        self._catch_up()
        self._find_garbage()

    def superseded(self) -> bool:
        """Whether another owner has saved since this one did. Ask after each recovery."""
        self._find_garbage()
        return self._newest()[0] != self.head_key

    def segments(self) -> Iterator[bytes]:
        """What an earlier release saved."""
        for keys in self._head.released_keys():
            yield zstandard.decompress(b"".join(self._log[key] for key in keys))

    def save(self) -> dict[str, bytes]:
        """The records to add to the changelog, once the stage has saved."""
        self._db.execute("DELETE FROM dead WHERE seq > ?", [self._end()])  # No segment ever held these.
        records: dict[str, bytes] = {}
        self._rewrite_some(records)
        self._add_new(records)
        if records:
            self._db.execute("UPDATE last_segment SET owner = ?, serial = ?", [self._owner, self._serial])
        return records

    def head(self, generation: int, offsets: Sequence[int], topic_ids: tuple[str, str]) -> bytes:
        offset, side, *_ = *offsets, 0
        head = _Head(LAYOUT, VERSION, generation, offset, side, topic_ids, self._owners, self._end())
        return msgspec.json.encode(head)

    def commit(self) -> None:
        self._db.commit()
        if time.monotonic() > self._checkpointed + CHECKPOINT_SECONDS:
            self._checkpointed = time.monotonic()
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._log.checkpoint()

    def garbage(self) -> list[str]:
        """Safe to remove once a commit has shown that the head was written while this worker owned the partition."""
        garbage, self._garbage = self._garbage, []
        return garbage

    def close(self) -> None:
        """What was not committed is undone."""
        self._db.close()

    def _end(self) -> int:
        return self._segments[-1].end if self._segments else 0

    def _last_seq(self) -> int:
        return self._db.execute("SELECT seq FROM sqlite_sequence").fetchone()[0]

    def _add_new(self, records: dict[str, bytes]) -> None:
        start, last = self._end(), self._last_seq()
        if self._db.execute("UPDATE dead SET listed = ? WHERE listed IS NULL", [start + 1]).rowcount and last == start:
            self._db.execute("UPDATE sqlite_sequence SET seq = ?", [last := last + 1])
        rows: list[_Row] = []
        size = 0
        for row in self._db.execute(_ROWS, [start, last]):
            if (size := size + len(row[2]) + len(row[4])) > ROWS_BYTES and rows:
                self._segments.append(self._pack(self._end(), rows[-1][0], rows, records))
                rows, size = [], len(row[4])
            rows.append(row)
        if last > start:
            self._segments.append(self._pack(self._end(), last, rows, records))

    def _rewrite_some(self, records: dict[str, bytes]) -> None:
        if not self._round and time.monotonic() >= self._rest_until:
            self._round, self._rewritten = deque(self._untidy()), 0
            live = {segment.owner for segment in self._segments}
            self._owners = {owner: serial for owner, serial in self._owners.items() if owner in live}
        budget = self._rewritten + REWRITE_BYTES
        while self._round and self._rewritten < budget:
            old = self._round.popleft()
            start, end = old[0].start, old[-1].end
            self._db.execute("DELETE FROM dead WHERE seq > ? AND seq <= ?", [start, end])
            new = self._pack(start, end, self._db.execute(_ROWS, [start, end]).fetchall(), records)
            first = bisect_left(self._segments, start, key=attrgetter("start"))
            self._segments[first : first + len(old)] = [new]
            self._garbage += [key for segment in old for key in segment.parts]
            self.size -= sum(segment.size for segment in old)
            self._rewritten += new.size
            self._rest_until = time.monotonic() + min(self._rewritten / REWRITE_BYTES_PER_SECOND, MAX_REST_SECONDS)

    def _untidy(self) -> list[list[_Segment]]:
        """Runs of small segments, and segments that hold dead rows."""
        runs: list[list[_Segment]] = []
        size = JOINED_BYTES
        for segment in self._segments:
            if (size := size + segment.size) > JOINED_BYTES:
                runs.append([])
                size = segment.size
            runs[-1].append(segment)
        holds_dead = "SELECT 1 FROM dead WHERE seq > ? AND seq <= ?"
        return [run for run in runs if len(run) > 1 or self._db.execute(holds_dead, run[0][:2]).fetchone()]

    def _pack(self, start: int, end: int, rows: list[_Row], records: dict[str, bytes]) -> _Segment:
        dead = [
            seq for (seq,) in self._db.execute("SELECT seq FROM dead WHERE listed > ? AND listed <= ?", [start, end])
        ]
        packed = zstandard.compress(msgspec.msgpack.encode((dead, rows)), 1)
        self._serial = self._owners[self._owner] = self._serial + 1
        parts = {
            f"{self._owner}/{self._serial}.{start}.{end}.{number}": packed[at : at + PART_BYTES]
            for number, at in enumerate(range(0, len(packed), PART_BYTES))
        }
        records |= parts
        self.size += len(packed)
        return _Segment(start, end, self._owner, self._serial, {key: len(part) for key, part in parts.items()})

    def _catch_up(self) -> None:
        """Apply the segments that the tables lack, or all of them if the tables are of another history."""
        db = self._db
        owner, serial = db.execute("SELECT owner, serial FROM last_segment").fetchone()
        db.execute("BEGIN")
        if self._owners.get(owner, -1) < serial:
            db.execute("DELETE FROM keyed")
            db.execute("DELETE FROM dead")
            db.execute("UPDATE last_segment SET owner = '', serial = ?", [serial := 0])
        for segment in self._segments:
            if segment.serial > serial:
                dead, rows = _unpack(zstandard.decompress(b"".join(self._log[key] for key in segment.parts)))
                db.executemany("DELETE FROM keyed WHERE seq = ?", zip(dead))
                for table in ("keyed", "dead"):
                    db.execute(f"DELETE FROM {table} WHERE seq > ? AND seq <= ?", segment[:2])
                db.executemany("REPLACE INTO keyed VALUES (?, ?, ?, ?, ?)", rows)
                db.execute("UPDATE dead SET listed = ? WHERE listed IS NULL", [segment.end])
        if last := max(self._segments, key=attrgetter("serial"), default=None):
            db.execute("UPDATE last_segment SET owner = ?, serial = ?", [last.owner, last.serial])
        db.execute("UPDATE sqlite_sequence SET seq = ?", [self._end()])
        db.commit()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        db.isolation_level = "IMMEDIATE"  # From now on a write opens a transaction, which `commit` ends.

    def _find_garbage(self) -> None:
        live = {self.head_key}.union(*(segment.parts for segment in self._segments))
        self._garbage = [key for key in self._log.sizes() if key not in live]

    def _newest(self) -> tuple[str | None, _Head, list[_Segment]]:
        sizes = self._log.sizes()
        heads = {key: head for key in sizes if key.endswith("/head") and (head := _read_head(self._log[key]))}
        for key in sorted(heads, key=lambda key: _age(heads[key]), reverse=True):
            head, segments = heads[key], _live_segments(sizes, heads[key].owners)
            whole = [0, *(s.end for s in segments)] == [*(s.start for s in segments), head.end]
            if whole and all(part in sizes for parts in head.released_keys() for part in parts):
                return key, head, segments
        if heads:
            raise TurfwatchError("part of the saved state is missing")
        return None, _Head(LAYOUT, VERSION, 0, 0), []


def _age(head: _Head) -> tuple[int, int, int, int]:
    return head.layout, head.generation, head.offset, max(head.owners.values(), default=0)


def _live_segments(sizes: dict[str, int], owners: dict[str, int]) -> list[_Segment]:
    """In the order of their ranges, less those that a later one has replaced."""
    parts: dict[tuple[int, int, int, str], dict[int, str]] = defaultdict(dict)
    for key in sizes:
        owner, _, numbers = key.rpartition("/")
        if numbers.count(".") == 3:
            serial, start, end, part = map(int, numbers.split("."))
            if serial <= owners.get(owner, -1):
                parts[serial, start, end, owner][part] = key
    live: list[_Segment] = []
    for (serial, start, end, owner), keys in sorted(parts.items()):
        first, last = (bisect_right(live, seq, key=attrgetter("end")) for seq in (start, end))
        live[first:last] = [_Segment(start, end, owner, serial, {keys[n]: sizes[keys[n]] for n in sorted(keys)})]
    return live


def _read_head(raw: bytes) -> _Head | None:
    try:
        found = msgspec.json.decode(raw, type=_Versions)
        if found.layout <= LAYOUT and found.version <= VERSION:
            return msgspec.json.decode(raw, type=_Head)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None  # A stray record.
    raise TurfwatchError(
        f"the saved state has format {found.layout}.{found.version}, and this turfwatch reads up to {LAYOUT}.{VERSION}"
    )
