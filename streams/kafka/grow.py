"""The grow role: events in, snapshots out.

Time comes from the log alone, so reading the same records again gives the same snapshots. A replay runs on its events'
times. Plain events run on the broker's stamps, and when a quiet partition has a window to end the worker writes a tick
into it, which queues behind any backlog.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from aiokafka import ConsumerRecord
from msgspec.structs import replace

from detector.events import BadEvent, Event, decode_event
from detector.grower import Output
from detector.records import encode
from detector.snapshots import ClosedTree, Snapshot
from streams import metrics
from streams.kafka.cluster import Cluster
from streams.kafka.control import Control, Edges, End, Run, Tick, control_record, read_record
from streams.kafka.grow_state import VERSION, GrowOptions, GrowState, Stream
from streams.kafka.jobs import Job, Save, Stage, Step, reject
from streams.kafka.sending import Outgoing

STEP_RECORDS = 500
STEP_OUTPUTS = 100
TREE_PART_BYTES = 400 << 10
ABANDONED_SECONDS = 86_400  # A replay that says nothing for this long has ended.
TICK_AGAIN_SECONDS = 60


def grow_job(cluster: Cluster, partitions: Mapping[str, int], options: GrowOptions) -> Job:
    metrics.LAST_EVENT.set_to_current_time()
    source = cluster.topic("events")
    return Job(
        "grow",
        source,
        lambda partition, segments: Grow(partition, segments, options),
        VERSION,
        topics={"trees": partitions[source]} if options.keep_trees else {},
        report=lambda stages, _: metrics.OPEN_CASCADES.set(sum(stage.open_cascades for stage in stages)),
    )


class Grow(Stage):
    def __init__(self, partition: int, segments: Iterable[bytes], options: GrowOptions) -> None:
        self._partition = partition
        self._state = GrowState(options, segments)
        self._events = 0
        self._tick_after = 0.0

    @property
    def open_cascades(self) -> int:
        return sum(len(stream.grower.open) for stream in list(self._state.streams.values()))

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Step]:
        for start in range(0, len(records), STEP_RECORDS):
            some, outputs = records[start : start + STEP_RECORDS], []
            for output in self._take(some):
                outputs += _outgoing(output)
                if len(outputs) >= STEP_OUTPUTS:  # One record can close every cascade.
                    yield Step(outputs, None)
                    outputs = []
            metrics.count_events(self._events)
            self._events, self._tick_after = 0, time.time() + 0.5
            yield Step(outputs, some[-1].offset + 1)

    def idle(self) -> Sequence[Outgoing]:
        now = time.time()
        ends = [stream.heard + ABANDONED_SECONDS for stream in self._state.streams.values() if stream.run]
        if now <= max(self._tick_after, min([self._state.plain.grower.next_timer, *ends])):
            return ()
        self._tick_after = now + TICK_AGAIN_SECONDS
        return [control_record(Tick(), self._partition)]

    def save(self) -> Save:
        return self._state.save()

    def _take(self, records: Sequence[ConsumerRecord]) -> Iterator[Output | Outgoing]:
        plain = self._state.plain
        stream: Stream | None = None
        stamp = headers = None  # Records come in runs that share both.
        for record in records:
            if record.timestamp != stamp:
                stamp, headers = record.timestamp, None
                yield from self._arrive(min(stamp / 1_000, time.time()))
            try:
                if record.headers == headers:
                    event = decode_event(record.value or b"")
                else:
                    replay, content = read_record(record)
                    stream = self._stream(Run.parse(replay)) if replay else plain
                    if not isinstance(content, Event):
                        headers = None
                        yield from self._obey(content, stream)
                        continue
                    headers, event = record.headers, content
            except BadEvent as error:
                yield reject(record, error)
                continue
            if stream is None:
                continue
            grower = stream.grower
            if stream is not plain:
                yield from grower.advance(event.time)
            elif record.key != event.cascade.encode():
                # Whichever partitioner a producer has, the right key keeps a cascade together. This one lacks it.
                yield Outgoing("events", event.cascade, record.value)
                continue
            self._events += 1
            if outputs := grower.add(event):
                yield from outputs

    def _arrive(self, now: float) -> Iterator[Output]:
        yield from self._state.plain.grower.advance(now)
        for stream in list(self._state.streams.values()):
            if stream.run and now > stream.heard + ABANDONED_SECONDS:
                yield from self._obey(End(), stream)

    def _stream(self, run: Run) -> Stream | None:
        """None if a later run of the same dump has taken this one's place."""
        for other in list(self._state.streams):
            if other and other.dump == run.dump and other != run:
                if other > run:
                    return None
                self._state.drop(other)
        stream = self._state.stream(run)
        stream.heard = self._state.plain.grower.now
        return stream

    def _obey(self, control: Control, stream: Stream | None) -> Iterator[Output]:
        if stream is None or stream.run is None:  # A plain tick has done its work by arriving.
            return
        if isinstance(control, Edges):
            stream.add_follows(control.follows)
        elif isinstance(control, End):
            yield from stream.grower.close_all()
            self._state.drop(stream.run)
        elif control.time is not None:
            yield from stream.grower.advance(control.time)


def _outgoing(output: Output | Outgoing) -> list[Outgoing]:
    if isinstance(output, Outgoing):
        return [output]
    value = encode(output)
    if isinstance(output, Snapshot):
        metrics.SNAPSHOTS.inc()
        return [Outgoing("snapshots", output.cascade, value)]
    if not isinstance(output, ClosedTree):
        return [Outgoing("deletions", output.cascade, value)]
    if len(value) <= TREE_PART_BYTES:
        return [Outgoing("trees", output.cascade, value)]
    middle = len(output.nodes) // 2
    halves = enumerate((output.nodes[:middle], output.nodes[middle:]))
    return [part for n, nodes in halves for part in _outgoing(replace(output, id=f"{output.id}.{n}", nodes=nodes))]
