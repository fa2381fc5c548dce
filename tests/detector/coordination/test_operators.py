import random
import sqlite3
from zlib import crc32

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks import crowds
from detector.coordination.actions import Action, actions_of
from detector.coordination.detection import drive
from detector.coordination.groups import Grouping
from detector.coordination.options import CoordinationOptions
from detector.coordination.targets import Targets
from detector.coordination.ticks import Batch
from detector.coordination.upgrade import ShareV1, actions_from_v1
from detector.records.alerts import CoordinationAlert, Pattern
from detector.records.base import encode
from detector.records.events import Event, Kind
from storage.tables import SCHEMA, DiskTables
from tests.detector.coordination import town as ways
from tests.detector.coordination.town import CREW, START, Town, in_order, outputs_of, repost

OPTIONS = CoordinationOptions()


def over_the_wire(item, kind):
    packed = msgspec.msgpack.encode(item)
    assert len(packed) < 300_000
    return msgspec.msgpack.decode(packed, type=kind)


class Cluster:
    """Shards and the one grouper, with their tables, as a driver keeps them."""

    def __init__(self, shards=1, options=OPTIONS, cache_items=100_000):
        self.options, self.outputs = options, []
        self.disk = sqlite3.connect(":memory:")
        self.disk.executescript(SCHEMA)
        self.tables = [DiskTables(self.disk, f"{shard}/", cache_items) for shard in range(shards + 1)]
        self.operators = self._opened()

    def add(self, event):
        for action in actions_of(event):
            self.add_action(action)

    def add_action(self, action):
        shard = self.operators[crc32(action.key.encode()) % (len(self.operators) - 1)]
        self._deliver(shard.on_item(over_the_wire(action, Action)))

    def tell(self, now, chance=random):
        for shard in chance.sample(self.operators[:-1], len(self.operators) - 1):
            self._deliver(shard.on_time(now))
        self.outputs += self.operators[-1].on_time(now)

    def save(self):
        for operator in self.operators:
            operator.save()

    def restart(self):
        self.save()
        self.operators = self._opened()
        for operator in self.operators:
            operator.restore()

    def holds(self, words):
        self.save()
        return any(words.encode() in value for (value,) in self.disk.execute("SELECT value FROM keyed"))

    def _opened(self):
        return [
            *(Targets(self.options, tables) for tables in self.tables[:-1]),
            Grouping(self.options, self.tables[-1]),
        ]

    def _deliver(self, batches):
        for batch in batches:
            self.outputs += self.operators[-1].on_item(over_the_wire(batch, Batch))


def busy_town(seed):
    """Crews of every kind, two that merge, a pair, fans, and a text that many paste."""
    town = Town(seed, posts=12)
    for act in (ways.text, ways.link, ways.delete, ways.tag, ways.reply):
        town.push(act, 5, town.random.choice((5, 60, 400)), [f"{act.__name__}{n}" for n in range(5)])
    town.push(repost, 4, crew=CREW[:5]).push(repost, 4, crew=CREW[5:]).push(repost, 8)
    town.push(repost, 9, 3, ["one", "two"]).push(ways.text, 1, 900, [f"once{n}" for n in range(30)])
    for hour in range(7):
        post = town.post("star", START + 7_200 * hour)
        for fan in range(12):
            town.add(Kind.REPOST, f"fan{fan}", post.time + town.random.lognormvariate(4, 1), root=post.id)
    return in_order(town.events)


@settings(max_examples=12, deadline=None)
@given(st.integers(0, 999), st.integers(1, 4), st.sampled_from([1, 40, 700]), st.sampled_from([20_000, 1e7]))
def test_shards_order_repeats_seldom_telling_and_restarts_change_nothing(seed, shards, stride, horizon):
    events, chance = busy_town(seed), random.Random(seed)
    options = CoordinationOptions(horizon_seconds=horizon)
    cluster = Cluster(shards, options, cache_items=chance.choice((20, 100_000)))
    for start in range(0, len(events), stride):
        cluster.tell(events[start].time, chance)
        ahead = events[start : start + stride]
        for event in chance.sample(ahead, len(ahead)) + ahead[: chance.randrange(3)]:
            cluster.add(event)
            if chance.random() < 0.02:
                cluster.restart() if chance.random() < 0.3 else cluster.save()
    cluster.tell(float("inf"))
    assert cluster.outputs == outputs_of(events, options) != []


