"""The stage that runs a `Step` on the messages of the stages before it, and on the published records that it reads.

A stream's time is that of its slowest partition upstream. So after an outage, however unevenly the backlog is read, the
operator is told no time before it has had the items of that time. The topic is the queue, and nothing in it is skipped.

One message can move the time on by days. The operator is taken there a little at a time, and can be saved on the way.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from aiokafka import ConsumerRecord

from detector.claims.records import Correction
from detector.flow.topology import CLAIMS, GROUP, ROOTS, FlowOptions, Step
from detector.records.base import SCHEMA
from detector.records.events import BadEvent
from detector.records.snapshots import Snapshot
from streams.kafka import upgrade
from streams.kafka.cluster import Cluster
from streams.kafka.erasures import Erasures
from streams.kafka.jobs import Done, Place, reject
from streams.kafka.messages import Message, read_message
from streams.kafka.producer import Outgoing
from streams.kafka.routes import ERASED_HEADER, JSON_TOPICS, Outbox, sources_of
from streams.kafka.runs import Runs, StatefulStage, Stream
from streams.results import decoder

BATCH = 128  # Of a step on the wall clock, which is told the time after this many records.
STEP_OUTPUTS = 100
STEP_SECONDS = 0.1  # Of work between two chances to save.
LEAST_ADVANCE_SECONDS = 60
RETRY_SECONDS = 5  # How often a full operator is told the time again, so that it can try to load its model.
SIDE_SECONDS = 10  # At the end of a replay, how long the claims wait to hear whether groups are being looked for.


class StepStage(StatefulStage):
    """`upstream` is the topic whose partitions set its time, and `timed` the step whose time waits for this one."""

    def __init__(
        self, cluster: Cluster, place: Place, step: Step, options: FlowOptions, upstream: str, timed: Step | None = None
    ) -> None:
        self._step = step
        self._sources = place.partitions[cluster.topic(upstream)]
        self._paced = (
            upstream == "events" and step is not ROOTS
        )  # It is told when events arrived, and needs their time.
        self._types = {cluster.topic(kind): type_ for kind, type_ in JSON_TOPICS.items()}
        self._queue = cluster.topic(sources_of(step)[0])
        self._erasures = Erasures(place.tables.within("published/")) if step.log is Snapshot else None
        self._outbox, self._runs = Outbox(cluster, place, timed), Runs(step, options, place.tables)
        self._outbox.number = self._runs.sent
        for message, items, arrived in upgrade.restore(step, self._runs, cluster, place, self._outbox):
            self._outbox.begin(message.run)
            self._outbox.add(filter(None, self._take(message, items, arrived)))
        super().__init__(self._runs)
        if self._erasures:
            self._erasures.write(time.time())

    def opening(self) -> Iterator[Sequence[Outgoing]]:
        yield self._outbox.take()

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Done]:
        outbox, size = self._outbox, BATCH if self._step.wall_clock else 1
        for stream in self._runs.streams.values():  # It may have been saved on its way to a time.
            outbox.begin(stream.clock.run, arrived=stream.clock.heard)
            for output in self._advance(stream):
                if output is None:
                    yield Done(outbox.take())
                else:
                    outbox.put(output)
        for start in range(0, len(records), size):
            some = records[start : start + size]
            while some[0].topic == self._queue and any(operator.full for operator in self.operators):
                time.sleep(0.2 if self._step.wall_clock else RETRY_SECONDS)
                outbox.begin(None, some[0].offset)
                yield Done(self._nudge(), records[start - 1] if start else None)
            for output in self._outputs(some, waiting + len(records) - start - len(some)):
                if output is None:
                    yield Done(outbox.take(), some[-1])
                    continue
                outbox.put(output)
                outbox.add(self._erased_by(output))
                if self._step.wall_clock or outbox.count >= STEP_OUTPUTS:  # A model can take seconds for each.
                    yield Done(outbox.take())
            yield Done(outbox.take(), some[-1])

    def idle(self, caught_up: float | None) -> Sequence[Outgoing]:
        return self._nudge() if self._step.wall_clock else ()

    def save(self) -> None:
        if self._erasures:
            self._erasures.write(time.time())
        self._runs.sent = self._outbox.number
        super().save()

    def _nudge(self) -> Sequence[Outgoing]:
        """Tell the time again, so that an operator can retry what failed."""
        for stream in self._runs.streams.values():
            self._outbox.begin(stream.clock.run)
            for output in stream.operator.on_time(time.time() if self._step.wall_clock else max(stream.clock.now, 0)):
                self._outbox.add([output, *self._erased_by(output)])
        return self._outbox.take()

    def _outputs(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Any]:
        for record in records:
            try:
                message, items = self._read(record)
            except BadEvent as error:
                yield reject(record, error)
                continue
            if message and not self._step.wall_clock:
                arrived = record.timestamp / 1_000
                self._outbox.begin(message.run, record.offset, min(message.reached or arrived, arrived))
                yield from self._take(message, self._news(message, items), arrived)
                continue
            for stream in self._runs.streams.values():  # Such as a correction, which names no replay.
                self._outbox.begin(stream.clock.run)
                for item in items:
                    yield from self._erased_by(item)
                    yield from stream.operator.on_item(item)
                if stream.clock.ended:
                    stream.clock.heard = record.timestamp / 1_000
                    yield from stream.operator.on_end()
        if self._step.wall_clock:
            self.plain.operator.waiting = waiting
            yield from self.plain.operator.on_time(time.time())

    def _erased_by(self, record: Any) -> list[Outgoing]:
        again = self._erasures.note(record) if self._erasures else ()
        return [part for erased in again for part in self._outbox.published(erased, erased=True)]

    def _read(self, record: ConsumerRecord) -> tuple[Message | None, list[Any]]:
        if type_ := self._types.get(record.topic):
            return None, [] if ERASED_HEADER in dict(record.headers) else [_read_json(record.value, type_)]
        try:
            return read_message(record.value, self._step)
        except BadEvent:
            if released := upgrade.read_message(self._step, record, self._outbox):
                return released
            raise

    def _news(self, message: Message, items: list[Any]) -> list[Any]:
        """Less those that came before, from a sender that failed and went back to its last save."""
        if message.source is None or not message.numbers or self._step is ROOTS:
            return items
        topic_id, taken = self._runs.taken.get(message.source, ("", -1))
        taken = taken if topic_id == message.topic_id else -1
        self._runs.taken[message.source] = message.topic_id, max(taken, message.numbers[-1])
        return [item for number, item in zip(message.numbers, items, strict=True) if number > taken]

    def _take(self, message: Message, items: Iterable[Any], arrived: float) -> Iterator[Any]:
        """Gives outputs, and None wherever the state can be saved as that of having read the message."""
        if stream := self._runs.stream(message.run, arrived):
            clock = stream.clock
            for item in items:
                yield from stream.operator.on_item(item)
            if message.source is None:
                clock.awaits_side = message.reached != math.inf
            elif message.reached is not None:
                clock.marks[message.source] = max(message.reached, clock.marks.get(message.source, -math.inf))
                if message.last_event is not None:
                    clock.watermark.hear(message.source, message.reached, message.last_event)
            stream.clock.ended &= not message.items  # Such as the acts of a coordinate role that started late.
            yield from self._advance(stream)
        for stream in list(self._runs.streams.values()):
            abandoned = stream in self._runs.abandoned(arrived)
            if not stream.clock.ended and (abandoned or self._has_ended(stream, arrived)):
                yield from self._end(stream)
            if stream.clock.ended and (abandoned or Correction not in self._step.takes):
                self._runs.drop(stream.clock.run)

    def _advance(self, stream: Stream) -> Iterator[Any]:
        clock = stream.clock
        now = min(clock.marks.get(source, -math.inf) for source in range(self._sources))
        if self._paced and clock.run is None:
            now = clock.watermark.time(now)
        pause = time.monotonic() + STEP_SECONDS
        while clock.now < now < math.inf:
            next_time = max(stream.operator.next_time, clock.now + LEAST_ADVANCE_SECONDS)
            # A step that waits for a model does best with all its items at once.
            clock.now = next_time if clock.now < next_time < now and not self._step.log else now
            yield from stream.operator.on_time(clock.now)
            self._reach(clock.now, stream)
            if clock.now < now and time.monotonic() > pause:
                yield None
                pause = time.monotonic() + STEP_SECONDS

    def _has_ended(self, stream: Stream, now: float) -> bool:
        clock = stream.clock
        if clock.run is None or any(clock.marks.get(source) != math.inf for source in range(self._sources)):
            return False
        return self._step is not CLAIMS or (not clock.awaits_side and now > clock.heard + SIDE_SECONDS)

    def _end(self, stream: Stream) -> Iterator[Any]:
        self._outbox.begin(stream.clock.run)
        yield from stream.operator.on_end()
        self._reach(math.inf, stream)
        stream.clock.ended = True

    def _reach(self, now: float, stream: Stream) -> None:
        self._outbox.reach(now)
        if self._step is GROUP and stream.clock.run:
            self._outbox.reach(now, CLAIMS)  # So that they wait for its acts before they end.


def _read_json(raw: bytes | None, type_: type) -> Any:
    name = type_.__name__.lower()
    try:
        record = decoder(type_)(raw or b"")
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadEvent(f"not a {name}: {error}") from None
    if getattr(record, "schema", SCHEMA) != SCHEMA:
        raise BadEvent(f"this turfwatch reads {name}s of schema {SCHEMA}, not {record.schema}")
    if isinstance(record, Snapshot) and not record.nodes:
        raise BadEvent("not a snapshot: it has no root")
    return record
