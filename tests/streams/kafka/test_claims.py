import json
from functools import partial

import numpy as np

import turfwatch
from detector.claims.records import Action
from detector.claims.spaces import Space
from detector.flow.topology import FlowOptions
from detector.records.base import encode
from detector.records.events import encode_event
from index import encoder
from index.encoder import SentenceEncoder
from streams.kafka.control import End, Run, control_record
from streams.kafka.producer import Outgoing
from streams.kafka.publisher import outgoing
from streams.kafka.roles import jobs_of
from tests.broker import wait_for
from tests.detector.claims import support as claims
from tests.streams.kafka.support import CLUSTER, State, Worker, consumed, ring, send, stating, stored
from turfwatch.assembly.claims import open_claims
from turfwatch.settings.claims import ClaimsSettings
from turfwatch.settings.llm import LlmSettings


def essence(records):
    latest = {record["id"]: record for record in map(json.loads, records)}
    return {
        id_: (claim["text"], claim["posts"], claim["groups"])
        for id_, claim in latest.items()
        if claim["posts"] and not claim.get("merged_into")
    }


SENT = claims.START + 10 * 86_400
BACKLOG = sorted(
    (
        event
        for n in range(60)
        for event in (
            claims.post(f"p{n}", f"Mail ballots dumped {n}th near{n} depot{n} lane{n} ward{n}", 600 * n),
            *claims.reposts(f"p{n}", 3, 600 * n + 1),
        )
    ),
    key=lambda event: event.time,
)


def through_the_role(records, corrections=()):
    """The claims stage is restarted after every record, and always hears of a long backlog."""
    relay_job, claims_job = jobs_of(
        "claims", CLUSTER, FlowOptions(claims=lambda tables: claims.operator(tables=tables))
    )
    relay, state, outputs = relay_job.open(State().place()), State(), []
    events = [consumed(record, offset, SENT) for offset, record in enumerate(records)]
    batches = [events[start : start + 100] for start in range(0, len(events), 100)]
    sent = [(SENT, output) for batch in batches for done in relay.process(batch, 0) for output in done.outputs]
    sent = [(arrived, output) for arrived, output in sent if output.kind == "claims.input"]
    sent += [(SENT + 3_600, output) for output in relay.idle(SENT + 3_600)]
    sent += [(SENT + 7_200, Outgoing("corrections", each.id, encode(each))) for each in corrections]
    for offset, (arrived, record) in enumerate(sent):
        stage = claims_job.open(state.place())
        outputs += [
            out for done in stage.process([consumed(record, offset, arrived)], 1_000_000) for out in done.outputs
        ]
        state.save(stage)
    return essence(output.value for output in outputs if output.kind == "claims")


def test_a_backlog_of_old_events_is_worked_through_whole():
    expected = essence(map(encode, claims.standing(claims.run(BACKLOG))))
    assert len(expected) == 60
    assert through_the_role(map(outgoing, BACKLOG)) == expected


def test_the_relay_embeds_the_texts_so_that_the_single_job_need_not():
    def jobs_with(terms):
        operator = partial(claims.operator, encoders=dict.fromkeys(Space, terms))
        return jobs_of("claims", CLUSTER, FlowOptions(claims=lambda tables: operator(tables=tables)))

    ahead, single = claims.TermEncoder(), claims.TermEncoder()
    relay, stage = jobs_with(ahead)[0].open(State().place()), jobs_with(single)[1].open(State().place())
    events = [consumed(outgoing(event), offset, SENT) for offset, event in enumerate(BACKLOG)]
    sent = [*(output for done in relay.process(events, 0) for output in done.outputs), *relay.idle(SENT + 3_600)]
    records = [
        consumed(record, offset, SENT + 3_600) for offset, record in enumerate(sent) if record.kind == "claims.input"
    ]
    found = essence(out.value for done in stage.process(records, 0) for out in done.outputs if out.kind == "claims")
    assert found == essence(map(encode, claims.standing(claims.run(BACKLOG))))
    assert (len(ahead.asked), single.asked) == (60, [])


def test_the_judge_does_not_embed_a_post_that_the_relay_has(monkeypatch):
    [relay, _] = jobs_of(
        "claims", CLUSTER, FlowOptions(claims=open_claims(ClaimsSettings(claims=True), LlmSettings(), 1))
    )
    post = claims.post("p", claims.DITCH, lang="en")
    [done] = relay.open(State().place()).process([consumed(outgoing(post), 0, SENT)], 0)
    own = SentenceEncoder()  # As in another process.
    monkeypatch.setattr(encoder, "shared_encoder", lambda _: own)
    [judge] = jobs_of("judge", CLUSTER, FlowOptions(remember_vector=encoder.remember_vector))
    list(judge.open(State().place()).process([consumed(out) for out in done.outputs if out.kind == "judge.input"], 0))
    assert np.array_equal(own.encode([claims.DITCH]), SentenceEncoder().encode([claims.DITCH]))
    assert own.embedded == 0


def test_a_correction_reaches_the_claims_of_a_replay_that_has_ended():
    run = Run("dump", 1)
    records = [
        *(outgoing(event)._replace(headers=run.headers()) for event in BACKLOG[:8]),
        control_record(End(), 0, run),
    ]
    merge = claims.correction("c1", Action.MERGE, claim="p1", into="p0")
    assert [posts for _, posts, _ in through_the_role(records).values()] == [4, 4]
    assert [posts for _, posts, _ in through_the_role(records, [merge]).values()] == [8]


def test_the_claims_role_finds_the_claims_of_scan_with_the_groups_that_pushed_them(kafka, tmp_path):
    cluster, events = kafka.cluster(partitions=2), stating(ring("r"))
    (tmp_path / "dump.jsonl").write_bytes(b"\n".join(map(encode_event, events)))
    with Worker(cluster, "claims") as claims, Worker(cluster, "coordinate") as coordinate:
        turfwatch.scan(tmp_path / "dump.jsonl", tmp_path / "out", judge="none", claims=True)
        expected = essence((tmp_path / "out" / "claims.jsonl").read_bytes().splitlines())
        assert any(groups for _, _, groups in expected.values())
        claims.wait_ready(), coordinate.wait_ready()
        send(cluster, events)
        wait_for(lambda: essence(record.value for record in stored(cluster, "claims")) == expected, "the claims")
        assert claims.metric("turfwatch_claims_total") >= len(expected)
        assert coordinate.metric('turfwatch_alerts_total{kind="coordination"}') == 1
    assert len({json.loads(record.value)["cascade"] for record in stored(cluster, "claim_posts")}) == 7
