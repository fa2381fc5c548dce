import msgspec
import pytest

from detector.cascades.cascade import Cascade
from detector.flow import judge as judging
from detector.flow.topology import FlowOptions
from detector.records.base import encode
from detector.records.events import Event, Kind
from detector.records.snapshots import Deletion
from detector.records.verdicts import verdict_on
from storage.tables import scratch_tables
from streams.kafka import stage
from streams.kafka.erasures import Erasures
from streams.kafka.producer import Outgoing
from streams.kafka.roles import jobs_of
from streams.kafka.routes import Outbox
from tests.detector.flow.test_judging import SNAPSHOTS, FlakyJudge
from tests.streams.kafka.support import CLUSTER, State, consumed


def judge_stage(state, flaky):
    [job] = jobs_of("judge", CLUSTER, FlowOptions(judge=flaky, retry_seconds=3_600))
    return job.open(state.place())


def steps(snapshots, flaky):
    return judge_stage(State(), flaky).process(
        [consumed(Outgoing("snapshots", None, encode(s)), n) for n, s in enumerate(snapshots)], 0
    )


def test_with_too_many_held_it_reads_no_further_until_the_llm_is_back(monkeypatch):
    monkeypatch.setattr(judging, "MAX_HELD", 10)
    monkeypatch.setattr(stage, "BATCH", 12)
    flaky = FlakyJudge(lambda _: True)
    progress = steps(SNAPSHOTS[:24], flaky)
    assert sum(len(next(progress).outputs) for _ in range(16)) == 12
    flaky.fails = lambda _: False
    assert list(progress)[-1].record.offset == 23


@pytest.mark.parametrize(
    ("change", "reason"), [({"schema": 2}, "schema 1, not 2"), ({"nodes": ()}, "no root"), ({"size": "x"}, "size")]
)
def test_a_record_that_is_no_snapshot_is_set_aside(change, reason):
    done = steps([msgspec.structs.replace(SNAPSHOTS[0], **change), SNAPSHOTS[1]], FlakyJudge())
    rejected, verdict, *_ = (msgspec.json.decode(output.value) for step in done for output in step.outputs)
    assert reason in rejected["reason"]
    assert verdict["snapshot"] == SNAPSHOTS[1].id


@pytest.mark.parametrize("deleted_first", [False, True])
def test_a_snapshot_is_published_again_under_its_key_without_deleted_words(deleted_first):
    cascade, state = Cascade("p"), State()
    cascade.add(Event("p", Kind.POST, "ann", 0, text="Kept"))
    cascade.add(Event("a", Kind.REPLY, "bo", 1, "p", text="Regretted"))
    outbox = Outbox(CLUSTER, State().place(), None)
    outbox.add([cascade.snapshot(cascade.tree({}), "close"), Deletion(id="d", cascade="p", event="a")])
    first, _, deletion = outbox.take()

    def read(record):
        judge = judge_stage(state, FlakyJudge())
        outputs = [output for done in judge.process([consumed(record)], 0) for output in done.outputs]
        state.save(judge)
        return outputs

    outputs = [output for record in [first, deletion][:: -1 if deleted_first else 1] for output in read(record)]
    [again] = [output for output in outputs if output.kind == "snapshots"]
    assert (again.key, again.partition) == (first.key, first.partition)
    assert b"Kept" in again.value and b"Regretted" not in again.value
    assert read(again) == [], "it is not judged twice"


@pytest.mark.parametrize("last_reasoning", ["It says Regretted", None])
def test_only_the_last_verdict_is_published_again_and_only_if_it_could_quote_the_post(last_reasoning):
    cascade, erasures = Cascade("p"), Erasures(scratch_tables())
    cascade.add(Event("p", Kind.POST, "ann", 0, text="Regretted"))
    snapshot = cascade.snapshot(cascade.tree({}), "close")
    verdicts = [verdict_on(snapshot, "llm", s, model_reasoning=r) for s, r in ((0.1, "First"), (0.9, last_reasoning))]
    assert not [again for record in (snapshot, *verdicts) for again in erasures.note(record)]
    _, *again = erasures.note(Deletion(id="d", cascade="p", event="p"))
    assert [(verdict.score, verdict.model_reasoning) for verdict in again] == [(0.9, None)] * bool(last_reasoning)
