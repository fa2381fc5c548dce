import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.events import Event, Kind
from streams.readers.dump import open_dump
from streams.readers.ordering import Ordering
from tests.streams.readers.samples import event, lines, read_content, shape, write


def ordered(events):
    ordering = Ordering()
    try:
        for one in events:
            ordering.add(one)
        count = ordering.finish()
        result = list(ordering.in_time(None))
        assert count == len(result)
        return result
    finally:
        ordering.close()


def test_at_one_instant_roots_come_first_and_deletes_last(tmp_path):
    records = [event("b", "repost", 1, root="z"), event("a", "delete"), event("a", "repost", root="z"), event("z")]
    events, _ = read_content(tmp_path, lines(*records))
    assert [(e.id, e.kind, e.cascade) for e in events] == [
        ("z", "post", "z"),
        ("a", "repost", "z"),
        ("a", "delete", "z"),
        ("b", "repost", "z"),
    ]


@pytest.mark.parametrize("text", ["the whole text", "long " * 2000], ids=["short", "long"])
def test_the_fullest_copy_stays(tmp_path, text):
    events, _ = read_content(tmp_path, lines(event("a", text="the"), event("a", text=text), event("a")))
    assert [event.text for event in events] == [text]


def test_a_long_chain_of_replies_finds_its_root():
    chain = [Event(str(n), Kind.REPLY, "u", n, parent=str(n - 1)) for n in range(1, 5000)]
    assert {event.root for event in ordered(reversed(chain))} == {"0"}


def test_a_repost_of_a_repost_hangs_from_it(tmp_path):
    events, _ = read_content(tmp_path, lines(event("a", "repost", root="p"), event("b", "repost", 1, root="a")))
    assert shape(events) == [("a", "repost", "p", None), ("b", "repost", "p", "a")]


def test_a_reposted_quote_heads_its_own_cascade(tmp_path):
    records = [event("p"), event("q", "quote", 1, parent="p"), event("r", "repost", 2, root="q")]
    events, _ = read_content(tmp_path, lines(*records, event("s", "reply", 3, parent="q")))
    assert [event.cascade for event in events] == ["p", "q", "q", "q"]


@settings(max_examples=25)
@given(st.lists(st.none() | st.integers(0, 14), min_size=1, max_size=12), st.randoms())
def test_roots_match_a_plain_walk_in_any_order_loops_included(parents, chance):
    def walk(node):
        path = []
        while node < len(parents) and parents[node] is not None:
            if node in path:
                return min(map(str, path[path.index(node) :]))
            path.append(node)
            node = parents[node]
        return str(node)

    events = [
        Event(str(n), Kind.POST, "u", n % 3) if up is None else Event(str(n), Kind.REPLY, "u", n % 3, parent=str(up))
        for n, up in enumerate(parents)
    ]
    result = ordered(chance.sample(events * 2, len(events) * 2))
    assert {event.id: event.cascade for event in result} == {str(n): walk(n) for n in range(len(parents))}
    assert result == sorted(result, key=lambda event: (event.time, event.id != event.cascade, event.id))
    assert ordered(result) == result


def test_the_root_is_repeated_after_a_gap_unless_deleted(tmp_path):
    times = {"a": 60, "b": 200, "c": 210, "d": 400}
    records = [event(id_, "repost", time, root="p") for id_, time in times.items()]
    records += [event("p"), event("p", "delete", 300), event("orphan", "repost", 0, root="unseen")]
    records += [event("late orphan", "repost", 500, root="unseen")]
    with open_dump([write(tmp_path, {"dump": lines(*records)})]) as dump:
        ids = [event.id for event in dump.events(reopen_seconds=60) if event.kind is not Kind.DELETE]
        assert ids == ["p", "orphan", "a", "b", "p", "c", "d", "late orphan"]
        assert len(list(dump.events(reopen_seconds=1000))) == dump.count == 8


def test_cascades_come_whole_and_in_time_order(tmp_path):
    records = [event("b", "repost", 3, root="p"), event("q", time=1), event("a", "reply", 2, parent="q"), event("p")]
    with open_dump([write(tmp_path, {"dump": lines(*records)})]) as dump:
        assert [[event.id for event in events] for events in dump.cascades()] == [["p", "b"], ["q", "a"]]


def test_closing_leaves_no_files_even_halfway_through(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with open_dump([write(tmp_path / "in", {"dump": lines(event("a"), event("b"))})]) as dump:
        events = dump.events()
        next(events)
        assert list(scratch.iterdir())
    events.close()
    assert not list(scratch.iterdir())
