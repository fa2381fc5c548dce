import time
from types import SimpleNamespace

import msgspec
import pytest
from aiokafka.partitioner import murmur2
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.cascades.windows import Windows
from detector.flow.topology import FlowOptions
from detector.records.events import Event, Kind
from streams.kafka import grow, journal
from streams.kafka.control import CONTROL_HEADER, REPLAY_HEADER, Tick, control_record
from streams.kafka.grow import Grow
from streams.kafka.producer import Outgoing, partition_of
from streams.kafka.publisher import outgoing
from streams.kafka.replay import replay
from streams.kafka.runs import ABANDONED_SECONDS
from tests.streams.kafka.support import (
    CLUSTER,
    TEN_YEARS_AGO,
    TYPES,
    State,
    by_id,
    consumed,
    embedded,
    synthetic,
)

WINDOWS = Windows(sizes=(5, 20))
DAY = 86_400
NOW = round(time.time()) - 30 * DAY


class Partition:
    """A grow stage, without a broker."""

    def __init__(self, windows=WINDOWS, trees=False):
        self.options = FlowOptions(windows, {}, trees)
        self.state, self.outputs = State(), []
        self.restart()

    def restart(self, partitions=1):
        self.stage = Grow(CLUSTER, self.state.place(partitions), self.options)
        self.opening = [record for batch in self.stage.opening() for record in batch]

    @property
    def open_cascades(self):
        return len(self.kept())

    def kept(self):
        self.save()
        return [key for operator in self.stage.operators for _, key in operator.grower.cascades.keys()]  # noqa: SIM118

    def save(self):
        self.state.save(self.stage)

    def feed(self, records, arrived=NOW):
        records = [outgoing(record) if isinstance(record, Event) else record for record in records]
        for step in self.stage.process([consumed(record, arrived=arrived) for record in records], 0):
            self.outputs += step.outputs

    def tick(self, arrived):
        self.feed([control_record(Tick(), 0)], arrived)

    def published(self, kind):
        return by_id(msgspec.json.decode(o.value, type=TYPES[kind]) for o in self.outputs if o.kind == kind)

    def cuts(self):
        return [(s.cascade, s.trigger, s.size) for s in self.published("snapshots").values()]


def replayed(events, follows=None):
    records = []
    replay(SimpleNamespace(partitions=1, send=records.extend), events, len(events), follows or {})
    return records


def cascade(root, start, reposts=3):
    post = Event(root, Kind.POST, "author", start, text=f"The words of {root}")
    return [post, *(Event(f"{root}-{n}", Kind.REPOST, f"u{n}", start + n + 1, root) for n in range(reposts))]


@settings(max_examples=12)
@given(st.integers(0, 1_000), st.randoms(use_true_random=True))
def test_a_restart_from_any_save_changes_nothing(seed, draw):
    events = synthetic(seed, cascades=10)
    follows = {f"u{n}": {f"u{draw.randrange(200)}" for _ in range(30)} for n in range(200)}
    records, partition, done, kept = replayed(events, follows), Partition(trees=True), 0, 0
    while done < len(records):
        batch = records[done : done + draw.randrange(1, 40)]
        partition.feed(batch)
        done += len(batch)
        if draw.random() < 0.7:
            partition.save()
            kept = done
        if draw.random() < 0.3:
            if draw.random() < 0.3:
                partition.state.lose_disk()
            partition.restart()
            done = kept
    expected = embedded(events, WINDOWS, follows=follows, trees=True)
    for kind in ("snapshots", "deletions", "trees"):
        assert partition.published(kind) == expected[kind]


def test_a_replay_run_again_takes_the_place_of_the_one_cut_short():
    events, partition = synthetic(1), Partition()
    first = replayed(events)
    time.sleep(0.002)
    second = replayed(events)
    partition.feed(first[:300] + second[:100] + first[300:400] + second[100:])
    assert partition.published("snapshots") == embedded(events, WINDOWS)["snapshots"]
    assert partition.open_cascades == 0


def test_an_abandoned_replay_is_closed_after_a_day():
    partition = Partition()
    partition.feed(replayed(cascade("a", TEN_YEARS_AGO))[:4])
    partition.save()
    partition.restart()
    partition.tick(NOW + ABANDONED_SECONDS - 1)
    assert partition.cuts() == []
    partition.tick(NOW + ABANDONED_SECONDS + 1)
    assert partition.cuts() == [("a", "close", 4)]


