"""Reads the state and the unread messages that earlier releases left on Kafka. These structs must never change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, cast

import msgspec
from aiokafka import ConsumerRecord
from msgspec.structs import replace

from detector.cascades.windows import Windows
from detector.coordination.upgrade import GroupsV1, ShareV1, actions_from_v1
from detector.flow.alerts import Alerting, Finding, Held, Standing
from detector.flow.topology import EXAMINE, GROUP, JUDGE, Step
from detector.flow.upgrade import Piece, Segment, adopt_group
from detector.records.alerts import CascadeAlert
from detector.records.snapshots import Deletion
from streams.kafka.cluster import Cluster
from streams.kafka.control import Run
from streams.kafka.jobs import Place
from streams.kafka.messages import VERSION, Message, pack
from streams.kafka.producer import partition_of
from streams.kafka.reader import read_topics
from streams.kafka.routes import Outbox
from streams.kafka.runs import Clock, Runs
from streams.results import decoder


class _Streams(msgspec.Struct, tag=True, array_like=True):
    clocks: list[Clock]
    taken: dict[int, tuple[str, int]]


class _Part(msgspec.Struct, tag=True, array_like=True):
    run: Run | None
    segment: bytes


class _GrowSegment(msgspec.Struct):
    run: Run | None
    now: float
    heard: float
    ended: bool = False
    closed: list[str] = []
    pieces: list[Piece] = []  # But for `age_passed`, which was the number of age windows that had ended.
    follows: dict[str, set[str]] = {}


class _JudgeCase(msgspec.Struct):
    settled: CascadeAlert | None = None
    provisional: CascadeAlert | None = None
    held: list[Held] = []


class _Shares(msgspec.Struct, tag="Shares"):
    run: Run | None = None
    source: int | None = None
    shares: list[ShareV1] = []
    reached: float | None = None


class _Findings(msgspec.Struct, tag="Findings"):
    """Nothing of these is needed: they are worked out again from the shares."""


class _Forwarded(msgspec.Struct, tag="Forwarded"):
    alert: CascadeAlert | None = None
    deletion: Deletion | None = None


class _ExamineSegment(msgspec.Struct):
    marks: list[tuple[Run, dict[int, float]]]
    log: list[tuple[float, _Shares]]


class _GroupStream(msgspec.Struct):
    groups: GroupsV1
    heard: float


class _Incident(msgspec.Struct):
    alert: CascadeAlert | None = None


class _GroupSegment(msgspec.Struct):
    streams: list[tuple[Run | None, _GroupStream]] | None
    cases: dict[str, _Incident]


def restore(
    step: Step, runs: Runs, cluster: Cluster, place: Place, outbox: Outbox
) -> Iterator[tuple[Message, list[Any], float]]:
    """Gives the messages, with their items and their times of arrival, that the operator is to be told of again."""
    if place.version == 1 and step is JUDGE:
        _restore_judge(cast(Alerting, runs.load(Clock(None)).operator), cluster, place, outbox)
    elif place.version == 1 and step is EXAMINE:
        yield from _restore_shares(place, outbox)
    elif place.version == 1 and step is GROUP:
        _restore_groups(runs, place.segments, outbox)
    elif place.version == 2 and step is JUDGE:
        runs.load(Clock(None), place.segments)
    elif place.version == 2:
        _restore_runs(runs, place.segments)
    if place.version <= 2 and step is not JUDGE:  # Their time was that of arrival.
        (runs.streams.get(None) or runs.load(Clock(None))).clock.watermark.lag = 0


def restore_grow(runs: Runs, place: Place, windows: Windows) -> None:
    if place.version == 2:
        _restore_runs(runs, place.segments)
    elif place.version == 1:
        _restore_cascades(runs, place.segments, windows)


def _restore_runs(runs: Runs, segments: Iterable[bytes]) -> None:
    header = _Streams([], {})
    parts: dict[Run | None, list[bytes]] = defaultdict(list)
    for segment in map(msgspec.msgpack.Decoder(_Streams | _Part).decode, segments):
        if isinstance(segment, _Part):
            parts[segment.run].append(segment.segment)
            continue
        header = segment
        for ended in parts.keys() - {clock.run for clock in header.clocks}:
            del parts[ended]
    runs.taken = header.taken
    for clock in header.clocks:
        runs.load(clock, parts.pop(clock.run, ()))


def _restore_cascades(runs: Runs, segments: Iterable[bytes], windows: Windows) -> None:
    ages = (0, *windows.ages_seconds)
    clocks: dict[Run | None, Clock] = {}
    converted: dict[Run | None, list[bytes]] = defaultdict(list)
    for old in map(msgspec.msgpack.Decoder(_GrowSegment).decode, segments):
        pieces = [replace(piece, age_passed=ages[min(int(piece.age_passed), len(ages) - 1)]) for piece in old.pieces]
        clocks[old.run] = Clock(old.run, old.heard)
        converted[old.run].append(pack(Segment(old.now, old.closed, pieces, old.follows)))
        if old.ended:
            del clocks[old.run], converted[old.run]
    for run, clock in clocks.items():
        runs.load(clock, converted[run])


def _restore_judge(operator: Alerting, cluster: Cluster, place: Place, outbox: Outbox) -> None:
    for cases in map(msgspec.json.Decoder(dict[str, _JudgeCase | None]).decode, place.segments):
        for cascade, case in cases.items():
            operator.standings.pop(cascade)
            operator.unsettled.pop(cascade)
            if case and (case.settled or case.provisional):
                settled, provisional = (Finding(alert) if alert else None for alert in (case.settled, case.provisional))
                operator.standings.put(cascade, Standing(settled, provisional))
            if case and case.held:
                operator.unsettled.put(cascade, case.held)
    # That judge heard of no deletion, so their words can be in its held snapshots, its unread ones and its alerts.
    partitions = place.partitions[cluster.topic("snapshots")]
    for deletion in _published_deletions(cluster):
        if partition_of(deletion.cascade, partitions) == place.partition:
            outbox.add(operator.on_item(deletion))


def _published_deletions(cluster: Cluster) -> Iterator[Deletion]:
    for record in chain.from_iterable(read_topics(cluster, ["deletions"], follow=False)):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):  # Not one of turfwatch's.
            yield decoder(Deletion)(record.value)


def _restore_shares(place: Place, outbox: Outbox) -> Iterator[tuple[Message, list[Any], float]]:
    segments = list(map(msgspec.msgpack.Decoder(_ExamineSegment).decode, place.segments))
    under_way: dict[Run | None, dict[int, float]] = {None: {}, **dict(segments[-1].marks if segments else ())}
    arrived = 0.0
    for arrived, shares in (entry for segment in segments for entry in segment.log):
        if shares.run in under_way:
            yield *_of_shares(shares, arrived, place.partition, outbox), arrived
    for run, marks in under_way.items():
        for source, reached in marks.items():
            yield Message(version=VERSION, run=run, source=source, reached=reached), [], arrived


def read_message(step: Step, record: ConsumerRecord, outbox: Outbox) -> tuple[Message, list[Any]] | None:
    """None if the record is not one of the first release's either."""
    try:
        old = msgspec.msgpack.decode(record.value or b"", type=_Shares | _Findings | _Forwarded)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    if isinstance(old, _Shares):
        return _of_shares(old, record.timestamp / 1_000, record.partition, outbox) if step is EXAMINE else None
    if isinstance(old, _Forwarded):
        outbox.send(JUDGE, old.alert or old.deletion)
    return Message(version=VERSION), []


def _of_shares(old: _Shares, arrived: float, partition: int, outbox: Outbox) -> tuple[Message, list[Any]]:
    """Every partition was sent every share, so each keeps its own."""
    actions = (action for share in old.shares for action in actions_from_v1(share))
    message = Message(version=VERSION, run=old.run, source=old.source, reached=old.reached if old.run else arrived)
    return message, [action for action in actions if outbox.partition_of(EXAMINE, action) == partition]


def _restore_groups(runs: Runs, segments: Iterable[bytes], outbox: Outbox) -> None:
    """That stage also kept each cascade's whole alert. The judge does now."""
    streams: list[tuple[Run | None, _GroupStream]] = []
    incidents: dict[str, _Incident] = {}
    for segment in map(msgspec.msgpack.Decoder(_GroupSegment).decode, segments):
        streams = streams if segment.streams is None else segment.streams
        incidents |= segment.cases
    for run, old in streams:
        operator = runs.load(Clock(run, old.heard)).operator
        for id_, group in old.groups.groups.items():
            adopt_group(operator, id_, group.accounts, group.since)
    for incident in incidents.values():
        if incident.alert:
            outbox.send(JUDGE, incident.alert)
