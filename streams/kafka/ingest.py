"""The ingest role: reads a topic of raw platform JSON, with any keys, and writes events keyed by their cascade."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence

from aiokafka import ConsumerRecord
from msgspec.structs import replace

from detector.events import BadEvent, Event, Kind
from streams.kafka.cluster import Cluster
from streams.kafka.jobs import Job, Stage, Step, reject
from streams.kafka.publisher import outgoing
from streams.kafka.sending import Outgoing
from streams.readers.options import ReadOptions
from streams.readers.records import RecordParser

MAX_REMEMBERED_ROOTS = 500_000


def ingest_job(cluster: Cluster, source: str, options: ReadOptions) -> Job:
    stage = Ingest(options)  # One for all partitions, since a reply and its parent can lie in different ones.
    return Job("ingest", source, lambda *_: stage)


class Ingest(Stage):
    def __init__(self, options: ReadOptions) -> None:
        self._parse = RecordParser(options).parse
        self._roots: OrderedDict[str, str] = OrderedDict()

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Step]:
        outputs: list[Outgoing] = []
        for record in records:
            try:
                if record.value:  # A compacted topic's tombstone says nothing of a post.
                    outputs += [outgoing(self._rooted(event)) for event in self._parse(record.value)]
            except BadEvent as error:
                outputs.append(reject(record, error))
        yield Step(outputs, records[-1].offset + 1)

    def _rooted(self, event: Event) -> Event:
        """Some replies name only their parent, and a delete only itself: look the root up among recent events."""
        if event.kind is Kind.POST:
            return event
        root = self._roots.get(event.id if event.kind is Kind.DELETE else event.cascade)
        if root:
            event = replace(event, root=root, parent=event.parent or event.root)
        if event.kind is not Kind.DELETE:
            self._roots[event.id] = event.cascade
            if len(self._roots) > MAX_REMEMBERED_ROOTS:
                self._roots.popitem(last=False)
        return event
