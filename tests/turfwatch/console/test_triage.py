import pytest
from msgspec.structs import replace

from detector.records.alerts import Pattern, State
from detector.records.base import utc
from streams.results import Input
from tests.turfwatch.console.samples import START, crew, events, group, judged, snapshot, summary, write
from tests.turfwatch.console.support import C1, C2, C3, caught_up, do, leads, listening, page_of, queue
from turfwatch.console import lists
from turfwatch.console.cases import Standing
from turfwatch.console.lookup import look_up
from turfwatch.console.search import Period
from turfwatch.console.triage import Contested, Refused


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
        do(console, C1, action, "seen" if action == "note" else None)
        states += [state for state, count in console.status().counts.items() if count]
    assert states == ["watching", "confirmed", "confirmed", "confirmed", "watching", "new"]
    assert [step.undone for step in console.case(C1).history] == [True] * 3


def test_a_watched_cascade_says_how_much_it_has_grown(tmp_path):
    console = caught_up(write(tmp_path, judged(snapshot(size=10, trigger="size:10"))))
    do(console, C1, "watch")
    caught_up(write(tmp_path, [snapshot(size=35)], append=True), console)
    assert queue(console, state=Standing.WATCHING)[0].lead.grown == 25
    caught_up(write(tmp_path, events(size=92), append=True), console)
    assert (console.case(C1).brief.size, console.case(C1).brief.grown) == (92, 82)


def test_a_cascade_folded_into_a_group_shares_its_row(tmp_path):
    console = caught_up(write(tmp_path, judged(snapshot("c1"))))
    caught_up(write(tmp_path, [group(), *folded("c1")], append=True), console)
    assert [(incident.lead.id, incident.cascades) for incident in queue(console)] == [("g1", 1)]
    assert [(found.id, found.match) for found in queue(console, q="writer")] == [("g1", "@c1_writer")]
    assert [brief.id for brief in console.case(C1).related] == ["g1"]


def test_dismissing_a_group_labels_nothing_and_hides_no_later_alert(tmp_path):
    console = caught_up(write(tmp_path, [group(), *folded("c1")]))
    do(console, "g1", "dismiss")
    assert (leads(console, state=Standing.NEW), console.case(C1).labelling) == ([], None)
    caught_up(write(tmp_path, folded("c2"), append=True), console)
    assert leads(console, state=Standing.NEW) == ["c2"]
    assert leads(console, state=Standing.DISMISSED) == ["g1"]


def test_leads_keep_their_rank_and_an_audience_comes_last_and_hides_no_alert(tmp_path):
    audience = crew("g1", range(50), pattern=Pattern.AUDIENCE, priority=0)
    ranked = [*crew("low", range(100, 140), priority=0.3), *crew("high", range(200, 203), priority=0.9)]
    assert leads(caught_up(write(tmp_path, [*audience, *folded("c1"), *ranked]))) == ["high", "low", "c1", "g1"]


def test_a_decided_cascade_is_in_its_tab_with_no_alert_or_absorbed_or_cleared(tmp_path):
    clearing = judged(snapshot("c3", size=10, trigger="size:10"))
    console = caught_up(write(tmp_path, [*judged(snapshot("c1")), *judged(snapshot("c2"), 0.1), *clearing]))
    for case in (C1, C2, C3):
        do(console, case, "confirm", "It’s the depot again")
    later = [group(), *folded("c1"), *judged(snapshot("c3", size=30), 0.1, clearing[-1])]
    caught_up(write(tmp_path, later, append=True), console)
    for _ in ("as it is", "after a scan that has none of them"):
        assert console.status().counts[Standing.CONFIRMED] == 3
        assert sorted(leads(console, state=Standing.CONFIRMED, q='"it\'s the depot"')) == ["c1", "c2", "c3"]
        assert all(console.case(case).snapshot for case in (C1, C2, C3))
        caught_up(write(tmp_path, []), console)


@pytest.mark.parametrize(
    ("id_", "accounts"), [("g1", range(40)), ("g2", range(40)), ("g2", range(5, 15))], ids=["same", "fuller", "shifted"]
)
def test_a_groups_decision_and_evidence_outlive_a_rescan(tmp_path, id_, accounts):
    console = caught_up(write(tmp_path, [*crew(), summary(inputs=(Input("monday.csv", "aa", 1),))]))
    do(console, "g1", "confirm", "One operator")
    again = [*crew(id_, accounts, targets=("c8", "c9")), *crew("other", range(90, 99))]
    caught_up(write(tmp_path, [*again, summary(inputs=(Input("tuesday.csv", "bb", 1),))]), console)
    assert {row.id: row.state for row in queue(console)} == {id_: Standing.CONFIRMED, "other": Standing.NEW}
    (step,) = console.case(id_).history
    before, now = page_of(console, step.archived), page_of(console, id_)
    assert (step.note, step.by, before.successor.id) == ("One operator", "ana", id_)
    assert (before.totals["acts"], before.summary.inputs[0].name) == (36, "monday.csv")
    assert (now.totals["acts"], now.summary.inputs[0].name) == (2 * len(accounts), "tuesday.csv")
    assert "member0-on-c1" in {event.id for event in look_up(tmp_path, "member0")}


