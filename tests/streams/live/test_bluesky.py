import json

import pytest

from detector.errors import TurfwatchError
from detector.events import Kind, Rejected
from streams.live.standin.bluesky import POST, profile
from tests.broker import free_port, wait_for
from tests.streams.live.harness import Watching

both_versions = pytest.mark.parametrize("version", ["v1", "v2"])


@both_versions
def test_it_keeps_matching_posts_with_all_that_hangs_from_them_and_nothing_else(standin, tmp_path, version):
    sky = standin.bluesky
    with Watching(standin, tmp_path, version, terms=["#vote", "recount", "@mayor.example"]) as watch:
        post = sky.post("ann", "Go and #Vote")
        first = sky.repost("bo", post)
        second = sky.repost("cy", post, via=first)
        reply = sky.post("di", "Where?", reply_to=post)
        answer = sky.post("ed", "At the school", reply_to=reply)
        quote = sky.post("flo", "Look", quoting=post)
        of_quote = sky.repost("gus", quote)
        under_quote = sky.post("hal", "Seen it", reply_to=quote)
        other = sky.post("ann", "A #voter, devoted")
        sky.repost("bo", other)
        sky.post("bo", "Nice", reply_to=other)
        sky.create("bo", "app.bsky.feed.like", {"subject": {"uri": post}})
        aside = sky.post("ida", "Ask for a recount", reply_to=other)
        of_aside = sky.repost("jo", aside)
        hidden = sky.post("kim", "No tag in the text", tags=["vote"])
        events = watch.until(last := sky.post("mayor", "Good morning"))
    assert {id_: (event.kind, event.cascade, event.parent) for id_, event in events.items()} == {
        post: (Kind.POST, post, None),
        first: (Kind.REPOST, post, None),
        second: (Kind.REPOST, post, first),
        reply: (Kind.REPLY, post, post),
        answer: (Kind.REPLY, post, reply),
        quote: (Kind.QUOTE, post, post),
        of_quote: (Kind.REPOST, post, quote),
        under_quote: (Kind.REPLY, post, quote),
        aside: (Kind.POST, aside, None),
        of_aside: (Kind.REPOST, aside, None),
        hidden: (Kind.POST, hidden, None),
        last: (Kind.POST, last, None),
    }
    assert (events[first].handle, events[first].followers) == ("bo.example", profile("bo")["followersCount"])
    assert not [item for item in sky.lookups if item.startswith("at://")], "posts that went by need no fetching"


def test_posts_from_before_the_start_are_fetched_once_in_batches(standin, tmp_path):
    sky = standin.bluesky
    sky.skew_seconds = -5 * 86_400
    old = sky.post("ann", "An old #vote post")
    unwanted = [sky.post("ann", f"Lunch {number}") for number in range(60)]
    sky.skew_seconds = 0
    with Watching(standin, tmp_path) as watch:
        for _ in range(2):
            for uri in (*unwanted, "at://did:plc:ann/app.bsky.feed.post/gone", "not a uri"):
                sky.repost("bo", uri)
            events = watch.until(sky.repost("bo", old))
    assert [event.kind for event in events.values()] == [Kind.POST, Kind.REPOST, Kind.REPOST]
    assert events[old].text == "An old #vote post"
    assert set(sky.lookups.values()) == {1}
    assert len(sky.api.requests) < 20
    assert json.loads((tmp_path / "snapshots.jsonl").read_text())["nodes"][0]["text"] == "An old #vote post"


@both_versions
@pytest.mark.parametrize("fault", ["cut", "too slow", "stall", "429", "503"])
def test_a_lost_connection_loses_and_repeats_nothing(standin, tmp_path, version, fault):
    sky = standin.bluesky
    with Watching(standin, tmp_path, version, silence=0.5 if fault == "stall" else 600) as watch:
        watch.until(post := sky.post("ann", "#vote"))
        sky.stream.stall()
        sent = [sky.repost(f"user{number}", post) for number in range(30)]
        if fault.isdigit():
            sky.stream.refuse(int(fault))
        if fault != "stall":
            sky.stream.cut(politely=fault == "too slow")
        watch.until(sent[-1])
    assert [event.id for event in watch.events()] == [post, *sent]
    assert not watch.watch.status.gaps
    assert (int(sky.stream.requests[-1].query["cursor"]) < 10**15) == (version == "v2")


@pytest.mark.parametrize(("before", "after"), [("v1", "v1"), ("v2", "v2"), ("v1", "v2"), ("v2", "v1")])
def test_a_restart_reads_what_it_missed_even_from_the_other_version(standin, tmp_path, before, after):
    sky = standin.bluesky
    with Watching(standin, tmp_path, before) as watch:
        watch.until(post := sky.post("ann", "#vote"))
    sky.skew_seconds = 600
    missed = sky.repost("bo", post)
    with Watching(standin, tmp_path, after) as watch:
        watch.until(missed)
    assert [event.id for event in watch.events()] == [post, missed]
    assert not watch.watch.status.gaps


