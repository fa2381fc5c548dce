"""The stage that reads `events` for the grow operator.

Time comes from the log alone, so reading the same records again gives the same snapshots. A replay runs on its events'
times. Plain events run on the broker's stamps, and when a quiet partition has a window to end the worker writes a tick
into it, which queues behind any backlog.

A cascade lives in the partition to which murmur2 sends its id. An event that lies in another is written there again,
and one that names no root goes by way of the roots operator.
"""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, cast

from aiokafka import ConsumerRecord

from detector.flow.grow import Growing
from detector.flow.roots import Orphan, Placed, is_rooted
from detector.flow.topology import GROW, ROOTS, FlowOptions
from detector.records.events import BadEvent, Event, decode_event
from streams import metrics
from streams.kafka import upgrade
from streams.kafka.cluster import Cluster
from streams.kafka.control import Control, Edges, End, Tick, control_record, forwarded, payload, read_record
from streams.kafka.jobs import VERSION, Done, Place, reject
from streams.kafka.producer import Outgoing, partition_of
from streams.kafka.routes import Outbox
from streams.kafka.runs import Runs, StatefulStage, Stream

STEP_RECORDS = 500
STEP_OUTPUTS = 100
TICK_AGAIN_SECONDS = 60
DETOUR_SECONDS = 3  # How long an event may take to reach its partition by way of another, or to follow its child.


class Grow(StatefulStage):
    def __init__(self, cluster: Cluster, place: Place, options: FlowOptions) -> None:
        self._partition, self._partitions = place.partition, place.partitions[cluster.topic("events")]
        self._outbox, runs = Outbox(cluster, place, timed=ROOTS), Runs(GROW, options, place.tables)
        upgrade.restore_grow(runs, place, options.windows)
        super().__init__(runs)
        self._plain = cast(Growing, self.plain.operator)
        self._notes, self._version = place.tables.rows("notes"), place.version
        # The relays of earlier releases passed over a misplaced event, and wait for its copy.
        self._relayed_since = time.time() if place.version < VERSION else -math.inf
        self._placed: list[Event] = []
        self._events = 0
        self._tick_after = time.time() + DETOUR_SECONDS

    def opening(self) -> Iterator[Sequence[Outgoing]]:
        """Partitions may have been added, or the first release left a cascade where its producer put it.

        That release had no roots operator, which is then told of every event here.
        """
        if self._notes.get("partitions") == (count := b"%d" % self._partitions):
            return
        outbox, now = self._outbox, self._plain.grower.now
        for cascade in self._plain.every_cascade():
            at_home = self._is_home(cascade.id)
            events = cascade.as_events() if self._version == 1 or not at_home else []
            for start in range(0, len(events) if self._version == 1 else 0, STEP_RECORDS):
                outbox.add(Placed.of(events[start : start + STEP_RECORDS]))
            if not at_home:
                outbox.add(forwarded(event, now, moved=True) for event in events)
                self._plain.grower.forget([cascade.id])
            if outbox.count >= STEP_RECORDS:
                yield outbox.take()
        yield outbox.take()
        self._notes.write([("partitions", None, count)])

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Done]:
        outbox = self._outbox
        for start in range(0, len(records), STEP_RECORDS):
            some = records[start : start + STEP_RECORDS]
            for output in self._take(some):
                outbox.put(output)
                if outbox.count >= STEP_OUTPUTS:  # One record can close every cascade.
                    yield Done(outbox.take())
            if self._placed:
                outbox.add(Placed.of(self._placed))
                outbox.reach(self._plain.grower.now)
            metrics.count_events(self._events)
            self._placed, self._events, self._tick_after = [], 0, max(self._tick_after, time.time() + 0.5)
            yield Done(outbox.take(), some[-1])

    def idle(self, caught_up: float | None) -> Sequence[Outgoing]:
        if caught_up:
            self._outbox.reach(caught_up)
        now = time.time()
        if now > self._tick_after and (now > self._plain.next_time or self._runs.abandoned(now)):
            self._tick_after = now + TICK_AGAIN_SECONDS
            self._outbox.put(control_record(Tick(), self._partition))
        return self._outbox.take()

    def _take(self, records: Sequence[ConsumerRecord]) -> Iterator[Any]:
        self._tick_after = min(self._tick_after, time.time() + DETOUR_SECONDS)
        stream: Stream | None = None
        stamp = headers = None  # Records come in runs that share both.
        for record in records:
            try:
                if record.timestamp == stamp and record.headers == headers:
                    event = decode_event(payload(record.value))
                else:
                    stamp, headers = record.timestamp, None
                    run, content, arrived, again, _ = read_record(record)
                    yield from self._arrive(arrived)
                    stream = self._runs.stream(run, arrived)
                    if not isinstance(content, Event):
                        yield from self._obey(content, stream)
                        continue
                    headers, event = record.headers, content
                    grower = cast(Growing, (stream or self.plain).operator).grower
            except BadEvent as error:
                yield reject(record, error)
                continue
            if stream is None:
                continue
            if run:
                if outputs := grower.advance(event.time):
                    yield from outputs
            elif not self._is_here(event, arrived, again):
                continue
            self._events += 1
            if cut := grower.add(event):
                yield from cut

    def _is_here(self, event: Event, arrived: float, again: bool) -> bool:
        """Whether a plain event belongs in this partition as it is. If not, it is sent on its way."""
        rooted = is_rooted(event)
        if rooted and not again:
            self._placed.append(event)
        if rooted and (event.cascade in self._plain.grower.open or self._is_home(event.cascade)):
            return True
        moved = again or arrived > self._relayed_since
        self._outbox.put(forwarded(event, arrived, moved) if rooted else Orphan(event, arrived + DETOUR_SECONDS))
        self._tick_after = time.time() + DETOUR_SECONDS
        return False

    def _is_home(self, cascade: str) -> bool:
        return partition_of(cascade, self._partitions) == self._partition

    def _arrive(self, now: float) -> Iterator[Any]:
        yield from self._plain.on_time(now)
        for stream in self._runs.abandoned(now):
            yield from self._obey(End(), stream)

    def _obey(self, control: Control, stream: Stream | None) -> Iterator[Any]:
        if stream is None or stream.clock.run is None:  # A plain tick has done its work by arriving.
            return
        if isinstance(control, Edges):
            cast(Growing, stream.operator).add_follows(control.follows)
        elif isinstance(control, End):
            yield from stream.operator.on_end()
            self._runs.drop(stream.clock.run)
        elif control.time is not None:
            yield from stream.operator.on_time(control.time)
