from contextlib import suppress
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.records.events import LAST_SECOND, BadEvent
from streams.readers.options import DateOrder, ReadOptions
from streams.readers.times import read_time, twitter_time

EVENING = 1_795_464_060  # 2026-11-23T20:01:00Z


@pytest.mark.parametrize(
    "text",
    [
        "2026-11-23T20:01:00Z",
        "2026-11-23 20:01",
        "2026-11-23 21:01:00+01:00",
        "2026-11-23 20:01:00 UTC",
        "2026-11-23 22:01 GMT+2",
        "2026/11/23 20:01:00",
        "20261123200100",
        "23.11.2026 20:01",
        "11/23/2026 8:01 PM",
        "23 Nov 2026 20:01",
        "November 23, 2026, 8:01 pm",
        "Mon, 23 Nov 2026 15:01:00 -0500",
        "Mon Nov 23 20:01:00 +0000 2026",
        "1795464060",
        "1795464060,0",
        "1,795,464,060",
        "1.795464060E+09",
        "1795464060000",
        "1795464060000000",
    ],
)
def test_spellings_of_one_moment(text):
    assert read_time(text, ReadOptions()) == twitter_time(text) == EVENING


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/11/2026 20:01", "ambiguous; pass --date-order"),
        ("20:01 03.11.2026", "ambiguous"),
        ("03 11 2026 20:01", "ambiguous"),
        ("23/11/26", "ambiguous"),
        ("23 November 20:01", "lacks its year"),
        ("20:01", "lacks"),
        ("2026-11-23 15:01 CST", "zone CST"),
        ("1.79546E+09", "lost its last digits"),
        ("46349.83", "spreadsheet"),
        ("yesterday", "not a time"),
        ("23 Nov 2026 20:01 +9900", "not a time"),
        ("1969-12-31", "outside"),
        ("-5", "outside"),
    ],
)
def test_what_is_in_doubt_is_refused(text, cause):
    with pytest.raises(BadEvent, match=cause):
        read_time(text, ReadOptions())


def test_the_user_settles_day_and_month():
    days = [read_time("03/11/26", ReadOptions(date_order=order)) for order in DateOrder]
    assert days == [read_time(text, ReadOptions()) for text in ("2026-11-03", "2026-03-11")]
    with pytest.raises(BadEvent, match="no month 23"):
        read_time("11/23/2026", ReadOptions(date_order=DateOrder.DAY_FIRST))


def test_a_zone_applies_only_to_times_without_one():
    berlin = ReadOptions(timezone=ZoneInfo("Europe/Berlin"))
    assert read_time("2026-11-23 21:01", berlin) == read_time("2026-11-23 20:01Z", berlin) == EVENING


@pytest.mark.parametrize(
    ("clock", "moment"),
    [("10-25 02:30", "10-25 00:30Z"), ("10-25 02:30 CET", "10-25 01:30Z"), ("03-29 02:30", "03-29 01:30Z")],
)
def test_a_time_in_the_hour_of_a_clock_change_is_kept(clock, moment):
    berlin = ReadOptions(timezone=ZoneInfo("Europe/Berlin"))
    assert read_time(f"2026-{clock}", berlin) == read_time(f"2026-{moment}", ReadOptions())


def test_an_abbreviation_that_the_zone_database_has_dropped_is_read_in_the_given_zone():
    assert read_time("2026-11-23 15:01 COT", ReadOptions(timezone=ZoneInfo("America/Bogota"))) == EVENING


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0129-+:./ TZe", "2026", "99", "Nov", "PM", "UTC", "2026-11-23 20:01"]), max_size=12))
def test_any_text_is_a_time_or_is_refused(parts):
    with suppress(BadEvent):
        assert 0 <= read_time("".join(parts), ReadOptions()) <= LAST_SECOND
