import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from detector.errors import TurfwatchError
from detector.records import encode
from tests.broker import wait_for
from tests.turfwatch.console.samples import deletion, group, judged, snapshot, write
from tests.turfwatch.console.support import C1, C2, caught_up, leads, queue, stored_bytes
from turfwatch.console import intake
from turfwatch.console.cases import Action, Standing
from turfwatch.console.service import Console
from turfwatch.console.sources import FolderSource
from turfwatch.console.store import connect, prepare, transaction


def test_repeated_delivery_changes_nothing(tmp_path):
    records = [*judged(snapshot("c1")), *judged(snapshot("c2")), group()]
    console = caught_up(write(tmp_path, records))
    console.act(C1, Action.WATCH, "keep an eye on it")
    before = queue(console), console.case(C1), console.status().counts
    caught_up(write(tmp_path, records * 2, append=True), console)
    assert (queue(console), console.case(C1), console.status().counts) == before


def test_a_later_record_updates_or_clears_its_alert(tmp_path):
    first = judged(snapshot(size=10, trigger="size:10"))
    console = caught_up(write(tmp_path, first))
    caught_up(write(tmp_path, judged(snapshot(size=30), 0.1, first[-1]), append=True), console)
    assert [(incident.state, incident.lead.size) for incident in queue(console)] == [(Standing.CLEARED, 30)]
    assert [verdict.score for verdict in console.case(C1).verdicts] == [0.9, 0.1]


def test_a_line_is_read_only_once_it_is_whole(tmp_path):
    line = encode(group()) + b"\n"
    (tmp_path / "alerts.jsonl").write_bytes(line[:100])
    console = caught_up(tmp_path)
    assert (leads(console), console.status().problems) == ([], [])
    with (tmp_path / "alerts.jsonl").open("ab") as file:
        file.write(line[100:])
    assert leads(caught_up(tmp_path, console)) == ["g1"]


def test_unreadable_records_are_counted_and_the_rest_are_shown(tmp_path):
    cut = snapshot()
    write(tmp_path, [replace(cut, nodes=cut.nodes[::-1])])
    (tmp_path / "alerts.jsonl").write_bytes(
        b"\n".join([b"{no", b"", encode(group()), encode(group("g2", schema=2)), b""])
    )
    console = caught_up(tmp_path)
    assert leads(console) == ["g1"]
    (problem,) = console.status().problems
    assert "3 records could not be read" in problem and "schema 2" in problem


@pytest.mark.parametrize("running", [True, False])
def test_a_new_scan_replaces_the_evidence_and_keeps_the_decisions(tmp_path, running):
    console = caught_up(write(tmp_path, [*judged(snapshot("c1")), *judged(snapshot("c2", "Soon gone for good"))]))
    console.act(C1, Action.CONFIRM, None)
    again = [*judged(snapshot("c1")), *judged(snapshot("c3", "Soon here for good"))]
    if running:
        with console.running():
            write(tmp_path, again)
            wait_for(lambda: set(leads(console)) == {"c1", "c3"} and not console.case(C2), "the new scan")
    else:
        caught_up(write(tmp_path, again), console)
    assert {i.lead.cascade: i.state for i in queue(console)} == {"c1": Standing.CONFIRMED, "c3": Standing.NEW}
    assert console.case(C2) is None


@pytest.mark.parametrize(
    ("cascade", "event", "words"),
    [
        ("c1", "c1", b"Zanzibar"),
        ("c1", "c1-6", b"Is it true? (6)"),
        ("c1-6", "c1-6", b"Is it true? (6)"),
        ("e1", "e1", b"found in a ditch"),
    ],
    ids=["root", "reply", "reply of no known cascade", "example"],
)
def test_a_deleted_text_leaves_the_store_and_does_not_come_back(tmp_path, cascade, event, words):
    records = judged(snapshot(text="Ballots sent to Zanzibar"), model_reasoning=f"It says {words.decode()}")
    console = caught_up(write(tmp_path, records))
    with connect(console.store) as db:  # While one connection is open, closing another does not clear the log.
        db.execute("SELECT 1 FROM records").fetchall()
        assert words in stored_bytes(console)
        for arriving in [deletion(cascade, event)], records:
            caught_up(write(tmp_path, arriving, append=True), console)
            assert words.lower() not in stored_bytes(console).lower()
    assert b"Is it true? (1)" in encode(console.case(C1))


def test_expiry_spares_the_evidence_of_decided_cases(tmp_path):
    prepare(tmp_path / "store")
    console = Console(tmp_path / "store", FolderSource(tmp_path))
    with connect(console.store) as db:
        for stream, *records in zip(
            ("snapshots", "verdicts", "alerts"), judged(snapshot("c1")), judged(snapshot("c2")), strict=True
        ):
            intake.take(db, stream, records)
        console.act(C1, Action.WATCH, None)
        intake.expire(db, time.time() - 3_600)
        assert len(queue(console)) == 2
        with transaction(db):
            intake.expire(db, time.time() + 3_600)
    assert (leads(console), console.case(C2)) == (["c1"], None)
    assert console.case(C1).snapshot and console.case(C1).verdicts


@pytest.mark.parametrize(
    ("change", "message"),
    [("PRAGMA user_version = 2", "version 2 .* upgrade"), ("PRAGMA application_id = 7", "not a turfwatch console")],
)
def test_a_store_of_another_version_or_program_is_refused(tmp_path, change, message):
    prepare(tmp_path / "store")
    with closing(sqlite3.connect(tmp_path / "store")) as db:
        db.execute(change)
    with pytest.raises(TurfwatchError, match=message):
        prepare(tmp_path / "store")


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes " * 50)
    with pytest.raises(TurfwatchError, match="cannot open the store"):
        prepare(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "my notes " * 50


def test_two_consoles_do_not_share_a_store(tmp_path):
    with caught_up(tmp_path).running(), pytest.raises(TurfwatchError, match="another console"):
        caught_up(tmp_path).running().__enter__()


@pytest.mark.parametrize(
    ("running", "beat_ago", "event_ago", "state"),
    [(True, 0, 1, "live"), (True, 0, 900, "quiet"), (True, 600, 601, "stopped"), (False, 0, 1, "stopped")],
)
def test_the_feed_is_alive_only_while_the_watch_beats_and_events_come(tmp_path, running, beat_ago, event_ago, state):
    beat, event = (datetime.now(UTC) - timedelta(seconds=ago) for ago in (beat_ago, event_ago))
    (tmp_path / "summary.json").write_bytes(
        encode({"feed": {"running": running, "updated": beat, "last_event": event}})
    )
    assert FolderSource(tmp_path).feed().state == state
