import pytest

from detector.errors import TurfwatchError
from detector.events import Kind
from streams.live import x as x_module
from streams.live.x import backoff_seconds
from streams.live.x_rules import rule_for
from tests.broker import wait_for
from tests.streams.live.harness import Watching


def rules(x):
    return {rule["value"]: rule["tag"] for rule in list(x.rules.values())}


def test_a_retweet_brings_its_original_and_hangs_in_the_right_cascade(standin, tmp_path):
    x = standin.x
    old = x.post("ann", "#vote " + "and so on " * 20)
    with Watching(standin, tmp_path, "x") as watch:
        retweet = x.repost("bo", old)
        x.post("cy", "Lunch")
        quote = x.post("di", "Look", quoting=old)
        events = watch.until(of_quote := x.repost("ed", x.post("flo", "#vote indeed", quoting=quote)))
    assert len(events) == 5
    assert {event.cascade for event in events.values()} == {old}
    assert len(events[old].text) > 200
    assert (events[retweet].kind, events[retweet].text, events[retweet].handle) == (Kind.REPOST, None, "bo")
    assert events[events[of_quote].parent].author == "flo"
    assert events[retweet].followers


def test_it_manages_its_own_rules_and_leaves_the_users_alone(standin, tmp_path):
    x, terms = standin.x, tmp_path / "terms.txt"
    x.add_rule("cats", "pets")
    x.add_rule("#shared", "mine")
    x.add_rule("#stale", "turfwatch")
    theirs = {"cats": "pets", "#shared": "mine"}
    terms.write_text("#vote\n#shared\n")
    with Watching(standin, tmp_path / "out", "x", terms=[], terms_file=terms) as watch:
        assert rules(x) == theirs | {"#vote": "turfwatch"}
        x.post("ann", "I like cats")
        assert len(watch.until(x.post("ann", "#shared"))) == 1
        terms.write_text("postal vote\n")
        wait_for(lambda: rules(x) == theirs | {'"postal vote"': "turfwatch"}, "the new rules")
        watch.until(x.post("ann", "My postal vote came"))
    assert rules(x) == theirs
    assert len(x.stream.requests) == 1


def test_it_stops_at_the_cap_and_a_restart_spends_no_more(standin, tmp_path):
    x = standin.x
    with Watching(standin, tmp_path, "x", max_posts=5) as watch:
        for number in range(8):
            x.post("ann", f"#vote {number}")
        wait_for(lambda: watch.ended, "the cap")
    assert len(watch.events()) == 5
    assert not x.rules
    with pytest.raises(TurfwatchError, match="already taken 5 posts"), Watching(standin, tmp_path, "x", max_posts=5):
        pass
    assert len(x.stream.requests) == 1


@pytest.mark.parametrize(
    ("fault", "waits"),
    [
        ("cut", [("closed", 1)]),
        ("notice", [("closed", 1)]),
        ("stall", [("silent", 1)]),
        ("429", [("closed", 1), ("rate-limited", 1), ("rate-limited", 2)]),
        ("503", [("closed", 1), ("refused", 1), ("refused", 2)]),
    ],
)
def test_it_backs_off_by_the_kind_of_failure_and_reports_the_gap(standin, tmp_path, monkeypatch, fault, waits):
    x, asked = standin.x, []
    monkeypatch.setattr(x_module, "backoff_seconds", lambda *failure: asked.append(failure) or 0.1)
    with Watching(standin, tmp_path, "x", silence=2 if fault == "stall" else 600) as watch:
        watch.until(x.post("ann", "#vote"))
        [line] = x.stream.lines
        if fault.isdigit():
            x.stream.refuse(int(fault), times=2, seconds=0)
        x.stream.stall() if fault == "stall" else x.stream.cut(politely=fault == "notice")
        wait_for(lambda: set(x.stream.lines) - {line}, "a new connection")
        watch.until(x.post("bo", "#vote"))
    assert asked[: len(waits)] == waits
    assert watch.watch.status.gaps
    assert not watch.watch.status.counts["rejected"]


def test_the_waits_are_those_that_x_documents():
    assert [backoff_seconds("closed", n) for n in (1, 2, 3, 64, 500)] == [0.25, 0.5, 0.75, 16, 16]
    assert [backoff_seconds("refused", n) for n in (1, 2, 3, 7, 500)] == [5, 10, 20, 320, 320]
    assert [backoff_seconds("rate-limited", n) for n in (1, 2, 3)] == [60, 120, 240]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"token": "wrong-secret"}, "refused the bearer token"), ({"terms": ["#2026"]}, "refused the rule '#2026'")],
)
def test_a_refusal_that_waiting_cannot_mend_ends_the_run(standin, tmp_path, caplog, options, message):
    with pytest.raises(TurfwatchError, match=message) as error, Watching(standin, tmp_path, "x", **options):
        pass
    assert "secret" not in str(error.value) + caplog.text


def test_a_term_is_never_an_operator():
    assert rule_for('a" OR -is:retweet "b') == '"a OR -is:retweet b"'
    assert rule_for("@Ann") == "from:ann OR retweets_of:ann OR to:ann"
