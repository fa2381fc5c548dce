"""Every cascade that is open or can still come back, in tables, with the active ones in memory.

A cascade is one row, its head, and a row for each piece of earlier events. A piece is written once, unless a deletion
takes words from it, so a cascade of any size costs the same to save for each event.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from typing import TypeVar

import msgspec

from detector.cascades.cascade import Cascade
from detector.flow.tables import Row, Tables
from detector.records.events import Event

LEAST_PIECE_ITEMS = 8  # Fewer stay in the head, so that most cascades are one row.
MOST_PIECE_ITEMS = 500

T = TypeVar("T")


class _Pieces(msgspec.Struct, array_like=True):
    pieces: int


class _Head(_Pieces, gc=False):
    timer: float | None
    root: Event | None
    events: list[Event]
    deleted: list[str]
    earliest: float
    active: float
    heard: float
    age_passed: float
    judged_size: int
    closed_size: int
    lag: float
    root_copy: str | None


class _Written(msgspec.Struct, gc=False):
    """What the tables hold of a cascade that is in memory."""

    ends: list[tuple[int, int]]  # How many events and deletes come before each piece, and before the head's own.
    events: int = 0
    deleted: int = 0
    timer: float | None = None
    used: int = 0  # `CascadeTable.added` when it last changed.


_encode = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(_Head).decode
_decode_pieces = msgspec.msgpack.Decoder(_Pieces).decode
_decode_piece = msgspec.msgpack.Decoder(tuple[list[Event], list[str]]).decode


class CascadeTable:
    """Its user puts new cascades in `active`, notes in `changed` each that it alters, and counts events in `added`."""

    def __init__(self, tables: Tables) -> None:
        self.active: dict[str, Cascade] = {}  # Those that changed longest ago come first.
        self.changed: set[str] = set()
        self.added = 0
        self.batch = tables.cache_items // 4 + 1  # Ask `is_full` after this many events at most.
        self.held = 0  # Cascades and events in memory, when they were last written.
        self.timers = tables.rows("timers")  # By when a window ends.
        self._heads, self._pieces = tables.rows("cascades"), tables.rows("pieces")  # Heads by when they were heard of.
        self._limit = tables.cache_items
        self._written: dict[str, _Written] = {}
        self._all_active = not self.keys(limit=1)  # Then a new cascade need not be looked for in the tables.

    def keys(self, heard_before: float = math.inf, limit: int = 1 << 62) -> list[tuple[float, str]]:
        return self._heads.between(-math.inf, heard_before, limit)

    def is_full(self) -> bool:
        return sum(len(cascade.events) + 1 for cascade in self.active.values()) > self._limit

    def load(self, key: str) -> Cascade | None:
        """Bring a cascade that is not active into memory."""
        if found := self.read(key):
            self.active[key], self._written[key] = found
            self.held += 1 + found[1].events
        return found and found[0]

    def read(self, key: str) -> tuple[Cascade, _Written] | None:
        if self._all_active or (raw := self._heads.get(key)) is None:
            return None
        head = _decode_head(raw)
        cascade, ends = Cascade(key, head.root, {}, {}, *msgspec.structs.astuple(head)[5:]), []
        pieces = [_decode_piece(self._pieces.get(f"{key} {number}") or b"") for number in range(head.pieces)]
        for events, deleted in [*pieces, (head.events, head.deleted)]:
            ends.append((len(cascade.events), len(cascade.deleted)))
            cascade.events.update({event.id: event for event in events})
            for id_ in deleted:
                cascade.delete(id_)
        return cascade, _Written(ends, len(cascade.events), len(cascade.deleted), head.timer, self.added)

    def write(self, timers: Mapping[str, float]) -> None:
        """Store what has changed. `timers` has the time at which each active cascade is next to be looked at."""
        heads: list[Row] = []
        pieces: list[Row] = []
        set_timers: list[Row] = []
        ended_timers = []
        for key in self.changed:
            cascade = self.active[key] = self.active.pop(key)
            if (written := self._written.get(key)) is None:
                written = self._written[key] = _Written([(0, 0)])
                self.held += 1
            if written.deleted < len(cascade.deleted):
                pieces += _erased_pieces(cascade, written)
            if (timer := timers.get(key)) is None and written.timer is not None:
                ended_timers.append(key)
            elif timer != written.timer:
                set_timers.append((key, timer, b""))
            self.held += len(cascade.events) - written.events
            written.events, written.deleted = len(cascade.events), len(cascade.deleted)
            written.timer, written.used = timer, self.added
            heads.append((key, cascade.heard, _encode(_head(cascade, written, pieces))))
        self.changed.clear()
        self._pieces.write(pieces)
        self._heads.write(heads)
        self.timers.write(set_timers)
        self.timers.remove(ended_timers)

    def evict(self) -> list[str]:
        """After `write`, drop the least active from memory. One that events keep coming to stays, however large."""
        evicted = []
        for key in self.active:
            if self.held <= self._limit:
                break
            written = self._written[key]
            if written.events < self.batch or self.added - written.used > self.batch:
                self.held -= 1 + self._written.pop(key).events
                evicted.append(key)
        for key in evicted:
            del self.active[key]
            self._all_active = False
        return evicted

    def forget(self, keys: list[str]) -> None:
        stored = []
        for key in keys:
            self.changed.discard(key)
            was_active = self.active.pop(key, None) is not None
            if written := self._written.pop(key, None):
                self.held -= 1 + written.events
                pieces = len(written.ends) - 1
            elif was_active:  # It was never written.
                continue
            else:
                pieces = _decode_pieces(raw).pieces if (raw := self._heads.get(key)) else 0
            stored.append(key)
            if pieces:
                self._pieces.remove([f"{key} {number}" for number in range(pieces)])
        self._heads.remove(stored)
        self.timers.remove(stored)


def _head(cascade: Cascade, written: _Written, pieces: list[Row]) -> _Head:
    """Adds to `pieces` what is too much for the head."""
    sealed_events, sealed_deletes = written.ends[-1]
    events = list(cascade.without_copies(_last(reversed(cascade.events.values()), len(cascade.events) - sealed_events)))
    deleted = _last(reversed(cascade.deleted), len(cascade.deleted) - sealed_deletes) if cascade.deleted else []
    if len(events) + len(deleted) >= LEAST_PIECE_ITEMS:
        for start in range(0, max(len(events), len(deleted)), MOST_PIECE_ITEMS):
            piece = events[start : start + MOST_PIECE_ITEMS], deleted[start : start + MOST_PIECE_ITEMS]
            pieces.append((f"{cascade.id} {len(written.ends) - 1}", None, _encode(piece)))
            written.ends.append((written.ends[-1][0] + len(piece[0]), written.ends[-1][1] + len(piece[1])))
        events, deleted = [], []
    rest = msgspec.structs.astuple(cascade)[4:]  # From `earliest` on, a head's fields are a cascade's.
    return _Head(len(written.ends) - 1, written.timer, cascade.root, events, deleted, *rest)


def _erased_pieces(cascade: Cascade, written: _Written) -> Iterator[Row]:
    """The pieces that hold an event that was deleted since they were written, or a repost's copy of it."""
    gone = set(islice(reversed(cascade.deleted), len(cascade.deleted) - written.deleted))
    events, deleted = list(cascade.events.values()), list(cascade.deleted)
    for number, ((start, first_delete), (end, last_delete)) in enumerate(pairwise(written.ends)):
        some = events[start:end]
        if cascade.id in gone or any(event.id in gone or event.parent in gone for event in some):
            piece = list(cascade.without_copies(some)), deleted[first_delete:last_delete]
            yield f"{cascade.id} {number}", None, _encode(piece)


def _last(newest_first: Iterator[T], count: int) -> list[T]:
    return list(islice(newest_first, count))[::-1]
