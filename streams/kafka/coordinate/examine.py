"""Tests this shard's accounts. Its table is the log of the shares within the horizon, from which it is rebuilt."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
from aiokafka import ConsumerRecord

from detector.coordination.examiner import TICK_SECONDS, Examiner
from detector.coordination.options import CoordinationOptions
from detector.coordination.surprise import Finding
from streams.kafka.control import Run
from streams.kafka.coordinate.messages import Findings, Shares, in_parts, pack, take_over, unpack
from streams.kafka.jobs import Save, Stage, Step
from streams.kafka.sending import Outgoing

_decode_shares = msgspec.msgpack.Decoder(Shares).decode


class _Segment(msgspec.Struct):
    offsets: dict[int, int]
    marks: list[tuple[Run, dict[int, float]]]
    log: list[tuple[float, Shares]]  # Each with its time of arrival.


@dataclass
class _Stream:
    """One replay, or the plain events, whose time is that of their arrival."""

    examiner: Examiner
    heard: float = 0.0
    marks: dict[int, float] = field(default_factory=dict)  # How far each partition of a replay has come.


class Examining(Stage):
    def __init__(
        self, shard: int, shards: int, sources: int, segments: Iterable[bytes], options: CoordinationOptions
    ) -> None:
        self._shard, self._shards, self._sources, self._options = shard, shards, sources, options
        self._streams: dict[Run | None, _Stream] = {}
        self._offsets: dict[int, int] = {}  # The last one taken from each partition of the events.
        self._unsaved: list[tuple[float, Shares]] = []
        self._newest: deque[dict[Run | None, float]] = deque()  # For each saved segment, its latest share of each run.
        self._tick_after = 0.0
        for segment in map(msgspec.msgpack.Decoder(_Segment).decode, segments):
            for arrived, message in segment.log:
                self._take(message, arrived, testing=False)
            # The segments that told how far some partitions had come, or that a replay ended, may have been dropped.
            marks: dict[Run | None, dict[int, float]] = {None: {}, **dict(segment.marks)}
            self._streams = {run: stream for run, stream in self._streams.items() if run in marks}
            for run, stream in self._streams.items():
                stream.marks = marks[run]
            self._offsets = segment.offsets
            self._newest.append(_newest(segment.log))

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Step]:
        for record in records:
            message, arrived, outputs = unpack(record, _decode_shares), record.timestamp / 1_000, []
            if self._is_news(message):
                self._unsaved.append((arrived, message))
                findings, reached = self._take(message, arrived, testing=True)
                if findings or (message.run and reached is not None):
                    parts = list(in_parts(findings))
                    for n, part in enumerate(parts, 1):
                        mark = reached if n == len(parts) else None
                        value = pack(Findings(message.run, self._shard, (record.offset, n), part, mark))
                        outputs.append(Outgoing("findings", None, value, partition=0))
            yield Step(outputs, record.offset + 1)

    def idle(self) -> Sequence[Outgoing]:
        """Time reaches the plain events through the log, so that reading it again gives the same findings."""
        plain = self._streams.get(None)
        if not plain or not plain.examiner.busy or time.time() < max(plain.heard, self._tick_after) + TICK_SECONDS:
            return ()
        self._tick_after = time.time()
        return [Outgoing("shares", None, pack(Shares()), partition=self._shard)]

    def save(self) -> Save:
        if not self._unsaved:
            return Save()
        drop = 0
        while self._newest and all(self._forgotten(run, newest) for run, newest in self._newest[0].items()):
            self._newest.popleft()
            drop += 1
        self._newest.append(_newest(self._unsaved))
        marks = [(run, stream.marks) for run, stream in self._streams.items() if run]
        # Those of a replay that has ended are kept for their marks alone.
        log = [(at, m if m.run in self._streams else msgspec.structs.replace(m, shares=[])) for at, m in self._unsaved]
        self._unsaved = []
        return Save([pack(_Segment(self._offsets, marks, log))], drop)

    def _is_news(self, message: Shares) -> bool:
        """Also strips it of the shares that came before, in a message that a failed worker cut elsewhere."""
        if message.source is None:
            return True
        taken = self._offsets.get(message.source, -1)
        message.shares = [share for at, share in zip(message.offsets, message.shares, strict=True) if at > taken]
        message.offsets = []
        self._offsets[message.source] = max(taken, message.last_offset)
        return message.last_offset > taken

    def _take(self, message: Shares, arrived: float, testing: bool) -> tuple[list[Finding], float | None]:
        """The findings, and the time up to which they are complete if that has moved."""
        run = message.run
        if not take_over(self._streams, run, arrived):
            return [], None
        if run not in self._streams:
            self._streams[run] = _Stream(Examiner(self._options, self._shard, self._shards))
        stream = self._streams[run]
        examiner, stream.heard, before = stream.examiner, arrived, stream.examiner.reached
        for share in message.shares:
            examiner.add(share)
        if run is None:
            findings = examiner.advance(arrived, testing)
            examiner.history.forget(examiner.reached)
            return findings, None
        if message.source is not None and message.reached is not None:
            stream.marks[message.source] = message.reached
        if len(stream.marks) < self._sources:
            return [], None
        now = min(stream.marks.values())
        if now == math.inf:
            del self._streams[run]
            return examiner.advance(now) if testing else [], now
        return examiner.advance(now, testing), examiner.reached if examiner.reached > before else None

    def _forgotten(self, run: Run | None, newest: float) -> bool:
        if run not in self._streams:
            return True
        examiner = self._streams[run].examiner
        acts = examiner.history.acts
        full = len(acts) >= self._options.max_acts
        return newest < (acts[0].time if full else examiner.reached - self._options.horizon_seconds)


def _newest(log: Iterable[tuple[float, Shares]]) -> dict[Run | None, float]:
    newest: dict[Run | None, float] = {}
    for arrived, message in log:
        latest = min(
            max((share.time for share in message.shares), default=-math.inf), math.inf if message.run else arrived
        )
        newest[message.run] = max(newest.get(message.run, -math.inf), latest)
    return newest