@both_versions
def test_a_gap_that_cannot_be_filled_is_reported_and_the_rest_is_read(standin, tmp_path, version, caplog):
    sky = standin.bluesky
    with Watching(standin, tmp_path, version) as watch:
        watch.until(sky.post("ann", "#vote"))
    lost = sky.post("bo", "#vote")
    sky.forget()
    sky.skew_seconds = 7_200
    oldest = sky.post("cy", "#vote")
    with Watching(standin, tmp_path, version) as watch:
        assert lost not in watch.until(oldest)
    [gap] = watch.watch.status.gaps
    assert 7_200 <= gap.end - gap.start < 7_800
    assert str(gap) in caplog.text
    assert json.loads((tmp_path / "summary.json").read_text())["caveats"] == [str(gap)]


def test_while_the_api_refuses_the_feed_goes_on_and_reposts_of_old_posts_wait_even_over_a_restart(standin, tmp_path):
    sky = standin.bluesky
    old = sky.post("ann", "Old #vote")
    sky.api.refuse(429, times=100, seconds=600)
    with Watching(standin, tmp_path) as watch:
        waiting = sky.repost("bo", old)
        sky.delete(sky.post("cy", "Regretted", reply_to=old))
        sky.skew_seconds = 60
        events = watch.until(fresh := sky.post("di", "New #vote"))
    assert list(events) == [fresh]
    assert events[fresh].followers is None
    assert len(sky.api.requests) == 1
    sky.api.relent()
    with Watching(standin, tmp_path) as watch:
        assert old in watch.until(waiting)
    assert "Regretted" not in (tmp_path / "events.jsonl").read_text()


def test_waiting_reposts_come_when_the_api_is_back(standin, tmp_path):
    sky = standin.bluesky
    old = sky.post("ann", "Old #vote")
    sky.api.refuse(503)
    with Watching(standin, tmp_path) as watch:
        reply = sky.post("bo", "Really?", reply_to=old)
        repost = sky.repost("cy", reply)
        assert list(watch.until(repost)) == [old, reply, repost]


def test_an_api_that_stays_away_is_a_gap(standin, tmp_path):
    sky = standin.bluesky
    old = sky.post("ann", "Old #vote")
    sky.api.refuse(429, seconds=600)
    with Watching(standin, tmp_path) as watch:
        sky.repost("bo", old)
        tagged = sky.post("cy", "This one says #vote itself", reply_to=old)
        sky.skew_seconds = 700
        watch.until(sky.post("di", "#vote"))
        watch.until(tagged)
    assert "API" in watch.watch.status.gaps[0].cause


def test_malformed_and_self_referring_records_stop_nothing(standin, tmp_path):
    sky = standin.bluesky
    with Watching(standin, tmp_path) as watch:
        sky.create("ann", POST, {"text": ["private words"]})
        sky.create("ann", "app.bsky.feed.repost", {})
        loop = sky.post("ann", "#vote", reply_to="at://did:plc:ann/app.bsky.feed.post/x")
        sky.post("ann", "#vote " + "long " * 100_000)
        events = watch.until(sky.post("bo", "#vote \x1b[2J \u202e"))
    assert loop in events
    assert len(watch.records("rejected", Rejected)) == 3
    assert "private words" not in (tmp_path / "rejected.jsonl").read_text()


def test_a_new_term_applies_without_a_restart_to_posts_already_passed_over(standin, tmp_path):
    sky, terms = standin.bluesky, tmp_path / "terms.txt"
    terms.write_text("#old\n")
    with Watching(standin, tmp_path / "out", terms=[], terms_file=terms) as watch:
        passed = sky.post("ann", "#new")
        assert passed not in watch.until(sky.post("ann", "#old"))
        terms.write_text("#new\n@mayor.example\n")
        wait_for(lambda: sky.lookups["mayor.example"], "the new list")
        watch.until(sky.post("mayor", "Hello"))
        dropped = sky.post("ann", "#old")
        events = watch.until(sky.repost("bo", passed))
    assert passed in events
    assert dropped not in events
    assert len(sky.stream.requests) == 1


def test_a_host_that_is_down_gives_way_to_the_next(standin, tmp_path):
    with Watching(standin, tmp_path, urls=(f"ws://127.0.0.1:{free_port()}", standin.socket_url)) as watch:
        assert watch.until(standin.bluesky.post("ann", "#vote"))


def test_an_address_that_never_answers_ends_the_run(standin, tmp_path, monkeypatch):
    monkeypatch.setattr("streams.live.bluesky.FIRST_TRIES", 2)
    watch = Watching(standin, tmp_path, urls=(standin.socket_url + "/wrong",))
    with pytest.raises(TurfwatchError, match=r"cannot read Jetstream .* HTTP 404"), watch:
        pass


def test_an_account_that_does_not_exist_is_named(standin, tmp_path):
    watch = Watching(standin, tmp_path, terms=["@no.such.name"])
    with pytest.raises(TurfwatchError, match=r"no account @no\.such\.name"), watch:
        pass
