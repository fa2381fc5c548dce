"""When each account is next weighed. This decides how soon a group is found, and what that costs."""

import heapq
import math
from collections.abc import Iterator
from enum import IntEnum

from detector.coordination.evidence import BURST_SECONDS
from detector.coordination.membership import MIN_ACCOUNTS
from detector.coordination.model import MODEL
from detector.coordination.ticks import tick_of
from detector.coordination.timelines import Row, Timeline
from detector.durations import DAY, HOUR
from detector.flow.table import Table
from detector.flow.tables import Tables

SOON_SECONDS = 300  # By then a quick push is over, and so are its flanks.
LATE_SECONDS = HOUR  # By then the slowest partner has come.
_TESTED_COUNTS = frozenset(round(1.25**n) for n in range(4, 24))
_SHORT_HISTORY = 10


class Check(IntEnum):
    JOIN = 0  # Only against the known groups.
    TEST = 1  # And for partners that stand out.
    RANK = 2  # And for its closest partners, whether or not they do.


class Schedule:
    def __init__(self, tables: Tables) -> None:
        self.due: Table[float] = Table(tables, "looks", float)  # By the kind's digit and the account.
        self._heap: list[tuple[float, str]] = []  # An entry counts only while it agrees with `due`.

    def reindex(self) -> None:
        self._heap = sorted((due, name) for name, due in self.due.rows.items())

    @property
    def first(self) -> float:
        while self._heap and self.due.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def after(self, row: Row, own: list[Row], is_member: bool, least: int) -> None:
        """From `least` acts on, an account is tested each time that they grow by a quarter. Its ranking can wait."""
        count = len(own)
        is_short = count <= _SHORT_HISTORY
        if not is_member and count >= least and (count in _TESTED_COUNTS or count % (MODEL.history // 2) == 0):
            self.add(Check.TEST, row.account, row.time + (SOON_SECONDS if is_short else LATE_SECONDS))
        wait = 7 * DAY if is_member else LATE_SECONDS if is_short else DAY
        self.add(Check.RANK, row.account, row.time + max(4 * (row.time - own[0].time), wait))

    def after_first(self, row: Row, timeline: Timeline) -> None:
        """An account with one act has partners to list only if it came in a burst."""
        count = timeline.count(row.time - BURST_SECONDS, row.time)
        if MIN_ACCOUNTS <= count <= MODEL.partners and count == timeline.count(row.time - SOON_SECONDS, row.time):
            for other in timeline.between(row.time - BURST_SECONDS, row.time):
                self.add(Check.RANK, other.account, row.time + LATE_SECONDS)

    def add(self, check: Check, account: str, time: float) -> None:
        name, due = f"{check:d}{account}", tick_of(time)
        if due < (self.due.get(name) or math.inf):
            self.due.put(name, due)
            heapq.heappush(self._heap, (due, name))

    def take(self, now: float) -> Iterator[tuple[int, str]]:
        """Those that are due, and any that become so meanwhile."""
        while self.first <= now:
            _, name = heapq.heappop(self._heap)
            self.due.pop(name)
            yield int(name[0]), name[1:]
