"""The open cascades of one partition, and their form in the table.

A save holds only the events that are new since the last, so a cascade of any size costs the same for each event.
"""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple, TypeVar

import msgspec

from detector.cascade import Cascade
from detector.clock import ArrivalGrower
from detector.events import Event
from detector.grower import Grower
from detector.tree import Follows
from detector.windows import Windows
from streams.kafka.control import Run
from streams.kafka.jobs import Save
from streams.kafka.rewriting import Rewriter

VERSION = 1
SEGMENT_ITEMS = 20_000

T = TypeVar("T")


class GrowOptions(NamedTuple):
    windows: Windows
    follows: Follows
    keep_trees: bool = False


class _Piece(msgspec.Struct, array_like=True, gc=False):
    """What is new of one cascade."""

    id: str
    root: Event | None
    events: list[Event]
    deleted: list[str]
    earliest: float
    active: float
    ages_passed: int
    judged_size: int
    lag: float


class _Segment(msgspec.Struct):
    """What is new of one stream."""

    run: Run | None
    now: float
    heard: float
    ended: bool = False
    closed: list[str] = []
    pieces: list[_Piece] = []
    follows: dict[str, set[str]] = {}


class _Saved(msgspec.Struct, gc=False):
    """How much of a cascade the table holds."""

    cascade: Cascade
    has_root: bool = False
    events: int = 0
    deleted: int = 0

    @property
    def items(self) -> int:
        return 1 + self.events + self.deleted


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Segment).decode


class Stream:
    """Cascades that share a clock: those of one replay, or with no `run` those of the plain events."""

    def __init__(self, run: Run | None, options: GrowOptions) -> None:
        self.run = run
        self.heard = 0.0  # When its last record arrived.
        self.follows: dict[str, set[str]] = {}
        self.live_items = 0
        self._new_follows: dict[str, set[str]] = {}
        self._saved: dict[str, _Saved] = {}
        self._changed: set[str] = set()
        self._saved_now = 0.0
        self._given_follows = options.follows
        follows = ChainMap(self.follows, options.follows) if options.follows else self.follows  # type: ignore[arg-type]
        self.grower = (Grower if run else ArrivalGrower)(options.windows, follows, options.keep_trees)
        self.grower.changed = self._changed

    def add_follows(self, follows: Mapping[str, Iterable[str]]) -> None:
        for follower, followed in follows.items():
            self.follows.setdefault(follower, set(self._given_follows.get(follower, ()))).update(followed)
            self._new_follows.setdefault(follower, set()).update(followed)

    def changes(self, rewriter: Rewriter) -> list[bytes]:
        if not (self._changed or self._new_follows or (self.run and self.grower.now != self._saved_now)):
            return []
        closed = []
        pieces: list[_Piece] = []
        for key in self._changed:
            cascade, saved = self.grower.open.get(key), self._saved.get(key)
            if saved and saved.cascade is not cascade:
                self.live_items -= self._saved.pop(key).items
                closed.append(key)
                saved = None
            if cascade:
                before = saved.items if saved else 0
                pieces += _pieces(cascade, saved)
                self.live_items += self._note_saved(cascade).items - before
        self.live_items += len(self._new_follows)
        rewriter.items += 1 + len(self._new_follows) + sum(map(_items, pieces))
        rewriter.erased |= any(piece.deleted for piece in pieces)
        segments = list(self._segments(pieces, closed, self._new_follows))
        self._changed.clear()
        self._new_follows, self._saved_now = {}, self.grower.now
        return segments

    def whole(self) -> Iterator[bytes]:
        pieces = (piece for cascade in self.grower.open.values() for piece in _pieces(cascade, None))
        return self._segments(pieces, [], self.follows)

    def restore(self, cascades: Iterable[Cascade], now: float) -> None:
        self.grower.restore(cascades, now)
        self._new_follows, self._saved_now = {}, now
        self.live_items = len(self.follows) + sum(self._note_saved(c).items for c in self.grower.open.values())

    def _note_saved(self, cascade: Cascade) -> _Saved:
        saved = self._saved[cascade.id] = _Saved(cascade, bool(cascade.root), len(cascade.events), len(cascade.deleted))
        return saved

    def _segments(self, pieces: Iterable[_Piece], closed: list[str], follows: dict[str, set[str]]) -> Iterator[bytes]:
        segment, items = _Segment(self.run, self.grower.now, self.heard, closed=closed, follows=follows), 0
        for piece in pieces:
            if items >= SEGMENT_ITEMS:
                yield _encode(segment)
                segment, items = _Segment(self.run, self.grower.now, self.heard), 0
            segment.pieces.append(piece)
            items += _items(piece)
        yield _encode(segment)


