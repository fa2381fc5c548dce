"""Finishes the upgrade of a stopped watch's folder. That takes its operators, so it waits for the watch's next run."""

from sqlite3 import Connection

from detector.flow.topology import GROUP, GROW, JUDGE, FlowOptions
from detector.flow.upgrade import adopt_group
from detector.records.alerts import CoordinationAlert, State
from detector.records.events import Event
from storage.sqlite import transaction
from streams.live.journal import Journal
from streams.local.live import CLOCK
from streams.local.runner import Runner, open_steps
from streams.store import records, state
from streams.store.database import note, noted
from turfwatch.migrations.folders import SNAPSHOT_ENDS, UNFED


def take_over(db: Connection, journal: Journal, options: FlowOptions) -> None:
    if (ends := noted(db, SNAPSHOT_ENDS)) is not None:
        _run_journal(db, journal, options, ends)
    elif unfed := noted(db, UNFED, kind=list[Event] | None):
        _feed(db, options, unfed)


def _feed(db: Connection, options: FlowOptions, unfed: list[Event]) -> None:
    """0.2.0 saved its state every two seconds, so after a kill it had kept some events that its state lacked."""
    with transaction(db):
        operators = open_steps(db, options)
    runner = Runner(db, operators, [step for step in operators if step.log])
    with runner.writing():
        for event in unfed:
            runner.flow.feed(state.with_words(db, event))
        for operator in operators.values():
            operator.save()
        note(db, UNFED, None)


def _run_journal(db: Connection, journal: Journal, options: FlowOptions, ends: list[tuple[int, int]]) -> None:
    """0.1.0 saved no state, and ran its journal again at each start. Save the state that it amounts to."""
    with transaction(db):
        operators = {step: op for step, op in open_steps(db, options).items() if step is JUDGE or not step.log}
    judge = operators[JUDGE]
    for record in (*records.latest(db, "alerts"), *records.published(db, "deletions")):
        if not isinstance(record, CoordinationAlert):
            list(judge.on_item(record))
        elif GROUP in operators and record.state is State.OPEN:
            since = min((push.start for push in record.pushes), default=record.time)
            adopt_group(operators[GROUP], record.id, record.accounts, since.timestamp())
    grow = operators[GROW]
    runner = Runner(db, {step: op for step, op in operators.items() if step is not GROW}, [JUDGE])
    journalled = list(journal.events())
    with runner.writing([event for _, event in journalled]):
        for clock, event in journalled:
            list(grow.on_time(clock))  # The folder has its snapshots already.
            list(grow.on_item(event))
            runner.flow.advance(clock)
            runner.flow.feed(event)
        list(grow.on_time(clock := journal.recall("clock", 0.0)))
        runner.flow.advance(clock)
        for operator in operators.values():
            operator.save()
        for seq, end in ends:
            if end > journal.recall("judged", 0):
                state.enqueue(db, JUDGE, snapshot := records.numbered(db, seq), {id(snapshot): seq})
        note(db, CLOCK, clock)
        note(db, SNAPSHOT_ENDS, None)
