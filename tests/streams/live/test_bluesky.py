"""What the Bluesky source keeps, and what it asks the API. See test_jetstream.py for the connection."""

import random
import time

import pytest

from detector.errors import TurfwatchError
from detector.records.events import Kind
from streams.live.standin import POST, profile
from streams.metrics import REGISTRY
from tests.streams.live.reading import Reading

both_versions = pytest.mark.parametrize("version", ["v1", "v2"])


def older(sky, make, days=5):
    """What `make` does happens days before the watch."""
    sky.skew_seconds -= days * 86_400
    made = make()
    sky.skew_seconds += days * 86_400
    return made


@both_versions
def test_it_keeps_matching_posts_with_all_that_hangs_from_them_and_nothing_else(standin, version):
    sky = standin.bluesky
    with Reading(standin, version, terms=["#vote", "recount", "@mayor.example"]) as reading:
        post = sky.post("ann", "Go and #Vote")
        first = sky.repost("bo", post)
        second = sky.repost("cy", post, via=first)
        reply = sky.post("di", "Where?", reply_to=post)
        answer = sky.post("ed", "At the school", reply_to=reply)
        of_reply = sky.repost("ed", reply)
        quote = sky.post("flo", "Look", quoting=post)
        of_quote = sky.repost("gus", quote)
        under_quote = sky.post("hal", "Seen it", reply_to=quote)
        other = sky.post("ann", "A #voter, devoted, on #vote-day")
        sky.repost("bo", other)
        sky.post("bo", "Nice", reply_to=other)
        sky.create("bo", "app.bsky.feed.like", {"subject": {"uri": post}})
        aside = sky.post("ida", "Ask for a recount", reply_to=other)
        of_aside = sky.repost("jo", aside)
        under_aside = sky.post("jo", "Why?", reply_to=aside)
        further = sky.post("ida", "It is close", reply_to=under_aside)
        events = reading.until(last := sky.post("mayor", "Good morning"))
    assert {id_: (event.kind, event.root, event.parent) for id_, event in events.items()} == {
        post: (Kind.POST, post, None),
        first: (Kind.REPOST, post, None),
        second: (Kind.REPOST, post, first),
        reply: (Kind.REPLY, post, post),
        answer: (Kind.REPLY, post, reply),
        of_reply: (Kind.REPOST, reply, None),
        quote: (Kind.QUOTE, None, post),
        of_quote: (Kind.REPOST, quote, None),
        under_quote: (Kind.REPLY, quote, quote),
        aside: (Kind.POST, aside, None),
        of_aside: (Kind.REPOST, aside, None),
        under_aside: (Kind.REPLY, None, aside),
        further: (Kind.REPLY, None, under_aside),
        last: (Kind.POST, last, None),
    }
    assert (events[first].handle, events[first].followers) == ("bo.example", profile("bo")["followersCount"])
    assert not [item for item in sky.lookups if item.startswith("at://")], "posts that went by need no fetching"


@pytest.mark.parametrize("seed", range(3))
def test_whatever_fails_it_hands_on_just_the_wanted_events_once_and_after_what_they_hang_from(
    standin, monkeypatch, seed
):
    monkeypatch.setattr("streams.sources.bluesky.subscription.BATCH_FRAMES", 20)
    monkeypatch.setattr("streams.sources.bluesky.source.MAX_FRAMES_AHEAD", 100)
    monkeypatch.setattr("streams.sources.bluesky.appview.MAX_REST_SECONDS", 0.05)
    sky, dice = standin.bluesky, random.Random(seed)
    sky.api_seconds = 0.02
    texts = dice.choices(["#vote", "Lunch"], k=100)
    older_posts = {sky.post("ann", text): text == "#vote" for text in texts}
    roots = {uri: uri for uri in older_posts}  # Of each post's thread.
    with Reading(standin) as reading:
        reading.until(first := sky.post("ann", "#vote"))
        expected, hangs_from = {first}, {}
        for step in range(600):
            name, subject, kind = f"user{step}", dice.choice(list(roots)), dice.choice(["", "reply_to", "quoting"])
            text = "#vote" if kind and dice.random() < 0.05 else "Look"
            uri = sky.post(name, text, **{kind: subject}) if kind else sky.repost(name, subject)
            above = {subject, roots[subject]} if kind == "reply_to" else {subject}
            if kind:
                roots[uri] = roots[subject] if kind == "reply_to" else uri
            hangs_from[uri] = {other for other in above if other in expected or older_posts.get(other)}
            if hangs_from[uri] or text == "#vote":
                expected |= {uri, *hangs_from[uri]}
            if step % 150 == 75:
                sky.api.refuse(dice.choice([502, 503]))
                sky.stream.cut()
                reading.wait(lambda: any(not line.cut for line in sky.stream.lines), "a new connection")
        reading.wait(lambda: expected <= set(reading.ids), "every wanted event")
    places = {id_: place for place, id_ in enumerate(reading.ids)}
    assert sorted(reading.ids) == sorted(expected)
    late = [uri for uri in expected if hangs_from.get(uri) and min(map(places.get, hangs_from[uri])) > places[uri]]
    assert late == []


