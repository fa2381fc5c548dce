import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.errors import TurfwatchError
from streams.kafka import journal
from streams.kafka.changelog import StateFolder
from tests.streams.kafka.support import State


def opened(records=None):
    """A worker with a disk of its own. Those that are given the same records share a changelog."""
    state = State()
    state.records = [] if records is None else records
    state.open()
    return state


def put(state, value):
    state.journal.tables.rows("t").write([("key", None, value)])
    return state


def recovered(state):
    found = (fresh := opened(state.records)).journal
    return found.offsets[0], fresh.journal.tables.rows("t").get("key")


def test_a_row_of_any_size_comes_back_from_small_records():
    state, large = opened(), random.Random(0).randbytes(3_000_000)
    put(state, large).save(offset=7)
    assert recovered(state) == (7, large)
    assert max(len(record.value) for record in state.records) <= journal.PART_BYTES


def test_a_save_cut_short_before_its_head_never_happened_and_is_cleared_away():
    state = opened()
    put(state, b"kept").save(offset=10)
    state.write(put(state, b"lost").journal.save())
    assert recovered(state) == (10, b"kept")
    state.open()
    state.save(generation=2)
    assert state.contents() == b"kept"


def test_a_frozen_owner_that_wakes_does_not_undo_its_successor():
    frozen = opened()
    put(frozen, b"a").save(generation=1, offset=10)
    successor = opened(frozen.records)
    put(successor, b"b").save(generation=2, offset=20)
    put(frozen, b"stale").save(generation=1, offset=30, owned=False)
    for state in (frozen, successor):
        state.changelog.apply(state.records, recovered=True)
    assert frozen.journal.superseded() and not successor.journal.superseded()
    assert frozen.open().tables.rows("t").get("key") == b"b"


@settings(max_examples=15)
@given(st.randoms(use_true_random=True))
def test_every_worker_finds_the_last_save_whatever_its_disk_holds(draw):
    keys, saved, workers = [str(n) for n in range(30)], {}, [opened()]
    workers.append(opened(workers[0].records))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"ROWS_BYTES": 60, "JOINED_BYTES": 200, "REWRITE_BYTES": 100, "MAX_REST_SECONDS": 0}.items():
            patch.setattr(journal, name, value)
        for generation in range(10):
            state = draw.choice(workers)
            if draw.random() < 0.2:
                state.lose_disk()
            rows, held = state.open().tables.rows("t"), dict(saved)
            assert {key: rows.get(key) for key in keys if rows.get(key)} == saved
            for _ in range(draw.randrange(6)):
                written = {key: b"<%d>" % draw.getrandbits(40) for key in draw.sample(keys, draw.randrange(8))}
                removed = draw.sample(keys, draw.randrange(4))
                rows.write([(key, None, value) for key, value in written.items()])
                rows.remove(removed)
                held = {key: value for key, value in (held | written).items() if key not in removed}
                if draw.random() < 0.7:
                    state.save(generation=generation, owned=draw.random() < 0.8)
                    saved = dict(held)
            if draw.random() < 0.5:  # It dies between two writes.
                state.write(state.journal.save())
                if draw.random() < 0.5:
                    state.write(
                        {state.journal.head_key: state.journal.head(generation, [len(state.records)], ("", ""))}
                    )
                    saved = held
        state.open()
        for _ in range(40):
            state.save(generation=10)
    assert sorted(state.contents().split(b">")[:-1]) == sorted(value[:-1] for value in saved.values())


def test_a_restart_on_its_own_disk_unpacks_nothing(monkeypatch):
    state = opened()
    put(state, b"a").save()
    monkeypatch.setattr(journal, "_unpack", None)
    assert state.open().tables.rows("t").get("key") == b"a"


def test_state_of_a_newer_version_is_refused(monkeypatch):
    state = opened()
    with monkeypatch.context() as newer:
        newer.setattr(journal, "VERSION", 4)
        state.save()
    with pytest.raises(TurfwatchError, match=r"has format 2\.4, and this turfwatch reads up to 2\.3"):
        recovered(state)


def test_state_with_a_part_missing_is_refused():
    state = opened()
    put(state, b"a").save()
    state.write({state.records[0].key.decode(): None})
    with pytest.raises(TurfwatchError, match="missing"):
        recovered(state)


def test_workers_that_share_a_folder_keep_apart_and_a_partition_that_moves_leaves_the_disk(tmp_path):
    one, other = (StateFolder(tmp_path, "t.grow.state", "id") for _ in range(2))
    assert one[0].folder != other[0].folder
    kept, moved = one[0].folder, one[1].folder
    one.keep_only([0])
    assert kept.exists() and not moved.exists()
