"""What a worker runs. A job reads a topic, with a stage for each partition; stages know nothing of Faust.

The worker promises a stage this: its outputs are acknowledged before its state is saved, and its state before its
offset is committed. After a failure it is rebuilt from its last save and given the records since: outputs can repeat.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aiokafka import ConsumerRecord

from detector.flow.operator import Operator
from detector.flow.topology import Step
from detector.records.base import encode
from detector.records.events import Rejected
from storage.tables import DiskTables
from streams import metrics
from streams.kafka.producer import Outgoing

VERSION = 3  # Of every stage's saved state.


class Done(NamedTuple):
    outputs: Sequence[Outgoing]
    # The last record read, if the stage's state is now exactly that of having read up to it. Otherwise None.
    record: ConsumerRecord | None = None


class Place(NamedTuple):
    """The partition that a stage is opened for, and what was saved of it."""

    partition: int
    partitions: Mapping[str, int]  # Of every topic on the cluster.
    tables: DiskTables
    segments: Iterable[bytes] = ()  # The state that an earlier release saved.
    version: int = VERSION
    topic_id: str = ""  # Changes if the topic is made anew, and its offsets start over.


class Stage:
    """One partition's part of a job. Its methods run one at a time, off the event loop, and may block."""

    @property
    def operators(self) -> list[Operator]:
        return []

    def opening(self) -> Iterator[Sequence[Outgoing]]:
        """Published before anything is read or saved."""
        return iter(())

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Done]:
        """`waiting` more records follow these. The worker may stop between any two yields, so keep them close."""
        raise NotImplementedError

    def idle(self, caught_up: float | None) -> Sequence[Outgoing]:
        """Called about once a second, between batches. It has read all that had arrived by the time `caught_up`."""
        return ()

    def save(self) -> None:
        """Bring its tables up to date."""


@dataclass(frozen=True)
class Job:
    name: str  # Its consumer group is PREFIX.name, and its table's changelog PREFIX.name.state.
    source: str  # A topic's full name.
    open: Callable[[Place], Stage]
    step: Step | None = None  # A job that runs no operator has no table.
    side: str | None = None  # A second topic, partitioned like the first, whose records go ahead of its.


def reject(record: ConsumerRecord, reason: object) -> Outgoing:
    metrics.REJECTED.inc()
    rejected = Rejected.of(f"{record.topic}:{record.partition}", record.offset, str(reason), record.value or b"")
    return Outgoing("rejected", rejected.id, encode(rejected))
