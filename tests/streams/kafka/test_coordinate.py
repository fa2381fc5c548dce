import pytest

from detector.coordination.options import CoordinationOptions
from detector.events import encode_event
from streams.kafka.control import End, Run, control_record
from streams.kafka.coordinate.examine import Examining
from streams.kafka.coordinate.group import Grouping
from streams.kafka.coordinate.share import Sharing
from streams.kafka.sending import Outgoing
from tests.streams.kafka.coordinate_faults import run_coordinate_faults
from tests.streams.kafka.support import consumed
from turfwatch.demo import election

EVENTS = election.stream()
RUN = Run("dump", 1)


def through(open_stage, records, forgetful):
    """A forgetful stage is rebuilt from its table after every record, and given the record before once more."""
    table, outputs, stage = [], [], open_stage([])
    for place, record in enumerate(records):
        for again in records[max(place - forgetful, 0) : place + 1]:
            for step in stage.process([again], 0):
                outputs += [(record.timestamp, outgoing) for outgoing in step.outputs]
        save = stage.save()
        table = [*table[save.drop :], *save.add]
        stage = open_stage(table) if forgetful else stage
    return [consumed(outgoing, offset, stamp / 1_000) for offset, (stamp, outgoing) in enumerate(outputs)], table


def groups_of(records, batch, forgetful=False):
    shares = []
    for start in range(0, len(records), batch):
        (step,) = Sharing(0, 1).process(records[start : start + batch], 0)
        shares += [consumed(o, len(shares), records[start : start + batch][-1].timestamp / 1_000) for o in step.outputs]
    findings, table = through(lambda saved: Examining(0, 1, 1, saved, CoordinationOptions()), shares, forgetful)
    alerts, _ = through(lambda saved: Grouping(1, saved, CoordinationOptions()), findings, forgetful)
    return [alert.value for alert in alerts], table


def test_repeats_and_recoveries_change_no_group_and_an_ended_replay_leaves_the_table():
    outgoing = [Outgoing("events", event.cascade, encode_event(event), RUN.headers()) for event in EVENTS]
    records = [consumed(record, offset) for offset, record in enumerate([*outgoing, control_record(End(), 0, RUN)])]
    (steady, _), (shaken, table) = groups_of(records, 1_000), groups_of(records, 150, forgetful=True)
    assert steady
    assert shaken == steady
    assert sum(map(len, table)) < 1_000


@pytest.mark.parametrize("forgetful", [False, True])
def test_plain_events_are_examined_by_their_time_of_arrival(forgetful):
    records = [
        consumed(Outgoing("events", event.cascade, encode_event(event)), offset, arrived=event.time + 1)
        for offset, event in enumerate(EVENTS)
    ]
    alerts, _ = groups_of(records, 100, forgetful)
    assert all(f'"synthetic-{account}"'.encode() in alerts[-1] for account in election.CAMPAIGN)


def test_no_fault_changes_a_group_or_an_incident(kafka):
    compared = run_coordinate_faults(kafka, seed=1, faults=("kill", "join_and_leave"))
    assert compared["groups"] == 2
    assert compared["folded alerts"] > 2
