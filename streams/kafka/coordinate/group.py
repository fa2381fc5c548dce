"""Forms groups from the examiners' findings, and folds the judge's alerts into their incidents."""

import math
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from aiokafka import ConsumerRecord

from detector.alerts import Alert, CascadeAlert, CoordinationAlert
from detector.coordination.groups import Groups
from detector.coordination.options import CoordinationOptions
from detector.coordination.surprise import Finding
from detector.incidents import Case, Incidents
from detector.records import encode
from detector.snapshots import Deletion
from streams import metrics
from streams.erasure import erased
from streams.kafka.control import Run
from streams.kafka.coordinate.messages import Findings, Forwarded, pack, take_over, unpack
from streams.kafka.jobs import Save, Stage, Step
from streams.kafka.rewriting import Rewriter
from streams.kafka.sending import Outgoing

_OURS = ("turfwatch-coordinate", b"1")  # On the alerts that this role writes, so that it does not read them back.

_decode_message = msgspec.msgpack.Decoder(Findings | Forwarded).decode
_decode_result = msgspec.json.Decoder(Alert).decode


class _Stream(msgspec.Struct):
    groups: Groups = msgspec.field(default_factory=Groups)
    heard: float = 0.0
    marks: dict[int, float] = {}  # How far each examiner has come in a replay.
    waiting: list[Finding] = []


class _Segment(msgspec.Struct):
    places: dict[int, tuple[int, int]]
    streams: list[tuple[Run | None, _Stream]] | None  # None if they have not changed.
    cases: dict[str, Case]


class Forwarding(Stage):
    """Brings the judge's alerts, or the deletions, to the one partition where incidents are folded."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Step]:
        messages = filter(None, (self._read(record.value or b"") for record in records if _OURS not in record.headers))
        yield Step([Outgoing("findings", None, pack(m), partition=0) for m in messages], records[-1].offset + 1)

    def _read(self, raw: bytes) -> Forwarded | None:
        try:
            if self._kind == "deletions":
                return Forwarded(deletion=msgspec.json.decode(raw, type=Deletion))
            alert = _decode_result(raw)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None  # Not one of turfwatch's, and it stays on its topic.
        return Forwarded(alert=alert) if isinstance(alert, CascadeAlert) else None


class Grouping(Stage):
    def __init__(self, shards: int, segments: Iterable[bytes], options: CoordinationOptions) -> None:
        self._shards, self._options = shards, options
        self._rewriter = Rewriter()
        self._places: dict[int, tuple[int, int]] = {}
        self._streams: dict[Run | None, _Stream] = {}
        self._incidents = Incidents()
        self._changed: set[str] = set()
        self._streams_changed = False
        for segment in map(msgspec.msgpack.Decoder(_Segment).decode, self._rewriter.restoring(segments)):
            self._places = segment.places
            self._streams = self._streams if segment.streams is None else dict(segment.streams)
            self._incidents.cases |= segment.cases
            self._rewriter.items += len(segment.cases) + (0 if segment.streams is None else self._stream_items())

    def process(self, records: Sequence[ConsumerRecord], waiting: int) -> Iterator[Step]:
        for record in records:
            message = unpack(record, _decode_message)
            if isinstance(message, Findings):
                groups = self._groups(message, record.timestamp / 1_000)
                alerts = [alert for group in groups for alert in self._fold(group)]
            else:
                alerts = self._forwarded(message)
            yield Step([Outgoing("alerts", alert.id, encode(alert), [_OURS]) for alert in alerts], record.offset + 1)

    def save(self) -> Save:
        cases, streams, changes = self._incidents.cases, list(self._streams.items()), []
        if self._changed or self._streams_changed:
            changed = {cascade: cases[cascade] for cascade in self._changed if cascade in cases}
            changes = [pack(_Segment(self._places, streams if self._streams_changed else None, changed))]
            self._rewriter.items += len(changed) + self._streams_changed * self._stream_items()
        self._changed, self._streams_changed = set(), False
        live = len(cases) + self._stream_items()
        return self._rewriter.save(changes, live, lambda: [pack(_Segment(self._places, streams, cases))])

    def _stream_items(self) -> int:
        return 1 + sum(len(stream.groups.members) + len(stream.waiting) for stream in self._streams.values())

    def _groups(self, message: Findings, arrived: float) -> list[CoordinationAlert]:
        if message.place <= self._places.get(message.shard, (-1, 0)):
            return []
        self._places[message.shard], self._streams_changed = message.place, True
        if not take_over(self._streams, message.run, arrived):
            return []
        stream = self._streams.setdefault(message.run, _Stream())
        stream.heard = arrived
        stream.waiting += message.findings
        if message.reached is not None:
            stream.marks[message.shard] = message.reached
        until = min(stream.marks.get(shard, -math.inf) for shard in range(self._shards)) if message.run else math.inf
        ready = [finding for finding in stream.waiting if finding.time <= until]
        stream.waiting = [finding for finding in stream.waiting if finding.time > until]
        if message.run and until == math.inf:
            del self._streams[message.run]
        known = set(stream.groups.groups)
        alerts = stream.groups.add(ready, self._options)
        for alert in {alert.id: alert for alert in alerts if alert.id not in known}.values():
            metrics.count_alert(alert)
        return alerts

    def _fold(self, alert: Alert) -> list[Alert]:
        self._changed.update([alert.cascade] if isinstance(alert, CascadeAlert) else alert.cascades)
        return self._incidents.add(alert)

    def _forwarded(self, message: Forwarded) -> list[Alert]:
        if message.alert:
            return [alert for alert in self._fold(message.alert) if alert != message.alert]
        deletion = message.deletion
        if deletion and (case := self._incidents.cases.get(deletion.cascade)) and case.alert:
            case.alert = erased(case.alert, {deletion.event, case.alert.snapshot})
            self._changed.add(deletion.cascade)
            self._rewriter.erased = True
        return []