def test_an_old_replay_and_live_events_keep_their_own_clocks():
    events, partition = synthetic(2), Partition()
    records = replayed(events)
    partition.feed([*records[:200], *cascade("live", NOW), *records[200:]])
    assert partition.published("snapshots") == embedded(events, WINDOWS)["snapshots"]
    assert partition.open_cascades == 1


@pytest.mark.parametrize("start", [NOW, TEN_YEARS_AGO, NOW + 400 * DAY], ids=["recent", "old", "future"])
def test_plain_events_of_any_date_reach_their_windows_as_time_passes(start):
    partition = Partition(Windows(sizes=(), ages_seconds=(600,)))
    partition.feed(cascade("a", start))
    partition.tick(NOW + 620)
    assert partition.cuts() == []
    partition.save()
    partition.restart()
    partition.tick(NOW + 640)
    assert partition.cuts() == [("a", "age:10m", 4)]
    partition.tick(NOW + 9 * DAY)
    assert partition.open_cascades == 0


def test_a_timestamp_far_in_the_future_closes_nothing():
    partition = Partition()
    partition.feed([*cascade("a", NOW), Event("b", Kind.POST, "author", 250_000_000_000), *cascade("c", NOW)])
    partition.tick(NOW + 60)
    assert (partition.cuts(), partition.open_cascades) == ([], 3)
    partition.tick(NOW + 9 * DAY)
    assert partition.open_cascades == 0


def test_an_event_within_the_grace_counts_in_its_window():
    partition = Partition(Windows(sizes=(), ages_seconds=(600,), grace_seconds=30))
    partition.feed(cascade("a", NOW), NOW + 3)
    partition.feed([Event("late", Kind.REPOST, "u", NOW + 590, "a")], NOW + 625)
    partition.feed([Event("too late", Kind.REPOST, "u", NOW + 595, "a")], NOW + 635)
    partition.tick(NOW + 2 * DAY)
    assert partition.cuts() == [("a", "age:10m", 5), ("a", "close", 6)]


def test_a_root_days_older_than_its_reposts_stays_with_them():
    root, *reposts = cascade("a", NOW, reposts=4)
    partition = Partition()
    partition.feed([msgspec.structs.replace(root, time=NOW - 5 * DAY), *reposts])
    [snapshot] = partition.published("snapshots").values()
    assert (snapshot.size, snapshot.root.author) == (5, "author")


def test_it_ticks_once_and_only_when_a_window_is_due(monkeypatch):
    monkeypatch.setattr(grow, "DETOUR_SECONDS", -1)
    partition = Partition()
    partition.feed(cascade("a", NOW), time.time() - 60)
    partition.save()
    partition.restart()
    assert partition.stage.idle(None) == []
    overdue = Partition()
    overdue.feed(cascade("a", NOW), time.time() - 700)
    overdue.save()
    overdue.restart()
    assert overdue.stage.idle(None) == [control_record(Tick(), 0)]
    assert overdue.stage.idle(None) == []


def test_expired_cascades_and_deleted_words_leave_the_table(monkeypatch):
    monkeypatch.setattr(journal, "MAX_REST_SECONDS", 0)
    partition = Partition()
    partition.feed(cascade("old", NOW, reposts=50))
    partition.feed(cascade("kept", NOW) + cascade("deleted", NOW), NOW + 8 * DAY)
    partition.save()
    assert all(f"of {root}".encode() in partition.state.contents() for root in ("old", "kept", "deleted"))
    partition.feed([Event("deleted", Kind.DELETE, "author", NOW + 9, "deleted")], NOW + 8 * DAY + 61)
    partition.save()
    table = partition.state.contents()
    assert b"of kept" in table
    assert b"of deleted" not in table and b"old-" not in table


@pytest.mark.parametrize("place", [0, 2])
def test_a_reply_dated_two_hours_ahead_ends_no_window(place):
    partition, events = Partition(Windows(sizes=())), cascade("a", NOW - 5)
    events.insert(place, Event("ahead", Kind.REPLY, "bo", NOW + 7_200, "a", text="Early"))
    partition.feed(events)
    partition.tick(NOW + 300)
    assert partition.cuts() == []
    partition.feed([Event("later", Kind.REPOST, "cy", NOW + 400, "a")], NOW + 400)
    partition.tick(NOW + 700)
    assert partition.cuts() == [("a", "age:10m", 5)]


