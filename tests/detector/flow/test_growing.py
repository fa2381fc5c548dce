import math
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.cascades.windows import Windows
from detector.flow.grow import Growing
from detector.records.base import encode
from detector.records.events import Event, Kind
from storage.tables import scratch_tables
from tests.streams.kafka.support import synthetic
from tests.support import restarted, saved

WORDS, LINK = "The polls close at noon", "https://example.org/noon"
POST = Event("p", Kind.POST, "ann", 0, text=WORDS, links=(LINK,))
REPLY = Event("a", Kind.REPLY, "bob", 0, "p", "p", text=WORDS, links=(LINK,))
OTHER = Event("b", Kind.REPLY, "eve", 1, "p", "p", text="Not true")


def growing(tables=None):
    return Growing(Windows(min_size=1), {}, tables=tables)


@pytest.mark.parametrize("original", [POST, REPLY], ids=["root", "reply"])
@pytest.mark.parametrize("copied", [WORDS, f"RT @ann: {WORDS}"], ids=["bare", "named"])
def test_a_reposts_copy_leaves_the_state_and_the_snapshots_with_its_original_in_any_order(original, copied):
    copy = Event("r", Kind.REPOST, "cat", 1, "p", original.id, text=copied, links=(LINK,))
    delete = Event(original.id, Kind.DELETE, original.author, 2, "p")
    for events in permutations([original, copy, delete]):
        first = growing()
        for event in [OTHER, *events]:
            first.on_item(event)
            first.save()
        restored = restarted(first, growing)
        closed = []
        for operator in (first, restored):
            state = saved(operator)
            closed.append(encode(list(operator.on_end())))
            for kept in (state, closed[-1]):
                assert b"Not true" in kept and WORDS.encode() not in kept and LINK.encode() not in kept
        assert closed[0] == closed[1]


DAY = 86_400


def grow(operator, events):
    outputs = []
    for event in events:
        outputs += [*operator.on_time(event.time), *operator.on_item(event)]
    return outputs


def reposts(times):
    return [Event(f"r{time}", Kind.REPOST, f"u{time}", time, "p") for time in times]


@pytest.mark.parametrize("tables", [None, scratch_tables], ids=["memory", "disk"])
def test_a_cascade_that_pauses_comes_back_whole(tables):
    operator = Growing(Windows(), {}, tables=tables and tables(cache_items=0))
    days = reposts(day * 1.25 * DAY + n for day in range(5) for n in range(1, 6))
    cuts = [*grow(operator, [POST, *days]), *operator.on_end()]
    assert [cut.size for cut in cuts if cut.trigger == "close"] == [11, 16, 21, 26]
    assert {cut.root.text for cut in cuts} == {WORDS}


@pytest.mark.parametrize(("daily", "sizes"), [(1, [151, 166]), (8, [151, 167, 191, 215, 239, 263, 271])])
def test_a_large_cascade_closes_again_once_it_has_grown_by_a_tenth_or_has_stopped(daily, sizes):
    operator = Growing(Windows(ages_seconds=()), {})
    later = reposts(day * 1.25 * DAY + n for day in range(1, 16) for n in range(daily))
    cuts = [*grow(operator, [POST, *reposts(range(1, 151)), *later]), *operator.on_time(26 * DAY)]
    assert [cut.size for cut in cuts if cut.trigger == "close"] == sizes


def test_past_its_retention_a_cascade_leaves_the_tables_and_starts_anew():
    tables = scratch_tables()
    operator = Growing(Windows(reopen_seconds=2 * DAY), {}, tables=tables)
    grow(operator, [POST, *reposts(range(1, 30))])
    operator.save()
    for now, kept in ((3 * DAY, True), (3 * DAY + 100, False)):
        list(operator.on_time(now))
        operator.save()
        assert bool(tables.rows("cascades").get("p")) == bool(tables.rows("pieces").get("p 0")) == kept
    grow(operator, reposts([4 * DAY, 4 * DAY + 1]))
    assert [cut.size for cut in operator.on_end()] == [3]


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 1_000), st.randoms(use_true_random=True), st.sampled_from([0, 30, 300]))
def test_no_size_of_cache_and_no_restart_changes_an_output_or_their_order(seed, draw, cache_items):
    events, windows = synthetic(seed, cascades=10), Windows(sizes=(5, 20), idle_seconds=2_000, reopen_seconds=4_000)
    unsaved = Growing(windows, {}, keep_trees=True)
    expected = [*grow(unsaved, events), *unsaved.on_end()]
    tables, outputs = scratch_tables(cache_items), []
    while events:
        operator, count = Growing(windows, {}, keep_trees=True, tables=tables), draw.randrange(1, 100)
        operator.restore()
        outputs += grow(operator, events[:count])
        operator.save()
        events = events[count:]
    assert [*outputs, *operator.on_end()] == expected


def test_memory_follows_what_is_active():
    operator = Growing(Windows(), {}, tables=scratch_tables(cache_items=100))
    grow(operator, [Event(f"p{n}", Kind.POST, "ann", n) for n in range(2_000)])
    assert len(operator.grower.open) < 150 and len(operator.grower.cascades.keys(math.inf)) > 1_900