def test_events_have_tags_wherever_they_were_given_and_the_hashes_of_their_media(standin):
    sky = standin.bluesky
    facet = {"features": [{"$type": "app.bsky.richtext.facet#tag", "tag": "Vote"}]}
    image = {"image": {"$type": "blob", "ref": {"$link": "bafkimage"}}}
    with_video = {"record": {"record": {"uri": "at://a/feed/b"}}, "media": {"video": {"ref": {"$link": "bafkvideo"}}}}
    with Reading(standin, terms=["#vote", "#covid-19"]) as reading:
        sky.post("ann", "No tag in the text", facets=[facet], embed={"images": [image, image]})
        sky.post("bo", "Nor here", tags=["vote"], embed=with_video)
        reading.until(sky.post("bot", "#COVID-19, #l'élection! #1 a#b #🗳️", embed={"items": [image]}))
    assert [(event.tags, event.media) for event in reading.events] == [
        (("vote",), ("bafkimage",)),
        (("vote",), ("bafkvideo",)),
        (("covid-19", "l'élection", "🗳️"), ("bafkimage",)),
    ]


def test_posts_from_before_the_start_are_fetched_once_in_batches(standin):
    sky = standin.bluesky
    old = older(sky, lambda: sky.post("ann", "An old #vote post"))
    unwanted = [sky.post("ann", f"Lunch {number}") for number in range(60)]
    with Reading(standin) as reading:
        for _ in range(2):
            for uri in (*unwanted, "at://did:plc:ann/app.bsky.feed.post/gone", "not a uri"):
                sky.repost("bo", uri)
            events = reading.until(sky.repost("bo", old))
    assert [event.kind for event in events.values()] == [Kind.POST, Kind.REPOST, Kind.REPOST]
    assert events[old].text == "An old #vote post"
    assert set(sky.lookups.values()) == {1}
    assert len(sky.api.requests) < 20


def test_a_post_or_quote_whose_cascade_has_closed_is_handed_on_again(standin):
    sky = standin.bluesky
    with Reading(standin) as reading:
        post = sky.post("ann", "#vote")
        reading.until(quote := sky.post("bo", "Look", quoting=post))
        reading.journal.open.clear()
        reading.until(of_quote := sky.repost("cy", quote))
        reading.until(reply := sky.post("di", "Late", reply_to=post))
    assert reading.ids == [post, quote, quote, of_quote, post, reply]
    assert (reading.events[2].root, reading.events[2].text) == (quote, "Look")


def test_an_older_post_comes_with_its_count_and_then_its_earlier_reposts_at_their_true_times(standin):
    sky = standin.bluesky
    old = older(sky, lambda: sky.post("ann", "Old #vote"))
    earlier = [older(sky, lambda days=days: sky.repost(f"user{days}", old), days) for days in (4, 3, 2)]
    with Reading(standin, backfill_calls=60_000) as reading:
        live = sky.repost("bo", old)
        events = reading.until(earlier[-1])
    assert reading.ids == [old, live, *earlier]
    assert events[old].reposts == 4
    assert [round((events[live].time - events[id_].time) / 86_400) for id_ in earlier] == [4, 3, 2]
    assert events[earlier[0]].handle == "user4.example"
    feeds = [request.query["actor"] for request in sky.api.requests if request.path.endswith("getAuthorFeed")]
    assert sorted(feeds) == ["did:plc:user2", "did:plc:user3", "did:plc:user4"]


@pytest.mark.parametrize("calls_a_minute", [0, 1])
def test_earlier_reposts_keep_to_their_budget_and_hold_nothing_up(standin, calls_a_minute):
    sky = standin.bluesky
    old = sky.post("ann", "Old #vote")
    earlier = sky.repost("bo", old)
    with Reading(standin, backfill_calls=calls_a_minute) as reading:
        reading.until(sky.repost("cy", old))
        assert earlier not in reading.until(sky.post("di", "#vote"))
    assert {request.match_info["method"] for request in sky.api.requests} == {"feed.getPosts", "actor.getProfiles"}


