"""Boils events down to shares, and sends each to every examiner."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from aiokafka import ConsumerRecord

from detector.coordination.shares import Share, share_of
from detector.events import BadEvent, Event
from streams.kafka.control import Control, End, Run, Tick, read_record
from streams.kafka.coordinate.messages import Shares, in_parts, pack
from streams.kafka.jobs import Stage, Step
from streams.kafka.sending import Outgoing


class Sharing(Stage):
    def __init__(self, partition: int, shards: int) -> None:
        self._partition, self._shards = partition, shards

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Step]:
        values = []
        for run, read in groupby(_readable(records), lambda item: item[0]):
            shares: list[tuple[int, Share]] = []
            reached = None
            for _, offset, content in read:
                if isinstance(content, Event):
                    shares.append((offset, share_of(content)))
                if isinstance(content, Event | Tick | End):
                    reached = math.inf if isinstance(content, End) else content.time
            messages = [
                Shares(run, self._partition, [at for at, _ in part], [share for _, share in part])
                for part in in_parts(shares)
            ]
            for message in messages[:-1]:
                message.last_offset = message.offsets[-1]
            messages[-1].reached, messages[-1].last_offset = reached, offset
            values += [pack(message) for message in messages if run or message.shares]
        outputs = [
            Outgoing("shares", None, value, partition=shard) for shard in range(self._shards) for value in values
        ]
        yield Step(outputs, records[-1].offset + 1)


def _readable(records: Sequence[ConsumerRecord]) -> Iterator[tuple[Run | None, int, Event | Control]]:
    """The grow role rejects bad records, and writes wrongly keyed ones again, so both are passed over here."""
    for record in records:
        try:
            replay, content = read_record(record)
            run = Run.parse(replay) if replay else None
        except BadEvent:
            continue
        if run or (isinstance(content, Event) and record.key == content.cascade.encode()):
            yield run, record.offset, content
