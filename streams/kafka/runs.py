"""One instance of an operator for each stream in a partition: the plain events, and every replay under way."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import msgspec

from detector.flow.operator import Operator
from detector.flow.topology import FlowOptions, Step
from storage.tables import DiskTables
from streams.kafka.control import Run
from streams.kafka.jobs import Stage
from streams.kafka.messages import pack
from streams.kafka.watermark import Watermark

ABANDONED_SECONDS = 86_400  # A replay that says nothing for this long has ended.


class Clock(msgspec.Struct):
    run: Run | None  # None for the plain events.
    heard: float = 0.0  # When its last record arrived.
    now: float = -math.inf
    marks: dict[int, float] = {}  # How far each partition upstream has come.
    awaits_side: bool = False  # The group step is sending acts of this replay, and has not finished.
    ended: bool = False  # Its claims are kept until it is abandoned, so that people can correct them.
    watermark: Watermark = msgspec.field(default_factory=Watermark)


class Stream(msgspec.Struct):
    clock: Clock
    operator: Operator


_decode = msgspec.msgpack.Decoder(tuple[list[Clock], dict[int, tuple[str, int]], int]).decode


class Runs:
    """Opens with the streams that were saved. Its owner tells each stream's operator what happens."""

    def __init__(self, step: Step, options: FlowOptions, tables: DiskTables) -> None:
        self.streams: dict[Run | None, Stream] = {}
        self.taken: dict[int, tuple[str, int]] = {}  # By sender: its topic's id, and the number of its last item.
        self.sent = 0  # The number of the next item that its owner sends.
        self._step, self._options, self._tables = step, options, tables
        self._notes = tables.rows("notes")
        if saved := self._notes.get("streams"):
            clocks, self.taken, self.sent = _decode(saved)
            for clock in clocks:
                self.load(clock)

    def stream(self, run: Run | None, arrived: float) -> Stream | None:
        """None if a later run of the same dump has taken this one's place."""
        if run not in self.streams:
            for other in [other for other in self.streams if other and run and other.dump == run.dump]:
                if run and other > run:
                    return None
                self.drop(other)
            self.load(Clock(run))
        stream = self.streams[run]
        stream.clock.heard = arrived
        return stream

    def load(self, clock: Clock, released: Iterable[bytes] = ()) -> Stream:
        options = replace(self._options, by_arrival=clock.run is None, tables=self._tables_of(clock.run))
        stream = self.streams[clock.run] = Stream(clock, cast(Operator, self._step.open(options)))
        stream.operator.restore(released)
        return stream

    def drop(self, run: Run | None) -> None:
        del self.streams[run]
        self._tables_of(run).clear()

    def abandoned(self, now: float) -> list[Stream]:
        return [s for run, s in self.streams.items() if run and now > s.clock.heard + ABANDONED_SECONDS]

    def save(self) -> None:
        for stream in self.streams.values():
            stream.operator.save()
        clocks = pack(([stream.clock for stream in self.streams.values()], self.taken, self.sent))
        if clocks != self._notes.get("streams"):
            self._notes.write([("streams", None, clocks)])

    def _tables_of(self, run: Run | None) -> DiskTables:
        return self._tables.within(f"{run.began_ms}.{run.dump}/" if run else "/")


class StatefulStage(Stage):
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self.plain = runs.streams.get(None) or runs.load(Clock(None))

    @property
    def operators(self) -> list[Operator]:
        return [stream.operator for stream in list(self._runs.streams.values())]

    def save(self) -> None:
        self._runs.save()
