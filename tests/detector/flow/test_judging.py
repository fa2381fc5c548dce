import zlib
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from detector.cascades.windows import Windows
from detector.claims.records import Context
from detector.flow import judge as judging
from detector.flow.judge import Judging
from detector.flow.operator import Raised
from detector.records.alerts import CascadeAlert
from detector.records.snapshots import Deletion
from detector.records.verdicts import Usage, Verdict, verdict_on
from tests.streams.kafka.support import by_id, embedded, synthetic
from tests.support import restarted, saved

WINDOWS = Windows(sizes=(5, 20))
EVENTS = [event for event in synthetic(3, cascades=15) if event.kind != "delete"]
SNAPSHOTS = list(embedded(EVENTS, WINDOWS)["snapshots"].values())


class FlakyJudge:
    def __init__(self, fails=lambda snapshot: False, fallback=None):
        self.fails, self.fallback, self.known = fails, fallback, {}

    def judge(self, snapshots, waiting, known):
        self.known = known
        for snapshot in snapshots:
            if self.fails(snapshot):
                yield verdict_on(
                    snapshot,
                    "quick",
                    self.fallback,
                    fallback="llm-failed",
                    usage=Usage(1, 1),
                    versions={"llm": "flaky"},
                )
            else:
                score = zlib.crc32(snapshot.id.encode()) % 100 / 100
                yield verdict_on(snapshot, "llm", score, parts={"adviser": score})


EXPECTED = embedded(EVENTS, WINDOWS, FlakyJudge())


class Driver:
    """Every look at its clock finds a minute gone."""

    def __init__(self, judge, retry_seconds=10**9):
        self.judge, self.outputs = judge, []
        self.clock, self.retry_seconds = count(60, 60), retry_seconds
        self.operator = Judging(judge, retry_seconds)

    def restart(self):
        self.operator = restarted(self.operator, lambda tables: Judging(self.judge, self.retry_seconds, tables))

    def feed(self, items):
        for item in items:
            self.outputs += self.operator.on_item(item)
        self.retry(1)

    def retry(self, times=200):
        for _ in range(times):
            self.outputs += self.operator.on_time(next(self.clock))

    def published(self, kind):
        return by_id(output for output in self.outputs if isinstance(output, kind))


def test_alerts_are_updated_and_cleared_across_restarts_and_raised_once():
    driver = Driver(FlakyJudge())
    for snapshot in SNAPSHOTS:
        driver.feed([snapshot])
        driver.restart()
    assert driver.published(CascadeAlert) == EXPECTED["alerts"]
    assert {alert.state for alert in EXPECTED["alerts"].values()} == {"open", "cleared"}
    assert sorted(o.record.id for o in driver.outputs if isinstance(o, Raised)) == sorted(EXPECTED["alerts"])


def test_after_a_restart_the_judge_is_told_what_raised_an_alert_and_what_was_checked():
    driver = Driver(FlakyJudge())
    verdict = next(verdict for verdict in EXPECTED["verdicts"].values() if verdict.label == "suspect")
    snapshot = EXPECTED["snapshots"][verdict.snapshot]
    driver.feed([snapshot, Context(snapshot.cascade, ("It was checked.",))])
    driver.restart()
    driver.feed([snapshot])
    known = driver.judge.known[snapshot.cascade]
    assert (known.earlier.parts, known.earlier.size, known.context) == (
        verdict.parts,
        verdict.size,
        ("It was checked.",),
    )


@settings(max_examples=20)
@given(st.randoms(use_true_random=True))
def test_once_the_llm_is_back_the_results_are_those_of_a_run_without_failures(draw):
    driver = Driver(FlakyJudge(lambda _: draw.random() < 0.5))
    for snapshot in SNAPSHOTS:
        driver.feed([snapshot])
        driver.retry(draw.randrange(2))
        if draw.random() < 0.2:
            driver.restart()
    driver.retry()
    assert driver.published(Verdict) == EXPECTED["verdicts"]
    assert driver.published(CascadeAlert) == EXPECTED["alerts"]
    assert driver.operator.retrying == 0


def test_a_fallback_alerts_at_once_and_is_overruled_later():
    driver = Driver(FlakyJudge(lambda _: True, fallback=0.99))
    driver.feed(SNAPSHOTS)
    assert {alert.cascade for alert in driver.published(CascadeAlert).values()} == {s.cascade for s in SNAPSHOTS}
    driver.judge.fails = lambda _: False
    driver.retry()
    standing = [
        {id_ for id_, alert in alerts.items() if alert.state == "open"}
        for alerts in (driver.published(CascadeAlert), EXPECTED["alerts"])
    ]
    assert standing[0] == standing[1]
    assert {alert.judge for alert in driver.published(CascadeAlert).values()} == {"llm"}


def test_a_snapshot_that_always_fails_holds_up_no_other_and_is_given_up():
    driver = Driver(FlakyJudge(lambda _: True), retry_seconds=300 * 60)
    driver.feed(SNAPSHOTS)
    driver.judge.fails = lambda snapshot: snapshot == SNAPSHOTS[0]
    driver.retry()
    assert driver.operator.retrying == sum(snapshot.cascade == SNAPSHOTS[0].cascade for snapshot in SNAPSHOTS)
    driver.retry()
    assert driver.operator.retrying == 0
    assert driver.published(Verdict)[next(iter(EXPECTED["verdicts"]))].label == "undecided"


def test_only_a_judge_with_nothing_to_fall_back_on_ever_stops_reading(monkeypatch):
    monkeypatch.setattr(judging, "MAX_HELD", 10)
    for fallback, full in ((0.3, False), (None, True)):
        driver = Driver(FlakyJudge(lambda _: True, fallback))
        driver.feed(SNAPSHOTS)
        assert (driver.operator.full, len(driver.published(Verdict))) == (full, len(SNAPSHOTS))
        driver.judge.fails = lambda _: False
        driver.retry()
        assert (driver.operator.full, driver.operator.retrying) == (False, 0)


def test_a_held_snapshot_loses_the_words_that_are_deleted():
    snapshot = next(snapshot for snapshot in SNAPSHOTS if snapshot.root.text)
    driver = Driver(FlakyJudge(lambda _: True))
    driver.feed([snapshot])
    assert snapshot.root.text.encode() in saved(driver.operator)
    driver.feed([Deletion(id="d", cascade=snapshot.cascade, event=snapshot.cascade)])
    assert snapshot.root.text.encode() not in saved(driver.operator)
