"""Brings the events to a step that is not keyed by cascade, with the time that each partition has reached.

Relays are partitioned, so they also do the part of the step's work that can be shared: see `Step.ahead`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from aiokafka import ConsumerRecord

from detector.flow.roots import is_rooted
from detector.flow.topology import Step
from detector.records.events import BadEvent, Event
from streams.kafka.cluster import Cluster
from streams.kafka.control import End, Run, Tick, read_record
from streams.kafka.jobs import Done, Place, Stage
from streams.kafka.producer import Outgoing
from streams.kafka.routes import Outbox

STEP_RECORDS = 1_000  # About five seconds of embedding, at worst.

Ahead = Callable[[list[Event]], Iterable[Any]]


class Relay(Stage):
    """The grow role rejects bad records, and writes those with no root again, so both are passed over here."""

    def __init__(self, cluster: Cluster, place: Place, step: Step, ahead: Ahead | None) -> None:
        self._step, self._ahead = step, ahead
        self._outbox = Outbox(cluster, place, timed=step)

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Done]:
        outbox = self._outbox
        for start in range(0, len(records), STEP_RECORDS):
            some = records[start : start + STEP_RECORDS]
            reached: dict[Run | None, float] = {}
            events: list[tuple[Run | None, int, Event]] = []
            last_event = None
            for record in some:
                try:
                    run, content, arrived, _, moved = read_record(record)
                except BadEvent:
                    continue
                if isinstance(content, Event) and (run or (is_rooted(content) and not moved)):
                    events.append((run, record.offset, content))
                    last_event = last_event if run else content.time
                if run is None:
                    reached[run] = max(reached.get(run, 0), arrived)
                elif isinstance(content, End):
                    reached[run] = math.inf
                elif isinstance(content, Event | Tick) and content.time is not None:
                    reached[run] = max(reached.get(run, 0), content.time)
            self._send(events)
            for run, now in reached.items():
                outbox.begin(run)
                outbox.reach(now, last_event=None if run else last_event)
            yield Done(outbox.take(), some[-1])

    def idle(self, caught_up: float | None) -> Sequence[Outgoing]:
        if caught_up:
            self._outbox.begin(None)
            self._outbox.reach(caught_up)
        return self._outbox.take()

    def _send(self, events: list[tuple[Run | None, int, Event]]) -> None:
        """What is worked out ahead goes first, and is numbered below the events, whose numbers never change."""
        if self._ahead:
            for run in dict.fromkeys(run for run, _, _ in events):
                self._outbox.begin(run)
                self._outbox.add(self._ahead([event for its, _, event in events if its == run]))
        for run, offset, event in events:
            self._outbox.begin(run, offset)
            self._outbox.send(self._step, event)
