import pytest
from msgspec.structs import replace

from detector.examples import Retrieval
from detector.verdicts import Label
from index.library import Library
from tests.broker import wait_for
from tests.index.fakes import WordEncoder, cascades
from tests.turfwatch.console.samples import deletion, group, judged, snapshot, write
from tests.turfwatch.console.support import C1, C2, caught_up, leads, queue
from turfwatch.console.cases import Action, Standing
from turfwatch.console.labels import Labeller
from turfwatch.console.store import connect

STORY = "zebras counted the votes in a submarine"


def folded(cascade):
    *evidence, alert = judged(snapshot(cascade))
    return [*evidence, replace(alert, incident="g1", groups=("g1",))]


def test_the_queue_is_most_urgent_first_and_can_be_narrowed(tmp_path):
    records = [
        *judged(snapshot("c1", "Small and sure #vote", 10), 0.99),
        *judged(snapshot("c2", "Große Fälschung #Voters", 400), 0.8),
        *judged(snapshot("c3", "选票被偷 100%", 30), 0.6),
        *judged(snapshot("c4", "No alert", 900), 0.1),
        group(),
    ]
    console = caught_up(write(tmp_path, records))
    assert leads(console) == ["c2", "g1", "c1", "c3"]
    assert leads(console, sort="time") == ["g1", "c2", "c3", "c1"]
    assert leads(console, tag="#VOTE") == ["g1", "c1"]
    assert leads(console, tag="vote", kind="cascade") == ["c1"]
    assert leads(console, kind="coordination") == leads(console, q="@Member3_says") == ["g1"]
    assert leads(console, q="fälschung GROSSE") == ["c2"]
    assert leads(console, q="被偷") == leads(console, q="%") == ["c3"]
    assert leads(console, q="' OR 1=1 --") == []


def test_undo_walks_back_through_the_decisions(tmp_path):
    console = caught_up(write(tmp_path, judged(snapshot())))
    states = []
    for action in ("watch", "confirm", "note", "undo", "undo", "undo"):
        console.act(C1, Action(action), "seen" if action == "note" else None)
        states += [state for state, count in console.status().counts.items() if count]
    assert states == ["watching", "confirmed", "confirmed", "confirmed", "watching", "new"]
    assert [step.undone for step in console.case(C1).history] == [True] * 3


def test_a_watched_cascade_says_how_much_it_has_grown(tmp_path):
    console = caught_up(write(tmp_path, judged(snapshot(size=10, trigger="size:10"))))
    console.act(C1, Action.WATCH, None)
    caught_up(write(tmp_path, [snapshot(size=35)], append=True), console)
    assert queue(console, state=Standing.WATCHING)[0].lead.grown == 25


def test_a_cascade_folded_into_a_group_shares_its_row(tmp_path):
    console = caught_up(write(tmp_path, judged(snapshot("c1"))))
    caught_up(write(tmp_path, [group(), *folded("c1")], append=True), console)
    assert [(incident.lead.id, incident.cascades) for incident in queue(console)] == [("g1", 1)]
    assert leads(console, q="ballots dumped") == ["g1"]
    assert [brief.id for brief in console.case(C1).related] == ["g1"]


def test_dismissing_a_group_labels_nothing_and_hides_no_later_alert(tmp_path):
    console = caught_up(write(tmp_path, [group(), *folded("c1")]))
    console.act("g1", Action.DISMISS, None)
    assert (leads(console, state=Standing.NEW), console.case(C1).labelling) == ([], None)
    caught_up(write(tmp_path, folded("c2"), append=True), console)
    assert leads(console, state=Standing.NEW) == ["g1"]
    console.act(C2, Action.CONFIRM, None)
    assert leads(console, state=Standing.DISMISSED) == ["g1"]


@pytest.fixture
def labelling(tmp_path):
    """A console with a library, and that library as a judge in another process holds it."""
    Library(WordEncoder(), cascades(12)).save(tmp_path / "library")
    console = caught_up(write(tmp_path, judged(snapshot(text=STORY))))
    console.labeller = Labeller(tmp_path / "library", lambda folder: Library.open(folder, WordEncoder()))
    return console, Library.open(tmp_path / "library", WordEncoder())


def write_labels(console):
    with connect(console.store) as db:
        console.labeller.write_owed(db)


def test_a_label_reaches_a_running_judge_and_can_be_undone(labelling):
    console, library = labelling

    def label_after(action):
        console.act(C1, action, None)
        wait_for(lambda: console.case(C1).labelling.in_library, "the label")
        (found,) = library.retrieve([snapshot("next", STORY)], Retrieval.NEAREST, 1)
        return {neighbour.example.id: neighbour.example.label for neighbour in found}.get("c1")

    with console.running():
        labels = [label_after(action) for action in (Action.CONFIRM, Action.DISMISS, Action.UNDO, Action.UNDO)]
    assert labels == [Label.SUSPECT, Label.ORGANIC, Label.SUSPECT, None]


def test_a_deleted_text_leaves_the_library_too(labelling, tmp_path):
    console, _ = labelling
    console.act(C1, Action.CONFIRM, None)
    write_labels(console)
    assert STORY.encode() in (tmp_path / "library/library.sqlite").read_bytes()
    write_labels(caught_up(write(tmp_path, [deletion("c1", "c1")], append=True), console))
    assert STORY.encode() not in (tmp_path / "library/library.sqlite").read_bytes()


def test_a_label_waits_while_the_library_is_away(labelling, tmp_path):
    console, _ = labelling
    (tmp_path / "library").rename(tmp_path / "away")
    console.act(C1, Action.CONFIRM, None)
    with console.running():
        (problem,) = wait_for(lambda: console.status().problems, "the complaint")
    assert "Labels are waiting" in problem and not console.case(C1).labelling.in_library
    (tmp_path / "away").rename(tmp_path / "library")
    write_labels(console)
    assert console.case(C1).labelling.in_library and not console.status().problems