def test_old_events_sent_at_once_give_the_snapshots_of_a_scan():
    events, partition = synthetic(3), Partition()
    partition.feed(events)
    partition.tick(NOW + 2 * DAY)
    ending = Event("end", Kind.POST, "ann", events[-1].time + 2 * DAY)
    assert partition.published("snapshots") == embedded([*events, ending], WINDOWS)["snapshots"]


def test_a_viral_cascade_is_saved_once_and_its_tree_goes_out_in_parts():
    partition = Partition(Windows(sizes=(), ages_seconds=()), trees=True)
    events = cascade("a", NOW, reposts=30_000)
    for start in range(0, len(events), 1_000):
        partition.feed(events[start : start + 1_000])
        partition.save()
    assert sum(len(record.value or b"") for record in partition.state.records) < 30 * len(events)
    partition.tick(NOW + 2 * DAY)
    assert max(len(output.value) for output in partition.outputs) < 500_000
    assert sum(len(part.nodes) for part in partition.published("trees").values()) == len(events)


def test_a_cascade_is_grown_only_where_murmur2_puts_it_whatever_its_events_keys():
    partition, cascades = Partition(), [cascade(str(n), NOW, reposts=4) for n in range(20)]
    partition.restart(partitions=2)
    partition.feed([outgoing(event)._replace(key=None) for events in cascades for event in events])
    away = [event for events in cascades for event in events if partition_of(event.cascade, 2)]
    assert [output[:3] for output in partition.outputs if output.kind == "events"] == [outgoing(e)[:3] for e in away]
    assert 0 < len(partition.cuts()) == 20 - len(away) // 5 < 20


@given(st.text(), st.integers(1, 100))
def test_a_key_goes_where_aiokafka_puts_it(key, partitions):
    assert partition_of(key, partitions) == (murmur2(key.encode()) & 0x7FFFFFFF) % partitions


def test_when_partitions_are_added_open_cascades_move_to_their_new_ones():
    old, new = Partition(), Partition()
    old.feed([event for n in range(20) for event in cascade(str(n), NOW)])
    old.save()
    old.restart(partitions=2)
    new.feed([record for record in old.opening if record.kind == "events"])
    assert (new.open_cascades, old.open_cascades + new.open_cascades) == (
        sum(partition_of(str(n), 2) for n in range(20)),
        20,
    )
    moved = new.kept()[0]
    new.feed(cascade(moved, NOW, reposts=4)[-1:])
    assert new.cuts() == [(moved, "size:5", 5)]


def test_other_ages_neither_repeat_nor_skip_a_window():
    partition = Partition(Windows(sizes=(), ages_seconds=(600, 3_600)))
    partition.feed(cascade("a", NOW))
    partition.tick(NOW + 700)
    partition.save()
    for ages, expected in (((60, 600, 3_600), ["age:1h"]), ((3_600,), ["age:1h"]), ((1_200,), ["age:20m"])):
        partition.options, partition.outputs = FlowOptions(Windows(sizes=(), ages_seconds=ages)), []
        partition.restart()
        partition.tick(NOW + 4_000)
        assert [trigger for _, trigger, _ in partition.cuts()] == expected


def test_schema_registrys_frame_is_taken_off():
    partition = Partition()
    partition.feed([r._replace(value=b"\0\0\0\0\7" + r.value) for r in map(outgoing, cascade("a", NOW, reposts=4))])
    assert partition.cuts() == [("a", "size:5", 5)]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (Outgoing("events", "a", b"\xff{"), "malformed"),
        (Outgoing("events", "a", None), "truncated"),
        (Outgoing("events", "a", b'{"id": "a", "kind": "post", "author": "u"}'), "`time`"),
        (Outgoing("events", "a", b"[" * 300_000), "over the limit"),
        (Outgoing("events", None, b'{"control": "tick", "schema": 2}', [(CONTROL_HEADER, b"1")]), "not 2"),
        (outgoing(cascade("b", NOW)[0])._replace(headers=[(REPLAY_HEADER, b"mine")]), "header"),
    ],
)
def test_a_bad_record_is_set_aside_and_the_rest_go_on(record, reason):
    partition = Partition()
    events = cascade("a", NOW, reposts=4)
    partition.feed([*events[:2], record, record, *events[2:]])
    rejects = [output for output in partition.outputs if output.kind == "rejected"]
    assert len(rejects) == 2
    assert reason in msgspec.json.decode(rejects[0].value)["reason"]
    assert partition.cuts() == [("a", "size:5", 5)]