def test_it_reads_on_and_keeps_the_order_while_the_api_is_slow(standin):
    sky = standin.bluesky
    old = [sky.post("ann", f"Old #vote {number}") for number in range(3)]
    sky.api_seconds, expected = 1, []
    with Reading(standin) as reading:
        for calls, uri in enumerate(old, 1):
            expected += [uri, sky.repost("bo", uri)]
            reading.wait(lambda calls=calls: len(sky.api.requests) >= calls, "the next look-up")
        assert not reading.events, "all three were asked for before any batch was complete"
        sky.api_seconds = 0
        reading.until(last := sky.post("cy", "#vote"))
    assert reading.ids == [*expected, last]


@pytest.mark.parametrize("bad", ["malformed", "breaks the server"])
def test_one_bad_account_or_post_costs_the_others_nothing(standin, bad):
    sky = standin.bluesky
    odd = "o dd" if bad == "malformed" else "odd"
    poison, old = sky.post("ann", "#vote"), sky.post("ann", "Old #vote")
    sky.broken = {"did:plc:odd", poison}
    with Reading(standin) as reading:
        sky.stream.stall()
        sky.repost("bo", poison)
        for name in (odd, *(f"user{number}" for number in range(20))):
            last = sky.repost(name, old)
        sky.stream.lines[0].stalled = False
        events = reading.until(last)
    assert [event.author for event in events.values() if event.handle is None] == [f"did:plc:{odd}"]
    assert len(events) == 22


def test_authors_who_hide_from_the_signed_out_are_marked(standin):
    sky = standin.bluesky
    sky.signed_in_only.add("shy")
    with Reading(standin) as reading:
        reading.until(sky.repost("bo", sky.post("shy", "#vote")))
    assert [event.restricted for event in reading.events] == [True, False]


@both_versions
def test_an_account_that_goes_takes_its_words_with_it_for_a_cause(standin, version):
    sky, statuses = standin.bluesky, ("deleted", "takendown", "suspended", "deactivated", "throttled")
    with Reading(standin, version) as reading:
        stored = [sky.post(status, "#vote") for status in statuses]
        reading.until(stored[-1])
        just_read = sky.post("suspended", "#vote again")
        for status in statuses:
            sky.close_account(status, status)
        sky.delete(stored[-1])
        sky.delete(sky.post("ann", "Never wanted"))
        reading.until(sky.post("ann", "#vote"))
    deletes = {event.id: event.cause for event in reading.events if event.kind is Kind.DELETE}
    assert deletes == dict(zip(stored, (*statuses[:4], None), strict=True)) | {just_read: "suspended"}


def test_an_edit_can_bring_a_post_in_and_cannot_change_one_that_is_kept(standin):
    sky = standin.bluesky
    unseen = sky.post("cy", "Long ago #vote")
    with Reading(standin) as reading:
        kept, harmless = sky.post("ann", "#vote is rigged"), sky.post("bo", "Lunch")
        sky.edit(kept, "#vote is fine")
        sky.edit(unseen, "Long ago, #vote")
        sky.edit(harmless, "Now about #vote")
        reading.until(sky.repost("di", harmless))
    assert [event.text for event in reading.events] == ["#vote is rigged", "Now about #vote", None]


def test_while_the_api_refuses_the_feed_goes_on_and_reposts_of_old_posts_wait_even_over_a_restart(standin):
    sky = standin.bluesky
    old = sky.post("ann", "Old #vote")
    sky.api.refuse(429, times=100, seconds=600)
    with Reading(standin) as reading:
        waiting = sky.repost("bo", old)
        reading.wait(lambda: sky.api.requests, "a refusal")
        sky.skew_seconds = 60
        events = reading.until(fresh := sky.post("di", "New #vote"))
    assert list(events) == [fresh]
    assert (events[fresh].followers, events[fresh].restricted) == (None, None)
    assert len(sky.api.requests) == 1
    sky.api.relent()
    with Reading(standin, journal=reading.journal) as reading:
        reading.until(waiting)
    assert reading.ids == [fresh, old, waiting]


@pytest.mark.parametrize(("status", "times"), [(503, 1), (500, 2)])
def test_waiting_events_come_when_the_api_is_back_unless_they_were_removed(standin, status, times):
    sky = standin.bluesky
    old = sky.post("ann", "Old #vote")
    sky.api.refuse(status, times)
    with Reading(standin) as reading:
        sky.stream.stall()
        reply = sky.post("bo", "Really?", reply_to=old)
        sky.delete(sky.post("cy", "Regretted", reply_to=old))
        sky.post("spam", "Taken down", reply_to=old)
        sky.close_account("spam", "takendown")
        repost = sky.repost("cy", reply)
        sky.stream.lines[0].stalled = False
        reading.until(repost)
    assert reading.ids == [old, reply, repost]


