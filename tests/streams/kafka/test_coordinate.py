import random
from collections import defaultdict
from dataclasses import replace
from itertools import islice

import msgspec
import pytest

from detector.cascades.windows import Windows
from detector.coordination.options import CoordinationOptions
from detector.flow.topology import GROUP, FlowOptions
from detector.records.alerts import Alert
from streams.kafka import journal
from streams.kafka import stage as stage_module
from streams.kafka.control import End, Run, Tick, control_record
from streams.kafka.messages import read_message
from streams.kafka.producer import Outgoing, partition_of
from streams.kafka.publisher import outgoing
from streams.kafka.roles import jobs_of
from tests.streams.kafka.coordinate_faults import run_coordinate_faults
from tests.streams.kafka.support import CLUSTER, State, by_id, consumed, embedded, ring

EVENTS, OPTIONS = ring("r"), CoordinationOptions()
EXPECTED = embedded(EVENTS, Windows(), coordination=OPTIONS)["alerts"]
RUN = Run("dump", 1)
PARTITIONS = 3
LATER = EVENTS[-1].time + 86_000


def through_the_role(events, draw=None, later=LATER):
    """One partition's whole backlog is read before the next's. With `draw`, stages fail and go back to a save."""
    topics, tables = defaultdict(list, events), {}
    for job in jobs_of("coordinate", CLUSTER, FlowOptions(coordination=OPTIONS)):
        kind = job.source.removeprefix("test.")
        for partition in range(1 if kind == "findings" else PARTITIONS):
            log = [consumed(record, n, arrived) for n, (arrived, record) in enumerate(topics[kind, partition])]
            stage, table, done, kept, outputs = None, State(partition), 0, 0, []
            while done < len(log):
                stage = stage or job.open(table.place(PARTITIONS, PARTITIONS))
                batch = log[done : done + (draw.randrange(1, 60) if draw else 50)]
                outputs += [output for step in stage.process(batch, 0) for output in step.outputs]
                done += len(batch)
                if not draw or draw.random() < 0.6 or done == len(log):
                    table.save(stage)
                    kept = done
                if draw and draw.random() < 0.3 and done < len(log):
                    stage, done = None, kept
            for output in [*outputs, *(stage.idle(later) if stage else ())]:
                topics[output.kind, output.partition].append((later, output))
            tables[kind, partition] = table.contents()
    alerts = by_id(msgspec.json.decode(record.value, type=Alert) for _, record in topics["alerts", None])
    return alerts, tables, topics


def events_topic(headers=(), arrived=None):
    topic = {("events", partition): [] for partition in range(PARTITIONS)}
    for event in EVENTS:
        record = outgoing(event)._replace(headers=headers)
        topic["events", partition_of(event.cascade, PARTITIONS)].append((arrived or event.time + 1, record))
    for (_, partition), records in topic.items() if headers else ():
        records.append((LATER, control_record(End(), partition, RUN)))
    return topic


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_repeats_and_recoveries_change_no_group_and_an_ended_replay_leaves_the_table(seed, monkeypatch):
    monkeypatch.setattr(journal, "MAX_REST_SECONDS", 0)
    alerts, tables, _ = through_the_role(events_topic(RUN.headers()), seed and random.Random(seed))
    assert alerts == EXPECTED
    assert [len(alert.accounts) for alert in alerts.values()] == [15]
    assert sum(map(len, tables.values())) < 5_000


@pytest.mark.parametrize("seed", [None, 1])
def test_an_outage_loses_no_group_among_plain_events(seed):
    alerts, _, _ = through_the_role(events_topic(), seed and random.Random(seed))
    assert [(a.id, a.accounts) for a in alerts.values()] == [(a.id, a.accounts) for a in EXPECTED.values()]


def test_old_events_sent_at_once_to_running_workers_give_the_groups_of_a_scan():
    sent = EVENTS[-1].time + 10 * 86_400
    topic = events_topic(arrived=sent)
    for (_, partition), records in topic.items():
        records.insert(0, (sent - 60, control_record(Tick(), partition)))
    alerts, _, _ = through_the_role(topic, later=sent + 86_000)
    assert alerts == EXPECTED


def test_a_stage_saved_on_its_way_through_a_backlog_goes_on_with_the_same_items_and_numbers(monkeypatch):
    monkeypatch.setattr(stage_module, "STEP_SECONDS", 0)
    _, _, topics = through_the_role(events_topic(arrived=LATER - 60), later=LATER + 86_000)
    log = [consumed(record, n, arrived) for n, (arrived, record) in enumerate(topics["shares", 0])]
    _, job, _ = jobs_of("coordinate", CLUSTER, FlowOptions(coordination=OPTIONS))

    def numbered(steps):
        messages = (read_message(output.value, GROUP) for step in steps for output in step.outputs)
        return {
            number: item for message, items in messages for number, item in zip(message.numbers, items, strict=True)
        }

    steps = list(job.open(State().place(PARTITIONS, PARTITIONS)).process(log, 0))
    assert len(steps) > len(log) + 10
    stage = job.open((state := State()).place(PARTITIONS, PARTITIONS))
    before = list(islice(stage.process(log, 0), len(log) + 5))
    state.save(stage)
    heartbeat = replace(log[-1], offset=len(log))
    after = job.open(state.place(PARTITIONS, PARTITIONS)).process([*log[before[-1].record.offset + 1 :], heartbeat], 0)
    assert {} != numbered(before) != numbered(steps) == numbered([*before, *after])


def test_a_stray_record_is_set_aside():
    strays = {(kind, 0): [(0, Outgoing(kind, None, b"hello"))] for kind in ("shares", "findings")}
    alerts, _, topics = through_the_role(events_topic(RUN.headers()) | strays)
    assert (alerts, len(topics["rejected", None])) == (EXPECTED, 2)


def test_no_fault_changes_a_group_or_an_incident(kafka):
    compared = run_coordinate_faults(kafka, seed=1, faults=("kill", "join_and_leave"))
    assert compared["groups"] == 2
    assert compared["folded alerts"] > 2
