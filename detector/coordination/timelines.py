"""Who acted on which shared target, and when, within the horizon: by target and by account."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

import msgspec

from detector.coordination.actions import Action
from detector.coordination.model import MODEL
from detector.durations import HOUR
from detector.flow.tables import Tables

MAX_LOOK_BACK = 200  # For an act that repeats another.
PAGE_ACTS = 64  # Page n holds the acts whose serials, divided by this, give n.

TargetKey = tuple[str, str]  # A signal and a target.
time_of = attrgetter("time")


class Row(msgspec.Struct, gc=False, eq=False, array_like=True, omit_defaults=True):
    """One act. An event with several targets has a row for each."""

    serial: int
    time: float
    id: str
    account: str
    key: TargetKey
    cascade: str | None = None  # None if it is the target.
    push: str | None = None  # The push whose evidence it is.
    handle: str | None = None
    via: str | None = None
    tags: tuple[str, ...] = ()
    link: str | None = None
    precision: int = 0


class Timeline(msgspec.Struct, gc=False, eq=False):
    """The acts on one target in time order. Their times and accounts stand apart, to be searched and counted fast."""

    key: TargetKey
    rows: list[Row]
    times: list[float]
    accounts: list[str]

    def between(self, start: float, end: float) -> list[Row]:
        return self.rows[bisect_left(self.times, start) : bisect_right(self.times, end)]

    def count(self, start: float, end: float) -> int:
        return bisect_right(self.times, end) - bisect_left(self.times, start)

    def nearest(self, time: float, reach: float, most: int) -> list[str]:
        """The accounts of up to `most` acts on each side of this time, and within reach of it."""
        times = self.times
        start, end = bisect_left(times, time - reach), bisect_right(times, time + reach)
        if end - start > most:
            middle = (bisect_left(times, time) + bisect_right(times, time)) // 2
            start, end = max(start, middle - most), min(end, middle + most)
        return self.accounts[start:end]

    def insert(self, row: Row) -> None:
        place = bisect_right(self.times, row.time)
        self.rows.insert(place, row)
        self.times.insert(place, row.time)
        self.accounts.insert(place, row.account)

    def trim(self, first: int, until: float) -> bool:
        """Drop the rows before the serial `first`, of which none is later than `until`. Says if any is left."""
        end = bisect_right(self.times, until)
        self.rows[:end] = kept = [row for row in self.rows[:end] if row.serial >= first]
        self.times[:end] = [row.time for row in kept]
        self.accounts[:end] = [row.account for row in kept]
        return bool(self.rows)


class Segment(msgspec.Struct):
    """As 0.2.0 saved them."""

    first: int  # Rows before this serial are forgotten.
    next: int
    rows: list[Row]
    shortest: float | None = None


_unpack = msgspec.msgpack.Decoder(list[Row]).decode


class Timelines:
    def __init__(self, tables: Tables) -> None:
        self.rows: list[Row] = []  # By serial.
        self.by_target: dict[TargetKey, Timeline] = {}
        self.by_account: dict[str, list[Row]] = {}  # In time order.
        self.by_hour: Counter[float] = Counter()
        self.pasted: dict[str, Timeline] = {}  # By tag: the acts that paste a text which carries it.
        self.shortest: float | None = None  # The shortest history that the cap on acts has left, in seconds.
        self._next = 0
        self._pages = tables.rows_for(self, "acts")
        self._saved = 0  # `_next` at the last save.
        self._outdated: set[int] = set()  # Pages.
        self._released: dict[int, Row] = {}  # By serial, while the state of 0.2.0 is taken over.
        self._released_from = 0

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def latest(self) -> float:
        """How far the data is known to go."""
        return self.rows[-1].time if self.rows else 0.0

    def handle(self, account: str) -> str | None:
        own = self.by_account.get(account)
        return own[-1].handle if own else None

    def twins(self, rows: Iterable[Row]) -> list[Row]:
        """The acts of these acts' events, on all their targets."""
        at_once = ((row, rows_between(self.by_account[row.account], row.time, row.time)) for row in rows)
        return list(dict.fromkeys(twin for row, some in at_once for twin in some if twin.id == row.id))

    def around(self, row: Row) -> list[Row]:
        """Its account's acts in the hours around."""
        return rows_between(
            self.by_account[row.account], row.time - MODEL.around_seconds, row.time + MODEL.around_seconds
        )

    def activity(self, row: Row) -> float:
        """Its account's share of all acts in the hours around."""
        first, last = (int((row.time + side * MODEL.around_seconds) // HOUR) for side in (-1, 1))
        return (len(self.around(row)) - 1) / sum(map(self.by_hour.__getitem__, range(first, last + 1)))

    def add(self, action: Action) -> Row | None:
        """None if it repeats an act."""
        key: TargetKey = (action.signal, action.key)
        time = action.time
        if timeline := self.by_target.get(key):
            key = timeline.key
        own = self.by_account.get(action.account)
        if own and timeline and _repeats(own, key, action):
            return None
        cascade = None if action.cascade == key[1] else action.cascade
        row = Row(self._next, time, action.id, action.account, key, cascade, handle=action.handle, via=action.via)
        row.tags, row.link, row.precision = action.tags, action.link, action.precision
        self._next += 1
        self._index(row, timeline, own)
        return row

    def set_push(self, row: Row, push: str | None) -> None:
        row.push = push
        self._outdated.add(row.serial // PAGE_ACTS)

    def forget(self, oldest: float, most: int) -> list[Row]:
        """Drop what is too old or too much. It works in batches, since trimming a viral post copies its lists."""
        rows = self.rows
        if not rows or (rows[0].time > oldest - HOUR and len(rows) <= 1.02 * most):
            return []
        count = max(len(rows) - most, 0)
        while count < len(rows) and rows[count].time < oldest:
            count += 1
        gone = rows[:count]
        del rows[:count]
        self._outdated.update(row.serial // PAGE_ACTS for row in gone)
        if gone and gone[-1].time >= oldest:
            self.shortest = min(max(self.latest - gone[-1].time, 0), self.shortest or math.inf)
        # Only the rows up to this time are read, however long an account's or a hashtag's history.
        first, until = self._first, max(map(time_of, gone), default=0)
        for account in {row.account for row in gone}:
            end = bisect_right(own := self.by_account[account], until, key=time_of)
            own[:end] = [row for row in own[:end] if row.serial >= first]
            if not own:
                del self.by_account[account]
        for key in {row.key for row in gone}:
            if not self.by_target[key].trim(first, until):
                del self.by_target[key]
        for tag in {tag for row in gone if row.key[0] == "text" for tag in row.tags}:
            if not self.pasted[tag].trim(first, until):
                del self.pasted[tag]
        self.by_hour -= Counter(row.time // HOUR for row in gone)
        return gone

    def load(self) -> None:
        self._next, self.shortest = msgspec.json.decode(self._pages.get("notes") or b"[0, null]")
        self._saved = self._next
        for _, key in self._pages.between(0, math.inf):
            self._index_all(_unpack(self._pages.get(key) or b""))

    def save(self) -> None:
        if self._saved < self._next:
            self._outdated.update(range(max(self._saved, self._first) // PAGE_ACTS, (self._next - 1) // PAGE_ACTS + 1))
        if not self._outdated:
            return
        outdated, self._outdated, self._saved = sorted(self._outdated), set(), self._next
        self._pages.remove([str(n) for n in outdated if not self._page(n)])
        self._pages.write((str(n), n, msgspec.msgpack.encode(rows)) for n in outdated if (rows := self._page(n)))
        self._pages.write([("notes", None, msgspec.json.encode([self._next, self.shortest]))])

    def take_over(self, segment: bytes) -> None:
        """A row that came again had been put in a push, or taken out of one. `reindex` must follow."""
        saved = msgspec.msgpack.decode(segment, type=Segment)
        self._released.update((row.serial, row) for row in saved.rows)
        self._released_from, self._next, self.shortest = saved.first, saved.next, saved.shortest

    def reindex(self) -> None:
        released, self._released = self._released, {}
        self._index_all(released[serial] for serial in sorted(released) if serial >= self._released_from)

    def _index_all(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._index(row, self.by_target.get(row.key), self.by_account.get(row.account))

    def _page(self, number: int) -> list[Row]:
        start = number * PAGE_ACTS - self._first
        return self.rows[max(start, 0) : max(start + PAGE_ACTS, 0)]

    @property
    def _first(self) -> int:
        return self._next - len(self.rows)

    def _index(self, row: Row, timeline: Timeline | None, own: list[Row] | None) -> None:
        """Rows share one copy of whatever they have in common."""
        row.tags = row.tags and shared_tags(row.tags)
        if timeline:
            row.key = timeline.key
        if own:
            row.account, last = own[0].account, own[-1]
            row.handle = last.handle if last.handle == row.handle else row.handle
            if (last.id, last.time) == (row.id, row.time):
                row.id, row.time = last.id, last.time
        if row.cascade == row.id:
            row.cascade = row.id
        self.rows.append(row)
        self.by_hour[row.time // HOUR] += 1
        if timeline is None:
            self.by_target[row.key] = Timeline(row.key, [row], [row.time], [row.account])
        else:
            timeline.insert(row)
        if own is None:
            self.by_account[row.account] = [row]
        elif own[-1].time <= row.time:
            own.append(row)
        else:
            own.insert(bisect_right(own, row.time, key=time_of), row)
        if row.tags and row.key[0] == "text":
            for tag in set(row.tags):
                self.pasted.setdefault(tag, Timeline(("tag", tag), [], [], [])).insert(row)


@lru_cache(maxsize=16_384)
def shared_tags(tags: tuple[str, ...]) -> tuple[str, ...]:
    """One copy for all that bear these tags."""
    return tags


def rows_between(own: list[Row], start: float, end: float) -> list[Row]:
    return own[bisect_left(own, start, key=time_of) : bisect_right(own, end, key=time_of)]


def _repeats(own: list[Row], key: TargetKey, action: Action) -> bool:
    """A repost and a quote of one post, or two replies to it, are one act on one occasion."""
    reach = MODEL.occasion_seconds if key[0] in ("repost", "reply") else MODEL.reaction_seconds
    if own[-1].time < action.time - reach:
        return False
    for row in rows_between(own, action.time - reach, action.time + reach)[-MAX_LOOK_BACK:]:
        # The two shards that a text reaches may have named it differently.
        if row.key is key or (row.id == action.id and row.key[0] == key[0] == "text"):
            return True
    return False
