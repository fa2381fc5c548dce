"""The stage that reads a topic of raw platform JSON, with any keys, and writes events keyed by their cascade."""

import time
from collections.abc import Callable, Iterator, Sequence

from aiokafka import ConsumerRecord

from detector.flow.roots import Roots
from detector.records.events import BadEvent, Event
from storage.tables import scratch_tables
from streams.kafka.control import payload
from streams.kafka.jobs import Done, Stage, reject
from streams.kafka.producer import Outgoing
from streams.kafka.publisher import outgoing

REMEMBERED_SECONDS = 3_600


class Ingest(Stage):
    """One serves all of a worker's partitions, since a reply and its parent can lie in different ones.

    It places what it can from the events that it has seen lately. The rest go on without a root.
    """

    def __init__(self, parse: Callable[[bytes], list[Event]]) -> None:
        self._parse = parse
        self._roots = Roots(scratch_tables(), REMEMBERED_SECONDS)

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Done]:
        outputs: list[Outgoing] = []
        list(self._roots.on_time(time.time()))
        for record in records:
            try:
                # A compacted topic's tombstone says nothing of a post.
                for event in self._parse(payload(record.value)) if record.value else ():
                    outputs += map(outgoing, self._roots.place_now(event))
            except BadEvent as error:
                outputs.append(reject(record, error))
        self._roots.save()
        yield Done(outputs, records[-1])
