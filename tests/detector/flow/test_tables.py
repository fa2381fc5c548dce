import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.flow.stored import BulkTable, Stored
from detector.flow.table import Table
from detector.flow.tables import Tables
from storage.tables import scratch_tables

KEYS = list("abcdefghijklmnop")


@given(st.lists(st.tuples(st.sampled_from(KEYS), st.sampled_from([None, 1.0, 2.0, 3.0, "remove"]))))
def test_rows_in_memory_and_on_disk_agree(steps):
    memory, disk = Tables(), scratch_tables()
    for key, time in steps:
        for rows in (memory.rows("t"), disk.rows("t")):
            rows.remove([key]) if time == "remove" else rows.write([(key, time, repr(time).encode())])
        assert memory.rows("t").between(1, 3, 4) == disk.rows("t").between(1, 3, 4)
    assert list(map(memory.rows("t").get, KEYS)) == list(map(disk.rows("t").get, KEYS))


def pages(tables):
    return {key: tables.rows("t").get(key) for _, key in tables.rows("t").between(0, math.inf)}


@given(st.randoms(use_true_random=True))
def test_a_table_comes_back_in_its_order_and_no_earlier_value_outlasts_a_save(draw):
    tables, expected = scratch_tables(), Table(Tables(), "t", str, limit=150)
    table = Table(tables, "t", str, limit=150)
    for turn in range(8):
        for step in range(draw.randrange(200)):
            key, value = str(draw.randrange(200)), f"<{turn} {step}>".ljust(draw.choice([0, 900]))
            for one in (table, expected):
                one.put(key, value) if step % 4 else one.pop(key)
        table.save()
        assert len(re.findall(rb"<\d \d+>", b"".join(pages(tables).values()))) == len(expected)
        if draw.random() < 0.5:
            (table := Table(tables, "t", str, limit=150)).load()
        assert list(table.rows.items()) == list(expected.rows.items())


def test_a_save_writes_only_the_pages_that_changed():
    table = Table(tables := Tables(), "t", int)
    for n in range(10_000):
        table.put(str(n), n)
    table.save()
    before = pages(tables)
    table.put("5000", -1)
    table.save()
    assert sum(page is not before.get(key) for key, page in pages(tables).items()) == 2


@pytest.mark.parametrize("first_told", [-math.inf, 100])
def test_a_stored_row_is_kept_for_its_time_and_then_leaves_the_disk(first_told):
    tables = scratch_tables()
    table = Stored(tables, "t", str, keep_seconds=10)
    table.now = first_told
    table.put("a", "words")
    for table.now, expected in ((100, "words"), (110, "words"), (111, None)):
        assert table.get("a") == expected
        table.save()
        table.save()
    assert tables.rows("t").get("a") is None


@given(st.lists(st.tuples(st.dictionaries(st.sampled_from(KEYS), st.sampled_from("xyz")), st.booleans()), max_size=4))
def test_a_bulk_table_keeps_the_first_row_of_a_key_through_any_saves(steps):
    tables, first = scratch_tables(), {}
    table, restored = BulkTable(tables, "t", limit=40), BulkTable(tables, "t", limit=40)
    for rows, save in [*steps, ({}, True)]:
        table.add(rows)
        first = rows | first
        if save:
            table.save()
    restored.load()
    assert [restored.get(key) for key in KEYS] == [table.get(key) for key in KEYS] == [first.get(key) for key in KEYS]


def test_a_bulk_table_forgets_only_rows_older_than_its_limit():
    tables = scratch_tables()
    table = BulkTable(tables, "t", limit=100)
    for n in range(1_000):
        table.add({str(n): "cascade"})
        table.save()
        assert table.get(str(max(0, n - 99))) and len(table) <= 125
    assert table.get("0") is None and len(tables.rows("t").between(0, math.inf)) <= 125
