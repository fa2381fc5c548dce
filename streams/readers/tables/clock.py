"""When a row was posted, and how exactly that is known.

An id of X holds the millisecond at which it was issued. A table that says `03/04/26 05:00` beside the id of
09:00:07Z on 4 March is thus month first, at UTC-4, and the row gets its second back. An id is believed only where it
agrees with its row's time, which the id of another platform does by chance about once in 100,000 rows.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC

from detector.durations import DAY, MINUTE
from detector.records.events import BadEvent
from streams.readers.fields import attempt, quoted
from streams.readers.options import DateOrder, ReadOptions
from streams.readers.platforms.tweets import post_id
from streams.readers.rounded_ids import ROUNDED, read_reference, rounding
from streams.readers.tables.sample import MAX_VALUES_TRIED, Column, most
from streams.readers.times import FIRST_POSTS, clock_time, order_shown, read_time, snowflake_time

MIN_ROUND_TIMES = 50  # This many times on the minute are no chance, though they are written with seconds.
_WIDEST_ZONE = 14 * 3600
_ZONE_STEP = 900  # Every zone is a whole number of quarter hours from UTC.
_ZONED = re.compile(r"\d:\d\d.*(Z|UTC|[A-Z]{2,4}T|Time|[+-]\d\d(:?\d\d)?)( \d{4})?$|^[\d.,]{9,}([eE]\+?\d+)?$")


def precision_of(times: Collection[float]) -> int | None:
    """The unit that these times were cut down to, if their values show one."""
    if len(times) < MIN_ROUND_TIMES or len(set(times)) < 2:
        return None
    return next((unit for unit in (DAY, MINUTE) if not any(time % unit for time in times)), None)


def column_precision(column: Column) -> int | None:
    if not column.is_numeric and column.mostly(lambda text: not re.search(r"\d:\d\d:\d|\d{6}", text)):
        return MINUTE if column.mostly(re.compile(r"\d:\d\d").search) else DAY
    return precision_of([time for time in clock_times(column, len(column.cells)) if time is not None])


def names_its_zone(column: Column) -> bool:
    return column.mostly(lambda text: _ZONED.search(text[:80]))


def clock_times(column: Column, rows: int = MAX_VALUES_TRIED) -> list[float | None]:
    """For comparing columns: a doubtful date is read day first."""
    return [clock_time(cell, order_shown(cell) or DateOrder.DAY_FIRST) for cell in column.cells[:rows]]


def agree(time: float | None, moment: float | None, is_day: bool) -> bool:
    """Whether a time, in some zone and perhaps without its seconds, can be this moment."""
    if time is None or moment is None:
        return False
    gap = time - moment
    if is_day:
        return -DAY - _WIDEST_ZONE < gap <= _WIDEST_ZONE
    return abs(gap) <= _WIDEST_ZONE + MINUTE and abs(gap - _nearest_zone(gap)) <= MINUTE


def same_times(one: Column, other: Column) -> bool:
    if column_precision(other) == DAY:
        one, other = other, one
    pairs = zip(clock_times(one), clock_times(other), strict=True)
    is_day = column_precision(one) == DAY
    return most(agree(time, moment, is_day) for time, moment in pairs if time and moment)


def _nearest_zone(gap: float) -> int:
    return round(gap / _ZONE_STEP) * _ZONE_STEP


def issued_at(id_: str | None) -> float | None:
    """The time in an id, were it X's. A float serves if enough digits are left."""
    if id_ and id_.startswith(ROUNDED) and (rounded := rounding(id_)) and rounded.precise:
        id_ = str(rounded.low)
    return snowflake_time(id_) if id_ and 15 <= len(id_) <= 19 and id_.isdigit() and id_.isascii() else None


def gaps_to_ids(times: Column, ids: Column, order: DateOrder) -> list[float]:
    """How far ahead of its id each time is, among the first rows in which the two agree."""
    issued = [issued_at(attempt(read_reference, cell)) for cell in ids.cells[:MAX_VALUES_TRIED]]
    is_day = any(issued) and column_precision(times) == DAY
    pairs = ((clock_time(cell, order), at) for cell, at in zip(times.cells, issued, strict=False) if at)
    return [time - at for time, at in pairs if time and agree(time, at, is_day)]


def holds_times(ids: Column, times: Column) -> bool:
    return any(gaps_to_ids(times, ids, order) for order in DateOrder)


class Clock:
    def __init__(self, times: Column, ids: Sequence[Column], options: ReadOptions) -> None:
        gaps = {order: [gap for column in ids for gap in gaps_to_ids(times, column, order)] for order in DateOrder}
        worse, better = sorted(gaps, key=lambda order: len(gaps[order]))
        shown = set(map(order_shown, times.values)) - {None}
        order = options.date_order or (shown.pop() if len(shown) == 1 else None)
        order = better if len(gaps[better]) > len(gaps[worse]) else order
        self.options = replace(options, date_order=order)
        self._precision = column_precision(times)
        # Among dates, a small number is a cell of another column. Where all are small, they count from some start.
        self._earliest = FIRST_POSTS if any(time and time > FIRST_POSTS for time in clock_times(times)) else 0
        self._offset = 0  # Of the table's clock, for the rows whose id holds no time.
        self.remarks = [f"dates are read as {order}"] if order != options.date_order else []
        if gaps[better] and (self._precision or not names_its_zone(times)):
            self.remarks.append("X's ids give the times")
            if self._precision != DAY and options.timezone is UTC and not names_its_zone(times):
                self._offset = Counter(map(_nearest_zone, gaps[better])).most_common(1)[0][0]
                self.remarks.append(f"the table's clock is at UTC{self._offset / 3600:+g}")
        elif self._precision == DAY:
            self.remarks.append("the times are whole days, which cannot show who acted together")
        elif times.values and not names_its_zone(times):
            self.remarks.append(f"times name no zone, and are read as {options.timezone}")
        addresses = (url for column in ids for url in column.values[:MAX_VALUES_TRIED] if url.startswith("http"))
        if not gaps[better] and any(issued_at(post_id(url)) for url in addresses):
            self.remarks.append(f"the times in {times.label} disagree with the ids in X's URLs, so check them")

    def read(self, text: str, id_: str | None) -> tuple[float, int | None, bool]:
        """The time, its precision, and whether the id is X's."""
        issued, is_day = issued_at(id_), self._precision == DAY
        try:
            time = read_time(text, self.options)
        except BadEvent:
            if issued and any(agree(clock_time(text, order), issued, is_day) for order in DateOrder):
                return issued // 1, None, True
            raise
        if issued and not self._precision and -2 < time - issued < 2:
            return time, None, True
        if issued and agree(time, issued, is_day):
            return issued // 1, None, True
        if time < self._earliest:
            raise BadEvent(f"{quoted(text)} is before 1998, unlike the other rows; its cells may have shifted")
        return time - self._offset, self._precision if self._precision and not time % MINUTE else None, False
