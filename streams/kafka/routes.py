"""Sends what an operator puts out to its published topic, and to the topic of each step that takes it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import replace

from detector.claims.records import Correction
from detector.flow.topology import GROW, STEPS, Step
from detector.records.base import encode
from detector.records.events import Event
from detector.records.snapshots import ClosedTree, Deletion, Snapshot
from detector.records.verdicts import Verdict
from streams import metrics
from streams.kafka.cluster import Cluster
from streams.kafka.control import Run, forwarded
from streams.kafka.jobs import Place
from streams.kafka.messages import VERSION, Message, in_parts, pack
from streams.kafka.producer import Outgoing, partition_of
from streams.results import KINDS

MESSAGED = tuple(step for step in STEPS if step is not GROW)  # Each has a topic of messages.
JSON_TOPICS = {"snapshots": Snapshot, "corrections": Correction}  # A step reads these records as they were published.
ERASED_HEADER = "turfwatch-erased"  # The record was published before, with words that have since been deleted.
TREE_PART_BYTES = 400 << 10
_ITEMS_AN_OFFSET = 1 << 24


def input_of(step: Step) -> str:
    return {"roots": "roots", "examine": "shares", "group": "findings"}.get(step.name, f"{step.name}.input")


def sources_of(step: Step) -> tuple[str, str | None]:
    """The topic in which a step's backlog waits, and another whose records go ahead of that."""
    if step.log is Snapshot:
        return "snapshots", input_of(step)
    return input_of(step), "corrections" if Correction in step.takes else None


class Outbox:
    """Gathers one stage's outputs. `timed` is the step, if any, whose time waits for this stage."""

    def __init__(self, cluster: Cluster, place: Place, timed: Step | None) -> None:
        self.count = 0
        self.number = 0  # Of the next item.
        self._cluster, self._place, self._timed = cluster, place, timed
        self._partitions = {step: place.partitions.get(cluster.topic(input_of(step)), 0) for step in MESSAGED}
        self._takers: dict[type, list[Step]] = defaultdict(list)
        for step in MESSAGED:
            for kind in step.takes.keys() - {step.log, Event}:
                self._takers[kind].append(step)
        self._run: Run | None = None
        self._arrived = 0.0
        self._records: list[Outgoing] = []
        self._open: dict[tuple[Step, int], Message] = {}

    def begin(self, run: Run | None, offset: int | None = None, arrived: float = 0.0) -> None:
        """What follows comes of this stream, and of the record at this offset."""
        if run != self._run:
            self._close()
        self._run, self._arrived = run, arrived
        if offset is not None:
            self.number = max(self.number, offset * _ITEMS_AN_OFFSET)

    def add(self, outputs: Iterable[Any]) -> None:
        for output in outputs:
            self.put(output)

    def put(self, output: Any) -> None:
        self.count += 1
        metrics.count(output)
        if isinstance(output, Outgoing):
            self._records.append(output)
        elif isinstance(output, Event):
            self._records.append(forwarded(output, self._arrived))
        elif type(output) in KINDS:
            self._records += self.published(output)
        for step in self._takers[type(output)]:
            self.send(step, output)

    def send(self, step: Step, record: Any) -> None:
        items_of = step.takes.get(type(record))
        for item in items_of(record) if items_of else (record,):
            message = self._message(step, self.partition_of(step, item), step.kind_of(item))
            message.items.append(msgspec.Raw(pack(item)))
            message.numbers.append(self.number)
            self.number += 1

    def published(self, record: Any, erased: bool = False) -> Iterator[Outgoing]:
        """A record with words is keyed by its id, for compaction. Those of one cascade share a partition."""
        kind, value = KINDS[type(record)], encode(record)
        if isinstance(record, ClosedTree) and len(value) > TREE_PART_BYTES:
            middle = len(record.nodes) // 2
            for half, nodes in enumerate((record.nodes[:middle], record.nodes[middle:])):
                yield from self.published(replace(record, id=f"{record.id}.{half}", nodes=nodes))
        elif isinstance(record, Snapshot | Verdict):
            partition = partition_of(record.cascade, self._place.partitions[self._cluster.topic(kind)])
            yield Outgoing(kind, record.id, value, [(ERASED_HEADER, b"1")] * erased, partition)
        else:
            yield Outgoing(kind, record.cascade if isinstance(record, Deletion | ClosedTree) else record.id, value)

    def reach(self, now: float, step: Step | None = None, last_event: float | None = None) -> None:
        """Tell every instance of the next step that nothing more will come of the time before `now`."""
        if step := step or self._timed:
            for partition in range(self._partitions[step]):
                message = self._message(step, partition)
                message.reached, message.last_event = now, last_event

    def take(self) -> list[Outgoing]:
        self._close()
        records, self._records, self.count = self._records, [], 0
        return records

    def partition_of(self, step: Step, item: Any) -> int:
        if step.key is None:
            return 0
        if step.log is Snapshot:  # It has to meet the published records of the same key.
            return partition_of(step.key(item), self._partitions[step])
        return crc32(step.key(item).encode(errors="replace")) % self._partitions[step]

    def _message(self, step: Step, partition: int, kind: str | None = None) -> Message:
        message = self._open.get((step, partition))
        if message and kind and message.kind != kind and message.items:
            self._finish(step, partition)
            message = None
        if message is None:
            source = self._place.partition if step is self._timed else None
            message = Message(version=VERSION, run=self._run, source=source, topic_id=self._place.topic_id)
            self._open[step, partition] = message
        message.kind = kind or message.kind
        return message

    def _finish(self, step: Step, partition: int) -> None:
        parts = in_parts(self._open.pop((step, partition)))
        self._records += [Outgoing(input_of(step), None, part, partition=partition) for part in parts]

    def _close(self) -> None:
        for step, partition in list(self._open):
            self._finish(step, partition)
