from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.records.events import Event, Kind, encode_event
from streams.readers.dump import open_dump
from tests.streams.readers.samples import event, lines, read_content, shape, write


def ordered(events):
    with TemporaryDirectory() as folder:
        write(Path(folder), {"dump": b"\n".join(map(encode_event, events))})
        with open_dump(folder) as dump:
            result = list(dump.distinct_events())
    assert dump.count == len(result)
    return result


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


def test_a_reposted_quote_is_a_leaf_of_its_thread_and_heads_a_cascade(tmp_path):
    records = [event("p"), event("q", "quote", 1, parent="p"), event("r", "repost", 2, root="q")]
    records += [event("s", "reply", 3, parent="q"), event("q", "delete", 4)]
    with open_dump(write(tmp_path, {"dump": lines(*records)})) as dump:
        assert [" ".join(e.id for e in events) for events in dump.cascades()] == ["p q s q", "q r q"]
        assert shape(dump.distinct_events())[1] == ("q", "quote", "q", "p")
        assert dump.count == len(list(dump.distinct_events())) == 5


def test_a_named_root_is_believed_though_it_is_a_quote(tmp_path):
    records = [event("p"), event("q", "quote", 1, parent="p"), event("s", "reply", 2, root="q", parent="q")]
    with open_dump(write(tmp_path, {"dump": lines(*records)})) as dump:
        assert [(e.id, e.root) for e in dump.events()] == [("p", None), ("q", "q"), ("q", "p"), ("s", "q")]


@st.composite
def threads(draw):
    """Each event points at earlier ones, of which "0" never came."""
    records = []
    for n in range(1, draw(st.integers(2, 9))):
        kind, earlier = draw(st.sampled_from(["post", "repost", "reply", "quote"])), st.integers(0, n - 1).map(str)
        keys = [] if kind == "post" else draw(st.sampled_from([["root"], ["parent"], ["root", "parent"]]))
        records.append(event(str(n), kind, 100 * n, **{key: draw(earlier) for key in keys}))
    return records + [event(one["id"], "delete", 2000) for one in records if draw(st.booleans())]


@settings(max_examples=8)
@given(threads())
def test_reading_what_was_written_gives_the_same_stream(tmp_path_factory, records):
    def written(content):
        with open_dump(write(tmp_path_factory.mktemp("dump"), {"dump": content})) as dump:
            return [b"\n".join(map(encode_event, events)) for events in (dump.events(150), dump.distinct_events())]

    stream, distinct = written(lines(*records))
    assert written(stream)[0] == written(distinct)[0] == stream
    assert len(distinct.splitlines()) == len(records)


@settings(max_examples=12)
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
