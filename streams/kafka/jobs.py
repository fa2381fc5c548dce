"""What a worker runs. A job reads one topic, with a stage for each partition; stages know nothing of Faust.

The worker promises a stage this: its outputs are acknowledged before its state is saved, and its state before its
offset is committed. After a failure it is rebuilt from its last save and given the records since: outputs can repeat.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aiokafka import ConsumerRecord

from detector.events import Rejected
from detector.records import encode, stable_id
from streams import metrics
from streams.kafka.sending import Outgoing

REJECTED_CHARS = 10_000


class Step(NamedTuple):
    outputs: Sequence[Outgoing]
    # The next offset to read, if the stage's state is now exactly that of having read up to it. Otherwise None.
    offset: int | None


class Save(NamedTuple):
    """A stage's state is a queue of segments, of any size. A save adds some and drops the oldest, all at once."""

    add: Iterable[bytes] = ()
    drop: int = 0


class Stage:
    """One partition's logic. Its methods run one at a time, off the event loop, and may block."""

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Step]:
        """`waiting` more records follow these. The worker may stop between any two steps, so keep them short."""
        raise NotImplementedError

    def idle(self) -> Sequence[Outgoing]:
        """Called about once a second, between batches."""
        return ()

    def save(self) -> Save:
        """What has changed since the last call."""
        return Save()


@dataclass(frozen=True)
class Job:
    name: str  # Its consumer group is PREFIX.name, and its table's changelog PREFIX.name.state.
    source: str  # A topic's full name.
    # Makes a partition's stage from the partition's number and its saved segments, oldest first.
    open: Callable[[int, Iterator[bytes]], Stage]
    version: int | None = None  # Of its segments' format. A job with none has no table.
    topics: Mapping[str, int] = field(default_factory=dict)  # Further topics that it needs, by kind: their partitions.
    save_seconds: float = 1
    report: Callable[[Sequence[Any], int], None] | None = None  # Sets gauges from this worker's stages and their lag.


def reject(record: ConsumerRecord, reason: object) -> Outgoing:
    metrics.REJECTED.inc()
    place = f"{record.topic}:{record.partition}"
    rejected = Rejected(
        id=stable_id("rejected", place, record.offset),
        file=place,
        line=record.offset,
        reason=str(reason)[:REJECTED_CHARS],
        raw=(record.value or b"")[:REJECTED_CHARS].decode(errors="replace"),
    )
    return Outgoing("rejected", rejected.id, encode(rejected))