def test_a_decision_does_not_pass_to_a_group_that_shares_little(tmp_path):
    console = caught_up(write(tmp_path, crew()))
    do(console, "g1", "dismiss")
    caught_up(write(tmp_path, crew("g2", range(9, 30))), console)
    assert {row.id: row.state for row in queue(console)} == {"g1": Standing.DISMISSED, "g2": Standing.NEW}
    assert console.case("g1").brief.former and page_of(console, "g1").totals["acts"] == 36


def test_a_decided_group_that_merges_keeps_its_row_and_points_to_the_other(tmp_path):
    *_, small = records = crew()
    console = caught_up(write(tmp_path, records))
    do(console, "g1", "confirm")
    merged = [*crew("g2", range(40)), replace(small, state=State.CLEARED, incident="g2")]
    caught_up(write(tmp_path, merged, append=True), console)
    assert {row.id: row.state for row in queue(console)} == {"g1": Standing.CONFIRMED, "g2": Standing.NEW}
    assert page_of(console, "g1").successor.id == "g2" and console.case("g2").related[0].state == "confirmed"


def test_a_colleagues_decision_is_replaced_only_on_purpose_and_undone_only_by_them(tmp_path):
    console = caught_up(write(tmp_path, judged(snapshot())))
    first = do(console, C1, "confirm", seen=0)
    for by, seen in (("ben", 0), ("ben", first), ("ana", 0)):
        with pytest.raises(Contested, match="ana has already confirmed"):
            do(console, C1, "dismiss", by=by, seen=seen)
    with pytest.raises(Refused, match="only your own"):
        do(console, C1, "undo", by="ben")
    do(console, C1, "dismiss", by="ben", seen=0, overrule=first)
    do(console, C1, "undo")
    assert [(step.by, step.undone) for step in console.case(C1).history] == [("ana", True), ("ben", False)]
    assert console.case(C1).labelling.label == "organic"


def test_a_repeated_request_is_stored_once(tmp_path):
    console = caught_up(write(tmp_path, judged(snapshot())))
    for action, note in (("confirm", None), ("note", "Twice")):
        number = do(console, C1, action, note)
        assert do(console, C1, action, note) == number
    for _ in range(2):
        do(console, C1, "undo", number=number)
    assert [step.undone for step in console.case(C1).history] == [False, True]


def test_the_tabs_count_what_the_filters_let_through(tmp_path):
    records = [*judged(snapshot("c1", "They don’t count postal votes")), *judged(snapshot("c2", "Votes, postal"))]
    console = caught_up(write(tmp_path, [*records, group()]))
    do(console, C2, "dismiss")

    def tabs(**wanted):
        with console.reading() as db:
            return {state: n for state, n in lists.counts(db, "alerts", lists.Filter(**wanted)).items() if n}

    assert tabs(q="postal votes", kind="cascade") == {"new": 1, "dismissed": 1}
    assert tabs(q="“postal votes”") == tabs(q="don't") == tabs(period=Period(since=utc(START + 5_000))) == {"new": 1}
    assert tabs(period=Period(until=utc(START - 1))) == {}


def test_a_few_late_posts_do_not_stand_for_the_cascade(tmp_path):
    late = replace(snapshot(size=3), id="late", time=utc(START + 90_000))
    case = caught_up(write(tmp_path, [*judged(snapshot(size=50), 0.2), *judged(late, 0.4)])).case(C1)
    assert (case.verdict.size, case.brief.score, case.brief.size) == (50, 0.2, 50)


def test_a_note_that_is_written_again_after_another_is_kept(tmp_path):
    console = caught_up(write(tmp_path, judged(snapshot())))
    for note in ("Called", "No answer", "Called"):
        do(console, C1, "note", note)
    do(console, C1, "undo")
    assert [step.undone for step in console.case(C1).history] == [False, False, True]


def test_a_groups_decision_shows_on_its_cascades_and_a_colleague_is_warned(tmp_path):
    console = caught_up(write(tmp_path, [group(), *folded("c1")]))
    do(console, "g1", "confirm")
    brief = console.case(C1).brief
    assert (brief.state, brief.by, brief.through, console.case(C1).labelling) == ("confirmed", "ana", "g1", None)
    with pytest.raises(Contested, match="ana has already taken up the group"):
        do(console, C1, "dismiss", by="ben", seen=brief.decision)


def test_after_a_rescan_a_decided_cascade_shows_one_scans_scores_and_links_to_the_other(tmp_path):
    console = caught_up(write(tmp_path, [*judged(snapshot(), 0.99), summary(settings={"judge": "first"})]))
    do(console, C1, "confirm")
    caught_up(write(tmp_path, [*judged(snapshot(), 0.02), summary(settings={"judge": "second"})]), console)
    before = console.case(C1).history[0].archived
    with listening(console) as client:
        now, then = (client.get(f"/api/v1/cases/{id_}/export").text for id_ in (C1, before))
    assert ">0.02<" in now and "<dd>second" in now and "scored it 0.99" not in now and ">0.99<" not in now
    assert ">0.99<" in then and "<dd>first" in then and ">0.02<" not in then