def counted():
    calls = (REGISTRY.get_sample_value("turfwatch_feed_api_calls_total", {"outcome": o}) for o in ("failed", "held"))
    return REGISTRY.get_sample_value("turfwatch_feed_lost_frames_total"), *(count or 0 for count in calls)


def test_calls_name_us_and_keep_to_their_cap(standin):
    sky = standin.bluesky
    old = [sky.post("ann", f"Old {number}") for number in range(100)]
    with Reading(standin, calls_a_second=0.001) as reading:
        for post in old:
            sky.repost("bo", post)
        reading.wait(lambda: sky.api.requests, "a call")
        time.sleep(0.3)
    [call] = sky.api.requests
    assert all(request.headers["User-Agent"].startswith("turfwatch/") for request in (call, *sky.stream.requests))


def test_it_rests_when_an_answer_says_that_no_calls_remain(standin):
    sky = standin.bluesky
    sky.api_headers = {"RateLimit-Remaining": "0", "RateLimit-Reset": str(int(time.time()) + 600)}
    with Reading(standin) as reading:
        reading.until(first := sky.post("ann", "#vote"))
        events = reading.until(second := sky.post("bo", "#vote"))
    assert (len(sky.api.requests), events[first].handle, events[second].handle) == (1, "ann.example", None)


def test_an_api_that_stays_away_is_a_gap_and_its_losses_are_counted(standin):
    sky, before = standin.bluesky, counted()
    old = sky.post("ann", "Old #vote")
    sky.api.refuse(429, seconds=600)
    with Reading(standin) as reading:
        sky.repost("bo", old)
        tagged = sky.post("cy", "This one says #vote itself", reply_to=old)
        sky.skew_seconds = 700
        sky.post("di", "#vote")
        reading.until(tagged)
    assert "API" in reading.gaps[0].cause
    lost, failed, held = (now - then for now, then in zip(counted(), before, strict=True))
    assert (lost, failed, held > 0) == (2, 1, True)


def test_a_catch_up_waits_out_the_rate_limit_and_so_loses_nothing(standin):
    sky = standin.bluesky
    sky.skew_seconds = -7_200
    old = sky.post("ann", "Old #vote")
    sky.api.refuse(429, seconds=1)
    with Reading(standin) as reading:
        sky.stream.stall()
        repost = sky.repost("bo", old)
        sky.skew_seconds += 3_600
        sky.post("cy", "An hour on")
        sky.stream.lines[0].stalled = False
        reading.until(repost)
    assert not reading.gaps
    assert [batch.dropped for batch in reading.batches if batch.dropped] == ["rate-limited"]


def test_malformed_and_self_referring_records_stop_nothing(standin):
    sky = standin.bluesky
    with Reading(standin) as reading:
        sky.create("ann", POST, {"text": ["private words"]})
        sky.create("ann", "app.bsky.feed.repost", {})
        loop = sky.post("ann", "#vote", reply_to="at://did:plc:ann/app.bsky.feed.post/x")
        sky.post("ann", "#vote " + "long " * 100_000)
        sky.post("n" * 600, "#vote")
        events = reading.until(sky.post("bo", "#vote \x1b[2J \u202e"))
    assert loop in events
    assert len(reading.rejects) == 4
    assert "private words" not in str(reading.rejects)


def test_a_new_term_applies_without_a_restart_to_posts_already_passed_over(standin, tmp_path):
    sky, terms = standin.bluesky, tmp_path / "terms.txt"
    terms.write_text("#old\n")
    with Reading(standin, terms=[], terms_file=terms) as reading:
        passed = sky.post("ann", "#new")
        assert passed not in reading.until(sky.post("ann", "#old"))
        terms.write_text("#new\n@mayor.example\n@malformed\n")
        reading.wait(lambda: sky.lookups["mayor.example"], "the new list")
        reading.until(sky.post("mayor", "Hello"))
        dropped = sky.post("ann", "#old")
        events = reading.until(sky.repost("bo", passed))
    assert passed in events
    assert dropped not in events
    assert len(sky.stream.requests) == 1


@pytest.mark.parametrize("handle", ["no.such.name", "malformed"])
def test_an_account_that_does_not_exist_is_named(standin, handle):
    reading = Reading(standin, terms=["@ann.example", f"@{handle}"])
    with pytest.raises(TurfwatchError, match=f"no account @{handle};"), reading:
        pass
