"""Sends a dump to the events topic, so that the workers cut the snapshots that a scan of it would."""

import time
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from itertools import chain, islice

from detector.cascades.tree import Follows
from detector.records.events import Event, encode_event
from streams.kafka.control import Control, Edges, End, Run, Tick, control_record
from streams.kafka.producer import Outgoing, partition_of
from streams.kafka.publisher import Publisher, outgoing

BATCH_EVENTS = 5_000
TICK_SECONDS = 1
EDGES_CHARS = 60_000  # In one record. JSON can spell a character in six bytes.
NAMING_EVENTS = 1_000


def replay(
    publisher: Publisher,
    events: Iterable[Event],
    count: int,
    follows: Follows,
    speed: float | None = None,
    on_sent: Callable[[int], None] = lambda _: None,
) -> None:
    """`events` are in time order, and `count` helps to tell this dump from others. `speed` 1 is the pace of life."""
    events = iter(events)
    first = list(islice(events, NAMING_EVENTS))
    dump = blake2b(b"".join([str(count).encode(), *map(encode_event, first)]), digest_size=6).hexdigest()
    run = Run(dump, time.time_ns() // 1_000_000)
    headers, partitions = run.headers(), publisher.partitions
    has_follows: list[set[str]] = [set() for _ in range(partitions)]
    sent, last = 0, 0.0

    def everywhere(control: Control) -> list[Outgoing]:
        return [control_record(control, partition, run) for partition in range(partitions)]

    for batch, now in _paced(chain(first, events), speed) if speed else _at_once(chain(first, events)):
        records = []
        authors: list[list[str]] = [[] for _ in range(partitions)]
        for event in batch:
            last = max(last, event.time)
            kind, key, value, _, _ = outgoing(event)
            records.append(Outgoing(kind, key, value, headers))
            if (
                event.author in follows
                and event.author not in has_follows[place := partition_of(event.cascade, partitions)]
            ):
                has_follows[place].add(event.author)
                authors[place].append(event.author)
        edges = [control_record(e, place, run) for place in range(partitions) for e in _edges(authors[place], follows)]
        publisher.send([*edges, *records, *([] if now is None else everywhere(Tick(time=now)))])
        sent += len(batch)
        on_sent(sent)
    # Every partition must reach the time of the last event, or a window that had ended by then would be cut as a close.
    publisher.send([*everywhere(Tick(time=last)), *everywhere(End())])


def _edges(authors: list[str], follows: Follows) -> Iterator[Edges]:
    edges: dict[str, list[str]] = {}
    chars = 0
    for author in authors:
        chars += len(author)
        for followed in follows[author]:
            edges.setdefault(author, []).append(followed)
            chars += len(followed) + 1
            if chars > EDGES_CHARS:
                yield Edges(follows=edges)
                edges, chars = {}, 0
    if edges:
        yield Edges(follows=edges)


def _at_once(events: Iterator[Event]) -> Iterator[tuple[list[Event], float | None]]:
    """Batches, each with the event time that has been reached, if it is time to say so."""
    now = 0.0
    while batch := list(islice(events, BATCH_EVENTS)):
        now = max(now, *(event.time for event in batch))
        yield batch, now


def _paced(events: Iterator[Event], speed: float) -> Iterator[tuple[list[Event], float | None]]:
    """The pace is kept against the start, so a slow send is made up for."""
    upcoming = next(events, None)
    start, began = upcoming.time if upcoming else 0, time.monotonic()
    ticked, reached = began, start
    while upcoming:
        wall = time.monotonic()
        now = start + (wall - began) * speed
        batch: list[Event] = []
        while upcoming and upcoming.time <= now and len(batch) < BATCH_EVENTS:
            batch.append(upcoming)
            reached, upcoming = max(reached, upcoming.time), next(events, None)
        if wall - ticked >= TICK_SECONDS or len(batch) == BATCH_EVENTS:
            ticked = wall
            yield batch, min(now, upcoming.time) if upcoming else reached
        elif batch:
            yield batch, None
        elif upcoming:
            time.sleep(min((upcoming.time - now) / speed, TICK_SECONDS))