class GrowState:
    def __init__(self, options: GrowOptions, segments: Iterable[bytes]) -> None:
        self._options = options
        self._rewriter = Rewriter()
        self._ended: list[Run] = []
        self.streams: dict[Run | None, Stream] = {}
        self._restore(map(_decode, self._rewriter.restoring(segments)))
        self.plain = self.stream(None)

    def stream(self, run: Run | None) -> Stream:
        if run not in self.streams:
            self.streams[run] = Stream(run, self._options)
        return self.streams[run]

    def drop(self, run: Run) -> None:
        del self.streams[run]
        self._ended.append(run)

    def save(self) -> Save:
        streams = self.streams.values()
        changes = [_encode(_Segment(run, 0, 0, ended=True)) for run in self._ended]
        self._rewriter.items += len(changes)
        self._ended = []
        changes += [segment for stream in streams for segment in stream.changes(self._rewriter)]
        live = sum(1 + stream.live_items for stream in streams)
        return self._rewriter.save(changes, live, lambda: (segment for s in streams for segment in s.whole()))

    def _restore(self, segments: Iterable[_Segment]) -> None:
        cascades: dict[Run | None, dict[str, Cascade]] = {}
        for segment in segments:
            self._rewriter.items += 1 + len(segment.follows) + sum(map(_items, segment.pieces))
            if segment.ended:
                self.streams.pop(segment.run, None)
                cascades.pop(segment.run, None)
                continue
            stream, known = self.stream(segment.run), cascades.setdefault(segment.run, {})
            stream.heard, stream.grower.now = segment.heard, segment.now
            stream.add_follows(segment.follows)
            for key in segment.closed:
                del known[key]
            for piece in segment.pieces:
                _apply(piece, known)
        for run, stream in self.streams.items():
            stream.restore(cascades[run].values(), stream.grower.now)


def _items(piece: _Piece) -> int:
    return 1 + len(piece.events) + len(piece.deleted)


def _pieces(cascade: Cascade, saved: _Saved | None) -> Iterator[_Piece]:
    saved = saved or _Saved(cascade)
    root = None if saved.has_root else cascade.root
    events = _last(reversed(cascade.events.values()), len(cascade.events) - saved.events)
    deleted = _last(reversed(cascade.deleted), len(cascade.deleted) - saved.deleted)
    clocks = cascade.earliest, cascade.active, cascade.ages_passed, cascade.judged_size, cascade.lag
    for start in range(0, len(events) or 1, SEGMENT_ITEMS):
        yield _Piece(cascade.id, root, events[start : start + SEGMENT_ITEMS], deleted, *clocks)
        root, deleted = None, []


def _last(newest_first: Iterator[T], count: int) -> list[T]:
    return list(islice(newest_first, count))[::-1]


def _apply(piece: _Piece, cascades: dict[str, Cascade]) -> None:
    cascade = cascades.get(piece.id)
    if cascade is None:
        cascade = cascades[piece.id] = Cascade(piece.id)
    cascade.root = piece.root or cascade.root
    cascade.events.update({event.id: event for event in piece.events})
    for id_ in piece.deleted:
        cascade.delete(id_)
    cascade.earliest, cascade.active, cascade.lag = piece.earliest, piece.active, piece.lag
    cascade.ages_passed, cascade.judged_size = piece.ages_passed, piece.judged_size
