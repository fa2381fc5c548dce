"""The one rule that gives an event its cascade.

1. A root that an event names is believed. A repost names the post that it reposts.
2. An event that names only a parent joins the cascade in which that parent was placed.
3. A reply or a quote that is named as a root spreads on its own, with its own words. It stays a leaf of its thread, and
   comes once more, with its own id as `root`, to head that cascade.

So a post p, a quote q of p and a repost r of q give {p, q} and {q, r}. A delete goes to each cascade that holds its
event. A dump is placed by the same rule all at once, on disk, where the order of its records does not matter.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Protocol

import msgspec
from msgspec.structs import replace

from detector.flow.stored import BulkTable, Stored
from detector.flow.table import Table, TableOperator
from detector.flow.tables import Tables
from detector.records.events import Event, Kind

MAX_PLACES = 500_000
MAX_DELETES = 100_000
LEAF_SECONDS = 14 * 86_400
MAX_WAITING = 100_000


class Places(Protocol):
    """What is remembered of the events placed so far."""

    def thread_of(self, id_: str) -> str | None:
        """The cascade in which this event was first placed."""
        ...

    def leaf(self, id_: str) -> Event | None:
        """This event, if it is a reply or a quote."""
        ...

    def heads(self, id_: str) -> bool:
        """Whether a cascade has this id."""
        ...


def is_rooted(event: Event) -> bool:
    return event.root is not None or event.kind is Kind.POST


def place(event: Event, known: Places) -> list[Event]:
    """The event in each cascade that holds it, after any root that it calls for.

    It comes back as it was if it names no root, and nothing is known of the event that it hangs from.
    """
    if event.kind is Kind.POST:
        return [event]
    if event.kind is Kind.DELETE:
        cascades = (known.thread_of(event.id) or event.root, event.id if known.heads(event.id) else None)
        return [replace(event, root=cascade) for cascade in dict.fromkeys(cascades) if cascade] or [event]
    if event.root == event.id:  # A reposted reply or quote, as X embeds it.
        if event.parent is None or known.thread_of(event.id):
            return [event]
        return [replace(event, root=known.thread_of(event.parent) or event.parent), event]
    if event.root is None:
        return [replace(event, root=known.thread_of(event.parent or ""))]
    thread = known.thread_of(event.root)
    if thread in (None, event.root) or known.heads(event.root):
        return [event]
    if leaf := known.leaf(event.root):
        return [_as_head(leaf), event]
    return [replace(event, root=thread, parent=event.parent or event.root)]  # It named a repost, which heads nothing.


def with_root(event: Event) -> Event:
    """The last resort: an event whose parent never came starts a cascade at that parent."""
    return event if is_rooted(event) else replace(event, root=event.cascade)


def _as_head(leaf: Event) -> Event:
    return replace(leaf, root=leaf.id)


class Placed(msgspec.Struct, omit_defaults=True):
    """Events that came with their roots: posts and reposts by id, or else one event whole."""

    cascades: dict[str, str] = {}
    event: Event | None = None

    @classmethod
    def of(cls, events: list[Event]) -> list["Placed"]:
        plain = (Kind.REPOST, Kind.POST)
        by_id = cls({event.id: event.cascade for event in events if event.kind in plain})
        return [by_id, *(cls(event=event) for event in events if event.kind not in plain)]


class Orphan(msgspec.Struct):
    """An event that names no root."""

    event: Event
    arrived: float


class Roots(TableOperator):
    """Places the events of a stream that is read in several partitions, in which a child can overtake its parent.

    An orphan whose parent is unknown waits until the time has passed its arrival, by when all that came before it has
    been seen.
    """

    def __init__(self, tables: Tables | None = None, leaf_seconds: float = LEAF_SECONDS) -> None:
        super().__init__(tables)
        tables = self.tables
        self._plain = BulkTable(tables, "plain", MAX_PLACES)  # The cascade of each post and repost.
        self._leaves = Stored[Event](tables, "leaves", Event, leaf_seconds)  # Replies and quotes.
        self._heads = Stored[bool](tables, "heads", bool, leaf_seconds)  # Cascades whose root is no known post.
        # Of leaves, and of events that have not come.
        self._deletes = Table[Event](tables, "deletes", Event, MAX_DELETES)
        self._waiting = Table[tuple[float, Event]](tables, "waiting", tuple[float, Event])  # With the time it came.
        self._children: dict[str, dict[str, None]] = {}  # Keys of `_waiting`, by the id that they wait for.

    def thread_of(self, id_: str) -> str | None:
        return leaf.cascade if (leaf := self._leaves.get(id_)) else self._plain.get(id_)

    def leaf(self, id_: str) -> Event | None:
        return self._leaves.get(id_)

    def heads(self, id_: str) -> bool:
        return id_ in self._heads

    def place_now(self, event: Event) -> list[Event]:
        """For one reader that cannot wait. An event whose parent is unknown comes back without a root."""
        placed = place(event, self)
        self._note_all([event for event in placed if is_rooted(event)])
        return placed

    def on_item(self, item: Placed | Orphan) -> Iterator[Event]:
        if isinstance(item, Placed):
            yield from self._and_consequences(self._note(item))
        elif is_rooted((placed := place(item.event, self))[-1]):
            yield from self._and_consequences(placed)
        else:
            self._wait(item.arrived, item.event)
            if len(self._waiting) > MAX_WAITING:
                yield from self._give_up(next(iter(self._waiting.rows)))

    def on_time(self, now: float) -> Iterator[Event]:
        self._leaves.now = self._heads.now = now
        for key in [key for key, (arrived, _) in self._waiting.rows.items() if arrived < now]:
            yield from self._give_up(key)

    @property
    def next_time(self) -> float:
        return -math.inf if self._waiting else math.inf

    def restore(self, released: Iterable[bytes] = ()) -> None:
        super().restore(map(_as_today, released))
        for key, (_, event) in self._waiting.rows.items():
            self._children.setdefault(event.cascade, {})[key] = None

    def _note_all(self, events: list[Event]) -> list[Event]:
        return [due for placed in Placed.of(events) for due in self._note(placed)]

    def _note(self, placed: Placed) -> list[Event]:
        """Remember these events, and give those that they call for: heads, deletes, and children that waited."""
        event, awaited, due = placed.event, [], []
        if event and event.kind is Kind.DELETE:
            return self._note_delete(event)
        cascades = {event.id: event.cascade} if event else placed.cascades
        if event is None:
            awaited = [id_ for id_ in self._awaited(cascades) if self.thread_of(id_) is None]
            self._plain.add(cascades)
        elif self.thread_of(event.id) in (None, event.id):  # Its copy as a head may have overtaken it.
            awaited = self._awaited(cascades)
            self._leaves.put(event.id, event)
            if event.id in self._heads and event.root != event.id:
                due.append(_as_head(event))
        for cascade in dict.fromkeys(cascades.values()):
            if self._plain.get(cascade) == cascade or cascade in self._heads:
                continue
            self._heads.put(cascade, True)
            if (leaf := self._leaves.get(cascade)) and leaf.root != cascade:
                due.append(_as_head(leaf))
                due += [replace(delete, root=cascade) for delete in filter(None, [self._deletes.get(cascade)])]
        for id_ in awaited:
            waited = [self._waiting.pop(key) for key in self._children.pop(id_, ())]
            for child in [entry[1] for entry in waited if entry] + list(filter(None, [self._deletes.pop(id_)])):
                due += place(child, self)
        return due

    def _awaited(self, ids: Iterable[str]) -> list[str]:
        """Those that a child or a delete has come ahead of."""
        children, deletes = self._children, self._deletes.rows
        return [id_ for id_ in ids if id_ in children or id_ in deletes] if children or deletes else []

    def _note_delete(self, delete: Event) -> list[Event]:
        leaf = self._leaves.get(delete.id)
        if delete.id in self._deletes or (leaf is None and self.thread_of(delete.id)):
            return []
        self._deletes.put(delete.id, replace(delete, root=None))
        if leaf is None:
            return []
        self._leaves.put(leaf.id, leaf.without({leaf.id}))
        return [copy for copy in place(delete, self) if copy.root != delete.root]

    def _and_consequences(self, events: list[Event]) -> Iterator[Event]:
        while events:
            yield from events
            events = self._note_all(events)

    def _wait(self, arrived: float, event: Event) -> None:
        key = _key(event.id, event.kind is Kind.DELETE)
        self._waiting.put(key, (arrived, event))
        self._children.setdefault(event.cascade, {})[key] = None

    def _give_up(self, key: str) -> Iterator[Event]:
        """Start from the top of its chain of waiting parents, so that the chain stays one cascade."""
        walked: set[str] = set()
        while key in self._waiting and key not in walked:
            walked.add(top := key)
            key = _key(self._waiting.rows[key][1].cascade, delete=False)
        if walked and (entry := self._waiting.pop(top)):
            event = entry[1]
            siblings = self._children[event.cascade]
            del siblings[top]
            if not siblings:
                del self._children[event.cascade]
            yield from self._and_consequences([with_root(event)])


def _as_today(segment: bytes) -> bytes:
    """0.2.0 kept the cascades of more replies than it kept whole, in a table of their own."""
    name, _, part = segment.partition(b":")
    if name != b"threads":
        return segment
    return b"plain:" + msgspec.msgpack.encode([{id_: to for id_, to in msgspec.msgpack.decode(part).items() if to}])


def _key(id_: str, delete: bool) -> str:
    return f"{'delete' if delete else 'event'} {id_}"