@pytest.mark.parametrize("act", [repost, ways.text])
@pytest.mark.parametrize("when", ["before", "at once", "later"])
def test_a_deleted_posts_words_leave_the_state_and_later_alerts(act, when):
    events = in_order(Town().push(act, times=8).events)
    first = next(out for out in outputs_of(events) if isinstance(out, CoordinationAlert)).pushes[0]
    post = next(event for event in events if event.id == first.text_event)
    words = f"{post.text} unmistakably"
    events[place := events.index(post)] = replace(post, text=words)
    cluster, deletion = Cluster(3, cache_items=6), Event(post.id, Kind.DELETE, "", 4e9, post.id)
    for number, event in enumerate(events):
        if number == {"before": place - 5, "at once": place + 1, "later": place + 400}[when]:
            assert cluster.holds(words) == (when != "before")
            cluster.add(deletion)
            assert not cluster.holds(words)
            cluster.outputs.clear()
        cluster.tell(event.time)
        cluster.add(event)
    cluster.tell(START + 1e6)
    assert not cluster.holds(words)
    assert cluster.outputs
    assert b"unmistakably" not in encode(cluster.outputs)


def test_a_groups_last_alert_is_given_again_without_a_post_that_is_deleted_long_after():
    cluster = Cluster(2)
    for event in Town().push(repost).events:
        cluster.add(event)
    cluster.tell(START + 1e7)
    cluster.restart()
    *_, alert = (out for out in cluster.outputs if isinstance(out, CoordinationAlert))
    cluster.outputs.clear()
    cluster.add(Event(post := alert.pushes[0].text_event, Kind.DELETE, "", START + 1e7, post))
    assert cluster.outputs == [alert.without({post})] != [alert]
    assert not cluster.holds(alert.pushes[0].text)


@pytest.mark.parametrize(
    ("crowd", "patterns"),
    [
        (crowds.text_bank, {Pattern.HASHTAG_LAUNCH}),
        (crowds.one_push, {Pattern.COPY_PASTE}),
        (crowds.chain_message, set()),
    ],
)
@pytest.mark.parametrize("minutes", [1, 20])
def test_old_events_that_come_at_once_count_at_their_own_times(crowd, patterns, minutes):
    cluster, events, now = Cluster(2), in_order(crowd(random.Random(1))), crowds.START + 864_000
    cluster.add(Event("live", Kind.POST, "somebody", now - 100))
    for number, event in enumerate(events):
        cluster.tell(now + 60 * minutes * number / len(events))
        cluster.add(event)
    cluster.tell(now + 1e6)
    alerts = [out for out in cluster.outputs if isinstance(out, CoordinationAlert)]
    assert {alert.pattern for alert in alerts} == patterns
    assert {account for alert in alerts for account in alert.accounts} == crowds.crew_of(events)


def test_late_ancient_and_far_future_events_do_not_hide_a_crew():
    cluster = Cluster()
    for number, event in enumerate(in_order(Town().push(repost).events)):
        cluster.tell(event.time + 200)
        cluster.add(event)
        if number % 100 == 0:
            cluster.add(replace(event, id=f"old{number}", author="wrong", time=5.0))
            cluster.add(replace(event, id=f"new{number}", author="wrong", time=2.5e11))
    cluster.tell(START + 1e6)
    assert sorted([out for out in cluster.outputs if isinstance(out, CoordinationAlert)][-1].accounts) == CREW


@pytest.mark.parametrize("options", [CoordinationOptions(horizon_seconds=5_000), CoordinationOptions(max_acts=500)])
def test_what_is_held_is_bounded_by_the_horizon_and_by_the_cap(options):
    targets, grouping = Targets(options), Grouping(options)
    events = (Event(f"r{n}", Kind.REPOST, f"u{n}", START + 10 * n, f"p{n // 3}") for n in range(10_000))
    assert not any(isinstance(out, CoordinationAlert) for out in drive(events, targets, grouping))
    assert 0 < targets.held < 600
    assert 0 < grouping.held < 1_200
    warnings = [caveat for caveat in (*targets.caveats(), *grouping.caveats()) if "--max-acts" in caveat]
    assert len(warnings) == (2 if options.max_acts == 500 else 0)
    assert all("from 90 days to 84 min" in warning for warning in warnings[1:])


def test_a_backlog_leaves_memory_when_it_is_saved():
    cluster, events = Cluster(), in_order(Town().push(repost).events)
    for event in events:
        cluster.add(event)
    assert cluster.operators[0].held >= len(events)
    cluster.save()
    assert cluster.operators[0].held == 0
    cluster.tell(float("inf"))
    assert cluster.outputs == outputs_of(events) != []


def test_a_released_group_keeps_its_id_and_its_shares_are_its_evidence():
    cluster = Cluster(2)
    cluster.operators[-1].adopt("released", CREW[:7], START)
    cluster.restart()
    for event in Town().push(repost).events:
        stored = msgspec.msgpack.encode([event.time, event.id, event.kind, event.author, event.cascade])
        for action in actions_from_v1(msgspec.msgpack.decode(stored, type=ShareV1)):
            cluster.add_action(action)
    cluster.tell(START + 1e6)
    alerts = [out for out in cluster.outputs if isinstance(out, CoordinationAlert)]
    assert {alert.id for alert in alerts} == {"released"}
    assert (sorted(alerts[-1].accounts), alerts[-1].act_count) == (CREW, 50)
