"""The three ways of placing events, on disk, in a journal and in partitions, must follow one rule."""

import math
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st

from detector.flow.roots import Orphan, Placed, Roots, is_rooted, with_root
from detector.records.events import Event, Kind, encode_event
from storage.tables import scratch_tables
from streams.live.journal import Journal
from streams.readers.dump import open_dump
from tests.support import restarted, saved


def conversation(draw):
    """In time order. Reposts name what they repost, and the rest only a parent, which may be missing."""
    events, worded = [], ["missing"]
    for n in range(draw.randrange(1, 25)):
        kind = draw.choice([Kind.POST, Kind.REPLY, Kind.REPLY, Kind.QUOTE, Kind.REPOST, Kind.REPOST])
        above = {} if kind is Kind.POST else {"root" if kind is Kind.REPOST else "parent": draw.choice(worded)}
        events.append(Event(f"e{n}", kind, "ann", n, **above))
        worded += [f"e{n}"] * (kind is not Kind.REPOST)
    return events + [Event(event.id, Kind.DELETE, "ann", 99) for event in events if draw.random() < 0.2]


def places(events):
    return {(event.cascade, event.id, event.kind is Kind.DELETE) for event in events}


def in_partitions(events, draw):
    """Any event can overtake any other, and the operator is restored at any moment."""
    roots, placed = Roots(), []
    for event in draw.sample(events, len(events)):
        placed += [event] * is_rooted(event)
        for item in Placed.of([event]) if is_rooted(event) else [Orphan(event, 0)]:
            placed += roots.on_item(item)
        if draw.random() < 0.3:
            roots = restarted(roots, Roots)
    return [*placed, *roots.on_time(math.inf)]


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_a_dump_a_watch_an_ingest_and_partitions_place_events_alike(draw):
    events = conversation(draw)
    with TemporaryDirectory() as folder:
        Path(folder, "dump.jsonl").write_bytes(b"\n".join(map(encode_event, events)))
        with open_dump(Path(folder, "dump.jsonl")) as dump:
            expected = places(dump.events())
    with closing(Journal(":memory:")) as journal:
        assert places(copy for event in events for copy in journal.add(event, 0)) == expected
    assert places(in_partitions(events, draw)) == expected
    ingest = Roots()
    assert places(in_partitions([copy for event in events for copy in ingest.place_now(event)], draw)) == expected


def test_a_reposted_quote_stays_in_its_thread_and_heads_its_own_cascade():
    roots, words = Roots(), "a quote"
    events = [
        Event("p", Kind.POST, "ann", 0),
        Event("q", Kind.QUOTE, "bo", 1, parent="p", text=words),
        Event("r", Kind.REPOST, "cy", 2, "q"),
        Event("q", Kind.DELETE, "bo", 3),
    ]
    placed = [with_root(copy) for event in events for copy in roots.place_now(event)]
    assert [(event.id, event.cascade) for event in placed] == list(zip("pqqrqq", "ppqqpq", strict=True))
    assert placed[2].text == words
    assert words.encode() not in saved(roots)


def test_a_reposted_quote_loses_its_words_in_both_cascades_however_many_replies_later():
    roots = Roots(scratch_tables())
    for event in (Event("q", Kind.QUOTE, "bo", 1, "p", text="a quote"), Event("r", Kind.REPOST, "cy", 2, "q")):
        roots.place_now(event)
    for n in range(100_001):
        roots.place_now(Event(f"reply{n}", Kind.REPLY, "eve", 3, "other"))
    assert {copy.cascade for copy in roots.place_now(Event("q", Kind.DELETE, "bo", 4))} == {"p", "q"}
    assert roots.leaf("q").text is None
