import zlib
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.records import encode
from detector.verdicts import Usage, verdict_on
from detector.windows import Windows
from streams.kafka import judge, rewriting
from streams.kafka.judge import Judging
from streams.kafka.sending import Outgoing
from tests.streams.kafka.support import TYPES, by_id, consumed, embedded, synthetic

EVENTS, WINDOWS = synthetic(3, cascades=15), Windows(sizes=(5, 20))
SNAPSHOTS = list(embedded(EVENTS, WINDOWS)["snapshots"].values())


class FlakyJudge:
    def __init__(self, fails=lambda snapshot: False, fallback=None):
        self.fails, self.fallback, self.calls = fails, fallback, []

    def judge(self, snapshots, waiting=0):
        self.calls.append((len(snapshots), waiting))
        for snapshot in snapshots:
            if self.fails(snapshot):
                yield verdict_on(snapshot, "quick", self.fallback, fallback="llm-failed", usage=Usage(1, 1))
            else:
                yield verdict_on(snapshot, "llm", zlib.crc32(snapshot.id.encode()) % 100 / 100)


EXPECTED = embedded(EVENTS, WINDOWS, FlakyJudge())


@pytest.fixture(autouse=True, scope="module")
def clock():
    """Every look at it finds a minute gone."""
    now = iter(range(0, 10**9, 60)).__next__
    fake = SimpleNamespace(time=lambda: 0 if fake.stopped else now(), monotonic=now, sleep=lambda _: None, stopped=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(judge, "time", fake)
        patch.setattr(rewriting, "time", fake)
        yield fake


class Partition:
    def __init__(self, judge):
        self.judge, self.segments, self.outputs = judge, [], []
        self.stage = Judging([], judge, 3_600)

    def restart(self):
        add, drop = self.stage.save()
        self.segments = self.segments[drop:] + list(add)
        self.stage = Judging(self.segments, self.judge, 3_600)

    def steps(self, snapshots, waiting=0):
        records = [consumed(Outgoing("snapshots", None, encode(snapshot))) for snapshot in snapshots]
        return self.stage.process(records, waiting)

    def feed(self, snapshots, waiting=0):
        self.outputs += [output for step in self.steps(snapshots, waiting) for output in step.outputs]

    def retry(self, times=200):
        for _ in range(times):
            self.outputs += self.stage.idle()

    def published(self, kind):
        return by_id(msgspec.json.decode(o.value, type=TYPES[kind]) for o in self.outputs if o.kind == kind)


def test_alerts_are_updated_and_cleared_across_restarts():
    partition = Partition(FlakyJudge())
    for snapshot in SNAPSHOTS:
        partition.feed([snapshot])
        partition.restart()
    assert partition.published("alerts") == EXPECTED["alerts"]
    assert {alert.state for alert in EXPECTED["alerts"].values()} == {"open", "cleared"}
    assert b"Story" not in b"".join(partition.segments)


def test_the_judge_is_handed_batches_and_told_of_the_rest():
    partition = Partition(FlakyJudge())
    partition.feed(SNAPSHOTS[:1] * 40, waiting=100)
    assert partition.judge.calls == [(32, 108), (8, 100)]


@settings(max_examples=20)
@given(st.randoms(use_true_random=True))
def test_once_the_llm_is_back_the_results_are_those_of_a_run_without_failures(draw):
    partition = Partition(FlakyJudge(lambda _: draw.random() < 0.5))
    for snapshot in SNAPSHOTS:
        partition.feed([snapshot])
        partition.retry(draw.randrange(2))
        if draw.random() < 0.2:
            partition.restart()
    partition.retry()
    assert partition.published("verdicts") == EXPECTED["verdicts"]
    assert partition.published("alerts") == EXPECTED["alerts"]
    assert partition.stage.held == 0


def test_a_fallback_alerts_at_once_and_is_overruled_later():
    partition = Partition(FlakyJudge(lambda _: True, fallback=0.99))
    partition.feed(SNAPSHOTS)
    assert {alert.cascade for alert in partition.published("alerts").values()} == {s.cascade for s in SNAPSHOTS}
    partition.judge.fails = lambda _: False
    partition.retry()
    standing = [
        {i for i, a in alerts.items() if a.state == "open"}
        for alerts in (partition.published("alerts"), EXPECTED["alerts"])
    ]
    assert standing[0] == standing[1]
    assert {alert.judge for alert in partition.published("alerts").values()} == {"llm"}


def test_a_snapshot_that_always_fails_holds_up_no_other_and_is_given_up(clock, monkeypatch):
    partition = Partition(FlakyJudge(lambda _: True))
    partition.feed(SNAPSHOTS)
    partition.judge.fails = lambda snapshot: snapshot == SNAPSHOTS[0]
    partition.retry()
    assert partition.stage.held == sum(snapshot.cascade == SNAPSHOTS[0].cascade for snapshot in SNAPSHOTS)
    monkeypatch.setattr(clock, "stopped", False)
    partition.retry()
    assert partition.stage.held == 0
    assert partition.published("verdicts")[next(iter(EXPECTED["verdicts"]))].label == "undecided"


def test_with_too_many_held_it_reads_no_further(monkeypatch):
    monkeypatch.setattr(judge, "MAX_HELD", 10)
    partition = Partition(FlakyJudge(lambda _: True))
    steps = partition.steps(SNAPSHOTS[:1] * 100)
    assert sum(len(next(steps).outputs) for _ in range(200)) == judge.BATCH
    partition.judge.fails = lambda _: False
    list(steps)
    partition.retry()
    assert partition.stage.held == 0


@pytest.mark.parametrize(
    ("change", "reason"), [({"schema": 2}, "schema 1, not 2"), ({"nodes": ()}, "no root"), ({"size": "x"}, "size")]
)
def test_a_record_that_is_no_snapshot_is_set_aside(change, reason):
    partition = Partition(FlakyJudge())
    partition.feed([msgspec.structs.replace(SNAPSHOTS[0], **change), SNAPSHOTS[1]])
    [rejected] = partition.published("rejected").values()
    assert reason in rejected.reason
    assert [verdict.snapshot for verdict in partition.published("verdicts").values()] == [SNAPSHOTS[1].id]
